"""Orders a tile in workgroup memory by four bits at a time, as Merrill and Grimshaw do.

Each thread counts its own keys, so that one scan of all the counters gives every key its slot. What
moves is a *tag*: up to 16 bits of the key, above the place in the stage where it began.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from typing import Final

from wyn.artifact.profile import COUNTERS
from wyn.egraph.ir import Node, Nodes
from wyn.prims.machine import Memory
from wyn.prims.scalars import I32, U32
from wyn.schedule.gpu.thread_group import ThreadGroup, thread_in_group
from wyn.schedule.gpu.threads import barrier
from wyn.schedule.kernel import Kernel
from wyn.schedule.places import Place

TAG_SHIFT: Final = 16


class Ranks:
    def __init__(self, kernel: Kernel, sums: ThreadGroup, run: int, words: int = 1) -> None:
        """Each thread has a run of the tile. A slot of the stage has so many words."""
        builder, own, size = (
            kernel.builder,
            thread_in_group(kernel),
            kernel.arrangement.workgroup_size,
        )
        self._builder, self._op, self._sums = builder, builder.op, sums
        self._own, self._size, self._run = own, size, run
        self.memory: Final = Memory("stage", "workgroup", U32, size * (run + 1) * words)
        self.stage: Final = Place.dense(builder, self.memory, I32)
        counters = Memory("counters", "workgroup", I32, size * (COUNTERS + 1))
        self._counters = Place.dense(builder, counters, I32)
        first = builder.op("mul", own, run + 1)
        self.places: Final = [builder.op("add", first, n) for n in range(run)]
        """Where this thread's run lies in the stage."""

    def padded(self, slot: Node) -> Node:
        """A gap follows each run, so that the threads' runs start in different banks."""
        return self._op("add", slot, self._op("shr", slot, self._run.bit_length() - 1))

    def tags(self, keys: Sequence[Node], origins: Sequence[Node]) -> Nodes:
        pairs = zip(keys, origins, strict=True)
        return tuple([self._op("or", self._op("shl", key, TAG_SHIFT), at) for key, at in pairs])

    def origin(self, tag: Node) -> Node:
        return self._op("and", tag, (1 << TAG_SHIFT) - 1)

    def own_tags(self) -> Nodes:
        return tuple([self.stage.load((at,)) for at in self.places])

    def order(self, tags: Sequence[Node], shift: Node) -> None:
        """Puts them in the stage, in the order of the four bits from `shift`."""
        for slot, tag in zip(self._slots(tags, shift), tags, strict=True):
            self.stage.store((self.padded(slot),), tag)
        barrier(self._builder)

    def before(self, counts: Sequence[Node]) -> tuple[list[Node], Node]:
        """For each of this thread's counts the sum of all earlier ones, and then the total."""
        add = partial(self._op, "add")
        *own, all_own = accumulate(counts, add, initial=self._builder.i32(0))
        (before,), (total,) = self._sums.scan((all_own,))
        return [add(before, each) for each in own], total

    def _slots(self, tags: Sequence[Node], shift: Node) -> list[Node]:
        builder, op, counters, own = self._builder, self._op, self._counters, self._own
        pitch, column = self._size * (COUNTERS + 1) // COUNTERS, op("add", own, op("shr", own, 3))
        for word in range(COUNTERS):
            counters.store((op("add", column, word * pitch),), builder.i32(0))
        ranked = []
        for each in tags:
            cell = (op("add", column, op("mul", op("and", op("shr", each, shift), 7), pitch)),)
            half = op("and", op("shr", each, op("sub", shift, 1)), 16)
            earlier = counters.load(cell)
            counters.store(cell, op("add", earlier, op("shl", builder.i32(1), half)))
            ranked.append((cell, half, earlier))
        barrier(self._builder)
        raked = [(op("add", op("mul", own, COUNTERS + 1), word),) for word in range(COUNTERS)]
        firsts, total = self.before([counters.load(cell) for cell in raked])
        for cell, first in zip(raked, firsts, strict=True):
            counters.store(cell, op("add", first, op("shl", total, 16)))
        barrier(self._builder)
        return [
            op("and", op("shr", op("add", counters.load(cell), earlier), half), 0xFFFF)
            for cell, half, earlier in ranked
        ]
