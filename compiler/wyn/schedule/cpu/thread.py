"""What one thread of a CPU does: its loops over elements go a SIMD group at a time.

    for i < n: f(i)  =>  for k < n / 8: (SIMD group lane < 8: f(8 * k + lane)); for the rest: f(i)

`wyn.ssa.simd` turns each SIMD group into vectors.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import field, replace
from functools import partial
from typing import Final, NamedTuple

from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.ir import Node, Nodes
from wyn.egraph.liveness import Liveness
from wyn.egraph.walk import is_small
from wyn.prims.machine import Memory
from wyn.prims.scalars import I32, U32, Scalar
from wyn.schedule.cpu.widths import (
    NARROWEST,
    WIDEST,
    crowded_fold,
    has_edges,
    is_flat,
    is_strip,
    lane_axis,
    repays_staging,
    width_of,
)
from wyn.schedule.places import Place
from wyn.schedule.shared import Frame
from wyn.schedule.sums import Blocks, Lanes, Step, Whole, accumulate, summed
from wyn.schedule.thread import Thread
from wyn.support.records import dataclass

BLOCK: Final = 256
"""How many elements one loop hands to the next at a time. They stay in the nearest cache."""

_SHORT_FOLD: Final = 32
_LONG_FOLD: Final = 512
"""The length from which it costs nothing to combine the totals of a fold's lanes."""


class Reduction(NamedTuple):
    element: Callable[[Node], Nodes]
    combine: Callable[[Nodes, Nodes], Nodes]
    neutral: Nodes
    sums: Lanes
    commutes: bool
    is_light: bool
    streams: int
    """How many parts of the range to walk at once. A core fetches several faster than one."""


@dataclass
class _SimdGroup:
    lane: Node
    width: int
    rooms: dict[tuple[Node, bool], Memory] = field(default_factory=dict)


