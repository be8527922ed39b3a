"""Which statements are the same in every round of a loop or an operator, and worth moving."""

from __future__ import annotations

from collections.abc import Callable

from wyn.core.ir import Failure
from wyn.egraph import ir
from wyn.egraph.ir import Block
from wyn.egraph.liveness import Liveness
from wyn.egraph.walk import (
    SMALL_FUNCTION,
    is_lending,
    is_ordered,
    is_small,
    nested,
    operands,
    plan_called,
    size_and_cost,
)

WORTH_A_KERNEL = 64


def invariant(
    statements: list[ir.Statement], depth: int, body: Block, *, speculative: bool = False
) -> dict[ir.Statement, list[ir.Statement]]:
    """Those that are the same in every round, each with the earlier ones that it uses."""
    found: dict[ir.Statement, list[ir.Statement]] = {}
    for statement in statements:
        if is_ordered(statement) or (speculative and not _is_harmless(statement)):
            continue
        sources = _sources(statement, depth, body.depth, found)
        if sources is not None:
            found[statement] = sources
    return found


def _sources(
    statement: ir.Statement, low: int, high: int, allowed: dict[ir.Statement, list[ir.Statement]]
) -> list[ir.Statement] | None:
    """The statements at depths `low...high` that it uses; None unless that is all, and allowed."""
    sources, seen, stack = [], set(), list(operands([statement]))[::-1]
    while stack:
        node = stack.pop()
        if node.block.depth < low or node in seen or node.source is statement:
            continue
        seen.add(node)
        stack += node.args
        if not node.prim and node.block.depth <= high:
            if node.source not in allowed:
                return None
            sources.append(node.source)
    return sources


def _is_harmless(statement: ir.Statement) -> bool:
    """Whether it may run although the program never asks for it."""
    for inner in nested([statement]):
        if isinstance(inner, ir.Check | ir.Read) or is_lending(inner) or plan_called(inner):
            return False
        if isinstance(inner, ir.Loop) and not inner.count:
            return False
        if isinstance(inner, ir.Call) and (inner.function.has_effect or inner.function.may_spin):
            return False
    return True


def worth_moving(
    found: dict[ir.Statement, list[ir.Statement]], pays: Callable[[ir.Statement], bool]
) -> list[ir.Statement]:
    wanted: set[ir.Statement] = set()
    for statement in reversed(found):
        if statement in wanted or pays(statement):
            wanted.update([statement, *found[statement]])
    return [statement for statement in found if statement in wanted]


def work_saved(statement: ir.Statement) -> int:
    """What moving it would save. Filling an array saves nothing, if it is then read as slowly."""
    match statement:
        case ir.Call(function):
            return max(function.cost, WORTH_A_KERNEL * function.is_plan)
        case ir.Sweep(_, body, None):
            cost = size_and_cost(body)[1]
            return WORTH_A_KERNEL if cost > SMALL_FUNCTION else 0
        case ir.Sweep() | ir.Split() | ir.Loop():
            return WORTH_A_KERNEL
        case ir.Scatter(arrays) if not is_small(arrays[0].shape):
            return WORTH_A_KERNEL
        case ir.Check() if statement.failure is not Failure.INDEX:
            return WORTH_A_KERNEL  # If a nest became one index space, an empty row would skip it.
        case ir.If(_, then, otherwise):
            return max(map(work_saved, then.statements + otherwise.statements), default=0)
    return 0


def has_invariant_operator(body: Block) -> bool:
    """Whether a fold or a split that does not depend on a loop is still directly inside it."""
    live = Liveness(body)
    return any(
        isinstance(inner, ir.Split) or (isinstance(inner, ir.Sweep) and inner.fold)
        for outer in nested(body.statements)
        if isinstance(outer, ir.Operator) and outer.shape and outer in live.statements
        for inner in invariant(outer.body.statements, outer.body.depth, outer.body)
        if inner in live.statements
    )
