"""`reduce` and `scan` over one dimension, by reduce-then-scan.

Each workgroup owns a span of the array, and walks it in tiles in which neighbouring threads take
neighbouring runs. The first kernel folds each span to a partial. A reduction then needs only the
fold of the partials; a scan walks the spans again, each starting from the partials before it. No
workgroup waits for another, and the grouping depends on nothing but the length.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from wyn.artifact.expression import Expression, apply, ceiling_quotient
from wyn.egraph import ir
from wyn.egraph.ir import Node, Nodes
from wyn.prims.scalars import U32
from wyn.schedule.bindings import Buffer
from wyn.schedule.gpu.maps import use_quads
from wyn.schedule.gpu.team import Team, workgroup_size
from wyn.schedule.gpu.threads import bound, spans, suits_quads
from wyn.schedule.kernel import Kernel
from wyn.schedule.launch import Launch, Launcher
from wyn.schedule.places import Place, QuadStores

MOST_GROUPS = 1024
UNORDERED_RUN = 4
ORDERED_RUN = 8
"""How many neighbouring elements a thread takes from a tile. Keeping order costs barriers, which a
longer run spreads over more elements."""
_REGISTERS = 32
"""How many scalars of a run a thread may keep across those barriers."""


class Partials:
    """A buffer with a fold's element for each of so many workgroups."""

    def __init__(self, launcher: Launcher, fold: ir.Fold, capacity: int) -> None:
        self._fold, self._stride = fold, 8 * capacity
        self.buffer: Buffer = launcher.estate.scratch("partials", U32, fold.width * self._stride)
        self.buffer.has_quads = False

    def _places(self, kernel: Kernel) -> list[Place]:
        scalars = [node.type for node in self._fold.neutral]
        return [kernel.at(self.buffer, s, n * self._stride, 1) for n, s in enumerate(scalars)]

    def load(self, kernel: Kernel, index: Node) -> Nodes:
        return tuple([place.load((index,)) for place in self._places(kernel)])

    def store(self, kernel: Kernel, index: Node, values: Nodes) -> None:
        for place, value in zip(self._places(kernel), values, strict=True):
            place.store((index,), value)

    def fold(self, kernel: Kernel, team: Team, first: Node, count: Node, most: Node) -> Nodes:
        """Of `count` partials, which is no more than `most`, in every thread of the team."""
        builder = kernel.builder
        share = spans(builder, most, team.size)
        start = builder.op("mul", team.lane, share)
        own = builder.op("min", builder.op("sub", count, start), share)
        start = builder.op("add", first, start)

        def add(total: Nodes, step: Node) -> Nodes:
            return team.combine(total, self.load(kernel, builder.op("add", start, step)))

        return team.reduce(builder.loop(team.neutral, own, add))


@dataclass(frozen=True)
class Unfinished:
    """A reduction whose partials wait for one workgroup, which may then go on with other work."""

    sweep: ir.Sweep
    workgroup_size: int
    partials: Partials
    groups: Expression

    def totals(self, kernel: Kernel) -> Nodes:
        assert self.sweep.fold
        count, team = kernel.count(self.groups), Team(kernel, self.sweep.fold)
        return self.partials.fold(kernel, team, kernel.builder.i32(0), count, count)


def launch_fold(launcher: Launcher, sweep: ir.Sweep) -> Unfinished:
    assert sweep.fold
    fold, estate = sweep.fold, launcher.estate
    size, run = workgroup_size(estate.profile, fold), 1
    if suits_quads(sweep) and estate.shared.options.optimize:
        is_wide = len(sweep.body.results) * ORDERED_RUN > _REGISTERS
        run = UNORDERED_RUN if is_wide or (fold.commutes and not sweep.post) else ORDERED_RUN
    wanted = apply("min", ceiling_quotient(bound(launcher, sweep.shape), size * run), MOST_GROUPS)
    groups = launcher.variable("groups", apply("max", launcher.groups(wanted, size, sweep), 1))
    partials = Partials(launcher, fold, MOST_GROUPS)
    grid = (groups, 1, 1)
    launcher.run(
        Launch("reduce", [sweep], grid, size), lambda k: _Span(k, sweep, run).reduce(partials)
    )
    if sweep.post:
        launcher.run(
            Launch("scan", [sweep], grid, size), lambda k: _Span(k, sweep, run).scan(partials)
        )
    return Unfinished(sweep, size, partials, groups)


