"""The checks that `--debug` adds to the user's code."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Final, TypeAlias

from wyn.check.neutral import FOLDS
from wyn.core import ir
from wyn.core.monomorphize import build
from wyn.core.monomorphize.build import Bindings, const, every, let, primitive, share, unpack
from wyn.core.variables import reached
from wyn.diagnostics.source import Span
from wyn.prims.scalars import BOOL, Scalar

Library: TypeAlias = Callable[[str, Sequence[ir.Expr]], ir.Expr]
"""Calls a predicate of the prelude on scalars."""

_KEEP_FINITE: Final = frozenset({"min", "max", "abs", "neg", "select", "opaque", "from_bits"})


def _does_arithmetic(call: ir.Expr) -> bool:
    """Whether the library's own code computes a float there. If it only moves floats, or leaves
    them to a user's function, an infinity in its result is not of its making."""
    return any(
        (isinstance(part, ir.Intrinsic) and part.op in (ir.Op.JVP2, ir.Op.VJP2))
        or (
            isinstance(part, ir.Primitive)
            and part.prim.result.is_float
            and part.prim.name not in _KEEP_FINITE
        )
        for part in reached(call)
    )


def _is_plain(type: ir.Type) -> bool:
    return isinstance(type, Scalar) or (
        isinstance(type, ir.TupleType) and all(map(_is_plain, type.items))
    )


def _has_floats(type: ir.Type) -> bool:
    if isinstance(type, ir.TupleType):
        return any(map(_has_floats, type.items))
    if isinstance(type, ir.ArrayType):
        return _has_floats(type.element)
    return isinstance(type, Scalar) and type.is_float


def _all(span: Span, truths: ir.Expr) -> ir.Expr:
    both = build.function(span, [BOOL, BOOL], lambda x, y: primitive(span, "and", x, y))
    return ir.Intrinsic(BOOL, span, ir.Op.REDUCE_COMM, (both, const(span, True, BOOL), truths))


def _each_float(span: Span, test: Callable[[ir.Expr], ir.Expr], *values: ir.Expr) -> ir.Expr:
    def holds(value: ir.Expr) -> ir.Expr:
        if isinstance(value.type, ir.ArrayType):
            return _all(span, build.mapped(span, value, partial(_each_float, span, test)))
        is_tuple = isinstance(value.type, ir.TupleType)
        return _each_float(span, test, *unpack(value)) if is_tuple else test(value)

    return every(span, [holds(value) for value in values if _has_floats(value.type)])


def finite(
    span: Span, library: Library, args: Sequence[ir.Expr], apply: Callable[..., ir.Expr]
) -> ir.Expr:
    """Checks that an operation makes no infinity from finite numbers, and no NaN from any."""
    bindings: Bindings = []
    shared = [share(arg, bindings) for arg in args]
    call = apply(*shared)
    is_scalar = all(_is_plain(each.type) for each in (call, *args))
    if not (_has_floats(call.type) and (is_scalar or _does_arithmetic(call))):
        return let(bindings, call)
    result = checked = share(call, bindings)
    tests: dict[ir.Failure, Callable[[ir.Expr], ir.Expr]] = {
        ir.Failure.FINITE: lambda x: library("floats.is_finite", [x]),
        ir.Failure.NAN: lambda x: primitive(span, "not", library("floats.isnan", [x])),
    }
    for failure, test in tests.items():
        was_not = primitive(span, "not", _each_float(span, test, *shared))
        holds = primitive(span, "or", _each_float(span, test, result), was_not)
        checked = share(build.checked(span, failure, holds, checked), bindings)
    return let(bindings, checked)


def lawful(
    span: Span, library: Library, name: str, args: Sequence[ir.Expr], apply: Callable[..., ir.Expr]
) -> ir.Expr:
    """Tests the operator of a fold on each run of three of its elements, and then folds."""
    bindings: Bindings = []
    shared = [share(arg, bindings) for arg in args]
    operator, neutral, array = (shared[at] for at in FOLDS[name])

    def op(left: ir.Expr, right: ir.Expr) -> ir.Expr:
        return ir.Apply(neutral.type, span, operator, (left, right))

    def test(index: ir.Expr) -> ir.Expr:
        steps: Bindings = []
        places = [primitive(span, "add", index, const(span, k)) for k in range(3)]
        last = primitive(span, "sub", build.length(array), const(span, 1))
        a, b, c = (
            share(build.element(span, array, primitive(span, "min", x, last)), steps)
            for x in places
        )
        laws = [
            (ir.Failure.ASSOCIATIVE, op(op(a, b), c), op(a, op(b, c)), a, b, c),
            (ir.Failure.NEUTRAL, op(neutral, a), a, a, a, a),
            (ir.Failure.NEUTRAL, op(a, neutral), a, a, a, a),
        ]
        if name in ("reduce_comm", "reduce_by_index", "hist", "hist_2d"):
            laws.append((ir.Failure.COMMUTATIVE, op(a, b), op(b, a), a, b, b))
        for failure, *values in laws:
            holds = _agree(span, library, [share(x, steps) for x in values])
            share(build.checked(span, failure, holds, index, index), steps)
        return let(steps, index)

    share(build.tabulate(span, build.length(array), test), bindings)
    return let(bindings, finite(span, library, shared, apply))


def _agree(span: Span, library: Library, values: Sequence[ir.Expr]) -> ir.Expr:
    """Whether the first two are equal, but for the rounding of numbers as large as the others."""
    type = values[0].type
    if isinstance(type, Scalar):
        return (
            library("floats.agree", values) if type.is_float else primitive(span, "eq", *values[:2])
        )
    if isinstance(type, ir.TupleType):
        columns = zip(*map(unpack, values), strict=True)
        return every(span, [_agree(span, library, column) for column in columns])
    if not isinstance(type, ir.ArrayType):
        return const(span, True, BOOL)

    def at(index: ir.Expr) -> ir.Expr:
        parts = [build.element(span, value, index) for value in values]
        return build.sharing(parts, lambda *shared: _agree(span, library, shared))

    shortest = build.fold(span, "min", list(map(build.length, values)))
    return _all(span, build.tabulate(span, shortest, at))
