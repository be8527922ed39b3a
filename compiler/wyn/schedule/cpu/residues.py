"""Kahan summation for a histogram that has far more bins than values.

A frequent bin gets a slot in a hash table, for what its additions round away. That joins its next
term. Without such a bin, the table is never touched.
"""

from __future__ import annotations

from wyn.artifact import plan
from wyn.artifact.expression import Expression, plus, times
from wyn.egraph import ir
from wyn.egraph.ir import Node, Nodes
from wyn.prims.scalars import F32, I32
from wyn.schedule.cpu.thread import CpuThread
from wyn.schedule.cpu.widths import is_cheap
from wyn.schedule.kernel import Kernel
from wyn.schedule.launch import Launcher
from wyn.schedule.residues import add_compensated
from wyn.schedule.sums import (
    FREE_TERMS,
    counter_count,
    counter_of,
    first_slot,
    next_slot,
    summed,
    table_size,
)
from wyn.schedule.thread import Apply


class Residues:
    def __init__(self, launcher: Launcher, scatter: ir.Scatter, when: Expression) -> None:
        """`when` must hold only for a lone chunk."""
        assert scatter.fold
        self._scatter, buffer_map = scatter, launcher.buffer_map
        values = buffer_map.host.bounds.capacity(scatter.shape)
        assert values is not None, "the planner bounds every index space before it is launched"
        self._slots = launcher.variable("slots", times(when, table_size(values)))
        self._counters = launcher.variable("counters", times(when, counter_count(values)))
        self._keys = buffer_map.scratch("keys", I32, None)
        self._counts = buffer_map.scratch("counts", I32, None)
        launcher.steps.append(
            plan.Alloc(self._counts.name, times(plus(self._counters, 1), I32.bytes))
        )
        sums = [number for number, is_sum in enumerate(summed(scatter.fold)) if is_sum]
        self._lost = {number: buffer_map.scratch("rounded", F32, None) for number in sums}
        for buffer in (self._keys, *self._lost.values()):
            launcher.steps.append(plan.Alloc(buffer.name, times(self._slots, F32.bytes)))

    def scatter(self, kernel: Kernel, start: Node, end: Node, usual: Apply) -> None:
        """Runs a chunk. `usual` makes the writes that need no table."""
        builder, op, thread = kernel.builder, kernel.builder.op, kernel.thread
        assert isinstance(thread, CpuThread)
        slots, free = kernel.count(self._slots), builder.i32(-1)
        keys = kernel.at(self._keys, I32, 0, 1)
        lost = {number: kernel.at(buffer, F32, 0, 1) for number, buffer in self._lost.items()}
        counters, counts = kernel.count(self._counters), kernel.at(self._counts, I32, 0, 1)
        is_used, zero = op("lt", builder.i32(0), slots), builder.i32(0)
        # The one after the counters says whether the keys have been cleared.
        cleared = builder.select(is_used, op("add", counters, 1), zero)
        builder.each(cleared, lambda counter: counts.store((counter,), zero))

        def is_frequent(key: Node) -> Nodes:
            count = counts.load(at := (counter_of(builder, key, counters),))
            counts.store(at, op("add", count, 1))
            return (op("le", builder.i32(FREE_TERMS), count),)

        def has_frequent_bins() -> Nodes:
            def note(found: Nodes, counter: Node) -> Nodes:
                is_over = op("lt", builder.i32(FREE_TERMS), counts.load((counter,)))
                counts.store((counter,), zero)
                return (op("or", found[0], is_over),)

            thread.scatter(self._scatter, start, end, lambda _, xs: is_frequent(xs[0].indices[0]))
            return builder.loop((builder.false,), counters, note)

        def clear_keys() -> None:
            builder.each(slots, lambda slot: keys.store((slot,), free))
            counts.store((counters,), builder.i32(1))

        def slot_of(key: Node) -> Nodes:
            def is_anothers(at: Nodes) -> Node:
                owner = keys.load(at)
                return op("not", op("or", op("eq", owner, key), op("eq", owner, free)))

            builder.when(op("eq", counts.load((counters,)), 0), clear_keys)
            start = (first_slot(builder, key, slots),)
            return builder.loop(start, is_anothers, lambda at: (next_slot(builder, at[0], slots),))

        def write(scatter: ir.Scatter, writes: list[ir.Write]) -> None:
            def plainly() -> Nodes:
                usual(scatter, writes)
                return ()

            def compensated() -> Nodes:
                at = slot_of(key)
                is_known = op("eq", keys.load(at), key)
                keys.store(at, key)
                cells = {number: (place, at) for number, place in lost.items()}
                add_compensated(thread, scatter, writes, cells, is_known)
                return ()

            key = writes[0].indices[0]
            (is_due,) = builder.branch(is_used, lambda: is_frequent(key), lambda: (builder.false,))
            builder.branch(is_due, compensated, plainly)

        def run(apply: Apply) -> Nodes:
            thread.scatter(self._scatter, start, end, apply)
            return ()

        if not is_cheap(self._scatter):
            run(write)
            return
        # Counting beside the additions would leave fewer of their cache misses in flight. So cheap
        # keys are counted first, which most often shows that there is no need.
        (is_needed,) = builder.branch(is_used, has_frequent_bins, lambda: (builder.false,))
        builder.branch(is_needed, lambda: run(write), lambda: run(usual))
