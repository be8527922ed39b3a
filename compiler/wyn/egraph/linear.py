"""Integer nodes as linear combinations of other nodes."""

from __future__ import annotations

from collections.abc import Callable

from wyn.egraph.ir import Node
from wyn.prims.scalars import I32
from wyn.support.records import dataclass

_DEPTH = 6
"""How far to look into a node. Indices are shallow; a long sum would cost quadratic time."""


@dataclass(frozen=True, slots=True)
class Linear:
    terms: dict[Node, int]
    constant: int = 0

    def plus(self, other: Linear, times: int = 1) -> Linear:
        if not other.terms:
            return Linear(self.terms, self.constant + other.constant * times)
        terms = self.terms.copy()
        for atom, factor in other.terms.items():
            if total := terms.get(atom, 0) + factor * times:
                terms[atom] = total
            else:
                terms.pop(atom, None)
        return Linear(terms, self.constant + other.constant * times)

    def shifted(self, by: int) -> Linear:
        return Linear(self.terms, self.constant + by)

    def scaled(self, times: int) -> Linear:
        terms = {atom: factor * times for atom, factor in self.terms.items()} if times else {}
        return Linear(terms, self.constant * times)

    @property
    def low(self) -> int:
        total = self.constant
        for atom, factor in self.terms.items():
            total += factor * (atom.low if factor > 0 else atom.high)
        return total

    @property
    def high(self) -> int:
        total = self.constant
        for atom, factor in self.terms.items():
            total += factor * (atom.high if factor > 0 else atom.low)
        return total


def linear(node: Node) -> Linear:
    """A form that equals `node` modulo its width."""
    return Forms().of(node)


class Forms:
    """Finds the forms of nodes, and remembers them: neighbouring addresses share most of theirs.

    A node whose form `accept` refuses stays an atom: that is how a caller rules out wrapping.
    """

    def __init__(self) -> None:
        self._known: dict[tuple[Node, int], Linear] = {}

    def of(
        self, node: Node, depth: int = _DEPTH, accept: Callable[[Node, Linear], bool] | None = None
    ) -> Linear:
        if isinstance(node.value, int):
            return Linear({}, node.value)
        if not (depth and node.prim):
            return Linear({node: 1})
        if known := self._known.get((node, depth)):
            return known
        name, args, form = node.prim.name, node.args, None
        if name in ("add", "sub"):
            left, right = self.of(args[0], depth - 1, accept), self.of(args[1], depth - 1, accept)
            form = left.plus(right, 1 if name == "add" else -1)
        elif name == "mul" and args[1].integer is not None:
            form = self.of(args[0], depth - 1, accept).scaled(args[1].integer)
        elif name in ("to_i32", "to_u32") and args[0].type.name in ("i32", "u32"):
            form = self.of(args[0], depth - 1, accept)
        if not form or (accept and not accept(node, form)):
            form = Linear({node: 1})
        self._known[node, depth] = form
        return form

    def forget(self) -> None:
        self._known.clear()


def is_triangular(length: Node, index: Node, size: Node) -> bool:
    """Whether a length is about `i` or `n - i`, and at most `n`, for an index `i < n`."""
    form = linear(length.unclamped)
    rises = form.terms == {index: 1} and form.constant in (0, 1)
    falls = form.terms == {size.unclamped: 1, index: -1} and form.constant in (0, -1)
    return (rises or falls) and length.type is I32
