"""The checks that `--debug` adds to the user's code."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Final, TypeAlias

from wyn.core import ir
from wyn.core.monomorphize import build
from wyn.core.monomorphize.build import Bindings, const, every, let, primitive, share, unpack
from wyn.diagnostics.source import Span
from wyn.prims.scalars import BOOL, Scalar

Library: TypeAlias = Callable[[str, Sequence[ir.Expr]], ir.Expr]
"""Calls a predicate of the prelude on scalars."""

FOLDS: Final = {
    "reduce": (0, 1, 2),
    "reduce_comm": (0, 1, 2),
    "scan": (0, 1, 2),
    "exclusive_scan": (0, 1, 2),
    "segmented_scan": (0, 1, 3),
    "reduce_by_index": (1, 2, 4),
}
"""Where each has its operator, its start value and its elements."""


def _is_plain(type: ir.Type) -> bool:
    return isinstance(type, Scalar) or (
        isinstance(type, ir.TupleType) and all(map(_is_plain, type.items))
    )


def _floats(value: ir.Expr) -> Iterator[ir.Expr]:
    if isinstance(value.type, ir.TupleType):
        for part in unpack(value):
            yield from _floats(part)
    elif isinstance(value.type, Scalar) and value.type.is_float:
        yield value


def finite(
    span: Span, library: Library, args: Sequence[ir.Expr], apply: Callable[..., ir.Expr]
) -> ir.Expr:
    """Checks that an operation on finite numbers gives finite ones."""
    if not all(_is_plain(arg.type) for arg in args):
        return apply(*args)
    bindings: Bindings = []
    shared = [share(arg, bindings) for arg in args]
    result = share(apply(*shared), bindings)

    def are_finite(*values: ir.Expr) -> ir.Expr:
        return every(span, [library("floats.is_finite", [x]) for v in values for x in _floats(v)])

    if any(_floats(result)):
        holds = primitive(
            span, "or", are_finite(result), primitive(span, "not", are_finite(*shared))
        )
        result = build.checked(span, ir.Failure.FINITE, holds, result)
    return let(bindings, result)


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
        if name in ("reduce_comm", "reduce_by_index"):
            laws.append((ir.Failure.COMMUTATIVE, op(a, b), op(b, a), a, b, b))
        for failure, *values in laws:
            holds = _agree(span, library, [share(x, steps) for x in values])
            share(build.checked(span, failure, holds, index, index), steps)
        return let(steps, index)

    share(build.tabulate(span, build.length(array), test), bindings)
    return let(bindings, apply(*shared))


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

    each = build.tabulate(span, build.fold(span, "min", list(map(build.length, values))), at)
    both = build.function(span, [BOOL, BOOL], lambda x, y: primitive(span, "and", x, y))
    return ir.Intrinsic(BOOL, span, ir.Op.REDUCE_COMM, (both, const(span, True, BOOL), each))
