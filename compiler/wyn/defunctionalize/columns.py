"""Finds the folds over rows that are really a fold of each column.

reduce(map2(f), ne, rows)  =>  map2(|e, column| reduce(f, e, column), ne, transpose(rows))
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import TypeAlias

from wyn.defunctionalize.context import Context
from wyn.defunctionalize.values import Leaf, Value, View, leaves, rebuilt, scalars, views
from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.ir import Node, Nodes
from wyn.egraph.walk import nested, reachable
from wyn.support.records import dataclass

Operator: TypeAlias = Callable[[Value, Value], Value]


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
    """Nothing, unless the operator is plain arithmetic that is mapped over each shape by itself.
    It is tried on two elements of unknowns. A CPU is left to walk along the rows, which its cache
    prefers."""
    builder, units = context.builder, leaves(neutral)
    shapes = [unit.shape for unit in units]
    if shapes != [x.shape[1:] for x in views(rows)] or not (
        context.parallel and context.has_scratch
    ):
        return []
    trial = builder.block_taking([leaf.element for leaf in views(rows)] * 2)
    strays: list[Nodes] = []

    def filled(unknown: Node, shape: Nodes) -> Leaf:
        def read(_: Node, at: Nodes) -> Node:
            inner = [block for block in builder.block.outwards() if block.depth > trial.depth]
            if at != tuple([index for block in reversed(inner) for index in block.params]):
                strays.append(at)
            return unknown

        return View(unknown.type, shape, read, trial) if shape else unknown

    both = list(map(filled, trial.params, shapes * 2))
    with builder.inside(trial):
        joined = leaves(operator(rebuilt(neutral, both), rebuilt(neutral, both[len(units) :])))
    if strays or not all(isinstance(s, ir.Sweep) and not s.fold for s in nested(trial.statements)):
        return []
    groups: dict[Nodes, list[int]] = defaultdict(list)
    for position, shape in enumerate(shapes):
        groups[shape].append(position)
    parts = []
    for shape, positions in groups.items():
        unknowns = [trial.params[side + x] for side in (0, len(units)) for x in positions]
        results = [x for x in (_element(joined[position], shape) for position in positions) if x]
        inputs = {x for x in reachable(results) if not x.prim and x.block.depth >= trial.depth}
        if len(results) < len(positions) or not inputs.issubset(unknowns):
            return []
        parts.append(Part(positions, len(shape), _replay(builder, trial, unknowns, results)))
    return parts


def _element(leaf: Leaf, shape: Nodes) -> Node | None:
    """What a nest of maps over this shape yields."""
    node = leaf.stored if isinstance(leaf, View) else leaf
    for size in shape:
        if not (node and isinstance(sweep := node.source, ir.Sweep) and sweep.shape == (size,)):
            return None
        node = sweep.body.results[sweep.results.index(node)]
    return node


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
