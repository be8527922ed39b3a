"""Arguments from the command line and from files, and results into files."""

from __future__ import annotations

import io
import json
import math
import os
import re
import zipfile
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, Final

import click
import numpy as np

from wyn.artifact.descriptor import Field, Layout
from wyn.cli import literals
from wyn.errors import ArgumentError
from wyn.runtime.packing import DTYPES, Host
from wyn.runtime.values import leaves_of
from wyn.syntax.files import text_of
from wyn.syntax.messages import stray

_IMAGE_MODES: Final = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_JSON_HINTS: Final = (
    (r"\0(//|/\*|#|--)", "JSON has no comments"),
    (r",\0[\]}]|\0,[\]}]", "JSON allows no comma after the last item"),
    (r"\0-?\.", "a number has a digit on each side of its point"),
    (r"\0'|\{\0[A-Za-z_]", "JSON puts names in double quotes"),
    (r"\0\(", "JSON writes a tuple as a list"),
)
"""Each pattern is sought around the fault, which has a NUL before it."""


def split_assignments(assignments: tuple[str, ...]) -> dict[str, str]:
    texts: dict[str, str] = {}
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not equals or not (name := name.strip()):
            raise click.UsageError(
                f"`{assignment}` should be NAME=VALUE; quote a value that has spaces"
            )
        if name in texts:
            raise click.UsageError(f"`{name}` is given twice")
        texts[name] = text.strip()
    return texts


def file_of(text: str) -> Path | None:
    """The path in `@path`. A value that starts with `@[` is a vector."""
    return Path(os.path.expanduser(text[1:])) if text[:1] == "@" and text[:2] != "@[" else None


def read_value(text: str, layout: Layout | None, name: str) -> Any:
    """A literal or `@path`, as far as can be in the form that `layout` wants."""
    path = file_of(text)
    if path is None:
        try:
            return literals.evaluate(literals.parse(text, name), layout, name)
        except RecursionError:
            raise ArgumentError(f"the value of `{name}` is nested too deeply") from None
    data = path.read_bytes()
    try:
        if path.suffix.lower() == ".json":
            return _read_json(data)
        if path.suffix.lower() in (".npy", ".npz"):
            return _read_numpy(data)
        return _read_image(data, layout)
    except (ValueError, OSError, EOFError, RecursionError, zipfile.BadZipFile) as error:
        raise ArgumentError(f"cannot read `{path}` for `{name}`: {error}") from None


