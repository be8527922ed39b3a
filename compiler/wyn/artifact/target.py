"""What each target is. A new one is a row here, a printer, a device and a column of primitives."""

from __future__ import annotations

from typing import Final, Literal, TypeAlias

from wyn.support.records import dataclass

TargetName: TypeAlias = Literal["spirv", "wgsl", "glsl", "wasm", "native", "cuda"]


@dataclass(frozen=True, slots=True)
class Target:
    is_cpu: bool
    """A CPU has a few threads, each with vectors. A GPU has many, in workgroups."""
    column: str
    """Of the table of primitives."""
    suffix: str
    is_text: bool = False
    draws: bool = False
    """Whether it has graphics stages and images."""
    has_only_fragments: bool = False
    """Whether a compute kernel is a fragment pass, without workgroups, atomics or barriers."""
    holds_plans: bool = False
    """Whether a module runs its plans itself."""
    unrolls: bool = False
    """Whether its compiler can be told to unroll a loop."""


TARGETS: Final[dict[TargetName, Target]] = {
    "spirv": Target(False, "spirv", ".spv", draws=True, unrolls=True),
    "wgsl": Target(False, "wgsl", ".wgsl", is_text=True, draws=True),
    "glsl": Target(False, "glsl", ".glsl", is_text=True, draws=True, has_only_fragments=True),
    "wasm": Target(True, "wasm", ".wasm", holds_plans=True),
    "native": Target(True, "llvm", ".ll", is_text=True),
    "cuda": Target(False, "ptx", ".ptx", is_text=True, unrolls=True),
}
EXECUTORS: Final = tuple(name for name in TARGETS if name != "glsl")
"""Those that Python can run. GLSL needs a browser."""
PORTABLE: Final[tuple[TargetName, ...]] = ("spirv", "wgsl", "wasm")
"""Those that a command takes if none is named, as they need no extra."""
