"""The opcodes of the instructions that the back end uses."""

from __future__ import annotations

from typing import Final


def _each(types: str, operations: str) -> str:
    return " ".join(f"{t}.{operation}" for t in types.split() for operation in operations.split())


_COMPARISONS: Final = "eq ne lt_s lt_u gt_s gt_u le_s le_u ge_s ge_u"
_EXTENSIONS: Final = "extend_low_{0}_s extend_high_{0}_s extend_low_{0}_u extend_high_{0}_u"

# Each key is the opcode of the first of a run of consecutive instructions.
_CORE: Final = {
    0x00: "unreachable nop block loop if else",
    0x0B: "end br br_if",
    0x0F: "return call",
    0x1A: "drop select",
    0x20: "local.get local.set local.tee global.get global.set",
    0x28: _each("i32 i64 f32 f64", "load")
    + " "
    + _each("i32", "load8_s load8_u load16_s load16_u"),
    0x36: _each("i32 i64 f32 f64", "store") + " i32.store8 i32.store16",
    0x3F: "memory.size memory.grow " + _each("i32 i64 f32 f64", "const"),
    0x45: _each("i32 i64", f"eqz {_COMPARISONS}"),
    0x5B: _each("f32 f64", "eq ne lt gt le ge"),
    0x67: _each(
        "i32 i64",
        "clz ctz popcnt add sub mul div_s div_u rem_s rem_u and or xor shl shr_s shr_u rotl rotr",
    ),
    0x8B: _each(
        "f32 f64", "abs neg ceil floor trunc nearest sqrt add sub mul div min max copysign"
    ),
    0xA7: "i32.wrap_i64",
    0xAC: "i64.extend_i32_s i64.extend_i32_u",
    0xB2: _each("f32", "convert_i32_s convert_i32_u convert_i64_s convert_i64_u demote_f64"),
    0xB7: _each("f64", "convert_i32_s convert_i32_u convert_i64_s convert_i64_u promote_f32"),
    0xBC: "i32.reinterpret_f32 i64.reinterpret_f64 f32.reinterpret_i32 f64.reinterpret_i64",
    0xC4: "i64.extend32_s",
}
_BULK: Final = {
    0x00: _each("i32 i64", "trunc_sat_f32_s trunc_sat_f32_u trunc_sat_f64_s trunc_sat_f64_u"),
    0x08: "memory.init data.drop memory.copy",
}
_SIMD: Final = {
    0x00: "v128.load",
    0x04: "v128.load16x4_u",
    0x09: "v128.load32_splat v128.load64_splat v128.store v128.const i8x16.shuffle",
    0x11: _each("i32x4 i64x2 f32x4 f64x2", "splat"),
    0x1B: _each("i32x4 i64x2 f32x4 f64x2", "extract_lane replace_lane"),
    0x37: _each("i32x4", _COMPARISONS) + " " + _each("f32x4 f64x2", "eq ne lt gt le ge"),
    0x4D: _each("v128", "not and andnot or xor bitselect any_true"),
    0x54: _each("v128", "load8_lane load16_lane load32_lane load64_lane"),
    0x58: _each("v128", "store8_lane store16_lane store32_lane store64_lane"),
    0x5C: "v128.load32_zero v128.load64_zero f32x4.demote_f64x2_zero f64x2.promote_low_f32x4",
    0x67: _each("f32x4", "ceil floor trunc nearest"),
    0x74: "f64x2.ceil f64x2.floor",
    0x7A: "f64x2.trunc",
    0x89: "i16x8.extend_low_i8x16_u",
    0x94: "f64x2.nearest",
    0xA4: "i32x4.bitmask",
    0xA7: _each("i32x4", _EXTENSIONS.format("i16x8") + " shl shr_s shr_u add"),
    0xB1: "i32x4.sub",
    0xB5: _each("i32x4", "mul min_s min_u max_s max_u"),
    0xC4: "i64x2.bitmask",
    0xC7: _each("i64x2", _EXTENSIONS.format("i32x4") + " shl shr_s shr_u add"),
    0xD1: "i64x2.sub",
    0xD5: _each("i64x2", "mul eq ne lt_s gt_s le_s ge_s"),
    0xE0: "f32x4.abs f32x4.neg",
    0xE3: _each("f32x4", "sqrt add sub mul div min max pmin pmax") + " f64x2.abs f64x2.neg",
    0xEF: _each("f64x2", "sqrt add sub mul div min max pmin pmax"),
    0xF8: "i32x4.trunc_sat_f32x4_s i32x4.trunc_sat_f32x4_u",
    0xFA: "f32x4.convert_i32x4_s f32x4.convert_i32x4_u",
    0xFC: "i32x4.trunc_sat_f64x2_s_zero i32x4.trunc_sat_f64x2_u_zero",
    0xFE: "f64x2.convert_low_i32x4_s f64x2.convert_low_i32x4_u",
    0x105: _each("f32x4 f64x2", "relaxed_madd relaxed_nmadd"),
    0x10B: _each("i32x4 i64x2", "relaxed_laneselect"),
}
_ATOMIC: Final = {
    0x00: "memory.atomic.notify memory.atomic.wait32",
    0x10: "i32.atomic.load",
    0x17: "i32.atomic.store",
    0x1E: "i32.atomic.rmw.add",
    0x41: "i32.atomic.rmw.xchg",
}


def unsigned(value: int) -> bytes:
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


OPCODES: Final = {
    name: bytes([prefix]) + unsigned(opcode) if prefix else bytes([opcode])
    for prefix, runs in ((0, _CORE), (0xFC, _BULK), (0xFD, _SIMD), (0xFE, _ATOMIC))
    for first, names in runs.items()
    for opcode, name in enumerate(names.split(), first)
}
