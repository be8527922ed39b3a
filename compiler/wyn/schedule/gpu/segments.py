"""`reduce` and `scan` along every row of a nest.

A thread group has from one thread to a whole workgroup. When the rows are still too few to fill the
device, each is cut into parts, a thread group for each, and a second kernel joins the parts.
"""

from __future__ import annotations

from collections.abc import Callable

from wyn.artifact.expression import Expression, apply, ceiling_quotient, times
from wyn.egraph.ir import Node, Nodes
from wyn.schedule.gpu.folds import finish_run, fold_partials, load_run
from wyn.schedule.gpu.thread_group import Monoid, each_thread_group, levels_for, thread_group_of
from wyn.schedule.gpu.threads import bound, bytes_of, extents, workgroup_size
from wyn.schedule.gpu.vec4s import if_aligned, use_vec4s
from wyn.schedule.kernel import Kernel
from wyn.schedule.launch import Launch, Launcher
from wyn.schedule.nests.mapping import Mapping
from wyn.schedule.nests.nest import Nest
from wyn.schedule.nests.partials import Parts
from wyn.schedule.sums import Whole, accumulate, summed
from wyn.schedule.thread import Thread


def launch_segments(launcher: Launcher, mapping: Mapping, parts: Parts) -> None:
    nest, size = mapping.nest, mapping.workgroup
    levels = levels_for(launcher, mapping.columns.groups, size)
    thread_groups = times(bound(launcher, nest.shape[:-1]), parts.count)

    def run(name: str, code: Callable[[_Rows], None]) -> None:
        def recipe(kernel: Kernel) -> None:
            def in_runs(length: int) -> None:
                code(_Rows(kernel, nest, parts, levels, length, mapping.rows_first))

            if mapping.columns.tile > 1:
                if_aligned(kernel.builder, kernel.thread.nodes(nest.shape[-1:]), in_runs)
            else:
                in_runs(1)

        grid = _grid(launcher, nest, thread_groups, levels, size)
        launcher.run(Launch(f"segmented {name}", [nest.sweep], grid, size, mapping=mapping), recipe)

    if not nest.sweep.post:
        run("reduce", _Rows.reduce)
        return
    if parts.partials:
        launcher.either(apply("lt", 1, parts.count), lambda: run("reduce", _Rows.reduce))
    run("scan", _Rows.scan)


def launch_join(launcher: Launcher, nest: Nest, parts: Parts) -> None:
    assert nest.fold
    size = workgroup_size(launcher.buffer_map.profile, bytes_of(nest.fold.neutral))
    rows, tuning = bound(launcher, nest.shape[:-1]), launcher.buffer_map.profile.tuning
    spare = apply("div", tuning.filling_threads, apply("max", rows, 1))
    levels = levels_for(launcher, apply("min", parts.count, spare), size)
    grid = _grid(launcher, nest, rows, levels, size)
    launch = Launch("segmented join", [nest.sweep], grid, size)
    launcher.run(launch, lambda kernel: _Rows(kernel, nest, parts, levels).join())


def _grid(
    launcher: Launcher, nest: Nest, thread_groups: Expression, levels: Expression, size: int
) -> tuple[Expression, int, int]:
    groups = ceiling_quotient(times(thread_groups, apply("shl", 1, levels)), size)
    return launcher.groups(groups, size, nest.sweep), 1, 1


