"""Keeps what the atomic additions of a histogram round away, and adds it back at the end."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from wyn.artifact.expression import (
    Expression,
    all_of,
    apply,
    ceiling_quotient,
    plus,
    times,
    variables_of,
)
from wyn.artifact.plan import Alloc
from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.ir import Node, Nodes
from wyn.egraph.kahan import BLOCK, rounded_away
from wyn.prims import machine
from wyn.prims.scalars import BOOL, F32, I32, Scalar
from wyn.schedule.bindings import Buffer
from wyn.schedule.buffer_map import BufferMap
from wyn.schedule.gpu.threads import across_grid, bound, extents, workgroup_size
from wyn.schedule.kernel import Kernel
from wyn.schedule.launch import Launch, Launcher
from wyn.schedule.places import Place, reinterpret
from wyn.schedule.sums import (
    BINS_PER_TERM,
    FREE_TERMS,
    counter_count,
    counter_of,
    first_slot,
    next_slot,
    summed,
    table_size,
)


class Added(NamedTuple):
    """What an atomic addition made, and what it rounded away."""

    total: Node
    lost: Node

    @staticmethod
    def of(builder: Builder, x: Node, y: Node) -> Added:
        op = builder.op
        is_less = op("lt", op("abs", x), op("abs", y))
        larger, smaller = builder.select(is_less, y, x), builder.select(is_less, x, y)
        total = op("add", larger, smaller)  # In this form, drivers are kept from regrouping.
        return Added(total, rounded_away(builder, larger, smaller, total))


_Add = Callable[[Place, Nodes, Node], Added]
_FREE = -1
_OF_A_TERM, _OF_A_TOTAL = 2.0**-18, 2.0**-45
"""The parts of each that one term may lose. Each comes to under 4e-6 of a sum of 2^26 terms."""


def lacks_compare_exchange(buffer_map: BufferMap) -> bool:
    """SPIR-V that draws goes through naga, which reads none."""
    return buffer_map.shared.draws and buffer_map.profile.target == "spirv"


class Compensation:
    """A second float for each that is summed. With far more bins than values, making those would
    be most of the work. The floats are then the slots of a hash table, which a bin claims when it
    first loses something."""

    def __init__(self, launcher: Launcher, scatter: ir.Scatter, when: Expression) -> None:
        assert scatter.fold
        self._launcher, self._scatter = launcher, scatter
        pairs = zip(scatter.targets, summed(scatter.fold), strict=True)
        self._starts: dict[int, Expression] = {}
        cells: Expression = 0
        for target in dict.fromkeys(target for target, is_sum in pairs if is_sum):
            self._starts[target] = cells
            cells = plus(cells, bound(launcher, scatter.arrays[target].shape))
        values = bound(launcher, scatter.shape)
        terms = times(values, sum(summed(scatter.fold)))
        is_sparse = apply("lt", terms, apply("div", cells, BINS_PER_TERM))
        is_used = all_of(when, apply("lt", BLOCK, values))
        self._floats = times(is_used, cells)
        self._slots: Expression = 0
        self._counters: Expression = 0
        if not lacks_compare_exchange(launcher.buffer_map):
            self._floats = times(is_used, apply("select", table_size(terms), cells, is_sparse))
            self._slots = times(is_used, is_sparse, table_size(terms))
            self._counters = times(is_used, is_sparse, counter_count(terms))
        self.buffer = self._scratch("rounded", F32, self._floats)
        self._keys = self._scratch("keys", I32, plus(self._slots, self._counters))

    def _scratch(self, name: str, scalar: Scalar, count: Expression) -> Buffer:
        buffer_map, size = self._launcher.buffer_map, times(count, scalar.bytes)
        is_static = buffer_map.arguments.issuperset(variables_of(size))
        buffer = buffer_map.scratch(name, scalar, size if is_static else None)
        buffer.has_vec4s = False
        if not is_static:
            self._launcher.steps.append(Alloc(buffer.name, size))
        return buffer

    def _places(self, kernel: Kernel) -> tuple[Place, Place]:
        """The floats, and the cell that owns each if they are a table. Counters follow those."""
        kernel.extents[self.buffer] = times(self._floats, F32.bytes)
        kernel.extents[self._keys] = times(plus(self._slots, self._counters), I32.bytes)
        return kernel.at(self.buffer, F32, 0, 1), kernel.at(self._keys, I32, 0, 1)

    def keep(self, kernel: Kernel, write: ir.Write, added: Added, add: _Add) -> None:
        """Follows a write. The second float rounds too, the more so as many threads may add to it
        at once. A thread that it fails empties it into the bin, and tries again with the rest."""
        builder, op = kernel.builder, kernel.builder.op
        bins = kernel.thread.place(self._scatter.arrays[write.array])
        shares = ((write.value, _OF_A_TERM), (added.total, _OF_A_TOTAL))
        slight = op("add", *[op("mul", op("abs", x), share) for x, share in shares])
        zero = builder.constant(F32, 0)

        def matters(lost: Node) -> Node:
            return op("lt", slight, op("abs", lost))

        def set_aside(floats: Place, at: Nodes) -> None:
            def emptied(rest: Node) -> Nodes:
                word = floats.memory.element
                operands = floats.address(at), builder.constant(word, 0)
                (held,) = builder.operate(
                    machine.Atomic(floats.memory, "exchange"), operands, [word]
                )
                moved = add(bins, write.indices, reinterpret(builder, held, F32))
                return (op("add", rest, moved.lost),)

            def attempt(state: Nodes) -> Nodes:
                rest = add(floats, at, *state).lost
                return builder.branch(matters(rest), partial(emptied, rest), lambda: (zero,))

            builder.loop((added.lost,), lambda state: matters(*state), attempt)

        is_used = op("lt", builder.i32(0), kernel.count(self._floats, "floats"))
        is_needed = builder.all(is_used, matters(added.lost))
        builder.when(is_needed, lambda: self._with_float(kernel, write, set_aside))

    def _with_float(
        self, kernel: Kernel, write: ir.Write, use: Callable[[Place, Nodes], None]
    ) -> None:
        """Does nothing for a bin that has had too few terms to take a slot."""
        array, at = write.array, write.indices
        builder, shape = kernel.builder, kernel.thread.nodes(self._scatter.arrays[array].shape)
        op, slots, (lost, keys) = builder.op, kernel.count(self._slots), self._places(kernel)
        key = op("add", kernel.count(self._starts[array]), builder.ravel(at, shape))
        keys.memory.writable = keys.memory.atomic = True

        def probe(state: Nodes) -> Nodes:
            """A compare-exchange may fail though the slot is free. It is then tried again."""
            operands = keys.address(state[:1]), builder.i32(_FREE), key
            exchange = machine.CompareExchange(keys.memory)
            owner, is_new = builder.operate(exchange, operands, [I32, BOOL])
            is_own = op("or", is_new, op("eq", owner, key))
            stays = op("or", is_own, op("eq", owner, _FREE))
            return builder.select(stays, state[0], next_slot(builder, state[0], slots)), is_own

        def claim() -> Nodes:
            start = first_slot(builder, key, slots), builder.false
            return builder.loop(start, lambda state: op("not", state[1]), probe)[:1]

        def claim_if_frequent() -> Nodes:
            counter = op("add", slots, counter_of(builder, key, kernel.count(self._counters)))
            operands = keys.address((counter,)), builder.i32(1)
            (count,) = builder.operate(machine.Atomic(keys.memory, "add"), operands, [I32])
            is_frequent = op("le", builder.i32(_FREE + FREE_TERMS), count)
            return builder.branch(is_frequent, claim, lambda: (builder.i32(_FREE),))

        own = builder.branch(op("lt", builder.i32(0), slots), claim_if_frequent, lambda: (key,))
        builder.when(op("le", builder.i32(0), *own), lambda: use(lost, own))

    def around(self, accumulate: Callable[[], object]) -> None:
        self._each_float("clear", self._clear)
        accumulate()
        self._each_float("compensate", self._add_back)

    def _each_float(self, name: str, visit: Callable[[Kernel, Node], None]) -> None:
        def code(kernel: Kernel) -> None:
            across_grid(kernel, kernel.count(self._floats, "floats"), partial(visit, kernel))

        profile = self._launcher.buffer_map.profile
        size = workgroup_size(profile)
        groups = apply("min", ceiling_quotient(self._floats, size), profile.max_workgroups)
        self._launcher.run(Launch(f"histogram {name}", [], (groups, 1, 1), size), code)

    def _clear(self, kernel: Kernel, index: Node) -> None:
        builder, (lost, keys) = kernel.builder, self._places(kernel)
        lost.store((index,), builder.constant(F32, 0))
        slots, counters = map(kernel.count, (self._slots, self._counters))
        for at, count in ((index, slots), (builder.op("add", slots, index), counters)):
            builder.when(
                builder.op("lt", index, count), partial(keys.store, (at,), builder.i32(_FREE))
            )

    def _add_back(self, kernel: Kernel, index: Node) -> None:
        builder, op, (lost, keys) = kernel.builder, kernel.builder.op, self._places(kernel)
        value = lost.load((index,))

        def add(bins: Place, at: Nodes) -> None:
            bins.store(at, op("add", bins.load(at), value))

        def add_to_its_bin() -> None:
            is_slot = op("lt", index, kernel.count(self._slots))
            (key,) = builder.branch(is_slot, lambda: (keys.load((index,)),), lambda: (index,))
            for number, start in self._starts.items():
                array, cell = self._scatter.arrays[number], op("sub", key, kernel.count(start))
                shape = extents(kernel, array.shape)
                there = partial(add, kernel.thread.place(array), builder.unravel(cell, shape))
                builder.when(builder.within(cell, builder.product(shape)), there)

        builder.when(op("not", op("eq", value, 0)), add_to_its_bin)
