"""What one thread of a CPU does: its loops over elements go a SIMD group at a time.

    for i < n: f(i)  =>  for k < n / 8: (SIMD group lane < 8: f(8 * k + lane)); for the rest: f(i)

`wyn.ssa.simd` turns each SIMD group into vectors.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import field, replace
from functools import partial
from typing import Final

from wyn.egraph import ir
from wyn.egraph.access import reads_in
from wyn.egraph.builder import Builder
from wyn.egraph.ir import Node, Nodes
from wyn.egraph.liveness import Liveness
from wyn.egraph.walk import is_ordered, is_small, reachable
from wyn.prims.machine import Memory
from wyn.prims.scalars import I32, U32, Scalar
from wyn.schedule.cpu.widths import NARROWEST, WIDEST, is_strip, width_of
from wyn.schedule.places import Place
from wyn.schedule.shared import Frame
from wyn.schedule.sums import Lanes, Step, Whole, accumulate
from wyn.schedule.thread import Step as Round
from wyn.schedule.thread import Thread
from wyn.support.records import dataclass

BLOCK: Final = 256
"""How many elements one loop hands to the next at a time. They stay in the nearest cache."""


@dataclass
class _SimdGroup:
    lane: Node
    width: int
    rooms: dict[tuple[Node, bool], Memory] = field(default_factory=dict)


class SimdThread(Thread):
    def __init__(self, frame: Frame, live: Liveness) -> None:
        super().__init__(frame, live)
        self._bounds, shared = frame.bounds, frame.shared
        # Grouping must not depend on the profile, so there are SIMD groups even without SIMD.
        self._has_simd_groups = shared.options.optimize
        self._lanes = shared.profile.tuning.lanes
        self._simd_groups: list[_SimdGroup] = []
        """The one that the code is in, if any. All scopes share the list."""

    def width(self, operator: ir.Operator) -> int:
        return (
            width_of(operator, self._bounds, self._lanes)
            if self._has_simd_groups and not self._simd_groups
            else 1
        )

    def simd_group(
        self, width: int, visit: Callable[[Node], object], count: Node | None = None
    ) -> None:
        def run(lane: Node) -> None:
            self._simd_groups.append(_SimdGroup(lane, width))
            visit(lane)
            self._simd_groups.pop()

        builder, count = self.builder, count or self.builder.i32(width)
        if count.high > 0:
            builder.each(count, run)
            loop = builder.block.statements[-1]
            assert isinstance(loop, ir.Loop)
            loop.lanes = width

    def copy(self, source: Place, target: Place) -> None:
        if self._simd_groups or not self._has_simd_groups or is_small(source.shape, WIDEST):
            super().copy(source, target)
            return
        if source.is_dense and target.is_dense:
            source, target = source.flat, target.flat

        def row(outer: Nodes) -> None:
            def one(index: Node) -> None:
                target.store((*outer, index), source.load((*outer, index)))

            # A short row's loads would soon wait for a masked store.
            length = source.shape[-1]
            is_short = self.builder.op("lt", length, WIDEST)
            self.builder.when(is_short, lambda: self.builder.each(length, one))
            self.builder.when(
                self.builder.op("not", is_short), lambda: self.simd_group(WIDEST, one, length)
            )

        self.each(source.shape[:-1], row)

    def mark_brief(self) -> None:
        """Spares the loop that has just been built from looking whether it should stop."""
        if isinstance(loop := next(reversed(self.builder.block.statements), None), ir.Loop):
            loop.is_brief = True

    def _allocate(self, array: Node, *, spare: bool = False) -> Place:
        """The lanes' arrays are interleaved, so that an element of them all is a vector."""
        if not self._simd_groups:
            return super()._allocate(array, spare=spare)
        (simd_group,), capacity = self._simd_groups, self._bounds.fixed_capacity(array.shape)
        assert capacity is not None
        memory = Memory(
            array.name or "items", "function", array.type, max(capacity, 1) * simd_group.width
        )
        memory = simd_group.rooms.setdefault((array, spare), memory)
        place = Place.dense(self.builder, memory, array.type, len(array.shape))
        strides = (*place.strides[:-1], self.builder.i32(simd_group.width))
        return replace(place, offset=simd_group.lane, strides=strides)

    def _stage(self, types: Sequence[Scalar], width: int) -> list[Place]:
        """Room for so many scalars of each type."""
        return [Place.dense(self.builder, Memory("lanes", "function", t, width), t) for t in types]

    def _divide(self, start: Node, end: Node, width: int) -> tuple[Node, Node]:
        """How many whole SIMD groups a range holds, and where they end."""
        builder = self.builder
        simd_groups = builder.op("shr", builder.op("sub", end, start), width.bit_length() - 1)
        return simd_groups, self._at(start, simd_groups, width)

    def _at(self, start: Node, count: Node, size: Node | int, lane: Node | int = 0) -> Node:
        builder = self.builder
        return builder.op("add", builder.op("add", start, builder.op("mul", count, size)), lane)

    def one_by_one(
        self, start: Node, end: Node, state: Nodes, step: Step, sums: Lanes = ()
    ) -> Nodes:
        def run(now: Nodes, number: Node, whole: Whole) -> Sequence[Node]:
            return step(now, self.builder.op("add", start, number), whole)

        return accumulate(self.builder, sums, state, self.builder.op("sub", end, start), run)

    def iterate(
        self, body: ir.Block, depth: int, initial: Nodes, count: Node, step: Round, sums: Lanes = ()
    ) -> Nodes:
        """What every round reads alike is read first, as lanes may have to gather it."""
        if not self._simd_groups:
            return super().iterate(body, depth, initial, count, step, sums)
        builder, known = self.builder, dict(self._known)
        for read in (s for s in body.statements if isinstance(s, ir.Read) and not s.array.mutable):
            is_alike = all(x.block.depth < depth for x in read.args)
            if is_alike and read in self.live.statements and read not in known:
                guard = builder.all(self.node(read.guard), builder.op("lt", builder.i32(0), count))
                at = self.nodes(read.indices)
                known[read] = (self.place(read.array).load(at, builder.decide(guard)),)
        return Thread.iterate(self.knowing(known), body, depth, initial, count, step, sums)

    def in_blocks(
        self,
        start: Node,
        end: Node,
        state: Nodes,
        step: Callable[[Nodes, Node, Node], Nodes],
        sums: Lanes = (),
        size: int = BLOCK,
    ) -> Nodes:
        """`step` takes the state, and the start and the end of at most `size` elements."""
        builder = self.builder

        def run(now: Nodes, number: Node, _: Whole) -> Nodes:
            first = self._at(start, number, size)
            length = builder.op("min", builder.op("sub", end, first), size)
            return step(now, first, builder.op("add", first, length))

        return accumulate(builder, sums, state, pieces(builder, start, end, size), run)

    def map_row(self, sweep: ir.Sweep, outer: Nodes, start: Node, end: Node) -> None:
        """Along `lane_axis`, whose earlier dimensions are at `outer`."""
        inner, offsets = self.nodes(sweep.shape[len(outer) + 1 :]), _offsets(sweep, len(outer))

        def run() -> None:
            row = self.scope(sweep.body.depth)
            row.bind(sweep.body.params[: len(outer)], outer)
            row.statements(offsets)
            known = {**self._known, **{read: row.nodes(read.results) for read in offsets}}
            element = partial(self.knowing(known).element, sweep)
            self.across(sweep, start, end, lambda index: self.each(inner, element, (*outer, index)))

        self.builder.when(self.builder.op("lt", start, end) if offsets else self.builder.true, run)

    def map_flat(self, sweep: ir.Sweep, start: Node, end: Node) -> None:
        """The divisions that find an index cancel against the products that find its address."""
        unravel, shape = self.builder.unravel, self.nodes(sweep.shape)
        self.across(
            sweep, start, end, lambda position: self.element(sweep, unravel(position, shape))
        )

    def across(
        self, operator: ir.Operator, start: Node, end: Node, visit: Callable[[Node], object]
    ) -> None:
        """For work that is independent."""
        builder, width = self.builder, self.width(operator)
        if width > 1 and is_strip(operator):
            count = builder.op("sub", end, start)
            self.simd_group(width, lambda k: visit(builder.op("add", start, k)), count)
            return
        if width > 1 and self._lanes > NARROWEST:
            self._masked(start, end, width, visit)
            return
        if width > 1:
            first, (simd_groups, start) = start, self._divide(start, end, width)
            builder.each(
                simd_groups,
                lambda k: self.simd_group(
                    width, lambda lane: visit(self._at(first, k, width, lane))
                ),
            )
        builder.each(builder.op("sub", end, start), lambda k: visit(builder.op("add", start, k)))

    def _masked(self, start: Node, end: Node, width: int, visit: Callable[[Node], object]) -> None:
        """The last SIMD group has idle lanes, as wide vectors would leave a long tail."""
        builder, length = self.builder, self.builder.op("sub", end, start)

        def lane(number: Node, lane: Node) -> None:
            offset = self._at(builder.i32(0), number, width, lane)
            builder.when(
                builder.op("lt", offset, length), lambda: visit(builder.op("add", start, offset))
            )

        count = pieces(builder, start, end, width)
        builder.each(count, lambda number: self.simd_group(width, partial(lane, number)))

    def on_check(self, old: ir.Check) -> None:
        """A failure ends the call, so what follows needs no guard against it."""
        builder, holds = self.builder, self.node(old.condition)
        fails = builder.op("not", unsigned_bounds(builder, builder.decide(holds)))
        builder.when(fails, lambda: self._frame.report(old, self.nodes(old.values)))
        if not isinstance(old.failure, ir.Note):
            builder.assume(holds)

    def on_read(self, old: ir.Read) -> None:
        guard = self.builder.decide(self.node(old.guard))
        self.bind(old.results, [self.place(old.array).load(self.nodes(old.indices), guard)])


