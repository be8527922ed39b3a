"""Runs a chain of nests as one kernel, with each row in the registers of a team."""

from __future__ import annotations

from collections.abc import Mapping as Table
from functools import partial

from wyn.artifact.expression import Expression, apply, ceiling_quotient, times
from wyn.egraph import ir
from wyn.egraph.ir import Node, Nodes
from wyn.records import dataclass
from wyn.schedule.gpu.quads import if_aligned, use_quads
from wyn.schedule.gpu.team import Monoid, each_team, levels_for, team_of
from wyn.schedule.gpu.threads import bound, extents
from wyn.schedule.kernel import Kernel
from wyn.schedule.launch import Launch, Launcher
from wyn.schedule.nests.mapping import Mapping
from wyn.schedule.nests.nest import Nest
from wyn.schedule.places import QuadStores
from wyn.schedule.thread import Thread

_MOST_WITH_QUADS = 16
"""A thread that holds more has loads enough in flight, and spares the compiler a second version."""


def launch_chain(launcher: Launcher, mapping: Mapping) -> None:
    assert mapping.chain
    size, sweeps = mapping.workgroup, mapping.chain.sweeps
    levels = levels_for(launcher, mapping.columns.groups, size)
    threads = times(bound(launcher, mapping.nest.shape[:-1]), apply("shl", 1, levels))
    grid = (launcher.groups(ceiling_quotient(threads, size), size, sweeps[0]), 1, 1)
    launch = Launch("rows", sweeps, grid, size, mapping=mapping)
    launcher.run(launch, lambda kernel: _Rows(kernel, mapping, levels).run())


class _Holder(Thread):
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
            use_quads(kernel, sweep)
        kernel.shares_loads = True
        self._kernel, self._builder, self._chain = kernel, kernel.builder, chain
        self._thread = _Holder(kernel, kernel.estate.live)
        kernel.thread = self._thread
        self._levels = kernel.count(levels, "levels")
        self._teams = {
            nest: team_of(kernel, Monoid.of(kernel, nest.fold), self._levels)
            for nest in chain.nests
            if nest.fold
        }
        self._team = self._teams[mapping.nest]
        *outer, self._length = extents(kernel, mapping.nest.shape)
        self._outer, self._rows = tuple(outer), self._builder.product(outer)

    def run(self) -> None:
        def all_rows(width: int) -> None:
            each_team(self._kernel, self._team, self._rows, partial(self._row, width))

        if self._held <= _MOST_WITH_QUADS:
            if_aligned(self._builder, [self._length], all_rows)
        else:
            all_rows(1)

    def _row(self, width: int, number: Node, exists: Node) -> None:
        """A thread holds runs of `width` elements. One that is past the end repeats the last."""
        builder, team = self._builder, self._team
        row = builder.unravel(
            builder.op("min", number, builder.op("sub", self._rows, 1)), self._outer
        )
        runs = []
        for turn in range(self._held // width):
            run = builder.op("add", builder.op("mul", team.size, turn), team.lane)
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
        builder.when(builder.all(exists, team.leads), lambda: self._store([_Element(row, totals)]))

    def _sweep(
        self,
        nest: Nest,
        row: Nodes,
        runs: list[tuple[Node, list[_Element]]],
        totals: dict[Node, Node],
    ) -> Nodes:
        team, sweep = self._teams.get(nest), nest.innermost
        thread, outer = nest.open(self._thread, row)
        total = team.neutral if team else ()
        for inside, elements in runs:
            longer = total
            for element in elements:
                thread.held = totals | element.values
                values = thread.inline(sweep.body, outer + element.at[-1:])
                element.values.update(zip(sweep.stored, values[sweep.width :], strict=True))
                longer = team.combine(longer, values[: sweep.width]) if team else ()
            total = tuple(map(partial(self._builder.select, inside), longer, total))
        return team.reduce(total) if team else ()

    def _store(self, elements: list[_Element]) -> None:
        stores = QuadStores(self._builder)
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
