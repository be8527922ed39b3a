"""Finds the greatest or least float by integer keys, so that no infinity is its start value.

    reduce(max, -inf, xs)  =>  float(reduce(max, key(-inf), map(key, xs)))

WGSL, and Vulkan without float controls, let a driver assume that every float is finite.
"""

from __future__ import annotations

import math
from typing import Final

from wyn.defunctionalize.context import Codec
from wyn.egraph.builder import Builder, Combine
from wyn.egraph.ir import Fold, Node, Nodes
from wyn.egraph.walk import lane_operators
from wyn.prims.scalars import F32, I32, U32

_STARTS: Final = {"max": -math.inf, "min": math.inf}
_NANS: Final = (1 << 23) - 1
"""How many there are of each sign."""


def on_keys(builder: Builder, fold: Fold, rebuild: Combine) -> tuple[Fold, list[Codec]]:
    """The fold with such scalars as keys, and a codec for each of its scalars. `rebuild` makes
    the operator again."""
    names = [
        name if unit.type is F32 and name in _STARTS and unit.value == _STARTS[name] else None
        for name, unit in zip(lane_operators(fold), fold.neutral, strict=True)
    ]
    codecs = [_codec(builder, name) if name else Codec() for name in names]
    if not any(names):
        return fold, codecs

    def combine(left: Nodes, right: Nodes) -> Nodes:
        plain = [
            tuple([u if n else x for n, u, x in zip(names, fold.neutral, side, strict=True)])
            for side in (left, right)
        ]
        lanes = zip(names, left, right, rebuild(*plain), strict=True)
        return tuple([builder.op(name, x, y) if name else other for name, x, y, other in lanes])

    neutral = tuple([c.encode(unit) for c, unit in zip(codecs, fold.neutral, strict=True)])
    return builder.fold(neutral, combine, fold.commutes), codecs


def _codec(builder: Builder, name: str) -> Codec:
    """Keys sort as the floats do. The offset wraps the NaNs round to the end that loses."""
    op, offset = builder.op, _NANS if name == "max" else -_NANS

    def flipped(word: Node) -> Node:
        return op("xor", word, op("and", op("shr", word, 31), I32.highest))

    return Codec(
        lambda key: op("from_bits", builder.convert(flipped(op("sub", key, offset)), U32)),
        lambda x: op("add", flipped(builder.convert(op("to_bits", x), I32)), offset),
    )
