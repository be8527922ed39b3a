"""Tiles on a GPU. A workgroup takes a block, and each thread keeps a tile of it in registers.

A thread's elements lie a whole row of threads apart, so that loads and stores coalesce at any size
and alignment. Operands are staged in that order too, so a thread fetches its own as vectors.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice, product
from typing import TypeAlias

from wyn.egraph.builder import Builder
from wyn.egraph.ir import Node, Nodes
from wyn.egraph.walk import is_small, size_and_cost, slice_of
from wyn.prims import machine
from wyn.prims.machine import Memory
from wyn.prims.scalars import F32, U32, U64, Scalar
from wyn.schedule.gpu.halos import Patch
from wyn.schedule.gpu.staging import run_staged
from wyn.schedule.gpu.thread_group import Monoid, thread_group_of, thread_in_group
from wyn.schedule.gpu.threads import unrolled
from wyn.schedule.nests.blocks import Block
from wyn.schedule.nests.jam import Operand
from wyn.schedule.nests.windows import Window
from wyn.schedule.places import Place, reinterpret
from wyn.schedule.sums import COMPENSATED_TILE, Lanes, Whole, accumulate, summed

_Round: TypeAlias = Callable[[Nodes, Nodes, Sequence[Nodes]], Nodes]
"""Takes the states of a tile's elements, the counters, and what is staged for each element."""

_INNER_ROUNDS = 16
"""What the loops that stay nested are taken to have, in cutting a sum into blocks."""
_SHORT_EPILOGUE = 24
"""Up to this size it is written out for each element of a tile's row."""


def _words(builder: Builder, value: Node, word: Scalar) -> Nodes:
    if value.type.bits < 64:
        return (reinterpret(builder, value, word),)
    bits = reinterpret(builder, value, U64)
    return builder.convert(bits, U32), builder.convert(builder.op("shr", bits, 32), U32)


def _from_words(builder: Builder, words: Nodes, scalar: Scalar) -> Node:
    if scalar.bits < 64:
        return reinterpret(builder, words[0], scalar)
    low, high = (builder.convert(word, U64) for word in words)
    return reinterpret(builder, builder.op("or", low, builder.op("shl", high, 32)), scalar)


