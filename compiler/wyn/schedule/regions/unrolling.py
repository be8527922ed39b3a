"""Unrolls a light loop of loads. A region has too few threads to hide the wait for each in turn."""

from __future__ import annotations

from functools import partial, reduce
from typing import Final

from wyn.egraph import ir
from wyn.egraph.ir import Node, Nodes
from wyn.egraph.rewriter import pick
from wyn.egraph.walk import operands, reachable, size_and_cost
from wyn.prims.scalars import I32
from wyn.schedule.thread import Thread

_MOST_CODE: Final = 12
_ROUNDS: Final = 4


class UnrollingThread(Thread):
    def on_loop(self, old: ir.Loop) -> None:
        if not (old.count and old.count.type is I32 and _only_loads(old)):
            super().on_loop(old)
            return
        builder, op, kept = self.builder, self.builder.op, self.alive(old.state)
        count = op("max", self.node(old.count), 0)
        blocks = op("div", count, _ROUNDS)
        step = partial(self.inline_round, old, kept)

        def counters(block: Node) -> list[Node]:
            return [op("add", op("mul", block, _ROUNDS), offset) for offset in range(_ROUNDS)]

        def rest(state: Nodes) -> Nodes:
            """Past the end it repeats the last round, and drops what that gives."""
            for counter in counters(blocks)[:-1]:
                after = step(state, op("min", counter, op("sub", count, 1)))
                state = tuple(map(partial(builder.select, op("lt", counter, count)), after, state))
            return state

        initial = self.nodes(pick(old.initial, kept))
        state = builder.loop(initial, blocks, lambda now, block: reduce(step, counters(block), now))
        has_rest = op("lt", op("mul", blocks, _ROUNDS), count)
        self.bind(
            pick(old.results, kept), builder.branch(has_rest, partial(rest, state), lambda: state)
        )


def _only_loads(loop: ir.Loop) -> bool:
    """Whether all its statements are reads, whose places no earlier round decides."""
    inside = loop.body.statements
    return (
        bool(inside and loop.count and loop.count.high > _ROUNDS)
        and all(isinstance(s, ir.Read) for s in inside)
        and not any(x.shape for x in loop.state)
        and set(loop.state).isdisjoint(reachable(operands(inside)))
        and size_and_cost(loop.body)[0] <= _MOST_CODE
    )
