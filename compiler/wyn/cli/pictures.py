"""Image files as arrays, with all their bits and pages, and arrays as PNG files."""

from __future__ import annotations

import io
from collections.abc import Iterator
from typing import Final

import numpy as np
import png
from PIL import Image, ImageOps, ImageSequence, UnidentifiedImageError

from wyn.artifact.descriptor import Field, Layout
from wyn.errors import ArgumentError
from wyn.runtime.packing import DTYPES, Host

_MODES: Final = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_LUMA: Final = (0.299, 0.587, 0.114)
"""The weights with which Pillow makes grey of 8-bit colours."""
_SINGLE_PAGED: Final = ("MPO", "PSD")
"""Their further frames are previews and layers of the first."""
_NEW_SUBFILE_TYPE, _BITS_PER_SAMPLE, _ORIENTATION = 254, 258, 274


def read_picture(data: bytes, layout: Layout | None) -> Host:
    """Rows of pixels, or pages of rows, with the parameter's channels. Raises `ValueError`."""
    try:
        image = Image.open(io.BytesIO(data))
    except UnidentifiedImageError:
        raise ValueError("it is not .npy, .npz, .json or an image") from None
    field = layout if isinstance(layout, Field) else None
    sizes = (*field.shape, *field.lanes) if field else (None, None, 4)
    if len(sizes) not in (2, 3, 4):
        raise ValueError("an image needs a type such as [][]f32 or [][]vec4f32")

    count = sum(1 for _ in _pages(image))
    is_volume = field is not None and len(field.shape) == 3 and not field.lanes and count > 1
    is_stack = is_volume or len(sizes) == 4
    if count > 1 and not is_stack:
        raise ValueError(
            f"it has {count} pages or frames, which need a type such as [][][]f32 or [][][]vec4f32"
        )
    is_grey = len(sizes) - is_stack == 2
    own_channels = 4 if image.has_transparency_data else 3
    channels = 1 if is_grey else sizes[-1] if sizes[-1] in _MODES else own_channels
    assert isinstance(channels, int)

    scalar = field.scalar if field else "f32"
    pages = [_converted(*_levels(page, data, channels), scalar) for page in _pages(image)]
    if len({page.shape for page in pages}) > 1:
        raise ValueError("its pages differ in size")
    pixels = np.stack(pages) if is_stack else pages[0]
    return pixels[..., 0] if is_grey else pixels


def _pages(image: Image.Image) -> Iterator[Image.Image]:
    for number, page in enumerate(ImageSequence.Iterator(image)):
        is_thumbnail = getattr(page, "tag_v2", {}).get(_NEW_SUBFILE_TYPE, 0) & 1
        if not (number and is_thumbnail):
            yield page
        if image.format in _SINGLE_PAGED:
            return


def _levels(page: Image.Image, data: bytes, channels: int) -> tuple[Host, int]:
    """The file's own numbers, and the one that means full intensity."""
    if page.mode.startswith(("I", "F")):
        grey = np.asarray(ImageOps.exif_transpose(page))[..., np.newaxis]
        white = 1 if page.mode == "F" else 65535
        return _with_channels(grey, channels, white), white
    if not _is_deep_colour(page, data):
        upright = ImageOps.exif_transpose(page) or page
        return np.atleast_3d(np.asarray(upright.convert(_MODES[channels]))), 255
    if page.format != "PNG" or getattr(page, "n_frames", 1) > 1:
        raise ValueError("its colours have more than 8 bits: save it as one PNG, or as .npy")
    width, height, rows, _ = png.Reader(bytes=data).asDirect()
    planes = np.array(list(rows), np.uint16).reshape(height, width, -1).transpose(2, 0, 1)
    upright_planes = [_upright(plane, page) for plane in planes]
    return _with_channels(np.stack(upright_planes, axis=-1), channels, 65535), 65535


def _is_deep_colour(page: Image.Image, data: bytes) -> bool:
    """Pillow would keep only the top 8 bits."""
    if page.format == "PNG":
        return data[24] > 8  # The bit depth, in the header.
    bits = getattr(page, "tag_v2", {}).get(_BITS_PER_SAMPLE, ())
    decoders = [(tile[0], tile[3]) for tile in getattr(page, "tile", ())]
    return any(each > 8 for each in bits) or any(
        name == "SGI16" or (name.startswith("ppm") and isinstance(args, tuple) and args[-1] > 255)
        for name, args in decoders
    )


def _upright(plane: Host, page: Image.Image) -> Host:
    image = Image.fromarray(plane)
    image.getexif()[_ORIENTATION] = page.getexif().get(_ORIENTATION, 1)
    return np.asarray(ImageOps.exif_transpose(image))


def _with_channels(pixels: Host, channels: int, white: int) -> Host:
    has_alpha = pixels.shape[2] in (2, 4)
    colour = pixels[..., :-1] if has_alpha else pixels
    alpha = pixels[..., -1:] if has_alpha else np.full((*pixels.shape[:2], 1), white)
    if channels < 3 and colour.shape[2] == 3:
        colour = np.rint(colour @ _LUMA)[..., np.newaxis]
    colour = np.broadcast_to(colour, (*pixels.shape[:2], 1 if channels < 3 else 3))
    return np.concatenate([colour, alpha], axis=-1) if channels in (2, 4) else colour


def _converted(levels: Host, white: int, scalar: str) -> Host:
    """Floats run from 0 to 1. Integers are the file's own, and 0 to 255 for a file of floats."""
    if scalar == "bool":
        return levels >= white / 2
    dtype = DTYPES[scalar]
    if dtype.kind == "f":
        return (levels / white).astype(dtype)
    if white == 1:
        levels, white = np.rint(levels * 255), 255
    low, high = min(levels.min(), 0), max(levels.max(), white)
    if not np.iinfo(dtype).min <= low <= high <= np.iinfo(dtype).max:
        raise ValueError(f"{scalar} cannot hold a pixel's {low:.0f} to {high:.0f}")
    return levels.astype(dtype)


def encode_png(array: Host) -> bytes:
    if not array.size or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= 4)):
        raise ArgumentError(
            f"a picture needs rows of pixels with 1 to 4 channels, not shape {array.shape}"
        )
    pixels, file = np.atleast_3d(array), io.BytesIO()
    if array.dtype == np.uint16 and array.max() > 255:
        mode = _MODES[pixels.shape[2]]
        png.from_array(pixels.reshape(len(pixels), -1).tolist(), f"{mode};16").write(file)
        return file.getvalue()
    levels = pixels.astype(np.float64)
    if array.dtype.kind in "fb":
        levels = np.rint(np.nan_to_num(levels).clip(0, 1) * 255)
    pixels = levels.clip(0, 255).astype(np.uint8)
    Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(file, "PNG")
    return file.getvalue()
