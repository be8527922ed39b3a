"""Keeps the error of a long `f32` sum from growing with its length.

One thread adds a block of terms plainly, and then adds the block to its total as Kahan does: what
that rounds away starts the next block. The other scalars of a fold go from term to term as usual.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Final, TypeAlias

from wyn.artifact.expression import Expression, apply, plus, times
from wyn.egraph.builder import Builder
from wyn.egraph.ir import Fold, Node, Nodes, Scatter
from wyn.egraph.kahan import BLOCK, rounded_away
from wyn.egraph.walk import lane_operators, operands, reachable
from wyn.prims.scalars import F32, I32, U32

BINS_PER_TERM: Final = 4
"""With more bins than that, compensating them all would be most of a histogram's work. Those that
need it then get a slot in a hash table."""

FREE_TERMS: Final = 64
"""So many terms may be added plainly. They are counted in a small table without keys, so only
a frequent bin, or one that shares its counter with such a bin, takes a slot."""

GOLDEN_RATIO: Final = 0x9E3779B9
"""Knuth's multiplier for hashing."""

GROUPS: Final = 8192, 256
"""For `sums_conditionally`: the terms in a group, and in each of its own groups."""

COMPENSATED_TILE: Final = 16
"""A larger register tile has no room for a second scalar beside each sum."""

Lanes: TypeAlias = tuple[bool, ...]
"""For each scalar of a loop's state, whether it is such a sum."""
Whole: TypeAlias = Callable[[Nodes], Nodes]
"""From the state within a block to the fold of all terms so far, which a scan needs."""
Step: TypeAlias = Callable[[Nodes, Node, Whole], Sequence[Node]]
"""Takes the state and the counter."""


def summed(fold: Fold) -> Lanes:
    pairs = zip(lane_operators(fold), fold.neutral, strict=True)
    return tuple([name == "add" and unit.type is F32 for name, unit in pairs])


def sums_conditionally(fold: Fold) -> bool:
    """Whether an `f32` is added in some other way, as in a segmented sum. Such a fold cannot be
    compensated, but it can be grouped so that no run of additions is long."""
    operator = fold.operator
    sums = [x for x in reachable([*operator.results, *operands(operator.statements)]) if x.prim]
    pairs = [{*operator.params[n :: fold.width]} for n, x in enumerate(summed(fold)) if not x]
    return any(x.type is F32 and {*x.operands("add")} in pairs for x in sums)


def long_sums(scatter: Scatter) -> Nodes:
    """The results of a histogram in which a bin may get too many terms to add them plainly."""
    if not (scatter.fold and scatter.results) or prod(x.high for x in scatter.shape) <= BLOCK:
        return ()
    pairs = zip(scatter.targets, summed(scatter.fold), strict=True)
    return tuple(dict.fromkeys(scatter.results[target] for target, is_sum in pairs if is_sum))


def table_size(keys: Expression) -> Expression:
    """Slots for so many keys. It is odd, so that evenly spaced keys spread."""
    return plus(times(keys, 2), 1)


def counter_count(terms: Expression) -> Expression:
    """A power of two. Evenly spread terms then use at most a quarter of what is free."""
    least = apply("max", apply("div", terms, FREE_TERMS // 4), 1)
    return apply("shl", 1, apply("sub", 32, apply("clz", least)))


def counter_of(builder: Builder, key: Node, counters: Node) -> Node:
    op = builder.op
    shift = builder.convert(op("add", op("clz", counters), 1), U32)
    mixed = op("mul", builder.convert(key, U32), GOLDEN_RATIO)
    return builder.convert(op("shr", mixed, op("and", shift, 31)), I32)


def first_slot(builder: Builder, key: Node, slots: Node) -> Node:
    mixed = builder.op("mul", builder.convert(key, U32), GOLDEN_RATIO)
    return builder.convert(builder.op("rem", mixed, builder.convert(slots, U32)), I32)


def next_slot(builder: Builder, slot: Node, slots: Node) -> Node:
    later = builder.op("add", slot, 1)
    return builder.select(builder.op("lt", later, slots), later, builder.i32(0))


class Blocks:
    """The state between blocks: the fold's scalars, and then the base of each sum."""

    def __init__(self, builder: Builder, lanes: Lanes) -> None:
        self._builder, self._width = builder, len(lanes)
        self._sums = [number for number, is_sum in enumerate(lanes) if is_sum]

    def start(self, initial: Nodes) -> Nodes:
        zero = self._builder.constant(F32, 0)
        own = [zero if number in self._sums else x for number, x in enumerate(initial)]
        return (*own, *[initial[number] for number in self._sums])

    def run(self, state: Nodes, block: Callable[[Nodes, Whole], Nodes]) -> Nodes:
        bases = state[self._width :]
        own = block(state[: self._width], lambda now: self.total(now + bases))
        totals, rest = self.total(own + bases), list(own)
        for number, base in zip(self._sums, bases, strict=True):
            rest[number] = rounded_away(self._builder, base, own[number], totals[number])
        return (*rest, *[totals[number] for number in self._sums])

    def total(self, state: Nodes) -> Nodes:
        whole = list(state[: self._width])
        for number, base in zip(self._sums, state[self._width :], strict=True):
            whole[number] = self._builder.op("add", base, whole[number])
        return tuple(whole)


def accumulate(
    builder: Builder, lanes: Lanes, initial: Nodes, count: Node, step: Step, terms: int = 1
) -> Nodes:
    """A counted loop, each of whose rounds adds so many `terms`."""
    op, rounds = builder.op, max(BLOCK // terms, 1)
    if not any(lanes) or count.high <= rounds:
        return builder.loop(initial, count, lambda state, counter: step(state, counter, tuple))
    blocks = Blocks(builder, lanes)

    def one(state: Nodes, number: Node) -> Nodes:
        first = op("mul", number, rounds)
        length = op("min", op("sub", count, first), rounds)
        return blocks.run(
            state,
            lambda own, whole: builder.loop(
                own, length, lambda now, k: step(now, op("add", first, k), whole)
            ),
        )

    number = builder.spans(op("max", count, 0), rounds)
    return blocks.total(builder.loop(blocks.start(initial), number, one))
