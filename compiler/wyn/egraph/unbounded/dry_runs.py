"""Bounds a size that differs between threads by finding the largest first.

    map(|n| f(iota(n)), ns)  =>  let most = maximum(ns) in map(|n| f(iota(min(n, most))), ns)

The dry run is a copy of the operator that yields nothing but the size, so little of it stays live.
"""

from __future__ import annotations

from typing import Final

from wyn.check.interface import Interface
from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.liveness import Liveness
from wyn.egraph.rewriter import Rewriter, pick, sizes_in, tidy
from wyn.egraph.unbounded.survey import Unbounded, unbounded_arrays
from wyn.egraph.walk import nested, writes


def measured(
    body: Block, found: dict[Node, Unbounded], interface: Interface, *, optimize: bool
) -> tuple[Block, dict[Node, Unbounded]] | None:
    """A body in which fewer sizes lack a bound, with the arrays that still do."""
    wanted: dict[Node, ir.Operator] = {}
    for sizes, operator in found.values():
        if operator and not any(map(writes, operator.body.statements)):
            wanted |= {size: operator for size in sizes if _is_measurable(size, operator)}
    for size, operator in wanted.items():
        bounder = _Bounder(Builder(optimize=optimize), Liveness(body), operator, size)
        attempt = tidy(bounder.body(body), optimize=optimize)
        left = unbounded_arrays(attempt, interface)
        if _count(left) < _count(found):
            return attempt, left
    return None


def _count(found: dict[Node, Unbounded]) -> int:
    return len({size for each in found.values() for size in each.sizes})


def _is_measurable(size: Node, operator: ir.Operator) -> bool:
    """Whether only bodies lie between the two: the operator of a fold has no fixed arguments."""
    owners = {block: s for s in nested([operator]) for block in s.blocks}
    return all(
        not isinstance(owner := owners[block], ir.Operator) or block is owner.body
        for block in size.block.outwards()
        if block in owners
    )


class _Bounder(Rewriter):
    def __init__(self, builder: Builder, live: Liveness, operator: ir.Operator, size: Node) -> None:
        super().__init__(builder, live)
        self._operator: Final = operator
        self._size: Final = size
        self._most: list[Node] = []

    def statement(self, statement: ir.Statement) -> None:
        if statement is self._operator:
            self._most.append(_DryRun(self, self._size).over(self._operator))
        super().statement(statement)

    def node(self, root: Node) -> Node:
        copy = super().node(root)
        return self.builder.op("min", copy, *self._most) if root is self._size else copy


class _DryRun(Rewriter):
    """Follows the way down to the block that defines a size, and brings out its largest value."""

    def __init__(self, outer: Rewriter, size: Node) -> None:
        super().__init__(outer.builder, outer.live)
        self.copies = dict(outer.copies)
        self._size: Final = size
        self._way: Final = set(size.block.outwards())

    def on_check(self, old: ir.Check) -> None:
        """The real run makes it."""

    def over(self, operator: ir.Operator) -> Node:
        builder, shape = self.builder, self.nodes(operator.shape)

        def body(position: Nodes) -> Nodes:
            self.bind(operator.body.params, builder.unravel(position[0], shape))
            return (self._largest(operator.body),)

        flat = (builder.op("max", builder.product(shape), 0),)
        block = builder.fill(builder.block_over(flat), body)
        fold = builder.fold((builder.i32(0),), lambda x, y: [builder.op("max", *x, *y)], True)
        (most,) = builder.sweep(ir.Sweep(flat, block, fold))
        most.name = "longest"
        return builder.op("max", most, 0)

    def _largest(self, block: Block) -> Node:
        """Copies the block's statements, too."""
        largest = self.builder.i32(0)
        for statement in block.statements:
            if statement in self.live.statements:
                if not self._way.isdisjoint(statement.blocks):
                    largest = self._inside(statement)
                self.statement(statement)
        return self.node(self._size) if block is self._size.block else largest

    def _inside(self, statement: ir.Statement) -> Node:
        inner = self.scope(statement.blocks[0].depth)
        if isinstance(statement, ir.Operator):
            return inner.over(statement)
        if isinstance(statement, ir.Loop):
            return inner._rounds(statement)
        assert isinstance(statement, ir.If)
        return self.builder.branch(
            self.node(statement.condition),
            lambda: [inner._largest(statement.then)],
            lambda: [inner._largest(statement.otherwise)],
        )[0]

    def _rounds(self, loop: ir.Loop) -> Node:
        builder, kept = self.builder, self.alive(loop.state)
        state = pick(loop.state, kept)

        def test(params: Nodes) -> Node:
            inner = self.scope(loop.head.depth)
            inner.bind(state, params[:-1])
            return inner.condition(loop)

        def at_head(params: Nodes) -> Node:
            self.bind(state, params[:-1])
            return builder.op("max", params[-1], self._largest(loop.head))

        def body(params: Nodes, *counter: Node) -> Nodes:
            largest = at_head(params)
            self.bind(loop.body.params, counter)
            largest = builder.op("max", largest, self._largest(loop.body))
            return (*self.nodes(pick(loop.body.results, kept)), largest)

        initial = (*self.nodes(pick(loop.initial, kept)), builder.i32(0))
        limit = self.node(loop.count) if loop.count else test
        final = builder.loop(initial, limit, body, sizes_in(state))
        last = self.scope(loop.head.depth)
        last.bind(state, final[:-1])
        return builder.op("max", final[-1], last._largest(loop.head))
