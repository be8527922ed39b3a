"""The numeric bounds of an integer node, from those of its operands."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from wyn.egraph.ir import Node, Nodes
from wyn.prims.table import Prim

Interval: TypeAlias = tuple[int, int]


def interval(prim: Prim, args: Nodes) -> Interval:
    scalar = prim.result
    bounds = unwrapped(prim, args) if scalar.is_integer and args[0].type.is_integer else None
    if bounds and scalar.lowest <= bounds[0] and bounds[1] <= scalar.highest:
        return bounds
    return scalar.lowest, scalar.highest


def unwrapped(prim: Prim, args: Nodes) -> Interval | None:
    """Bounds on the result as it would be if integers did not wrap."""
    rule = _RULES.get(prim.name)
    return rule(*args) if rule else None


def _product(x: Node, y: Node) -> Interval:
    corners = (x.low * y.low, x.low * y.high, x.high * y.low, x.high * y.high)
    return min(corners), max(corners)


def _quotient(x: Node, y: Node) -> Interval | None:
    if y.low <= 0:
        return None
    return (x.low // y.high if x.low >= 0 else x.low // y.low), max(x.high, 0) // y.low


def _remainder(x: Node, y: Node) -> Interval | None:
    if y.low <= 0:
        return None
    return max(min(x.low, 0), 1 - y.high), min(max(x.high, 0), y.high - 1)


def _low_beside(x: Node, other: Node) -> int:
    """`n - 1` is not negative where an index below `n` exists, as in a clamp to the border."""
    size, one = x.operands("sub") or (None, x)
    if x.low < 0 and one.value == 1:
        extents = (index.extent for block in other.block.outwards() for index in block.params)
        if any(extent and size in (extent, extent.unclamped) for extent in extents):
            return 0
    return x.low


def _conjunction(x: Node, y: Node) -> Interval | None:
    highs = [node.high for node in (x, y) if node.low >= 0]
    return (0, min(highs)) if highs else None


def _any_bits(x: Node, y: Node) -> Interval | None:
    return (0, (1 << max(x.high, y.high).bit_length()) - 1) if min(x.low, y.low) >= 0 else None


def _shifted(shift: Callable[[int, int], int]) -> Callable[[Node, Node], Interval | None]:
    def bounds(x: Node, count: Node) -> Interval | None:
        if count.low < 0 or count.high >= x.type.bits:
            return None
        corners = [shift(end, by) for end in (x.low, x.high) for by in (count.low, count.high)]
        return min(corners), max(corners)

    return bounds


_RULES: dict[str, Callable[..., Interval | None]] = {
    "add": lambda x, y: (x.low + y.low, x.high + y.high),
    "sub": lambda x, y: (x.low - y.high, x.high - y.low),
    "mul": _product,
    "div": _quotient,
    "rem": _remainder,
    "min": lambda x, y: (min(_low_beside(x, y), _low_beside(y, x)), min(x.high, y.high)),
    "max": lambda x, y: (max(x.low, y.low), max(x.high, y.high)),
    "select": lambda x, y, _: (min(x.low, y.low), max(x.high, y.high)),
    "and": _conjunction,
    "or": _any_bits,
    "xor": _any_bits,
    "shl": _shifted(lambda x, by: x << by),
    "shr": _shifted(lambda x, by: x >> by),
    **dict.fromkeys(("popc", "clz", "ctz"), lambda x: (0, x.type.bits)),
    **dict.fromkeys(("to_i32", "to_u32", "to_i64", "to_u64"), lambda x: (x.low, x.high)),
}
