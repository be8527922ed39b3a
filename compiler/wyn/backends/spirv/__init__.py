"""Prints SSA as SPIR-V 1.3 for Vulkan 1.1, in the subset that naga also reads correctly."""

from wyn.backends.spirv.module import emit

__all__ = ["emit"]
