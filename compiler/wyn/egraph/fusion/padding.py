"""Takes the mask off each term of a sum, so that a tile's rounds do without it.

    sum(if inside(k) then a * b else 0)  =>  sum((if inside(k) then a else 0) * b)
    sum(if wanted then a * b else 0)     =>  let t = sum(a * b) in if wanted then t else 0

The first rule is wrong where `b` is not finite, as `0 * b` is then NaN, and where the sum is -0.0,
which adding a zero may change. So one that ends as NaN or starts as -0.0 is made again as written.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from itertools import permutations
from typing import NamedTuple

from wyn.egraph import ir
from wyn.egraph.access import Accesses
from wyn.egraph.builder import Builder
from wyn.egraph.fusion.regularity import outermost
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.liveness import Liveness
from wyn.egraph.rewriter import Rewriter
from wyn.egraph.walk import is_ordered, is_traced, lane_operators, nested, operands, reachable


class _Term(NamedTuple):
    block: Block
    """The body of the innermost loop."""
    condition: Node
    is_negated: bool
    masked: Node
    other: Node | None
    """The factor that goes without the mask. With none, the mask goes on the sum."""
    total: Node | None
    """What the term is added to, unless a fold does that."""


def move_masks(body: Block, *, with_windows: bool) -> Block | None:
    """`with_windows` also takes a stencil's, for where its halo can be staged."""
    chosen = {
        loop: term
        for sweep in outermost(body)
        if isinstance(sweep, ir.Sweep) and not is_ordered(sweep) and not is_traced(sweep)
        for loop in sweep.body.statements
        if (last := _innermost(loop)) and (term := _term_of(last, sweep, with_windows))
    }
    return _Mover(body, chosen).body(body) if chosen else None


def _innermost(loop: ir.Statement) -> ir.Sweep | ir.Loop | None:
    """The innermost of the nested loops that make one sum together, if `loop` starts such."""
    if not isinstance(loop, ir.Sweep | ir.Loop) or [x.shape for x in loop.results] != [()]:
        return None
    body, inner = loop.body, loop.body.results[0].source
    if isinstance(loop, ir.Sweep):
        is_sum = loop.fold is not None and lane_operators(loop.fold) == ["add"]
    else:
        is_continued = not inner or (isinstance(inner, ir.Loop) and inner.initial == loop.state)
        is_sum = bool(loop.count) and is_continued
    # A check or an index must not see a NaN that the program would not have made.
    partial_sums = {*body.results, *(loop.state if isinstance(loop, ir.Loop) else ())}
    others = [s for s in nested(body.statements) if s is not inner]
    if not is_sum or not partial_sums.isdisjoint(reachable(operands(others))):
        return None
    return _innermost(inner) if inner in body.statements else loop


def _term_of(loop: ir.Sweep | ir.Loop, outer: ir.Sweep, with_windows: bool) -> _Term | None:
    (result,), total = loop.body.results, loop.state[0] if isinstance(loop, ir.Loop) else None
    if not result.operands("select"):
        return None
    *sides, condition = result.args
    indices, axes = Accesses(outer.body).indices, {*outer.body.params}
    for kept, skipped in permutations(sides):
        addends = [x for x in kept.operands("add") if x is not total] if total else [kept]
        if len(addends) != 1 or not (skipped is total if total else skipped.value == 0):
            continue
        term = _Term(loop.body, condition, kept is sides[1], addends[0], None, total)
        if condition.block is outer.body and loop in outer.body.statements and not total:
            return term
        for x, y in permutations(term.masked.operands("mul"), 2):
            own, others = indices(x), indices(y)
            is_staged = axes & (own - others) and (with_windows or axes & (others - own))
            is_linear = all(index.extent for index in own | others)
            if is_staged and is_linear and indices(condition) <= own:
                return term._replace(masked=x, other=y)
    return None


def _may_be_wrong(builder: Builder, start: Node, total: Node) -> Node:
    """By their bits, as a driver may assume that there is no NaN and no -0.0."""
    op, bits = builder.op, partial(builder.op, "to_bits")
    infinity, zero = (bits(builder.constant(total.type, x)) for x in (math.inf, -0.0))
    is_nan = op("lt", op("shl", infinity, 1), op("shl", bits(total), 1))
    return op("or", is_nan, op("eq", bits(start), zero))


def _masked(builder: Builder, term: _Term, condition: Node, value: Node) -> Node:
    zero = builder.constant(value.type, 0)
    return builder.select(condition, *((zero, value) if term.is_negated else (value, zero)))


class _Mover(Rewriter):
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

        if not (term := self._chosen.get(statement)):
            super().statement(statement)
            return
        builder, (total,) = self.builder, summed(term)
        if not term.other:
            total = _masked(builder, term, self.node(term.condition), total)
        elif total.type.is_float:
            start = statement.args[0 if isinstance(statement, ir.Loop) else -1]
            again = _may_be_wrong(builder, self.node(start), total)
            (total,) = builder.branch(again, partial(summed, None), lambda: [total])
        self.bind(statement.results, [total])

    def run(self, block: Block, wanted: Sequence[Node] | None = None) -> Nodes:
        builder, term = self.builder, self._term
        if not term or block is not term.block:
            return super().run(block, wanted)
        condition, value = super().run(block, (term.condition, term.masked))
        if term.other:
            value = builder.op(
                "mul", _masked(builder, term, condition, value), self.node(term.other)
            )
        return (builder.op("add", self.node(term.total), value) if term.total else value,)
