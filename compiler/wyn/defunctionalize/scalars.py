"""The language's scalar operations, in terms of the machine's.

Operands that a target leaves undefined are guarded here. A type narrower than 32 bits is held in
the 32-bit type of its kind, and brought back into range after each operation.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Final

from wyn.defunctionalize.context import Context
from wyn.egraph.ir import Derived, Node, Nodes
from wyn.prims.scalars import BOOL, F16, F32, F64, I32, SCALARS, U32, Number, Scalar
from wyn.prims.table import NATIVE_HALF, Prim

_WORDS: Final = {"signed": I32, "unsigned": U32, "float": F32}
_EXACT: Final = {"select", "min", "max", "neg", "abs", "floor", "ceil", "trunc", "round", "opaque"}
"""Operations whose result needs no rounding or wrapping if their operands need none."""


def held_as(scalar: Scalar) -> Scalar:
    return _WORDS[scalar.kind] if scalar.bits < 32 else scalar


def stored_as(scalar: Scalar) -> Scalar:
    """What a buffer's element is read and written as: a narrow one is its bits in a `u32`."""
    return U32 if scalar.bits < 32 else scalar


class Scalars:
    def __init__(self, context: Context, library: Callable[[str, Node], Node]) -> None:
        self._context, self._builder, self._library = context, context.builder, library

    def constant(self, scalar: Scalar, value: Number) -> Node:
        return self._builder.constant(held_as(scalar), value)

    def apply(self, prim: Prim, args: Nodes) -> Node:
        builder, name, scalar = self._builder, prim.name, prim.type
        if name == f"to_{prim.result}":
            return self._convert(args[0], scalar, prim.result)
        if name == "from_bits" and self._context.derivatives and args[0].value is None:
            with self._context.differentiating(0):
                value = self.apply(prim, args)
            (result,) = builder.derived(marked := Derived((value,), constants=args))
            marked.span = self._context.span
            return result
        if name in ("min", "max") and scalar.is_float and self._context.derivatives:
            if self._context.in_operator and not self._context.in_fold:
                return self._first_extreme(name, *args)
        elif name in ("shl", "shr"):
            args = (args[0], builder.op("and", args[1], scalar.bits - 1))
        elif name in ("div", "rem") and scalar.is_integer:
            args = (args[0], self._safe_divisor(*args))
        return builder.apply(prim, args) if scalar.bits >= 32 else self._narrow(prim, args)

    def to_stored(self, node: Node, scalar: Scalar) -> Node:
        if scalar is F16:
            return self._library("soft.f16_to_bits", node)
        if scalar.bits < 32:
            return self._builder.op("and", self._builder.convert(node, U32), (1 << scalar.bits) - 1)
        return node

    def from_stored(self, node: Node, scalar: Scalar) -> Node:
        if scalar is F16:
            return self._builder.op("unpack_half", node)
        return self._fit(self._builder.convert(node, held_as(scalar)), scalar)

    def _first_extreme(self, name: str, x: Node, y: Node) -> Node:
        """Of equals the first gets the derivative, as it would in a `Fold`."""
        op = self._builder.op
        reaches = op("le", x, y) if name == "min" else op("le", y, x)
        return self._builder.select(op("or", reaches, op("not", op("eq", y, y))), x, y)

    def _safe_divisor(self, x: Node, y: Node) -> Node:
        """Dividing by 1 gives just what the language defines for zero and for overflow."""
        builder = self._builder
        unsafe = builder.op("eq", y, 0)
        if y.type.kind == "signed":
            overflows = builder.all(builder.op("eq", x, x.type.lowest), builder.op("eq", y, -1))
            unsafe = builder.op("or", unsafe, overflows)
        return builder.select(unsafe, builder.constant(y.type, 1), y)

    def _narrow(self, prim: Prim, args: Nodes) -> Node:
        builder, name, scalar = self._builder, prim.name, prim.type
        if name == "to_bits":
            return self.to_stored(args[0], F16)
        if name == "from_bits":
            return self.from_stored(args[0], F16)
        if name in ("popc", "clz", "ctz"):
            count = builder.op(name, builder.op("and", args[0], (1 << scalar.bits) - 1))
            if name == "clz":
                return builder.op("sub", count, 32 - scalar.bits)
            return builder.op("min", count, scalar.bits)
        if scalar is F16 and self._context.in_operator:
            return builder.op(name, *args)
        if prim in NATIVE_HALF and not self._context.profile.emulates(F16):
            return builder.apply(NATIVE_HALF[prim], args)
        result = builder.op(name, *args)
        return result if name in _EXACT or prim.result is BOOL else self._fit(result, scalar)

    def _fit(self, node: Node, scalar: Scalar) -> Node:
        builder = self._builder
        if scalar is F16:
            if node.value is not None:
                return builder.constant(F32, F16.fit(node.value))
            return self._library("soft.f16_round", node)
        if scalar.bits >= 32 or scalar.lowest <= node.low <= node.high <= scalar.highest:
            return node
        if scalar.kind == "unsigned":
            return builder.op("and", node, scalar.highest)
        spare = 32 - scalar.bits
        return builder.op("shr", builder.op("shl", node, spare), spare)

    def _convert(self, node: Node, source: Scalar, target: Scalar) -> Node:
        builder, held = self._builder, held_as(target)
        if target is BOOL:
            return builder.op("not", builder.op("eq", node, 0))
        if source is BOOL:
            return builder.select(node, builder.constant(held, 1), builder.constant(held, 0))
        if source is F64 and target is F16:
            return self._library("soft.f16_round_f64", node)
        if source.is_float and target.is_integer:
            whole = self._truncate(node, held)
            return builder.op("max", builder.op("min", whole, target.highest), target.lowest)
        if source.is_integer and target.is_integer and node.type.bits != held.bits:
            node = builder.convert(node, SCALARS[f"{node.type.name[0]}{held.bits}"])
        return self._fit(builder.convert(node, held), target)

    def _truncate(self, node: Node, target: Scalar) -> Node:
        """Saturates, and makes 0 of a NaN, which only Wasm does by itself."""
        builder = self._builder
        if self._context.profile.is_cpu or node.value is not None:
            return builder.convert(node, target)
        op, constant, bits = builder.op, builder.constant, builder.op("to_bits", node)
        sign = 1 << bits.type.bits - 1
        if self._context.profile.target == "wgsl" and (node.type, target) == (F32, I32):
            # WGSL saturates too, but at the last whole number that is a float.
            is_high = op("le", builder.i32(F32.to_bits(2.0**31)), builder.convert(bits, I32))
            whole = builder.select(is_high, constant(I32, I32.highest), builder.convert(node, I32))
            is_nan = op("lt", constant(U32, 2 * F32.to_bits(math.inf)), op("shl", bits, 1))
            return builder.select(is_nan, constant(I32, 0), whole)
        size = op("and", bits, sign - 1)
        fits = op("lt", size if target.lowest else bits, node.type.to_bits(target.highest + 1.0))
        is_number = op("le", size, node.type.to_bits(math.inf))
        ends = constant(target, target.highest), constant(target, target.lowest)
        end = builder.select(
            is_number, builder.select(op("lt", bits, sign), *ends), constant(target, 0)
        )
        return builder.select(fits, builder.convert(node, target), end)
