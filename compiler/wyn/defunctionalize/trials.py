"""Tries a fold's operator on rows of unknowns, to learn what it does to each place in them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Final, TypeAlias

from wyn.defunctionalize.values import Leaf, Value, View, leaves, rebuilt
from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.ir import Node, Nodes
from wyn.prims.scalars import Scalar

Operator: TypeAlias = Callable[[Value, Value], Value]


class Trial:
    """Each leaf of each operand is filled with an unknown of its own."""

    def __init__(
        self, builder: Builder, operator: Operator, model: Value, shapes: list[Nodes]
    ) -> None:
        """The operands have the structure of `model`, and their leaves have these shapes."""
        self._builder, self._shapes = builder, shapes
        self.block: Final = builder.block_taking([*map(scalar_of, leaves(model))] * 2)
        self.strays: Final[set[Node]] = set()
        """The unknowns that were read elsewhere than at the indices of the maps around the read."""
        both = [
            View(x.type, shape, partial(self._read, x), self.block) if shape else x
            for x, shape in zip(self.block.params, shapes * 2, strict=True)
        ]
        with builder.inside(self.block):
            joined = operator(rebuilt(model, both), rebuilt(model, both[len(shapes) :]))
        self._joined = leaves(joined)

    def _read(self, unknown: Node, _: Node, at: Nodes) -> Node:
        inner = [x for x in self._builder.block.outwards() if x.depth > self.block.depth]
        if at != tuple([index for block in reversed(inner) for index in block.params]):
            self.strays.add(unknown)
        return unknown

    def unknowns(self, number: int) -> Nodes:
        """A leaf's, on the left and on the right."""
        return self.block.params[number :: len(self._shapes)]

    def element(self, number: int) -> Node | None:
        """That of a leaf of the result, if maps over the leaf's shape make it."""
        leaf, shape = self._joined[number], self._shapes[number]
        node = leaf.stored if isinstance(leaf, View) else leaf
        while shape:
            sweep = node and node.source
            if not (node and isinstance(sweep, ir.Sweep) and sweep.shape) or sweep.fold:
                return None
            if sweep.shape != shape[: len(sweep.shape)]:
                return None
            node, shape = sweep.yielded[sweep.stored.index(node)], shape[len(sweep.shape) :]
        return node


def scalar_of(leaf: Leaf) -> Scalar:
    return leaf.element if isinstance(leaf, View) else leaf.type