class _Stage:
    """An operand in workgroup memory. A cell is one round of up to four of a thread's elements."""

    def __init__(self, block: Block, side: int, operand: Operand, own: Node) -> None:
        mapping, self._builder = block.mapping, block.kernel.builder
        self._block, self._number, self._operand, self._own = block, side, operand, own
        self._side, self._steps = (mapping.rows, mapping.columns)[side], mapping.steps
        self._types = [value.type for value in operand.values]
        self._word = F32 if set(self._types) == {F32} else U32
        self._run = min(self._side.tile, 4)
        self._vec4s = -(-self._run * sum(max(t.bits // 32, 1) for t in self._types) // 4)
        self._cells = self._side.block // self._run
        # With the spare vec4, threads that store neighbouring rounds use different banks.
        self._pitch = self._cells * self._vec4s + operand.runs_along_loop
        length = 4 * self._pitch * self._steps
        self._memory = Memory("staged", "workgroup", self._word, length, vec4s=True)

    def _tasks(self) -> list[tuple[Node, Node, Node]]:
        """The cells that this thread fills: whether each exists, its round and its number."""
        builder, size = self._builder, self._block.kernel.arrangement.workgroup_size
        op, total, tasks = builder.op, self._cells * self._steps, []
        fastest = self._steps if self._operand.runs_along_loop else self._cells
        for first in range(0, 0 if self._operand.is_empty else total, size):
            slow, fast = op("div", self._own, fastest), op("rem", self._own, fastest)
            slow, fast = op("add", slow, first // fastest), op("add", fast, first % fastest)
            pair = (fast, slow) if self._operand.runs_along_loop else (slow, fast)
            tasks.append((op("lt", self._own, total - first), *pair))
        return tasks

    def fetch(self, corner: Nodes, first: Node, rounds: Node) -> Nodes:
        """This thread's part of the rounds from `first`. A round past the end repeats the last."""
        builder, block, threads = self._builder, self._block, self._side.threads
        jam, op, words = block.mapping.jam, builder.op, list[Node]()
        assert jam
        for _, step, cell in self._tasks():
            number = op("add", first, op("min", step, op("sub", op("sub", rounds, 1), first)))
            counters = jam.counters_at(block.kernel.thread, number)
            start = op("mul", op("div", cell, threads), self._run * threads)
            start = op("add", corner[self._number], op("add", start, op("rem", cell, threads)))
            for lane in range(self._run):
                where = list(corner)
                where[self._number] = op("add", start, lane * threads)
                values = jam.produce(block.kernel.thread, self._operand, block.at(*where), counters)
                words += [word for x in values for word in _words(builder, x, self._word)]
        return tuple(words)

    def put(self, words: Nodes, length: Node) -> None:
        tasks, zero = self._tasks(), self._builder.constant(self._word, 0)

        def store(step: Node, cell: Node, own: Nodes) -> None:
            for vec4 in range(self._vec4s):
                lanes = (*own[4 * vec4 :], zero, zero, zero)[:4]
                address = self._address(step, cell, vec4)
                self._builder.operate(machine.StoreVec4(self._memory), (address, *lanes))

        for number, (exists, step, cell) in enumerate(tasks):
            each = len(words) // len(tasks)
            own = words[number * each : (number + 1) * each]
            self._builder.when(exists, partial(store, step, cell, own))

    def get(self, step: Node, position: Node) -> list[Nodes]:
        """The operand's values for each element of the thread at this position along the side."""
        builder, load, found = self._builder, machine.LoadVec4(self._memory), []
        for first in range(0, self._cells, self._side.threads):
            cell = builder.op("add", position, first)
            addresses = [self._address(step, cell, vec4) for vec4 in range(self._vec4s)]
            words = iter(
                [x for a in addresses for x in builder.operate(load, (a,), [self._word] * 4)]
            )
            for _ in range(self._run):
                parts = [(tuple(islice(words, max(t.bits // 32, 1))), t) for t in self._types]
                found.append(tuple([_from_words(builder, *part) for part in parts]))
        return found

    def _address(self, step: Node, cell: Node, vec4: int) -> Node:
        op = self._builder.op
        return op("add", op("add", op("mul", step, self._pitch), cell), vec4 * self._cells)


def _in_squares(builder: Builder, own: Node, width: int) -> Nodes:
    """A thread's row and column. Each four threads form a square, and each 32 four rows.

    NVIDIA's workgroup memory serves vec4s twice as fast to threads that want them in pairs.
    """
    op = builder.op
    down, across = builder.unravel(op("shr", own, 5), (own, builder.i32(width // 8)))
    y = op("or", op("and", op("shr", own, 1), 1), op("and", op("shr", own, 3), 2))
    x = op("or", op("and", own, 1), op("and", op("shr", own, 1), 6))
    return op("add", op("mul", down, 4), y), op("add", op("mul", across, 8), x)


def _cut(values: Nodes, count: int) -> list[Nodes]:
    each = len(values) // count
    return [values[n * each : (n + 1) * each] for n in range(count)]


def _walk(
    builder: Builder, state: Nodes, items: list[Nodes], step: Callable[[Nodes, Node, Nodes], Nodes]
) -> Nodes:
    """A loop over items in registers, which move up by one in each round. If they were an array,
    a driver would find each by comparing its index with all."""
    start, end = len(state), len(state) + len(items[0])

    def one(now: Nodes, number: Node) -> Nodes:
        return step(now[:start], number, now[start:end]) + now[end:] + now[start:end]

    return builder.loop(sum(items, state), builder.i32(len(items)), one)[:start]


def _visit(builder: Builder, items: list[Nodes], visit: Callable[[Node, Nodes], object]) -> None:
    def step(_: Nodes, number: Node, item: Nodes) -> Nodes:
        visit(number, item)
        return ()

    _walk(builder, (), items, step)


class _Tile:
    def __init__(self, block: Block) -> None:
        assert block.mapping.jam
        self._block, self._kernel, self._builder = block, block.kernel, block.kernel.builder
        self._jam, self._steps = block.mapping.jam, block.mapping.steps
        self._rows, self._columns = block.mapping.rows, block.mapping.columns
        kernel = block.kernel
        is_thread_group = bool(block.mapping.nest.fold)
        own = thread_in_group(kernel) if is_thread_group else kernel.builtin("local_invocation_id")
        self._y, self._x = (self._builder.op(f, own, self._columns.threads) for f in ("div", "rem"))
        if (
            not is_thread_group
            and self._steps
            and self._rows.threads >= 4
            and self._columns.threads >= 8
        ):
            self._y, self._x = _in_squares(self._builder, own, self._columns.threads)
        staged = enumerate(self._jam.operands if self._steps else ())
        self._stages = [_Stage(block, side, operand, own) for side, operand in staged]

    def _row(self, number: Node) -> Node:
        """Without staged operands a thread's rows are neighbours, whose windows overlap."""
        op, rows = self._builder.op, self._rows
        first, step = (self._y, rows.threads) if self._steps else (op("mul", self._y, rows.tile), 1)
        return op("add", op("add", self._block.top, first), op("mul", number, step))

    def _column(self, left: Node, number: Node) -> Node:
        op = self._builder.op
        return op("add", op("add", left, self._x), op("mul", number, self._columns.threads))

    def _run_loop(self, left: Node) -> list[Nodes]:
        """Gives the loop's results for each row of the tile."""
        builder, block, jam = self._builder, self._block, self._jam
        rows = [self._row(builder.i32(n)) for n in range(self._rows.tile)]
        columns = [self._column(left, builder.i32(n)) for n in range(self._columns.tile)]
        lanes = [jam.open(self._kernel.thread, block.at(*at)) for at in product(rows, columns)]

        def one_round(state: Nodes, counters: Nodes, staged: Sequence[Nodes]) -> Nodes:
            given = zip(lanes, _cut(state, len(lanes)), staged, strict=True)
            return tuple([x for lane, old, xs in given for x in jam.step(lane, old, counters, xs)])

        state = tuple([x for lane in lanes for x in jam.initial(lane)])
        sums = summed(jam.fold) * len(lanes) if jam.fold and len(lanes) <= COMPENSATED_TILE else ()
        run = partial(self._staging, left) if self._stages else self._nested
        return _cut(run(state, sums, one_round), self._rows.tile)

    def _nested(self, initial: Nodes, sums: Lanes, one_round: _Round) -> Nodes:
        """The innermost loops stay as they were written, which spares a round its divisions."""
        builder, op, jam, own = self._builder, self._builder.op, self._jam, (self._y, self._x)
        patch = Patch(self._block, jam, own) if isinstance(jam, Window) else None
        counts = [op("max", n, 0) for n in self._kernel.thread.nodes(jam.counts)]
        outer = len(counts) - (len(jam.slides) if isinstance(jam, Window) else len(counts) > 1)
        rows = [op("add", op("mul", self._y, self._rows.tile), n) for n in range(self._rows.tile)]
        columns = [op("add", self._x, n * self._columns.threads) for n in range(self._columns.tile)]

        most = self._kernel.buffer_map.profile.tuning.most_window_code
        is_unrolled = is_small(tuple(counts[outer:]), most // (jam.code * len(rows) * len(columns)))

        def inner(counters: Nodes, state: Nodes, *counter: Node) -> Nodes:
            if len(counters := counters + counter) == len(counts):
                staged = [patch.get(at, counters) if patch else () for at in product(rows, columns)]
                return one_round(state, counters, staged)
            count, step = counts[len(counters)], partial(inner, counters)
            if is_unrolled:
                return unrolled(self._kernel, state, count.high, step)
            return builder.loop(state, count, step)

        def one(state: Nodes, number: Node, _: Whole) -> Nodes:
            counters = builder.unravel(number, tuple(counts[:outer]))
            if patch:
                patch.fill(counters)
            return inner(counters, state)

        if not outer:
            return one(initial, builder.i32(0), tuple)
        terms = 1 if outer == len(counts) else _INNER_ROUNDS
        return accumulate(builder, sums, initial, builder.product(counts[:outer]), one, terms)

    def _staging(self, left: Node, initial: Nodes, sums: Lanes, one_round: _Round) -> Nodes:
        kernel, builder, op, steps = self._kernel, self._builder, self._builder.op, self._steps
        many = min(kernel.buffer_map.profile.tuning.unroll, steps)

        def piece(state: Nodes, first: Node, length: Node) -> Nodes:
            def one(now: Nodes, step: Node) -> Nodes:
                sides = zip(self._stages, (self._y, self._x), strict=True)
                down, across = (stage.get(step, at) for stage, at in sides)
                counters = self._jam.counters_at(kernel.thread, op("add", first, step))
                return one_round(now, counters, [a + b for a in down for b in across])

            def some(before: Nodes, number: Node) -> Nodes:
                start = op("mul", number, many)
                return unrolled(kernel, before, many, lambda now, n: one(now, op("add", start, n)))

            return builder.branch(
                op("eq", length, steps),
                lambda: builder.loop(state, builder.i32(steps // many), some),
                lambda: builder.loop(state, length, one),
            )

        return run_staged(self._block, left, self._stages, initial, sums, piece)

    def map(self) -> None:
        builder, block = self._builder, self._block
        whole, loop = (size_and_cost(x.body)[0] for x in (self._jam.nest.sweep, self._jam.loops[0]))
        is_short = whole - loop <= _SHORT_EPILOGUE

        def finish(y: Node, x: Node, state: Nodes) -> None:
            where = self._row(y), self._column(block.left, x)
            exists = builder.all(*map(builder.within, where, block.extents))
            builder.when(exists, lambda: block.finish(block.at(*where), state))

        def finish_row(y: Node, row: Nodes) -> None:
            states = _cut(row, self._columns.tile)
            if not is_short:
                _visit(builder, states, partial(finish, y))
                return
            for x, state in enumerate(states):
                finish(y, builder.i32(x), state)

        _visit(builder, self._run_loop(block.left), finish_row)

    def fold(self) -> None:
        builder, block, fold = self._builder, self._block, self._block.mapping.nest.fold
        assert fold
        levels = builder.i32(self._columns.threads.bit_length() - 1)
        thread_group = thread_group_of(self._kernel, Monoid.of(self._kernel, fold), levels)
        start, pieces = block.share(block.extents[1], self._columns.block)
        height, width = self._rows.tile, fold.width

        def piece(state: Nodes, number: Node, _: Whole) -> Nodes:
            left = builder.op("add", start, builder.op("mul", number, self._columns.block))
            results, totals = self._run_loop(left), list[Node]()

            def add(y: int, total: Nodes, x: Node, own: Nodes) -> Nodes:
                column = self._column(left, x)
                at = block.at(self._row(builder.i32(y)), column)
                longer = thread_group.combine(total, block.element(at, own))
                exists = builder.within(column, block.extents[1])
                return tuple(map(partial(builder.select, exists), longer, total))

            for y in range(height):
                before, row = state[y * width : (y + 1) * width], _cut(results[y], each)
                totals += _walk(builder, before, row, partial(add, y))
            return tuple(totals)

        sums, each = summed(fold) * height, self._columns.tile
        state = accumulate(builder, sums, thread_group.neutral * height, pieces, piece, each)

        def finish(y: Node, own: Nodes) -> None:
            row, total = self._row(y), thread_group.reduce(own)
            exists = builder.all(thread_group.leads, builder.within(row, block.extents[0]))
            builder.when(exists, lambda: block.finish_row(row, total))

        _visit(builder, _cut(state, height), finish)


def run_tile(block: Block) -> None:
    block.kernel.shares_loads = True
    tile = _Tile(block)
    (tile.fold if block.mapping.nest.fold else tile.map)()


def run_transposing(block: Block) -> None:
    """The block is square. Threads load it down its rows, and store it along them."""
    kernel, mapping, builder = block.kernel, block.mapping, block.kernel.builder
    sweep, side, op = mapping.nest.sweep, mapping.columns.threads, builder.op
    y, x = (op(name, kernel.builtin("local_invocation_id"), side) for name in ("div", "rem"))
    pitch = side + 1  # So that a column lies in different banks.
    staged = {
        read: Place.dense(
            builder, Memory("staged", "workgroup", U32, side * pitch), read.array.type
        )
        for read in mapping.transposed
    }
    needed = slice_of(sweep.body.statements, [read.results[0] for read in staged])
    builder.operate(machine.Barrier(), ())
    for first in range(0, side, mapping.rows.threads):
        inner, column = kernel.thread.scope(sweep.body.depth), op("add", y, first)
        inner.bind(
            sweep.body.params, block.at(op("add", block.top, x), op("add", block.left, column))
        )
        inner.statements(needed)
        for read, place in staged.items():
            place.store((op("add", op("mul", column, pitch), x),), inner.node(read.results[0]))
    builder.operate(machine.Barrier(), ())

    def finish(number: Node) -> None:
        row = op("add", y, op("mul", number, mapping.rows.threads))
        where = op("add", block.top, row), op("add", block.left, x)
        cell = (op("add", op("mul", x, pitch), row),)
        thread = kernel.thread.knowing({read: (at.load(cell),) for read, at in staged.items()})
        exists = builder.all(*map(builder.within, where, block.extents))
        builder.when(exists, lambda: thread.element(sweep, block.at(*where)))

    builder.each(builder.i32(mapping.rows.tile), finish)
