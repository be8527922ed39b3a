"""The host's own instructions, compiled by LLVM."""

from wyn.runtime.devices.native.device import NativeDevice

__all__ = ["NativeDevice"]
