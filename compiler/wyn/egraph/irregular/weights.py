"""Estimates how long each row of an irregular nest would keep a thread busy.

A row's weight is the most elements that one of its operators goes over, with those of the operators
inside it. Only the sizes count that are known without running an operator.
"""

from __future__ import annotations

from functools import partial, reduce
from itertools import takewhile
from typing import Final, NamedTuple

from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.fusion.regularity import is_uniform
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.irregular.rows import Row
from wyn.egraph.irregular.survey import Survey
from wyn.egraph.rewriter import Rewriter
from wyn.egraph.walk import nested
from wyn.prims.scalars import F32

_SAMPLE: Final = 256
"""How many of an operator's elements are weighed. The others are taken to be like them."""


class Measure(NamedTuple):
    """Totals and maxima over all the rows. The weights and `elements` are floats."""

    longest: Nodes
    """For each of the survey's sizes."""
    elements: Node
    """The sum of each row's product of those."""
    heaviest: Node
    total: Node
    are_alike: bool


def product(builder: Builder, sizes: Nodes) -> Node:
    """As a float, which cannot overflow."""
    factors = [builder.convert(builder.op("max", size, 0), F32) for size in sizes]
    return reduce(partial(builder.op, "mul"), factors or [builder.constant(F32, 1)])


class Weights:
    def __init__(self, rewriter: Row, outer: ir.Sweep, survey: Survey) -> None:
        self._rewriter, self._outer, self._survey = rewriter, outer, survey
        self._builder = builder = rewriter.builder
        self.count: Final = builder.op("max", builder.product(rewriter.nodes(outer.shape)), 0)
        self.unit: Final = builder.op(
            "max", product(builder, rewriter.nodes(survey.shared_sizes)), 1
        )
        """The weight of one of the survey's elements."""

    def measure(self) -> Measure:
        builder, op, width = self._builder, self._builder.op, len(self._survey.sizes)
        body = builder.fill(builder.block_over((self.count,)), self._figures)
        if differ := any(x.block is body for x in body.results):
            names = *["max"] * width, "add", "max", "add"
            neutral = *[builder.i32(0)] * width, *[builder.constant(F32, 0)] * 3
            fold = builder.fold(neutral, lambda x, y: [*map(op, names, x, y)], True)
            sweep = ir.Sweep((self.count,), body, fold, origins=self._outer.origins)
            *longest, elements, heaviest, total = builder.sweep(sweep)
        else:
            *longest, each, heaviest, _ = body.results
            rows = builder.convert(self.count, F32)
            elements, total = op("mul", rows, each), op("mul", rows, heaviest)
        if is_uniform(self._survey.sizes, self._outer.body):  # Even if there are no rows.
            longest = [*self._rewriter.nodes(self._survey.sizes)]
        sizes = tuple([op("max", x, 0) for x in longest])
        return Measure(sizes, elements, heaviest, total, not differ)

    def of(self, number: Node) -> Node:
        return self._figures((number,))[-1]

    def _figures(self, at: Nodes) -> Nodes:
        builder, body = self._builder, self._outer.body
        checked, row = self._rewriter.scope(body.depth), self._rewriter.scope(body.depth)
        for each in (checked, row):
            each.bind(body.params, builder.unravel(at[0], row.nodes(self._outer.shape)))
        row.repeats = True
        sizes = self._sizes(checked, body)
        elements = product(builder, sizes)
        weight = builder.op("max", builder.op("mul", elements, self.unit), self._weigh(row, body))
        return *sizes, elements, weight, weight

    def _sizes(self, row: Rewriter, block: Block) -> Nodes:
        """The survey's sizes in one row. One that does not exist there is 0."""
        survey = self._survey
        statements, first, sizes = survey.statements(block), survey.first_flat, survey.sizes
        before = list(takewhile(lambda s: first not in list(nested([s])), statements))
        if before == statements:
            return (self._builder.i32(0),) * len(sizes)
        assert first
        is_early = survey.is_early(first)
        row.statements([s for s in before if not is_early or survey.is_at_hand(s)])
        branch = statements[len(before)]
        if not isinstance(branch, ir.If) or all(x.block.depth <= block.depth for x in sizes):
            return row.nodes(sizes)
        sides = [partial(self._sizes, row.scope(x.depth), x) for x in branch.blocks]
        inner = self._builder.branch(row.node(branch.condition), *sides)
        # A size from before the branch exists on both sides, and must not be capped below it.
        pairs = zip(sizes, inner, strict=True)
        return tuple([row.node(x) if x.block.depth <= block.depth else y for x, y in pairs])

    def _weigh(self, row: Rewriter, block: Block) -> Node:
        builder, survey = self._builder, self._survey
        weights = [builder.constant(F32, 0)]
        for statement in survey.statements(block):
            if survey.is_at_hand(statement):
                row.statement(statement)
            elif isinstance(statement, ir.If) and survey.are_at_hand(statement.args):
                sides = [partial(self._weigh_side, row, side) for side in statement.blocks]
                weights += builder.branch(row.node(statement.condition), *sides)
            elif survey.has_inner_rows(statement) and survey.are_at_hand(statement.shape):
                weights.append(self._weigh_elements(row, statement))
            elif (shape := survey.long_shape(statement)) and survey.are_at_hand(shape):
                weights.append(product(builder, row.nodes(shape)))
        return reduce(partial(builder.op, "max"), weights[1:] or weights)

    def _weigh_side(self, row: Rewriter, side: Block) -> Nodes:
        return (self._weigh(row.scope(side.depth), side),)

    def _weigh_elements(self, row: Rewriter, operator: ir.Operator) -> Node:
        builder, op, shape = self._builder, self._builder.op, row.nodes(operator.shape)
        count = op("max", op("min", builder.product(shape), _SAMPLE), 0)

        def weight(at: Nodes) -> Nodes:
            inner = row.scope(operator.body.depth)
            inner.bind(operator.body.params, builder.unravel(at[0], shape))
            return (op("max", self._weigh(inner, operator.body), 1),)

        body = builder.fill(builder.block_over((count,)), weight)
        if (mean := body.results[0]).block is body:
            adding = builder.folding("add", builder.constant(F32, 0))
            origins = (ir.Origin("weights", builder.span, is_balanced=True),)
            (total,) = builder.sweep(ir.Sweep((count,), body, adding, origins=origins))
            mean = op("div", total, builder.convert(op("max", count, 1), F32))
        return op("mul", mean, product(builder, shape))
