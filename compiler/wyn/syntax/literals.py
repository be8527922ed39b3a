"""The values of numeric literals."""

from __future__ import annotations

import math
import re

from wyn.diagnostics.source import Span
from wyn.syntax import ast

LONGEST = 1000
"""Characters in a literal. Enough to write any `f64` exactly, and few enough for `int`."""

_INTEGER = re.compile(r"(.*?)([iu]\d+)?")
_FLOAT = re.compile(r"(.*?)(f16|f32|f64)?")


def _split(pattern: re.Pattern[str], span: Span) -> tuple[str, str | None]:
    parts = pattern.fullmatch(span.text.replace("_", "").lower())
    assert parts
    return parts[1], parts[2]


def integer(span: Span) -> ast.IntLiteral:
    digits, suffix = _split(_INTEGER, span)
    return ast.IntLiteral(int(digits, 0 if digits[:2] in ("0x", "0b") else 10), suffix, span)


def floating(span: Span) -> ast.FloatLiteral:
    digits, suffix = _split(_FLOAT, span)
    try:
        value = float.fromhex(digits) if digits.startswith("0x") else float(digits)
    except OverflowError:
        value = math.inf
    return ast.FloatLiteral(value, _narrowing(value, digits), suffix, span)


def _narrowing(value: float, digits: str) -> float:
    """Moves `value` towards the exact number if it could be a tie between two narrower floats."""
    could_tie = value != 0 and (math.frexp(value)[0] * 2**25).is_integer()
    if not could_tie:
        return value
    (top, bottom), (near_top, near_bottom) = _exact(digits), value.as_integer_ratio()
    excess = top * near_bottom - near_top * bottom
    return math.nextafter(value, math.inf if excess > 0 else 0) if excess else value


def _exact(digits: str) -> tuple[int, int]:
    """A numerator and a denominator."""
    is_hex = digits.startswith("0x")
    mantissa, _, exponent = digits.partition("p" if is_hex else "e")
    whole, _, fraction = mantissa.partition(".")
    top, base = (int(whole + fraction, 16), 2) if is_hex else (int(whole + fraction), 10)
    power = int(exponent or 0) - len(fraction) * (4 if is_hex else 1)
    return top * base ** max(power, 0), base ** max(-power, 0)


def negated(
    literal: ast.IntLiteral | ast.FloatLiteral, span: Span
) -> ast.IntLiteral | ast.FloatLiteral:
    if isinstance(literal, ast.IntLiteral):
        return ast.IntLiteral(-literal.value, literal.suffix, span)
    return ast.FloatLiteral(-literal.value, -literal.narrowing, literal.suffix, span)
