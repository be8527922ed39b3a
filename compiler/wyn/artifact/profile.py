"""A profile: all that code generation may know about a device."""

from __future__ import annotations

from dataclasses import fields, replace
from typing import Any, Final, Literal, TypeAlias

from wyn.artifact.target import TARGETS, TargetName
from wyn.artifact.tuning import CPUS, CUDA, GPU, Tuning
from wyn.prims.scalars import F16, Scalar
from wyn.support.records import dataclass

Float64Mode: TypeAlias = Literal["exact", "fast"]


@dataclass(frozen=True, slots=True)
class Profile:
    """The default limits are WebGPU's."""

    name: str
    target: TargetName
    float16: bool = False
    int64: bool = False
    float64: bool = False
    """With `float16` and `int64`, the types that the device has. The others are emulated."""
    float64_mode: Float64Mode = "exact"
    """How `f64` is emulated: bit for bit, or as a pair of `f32`. Without effect where it is not."""
    subgroups: bool = False
    """Whether compute kernels have their ids and shuffles. On Vulkan they must also be full."""
    float_atomics: bool = False
    """Whether `f32` can be added atomically, in a storage buffer. SPIR-V only."""
    float_controls: bool = False
    """Whether a module can ask that signed zeros, infinities and NaNs be kept. SPIR-V only."""
    nan_min_max: bool = False
    """Whether the device's own `min` and `max` pass over a NaN. WGSL only."""
    float32_multisampling: bool = False
    """Whether a target of `rgba32float` can have several samples."""
    matrix_side: int = 0
    """Of the square `f16` matrices that a subgroup can multiply, if any. SPIR-V and CUDA only."""
    simd: bool = False
    relaxed_simd: bool = False
    threads: bool = False
    """With `simd` and `relaxed_simd`, Wasm's proposals of those names."""
    vector_bytes: int = 16
    """The width of a CPU's vectors that the code is tuned for."""
    push_constant_bytes: int = 0
    max_workgroup_size: int = 256
    max_workgroups: int = 65535
    """In each dimension of a grid."""
    max_workgroup_bytes: int = 16384
    max_storage_buffers: int = 8
    """In one kernel."""
    max_binding_bytes: int = 128 << 20
    max_bind_groups: int = 4
    max_bindings: int = 1000
    """One more than the highest number in a group."""
    max_variable_bytes: int = 8192
    """Of a function's own, and again of a shader's private ones. These three bind WGSL only."""

    @property
    def is_cpu(self) -> bool:
        return TARGETS[self.target].is_cpu

    @property
    def tuning(self) -> Tuning:
        if self.is_cpu:
            return CPUS[max(x for x in CPUS if x <= self.vector_bytes)]
        return CUDA if self.target == "cuda" else GPU

    @property
    def draws(self) -> bool:
        return TARGETS[self.target].draws

    @property
    def has_only_fragments(self) -> bool:
        return TARGETS[self.target].has_only_fragments

    @property
    def has_workgroups(self) -> bool:
        """Whether threads share memory and wait for each other."""
        return not (self.is_cpu or self.has_only_fragments)

    @property
    def sorted_tile(self) -> int:
        """How many elements a workgroup can sort by itself."""
        room = self.max_workgroup_bytes // sorting_bytes(SORTED_RUN)
        threads = min(self.tuning.workgroup, self.max_workgroup_size, room)
        return SORTED_RUN << threads.bit_length() - 1 if self.has_workgroups and threads >= 8 else 0

    def private_bins(self, words: int) -> int:
        """How many bins of so many words a workgroup may keep for itself."""
        return min(self.max_workgroup_bytes, self.tuning.bin_bytes) // (4 * words)

    @property
    def has_small_bindings(self) -> bool:
        """Whether a binding holds far less than the device does."""
        return self.target in ("wgsl", "spirv")

    @property
    def takes_pieces(self) -> bool:
        """Whether its host can send it an array that no binding holds, a piece at a time."""
        return not (TARGETS[self.target].holds_plans or self.has_only_fragments)

    def emulates(self, scalar: Scalar) -> bool:
        """For `f16` and the types of 32 bits or more. The library's `f64` code needs `u64`."""
        if scalar is F16:
            return not self.float16 or self.is_cpu
        is_native = self.int64 and (self.float64 or not scalar.is_float)
        return scalar.bits == 64 and not is_native and not self.is_cpu


WIDEST_SUBGROUP: Final = 128
"""Only a workgroup that is a multiple of this can be made of full subgroups on every device."""
SORTED_RUN: Final = 16
"""How many elements of a tile each sorting thread takes."""
COUNTERS: Final = 8
"""The words in which it counts them. Word `d` has digits `d` and `d + 8`, in 16 bits each."""
MATRIX_SUBGROUP: Final = 32
"""The widest subgroup of a device with a `matrix_side`."""

