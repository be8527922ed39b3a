"""Tiles on a CPU. A chunk is a block, whose loop states stay in the cache between its pieces.

Operands are packed a piece of the loop at a time, as in Goto and van de Geijn, "Anatomy of
High-Performance Matrix Multiplication" (2008). Without operands, each round crosses the block in
vectors, and so streams through memory.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Final

from wyn.artifact.expression import ceiling_quotient
from wyn.egraph.ir import Node, Nodes
from wyn.prims.scalars import F32
from wyn.schedule.cpu.packing import Panel
from wyn.schedule.cpu.simd_thread import BLOCK
from wyn.schedule.cpu.thread import CpuThread, Reduction
from wyn.schedule.cpu.transposes import SKEW, copying_width
from wyn.schedule.gpu.threads import bound, stride
from wyn.schedule.kernel import Kernel
from wyn.schedule.launch import Launch, Launcher
from wyn.schedule.nests.blocks import Block
from wyn.schedule.nests.nest import Nest
from wyn.schedule.nests.partials import Parts
from wyn.schedule.places import Records
from wyn.schedule.sums import Blocks, summed

_LIGHT_ROUND: Final = 12
_PLAIN_PIECES: Final = 16
"""The sums of so many pieces are added plainly."""


class _Tiles:
    def __init__(self, block: Block, left: Node) -> None:
        thread, mapping = block.kernel.thread, block.mapping
        assert mapping.jam and isinstance(thread, CpuThread)
        self._block, self._builder, self._thread = block, block.kernel.builder, thread
        self._jam, self._steps = mapping.jam, mapping.steps
        self._sides, self._corner = (mapping.rows, mapping.columns), (block.top, left)
        builder, (self.height, self.width) = self._builder, block.filled(left)
        self._tiles = [
            *map(builder.spans, (self.height, self.width), [x.tile for x in self._sides])
        ]
        self._types = [result.type for result in self._jam.loops[0].results]
        self._sums = summed(self._jam.fold) if self._jam.fold else (False,) * len(self._types)
        self._pitch = mapping.columns.block + SKEW
        self._states = Records(builder, self._types, mapping.rows.block * self._pitch)

    def at(self, y: Node, x: Node) -> Nodes:
        return self._block.at(*map(partial(self._builder.op, "add"), self._corner, (y, x)))

    def _cell(self, y: Node, x: Node) -> Node:
        return self._builder.op("add", self._builder.op("mul", y, self._pitch), x)

    def state(self, y: Node, x: Node) -> Nodes:
        return self._states.load(self._cell(y, x))

    def along(self, y: Node, visit: Callable[[Nodes, Node], object]) -> None:
        """Goes along a row. `visit` takes the nest's indices, and the position in the block."""
        block, side = self._block, self._sides[1]

        def run(start: Node, count: Node) -> None:
            def one(x: Node) -> None:
                visit(block.moved(at, side, x), self._builder.op("add", start, x))

            at = self.at(y, start)
            self._thread.simd_group(copying_width(block), one, count)

        self._builder.runs(block.sizes(side), self._corner[1], self.width, run)

    def _each_cell(self, visit: Callable[[Node, Node], object]) -> None:
        """Of whole tiles."""
        builder, (rows, columns) = self._builder, self._sides

        def row(y: Node) -> None:
            def tile(column: Node, lane: Node) -> None:
                visit(y, builder.op("add", builder.op("mul", column, columns.tile), lane))

            simd_group = partial(self._thread.simd_group, columns.tile)
            builder.each(self._tiles[1], lambda column: simd_group(partial(tile, column)))

        builder.each(builder.op("mul", self._tiles[0], rows.tile), row)

    def run_loop(self) -> None:
        builder, op, jam = self._builder, self._builder.op, self._jam
        is_packed = not all(operand.is_empty for operand in jam.operands)

        def start(y: Node, x: Node) -> None:
            self._states.store(self._cell(y, x), jam.initial(jam.open(self._thread, self.at(y, x))))

        def piece(number: Node) -> None:
            first = op("add", begin, op("mul", number, self._steps))
            length = op("min", op("sub", rounds, first), self._steps)
            (self._packed if is_packed else self._streamed)(first, length)
            if any(self._sums):
                self._compensate(number, pieces)

        self._each_cell(start)
        rounds, begin, pieces = self._block.rounds(self._steps)
        builder.each(pieces, piece)

    def _compensate(self, number: Node, pieces: Node) -> None:
        """Now and then a long loop's sums move to a base, and leave what that rounds away."""
        builder, op = self._builder, self._builder.op
        blocks, zero = Blocks(builder, self._sums), builder.constant(F32, 0)
        bases = Records(builder, [F32] * sum(self._sums), self._sides[0].block * self._pitch)
        done = op("add", number, 1)
        is_first, is_last = op("eq", done, _PLAIN_PIECES), op("eq", done, pieces)

        def move(y: Node, x: Node) -> None:
            cell, own = self._cell(y, x), self.state(y, x)
            state = own + tuple([builder.select(is_first, zero, v) for v in bases.load(cell)])
            moved = blocks.run(state, lambda same, _: same)
            bases.store(cell, moved[len(own) :])
            rest = map(partial(builder.select, is_last), blocks.total(state), moved)
            self._states.store(cell, rest)

        is_due = op("or", is_last, op("eq", op("rem", done, _PLAIN_PIECES), 0))
        is_long = op("lt", builder.i32(_PLAIN_PIECES), pieces)
        builder.when(builder.all(is_long, is_due), lambda: self._each_cell(move))

    def _resume(self, y: Node, x: Node) -> Nodes:
        """Each piece of a sum starts from zero."""
        zero, pairs = self._builder.constant(F32, 0), zip(self._sums, self.state(y, x), strict=True)
        return tuple([zero if is_sum else value for is_sum, value in pairs])

    def _suspend(self, y: Node, x: Node, state: Nodes) -> None:
        add, each = partial(self._builder.op, "add"), (self._sums, self.state(y, x), state)
        merged = [add(old, new) if is_sum else new for is_sum, old, new in zip(*each, strict=True)]
        self._states.store(self._cell(y, x), merged)

    def _packed(self, first: Node, length: Node) -> None:
        builder, op, jam, width = self._builder, self._builder.op, self._jam, len(self._types)
        down, across = (
            Panel(self._block, number, self._corner, count)
            for number, count in enumerate((self.height, self.width))
        )
        down.fill(first, length)
        across.fill(first, length)
        height = self._sides[0].tile

        def tile(column: Node, row: Node, lane: Node) -> None:
            x = op("add", op("mul", column, self._sides[1].tile), lane)
            ys = [op("add", op("mul", row, height), n) for n in range(height)]
            lanes = [jam.open(self._thread, self.at(y, x)) for y in ys]

            def one(state: Nodes, step: Node) -> list[Node]:
                shared, new = across.load(x, step), list[Node]()
                values = down.load_tile(row, step)
                counters = jam.counters_at(self._thread, op("add", first, step))
                for n, own in enumerate(lanes):
                    old = state[n * width : (n + 1) * width]
                    new += jam.step(own, old, counters, values[n] + shared)
                return new

            state = builder.loop(tuple([v for y in ys for v in self._resume(y, x)]), length, one)
            for n, y in enumerate(ys):
                self._suspend(y, x, state[n * width : (n + 1) * width])

        def each_row(column: Node) -> None:
            simd_group = partial(self._thread.simd_group, self._sides[1].tile)
            builder.each(self._tiles[0], lambda row: simd_group(partial(tile, column, row)))

        builder.each(self._tiles[1], each_row)

    def _streamed(self, first: Node, length: Node) -> None:
        builder, jam, y = self._builder, self._jam, self._builder.i32(0)
        own = Records(builder, self._types, self._sides[1].block)

        def advance(rounds: int, start: Node, x: Node) -> None:
            lane, state = jam.open(self._thread, self.at(y, x)), own.load(x)
            for number in range(rounds):
                counters = jam.counters_at(lane, builder.op("add", start, number))
                state = jam.step(lane, state, counters)
            own.store(x, state)

        def passes(rounds: int, start: Node, count: Node) -> None:
            def one(number: Node) -> None:
                at = builder.op("add", start, builder.op("mul", number, rounds))
                along(partial(advance, rounds, at))

            builder.each(count, one)

        along = partial(self._thread.simd_group, self._sides[1].tile, count=self.width)
        along(lambda x: own.store(x, self._resume(y, x)))
        # Several rounds to a pass keep as many rows on their way from memory.
        tuning = self._block.kernel.buffer_map.profile.tuning
        rounds = tuning.unroll if jam.code <= _LIGHT_ROUND else 1
        whole, rest = builder.op("div", length, rounds), builder.op("rem", length, rounds)
        passes(rounds, first, whole)
        passes(1, builder.op("add", first, builder.op("sub", length, rest)), rest)
        along(lambda x: self._suspend(y, x, own.load(x)))


