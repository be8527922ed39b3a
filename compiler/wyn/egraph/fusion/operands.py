"""Takes the reads of a contraction out of their branch, so that each can be staged by itself.

    if inside(y + dy) then image[y + dy] * filter[o][dy] else 0
        =>  let (a, b) = (image[y + dy] or 0, filter[o][dy]) in if inside(y + dy) then a * b else 0

A branch that skips an inner loop at a border first moves into that loop.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from wyn.egraph import ir
from wyn.egraph.access import Accesses, crossed, reads_in
from wyn.egraph.builder import Builder
from wyn.egraph.fusion.regularity import is_regular, is_repeatable, is_uniform, lone_fold
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.linear import linear
from wyn.egraph.liveness import Liveness
from wyn.egraph.speculation import Speculator
from wyn.egraph.walk import count_of, has_own_effect, is_ordered, nested
from wyn.prims.scalars import BOOL


def unguard_operands(body: Block, *, with_windows: bool) -> Block | None:
    """`with_windows` also takes the reads of a stencil, for where its halo can be staged."""
    chosen: set[ir.Statement] = set()
    sunk: dict[ir.If, Block] = {}
    for sweep in (s for s in nested(body.statements) if isinstance(s, ir.Sweep)):
        loops = [s for s in nested(sweep.body.statements) if isinstance(s, ir.Sweep | ir.Loop)]
        accesses, folded = Accesses(sweep.body), lone_fold(sweep)
        axes = sweep.body.params + (folded.body.params if folded else ())
        for branch in (s for loop in loops for s in loop.body.statements if isinstance(s, ir.If)):
            reads = reads_in([branch])
            is_window = with_windows and any(accesses.slides(read, axes) for read in reads)
            if not (is_window or any(crossed(accesses.unused(reads, axes)))):
                continue
            if is_repeatable([branch]):
                chosen.add(branch)
            elif (side := _skippable(branch, sweep.body)) and _is_border(branch, sweep.body):
                sunk[branch] = side
    return _Unguarder(body, chosen, sunk).body(body) if chosen or sunk else None


def _skippable(branch: ir.If, outer: Block) -> Block | None:
    """The side that ends in a counted loop, if the other gives what that starts from."""
    for side, other in (branch.blocks, branch.blocks[::-1]):
        match side.statements:
            case [*before, ir.Loop(initial=initial, count=Node() as count) as loop]:
                pass
            case [*before, ir.Sweep(shape=(count,), fold=ir.Fold(neutral=initial)) as loop]:
                if not is_regular(loop, side):  # Its operator needs what precedes it.
                    continue
            case _:
                continue
        is_plain = not (other.statements or is_ordered(loop) or any(x.shape for x in loop.results))
        is_skip = (side.results, other.results) == (loop.results, initial)
        if is_plain and is_skip and is_repeatable(before) and is_uniform([count], outer):
            return side
    return None


def _is_border(branch: ir.If, outer: Block) -> bool:
    """Whether its condition only keeps a window inside the array. It then seldom fails, so little
    is lost by running the loop anyway."""
    positions = [linear(x).terms for read in reads_in([branch]) for x in read.indices]
    windows = [{x for x in terms if not is_uniform([x], outer)} for terms in positions]

    def is_bound(test: Node) -> bool:
        sides = test.operands("lt") or test.operands("le")
        moving = {x for side in sides for x in linear(side).terms if not is_uniform([x], outer)}
        return len(moving) > 1 and moving in windows and any(is_uniform([x], outer) for x in sides)

    return all(map(is_bound, _tests(branch.condition)))


def _tests(condition: Node) -> Iterator[Node]:
    if condition.prim and condition.prim.type is BOOL:
        for arg in condition.args:
            yield from _tests(arg)
    else:
        yield condition


class _Unguarder(Speculator):
    def __init__(self, body: Block, chosen: set[ir.Statement], sunk: dict[ir.If, Block]) -> None:
        super().__init__(Builder(optimize=True), Liveness(body, whole_sweeps=True))
        self._chosen, self._sunk = chosen, sunk

    def on_if(self, old: ir.If) -> None:
        if old in self._sunk:
            self._sink(old, self._sunk[old])
            return
        for side in old.blocks if old in self._chosen else ():
            self.speculate(old, side, [s for s in side.statements if s in self.live.statements])
        super().on_if(old)

    def _sink(self, old: ir.If, side: Block) -> None:
        builder, (*before, loop) = self.builder, side.statements
        assert isinstance(loop, ir.Loop | ir.Sweep)
        taken = self.node(old.condition)
        taken = taken if side is old.then else builder.op("not", taken)
        initial = self.nodes((old.otherwise if side is old.then else old.then).results)
        params = (loop.state if isinstance(loop, ir.Loop) else ()) + loop.body.params

        def opened() -> Speculator:
            inner = self.scope(side.depth)
            inner.statements([s for s in before if s in self.live.statements])
            return inner

        def run(values: Nodes) -> Nodes:
            inner = opened()
            inner.bind(params, values)
            return inner.run(loop.body)

        def one_round(state: Nodes, *counter: Node) -> Nodes:
            return builder.branch(taken, partial(run, state + counter), lambda: state or initial)

        count = self.node(count_of(loop))
        if any(map(has_own_effect, nested(before))):  # No round may be there to make the checks.
            builder.when(builder.all(taken, builder.op("le", count, 0)), opened)
        if isinstance(loop, ir.Sweep) and (fold := self.fold(loop.fold)):
            results = builder.reduce((count,), lambda at: one_round((), *at), fold, *loop.origins)
        else:
            results = builder.loop(initial, count, one_round)
        self.bind(old.results, results)
