"""Stages a window's patch in workgroup memory, so that each of its values is found only once."""

from __future__ import annotations

from functools import partial
from itertools import product

from wyn.egraph.ir import Node, Nodes
from wyn.prims import machine
from wyn.schedule.gpu.threads import stride
from wyn.schedule.nests.blocks import Block
from wyn.schedule.nests.windows import Slide, Window
from wyn.schedule.places import Records

_AT_ONCE = 4
"""How many values a thread loads before it stores any."""


class Patch:
    """Positions in it are pairs, of a row and a column."""

    def __init__(self, block: Block, window: Window, own: Nodes) -> None:
        """`own` is this thread's position among the workgroup's."""
        mapping, builder = block.mapping, block.kernel.builder
        self._block, self._window, self._builder, self._own = block, window, builder, own
        self._sides = mapping.rows, mapping.columns
        self._slides = [window.along(side.axes) for side in self._sides]
        self._counts = block.kernel.thread.nodes(window.counts)
        height, self._pitch = (window.reach(x.axes, x.block, mapping.halo) for x in self._sides)
        types = [value.type for value in window.operands[0].values]
        self._values = Records(builder, types, height * self._pitch, "workgroup")

    def _beyond(self, slide: Slide | None) -> Node:
        """How many rounds it has after the first."""
        builder = self._builder
        return builder.op("sub", self._counts[slide.loop], 1) if slide else builder.i32(0)

    def _shift(self, slide: Slide, counter: Node) -> Node:
        """From a counter to how far the window has moved on, or back."""
        return counter if slide.sign > 0 else self._builder.op("sub", self._beyond(slide), counter)

    def _cell(self, y: Node, x: Node) -> Node:
        return self._builder.op("add", self._builder.op("mul", y, self._pitch), x)

    def get(self, position: Nodes, counters: Nodes) -> Nodes:
        """For the element at a position in the block."""
        op, moved = self._builder.op, []
        for at, slide in zip(position, self._slides, strict=True):
            far = op("mul", self._shift(slide, counters[slide.loop]), slide.unit) if slide else 0
            moved.append(op("add", at, far))
        return self._values.load(self._cell(*moved))

    def fill(self, outer: Nodes) -> None:
        """For one round of the loops that do not slide, which have these counters."""
        builder, op, sides = self._builder, self._builder.op, self._sides
        ends = [
            op("add", op("mul", self._beyond(slide), slide.unit if slide else 1), side.block)
            for side, slide in zip(sides, self._slides, strict=True)
        ]
        batches = [min(side.tile, _AT_ONCE) for side in sides]

        def batch(*firsts: Node) -> None:
            along = [
                [op("min", op("add", first, n * side.threads), op("sub", end, 1)) for n in range(k)]
                for first, side, end, k in zip(firsts, sides, ends, batches, strict=True)
            ]
            found = {at: self._produce(at, outer) for at in product(*along)}
            for at, values in found.items():
                self._values.store(self._cell(*at), values)

        down, across = (
            partial(stride, builder, own, builder.i32(side.threads * k), end)
            for own, side, k, end in zip(self._own, sides, batches, ends, strict=True)
        )
        builder.operate(machine.Barrier(), ())
        across(lambda x: down(lambda y: batch(y, x)))
        builder.operate(machine.Barrier(), ())

    def _produce(self, position: Nodes, outer: Nodes) -> Nodes:
        """By way of an element and a round that exist, as guards and checks count on that."""
        block, op = self._block, self._builder.op
        counters, where = dict(enumerate(outer)), []
        sides = zip(
            position, self._sides, self._slides, (block.top, block.left), block.extents, strict=True
        )
        for at, side, slide, start, extent in sides:
            if slide:
                count = op("min", op("sub", extent, start), side.block)
                over = op("max", op("add", op("sub", at, count), slide.unit), 0)
                distance = op("min", op("div", over, slide.unit), self._beyond(slide))
                counters[slide.loop] = self._shift(slide, distance)
                at = op("sub", at, op("mul", distance, slide.unit))
            where.append(op("add", start, at))
        window, ordered = self._window, tuple([counters[number] for number in sorted(counters)])
        return window.produce(block.kernel.thread, window.operands[0], block.at(*where), ordered)
