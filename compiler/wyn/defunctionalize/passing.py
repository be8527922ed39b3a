"""How arguments reach a function of the graph: as scalars, or as arrays that it borrows."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Final

from wyn.defunctionalize.arrays import Arrays
from wyn.defunctionalize.context import Context
from wyn.defunctionalize.values import (
    Leaf,
    Value,
    View,
    Window,
    leaves,
    manifest,
    rebuilt,
    windowed,
    wrap,
)
from wyn.egraph.ir import Node, Nodes
from wyn.egraph.walk import constant_size, is_small
from wyn.prims.scalars import BOOL, I32, Scalar

MOST_PARAMETERS: Final = 200
_ROOM: Final = 512


class AsScalars:
    """An array travels as its elements, so it must be short."""

    def __init__(self, context: Context, arrays: Arrays) -> None:
        self._context: Final = context
        self._builder: Final = context.builder
        self._arrays: Final = arrays

    def fits(self, dynamic: Sequence[Leaf]) -> bool:
        sizes = [constant_size(leaf.shape) or MOST_PARAMETERS + 1 for leaf in dynamic]
        is_bound = any(isinstance(leaf, View) and leaf.buffers for leaf in dynamic)
        return sum(sizes) <= MOST_PARAMETERS and not is_bound

    def outline(self, leaf: Leaf) -> Hashable:
        """What a function that takes the leaf may rely on."""
        return leaf.type if isinstance(leaf, Node) else (leaf.element, leaf.shape)

    def arguments(self, leaf: Leaf) -> Nodes:
        return self._arrays.unpacked(leaf)

    def parameter(self, leaf: Leaf) -> Leaf:
        """Gives the present block a parameter for each of `arguments`. Returns what they make."""
        scalar = leaf.type if isinstance(leaf, Node) else leaf.element
        params = [self._take(scalar) for _ in range(constant_size(leaf.shape) or 0)]
        return self._like(leaf, iter(params))

    def packed(self, model: Value, nodes: Nodes) -> Value:
        supply = iter(nodes)
        return rebuilt(model, [self._like(leaf, supply) for leaf in leaves(model)])

    def _like(self, leaf: Leaf, supply: Iterator[Node]) -> Leaf:
        if isinstance(leaf, Node):
            return next(supply)
        elements = tuple(islice(supply, constant_size(leaf.shape)))
        return wrap(self._builder, self._builder.literal(leaf.element, leaf.shape, elements))

    def _take(self, scalar: Scalar, shape: Nodes = ()) -> Node:
        block = self._builder.block
        block.params += (self._builder.leaf(block, scalar, shape=shape),)
        return block.params[-1]


class Lending(AsScalars):
    """A long array is stored, and travels as a window: then a slice of it needs no copy."""

    def fits(self, dynamic: Sequence[Leaf]) -> bool:
        """A thread may have no room to store a view."""
        unstored = [view for view in map(_lent, dynamic) if view and not view.window]
        is_storable = not self._context.in_thread or all(is_small(v.shape, _ROOM) for v in unstored)
        return is_storable and super().fits([leaf for leaf in dynamic if not _lent(leaf)])

    def outline(self, leaf: Leaf) -> Hashable:
        if not (view := _lent(leaf)):
            return super().outline(leaf)
        return view.element, tuple([size.value for size in view.shape]), bool(view.buffers), Window

    def arguments(self, leaf: Leaf) -> Nodes:
        if not (view := _lent(leaf)):
            return super().arguments(leaf)
        builder = self._builder
        window = view.window or Window(manifest(builder, view))
        start, _, is_valid = window.bounds(builder, view.shape[0])
        sizes = [size for size in view.shape if size.value is None]
        return *sizes, window.array.shape[0], window.array, start, is_valid

    def parameter(self, leaf: Leaf) -> Leaf:
        if not (view := _lent(leaf)):
            return super().parameter(leaf)
        builder = self._builder
        shape = tuple([self._count() if size.value is None else size for size in view.shape])
        array = self._take(view.element, (self._count(), *shape[1:]))
        borrowed = windowed(builder, array, self._take(I32), shape[0], self._take(BOOL))
        return replace(borrowed, buffers=((builder.true, array),)) if view.buffers else borrowed

    def _count(self) -> Node:
        count = self._take(I32)
        count.low = 0
        return count


def _lent(leaf: Leaf) -> View | None:
    return leaf if isinstance(leaf, View) and (leaf.buffers or not is_small(leaf.shape)) else None
