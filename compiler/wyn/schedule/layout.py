"""Byte layouts by the rules of std430 and std140, with sizes that may be plan variables."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import TypeAlias

from wyn.artifact.descriptor import Field, Group, Handle, Layout
from wyn.artifact.expression import Expression, apply, plus, round_up, times
from wyn.artifact.plan import Attachment
from wyn.check.interface import Array, DataType, Matrix, Record, Target, Vector, targets_in
from wyn.defunctionalize.boundary import Part, size_of
from wyn.defunctionalize.scalars import held_as
from wyn.prims.scalars import Scalar
from wyn.support.records import dataclass

Shape: TypeAlias = tuple[Expression, ...]


@dataclass(frozen=True, slots=True)
class Piece:
    """What goes into one place: `data`, or an array of it of this shape."""

    data: DataType
    way: str
    """How its anonymous sizes are named; see `size_of`."""
    label: str
    shape: Shape = ()


class Rules:
    def __init__(self, *, std140: bool = False) -> None:
        self._least = 16 if std140 else 1

    def alignment(self, data: DataType) -> int:
        match data:
            case Scalar():
                return data.bytes
            case Vector(scalar, width):
                return scalar.bytes * (2 if width == 2 else 4)
            case Matrix(scalar, _, rows):
                return max(self._least, self.alignment(Vector(scalar, rows)))
            case Array(element):
                return max(self._least, self.alignment(element))
            case Record(fields):
                return max([self._least, *(self.alignment(field) for _, field in fields)])
        raise AssertionError("a target lies in no buffer")

    def size(self, data: DataType, way: str) -> Expression:
        match data:
            case Scalar():
                return data.bytes
            case Vector(scalar, width):
                return scalar.bytes * width
            case Matrix(_, columns):
                return columns * self.alignment(data)
            case Array(element):
                return times(size_of(data, way), self.stride(element, f"{way}[]"))
            case Record():
                return self._offsets(data, way)[-1]
        raise AssertionError("a target lies in no buffer")

    def stride(self, element: DataType, way: str) -> Expression:
        return aligned(self.size(element, way), max(self._least, self.alignment(element)))

    def _offsets(self, record: Record, way: str) -> list[Expression]:
        """Of each field, and then of the end."""
        offsets: list[Expression] = []
        end: Expression = 0
        for name, field in record.fields:
            offsets.append(aligned(end, self.alignment(field)))
            end = plus(offsets[-1], self.size(field, f"{way}.{name}"))
        return [*offsets, aligned(end, self.alignment(record))]

    def bytes(self, piece: Piece) -> Expression:
        if not piece.shape:
            return self.size(piece.data, piece.way)
        return times(*piece.shape, self.stride(piece.data, piece.way))

    def place(self, piece: Piece, buffer: str, offset: Expression = 0) -> Layout:
        strides = [self.stride(piece.data, piece.way)]
        for size in reversed(piece.shape[1:]):
            strides.insert(0, times(size, strides[0]))
        start = Field("", (), piece.shape, buffer, offset, tuple(strides[: len(piece.shape)]))
        return self._fields(piece.data, piece.way, start)

    def _fields(self, data: DataType, way: str, at: Field) -> Layout:
        match data:
            case Scalar():
                return replace(at, scalar=data.name)
            case Vector(scalar, width):
                strides = (*at.strides, scalar.bytes)
                return replace(at, scalar=scalar.name, lanes=(width,), strides=strides)
            case Matrix(scalar, columns, rows):
                strides = (*at.strides, self.alignment(data), scalar.bytes)
                return replace(at, scalar=scalar.name, lanes=(columns, rows), strides=strides)
            case Array(element):
                shape = (*at.shape, size_of(data, way))
                strides = (*at.strides, self.stride(element, f"{way}[]"))
                return self._fields(element, f"{way}[]", replace(at, shape=shape, strides=strides))
            case Record(fields):
                members = {
                    name: self._fields(
                        field, f"{way}.{name}", replace(at, offset=plus(at.offset, skip))
                    )
                    for (name, field), skip in zip(fields, self._offsets(data, way), strict=False)
                }
                return _group(data, members, len(at.shape))
        raise AssertionError("a target lies in no buffer")


def _group(record: Record, members: dict[str, Layout], rank: int) -> Group:
    return Group("tuple" if record.is_tuple else "record", members, rank)


def split(piece: Piece, place: Callable[[Piece], Layout], *, is_result: bool) -> Layout:
    """Cuts a value into the pieces that get a default binding each."""
    data, way = piece.data, piece.way
    if isinstance(data, Target):
        attachments = [Attachment(held_as(x).name, lanes) for x, lanes in data.attachments()]
        return Group("tuple", {}, handle=Handle("target", way, tuple(attachments)))
    separate = is_result or bool(piece.shape) or is_unsized(data)
    if isinstance(data, Array) and separate:
        inner = Piece(data.element, f"{way}[]", piece.label, (*piece.shape, size_of(data, way)))
        return split(inner, place, is_result=is_result)
    if isinstance(data, Record) and separate:
        holds_arrays = any(isinstance(part, Array | Target) for part in _within(data))
        if data.is_tuple or (holds_arrays and not piece.shape):
            members = {
                name: split(
                    Piece(field, f"{way}.{name}", f"{piece.label}_{name}", piece.shape),
                    place,
                    is_result=is_result,
                )
                for name, field in data.fields
            }
            return _group(data, members, len(piece.shape))
    return place(piece)


def _within(data: DataType) -> Iterator[DataType]:
    yield data
    if isinstance(data, Array):
        yield from _within(data.element)
    elif isinstance(data, Record):
        for _, field in data.fields:
            yield from _within(field)


def is_unsized(data: DataType) -> bool:
    is_open = any(isinstance(p, Array) and not isinstance(p.size, int) for p in _within(data))
    return is_open or bool(targets_in(data, ""))


def anonymous(data: DataType) -> DataType:
    """The type with every size forgotten."""
    if isinstance(data, Array):
        return Array(anonymous(data.element), None)
    if isinstance(data, Record):
        return Record(tuple((name, anonymous(field)) for name, field in data.fields))
    return data


def fields_of(layout: Layout) -> Iterator[Field]:
    if isinstance(layout, Field):
        yield layout
    else:
        for member in layout.members.values():
            yield from fields_of(member)


def field_of(layout: Layout, part: Part) -> Field:
    """Where one scalar of the value lies, as a field without lanes."""
    steps = list(part.path)
    while isinstance(layout, Group):
        layout = layout.members[str(steps.pop(0))]
    rank, offset = len(layout.shape), layout.offset
    for lane, stride in zip(steps, layout.strides[rank:], strict=True):
        offset = plus(offset, times(int(lane), stride))
    return replace(layout, lanes=(), offset=offset, strides=layout.strides[:rank])


def with_sizes(layout: Layout, sizes: Mapping[str, Expression]) -> Layout:
    if isinstance(layout, Group):
        members = {name: with_sizes(member, sizes) for name, member in layout.members.items()}
        return replace(layout, members=members)
    return replace(
        layout,
        shape=tuple(substituted(size, sizes) for size in layout.shape),
        offset=substituted(layout.offset, sizes),
        strides=tuple(substituted(stride, sizes) for stride in layout.strides),
    )


def substituted(expression: Expression, values: Mapping[str, Expression]) -> Expression:
    if isinstance(expression, tuple):
        return apply(str(expression[0]), *[substituted(x, values) for x in expression[1:]])
    return values.get(expression, expression) if isinstance(expression, str) else expression


def exact_quotient(expression: Expression, divisor: int) -> Expression | None:
    """The quotient, if the expression is visibly a multiple."""
    if divisor == 1:
        return expression
    if isinstance(expression, int):
        return None if expression % divisor else expression // divisor
    if isinstance(expression, tuple) and expression[0] in ("+", "*"):
        name, x, y = expression
        left, right = exact_quotient(x, divisor), exact_quotient(y, divisor)
        if name == "+":
            return None if left is None or right is None else plus(left, right)
        if right is not None:
            return times(x, right)
        return None if left is None else times(left, y)
    return None


def aligned(size: Expression, alignment: int) -> Expression:
    return size if exact_quotient(size, alignment) is not None else round_up(size, alignment)
