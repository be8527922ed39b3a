"""Puts the fold of each row back inside a map over the rows, where what follows it can join it.

    reduce(|i, j, k| f(i, j, k))  =>  map(|i, j| reduce(|k| f(i, j, k)))

The scheduler still gives such a fold threads. It sees the nest whole, so it can tile it, and run
the rest of the map on each total as the fold's epilogue.
"""

from __future__ import annotations

from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.fusion.regularity import operators_in
from wyn.egraph.ir import Block, Nodes
from wyn.egraph.liveness import Liveness
from wyn.egraph.rewriter import Rewriter


def nest_folds(body: Block, *, with_rows: bool) -> Block | None:
    """`with_rows` takes scans too, and folds that store their elements."""

    def is_chosen(operator: ir.Operator) -> bool:
        if not isinstance(operator, ir.Sweep) or not operator.fold or len(operator.shape) < 2:
            return False
        return with_rows or not (operator.stored or operator.post)

    chosen = set(filter(is_chosen, operators_in(body)))
    return _Nester(body, chosen).body(body) if chosen else None


class _Nester(Rewriter):
    def __init__(self, body: Block, chosen: set[ir.Operator]) -> None:
        super().__init__(Builder(optimize=True), Liveness(body, whole_sweeps=True))
        self._chosen = chosen

    def on_sweep(self, old: ir.Sweep) -> None:
        if old not in self._chosen:
            super().on_sweep(old)
            return
        builder, shape, origins = self.builder, self.nodes(old.shape), self.origins(old.origins)

        def row(outer: Nodes) -> Nodes:
            body = builder.block_over(shape[-1:])
            builder.fill(body, lambda at: self.inline(old.body, outer + at))
            inner = ir.Sweep(shape[-1:], body, self.fold(old.fold), origins=origins[-1:])
            if post := old.post:
                inner.post = builder.block_taking([value.type for value in body.results])
                builder.fill(inner.post, lambda values: self.inline(post, values))
            return builder.sweep(inner, [self.nodes(x.shape[len(shape) :]) for x in old.stored])

        self.bind(old.results, builder.tabulate(shape[:-1], row, *origins))
