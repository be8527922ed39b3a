"""The result of compiling."""

from __future__ import annotations

from typing import Final

from wyn.artifact.descriptor import Descriptor
from wyn.diagnostics.diagnostic import Diagnostic
from wyn.support.records import dataclass

ENABLE_SUBGROUPS: Final = "enable subgroups;"
KERNEL_MARK: Final = "; kernel "
"""In LLVM IR, it comes before the name and the text of each kernel, which is compiled by itself."""


@dataclass(frozen=True, slots=True)
class Artifact:
    module: bytes | str
    """Text for WGSL, LLVM IR and PTX, otherwise binary."""
    descriptor: Descriptor
    diagnostics: tuple[Diagnostic, ...] = ()
    """Warnings."""


def for_naga(text: str) -> str:
    """Browsers require the line that enables subgroups, and wgpu's naga refuses it."""
    return text.replace(ENABLE_SUBGROUPS, "", 1)