def _read_json(data: bytes) -> Any:
    def number(text: str) -> float:
        # JSON has one kind of number, and some writers put `3.0` for a count.
        value = float(text)
        if math.isinf(value):
            raise ValueError(f"{text} is too large")
        return (
            int(value)
            if value.is_integer() and abs(value) < 1 << 53 and str(value) != "-0.0"
            else value
        )

    def record(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        members = dict(pairs)
        if len(members) < len(pairs):
            keys = [key for key, _ in pairs]
            raise ValueError(f"an object has `{max(keys, key=keys.count)}` twice")
        return members

    def restore(value: Any) -> Any:
        if isinstance(value, list):
            return [restore(item) for item in value]
        if isinstance(value, dict):
            return {key: restore(member) for key, member in value.items()}
        return literals.NON_FINITE.get(value, value) if isinstance(value, str) else value

    try:
        return restore(json.loads(text_of(data), parse_float=number, object_pairs_hook=record))
    except json.JSONDecodeError as error:
        raise ValueError(_json_fault(error) if error.doc.strip() else "it is empty") from None


def _json_fault(error: json.JSONDecodeError) -> str:
    line = error.doc.split("\n")[error.lineno - 1]
    near = line[max(0, error.colno - 20) : error.colno + 20].strip()
    fault = f"it is not valid JSON at line {error.lineno} column {error.colno}, near `{near}`"
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if not after[:1].isascii():
        name, advice = stray(after[0])
        return f"{fault}: it has the character {name}" + (f"; {advice}" if advice else "")
    marked = f"{before[-1:]}\0{after[:2]}"
    hints = (hint for pattern, hint in _JSON_HINTS if re.search(pattern, marked))
    return ": ".join([fault, *islice(hints, 1)])


def _read_numpy(data: bytes) -> Any:
    if not data.startswith((b"\x93NUMPY", b"PK")):
        raise ValueError("it is not a NumPy file")
    loaded = np.load(io.BytesIO(data), allow_pickle=False)
    if isinstance(loaded, np.ndarray):
        return loaded
    if loaded.files in (["result"], ["arr_0"]):
        return loaded[loaded.files[0]]
    tree: dict[str, Any] = {}
    for key in loaded.files:
        *outer, last = re.sub(r"^arr_(?=\d+$)", "", key).split(".")
        branch = tree
        for part in outer:
            branch = branch.setdefault(part, {})
            if not isinstance(branch, dict):
                raise ValueError(f"`{part}` names both an array and a group of arrays")
        branch[last] = loaded[key]
    return tree


def _read_image(data: bytes, layout: Layout | None) -> Host:
    """Rows of pixels, with the parameter's channels: 0 to 1 for floats, else 0 to 255."""
    from PIL import Image, ImageOps, UnidentifiedImageError

    try:
        image = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    except UnidentifiedImageError:
        raise ValueError("it is not .npy, .npz, .json or an image") from None
    except (Image.DecompressionBombError, SyntaxError) as error:
        raise ValueError(error) from None
    sizes = (*layout.shape, *layout.lanes) if isinstance(layout, Field) else (None, None, 4)
    scalar = layout.scalar if isinstance(layout, Field) else "f32"
    if len(sizes) not in (2, 3):
        raise ValueError("an image needs a type such as [][]f32 or [][]vec4f32")
    own_channels = 4 if image.has_transparency_data else 3
    channels = 1 if len(sizes) == 2 else sizes[2] if sizes[2] in _IMAGE_MODES else own_channels
    assert isinstance(channels, int)

    if image.mode.startswith(("I", "F")):  # Deep greys, which `convert` would clip at 255.
        grey = np.asarray(image) / (1 if image.mode == "F" else 65535)
        planes = [np.ones_like(grey) if band == "A" else grey for band in _IMAGE_MODES[channels]]
        pixels = np.stack(planes, axis=-1)
    else:
        pixels = np.atleast_3d(np.asarray(image.convert(_IMAGE_MODES[channels])) / 255)
    if len(sizes) == 2:
        pixels = pixels[..., 0]
    if scalar == "bool":
        return pixels >= 0.5
    if scalar == "i8":
        raise ValueError("i8 cannot hold a pixel's 0 to 255")
    return (pixels if scalar[0] == "f" else np.rint(pixels * 255)).astype(DTYPES[scalar])


def encode(value: Any, layout: Layout, suffix: str) -> bytes:
    """The contents of a file with one of the suffixes in `ENCODERS`."""
    return ENCODERS[suffix.lower()](value, layout)


def _named_arrays(value: Any, layout: Layout) -> Iterator[tuple[str, Host]]:
    for leaf in leaves_of(value, layout, ""):
        yield leaf.path.lstrip(".") or "result", np.asarray(leaf.data)


def _only_array(value: Any, layout: Layout, suffix: str) -> Host:
    arrays = [array for _, array in _named_arrays(value, layout)]
    if len(arrays) != 1:
        raise ArgumentError(
            f"a {suffix} file holds one array, and the result has {len(arrays)}: use .npz or .json"
        )
    return arrays[0]


def _encode_npy(value: Any, layout: Layout) -> bytes:
    np.save(file := io.BytesIO(), _only_array(value, layout, ".npy"))
    return file.getvalue()


def _encode_npz(value: Any, layout: Layout) -> bytes:
    # Not `np.savez`, whose own parameter `file` would collide with a field of that name.
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, array in _named_arrays(value, layout):
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.save(member, array)
    return file.getvalue()


def _encode_json(value: Any, layout: Layout) -> bytes:
    def plain(array: Any, field: Field) -> Any:
        if field.scalar[0] != "f":
            return array.tolist()
        if np.ndim(array):
            return [plain(item, field) for item in array]
        return float(str(array)) if np.isfinite(array) else str(array)

    return (json.dumps(literals.by_rows(value, layout, plain)) + "\n").encode()


def _encode_png(value: Any, layout: Layout) -> bytes:
    from PIL import Image

    array = _only_array(value, layout, ".png")
    if not array.size or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= 4)):
        raise ArgumentError(
            f"a picture needs rows of pixels with 1 to 4 channels, not shape {array.shape}"
        )
    levels = array.astype(np.float64)
    if array.dtype.kind in "fb":
        levels = np.rint(np.nan_to_num(levels).clip(0, 1) * 255)
    pixels = levels.clip(0, 255).astype(np.uint8)
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
    image.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


ENCODERS: Final[dict[str, Callable[[Any, Layout], bytes]]] = {
    ".npy": _encode_npy,
    ".npz": _encode_npz,
    ".json": _encode_json,
    ".png": _encode_png,
}
