"""What the prelude's `sig`s stand for: a primitive, a core operation, or one of a few rules."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from typing import Final

from wyn.core import ir
from wyn.core.monomorphize import build, keys
from wyn.core.monomorphize.build import const, pack, scalar_of, sharing, unpack
from wyn.diagnostics.diagnostic import Diagnostic, Label
from wyn.diagnostics.source import Span
from wyn.errors import CompileError
from wyn.prims.scalars import Number, Scalar
from wyn.prims.table import PRIMS
from wyn.resolve import types


def _width(type: ir.Type) -> int:
    assert isinstance(type, ir.TupleType)
    return len(type.items)


FACTS: Final[dict[str, Callable[[ir.Type], Number]]] = {
    "is_float": lambda type: scalar_of(type).is_float,
    "is_signed": lambda type: scalar_of(type).kind == "signed",
    "num_bits": lambda type: scalar_of(type).bits,
    "width": _width,
    "key_bits": keys.key_bits,
    "highest": lambda type: math.inf if scalar_of(type).is_float else scalar_of(type).highest,
    "lowest": lambda type: -math.inf if scalar_of(type).is_float else scalar_of(type).lowest,
}
"""Those that look only at the type of their argument."""


def _widths(type: types.Type) -> str:
    """9 stands for what is neither a scalar nor a vector."""
    if isinstance(type, types.Record):
        return "".join(map(_widths, type.fields.values()))
    return str(
        type.width if isinstance(type, types.Vector) else 1 if isinstance(type, Scalar) else 9
    )


SOURCE_FACTS: Final[dict[str, Callable[[types.Type], Number]]] = {
    "is_sum": lambda type: isinstance(type, types.Sum),
    "attachments": lambda type: int(_widths(type)[:9] or 0),
}
"""Those about what the core's types forget."""

PRIMITIVES: Final = frozenset(name for name, _ in PRIMS)


def intrinsic(span: Span, name: str, result: ir.Type, args: Sequence[ir.Expr]) -> ir.Expr:
    if name in FACTS:
        return const(span, FACTS[name](args[0].type), scalar_of(result))
    if name in PRIMITIVES:
        return build.primitive(span, name, *args)
    if name == "assert" or name.startswith("check_"):
        return build.checked(span, ir.Failure[name.removeprefix("check_").upper()], *args)
    match name, args[0]:
        case "key_digit", key:
            return keys.key_digit(span, key, args[1])
        case "precedes", key:
            return keys.precedes(span, key, args[1])
        case "convert" | "convert_each", value:
            return build.convert(span, _fitted(span, value, result), scalar_of(result))
        case "cast", value:
            return value
        case "no_surface", _:
            return ir.Zero(ir.HandleType("surface"), span)
        case "length", array:
            return build.length(array)
        case "copy", value:
            return _copy(span, value)
        case "to_vec", array:
            fitted = ir.Resize(array.type, span, array, (), const(span, _width(result)))
            indices = [const(span, index) for index in range(_width(result))]
            return sharing(
                [fitted], lambda xs: pack(span, [build.element(span, xs, i) for i in indices])
            )
        case "transpose", ir.Expr(ir.TupleType()) as matrix:
            return sharing([matrix], lambda m: _transpose(span, m))
    return ir.Intrinsic(result, span, ir.Op[re.sub(r"zip\d", "zip", name).upper()], tuple(args))


def _fitted(span: Span, value: ir.Expr, like: ir.Type) -> ir.Expr:
    """A scalar fills a vector. A matrix is cut down, or filled out from the identity."""
    if not isinstance(like, ir.TupleType):
        return value
    if not isinstance(value.type, ir.TupleType):
        return sharing([value], lambda x: pack(span, [x] * _width(like)))
    if not isinstance(like.items[0], ir.TupleType):
        return value

    def resized(matrix: ir.Expr) -> ir.Expr:
        known = {
            (c, r): x
            for c, column in enumerate(unpack(matrix))
            for r, x in enumerate(unpack(column))
        }
        scalar, rows = scalar_of(matrix.type), range(_width(like.items[0]))
        cells = [
            [known.get((c, r)) or const(span, scalar.fit(c == r), scalar) for r in rows]
            for c in range(_width(like))
        ]
        return pack(span, [pack(span, column) for column in cells])

    return sharing([value], resized)


def _transpose(span: Span, matrix: ir.Expr) -> ir.Expr:
    rows = zip(*map(unpack, unpack(matrix)), strict=True)
    return pack(span, [pack(span, row) for row in rows])


def _copy(span: Span, value: ir.Expr) -> ir.Expr:
    if isinstance(value.type, ir.ArrayType):
        return ir.Intrinsic(ir.ArrayType(value.type.element), span, ir.Op.COPY, (value,))
    if isinstance(value.type, ir.TupleType):
        return sharing([value], lambda whole: pack(span, [_copy(span, p) for p in unpack(whole)]))
    if value.type == ir.HandleType("surface"):
        advice = "draw its pixels into a `new_target` with `fullscreen`"
        raise CompileError(
            [Diagnostic("draw-type", "a target cannot be copied", Label(span), help=advice)]
        )
    return value
