"""The choices that a user makes about one compilation, apart from its profile."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Options:
    checks: bool = False
    optimize: bool = True
    single_stage: bool = False
    fill_holes: bool = False
    verify: bool = False
    """Run each stage's verifier after it."""
