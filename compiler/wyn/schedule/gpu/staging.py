"""Takes a block's operands through workgroup memory, some rounds of its loop at a time.

The next operands are fetched before the rounds on these, which hide their latency.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Protocol

from wyn.egraph.ir import Node, Nodes
from wyn.prims import machine
from wyn.schedule.nests.blocks import Block
from wyn.schedule.sums import Lanes, Whole, accumulate


class Stage(Protocol):
    """An operand in workgroup memory."""

    def fetch(self, corner: Nodes, first: Node, rounds: Node) -> Nodes:
        """This thread's part of the rounds from `first`, of so many in all."""

    def put(self, words: Nodes, length: Node) -> None:
        """What `fetch` gave. So many of its rounds exist."""


def run_staged(
    block: Block,
    left: Node,
    stages: Sequence[Stage],
    initial: Nodes,
    sums: Lanes,
    run: Callable[[Nodes, Node, Node], Nodes],
) -> Nodes:
    """`run` takes the state, the first of the staged rounds, and their number."""
    builder, steps = block.kernel.builder, block.mapping.steps
    op, count = builder.op, len(initial)
    rounds, start, pieces = block.rounds(steps)

    def fetch(first: Node) -> list[Nodes]:
        first = op("min", first, op("sub", rounds, 1))
        return [stage.fetch((block.top, left), first, rounds) for stage in stages]

    def piece(state: Nodes, number: Node, _: Whole) -> Nodes:
        first = op("add", start, op("mul", number, steps))
        length, middle = op("min", op("sub", rounds, first), steps), count + len(early[0])
        builder.operate(machine.Barrier(), ())
        stages[0].put(state[count:middle], length)
        stages[1].put(state[middle:], length)
        builder.operate(machine.Barrier(), ())
        following = fetch(op("add", first, length))
        return run(state[:count], first, length) + following[0] + following[1]

    early = fetch(start)
    state = initial + early[0] + early[1]
    lanes = sums and sums + (False,) * (len(state) - count)
    return accumulate(builder, lanes, state, pieces, piece, steps)[:count]
