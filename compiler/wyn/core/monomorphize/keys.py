"""The order of sort keys: scalars, and tuples of them, which compare from left to right.

Each scalar maps to an unsigned word of its own width that sorts as it does.
"""

from __future__ import annotations

import math
from functools import partial

from wyn.core import ir
from wyn.core.monomorphize import build
from wyn.core.monomorphize.build import Bindings, choose, const, convert, let, primitive, share
from wyn.diagnostics.source import Span
from wyn.prims.scalars import BOOL, I32, SCALARS, U8, U32, Scalar, unsigned


def key_bits(type: ir.Type) -> int:
    if isinstance(type, ir.TupleType):
        return sum(map(key_bits, type.items))
    assert isinstance(type, Scalar)
    return U8.bits if type is BOOL else type.bits


def key_digit(span: Span, key: ir.Expr, shift: ir.Expr) -> ir.Expr:
    """Bits of the word that holds bit `shift` of the key, from that one upwards."""
    bindings: Bindings = []
    words, shift = _words(span, key, bindings), share(shift, bindings)
    start = 0
    digit: ir.Expr = const(span, 0)
    for word in reversed(words):
        scalar = build.scalar_of(word.type)
        wide = scalar if scalar.bits >= U32.bits else U32
        within = convert(span, primitive(span, "sub", shift, const(span, start)), wide)
        bits = convert(span, primitive(span, "shr", convert(span, word, wide), within), I32)
        is_reached = primitive(span, "le", const(span, start), shift)
        digit = choose(span, is_reached, bits, digit) if start else bits
        start += scalar.bits
    return let(bindings, digit)


def precedes(span: Span, left: ir.Expr, right: ir.Expr) -> ir.Expr:
    bindings: Bindings = []
    pairs = zip(_words(span, left, bindings), _words(span, right, bindings), strict=True)
    op = partial(primitive, span)
    result: ir.Expr = const(span, False, BOOL)
    for x, y in reversed(list(pairs)):
        result = op("or", op("lt", x, y), op("and", op("eq", x, y), result))
    return let(bindings, result)


def _words(span: Span, key: ir.Expr, bindings: Bindings) -> list[ir.Expr]:
    """The most significant first."""
    key = share(key, bindings)
    if isinstance(key.type, ir.TupleType):
        return [word for part in build.unpack(key) for word in _words(span, part, bindings)]
    scalar, op = build.scalar_of(key.type), partial(primitive, span)
    word = U8 if scalar is BOOL else unsigned(scalar)
    middle = const(span, 1 << word.bits - 1, word)
    if not scalar.is_float:
        bits = convert(span, key, word)
        return [share(op("xor", bits, middle) if scalar.kind == "signed" else bits, bindings)]
    # An offset from the middle makes the two zeros one, and NaNs of either sign go last.
    # Signed comparisons, as vectors of a CPU have no others.
    signed = SCALARS[f"i{word.bits}"]
    bits = share(convert(span, op("to_bits", key), signed), bindings)
    size = share(op("and", bits, const(span, signed.highest, signed)), bindings)
    sign = share(op("shr", bits, const(span, word.bits - 1, signed)), bindings)
    offset = op("add", convert(span, op("sub", op("xor", size, sign), sign), word), middle)
    is_nan = op("lt", const(span, scalar.to_bits(math.inf), signed), size)
    return [share(choose(span, is_nan, const(span, word.highest, word), offset), bindings)]
