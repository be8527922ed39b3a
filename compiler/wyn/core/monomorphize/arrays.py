"""Ranges, subscripts and updates, in terms of the core's array operations."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import TypeAlias

from wyn.core import ir
from wyn.core.monomorphize import build
from wyn.core.monomorphize.build import as_index, choose, const, convert, primitive, sharing
from wyn.diagnostics.source import Span
from wyn.prims.scalars import BOOL, I32, unsigned
from wyn.support.records import dataclass


@dataclass(frozen=True, slots=True)
class Bounds:
    """A slice. No end means the length."""

    start: ir.Expr
    end: ir.Expr | None


Indices: TypeAlias = Sequence[ir.Expr | Bounds]
"""Each an `i32` or an array of integers, and trivial if a slice or an array is among them."""


def subscript(span: Span, array: ir.Expr, indices: Indices) -> ir.Expr:
    if not indices:
        return array
    first, rest = indices[0], indices[1:]
    if not isinstance(first, Bounds) and isinstance(first.type, ir.ArrayType):
        return sharing(
            [array], lambda xs: build.mapped(span, first, lambda i: subscript(span, xs, [i, *rest]))
        )
    if not isinstance(first, Bounds):
        return subscript(span, build.element(span, array, as_index(first)), rest)
    rows = sharing([array], lambda xs: _slice(span, xs, first))
    return build.mapped(span, rows, lambda row: subscript(span, row, rest)) if rest else rows


def _slice(span: Span, array: ir.Expr, bounds: Bounds) -> ir.Expr:
    return build.section(span, array, bounds.start, bounds.end or build.length(array))


def update(span: Span, array: ir.Expr, indices: Indices, value: ir.Expr) -> ir.Expr:
    """A block is written in place. If it is all but a few of the elements, a `tabulate` costs no
    more, and fuses."""
    if not any(isinstance(index, Bounds) for index in indices):
        plain = [index for index in indices if not isinstance(index, Bounds)]
        return ir.Intrinsic(array.type, span, ir.Op.UPDATE, (array, *plain, value))
    bindings: build.Bindings = []
    block = build.share(_fitted(span, array, indices, value), bindings)
    spared = []
    for axis, index in enumerate(indices):
        size = ir.Size(I32, span, array, (ir.ELEMENT,) * axis)
        start, end = (index.start, index.end or size) if isinstance(index, Bounds) else (size, size)
        edges = primitive(span, "add", start, primitive(span, "sub", size, end))
        spared.append(primitive(span, "or", _is_short(span, size), _is_short(span, edges)))
    ways = (way(span, array, indices, block) for way in (_overlay, _scattered))
    return build.let(bindings, choose(span, build.every(span, spared), *ways))


def _is_short(span: Span, size: ir.Expr) -> ir.Expr:
    return ir.Intrinsic(BOOL, span, ir.Op.IS_SHORT, (size,))


def _fitted(span: Span, array: ir.Expr, indices: Indices, block: ir.Expr) -> ir.Expr:
    """The block, once the indices and its shape are checked."""
    op, zero, path = partial(primitive, span), const(span, 0), tuple[int, ...]()
    is_empty: ir.Expr = const(span, False, BOOL)
    for axis, index in enumerate(indices):
        size = ir.Size(I32, span, array, (ir.ELEMENT,) * axis)
        if not isinstance(index, Bounds):
            fits = op("or", is_empty, op("and", op("le", zero, index), op("lt", index, size)))
            block = build.checked(span, ir.Failure.INDEX, fits, index, size, block)
            continue
        start, end = index.start, index.end or size
        fits = build.every(span, [op("le", *pair) for pair in pairwise([zero, start, end, size])])
        block = build.checked(span, ir.Failure.SLICE, fits, start, end, size, block)
        width = op("sub", end, start)  # If it is not a constant, it could be far too large.
        width = choose(span, _is_short(span, width), width, op("min", width, size))
        block, path = ir.Resize(block.type, span, block, path, width), (*path, ir.ELEMENT)
        is_empty = op("or", is_empty, op("eq", start, end))
    return block


def _overlay(span: Span, old: ir.Expr, indices: Indices, new: ir.Expr) -> ir.Expr:
    if not indices:
        return new
    first, rest = indices[0], indices[1:]

    def changed(at: ir.Expr, part: ir.Expr) -> ir.Expr:
        both = (build.element(span, old, at), part)
        return sharing(both, lambda before, after: _overlay(span, before, rest, after))

    if not isinstance(first, Bounds):
        return ir.Intrinsic(old.type, span, ir.Op.UPDATE, (old, first, changed(first, new)))

    def row(at: ir.Expr) -> ir.Expr:
        offset = primitive(span, "sub", at, first.start)
        after_start = primitive(span, "le", first.start, at)
        is_inside = build.every(
            span, [after_start, primitive(span, "lt", offset, build.length(new))]
        )
        part = build.element(span, new, offset)
        return choose(
            span, is_inside, changed(at, part) if rest else part, build.element(span, old, at)
        )

    return build.tabulate(span, build.length(old), row)


def _scattered(span: Span, array: ir.Expr, indices: Indices, block: ir.Expr) -> ir.Expr:
    def places(done: list[ir.Expr], path: ir.Path) -> ir.Expr:
        if len(done) == len(indices):
            return build.pack(span, done)
        if not isinstance(index := indices[len(done)], Bounds):
            return places([*done, index], path)
        return build.tabulate(
            span,
            ir.Size(I32, span, block, path),
            lambda at: places(
                [*done, primitive(span, "add", index.start, at)], (*path, ir.ELEMENT)
            ),
        )

    both = [places([], ()), block]
    for _ in range(sum(isinstance(index, Bounds) for index in indices) - 1):
        both = [_flattened(span, rows) for rows in both]
    return ir.Intrinsic(array.type, span, ir.Op.UPDATE_ALL, (array, *both))


def _flattened(span: Span, rows: ir.Expr) -> ir.Expr:
    assert isinstance(rows.type, ir.ArrayType)
    return ir.Intrinsic(rows.type.element, span, ir.Op.FLATTEN, (rows,))


def range_of(span: Span, kind: str, start: ir.Expr, *rest: ir.Expr) -> ir.Expr:
    """`rest` is the second element, if there is one, and the bound. All are trivial."""
    *second, end = rest
    scalar = build.scalar_of(start.type)
    is_from_zero = isinstance(start, ir.Const) and start.value == 0
    if kind == "..<" and not second and is_from_zero and scalar is I32:
        return ir.Intrinsic(ir.ArrayType(I32), span, ir.Op.IOTA, (end,))

    def element(at: ir.Expr) -> ir.Expr:
        offset = convert(span, at, scalar)
        if second:
            offset = primitive(span, "mul", offset, primitive(span, "sub", second[0], start))
        return primitive(span, "sub" if kind == "..>" and not second else "add", start, offset)

    def count(is_rising: bool) -> ir.Expr:
        def ordered(other: ir.Expr) -> tuple[ir.Expr, ir.Expr]:
            return (start, other) if is_rising else (other, start)

        return _count(span, kind == "...", ordered(end), ordered(second[0]) if second else None)

    if kind == "..." and second:
        is_rising = primitive(span, "lt", start, second[0])
        return build.tabulate(span, choose(span, is_rising, count(True), count(False)), element)
    return build.tabulate(span, count(kind != "..>"), element)


Interval: TypeAlias = tuple[ir.Expr, ir.Expr]


def _count(span: Span, is_closed: bool, whole: Interval, step: Interval | None) -> ir.Expr:
    """How many steps start within the whole. A distance can overflow only a signed type."""
    scalar, highest = build.scalar_of(whole[0].type), const(span, I32.highest)

    checked = partial(build.checked, span, ir.Failure.RANGE)

    if scalar is I32 and not is_closed and not step:
        # Only a negative start leaves room for too many.
        room = primitive(span, "add", primitive(span, "min", whole[0], const(span, 0)), highest)
        count = primitive(span, "sub", primitive(span, "max", *whole), whole[0])
        return checked(primitive(span, "le", whole[1], room), count)
    magnitude = unsigned(scalar)

    def distance(interval: Interval) -> ir.Expr:
        return convert(span, primitive(span, "sub", interval[1], interval[0]), magnitude)

    # The plan makes room for the count whether or not the range is empty, so it must not wrap.
    conditions = [primitive(span, "le" if is_closed else "lt", *whole)]
    last, one = distance((whole[0], primitive(span, "max", *whole))), const(span, 1, magnitude)
    if not is_closed:
        last = primitive(span, "sub", primitive(span, "max", last, one), one)
    if step:
        conditions.append(primitive(span, "lt", *step))
        last = primitive(span, "div", last, distance(step))
    count = primitive(span, "add", as_index(last), const(span, 1))
    if scalar.bits >= 32:
        count = checked(primitive(span, "lt", as_index(last), highest), count)
    return choose(span, build.every(span, conditions), count, const(span, 0))
