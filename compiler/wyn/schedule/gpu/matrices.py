"""Sums of products of `f16`, by cooperative matrices, which NVIDIA calls tensor cores.

A workgroup takes a block, and each subgroup keeps a tile of it as a grid of matrices. Operands are
staged as they lie in their buffers, so that eight elements move as one vec4.
"""

from __future__ import annotations

from functools import partial
from itertools import product
from typing import Final

from wyn.artifact.expression import Expression, all_of, apply
from wyn.egraph import ir
from wyn.egraph.ir import Node, Nodes
from wyn.egraph.walk import has_own_effect, nested
from wyn.prims import machine
from wyn.prims.machine import Memory
from wyn.prims.scalars import F16, F32, U32, matrix_of
from wyn.schedule.buffer_map import BufferMap
from wyn.schedule.gpu.staging import run_staged
from wyn.schedule.gpu.vec4s import use_vec4s
from wyn.schedule.nests.blocks import Block
from wyn.schedule.nests.jam import Operand
from wyn.schedule.nests.mapping import Mapping
from wyn.schedule.places import Vec4Stores, fills_vec4s, reinterpret

_RUN: Final = 8
"""The elements in a vec4."""


def _lines(mapping: Mapping, number: int) -> tuple[int, int]:
    """How many an operand has, and the vec4s of each. One more follows each line, so
    that a column lies in different banks."""
    assert mapping.jam
    elements = (mapping.rows, mapping.columns)[number].block
    if mapping.jam.operands[number].runs_along_loop:
        return elements, mapping.steps // _RUN
    return mapping.steps, elements // _RUN


def _operand_vec4s(mapping: Mapping, number: int) -> int:
    lines, cells = _lines(mapping, number)
    return lines * (cells + 1)


