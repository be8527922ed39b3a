"""The textures and samplers that a caller gives to an entry."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any, Final

import wgpu

from wyn.errors import ArgumentError, DeviceError
from wyn.runtime.frames import texels
from wyn.runtime.packing import Host

_FILTERS: Final = ("linear", "nearest")
_ADDRESSING: Final = {"clamp": "clamp-to-edge", "repeat": "repeat", "mirror": "mirror-repeat"}
_Usage: Final = wgpu.TextureUsage
USAGE: Final = _Usage.TEXTURE_BINDING | _Usage.RENDER_ATTACHMENT | _Usage.COPY_SRC | _Usage.COPY_DST


def sampler_of(native: Any, words: object, name: str) -> tuple[Any, bool]:
    """With whether it filters. None is `linear,clamp`."""
    filtering, addressing = "linear", "clamp-to-edge"
    for word in () if words is None else str(words).split(","):
        if word not in _FILTERS and word not in _ADDRESSING:
            known = ", ".join(f"`{each}`" for each in (*_FILTERS, *_ADDRESSING))
            raise ArgumentError(f"the sampler `{name}` takes words from {known}, not `{word}`")
        filtering = word if word in _FILTERS else filtering
        addressing = _ADDRESSING.get(word, addressing)
    return _sampler(native, filtering, addressing), filtering == "linear"


@cache
def _sampler(native: Any, filtering: str, addressing: str) -> Any:
    filters = dict.fromkeys(("mag_filter", "min_filter", "mipmap_filter"), filtering)
    modes = dict.fromkeys(("address_mode_u", "address_mode_v"), addressing)
    return native.create_sampler(**filters, **modes)


def can_filter(native: Any, stored: str) -> bool:
    if stored.endswith("32float"):
        return "float32-filterable" in native.features
    return not stored.endswith("int")


def new_texture(
    native: Any, size: tuple[int, int], stored: str, usage: int, levels: int = 1, samples: int = 1
) -> Any:
    limit = native.limits["max-texture-dimension-2d"]
    if max(size) > limit:
        raise DeviceError(f"an image of {size[0]}x{size[1]} passes the device's limit of {limit}")
    return native.create_texture(
        size=(*size, 1), format=stored, usage=usage, mip_level_count=levels, sample_count=samples
    )


def write_levels(native: Any, texture: Any, levels: Sequence[Host]) -> None:
    """It takes effect before the next submit."""
    for level, contents in enumerate(levels):
        data = texels.encode(contents, texture.format)
        where, layout = {"texture": texture, "mip_level": level}, {"bytes_per_row": data[0].nbytes}
        native.queue.write_texture(where, data, layout, (*data.shape[1::-1], 1))


def texture_of(native: Any, value: object, name: str) -> Any:
    """With mip levels."""
    if isinstance(value, wgpu.GPUTexture):
        return value
    rgba = texels.as_rgba(value, name)
    stored, levels = texels.natural_format(rgba), texels.mip_levels(rgba)
    texture = new_texture(native, (rgba.shape[1], rgba.shape[0]), stored, USAGE, len(levels))
    write_levels(native, texture, levels)
    return texture
