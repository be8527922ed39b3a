"""Writes by index, a thread for each.

A histogram gets here only if its operator treats each scalar by itself, so that an atomic, or a
loop around a compare-exchange, applies it without a lock. Bins that fit are gathered in workgroup
memory first.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Literal, cast

from wyn.artifact.expression import apply
from wyn.egraph import ir
from wyn.egraph.ir import Node, Nodes
from wyn.egraph.walk import arrays_used
from wyn.prims import machine
from wyn.prims.machine import Memory
from wyn.prims.scalars import BOOL, U32, Scalar
from wyn.schedule.gpu.threads import across_grid, extents, one_each, stride
from wyn.schedule.kernel import Kernel
from wyn.schedule.launch import Launcher
from wyn.schedule.places import Place, reinterpret

_Kind = Literal["add", "min", "max", "and", "or", "xor"]
_NATIVE = ("add", "min", "max", "and", "or", "xor")
_HISTOGRAM_GROUPS = 1024
_ELEMENTS_PER_THREAD = 16
"""So that a workgroup has more values to add than bins to clear and flush."""
_PRIVATE_BYTES = 16384


def launch_scatter(launcher: Launcher, scatter: ir.Scatter) -> None:
    def code(kernel: Kernel) -> None:
        builder, thread = kernel.builder, kernel.thread
        kernel.quads = kernel.estate.shared.options.optimize
        changing = [*scatter.arrays, *(array for array in arrays_used(scatter) if array.mutable)]
        kernel.contended.update(filter(None, map(kernel.estate.holder, changing)))
        if scatter.fold:
            _Histogram(kernel, scatter).build()
            return
        shape = extents(kernel, scatter.shape)
        across_grid(
            kernel,
            builder.product(shape),
            lambda at: thread.write(scatter, builder.unravel(at, shape), thread.apply_writes),
        )

    launch = one_each(launcher, scatter, _ELEMENTS_PER_THREAD if scatter.fold else 1)
    if scatter.fold and not launcher.estate.entry.interface.dispatch:
        launch.grid = (apply("min", launch.grid[0], _HISTOGRAM_GROUPS), 1, 1)
    launcher.run(launch, code)


class _Histogram:
    def __init__(self, kernel: Kernel, scatter: ir.Scatter) -> None:
        assert scatter.fold
        self._kernel, self._builder, self._thread = kernel, kernel.builder, kernel.thread
        self._scatter, self._fold = scatter, scatter.fold
        self._neutral = kernel.thread.nodes(scatter.fold.neutral)
        for array in scatter.arrays:
            buffer = kernel.estate.holder(array)
            if buffer and not buffer.element.is_integer:
                kernel.memory(buffer, U32)
        self._bins = [kernel.thread.place(array) for array in scatter.arrays]

    def build(self) -> None:
        builder, kernel, scatter = self._builder, self._kernel, self._scatter
        budget = min(_PRIVATE_BYTES, kernel.estate.profile.max_workgroup_bytes)
        capacity = budget // 4 // len(scatter.targets)
        count = self._bins[0].shape[0]
        capacity = max(min(capacity, count.high), 1)
        fits = builder.op("le", count, capacity)
        private = [
            Place.dense(builder, Memory("bins", "workgroup", _word(unit), capacity), unit.type)
            for unit in self._neutral
        ]
        # Where in a bin each scalar of the element lies, which is the same for all values.
        insides = [self._thread.nodes(w.indices[1:]) for w in scatter.writes(scatter.body.results)]

        def each_bin(visit: Callable[[Node], None]) -> None:
            own, size = kernel.builtin("local_invocation_id"), kernel.arrangement.workgroup_size
            stride(
                builder, own, builder.i32(size), builder.select(fits, count, builder.i32(0)), visit
            )

        def clear(index: Node) -> None:
            for place, unit in zip(private, self._neutral, strict=True):
                place.store((index,), unit)

        def add(_: ir.Scatter, writes: list[ir.Write]) -> None:
            builder.branch(
                fits,
                lambda: self._add_all(
                    [(p, w.indices[:1], w.value) for p, w in zip(private, writes, strict=True)]
                ),
                lambda: self._add_all([(self._bins[w.array], w.indices, w.value) for w in writes]),
            )

        def flush(index: Node) -> None:
            for number, (place, target) in enumerate(zip(private, scatter.targets, strict=True)):
                self._flush(
                    number, place.load((index,)), self._bins[target], (index, *insides[number])
                )

        each_bin(clear)
        builder.operate(machine.Barrier(), ())
        across_grid(
            kernel,
            kernel.extent(scatter.shape[0]),
            lambda at: self._thread.write(scatter, (at,), add),
        )
        builder.operate(machine.Barrier(), ())
        each_bin(flush)

    def _flush(self, number: int, value: Node, bins: Place, at: Nodes) -> None:
        builder = self._builder
        bits = [reinterpret(builder, node, U32) for node in (value, self._neutral[number])]
        builder.when(
            builder.op("not", builder.op("eq", *bits)), lambda: self._add(number, bins, at, value)
        )

    def _add_all(self, cells: list[tuple[Place, Nodes, Node]]) -> Nodes:
        for number, cell in enumerate(cells):
            self._add(number, *cell)
        return ()

    def _add(self, number: int, place: Place, at: Nodes, value: Node) -> None:
        builder, memory, address = self._builder, place.memory, place.address(at)
        memory.atomic = memory.writable = True
        kind = self._native(number)
        if kind and (memory.element is value.type or kind not in ("min", "max")):
            word = reinterpret(builder, value, memory.element)
            builder.operate(machine.Atomic(memory, kind), (address, word), [memory.element])
            return

        def attempt(state: Nodes) -> Nodes:
            old = reinterpret(builder, state[0], value.type)
            new = reinterpret(builder, self._combine(number, old, value), memory.element)
            exchange = machine.CompareExchange(memory)
            return builder.operate(exchange, (address, state[0], new), [memory.element, BOOL])

        first = replace(place, stored=memory.element).load(at)
        builder.loop((first, builder.false), lambda state: builder.op("not", state[1]), attempt)

    def _combine(self, number: int, left: Node, right: Node) -> Node:
        def alone(value: Node) -> Nodes:
            return (*self._neutral[:number], value, *self._neutral[number + 1 :])

        return self._thread.combine(self._fold, alone(left), alone(right))[number]

    def _native(self, number: int) -> _Kind | None:
        operator = self._fold.operator
        result = operator.results[number]
        is_direct = set(result.args) == set(operator.params[number :: self._fold.width])
        if result.prim and result.type.is_integer and result.prim.name in _NATIVE and is_direct:
            return cast(_Kind, result.prim.name)
        return None


def _word(unit: Node) -> Scalar:
    return unit.type if unit.type.is_integer else U32
