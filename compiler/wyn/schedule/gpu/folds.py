"""`reduce` and `scan` over one dimension, by reduce-then-scan.

The first kernel folds each workgroup's share to a partial. A reduction then needs only the fold of
the partials; a scan walks the shares again, each starting from the partials before it. No workgroup
waits for another, and the grouping depends on nothing but the length.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from wyn.artifact.expression import Expression
from wyn.egraph import ir
from wyn.egraph.ir import Node, Nodes
from wyn.egraph.walk import arrays_used, size_and_cost
from wyn.schedule.gpu.spans import Spans, groups_for
from wyn.schedule.gpu.thread_group import Monoid, ThreadGroup, thread_group_of
from wyn.schedule.gpu.threads import bytes_of, workgroup_size
from wyn.schedule.gpu.vec4s import suits_vec4s, use_vec4s
from wyn.schedule.kernel import Kernel
from wyn.schedule.launch import Launch, Launcher
from wyn.schedule.nests.partials import Partials
from wyn.schedule.places import Vec4Stores
from wyn.schedule.sums import Whole, accumulate, summed
from wyn.schedule.thread import Thread
from wyn.support.records import dataclass

_MOST_PARTIALS = 1056
"""One wave of an H100's 132 multiprocessors. With 1,024, some would have less to do than others."""
_LIGHT = 4
"""The most code in a body that is little more than a load."""
_REGISTERS = 32
"""How many scalars of a run a thread may keep at once."""
_UNROLLED = 8


def fold_partials(
    kernel: Kernel,
    partials: Partials,
    thread_group: ThreadGroup,
    first: Node,
    count: Node,
    most: Node,
) -> Nodes:
    """Of `count` of them, which is no more than `most`, in every thread of the thread group."""
    builder, fold = kernel.builder, partials.fold
    share = builder.spans(most, thread_group.size)
    start = builder.op("mul", thread_group.lane, share)
    own = builder.op("min", builder.op("sub", count, start), share)
    start = builder.op("add", first, start)

    def add(total: Nodes, step: Node, _: Whole) -> Nodes:
        return thread_group.combine(total, partials.load(kernel, builder.op("add", start, step)))

    if share.integer is None or share.integer > _UNROLLED or fold.operator.statements:
        return thread_group.reduce(
            accumulate(builder, summed(fold), thread_group.neutral, own, add)
        )
    total = thread_group.neutral
    for step in map(builder.i32, range(share.integer)):  # No branch, so the loads overlap.
        exists = builder.op("lt", step, own)
        values = partials.load(kernel, builder.op("add", start, step), exists)
        chosen = map(partial(builder.select, exists), values, thread_group.neutral)
        total = thread_group.combine(total, tuple(chosen))
    return thread_group.reduce(total)


def _fold_first(
    kernel: Kernel, partials: Partials, thread_group: ThreadGroup, count: Node
) -> Nodes:
    zero, most = kernel.builder.i32(0), kernel.builder.i32(_MOST_PARTIALS)
    return fold_partials(kernel, partials, thread_group, zero, count, most)


@dataclass(frozen=True)
class Unfinished:
    """A reduction whose partials wait for one workgroup, which may then go on with other work."""

    sweep: ir.Sweep
    workgroup_size: int
    partials: Partials
    groups: Expression

    def totals(self, kernel: Kernel) -> Nodes:
        assert self.sweep.fold
        thread_group = thread_group_of(kernel, Monoid.of(kernel, self.sweep.fold))
        return _fold_first(kernel, self.partials, thread_group, kernel.count(self.groups))


def launch_fold(launcher: Launcher, sweep: ir.Sweep) -> Unfinished:
    assert sweep.fold
    fold, buffer_map = sweep.fold, launcher.buffer_map
    size = workgroup_size(buffer_map.profile, bytes_of(fold.neutral))
    run = _run_length(sweep) if suits_vec4s(buffer_map, sweep) else 1
    groups = groups_for(launcher, sweep, size, run, _MOST_PARTIALS)
    partials = Partials(buffer_map, fold, _MOST_PARTIALS)
    backwards = bool(sweep.post) or launcher.turn()
    launcher.run(
        Launch("reduce", [sweep], (groups, 1, 1), size),
        lambda kernel: _Share(kernel, sweep, run).reduce(partials, backwards),
    )
    if sweep.post:
        launcher.run(
            Launch("scan", [sweep], (groups, 1, 1), size),
            lambda kernel: _Share(kernel, sweep, run).scan(partials),
        )
    return Unfinished(sweep, size, partials, groups)


def _run_length(sweep: ir.Sweep) -> int:
    """How many elements a thread takes from a tile: enough to keep several loads in flight."""
    if sweep.post or sweep.stored or len(sweep.body.results) * 8 > _REGISTERS:
        return 4
    is_plain = sweep.width == len(set(arrays_used(sweep))) == 1
    return 16 if is_plain and size_and_cost(sweep.body)[0] <= _LIGHT else 8


