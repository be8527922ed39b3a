"""Render targets. Their textures come from a pool, and are cleared by the first pass that uses
them."""

from __future__ import annotations

import weakref
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any, Final

import numpy as np
import wgpu

from wyn.artifact.plan import FORMATS, Attachment
from wyn.errors import ArgumentError
from wyn.runtime.devices.webgpu import WebGpuDevice
from wyn.runtime.devices.webgpu_native import Attached, Call, render_pass
from wyn.runtime.frames import texels
from wyn.runtime.frames.textures import USAGE, new_texture

_MOST_SPARE_TEXTURES: Final = 64
_Key = tuple[tuple[int, int], str, int]


@cache
def _spares(device: WebGpuDevice) -> defaultdict[_Key, list[Any]]:
    return defaultdict(list)


@cache
def _view(texture: Any) -> Any:
    return texture.create_view()


def _give_back(device: WebGpuDevice, taken: list[tuple[_Key, Any]]) -> None:
    spares = _spares(device)
    if len(spares) > _MOST_SPARE_TEXTURES:  # As when a window is resized.
        spares.clear()
        _view.cache_clear()
    for key, texture in taken:
        spares[key].append(texture)


def _format_of(attachment: Attachment, chosen: str | None, features: set[str], samples: int) -> str:
    """By default a float attachment blends and filters, with as much precision as that leaves."""
    if attachment.scalar != "f32":
        channels = ("r", "rg", "rgba", "rgba")[attachment.lanes - 1]
        return f"{channels}32{'sint' if attachment.scalar == 'i32' else 'uint'}"
    if chosen or attachment.lanes > 1:
        return chosen or "rgba16float"
    is_able = samples == 1 and features >= {"float32-blendable", "float32-filterable"}
    return "r32float" if is_able else "r16float"


class Target:
    """Something that an entry draws into, in place. It starts as zeros, at depth 1.

    It gets its attachments from the first parameter that it is passed to.
    """

    def __init__(
        self,
        size: tuple[int, int],
        format: str | None = None,
        *,
        depth: bool = True,
        samples: int = 1,
    ) -> None:
        self._taken: list[tuple[_Key, Any]] = []
        if len(size) != 2 or min(size) < 1:
            raise ArgumentError(
                f"a target's size is a width and a height of at least 1, not {size}"
            )
        if format not in FORMATS or samples not in (1, 4):
            formats = ", ".join(filter(None, FORMATS))
            raise ArgumentError(f"a target has 1 or 4 samples, and a format of {formats}")
        self.size: Final = int(size[0]), int(size[1])
        self.has_depth, self.samples, self._format = depth, samples, format
        self.attachments: tuple[Attachment, ...] | None = None
        self.textures: list[Any] = []
        self.formats: tuple[object, ...] = ()
        """What a pipeline depends on."""
        self._device: WebGpuDevice | None = None
        self._multisampled: list[Any] = []
        self._depth: Any = None
        self.has_stencil = False
        self.clear()

    def clear(self) -> None:
        self._is_blank = self._is_depth_blank = True

    @property
    def depth_format(self) -> str:
        if not self.has_stencil:
            return "depth32float"
        is_precise = self._device and "depth32float-stencil8" in self._device.native.features
        return "depth32float-stencil8" if is_precise else "depth24plus-stencil8"

    def attach(
        self, device: WebGpuDevice, attachments: tuple[Attachment, ...], name: str, *, stencil: bool
    ) -> None:
        if stencil and self._depth and not self.has_stencil:
            raise ArgumentError(
                f"the target passed as `{name}` has no stencil, as another program drew to it first"
            )
        self.has_stencil |= stencil
        if self._device and (self._device, self.attachments) != (device, attachments):
            raise ArgumentError(
                f"the target passed as `{name}` has other attachments or another device"
            )
        if not self._device:
            self._device, self.attachments = device, attachments
            # With `__del__`, the textures of a target in a cycle would be collected along with it.
            weakref.finalize(self, _give_back, device, self._taken).atexit = False
            features = device.native.features
            formats = [_format_of(x, self._format, features, self.samples) for x in attachments]
            self.textures = [self._take(stored, 1) for stored in formats]
            self.formats = self.samples, *formats
            self._multisampled = [self._take(x, self.samples) for x in formats if self.samples > 1]

    def _take(self, stored: str, samples: int) -> Any:
        assert self._device
        key, spares = (self.size, stored, samples), _spares(self._device)
        usage = USAGE if samples == 1 else wgpu.TextureUsage.RENDER_ATTACHMENT
        usage &= ~wgpu.TextureUsage.COPY_DST if stored.startswith("depth") else usage
        texture = spares[key].pop() if spares[key] else None
        texture = texture or new_texture(
            self._device.native, self.size, stored, usage, samples=samples
        )
        self._taken.append((key, texture))
        return texture

    def render(self, calls: Sequence[Call], *, with_depth: bool, is_last: bool = False) -> None:
        """After the last pass, only the resolved colours are wanted."""
        assert self._device
        clears, self._is_blank, depth = self._is_blank, False, None
        colours = [Attached(_view(texture), clears) for texture in self.textures]
        for number, samples in enumerate(self._multisampled):
            colours[number] = Attached(_view(samples), clears, not is_last, 0, colours[number].view)
        if with_depth:
            self._depth = self._depth or self._take(self.depth_format, self.samples)
            depth = Attached(_view(self._depth), self._is_depth_blank, not is_last, 1.0)
            self._is_depth_blank = False
        self._device.record(render_pass(colours, depth, calls))

    def readable(self, attachment: int | None) -> Any:
        """A texture, once any clearing is among the device's commands. None is for the depth."""
        assert self._device
        if attachment is None and (self.samples > 1 or not self.has_depth):
            raise ArgumentError("only a target with depth and one sample can have its depth read")
        if self._is_depth_blank if attachment is None else self._is_blank:
            self.render((), with_depth=attachment is None)
        return self._depth if attachment is None else self.textures[attachment]

    def numpy(self) -> Any:
        """Rows of pixels from the top: an array, or a tuple with one for each attachment."""
        if not self._device or self.attachments is None:
            raise ArgumentError("this target has not been passed to an entry yet")
        arrays = []
        for number, attachment in enumerate(self.attachments):
            pixels = self.rgba(number)[..., : attachment.lanes]
            arrays.append(pixels[..., 0] if attachment.lanes == 1 else pixels)
        return arrays[0] if len(arrays) == 1 else tuple(arrays)

    def rgba(self, attachment: int = 0) -> Any:
        assert self._device
        with self._device.session():
            texture = self.readable(attachment)
            data = self._device.read_texture(texture, texels.bytes_per_texel(texture.format))
        return texels.decode(data, texture.format, *self.size[::-1])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.asarray(self.numpy(), dtype)

    def image(self) -> Any:
        """The first attachment, as one of Pillow's images."""
        from PIL import Image

        self.numpy()
        return Image.fromarray(texels.to_bytes(texels.as_rgba(self.rgba(), "the target")))

    def __repr__(self) -> str:
        return f"<wyn.Target {self.size[0]}x{self.size[1]}>"