class CpuThread(Thread):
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

    def mark_brief(self) -> None:
        """Spares the loop that has just been built from looking whether it should stop."""
        if isinstance(loop := next(reversed(self.builder.block.statements), None), ir.Loop):
            loop.is_brief = True

    def _allocate(self, array: Node, *, spare: bool = False) -> Place:
        """The lanes' arrays are interleaved, so that an element of them all is a vector."""
        if not self._simd_groups:
            return super()._allocate(array, spare=spare)
        (simd_group,), capacity = self._simd_groups, self._bounds.capacity(array.shape)
        assert isinstance(capacity, int)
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

    def in_blocks(
        self,
        start: Node,
        end: Node,
        state: Nodes,
        step: Callable[[Nodes, Node, Node], Nodes],
        sums: Lanes = (),
    ) -> Nodes:
        """`step` takes the state, and the start and the end of at most `BLOCK` elements."""
        builder = self.builder

        def run(now: Nodes, number: Node, _: Whole) -> Nodes:
            first = self._at(start, number, BLOCK)
            length = builder.op("min", builder.op("sub", end, first), BLOCK)
            return step(now, first, builder.op("add", first, length))

        return accumulate(builder, sums, state, pieces(builder, start, end, BLOCK), run)

    def map_row(self, sweep: ir.Sweep, outer: Nodes, start: Node, end: Node) -> None:
        """Along `lane_axis`, whose earlier dimensions are at `outer`."""
        inner, element = self.nodes(sweep.shape[len(outer) + 1 :]), partial(self.element, sweep)
        self.across(sweep, start, end, lambda index: self.each(inner, element, (*outer, index)))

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
        if width > 1:
            first, last = start, end
            if fold := crowded_fold(operator):
                is_short = builder.op("lt", self.node(fold.shape[0]), _LONG_FOLD)
                last = builder.select(is_short, end, start)
            if self._lanes > NARROWEST and not fold:
                self._masked(start, end, width, visit)
                return
            simd_groups, start = self._divide(first, last, width)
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

    def reduce(
        self, sweep: ir.Sweep, outer: Nodes, start: Node, end: Node, streams: int = 1
    ) -> Nodes:
        assert sweep.fold
        fold, is_light = sweep.fold, is_strip(sweep)
        reduction = Reduction(
            lambda index: self.element(sweep, (*outer, index))[: fold.width],
            partial(self.combine, fold),
            self.nodes(fold.neutral),
            summed(fold),
            fold.commutes,
            is_light,
            streams,
        )
        width = 1 if is_small(sweep.shape[-1:], _SHORT_FOLD) else self.width(sweep)
        width = min(width, WIDEST) if sweep.shape[1:] or sweep.body.depth > 2 else width

        def block(total: Nodes, first: Node, last: Node) -> Nodes:
            values = sweep.body.results[: fold.width]
            fetch = self._staged(sweep, values, reduction.element, first, last)
            staged = reduction._replace(element=fetch, streams=1)
            return reduction.combine(total, self.total(staged, first, last, width))

        if width > 1 and is_light and fold.commutes and has_edges(sweep):
            return self.in_blocks(start, end, reduction.neutral, block, reduction.sums)
        return self.total(reduction, start, end, width)

    def total(self, reduction: Reduction, start: Node, end: Node, width: int) -> Nodes:
        """Each lane has a total of its own. Unless the operator commutes, it takes a run of
        neighbours; else every so many elements, so that the lanes together take neighbours."""
        builder = self.builder
        element, combine, neutral, sums, commutes, is_light, streams = reduction

        def step(total: Nodes, index: Node, *_: Whole) -> Nodes:
            return combine(total, element(index))

        if width == 1:
            return self.one_by_one(start, end, neutral, step, sums)
        simd_groups, rest = self._divide(start, end, width)
        streams = max(min(streams, width // self._lanes), 1) if commutes else 1
        lanes, count = width // streams, len(neutral)
        totals = self._stage([unit.type for unit in neutral], width)

        def run(lane: Node) -> None:
            def index(stream: int, k: Node) -> Node:
                first = self._at(start, simd_groups, stream * lanes)
                return self._at(first, *((k, lanes, lane) if commutes else (lane, simd_groups, k)))

            def advance(own: Nodes, k: Node, _: Whole) -> Nodes:
                parts = [step(own[n * count :][:count], index(n, k)) for n in range(streams)]
                return tuple([value for part in parts for value in part])

            own = accumulate(builder, sums * streams, neutral * streams, simd_groups, advance)
            if is_light:
                self.mark_brief()
            for number, value in enumerate(own):
                at = builder.op("add", lane, number // count * lanes)
                totals[number % count].store((at,), value)

        def add(total: Nodes, lane: Node) -> Nodes:
            return combine(total, _load(totals, lane))

        def in_simd_groups() -> Nodes:
            self.simd_group(lanes, run)
            return builder.loop(neutral, builder.i32(width), add)

        total = builder.branch(
            builder.op("lt", builder.i32(0), simd_groups), in_simd_groups, lambda: neutral
        )
        return self.one_by_one(rest, end, total, step)

    def _staged(
        self,
        operator: ir.Operator,
        values: Nodes,
        produce: Callable[[Node], Nodes],
        first: Node,
        last: Node,
    ) -> Callable[[Node], Nodes]:
        """Computes some `values` of the body for a block, in SIMD groups. Gives what fetches
        them."""
        builder, own_index = self.builder, operator.body.params[-1]
        # Fetched from memory, the index would no longer be known to step.
        stored = [value for value in dict.fromkeys(values) if value is not own_index]
        places = self._stage([value.type for value in stored], BLOCK)

        def fill(index: Node) -> None:
            made = dict(zip(values, produce(index), strict=True))
            _store(places, builder.op("sub", index, first), [made[value] for value in stored])

        def fetch(index: Node) -> Nodes:
            known = dict(zip(stored, _load(places, builder.op("sub", index, first)), strict=True))
            return tuple([known.get(value, index) for value in values])

        self.across(operator, first, last, fill)
        return fetch

    def scan(self, sweep: ir.Sweep, outer: Nodes, start: Node, end: Node, before: Nodes) -> Nodes:
        assert sweep.fold
        if self.width(sweep) > 1 and repays_staging(sweep):
            return self._scan_blocks(sweep, outer, start, end, before)
        step = partial(self.advance, sweep, outer)
        return self.one_by_one(start, end, before, step, summed(sweep.fold))

    def _scan_blocks(
        self, sweep: ir.Sweep, outer: Nodes, start: Node, end: Node, before: Nodes
    ) -> Nodes:
        """Only the operator is sequential. What comes before it and after it runs in SIMD
        groups."""
        assert sweep.fold
        builder, fold, width, zero = self.builder, sweep.fold, sweep.width, self.builder.i32(0)
        blocks = Blocks(builder, summed(fold))
        before = blocks.start(before)
        prefixes = self._stage([unit.type for unit in fold.neutral], BLOCK)
        # Live in a register throughout the SIMD groups, a total would be spilled in its own loop
        # too.
        carry = self._stage([value.type for value in before], 1)

        def block(_: Nodes, first: Node, last: Node) -> Nodes:
            def all_terms(own: Nodes, whole: Whole) -> Nodes:
                def advance(total: Nodes, index: Node, _: Whole) -> Nodes:
                    total = self.combine(fold, total, fetch(index)[:width])
                    _store(prefixes, builder.op("sub", index, first), whole(total))
                    return total

                return self.one_by_one(first, last, own, advance)

            def finish(index: Node) -> None:
                own = _load(prefixes, builder.op("sub", index, first))
                self.finish(sweep, (*outer, index), own + fetch(index)[width:])

            fetch = self._staged(
                sweep, sweep.body.results, lambda i: self.element(sweep, (*outer, i)), first, last
            )
            _store(carry, zero, blocks.run(_load(carry, zero), all_terms))
            self.across(sweep, first, last, finish)
            return ()

        _store(carry, zero, before)
        self.in_blocks(start, end, (), block)
        return blocks.total(_load(carry, zero))

    def scatter(
        self,
        scatter: ir.Scatter,
        start: Node,
        end: Node,
        apply: Callable[[ir.Scatter, list[ir.Write]], object],
    ) -> None:
        """Only the writes are sequential. A costly body runs in SIMD groups, by blocks."""

        def produce(index: Node) -> Nodes:
            return self.inline(scatter.body, (index,))

        def write(fetch: Callable[[Node], Nodes], _: Nodes, index: Node, __: Whole) -> Nodes:
            values = fetch(index)
            fits = _unsigned_bounds(self.builder, values[0])
            self.builder.when(fits, lambda: apply(scatter, scatter.writes(values)))
            return ()

        def block(_: Nodes, first: Node, last: Node) -> Nodes:
            fetch = self._staged(scatter, scatter.body.results, produce, first, last)
            return self.one_by_one(first, last, (), partial(write, fetch))

        if self.width(scatter) > 1 and repays_staging(scatter):
            self.in_blocks(start, end, (), block)
        else:
            self.one_by_one(start, end, (), partial(write, produce))

    def on_sweep(self, old: ir.Sweep) -> None:
        if not old.shape or self.width(old) == 1:
            super().on_sweep(old)
            return
        for array in old.results:
            if array.shape:
                self._new(array)
        axis, zero = lane_axis(old), self.builder.i32(0)
        if is_flat(old):
            self.map_flat(old, zero, self.builder.product(self.nodes(old.shape)))
            return
        *outer, length = self.nodes(old.shape[: axis + 1])
        length = self.builder.op("max", length, 0)

        def row(at: Nodes) -> None:
            if not old.fold:
                self.map_row(old, at, zero, length)
            elif old.post:
                self.deliver(
                    old, at, self.scan(old, at, zero, length, self.nodes(old.fold.neutral))
                )
            else:
                self.deliver(old, at, self.reduce(old, at, zero, length))

        self.each(tuple(outer), row)

    def on_scatter(self, old: ir.Scatter) -> None:
        if len(old.shape) != 1:
            super().on_scatter(old)
            return
        length = self.builder.op("max", self.node(old.shape[0]), 0)
        self.scatter(old, self.builder.i32(0), length, self.apply_writes)
        self._places.update(zip(old.results, map(self.place, old.arrays), strict=False))

    def on_check(self, old: ir.Check) -> None:
        """A failure ends the call, so what follows needs no guard against it."""
        builder, holds = self.builder, self.node(old.condition)
        fails = builder.op("not", _unsigned_bounds(builder, builder.decide(holds)))
        builder.when(fails, lambda: self._frame.report(old, self.nodes(old.values)))
        if not isinstance(old.failure, ir.Note):
            builder.assume(holds)

    def on_read(self, old: ir.Read) -> None:
        guard = self.builder.decide(self.node(old.guard))
        self.bind(old.results, [self.place(old.array).load(self.nodes(old.indices), guard)])


def _load(places: Sequence[Place], index: Node) -> Nodes:
    return tuple([place.load((index,)) for place in places])


def _store(places: Sequence[Place], index: Node, values: Sequence[Node]) -> None:
    for place, value in zip(places, values, strict=True):
        place.store((index,), value)


def pieces(builder: Builder, start: Node, end: Node, size: int) -> Node:
    """How many of that size, a power of two, cover a range. Nothing overflows."""
    last = builder.op("sub", builder.op("sub", end, start), 1)
    return builder.op("add", builder.op("shr", last, size.bit_length() - 1), 1)


def _unsigned_bounds(builder: Builder, condition: Node) -> Node:
    """0 <= i && i < n  =  u32(i) < u32(n), as n is not negative. An engine would test both."""
    sides = condition.operands("and")
    for lower, upper in (sides, sides[::-1]) if sides else ():
        match lower.operands("le"), upper.operands("lt"):
            case (zero, i), (j, n) if zero.value == 0 and i is j and i.type is I32 and n.low >= 0:
                return builder.op("lt", builder.convert(i, U32), builder.convert(n, U32))
    return condition
