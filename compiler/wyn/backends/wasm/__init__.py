"""Prints SSA as a Wasm binary. `docs/descriptor.md` gives the calling convention."""

from wyn.backends.wasm.module import emit

__all__ = ["emit"]
