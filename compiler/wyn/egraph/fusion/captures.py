"""Gives all the rows of a map one operator for an inner fold, so that `nests` can join them.

    map(|row, p| reduce(|a, b| f(p, a, b), e(p), row))

Each element takes along what the operator captures, and a flag. The new neutral element is the one
whose flag is clear, and the row's own is joined in afterwards.
"""

from __future__ import annotations

from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.fusion.regularity import distributable, is_regular, is_uniform, sizes_of
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.liveness import Liveness
from wyn.egraph.rewriter import Rewriter
from wyn.egraph.walk import is_ordered, is_small, operands, reachable

_MOST_CAPTURES = 8


def close_operators(body: Block) -> Block | None:
    captures = {
        inner: found
        for outer in distributable(body)
        for inner in outer.body.statements
        if isinstance(inner, ir.Sweep) and inner.fold and _has_own_operator(inner, outer.body)
        if len(found := _captured(inner.fold, outer.body)) <= _MOST_CAPTURES
    }
    return _Closer(body, captures).body(body) if captures else None


def _has_own_operator(sweep: ir.Sweep, outer: Block) -> bool:
    """Whether nothing else keeps it from joining the index space around it."""
    is_long = len(sweep.shape) == 1 and not is_small(sweep.shape) and not is_ordered(sweep)
    if not is_long or not is_uniform(sizes_of(sweep), outer) or is_regular(sweep, outer):
        return False
    assert sweep.fold
    return is_uniform([x for x in operands(sweep.fold.operator.statements) if x.shape], outer)


def _captured(fold: ir.Fold, outer: Block) -> list[Node]:
    used = reachable([*fold.operator.results, *operands(fold.operator.statements)])
    return [node for node in used if node.block is outer and not node.prim]


class _Closer(Rewriter):
    def __init__(self, body: Block, captures: dict[ir.Sweep, list[Node]]) -> None:
        super().__init__(Builder(optimize=True), Liveness(body, whole_sweeps=True))
        self._captures = captures

    def on_sweep(self, old: ir.Sweep) -> None:
        if old not in self._captures:
            super().on_sweep(old)
            return
        builder, fold, captured, width = self.builder, old.fold, self._captures[old], old.width
        assert fold
        shape, neutral = self.nodes(old.shape), self.nodes(fold.neutral)
        extra = (*self.nodes(captured), builder.true)

        def combine(left: Nodes, right: Nodes) -> Nodes:
            def both() -> Nodes:
                row = self.scope(old.body.depth - 1)
                row.bind(captured, left[width:-1])
                return row.inline(fold.operator, left[:width] + right[:width]) + left[width:]

            def one() -> Nodes:
                pairs = zip(left, right, strict=True)
                return tuple([builder.select(left[-1], x, y) for x, y in pairs])

            return builder.branch(builder.all(left[-1], right[-1]), both, one)

        def body(at: Nodes) -> Nodes:
            values = self.inline(old.body, at)
            return values[:width] + extra + values[width:]

        def own(folded: Nodes) -> Nodes:
            return self.inline(fold.operator, neutral + folded[:width])

        def post(params: Nodes) -> Nodes:
            assert old.post
            return self.inline(old.post, own(params) + params[width + len(extra) :])

        nothing = tuple([builder.constant(node.type, 0) for node in neutral + extra])
        closed = builder.fold(nothing, combine, fold.commutes)
        new = ir.Sweep(shape, builder.fill(builder.block_over(shape), body), closed)
        if old.post:
            new.post = builder.fill(builder.block_taking([r.type for r in new.body.results]), post)
        new.origins = old.origins
        builder.sweep(new, [self.nodes(array.shape[1:]) for array in old.stored])
        totals = builder.branch(new.totals[-1], lambda: own(new.totals), lambda: neutral)
        self.bind(old.results, totals + new.stored)
