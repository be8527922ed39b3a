"""Runs a chain of sweeps over the same rows as one kernel, with each row in a team's registers.

    peaks = reduce(|i, j| x[i][j]);  totals, ws = reduce(|i, j| exp(x[i][j] - peaks[i]));  map(...)

Such chains are what distribution makes of a `map` over rows. If the rows turn out short enough,
each is loaded once, and what only the chain uses is never stored.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import islice

from wyn.artifact.expression import Expression, apply, ceiling_quotient, times
from wyn.egraph import ir
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.walk import arrays_used, has_own_effect, is_ordered, nested, size_and_cost
from wyn.records import dataclass
from wyn.schedule.estate import Estate
from wyn.schedule.gpu.quads import if_aligned, suits_quads, use_quads
from wyn.schedule.gpu.team import (
    Monoid,
    bytes_of,
    each_team,
    levels_for,
    team_of,
)
from wyn.schedule.gpu.threads import bound, extents, workgroup_size
from wyn.schedule.kernel import Kernel
from wyn.schedule.launch import Launch, Launcher
from wyn.schedule.places import QuadStores
from wyn.schedule.thread import Thread

_HELD = 16
"""How many of a row's elements a thread holds."""
_MOST_ARRAYS = 6
_MOST_CODE = 200


@dataclass(frozen=True)
class Chain:
    sweeps: list[ir.Sweep]
    escaping: set[Node]
    """The results that something after the chain uses."""


def find_chain(estate: Estate, block: Block, statements: Sequence[ir.Statement]) -> Chain | None:
    """The longest that starts `statements`, which are the rest of the block."""
    sweeps: list[ir.Sweep] = []
    for statement in statements:
        if not isinstance(statement, ir.Sweep) or not _continues(estate, sweeps, statement):
            break
        sweeps.append(statement)
    if len(sweeps) < 2:
        return None
    later = {
        a for statement in islice(statements, len(sweeps), None) for a in arrays_used(statement)
    }
    results = {result for sweep in sweeps for result in sweep.results}
    chain = Chain(sweeps, results & {*later, *block.results})
    return chain if _may_interleave(estate, chain) else None


def _reads(sweep: ir.Sweep) -> list[ir.Read]:
    return [s for s in nested(sweep.body.statements) if isinstance(s, ir.Read)]


def _continues(estate: Estate, sweeps: list[ir.Sweep], sweep: ir.Sweep) -> bool:
    members, fold = [*sweeps, sweep], sweep.fold
    if len(sweep.shape) < 2 or sweep.shape != members[0].shape or not members[0].fold:
        return False
    if sweep.post or (fold and (not fold.commutes or fold.operator.statements)):
        return False
    if estate.host.expression(sweep.shape[-1]) is None or is_ordered(sweep):
        return False
    wide = {a for m in members for a in (*arrays_used(m), *m.stored) if a.shape == sweep.shape}
    return (
        suits_quads(estate, sweep)
        and len(wide) <= _MOST_ARRAYS
        and sum(size_and_cost(member.body)[0] for member in members) <= _MOST_CODE
        and all(
            read.indices == sweep.body.params[: len(read.indices)]
            for read in _reads(sweep)
            if read.array.source in sweeps
        )
    )


def _may_interleave(estate: Estate, chain: Chain) -> bool:
    """Whether one row may be finished while another has yet to start, given the shared homes.

    Spare threads repeat an element that is another's. They may thus find it overwritten, which must
    not fail a check.
    """
    homes = estate.homes.of
    written = {homes[array] for array in chain.escaping if array in homes}
    inside = list(nested(s for sweep in chain.sweeps for s in sweep.body.statements))
    is_touchy = any(
        has_own_effect(s) or (isinstance(s, ir.Call) and s.function.may_spin) for s in inside
    )
    return all(
        not is_touchy
        and (read.array.shape, read.indices) == (sweep.shape, sweep.body.params)
        and all(a.shape == sweep.shape for a in chain.escaping if homes.get(a) is homes[read.array])
        for sweep in chain.sweeps
        for read in _reads(sweep)
        if read.array.source not in chain.sweeps and homes.get(read.array) in written
    )


