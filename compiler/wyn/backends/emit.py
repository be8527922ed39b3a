"""Chooses the back end, and imports only that one."""

from __future__ import annotations

from wyn.artifact.descriptor import Descriptor
from wyn.ssa.ir import Module


def emit(module: Module, descriptor: Descriptor) -> tuple[bytes | str, int]:
    """The module, and the working space that its kernels need from the host."""
    profile = descriptor.profile
    if profile.target == "native":
        from wyn.backends.llvm import cpu

        return cpu.emit(module)
    if profile.target == "cuda":
        from wyn.backends.llvm import cuda

        return cuda.emit(module), 0
    if profile.target == "wasm":
        from wyn.backends import wasm

        return wasm.emit(module, profile, descriptor.entries)
    if profile.target == "wgsl":
        from wyn.backends import wgsl

        return wgsl.emit(module, profile), 0
    if profile.target == "glsl":
        from wyn.backends import glsl

        return glsl.emit(module, profile)
    from wyn.backends import spirv

    return spirv.emit(module, profile), 0
