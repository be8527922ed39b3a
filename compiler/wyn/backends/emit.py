"""Chooses the back end, and imports only that one."""

from __future__ import annotations

from wyn.artifact.descriptor import Descriptor
from wyn.ssa.ir import Module


def emit(module: Module, descriptor: Descriptor) -> tuple[bytes | str, int]:
    """The module, and the working space that its kernels need from the host."""
    profile = descriptor.profile
    if profile.is_cpu:
        from wyn.backends import wasm

        return wasm.emit(module, profile, descriptor.entries)
    if profile.target == "wgsl":
        from wyn.backends import wgsl

        return wgsl.emit(module, profile), 0
    from wyn.backends import spirv

    return spirv.emit(module, profile), 0
