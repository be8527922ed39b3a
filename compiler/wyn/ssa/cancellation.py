"""Finds the float operations that regrouping would change by more than a rounding.

    (x + y) - x     (x + 1e7) - 1e7     1.0 + e == 1.0     x != x     f64(f32(x))

Drivers simplify as if floats were real numbers. These are how a program gets at a rounding error,
so their operands are hidden from the driver. Other arithmetic is left for it to fuse.
"""

from __future__ import annotations

from typing import Final, TypeAlias

from wyn.egraph.ir import Node

_Terms: TypeAlias = tuple[frozenset[Node], float]
"""The variables in a sum, whatever their factors, and its constant."""

_SIGNS: Final = {
    "add": 1,
    "half_add": 1,
    **dict.fromkeys(("sub", "half_sub", "eq", "lt", "le"), -1),
}
_DEPTH: Final = 4
_NEARLY: Final = 1 / 16


def hidden_operands(node: Node) -> tuple[int, ...]:
    """The positions of the operands that must stay as they were rounded."""
    prim = node.prim
    if not prim or not prim.type.is_float:
        return ()
    if prim.name == "to_f64":
        return (0,) if node.args[0].operands("to_f32") else ()
    if prim.name not in _SIGNS:
        return ()
    left, right = node.args
    if left is right:
        return (0,) if _SIGNS[prim.name] < 0 else ()
    sums = tuple([at for at, arg in enumerate(node.args) if _is_sum(arg)])
    if not sums:
        return ()
    (ours, x), (theirs, y) = _terms(left, _DEPTH), _terms(right, _DEPTH)
    constants_cancel = not (ours and theirs) and abs(x + _SIGNS[prim.name] * y) < _NEARLY * abs(x)
    return sums if constants_cancel or not ours.isdisjoint(theirs) else ()


def _is_sum(node: Node) -> bool:
    if inner := node.operands("neg"):
        return _is_sum(inner[0])
    return bool(node.prim and node.prim.name in _SIGNS)


def _terms(node: Node, depth: int) -> _Terms:
    if node.value is not None:
        return frozenset(), node.value
    name = node.prim.name if node.prim and depth else ""
    if name in _SIGNS:
        (ours, x), (theirs, y) = (_terms(arg, depth - 1) for arg in node.args)
        return ours | theirs, x + _SIGNS[name] * y
    factor = -1 if name == "neg" else node.args[1].value if name == "mul" else None
    if factor is None:
        return frozenset([node]), 0
    if _is_sum(node.args[0]) and name == "mul":
        return frozenset([node.args[0]]), 0  # Drivers do not multiply sums out.
    variables, constant = _terms(node.args[0], depth - 1)
    return variables, factor * constant
