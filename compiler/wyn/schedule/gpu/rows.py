"""Runs a chain of nests as one kernel, with each row in the registers of a thread group."""

from __future__ import annotations

from collections.abc import Mapping as Table
from functools import partial

from wyn.artifact.expression import Expression, apply, ceiling_quotient, times
from wyn.egraph import ir
from wyn.egraph.ir import Node, Nodes
from wyn.schedule.gpu.thread_group import Monoid, each_thread_group, levels_for, thread_group_of
from wyn.schedule.gpu.threads import bound, extents
from wyn.schedule.gpu.vec4s import if_aligned, use_vec4s
from wyn.schedule.kernel import Kernel
from wyn.schedule.launch import Launch, Launcher
from wyn.schedule.nests.mapping import Mapping
from wyn.schedule.nests.nest import Nest
from wyn.schedule.places import Vec4Stores
from wyn.schedule.thread import Thread
from wyn.support.records import dataclass

_MOST_WITH_VEC4S = 16
"""A thread that holds more has loads enough in flight, and spares the compiler a second version."""


def launch_chain(launcher: Launcher, mapping: Mapping) -> None:
    assert mapping.chain
    size, sweeps = mapping.workgroup, mapping.chain.sweeps
    levels = levels_for(launcher, mapping.columns.groups, size)
    threads = times(bound(launcher, mapping.nest.shape[:-1]), apply("shl", 1, levels))
    grid = (launcher.groups(ceiling_quotient(threads, size), size, sweeps[0]), 1, 1)
    launch = Launch("rows", sweeps, grid, size, mapping=mapping)
    launcher.run(launch, lambda kernel: _Rows(kernel, mapping, levels).run())


class Holder(Thread):
    """A thread that has the elements of some arrays at hand."""

    held: Table[Node, Node] = {}

    def on_read(self, old: ir.Read) -> None:
        if old.array in self.held:
            self.answer(old, self.held[old.array])
        else:
            super().on_read(old)


class _Rows:
    def __init__(self, kernel: Kernel, mapping: Mapping, levels: Expression) -> None:
        chain, self._held = mapping.chain, mapping.columns.tile
        assert chain
        for sweep in chain.sweeps:
            use_vec4s(kernel, sweep)
        kernel.shares_loads = True
        self._kernel, self._builder, self._chain = kernel, kernel.builder, chain
        self._thread = Holder(kernel, kernel.buffer_map.live)
        kernel.thread = self._thread
        self._levels = kernel.count(levels, "levels")
        self._thread_groups = {
            nest: thread_group_of(kernel, Monoid.of(kernel, nest.fold), self._levels)
            for nest in chain.nests
            if nest.fold
        }
        self._thread_group = self._thread_groups[mapping.nest]
        *outer, self._length = extents(kernel, mapping.nest.shape)
        self._outer, self._rows = tuple(outer), self._builder.product(outer)

    def run(self) -> None:
        def all_rows(width: int) -> None:
            each_thread_group(
                self._kernel, self._thread_group, self._rows, partial(self._row, width)
            )

        if self._held <= _MOST_WITH_VEC4S:
            if_aligned(self._builder, [self._length], all_rows)
        else:
            all_rows(1)

    def _row(self, width: int, number: Node, exists: Node) -> None:
        """A thread holds runs of `width` elements. One that is past the end repeats the last."""
        builder, thread_group = self._builder, self._thread_group
        row = builder.unravel(
            builder.op("min", number, builder.op("sub", self._rows, 1)), self._outer
        )
        runs = []
        for turn in range(self._held // width):
            run = builder.op("add", builder.op("mul", thread_group.size, turn), thread_group.lane)
            wanted = builder.op("mul", run, width)
            start = builder.op("min", wanted, builder.op("sub", self._length, width))
            elements = [_Element((*row, builder.op("add", start, n)), {}) for n in range(width)]
            runs.append((builder.op("lt", wanted, self._length), elements))
        totals: dict[Node, Node] = {}
        for nest in self._chain.nests:
            self._thread.held = totals
            sweep, found = nest.sweep, self._sweep(nest, row, runs, totals)
            if nest.inner:
                found = self._thread.knowing({nest.inner: found}).inline(sweep.body, row)
            totals.update(zip(sweep.results if nest.inner else sweep.totals, found, strict=True))
        for inside, elements in runs:
            builder.when(builder.all(exists, inside), partial(self._store, elements))
        builder.when(
            builder.all(exists, thread_group.leads), lambda: self._store([_Element(row, totals)])
        )

    def _sweep(
        self,
        nest: Nest,
        row: Nodes,
        runs: list[tuple[Node, list[_Element]]],
        totals: dict[Node, Node],
    ) -> Nodes:
        thread_group, sweep = self._thread_groups.get(nest), nest.innermost
        thread, outer = nest.open(self._thread, row)
        total = thread_group.neutral if thread_group else ()
        for inside, elements in runs:
            longer = total
            for element in elements:
                thread.held = totals | element.values
                values = thread.inline(sweep.body, outer + element.at[-1:])
                element.values.update(zip(sweep.stored, values[sweep.width :], strict=True))
                longer = thread_group.combine(longer, values[: sweep.width]) if thread_group else ()
            total = tuple(map(partial(self._builder.select, inside), longer, total))
        return thread_group.reduce(total) if thread_group else ()

    def _store(self, elements: list[_Element]) -> None:
        stores = Vec4Stores(self._builder)
        for element in elements:
            for array, value in element.values.items():
                if array in self._chain.escaping:
                    stores.add(self._thread.place(array), element.at, value)
        stores.flush()


@dataclass(frozen=True, slots=True)
class _Element:
    at: Nodes
    values: dict[Node, Node]
    """Of the chain's arrays, at that index."""
