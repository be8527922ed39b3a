"""The folds and scatters of one thread of a CPU, in SIMD groups where their order allows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Final, NamedTuple

from wyn.egraph import ir
from wyn.egraph.ir import Node, Nodes
from wyn.egraph.walk import is_small
from wyn.schedule.cpu.ragged import folds_of_scans, is_run, short_loop
from wyn.schedule.cpu.simd_thread import BLOCK, SimdThread, unsigned_bounds
from wyn.schedule.cpu.widths import (
    NARROWEST,
    WIDEST,
    has_edges,
    is_flat,
    is_strip,
    lane_axis,
    repays_staging,
)
from wyn.schedule.places import Place
from wyn.schedule.sums import (
    GROUPS,
    Blocks,
    Lanes,
    Whole,
    accumulate,
    summed,
    sums_conditionally,
)
from wyn.schedule.thread import Apply

_SHORT_FOLD: Final = 32
_SHORT_ROW: Final = 128
"""So many terms need no compensated sum, and repay no second loop."""


class Reduction(NamedTuple):
    element: Callable[[Node], Nodes]
    combine: Callable[[Nodes, Nodes], Nodes]
    neutral: Nodes
    sums: Lanes
    commutes: bool
    is_light: bool
    streams: int
    """How many parts of the range to walk at once. A core fetches several faster than one."""


class CpuThread(SimdThread):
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

        def run(_: Nodes, first: Node, last: Node) -> Nodes:
            return self.total(reduction, first, last, width)

        if sums_conditionally(fold):
            return self._grouped(fold, start, end, reduction.neutral, run)
        if width > 1 and is_light and fold.commutes and has_edges(sweep):
            return self.in_blocks(start, end, reduction.neutral, block, reduction.sums)
        is_row = sweep.body.depth > 2 and streams == 1 and is_run(sweep)
        if is_light and fold.commutes and is_row and self._has_masks(width):
            return self._masked_total(reduction, start, end, width)
        return self.total(reduction, start, end, width)

    def _has_masks(self, width: int) -> bool:
        return min(width, self._lanes) > NARROWEST

    def _masked_total(self, reduction: Reduction, start: Node, end: Node, width: int) -> Nodes:
        """The last SIMD group has idle lanes, and the lanes are joined as a tree. A short row then
        takes no branch that depends on its length, which would be mispredicted."""
        builder, (element, combine, neutral, sums, *_) = self.builder, reduction
        simd_groups, rest = self._divide(start, end, width)
        totals = self._stage([unit.type for unit in neutral], width)

        def run(lane: Node) -> None:
            def advance(own: Nodes, k: Node, _: Whole) -> Nodes:
                return combine(own, element(self._at(start, k, width, lane)))

            own = accumulate(builder, sums, neutral, simd_groups, advance)
            self.mark_brief()
            exists = builder.op("lt", lane, builder.op("sub", end, rest))
            last = partial(element, builder.op("add", rest, lane))
            _store(totals, lane, builder.branch(exists, lambda: combine(own, last()), lambda: own))

        self.simd_group(width, run)
        return self._joined(reduction, totals, width)

    def _joined(self, reduction: Reduction, totals: Sequence[Place], width: int) -> Nodes:
        """The lanes' totals as one: by halves, if the order is free."""
        builder, combine = self.builder, reduction.combine
        if not (reduction.commutes and reduction.is_light):
            return builder.loop(
                reduction.neutral, builder.i32(width), lambda x, k: combine(x, _load(totals, k))
            )

        def halve(half: int, lane: Node) -> None:
            other = _load(totals, builder.op("add", lane, half))
            _store(totals, lane, combine(_load(totals, lane), other))

        half = width
        while (half := half // 2) >= NARROWEST:
            self.simd_group(half, partial(halve, half))
        a, b, c, d = (_load(totals, builder.i32(lane)) for lane in range(NARROWEST))
        return combine(combine(a, c), combine(b, d))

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

        def in_simd_groups() -> Nodes:
            self.simd_group(lanes, run)
            return self._joined(reduction, totals, width)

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
        fold = sweep.fold

        def run(preceding: Nodes, first: Node, last: Node) -> Nodes:
            def advance(own: Nodes, index: Node, _: Whole) -> Nodes:
                return self.advance(
                    sweep, outer, own, index, partial(self.combine, fold, preceding)
                )

            return self.one_by_one(first, last, self.nodes(fold.neutral), advance)

        if sums_conditionally(fold):
            return self.combine(fold, before, self._grouped(fold, start, end, before, run))
        if self.width(sweep) > 1 and repays_staging(sweep):
            return self._scan_blocks(sweep, outer, start, end, before)
        step = partial(self.advance, sweep, outer)
        return self.one_by_one(start, end, before, step, summed(sweep.fold))

    def _grouped(
        self,
        fold: ir.Fold,
        start: Node,
        end: Node,
        before: Nodes,
        run: Callable[[Nodes, Node, Node], Nodes],
        sizes: Sequence[int] = GROUPS,
    ) -> Nodes:
        """The fold of a range, as that of its groups. `run` takes the fold of all that precedes a
        group, and the group's range."""
        if not sizes:
            return run(before, start, end)

        def group(earlier: Nodes, first: Node, last: Node) -> Nodes:
            preceding = self.combine(fold, before, earlier)
            own = self._grouped(fold, first, last, preceding, run, sizes[1:])
            return self.combine(fold, earlier, own)

        return self.in_blocks(start, end, self.nodes(fold.neutral), group, size=sizes[0])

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
            fits = unsigned_bounds(self.builder, values[0])
            self.builder.when(fits, lambda: apply(scatter, scatter.writes(values)))
            return ()

        def block(_: Nodes, first: Node, last: Node) -> Nodes:
            fetch = self._staged(scatter, scatter.body.results, produce, first, last)
            return self.one_by_one(first, last, (), partial(write, fetch))

        if self.width(scatter) > 1 and repays_staging(scatter):
            self.in_blocks(start, end, (), block)
        else:
            self.one_by_one(start, end, (), partial(write, produce))

    def each_key(
        self, split: ir.Split, length: Node, visit: Callable[[Node, Node], object]
    ) -> None:
        """The keys are computed in SIMD groups, by blocks, and then visited four to a round."""
        if self.width(split) == 1:
            super().each_key(split, length, visit)
            return

        def produce(index: Node) -> Nodes:
            return self.inline(split.body, (index,), (split.key,))

        def block(_: Nodes, first: Node, last: Node) -> Nodes:
            def several(start: Node, count: int, number: Node) -> None:
                for lane in range(count):
                    index = self._at(start, number, count, self.builder.i32(lane))
                    visit(fetch(index)[0], index)

            fetch = self._staged(split, (split.key,), produce, first, last)
            fours, rest = self._divide(first, last, 4)
            self.builder.each(fours, partial(several, first, 4))
            self.mark_brief()
            self.builder.each(self.builder.op("sub", last, rest), partial(several, rest, 1))
            self.mark_brief()
            return ()

        self.in_blocks(self.builder.i32(0), length, (), block)

    def statements(self, statements: list[ir.Statement]) -> None:
        pairs = folds_of_scans(statements) if self._has_simd_groups else {}
        for statement in statements:
            if isinstance(statement, ir.Sweep) and statement in pairs:
                self._fold_scan(statement, pairs[statement])
            elif statement not in pairs.values():
                self.statement(statement)

    def _fold_scan(self, scan: ir.Sweep, reduction: ir.Sweep) -> None:
        """A short row takes one loop, which stores no prefixes. A long one folds them in lanes."""
        assert scan.fold and scan.post and reduction.fold
        wanted = [x for x in scan.totals + reduction.totals if x in self.live.nodes]
        builder, length = self.builder, self.node(scan.shape[0])
        first, post, second, width = scan.fold, scan.post, reduction.fold, scan.width

        def step(state: Nodes, index: Node) -> Nodes:
            values = self.element(scan, (index,))
            total = self.combine(first, state[:width], values[:width])
            made = dict(zip(scan.stored, self.inline(post, total + values[width:]), strict=True))
            reads = [s for s in reduction.body.statements if isinstance(s, ir.Read)]
            thread = self.knowing({s: (made[s.array],) for s in reads if s.array in made})
            return total + self.combine(second, state[width:], thread.element(reduction, (index,)))

        def together() -> Nodes:
            totals = short_loop(builder, self.nodes(first.neutral + second.neutral), length, step)
            self.bind(scan.totals + reduction.totals, totals)
            return self.nodes(wanted)

        def apart() -> Nodes:
            self.statement(scan)
            self.statement(reduction)
            return self.nodes(wanted)

        self.bind(wanted, builder.branch(builder.op("le", length, _SHORT_ROW), together, apart))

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

    def _write_all(self, scatter: ir.Scatter, apply: Apply) -> None:
        if len(scatter.shape) != 1:
            super()._write_all(scatter, apply)
            return
        length = self.builder.op("max", self.node(scatter.shape[0]), 0)
        self.scatter(scatter, self.builder.i32(0), length, apply)


def _load(places: Sequence[Place], index: Node) -> Nodes:
    return tuple([place.load((index,)) for place in places])


def _store(places: Sequence[Place], index: Node, values: Sequence[Node]) -> None:
    for place, value in zip(places, values, strict=True):
        place.store((index,), value)
