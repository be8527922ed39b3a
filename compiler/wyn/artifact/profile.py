"""A profile: all that code generation may know about a device."""

from __future__ import annotations

from dataclasses import replace
from typing import Final, Literal, TypeAlias

from wyn.records import dataclass

Target: TypeAlias = Literal["spirv", "wgsl", "wasm"]
Float64Mode: TypeAlias = Literal["exact", "fast"]


@dataclass(frozen=True, slots=True)
class Profile:
    """The default limits are WebGPU's."""

    name: str
    target: Target
    float16: bool = False
    int64: bool = False
    float64: bool = False
    """With `float16` and `int64`, the types that the device has. The others are emulated."""
    float64_mode: Float64Mode = "exact"
    """How `f64` is emulated: bit for bit, or as a pair of `f32`. Without effect where it is not."""
    subgroups: bool = False
    """Whether compute kernels have the basic, ballot, shuffle and arithmetic operations on them."""
    float_atomics: bool = False
    """Whether `f32` can be added atomically, in storage and in workgroup memory."""
    simd: bool = False
    relaxed_simd: bool = False
    threads: bool = False
    """With `simd` and `relaxed_simd`, Wasm's proposals of those names."""
    push_constant_bytes: int = 0
    max_workgroup_size: int = 256
    max_workgroups: int = 65535
    """In each dimension of a grid."""
    max_workgroup_bytes: int = 16384
    max_storage_buffers: int = 8
    """In one kernel."""
    max_binding_bytes: int = 128 << 20


_VULKAN = Profile("vulkan-baseline", "spirv", push_constant_bytes=128)
_WEBGPU = Profile("webgpu-baseline", "wgsl")
_WASM = Profile(
    "wasm-baseline",
    "wasm",
    int64=True,
    float64=True,
    max_storage_buffers=1 << 16,
    max_binding_bytes=(1 << 31) - 1,
)

BASELINES: Final[dict[Target, Profile]] = {"spirv": _VULKAN, "wgsl": _WEBGPU, "wasm": _WASM}
PRESETS: Final = {
    profile.name: profile
    for profile in (
        *BASELINES.values(),
        replace(_VULKAN, name="vulkan-full", int64=True, float64=True),
    )
}
