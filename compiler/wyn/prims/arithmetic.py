"""What the primitives compute, where Python's own operators would raise or differ."""

from __future__ import annotations

import math
from collections.abc import Callable

from wyn.prims.scalars import Number, Scalar


def quotient(x: int, y: int) -> int:
    """Truncated towards zero; `x / 0` is `x`."""
    if y == 0:
        return x
    return abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)


def remainder(x: int, y: int) -> int:
    return x - y * quotient(x, y) if y else 0


def divide(x: float, y: float) -> float:
    if y:
        return x / y
    return x * math.copysign(math.inf, y)


def minimum(x: float, y: float) -> float:
    """A NaN loses to a number."""
    return x if x < y or y != y else y


def maximum(x: float, y: float) -> float:
    return x if x > y or y != y else y


def to_whole(rounding: Callable[[float], int]) -> Callable[[float], float]:
    return lambda x: math.copysign(rounding(x), x) if math.isfinite(x) else x


def total(function: Callable[..., float]) -> Callable[..., float]:
    """IEEE's answer where `math` raises: infinity on overflow, NaN outside the domain."""

    def call(*args: float) -> float:
        try:
            return function(*args)
        except OverflowError:
            return math.inf
        except ValueError:
            return math.nan

    return call


def logarithm(function: Callable[[float], float]) -> Callable[[float], float]:
    return lambda x: function(x) if x > 0 else -math.inf if x == 0 else math.nan


def power(x: float, y: float) -> float:
    try:
        return divide(1.0, math.pow(x, -y)) if x == 0 and y < 0 else math.pow(x, y)
    except OverflowError:
        return -math.inf if x < 0 and y % 2 == 1 else math.inf


def conversion(source: Scalar, target: Scalar) -> Callable[..., Number]:
    if source.is_float and target.is_integer:
        return lambda x: int(min(max(x, target.lowest), target.highest)) if x == x else 0
    if source.is_integer and target.is_float and target.bits < 64:
        return lambda x: target.fit(_round_to_odd(x))
    return target.fit


def _round_to_odd(x: int) -> float:
    """A double that rounds to a narrower float as `x` itself does; `float(x)` would round twice."""
    excess = max(0, abs(x).bit_length() - 53)
    kept = x >> excess
    return math.ldexp(kept | (kept << excess != x), excess)
