"""NumPy arrays to and from the bytes of a buffer."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Final, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from wyn.artifact.descriptor import Field
from wyn.artifact.expression import evaluate
from wyn.errors import CapacityError, DeviceError
from wyn.prims.scalars import SCALARS
from wyn.runtime.devices.base import SMALLER, Bytes, Device, Region, Storage, round_up

Host: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]

DTYPES: Final[dict[str, np.dtype[Any]]] = {
    name: np.dtype(bool if name == "bool" else f"{name[0]}{scalar.bytes}")
    for name, scalar in SCALARS.items()
}


class Position(NamedTuple):
    """Where an array lies in a buffer, in bytes."""

    offset: int
    strides: tuple[int, ...]

    def same_as(self, other: Position, shape: Shape) -> bool:
        if self == other:
            return True
        pairs = zip(shape, self.strides, other.strides, strict=True)
        return self.offset == other.offset and all(n <= 1 or a == b for n, a, b in pairs)


class Location(NamedTuple):
    storage: Storage
    position: Position


def position_of(field: Field, variables: Mapping[str, int]) -> Position:
    strides = tuple([evaluate(stride, variables) for stride in field.strides])
    return Position(evaluate(field.offset, variables), strides)


def shape_of(field: Field, variables: Mapping[str, int]) -> Shape:
    return (*[max(0, evaluate(size, variables)) for size in field.shape], *field.lanes)


def _stored(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return DTYPES["u32"] if dtype.kind == "b" else dtype


def _dense(shape: Shape, dtype: np.dtype[Any]) -> Position:
    strides, stride = [], _stored(dtype).itemsize
    for size in reversed(shape):
        strides.append(stride)
        stride *= size
    return Position(0, tuple(reversed(strides)))


def is_dense(position: Position, shape: Shape, dtype: np.dtype[Any]) -> bool:
    return position.same_as(Position(position.offset, _dense(shape, dtype).strides), shape)


def extent(position: Position, shape: Shape, dtype: np.dtype[Any], size: int) -> tuple[int, int]:
    """The first and last whole words of an array, which must lie in a buffer of `size` bytes."""
    if 0 in shape:
        return 0, 0
    reaches = [(n - 1) * stride for n, stride in zip(shape, position.strides, strict=True)]
    start = position.offset + sum(reach for reach in reaches if reach < 0)
    end = position.offset + sum(reach for reach in reaches if reach > 0) + _stored(dtype).itemsize
    if start < 0 or end > size:
        raise DeviceError(f"the descriptor puts bytes {start}..{end} in a buffer of {size}")
    return start & -4, round_up(end, 4)


def pack(size: int, arrays: Sequence[tuple[Position, Host]]) -> Bytes:
    """The contents of a buffer, in whole words. They may be a view of a lone dense array."""
    for position, array in arrays:
        extent(position, array.shape, array.dtype, size)
    if len(arrays) == 1:
        position, array = arrays[0]
        fills = array.nbytes == size and is_dense(position, array.shape, array.dtype)
        if fills and size % 4 == 0 and array.dtype.kind != "b":
            return np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    data = np.zeros(round_up(size, 4), np.uint8)
    for (offset, strides), array in arrays:
        if array.size:
            np.ndarray(array.shape, _stored(array.dtype), data, offset, strides)[...] = array
    return data


def pack_constants(size: int, arrays: Sequence[tuple[Position, Host]]) -> bytes:
    """As `pack`, but quick with the usual contents, which are numbers."""
    data = bytearray(size)
    for (offset, strides), array in arrays:
        if strides or array.dtype.kind == "b" or not 0 <= offset <= size - array.itemsize:
            return pack(size, arrays).tobytes()
        data[offset : offset + array.itemsize] = array.tobytes()
    return bytes(data)


def stored_bytes(array: Host) -> int:
    return array.size * _stored(array.dtype).itemsize


def upload(device: Device, array: Host) -> Location:
    size, position = stored_bytes(array), _dense(array.shape, array.dtype)
    if size > device.profile.max_binding_bytes:
        raise too_large("the array", size, device.profile.max_binding_bytes, device.name)
    storage = device.allocate(size)
    device.write(storage, pack(size, [(position, array)]))
    return Location(storage, position)


def download(
    arrays: Sequence[tuple[Location, Shape, np.dtype[Any]]],
    read: Callable[[list[Region]], list[Bytes]],
) -> list[Host]:
    """Reads each storage once, however many of the arrays lie in it."""
    spans: dict[Storage, tuple[int, int]] = {}
    for (storage, position), shape, dtype in arrays:
        start, end = extent(position, shape, dtype, storage.size)
        if end:
            low, high = spans.get(storage, (start, end))
            spans[storage] = min(low, start), max(high, end)
    regions = [Region(storage, start, end - start) for storage, (start, end) in spans.items()]
    contents = dict(zip(spans, read(regions), strict=True))

    results = []
    for (storage, (offset, strides)), shape, dtype in arrays:
        if 0 in shape:
            results.append(np.empty(shape, dtype))
            continue
        data = contents[storage]
        view = np.ndarray(shape, _stored(dtype), data, offset - spans[storage][0], strides)
        is_alone = sum(place.storage is storage for place, _, _ in arrays) == 1
        results.append(view.astype(dtype, order="C", copy=not is_alone))
    return results


class _Lease:
    """The base of a view, which keeps the storage from being reused."""

    def __init__(self, storage: Storage, interface: dict[str, Any]) -> None:
        self.storage, self.__array_interface__ = storage, interface


def leased(storage: Storage, interface: dict[str, Any]) -> Host:
    return np.asarray(_Lease(storage, interface))


def view(
    place: Location, shape: Shape, dtype: np.dtype[Any], writable: bool = False
) -> Host | None:
    """None unless the host can reach the memory. A `bool` is the first byte of its word."""
    storage, (offset, strides) = place
    data = storage.device.view(Region(storage, 0, storage.size))
    if data is None:
        return None
    contents = np.ndarray(shape, dtype, data, 0 if 0 in shape else offset, strides)
    contents.flags.writeable = writable
    return leased(storage, contents.__array_interface__)


def too_large(subject: str, size: int, limit: int, owner: str) -> CapacityError:
    return CapacityError(
        f"{subject} needs {size:,} bytes, and {owner} allows {limit:,} in one buffer", SMALLER
    )
