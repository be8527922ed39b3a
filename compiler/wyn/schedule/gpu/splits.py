"""`filter` and a pass of `sort`, in three kernels.

The first counts each workgroup's keys. The second, a workgroup for each key, sums the counts
before each. The third orders each tile in workgroup memory, so that neighbouring threads then store
neighbouring elements.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce

from wyn.artifact.expression import Expression
from wyn.artifact.tuning import GPU
from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.ir import Node, Nodes
from wyn.prims import machine
from wyn.prims.machine import Memory
from wyn.prims.scalars import I32, U32
from wyn.schedule.bindings import Buffer
from wyn.schedule.gpu.spans import MOST_GROUPS, Spans, groups_for
from wyn.schedule.gpu.thread_group import Monoid, each_thread_group, thread_group_of
from wyn.schedule.gpu.threads import stride, workgroup_size
from wyn.schedule.gpu.vec4s import suits_vec4s, use_vec4s
from wyn.schedule.kernel import Kernel
from wyn.schedule.launch import Launch, Launcher
from wyn.schedule.places import Place, reinterpret
from wyn.support.records import dataclass

_FILTER_RUN = 8
_SORT_RUN = 12
"""Below 16, so that four bits can count a thread's keys."""
_SORTING_THREADS = 128
"""Larger workgroups wait longer at the many barriers."""
_NARROW = 4
"""The most scalars in an element of which a thread takes such a run."""
_DIGITS = 1 << GPU.digit_bits
_HALF = _DIGITS // 2


def launch_split(launcher: Launcher, split: ir.Split) -> None:
    buffer_map = launcher.buffer_map
    run = 1
    if suits_vec4s(buffer_map, split) and len(split.yielded) <= _NARROW:
        run = _FILTER_RUN if split.count else _SORT_RUN
    buckets = 1 if split.count else _DIGITS
    widest = max((value.type.bytes for value in split.yielded), default=4)
    size = workgroup_size(buffer_map.profile, run * widest + 2 * buckets + 2, 8 * buckets)
    size = size if split.count else min(size, _SORTING_THREADS)
    groups = groups_for(launcher, split, size, run)
    counts = buffer_map.workspace(4 * buckets * (MOST_GROUPS + 1))
    slot = buffer_map.new_slot(I32) if split.count else None
    shared = _Shared(split, run, buckets, groups, counts)
    grid = (groups, 1, 1)
    launcher.run(
        Launch(f"{split.kind} count", [split], grid, size), lambda k: _Run(k, shared).count()
    )
    launcher.run(
        Launch(
            f"{split.kind} offsets",
            [],
            (min(buckets, buffer_map.profile.max_workgroups), 1, 1),
            size,
        ),
        partial(_offsets, shared, slot),
    )
    if split.count and slot is not None:
        buffer_map.slots[split.count] = slot
    if split.stored:
        placing = _Filter if split.count else _Sort
        launcher.run(Launch(split.kind, [split], grid, size), lambda k: placing(k, shared).place())


@dataclass(frozen=True)
class _Shared:
    split: ir.Split
    run: int
    buckets: int
    groups: Expression
    counts: Buffer
    """For each bucket, for each workgroup: how many keys it has, and later how many the earlier
    workgroups have. Then each bucket's total."""


def _offsets(shared: _Shared, slot: int | None, kernel: Kernel) -> None:
    builder, counts = kernel.builder, kernel.at(shared.counts, I32, 0, 1)
    thread_group = thread_group_of(kernel, Monoid.sums(builder))
    groups = kernel.count(shared.groups)
    share = builder.spans(groups, thread_group.size)
    first = builder.op("mul", thread_group.lane, share)
    own = builder.op("min", builder.op("sub", groups, first), share)

    def add(bucket: Node, total: Nodes, step: Node, *, stores: bool = False) -> Nodes:
        at = (builder.ravel((bucket, builder.op("add", first, step)), (bucket, groups)),)
        count = counts.load(at)
        if stores:
            counts.store(at, total[0])
        return thread_group.combine(total, (count,))

    def one_bucket(bucket: Node, _: Node) -> None:
        before, (total,) = thread_group.scan(
            builder.loop(thread_group.neutral, own, partial(add, bucket))
        )
        builder.loop(before, own, partial(add, bucket, stores=True))
        if slot is None:
            builder.when(
                thread_group.leads, lambda: counts.store(_total_of(builder, bucket), total)
            )
        else:
            builder.when(thread_group.leads, lambda: kernel.slot(slot, I32).store((), total))

    each_thread_group(kernel, thread_group, builder.i32(shared.buckets), one_bucket)


def _total_of(builder: Builder, digit: Node) -> Nodes:
    return (builder.op("add", digit, _DIGITS * MOST_GROUPS),)


