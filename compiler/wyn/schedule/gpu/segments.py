"""`reduce` and `scan` along every row of an array.

The plan picks by the shape how many threads a row gets. A team has from one thread to a whole
workgroup; when the rows are still too few to fill the device, each is cut into parts, a team for
each, and a second kernel joins the parts.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from wyn.artifact.expression import Expression, apply, ceiling_quotient, times
from wyn.egraph import ir
from wyn.egraph.ir import Node, Nodes
from wyn.egraph.walk import nested, reachable
from wyn.records import dataclass
from wyn.schedule.gpu.folds import Partials
from wyn.schedule.gpu.spans import MOST_GROUPS
from wyn.schedule.gpu.team import Monoid, bytes_of, each_team, levels_for, team_of, workgroup_size
from wyn.schedule.gpu.threads import bound, extents, spans
from wyn.schedule.kernel import Kernel
from wyn.schedule.launch import Launch, Launcher

_LEAST_WORK = 8
"""How many elements make another thread worth its share of the barriers."""


@dataclass(frozen=True)
class _Division:
    levels: Expression
    """A team has `2 ** levels` threads."""
    parts: Expression
    partials: Partials


def launch_segments(launcher: Launcher, sweep: ir.Sweep) -> None:
    assert sweep.fold
    size = workgroup_size(launcher.estate.profile, bytes_of(sweep.fold.neutral))
    rows = launcher.variable("rows", bound(launcher, sweep.shape[:-1]))
    most = apply("div", bound(launcher, sweep.shape[-1:]), _LEAST_WORK)
    needed = apply("div", MOST_GROUPS * size, apply("max", rows, 1))
    useful = launcher.variable("useful", apply("min", most, needed))
    levels = levels_for(launcher, most if _reads_along_rows(sweep) else useful, size)
    parts = launcher.variable("parts", apply("max", apply("div", useful, size), 1))
    division = _Division(levels, parts, Partials(launcher, sweep.fold, MOST_GROUPS))
    wanted = ceiling_quotient(times(rows, parts, apply("shl", 1, levels)), size)
    grid = (launcher.groups(wanted, size, sweep), 1, 1)

    def run(operator: str, code: Callable[[_Rows], None], groups: Expression = grid[0]) -> None:
        launch = Launch(f"segmented {operator}", [sweep], (groups, 1, 1), size)
        launcher.run(launch, lambda kernel: code(_Rows(kernel, sweep, division)))

    if_cut = partial(launcher.either, apply("lt", 1, parts))
    if sweep.post:
        if_cut(lambda: run("reduce", _Rows.reduce))
        run("scan", _Rows.scan)
    else:
        run("reduce", _Rows.reduce)
        if_cut(lambda: run("join", _Rows.join, launcher.groups(rows, size, sweep)))


def _reads_along_rows(sweep: ir.Sweep) -> bool:
    """Whether neighbouring threads should take neighbouring elements of a row, rather than
    neighbouring rows, for their loads to coalesce."""
    *outer, inner = sweep.body.params
    along = False
    for read in nested(sweep.body.statements):
        if isinstance(read, ir.Read):
            leading, last = reachable(read.indices[:-1]), reachable(read.indices[-1:])
            if inner in leading:
                return False
            along |= inner in last and any(index in leading + last for index in outer)
    return along


class _Rows:
    def __init__(self, kernel: Kernel, sweep: ir.Sweep, division: _Division) -> None:
        assert sweep.fold
        self._kernel, self._builder, self._thread = kernel, kernel.builder, kernel.thread
        self._sweep, self._fold, self._partials = sweep, sweep.fold, division.partials
        self._parts = kernel.count(division.parts, "parts")
        self._team = team_of(
            kernel, Monoid.of(kernel, sweep.fold), kernel.count(division.levels, "levels")
        )
        *outer, self._length = extents(kernel, sweep.shape)
        self._outer = tuple(outer)
        self._rows = self._builder.product(outer)

    def reduce(self) -> None:
        builder, team = self._builder, self._team

        def part(number: Node, exists: Node) -> None:
            def tile(total: Nodes, at: Nodes, inside: Node) -> Nodes:
                own = self._element(at, inside)[: self._fold.width]
                return team.combine(total, own if self._fold.commutes else team.reduce(own))

            total = self._tiles(number, exists, team.neutral, tile)
            total = team.reduce(total) if self._fold.commutes else total
            leads = builder.all(exists, team.leads)
            is_cut = builder.op("lt", builder.i32(1), self._parts)
            builder.when(
                builder.all(leads, is_cut),
                lambda: self._partials.store(self._kernel, number, total),
            )
            builder.when(
                builder.all(leads, builder.op("not", is_cut)), lambda: self._deliver(number, total)
            )

        each_team(self._kernel, team, builder.op("mul", self._rows, self._parts), part)

    def join(self) -> None:
        builder, team = self._builder, self._team

        def row(number: Node, exists: Node) -> None:
            count = builder.select(exists, self._parts, builder.i32(0))
            first = builder.op("mul", number, self._parts)
            total = self._partials.fold(self._kernel, team, first, count, self._parts)
            leads = builder.all(exists, team.leads)
            builder.when(leads, lambda: self._deliver(number, total))

        each_team(self._kernel, team, self._rows, row)

    def scan(self) -> None:
        builder, team, width = self._builder, self._team, self._fold.width

        def tile(carry: Nodes, at: Nodes, inside: Node) -> Nodes:
            values = self._element(at, inside)
            earlier, total = team.scan(values[:width])

            def finish() -> None:
                prefix = team.combine(team.combine(carry, earlier), values[:width])
                self._thread.finish(self._sweep, at, prefix + values[width:])

            builder.when(inside, finish)
            return team.combine(carry, total)

        def part(number: Node, exists: Node) -> None:
            row, before = builder.unravel(number, (self._rows, self._parts))
            first, count = (
                builder.op("sub", number, before),
                builder.select(exists, before, builder.i32(0)),
            )
            carry = self._partials.fold(self._kernel, team, first, count, self._parts)
            total = self._tiles(number, exists, carry, tile)
            is_last = builder.op("eq", builder.op("add", before, 1), self._parts)
            leads = builder.all(exists, is_last, team.leads)
            builder.when(leads, lambda: self._deliver(row, total))

        each_team(self._kernel, team, builder.op("mul", self._rows, self._parts), part)

    def _deliver(self, row: Node, total: Nodes) -> None:
        self._thread.deliver(self._sweep, self._builder.unravel(row, self._outer), total)

    def _element(self, at: Nodes, inside: Node) -> Nodes:
        builder, others = self._builder, self._sweep.body.results[self._fold.width :]
        unused = [builder.constant(value.type, 0) for value in others] if self._sweep.post else []
        return builder.branch(
            inside,
            lambda: self._thread.element(self._sweep, at),
            lambda: [*self._team.neutral, *unused],
        )

    def _tiles(
        self,
        number: Node,
        exists: Node,
        initial: Nodes,
        visit: Callable[[Nodes, Nodes, Node], Nodes],
    ) -> Nodes:
        """Carries a value along one part of a row, an element for each of the team at a time."""
        builder, team = self._builder, self._team
        row, part = builder.unravel(number, (self._rows, self._parts))
        outer = builder.unravel(row, self._outer)
        count = spans(builder, spans(builder, self._length, team.size), self._parts)
        first = builder.op("mul", part, count)

        def step(carried: Nodes, tile: Node) -> Nodes:
            start = builder.op("mul", builder.op("add", first, tile), team.size)
            column = builder.op("add", start, team.lane)
            return visit(
                carried, (*outer, column), builder.all(exists, builder.within(column, self._length))
            )

        return builder.loop(initial, count, step)
