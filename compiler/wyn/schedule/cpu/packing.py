"""Packs an operand of a CPU's tiles: its values for one side of a block and a piece of the loop."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Final

from wyn.egraph.ir import Node, Nodes
from wyn.schedule.cpu.thread import CpuThread
from wyn.schedule.nests.blocks import Block
from wyn.schedule.places import Records

Store = Callable[[Node, Nodes], None]

SKEW: Final = 16
"""A cache line between the rows of a panel, which would otherwise compete for one set."""


class Panel:
    """It has a row for each round. Vectors read an operand in the direction in which it lies, and
    transpose it if that is the loop's, as a gather is many times slower."""

    def __init__(self, block: Block, number: int, corner: tuple[Node, Node], count: Node) -> None:
        """`number` is 0 for the rows, and 1 for the columns. The block has `count` of them."""
        thread, mapping = block.kernel.thread, block.mapping
        assert mapping.jam and isinstance(thread, CpuThread)
        self._block, self._builder, self._thread = block, block.kernel.builder, thread
        self._jam, self._operand = mapping.jam, mapping.jam.operands[number]
        self._side = side = (mapping.rows, mapping.columns)[number]
        self._number, self._corner, self._count = number, corner, count
        profile = block.kernel.buffer_map.profile
        self._lanes, self._has_vectors = profile.tuning.lanes, profile.simd
        self._padded = self._builder.op("mul", self._builder.spans(count, side.tile), side.tile)
        self._pitch = side.block + SKEW
        self._values = self._records(mapping.steps * self._pitch)

    def load(self, position: Node, step: Node) -> Nodes:
        return self._values.load(self._slot(position, step))

    def load_tile(self, tile: Node, step: Node) -> list[Nodes]:
        """The same in all lanes."""
        op, size = self._builder.op, self._side.tile
        if size % 4 or not (self._has_vectors and self._operand.values):
            return [self.load(op("add", op("mul", tile, size), n), step) for n in range(size)]
        first = op("add", op("mul", step, self._pitch // 4), op("mul", tile, size // 4))
        return [x for n in range(size // 4) for x in self._values.load_vec4(op("add", first, n))]

    def fill(self, first: Node, length: Node) -> None:
        """For `length` rounds from `first`. The last tile is filled up with the last values."""
        if not self._operand.statements and not self._operand.values:
            return
        if self._operand.runs_along_loop and self._has_vectors:
            self._transpose(first, length)
        else:
            self._along_side(first, length)

    def _records(self, length: int) -> Records:
        return Records(self._builder, [value.type for value in self._operand.values], length)

    def _slot(self, position: Node, step: Node) -> Node:
        return self._builder.op("add", self._builder.op("mul", step, self._pitch), position)

    def _store(self, position: Node, step: Node, values: Nodes) -> None:
        self._values.store(self._slot(position, step), values)

    def _at(self, position: Node) -> Nodes:
        corner = list(self._corner)
        corner[self._number] = self._builder.op("add", corner[self._number], position)
        return self._block.at(*corner)

    def _produce(self, at: Nodes, first: Node, step: Node) -> Nodes:
        number = self._builder.op("add", first, step)
        return self._jam.produce(self._thread, self._operand, at, number)

    def _along_loop(self, position: Node, first: Node, length: Node, store: Store) -> None:
        at = self._at(position)
        self._thread.simd_group(
            _width(self._lanes), lambda step: store(step, self._produce(at, first, step)), length
        )

    def _transpose(self, first: Node, length: Node) -> None:
        builder, op, steps = self._builder, self._builder.op, self._block.mapping.steps
        width = self._lanes
        pitch = steps + SKEW
        lines = self._records(width * pitch)

        def group(number: Node) -> None:
            def line(lane: Node) -> None:
                def store(step: Node, values: Nodes) -> None:
                    lines.store(op("add", op("mul", lane, pitch), step), values)

                self._along_loop(op("add", start, lane), first, length, store)

            def four(vec4: Node, lane: Node) -> None:
                found = lines.load_vec4(op("add", op("mul", lane, pitch // 4), vec4))
                for n, values in enumerate(found):
                    self._store(op("add", start, lane), op("add", op("mul", vec4, 4), n), values)

            start = op("mul", number, width)
            builder.each(builder.i32(width), line)
            builder.each(
                builder.spans(length, 4), lambda k: self._thread.simd_group(width, partial(four, k))
            )

        builder.each(builder.spans(self._padded, width), group)

    def _along_side(self, first: Node, length: Node) -> None:
        builder, op, block = self._builder, self._builder.op, self._block

        def run(start: Node, count: Node) -> None:
            def one(step: Node, x: Node) -> None:
                values = self._produce(block.moved(at, self._side, x), first, step)
                self._store(op("add", start, x), step, values)

            at, width = self._at(start), _width(self._lanes)
            builder.each(length, lambda step: self._thread.simd_group(width, partial(one, step), count))

        def pad(x: Node) -> None:
            last, position = op("sub", self._count, 1), op("add", self._count, x)
            builder.each(length, lambda step: self._store(position, step, self.load(last, step)))

        block.runs(self._side, self._corner[self._number], self._count, run)
        builder.each(op("sub", self._padded, self._count), pad)


def _width(lanes: int) -> int:
    return max(lanes, 8)
