"""Holds the values of a map's body for all its rows at once.

A scalar becomes an array with an element for each row. An array becomes a flat one with segments:
its leading dimensions, up to the last that differs between rows, are joined into one. Under a
branch, the rows that do not take it are inactive, and their segments are empty.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from functools import reduce
from typing import Final, NamedTuple, Self

from wyn.artifact.profile import Profile
from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.fusion.regularity import is_uniform
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.irregular.long_rows import LongRows
from wyn.egraph.irregular.segments import Segments
from wyn.egraph.irregular.survey import is_wide, ragged
from wyn.egraph.rewriter import Rewriter
from wyn.prims.scalars import I32


class Part(NamedTuple):
    """A row's array, in a flat one."""

    flat: Node
    start: Node

    def place(self, builder: Builder, indices: Nodes, shape: Nodes) -> Nodes:
        joined = len(shape) - len(self.flat.shape) + 1
        position = builder.ravel(indices[:joined], shape[:joined])
        return builder.op("add", self.start, position), *indices[joined:]

    def item(self, builder: Builder, indices: Nodes, shape: Nodes) -> Node:
        return builder.item(self.flat, *self.place(builder, indices, shape))


class Row(Rewriter):
    """Copies the code of one row, whose long arrays are parts of flat ones."""

    number: Node
    at: Nodes
    """Its indices in the map, if they are at hand."""
    parts: Mapping[Node, Part] = {}
    repeats = False
    """Whether the code that it copies now has been checked for this row, or will be."""

    def on_check(self, old: ir.Check) -> None:
        if not self.repeats:
            super().on_check(old)

    def on_read(self, old: ir.Read) -> None:
        if old.array in self.parts:
            self.answer(old, self.item(old.array, self.nodes(old.indices)))
        else:
            super().on_read(old)

    def item(self, array: Node, indices: Nodes) -> Node:
        if array not in self.parts:
            return self.builder.item(self.node(array), *indices)
        return self.parts[array].item(self.builder, indices, self.nodes(array.shape))


class Flat(NamedTuple):
    values: Node
    segments: Segments

    def of(self, row: Row) -> Part:
        return Part(self.values, self.segments.start(row.number))


Compute = Callable[[Row, Nodes], Sequence[Node]]
"""Gives what a row has at some indices."""


