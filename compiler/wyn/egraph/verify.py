"""Checks the scoping and the types of the graph, and what each stage promises beyond them."""

from __future__ import annotations

from collections.abc import Iterable

from wyn.egraph import ir
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.printer import bodies, kind
from wyn.prims.scalars import BOOL, I32, U32


class InvalidGraph(AssertionError):
    pass


def require(holds: object, rule: str) -> None:
    if not holds:
        raise InvalidGraph(rule)


def verify(entries: Iterable[ir.Entry]) -> None:
    for _, body in bodies(entries):
        verify_body(body)


def verify_body(body: Block) -> None:
    _Verifier().block(body)


def _alike(first: Nodes, second: Nodes, what: str) -> None:
    def types(nodes: Nodes) -> list[object]:
        return [(node.type, len(node.shape)) for node in nodes]

    require(types(first) == types(second), f"{what}: {types(first)} against {types(second)}")


class _Verifier:
    def __init__(self) -> None:
        self._defined: set[Node] = set()
        self._open: set[Block] = set()

    def block(self, block: Block, *inner: Block) -> None:
        """The `inner` blocks come after the block's own statements, still in its scope."""
        self._open.add(block)
        self._define(block.params, block)
        for statement in block.statements:
            self._use(statement.args)
            if isinstance(statement, ir.Loop):
                self.block(statement.head, statement.body)
            else:
                for nested in statement.blocks:
                    require(nested.parent is block, "a block lies in its parent")
                    self.block(nested)
            self._define(statement.results, block)
            _check_types(statement)
        self._use(block.results)
        for nested in inner:
            self.block(nested)
        self._open.remove(block)

    def _define(self, nodes: Nodes, block: Block) -> None:
        require(all(node.block is block for node in nodes), "a value belongs to its block")
        require(self._defined.isdisjoint(nodes), "a value is defined once")
        self._defined.update(nodes)
        self._use([size for node in nodes for size in node.shape])

    def _use(self, nodes: Iterable[Node]) -> None:
        stack = list(nodes)
        while stack:
            node = stack.pop()
            require(node.block.depth == 0 or node.block in self._open, f"`{node.name}` is in scope")
            if node.prim and node not in self._defined:
                require(node.prim.operands == tuple(a.type for a in node.args), f"{node.prim} fits")
                self._defined.add(node)
                stack += node.args
            else:
                require(node in self._defined or node.block.depth == 0, "definition precedes use")


def _check_types(statement: ir.Statement) -> None:
    what = kind(statement)
    match statement:
        case ir.If(condition, then, otherwise):
            require(condition.type is BOOL, "a condition is a bool")
            _alike(statement.results, then.results, what)
            _alike(statement.results, otherwise.results, what)
        case ir.Loop(initial, head, body):
            for nodes in (head.params, body.results, statement.results):
                _alike(initial, nodes, what)
        case ir.Call(function, args):
            _alike(args, function.body.params, what)
            _alike(statement.results, function.body.results, what)
        case ir.Read(array, guard, indices):
            require([i.type for i in indices] == [I32] * len(array.shape), "an index for each axis")
            require(
                guard.type is BOOL and statement.results[0].type is array.type, "a read's types"
            )
        case ir.Sweep(shape, body, fold, post):
            _alike(shape, body.params, what)
            _alike(body.results if post else (), post.params if post else (), "post")
            for array, value in zip(statement.stored, statement.yielded, strict=True):
                require(array.shape[: len(shape)] == shape, "a sweep stores over its index space")
                require(len(array.shape) == len(shape) + len(value.shape), "a sweep's rank")
            if fold:
                _alike(fold.neutral, body.results[: fold.width], what)
        case ir.Split(shape, body):
            keys = (BOOL, I32) if len(shape) == 1 else (U32,)
            require(statement.key.type in keys, "a split's key")
            for array, value in zip(statement.stored, statement.yielded, strict=True):
                require(array.type is value.type and not value.shape, "a split moves scalars")
                require(
                    array.shape == (*shape[:-1], statement.count or shape[-1]), "a split's length"
                )
        case ir.Scatter(arrays, _, _, body):
            for write in statement.writes(body.results):
                require(
                    write.value.type is arrays[write.array].type, "a write has the array's type"
                )
    if isinstance(statement, ir.Sweep | ir.Scatter) and (fold := statement.fold):
        _alike(fold.neutral * 2, fold.operator.params, "operator")
        _alike(fold.neutral, fold.operator.results, "operator")
