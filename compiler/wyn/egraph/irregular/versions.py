"""Finds the irregular nests, and leaves it to the plan how each is run.

A thread for each row is quickest while the rows are many and short. Otherwise the nest is
flattened, or its long rows are peeled off. The sizes of the first operator that stores anything
decide.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial, reduce
from itertools import takewhile
from typing import Final, NamedTuple, Self

from wyn.artifact.profile import Profile
from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.fusion.regularity import (
    distributable,
    has_irregular_rows,
    is_uniform,
    operators_in,
)
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.irregular.lifting import Lifter
from wyn.egraph.irregular.peeling import peeled
from wyn.egraph.irregular.rows import Row
from wyn.egraph.irregular.survey import Survey
from wyn.egraph.liveness import Liveness
from wyn.egraph.walk import nested
from wyn.prims.scalars import F32, I32

_LEVELS: Final = 2
"""Of rows within rows. Each may double the code."""


def flatten_irregular(body: Block, profile: Profile) -> Block | None:
    flat = None
    for _ in range(_LEVELS):
        live = Liveness(body, whole_sweeps=True)
        sweeps = [x for x in distributable(body) if x in live.statements and _is_uneven(x)]
        surveys = {sweep: Survey(sweep, live, profile) for sweep in sweeps}
        if not (chosen := {x: survey for x, survey in surveys.items() if survey.method}):
            break
        body = flat = _Versioner(live, chosen, profile).body(body)
    return flat


def _is_uneven(sweep: ir.Sweep) -> bool:
    origins = [origin for inner in operators_in(sweep.body) for origin in inner.origins]
    return has_irregular_rows(sweep) and not any(origin.is_balanced for origin in origins)


class _Measure(NamedTuple):
    """Of the sizes that differ between rows."""

    longest: Nodes
    padded: Node
    """The product of those, as a float."""
    total: Node
    """The sum of each row's product, as a float."""
    unit: Node
    """The product of the other sizes, as a float."""


