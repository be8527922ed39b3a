"""The scalars that the host can compute, as plan expressions."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from wyn.artifact.expression import Expression, apply
from wyn.egraph.bounds import Bounds
from wyn.egraph.ir import If, Node, Statement
from wyn.egraph.walk import reachable
from wyn.prims.scalars import BOOL, I32, U32

_LARGEST = 200
"""Expressions are trees, so one that shares much would explode. The device computes it instead."""
_LONG = 24
_ON_BITS = {"add", "sub", "mul", "shl", "and", "or", "xor", "clz", "ctz", "eq", "select"}
_ON_SIGNED = {"div", "rem", "shr", "min", "max", "lt", "le"}


def is_choice(statement: Statement) -> bool:
    """Whether it only picks between pure values, all of which a plan may compute."""
    inside = (inner for block in statement.blocks for inner in block.statements)
    return isinstance(statement, If) and all(map(is_choice, inside))


class Host:
    """A variable holds a value's bits as an `i32`."""

    def __init__(self, variables: dict[Node, Expression]) -> None:
        self.variables = variables
        self.bounds = Bounds(self._signed)
        self._known: dict[Node, tuple[Expression, int] | None] = {}

    def define(self, node: Node, variable: Expression) -> None:
        self.variables[node] = variable
        self._known.clear()

    @contextmanager
    def scope(self) -> Iterator[None]:
        """What is defined inside is forgotten afterwards."""
        outer = dict(self.variables)
        yield
        self.variables = outer
        self._known.clear()

    def expression(self, node: Node) -> Expression | None:
        found = self._sized(node)
        return found[0] if found else None

    def abbreviate(
        self, roots: Iterable[Node], name: Callable[[str, Expression], Expression]
    ) -> None:
        """Gives names to the long expressions among those that the roots are made of."""
        for node in sorted(reachable(roots), key=lambda node: node.id):
            if node.prim and (found := self._sized(node)) and found[1] > _LONG:
                self.define(node, name(node.name or "size", found[0]))

    def _signed(self, node: Node) -> Expression | None:
        return self.expression(node) if node.high <= I32.highest else None

    def _sized(self, node: Node) -> tuple[Expression, int] | None:
        if node not in self._known:
            self._known[node] = self._translate(node)
        return self._known[node]

    def _translate(self, node: Node) -> tuple[Expression, int] | None:
        if node in self.variables:
            return self.variables[node], 1
        if node.type not in (I32, U32, BOOL):
            return None
        if node.integer is not None:
            return int(I32.fit(node.integer)), 1
        name, operands = node.prim.name if node.prim else "", node.args
        if isinstance(branch := node.source, If) and is_choice(branch):
            sides = [side.results[branch.results.index(node)] for side in branch.blocks]
            name, operands = "select", (*sides, branch.condition)
        found = [operand for arg in operands if (operand := self._sized(arg))]
        size = 1 + sum(size for _, size in found)
        if not name or len(found) < len(operands) or size > _LARGEST:
            return None
        args = [operand for operand, _ in found]
        if name in ("to_i32", "to_u32"):
            return args[0], size
        if name == "not":
            return apply("xor", args[0], 1 if node.type is BOOL else -1), size
        if name not in _ON_BITS and (
            name not in _ON_SIGNED or max(a.high for a in node.args) > I32.highest
        ):
            return None
        if name == "rem":
            return apply("sub", args[0], apply("mul", apply("div", *args), args[1])), 2 * size
        return apply(name, *args), size
