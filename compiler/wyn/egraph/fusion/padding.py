"""Moves a mask from each product of a sum to one factor, so that a tile's rounds do without it.

    sum(if inside then a * b else 0)  =>  sum((if inside then a else 0) * b)

These differ only where `b` is not finite, and the second is then NaN. So a sum that comes out as
NaN is made again as it was written.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import permutations
from typing import NamedTuple

from wyn.egraph import ir
from wyn.egraph.access import Accesses
from wyn.egraph.builder import Builder
from wyn.egraph.fusion.regularity import outermost
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.liveness import Liveness
from wyn.egraph.rewriter import Rewriter
from wyn.egraph.walk import is_ordered, is_traced, lane_operators, nested, reachable


class _Term(NamedTuple):
    block: Block
    """The body of the innermost loop."""
    condition: Node
    is_negated: bool
    masked: Node
    other: Node
    total: Node | None
    """What the product is added to, unless a fold does that."""


def pad_factors(body: Block) -> Block | None:
    chosen = {
        loop: term
        for sweep in outermost(body)
        if isinstance(sweep, ir.Sweep) and not is_ordered(sweep) and not is_traced(sweep)
        for loop in sweep.body.statements
        if (term := _term_of(loop, sweep))
    }
    return _Padder(body, chosen).body(body) if chosen else None


def _term_of(loop: ir.Statement, outer: ir.Sweep) -> _Term | None:
    """Of a sum, which may be several loops in one another."""
    if not isinstance(loop, ir.Sweep | ir.Loop) or [x.shape for x in loop.results] != [()]:
        return None
    if isinstance(loop, ir.Sweep) and not (loop.fold and lane_operators(loop.fold) == ["add"]):
        return None
    (result,), total = loop.body.results, loop.state[0] if isinstance(loop, ir.Loop) else None
    inner = result.source if result.block is loop.body else None
    uses = (x for s in nested(loop.body.statements) if not isinstance(s, ir.Loop) for x in s.args)
    if isinstance(loop, ir.Loop) and (not loop.count or total in reachable(uses)):
        return None
    if inner:
        is_continued = not total or (isinstance(inner, ir.Loop) and inner.initial == (total,))
        return _term_of(inner, outer) if is_continued else None
    if not result.operands("select"):
        return None
    *sides, condition = result.args
    indices, axes = Accesses(outer.body).indices, {*outer.body.params}
    for kept, skipped in permutations(sides):
        addends = [x for x in kept.operands("add") if x is not total] if total else [kept]
        if len(addends) != 1 or not (skipped is total if total else skipped.value == 0):
            continue
        for x, y in permutations(addends[0].operands("mul"), 2):
            own, others = indices(x), indices(y)
            is_crossed = axes & (own - others) and axes & (others - own)
            is_linear = all(index.extent for index in own | others)
            if is_crossed and is_linear and indices(condition) <= own:
                return _Term(loop.body, condition, kept is sides[1], x, y, total)
    return None


def _is_nan(builder: Builder, x: Node) -> Node:
    """By its bits, as a driver may assume a NaN away."""
    infinity, own = (builder.op("to_bits", y) for y in (builder.constant(x.type, math.inf), x))
    return builder.op("lt", builder.op("shl", infinity, 1), builder.op("shl", own, 1))


class _Padder(Rewriter):
    def __init__(self, body: Block, chosen: dict[ir.Statement, _Term]) -> None:
        super().__init__(Builder(optimize=True), Liveness(body))
        self._chosen = chosen
        self._term: _Term | None = None

    def statement(self, statement: ir.Statement) -> None:
        def summed(term: _Term | None) -> Nodes:
            inner = self.scope(statement.results[0].block.depth + 1)
            inner._term = term
            Rewriter.statement(inner, statement)
            return self.nodes(statement.results)

        if statement not in self._chosen:
            super().statement(statement)
            return
        builder, (total,) = self.builder, summed(self._chosen[statement])
        is_nan = _is_nan(builder, total) if total.type.is_float else builder.false
        self.bind(statement.results, builder.branch(is_nan, lambda: summed(None), lambda: [total]))

    def run(self, block: Block, wanted: Sequence[Node] | None = None) -> Nodes:
        builder, term = self.builder, self._term
        if not term or block is not term.block:
            return super().run(block, wanted)
        condition, masked, other = super().run(block, (term.condition, term.masked, term.other))
        sides = (masked, builder.constant(masked.type, 0))[:: -1 if term.is_negated else 1]
        product = builder.op("mul", builder.select(condition, *sides), other)
        return (builder.op("add", self.node(term.total), product) if term.total else product,)
