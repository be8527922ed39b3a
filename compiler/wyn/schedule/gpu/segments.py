"""`reduce` and `scan` along every row of an array.

The plan picks by the shape how many threads a row gets. A team has from one thread to a whole
workgroup; when the rows are still too few to fill the device, each is cut into parts, a
team for each, and a second kernel joins the parts. Where rows lie side by side in memory, as the
columns of a matrix do, a part has one thread, so that neighbouring threads read neighbours.
"""

from __future__ import annotations

from collections.abc import Callable

from wyn.artifact.expression import Expression, apply, ceiling_quotient, times
from wyn.egraph import ir
from wyn.egraph.ir import Node, Nodes
from wyn.egraph.walk import nested, reachable
from wyn.records import dataclass
from wyn.schedule.gpu.folds import Partials, finish_run, load_run
from wyn.schedule.gpu.quads import if_aligned, suits_quads, use_quads
from wyn.schedule.gpu.spans import MOST_GROUPS
from wyn.schedule.gpu.team import Monoid, bytes_of, each_team, levels_for, team_of
from wyn.schedule.gpu.threads import bound, extents, workgroup_size
from wyn.schedule.kernel import Kernel
from wyn.schedule.launch import Launch, Launcher
from wyn.schedule.sums import Whole, accumulate, summed

_COALESCED = 32
"""How many neighbouring threads are enough for their loads to fill whole lines."""
_LEAST_WORK = 16
"""How many elements make another thread worth its share of the barriers."""


@dataclass(frozen=True)
class _Division:
    levels: Expression
    """A team has `2 ** levels` threads."""
    parts: Expression = 1
    partials: Partials | None = None
    """With more parts than one."""
    may_be_whole: bool = False
    """Whether there may yet be only one, which then needs no join."""
    abreast: bool = False
    """Whether neighbouring teams take the same part of neighbouring rows."""


