"""Finds the arrays that lead from a loop's state to the next, and that could share a buffer."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Final, NamedTuple

from wyn.egraph import ir
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.linear import Linear, linear
from wyn.egraph.liveness import Liveness
from wyn.egraph.strided.moves import Move, Moves
from wyn.egraph.walk import (
    CHEAP_COPY,
    is_long_loop,
    is_ordered,
    is_small,
    must_report,
    nested,
    outweighs,
)

_MOST_GROWTH: Final = 1 << 16


class Growth(NamedTuple):
    """At most `times` the greatest of 1 and the `lengths`, which are those of arguments or of the
    state."""

    times: int = 0
    lengths: Nodes = ()

    def plus(self, other: Growth) -> Growth:
        return Growth(self.times + other.times, (*dict.fromkeys(self.lengths + other.lengths),))

    def repeated(self, count: Growth | None) -> Growth | None:
        if not self.times:
            return self
        if not count or (self.lengths and count.lengths):
            return None
        return Growth(self.times * count.times, self.lengths + count.lengths)


class Lineage:
    def __init__(
        self, loop: ir.Loop, number: int, moves: Moves, lengths: set[Node], *, unrolls: bool
    ) -> None:
        """If it `unrolls`, a rotation appends the rows that go round the end."""
        self._unrolls = unrolls
        self._loop, self._moves, self._lengths = loop, moves, lengths
        self.state: Final = loop.state[number]
        self._growths: dict[Node, Growth | None] = {self.state: Growth()}
        """The rows that a round has added by then. None for an array of another lineage."""
        self._moved: dict[Node, Move] = {}
        self._sources: dict[Node, Nodes] = {self.state: ()}
        self.growth: Final = self._trace(loop.body.results[number])
        self.members: Final = {self.state, loop.results[number]}
        pending = [loop.body.results[number]] if self.growth else []
        while pending:
            if (array := pending.pop()) not in self.members:
                self.members.add(array)
                pending += self._sources[array]
        self.moves: Final = {x: move for x, move in self._moved.items() if x in self.members}
        self.seams: Final = [move.seam for move in self.moves.values() if move.seam]
        keeps_order = all(move.keeps_order for move in self.moves.values())
        self.is_ring: Final = not keeps_order and all(x.rotates for x in self.moves.values())
        self.is_dense: Final = keeps_order or self.is_ring
        """If so, the strides follow from the shape."""

    def _trace(self, array: Node) -> Growth | None:
        if array not in self._growths:
            is_inside = array.block.depth > self._loop.head.depth
            self._growths[array] = self._follow(array) if is_inside else None
        return self._growths[array]

    def _follow(self, array: Node) -> Growth | None:
        source = array.source
        number = source.results.index(array) if source else 0
        if isinstance(source, ir.Scatter):
            self._sources[array] = (source.arrays[number],)
            return self._trace(source.arrays[number])
        if isinstance(source, ir.If):
            sides = self._sources[array] = tuple([x.results[number] for x in source.blocks])
            first, second = map(self._trace, sides)
            if not (first and second):
                return None
            return first.plus(second)._replace(times=max(first.times, second.times))
        if isinstance(source, ir.Loop):
            return self._through(source, number)
        for move in self._moves.of(array):
            if growth := self._trace(move.read.array):
                if self._unrolls and move.rotates and not move.keeps_order:
                    self._moved[array], self._sources[array] = move.unrolled(), (move.read.array,)
                    return growth.plus(growth).plus(Growth(1, self.state.shape[:1]))
                self._moved[array], self._sources[array] = move, (move.read.array,)
                added = (
                    self._added(array, move.seam.row, move.seam.prepends) if move.seam else Growth()
                )
                return added and growth.plus(added)
        return None

    def _through(self, loop: ir.Loop, number: int) -> Growth | None:
        first, state, after = loop.initial[number], loop.state[number], loop.body.results[number]
        if not (before := self._trace(first)):
            return None
        self._growths[state], self._sources[state] = Growth(), ()
        self._sources[loop.results[number]] = first, state, after
        count = self._limit(linear(loop.count)) if loop.count else None
        outer, self._unrolls = self._unrolls, False  # Its rounds could outgrow the state.
        added = (each := self._trace(after)) and each.repeated(count)
        self._unrolls = outer
        return added and before.plus(added)

    def _added(self, array: Node, seam: Node, prepends: bool) -> Growth | None:
        rest = linear(array.shape[0].unclamped).plus(linear(seam), -1)
        return self._limit(linear(seam) if prepends else rest)

    def _limit(self, count: Linear) -> Growth | None:
        total = Growth(max(count.constant, 0))
        for atom, times in count.terms.items():
            if times < 0 and atom.low >= 0:
                continue
            if not (limit := self._limit_of(atom) if times > 0 else None):
                return None
            total = total.plus(limit._replace(times=limit.times * times))
        return total

    def _limit_of(self, size: Node) -> Growth | None:
        if size.high <= _MOST_GROWTH:
            return Growth(max(size.high, 0))
        if size in self._lengths:
            return Growth(1, (size,))
        caps = size.operands("min") or (size.extent or size.unclamped,)
        if isinstance(size.source, ir.Split):
            caps = size.source.shape
        return next(filter(None, [self._limit(linear(x)) for x in caps if x is not size]), None)

    def is_possible(self) -> bool:
        """The test of a loop that grows is repeated when the room has run out."""
        if not (self.growth and self.moves):
            return False
        if not self.seams:
            return self.is_dense or all(move.is_strided for move in self.moves.values())
        head, row = self._loop.head, self.state.shape[1:]
        return (
            self.is_dense
            and self.growth.times <= _MOST_GROWTH
            and all(array.shape[1:] == row for array in self.members)
            and all(size.block is not head for size in row)
            and not any(is_ordered(s) or must_report(s) for s in nested(head.statements))
        )

    def pays(self, live: Liveness) -> bool:
        """Not if each round goes over such an array anyway: that is quicker without strides."""
        lengths = {size for array in self.members for size in array.shape if not is_small((size,))}
        always = self._always(self._loop.head.statements + self._loop.body.statements)
        walks = [s for s in always if isinstance(s, ir.Operator) and s in live.statements]
        walked = {size for s in walks for size in s.shape}
        return not outweighs(self._loop, self.state) and not any(
            (own := lengths.intersection(array.shape)) and own <= walked for array in self.members
        )

    def _always(self, statements: list[ir.Statement]) -> Iterator[ir.Statement]:
        """What each round does besides the moves."""
        for each in statements:
            if not isinstance(each, ir.If) and self.moves.keys().isdisjoint(each.results):
                yield each
                yield from self._always([s for block in each.blocks for s in block.statements])


def lineages(body: Block, moves: Moves) -> dict[Node, Lineage]:
    """Of each member. An outer loop's takes in those of the loops inside it."""
    found: dict[Node, Lineage] = {}
    statements, live = list(nested(body.statements)), Liveness(body)
    lengths = {size for array in body.params for size in array.shape}
    drawn = set(nested(s for s in statements if isinstance(s, ir.Draw)))
    for loop in (s for s in statements if is_long_loop(s) and s not in drawn):
        for number, state in enumerate(loop.state):
            if state in live.nodes and state not in found and not is_small(state.shape, CHEAP_COPY):
                ways = (Lineage(loop, number, moves, lengths, unrolls=x) for x in (False, True))
                lineage = next((x for x in ways if x.is_possible()), None)
                if lineage and lineage.members.isdisjoint(found) and lineage.pays(live):
                    found |= dict.fromkeys(lineage.members, lineage)
    return found
