"""The folds of the parts of a long row, on their way from one kernel to the next."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from wyn.artifact.expression import Expression, plus, times
from wyn.egraph import ir
from wyn.egraph.ir import Node, Nodes
from wyn.schedule.buffer_map import BufferMap
from wyn.schedule.kernel import Kernel
from wyn.schedule.places import Place
from wyn.schedule.sums import Whole, accumulate, summed
from wyn.support.records import dataclass


class Partials:
    """A buffer with room for so many of a fold's elements."""

    def __init__(self, buffer_map: BufferMap, fold: ir.Fold, capacity: Expression) -> None:
        self.fold, self._cell = fold, max(node.type.bytes for node in fold.neutral)
        self._buffer = buffer_map.workspace(times(capacity, fold.width * self._cell))

    def _places(self, kernel: Kernel) -> list[Place]:
        return [
            replace(
                kernel.at(self._buffer, unit.type, number * self._cell, 1),
                strides=(kernel.builder.i32(self.fold.width * self._cell // unit.type.bytes),),
            )
            for number, unit in enumerate(self.fold.neutral)
        ]

    def load(self, kernel: Kernel, index: Node, guard: Node | None = None) -> Nodes:
        return tuple([place.load((index,), guard) for place in self._places(kernel)])

    def store(self, kernel: Kernel, index: Node, values: Nodes) -> None:
        for place, value in zip(self._places(kernel), values, strict=True):
            place.store((index,), value)


@dataclass(frozen=True)
class Totals:
    """The folds of chunks, which wait for the one thread that goes on with their fold."""

    sweep: ir.Sweep
    partials: Partials
    count: Expression
    workgroup_size: int = 1

    def before(self, kernel: Kernel, chunk: Node) -> Nodes:
        assert self.sweep.fold
        fold, thread = self.sweep.fold, kernel.thread

        def add(total: Nodes, number: Node, _: Whole) -> Nodes:
            return thread.combine(fold, total, self.partials.load(kernel, number))

        return accumulate(kernel.builder, summed(fold), thread.nodes(fold.neutral), chunk, add)

    def totals(self, kernel: Kernel) -> Nodes:
        if self.sweep.post:
            return self.partials.load(kernel, kernel.count(plus(self.count, -1)))
        return self.before(kernel, kernel.count(self.count))


@dataclass(frozen=True, slots=True)
class Parts:
    """Into how many each row's fold is cut. One alone needs no join."""

    count: Expression = 1
    partials: Partials | None = None

    def publish(
        self, kernel: Kernel, row: Node, part: Node, totals: Nodes, deliver: Callable[[], object]
    ) -> None:
        builder, count = kernel.builder, kernel.count(self.count, "parts")
        is_cut = builder.op("lt", builder.i32(1), count)
        if partials := self.partials:
            index = builder.ravel((row, part), (row, count))
            builder.when(is_cut, lambda: partials.store(kernel, index, totals))
        builder.when(builder.op("not", is_cut), deliver)
