"""Folds rows of different lengths, with many threads for each row that is long.

A row is long if it has more than its share of all the elements. Such rows are cut into pieces of
one size, a thread folds each piece, and a segmented scan joins them. The other rows keep a thread
each. There are never more pieces than a constant, so the host need not learn any length.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Final

from wyn.artifact.tuning import Tuning
from wyn.egraph import ir
from wyn.egraph.builder import Builder, Combine
from wyn.egraph.ir import Node, Nodes
from wyn.egraph.irregular.segments import offsets, segmented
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
        op, zero = builder.op, builder.constant(F32, 0)
        (total,) = builder.reduce(
            (count,), lambda at: [builder.convert(length(*at), F32)], builder.folding("add", zero)
        )

        def share(parts: int, least: int) -> Node:
            size = op("min", op("mul", total, 1 / parts), 2.0**30)
            return op("max", op("add", builder.convert(size, I32), 1), least)

        self._longest_short = share(tuning.long_rows, tuning.short_row)
        self._piece = share(tuning.row_pieces, min(_LEAST_PIECE, tuning.short_row))
        body = builder.fill(builder.block_over((count,)), lambda at: [self._is_long(*at), *at])
        found, self._rows = builder.split(ir.Split((count,), body, origins))
        # The sum was rounded, so the bounds leave some room.
        self._count = op("min", found, 2 * tuning.long_rows)
        pieces, self._starts = offsets(
            builder, self._count, lambda n: self._pieces(builder.item(self._rows, n))
        )
        self._shape = (op("min", pieces, tuning.row_pieces + 3 * tuning.long_rows),)

    def _is_long(self, row: Node) -> Node:
        return self._builder.op("lt", self._longest_short, self._length(row))

    def _pieces(self, row: Node) -> Node:
        return self._builder.spans(self._length(row), self._piece)

    def _last_at_most(self, ascending: Node, value: Node) -> Node:
        builder, op = self._builder, self._builder.op
        rounds = (2 * self._tuning.long_rows).bit_length()

        def halve(state: Nodes, number: Node) -> Nodes:
            probe = op("add", *state, op("shr", builder.i32(1 << rounds - 1), number))
            exists = builder.within(probe, self._count)
            fits = op("le", builder.read(ascending, exists, (probe,)), value)
            return (builder.select(builder.all(exists, fits), probe, *state),)

        return builder.loop((builder.i32(0),), builder.i32(rounds), halve)[0]

    def folded(
        self,
        resume: Callable[[Node], Rewriter],
        size: Node,
        element: Element,
        neutral: Nodes,
        combine: Combine,
        *,
        commutes: bool,
    ) -> Callable[[Rewriter, Node], Nodes]:
        """Gives what finds a row's total."""
        builder, op = self._builder, self._builder.op

        def run(row: Rewriter, count: Node, index: Callable[[Node], Node]) -> Nodes:
            shape = (op("max", count, 0),)
            fold = builder.fold(neutral, combine, commutes)
            origins = [replace(origin, is_balanced=True) for origin in self._origins]
            return builder.reduce(shape, lambda at: element(row, index(*at)), fold, *origins)

        def piece(at: Nodes) -> Nodes:
            which = self._last_at_most(self._starts, *at)
            number, own = (
                builder.item(self._rows, which),
                op("sub", *at, builder.item(self._starts, which)),
            )
            row = resume(number)
            length = row.node(size)
            if (
                commutes and self._tuning.coalesced > 1
            ):  # Neighbouring threads then load neighbours.
                first, step = own, builder.spans(length, self._piece)
            else:
                first, step = op("mul", own, self._piece), builder.i32(1)
            count = op("min", builder.spans(op("sub", length, first), step), self._piece)
            totals = run(
                row, op("min", count, length), lambda k: op("add", first, op("mul", k, step))
            )
            return op("eq", own, 0), *totals

        partials = builder.tabulate(self._shape, piece, *self._origins)
        joining = segmented(builder, neutral, combine)
        results = builder.scan(
            self._shape, lambda at: [builder.item(x, *at) for x in partials], joining
        )
        prefixes = results[joining.width + 1 :]

        def total(row: Rewriter, number: Node) -> Nodes:
            length = row.node(size)

            def joined() -> Nodes:
                start = builder.item(self._starts, self._last_at_most(self._rows, number))
                last = op("add", start, op("sub", builder.spans(length, self._piece), 1))
                return tuple([builder.item(prefix, last) for prefix in prefixes])

            is_long = op("lt", self._longest_short, length)
            return builder.branch(is_long, joined, lambda: run(row, length, lambda k: k))

        return total
