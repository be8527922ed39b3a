"""Folds rows of different lengths, with many threads for each row that is long.

A row is long if it has more than its share of all the elements, or would keep the neighbours in its
subgroup waiting. Such rows are cut into pieces of one size, a thread folds each piece, and a
segmented scan joins them. The other rows keep a thread each. The number of rows bounds that of the
pieces, so the host need not learn any length.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Final

from wyn.artifact.tuning import Tuning
from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.ir import Node, Nodes
from wyn.egraph.irregular.segments import RowFold, measure, offsets
from wyn.egraph.rewriter import Rewriter
from wyn.prims.scalars import F32, I32

_LEAST_PIECE: Final = 16

Element = Callable[[Rewriter, Node], Nodes]
"""Gives what a row folds at an index."""


class LongRows:
    def __init__(
        self,
        builder: Builder,
        tuning: Tuning,
        count: Node,
        length: Callable[[Node], Node],
        origins: tuple[ir.Origin, ...],
    ) -> None:
        self._builder, self._tuning, self._length, self._origins = builder, tuning, length, origins
        op = builder.op
        longest, total = measure(builder, count, length)
        uneven = op("div", count, tuning.uneven_rows) if tuning.uneven_rows else builder.i32(0)

        def share(parts: int, least: int) -> Node:
            each = op("div", total, builder.convert(op("max", uneven, parts), F32))
            return op("max", op("add", builder.convert(op("min", each, 2.0**30), I32), 1), least)

        self._longest_short = share(tuning.long_rows, tuning.least_long_row)
        self._piece = share(tuning.row_pieces, min(_LEAST_PIECE, tuning.least_long_row))
        has_long = op("lt", self._longest_short, longest)
        self._count = builder.select(has_long, count, builder.i32(0))
        pieces, self._starts = offsets(builder, self._count, self._pieces)
        # The sum was rounded, so the bound leaves some room.
        most = op("add", op("mul", uneven, 3), tuning.row_pieces + 3 * tuning.long_rows)
        self._shape = (op("min", pieces, most),)

    def _pieces(self, row: Node) -> Node:
        builder, length = self._builder, self._length(row)
        is_long = builder.op("lt", self._longest_short, length)
        return builder.select(is_long, builder.spans(length, self._piece), builder.i32(0))

    def _row_of(self, piece: Node) -> Node:
        """The last that starts at or before it."""
        builder, op = self._builder, self._builder.op
        rounds = op("sub", builder.i32(32), op("clz", self._count))

        def halve(state: Nodes, number: Node) -> Nodes:
            step = op("shl", builder.i32(1), op("sub", op("sub", rounds, 1), number))
            probe = op("add", *state, step)
            exists = builder.within(probe, self._count)
            fits = op("le", builder.read(self._starts, exists, (probe,)), piece)
            return (builder.select(builder.all(exists, fits), probe, *state),)

        return builder.loop((builder.i32(0),), rounds, halve)[0]

    def folded(
        self, resume: Callable[[Node], Rewriter], size: Node, element: Element, shared: RowFold
    ) -> Callable[[Rewriter, Node], Nodes]:
        """Gives what finds a row's total."""
        builder, op = self._builder, self._builder.op

        def run(row: Rewriter, count: Node, index: Callable[[Node], Node]) -> Nodes:
            shape = (op("max", count, 0),)
            fold = builder.fold(shared.neutral(row), shared.combine, shared.commutes)
            origins = [replace(origin, is_balanced=True) for origin in self._origins]
            return builder.reduce(shape, lambda at: element(row, index(*at)), fold, *origins)

        def piece(at: Nodes) -> Nodes:
            number = self._row_of(*at)
            own = op("sub", *at, builder.item(self._starts, number))
            row = resume(number)
            length = row.node(size)
            if shared.commutes and self._tuning.coalesced > 1:  # Neighbours then load neighbours.
                first, step = own, builder.spans(length, self._piece)
            else:
                first, step = op("mul", own, self._piece), builder.i32(1)
            count = op("min", builder.spans(op("sub", length, first), step), self._piece)
            totals = run(
                row, op("min", count, length), lambda k: op("add", first, op("mul", k, step))
            )
            return joining.mark(op("eq", own, 0)), *totals

        joining = shared.segmented()
        partials = builder.tabulate(self._shape, piece, *self._origins)
        results = builder.scan(
            self._shape, lambda at: [builder.item(x, *at) for x in partials], joining.fold
        )
        prefixes = results[joining.fold.width + 1 :]

        def total(row: Rewriter, number: Node) -> Nodes:
            length = row.node(size)

            def joined() -> Nodes:
                start = builder.item(self._starts, number)
                last = op("add", start, op("sub", builder.spans(length, self._piece), 1))
                return tuple([builder.item(prefix, last) for prefix in prefixes])

            is_long = op("lt", self._longest_short, length)
            return builder.branch(is_long, joined, lambda: run(row, length, lambda k: k))

        return total
