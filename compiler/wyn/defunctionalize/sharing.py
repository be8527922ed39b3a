"""Makes one function of specialisations that came out the same."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import Final

from wyn.egraph import ir
from wyn.egraph.ir import Block, Node


class Functions:
    def __init__(self) -> None:
        self._alike: Final[dict[Hashable, list[ir.Function]]] = defaultdict(list)

    def intern(self, function: ir.Function) -> ir.Function:
        """An earlier function with its name and body, if there is one."""
        others = self._alike[function.name, function.size, function.cost]
        for other in others:
            if _Comparison().blocks(function.body, other.body):
                return other
        others.append(function)
        return function


class _Comparison:
    def __init__(self) -> None:
        self._twins: Final[dict[Node, Node]] = {}

    def blocks(self, ours: Block, theirs: Block) -> bool:
        return (
            self._define(ours.params, theirs.params)
            and len(ours.statements) == len(theirs.statements)
            and all(map(self._statements, ours.statements, theirs.statements))
            and self._nodes(ours.results, theirs.results)
        )

    def _statements(self, ours: ir.Statement, theirs: ir.Statement) -> bool:
        return (
            list(_static(ours)) == list(_static(theirs))
            and self._nodes(ours.args, theirs.args)
            and all(map(self.blocks, ours.blocks, theirs.blocks))
            and self._define(ours.results, theirs.results)
        )

    def _define(self, ours: ir.Nodes, theirs: ir.Nodes) -> bool:
        if [x.type for x in ours] != [x.type for x in theirs]:
            return False
        self._twins.update(zip(ours, theirs, strict=True))
        return all(self._nodes(x.shape, self._twins[x].shape) for x in ours)

    def _nodes(self, ours: ir.Nodes, theirs: ir.Nodes) -> bool:
        return len(ours) == len(theirs) and all([*map(self._node, ours, theirs)])

    def _node(self, ours: Node, theirs: Node) -> bool:
        if ours not in self._twins and ours.prim and ours.prim is theirs.prim:
            self._twins[ours] = theirs if self._nodes(ours.args, theirs.args) else ours
        return self._twins.get(ours, ours) is theirs


def _static(statement: ir.Statement) -> Iterator[object]:
    """All of it but its nodes and the contents of its blocks."""
    yield type(statement), len(statement.blocks)
    match statement:
        case ir.Call(function):
            yield function
        case ir.Check(_, failure):
            yield failure, statement.span
        case ir.Operate(operation):
            yield operation
        case ir.Loop(initial):
            yield len(initial)
        case ir.Sweep(shape, _, fold):
            yield len(shape), fold and (fold.width, fold.commutes)
        case ir.Scatter(arrays, targets, shape):
            yield len(arrays), targets, len(shape)
        case _ if not isinstance(statement, ir.If | ir.Read | ir.Literal):
            yield statement
