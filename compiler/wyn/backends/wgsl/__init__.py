"""Prints SSA as WGSL that both naga and Tint accept."""

from wyn.backends.wgsl.module import emit

__all__ = ["emit"]
