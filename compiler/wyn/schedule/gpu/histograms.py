"""`reduce_by_index` with an operator that treats each scalar by itself.

An atomic, or a loop around an exchange, then applies it without a lock. Bins that fit are
gathered in workgroup memory first. Where such loops would have all the workgroups fight over the
same few bins at the end, each stores its own instead, and a second kernel folds them. It also has
several copies of them if there is room, so that its own threads seldom meet.

Of bins that do not fit, each workgroup caches those that it meets first in its stretch of the
values. One that is frequent there is nearly always among them, so threads do not queue for it.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, get_args

from wyn.artifact.expression import Expression, apply, ceiling_quotient, times
from wyn.egraph import ir
from wyn.egraph.ir import Node, Nodes
from wyn.egraph.walk import lane_operators
from wyn.prims import machine
from wyn.prims.machine import AtomicKind, Memory
from wyn.prims.scalars import BOOL, F32, I32, U32, Scalar
from wyn.schedule.bindings import Buffer
from wyn.schedule.gpu.compensation import Added, Compensation, lacks_compare_exchange
from wyn.schedule.gpu.folds import fold_partials
from wyn.schedule.gpu.scatters import each_write
from wyn.schedule.gpu.spans import MOST_GROUPS
from wyn.schedule.gpu.thread_group import Monoid, each_thread_group, thread_group_of
from wyn.schedule.gpu.threads import (
    Sharing,
    across_grid,
    bound,
    bytes_of,
    in_stretches,
    stride,
    workgroup_size,
)
from wyn.schedule.gpu.vec4s import use_vec4s
from wyn.schedule.kernel import Kernel
from wyn.schedule.launch import Launch, Launcher
from wyn.schedule.nests.partials import Partials
from wyn.schedule.places import Place, reinterpret
from wyn.schedule.sums import GOLDEN_RATIO, summed

_ELEMENTS_PER_THREAD = 16
"""So that a workgroup has more values to add than bins to clear and flush."""
_EXACT_WORDS = 4096
_MOST_COPIES = 32
_CACHED_BINS = 512
"""With more, clearing them and the memory that they take cost more than they save."""
_PARTIAL_WORDS = 1 << 20
_MOST_TERMS = 256
"""About how many equal terms a sum takes before it spills. It is as many as a workgroup spills."""
_SPILL_BITS = 4
"""One term in 2 ** 4 may make its sum spill. Otherwise a tiny one would in most subgroups."""


class _Spill(NamedTuple):
    bins: Place
    is_allowed: Node

    def is_due(self, total: Node, term: Node) -> Node:
        builder, op = self.bins.builder, self.bins.builder.op
        is_full = op("lt", op("mul", op("abs", term), _MOST_TERMS), op("abs", total))
        return builder.all(self.is_allowed, is_full, op("not", op("eq", term, 0)))


def launch_histogram(launcher: Launcher, scatter: ir.Scatter) -> None:
    assert scatter.fold
    fold, profile, count = scatter.fold, launcher.buffer_map.profile, scatter.arrays[0].shape[0]
    size = workgroup_size(profile, bytes_of(fold.neutral))
    cells = fold.width + sum(summed(fold))
    bins = launcher.buffer_map.host.bounds.upper(count)
    is_exact = all(_atomic_kinds(fold)) and all(unit.type.is_integer for unit in fold.neutral)
    room = min(profile.private_bins(cells), _EXACT_WORDS // cells if is_exact else I32.highest)

    def groups_of(threads: int) -> Expression:
        """A large workgroup's threads take fewer values, until the device is full."""
        values, full = bound(launcher, scatter.shape), 2 * profile.tuning.filling_threads // threads
        wanted = ceiling_quotient(values, size * _ELEMENTS_PER_THREAD)
        if threads > size:
            fewest = ceiling_quotient(values, threads * _ELEMENTS_PER_THREAD)
            wanted = apply("max", apply("min", wanted, full), fewest)
        return launcher.groups(apply("min", wanted, MOST_GROUPS), threads, scatter)

    def run(
        code: Callable[[_Bins], None],
        grid: Expression | None = None,
        size: int = size,
        name: str = "histogram",
    ) -> None:
        launch = Launch(name, [scatter], (groups_of(size) if grid is None else grid, 1, 1), size)
        launcher.run(launch, lambda kernel: code(_Bins(kernel, scatter)))

    def with_many_bins() -> None:
        slots = min(_CACHED_BINS, profile.max_workgroup_bytes // (cells + 1) // 4)
        lost = Compensation(launcher, scatter, apply("eq", fits, 0)) if any(summed(fold)) else None
        if is_exact or lacks_compare_exchange(launcher.buffer_map) or slots < 2:
            gather = partial(run, lambda bins: bins.add_directly(lost))
        else:
            gather = partial(run, lambda bins: bins.gather_some(slots.bit_length() - 1, lost))
        if lost:
            lost.around(gather)
        else:
            gather()

    def privately() -> None:
        capacity = max(min(room, count.high * (1 if is_exact else _MOST_COPIES)), 1)
        if is_exact:
            run(lambda bins: bins.gather(capacity, 1, bins.flush))
            return
        assert bins is not None
        cells = max(_PARTIAL_WORDS // fold.width, capacity)
        partials = Partials(launcher.buffer_map, fold, min(cells, capacity * MOST_GROUPS))
        large = workgroup_size(profile, most=profile.tuning.lone_workgroup)
        few = launcher.variable("groups", apply("min", groups_of(large), apply("div", cells, bins)))
        copies = apply("min", apply("div", capacity, bins), _MOST_COPIES)
        run(lambda own: own.gather(capacity, copies, partial(own.set_aside, partials)), few, large)
        merging = launcher.groups(times(bins, apply("lt", 0, few)), size, scatter)
        run(lambda bins: bins.merge(partials, few), merging, name="histogram merge")

    fits = 0 if bins is None else apply("and", apply("lt", 0, bins), apply("le", bins, room))
    launcher.either(fits, privately, with_many_bins)


def _atomic_kinds(fold: ir.Fold) -> list[AtomicKind | None]:
    """What the operator does to each scalar, if that is an atomic's job."""
    kinds: dict[str | None, AtomicKind] = {kind: kind for kind in get_args(AtomicKind)}
    return [kinds.get(name) for name in lane_operators(fold)]


class _Bins:
    def __init__(self, kernel: Kernel, scatter: ir.Scatter) -> None:
        assert scatter.fold
        use_vec4s(kernel, scatter)
        self._kernel, self._builder, self._thread = kernel, kernel.builder, kernel.thread
        self._scatter, self._fold = scatter, scatter.fold
        self._neutral = kernel.thread.nodes(scatter.fold.neutral)
        self._kinds = _atomic_kinds(scatter.fold)
        self._count = kernel.extent(scatter.arrays[0].shape[0])
        self._compensation: Compensation | None = None

    def add_directly(self, compensation: Compensation | None) -> None:
        self._compensation = compensation
        self._bind_for_atomics(*[compensation.buffer] if compensation else [])
        each_write(
            self._kernel, self._scatter, lambda _, xs: self._add_all(xs), unrolls=not compensation
        )

    def _bind_for_atomics(self, *others: Buffer) -> None:
        buffer_map = self._kernel.buffer_map
        adds_floats = buffer_map.profile.float_atomics and all(
            kind == "add" and unit.type is F32
            for kind, unit in zip(self._kinds, self._neutral, strict=True)
        )
        if not adds_floats:
            for buffer in filter(None, [*map(buffer_map.holder, self._scatter.arrays), *others]):
                self._kernel.memory(buffer, _word(buffer.element))

    def _add_all(self, writes: list[ir.Write]) -> None:
        for number, write in enumerate(writes):
            self._write(number, write)

    def _write(self, number: int, write: ir.Write) -> None:
        place = self._thread.place(self._scatter.arrays[write.array])
        added = self._add(number, place, write.indices, write.value)
        if self._compensation and added:
            self._compensation.keep(self._kernel, write, added, partial(self._sum, number))

    def _sum(self, number: int, place: Place, at: Nodes, value: Node) -> Added:
        added = self._add(number, place, at, value)
        assert added
        return added

    def gather(
        self, capacity: int, copies: Expression, publish: Callable[[Node, Nodes], None]
    ) -> None:
        builder, each = self._builder, self._kernel.count(copies, "copies")
        each.low = max(each.low, 1)
        own = builder.op("rem", self._kernel.builtin("local_invocation_id"), each)

        def route(writes: list[ir.Write], keep: Callable[[Node], None]) -> None:
            keep(builder.ravel((writes[0].indices[0], own), (self._count, each)))

        slots = builder.op("mul", self._count, each)
        fetch = self._gather(capacity, slots, route, across_grid)

        def total(index: Node) -> None:
            def copy(number: Node) -> Nodes:
                return fetch(builder.ravel((index, number), (self._count, each)))

            def add(total: Nodes, number: Node) -> Nodes:
                return self._thread.combine(self._fold, total, copy(builder.op("add", number, 1)))

            publish(index, builder.loop(copy(builder.i32(0)), builder.op("sub", each, 1), add))

        self._each_slot(self._count, total)

    def gather_some(self, bits: int, compensation: Compensation | None) -> None:
        """In a direct-mapped cache of `2 ** bits` slots, each of which keeps its first bin."""
        builder, op, free = self._builder, self._builder.op, self._builder.i32(-1)
        self._compensation = compensation
        self._bind_for_atomics(*[compensation.buffer] if compensation else [])
        count = builder.i32(1 << bits)
        owners = self._new_bins(free, 1 << bits, count)
        owners.memory.atomic = True
        # Two bins that share a slot in one workgroup do not in the next.
        odd = op("add", op("mul", self._kernel.builtin("workgroup_id"), 2), 1)
        factor = op("mul", builder.convert(odd, U32), GOLDEN_RATIO)

        def route(writes: list[ir.Write], keep: Callable[[Node], None]) -> None:
            key = writes[0].indices[0]
            mixed = op("mul", builder.convert(key, U32), factor)
            slot = builder.convert(op("shr", mixed, 32 - bits), I32)
            claim = machine.CompareExchange(owners.memory), (slot, free, key), [I32, BOOL]
            builder.when(op("eq", owners.load((slot,)), free), lambda: builder.operate(*claim))
            is_kept = op("eq", owners.load((slot,)), key)
            builder.when(is_kept, lambda: keep(slot))
            builder.when(op("not", is_kept), lambda: self._add_all(writes))

        def publish(slot: Node) -> None:
            key = owners.load((slot,))
            builder.when(op("lt", free, key), lambda: self.flush(key, fetch(slot)))

        fetch = self._gather(1 << bits, count, route, in_stretches)
        self._each_slot(count, publish)

    def _each_slot(self, count: Node, visit: Callable[[Node], object]) -> None:
        own, size = (
            self._kernel.builtin("local_invocation_id"),
            self._kernel.arrangement.workgroup_size,
        )
        stride(self._builder, own, self._builder.i32(size), count, visit)

    def _new_bins(self, unit: Node, capacity: int, count: Node, is_sum: bool = False) -> Place:
        is_native = is_sum and self._kernel.buffer_map.profile.tuning.adds_shared_floats
        memory = Memory("bins", "workgroup", F32 if is_native else _word(unit.type), capacity)
        place = Place.dense(self._builder, memory, unit.type)
        self._each_slot(count, lambda slot: place.store((slot,), unit))
        return place

    def _gather(
        self,
        capacity: int,
        count: Node,
        route: Callable[[list[ir.Write], Callable[[Node], None]], None],
        share: Sharing,
    ) -> Callable[[Node], Nodes]:
        """`route` gets an element's writes, and what adds them to a slot of workgroup memory.
        Gives what fetches a slot's totals."""
        builder, new = self._builder, partial(self._new_bins, capacity=capacity, count=count)
        sums = summed(self._fold)
        private = [new(unit, is_sum=x) for unit, x in zip(self._neutral, sums, strict=True)]
        spilt = {n: new(self._neutral[n], is_sum=True) for n, x in enumerate(sums) if x}

        def keep(at: Nodes, writes: list[ir.Write], slot: Node) -> None:
            is_allowed = self._is_chosen(at)
            for number, (place, write) in enumerate(zip(private, writes, strict=True)):
                spill = _Spill(spilt[number], is_allowed) if number in spilt else None
                self._add(number, place, (slot,), write.value, spill)

        def total(slot: Node) -> Nodes:
            values = [place.load((slot,)) for place in private]
            for number, place in spilt.items():
                values[number] = builder.op("add", values[number], place.load((slot,)))
            return tuple(values)

        builder.operate(machine.Barrier(), ())
        # A compensated write is much code, and waits for its atomics rather than for its loads.
        each_write(
            self._kernel,
            self._scatter,
            lambda at, xs: route(xs, partial(keep, at, xs)),
            unrolls=not self._compensation,
            share=share,
        )
        builder.operate(machine.Barrier(), ())
        return total

    def _is_chosen(self, at: Nodes) -> Node:
        """By a hash of an element's index, with which no pattern of keys keeps in step."""
        builder, op = self._builder, self._builder.op
        position = builder.ravel(at, self._thread.nodes(self._scatter.shape))
        mixed = op("mul", builder.convert(position, U32), GOLDEN_RATIO)
        mixed = op("mul", op("xor", mixed, op("shr", mixed, 15)), GOLDEN_RATIO)
        return op("eq", op("shr", mixed, 32 - _SPILL_BITS), 0)

    def flush(self, index: Node, values: Nodes) -> None:
        builder = self._builder
        self._bind_for_atomics()
        for number, write in enumerate(self._writes(index, values)):
            changed = builder.op("not", builder.op("eq", write.value, self._neutral[number]))
            builder.when(changed, partial(self._write, number, write))

    def set_aside(self, partials: Partials, index: Node, values: Nodes) -> None:
        group, groups = map(self._kernel.builtin, ("workgroup_id", "num_workgroups"))
        partials.store(self._kernel, self._builder.ravel((index, group), (index, groups)), values)

    def merge(self, partials: Partials, groups: Expression) -> None:
        """A workgroup for each bin."""
        builder, kernel = self._builder, self._kernel
        thread_group, count = (
            thread_group_of(kernel, Monoid.of(kernel, self._fold)),
            kernel.count(groups),
        )

        def one_bin(index: Node, exists: Node) -> None:
            first = builder.op("mul", index, count)
            total = fold_partials(
                kernel, partials, thread_group, first, count, builder.i32(MOST_GROUPS)
            )
            add = partial(self._thread.merge_bin, self._scatter, self._writes(index, total))
            builder.when(thread_group.leads, add)

        each_thread_group(kernel, thread_group, self._count, one_bin)

    def _writes(self, index: Node, values: Nodes) -> list[ir.Write]:
        """Where in a bin each scalar of the element lies is the same for all values."""
        writes = self._scatter.writes(self._scatter.body.results)
        return [
            ir.Write(write.array, (index, *self._thread.nodes(write.indices[1:])), value)
            for write, value in zip(writes, values, strict=True)
        ]

    def _add(
        self,
        number: int,
        place: Place,
        at: Nodes,
        value: Node,
        spill: _Spill | None = None,
    ) -> Added | None:
        """A sum that dwarfs the value would round it off, so it spills into other bins. Without
        those, a sum tells what it lost."""
        tells = bool(self._compensation and summed(self._fold)[number] and not spill)
        builder, memory, address = self._builder, place.memory, place.address(at)
        memory.writable = True
        memory.atomic = memory.element.is_integer
        kind = self._kinds[number]
        if memory.element is value.type:
            is_native = kind is not None
        else:
            is_native = value.type.is_integer and kind not in ("min", "max")

        def take_out(spill: _Spill) -> None:
            """Another thread may have been first. Then what is there goes back."""
            swap = machine.Atomic(memory, "exchange"), (address, self._neutral[number]), [F32]
            (held,) = builder.operate(*swap)
            is_full = spill.is_due(held, value)
            for target, is_its in ((spill.bins, is_full), (place, builder.op("not", is_full))):
                builder.when(is_its, partial(self._add, number, target, at, held))

        if kind and is_native:
            word = reinterpret(builder, value, memory.element)
            (old,) = builder.operate(machine.Atomic(memory, kind), (address, word), [word.type])
            if spill:
                builder.when(spill.is_due(old, value), partial(take_out, spill))
            return Added.of(builder, old, value) if tells else None

        return self._add_by_exchange(number, place, at, value, spill, tells)

    def _add_by_exchange(
        self, number: int, place: Place, at: Nodes, value: Node, spill: _Spill | None, tells: bool
    ) -> Added | None:
        """Takes the bin's value out, and puts the sum back. Whatever another thread has left there
        meanwhile is the next value to add.

        Of all the threads that try a compare-exchange at once only one succeeds, so with many
        threads on one bin that takes quadratic time. Nor does naga read it in SPIR-V.
        """
        builder, memory, address = self._builder, place.memory, place.address(at)
        word = memory.element
        empty = reinterpret(builder, self._neutral[number], word)

        def swap(new: Node) -> Node:
            return builder.operate(machine.Atomic(memory, "exchange"), (address, new), [word])[0]

        def attempt(state: Nodes) -> Nodes:
            old, own = (reinterpret(builder, x, value.type) for x in (swap(empty), state[0]))
            if summed(self._fold)[number]:  # What a thread holds may be the bin's whole sum.
                is_more = builder.op("lt", builder.op("abs", old), builder.op("abs", own))
                old, own = builder.select(is_more, own, old), builder.select(is_more, old, own)
            spills = spill.is_due(old, own) if spill else builder.false
            total = builder.select(spills, own, self._combine(number, old, own))
            left = swap(reinterpret(builder, total, word))
            if spill:
                builder.when(spills, partial(self._add, number, spill.bins, at, old))
            if not tells:
                return (left,)
            added = Added.of(builder, old, own)
            return left, added.total, builder.op("add", state[2], added.lost)

        first = reinterpret(builder, value, word), *[builder.constant(F32, 0)] * (2 * tells)
        _, *added = builder.loop(
            first, lambda state: builder.op("not", builder.op("eq", state[0], empty)), attempt
        )
        return Added(*added) if tells else None

    def _combine(self, number: int, left: Node, right: Node) -> Node:
        def alone(value: Node) -> Nodes:
            return (*self._neutral[:number], value, *self._neutral[number + 1 :])

        return self._thread.combine(self._fold, alone(left), alone(right))[number]


def _word(scalar: Scalar) -> Scalar:
    return scalar if scalar.is_integer else U32
