"""Rewrite rules, consulted as a node is interned. No rule makes code worse, or assumes that floats
are finite. A commutative primitive arrives with any constant on its right."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Final, TypeAlias

from wyn.egraph.ir import Node
from wyn.prims.scalars import BOOL, FLOATS, I32, INTEGERS, SCALARS, U32, Scalar
from wyn.prims.table import Prim, prim

if TYPE_CHECKING:
    from wyn.egraph.graph import Graph

Rule: TypeAlias = Callable[..., Node | None]
RULES: Final[dict[Prim, list[Rule]]] = defaultdict(list)
_NEAR: Final = 3
"""How deep into an operand the rules look for its terms."""


def rule(names: str, types: Iterable[Scalar]) -> Callable[[Rule], Rule]:
    """The rule is called with the graph, the primitive's name and the operands."""

    def register(function: Rule) -> Rule:
        for scalar in types:
            for name in names.split():
                RULES[prim(name, scalar)].append(function)
        return function

    return register


@rule("add sub or xor shl shr", INTEGERS)
def drop_zero(graph: Graph, name: str, x: Node, y: Node) -> Node | None:
    """x + 0 = x, and likewise."""
    return x if y.value == 0 else None


@rule("mul div", INTEGERS + FLOATS)
def drop_one(graph: Graph, name: str, x: Node, y: Node) -> Node | None:
    """x * 1 = x / 1 = x."""
    return x if y.value == 1 else None


@rule("add sub", FLOATS)
def drop_float_zero(graph: Graph, name: str, x: Node, y: Node) -> Node | None:
    """x + -0.0 = x - 0.0 = x. Not x + 0.0, which changes -0.0."""
    return x if y.value == 0 and (math.copysign(1, y.value) < 0) == (name == "add") else None


@rule("mul and", INTEGERS)
def absorb_zero(graph: Graph, name: str, x: Node, y: Node) -> Node | None:
    """x * 0 = x & 0 = 0. False for floats."""
    return y if y.value == 0 else None


@rule("add sub", INTEGERS)
def cancel_terms(graph: Graph, name: str, x: Node, y: Node) -> Node | None:
    """(x + y) - y = x, (x + 1) + 2 = x + 3: a sum that is left with one term. Integers wrap."""
    if not (x.prim or y.prim or x is y):
        return None
    form = graph.forms.of(x, _NEAR).plus(graph.forms.of(y, _NEAR), 1 if name == "add" else -1)
    constant = graph.constant(x.type, form.constant)
    if not form.terms:
        return constant
    (atom, factor), *others = form.terms.items()
    if others or factor != 1 or atom.type is not x.type or (atom is x and y.value is not None):
        return None
    return graph.op("add", atom, constant)


@rule("add", INTEGERS)
def cancel_subtrahend(graph: Graph, name: str, x: Node, y: Node) -> Node | None:
    """x + (y - x) = y, however many terms y has: the position of an index that it was cut into."""
    for term, difference in ((x, y.operands("sub")), (y, x.operands("sub"))):
        if difference and difference[1] is term:
            return difference[0]
    return None


@rule("mul", INTEGERS)
def gather_factors(graph: Graph, name: str, x: Node, y: Node) -> Node | None:
    """(x * 2 + 1) * 3 = x * 6 + 3. On a long chain of these, Mesa runs out of memory."""
    form = graph.forms.of(x, _NEAR) if x.prim and y.integer is not None else None
    if not form or len(form.terms) != 1:
        return None
    ((atom, factor),) = form.terms.items()
    if factor == 1 or atom.type is not x.type:
        return None
    scaled = graph.op("mul", atom, graph.op("mul", y, factor))
    return graph.op("add", scaled, graph.op("mul", y, form.constant))


@rule("div rem", INTEGERS)
def divide_by_power_of_two(graph: Graph, name: str, x: Node, y: Node) -> Node | None:
    """x / 8 = x >> 3 and x % 8 = x & 7, unless x may be negative."""
    divisor = y.integer
    if not divisor or divisor < 0 or divisor.bit_count() != 1 or x.low < 0:
        return None
    if name == "div":
        return graph.op("shr", x, divisor.bit_length() - 1)
    return graph.op("and", x, divisor - 1)


@rule("div", FLOATS)
def multiply_by_exact_inverse(graph: Graph, name: str, x: Node, y: Node) -> Node | None:
    """x / 4.0 = x * 0.25, as the inverse of a moderate power of two is exact."""
    if y.value is not None and abs(math.frexp(y.value)[0]) == 0.5 and 1e-30 < abs(y.value) < 1e30:
        return graph.op("mul", x, 1 / y.value)
    return None


