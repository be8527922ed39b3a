"""Where `f16` is computed as `f32` and rounded once: in folds, and in the library's formulas.

An `f16` total would stick at 2,048 ones, and how soon would depend on how a device groups terms.
So the executors leave the arithmetic of a fold's operator unrounded, and its results are rounded
here.
"""

from __future__ import annotations

from wyn.core import ir
from wyn.core.monomorphize import build
from wyn.core.monomorphize.build import (
    choose,
    const,
    convert,
    length,
    primitive,
    scalar_of,
    sharing,
)
from wyn.core.monomorphize.ground import Grounds
from wyn.prims.scalars import F16, F32
from wyn.resolve import types


def widened(grounds: Grounds, type: types.Type) -> types.Type:
    """With `f32` for `f16`, in a function of scalars, vectors and matrices."""
    match type:
        case types.Function(params, result):
            wide = tuple([widened(grounds, param) for param in params])
            return grounds.intern(types.Function(wide, widened(grounds, result)))
        case types.Vector(element, width) if element is F16:
            return grounds.intern(types.Vector(F32, width))
        case types.Matrix(element, columns, rows) if element is F16:
            return grounds.intern(types.Matrix(F32, columns, rows))
    return F32 if type is F16 else type


def by_way_of(wide: ir.Function, type: ir.Type) -> ir.Function:
    """The function of this type that converts its arguments for `wide`, and its result back."""
    assert isinstance(type, ir.FunctionType)
    span, taken = wide.span, tuple([param.type for param in wide.params])
    params = tuple([ir.Var(param, span, "") for param in type.params])
    args = [convert(span, x, scalar_of(to)) for x, to in zip(params, taken, strict=True)]
    callee = ir.Global(ir.FunctionType(taken, wide.body.type), span, wide)
    result = convert(span, ir.Apply(wide.body.type, span, callee, tuple(args)), F16)
    return ir.Function(wide.name, params, result, span)


def rounded_once(expr: ir.Expr) -> ir.Expr:
    """Leaves anything but such a fold as it is."""
    if not isinstance(expr, ir.Intrinsic) or not _has_halves(expr.type):
        return expr
    if expr.op in (ir.Op.REDUCE, ir.Op.REDUCE_COMM, ir.Op.SCAN):
        return _rounded(expr)
    if expr.op is not ir.Op.REDUCE_BY_INDEX:
        return expr

    def histogram(*args: ir.Expr) -> ir.Expr:
        bins = ir.Intrinsic(expr.type, expr.span, expr.op, args)
        return sharing([bins], lambda bins: _with_rounded_bins(bins, at=args[3]))

    return sharing(expr.args, histogram)


def _has_halves(type: ir.Type) -> bool:
    if isinstance(type, ir.TupleType):
        return any(map(_has_halves, type.items))
    return _has_halves(type.element) if isinstance(type, ir.ArrayType) else type is F16


def _rounded(value: ir.Expr) -> ir.Expr:
    span, type = value.span, value.type
    if not _has_halves(type):
        return value
    if isinstance(type, ir.TupleType):
        return sharing([value], lambda x: ir.Tuple(type, span, (*map(_rounded, build.unpack(x)),)))
    if isinstance(type, ir.ArrayType):
        return build.mapped(span, value, _rounded)
    return convert(span, convert(span, value, F32), F16)


def _with_rounded_bins(bins: ir.Expr, at: ir.Expr) -> ir.Expr:
    """In place. It visits all the bins or those in `at`, whichever are fewer."""
    span, last = bins.span, primitive(bins.span, "sub", length(bins), const(bins.span, 1))

    def place(number: ir.Expr) -> ir.Expr:
        given = primitive(span, "max", build.element(span, at, number), const(span, 0))
        are_few = primitive(span, "le", length(bins), length(at))
        return choose(span, are_few, number, primitive(span, "min", given, last))

    def store(places: ir.Expr) -> ir.Expr:
        values = build.mapped(span, places, lambda i: _rounded(build.element(span, bins, i)))
        return ir.Intrinsic(bins.type, span, ir.Op.SCATTER, (bins, places, values))

    count = primitive(span, "min", length(bins), length(at))
    return sharing([build.tabulate(span, count, place)], store)
