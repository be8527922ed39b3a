"""Tiles on a CPU. A chunk is a block, whose loop states stay in the cache between its pieces.

Operands are packed a piece of the loop at a time, each tile's in the order that it reads them, as
in Goto and van de Geijn, "Anatomy of High-Performance Matrix Multiplication" (2008). Without
operands, each round crosses the block in vectors, and so streams through memory.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Final

from wyn.artifact.expression import ceiling_quotient
from wyn.egraph.ir import Node, Nodes
from wyn.prims.scalars import F32, I32, U32
from wyn.schedule.cpu.simd_thread import BLOCK
from wyn.schedule.cpu.thread import CpuThread, Reduction
from wyn.schedule.gpu.threads import bound, stride
from wyn.schedule.kernel import Kernel
from wyn.schedule.launch import Launch, Launcher
from wyn.schedule.nests.blocks import Block
from wyn.schedule.nests.nest import Nest
from wyn.schedule.nests.partials import Parts
from wyn.schedule.places import Records
from wyn.schedule.sums import Blocks, summed

_LIGHT_ROUND: Final = 12


class _Tiles:
    def __init__(self, block: Block, left: Node) -> None:
        thread, mapping = block.kernel.thread, block.mapping
        assert mapping.jam and isinstance(thread, CpuThread)
        self._block, self._builder, self._thread = block, block.kernel.builder, thread
        self._jam, self._steps = mapping.jam, mapping.steps
        self._sides, self._corner = (mapping.rows, mapping.columns), (block.top, left)
        op, builder = self._builder.op, self._builder
        self.height, self.width = (
            op("min", op("sub", extent, start), side.block)
            for extent, start, side in zip(block.extents, self._corner, self._sides, strict=True)
        )
        self._tiles = [
            *map(builder.spans, (self.height, self.width), [x.tile for x in self._sides])
        ]
        self._types = [result.type for result in self._jam.loops[0].results]
        sums = summed(self._jam.fold) if self._jam.fold else (False,) * len(self._types)
        self._sums, cells = Blocks(builder, sums), mapping.rows.block * mapping.columns.block
        self._states = Records(builder, self._types + [F32] * sum(sums), cells)

    def at(self, y: Node, x: Node) -> Nodes:
        return self._block.at(*map(partial(self._builder.op, "add"), self._corner, (y, x)))

    def _cell(self, y: Node, x: Node) -> Node:
        return self._builder.ravel((y, x), (y, self._builder.i32(self._sides[1].block)))

    def state(self, y: Node, x: Node) -> Nodes:
        return self._sums.total(self._states.load(self._cell(y, x)))

    def along(self, count: Node, visit: Callable[[Node], object]) -> None:
        self._thread.simd_group(max(self._sides[1].tile, 4), visit, count)

    def run_loop(self) -> None:
        builder, op, jam = self._builder, self._builder.op, self._jam
        is_packed = any(operand.statements for operand in jam.operands)
        down, across = (op("mul", n, x.tile) for n, x in zip(self._tiles, self._sides, strict=True))

        def start(y: Node, x: Node) -> None:
            initial = jam.initial(jam.open(self._thread, self.at(y, x)))
            self._states.store(self._cell(y, x), self._sums.start(initial))

        def piece(number: Node) -> None:
            first = op("add", begin, op("mul", number, self._steps))
            length = op("min", op("sub", rounds, first), self._steps)
            (self._packed if is_packed else self._streamed)(first, length)

        builder.each(down, lambda y: self.along(across, partial(start, y)))
        rounds, begin, pieces = self._block.rounds(self._steps)
        builder.each(pieces, piece)

    def _resume(self, y: Node, x: Node) -> Nodes:
        return self._states.load(self._cell(y, x))[: len(self._types)]

    def _suspend(self, y: Node, x: Node, state: Nodes) -> None:
        cell = self._cell(y, x)
        self._states.store(cell, self._sums.run(self._states.load(cell), lambda *_: state))

    def _pack(self, number: int, first: Node, length: Node) -> Records:
        builder, op, zero = self._builder, self._builder.op, self._builder.i32(0)
        side, operand = self._sides[number], self._jam.operands[number]
        packed = Records(builder, [x.type for x in operand.values], side.block * self._steps)

        def fill(tile: Node, lane: Node) -> None:
            position = op("add", op("mul", tile, side.tile), lane)
            at = self.at(*((zero, position) if number else (position, zero)))

            def one(step: Node) -> None:
                values = self._jam.produce(self._thread, operand, at, op("add", first, step))
                packed.store(self._slot(number, tile, step, lane), values)

            builder.each(length, one)

        def each_tile(tile: Node) -> None:
            if side.tile >= 4:
                self._thread.simd_group(side.tile, partial(fill, tile))
            else:
                builder.each(builder.i32(side.tile), partial(fill, tile))

        builder.each(self._tiles[number], each_tile)
        return packed

    def _slot(self, number: int, tile: Node, step: Node, lane: Node) -> Node:
        op, each = self._builder.op, self._sides[number].tile
        return op(
            "add", op("add", op("mul", tile, self._steps * each), op("mul", step, each)), lane
        )

    def _packed(self, first: Node, length: Node) -> None:
        builder, op, jam, width = self._builder, self._builder.op, self._jam, len(self._types)
        down, across = (self._pack(number, first, length) for number in (0, 1))
        height, types = self._sides[0].tile, {value.type for value in jam.operands[0].values}
        numbers, has_vectors = (
            [*map(builder.i32, range(height))],
            self._block.kernel.buffer_map.profile.simd,
        )
        by_vec4s = has_vectors and height == 4 and bool(types) and types <= {F32, I32, U32}

        def tile(column: Node, row: Node, lane: Node) -> None:
            x = op("add", op("mul", column, self._sides[1].tile), lane)
            ys = [op("add", op("mul", row, height), n) for n in range(height)]
            lanes = [jam.open(self._thread, self.at(y, x)) for y in ys]

            def one(state: Nodes, step: Node) -> list[Node]:
                shared, new = across.load(self._slot(1, column, step, lane)), list[Node]()
                if by_vec4s:
                    values = down.load_vec4(op("add", op("mul", row, self._steps), step))
                else:
                    values = [down.load(self._slot(0, row, step, n)) for n in numbers]
                for n, own in enumerate(lanes):
                    staged = values[n] + shared
                    old = state[n * width : (n + 1) * width]
                    new += jam.step(own, old, op("add", first, step), staged)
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
                state = jam.step(lane, state, builder.op("add", start, number))
            own.store(x, state)

        def passes(rounds: int, start: Node, count: Node) -> None:
            def one(number: Node) -> None:
                at = builder.op("add", start, builder.op("mul", number, rounds))
                self.along(self.width, partial(advance, rounds, at))

            builder.each(count, one)

        self.along(self.width, lambda x: own.store(x, self._resume(y, x)))
        # Several rounds to a pass keep as many rows on their way from memory.
        tuning = self._block.kernel.buffer_map.profile.tuning
        rounds = tuning.unroll if jam.code <= _LIGHT_ROUND else 1
        whole, rest = builder.op("div", length, rounds), builder.op("rem", length, rounds)
        passes(rounds, first, whole)
        passes(1, builder.op("add", first, builder.op("sub", length, rest)), rest)
        self.along(self.width, lambda x: self._suspend(y, x, own.load(x)))


def run_tile(block: Block) -> None:
    block.kernel.shares_loads = True
    if block.mapping.nest.fold:
        _fold(block)
        return
    tiles = _Tiles(block, block.left)
    tiles.run_loop()

    def row(y: Node) -> None:
        tiles.along(tiles.width, lambda x: block.finish(tiles.at(y, x), tiles.state(y, x)))

    block.kernel.builder.each(tiles.height, row)


def _fold(block: Block) -> None:
    builder, thread, mapping = block.kernel.builder, block.kernel.thread, block.mapping
    fold, op = mapping.nest.fold, builder.op
    assert fold and isinstance(thread, CpuThread)
    neutral, combine = thread.nodes(fold.neutral), partial(thread.combine, fold)
    sums = Blocks(builder, summed(fold))
    totals = Records(builder, [x.type for x in sums.start(neutral)], mapping.rows.block)
    height = op("min", op("sub", block.extents[0], block.top), mapping.rows.block)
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
