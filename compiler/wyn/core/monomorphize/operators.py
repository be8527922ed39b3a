"""The operators of the language, in terms of the primitives."""

from __future__ import annotations

from typing import Final

from wyn.core import ir
from wyn.core.monomorphize import build
from wyn.core.monomorphize.build import (
    const,
    fold,
    item,
    pack,
    primitive,
    scalar_of,
    sharing,
    unpack,
)
from wyn.diagnostics.source import Span
from wyn.prims.scalars import BOOL, Scalar, unsigned
from wyn.resolve import types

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
    """Any operator but `==`, `!=` and a power whose exponent is whole."""
    scalar = scalar_of(left.type)
    if operator == "*" and {_rank(left.type), _rank(right.type)} in ({1, 2}, {2}):
        return sharing((left, right), lambda a, b: _product(span, a, b))
    if operator == "&&":
        return build.choose(span, left, right, const(span, False, BOOL))
    if operator == "||":
        return build.choose(span, left, const(span, True, BOOL), right)
    if operator == "%" and scalar.is_float:
        return sharing((left, right), lambda x, y: _float_remainder(span, x, y))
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


def _float_remainder(span: Span, x: ir.Expr, y: ir.Expr) -> ir.Expr:
    quotient = primitive(span, "trunc", primitive(span, "div", x, y))
    return primitive(span, "sub", x, primitive(span, "mul", y, quotient))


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


def equal(span: Span, type: types.Type, left: ir.Expr, right: ir.Expr) -> ir.Expr:
    """Compares two values of a ground type."""
    if isinstance(type, Scalar):
        return primitive(span, "eq", left, right)
    if isinstance(type, types.Array):
        assert isinstance(left.type, ir.ArrayType)
        pairs = ir.ArrayType(ir.TupleType((left.type.element,) * 2))
        zipped = ir.Intrinsic(pairs, span, ir.Op.ZIP, (left, right))
        same = build.mapped(span, zipped, lambda pair: equal(span, type.element, *unpack(pair)))
        both = build.function(span, [BOOL, BOOL], lambda a, b: primitive(span, "and", a, b))
        return ir.Intrinsic(BOOL, span, ir.Op.REDUCE_COMM, (both, const(span, True, BOOL), same))
    return sharing((left, right), lambda a, b: _equal_parts(span, type, a, b))


def _equal_parts(span: Span, type: types.Type, left: ir.Expr, right: ir.Expr) -> ir.Expr:
    match type:
        case types.Vector(element, int(width)):
            parts = [element] * width
        case types.Matrix(element, int(columns), rows):
            parts = [types.Vector(element, rows)] * columns
        case types.Sum():
            return _equal_variants(span, type, left, right)
        case _:
            parts = list(types.parts(type))
    triples = zip(parts, unpack(left), unpack(right), strict=True)
    return build.every(span, [equal(span, *triple) for triple in triples])


def _equal_variants(span: Span, type: types.Sum, left: ir.Expr, right: ir.Expr) -> ir.Expr:
    """Only the payload in use counts: the arrays in the others may differ in length."""
    same_tag = primitive(span, "eq", item(left, 0), item(right, 0))
    arms: list[tuple[ir.Expr, ir.Expr]]
    arms = [(primitive(span, "not", same_tag), const(span, False, BOOL))]
    arms += [
        (
            primitive(span, "eq", item(left, 0), const(span, tag)),
            _equal_parts(span, types.tuple_of(payload), item(left, 1 + tag), item(right, 1 + tag)),
        )
        for tag, payload in enumerate(type.variants.values())
        if payload
    ]
    return ir.If(BOOL, span, tuple(arms), const(span, True, BOOL)) if arms[1:] else same_tag
