"""Rows of different lengths, laid end to end in one flat index space."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Final, NamedTuple

from wyn.egraph import ir
from wyn.egraph.builder import Builder, Combine
from wyn.egraph.ir import Node, Nodes
from wyn.egraph.rewriter import Rewriter
from wyn.prims.scalars import F32, I32, U32

_EMPTY, _GOES_ON, _BEGINS = range(3)


class Segmented:
    """A fold that begins afresh at some elements. Its first scalar says at which.

    If each row has a neutral element of its own, that scalar also tells an empty run apart."""

    def __init__(self, builder: Builder, neutral: Nodes, combine: Combine, is_shared: bool) -> None:
        self._builder, self._is_shared, op = builder, is_shared, builder.op

        def join(left: Nodes, right: Nodes) -> Nodes:
            both = partial(combine, left[1:], right[1:])
            if is_shared:
                return op("or", left[0], right[0]), *builder.branch(
                    right[0], lambda: right[1:], both
                )
            takes_right = op("or", op("eq", right[0], _BEGINS), op("eq", left[0], _EMPTY))
            other = partial(builder.branch, op("eq", right[0], _EMPTY), lambda: left[1:], both)
            return op("max", left[0], right[0]), *builder.branch(
                takes_right, lambda: right[1:], other
            )

        self.fold: Final = builder.fold(
            (builder.false if is_shared else builder.i32(_EMPTY), *neutral), join, False
        )

    def mark(self, begins: Node) -> Node:
        i32 = self._builder.i32
        return (
            begins if self._is_shared else self._builder.select(begins, i32(_BEGINS), i32(_GOES_ON))
        )


class RowFold(NamedTuple):
    """An operator that all the rows share."""

    neutral: Callable[[Rewriter], Nodes]
    combine: Combine
    commutes: bool
    segmented: Callable[[], Segmented]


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
