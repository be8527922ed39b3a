"""Prints SSA as GLSL ES 3.00, for WebGL2. `docs/descriptor.md` says what a host does with it."""

from wyn.backends.glsl.module import emit

__all__ = ["emit"]
