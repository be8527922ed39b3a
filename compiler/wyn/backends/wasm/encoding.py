"""Wasm's binary format."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from functools import lru_cache
from typing import Final

from wyn.backends.wasm.opcodes import OPCODES, unsigned
from wyn.prims.scalars import V128, Number, Scalar

HEADER: Final = b"\0asm\1\0\0\0"
VALUE_TYPES: Final = {
    "i32": b"\x7f",
    "i64": b"\x7e",
    "f32": b"\x7d",
    "f64": b"\x7c",
    "v128": b"\x7b",
}

_FUNCTION_TYPE: Final = b"\x60"
_NO_RESULT: Final = b"\x40"
_FIRST_MEMORY: Final = b"\0"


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
    return "v128" if scalar is V128 else f"{'f' if scalar.is_float else 'i'}{scalar.bits}"


def function_type(parameters: Iterable[str], results: Iterable[str]) -> bytes:
    sides = ([VALUE_TYPES[name] for name in side] for side in (parameters, results))
    return _FUNCTION_TYPE + b"".join(map(vector, sides))


def function_body(local_types: Iterable[str], code: bytes) -> bytes:
    declared = [b"\1" + VALUE_TYPES[name] for name in local_types]
    return sized(vector(declared) + code + OPCODES["end"])


def constant(scalar: Scalar, value: Number) -> bytes:
    bits = scalar.to_bits(value)
    opcode = OPCODES[f"{value_type(scalar)}.const"]
    if scalar.is_float or scalar is V128:
        return opcode + bits.to_bytes(scalar.bytes, "little")
    return opcode + signed(bits - (bits >> scalar.bits - 1 << scalar.bits))


@lru_cache(maxsize=4096)
def assemble(text: str) -> bytes:
    return assemble_words(text.split())


def assemble_words(words: Iterable[str]) -> bytes:
    """Instructions, each followed by its immediates. A load or a store always has its offset."""
    rest = iter(words)
    return b"".join([OPCODES[name] + _immediates(name, rest) for name in rest])


def _immediates(name: str, rest: Iterator[str]) -> bytes:
    operation = name.partition(".")[2]
    if name in ("block", "loop", "if"):
        return _NO_RESULT
    if operation == "const":
        return signed(int(next(rest)))
    if name in ("br", "br_if", "call") or operation in ("get", "set", "tee"):
        return unsigned(int(next(rest)))
    encoded = b""
    if operation.startswith(("load", "store", "atomic")):
        # For all but an atomic the alignment is a hint, which engines ignore.
        encoded = bytes([2 if operation.startswith("atomic") else 0]) + unsigned(int(next(rest)))
    elif name.startswith("memory."):
        segment = unsigned(int(next(rest))) if operation == "init" else b""
        return segment + _FIRST_MEMORY * (2 if operation == "copy" else 1)
    lanes = 16 if operation == "shuffle" else operation.endswith("_lane")
    return encoded + bytes([int(next(rest)) for _ in range(lanes)])
