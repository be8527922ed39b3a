"""Short ways to make core expressions, which work out their types."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from wyn.core import ir
from wyn.diagnostics.source import Span
from wyn.prims.scalars import BOOL, I32, Number, Scalar
from wyn.prims.table import prim

Bindings: TypeAlias = list[tuple[ir.Var, ir.Expr]]


def is_trivial(expr: ir.Expr) -> bool:
    """Whether it can be repeated, moved or dropped freely."""
    while isinstance(expr, ir.Project):
        expr = expr.tuple
    return isinstance(expr, (ir.Var, ir.Const))


def share(value: ir.Expr, bindings: Bindings) -> ir.Expr:
    if is_trivial(value):
        return value
    bindings.append((var := ir.Var(value.type, value.span, ""), value))
    return var


def let(bindings: Bindings, body: ir.Expr) -> ir.Expr:
    if not bindings:
        return body
    if isinstance(body, ir.Let):
        bindings, body = [*bindings, *body.bindings], body.body
    return ir.Let(body.type, body.span, tuple(bindings), body)


def sharing(values: Iterable[ir.Expr], use: Callable[..., ir.Expr]) -> ir.Expr:
    """Evaluates the values once each, in order, for `use` to mention as often as it likes."""
    bindings: Bindings = []
    shared = [share(value, bindings) for value in values]
    return let(bindings, use(*shared))


def const(span: Span, value: Number, scalar: Scalar = I32) -> ir.Const:
    return ir.Const(scalar, span, scalar.fit(value))


def pack(span: Span, items: Iterable[ir.Expr]) -> ir.Tuple:
    items = tuple(items)
    return ir.Tuple(ir.TupleType(tuple([item.type for item in items])), span, items)


def item(value: ir.Expr, index: int) -> ir.Expr:
    assert isinstance(value.type, ir.TupleType)
    return ir.Project(value.type.items[index], value.span, value, index)


def unpack(value: ir.Expr) -> list[ir.Expr]:
    """The items of a trivial tuple."""
    assert isinstance(value.type, ir.TupleType)
    return [item(value, index) for index in range(len(value.type.items))]


def choose(span: Span, condition: ir.Expr, then: ir.Expr, otherwise: ir.Expr) -> ir.Expr:
    return ir.If(then.type, span, ((condition, then),), otherwise)


def scalar_of(type: ir.Type) -> Scalar:
    """What a scalar, vector or matrix is made of."""
    while isinstance(type, ir.TupleType):
        type = type.items[0]
    assert isinstance(type, Scalar)
    return type


def _made_of(type: ir.Type, scalar: Scalar) -> ir.Type:
    if isinstance(type, ir.TupleType):
        return ir.TupleType((_made_of(type.items[0], scalar),) * len(type.items))
    return scalar


def primitive(span: Span, name: str, *args: ir.Expr) -> ir.Expr:
    row = prim(name, scalar_of(args[0].type))
    for arg in args:
        if isinstance(arg.type, ir.TupleType):
            return ir.Primitive(_made_of(arg.type, row.result), span, row, args)
    return ir.Primitive(row.result, span, row, args)


def fold(span: Span, name: str, operands: Sequence[ir.Expr]) -> ir.Expr:
    result = operands[0]
    for operand in operands[1:]:
        result = primitive(span, name, result, operand)
    return result


def every(span: Span, conditions: Sequence[ir.Expr]) -> ir.Expr:
    return fold(span, "and", conditions) if conditions else const(span, True, BOOL)


def convert(span: Span, value: ir.Expr, target: Scalar) -> ir.Expr:
    return value if scalar_of(value.type) is target else primitive(span, f"to_{target}", value)


def as_index(value: ir.Expr) -> ir.Expr:
    """Any integer as an `i32`. It saturates, so that what is out of bounds stays so."""
    span, scalar = value.span, scalar_of(value.type)
    if isinstance(value, ir.Const):
        return const(span, max(I32.lowest, min(value.value, I32.highest)))
    if scalar.highest > I32.highest:
        value = primitive(span, "min", value, const(span, I32.highest, scalar))
    if scalar.lowest < I32.lowest:
        value = primitive(span, "max", value, const(span, I32.lowest, scalar))
    return convert(span, value, I32)


def checked(span: Span, failure: ir.Failure, *args: ir.Expr) -> ir.Expr:
    """`args` are a condition, the values for the message, and the result."""
    return ir.Intrinsic(args[-1].type, span, ir.Op.CHECK, args, failure)


def function(span: Span, params: Iterable[ir.Type], body: Callable[..., ir.Expr]) -> ir.Lambda:
    variables = tuple([ir.Var(param, span, "") for param in params])
    return closure(span, variables, body(*variables))


def closure(span: Span, params: tuple[ir.Var, ...], body: ir.Expr) -> ir.Lambda:
    type = ir.FunctionType(tuple([param.type for param in params]), body.type)
    return ir.Lambda(type, span, params, body)


def length(array: ir.Expr) -> ir.Expr:
    return ir.Size(I32, array.span, array, ())


def element(span: Span, array: ir.Expr, index: ir.Expr) -> ir.Expr:
    assert isinstance(array.type, ir.ArrayType)
    return ir.Intrinsic(array.type.element, span, ir.Op.INDEX, (array, index))


def section(span: Span, array: ir.Expr, start: ir.Expr, end: ir.Expr) -> ir.Expr:
    assert isinstance(array.type, ir.ArrayType)
    return ir.Intrinsic(ir.ArrayType(array.type.element), span, ir.Op.SLICE, (array, start, end))


def tabulate(span: Span, count: ir.Expr, body: Callable[[ir.Expr], ir.Expr]) -> ir.Expr:
    each = function(span, [I32], body)
    return ir.Intrinsic(ir.ArrayType(each.body.type), span, ir.Op.TABULATE, (count, each))


def mapped(span: Span, array: ir.Expr, body: Callable[[ir.Expr], ir.Expr]) -> ir.Expr:
    assert isinstance(array.type, ir.ArrayType)
    each = function(span, [array.type.element], body)
    return ir.Intrinsic(ir.ArrayType(each.body.type), span, ir.Op.MAP, (each, array))
