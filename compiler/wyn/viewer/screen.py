"""A window's surface, which shows the last good picture and any message over it."""

from __future__ import annotations

import contextlib
import textwrap
from typing import Any, Final

import numpy as np
import wgpu
from PIL import Image, ImageDraw, ImageFont

from wyn.errors import DeviceError
from wyn.runtime.devices.webgpu import WebGpuDevice
from wyn.runtime.devices.webgpu_native import submit
from wyn.runtime.render import fullscreen

_Usage: Final = wgpu.TextureUsage
_FONTS: Final = ("DejaVuSansMono.ttf", "LiberationMono-Regular.ttf", "Menlo.ttc", "consola.ttf")
_FONT_SIZE: Final = 15
_OVER: Final = {"src_factor": "src-alpha", "dst_factor": "one-minus-src-alpha", "operation": "add"}
_STRETCH: Final = """
@group(0) @binding(0) var source: texture_2d<{scalar}>;

@fragment
fn stretch(@location(0) uv: vec2<f32>) -> @location(0) vec4<f32> {{
    let size = vec2<f32>(textureDimensions(source));
    let texel = vec4<f32>(textureLoad(source, vec2<i32>(uv * size), 0));
    return vec4(texel.{colour}, {alpha});
}}
"""


class Screen:
    def __init__(self, owner: WebGpuDevice, surface: dict[str, Any], size: tuple[int, int]) -> None:
        self._owner = owner
        self._device = device = owner.native
        self._context = wgpu.gpu.get_canvas_context(surface)
        try:
            # Without `-srgb`, the surface shows the values that `wyn render` writes.
            self._format = self._context.get_preferred_format(device.adapter).removesuffix("-srgb")
            self._context.set_physical_size(*size)
            self._context.configure(device=device, format=self._format)
        except (RuntimeError, ValueError) as error:
            raise DeviceError(f"the GPU cannot draw to this display: {error}") from error
        self._pipelines: dict[tuple[str, str, bool], Any] = {}
        self._picture: Any = None
        self._banner: tuple[object, Any] = None, None

    def keep(self, texture: Any) -> None:
        """Takes a copy, which a frame that fails halfway cannot spoil."""
        if self._picture is None or self._picture.size != texture.size:
            usage = _Usage.RENDER_ATTACHMENT | _Usage.COPY_SRC
            self._picture = self._texture(texture.size[:2], usage)
        self._paint(self._picture, [(texture, False)])

    def picture(self) -> Image.Image | None:
        if self._picture is None:
            return None
        data = self._owner.read_texture(self._picture, 4)
        return Image.frombytes("RGBA", self._picture.size[:2], data)

    def present(self, size: tuple[int, int], message: str, scale: float) -> None:
        layers = [] if self._picture is None else [(self._picture, False)]
        if message:
            layers.append((self._banner_for(size, message, scale), True))
        self._context.set_physical_size(*size)
        with contextlib.suppress(wgpu.DrawCancelled):  # The window is hidden.
            self._paint(self._context.get_current_texture(), layers)
            self._context.present()

    def close(self) -> None:
        """The surface must go before its window."""
        self._context.unconfigure()
        del self._context

    def _texture(self, size: tuple[int, int], usage: int) -> Any:
        return self._device.create_texture(
            size=(*size, 1), format="rgba8unorm", usage=usage | _Usage.TEXTURE_BINDING
        )

    def _banner_for(self, size: tuple[int, int], message: str, scale: float) -> Any:
        if self._banner[0] != (size, message):
            texture = self._texture(size, _Usage.COPY_DST)
            pixels = np.asarray(_lettered(size, message, round(_FONT_SIZE * scale)))
            layout = {"bytes_per_row": 4 * size[0]}
            self._device.queue.write_texture({"texture": texture}, pixels, layout, texture.size)
            self._banner = (size, message), texture
        return self._banner[1]

    def _paint(self, target: Any, layers: list[tuple[Any, bool]]) -> None:
        """Stretches each texture over the target, with its alpha or opaque."""
        encoder = self._device.create_command_encoder()
        attachment = {"view": target.create_view(), "load_op": "clear", "store_op": "store"}
        drawing = encoder.begin_render_pass(color_attachments=[attachment])
        for texture, has_alpha in layers:
            pipeline = self._pipeline(texture.format, target.format, has_alpha)
            group = self._device.create_bind_group(
                layout=pipeline.get_bind_group_layout(0),
                entries=[{"binding": 0, "resource": texture.create_view()}],
            )
            drawing.set_pipeline(pipeline)
            drawing.set_bind_group(0, group)
            drawing.draw(3)
        drawing.end()
        submit(self._device, encoder)

    def _pipeline(self, source: str, target: str, has_alpha: bool) -> Any:
        key = source, target, has_alpha
        if key not in self._pipelines:
            scalar = {"sint": "i32", "uint": "u32"}.get(source[-4:], "f32")
            code = fullscreen.vertex_shader([fullscreen.UV]) + _STRETCH.format(
                scalar=scalar,
                colour="rgb" if source.startswith("rgba") else "rrr",
                alpha="texel.a" if has_alpha else "1.0",
            )
            module = self._device.create_shader_module(code=code)
            kind = "unfilterable-float" if scalar == "f32" else source[-4:]
            texture = {"visibility": wgpu.ShaderStage.FRAGMENT, "texture": {"sample_type": kind}}
            group = self._device.create_bind_group_layout(entries=[{"binding": 0, **texture}])
            blend = {"blend": {"color": _OVER, "alpha": _OVER}} if has_alpha else {}
            self._pipelines[key] = self._device.create_render_pipeline(
                layout=self._device.create_pipeline_layout(bind_group_layouts=[group]),
                vertex={"module": module, "entry_point": fullscreen.ENTRY_POINT},
                fragment={
                    "module": module,
                    "entry_point": "stretch",
                    "targets": [{"format": target, **blend}],
                },
            )
        return self._pipelines[key]


def _lettered(size: tuple[int, int], message: str, font_size: int) -> Image.Image:
    """White on dark red along the top. Letters go on a grid, so that any font lines up carets."""
    font = _font(font_size)
    across, down = round(font_size * 0.6), round(font_size * 1.3)
    columns = max(1, size[0] // across - 2)
    lines = [
        part
        for line in message.expandtabs().splitlines()
        for part in textwrap.wrap(line, columns, drop_whitespace=False) or [""]
    ][: max(1, size[1] * 2 // 3 // down)]  # The terminal has all of it.
    image = Image.new("RGBA", size)
    pen = ImageDraw.Draw(image)
    pen.rectangle((0, 0, size[0], (len(lines) + 1) * down), (64, 0, 0, 224))
    for row, line in enumerate(lines):
        for column, letter in enumerate(line):
            pen.text(((column + 1.5) * across, (row + 0.5) * down), letter, "white", font, "ma")
    return image


def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    for name in _FONTS:
        with contextlib.suppress(OSError):
            return ImageFont.truetype(name, size)
    return ImageFont.load_default(size)
