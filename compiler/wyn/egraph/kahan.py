"""The step of Kahan's summation, and how long an `f32` sum may be without it."""

from __future__ import annotations

from typing import Final

from wyn.egraph.builder import Builder
from wyn.egraph.ir import Node
from wyn.prims.scalars import F32

BLOCK: Final = 128
"""So many additions are within 4e-6 of the sum of the terms' magnitudes."""


def rounded_away(builder: Builder, base: Node, term: Node, total: Node) -> Node:
    """What `total`, their sum, lacks."""
    op = builder.op
    lost = op("add", op("sub", base, total), term)
    # An infinite total has lost NaN, and must stay infinite. A driver may assume a NaN away.
    is_finite = op("lt", op("and", op("to_bits", lost), 0x7FFFFFFF), 0x7F800000)
    return builder.select(is_finite, lost, builder.constant(F32, 0))
