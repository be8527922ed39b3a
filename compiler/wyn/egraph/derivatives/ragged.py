"""Runs a map whose rows give arrays of different lengths, and lays those end to end.

A map can give only rows of one length, and padding them all to the longest would be quadratic if
that is rare. So each round of a loop takes the longest rows that are left, down to a quarter of
that length, or all of them if that wastes little.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from typing import Final, NamedTuple

from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.derivatives.adjoints import scattered
from wyn.egraph.derivatives.setting import Setting, inline, summing
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.irregular.segments import measure, offsets
from wyn.prims.scalars import F32, I32

_MOST_PADDING: Final = 4
_FREE_ELEMENTS: Final = 1 << 16
"""So many cost less than another round."""


class Flat(NamedTuple):
    elements: Node
    starts: Node
    shape: Callable[[Node], Nodes]
    """Of a row."""


def is_ragged(value: Node, body: Block) -> bool:
    return any(size.block is body for size in value.shape)


class RaggedMap:
    def __init__(self, setting: Setting, body: Block, count: Node, values: Nodes) -> None:
        self._setting, self._builder, self._body = setting, setting.builder, body
        self._count, self._values = count, values
        builder, shapes = (
            self._builder,
            dict.fromkeys(x.shape for x in values if is_ragged(x, body)),
        )
        sizes = tuple(dict.fromkeys(n for shape in shapes for n in shape if n.block is body))
        found = builder.tabulate((count,), lambda at: inline(setting, body, at, sizes))
        self._sizes = dict(zip(sizes, found, strict=True))

        def longest(at: Nodes) -> Nodes:
            lengths = [builder.product(self._shape(shape, *at)) for shape in shapes]
            return (reduce(partial(builder.op, "max"), lengths, builder.i32(0)),)

        self._length = partial(builder.item, *builder.tabulate((count,), longest))
        self._total, self._starts = offsets(builder, count, self._length)

    def _shape(self, shape: Nodes, row: Node) -> Nodes:
        builder, sizes = self._builder, self._sizes
        own = [builder.item(sizes[n], row) if n in sizes else n for n in shape]
        return tuple([builder.op("max", size, 0) for size in own])

    def run(self, sums: Nodes) -> tuple[Nodes, list[Node | Flat]]:
        """The sums of `sums`, and all the rows of each value."""
        builder, body = self._builder, self._body
        shapes = [
            (self._total,) if is_ragged(x, body) else (self._count, *x.shape) for x in self._values
        ]
        blank = [
            builder.zeros(x.type, shape) for x, shape in zip(self._values, shapes, strict=True)
        ]
        first = builder.i32(I32.highest), *[builder.zeros(x.type) for x in sums], *blank
        _, *found = builder.loop(
            first, lambda now: builder.op("le", builder.i32(0), now[0]), partial(self._round, sums)
        )
        return tuple(found[: len(sums)]), [
            Flat(array, self._starts, partial(self._shape, x.shape))
            if is_ragged(x, body)
            else array
            for x, array in zip(self._values, found[len(sums) :], strict=True)
        ]

    def _round(self, sums: Nodes, state: Nodes) -> Nodes:
        """The state starts with the greatest length that is still to do."""
        builder, op, (limit, *before) = self._builder, self._builder.op, state
        most, floor = self._lengths(limit)

        def is_taken(row: Node) -> Node:
            return builder.all(
                op("lt", floor, self._length(row)), op("le", self._length(row), limit)
            )

        keys = builder.fill(builder.block_over((self._count,)), lambda at: (is_taken(*at), *at))
        _, rows = builder.split(ir.Split((self._count,), keys))
        # The filter's own count would get room for all the rows.
        count = op("max", _count_of(builder, self._count, is_taken), 0)

        def row(at: Nodes) -> list[Node]:
            number = op("min", op("max", builder.item(rows, *at), 0), op("sub", self._count, 1))
            found = inline(self._setting, self._body, (number,), sums + self._values)
            pairs = zip(sums + self._values, found, strict=True)
            return [
                _padded(builder, x, most) if is_ragged(own, self._body) else x for own, x in pairs
            ]

        def write(value: Node, part: Node, at: Nodes) -> Nodes:
            number, element = builder.item(rows, at[0]), builder.item(part, *at)
            if not is_ragged(value, self._body):
                return builder.within(number, self._count), number, *at[1:], element
            place = op("add", builder.item(self._starts, number), at[1])
            exists = op("lt", at[1], self._length(number))
            return builder.all(exists, builder.within(place, self._total)), place, element

        fold = summing(builder, [x.type for x in sums]) if sums else None
        origin, block = ir.Origin("adjoint", builder.span), builder.block_over((count,))
        found = builder.sweep(ir.Sweep((count,), builder.fill(block, row), fold, origins=(origin,)))
        parts = zip(self._values, before[len(sums) :], found[len(sums) :], strict=True)
        return (
            floor,
            *map(partial(op, "add"), before[: len(sums)], found),
            *[
                scattered(builder, x, part.shape, partial(write, own, part))
                for own, x, part in parts
            ],
        )

    def _lengths(self, limit: Node) -> Nodes:
        """The greatest up to the limit, and the one above which this round takes the rows."""
        builder, op = self._builder, self._builder.op

        def is_left(row: Node) -> Node:
            return op("le", self._length(row), limit)

        most, total = measure(
            builder,
            self._count,
            lambda n: builder.select(is_left(n), self._length(n), builder.i32(0)),
        )
        most, left = op("max", most, 0), _count_of(builder, self._count, is_left)
        padded = op("mul", builder.convert(left, F32), builder.convert(most, F32))
        is_last = op("le", padded, op("add", op("mul", total, _MOST_PADDING), _FREE_ELEMENTS))
        return most, builder.select(is_last, builder.i32(-1), op("div", most, _MOST_PADDING))


def _count_of(builder: Builder, count: Node, holds: Callable[[Node], Node]) -> Node:
    one, zero = builder.i32(1), builder.i32(0)
    fold = builder.folding("add", zero)
    return builder.reduce((count,), lambda at: [builder.select(holds(*at), one, zero)], fold)[0]


def _padded(builder: Builder, array: Node, length: Node) -> Node:
    sizes = tuple([builder.op("max", size, 1) for size in array.shape])
    return builder.tabulate(
        (length,), lambda at: [builder.item(array, *builder.unravel(at[0], sizes))]
    )[0]
