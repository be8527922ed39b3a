"""Draws a graphics program offscreen through wgpu. `docs/rendering.md` is its manual."""

from wyn.runtime.render.inputs import Inputs
from wyn.runtime.render.renderer import Renderer
from wyn.scene.settings import DrawState, Fill, Settings

__all__ = ["DrawState", "Fill", "Inputs", "Renderer", "Settings"]