@rule("and", INTEGERS)
def drop_mask(graph: Graph, name: str, x: Node, y: Node) -> Node | None:
    """x & 31 = x, if x has no other bits."""
    mask = y.integer
    return x if mask is not None and mask & mask + 1 == 0 and 0 <= x.low <= x.high <= mask else None


@rule("and or", (BOOL, *INTEGERS))
@rule("min max", INTEGERS + FLOATS)
def idempotent(graph: Graph, name: str, x: Node, y: Node) -> Node | None:
    """x & x = min(x, x) = x."""
    return x if x is y else None


@rule("xor", INTEGERS)
def cancel_xor(graph: Graph, name: str, x: Node, y: Node) -> Node | None:
    """x ^ x = 0."""
    return graph.constant(x.type, 0) if x is y else None


@rule("not", (BOOL, *INTEGERS))
@rule("neg", FLOATS)
def involution(graph: Graph, name: str, x: Node) -> Node | None:
    """!!x = --x = x."""
    return inner[0] if (inner := x.operands(name)) else None


@rule("and or", [BOOL])
def known_operand(graph: Graph, name: str, x: Node, y: Node) -> Node | None:
    """x && true = x, x && false = false, and dually."""
    if y.value is None:
        return None
    return x if y.value == (name == "and") else y


@rule("eq", [BOOL])
def equal_to_truth(graph: Graph, name: str, x: Node, y: Node) -> Node | None:
    """(x == true) = x, (x == false) = !x."""
    return None if y.value is None else x if y.value else graph.op("not", x)


@rule("lt le eq", INTEGERS)
def compare_ranges(graph: Graph, name: str, x: Node, y: Node) -> Node | None:
    """i < n, if that follows from what i and n are."""
    truth = graph.assumptions.everywhere().compare(name, x, y)
    return None if truth is None else graph.constant(BOOL, truth)


@rule("eq", INTEGERS)
def compare_choice(graph: Graph, name: str, x: Node, y: Node) -> Node | None:
    """(c ? 1 : 2) == 2 is !c: a sum's tag that is made and then matched."""
    choice = x.operands("select")
    if not choice or None in (y.value, choice[0].value, choice[1].value):
        return None
    return graph.select(choice[2], graph.op("eq", choice[0], y), graph.op("eq", choice[1], y))


@rule("min max", INTEGERS)
def ordered_operands(graph: Graph, name: str, x: Node, y: Node) -> Node | None:
    """min(x, y) = x, if x <= y follows from what they are."""
    for small, large in ((x, y), (y, x)):
        if graph.assumptions.everywhere().at_most(small, large):
            return small if name == "min" else large
    return None


@rule("select", SCALARS.values())
def decided_choice(graph: Graph, name: str, x: Node, y: Node, condition: Node) -> Node | None:
    """true ? x : y = c ? x : x = x; !c ? x : y = c ? y : x."""
    if x is y or condition.value is not None:
        return x if condition.value else y
    if inner := condition.operands("not"):
        return graph.select(inner[0], y, x)
    for side, kept in enumerate((x, y)):
        if (inner := kept.operands("select")) and inner[2] is condition:
            return graph.select(condition, *((x, inner[1]) if side else (inner[0], y)))
    return None


@rule("select", [BOOL])
def logical_choice(graph: Graph, name: str, x: Node, y: Node, condition: Node) -> Node | None:
    """c ? x : false = c && x, and the three like it."""
    if x.value is not None:
        if x.value:
            return graph.op("or", condition, y)
        return graph.op("and", graph.op("not", condition), y)
    if y.value is not None:
        if y.value:
            return graph.op("or", graph.op("not", condition), x)
        return graph.op("and", condition, x)
    return None


@rule("select", INTEGERS)
def extreme_choice(graph: Graph, name: str, x: Node, y: Node, condition: Node) -> Node | None:
    """x < y ? x : y = min(x, y), which visibly commutes; y == 0 ? 1 : y = max(y, 1) if y >= 0."""
    compared = condition.operands("lt") or condition.operands("le")
    if compared in ((x, y), (y, x)):
        return graph.op("min" if compared[0] is x else "max", x, y)
    if x.value == 1 and y.low >= 0 and condition.operands("eq") == (y, graph.constant(y.type, 0)):
        return graph.op("max", y, x)
    return None


@rule("to_u32", [I32])
@rule("to_i32", [U32])
def round_trip(graph: Graph, name: str, x: Node) -> Node | None:
    """i32(u32(x)) = x."""
    inner = x.operands(f"to_{x.type}")
    return inner[0] if inner and name == f"to_{inner[0].type}" else None


@rule("to_bits", FLOATS)
def bits_round_trip(graph: Graph, name: str, x: Node) -> Node | None:
    """to_bits(from_bits(x)) = x."""
    return inner[0] if (inner := x.operands("from_bits")) else None
