"""Finds the irregular nests, and leaves it to the plan whether each is flattened.

A thread for each row is quicker while the rows are many and short. The lengths of the first
operator that stores anything decide.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from itertools import takewhile

from wyn.artifact.profile import Profile
from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.fusion.regularity import is_uniform
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.irregular.lifting import Lifter, Row
from wyn.egraph.irregular.segments import measure
from wyn.egraph.irregular.survey import Survey
from wyn.egraph.liveness import Liveness
from wyn.egraph.walk import nested
from wyn.prims.scalars import F32


def flatten_irregular(body: Block, sweeps: list[ir.Sweep], profile: Profile) -> Block | None:
    live = Liveness(body, whole_sweeps=True)
    surveys = {x: Survey(x, live, profile) for x in sweeps if x in live.statements}
    chosen = {sweep: survey for sweep, survey in surveys.items() if survey.pays()}
    return _Versioner(live, chosen, profile).body(body) if chosen else None


class _Versioner(Row):
    def __init__(self, live: Liveness, chosen: dict[ir.Sweep, Survey], profile: Profile) -> None:
        super().__init__(Builder(optimize=True), live)
        self._chosen, self._tuning = chosen, profile.tuning
        self._room = min(profile.max_binding_bytes, 1 << 30) // 4
        """The most elements that a flat array should have."""
        self._limits: dict[Node, Node] = {}

    def node(self, root: Node) -> Node:
        copy = super().node(root)
        return self.builder.op("min", copy, self._limits[root]) if root in self._limits else copy

    def origins(self, origins: tuple[ir.Origin, ...]) -> tuple[ir.Origin, ...]:
        return tuple([replace(x, is_balanced=bool(self._limits)) for x in super().origins(origins)])

    def on_sweep(self, old: ir.Sweep) -> None:
        if not (survey := self._chosen.get(old)):
            super().on_sweep(old)
            return
        flattened = Lifter(self, old, survey, self._tuning).run
        if size := survey.first_size():
            longest, is_uneven = self._measure(old, survey, size)
            by_rows = partial(self._by_rows, old, {size: longest})
            self.bind(old.results, self.builder.branch(is_uneven, flattened, by_rows))
        else:
            self.bind(old.results, flattened())

    def _by_rows(self, old: ir.Sweep, limits: dict[Node, Node]) -> Nodes:
        """The limits tell the scheduler how much room a thread needs."""
        inner = self.scope(old.body.depth - 1)
        inner.copies, inner._chosen, inner._limits = dict(self.copies), {}, limits
        inner.on_sweep(old)
        return inner.nodes(old.results)

    def _measure(self, old: ir.Sweep, survey: Survey, size: Node) -> tuple[Node, Node]:
        """The longest row, and whether flattening pays."""
        builder, op, tuning = self.builder, self.builder.op, self._tuning
        shape = self.nodes(old.shape)
        rows = op("max", builder.product(shape), 0)
        if is_uniform([size], old.body):
            longest = self.node(size)
            is_uneven = op("lt", rows, tuning.filling_rows)
            fits = op("le", longest, builder.quotient(builder.i32(self._room), rows))
        else:

            def length(number: Node) -> Node:
                row = self.scope(old.body.depth)
                row.bind(old.body.params, builder.unravel(number, shape))
                return row._size_in(old.body, survey, size)

            longest, total = measure(builder, rows, length, *old.origins)
            longest = op("max", longest, 0)
            is_uneven = op(
                "lt", total, op("mul", builder.convert(longest, F32), tuning.filling_rows)
            )
            fits = op("le", total, self._room)
        return longest, builder.all(
            op("lt", builder.i32(survey.short_row), longest), is_uneven, fits
        )

    def _size_in(self, block: Block, survey: Survey, size: Node) -> Node:
        """0 for a row in which it does not exist."""
        statements, first = survey.statements(block), survey.first_flat
        before = list(takewhile(lambda s: first not in list(nested([s])), statements))
        if before == statements:
            return self.builder.i32(0)
        self.statements(before)
        branch = statements[len(before)]
        if not isinstance(branch, ir.If) or size.block.depth <= block.depth:
            return self.node(size)
        sides = [lambda x=side: [self._size_in(x, survey, size)] for side in branch.blocks]
        return self.builder.branch(self.node(branch.condition), *sides)[0]
