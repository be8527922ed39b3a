"""`reduce` and `scan` along every row of an array.

The plan picks by the shape how many threads a row gets. A team has from one thread to a whole
workgroup; when the rows are still too few to fill the device, each is cut into parts, a
team for each, and a second kernel joins the parts. Where rows lie side by side in memory, as the
columns of a matrix do, a part has one thread, so that neighbouring threads read neighbours.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from wyn.artifact.expression import Expression, apply, ceiling_quotient, times
from wyn.egraph import ir
from wyn.egraph.ir import Node, Nodes
from wyn.egraph.walk import nested, reachable
from wyn.records import dataclass
from wyn.schedule.gpu.folds import Partials, finish_run, load_run
from wyn.schedule.gpu.quads import suits_quads, use_quads
from wyn.schedule.gpu.spans import MOST_GROUPS
from wyn.schedule.gpu.team import Monoid, bytes_of, each_team, levels_for, team_of
from wyn.schedule.gpu.threads import bound, extents, workgroup_size
from wyn.schedule.kernel import Kernel
from wyn.schedule.launch import Launch, Launcher
from wyn.schedule.places import fills_quads

_COALESCED = 32
"""How many neighbouring threads are enough for their loads to fill whole lines."""
_LEAST_WORK = 16
"""How many elements make another thread worth its share of the barriers."""


@dataclass(frozen=True)
class _Division:
    levels: Expression
    """A team has `2 ** levels` threads."""
    parts: Expression
    """Of each row. It is a value of the plan, so that one kernel serves every shape."""
    partials: Partials | None
    """Unless there is never more than one part."""
    by_quads: bool
    abreast: bool
    """Whether neighbouring teams take the same part of neighbouring rows."""


def launch_segments(launcher: Launcher, sweep: ir.Sweep) -> None:
    assert sweep.fold
    size = workgroup_size(launcher.estate.profile, bytes_of(sweep.fold.neutral))
    rows = launcher.variable("rows", bound(launcher, sweep.shape[:-1]))
    division = _divide(launcher, sweep, rows, size)
    parts, is_cut = times(rows, division.parts), apply("lt", 1, division.parts)

    def run(code: Callable[[_Rows], None], division: _Division, teams: Expression) -> None:
        groups = ceiling_quotient(times(teams, apply("shl", 1, division.levels)), size)
        grid = (launcher.groups(groups, size, sweep), 1, 1)
        launch = Launch(f"segmented {code.__name__}", [sweep], grid, size)
        launcher.run(launch, lambda kernel: code(_Rows(kernel, sweep, division)))

    def join() -> None:
        run(_Rows.join, replace(division, levels=levels_for(launcher, division.parts, size)), rows)

    if sweep.post:
        launcher.either(is_cut, lambda: run(_Rows.reduce, division, parts))
        run(_Rows.scan, division, parts)
    else:
        run(_Rows.reduce, division, parts)
        launcher.either(is_cut, join)


def _divide(launcher: Launcher, sweep: ir.Sweep, rows: Expression, size: int) -> _Division:
    assert sweep.fold
    along = _reads_along_rows(sweep)
    abreast = not along and not sweep.stored
    most = apply("div", bound(launcher, sweep.shape[-1:]), _LEAST_WORK)
    needed = apply("div", MOST_GROUPS * size, apply("max", rows, 1))
    threads = useful = launcher.variable("useful", apply("min", most, needed))
    if along:
        threads = apply("max", useful, apply("min", most, _COALESCED))
    elif abreast:
        threads = apply("select", 1, useful, _pays_singly(launcher, rows, useful, size))
    levels = levels_for(launcher, threads, size)
    parts = launcher.variable("parts", apply("max", apply("shr", useful, levels), 1))
    capacity = MOST_GROUPS * (size if abreast else 1)
    partials = None if parts == 1 else Partials(launcher, sweep.fold, capacity)
    by_quads = along and suits_quads(launcher.estate, sweep)
    return _Division(levels, parts, partials, by_quads, abreast)


def _pays_singly(launcher: Launcher, rows: Expression, useful: Expression, size: int) -> Expression:
    """Whether there are rows enough to coalesce, and work enough to repay a second kernel."""
    filling = min(MOST_GROUPS, launcher.estate.profile.max_workgroups) * size
    is_wide = apply("and", apply("le", min(_COALESCED, size // 4), rows), apply("lt", 1, useful))
    return apply("and", is_wide, apply("le", filling // _LEAST_WORK, times(rows, useful)))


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
    """A thread takes a run of neighbouring elements at a time. Rows hold whole runs."""

    def __init__(self, kernel: Kernel, sweep: ir.Sweep, division: _Division) -> None:
        assert sweep.fold
        use_quads(kernel, sweep)
        self._kernel, self._builder, self._thread = kernel, kernel.builder, kernel.thread
        self._sweep, self._fold, self._division = sweep, sweep.fold, division
        self._parts = kernel.count(division.parts, "parts")
        self._is_cut = self._builder.op("lt", self._builder.i32(1), self._parts)
        levels = kernel.count(division.levels, "levels")
        self._team = team_of(kernel, Monoid.of(kernel, sweep.fold), levels)
        *outer, self._length = extents(kernel, sweep.shape)
        self._outer = tuple(outer)
        self._rows = self._builder.product(outer)

    def reduce(self) -> None:
        builder, team, width = self._builder, self._team, self._fold.width

        def tile(total: Nodes, run: list[Nodes], inside: Node) -> Nodes:
            own = builder.branch(inside, lambda: self._load(run)[-1][:width], lambda: team.neutral)
            return team.combine(total, own if self._fold.commutes else team.reduce(own))

        def visit(row: Node, part: Node, exists: Node) -> None:
            total = self._tiles(row, part, exists, team.neutral, tile)
            total = team.reduce(total) if self._fold.commutes else total
            publishes, is_cut = builder.all(exists, team.leads), self._is_cut
            if partials := self._division.partials:
                index = builder.ravel((row, part), (self._rows, self._parts))
                sets_aside = builder.all(publishes, is_cut)
                builder.when(sets_aside, lambda: partials.store(self._kernel, index, total))
            if not self._sweep.post:
                is_final = builder.all(publishes, builder.op("not", is_cut))
                builder.when(is_final, lambda: self._deliver(row, total))

        self._each_part(visit)

    def join(self) -> None:
        builder, team = self._builder, self._team

        def visit(row: Node, exists: Node) -> None:
            total = self._fold_parts(row, self._parts, exists)
            builder.when(builder.all(exists, team.leads), lambda: self._deliver(row, total))

        each_team(self._kernel, team, self._rows, visit)

    def scan(self) -> None:
        builder, team, width = self._builder, self._team, self._fold.width
        results = self._sweep.body.results
        nothing = [*team.neutral, *[builder.constant(x.type, 0) for x in results[width:]]]

        def tile(carry: Nodes, run: list[Nodes], inside: Node) -> Nodes:
            flat = builder.branch(
                inside,
                lambda: [x for values in self._load(run) for x in values],
                lambda: nothing * len(run),
            )
            earlier, total = team.scan(flat[-len(results) :][:width])
            before = team.combine(carry, earlier)
            builder.when(
                inside, lambda: finish_run(self._kernel, self._sweep, team, run, before, flat)
            )
            return team.combine(carry, total)

        def visit(row: Node, part: Node, exists: Node) -> None:
            carry = builder.branch(
                self._is_cut, lambda: self._fold_parts(row, part, exists), lambda: team.neutral
            )
            total = self._tiles(row, part, exists, carry, tile)
            is_last = builder.op("eq", builder.op("add", part, 1), self._parts)
            builder.when(
                builder.all(exists, is_last, team.leads), lambda: self._deliver(row, total)
            )

        self._each_part(visit)

    def _each_part(self, visit: Callable[[Node, Node, Node], None]) -> None:
        builder = self._builder

        def locate(number: Node, exists: Node) -> None:
            if self._division.abreast and self._division.partials:
                part, row = builder.unravel(number, (self._parts, self._rows))
            else:
                row, part = builder.unravel(number, (self._rows, self._parts))
            visit(row, part, exists)

        each_team(self._kernel, self._team, builder.op("mul", self._rows, self._parts), locate)

    def _fold_parts(self, row: Node, count: Node, exists: Node) -> Nodes:
        """The first so many of a row."""
        builder, partials = self._builder, self._division.partials
        assert partials
        first = builder.op("mul", row, self._parts)
        count = builder.select(exists, count, builder.i32(0))
        return partials.fold(self._kernel, self._team, first, count, self._parts)

    def _deliver(self, row: Node, total: Nodes) -> None:
        self._thread.deliver(self._sweep, self._builder.unravel(row, self._outer), total)

    def _load(self, run: list[Nodes]) -> list[Nodes]:
        return load_run(self._kernel, self._sweep, self._team, run)

    def _tiles(
        self,
        row: Node,
        part: Node,
        exists: Node,
        initial: Nodes,
        visit: Callable[[Nodes, list[Nodes], Node], Nodes],
    ) -> Nodes:
        """Carries a value along one part of a row, a run for each of the team at a time."""
        builder, team = self._builder, self._team
        outer = builder.unravel(row, self._outer)

        def in_runs(length: int) -> Nodes:
            runs = builder.op("div", self._length, length)
            rounded = builder.op("add", runs, builder.op("sub", team.size, 1))
            count = builder.spans(builder.op("shr", rounded, team.levels), self._parts)
            first = builder.op("mul", part, count)

            def step(carried: Nodes, tile: Node) -> Nodes:
                own = builder.ravel((builder.op("add", first, tile), team.lane), (count, team.size))
                start = builder.op("mul", own, length)
                run = [(*outer, builder.op("add", start, lane)) for lane in range(length)]
                return visit(carried, run, builder.all(exists, builder.within(own, runs)))

            return builder.loop(initial, count, step)

        if not self._division.by_quads:
            return in_runs(1)
        aligned = fills_quads(builder, self._thread.node(self._sweep.shape[-1]))
        return builder.branch(aligned, partial(in_runs, 4), partial(in_runs, 1))
