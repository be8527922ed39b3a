"""What one thread of a CPU does: its loops over elements go a gang at a time.

    for i < n: f(i)  =>  for k < n / 8: (gang lane < 8: f(8 * k + lane)); for the rest: f(i)

`wyn.ssa.simd` turns each gang into vectors.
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
from wyn.egraph.walk import is_ordered, is_small, size_and_cost
from wyn.prims.machine import Memory
from wyn.prims.scalars import I32, U32, Scalar
from wyn.records import dataclass
from wyn.schedule.cpu.widths import WIDEST, crowded_fold, is_flat, is_strip, lane_axis, width_of
from wyn.schedule.places import Place
from wyn.schedule.shared import Frame
from wyn.schedule.thread import Thread

Consume = Callable[[Nodes, Node, Nodes], Sequence[Node]]
"""Takes a state, an index and what the body yields there, and gives the next state."""

_WORTH_STAGING: Final = 32
"""The cost from which a body repays the trip of its values through memory."""
_SHORT_FOLD: Final = 32
_LONG_FOLD: Final = 512
"""The length from which it costs nothing to combine the totals of a fold's lanes."""


class Reduction(NamedTuple):
    element: Callable[[Node], Nodes]
    combine: Callable[[Nodes, Nodes], Nodes]
    neutral: Nodes
    commutes: bool = True
    is_light: bool = True
    streams: int = 1
    """How many parts of the range to walk at once. A core fetches several faster than one."""


@dataclass
class _Gang:
    lane: Node
    width: int
    rooms: dict[tuple[Node, bool], Memory] = field(default_factory=dict)