class _Rows:
    """A thread takes `run` neighbouring elements at a time. Rows hold whole runs."""

    def __init__(
        self,
        kernel: Kernel,
        nest: Nest,
        parts: Parts,
        levels: Expression,
        run: int = 1,
        rows_first: bool = False,
    ) -> None:
        assert nest.fold
        use_vec4s(kernel, nest.sweep)
        self._kernel, self._builder, self._thread = kernel, kernel.builder, kernel.thread
        self._nest, self._sweep, self._fold = nest, nest.innermost, nest.fold
        self._parts, self._count = parts, kernel.count(parts.count, "parts")
        self._run, self._rows_first = run, rows_first
        self._thread_group = thread_group_of(
            kernel, Monoid.of(kernel, nest.fold), kernel.count(levels, "levels")
        )
        *outer, self._length = extents(kernel, nest.shape)
        self._outer = tuple(outer)
        self._rows = self._builder.product(outer)

    def reduce(self) -> None:
        builder, thread_group, width = self._builder, self._thread_group, self._fold.width

        def tile(total: Nodes, thread: Thread, run: list[Nodes], inside: Node, _: Whole) -> Nodes:
            own = builder.branch(
                inside,
                lambda: load_run(thread, self._sweep, thread_group, run)[-1][:width],
                lambda: thread_group.neutral,
            )
            return thread_group.combine(
                total, own if self._fold.commutes else thread_group.reduce(own)
            )

        def visit(row: Node, part: Node, exists: Node) -> None:
            total = self._tiles(row, part, exists, thread_group.neutral, tile, self._fold.commutes)
            total = thread_group.reduce(total) if self._fold.commutes else total

            def publish() -> None:
                self._parts.publish(
                    self._kernel, row, part, total, lambda: self._deliver(row, total)
                )

            builder.when(builder.all(exists, thread_group.leads), publish)

        self._each_part(visit)

    def join(self) -> None:
        builder, thread_group = self._builder, self._thread_group

        def row(number: Node, exists: Node) -> None:
            total = self._fold_parts(number, builder.select(exists, self._count, builder.i32(0)))
            builder.when(
                builder.all(exists, thread_group.leads), lambda: self._deliver(number, total)
            )

        each_thread_group(self._kernel, thread_group, self._rows, row)

    def scan(self) -> None:
        builder, thread_group, sweep, width = (
            self._builder,
            self._thread_group,
            self._sweep,
            self._fold.width,
        )
        results = sweep.body.results
        nothing = [*thread_group.neutral, *[builder.constant(x.type, 0) for x in results[width:]]]

        def tile(
            carry: Nodes, thread: Thread, run: list[Nodes], inside: Node, whole: Whole
        ) -> Nodes:
            flat = builder.branch(
                inside,
                lambda: [
                    x for values in load_run(thread, sweep, thread_group, run) for x in values
                ],
                lambda: nothing * self._run,
            )
            earlier, total = thread_group.scan(flat[-len(results) :][:width])
            before = whole(thread_group.combine(carry, earlier))
            builder.when(inside, lambda: finish_run(thread, sweep, thread_group, run, before, flat))
            return thread_group.combine(carry, total)

        def visit(row: Node, part: Node, exists: Node) -> None:
            is_cut = builder.op("lt", builder.i32(1), self._count)
            carry = builder.branch(
                is_cut, lambda: self._fold_parts(row, part), lambda: thread_group.neutral
            )
            total = self._tiles(row, part, exists, carry, tile)
            is_last = builder.op("eq", builder.op("add", part, 1), self._count)
            builder.when(
                builder.all(exists, is_last, thread_group.leads), lambda: self._deliver(row, total)
            )

        self._each_part(visit)

    def _each_part(self, visit: Callable[[Node, Node, Node], None]) -> None:
        """A thread group that has none repeats the last row, and is told so."""
        builder, rows, count = self._builder, self._rows, self._count

        def located(number: Node) -> Nodes:
            if self._rows_first:
                return builder.unravel(number, (count, rows))[::-1]
            return builder.unravel(number, (rows, count))

        def one(number: Node, exists: Node) -> None:
            is_cut = builder.op("lt", builder.i32(1), count)
            row, part = builder.branch(
                is_cut, lambda: located(number), lambda: (number, builder.i32(0))
            )
            visit(builder.op("min", row, builder.op("sub", rows, 1)), part, exists)

        each_thread_group(self._kernel, self._thread_group, builder.op("mul", rows, count), one)

    def _fold_parts(self, row: Node, count: Node) -> Nodes:
        """The first so many of a row."""
        assert self._parts.partials
        first = self._builder.op("mul", row, self._count)
        return fold_partials(
            self._kernel, self._parts.partials, self._thread_group, first, count, self._count
        )

    def _deliver(self, row: Node, total: Nodes) -> None:
        self._nest.deliver(self._thread, self._builder.unravel(row, self._outer), total)

    def _tiles(
        self,
        row: Node,
        part: Node,
        exists: Node,
        initial: Nodes,
        visit: Callable[[Nodes, Thread, list[Nodes], Node, Whole], Nodes],
        is_alone: bool = False,
    ) -> Nodes:
        """Carries a value along one part of a row, a run for each of the thread group at a time.

        A thread that `is_alone` waits for no other, and so stops at its last run. With no branch in
        a round, a driver has the loads of several under way at once.
        """
        builder, thread_group = self._builder, self._thread_group
        thread, outer = self._nest.open(self._thread, builder.unravel(row, self._outer))
        runs = builder.op("div", self._length, self._run)
        tiles = builder.op(
            "shr",
            builder.op("add", runs, builder.op("sub", thread_group.size, 1)),
            thread_group.levels,
        )
        count = builder.spans(tiles, self._count)
        first, stride = builder.op("mul", part, count), builder.i32(1)
        # The parts take turns, so that few columns coalesce. A scan needs each in one piece.
        if is_alone and self._rows_first and not self._sweep.post:
            first, stride = part, self._count

        def step(carried: Nodes, tile: Node, whole: Whole) -> Nodes:
            tile = builder.op("add", first, builder.op("mul", tile, stride))
            own = builder.ravel((tile, thread_group.lane), (count, thread_group.size))
            start = builder.op("mul", own, self._run)
            run = [(*outer, builder.op("add", start, lane)) for lane in range(self._run)]
            inside = builder.true if is_alone else builder.all(exists, builder.within(own, runs))
            return visit(carried, thread, run, inside, whole)

        op, rounds = builder.op, count
        if is_alone:
            last = op("shr", op("sub", op("sub", runs, 1), thread_group.lane), thread_group.levels)
            left = op("max", op("sub", op("add", last, 1), first), 0)
            rounds = op("min", builder.spans(left, stride), count)
            rounds = builder.select(exists, rounds, builder.i32(0))
        return accumulate(builder, summed(self._fold), initial, rounds, step)
