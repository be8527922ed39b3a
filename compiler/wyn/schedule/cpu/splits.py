"""`filter` and the passes of `sort`, in chunks: count each chunk's keys, then place its elements.

The first kernel keeps the keys, a byte each. Computing one again might round otherwise, and the
chunks would then overrun each other.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from wyn.artifact import plan
from wyn.egraph import ir
from wyn.egraph.ir import Node, Nodes
from wyn.prims.machine import Memory
from wyn.prims.scalars import I32, U8, U32
from wyn.schedule.cpu.chunks import MOST_CHUNKS, Chunks
from wyn.schedule.cpu.thread import CpuThread, Reduction
from wyn.schedule.cpu.widths import WIDEST
from wyn.schedule.kernel import Kernel
from wyn.schedule.launch import Launcher
from wyn.schedule.places import Place, reinterpret


def launch_split(launcher: Launcher, split: ir.Split) -> None:
    _Split(launcher, split).launch()


class _Split:
    def __init__(self, launcher: Launcher, split: ir.Split) -> None:
        estate = launcher.estate
        self._launcher, self._split = launcher, split
        self._digits = 1 if split.count else ir.DIGITS
        self._chunks = Chunks(launcher, split, split.shape)
        self._keys = estate.scratch("keys", U8, None)
        self._counts = estate.scratch("counts", I32, MOST_CHUNKS * self._digits * I32.bytes)
        self._slot = estate.new_slot(I32) if split.count else 0

    def launch(self) -> None:
        estate, split = self._launcher.estate, self._split
        capacity = estate.host.bounds.capacity(split.shape)
        assert capacity is not None
        self._launcher.steps.append(plan.Alloc(self._keys.name, capacity))
        self._chunks.run("count", self._count)
        self._chunks.run(split.kind, self._keep if split.count else self._sort)
        if split.count:
            estate.slots[split.count] = self._slot

    def _count(
        self, kernel: Kernel, thread: CpuThread, chunk: Node, start: Node, end: Node
    ) -> None:
        builder, split, keys = kernel.builder, self._split, kernel.at(self._keys, U8, 0, 1)
        own = self._counts_of(kernel, chunk)

        def note(index: Node) -> None:
            (key,) = thread.inline(split.body, (index,), (split.key,))
            keys.store((index,), reinterpret(builder, key, U32))

        def key_at(index: Node) -> Node:
            return builder.convert(keys.load((index,)), I32)

        thread.across(split, start, end, note)
        if split.count:
            zero, add = builder.i32(0), partial(builder.op, "add")
            summing = Reduction(lambda i: (key_at(i),), lambda x, y: (add(*x, *y),), (zero,))
            (kept,) = thread.total(summing, start, end, WIDEST)
            own.store((zero,), kept)
            return
        builder.each(builder.i32(ir.DIGITS), lambda digit: own.store((digit,), builder.i32(0)))
        thread.one_by_one(start, end, (), lambda _, index: _advance(own, key_at(index))[:0])

    def _keep(self, kernel: Kernel, thread: CpuThread, chunk: Node, start: Node, _: Node) -> None:
        """A dropped element is overwritten by the next, which saves a branch. So the chunk ends
        with the last that it keeps."""
        builder, zero = kernel.builder, kernel.builder.i32(0)
        first = self._sum(kernel, chunk, zero)
        limit = builder.op("add", first, self._counts_of(kernel, chunk).load((zero,)))
        is_last = builder.op("eq", builder.op("add", chunk, 1), kernel.count(self._chunks.count))
        builder.when(is_last, lambda: kernel.slot(self._slot, I32).store((), limit))

        def step(state: Nodes) -> Nodes:
            index, position = state
            self._put(kernel, index, position)
            kept = builder.convert(kernel.at(self._keys, U8, 0, 1).load((index,)), I32)
            return builder.op("add", index, 1), builder.op("add", position, kept)

        builder.loop((start, first), lambda state: builder.op("lt", state[1], limit), step)
        thread.mark_brief()

    def _sort(self, kernel: Kernel, thread: CpuThread, chunk: Node, start: Node, end: Node) -> None:
        builder, keys = kernel.builder, kernel.at(self._keys, U8, 0, 1)
        cursors = Place.dense(builder, Memory("cursors", "function", I32, ir.DIGITS), I32)

        def begin(below: Nodes, digit: Node) -> Nodes:
            cursors.store((digit,), builder.op("add", below[0], self._sum(kernel, chunk, digit)))
            everywhere = self._sum(kernel, kernel.count(self._chunks.count), digit)
            return (builder.op("add", below[0], everywhere),)

        def place(_: Nodes, index: Node) -> Nodes:
            self._put(kernel, index, *_advance(cursors, builder.convert(keys.load((index,)), I32)))
            return ()

        builder.loop((builder.i32(0),), builder.i32(ir.DIGITS), begin)
        thread.one_by_one(start, end, (), place)

    def _counts_of(self, kernel: Kernel, chunk: Node) -> Place:
        start = kernel.builder.op("mul", chunk, self._digits)
        return replace(kernel.at(self._counts, I32, 0, 1), offset=start)

    def _sum(self, kernel: Kernel, chunks: Node, digit: Node) -> Node:
        """Of a digit's counts in the first chunks."""

        def add(total: Nodes, chunk: Node) -> Nodes:
            count = self._counts_of(kernel, chunk).load((digit,))
            return (kernel.builder.op("add", total[0], count),)

        return kernel.builder.loop((kernel.builder.i32(0),), chunks, add)[0]

    def _put(self, kernel: Kernel, index: Node, position: Node) -> None:
        split = self._split
        values = kernel.thread.inline(split.body, (index,), split.yielded)
        for array, value in zip(split.stored, values, strict=True):
            home = kernel.home(array)
            assert home
            home.store((position,), value)


def _advance(cursors: Place, digit: Node) -> Nodes:
    position = cursors.load((digit,))
    cursors.store((digit,), cursors.builder.op("add", position, 1))
    return (position,)
