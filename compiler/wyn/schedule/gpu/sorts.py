"""A pass of `sort`: a split with a bucket for each digit.

A tile is ordered by four bits of the digit at a time, as in Merrill and Grimshaw's radix sort. Each
thread counts its own keys, so that one scan of all the counters gives every key its slot. Only the
digits and their origins move meanwhile, and the elements follow at the end.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from typing import Final

from wyn.egraph import ir
from wyn.egraph.ir import Node, Nodes
from wyn.prims import machine
from wyn.prims.machine import Memory
from wyn.prims.scalars import I32, U32
from wyn.schedule.gpu.splits import Run, launch_split
from wyn.schedule.gpu.threads import workgroup_size
from wyn.schedule.gpu.vec4s import suits_vec4s
from wyn.schedule.launch import Launcher
from wyn.schedule.places import Place

_BUCKETS: Final = 256
_RUN = 16
_THREADS = 256
_WORDS: Final = 8
"""Of a thread's counters. Word `d` has those of `d` and of `d + 8`, in 16 bits each."""


def launch_sort(launcher: Launcher, split: ir.Split) -> None:
    buffer_map = launcher.buffer_map
    run = _RUN if suits_vec4s(buffer_map, split) else _RUN // 4
    widest = max((value.type.bytes for value in split.yielded), default=4)
    each = (run + 1) * widest + (_WORDS + 2) * I32.bytes
    size = workgroup_size(buffer_map.profile, each, _BUCKETS * I32.bytes, _THREADS)
    kernels = (lambda x: _Tally(x).count(), lambda x: _Sorter(x).place())
    launch_split(launcher, split, kernels, size=size, run=run, buckets=_BUCKETS)


class _Tally:
    """How many keys have each digit. A thread looks after some neighbouring digits."""

    def __init__(self, run: Run) -> None:
        self._run, self._builder, self._op = run, run.builder, run.builder.op
        self._memory = Memory("tally", "workgroup", I32, _BUCKETS, atomic=True)
        self._tally, share = Place.dense(run.builder, self._memory, I32), _BUCKETS // run.size
        self._digits = [
            self._op("add", self._op("mul", run.spans.own, share), n) for n in range(share)
        ]

    def _barrier(self) -> None:
        self._builder.operate(machine.Barrier(), ())

    def _clear(self) -> None:
        for digit in self._digits:
            self._tally.store((digit,), self._builder.i32(0))

    def _add(self, keys: Nodes) -> None:
        for key in keys:
            self._builder.operate(
                machine.Atomic(self._memory, "add"), (key, self._builder.i32(1)), [I32]
            )

    def count(self) -> None:
        run = self._run

        def tile(_: Nodes, start: Node, *__: object) -> Nodes:
            self._add(*run.load(start, (run.split.key,)))
            return ()

        self._clear()
        self._barrier()
        # Backwards, so that the cache still holds what the last kernel starts with.
        run.spans.walk((), tile, backwards=True)
        self._barrier()
        for digit in self._digits:
            run.counts.store(run.cell(digit), self._tally.load((digit,)))


