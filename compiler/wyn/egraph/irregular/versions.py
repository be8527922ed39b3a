"""Finds the irregular nests, and leaves it to the plan how each is run.

A thread for each row is quickest while the rows are many and light. Otherwise the heavy rows are
taken out, and either flattened or run one after another.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Final, Self

from wyn.artifact.profile import Profile
from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.fusion.regularity import (
    distributable,
    has_irregular_rows,
    operators_in,
)
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.irregular.exposing import exposed
from wyn.egraph.irregular.lifting import Lifter, flatten_rows
from wyn.egraph.irregular.peeling import in_turn, peeled
from wyn.egraph.irregular.rows import Row
from wyn.egraph.irregular.survey import Survey
from wyn.egraph.irregular.weights import Measure, Weights, product
from wyn.egraph.liveness import Liveness
from wyn.prims.scalars import F32, I32

_LEVELS: Final = 2
"""Of rows within rows. Each may double the code."""
_LIGHT: Final = 16
_LIGHT_OVER_MEAN: Final = 2
"""Beside flat rows, a row keeps its thread up to either weight. Its subgroup waits for it."""


def flatten_irregular(body: Block, profile: Profile) -> Block | None:
    flat = None
    for _ in range(_LEVELS):
        body = exposed(body) or body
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


class _Versioner(Row):
    def __init__(self, live: Liveness, chosen: dict[ir.Sweep, Survey], profile: Profile) -> None:
        super().__init__(Builder(optimize=True), live)
        self._chosen, self._profile, self._tuning = chosen, profile, profile.tuning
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
        elif survey.first_flat:
            self.bind(old.results, self._versioned(old, survey))
        else:
            self.bind(old.results, Lifter(self, old, survey, self._profile).run())

    def _versioned(self, old: ir.Sweep, survey: Survey) -> Nodes:
        builder, op, tuning = self.builder, self.builder.op, self._tuning
        weights = Weights(self, old, survey)
        measure = weights.measure()
        # Each thread would get room for the longest of every size.
        padded = op("mul", product(builder, measure.longest), weights.unit)
        heaviest = op("max", measure.heaviest, padded)
        is_uneven = builder.all(
            op("lt", builder.constant(F32, survey.short_row), heaviest),
            op("lt", measure.total, op("mul", heaviest, tuning.filling_rows)),
        )
        if survey.method == "peel":
            most = self._most_beside_launches(measure)
            pays, heavy = op("lt", most, heaviest), partial(in_turn, old, self)
        else:
            most = self._most_beside_flat(weights, measure, survey)
            elements = op(
                "mul", measure.elements, product(builder, self.nodes(survey.stored_sizes))
            )
            lifter = Lifter(self, old, survey, self._profile)
            pays, heavy = op("le", elements, lifter.room), partial(flatten_rows, lifter)
        limits = lower = dict(zip(survey.sizes, measure.longest, strict=True))
        if len(limits) == 1 or survey.method == "flatten":
            # With room for what the conversions round away.
            longest = op("min", op("div", op("mul", most, 1.001), weights.unit), 2.0**31 - 128)
            short = op("max", builder.convert(longest, I32), 0)
            lower = {size: op("min", limit, short) for size, limit in limits.items()}

        def is_heavy(number: Node) -> Node:
            return op("lt", most, weights.of(number))

        apart = partial(peeled, old, self, self._with_limits(old, lower), is_heavy, heavy)
        by_rows = partial(self._by_rows, old, limits)
        weighed = partial(builder.branch, builder.all(is_uneven, pays), apart, by_rows)
        if not measure.are_alike:
            return weighed()
        # The host can tell that there are rows enough, without waiting for their weights.
        return builder.branch(op("lt", weights.count, tuning.filling_rows), weighed, by_rows)

    def _most_beside_launches(self, measure: Measure) -> Node:
        """A row is peeled if its thread would take longer than launching all such rows does."""
        op, tuning = self.builder.op, self._tuning
        launches = op("sqrt", op("mul", measure.total, tuning.peeled_row))
        return op("max", launches, op("div", measure.total, tuning.long_rows))

    def _most_beside_flat(self, weights: Weights, measure: Measure, survey: Survey) -> Node:
        """The greatest weight of a row that keeps its thread. With several varying sizes none does,
        as a weight would not bound each of them."""
        builder, op, tuning = self.builder, self.builder.op, self._tuning
        if len(survey.sizes) > 1:
            return builder.constant(F32, -1)
        parts = op("max", op("div", weights.count, _LIGHT_OVER_MEAN), tuning.filling_rows)
        share = op("div", measure.total, builder.convert(parts, F32))
        return op("max", share, min(_LIGHT, tuning.short_row))

    def _with_limits(self, old: ir.Sweep, limits: dict[Node, Node]) -> Self:
        inner = self.scope(old.body.depth - 1)
        inner.copies, inner._chosen, inner._limits = dict(self.copies), {}, limits
        return inner

    def _by_rows(self, old: ir.Sweep, limits: dict[Node, Node]) -> Nodes:
        inner = self._with_limits(old, limits)
        inner.on_sweep(old)
        return inner.nodes(old.results)
