"""WGSL's literals and vectors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Final

from wyn.backends.text.expressions import Expression, call, shortest_f32
from wyn.prims.scalars import BOOL, F32, F64, Number, Scalar

FROM_BITS: Final = "f32_from_bits"
"""Spells infinities and NaNs, which no constant expression may yield."""

_SUFFIXES: Final = {
    **{"i32": "i", "u32": "u", "i64": "li", "u64": "lu"},
    **{"f16": "h", "f32": "f", "f64": "lf"},
}
_F32_MAX: Final = F32.from_bits(0x7F7FFFFF)


def vector_type(scalar: Scalar, lanes: int) -> str:
    return scalar.name if lanes == 1 else f"vec{lanes}<{scalar}>"


def vector(scalar: Scalar, lanes: Sequence[Expression]) -> Expression:
    return lanes[0] if len(lanes) == 1 else call(vector_type(scalar, len(lanes)), lanes)


def literal(scalar: Scalar, value: Number) -> str:
    if scalar is BOOL:
        return "true" if value else "false"
    suffix = _SUFFIXES[scalar.name]
    if not scalar.is_float:
        # A literal has no sign, and the lowest value has no negation.
        is_lowest = value == scalar.lowest != 0
        return f"{scalar}({value + 1} - 1)" if is_lowest else f"{int(value)}{suffix}"
    if not math.isfinite(value):
        single = f"{FROM_BITS}({F32.to_bits(value):#x}u)"
        return single if scalar is F32 else f"{scalar}({single})"
    if scalar is F32 and abs(value) == _F32_MAX:  # Tint refuses its decimals, which lie above it.
        return f"{'-' * (value < 0)}0x1.fffffep+127f"
    return (repr(float(value)) if scalar is F64 else shortest_f32(value)) + suffix