class _Run:
    """A thread's elements of each tile."""

    def __init__(self, kernel: Kernel, shared: _Shared) -> None:
        use_vec4s(kernel, shared.split)
        self._kernel, self._builder, self._split = kernel, kernel.builder, shared.split
        self._spans = Spans(kernel, shared.split.shape[0], shared.run)
        self._counts, self._buckets = kernel.at(shared.counts, I32, 0, 1), shared.buckets

    def count(self) -> None:
        builder, thread_group = (
            self._builder,
            thread_group_of(self._kernel, Monoid.sums(self._builder)),
        )

        def tile(totals: Nodes, start: Node, *__: object) -> Sequence[Node]:
            (keys,) = self._load(start, (self._split.key,))
            if self._split.count:
                return [_kept_before(builder, keys, totals[0])[-1]]
            _, nibbles = _ranks(builder, keys)
            found = [
                _nibble(builder, word, 4 * digit) for word in nibbles for digit in range(_HALF)
            ]
            return [*map(partial(builder.op, "add"), totals, found)]

        # Backwards, so that the cache still holds what the last kernel starts with.
        totals = self._spans.walk(thread_group.neutral * self._buckets, tile, backwards=True)

        def publish(bucket: Node) -> None:
            (total,) = thread_group.reduce((_chosen(builder, bucket, totals),))
            builder.when(thread_group.leads, lambda: self._counts.store(self._cell(bucket), total))

        builder.each(builder.i32(self._buckets), publish)

    def _cell(self, bucket: Node) -> Nodes:
        groups, group = self._spans.groups, self._spans.group
        return (self._builder.op("add", self._builder.op("mul", bucket, groups), group),)

    def _load(self, start: Node, wanted: Nodes) -> list[Nodes]:
        """Each of the wanted values, along the run. Past the end, keys drop or sort last."""
        builder, indices = self._builder, self._spans.indices(start)
        filler = [builder.constant(value.type, 0) for value in wanted]
        if not self._split.count:
            filler[0] = builder.i32(_DIGITS - 1)

        def element(index: Node) -> Nodes:
            return self._kernel.thread.inline(self._split.body, (index,), wanted)

        def guarded(index: Node) -> Nodes:
            exists = builder.within(index, self._spans.length)
            return builder.branch(exists, partial(element, index), lambda: filler)

        flat = builder.branch(
            self._spans.is_whole(start),
            lambda: [value for index in indices for value in element(index)],
            lambda: [x for i in indices for x in guarded(i)] if len(indices) > 1 else filler,
        )
        return [flat[number :: len(wanted)] for number in range(len(wanted))]


class _Placing(_Run):
    def __init__(self, kernel: Kernel, shared: _Shared) -> None:
        super().__init__(kernel, shared)
        self._size = kernel.arrangement.workgroup_size
        words = max(value.type.bytes for value in self._split.yielded) // 4
        self._stage = Memory("stage", "workgroup", U32, self._size * shared.run * words)
        rounds = range(0, self._size * shared.run, self._size)
        self._taken = [self._builder.op("add", self._spans.own, first) for first in rounds]
        """The slots of the ordered tile that this thread stores."""

    def _exchanged(self, values: Nodes, slots: Nodes, kept: Nodes) -> Nodes:
        """Puts values in their slots of the tile, and gives what is in this thread's."""
        builder = self._builder
        stage = Place.dense(builder, self._stage, values[0].type)
        builder.operate(machine.Barrier(), ())
        for value, slot, keep in zip(values, slots, kept, strict=True):
            builder.when(keep, partial(stage.store, (slot,), value))
        builder.operate(machine.Barrier(), ())
        return tuple([stage.load((slot,)) for slot in self._taken])

    def _move(
        self, columns: list[Nodes], exchange: Callable[[Nodes], Nodes], targets: Nodes, count: Node
    ) -> None:
        builder = self._builder
        for array, column in zip(self._split.stored, columns, strict=True):
            place = self._kernel.thread.place(array)
            for slot, target, value in zip(self._taken, targets, exchange(column), strict=True):
                builder.when(builder.op("lt", slot, count), partial(place.store, (target,), value))


class _Filter(_Placing):
    def place(self) -> None:
        builder, thread_group = (
            self._builder,
            thread_group_of(self._kernel, Monoid.sums(self._builder)),
        )

        def tile(position: Nodes, start: Node, *__: object) -> Nodes:
            kept, *columns = self._load(start, self._split.body.results)
            *ranks, own = _kept_before(builder, kept, builder.i32(0))
            (before,), (count,) = thread_group.scan((own,))
            slots = tuple([builder.op("add", before, rank) for rank in ranks])
            targets = tuple([builder.op("add", position[0], slot) for slot in self._taken])
            self._move(columns, lambda x: self._exchanged(x, slots, kept), targets, count)
            return thread_group.combine(position, (count,))

        self._spans.walk((self._counts.load((self._spans.group,)),), tile)


