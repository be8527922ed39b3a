"""The operators of the language, in terms of the primitives."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Final

from wyn.core import ir
from wyn.core.monomorphize import build
from wyn.core.monomorphize.build import (
    const,
    fold,
    pack,
    primitive,
    scalar_of,
    sharing,
    unpack,
)
from wyn.diagnostics.source import Span
from wyn.prims.scalars import BOOL, unsigned

_PRIMITIVES: Final = {
    **{"+": "add", "-": "sub", "*": "mul", "/": "div", "//": "div", "%": "rem", "%%": "rem"},
    **{"&": "and", "|": "or", "^": "xor", "<<": "shl", ">>": "shr", "<": "lt", "<=": "le"},
    **{">": "lt", ">=": "le", "**": "pow"},
}


def unary(span: Span, operator: str, operand: ir.Expr) -> ir.Expr:
    scalar = scalar_of(operand.type)
    if operator == "!":
        return primitive(span, "not", operand)
    if scalar.is_float:
        return primitive(span, "neg", operand)
    return primitive(span, "sub", const(span, 0, scalar), operand)


def binary(span: Span, operator: str, left: ir.Expr, right: ir.Expr) -> ir.Expr:
    """Any operator but `==`, `!=`, a power whose exponent is whole and the `%` of floats."""
    scalar = scalar_of(left.type)
    if operator == "*" and {_rank(left.type), _rank(right.type)} in ({1, 2}, {2}):
        return sharing((left, right), lambda a, b: _product(span, a, b))
    if operator == "&&":
        return build.choose(span, left, right, const(span, False, BOOL))
    if operator == "||":
        return build.choose(span, left, const(span, True, BOOL), right)
    if operator == ">>>":
        bits = [build.convert(span, operand, unsigned(scalar)) for operand in (left, right)]
        return build.convert(span, primitive(span, "shr", *bits), scalar)
    if operator in (">", ">="):
        if not (build.is_trivial(left) or build.is_trivial(right)):
            return sharing((left, right), lambda a, b: binary(span, operator, a, b))
        left, right = right, left
    return primitive(span, _PRIMITIVES[operator], left, right)


def _rank(type: ir.Type) -> int:
    """0 for a scalar, 1 for a vector and 2 for a matrix."""
    return 1 + _rank(type.items[0]) if isinstance(type, ir.TupleType) else 0


def _product(span: Span, left: ir.Expr, right: ir.Expr) -> ir.Expr:
    if _rank(right.type) == 2:
        return pack(span, [_product(span, left, column) for column in unpack(right)])
    terms = zip(unpack(left), unpack(right), strict=True)
    return fold(span, "add", [primitive(span, "mul", *term) for term in terms])


def constant_power(span: Span, base: ir.Expr, exponent: int) -> ir.Expr:
    """By repeated squaring. Only a float may have a negative exponent."""
    one = const(span, 1, scalar_of(base.type))
    bindings: build.Bindings = []
    squares = [build.share(base, bindings)]
    while abs(exponent) >> len(squares):
        squares.append(build.share(primitive(span, "mul", squares[-1], squares[-1]), bindings))
    factors = [square for bit, square in enumerate(squares) if abs(exponent) >> bit & 1]
    product = fold(span, "mul", factors or [one])
    return build.let(bindings, primitive(span, "div", one, product) if exponent < 0 else product)


def logical(span: Span, operator: str, operands: Sequence[ir.Expr]) -> ir.Expr:
    """A chain of `&&` or `||` as a balanced tree, so that no operand is under many guards."""
    if len(operands) == 1:
        return operands[0]
    half = (len(operands) + 1) // 2
    left, right = logical(span, operator, operands[:half]), logical(span, operator, operands[half:])
    return binary(span, operator, left, right)
