"""An entry's interface, once its attributes are checked: what crosses the boundary, and how."""

from __future__ import annotations

from typing import Literal, TypeAlias

from wyn.diagnostics.source import Span
from wyn.prims.machine import Image, Slot
from wyn.prims.scalars import Scalar
from wyn.support.records import dataclass


@dataclass(frozen=True, slots=True)
class Vector:
    scalar: Scalar
    width: int


@dataclass(frozen=True, slots=True)
class Matrix:
    scalar: Scalar
    columns: int
    rows: int


@dataclass(frozen=True, slots=True)
class Record:
    """Fields in written order, which fixes the layout. Those of a tuple are `0`, `1`, ..."""

    fields: tuple[tuple[str, DataType], ...]

    @property
    def is_tuple(self) -> bool:
        return {name for name, _ in self.fields} == set(map(str, range(len(self.fields))))

    @property
    def core_order(self) -> list[str]:
        return sorted((name for name, _ in self.fields), key=field_rank)


@dataclass(frozen=True, slots=True)
class Array:
    element: DataType
    size: int | str | None
    """As written, abbreviations expanded: a constant, the name of a size or parameter, or None."""


@dataclass(frozen=True, slots=True)
class Target:
    colour: DataType

    def attachments(self) -> list[tuple[Scalar, int]]:
        """The scalar and the width of each."""
        if isinstance(colour := self.colour, Record):
            fields = dict(colour.fields)
            return [x for name in colour.core_order for x in Target(fields[name]).attachments()]
        assert isinstance(colour, Scalar | Vector)
        return [(colour.scalar, colour.width) if isinstance(colour, Vector) else (colour, 1)]


DataType: TypeAlias = Scalar | Vector | Matrix | Record | Array | Target


def targets_in(data: DataType | None, way: str) -> dict[str, Target]:
    """By the way to each, such as `buffers.light`."""
    if isinstance(data, Record):
        return {
            k: x
            for name, field in data.fields
            for k, x in targets_in(field, f"{way}.{name}").items()
        }
    return {way: data} if isinstance(data, Target) else {}


def field_rank(name: str) -> tuple[int, str]:
    """The core language keeps a record as a tuple of its fields, sorted by this key."""
    return (len(name), name) if name.isdigit() else (1 << 30, name)


@dataclass(frozen=True, slots=True)
class Builtin:
    name: str
    """`frag_coord` has become `position`."""


@dataclass(frozen=True, slots=True)
class Location:
    """A vertex slot, a varying or a colour attachment, as the stage and direction imply."""

    number: int
    target: str | None = None
    """Of an attachment: `screen`, an image's name, or None for a bare number above 0."""


@dataclass(frozen=True, slots=True)
class Uniform:
    slot: Slot


@dataclass(frozen=True, slots=True)
class Storage:
    slot: Slot
    access: Literal["read", "write", "readwrite"]
    layout: Literal["std430", "std140"]


@dataclass(frozen=True, slots=True)
class Handle:
    """A texture, sampler or storage image. A view of a resource has its slot by now."""

    image: Image
    size: tuple[int, int] | None = None
    """None follows the window."""
    resource: str | None = None
    previous: bool = False
    is_argument: bool = False
    """Whether the caller passes it like any value, and the compiler has chosen its slot."""


@dataclass(frozen=True, slots=True)
class Parameter:
    name: str
    type: DataType | None
    """None for a handle."""
    written: str
    """The type in Wyn syntax, for people."""
    binding: Builtin | Location | Uniform | Storage | Handle | None
    consumed: bool
    span: Span
    size_hint: int | None = None


@dataclass(frozen=True, slots=True)
class Resource:
    name: str
    format: str
    usages: tuple[str, ...]
    size: tuple[int, int] | None
    history: int
    slots: tuple[Slot, ...]
    """Those that it has of storage, sampled and previous, in that order."""


@dataclass(frozen=True, slots=True)
class Interface:
    name: str
    stage: Literal["compute", "vertex", "fragment"]
    parameters: tuple[Parameter, ...]
    result: DataType
    """A storage image in the result appears as `()`."""
    written_result: str
    outputs: tuple[Builtin | Location, ...]
    """Of a graphics stage: one for a lone result, else one per component of the tuple."""
    dispatch: tuple[int, int, int] | None
    doc: str
    span: Span
    """The entry's name."""
    sliced: tuple[str, ...] | None = None
    """Of an entry's piecewise version: the lengths of the arrays that it takes a piece of."""

    @property
    def per_invocation(self) -> bool:
        """Whether the body runs once in every invocation, rather than once over whole arrays."""
        return self.stage != "compute" or any(
            isinstance(parameter.binding, Builtin) for parameter in self.parameters
        )