FEATURES: Final = tuple(field.name for field in fields(Profile) if field.default is False)
LIMITS: Final = tuple(field.name for field in fields(Profile) if type(field.default) is int)

_VULKAN = Profile("vulkan-baseline", "spirv", push_constant_bytes=128)
_WEBGPU = Profile("webgpu-baseline", "wgsl")
_WASM = Profile(
    "wasm-baseline",
    "wasm",
    int64=True,
    float64=True,
    simd=True,
    max_storage_buffers=1 << 16,
    max_binding_bytes=(1 << 31) - 1,
)
_WEBGL = Profile(
    "webgl2-baseline",
    "glsl",
    max_workgroups=1 << 24,
    max_workgroup_bytes=0,
    max_storage_buffers=12,
)
PLAIN_WASM: Final = replace(_WASM, simd=False)
"""For the kernels of a plan on WebGL that cannot be fragment passes."""

_MOST_WORDS: Final = (1 << 31) - 4
"""What an `i32` can index."""
_NATIVE = replace(
    _WASM,
    name="native-baseline",
    target="native",
    relaxed_simd=True,
    threads=True,
    max_binding_bytes=4 * _MOST_WORDS,
)
_CUDA = Profile(
    "cuda-baseline",
    "cuda",
    float16=True,
    int64=True,
    float64=True,
    subgroups=True,
    float_atomics=True,
    float_controls=True,
    matrix_side=16,
    push_constant_bytes=1024,
    max_workgroup_size=1024,
    max_workgroup_bytes=48 << 10,
    max_storage_buffers=128,
    max_binding_bytes=4 * _MOST_WORDS,
)

BASELINES: Final = {x.target: x for x in (_VULKAN, _WEBGPU, _WEBGL, _WASM, _NATIVE, _CUDA)}
_FULL: Final[dict[str, Any]] = {
    "float16": True,
    "subgroups": True,
    "max_workgroup_size": 1024,
    "max_workgroup_bytes": 32768,
    "max_binding_bytes": (1 << 31) - 1,
}
PRESETS: Final = {
    profile.name: profile
    for profile in (
        _WEBGPU,
        replace(_WEBGPU, name="webgpu-f16", float16=True),
        replace(_WEBGPU, name="webgpu-full", max_storage_buffers=10, **_FULL),
        _WEBGL,
        _VULKAN,
        replace(
            _VULKAN,
            name="vulkan-full",
            int64=True,
            float64=True,
            float_atomics=True,
            float_controls=True,
            max_storage_buffers=32,
            **_FULL,
        ),
        _WASM,
        replace(_WASM, name="wasm-threads", threads=True),
        _NATIVE,
        replace(_NATIVE, name="native-256", vector_bytes=32),
        replace(_NATIVE, name="native-512", vector_bytes=64),
        _CUDA,
    )
}


def sorting_bytes(run: int, widest: int = 4) -> int:
    """Of workgroup memory, for one thread: its run and its counters with a gap each, and a sum."""
    return (run + 1) * widest + 4 * (COUNTERS + 2)


def with_float64_mode(profile: Profile, mode: Float64Mode | None) -> Profile:
    return profile if mode is None else replace(profile, float64_mode=mode)


def shortfalls(device: Profile, wanted: Profile) -> list[str]:
    """What a device lacks to run all that is compiled for `wanted`.

    Generated code counts on no binding larger than WebGPU's default. Beyond that,
    `max_binding_bytes` only bounds the arrays of a call, and the host holds them to the device's.
    """
    counted_on = min(wanted.max_binding_bytes, _WEBGPU.max_binding_bytes)
    wanted = replace(wanted, max_binding_bytes=counted_on)
    lacking = [name for name in FEATURES if getattr(wanted, name) and not getattr(device, name)]
    if 0 < wanted.matrix_side < device.matrix_side:  # Unlike a limit, it must be the same.
        lacking.append(f"matrix_side of {wanted.matrix_side} (it has {device.matrix_side})")
    return lacking + [
        f"{name} of {getattr(wanted, name):,} (it has {getattr(device, name):,})"
        for name in LIMITS
        if getattr(wanted, name) > getattr(device, name)
    ]


def strength(profile: Profile) -> tuple[int, ...]:
    """Orders profiles, the best last: by their features, threads first, then by their limits."""
    features = sum(getattr(profile, name) for name in FEATURES)
    limits = [getattr(profile, name) for name in LIMITS]
    return profile.threads, features, *limits, profile.float64_mode == "exact"