def matrix_vec4s(mapping: Mapping, side: int) -> int:
    """The workgroup memory: for the operands, and then for a row of each subgroup's matrices."""
    staged = _operand_vec4s(mapping, 0) + _operand_vec4s(mapping, 1)
    return max(staged, mapping.rows.threads * side * (mapping.columns.block // 4 + 1))


def alignment(buffer_map: BufferMap, mapping: Mapping) -> Expression:
    """The condition under which both operands can be loaded as whole vec4s."""
    jam, sizes = mapping.jam, list[Node]()
    assert jam
    for side, operand in zip((mapping.rows, mapping.columns), jam.operands, strict=True):
        read = operand.values[0].args[0].source
        axes = [jam.nest.indices[axis] for axis in side.axes]
        index, *more = jam.counters if operand.runs_along_loop else axes
        if more or not isinstance(read, ir.Read) or read.guard.value is None:
            return 0
        *leading, last = read.indices
        is_plain = last is index and all(index not in jam.accesses.indices(x) for x in leading)
        field = buffer_map.fields.get(read.array)
        is_packed = field and field.offset == 0 and field.strides[-1] == F16.bytes
        if not (is_plain and is_packed) or any(map(has_own_effect, nested(operand.statements))):
            return 0
        sizes += read.array.shape[-1], *filter(None, [index.extent])
    known = [
        x for size in dict.fromkeys(sizes) if (x := buffer_map.host.expression(size)) is not None
    ]
    whole = [apply("eq", apply("and", size, _RUN - 1), 0) for size in known]
    return all_of(*whole) if len(known) == len(set(sizes)) else 0


class _Stage:
    def __init__(self, block: Block, number: int, memory: Memory) -> None:
        mapping, self._builder = block.mapping, block.kernel.builder
        assert mapping.jam
        self._block, self._jam, self._number, self._memory = block, mapping.jam, number, memory
        whole, self._side = mapping.jam.operands[number], (mapping.rows, mapping.columns)[number]
        self._bits = Operand([whole.values[0].args[0]], whole.statements)
        self._along_loop = whole.runs_along_loop
        self._lines, self._cells = _lines(mapping, number)
        self._start = number * _operand_vec4s(mapping, 0)

    def _tasks(self) -> list[tuple[Node, Node]]:
        """The line and the cell of each vec4 that this thread fills. Spare threads repeat one."""
        kernel, op = self._block.kernel, self._builder.op
        own, size = kernel.builtin("local_invocation_id"), kernel.arrangement.workgroup_size
        line, cell = (
            op("rem", op("div", own, self._cells), self._lines),
            op("rem", own, self._cells),
        )
        return [(op("add", line, n), cell) for n in range(0, self._lines, size // self._cells)]

    def _address(self, line: Node, cell: Node) -> Node:
        op = self._builder.op
        first = op("add", cell, self._start)
        return op("add", first, op("mul", line, self._cells + 1))

    def _corners(self) -> list[tuple[Node, Node]]:
        """The element of the block, and the round of the piece, with which each task starts."""
        starts = [(line, self._builder.op("mul", cell, _RUN)) for line, cell in self._tasks()]
        return [(x, y) if self._along_loop else (y, x) for x, y in starts]

    def fetch(self, corner: Nodes, first: Node, rounds: Node) -> Nodes:
        """What is past an edge repeats what is before it. No branch makes a load wait."""
        op, words = self._builder.op, list[Node]()
        for element, step in self._corners():
            element, step = op("add", corner[self._number], element), op("add", first, step)
            if self._block.mapping.is_aligned:
                words += self._load(corner, element, op("min", step, op("sub", rounds, 1)))
                continue
            halves = list[Node]()
            for n in range(_RUN):
                x, k = (
                    (element, op("add", step, n))
                    if self._along_loop
                    else (op("add", element, n), step)
                )
                halves += self._produce(self._bits, corner, x, op("min", k, op("sub", rounds, 1)))
            pairs = zip(halves[::2], halves[1::2], strict=True)
            words += [op("or", op("and", low, 0xFFFF), op("shl", high, 16)) for low, high in pairs]
        return tuple(words)

    def _produce(self, operand: Operand, corner: Nodes, element: Node, step: Node) -> Nodes:
        where = (corner[0], element) if self._number else (element, corner[1])
        thread, at = self._block.kernel.thread, self._block.at(*where)
        return self._jam.produce(thread, operand, at, self._jam.counters_at(thread, step))

    def _load(self, corner: Nodes, element: Node, step: Node) -> Nodes:
        """The vec4 that holds an element."""
        read = self._bits.values[0].source
        assert isinstance(read, ir.Read)
        place = self._block.kernel.thread.place(read.array)
        indices = Operand([*read.indices], [s for s in self._bits.statements if s is not read])
        vec4 = self._builder.op(
            "shr", place.address(self._produce(indices, corner, element, step)), 3
        )
        place.memory.vec4s = True
        return self._builder.operate(machine.LoadVec4(place.memory), (vec4,), [U32] * 4)

    def put(self, words: Nodes, length: Node) -> None:
        """The rounds past the end become zero."""
        builder, op = self._builder, self._builder.op
        is_split = self._along_loop and not self._block.mapping.is_aligned

        def masked(word: Node, step: Node, number: int) -> Node:
            low, high = (
                op("lt", op("add", step, n * is_split), length)
                for n in (2 * number, 2 * number + 1)
            )
            kept = builder.select(high, word, op("and", word, 0xFFFF)) if is_split else word
            return builder.select(low, kept, builder.constant(U32, 0))

        def store(*, is_whole: bool) -> Nodes:
            for n, (task, (_, step)) in enumerate(zip(self._tasks(), self._corners(), strict=True)):
                own = words[4 * n : 4 * n + 4]
                lanes = own if is_whole else [masked(x, step, k) for k, x in enumerate(own)]
                builder.operate(machine.StoreVec4(self._memory), (self._address(*task), *lanes))
            return ()

        sides = [partial(store, is_whole=x) for x in (True, False)]
        builder.branch(op("eq", length, self._block.mapping.steps), *sides)

    def get(self, step: int, group: Node, side: int) -> list[Node]:
        """The matrices of one subgroup, for the rounds from `step`."""
        builder, op, found = self._builder, self._builder.op, list[Node]()
        by_columns = self._along_loop == bool(self._number)
        matrix = matrix_of(side, "right" if self._number else "left", by_columns)
        load = machine.LoadMatrix(self._memory, self._cells + 1)
        for first in range(0, self._side.tile, side):
            element = op("add", op("mul", group, self._side.tile), first)
            line, start = (element, builder.i32(step))[:: 1 if self._along_loop else -1]
            address = self._address(line, op("div", start, _RUN))
            found += builder.operate(load, (address,), [matrix])
        return found


class _Product:
    def __init__(self, block: Block) -> None:
        kernel, mapping = block.kernel, block.mapping
        self._block, self._kernel, self._builder = block, kernel, kernel.builder
        self._rows, self._columns = mapping.rows, mapping.columns
        self._side = kernel.buffer_map.profile.matrix_side
        self._sum = matrix_of(self._side, "sum")
        length = 4 * matrix_vec4s(mapping, self._side)
        self._memory = Memory("staged", "workgroup", U32, length, vec4s=True)
        self._stages = [_Stage(block, number, self._memory) for number in (0, 1)]
        # Narrower subgroups are more than there are tiles. The others then repeat the work.
        groups = self._builder.i32(self._rows.threads), self._builder.i32(self._columns.threads)
        own = self._builder.op("rem", kernel.builtin("subgroup_id"), self._builder.product(groups))
        self._at = self._builder.unravel(own, groups)
        self._pitch = self._columns.block // 4 + 1

    def run(self) -> None:
        builder, block = self._builder, self._block
        down, across = (side.tile // self._side for side in (self._rows, self._columns))
        zeros = builder.operate(machine.ZeroMatrix(), (), [self._sum]) * (down * across)
        sums = run_staged(block, block.left, self._stages, zeros, (), self._multiply)

        def band(number: Node) -> None:
            builder.operate(machine.Barrier(), ())
            for row in range(down):
                store = partial(self._store, sums[row * across : (row + 1) * across])
                builder.when(builder.op("eq", number, row), store)
            builder.operate(machine.Barrier(), ())
            size = self._kernel.arrangement.workgroup_size
            turns = self._rows.threads * self._side * (self._pitch - 1) // size
            builder.each(builder.i32(turns), partial(self._finish, number))

        builder.each(builder.i32(down), band)

    def _multiply(self, sums: Nodes, first: Node, length: Node) -> Nodes:
        multiply = partial(self._builder.operate, machine.MultiplyMatrices(), types=[self._sum])
        for step in range(0, self._block.mapping.steps, self._side):
            sides = zip(self._stages, self._at, strict=True)
            pairs = product(*[stage.get(step, at, self._side) for stage, at in sides])
            sums = tuple([multiply((*pair, old))[0] for pair, old in zip(pairs, sums, strict=True)])
        return sums

    def _store(self, matrices: Nodes) -> None:
        op, (y, x) = self._builder.op, self._at
        corner = op(
            "add", op("mul", y, self._side * self._pitch), op("mul", x, self._columns.tile // 4)
        )
        for number, matrix in enumerate(matrices):
            address = op("add", corner, number * self._side // 4)
            self._builder.operate(machine.StoreMatrix(self._memory, self._pitch), (address, matrix))

    def _finish(self, band: Node, turn: Node) -> None:
        """Four neighbours in the band of each subgroup's tile that is in workgroup memory."""
        builder, op, block, kernel = self._builder, self._builder.op, self._block, self._kernel
        own = op("mul", turn, kernel.arrangement.workgroup_size)
        own = op("add", own, kernel.builtin("local_invocation_id"))
        line, cell = op("div", own, self._pitch - 1), op("rem", own, self._pitch - 1)
        y = op(
            "add",
            op("mul", op("div", line, self._side), self._rows.tile),
            op("mul", band, self._side),
        )
        y = op("add", block.top, op("add", y, op("rem", line, self._side)))
        x = op("add", block.left, op("mul", cell, 4))
        address = op("add", op("mul", line, self._pitch), cell)
        words = builder.operate(machine.LoadVec4(self._memory), (address,), [U32] * 4)
        values = tuple([reinterpret(builder, word, F32) for word in words])

        jam = block.mapping.jam
        assert jam

        def singly() -> Nodes:
            def one(rest: Nodes, lane: Node) -> Nodes:
                at = op("add", x, lane)
                exists = builder.within(at, block.extents[1])
                jam.open(kernel.thread, block.at(y, at))  # For the checks that no round repeats.
                builder.when(exists, lambda: block.finish(block.at(y, at), rest[:1]))
                return rest[1:] + rest[:1]

            builder.loop(values, builder.i32(4), one)
            return ()

        def together() -> Nodes:
            stores, (*outer, last) = Vec4Stores(builder), block.at(y, x)
            for lane, value in enumerate(values):
                at = *outer, op("add", op("and", last, -4), lane)
                jam.open(kernel.thread, at)
                jam.after(kernel.thread, (value,)).element(block.mapping.nest.sweep, at, stores.add)
            stores.flush()
            return ()

        is_last = self._columns.axes[-1] == len(block.shape) - 1
        is_one_part = op("le", kernel.count(block.parts.count, "parts"), 1)
        is_whole = builder.all(fills_vec4s(builder, block.shape[-1]), is_one_part)
        exists = builder.all(*map(builder.within, (y, x), block.extents))
        builder.when(
            exists, lambda: builder.branch(is_whole if is_last else builder.false, together, singly)
        )


def run_matrices(block: Block) -> None:
    use_vec4s(block.kernel, block.mapping.nest.sweep)
    _Product(block).run()