class Rows:
    def __init__(self, rewriter: Row, outer: ir.Sweep, profile: Profile) -> None:
        self.profile: Final = profile
        self.room: Final = min(profile.max_binding_bytes, 1 << 30) // 4
        """The most elements that a flat array should have."""
        self.rewriter: Final = rewriter
        self.builder: Final = rewriter.builder
        self.outer: Final = outer
        self.shape = shape = rewriter.nodes(outer.shape)
        self.count = self.builder.op("max", self.builder.product(shape), 0)
        self.active: Node | None = None
        self.definitions: list[Callable[[Row], object]] = [
            lambda row: row.bind(
                outer.body.params, row.at or row.builder.unravel(row.number, shape)
            )
        ]
        """Each binds some of the values that are in scope."""
        self.flat: dict[Node, Flat] = {}
        self._segments: dict[Nodes, Segments] = {}
        self.long_rows: dict[Node, LongRows] = {}
        """Like `_segments`, by the size in the body, and for the rows that are active."""

    def among(self, numbers: Node) -> Self:
        """Only these rows, which are active, numbered anew."""
        some, earlier = copy(self), list(self.definitions)

        def define(row: Row) -> None:
            own, row.number = row.number, self.builder.item(numbers, row.number)
            for each in earlier:
                each(row)
            row.number = own

        some.count, some.active, some.definitions = numbers.shape[0], None, [define]
        some.shape = numbers.shape
        some.flat, some._segments, some.long_rows = {}, {}, {}
        return some

    def resume(self, number: Node, at: Nodes = (), *, checks: bool = False) -> Row:
        """A rewriter for one row, which must be active. It leaves out the checks of the row's
        earlier statements unless `checks`, as each block ends with a pass that makes them."""
        row = self.rewriter.scope(self.outer.body.depth)
        row.number, row.at, row.parts, row.repeats = number, at, {}, not checks
        for define in self.definitions:
            define(row)
        row.repeats = False
        return row

    @contextmanager
    def scope(self, active: Node | None) -> Iterator[None]:
        outer = self.active, self.definitions, self._segments, self.long_rows
        is_same = active is self.active
        self.active, self.definitions = active, list(self.definitions)
        self._segments = dict(self._segments) if is_same else {}
        self.long_rows = dict(self.long_rows) if is_same else {}
        yield
        self.active, self.definitions, self._segments, self.long_rows = outer

    def forget(self, block: Block) -> None:
        """What has been found from the values of a block that is to run again."""
        self._segments = {x: y for x, y in self._segments.items() if is_uniform(x, block)}
        self.long_rows = {x: y for x, y in self.long_rows.items() if is_uniform([x], block)}

    def is_active(self, number: Node) -> Node:
        return self.builder.item(self.active, number) if self.active else self.builder.true

    def if_active(
        self,
        number: Node,
        like: Sequence[Node],
        compute: Callable[[Row], Sequence[Node]],
        at: Nodes = (),
    ) -> Nodes:
        """Zeros of the types and constant shapes of `like` stand for the others."""
        return self.builder.branch(
            self.is_active(number),
            lambda: compute(self.resume(number, at, checks=True)),
            lambda: [self.builder.zeros(x.type, self.rewriter.nodes(x.shape)) for x in like],
        )

    def each_row(self, like: Sequence[Node], compute: Callable[[Row], Sequence[Node]]) -> Nodes:
        return self.builder.tabulate(
            (self.count,), lambda at: self.if_active(at[0], like, compute), *self.outer.origins
        )

    def in_shape(self, like: Sequence[Node], compute: Callable[[Row], Sequence[Node]]) -> Nodes:
        """As `each_row`, but over the map's own axes, some of which may share their reads."""
        if len(self.shape) == 1:
            return self.each_row(like, compute)

        def element(at: Nodes) -> Nodes:
            return self.if_active(self.builder.ravel(at, self.shape), like, compute, at)

        return self.builder.tabulate(self.shape, element, *self.outer.origins)

    def stored(self, values: Sequence[Node]) -> Nodes:
        return self.each_row(values, lambda row: row.nodes(values))

    def define(self, values: Sequence[Node], arrays: Nodes) -> None:
        """The arrays are from `each_row` or `in_shape`."""
        builder = self.builder

        def own(array: Node, value: Node, row: Row) -> Node:
            rank, place = len(array.shape) - len(value.shape), row.number
            outer = row.at or builder.unravel(place, array.shape[:rank]) if rank > 1 else (place,)
            if value.shape:
                return builder.tabulate(
                    array.shape[rank:], lambda at: [builder.item(array, *outer, *at)]
                )[0]
            found = builder.item(array, *outer)
            return builder.op("max", found, 0) if value.type is I32 and value.low >= 0 else found

        self.definitions.append(
            lambda row: row.bind(values, [own(*x, row) for x in zip(arrays, values, strict=True)])
        )

    def define_part(self, array: Node, part: Callable[[Row], Part]) -> None:
        def define(row: Row) -> None:
            row.parts = {**row.parts, array: part(row)}
            if not is_wide(array):
                shape = row.nodes(array.shape)
                row.bind([array], self.builder.tabulate(shape, lambda at: [row.item(array, at)]))

        self.flat.pop(array, None)
        self.definitions.append(define)

    def define_flat(self, arrays: Sequence[Node], flats: Nodes, shape: Nodes) -> None:
        """They have the segments of this shape."""
        for array, values in zip(arrays, flats, strict=True):
            flat = Flat(values, self.segments(shape))
            self.define_part(array, flat.of)
            self.flat[array] = flat

    def segments(self, shape: Nodes) -> Segments:
        joined, builder = ragged(shape, self.outer.body), self.builder

        def length(row: Row) -> Nodes:
            return (reduce(builder.times, [builder.op("max", x, 0) for x in row.nodes(joined)]),)

        if joined not in self._segments:
            self._segments[joined] = Segments(builder, *self.each_row(joined[:1], length))
        return self._segments[joined]

    def space(self, shape: Nodes) -> Nodes:
        """The shape of all the rows' arrays together."""
        rest = shape[len(ragged(shape, self.outer.body)) :]
        return self.segments(shape).shape + self.rewriter.nodes(rest)

    def each_element(self, shape: Nodes, compute: Compute) -> Block:
        builder, segments = self.builder, self.segments(shape)

        def element(at: Nodes) -> Sequence[Node]:
            row = self.resume(segments.row(at[0]))
            position = builder.op("sub", at[0], segments.start(row.number))
            joined = row.nodes(ragged(shape, self.outer.body))
            return compute(row, builder.unravel(position, joined) + at[1:])

        return builder.fill(builder.block_over(self.space(shape)), element)

    def map(self, shape: Nodes, compute: Compute) -> Nodes:
        body = self.each_element(shape, compute)
        return self.builder.sweep(ir.Sweep(self.space(shape), body, origins=self.outer.origins))

    def laid_out(self, array: Node, shape: Nodes) -> Node:
        if array in self.flat and self.flat[array].segments is self.segments(shape):
            return self.flat[array].values
        return self.map(shape, lambda row, at: [row.item(array, at)])[0]

    def as_flat(self, array: Node) -> Flat:
        return self.flat.get(array) or Flat(
            self.laid_out(array, array.shape), self.segments(array.shape)
        )