class _Span:
    """The code with which a workgroup walks its span."""

    def __init__(self, kernel: Kernel, sweep: ir.Sweep, run: int) -> None:
        assert sweep.fold
        use_quads(kernel, sweep)
        self._kernel, self._builder, self._thread = kernel, kernel.builder, kernel.thread
        self._sweep, self._fold, self._run = sweep, sweep.fold, run
        self._team = Team(kernel, sweep.fold)
        self._length = kernel.extent(sweep.shape[0])
        self._group, self._groups = kernel.builtin("workgroup_id"), kernel.builtin("num_workgroups")

    def reduce(self, partials: Partials) -> None:
        builder, team = self._builder, self._team

        def tile(total: Nodes, start: Node) -> Nodes:
            own = builder.branch(
                self._is_whole(start),
                lambda: self._whole_run(start)[-1][: self._fold.width],
                lambda: self._short_run(start, team.neutral),
            )
            return team.combine(total, own if self._fold.commutes else team.reduce(own))

        total = self._tiles(team.neutral, tile)
        total = team.reduce(total) if self._fold.commutes else total
        leads = builder.op("eq", team.lane, 0)
        builder.when(leads, lambda: partials.store(self._kernel, self._group, total))

    def scan(self, partials: Partials) -> None:
        builder, team, width = self._builder, self._team, self._fold.width
        each = len(self._sweep.body.results)

        def short(start: Node) -> Sequence[Node]:
            unused = [builder.constant(value.type, 0) for value in self._sweep.body.results]
            return [
                *unused * (self._run - 1),
                *self._short_run(start, team.neutral),
                *unused[width:],
            ]

        def store_whole(start: Node, before: Nodes, flat: Nodes) -> Nodes:
            stores = QuadStores(builder)
            for lane in range(self._run):
                values = flat[lane * each : (lane + 1) * each]
                values = team.combine(before, values[:width]) + values[width:]
                self._thread.finish(
                    self._sweep, (builder.op("add", start, lane),), values, stores.add
                )
            stores.flush()
            return ()

        def tile(carry: Nodes, start: Node) -> Nodes:
            whole = self._is_whole(start)
            flat = builder.branch(
                whole,
                lambda: [x for lane in self._whole_run(start) for x in lane],
                lambda: short(start),
            )
            earlier, total = team.scan(flat[-each:][:width])
            before = team.combine(carry, earlier)
            builder.branch(
                whole,
                lambda: store_whole(start, before, flat),
                lambda: self._short_run(start, before, finishes=True)[:0],
            )
            return team.combine(carry, total)

        self._tiles(
            partials.fold(self._kernel, team, builder.i32(0), self._group, self._groups), tile
        )

    def _tiles(self, initial: Nodes, visit: Callable[[Nodes, Node], Nodes]) -> Nodes:
        """Carries a value through the span's tiles, with the start of this thread's run."""
        builder, tile = self._builder, self._kernel.arrangement.workgroup_size * self._run
        tiles = spans(builder, self._length, tile)
        share = spans(builder, tiles, self._groups)
        first = builder.op("mul", self._group, share)
        own = builder.op("mul", self._team.lane, self._run)

        def step(carried: Nodes, number: Node) -> Nodes:
            number.name = "tile"
            start = builder.op(
                "add", builder.op("mul", builder.op("add", first, number), tile), own
            )
            start.name = "start"
            return visit(carried, start)

        return builder.loop(
            initial, builder.op("min", builder.op("sub", tiles, first), share), step
        )

    def _is_whole(self, start: Node) -> Node:
        return self._builder.op("le", start, self._builder.op("sub", self._length, self._run))

    def _whole_run(self, start: Node) -> list[Nodes]:
        """For each element, the fold of the run up to it, and the body's other values."""
        builder, width = self._builder, self._fold.width
        stores, prefix, lanes = QuadStores(builder), self._team.neutral, []
        for lane in range(self._run):
            values = self._thread.element(
                self._sweep, (builder.op("add", start, lane),), stores.add
            )
            prefix = self._team.combine(prefix, values[:width])
            lanes.append(prefix + values[width:])
        stores.flush()
        return lanes

    def _short_run(self, start: Node, before: Nodes, *, finishes: bool = False) -> Nodes:
        """The run that the array ends in, or one beyond the end."""
        builder, width = self._builder, self._fold.width

        def step(prefix: Nodes, lane: Node) -> Nodes:
            at = (builder.op("add", start, lane),)
            values = self._thread.element(self._sweep, at)
            prefix = self._team.combine(prefix, values[:width])
            if finishes:
                self._thread.finish(self._sweep, at, prefix + values[width:])
            return prefix

        if self._run == 1:
            return before
        return builder.loop(before, builder.op("sub", self._length, start), step)
