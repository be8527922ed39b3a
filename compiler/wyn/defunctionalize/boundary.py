"""The leaves of the values that cross an entry's or an extern's boundary."""

from __future__ import annotations

from collections.abc import Iterator

from wyn.check.interface import Array, DataType, Interface, Matrix, Record, Vector, targets_in
from wyn.prims.scalars import Scalar
from wyn.support.records import dataclass

RESULT = "<result>"
"""What the way to a part of the result starts with."""


@dataclass(frozen=True, slots=True)
class Part:
    """One scalar of a type, or the array of it that an enclosing array makes."""

    path: tuple[str | int, ...]
    """Names of fields, and then a column and a lane."""
    scalar: Scalar | None
    """None for `()`, which takes no room."""
    shape: tuple[int | str, ...]
    """Constants, and the names of plan variables."""


def size_of(array: Array, name: str) -> int | str:
    """`name` is the way to the array, such as `points[].weights`."""
    return f"{name}.length" if array.size is None else array.size


def parts(
    data: DataType, name: str, path: tuple[str | int, ...] = (), shape: tuple[int | str, ...] = ()
) -> Iterator[Part]:
    """In the order of the value's leaves."""
    match data:
        case Array(element):
            yield from parts(element, f"{name}[]", path, (*shape, size_of(data, name)))
        case Record(fields) if fields:
            for field in data.core_order:
                yield from parts(dict(fields)[field], f"{name}.{field}", (*path, field), shape)
        case Record():
            yield Part(path, None, shape)
        case Matrix(scalar, columns, rows):
            for column in range(columns):
                yield from parts(Vector(scalar, rows), name, (*path, column), shape)
        case Vector(scalar, width):
            yield from (Part((*path, lane), scalar, shape) for lane in range(width))
        case Scalar():
            yield Part(path, data, shape)


def parameter_parts(interface: Interface) -> list[tuple[int, Part]]:
    """Each with the number of its parameter."""
    return [
        (number, part)
        for number, parameter in enumerate(interface.parameters)
        if parameter.type
        for part in parts(parameter.type, parameter.name)
    ]


def size_variables(interface: Interface) -> tuple[str, ...]:
    sizes = [size for _, part in parameter_parts(interface) for size in part.shape]
    targets = [way for p in interface.parameters for way in targets_in(p.type, p.name)]
    sizes += [f"{way}.{side}" for way in targets for side in ("width", "height")]
    return tuple(dict.fromkeys(size for size in sizes if isinstance(size, str)))