def launch_chain(launcher: Launcher, chain: Chain, separately: Callable[[], object]) -> None:
    first = chain.sweeps[0]
    neutrals = [x for sweep in chain.sweeps if sweep.fold for x in sweep.fold.neutral]
    size = workgroup_size(launcher.estate.profile, bytes_of(neutrals))
    length = bound(launcher, first.shape[-1:])

    def together() -> None:
        levels = levels_for(
            launcher, apply("sub", times(ceiling_quotient(length, _HELD), 2), 1), size
        )
        threads = times(bound(launcher, first.shape[:-1]), apply("shl", 1, levels))
        grid = (launcher.groups(ceiling_quotient(threads, size), size, first), 1, 1)
        launcher.run(
            Launch("rows", chain.sweeps, grid, size), lambda k: _Rows(k, chain, levels).run()
        )

    fits = apply("and", apply("lt", 0, length), apply("le", length, _HELD * size))
    launcher.either(fits, together, separately)


class _Holder(Thread):
    """A thread that has the elements of some arrays at hand."""

    held: Mapping[Node, Node] = {}

    def on_read(self, old: ir.Read) -> None:
        if old.array in self.held:
            self.answer(old, self.held[old.array])
        else:
            super().on_read(old)


class _Rows:
    def __init__(self, kernel: Kernel, chain: Chain, levels: Expression) -> None:
        for sweep in chain.sweeps:
            use_quads(kernel, sweep)
        kernel.shares_loads = True
        self._kernel, self._builder, self._chain = kernel, kernel.builder, chain
        self._thread = _Holder(kernel, kernel.estate.live)
        kernel.thread = self._thread
        self._levels = kernel.count(levels, "levels")
        self._teams = {
            sweep: team_of(kernel, Monoid.of(kernel, sweep.fold), self._levels)
            for sweep in chain.sweeps
            if sweep.fold
        }
        self._team = self._teams[chain.sweeps[0]]
        *outer, self._length = extents(kernel, chain.sweeps[0].shape)
        self._outer, self._rows = tuple(outer), self._builder.product(outer)

    def run(self) -> None:
        def all_rows(width: int) -> None:
            each_team(self._kernel, self._team, self._rows, partial(self._row, width))

        if_aligned(self._builder, [self._length], all_rows)

    def _row(self, width: int, number: Node, exists: Node) -> None:
        """A thread holds runs of `width` elements. One that is past the end repeats the last."""
        builder, team = self._builder, self._team
        row = builder.unravel(
            builder.op("min", number, builder.op("sub", self._rows, 1)), self._outer
        )
        runs = []
        for turn in range(_HELD // width):
            run = builder.op("add", builder.op("mul", team.size, turn), team.lane)
            wanted = builder.op("mul", run, width)
            start = builder.op("min", wanted, builder.op("sub", self._length, width))
            elements = [_Element((*row, builder.op("add", start, n)), {}) for n in range(width)]
            runs.append((builder.op("lt", wanted, self._length), elements))
        totals: dict[Node, Node] = {}
        for sweep in self._chain.sweeps:
            totals.update(zip(sweep.totals, self._sweep(sweep, runs, totals), strict=True))
        for inside, elements in runs:
            builder.when(builder.all(exists, inside), partial(self._store, elements))
        builder.when(builder.all(exists, team.leads), lambda: self._store([_Element(row, totals)]))

    def _sweep(
        self, sweep: ir.Sweep, runs: list[tuple[Node, list[_Element]]], totals: dict[Node, Node]
    ) -> Nodes:
        team = self._teams.get(sweep)
        total = team.neutral if team else ()
        for inside, elements in runs:
            longer = total
            for element in elements:
                self._thread.held = totals | element.values
                values = self._thread.inline(sweep.body, element.at)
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
