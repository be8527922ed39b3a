"""Wasm's binary format."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from enum import IntEnum
from functools import cache
from typing import Final

from wyn.prims.scalars import Number, Scalar

HEADER: Final = b"\0asm\1\0\0\0"
FUNCTION_TYPE: Final = b"\x60"
NO_RESULT: Final = b"\x40"
VALUE_TYPES: Final = {"i32": b"\x7f", "i64": b"\x7e", "f32": b"\x7d", "f64": b"\x7c"}


class Section(IntEnum):
    CUSTOM = 0
    TYPE = 1
    IMPORT = 2
    FUNCTION = 3
    GLOBAL = 6
    EXPORT = 7
    CODE = 10
    DATA = 11
    DATA_COUNT = 12


def _each(types: str, operations: str) -> str:
    return " ".join(f"{t}.{operation}" for t in types.split() for operation in operations.split())


# Each key is the opcode of the first of a run of consecutive instructions.
_RUNS: Final = {
    0x02: "block loop if else",
    0x0B: "end br br_if",
    0x10: "call",
    0x1B: "select",
    0x20: "local.get local.set local.tee global.get global.set",
    0x28: _each("i32 i64 f32 f64", "load"),
    0x36: _each("i32 i64 f32 f64", "store"),
    0x41: _each("i32 i64 f32 f64", "const"),
    0x45: _each("i32 i64", "eqz eq ne lt_s lt_u gt_s gt_u le_s le_u ge_s ge_u"),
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
    0xFC00: _each("i32 i64", "trunc_sat_f32_s trunc_sat_f32_u trunc_sat_f64_s trunc_sat_f64_u"),
    0xFC08: "memory.init",
}
OPCODES: Final = {
    name: opcode.to_bytes(1 + (opcode > 0xFF), "big")
    for first, names in _RUNS.items()
    for opcode, name in enumerate(names.split(), first)
}


def unsigned(value: int) -> bytes:
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def signed(value: int) -> bytes:
    encoded = bytearray()
    while not -0x40 <= value < 0x40:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value & 0x7F)
    return bytes(encoded)


def sized(data: bytes) -> bytes:
    return unsigned(len(data)) + data


def vector(items: Sequence[bytes]) -> bytes:
    return unsigned(len(items)) + b"".join(items)


def section(number: int, contents: bytes) -> bytes:
    return bytes([number]) + sized(contents)


def value_type(scalar: Scalar) -> str:
    return f"{'f' if scalar.is_float else 'i'}{scalar.bits}"


def function_type(parameters: Iterable[Scalar], results: Iterable[Scalar]) -> bytes:
    sides = ([VALUE_TYPES[value_type(scalar)] for scalar in side] for side in (parameters, results))
    return FUNCTION_TYPE + b"".join(map(vector, sides))


def constant(scalar: Scalar, value: Number) -> bytes:
    bits = scalar.to_bits(value)
    opcode = OPCODES[f"{value_type(scalar)}.const"]
    if scalar.is_float:
        return opcode + bits.to_bytes(scalar.bytes, "little")
    return opcode + signed(bits - (bits >> scalar.bits - 1 << scalar.bits))


def access(kind: str, scalar: Scalar, offset: int) -> bytes:
    """A `load` or `store` at the address on the stack plus `offset`."""
    alignment = scalar.bytes.bit_length() - 1
    return OPCODES[f"{value_type(scalar)}.{kind}"] + bytes([alignment]) + unsigned(offset)


@cache
def assemble(text: str) -> bytes:
    """Instructions in the text format, whose immediates are integers below 64."""
    return b"".join(OPCODES.get(word) or signed(int(word)) for word in text.split())
