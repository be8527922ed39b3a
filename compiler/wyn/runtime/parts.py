"""Indexes and reshapes a resident array. A part is a copy, so no later update can change it."""

from __future__ import annotations

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np

from wyn.runtime.array import Array
from wyn.runtime.devices.base import Region
from wyn.runtime.packing import Host, Location, Position, extent, is_dense, leased


def indexed(array: Array, index: Any) -> Array:
    parts = index if isinstance(index, tuple) else (index,)
    is_plain = all(isinstance(x, Integral | slice | None) or x is ... for x in parts)
    is_plain = is_plain and not any(isinstance(x, bool) for x in parts)
    whole = parts if any(x is ... for x in parts) else (*parts, ...)
    return _part(array, lambda each: each[whole], is_plain)


def reshaped(array: Array, shape: tuple[Any, ...]) -> Array:
    place = array.place
    is_plain = isinstance(place, Location) and is_dense(place.position, array.shape, array.dtype)
    return _part(array, lambda each: each.reshape(*shape), is_plain)


def _part(array: Array, take: Callable[[Host], Host], is_view: bool) -> Array:
    """If NumPy would give a view, it works that out on a description, and the device copies."""
    array.check_usable("this array")
    place = array.place
    if not (is_view and isinstance(place, Location) and array.size):
        contents = np.array(take(array.contents()))
        return Array(contents.shape, contents.dtype, contents)
    storage, (offset, strides) = place
    origin = 1 << 40  # Nothing is read, so any address will do.
    layout = {"shape": array.shape, "strides": strides, "typestr": array.dtype.str, "version": 3}
    part = take(leased(storage, {**layout, "data": (origin + offset, True)}))
    position = Position(part.ctypes.data - origin, part.strides)
    start, end = extent(position, part.shape, part.dtype, storage.size)
    device = storage.device
    with device.session():
        copy = device.allocate(end - start)
        if end:
            device.copy(Region(storage, start, end - start), copy, 0)
    moved = Position(position.offset - start if end else 0, part.strides)
    return Array(part.shape, part.dtype, Location(copy, moved), array.outcome)
