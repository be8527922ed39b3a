"""Arguments from the command line and from files, and results into files."""

from __future__ import annotations

import io
import json
import math
import re
import zipfile
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, Final

import numpy as np

from wyn.artifact.descriptor import Field, Group, Layout
from wyn.cli import literals, tables
from wyn.errors import ArgumentError
from wyn.runtime.packing import Host
from wyn.runtime.values import leaves_of
from wyn.scene.request import file_of
from wyn.syntax.files import text_of
from wyn.syntax.messages import stray

_JSON_HINTS: Final = (
    (r"\0(//|/\*|#|--)", "JSON has no comments"),
    (r",\0[\]}]|\0,[\]}]", "JSON allows no comma after the last item"),
    (r"\0-?\.", "a number has a digit on each side of its point"),
    (r"\0'|\{\0[A-Za-z_]", "JSON puts names in double quotes"),
    (r"\0\(", "JSON writes a tuple as a list"),
)
"""Each pattern is sought around the fault, which has a NUL before it."""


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
        if path.suffix.lower() in (".csv", ".tsv"):
            return tables.read_table(text_of(data), layout, name)
        if path.suffix.lower() in (".npy", ".npz"):
            return _read_numpy(data, layout, name)
        if path.suffix.lower() in (".obj", ".gltf", ".glb"):
            from wyn.cli.meshes import read_mesh

            return read_mesh(path, layout, name)
        from wyn.cli.pictures import read_picture

        return read_picture(data, layout)
    except MemoryError:
        raise
    except Exception as error:  # The decoders raise many kinds, for a damaged file.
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
    if not after[:1].isascii() or after[:1] == "\0":
        name, advice = stray(after[0])
        return f"{fault}: it has the character {name}" + (f"; {advice}" if advice else "")
    marked = f"{before[-1:]}\0{after[:2]}"
    hints = (hint for pattern, hint in _JSON_HINTS if re.search(pattern, marked))
    return ": ".join([fault, *islice(hints, 1)])


def _read_numpy(data: bytes, layout: Layout | None, name: str) -> Any:
    if not data.startswith((b"\x93NUMPY", b"PK")):
        raise ValueError("it is not a NumPy file")
    loaded = np.load(io.BytesIO(data), allow_pickle=False)
    if isinstance(loaded, np.ndarray):
        return loaded
    members = layout.members if isinstance(layout, Group) else {}
    if len(loaded.files) == 1 and (not members or loaded[loaded.files[0]].dtype.names):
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
    if set(tree) == set(members):
        return tree
    if name in tree:
        return tree[name]
    if members:
        return tree
    names = ", ".join(f"`{key}`" for key in loaded.files) or "no arrays"
    raise ValueError(f"it holds {names}, and none is called `{name}`")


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
    from wyn.cli.pictures import encode_png

    return encode_png(_only_array(value, layout, ".png"))


ENCODERS: Final[dict[str, Callable[[Any, Layout], bytes]]] = {
    ".npy": _encode_npy,
    ".npz": _encode_npz,
    ".json": _encode_json,
    ".csv": tables.encode_table,
    ".png": _encode_png,
}
