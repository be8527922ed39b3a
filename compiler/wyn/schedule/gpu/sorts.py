"""A pass of `sort`: a split with a bucket for each digit.

Within a tile, only the digits and their origins move at first. The elements follow at the end.
"""

from __future__ import annotations

from functools import partial
from typing import Final

from wyn.artifact.profile import SORTED_RUN, sorting_bytes
from wyn.egraph import ir
from wyn.egraph.ir import Node, Nodes
from wyn.prims import machine
from wyn.prims.machine import Memory
from wyn.prims.scalars import I32
from wyn.schedule.gpu.ranks import TAG_SHIFT, Ranks
from wyn.schedule.gpu.splits import Run, launch_split
from wyn.schedule.gpu.threads import barrier, workgroup_size
from wyn.schedule.gpu.vec4s import suits_vec4s
from wyn.schedule.launch import Launcher
from wyn.schedule.places import Place

_BUCKETS: Final = 256


def launch_sort(launcher: Launcher, split: ir.Split) -> None:
    buffer_map = launcher.buffer_map
    run = SORTED_RUN if suits_vec4s(buffer_map, split) else SORTED_RUN // 4
    widest = max((value.type.bytes for value in split.yielded), default=4)
    each = sorting_bytes(run, widest)
    size = workgroup_size(buffer_map.profile, each, _BUCKETS * I32.bytes, _BUCKETS)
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
        barrier(self._builder)
        # Backwards, so that the cache still holds what the last kernel starts with.
        run.spans.walk((), tile, backwards=True)
        barrier(self._builder)
        for digit in self._digits:
            run.counts.store(run.cell(digit), self._tally.load((digit,)))


class _Sorter(_Tally):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        words = max(value.type.bytes for value in run.split.yielded) // 4
        self._ranks = Ranks(run.kernel, run.sums, run.spans.run, words)
        first, apart = self._ranks.padded(run.spans.own), run.size + run.size // run.spans.run
        self._taken = [self._op("add", first, n * apart) for n in range(run.spans.run)]
        """Where the slots lie that it stores."""

    def place(self) -> None:
        run, add = self._run, partial(self._op, "add")
        starts, _ = self._ranks.before([run.counts.load((digit,)) for digit in self._digits])
        earlier = [run.counts.load(run.cell(digit)) for digit in self._digits]
        (keys,) = run.load(run.spans.first_start(), (run.split.key,))
        run.spans.walk((*map(add, starts, earlier), *keys), self._tile)

    def _tile(self, state: Nodes, start: Node, *_: object) -> Nodes:
        """The state says where the next element of each of this thread's digits goes, and has the
        keys. They are loaded before the last tile's stores, which they would have to wait for."""
        run, op, ranks = self._run, self._op, self._ranks
        cursors, keys = state[: len(self._digits)], state[len(self._digits) :]
        barrier(self._builder)
        self._clear()
        barrier(self._builder)
        self._add(keys)
        tagged = ranks.tags(keys, ranks.places)
        for shift in range(0, run.split.digits.bit_length() - 1, 4):
            ranks.order(ranks.own_tags() if shift else tagged, self._builder.i32(TAG_SHIFT + shift))
        tagged = tuple([ranks.stage.load((at,)) for at in self._taken])
        counts = [self._tally.load((digit,)) for digit in self._digits]
        for digit, cursor, first in zip(
            self._digits, cursors, self._ranks.before(counts)[0], strict=True
        ):
            self._tally.store((digit,), op("sub", cursor, first))
        (keys,) = run.load(run.spans.next_start(start), (run.split.key,))
        self._move(op("sub", start, op("mul", run.spans.own, run.spans.run)), tagged)
        return (*map(partial(op, "add"), cursors, counts), *keys)

    def _move(self, first: Node, tagged: Nodes) -> None:
        """`first` is the tile's first element. The tally now has how far each digit moves."""
        run, op, split = self._run, self._op, self._run.split
        left = op("sub", run.spans.length, first)
        indices = [op("add", first, op("min", slot, op("sub", left, 1))) for slot in run.taken]
        targets: Nodes = ()
        for array, value in zip(split.stored, split.yielded, strict=True):
            column = [run.kernel.thread.inline(split.body, (i,), (value,))[0] for i in indices]
            stage = Place.dense(self._builder, self._ranks.memory, value.type)
            barrier(self._builder)
            for at, element in zip(self._taken, column, strict=True):
                stage.store((at,), element)
            barrier(self._builder)
            shifts = (self._tally.load((op("shr", word, TAG_SHIFT),)) for word in tagged)
            targets = targets or tuple(map(partial(op, "add"), run.taken, shifts))
            moved = tuple([stage.load((self._ranks.origin(word),)) for word in tagged])
            run.store(array, moved, targets, left)
