"""Moves the work of a `while`'s test to the end of its round, so that the test is only a flag.

    loop s = first while p(s) do f(s)
        =>  loop (s, go) = (first, p(first)) while go do let t = f(s) in (t, p(t))

The test can then fuse with the round, and the device can run many rounds without the host.
"""

from __future__ import annotations

from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.ir import Block, Nodes
from wyn.egraph.liveness import Liveness
from wyn.egraph.rewriter import Rewriter, pick, sizes_in
from wyn.egraph.walk import is_ordered, nested


def rotate_loops(body: Block) -> Block | None:
    loops = _outer_loops(body)
    if not loops:
        return None
    return _Rotator(Builder(optimize=True), Liveness(body), loops).body(body)


def _outer_loops(block: Block) -> set[ir.Loop]:
    """Those with operators inside, and none around."""
    found: set[ir.Loop] = set()
    for statement in block.statements:
        if isinstance(statement, ir.If | ir.Loop):
            found.update(*map(_outer_loops, statement.blocks))
        if isinstance(statement, ir.Loop) and statement.head.statements:
            has_operators = any(isinstance(s, ir.Operator) for s in nested([statement]))
            if has_operators and not is_ordered(statement):
                found.add(statement)
    return found


class _Rotator(Rewriter):
    def __init__(self, builder: Builder, live: Liveness, loops: set[ir.Loop]) -> None:
        super().__init__(builder, live)
        self._loops = loops

    def on_loop(self, old: ir.Loop) -> None:
        if old not in self._loops:
            super().on_loop(old)
            return
        kept = self.alive(old.state)

        def entered(state: Nodes) -> tuple[Rewriter, Nodes]:
            inner = self.scope(old.head.depth)
            inner.bind(pick(old.state, kept), state)
            return inner, inner.run(old.head)

        def with_flag(state: Nodes) -> Nodes:
            return state + entered(state)[1]

        def round_of(state: Nodes) -> Nodes:
            # The round may share a value with the test. What it does not use is dropped later.
            inner, _ = entered(state[:-1])
            return with_flag(inner.run(old.body, pick(old.body.results, kept)))

        first = with_flag(self.nodes(pick(old.initial, kept)))
        sizes = sizes_in(pick(old.state, kept))
        results = self.builder.loop(first, lambda state: state[-1], round_of, sizes)
        self.bind(pick(old.results, kept), results[:-1])
