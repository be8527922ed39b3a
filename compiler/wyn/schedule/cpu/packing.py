"""Packs an operand of a CPU's tiles: its values for one side of a block and a piece of the loop."""

from __future__ import annotations

from functools import partial

from wyn.egraph.access import reads_in
from wyn.egraph.ir import Node, Nodes
from wyn.egraph.linear import linear
from wyn.schedule.cpu.thread import CpuThread
from wyn.schedule.cpu.transposes import SKEW, Line, copying_width, transpose
from wyn.schedule.nests.blocks import Block
from wyn.schedule.places import Records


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
        self._profile, self._width = block.kernel.buffer_map.profile, copying_width(block)
        self._padded = self._builder.op("mul", self._builder.spans(count, side.tile), side.tile)
        self._pitch = side.block + SKEW
        self._types = [value.type for value in self._operand.values]
        self._values = Records(self._builder, self._types, mapping.steps * self._pitch)

    def load(self, position: Node, step: Node) -> Nodes:
        return self._values.load(self._slot(position, step))

    def load_tile(self, tile: Node, step: Node) -> list[Nodes]:
        """The same in all lanes."""
        op, size = self._builder.op, self._side.tile
        if size % 4 or not (self._profile.simd and self._operand.values):
            return [self.load(op("add", op("mul", tile, size), n), step) for n in range(size)]
        first = op("add", op("mul", step, self._pitch // 4), op("mul", tile, size // 4))
        return [x for n in range(size // 4) for x in self._values.load_vec4(op("add", first, n))]

    def fill(self, first: Node, length: Node) -> None:
        """For `length` rounds from `first`. The last tile is filled up with the last values."""
        if self._operand.runs_along_loop and self._profile.simd and not self._is_near():
            self._transpose(first, length)
        elif not self._operand.is_empty:
            self._copy(first, length)

    def _is_near(self) -> bool:
        """Whether neighbours along the side read a few words apart, as in a strided convolution."""
        index = self._jam.nest.indices[self._side.axes[-1]]
        reads = reads_in(self._operand.statements)
        return any(linear(read.indices[-1]).terms.get(index) in (2, 3, 4) for read in reads)

    def _slot(self, position: Node, step: Node) -> Node:
        return self._builder.op("add", self._builder.op("mul", step, self._pitch), position)

    def _at(self, position: Node) -> Nodes:
        corner = list(self._corner)
        corner[self._number] = self._builder.op("add", corner[self._number], position)
        return self._block.at(*corner)

    def _produce(self, at: Nodes, first: Node, step: Node) -> Nodes:
        counters = self._jam.counters_at(self._thread, self._builder.op("add", first, step))
        return self._jam.produce(self._thread, self._operand, at, counters)

    def _transpose(self, first: Node, length: Node) -> None:
        def line(position: Node) -> Line:
            return partial(self._produce, self._at(position), first)

        def store(position: Node, step: Node, values: Nodes) -> None:
            self._values.store(self._slot(position, step), values)

        transpose(self._block, self._types, self._padded, length, line, store)

    def _copy(self, first: Node, length: Node) -> None:
        builder, op, block, store = self._builder, self._builder.op, self._block, self._values.store

        def run(start: Node, count: Node) -> None:
            def one(step: Node, x: Node) -> None:
                values = self._produce(block.moved(at, self._side, x), first, step)
                store(self._slot(op("add", start, x), step), values)

            at, simd_group = self._at(start), partial(self._thread.simd_group, self._width)
            builder.each(length, lambda step: simd_group(partial(one, step), count))

        def pad(x: Node) -> None:
            last, position = op("sub", self._count, 1), op("add", self._count, x)
            builder.each(length, lambda k: store(self._slot(position, k), self.load(last, k)))

        builder.runs(block.sizes(self._side), self._corner[self._number], self._count, run)
        builder.each(op("sub", self._padded, self._count), pad)
