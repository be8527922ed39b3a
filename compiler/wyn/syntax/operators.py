"""Precedence: groups a flat list of operands and infixes into a tree, without recursion."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from wyn.diagnostics.source import Span
from wyn.support.records import dataclass
from wyn.syntax import ast

RANGE, WITH, TICKED = range(3)
"""The loosest levels. `with` is here as seen from its right; from its left it is the tightest."""

_LOOSEST_FIRST = ("|>", "||", "&&", "== != < <= > >=", "& ^ |", "<< >> >>>", "+ -", "* / %", "**")
_LEVELS = {
    symbol: level
    for level, symbols in enumerate(_LOOSEST_FIRST, TICKED + 1)
    for symbol in symbols.split()
}


@cache
def level(symbol: str) -> int:
    """That of the longest built-in operator which begins the symbol, or of the comparisons."""
    prefixes = (symbol[:length] for length in (3, 2, 1))
    return next((_LEVELS[prefix] for prefix in prefixes if prefix in _LEVELS), _LEVELS["=="])


@dataclass(frozen=True, slots=True)
class Infix:
    level: int
    span: Span
    apply: Callable[[ast.Expr, ast.Expr], ast.Expr] | None
    """None for the dots of a range, which can have three operands."""


Link = tuple[ast.Expr, Infix]


def group(links: list[Link], last: ast.Expr) -> tuple[list[ast.Expr], list[Span]]:
    """The grouped expressions between the list's range marks, and those marks."""
    operands: list[ast.Expr] = []
    waiting: list[Infix] = []
    marks: list[Span] = []

    def apply_latest() -> None:
        apply, right = waiting.pop().apply, operands.pop()
        assert apply
        operands[-1] = apply(operands[-1], right)

    for operand, infix in links:
        operands.append(operand)
        if infix.level == WITH:
            # Its subject is one operand, unless that ends the value of an earlier `with`.
            while any(earlier.level == WITH for earlier in waiting):
                apply_latest()
        else:
            while waiting and waiting[-1].level >= infix.level:
                apply_latest()
        if infix.level == RANGE:
            marks.append(infix.span)
        else:
            waiting.append(infix)
    operands.append(last)
    while waiting:
        apply_latest()
    return operands, marks
