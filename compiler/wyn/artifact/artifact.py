"""The result of compiling."""

from __future__ import annotations

from dataclasses import dataclass

from wyn.artifact.descriptor import Descriptor
from wyn.diagnostics.diagnostic import Diagnostic


@dataclass(frozen=True, slots=True)
class Artifact:
    module: bytes | str
    """Text for WGSL, otherwise binary."""
    descriptor: Descriptor
    diagnostics: tuple[Diagnostic, ...] = ()
    """Warnings."""
