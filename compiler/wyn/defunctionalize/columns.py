"""Finds the folds over rows that are really a fold of each column.

reduce(map2(f), ne, rows)  =>  map2(|e, column| reduce(f, e, column), ne, transpose(rows))
"""

from __future__ import annotations

from collections import defaultdict

from wyn.defunctionalize.context import Context
from wyn.defunctionalize.trials import Operator, Trial
from wyn.defunctionalize.values import Leaf, Value, leaves, rebuilt, scalars, views
from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.ir import Node, Nodes
from wyn.egraph.walk import nested, reachable
from wyn.support.records import dataclass


@dataclass(frozen=True, slots=True)
class Part:
    """The leaves of an element that have one shape, and the operator on their scalars."""

    positions: list[int]
    rank: int
    operator: Operator

    def of(self, whole: Value) -> Value:
        found = leaves(whole)
        return tuple([found[position] for position in self.positions])


def from_parts(model: Value, values: list[tuple[Part, Value]]) -> Value:
    found: dict[int, Leaf] = {}
    for part, value in values:
        found.update(zip(part.positions, leaves(value), strict=True))
    return rebuilt(model, [found[position] for position in sorted(found)])


def on_columns(context: Context, operator: Operator, neutral: Value, rows: Value) -> list[Part]:
    """Nothing, unless the operator is plain arithmetic that is mapped over each shape by itself."""
    shapes = [unit.shape for unit in leaves(neutral)]
    if shapes != [x.shape[1:] for x in views(rows)] or not context.has_scratch:
        return []
    trial = Trial(context.builder, operator, neutral, shapes)
    inside = nested(trial.block.statements)
    if trial.strays or not all(isinstance(s, ir.Sweep) and not s.fold for s in inside):
        return []
    groups: dict[Nodes, list[int]] = defaultdict(list)
    for position, shape in enumerate(shapes):
        groups[shape].append(position)
    parts = []
    for shape, positions in groups.items():
        unknowns = [trial.unknowns(x)[side] for side in (0, 1) for x in positions]
        results = [x for x in map(trial.element, positions) if x]
        depth = trial.block.depth
        inputs = {x for x in reachable(results) if not x.prim and x.block.depth >= depth}
        if len(results) < len(positions) or not inputs.issubset(unknowns):
            return []
        combine = _replay(context.builder, trial.block, unknowns, results)
        parts.append(Part(positions, len(shape), combine))
    return parts


def _replay(
    builder: Builder, trial: ir.Block, unknowns: list[Node], results: list[Node]
) -> Operator:
    steps = sorted(reachable(results), key=lambda node: node.id)

    def combine(left: Value, right: Value) -> Value:
        copies = dict(zip(unknowns, scalars((left, right)), strict=True))
        for node in steps:
            if node.prim and node.block.depth >= trial.depth:
                args = tuple([copies.get(arg, arg) for arg in node.args])
                copies[node] = builder.apply(node.prim, args)
        return rebuilt(left, [copies.get(result, result) for result in results])

    return combine
