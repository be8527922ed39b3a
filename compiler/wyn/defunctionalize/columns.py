"""Finds the folds over rows that are really a fold of each column.

reduce(map2(f), ne, rows)  =>  map2(|e, column| reduce(f, e, column), ne, transpose(rows))
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from wyn.defunctionalize.context import Context
from wyn.defunctionalize.values import Value, View, leaves, rebuilt, scalars, views
from wyn.egraph import ir
from wyn.egraph.ir import Node, Nodes
from wyn.egraph.walk import reachable

Operator: TypeAlias = Callable[[Value, Value], Value]


def on_columns(
    context: Context, operator: Operator, neutral: Value, rows: Value
) -> Operator | None:
    """`f`, if the operator is `map2(f)` and `f` is plain arithmetic. It is tried on two rows of
    unknowns. A CPU is left to walk along the rows, which its cache prefers."""
    builder, units = context.builder, leaves(neutral)
    shapes = {unit.shape for unit in units} | {leaf.shape[1:] for leaf in views(rows)}
    shape = shapes.pop()
    if shapes or len(shape) != 1 or not (context.parallel and context.has_scratch):
        return None
    trial = builder.block_taking([unit.element for unit in views(neutral)] * 2)
    visited: set[Nodes] = set()

    def row_of(unknown: Node) -> View:
        def read(_: Node, at: Nodes) -> Node:
            visited.add(at)
            return unknown

        return View(unknown.type, shape, read, trial)

    both = [row_of(param) for param in trial.params]
    with builder.inside(trial):
        joined = operator(rebuilt(neutral, both), rebuilt(neutral, both[len(units) :]))
    stored = [leaf.stored for leaf in views(joined)]
    match trial.statements:
        case [ir.Sweep(fold=None, body=body) as sweep] if (
            sweep.shape == shape
            and not body.statements
            and visited <= {body.params}
            and set(stored) <= set(sweep.results)
        ):
            results = [body.results[sweep.results.index(array)] for array in stored]
        case _:
            return None
    steps = sorted(reachable(results), key=lambda node: node.id)
    if body.params[0] in steps:
        return None

    def combine(left: Value, right: Value) -> Value:
        copies = dict(zip(trial.params, scalars((left, right)), strict=True))
        for node in steps:
            if node.prim and node.block.depth >= trial.depth:
                args = tuple([copies.get(arg, arg) for arg in node.args])
                copies[node] = builder.apply(node.prim, args)
        return rebuilt(neutral, [copies.get(result, result) for result in results])

    return combine
