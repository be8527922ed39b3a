"""Unrolls the short loops in which an element of a map finds its neighbours by division.

    reduce(|k| cells[(y + k / 3) % h, (x + k % 3) % w], 9)  =>  cells[y % h, x % w] + ...

Constants then fold, and the rounds share what is left, as do neighbouring elements.
"""

from __future__ import annotations

from typing import Final

from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.fusion.regularity import outermost
from wyn.egraph.ir import Block
from wyn.egraph.liveness import Liveness
from wyn.egraph.rewriter import Rewriter, pick
from wyn.egraph.walk import is_ordered, nested, reachable, size_and_cost

_MOST_ROUNDS: Final = 27
_MOST_CODE: Final = 400


def unroll_windows(body: Block) -> Block | None:
    maps = (s for s in outermost(body) if isinstance(s, ir.Sweep) and not s.fold)
    windows = [s for each in maps for s in each.body.statements if _is_window(s)]
    return _Unroller(body, set(nested(windows))).body(body) if windows else None


def _rounds(statement: ir.Statement) -> int | None:
    """Of a loop over scalars, or a plain fold."""
    if any(result.shape for result in statement.results):
        return None
    if isinstance(statement, ir.Loop):
        return statement.count.integer if statement.count else None
    is_fold = isinstance(statement, ir.Sweep) and statement.fold and len(statement.shape) == 1
    return statement.args[0].integer if is_fold else None


def _is_window(statement: ir.Statement) -> bool:
    loops = [s for s in nested([statement]) if isinstance(s, ir.Loop | ir.Operator)]
    if loops[:1] != [statement] or is_ordered(statement):
        return False
    total = 1
    for loop in loops:
        total *= _rounds(loop) or _MOST_ROUNDS + 1
    if not 0 < total <= _MOST_ROUNDS or total * size_and_cost(loops[0].body)[0] > _MOST_CODE:
        return False
    counters = {counter for loop in loops for counter in loop.body.params}
    indices = reachable(x for s in nested([statement]) if isinstance(s, ir.Read) for x in s.indices)
    divided = (x for index in indices for x in (index.operands("rem") or index.operands("div"))[:1])
    return not counters.isdisjoint(reachable(divided))


class _Unroller(Rewriter):
    def __init__(self, body: Block, inside: set[ir.Statement]) -> None:
        super().__init__(Builder(optimize=True), Liveness(body, whole_sweeps=True))
        self._inside = inside

    def on_sweep(self, old: ir.Sweep) -> None:
        if old not in self._inside or not old.fold:
            super().on_sweep(old)
            return
        totals = self.nodes(old.fold.neutral)
        for number in range(_rounds(old) or 0):
            values = self.inline(old.body, [self.builder.i32(number)])
            totals = self.inline(old.fold.operator, totals + values[: old.width])
        self.bind(old.totals, totals)

    def on_loop(self, old: ir.Loop) -> None:
        if old not in self._inside or not old.count:
            super().on_loop(old)
            return
        kept = self.alive(old.state)
        state = self.nodes(pick(old.initial, kept))
        for number in range(_rounds(old) or 0):
            one, counter = self.scope(old.head.depth), self.builder.constant(old.count.type, number)
            one.bind(pick(old.state, kept) + old.body.params, (*state, counter))
            state = one.run(old.body, pick(old.body.results, kept))
        self.bind(pick(old.results, kept), state)
