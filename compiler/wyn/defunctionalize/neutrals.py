"""Lets a fold combine its start value with itself, as idle threads do.

Many operators are written without that case in mind: a merge of means divides 0 by 0, and
`logaddexp` takes one infinity from another.
"""

from __future__ import annotations

import math

from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.ir import Nodes
from wyn.egraph.walk import nested, operands, reachable


def keep_neutral(
    builder: Builder, neutral: Nodes, left: Nodes, right: Nodes, results: Nodes
) -> Nodes:
    """Call it at the end of the operator's block."""
    if not _may_make_nan(builder.block.statements, neutral, results):
        return results
    op = builder.op
    is_idle = builder.all(*[op("eq", *x) for x in zip(left + right, neutral * 2, strict=True)])
    return tuple(
        [
            builder.select(op("and", is_idle, op("not", op("eq", new, unit))), unit, new)
            if new.type.is_float and {*new.args} != {x, y}
            else new
            for new, unit, x, y in zip(results, neutral, left, right, strict=True)
        ]
    )


def _may_make_nan(statements: list[ir.Statement], neutral: Nodes, results: Nodes) -> bool:
    nodes = reachable([*results, *operands(statements)])
    names = {node.prim.name for node in nodes if node.prim and node.type.is_float}
    is_finite = all(x.value is not None and math.isfinite(x.value) for x in neutral)
    return (
        "div" in names
        or (not is_finite and not names.isdisjoint(("sub", "mul")))
        or any(isinstance(statement, ir.Call) for statement in nested(statements))
    )