def _offsets(sweep: ir.Sweep, rank: int) -> list[ir.Statement]:
    """The reads that a whole row adds to its indices. Made first, a strip can speculate on them."""
    body, found = sweep.body, list[ir.Statement]()
    indices = set(reachable(x for read in reads_in(body.statements) for x in read.indices))
    for read in body.statements if rank and not is_ordered(sweep) else ():
        if isinstance(read, ir.Read) and read.results[0] in indices:
            own = (x for x in reachable(read.args) if not x.prim and x.block is body)
            found += [read] * all(x in body.params[:rank] or x.source in found for x in own)
    return found


def pieces(builder: Builder, start: Node, end: Node, size: int) -> Node:
    """How many of that size, a power of two, cover a range. Nothing overflows."""
    last = builder.op("sub", builder.op("sub", end, start), 1)
    return builder.op("add", builder.op("shr", last, size.bit_length() - 1), 1)


def unsigned_bounds(builder: Builder, condition: Node) -> Node:
    """0 <= i && i < n  =  u32(i) < u32(n), as n is not negative. An engine would test both."""
    sides = condition.operands("and")
    for lower, upper in (sides, sides[::-1]) if sides else ():
        match lower.operands("le"), upper.operands("lt"):
            case (zero, i), (j, n) if zero.value == 0 and i is j and i.type is I32 and n.low >= 0:
                return builder.op("lt", builder.convert(i, U32), builder.convert(n, U32))
    return condition
