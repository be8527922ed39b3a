"""Errors and warnings as data, rendered alike for terminal and editor."""

from __future__ import annotations

from typing import Literal

from wyn.diagnostics.source import Span
from wyn.support.records import dataclass


@dataclass(frozen=True, slots=True)
class Label:
    span: Span
    text: str = ""


@dataclass(frozen=True, slots=True)
class Diagnostic:
    code: str
    """Names an entry of `docs/errors.md`."""
    message: str
    primary: Label | None
    """None only when there is no source to point at, as for a missing file."""
    secondary: tuple[Label, ...] = ()
    help: str | None = None
    severity: Literal["error", "warning"] = "error"
