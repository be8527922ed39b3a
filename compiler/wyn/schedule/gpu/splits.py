"""What `filter` and a pass of `sort` share: each takes three kernels.

The first counts each workgroup's keys. The second, a workgroup for each key, sums the counts
before each. The third orders each tile in workgroup memory, so that neighbouring threads then store
neighbouring elements.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from wyn.artifact.expression import Expression
from wyn.egraph import ir
from wyn.egraph.ir import Node, Nodes
from wyn.prims.scalars import I32
from wyn.schedule.bindings import Buffer
from wyn.schedule.gpu.spans import MOST_GROUPS, Spans, groups_for
from wyn.schedule.gpu.thread_group import Monoid, each_thread_group, thread_group_of
from wyn.schedule.gpu.vec4s import use_vec4s
from wyn.schedule.kernel import Kernel
from wyn.schedule.launch import Launch, Launcher
from wyn.support.records import dataclass


@dataclass(frozen=True)
class Shared:
    split: ir.Split
    run: int
    buckets: int
    groups: Expression
    counts: Buffer
    """Each bucket's total. Then for each bucket, for each workgroup: how many keys it has, and
    later how many the earlier workgroups have."""


def launch_split(
    launcher: Launcher,
    split: ir.Split,
    kernels: tuple[Callable[[Run], None], Callable[[Run], None]],
    *,
    size: int,
    run: int,
    buckets: int,
) -> None:
    """`kernels` count and place. Each of so many threads takes a run of each tile."""
    buffer_map, (count, place) = launcher.buffer_map, kernels
    groups = groups_for(launcher, split, size, run, MOST_GROUPS)
    counts = buffer_map.workspace(I32.bytes * buckets * (MOST_GROUPS + 1))
    slot = buffer_map.new_slot(I32) if split.count else None
    shared, grid = Shared(split, run, buckets, groups, counts), (groups, 1, 1)
    launch = Launch(f"{split.kind} count", [split], grid, size)
    launcher.run(launch, lambda kernel: count(Run(kernel, shared)))
    each_bucket = min(buckets, buffer_map.profile.max_workgroups), 1, 1
    launch = Launch(f"{split.kind} offsets", [], each_bucket, size)
    launcher.run(launch, partial(_offsets, shared, slot))
    if split.count and slot is not None:
        buffer_map.slots[split.count] = slot
    if split.stored:
        launch = Launch(split.kind, [split], grid, size)
        launcher.run(launch, lambda kernel: place(Run(kernel, shared)))


def _offsets(shared: Shared, slot: int | None, kernel: Kernel) -> None:
    builder, counts = kernel.builder, kernel.at(shared.counts, I32, 0, 1)
    thread_group = thread_group_of(kernel, Monoid.sums(builder))
    groups = kernel.count(shared.groups)
    share = builder.spans(groups, thread_group.size)
    first = builder.op("mul", thread_group.lane, share)
    own = builder.op("min", builder.op("sub", groups, first), share)

    def add(bucket: Node, total: Nodes, step: Node, *, stores: bool = False) -> Nodes:
        at = builder.ravel((bucket, builder.op("add", first, step)), (bucket, groups))
        cell = (builder.op("add", at, shared.buckets),)
        count = counts.load(cell)
        if stores:
            counts.store(cell, total[0])
        return thread_group.combine(total, (count,))

    def one_bucket(bucket: Node, _: Node) -> None:
        before, (total,) = thread_group.scan(
            builder.loop(thread_group.neutral, own, partial(add, bucket))
        )
        builder.loop(before, own, partial(add, bucket, stores=True))
        place = counts.row((bucket,)) if slot is None else kernel.slot(slot, I32)
        builder.when(thread_group.leads, lambda: place.store((), total))

    each_thread_group(kernel, thread_group, builder.i32(shared.buckets), one_bucket)


class Run:
    """A thread's elements of each tile."""

    def __init__(self, kernel: Kernel, shared: Shared) -> None:
        use_vec4s(kernel, shared.split)
        self.kernel, self.builder, self.split = kernel, kernel.builder, shared.split
        self.spans = Spans(kernel, shared.split.shape[0], shared.run)
        self.counts, self._buckets = kernel.at(shared.counts, I32, 0, 1), shared.buckets
        self.size = kernel.arrangement.workgroup_size
        self.sums = thread_group_of(kernel, Monoid.sums(self.builder))
        rounds = range(0, self.size * shared.run, self.size)
        self.taken = [self.builder.op("add", self.spans.own, first) for first in rounds]
        """The slots of the ordered tile that this thread stores."""

    def cell(self, bucket: Node) -> Nodes:
        """Of `counts`, for this workgroup."""
        at = self.builder.ravel((bucket, self.spans.group), (bucket, self.spans.groups))
        return (self.builder.op("add", at, self._buckets),)

    def load(self, start: Node, wanted: Nodes) -> list[Nodes]:
        """Each of the wanted values, along the run. Past the end, keys drop or sort last."""
        builder, indices = self.builder, self.spans.indices(start)
        filler = [builder.constant(value.type, 0) for value in wanted]
        if not self.split.count:
            filler[0] = builder.i32(self.split.digits - 1)

        def element(index: Node) -> Nodes:
            return self.kernel.thread.inline(self.split.body, (index,), wanted)

        def guarded(index: Node) -> Nodes:
            exists = builder.within(index, self.spans.length)
            return builder.branch(exists, partial(element, index), lambda: filler)

        flat = builder.branch(
            self.spans.is_whole(start),
            lambda: [value for index in indices for value in element(index)],
            lambda: [x for i in indices for x in guarded(i)] if len(indices) > 1 else filler,
        )
        return [flat[number :: len(wanted)] for number in range(len(wanted))]

    def store(self, array: Node, values: Nodes, targets: Nodes, count: Node) -> None:
        """Those of the taken slots that are below `count`."""
        builder, place = self.builder, self.kernel.thread.place(array)
        for slot, target, value in zip(self.taken, targets, values, strict=True):
            builder.when(builder.op("lt", slot, count), partial(place.store, (target,), value))
