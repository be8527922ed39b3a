"""What each target is. A new one is a row here, a printer, a device and a column of primitives."""

from __future__ import annotations

from typing import Final, Literal, TypeAlias

from wyn.artifact.tuning import CPU, GPU, Tuning
from wyn.support.records import dataclass

TargetName: TypeAlias = Literal["spirv", "wgsl", "wasm"]


@dataclass(frozen=True, slots=True)
class Target:
    is_cpu: bool
    """A CPU has a few threads, each with vectors. A GPU has many, in workgroups."""
    tuning: Tuning
    suffix: str


TARGETS: Final[dict[TargetName, Target]] = {
    "spirv": Target(False, GPU, ".spv"),
    "wgsl": Target(False, GPU, ".wgsl"),
    "wasm": Target(True, CPU, ".wasm"),
}