class _Versioner(Row):
    def __init__(self, live: Liveness, chosen: dict[ir.Sweep, Survey], profile: Profile) -> None:
        super().__init__(Builder(optimize=True), live)
        self._chosen, self._tuning = chosen, profile.tuning
        self._room = min(profile.max_binding_bytes, 1 << 30) // 4
        """The most elements that a flat array should have."""
        self._limits: dict[Node, Node] | None = None
        """Where each row has a thread, they tell the scheduler how much room that needs."""

    def node(self, root: Node) -> Node:
        copy, limit = super().node(root), self._limits and self._limits.get(root)
        return self.builder.op("min", copy, limit) if limit else copy

    def origins(self, origins: tuple[ir.Origin, ...]) -> tuple[ir.Origin, ...]:
        copies = super().origins(origins)
        return (
            copies if self._limits is None else (*[replace(x, is_balanced=True) for x in copies],)
        )

    def on_sweep(self, old: ir.Sweep) -> None:
        if not (survey := self._chosen.get(old)):
            super().on_sweep(old)
        elif survey.method == "peel":
            self.bind(old.results, self._peeled(old, survey))
        elif not survey.first_flat:
            self.bind(old.results, Lifter(self, old, survey, self._tuning).run())
        else:
            measure, flattened = self._measure(old, survey), Lifter(self, old, survey, self._tuning)
            limits = dict(zip(survey.sizes, measure.longest, strict=True))
            elements = self._product((measure.total, *self.nodes(survey.stored_sizes)))
            fits = self.builder.op("le", elements, self._room)
            pays = self.builder.all(self._is_uneven(measure, survey), fits)
            by_rows = partial(self._by_rows, old, limits)
            self.bind(old.results, self.builder.branch(pays, flattened.run, by_rows))

    def _with_limits(self, old: ir.Sweep, limits: dict[Node, Node]) -> Self:
        inner = self.scope(old.body.depth - 1)
        inner.copies, inner._chosen, inner._limits = dict(self.copies), {}, limits
        return inner

    def _by_rows(self, old: ir.Sweep, limits: dict[Node, Node]) -> Nodes:
        inner = self._with_limits(old, limits)
        inner.on_sweep(old)
        return inner.nodes(old.results)

    def _is_uneven(self, measure: _Measure, survey: Survey) -> Node:
        op = self.builder.op
        return self.builder.all(
            op(
                "lt",
                self.builder.constant(F32, survey.short_row),
                op("mul", measure.padded, measure.unit),
            ),
            op("lt", measure.total, op("mul", measure.padded, self._tuning.filling_rows)),
        )

    def _peeled(self, old: ir.Sweep, survey: Survey) -> Nodes:
        """A row is peeled if its thread would take longer than launching all such rows does."""
        builder, op, tuning = self.builder, self.builder.op, self._tuning
        measure = self._measure(old, survey)
        launches = op("div", op("mul", measure.total, tuning.peeled_row), measure.unit)
        most = op("max", op("sqrt", launches), op("div", measure.total, tuning.long_rows))
        peels = builder.all(self._is_uneven(measure, survey), op("lt", most, measure.padded))
        limits = lower = dict(zip(survey.sizes, measure.longest, strict=True))
        if len(survey.sizes) == 1:  # With room for what the conversions round away.
            short = builder.convert(op("min", op("mul", most, 1.001), 2.0**31 - 128), I32)
            lower = dict.fromkeys(survey.sizes, op("max", short, 0))

        def is_long(number: Node) -> Node:
            return op("lt", most, self._product(self._sizes(old, survey, number)))

        some = partial(peeled, old, self, self._with_limits(old, lower), is_long)
        return builder.branch(peels, some, partial(self._by_rows, old, limits))

    def _rows(self, old: ir.Sweep) -> Node:
        return self.builder.op("max", self.builder.product(self.nodes(old.shape)), 0)

    def _product(self, sizes: Nodes) -> Node:
        factors = [self.builder.convert(size, F32) for size in sizes]
        return reduce(partial(self.builder.op, "mul"), factors or [self.builder.constant(F32, 1)])

    def _measure(self, old: ir.Sweep, survey: Survey) -> _Measure:
        builder, op, rows = self.builder, self.builder.op, self._rows(old)

        def each(at: Nodes) -> Nodes:
            sizes = self._sizes(old, survey, *at)
            return *sizes, self._product(sizes)

        def combine(left: Nodes, right: Nodes) -> Nodes:
            return *map(partial(op, "max"), left[:-1], right[:-1]), op("add", left[-1], right[-1])

        if is_uniform(survey.sizes, old.body):
            longest = self.nodes(survey.sizes)
            total = self._product((rows, *longest))
        else:
            neutral = *[builder.i32(0)] * len(survey.sizes), builder.constant(F32, 0)
            *found, total = builder.reduce(
                (rows,), each, builder.fold(neutral, combine, True), *old.origins
            )
            longest = tuple([op("max", size, 0) for size in found])
        unit = op("max", self._product(self.nodes(survey.shared_sizes)), 1)
        return _Measure(longest, self._product(longest), total, unit)

    def _sizes(self, old: ir.Sweep, survey: Survey, number: Node) -> Nodes:
        row = self.scope(old.body.depth)
        row.bind(old.body.params, self.builder.unravel(number, self.nodes(old.shape)))
        return row._sizes_in(old.body, survey)

    def _sizes_in(self, block: Block, survey: Survey) -> Nodes:
        """0 for a row in which they do not exist."""
        statements, first, sizes = survey.statements(block), survey.first_flat, survey.sizes
        before = list(takewhile(lambda s: first not in list(nested([s])), statements))
        if before == statements:
            return (self.builder.i32(0),) * len(sizes)
        self.statements(before)
        branch = statements[len(before)]
        if not isinstance(branch, ir.If) or all(x.block.depth <= block.depth for x in sizes):
            return self.nodes(sizes)
        sides = [partial(self._sizes_in, side, survey) for side in branch.blocks]
        return self.builder.branch(self.node(branch.condition), *sides)
