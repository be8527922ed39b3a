"""`filter` and the passes of `sort`, in chunks: count each chunk's keys, then place its elements.

The first kernel keeps the keys. Computing one again might round otherwise, and the chunks would
then overrun each other.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Final

from wyn.artifact import plan
from wyn.artifact.expression import apply, plus, times
from wyn.egraph import ir
from wyn.egraph.ir import Node, Nodes
from wyn.prims.machine import Memory
from wyn.prims.scalars import I32, U8, U32, U64, Scalar
from wyn.schedule.cpu.chunks import MOST_CHUNKS, Chunks
from wyn.schedule.cpu.simd_thread import BLOCK, pieces
from wyn.schedule.cpu.thread import CpuThread
from wyn.schedule.cpu.widths import NARROWEST, WIDEST
from wyn.schedule.kernel import Kernel
from wyn.schedule.launch import Launcher
from wyn.schedule.places import Place, reinterpret

_WORD: Final = 64
_GATHER_BITS: Final = 0x0102040810204080
"""Times eight bytes that are each 0 or 1, it has them as the bits of its highest byte."""


def launch_split(launcher: Launcher, split: ir.Split) -> None:
    (_Filter if split.count else _Sort)(launcher, split).launch()


class _Split:
    def __init__(self, launcher: Launcher, split: ir.Split, digits: int, keys: Scalar) -> None:
        buffer_map = launcher.buffer_map
        capacity = buffer_map.host.bounds.capacity(split.shape)
        assert capacity is not None
        self._launcher, self._split = launcher, split
        self._digits, self._capacity = digits, capacity
        self._chunks = Chunks(launcher, split, split.shape)
        self._keys = buffer_map.scratch("keys", keys, None)
        self._counts = buffer_map.scratch("counts", I32, MOST_CHUNKS * digits * I32.bytes)

    def _note_keys(self, thread: CpuThread, keys: Place, start: Node, end: Node) -> None:
        builder, split = thread.builder, self._split

        def note(index: Node) -> None:
            (key,) = thread.inline(split.body, (index,), (split.key,))
            keys.store((index,), reinterpret(builder, key, U32))

        thread.across(split, start, end, note)

    def _counts_of(self, kernel: Kernel, chunk: Node) -> Place:
        start = kernel.builder.op("mul", chunk, self._digits)
        return replace(kernel.at(self._counts, I32, 0, 1), offset=start)

    def _put(self, kernel: Kernel, index: Node, position: Node) -> None:
        split = self._split
        values = kernel.thread.inline(split.body, (index,), split.yielded)
        for array, value in zip(split.stored, values, strict=True):
            allocation = kernel.allocation(array)
            assert allocation
            allocation.store((position,), value)


class _Filter(_Split):
    """A key is a bit, so that placing takes a round only for each element that is kept."""

    def __init__(self, launcher: Launcher, split: ir.Split) -> None:
        super().__init__(launcher, split, 1, U64)
        self._slot = launcher.buffer_map.new_slot(I32)

    def launch(self) -> None:
        assert self._split.count
        words = plus(apply("div", self._capacity, _WORD), self._chunks.count)
        self._launcher.steps.append(plan.Alloc(self._keys.name, times(words, U64.bytes)))
        self._chunks.run("count", self._count)
        self._chunks.run(self._split.kind, self._keep)
        self._launcher.buffer_map.slots[self._split.count] = self._slot

    def _each_word(
        self,
        kernel: Kernel,
        chunk: Node,
        start: Node,
        end: Node,
        total: Node,
        step: Callable[[Node, Node, Place], Node],
    ) -> Node:
        """`step` takes the total, the first of a word's elements, and the word. No two chunks
        share a word, wherever they start."""
        builder, words = kernel.builder, kernel.at(self._keys, U64, 0, 1)

        def run(state: Nodes, number: Node) -> Nodes:
            first = builder.op("add", start, builder.op("mul", number, _WORD))
            at = builder.op("add", builder.op("div", first, _WORD), chunk)
            return (step(state[0], first, words.row((at,))),)

        return builder.loop((total,), pieces(builder, start, end, _WORD), run)[0]

    def _count(
        self, kernel: Kernel, thread: CpuThread, chunk: Node, start: Node, end: Node
    ) -> None:
        builder, zero = kernel.builder, kernel.builder.i32(0)
        octets = Place.dense(builder, Memory("keys", "function", U64, BLOCK // 8), U64)

        def pack(origin: Node, kept: Node, first: Node, word: Place) -> Node:
            at = builder.op("shr", builder.op("sub", first, origin), 3)
            bits = builder.constant(U64, 0)
            for n in range(_WORD // 8):
                product = builder.op("mul", octets.load((builder.op("add", at, n),)), _GATHER_BITS)
                byte = builder.op("shr", product, 56)
                bits = builder.op("or", bits, builder.op("shl", byte, 8 * n))
            word.store((), bits)
            return builder.op("add", kept, builder.convert(builder.op("popc", bits), I32))

        def block(kept: Nodes, first: Node, last: Node) -> Nodes:
            keys = replace(octets, stored=U8, by_parts=True, offset=builder.op("sub", zero, first))
            self._note_keys(thread, keys, first, last)
            padding = builder.op("and", builder.op("sub", first, last), _WORD - 1)
            nothing = builder.constant(U32, 0)
            builder.each(padding, lambda k: keys.store((builder.op("add", last, k),), nothing))
            return (self._each_word(kernel, chunk, first, last, kept[0], partial(pack, first)),)

        (kept,) = thread.in_blocks(start, end, (zero,), block)
        self._counts_of(kernel, chunk).store((zero,), kept)

    def _keep(self, kernel: Kernel, thread: CpuThread, chunk: Node, start: Node, end: Node) -> None:
        builder = kernel.builder

        def put_lowest(first: Node, state: Nodes) -> Nodes:
            position, bits = state
            lowest = builder.convert(builder.op("ctz", bits), I32)
            self._put(kernel, builder.op("add", first, lowest), position)
            rest = builder.op("and", bits, builder.op("sub", bits, 1))
            return builder.op("add", position, 1), rest

        def put_all(position: Node, first: Node, word: Place) -> Node:
            position, _ = builder.loop(
                (position, word.load()),
                lambda state: builder.op("not", builder.op("eq", state[1], 0)),
                partial(put_lowest, first),
            )
            thread.mark_brief()
            return position

        def add(total: Nodes, earlier: Node) -> Nodes:
            count = self._counts_of(kernel, earlier).load((builder.i32(0),))
            return (builder.op("add", total[0], count),)

        (before,) = builder.loop((builder.i32(0),), chunk, add)
        after = self._each_word(kernel, chunk, start, end, before, put_all)
        is_last = builder.op("eq", builder.op("add", chunk, 1), kernel.count(self._chunks.count))
        builder.when(is_last, lambda: kernel.slot(self._slot, I32).store((), after))


class _Sort(_Split):
    def __init__(self, launcher: Launcher, split: ir.Split) -> None:
        super().__init__(launcher, split, split.digits, U8)

    def launch(self) -> None:
        self._launcher.steps.append(plan.Alloc(self._keys.name, self._capacity))
        self._chunks.run("count", self._count)
        self._chunks.run(self._split.kind, self._sort)

    def _count(
        self, kernel: Kernel, thread: CpuThread, chunk: Node, start: Node, end: Node
    ) -> None:
        builder, keys = kernel.builder, kernel.at(self._keys, U8, 0, 1)
        own = self._counts_of(kernel, chunk)

        def count(_: Nodes, index: Node, *__: object) -> Nodes:
            _advance(own, builder.convert(keys.load((index,)), I32))
            return ()

        self._note_keys(thread, keys, start, end)
        builder.each(builder.i32(self._digits), lambda digit: own.store((digit,), builder.i32(0)))
        thread.one_by_one(start, end, (), count)

    def _sort(self, kernel: Kernel, thread: CpuThread, chunk: Node, start: Node, end: Node) -> None:
        builder, keys = kernel.builder, kernel.at(self._keys, U8, 0, 1)
        cursors = Place.dense(builder, Memory("cursors", "function", I32, self._digits), I32)

        totals = Place.dense(builder, Memory("totals", "function", I32, self._digits), I32)

        def each_digit(visit: Callable[[Node], object]) -> None:
            width = min(self._digits, WIDEST)
            if width < NARROWEST:
                builder.each(builder.i32(self._digits), visit)
            else:
                thread.simd_group(width, visit, builder.i32(self._digits))

        def add_counts(first: Node, end: Node) -> None:
            def add(counts: Place, at: Node) -> None:
                totals.store((at,), builder.op("add", totals.load((at,)), counts.load((at,))))

            def one(number: Node) -> None:
                each_digit(partial(add, self._counts_of(kernel, builder.op("add", first, number))))

            builder.each(builder.op("sub", end, first), one)

        def begin(below: Nodes, digit: Node) -> Nodes:
            cursors.store((digit,), builder.op("add", below[0], cursors.load((digit,))))
            return (builder.op("add", below[0], totals.load((digit,))),)

        def place(_: Nodes, index: Node, *__: object) -> Nodes:
            self._put(kernel, index, *_advance(cursors, builder.convert(keys.load((index,)), I32)))
            return ()

        each_digit(lambda digit: totals.store((digit,), builder.i32(0)))
        add_counts(builder.i32(0), chunk)
        each_digit(lambda digit: cursors.store((digit,), totals.load((digit,))))
        add_counts(chunk, kernel.count(self._chunks.count))
        builder.loop((builder.i32(0),), builder.i32(self._digits), begin)
        thread.one_by_one(start, end, (), place)


def _advance(cursors: Place, digit: Node) -> Nodes:
    position = cursors.load((digit,))
    cursors.store((digit,), cursors.builder.op("add", position, 1))
    return (position,)