class CpuThread(Thread):
    def __init__(self, frame: Frame, live: Liveness) -> None:
        super().__init__(frame, live)
        self._bounds, shared = frame.bounds, frame.shared
        # Grouping must not depend on the profile, so there are gangs even without SIMD.
        self._has_gangs = shared.options.optimize
        self._gangs: list[_Gang] = []
        """The one that the code is in, if any. All scopes share the list."""

    def width(self, operator: ir.Operator) -> int:
        return width_of(operator, self._bounds) if self._has_gangs and not self._gangs else 1

    def _gang(self, width: int, visit: Callable[[Node], object], count: Node | None = None) -> None:
        def run(lane: Node) -> None:
            self._gangs.append(_Gang(lane, width))
            visit(lane)
            self._gangs.pop()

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
        if not self._gangs:
            return super()._allocate(array, spare=spare)
        (gang,), capacity = self._gangs, self._bounds.capacity(array.shape)
        assert isinstance(capacity, int)
        memory = Memory(
            array.name or "items", "function", array.type, max(capacity, 1) * gang.width
        )
        memory = gang.rooms.setdefault((array, spare), memory)
        place = Place.dense(self.builder, memory, array.type, len(array.shape))
        strides = (*place.strides[:-1], self.builder.i32(gang.width))
        return replace(place, offset=gang.lane, strides=strides)

    def _stage(self, types: Sequence[Scalar], width: int) -> list[Place]:
        """Room for a scalar of each type from each lane."""
        return [Place.dense(self.builder, Memory("lanes", "function", t, width), t) for t in types]

    def _divide(self, start: Node, end: Node, width: int) -> tuple[Node, Node]:
        """How many whole gangs a range holds, and where they end."""
        builder = self.builder
        gangs = builder.op("shr", builder.op("sub", end, start), width.bit_length() - 1)
        return gangs, self._at(start, gangs, width)

    def _at(self, start: Node, count: Node, size: Node | int, lane: Node | int = 0) -> Node:
        builder = self.builder
        return builder.op("add", builder.op("add", start, builder.op("mul", count, size)), lane)

    def one_by_one(
        self, start: Node, end: Node, state: Nodes, step: Callable[[Nodes, Node], Sequence[Node]]
    ) -> Nodes:
        builder = self.builder
        count = builder.op("sub", end, start)
        return builder.loop(state, count, lambda now, k: step(now, builder.op("add", start, k)))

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
            self._gang(width, lambda k: visit(builder.op("add", start, k)), count)
            return
        if width > 1:
            first, last = start, end
            if fold := crowded_fold(operator):
                is_short = builder.op("lt", self.node(fold.shape[0]), _LONG_FOLD)
                last = builder.select(is_short, end, start)
            gangs, start = self._divide(first, last, width)
            builder.each(
                gangs,
                lambda k: self._gang(width, lambda lane: visit(self._at(first, k, width, lane))),
            )
        builder.each(builder.op("sub", end, start), lambda k: visit(builder.op("add", start, k)))

    def reduce(
        self, sweep: ir.Sweep, outer: Nodes, start: Node, end: Node, streams: int = 1
    ) -> Nodes:
        assert sweep.fold
        fold, is_light = sweep.fold, is_strip(sweep)
        reduction = Reduction(
            lambda index: self.element(sweep, (*outer, index))[: fold.width],
            partial(self.combine, fold),
            self.nodes(fold.neutral),
            fold.commutes,
            is_light,
            streams,
        )
        width = 1 if is_small(sweep.shape[-1:], _SHORT_FOLD) else self.width(sweep)
        return self.total(reduction, start, end, width)

    def total(self, reduction: Reduction, start: Node, end: Node, width: int) -> Nodes:
        """Each lane has a total of its own. Unless the operator commutes, it takes a run of
        neighbours; else every so many elements, so that the lanes together take neighbours."""
        builder, (element, combine, neutral, commutes, is_light, streams) = self.builder, reduction

        def step(total: Nodes, index: Node) -> Nodes:
            return combine(total, element(index))

        if width == 1:
            return self.one_by_one(start, end, neutral, step)
        gangs, rest = self._divide(start, end, width)
        streams = streams if commutes and width == WIDEST else 1
        lanes, count = width // streams, len(neutral)
        totals = self._stage([unit.type for unit in neutral], width)

        def run(lane: Node) -> None:
            def index(stream: int, k: Node) -> Node:
                first = self._at(start, gangs, stream * lanes)
                return self._at(first, *((k, lanes, lane) if commutes else (lane, gangs, k)))

            def advance(own: Nodes, k: Node) -> Nodes:
                parts = [step(own[n * count :][:count], index(n, k)) for n in range(streams)]
                return tuple([value for part in parts for value in part])

            own = builder.loop(neutral * streams, gangs, advance)
            if is_light:
                self.mark_brief()
            for number, value in enumerate(own):
                at = builder.op("add", lane, number // count * lanes)
                totals[number % count].store((at,), value)

        def add(total: Nodes, lane: Node) -> Nodes:
            return combine(total, tuple([place.load((lane,)) for place in totals]))

        def in_gangs() -> Nodes:
            self._gang(lanes, run)
            return builder.loop(neutral, builder.i32(width), add)

        total = builder.branch(builder.op("lt", builder.i32(0), gangs), in_gangs, lambda: neutral)
        return self.one_by_one(rest, end, total, step)

    def in_order(
        self,
        operator: ir.Operator,
        outer: Nodes,
        start: Node,
        end: Node,
        state: Nodes,
        consume: Consume,
    ) -> Nodes:
        """For work that is sequential. A costly body still runs in gangs, a little ahead of it."""
        builder, body = self.builder, operator.body

        def produce(index: Node) -> Nodes:
            return self.inline(body, (*outer, index))

        is_plain = not is_ordered(operator) and not any(value.shape for value in body.results)
        width = self.width(operator) if is_plain and size_and_cost(body)[1] >= _WORTH_STAGING else 1
        if width > 1:
            first, (gangs, start) = start, self._divide(start, end, width)
            stage = self._stage([value.type for value in body.results], width)

            def fill(k: Node, lane: Node) -> None:
                for place, value in zip(
                    stage, produce(self._at(first, k, width, lane)), strict=True
                ):
                    place.store((lane,), value)

            def drain(k: Node, now: Nodes, lane: Node) -> Sequence[Node]:
                values = tuple([place.load((lane,)) for place in stage])
                return consume(now, self._at(first, k, width, lane), values)

            def step(now: Nodes, k: Node) -> Nodes:
                self._gang(width, partial(fill, k))
                return builder.loop(now, builder.i32(width), partial(drain, k))

            state = builder.loop(state, gangs, step)
        return self.one_by_one(start, end, state, lambda now, i: consume(now, i, produce(i)))

    def scan(self, sweep: ir.Sweep, outer: Nodes, start: Node, end: Node, before: Nodes) -> Nodes:
        assert sweep.fold
        fold = sweep.fold

        def step(total: Nodes, index: Node, values: Nodes) -> Nodes:
            total = self.combine(fold, total, values[: fold.width])
            self.finish(sweep, (*outer, index), total + values[fold.width :])
            return total

        return self.in_order(sweep, outer, start, end, before, step)

    def scatter(
        self,
        scatter: ir.Scatter,
        start: Node,
        end: Node,
        apply: Callable[[ir.Scatter, list[ir.Write]], object],
    ) -> None:
        def step(_: Nodes, index: Node, values: Nodes) -> Nodes:
            fits = _unsigned_bounds(self.builder, values[0])
            self.builder.when(fits, lambda: apply(scatter, scatter.writes(values)))
            return ()

        self.in_order(scatter, (), start, end, (), step)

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
        builder.assume(holds)

    def on_read(self, old: ir.Read) -> None:
        guard = self.builder.decide(self.node(old.guard))
        self.bind(old.results, [self.place(old.array).load(self.nodes(old.indices), guard)])


def _unsigned_bounds(builder: Builder, condition: Node) -> Node:
    """0 <= i && i < n  =  u32(i) < u32(n), as n is not negative. An engine would test both."""
    sides = condition.operands("and")
    for lower, upper in (sides, sides[::-1]) if sides else ():
        match lower.operands("le"), upper.operands("lt"):
            case (zero, i), (j, n) if zero.value == 0 and i is j and i.type is I32 and n.low >= 0:
                return builder.op("lt", builder.convert(i, U32), builder.convert(n, U32))
    return condition
