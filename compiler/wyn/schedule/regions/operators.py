"""Shares out one row's part of an operator among the threads of a workgroup."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from wyn.egraph import ir
from wyn.egraph.ir import Node, Nodes
from wyn.egraph.walk import arrays_used, reachable
from wyn.prims import machine
from wyn.prims.machine import Memory
from wyn.prims.scalars import BOOL, I32, U32
from wyn.schedule.gpu.thread_group import Monoid, ThreadGroup, thread_group_of, thread_in_group
from wyn.schedule.gpu.threads import stride
from wyn.schedule.kernel import Kernel
from wyn.schedule.nests.nest import Nest
from wyn.schedule.places import Place, reinterpret
from wyn.schedule.regions.needs import Home, homes_of
from wyn.schedule.sums import Whole, accumulate, summed


class Workgroup:
    """All its threads must make each of these calls."""

    def __init__(self, kernel: Kernel, row: Nodes, in_buffers: set[Home]) -> None:
        """Threads meet `in_buffers`, for which a barrier takes longer than for their own memory."""
        self._kernel, self._builder, self._thread = kernel, kernel.builder, kernel.thread
        self._row, self._size = row, kernel.arrangement.workgroup_size
        self._in_buffers = in_buffers
        self._own = kernel.builtin("local_invocation_id")
        self.leads = self._builder.op("eq", self._own, 0)
        self._cell = Memory("agreed", "workgroup", U32, 1)
        self.agreed: set[Node] = set()
        """Values that WGSL can tell to be the same in all threads."""
        self._used: set[Home] = set()
        self._written: set[Home] = set()
        """With `_used`, where some thread may still be at work."""

    def wait(self, homes: set[Home] | None = None) -> None:
        """For the workgroup's memory, and for these buffers or else all."""
        is_whole = bool(self._in_buffers if homes is None else homes & self._in_buffers)
        self._builder.operate(machine.Barrier(orders_storage=is_whole), ())
        left = set() if is_whole else self._in_buffers
        self._used, self._written = self._used & left, self._written & left

    def finish(self) -> None:
        if self._used:
            self.wait(self._used)

    def begin(self, statement: ir.Statement) -> None:
        """Waits only if it could meet an earlier one."""
        read = homes_of(self._kernel.buffer_map, arrays_used(statement))
        written = homes_of(self._kernel.buffer_map, (x for x in statement.results if x.shape))
        if meeting := read & self._written | written & self._used:
            self.wait(meeting)
        self._used |= read | written
        self._written |= written

    def uniform(self, value: Node) -> Node:
        """All threads have the same value, but WGSL wants proof before it steers a barrier."""
        builder, zero = self._builder, self._builder.i32(0)
        if self._kernel.buffer_map.profile.target != "wgsl" or all(
            map(self._is_agreed, reachable([value]))
        ):
            return value
        word = reinterpret(builder, value, U32)
        builder.when(self.leads, lambda: builder.operate(machine.Store(self._cell), (zero, word)))
        (word,) = builder.operate(machine.Load(self._cell, is_uniform=True), (zero,), [U32])
        self.agreed.add(word)
        return reinterpret(builder, word, value.type)

    def _is_agreed(self, node: Node) -> bool:
        source = node.source.operation if isinstance(node.source, ir.Operate) else None
        is_given = node in self.agreed or isinstance(source, machine.LoadMember)
        return is_given or (node.type in (I32, U32, BOOL) and (node.prim or node.value) is not None)

    def each(self, shape: Nodes, visit: Callable[[Nodes], object]) -> None:
        """`shape` starts with the dimensions of the rows."""
        builder, inner = self._builder, shape[len(self._row) :]
        op, end, size = builder.op, builder.product(inner), builder.i32(self._size)

        def at_position(position: Node) -> None:
            position.low = 0  # No row is so long that a step could wrap.
            visit(self._row + builder.unravel(position, inner))

        if len(inner) != 2 or inner[1].value is not None:
            stride(builder, self._own, size, end, at_position)
            return
        # These divisions are the same in all the rounds of a loop.
        down, across = builder.unravel(size, inner)

        def advance(at: Nodes) -> Nodes:
            visit(self._row + at)
            column = op("add", at[1], across)
            carry = reinterpret(builder, op("le", inner[1], column), I32)
            return op("add", op("add", at[0], down), carry), op(
                "sub", column, op("mul", carry, inner[1])
            )

        height = builder.select(op("lt", builder.i32(0), inner[1]), inner[0], builder.i32(0))
        builder.loop(builder.unravel(self._own, inner), lambda at: op("lt", at[0], height), advance)

    def run(self, statement: ir.Statement, *, is_shared_out: bool) -> None:
        """For one that makes arrays. Afterwards all threads have its results."""
        thread, builder = self._thread, self._builder
        cells = {x: self._cell_for(x) for x in statement.results if not x.shape}

        def alone() -> None:
            thread.statement(statement)
            for scalar, cell in cells.items():
                cell.store((), thread.node(scalar))

        self.begin(statement)
        outer, builder.span = builder.span, statement.span or builder.span
        if is_shared_out and isinstance(statement, ir.Scatter):
            write = partial(thread.write, statement, apply=thread.apply_writes)
            self.each(thread.nodes(statement.shape), write)
        elif not isinstance(statement, ir.Sweep):
            builder.when(self.leads, alone)
        elif (nest := Nest.of(statement)).fold:
            self._fold(nest, list(cells.values()))
        else:
            self.each(thread.nodes(statement.shape), partial(thread.element, statement))
        builder.span = outer
        if cells:
            self.wait(set())
            thread.bind(cells, [cell.load() for cell in cells.values()])
            self._used.update(cells)

    def _cell_for(self, scalar: Node) -> Place:
        memory = Memory(scalar.name or "total", "workgroup", U32, max(scalar.type.bytes // 4, 1))
        return Place.dense(self._builder, memory, scalar.type, 0)

    def _fold(self, nest: Nest, cells: list[Place]) -> None:
        """Each line that is folded gets as many threads as there are to spare."""
        assert nest.fold
        builder, op, kernel = self._builder, self._builder.op, self._kernel
        *outer, length = self._thread.nodes(nest.shape[len(self._row) :])
        count, most = builder.product(outer), self._size.bit_length() - 1
        spare = op("sub", builder.i32(most), _log2(kernel, count))
        # A thread takes a few elements to save on the fold, unless each is a loop.
        has_loops = any(isinstance(s, ir.Loop | ir.Sweep) for s in nest.innermost.body.statements)
        levels = op("min", spare, op("sub", _log2(kernel, length), 0 if has_loops else 2))
        levels = self.uniform(op("max", levels, 0))
        group = thread_group_of(kernel, Monoid.of(kernel, nest.fold), levels)
        at_once = op("shr", builder.i32(self._size), levels)

        def deliver(line: Nodes, totals: Nodes) -> None:
            if line:
                nest.deliver(self._thread, line, totals)
            for cell, total in zip(cells, totals, strict=False):
                cell.store((), total)

        def turn(number: Node) -> None:
            own = op("add", op("mul", number, at_once), op("shr", thread_in_group(kernel), levels))
            exists, line = op("lt", own, count), self._row + builder.unravel(own, tuple(outer))
            totals = self._fold_line(nest, group, line, exists, length)
            builder.when(builder.all(exists, group.leads), partial(deliver, line, totals))

        builder.each(self.uniform(builder.spans(count, at_once)) if outer else count, turn)

    def _fold_line(
        self, nest: Nest, group: ThreadGroup, line: Nodes, exists: Node, length: Node
    ) -> Nodes:
        builder, op, sweep, fold = self._builder, self._builder.op, nest.innermost, nest.fold
        assert fold
        if fold.commutes and not sweep.post:
            first, step = group.lane, group.size
            count = builder.spans(op("max", op("sub", length, first), 0), step)
        else:
            each = builder.spans(length, group.size)
            first, step = op("mul", group.lane, each), builder.i32(1)
            count = op("min", op("sub", length, first), each)

        def walk(start: Nodes, *, scans: bool) -> Nodes:
            thread, outer = nest.open(self._thread, line)

            def add(total: Nodes, number: Node, whole: Whole) -> Nodes:
                index = op("add", first, op("mul", number, step))
                if scans:
                    return thread.advance(sweep, outer, total, index, whole)
                values = thread.element(sweep, (*outer, index))
                return thread.combine(fold, total, values[: sweep.width])

            return accumulate(builder, summed(fold), start, count, add)

        neutral = group.neutral
        own = builder.branch(exists, partial(walk, neutral, scans=False), lambda: neutral)
        if not sweep.post:
            return group.reduce(own)
        before, total = group.scan(own)
        builder.when(exists, partial(walk, before, scans=True))
        return total


def _log2(kernel: Kernel, count: Node) -> Node:
    """Rounded up."""
    op = kernel.builder.op
    return op("sub", kernel.builder.i32(32), op("clz", op("sub", op("max", count, 1), 1)))
