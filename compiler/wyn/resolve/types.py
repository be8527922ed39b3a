"""The types that inference writes into the resolved tree.

A type may be a `Variable` that stands for another, so look at one only through `head`, and at a
size only through `size_head`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import field
from typing import Final, TypeAlias

from wyn.prims.scalars import SCALARS, Scalar
from wyn.support.records import dataclass

# A set of types, as bits: the shapes that it admits, and the scalars that they may be made of.
Kinds: TypeAlias = int
SCALAR, VECTOR, SQUARE, OBLONG, AGGREGATE, FUNCTION = (1 << bit for bit in range(6))
READABLE, WRITABLE = 1 << 6, 1 << 7
"""Handles: textures and samplers, and storage images."""
MATRIX: Final = SQUARE | OBLONG
SHAPES: Final = (1 << 8) - 1
UNORDERED: Final = 1 << 8
"""Whether an aggregate may be, or hold, an array or a sum."""
SCALAR_BIT: Final = {scalar: 1 << bit for bit, scalar in enumerate(SCALARS.values(), 9)}
OF_ANY: Final = sum(SCALAR_BIT.values())
OF_INTEGERS: Final = sum(bit for scalar, bit in SCALAR_BIT.items() if scalar.is_integer)
OF_FLOATS: Final = sum(bit for scalar, bit in SCALAR_BIT.items() if scalar.is_float)
OF_NUMBERS: Final = OF_INTEGERS | OF_FLOATS
ANY: Final = SHAPES | UNORDERED | OF_ANY
STATE: Final = ANY & ~FUNCTION
ELEMENT: Final = STATE & ~WRITABLE
DATA: Final = ELEMENT & ~READABLE
KEY: Final = DATA & ~UNORDERED

MAX_PARTS: Final = 10_000
MAX_DEPTH: Final = 250
"""The limits on one type, written out in full."""


@dataclass(slots=True, eq=False)
class Variable:
    """A type that inference has yet to find or, in a generic definition, one that uses choose."""

    kinds: Kinds = ANY
    name: str | None = None
    is_literal: bool = False
    """Whether a literal has this type, which then has a default."""
    link: Type | None = None
    waiting: list[Callable[[], None]] = field(default_factory=list)
    """Overloads to try again once more is known."""


@dataclass(slots=True, eq=False)
class SizeVariable:
    name: str | None = None
    least_width: int = 0
    """Above 0 if it counts the components of a vector or matrix, of which there are at most 4."""
    is_placeholder: bool = False
    """Whether it only stands for "any size" in a hint, and no array has it yet."""
    link: Size | None = None


@dataclass(slots=True, eq=False)
class Existential:
    """A size that equals no other."""

    name: str | None = None


Size: TypeAlias = int | SizeVariable | Existential


@dataclass(slots=True, eq=False)
class Vector:
    element: Type
    width: Size


@dataclass(slots=True, eq=False)
class Matrix:
    element: Type
    columns: Size
    rows: Size


@dataclass(slots=True, eq=False)
class Array:
    element: Type
    size: Size


@dataclass(slots=True, eq=False)
class Record:
    """The fields of a tuple are `0`, `1`, ... Their order here means nothing."""

    fields: dict[str, Type]
    alias: str | None = None
    """The abbreviation that the user called it by."""


@dataclass(slots=True, eq=False)
class Sum:
    variants: dict[str, tuple[Type, ...]]
    """By name, without the `#`."""
    alias: str | None = None


@dataclass(slots=True, eq=False)
class Function:
    params: tuple[Type, ...]
    result: Type


@dataclass(slots=True, eq=False)
class Opaque:
    """One of `HANDLES`, or a parameter of a `sig` while a definition is compared with it."""

    name: str


Type: TypeAlias = Scalar | Vector | Matrix | Array | Record | Sum | Function | Opaque | Variable

UNIT: Final = Record({})
TEXTURE, SAMPLER, STORAGE_IMAGE = map(Opaque, ("texture2d", "sampler", "storage_image"))
SURFACE: Final = Opaque("target_surface")
"""The field `surface` of the record that a `render_target` is."""
HANDLES: Final = {TEXTURE: READABLE, SAMPLER: READABLE, STORAGE_IMAGE: WRITABLE, SURFACE: WRITABLE}


def head(type: Type) -> Type:
    """What a type is known to be. A `Variable` comes back only if it is still open."""
    found = type
    while isinstance(found, Variable) and found.link is not None:
        found = found.link
    while isinstance(type, Variable) and type.link is not None:
        type.link, type = found, type.link
    return found


def size_head(size: Size) -> Size:
    found = size
    while isinstance(found, SizeVariable) and found.link is not None:
        found = found.link
    while isinstance(size, SizeVariable) and size.link is not None:
        size.link, size = found, size.link
    return found


def is_scalar(type: Type) -> bool:
    """Whether it is one, or can only become one."""
    type = head(type)
    return isinstance(type, Scalar) or (
        isinstance(type, Variable) and type.kinds & SHAPES == SCALAR
    )


def default_scalar(kinds: Kinds) -> Scalar:
    preferred = [SCALARS[name] for name in ("i32", "i64", "u64", "f32")]
    return next(each for each in (*preferred, *SCALAR_BIT) if kinds & SCALAR_BIT[each])


def tuple_of(items: Iterable[Type]) -> Record:
    return Record({str(index): item for index, item in enumerate(items)})


def is_tuple(fields: Iterable[str]) -> bool:
    names = set(fields)
    return len(names) != 1 and names == set(map(str, range(len(names))))


def parts(type: Type) -> Iterable[Type]:
    """The types directly inside a `head`."""
    if isinstance(type, (Vector, Matrix, Array)):
        return (type.element,)
    if isinstance(type, Record):
        return type.fields.values()
    if isinstance(type, Function):
        return (*type.params, type.result)
    if isinstance(type, Sum):
        return [item for payload in type.variants.values() for item in payload]
    return ()


def sizes(type: Type) -> tuple[Size, ...]:
    """The sizes and widths directly inside a `head`."""
    if isinstance(type, Matrix):
        return type.columns, type.rows
    if isinstance(type, Vector):
        return (type.width,)
    return (type.size,) if isinstance(type, Array) else ()


def rebuild(type: Type, part: Callable[[Type], Type], size: Callable[[Size], Size]) -> Type:
    """A `head` with the types and sizes directly inside it replaced."""
    if isinstance(type, Vector):
        return Vector(part(type.element), size(type.width))
    if isinstance(type, Array):
        return Array(part(type.element), size(type.size))
    if isinstance(type, Function):
        return Function(tuple([part(param) for param in type.params]), part(type.result))
    if isinstance(type, Record):
        return Record({name: part(item) for name, item in type.fields.items()}, type.alias)
    if isinstance(type, Matrix):
        return Matrix(part(type.element), size(type.columns), size(type.rows))
    if isinstance(type, Sum):
        variants = {
            name: tuple([part(item) for item in payload]) for name, payload in type.variants.items()
        }
        return Sum(variants, type.alias)
    return type


class Printer:
    """Spells types in Wyn's syntax, giving each open variable one name throughout."""

    def __init__(self) -> None:
        self._names: dict[Variable, str] = {}

    def __call__(self, type: Type) -> str:
        match type := head(type):
            case Scalar() | Opaque():
                return type.name
            case Variable():
                return self._variable(type)
            case Vector():
                return f"vec{self._width(type.width)}{self._component(type.element)}"
            case Matrix():
                columns, rows = self._width(type.columns), self._width(type.rows)
                shape = columns if columns == rows else f"{columns}x{rows}"
                return f"mat{shape}{self._component(type.element)}"
            case Array():
                return f"[{self._size(type.size)}]{self._operand(type.element)}"
            case Record(alias=str(alias)) | Sum(alias=str(alias)):
                return alias
            case Record({"blank": blank, "surface": surface}) if head(surface) is SURFACE:
                return f"render_target<{self(blank)}>"
            case Record(fields) if is_tuple(fields):
                return f"({', '.join([self(fields[str(i)]) for i in range(len(fields))])})"
            case Record(fields):
                return f"{{{', '.join([f'{name}: {self(t)}' for name, t in fields.items()])}}}"
            case Sum(variants):
                return " | ".join([self._variant(*variant) for variant in variants.items()])
            case _:
                assert isinstance(type, Function)
                return " -> ".join([self._operand(part) for part in parts(type)])

    def _operand(self, type: Type) -> str:
        type = head(type)
        is_loose = isinstance(type, Function) or (isinstance(type, Sum) and not type.alias)
        return f"({self(type)})" if is_loose else self(type)

    def _variant(self, name: str, payload: tuple[Type, ...]) -> str:
        return f"#{name}({', '.join([self(item) for item in payload])})" if payload else f"#{name}"

    def _variable(self, variable: Variable) -> str:
        if variable.is_literal:
            return "i32" if variable.kinds & OF_INTEGERS else "f32"
        if variable not in self._names:
            name = variable.name or "T"
            taken = set(self._names.values())
            numbered = (f"{name}{number}" for number in range(2, len(taken) + 3))
            self._names[variable] = next(n for n in (name, *numbered) if n not in taken)
        return self._names[variable]

    def _component(self, element: Type) -> str:
        element = head(element)
        is_open = isinstance(element, Variable) and not element.is_literal
        return f"<{self(element)}>" if is_open else self(element)

    def _width(self, width: Size) -> str:
        width = size_head(width)
        return str(width) if isinstance(width, int) else "N"

    def _size(self, size: Size) -> str:
        size = size_head(size)
        if isinstance(size, Existential):
            return size.name or "?"
        return str(size) if isinstance(size, int) else size.name or ""


def show(type: Type) -> str:
    return Printer()(type)
