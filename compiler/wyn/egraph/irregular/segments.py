"""Rows of different lengths, laid end to end in one flat index space."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Final

from wyn.egraph import ir
from wyn.egraph.builder import Builder, Combine
from wyn.egraph.ir import Node, Nodes
from wyn.prims.scalars import F32, I32, U32


def segmented(builder: Builder, neutral: Nodes, combine: Combine) -> ir.Fold:
    """A fold that begins afresh at each element whose first scalar is true."""

    def join(left: Nodes, right: Nodes) -> Nodes:
        values = builder.branch(right[0], lambda: right[1:], partial(combine, left[1:], right[1:]))
        return builder.op("or", left[0], right[0]), *values

    return builder.fold((builder.false, *neutral), join, False)


def measure(
    builder: Builder, count: Node, length: Callable[[Node], Node], *origins: ir.Origin
) -> Nodes:
    """The greatest of the lengths, and their sum as a float."""

    def both(at: Nodes) -> Nodes:
        found = length(*at)
        return found, builder.convert(found, F32)

    fold = builder.fold(
        (builder.i32(0), builder.constant(F32, 0)),
        lambda x, y: [builder.op("max", x[0], y[0]), builder.op("add", x[1], y[1])],
        True,
    )
    return builder.reduce((count,), both, fold, *origins)


def offsets(builder: Builder, count: Node, length: Callable[[Node], Node]) -> tuple[Node, Node]:
    """The sum of all the lengths, and an array of the sums before each. A sum that no array could
    have sticks at the limit, and then fails to be allocated."""

    def add(left: Nodes, right: Nodes) -> Nodes:
        return (builder.op("min", builder.op("add", *left, *right), I32.highest),)

    def before(values: Nodes) -> Nodes:
        return (builder.convert(builder.op("sub", *values), I32),)

    fold = builder.fold((builder.constant(U32, 0),), add, True)
    total, starts = builder.scan(
        (count,), lambda at: [builder.convert(length(*at), U32)] * 2, fold, before
    )
    return builder.op("max", builder.convert(total, I32), 0), starts


class Segments:
    def __init__(self, builder: Builder, lengths: Node) -> None:
        self._builder = builder
        self.lengths: Final = lengths
        self.count: Final = lengths.shape[0]
        self.total, self.starts = offsets(builder, self.count, partial(builder.item, lengths))
        self.shape: Final = (self.total,)
        self._rows = self._find_rows()

    def start(self, row: Node) -> Node:
        return self._builder.item(self.starts, row)

    def row(self, position: Node) -> Node:
        return self._builder.item(self._rows, position)

    def _find_rows(self) -> Node:
        """Each row writes its number at its start, and a scan carries that along."""
        builder, zero = self._builder, self._builder.i32(0)

        def mark(at: Nodes) -> Nodes:
            start, has_any = (
                self.start(*at),
                builder.op("lt", zero, builder.item(self.lengths, *at)),
            )
            return builder.all(has_any, builder.within(start, self.total)), start, *at

        blank = builder.tabulate(self.shape, lambda _: [zero])
        body = builder.fill(builder.block_over((self.count,)), mark)
        (marks,) = builder.scatter(ir.Scatter(blank, (0,), (self.count,), body))
        latest = builder.folding("max", zero)
        return builder.scan(self.shape, lambda at: [builder.item(marks, *at)], latest)[1]
