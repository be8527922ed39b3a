"""Unrolls the short loops inside an element, where that lets constants fold or reads be shared.

    reduce(|k| cells[(y + k / 3) % h, (x + k % 3) % w], 9)  =>  cells[y % h, x % w] + ...
    reduce(|k| p[i][k] * q[j][k], 3)                        =>  p[i][0] * q[j][0] + ...

In the first the divisions go, as would a table of offsets. In the second, arrays that stand for
vectors become scalars, which can leave the loops around them, or be staged.
"""

from __future__ import annotations

from typing import Final

from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.fusion.regularity import outermost
from wyn.egraph.ir import Block
from wyn.egraph.liveness import Liveness
from wyn.egraph.rewriter import Rewriter, pick
from wyn.egraph.walk import is_long_loop, is_ordered, is_small, nested, reachable, size_and_cost

_MOST_ROUNDS: Final = 27
_MOST_CODE: Final = 400
_VECTOR: Final = 4
_MOST_VECTOR_CODE: Final = 16
"""For one component."""


def unroll(body: Block) -> Block | None:
    chosen: set[ir.Statement] = set()
    for sweep in (s for s in outermost(body) if isinstance(s, ir.Sweep)):
        chosen.update(nested(s for s in sweep.body.statements if not sweep.fold and _is_window(s)))
        for loop in filter(_is_long, nested([sweep] if sweep.fold else sweep.body.statements)):
            inside = loop.blocks[isinstance(loop, ir.Loop)]
            chosen.update(filter(_is_vector, inside.statements))
    return _Unroller(body, chosen).body(body) if chosen else None


def _rounds(statement: ir.Statement) -> int | None:
    """The constant count of a loop over scalars, or of a sweep over them with one dimension."""
    if isinstance(statement, ir.Loop) and statement.count:
        return None if any(x.shape for x in statement.results) else statement.count.integer
    if isinstance(statement, ir.Sweep) and len(statement.shape) == 1 and not statement.post:
        return None if any(x.shape for x in statement.yielded) else statement.shape[0].integer
    return None


def _is_long(statement: ir.Statement) -> bool:
    is_fold = isinstance(statement, ir.Sweep) and statement.fold and not is_small(statement.shape)
    return bool(is_fold) or is_long_loop(statement)


def _is_vector(statement: ir.Statement) -> bool:
    if not isinstance(statement, ir.Sweep) or not 0 < (_rounds(statement) or 0) <= _VECTOR:
        return False
    is_plain = all(isinstance(s, ir.Read | ir.Check) for s in statement.body.statements)
    is_light = is_plain and size_and_cost(statement.body)[0] <= _MOST_VECTOR_CODE
    return is_light and not is_ordered(statement)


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
    reads = (index.source for index in indices if isinstance(index.source, ir.Read))
    looked_up = (x for read in reads if read.array.table for x in read.indices)
    has_arrays = any(x.shape for loop in loops for x in loop.results)
    return not has_arrays and not counters.isdisjoint(reachable([*divided, *looked_up]))


class _Unroller(Rewriter):
    def __init__(self, body: Block, inside: set[ir.Statement]) -> None:
        super().__init__(Builder(optimize=True), Liveness(body, whole_sweeps=True))
        self._inside = inside

    def on_sweep(self, old: ir.Sweep) -> None:
        if old not in self._inside:
            super().on_sweep(old)
            return
        builder, totals, rounds = self.builder, self.nodes(old.fold.neutral if old.fold else ()), []
        for number in range(_rounds(old) or 0):
            values = self.inline(old.body, [builder.i32(number)])
            rounds.append(values[old.width :])
            if old.fold:
                totals = self.inline(old.fold.operator, totals + values[: old.width])
        shape, columns = self.nodes(old.shape), zip(*rounds, strict=True)
        self.bind(old.results, [*totals, *(builder.literal(x[0].type, shape, x) for x in columns)])

    def on_loop(self, old: ir.Loop) -> None:
        if old not in self._inside or not old.count:
            super().on_loop(old)
            return
        kept = self.alive(old.state)
        state = self.nodes(pick(old.initial, kept))
        for number in range(_rounds(old) or 0):
            state = self.inline_round(
                old, kept, state, self.builder.constant(old.count.type, number)
            )
        self.bind(pick(old.results, kept), state)
