"""Primitives on values that differ between lanes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Final

from wyn.prims.scalars import BOOL, F32, F64
from wyn.prims.table import Prim
from wyn.ssa import ir
from wyn.ssa.simd.values import Affine, Lanes, Mask, Varying, constant
from wyn.ssa.simd.wasm.vectors import Vectors, shape

_BITWISE: Final = ("and", "or", "xor", "not")
_ON_INTEGERS: Final = {name: name for name in ("add", "sub", "mul")}
_ON_FLOATS: Final = {
    **{name: name for name in ("add", "sub", "mul", "div", "neg", "abs", "sqrt")},
    **{name: name for name in ("floor", "ceil", "trunc")},
    "round": "nearest",
    "madd": "relaxed_madd",
    "nmadd": "relaxed_nmadd",
}
_LOW_WORDS: Final = (0, 2, 4, 6)
_LOW_HALVES: Final = (0, 1, 4, 5)
_HIGH_HALF: Final = (2, 3, 2, 3)


def apply(code: Vectors, primitive: Prim, args: Sequence[Lanes], mask: Mask) -> Varying:
    name, scalar, result = primitive.name, primitive.type, primitive.result
    if name == "select":
        return code.choose(args[2], args[0], args[1])
    if name in _BITWISE:
        return code.each(f"v128.{name}", result, *args)
    if name in ("eq", "lt", "le"):
        return _compare(code, name, args)
    if spelling := (_ON_FLOATS if scalar.is_float else _ON_INTEGERS).get(name):
        return code.each(f"{shape(scalar)}.{spelling}", result, *args)
    if name in ("shl", "shr") and not isinstance(count := args[1], Affine | Varying):
        wrap, sign = "i32.wrap_i64 " * (scalar.bits == 64), f"_{_sign(args[0])}" * (name == "shr")
        text = f"{wrap}{shape(scalar)}.{name}{sign}"
        return Varying(
            result, tuple([code.simd(text, x, count) for x in code.spread(args[0]).parts])
        )
    if name.startswith(("to_", "from_")) and (parts := _convert(code, primitive, args[0])):
        return Varying(result, parts)
    if name in ("div", "rem") and mask and not isinstance(args[1], ir.Constant):
        args = [args[0], code.select(mask, args[1], constant(scalar, 1))]  # Or an idle lane traps.
    rows = ([code.lane(arg, lane) for arg in args] for lane in range(code.width))
    return code.collect([code.compute(primitive, *row, stays=True) for row in rows])


def extreme(code: Vectors, then: Lanes, otherwise: Lanes, takes_less: bool) -> Varying:
    scalar, name = then.type, "min" if takes_less else "max"
    text = f"p{name}" if scalar.is_float else f"{name}_{_sign(then)}"
    return code.each(f"{shape(scalar)}.{text}", scalar, otherwise, then)


def _sign(value: Lanes) -> str:
    return "s" if value.type.kind == "signed" else "u"


def _compare(code: Vectors, name: str, args: Sequence[Lanes]) -> Varying:
    scalar = args[0].type
    if scalar.is_integer and name != "eq":
        name += "_s" if scalar.bits == 64 else f"_{_sign(args[0])}"
        if scalar.bits == 64 and scalar.kind == "unsigned":
            args = [code.each("v128.xor", scalar, x, constant(scalar, 1 << 63)) for x in args]
    truths = code.each(f"{shape(scalar)}.{name}", BOOL, *args)
    if scalar.bits == 32:
        return truths
    return Varying(BOOL, code.narrow(truths.parts, _LOW_WORDS), truths.parts)


def _convert(code: Vectors, primitive: Prim, value: Lanes) -> tuple[ir.Value, ...]:
    """Nothing if Wasm has no vector instruction for it."""
    source, target = primitive.type, primitive.result
    parts = code.spread(value).parts
    sign = "s" if (target if source.is_float else source).kind == "signed" else "u"

    def each(text: str, vectors: Sequence[ir.Value] = parts) -> tuple[ir.Value, ...]:
        return tuple([code.simd(text, vector) for vector in vectors])

    if primitive.name.endswith("_bits"):
        return parts
    if source.is_integer and target.is_integer:
        if source.bits < target.bits:
            texts = [f"i64x2.extend_{half}_i32x4_{sign}" for half in ("low", "high")]
            return tuple([code.simd(text, part) for part in parts for text in texts])
        return parts if source.bits == target.bits else code.narrow(parts, _LOW_WORDS)
    if source.bits == target.bits == 32:
        return each(
            f"i32x4.trunc_sat_f32x4_{sign}" if source is F32 else f"f32x4.convert_i32x4_{sign}"
        )
    if source.bits == 32 and target is F64:
        halves = [half for part in parts for half in (part, code.words(_HIGH_HALF, part, part))]
        text = "promote_low_f32x4" if source is F32 else f"convert_low_i32x4_{sign}"
        return each(f"f64x2.{text}", halves)
    if source is F64 and target.bits == 32:
        text = "f32x4.demote_f64x2_zero" if target is F32 else f"i32x4.trunc_sat_f64x2_{sign}_zero"
        return code.narrow(each(text), _LOW_HALVES)
    return ()