def launch_segments(launcher: Launcher, sweep: ir.Sweep, *, has_long_rows: bool = False) -> None:
    """Long rows repay a whole workgroup each, so they need no kernel for smaller teams."""
    assert sweep.fold
    fold, along = sweep.fold, _reads_along_rows(sweep)
    size = workgroup_size(launcher.estate.profile, bytes_of(fold.neutral))
    widest = size.bit_length() - 1
    rows = launcher.variable("rows", bound(launcher, sweep.shape[:-1]))
    most = apply("div", bound(launcher, sweep.shape[-1:]), _LEAST_WORK)
    needed = apply("div", MOST_GROUPS * size, apply("max", rows, 1))
    useful = launcher.variable("useful", apply("min", most, needed))

    def run(
        name: str, code: Callable[[_Rows], None], division: _Division, groups: Expression
    ) -> None:
        def recipe(kernel: Kernel) -> None:
            def in_runs(length: int) -> None:
                code(_Rows(kernel, sweep, division, length))

            if code is not _Rows.join and along and suits_quads(launcher.estate, sweep):
                if_aligned(kernel.builder, kernel.thread.nodes(sweep.shape[-1:]), in_runs)
            else:
                in_runs(1)

        grid = (launcher.groups(groups, size, sweep), 1, 1)
        launcher.run(Launch(f"segmented {name}", [sweep], grid, size), recipe)

    def groups_of(teams: Expression, levels: Expression) -> Expression:
        return ceiling_quotient(times(teams, apply("shl", 1, levels)), size)

    def whole() -> None:
        threads = apply("max", useful, apply("min", most, _COALESCED)) if along else useful
        levels = levels_for(launcher, threads, size)
        code = _Rows.scan if sweep.post else _Rows.reduce
        run(sweep.kind, code, _Division(levels), groups_of(rows, levels))

    def cut() -> None:
        parts = launcher.variable("parts", apply("div", useful, size))
        division = _Division(widest, parts, Partials(launcher, fold, MOST_GROUPS))
        run("reduce", _Rows.reduce, division, times(rows, parts))
        if sweep.post:
            run("scan", _Rows.scan, division, times(rows, parts))
        else:
            run("join", _Rows.join, division, rows)

    def whole_or_cut() -> None:
        parts = launcher.variable("parts", apply("max", apply("div", useful, size), 1))
        partials = Partials(launcher, fold, MOST_GROUPS)
        division = _Division(widest, parts, partials, may_be_whole=True)
        run("reduce", _Rows.reduce, division, times(rows, parts))
        launcher.either(is_long, lambda: run("join", _Rows.join, division, rows))

    def cut_abreast() -> None:
        levels = launcher.variable("levels", apply("select", 0, widest, singly))
        parts = launcher.variable("parts", apply("shr", useful, levels))
        partials = Partials(launcher, fold, MOST_GROUPS * size)
        division = _Division(levels, parts, partials, abreast=True)
        run("reduce", _Rows.reduce, division, groups_of(times(rows, parts), levels))
        levels = levels_for(launcher, parts, size)
        run("join", _Rows.join, _Division(levels, parts, partials), groups_of(rows, levels))

    is_long = apply("le", 2 * size, useful)
    if along and has_long_rows and not sweep.post:
        whole_or_cut()
    elif along or sweep.stored:
        launcher.either(is_long, cut, whole)
    else:
        singly = launcher.variable("singly", _pays_singly(launcher, rows, useful, size))
        launcher.either(apply("or", is_long, singly), cut_abreast, whole)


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
    """A thread takes `run` neighbouring elements at a time. Rows hold whole runs."""

    def __init__(self, kernel: Kernel, sweep: ir.Sweep, division: _Division, run: int) -> None:
        assert sweep.fold
        use_quads(kernel, sweep)
        self._kernel, self._builder, self._thread = kernel, kernel.builder, kernel.thread
        self._sweep, self._fold, self._partials = sweep, sweep.fold, division.partials
        self._abreast, self._may_be_whole = division.abreast, division.may_be_whole
        self._run, self._parts = run, kernel.count(division.parts, "parts")
        levels = kernel.count(division.levels, "levels")
        self._team = team_of(kernel, Monoid.of(kernel, sweep.fold), levels)
        *outer, self._length = extents(kernel, sweep.shape)
        self._outer = tuple(outer)
        self._rows = self._builder.product(outer)

    def reduce(self) -> None:
        builder, team, width = self._builder, self._team, self._fold.width

        def tile(total: Nodes, run: list[Nodes], inside: Node, _: Whole) -> Nodes:
            own = builder.branch(inside, lambda: self._load(run)[-1][:width], lambda: team.neutral)
            return team.combine(total, own if self._fold.commutes else team.reduce(own))

        def part(number: Node, exists: Node) -> None:
            if self._abreast:
                which, row = builder.unravel(number, (self._parts, self._rows))
                number = builder.ravel((row, which), (self._rows, self._parts))
            total = self._tiles(number, exists, team.neutral, tile)
            total = team.reduce(total) if self._fold.commutes else total
            builder.when(builder.all(exists, team.leads), lambda: self._publish(number, total))

        each_team(self._kernel, team, builder.op("mul", self._rows, self._parts), part)

    def join(self) -> None:
        builder, team = self._builder, self._team

        def row(number: Node, exists: Node) -> None:
            count = builder.select(exists, self._parts, builder.i32(0))
            total = self._fold_parts(builder.op("mul", number, self._parts), count)
            builder.when(builder.all(exists, team.leads), lambda: self._deliver(number, total))

        each_team(self._kernel, team, self._rows, row)

    def scan(self) -> None:
        builder, team, width = self._builder, self._team, self._fold.width
        results = self._sweep.body.results
        nothing = [*team.neutral, *[builder.constant(x.type, 0) for x in results[width:]]]

        def tile(carry: Nodes, run: list[Nodes], inside: Node, so_far: Whole) -> Nodes:
            flat = builder.branch(
                inside,
                lambda: [x for values in self._load(run) for x in values],
                lambda: nothing * self._run,
            )
            earlier, total = team.scan(flat[-len(results) :][:width])
            before = so_far(team.combine(carry, earlier))
            builder.when(
                inside, lambda: finish_run(self._kernel, self._sweep, team, run, before, flat)
            )
            return team.combine(carry, total)

        def part(number: Node, exists: Node) -> None:
            row, before = builder.unravel(number, (self._rows, self._parts))
            carry = self._fold_parts(builder.op("sub", number, before), before)
            total = self._tiles(number, exists, carry, tile)
            is_last = builder.op("eq", builder.op("add", before, 1), self._parts)
            builder.when(
                builder.all(exists, is_last, team.leads), lambda: self._deliver(row, total)
            )

        each_team(self._kernel, team, builder.op("mul", self._rows, self._parts), part)

    def _fold_parts(self, first: Node, count: Node) -> Nodes:
        if not self._partials:
            return self._team.neutral
        return self._partials.fold(self._kernel, self._team, first, count, self._parts)

    def _publish(self, number: Node, total: Nodes) -> None:
        builder, partials = self._builder, self._partials
        if not partials:
            self._deliver(number, total)
        elif self._may_be_whole:
            is_cut = builder.op("lt", builder.i32(1), self._parts)
            builder.when(is_cut, lambda: partials.store(self._kernel, number, total))
            builder.when(builder.op("not", is_cut), lambda: self._deliver(number, total))
        else:
            partials.store(self._kernel, number, total)

    def _deliver(self, row: Node, total: Nodes) -> None:
        self._thread.deliver(self._sweep, self._builder.unravel(row, self._outer), total)

    def _load(self, run: list[Nodes]) -> list[Nodes]:
        return load_run(self._kernel, self._sweep, self._team, run)

    def _tiles(
        self,
        number: Node,
        exists: Node,
        initial: Nodes,
        visit: Callable[[Nodes, list[Nodes], Node, Whole], Nodes],
    ) -> Nodes:
        """Carries a value along one part of a row, a run for each of the team at a time."""
        builder, team = self._builder, self._team
        row, part = builder.unravel(number, (self._rows, self._parts))
        outer = builder.unravel(row, self._outer)
        runs = builder.op("div", self._length, self._run)
        tiles = builder.op(
            "shr", builder.op("add", runs, builder.op("sub", team.size, 1)), team.levels
        )
        count = builder.spans(tiles, self._parts)
        first = builder.op("mul", part, count)

        def step(carried: Nodes, tile: Node, whole: Whole) -> Nodes:
            own = builder.ravel((builder.op("add", first, tile), team.lane), (count, team.size))
            start = builder.op("mul", own, self._run)
            run = [(*outer, builder.op("add", start, lane)) for lane in range(self._run)]
            return visit(carried, run, builder.all(exists, builder.within(own, runs)), whole)

        return accumulate(builder, summed(self._fold), initial, count, step)
