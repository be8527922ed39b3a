"""What the prelude's `sig`s stand for: a primitive, a core operation, or one of a few rules."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Final

from wyn.core import ir
from wyn.core.monomorphize import build
from wyn.core.monomorphize.build import const, pack, scalar_of, sharing, unpack
from wyn.diagnostics.source import Span
from wyn.prims.scalars import Number
from wyn.prims.table import PRIMS


def _width(type: ir.Type) -> int:
    assert isinstance(type, ir.TupleType)
    return len(type.items)


FACTS: Final[dict[str, Callable[[ir.Type], Number]]] = {
    "is_float": lambda type: scalar_of(type).is_float,
    "is_signed": lambda type: scalar_of(type).kind == "signed",
    "num_bits": lambda type: scalar_of(type).bits,
    "width": _width,
    "highest": lambda type: math.inf if scalar_of(type).is_float else scalar_of(type).highest,
    "lowest": lambda type: -math.inf if scalar_of(type).is_float else scalar_of(type).lowest,
}
"""Those that look only at the type of their argument."""

PRIMITIVES: Final = frozenset(name for name, _ in PRIMS)


def intrinsic(span: Span, name: str, result: ir.Type, args: Sequence[ir.Expr]) -> ir.Expr:
    if name in FACTS:
        return const(span, FACTS[name](args[0].type), scalar_of(result))
    if name in PRIMITIVES:
        return build.primitive(span, name, *args)
    match name, args[0]:
        case "convert" | "convert_each", value:
            return build.convert(span, value, scalar_of(result))
        case "cast", value:
            return value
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
    return ir.Intrinsic(result, span, ir.Op[name.rstrip("0123456789").upper()], tuple(args))


def _transpose(span: Span, matrix: ir.Expr) -> ir.Expr:
    rows = zip(*map(unpack, unpack(matrix)), strict=True)
    return pack(span, [pack(span, row) for row in rows])


def _copy(span: Span, value: ir.Expr) -> ir.Expr:
    if isinstance(value.type, ir.ArrayType):
        return ir.Intrinsic(ir.ArrayType(value.type.element), span, ir.Op.COPY, (value,))
    if isinstance(value.type, ir.TupleType):
        return sharing([value], lambda whole: pack(span, [_copy(span, p) for p in unpack(whole)]))
    return value
