"""The scalar types, and their values as Python numbers.

An integer is a Python `int` inside its type's range. A float is a Python `float` that its type can
hold exactly.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Callable
from functools import cache
from typing import Final, Literal, TypeAlias

Number: TypeAlias = bool | int | float
Kind: TypeAlias = Literal["bool", "signed", "unsigned", "float"]
MatrixUse: TypeAlias = Literal["left", "right", "sum"]

_FLOAT_FORMATS = {16: struct.Struct("<e"), 32: struct.Struct("<f"), 64: struct.Struct("<d")}


class Scalar:
    """A scalar type. There is one instance of each, so compare with `is`."""

    __slots__ = ("bits", "fit", "highest", "is_float", "is_integer", "kind", "lowest", "name")

    def __init__(self, name: str, kind: Kind, bits: int) -> None:
        self.name: Final = name
        self.kind: Final = kind
        self.bits: Final = bits
        """The width in a buffer, where a `bool` takes a whole word."""
        self.is_float: Final = kind == "float"
        self.is_integer: Final = kind in ("signed", "unsigned")
        self.lowest: Final[int] = -(1 << bits - 1) if kind == "signed" else 0
        self.highest: Final[int] = 1 if kind == "bool" else self.lowest + (1 << bits) - 1
        """With `lowest`, the range of an integer type."""
        self.fit: Final[Callable[..., Number]] = (
            _rounding(bits) if self.is_float else _wrapping(self) if self.is_integer else bool
        )
        """Wraps an integer, or rounds a float, into the type."""

    @property
    def bytes(self) -> int:
        return self.bits // 8

    @property
    def zero(self) -> Number:
        return self.fit(0)

    def to_bits(self, value: Number) -> int:
        if self.is_float:
            return int.from_bytes(_FLOAT_FORMATS[self.bits].pack(value), "little")
        return int(value) & (1 << self.bits) - 1

    def from_bits(self, bits: int) -> Number:
        if self.is_float:
            value: float = _FLOAT_FORMATS[self.bits].unpack(bits.to_bytes(self.bytes, "little"))[0]
            return value
        return self.fit(bits)

    def __repr__(self) -> str:
        return self.name


class Vector(Scalar):
    """A value for each lane of a SIMD group, for LLVM. A constant of it is the same in all."""

    __slots__ = ("element", "width")

    def __init__(self, element: Scalar, width: int) -> None:
        super().__init__(f"{element}x{width}", element.kind, element.bits)
        self.element: Final = element
        self.width: Final = width


vector_of: Final = cache(Vector)


class Matrix(Scalar):
    """A cooperative matrix: a square that lies in the registers of a whole subgroup.

    The two factors of a product hold `f16`, and its sum `f32`.
    """

    __slots__ = ("by_columns", "side", "use")

    def __init__(self, side: int, use: MatrixUse, by_columns: bool = False) -> None:
        super().__init__(f"{use}{side}x{side}", "float", 32)
        self.side: Final = side
        self.use: Final = use
        self.by_columns: Final = by_columns
        """How it lay in memory, which PTX must know when it multiplies."""


matrix_of: Final = cache(Matrix)


def _wrapping(scalar: Scalar) -> Callable[[int], int]:
    lowest, mask = scalar.lowest, (1 << scalar.bits) - 1
    return lambda value: (value - lowest & mask) + lowest


def _rounding(bits: int) -> Callable[[float], float]:
    pack, unpack = _FLOAT_FORMATS[bits].pack, _FLOAT_FORMATS[bits].unpack

    def rounded(value: float) -> float:
        try:
            result: float = unpack(pack(value))[0]
        except (OverflowError, struct.error):
            return math.inf if value > 0 else -math.inf
        return result

    return rounded


BOOL: Final = Scalar("bool", "bool", 32)
I8, I16, I32, I64 = (Scalar(f"i{bits}", "signed", bits) for bits in (8, 16, 32, 64))
U8, U16, U32, U64 = (Scalar(f"u{bits}", "unsigned", bits) for bits in (8, 16, 32, 64))
F16, F32, F64 = (Scalar(f"f{bits}", "float", bits) for bits in (16, 32, 64))
V128: Final = Scalar("v128", "unsigned", 128)
"""A Wasm vector. It is no type of the language, and first appears in `wyn.ssa.simd`."""

SIGNED: Final = (I8, I16, I32, I64)
UNSIGNED: Final = (U8, U16, U32, U64)
INTEGERS: Final = SIGNED + UNSIGNED
FLOATS: Final = (F16, F32, F64)
SCALARS: Final = {scalar.name: scalar for scalar in (BOOL, *INTEGERS, *FLOATS)}


def unsigned(scalar: Scalar) -> Scalar:
    """The unsigned type of the same width."""
    return SCALARS[f"u{scalar.bits}"]