def load_run(
    thread: Thread, sweep: ir.Sweep, thread_group: ThreadGroup, run: list[Nodes]
) -> list[Nodes]:
    """For each index, the fold of the run up to it, and the body's other values."""
    stores, prefix, elements = Vec4Stores(thread.builder), thread_group.neutral, []
    for at in run:
        values = thread.element(sweep, at, stores.add)
        prefix = thread_group.combine(prefix, values[: sweep.width])
        elements.append(prefix + values[sweep.width :])
    stores.flush()
    return elements


def finish_run(
    thread: Thread,
    sweep: ir.Sweep,
    thread_group: ThreadGroup,
    run: list[Nodes],
    before: Nodes,
    loaded: Nodes,
) -> None:
    """Stores a scan's results, from the fold before the run and what `load_run` gave, joined."""
    stores, each = Vec4Stores(thread.builder), len(sweep.body.results)
    for lane, at in enumerate(run):
        values = loaded[lane * each : (lane + 1) * each]
        values = thread_group.combine(before, values[: sweep.width]) + values[sweep.width :]
        thread.finish(sweep, at, values, stores.add)
    stores.flush()


class _Share:
    """The code with which a workgroup walks its share."""

    def __init__(self, kernel: Kernel, sweep: ir.Sweep, run: int) -> None:
        assert sweep.fold
        use_vec4s(kernel, sweep)
        self._kernel, self._builder, self._thread = kernel, kernel.builder, kernel.thread
        self._sweep, self._fold = sweep, sweep.fold
        self._thread_group = thread_group_of(kernel, Monoid.of(kernel, sweep.fold))
        self._in_order = bool(sweep.post) or not sweep.fold.commutes
        sums = summed(sweep.fold)
        self._spans = Spans(kernel, sweep.shape[0], run, in_order=self._in_order, sums=sums)

    def reduce(self, partials: Partials, backwards: bool) -> None:
        builder, thread_group, commutes = self._builder, self._thread_group, self._fold.commutes

        def tile(total: Nodes, start: Node, _: Whole) -> Nodes:
            own = builder.branch(
                self._spans.is_whole(start),
                lambda: self._whole_run(start)[-1][: self._fold.width],
                lambda: self._short_run(start, thread_group.neutral),
            )
            own = own if commutes else thread_group.reduce(own)
            return (
                thread_group.combine(own, total) if backwards else thread_group.combine(total, own)
            )

        walk = self._spans.walk if self._in_order else self._spans.walk_abreast
        total = walk(thread_group.neutral, tile, backwards=backwards)
        total = thread_group.reduce(total) if commutes else total
        builder.when(
            thread_group.leads, lambda: partials.store(self._kernel, self._spans.group, total)
        )

    def scan(self, partials: Partials) -> None:
        builder, thread_group, width = self._builder, self._thread_group, self._fold.width
        each = len(self._sweep.body.results)

        def short(start: Node) -> Sequence[Node]:
            unused = [builder.constant(value.type, 0) for value in self._sweep.body.results]
            total = self._short_run(start, thread_group.neutral)
            return [*unused * (self._spans.run - 1), *total, *unused[width:]]

        def store_whole(start: Node, before: Nodes, flat: Nodes) -> Nodes:
            finish_run(self._thread, self._sweep, thread_group, self._run(start), before, flat)
            return ()

        def tile(carry: Nodes, start: Node, so_far: Whole) -> Nodes:
            whole = self._spans.is_whole(start)
            flat = builder.branch(
                whole,
                lambda: [x for lane in self._whole_run(start) for x in lane],
                lambda: short(start),
            )
            earlier, total = thread_group.scan(flat[-each:][:width])
            before = so_far(thread_group.combine(carry, earlier))
            builder.branch(
                whole,
                lambda: store_whole(start, before, flat),
                lambda: self._short_run(start, before, finishes=True)[:0],
            )
            return thread_group.combine(carry, total)

        self._spans.walk(_fold_first(self._kernel, partials, thread_group, self._spans.group), tile)

    def _run(self, start: Node) -> list[Nodes]:
        return [(index,) for index in self._spans.indices(start)]

    def _whole_run(self, start: Node) -> list[Nodes]:
        return load_run(self._thread, self._sweep, self._thread_group, self._run(start))

    def _short_run(self, start: Node, before: Nodes, *, finishes: bool = False) -> Nodes:
        """The run that the array ends in, or one beyond the end."""
        builder, width = self._builder, self._fold.width

        def step(prefix: Nodes, lane: Node) -> Nodes:
            index = self._spans.index(start, lane)
            exists = builder.within(index, self._spans.length)
            return builder.branch(exists, partial(visit, prefix, (index,)), lambda: prefix)

        def visit(prefix: Nodes, at: Nodes) -> Nodes:
            values = self._thread.element(self._sweep, at)
            prefix = self._thread_group.combine(prefix, values[:width])
            if finishes:
                self._thread.finish(self._sweep, at, prefix + values[width:])
            return prefix

        if self._spans.run == 1:
            return before
        return builder.loop(before, builder.i32(self._spans.run - 1), step)
