"""Finds the `while` loops that only count.

    loop (s, i) while i < n do (f(s, i), i + 1)  =>  loop s for k < n - i do f(s, i + k)

Their bounds checks can then be proved, and their rounds tiled, unrolled or planned ahead.
"""

from __future__ import annotations

from typing import NamedTuple

from wyn.egraph import ir
from wyn.egraph.ir import Node, Nodes
from wyn.egraph.linear import Linear, linear
from wyn.egraph.rewriter import Rewriter, pick, sizes_in
from wyn.prims.scalars import I32


class Induction(NamedTuple):
    position: int
    """Of the variable, in the loop's state."""
    step: int
    """1 or -1."""
    limit: Node
    is_inclusive: bool


def induction_of(loop: ir.Loop) -> Induction | None:
    """Only if neither the variable nor the count can wrap."""
    if loop.count or loop.head.statements or loop.reshapes:
        return None
    (test,) = loop.head.results
    sides, is_inclusive = test.operands("lt") or test.operands("le"), bool(test.operands("le"))
    for step in (1, -1) if sides and sides[0].type is I32 else ():
        variable, limit = sides[::step]
        if variable not in loop.state or limit.block.depth >= loop.head.depth:
            continue
        position = loop.state.index(variable)
        low, high = (loop.initial[position], limit)[::step]
        ends = max(limit.high * step, limit.low * step) + is_inclusive <= I32.highest
        fits = high.high - low.low + is_inclusive <= I32.highest
        if ends and fits and linear(loop.body.results[position]) == Linear({variable: 1}, step):
            return Induction(position, step, limit, is_inclusive)
    return None


def copy_as_counted(rewriter: Rewriter, loop: ir.Loop, induction: Induction) -> None:
    builder, (position, step, limit, is_inclusive) = rewriter.builder, induction
    op, first = builder.op, rewriter.node(loop.initial[position])
    end = op("add", rewriter.node(limit), step * is_inclusive)
    low, high = (first, end)[::step]
    count = op("sub", op("max", high, low), low)
    kept = [n for n in rewriter.carried(loop) if n != position]
    state, move = pick(loop.state, kept), "add" if step > 0 else "sub"

    def body(params: Nodes, counter: Node) -> Nodes:
        rewriter.bind((*state, loop.state[position]), (*params, op(move, first, counter)))
        return rewriter.run(loop.body, pick(loop.body.results, kept))

    results = builder.loop(rewriter.nodes(pick(loop.initial, kept)), count, body, sizes_in(state))
    rewriter.bind(pick(loop.results, [*kept, position]), (*results, op(move, first, count)))
