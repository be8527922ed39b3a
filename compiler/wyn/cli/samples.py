"""Random arguments, from types such as `[1000][64]f32`."""

from __future__ import annotations

import re
from typing import Any, Final

import numpy as np

from wyn.artifact.descriptor import Field, Layout, fields_of
from wyn.errors import ArgumentError
from wyn.runtime.packing import DTYPES, Host, Shape
from wyn.runtime.values import assemble

_TYPE: Final = re.compile(r"((?:\[\s*\w*\s*\]\s*)*)([({].*[)}]|[A-Za-z]\w*)", re.DOTALL)
_NUMERIC: Final = re.compile(r"(?:(?:vec|mat)[2-4](?:x[2-4])?)?([iuf]\d+|bool)")


def sample(text: str, layout: Layout, name: str, random: np.random.Generator) -> Any | None:
    """A value of the type in `text`, or None if that is not a type.

    The parameter says what the elements are, so the type only has to agree with it.
    """
    match = _TYPE.fullmatch(text)
    if not match or not (match[1] or _NUMERIC.fullmatch(match[2])):
        return None
    sizes = re.findall(r"\[\s*(\w*)\s*\]", match[1])
    if not all(re.fullmatch(r"[0-9][0-9_]{0,18}", size) for size in sizes):
        raise ArgumentError(f"the type of `{name}` needs a number for each size, as in `[1000]f32`")
    shape = tuple(int(size.replace("_", "")) for size in sizes)
    named = _NUMERIC.fullmatch(match[2])
    if named and not (isinstance(layout, Field) and layout.scalar == named[1]):
        held = layout.scalar if isinstance(layout, Field) else f"{layout.kind}s"
        raise ArgumentError(f"`{name}` holds {held}, not {match[2]}")
    return assemble(layout, [_array(field, shape, name, random) for field in fields_of(layout)])


def _array(field: Field, outer: Shape, name: str, random: np.random.Generator) -> Host:
    inner = [size for size in field.shape[len(outer) :] if isinstance(size, int)]
    if len(outer) + len(inner) != len(field.shape):
        raise ArgumentError(f"`{name}` has {len(field.shape)} sizes, not {len(outer)}")
    shape, dtype = (*outer, *inner, *field.lanes), DTYPES[field.scalar]
    try:
        if dtype.kind == "f":
            return random.random(shape, np.result_type(dtype, np.float32)).astype(dtype, copy=False)
        if dtype.kind == "b":
            return random.integers(0, 2, shape, dtype)
        # Signed integers are often indices, and unsigned ones keys or bits.
        most = np.iinfo(dtype).max
        if dtype.kind == "i":
            most = min(most, max(outer[0] - 1, 0) if outer else 99)
        return random.integers(0, most, shape, dtype, endpoint=True)
    except ValueError:
        raise ArgumentError(f"`{name}` would be too large for any memory") from None
