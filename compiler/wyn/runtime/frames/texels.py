"""Pictures as NumPy arrays, to and from the bytes of a texture."""

from __future__ import annotations

from typing import Any, Final

import numpy as np

from wyn.errors import ArgumentError
from wyn.runtime.packing import Host
from wyn.runtime.values import as_array

_FORMATS: Final[dict[str, tuple[np.dtype[Any], int]]] = {
    "rgba8unorm": (np.dtype("u1"), 4),
    "rgba16float": (np.dtype("f2"), 4),
    "rgba32float": (np.dtype("f4"), 4),
    "rgba32sint": (np.dtype("i4"), 4),
    "rgba32uint": (np.dtype("u4"), 4),
    "r32float": (np.dtype("f4"), 1),
    "r16float": (np.dtype("f2"), 1),
    "rgba8unorm-srgb": (np.dtype("u1"), 4),
    "r32sint": (np.dtype("i4"), 1),
    "r32uint": (np.dtype("u4"), 1),
    "rg32sint": (np.dtype("i4"), 2),
    "rg32uint": (np.dtype("u4"), 2),
}


def bytes_per_texel(stored: str) -> int:
    dtype, channels = _FORMATS[stored]
    return dtype.itemsize * channels


def as_rgba(value: object, name: str) -> Host:
    """Rows of texels of four channels: `uint8` for 0..1, or else `float32`. One channel is grey."""
    array = as_array(value, name)
    if array.ndim == 2:
        array = array[..., np.newaxis]
    if array.ndim != 3 or not array.size or array.shape[2] > 4 or array.dtype.kind not in "biuf":
        raise ArgumentError(f"`{name}` should be an image: rows of texels with 1 to 4 channels")
    rgba = np.zeros((*array.shape[:2], 4), np.uint8 if array.dtype == np.uint8 else np.float32)
    rgba[..., 3] = 255 if array.dtype == np.uint8 else 1
    rgba[..., : 3 if array.shape[2] == 1 else array.shape[2]] = array
    return rgba


def natural_format(rgba: Host) -> str:
    """The smaller of two that holds it exactly. An image file arrives as floats."""
    is_exact = rgba.dtype == np.uint8 or np.array_equal(to_bytes(rgba) / np.float32(255), rgba)
    return "rgba8unorm" if is_exact else "rgba32float"


def mip_levels(rgba: Host) -> list[Host]:
    """The picture, and each half of it down to one texel."""
    levels, level = [rgba], rgba.astype(np.float32)
    while max(level.shape[:2]) > 1:
        for _ in range(2):
            if (end := len(level) & ~1) > 0:
                level = (level[0:end:2] + level[1:end:2]) / 2
            level = level.swapaxes(0, 1)
        levels.append((np.rint(level) if rgba.dtype == np.uint8 else level).astype(rgba.dtype))
    return levels


def to_bytes(rgba: Host) -> Host:
    """As a screen shows it: clamped to 0..1, in eight bits."""
    if rgba.dtype == np.uint8:
        return rgba
    shown: Host = np.rint(np.clip(np.nan_to_num(rgba), 0, 1) * 255).astype(np.uint8)
    return shown


def encode(rgba: Host, stored: str) -> Host:
    dtype, channels = _FORMATS[stored]
    if dtype == np.uint8:
        rgba = to_bytes(rgba)
    elif rgba.dtype == np.uint8:
        rgba = rgba / 255
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(rgba[..., :channels], dtype)


def decode(data: bytes, stored: str, height: int, width: int) -> Host:
    """Four channels of `float32`, or of the integers that an integer target holds."""
    dtype, channels = _FORMATS[stored]
    array = np.frombuffer(data, dtype).reshape(height, width, channels)
    if dtype == np.uint8:
        shown = np.asarray(array / np.float32(255))
        if stored.endswith("srgb"):
            rgb = shown[..., :3]
            rgb[...] = np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
        return shown
    return as_rgba(array, stored) if dtype.kind == "f" else array.copy()
