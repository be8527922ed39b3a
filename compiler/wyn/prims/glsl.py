"""The column of the table of primitives for GLSL ES 3.00, which is WGSL's but for these."""

from __future__ import annotations

from typing import Final

from wyn.prims.scalars import BOOL, F32, I32, U32, Scalar

TYPES: Final = {BOOL: "bool", I32: "int", U32: "uint", F32: "float"}

_OF_TRUTHS: Final = {"and": "{} && {}", "or": "{} || {}"}
_OWN: Final = {
    **dict.fromkeys(("popc", "clz", "ctz")),
    "shl": "{} << {}",
    "shr": "{} >> {}",
    "select": "{2} ? {0} : {1}",
    "fma": "{} * {} + {}",
    "round": "roundEven({})",
    "rsqrt": "inversesqrt({})",
    "rough_atan2": "atan({}, {})",
    "to_bits": "floatBitsToUint({})",
    "from_bits": "uintBitsToFloat({})",
}


def spelling(name: str, operand: Scalar, result: Scalar, in_wgsl: str | None) -> str | None:
    if in_wgsl is None or operand not in TYPES or result not in TYPES:
        return None
    if name == f"to_{result}":
        return f"{TYPES[result]}({{}})"
    return (_OWN | _OF_TRUTHS if operand is BOOL else _OWN).get(name, in_wgsl)