class _Sort(_Placing):
    """A tile's counts fit in 16 bits, so word `d` of a scan holds those of `d` and of `d + 8`."""

    def place(self) -> None:
        builder, thread_group = (
            self._builder,
            thread_group_of(self._kernel, Monoid.sums(self._builder, _HALF)),
        )
        cursors, shifts = (
            Place.dense(builder, Memory(name, "workgroup", I32, _DIGITS), I32)
            for name in ("cursors", "shifts")
        )
        add, all_kept = partial(builder.op, "add"), (builder.true,) * self._spans.run
        each_digit = partial(
            stride, builder, self._spans.own, builder.i32(self._size), builder.i32(_DIGITS)
        )

        def tile(_: Nodes, start: Node, *__: object) -> Nodes:
            digits, *columns = self._load(start, self._split.body.results)
            ranks, nibbles = _ranks(builder, digits)
            earlier, totals = thread_group.scan(_widened(builder, *nibbles))
            starts = _starts(builder, totals)

            def advance(digit: Node) -> None:
                cursor = cursors.load((digit,))
                shifts.store((digit,), builder.op("sub", cursor, _half(builder, digit, starts)))
                cursors.store((digit,), add(cursor, _half(builder, digit, totals)))

            each_digit(advance)
            builder.operate(machine.Barrier(), ())
            firsts = tuple(map(add, starts, earlier))
            slots = tuple(map(add, [_half(builder, digit, firsts) for digit in digits], ranks))
            exchange = partial(self._exchanged, slots=slots, kept=all_kept)
            targets = exchange(tuple(map(add, slots, [shifts.load((d,)) for d in digits])))
            own = builder.op("mul", self._spans.own, self._spans.run)
            left = builder.op("sub", self._spans.length, builder.op("sub", start, own))
            self._move(columns, exchange, targets, left)
            return ()

        def begin(digit: Node) -> None:
            def skip(position: Nodes, lower: Node) -> Nodes:
                return (add(position[0], self._counts.load(_total_of(builder, lower))),)

            cursors.store(
                (digit,), *builder.loop((self._counts.load(self._cell(digit)),), digit, skip)
            )

        each_digit(begin)
        self._spans.walk((), tile)


def _kept_before(builder: Builder, kept: Nodes, first: Node) -> list[Node]:
    """For each element, and then for the end."""
    counts = [first]
    for keep in kept:
        counts.append(builder.op("add", counts[-1], reinterpret(builder, keep, I32)))
    return counts


def _ranks(builder: Builder, digits: Nodes) -> tuple[Nodes, tuple[Node, Node]]:
    """How many equal digits precede each; and how many there are of each, in four bits apiece."""
    low = high = zero = builder.i32(0)
    ranks = []
    for digit in digits:
        is_low = builder.op("lt", digit, _HALF)
        shift = builder.op("mul", builder.op("and", digit, _HALF - 1), 4)
        ranks.append(_nibble(builder, builder.select(is_low, low, high), shift))
        one = builder.op("shl", builder.i32(1), shift)
        low = builder.op("add", low, builder.select(is_low, one, zero))
        high = builder.op("add", high, builder.select(is_low, zero, one))
    return tuple(ranks), (low, high)


def _nibble(builder: Builder, word: Node, shift: Node | int) -> Node:
    return builder.op("and", builder.op("shr", word, shift), 15)


def _widened(builder: Builder, low: Node, high: Node) -> Nodes:
    def word(shift: int) -> Node:
        upper = builder.op("shl", _nibble(builder, high, shift), 16)
        return builder.op("or", _nibble(builder, low, shift), upper)

    return tuple([word(4 * digit) for digit in range(_HALF)])


def _starts(builder: Builder, totals: Nodes) -> Nodes:
    """Where each digit's elements start in the tile, packed like their counts."""
    add = partial(builder.op, "add")
    starts = [builder.op("shl", reduce(add, totals), 16)]
    for total in totals[:-1]:
        starts.append(add(starts[-1], total))
    return tuple(starts)


def _half(builder: Builder, digit: Node, words: Nodes) -> Node:
    shift = builder.op("mul", builder.op("and", digit, _HALF), 16 // _HALF)
    return builder.op("and", builder.op("shr", _chosen(builder, digit, words), shift), 0xFFFF)


def _chosen(builder: Builder, index: Node, values: Nodes, bit: int = 1) -> Node:
    """`values[index % len(values)]`, for a power of two of them."""
    if len(values) == 1:
        return values[0]
    is_even = partial(builder.select, builder.op("eq", builder.op("and", index, bit), 0))
    return _chosen(builder, index, tuple(map(is_even, values[::2], values[1::2])), 2 * bit)
