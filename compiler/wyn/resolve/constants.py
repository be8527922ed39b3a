"""The integer arithmetic that is evaluated during checking, so that it can be a size."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Final

from wyn.prims.arithmetic import quotient, remainder
from wyn.prims.scalars import I32, U32
from wyn.resolve import tree

_OPERATORS: Final[dict[str, Callable[[int, int], int | None]]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": quotient,
    "//": quotient,
    "%": remainder,
    "%%": remainder,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<<": lambda x, n: x << n if 0 <= n < 32 else None,
    ">>": lambda x, n: x >> n if 0 <= n < 32 else None,
    ">>>": lambda x, n: x >> n if 0 <= n < 32 and x >= 0 else None,
    "**": lambda x, n: x**n if 0 <= n < 32 else None,
}


def constant(expr: tree.Expr) -> int | None:
    """The value of arithmetic on literals and on names bound to it, unless it might wrap."""
    if isinstance(expr, tree.Literal):
        return expr.value if type(expr.value) is int else None
    if not expr.is_evaluated:
        expr.is_evaluated = True  # Set first, so that a cycle of names has no value.
        value = _evaluate(expr)
        expr.constant = value if value is not None and I32.lowest <= value <= U32.highest else None
    return expr.constant


def named(expr: tree.Expr) -> tree.Expr | None:
    """What a name is bound to, or what an ascription is about."""
    match expr:
        case tree.Use():
            return expr.local.value
        case tree.Reference(_, definition) if not definition.params:
            return definition.body
        case tree.Ascribe():
            return expr.value
    return None


def _evaluate(expr: tree.Expr) -> int | None:
    if isinstance(expr, tree.Binary) and expr.operator in _OPERATORS:
        left, right = constant(expr.left), constant(expr.right)
        if left is None or right is None:
            return None
        value = _OPERATORS[expr.operator](left, right)
        return value if value is not None and value <= I32.highest else None
    if isinstance(expr, tree.Unary) and expr.operator == "-":
        value = constant(expr.operand)
        return None if value is None else -value
    meaning = named(expr)
    return constant(meaning) if meaning else None
