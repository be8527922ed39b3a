"""WGSL expressions: literals, and primitives applied to operands."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Final

from wyn.backends import gpu
from wyn.prims.scalars import BOOL, F32, F64, U32, Number, Scalar
from wyn.prims.table import Prim
from wyn.ssa import ir
from wyn.support.records import dataclass

FROM_BITS: Final = "f32_from_bits"
"""Spells infinities and NaNs, which no constant expression may yield."""

_SUFFIXES: Final = {
    **{"i32": "i", "u32": "u", "i64": "li", "u64": "lu"},
    **{"f16": "h", "f32": "f", "f64": "lf"},
}
_OPPOSITES: Final = {"eq": "{} != {}", "lt": "{} >= {}", "le": "{} > {}"}
_F32_MAX: Final = F32.from_bits(0x7F7FFFFF)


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


def vector_type(scalar: Scalar, lanes: int) -> str:
    return scalar.name if lanes == 1 else f"vec{lanes}<{scalar}>"


def vector(scalar: Scalar, lanes: Sequence[Expression]) -> Expression:
    return lanes[0] if len(lanes) == 1 else call(vector_type(scalar, len(lanes)), lanes)


def lanes_of(text: str, count: int) -> list[Expression]:
    if count == 1:
        return [Expression(text)]
    return [Expression(f"{text}.{lane}") for lane in "xyzw"[:count]]


def constant(scalar: Scalar, value: Number) -> Expression:
    text = literal(scalar, value)
    return Expression(text, is_operator=text[0] == "-", constant=ir.Constant(scalar, value))


def literal(scalar: Scalar, value: Number) -> str:
    if scalar is BOOL:
        return "true" if value else "false"
    suffix = _SUFFIXES[scalar.name]
    if not scalar.is_float:
        # A literal has no sign, and the lowest value has no negation.
        is_lowest = value == scalar.lowest != 0
        return f"{scalar}({value + 1} - 1)" if is_lowest else f"{int(value)}{suffix}"
    if not math.isfinite(value):
        single = f"{FROM_BITS}({F32.to_bits(value):#x}u)"
        return single if scalar is F32 else f"{scalar}({single})"
    return (repr(float(value)) if scalar is F64 else _shortest_f32(value)) + suffix


def _shortest_f32(value: float) -> str:
    """Exact whether a parser rounds the decimal once, or to a double first."""
    if abs(value) == _F32_MAX:  # Its short decimals lie above it, and Tint refuses them.
        return f"{'-' * (value < 0)}0x1.fffffep+127"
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


def apply(prim: Prim, args: list[Expression]) -> Expression:
    """Constants fold here: WGSL would fold them itself, and refuse any overflow on the way."""
    known = [arg.constant.value for arg in args if arg.constant is not None]
    if len(known) == len(args):
        return constant(prim.result, prim.evaluate(*known))
    if prim.name == "not" and prim.type is BOOL:
        return negation(args[0])

    template = prim.wgsl
    assert template is not None, f"{prim} has no spelling in WGSL"
    right = args[1].constant if len(args) == 2 else None
    is_shift = prim.name in ("shl", "shr")
    if right is not None and ((tame := gpu.tame_operand(prim, right)) != right.value or is_shift):
        args = [args[0], constant(U32 if is_shift else right.type, tame)]
    if is_shift and (right is not None or prim.type is U32):
        template = template.replace("u32({})", "{}")

    if template[0].isalpha():
        return compound(template.format(*[arg.argument for arg in args]), args)
    texts = [arg.operand for arg in args]
    result = compound(template.format(*texts), args, is_operator=True)
    if prim.name in _OPPOSITES and not prim.type.is_float:
        result.opposite = _OPPOSITES[prim.name].format(*texts)
    return result