def run_tile(block: Block) -> None:
    block.kernel.shares_loads = True
    if block.mapping.nest.fold:
        _fold(block)
        return
    tiles = _Tiles(block, block.left)
    tiles.run_loop()

    def row(y: Node) -> None:
        tiles.along(y, lambda at, x: block.finish(at, tiles.state(y, x)))

    block.kernel.builder.each(tiles.height, row)


def _fold(block: Block) -> None:
    builder, thread, mapping = block.kernel.builder, block.kernel.thread, block.mapping
    fold, op = mapping.nest.fold, builder.op
    assert fold and isinstance(thread, CpuThread)
    neutral, combine = thread.nodes(fold.neutral), partial(thread.combine, fold)
    sums = Blocks(builder, summed(fold))
    totals = Records(builder, [x.type for x in sums.start(neutral)], mapping.rows.block)
    height, _ = block.filled(block.left)
    start, pieces = block.share(block.extents[1], mapping.columns.block)

    def piece(number: Node) -> None:
        tiles = _Tiles(block, op("add", start, op("mul", number, mapping.columns.block)))
        tiles.run_loop()

        def row(y: Node) -> None:
            def element(x: Node) -> Nodes:
                return block.element(tiles.at(y, x), tiles.state(y, x))

            reduction = Reduction(element, combine, neutral, summed(fold), True, True, 1)
            total = thread.total(reduction, builder.i32(0), tiles.width, mapping.columns.tile)
            totals.store(y, sums.run(totals.load(y), lambda own, _: combine(own, total)))

        builder.each(height, row)

    def finish(y: Node) -> None:
        block.finish_row(op("add", block.top, y), sums.total(totals.load(y)))

    builder.each(height, lambda y: totals.store(y, sums.start(neutral)))
    builder.each(pieces, piece)
    builder.each(height, finish)


def launch_join(launcher: Launcher, nest: Nest, parts: Parts) -> None:
    def code(kernel: Kernel) -> None:
        builder, thread, partials = kernel.builder, kernel.thread, parts.partials
        assert partials and isinstance(thread, CpuThread)
        fold, shape, count = partials.fold, thread.nodes(nest.shape[:-1]), kernel.count(parts.count)

        def row(number: Node) -> None:
            def add(total: Nodes, index: Node, *_: object) -> Nodes:
                return thread.combine(fold, total, partials.load(kernel, index))

            first, neutral = builder.op("mul", number, count), thread.nodes(fold.neutral)
            total = thread.one_by_one(
                first, builder.op("add", first, count), neutral, add, summed(fold)
            )
            nest.deliver(thread, builder.unravel(number, shape), total)

        first = builder.op("mul", kernel.builtin("workgroup_id"), BLOCK)
        end = builder.op("min", builder.op("add", first, BLOCK), builder.product(shape))
        stride(builder, first, builder.i32(1), end, row)

    grid = ceiling_quotient(bound(launcher, nest.shape[:-1]), BLOCK), 1, 1
    launcher.run(Launch("join", [nest.sweep], grid, finishes=True), code)