class _Sorter(_Tally):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        words = max(value.type.bytes for value in run.split.yielded) // 4
        self._stage = Memory("stage", "workgroup", U32, run.size * (run.spans.run + 1) * words)
        counters = Memory("counters", "workgroup", I32, run.size * (_WORDS + 1))
        self._counters = Place.dense(run.builder, counters, I32)
        first = self._op("mul", run.spans.own, run.spans.run + 1)
        self._own = [self._op("add", first, n) for n in range(run.spans.run)]
        """Where this thread's run lies in the stage."""
        first, apart = self._padded(run.spans.own), run.size + run.size // run.spans.run
        self._taken = [self._op("add", first, n * apart) for n in range(run.spans.run)]
        """Where the slots lie that it stores."""

    def place(self) -> None:
        run, add = self._run, partial(self._op, "add")
        starts, _ = self._before([run.counts.load((digit,)) for digit in self._digits])
        earlier = [run.counts.load(run.cell(digit)) for digit in self._digits]
        (keys,) = run.load(run.spans.first_start(), (run.split.key,))
        run.spans.walk((*map(add, starts, earlier), *keys), self._tile)

    def _tile(self, state: Nodes, start: Node, *_: object) -> Nodes:
        """The state says where the next element of each of this thread's digits goes, and has the
        keys. They are loaded before the last tile's stores, which they would have to wait for."""
        run, op = self._run, self._op
        cursors, keys = state[: len(self._digits)], state[len(self._digits) :]
        self._barrier()
        self._clear()
        self._barrier()
        self._add(keys)
        tagged = [op("or", op("shl", key, 16), at) for key, at in zip(keys, self._own, strict=True)]
        stage = Place.dense(self._builder, self._stage, I32)
        for shift in range(16, 16 + run.split.digits.bit_length() - 1, 4):
            if shift > 16:
                tagged = [stage.load((at,)) for at in self._own]
            for slot, word in zip(self._slots(tagged, shift), tagged, strict=True):
                stage.store((self._padded(slot),), word)
            self._barrier()
        tagged = [stage.load((at,)) for at in self._taken]
        counts = [self._tally.load((digit,)) for digit in self._digits]
        for digit, cursor, first in zip(
            self._digits, cursors, self._before(counts)[0], strict=True
        ):
            self._tally.store((digit,), op("sub", cursor, first))
        (keys,) = run.load(run.spans.next_start(start), (run.split.key,))
        self._move(op("sub", start, op("mul", run.spans.own, run.spans.run)), tagged)
        return (*map(partial(op, "add"), cursors, counts), *keys)

    def _padded(self, slot: Node) -> Node:
        """A gap follows each run, so that the threads' runs start in different banks."""
        return self._op("add", slot, self._op("shr", slot, self._run.spans.run.bit_length() - 1))

    def _before(self, counts: Sequence[Node]) -> tuple[list[Node], Node]:
        """For each of this thread's counts the sum of all earlier ones, and then the total."""
        add = partial(self._op, "add")
        *own, all_own = accumulate(counts, add, initial=self._builder.i32(0))
        (before,), (total,) = self._run.sums.scan((all_own,))
        return [add(before, each) for each in own], total

    def _slots(self, tagged: list[Node], shift: int) -> list[Node]:
        """Where each goes in the order of four of its bits."""
        builder, op, counters, own = self._builder, self._op, self._counters, self._run.spans.own
        pitch, column = self._run.size * (_WORDS + 1) // _WORDS, op("add", own, op("shr", own, 3))
        for word in range(_WORDS):
            counters.store((op("add", column, word * pitch),), builder.i32(0))
        ranked = []
        for each in tagged:
            cell = (op("add", column, op("mul", op("and", op("shr", each, shift), 7), pitch)),)
            half, earlier = op("and", op("shr", each, shift - 1), 16), counters.load(cell)
            counters.store(cell, op("add", earlier, op("shl", builder.i32(1), half)))
            ranked.append((cell, half, earlier))
        self._barrier()
        raked = [(op("add", op("mul", own, _WORDS + 1), word),) for word in range(_WORDS)]
        firsts, total = self._before([counters.load(cell) for cell in raked])
        for cell, first in zip(raked, firsts, strict=True):
            counters.store(cell, op("add", first, op("shl", total, 16)))
        self._barrier()
        return [
            op("and", op("shr", op("add", counters.load(cell), earlier), half), 0xFFFF)
            for cell, half, earlier in ranked
        ]

    def _move(self, first: Node, tagged: list[Node]) -> None:
        """`first` is the tile's first element. The tally now has how far each digit moves."""
        run, op, split = self._run, self._op, self._run.split
        left = op("sub", run.spans.length, first)
        indices = [op("add", first, op("min", slot, op("sub", left, 1))) for slot in run.taken]
        targets: Nodes = ()
        for array, value in zip(split.stored, split.yielded, strict=True):
            column = [run.kernel.thread.inline(split.body, (i,), (value,))[0] for i in indices]
            stage = Place.dense(self._builder, self._stage, value.type)
            self._barrier()
            for at, element in zip(self._taken, column, strict=True):
                stage.store((at,), element)
            self._barrier()
            shifts = (self._tally.load((op("shr", word, 16),)) for word in tagged)
            targets = targets or tuple(map(partial(op, "add"), run.taken, shifts))
            moved = tuple([stage.load((op("and", word, 0xFFFF),)) for word in tagged])
            run.store(array, moved, targets, left)
