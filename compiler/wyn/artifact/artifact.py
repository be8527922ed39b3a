"""The result of compiling."""

from __future__ import annotations

from wyn.artifact.descriptor import Descriptor
from wyn.diagnostics.diagnostic import Diagnostic
from wyn.records import dataclass


@dataclass(frozen=True, slots=True)
class Artifact:
    module: bytes | str
    """Text for WGSL, otherwise binary."""
    descriptor: Descriptor
    diagnostics: tuple[Diagnostic, ...] = ()
    """Warnings."""
