"""Runs a call at compile time, if its arguments are constants and it is soon over.

    look_at(@[0, 1, 5], @[0, 0, 0])  =>  its nine results

Inlining would fold such a call too, but would leave a copy of the function wherever it did not.
"""

from __future__ import annotations

from typing import Final

from wyn.egraph import ir
from wyn.egraph.graph import Graph
from wyn.egraph.ir import Block, Node, Nodes

_STEPS_IN_A_CALL: Final = 2_000
_STEPS_IN_A_PROGRAM: Final = 20_000


class _Stuck(Exception):
    """The call must wait for run time."""


class Folder:
    def __init__(self, graph: Graph) -> None:
        self._graph: Final = graph
        self._values: Final[dict[Block, dict[Node, Node]]] = {}
        """Of the nodes of each block, in its latest run. No function reaches itself."""
        self._stuck: Final[set[ir.Function]] = set()
        self._steps = self._deadline = 0

    def call(self, function: ir.Function, args: Nodes) -> Nodes | None:
        if function in self._stuck or function.operates or any(x.value is None for x in args):
            return None
        self._deadline = min(self._steps + _STEPS_IN_A_CALL, _STEPS_IN_A_PROGRAM)
        try:
            return self._run(function.body, args)
        except _Stuck:
            self._stuck.add(function)
            return None

    def _run(self, block: Block, args: Nodes = ()) -> Nodes:
        self._step()
        values = self._values[block] = dict(zip(block.params, args, strict=True))
        for statement in block.statements:
            values.update(zip(statement.results, self._statement(statement), strict=True))
        return self._all(block.results)

    def _statement(self, statement: ir.Statement) -> Nodes:
        self._step()
        match statement:
            case ir.If(condition, then, otherwise):
                return self._run(then if self._value(condition).value else otherwise)
            case ir.Call(function, arguments):
                return self._run(function.body, self._all(arguments))
            case ir.Loop():
                return self._loop(statement)
            case ir.Check(condition) if self._value(condition).value:
                return ()
            case ir.Read(array, guard, indices) if array.table and self._value(guard).value:
                position = self._graph.ravel(self._all(indices), array.shape).integer
                return (array.table[position or 0],)
        raise _Stuck

    def _loop(self, loop: ir.Loop) -> Nodes:
        state = self._all(loop.initial)
        if loop.count is None:
            while self._run(loop.head, state)[0].value:
                state = self._run(loop.body)
            return state
        count = self._value(loop.count)
        for counter in range(count.integer or 0):
            self._run(loop.head, state)
            state = self._run(loop.body, (self._graph.constant(count.type, counter),))
        return state

    def _all(self, nodes: Nodes) -> Nodes:
        return tuple([self._value(node) for node in nodes])

    def _value(self, node: Node) -> Node:
        if node.value is not None:
            return node
        if node.shape or node.block not in self._values:
            raise _Stuck
        values = self._values[node.block]
        if node not in values:
            assert node.prim
            self._step()
            values[node] = self._graph.apply(node.prim, self._all(node.args))
        return self._constant(values[node])

    def _constant(self, node: Node) -> Node:
        """The graph leaves a few operations on constants for run time."""
        if node.value is None:
            raise _Stuck
        return node

    def _step(self) -> None:
        self._steps += 1
        if self._steps > self._deadline:
            raise _Stuck
