"""Splits a loop at the rounds in which a branch goes over a whole array of its state.

    loop s do if c then heavy else light  =>  loop s do heavy(loop s while !c do light)

The inner loop then keeps only the elements that it reads, and the outer one keeps the array once
for each heavy round. So reverse mode stays linear if those are rare.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, TypeGuard

from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.derivatives.records import Paths, few_reads, long_states, paths_in
from wyn.egraph.fusion.regularity import outermost
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.liveness import Liveness
from wyn.egraph.rewriter import Rewriter, pick, sizes_in
from wyn.egraph.walk import is_long_loop, is_ordered, is_traced, nested, operands, reachable


class _Fork(NamedTuple):
    branch: ir.If
    heavy: Block
    test: list[ir.Statement]
    """What its condition needs of the round, but for updates."""


def in_phases(block: Block, builder: Builder) -> Block:
    loops = [s for s in outermost(block) if isinstance(s, ir.Loop) and is_long_loop(s)]
    live = Liveness(block)
    forks = {loop: fork for loop in loops if (fork := _fork(builder, loop, live))}
    with builder.speculating(False):
        return _Splitter(builder, live, forks).body(block) if forks else block


def _fork(builder: Builder, loop: ir.Loop, live: Liveness) -> _Fork | None:
    arrays, paths = long_states(loop, live), paths_in(loop, live)

    def is_light(rest: Paths) -> bool:
        spaces = {s.shape for s in rest if isinstance(s, ir.Operator)}
        return not any(
            x.shape in spaces or few_reads(builder, x, rest, loop) is None for x in arrays
        )

    if is_light(paths) or is_ordered(loop) or is_traced(loop):
        return None
    for branch in (s for s in loop.body.statements if isinstance(s, ir.If) and s in paths):
        for side in branch.blocks:
            if is_light({s: path for s, path in paths.items() if (branch, side) not in path}):
                test = _needed_for(branch.condition, loop.body)
                test = [s for s in test if not _is_update(s)]
                makes_arrays = any(x.shape for s in nested(test) for x in s.results)
                return None if makes_arrays else _Fork(branch, side, test)
    return None


def _is_update(statement: ir.Statement | None) -> TypeGuard[ir.Scatter]:
    """Whether it writes one element, and computes nothing itself."""
    return isinstance(statement, ir.Scatter) and not (
        statement.shape or statement.fold or statement.body.statements or statement.targets != (0,)
    )


def _needed_for(node: Node, block: Block) -> list[ir.Statement]:
    found, needed = list[ir.Statement](), set(reachable([node]))
    for statement in reversed(block.statements):
        if not needed.isdisjoint(statement.results):
            found.insert(0, statement)
            needed.update(reachable(operands([statement])))
    return found


class _Splitter(Rewriter):
    def __init__(self, builder: Builder, live: Liveness, forks: dict[ir.Loop, _Fork]) -> None:
        super().__init__(builder, live)
        self._forks, self._taken = forks, dict[ir.If, Block]()
        self._skipped: Sequence[ir.Statement] = ()

    def on_read(self, old: ir.Read) -> None:
        """A test must leave the state as it is, so it looks through the round's updates."""
        builder, (guard, *at) = self.builder, self.nodes(old.args[1:])

        def element(array: Node) -> Node:
            if not (_is_update(update := array.source) and update in self._skipped):
                return builder.read(self.node(array), guard, tuple(at))
            valid, *place, value = self.inline(update.body, ())
            is_there = builder.all(guard, valid, *map(partial(builder.op, "eq"), place, at))
            return builder.select(is_there, value, element(update.arrays[0]))

        self.bind(old.results, [element(old.array)])

    def on_if(self, old: ir.If) -> None:
        if side := self._taken.get(old):
            kept = self.alive(old.results)
            self.bind(pick(old.results, kept), self.run(side, pick(side.results, kept)))
        else:
            super().on_if(old)

    def on_loop(self, old: ir.Loop) -> None:
        if old not in self._forks:
            super().on_loop(old)
            return
        builder, op, fork, kept = self.builder, self.builder.op, self._forks[old], self.carried(old)
        state, count = pick(old.state, kept), old.count and self.node(old.count)
        (light,) = [side for side in fork.branch.blocks if side is not fork.heavy]

        def enter(values: Nodes) -> tuple[_Splitter, Node]:
            """Any counter comes after the state. Also gives whether the loop goes on."""
            inner, counter = self.scope(old.head.depth), values[len(state) :]
            inner.bind(state, values[: len(state)])
            if not count:
                return inner, inner.condition(old)
            inner.bind(old.body.params, [op("max", op("min", *counter, op("sub", count, 1)), 0)])
            return inner, op("lt", *counter, count)

        def is_light(values: Nodes) -> Node:
            def test() -> Nodes:
                inner._skipped = old.body.statements
                inner.statements(fork.test)
                holds = inner.node(fork.branch.condition)
                return (holds if light is fork.branch.then else op("not", holds),)

            inner, goes_on = enter(values)
            return builder.branch(goes_on, test, lambda: (builder.false,))[0]

        def round(side: Block, values: Nodes) -> Nodes:
            inner, _ = enter(values)
            inner._taken = self._taken | {fork.branch: side}
            after = inner.run(old.body, pick(old.body.results, kept))
            return *after, *[op("add", counter, 1) for counter in values[len(state) :]]

        def phase(values: Nodes) -> Nodes:
            values = builder.loop(values, is_light, partial(round, light), sizes)
            heavy = partial(round, fork.heavy, values)
            return builder.branch(enter(values)[1], heavy, lambda: values)

        counter, sizes = [builder.zeros(x.type) for x in old.body.params], sizes_in(state)
        initial = (*self.nodes(pick(old.initial, kept)), *counter)
        found = builder.loop(initial, lambda values: enter(values)[1], phase, sizes)
        self.bind(pick(old.results, kept), found[: len(state)])
