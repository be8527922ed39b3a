"""Expressions as text, with what a printer must know to fold one into another."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Final

from wyn.prims.scalars import BOOL, F32
from wyn.prims.table import Prim
from wyn.ssa import ir
from wyn.support.records import dataclass

_OPPOSITES: Final = {"eq": "{} != {}", "lt": "{} >= {}", "le": "{} > {}"}


@dataclass(slots=True, eq=False)
class Expression:
    text: str
    depth: int = 0
    """0 for what costs nothing to repeat, such as a name."""
    is_operator: bool = False
    reads: frozenset[str] = frozenset()
    """The loop variables in it, which hold another value after the loop's next assignment."""
    constant: ir.Constant | None = None
    opposite: str | None = None
    """Of a comparison of integers: the text of its negation."""

    @property
    def operand(self) -> str:
        """WGSL gives few pairs of operators a precedence, so each gets its parentheses."""
        return f"({self.text})" if self.is_operator else self.text

    @property
    def argument(self) -> str:
        """Bare, `f(a < b, c >> d)` would parse as a template."""
        return self.operand if "<" in self.text else self.text


def compound(text: str, parts: Sequence[Expression], *, is_operator: bool = False) -> Expression:
    depth = 0
    reads: frozenset[str] = frozenset()
    for part in parts:
        if part.depth > depth:
            depth = part.depth
        if part.reads:
            reads |= part.reads
    return Expression(text, depth + 1, is_operator, reads)


def call(function: str, args: Sequence[Expression]) -> Expression:
    return compound(f"{function}({', '.join([arg.argument for arg in args])})", args)


def lanes_of(text: str, count: int) -> list[Expression]:
    if count == 1:
        return [Expression(text)]
    return [Expression(f"{text}.{lane}") for lane in "xyzw"[:count]]


def shortest_f32(value: float) -> str:
    """Exact whether a parser rounds the decimal once, or to a double first."""
    for digits in range(1, 10):
        near = float(f"{value:.{digits}g}")
        below, above = math.nextafter(near, -math.inf), math.nextafter(near, math.inf)
        if F32.fit(below) == value == F32.fit(above):
            return repr(near)
    return repr(float(value))


def negation(condition: Expression) -> Expression:
    if condition.opposite is None:
        return compound(f"!{condition.operand}", [condition], is_operator=True)
    return Expression(condition.opposite, condition.depth, True, condition.reads)


def spelt(prim: Prim, template: str, args: Sequence[Expression]) -> Expression:
    if prim.name == "not" and prim.type is BOOL:
        return negation(args[0])
    if template[0].isalpha():
        return compound(template.format(*[arg.argument for arg in args]), args)
    texts = [arg.operand for arg in args]
    result = compound(template.format(*texts), args, is_operator=True)
    if prim.name in _OPPOSITES and not prim.type.is_float:
        result.opposite = _OPPOSITES[prim.name].format(*texts)
    return result
