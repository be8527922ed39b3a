"""Finds the loops that slide a window, as those of a stencil or a filter do.

What a round of such a loop reads depends only on the sum of an index and a counter. So a block of
elements needs it just for one *patch*: the block and its halo.
"""

from __future__ import annotations

from math import prod
from typing import Final, NamedTuple

from wyn.egraph import ir
from wyn.egraph.access import sums_in
from wyn.egraph.ir import Node
from wyn.egraph.linear import linear
from wyn.egraph.walk import has_own_effect, may_spin, nested, operands
from wyn.schedule.nests.jam import Axes, Counted, Jam, Operand
from wyn.schedule.nests.nest import Nest


class Slide(NamedTuple):
    loop: int
    """Which of the jam's."""
    sign: int
    """Of its counter in the sum."""
    unit: int
    """How many elements a round moves it on by: more than one if they are a pixel's channels."""


class Window(Jam):
    """Its first operand is the patch."""

    def __init__(self, nest: Nest, loops: list[Counted], slides: dict[int, Slide]) -> None:
        self.slides: Final = slides
        """By axis. Their loops are the innermost."""
        self._slides_with: dict[Node, bool] = {}
        super().__init__(nest, loops, (), ())

    def along(self, axes: Axes) -> Slide | None:
        return next((self.slides[axis] for axis in axes if axis in self.slides), None)

    def reach(self, axes: Axes, block: int, halo: int) -> int:
        """The patch's size along a side."""
        return block + halo * slide.unit if (slide := self.along(axes)) else block

    def _side_of(self, item: Node | ir.Statement) -> Operand | None:
        if isinstance(item, Node):
            nodes, indices = [item], self.accesses.indices(item)
        else:
            nodes, indices = list(operands([item])), self.accesses.of(item)
        is_moving = any(self.counters[x.loop] in indices for x in self.slides.values())
        is_known = indices <= {*self.nest.indices, *self.counters}
        return self.operands[0] if is_moving and is_known and all(map(self._slid, nodes)) else None

    def _slid(self, node: Node) -> bool:
        """Whether it takes the sliding indices and their counters only as sums."""
        pairs = [
            (self.nest.indices[n], self.counters[k], s) for n, (k, s, _) in self.slides.items()
        ]
        paired = {x for pair in pairs for x in pair[:2]}
        if node not in self._slides_with:
            terms = linear(node).terms if node.type.is_integer else {node: 1}
            parts = [
                x
                for atom in terms
                if not paired.isdisjoint(self.accesses.indices(atom))
                for x in (operands([atom.source]) if atom.source else atom.args)
            ]
            self._slides_with[node] = all(
                terms.get(index, 0) * sign == terms.get(counter, 0)
                for index, counter, sign in pairs
            ) and all(map(self._slid, parts))
        return self._slides_with[node]


def window_of(plain: Jam, last: int) -> Window | None:
    """Along this axis and the one before it.

    A lane past the edge sees the patch with the wrong counter, so its rounds must be safe.
    """
    nest, slides = plain.nest, dict[int, Slide]()
    axes = list(enumerate(nest.indices[: last + 1]))[-2:]
    channels = prod(size.high for size in nest.shape[last + 1 :])
    sums = [terms for read in plain.reads for terms in sums_in(read)]
    for number, counter in reversed(list(enumerate(plain.counters))):
        found = [
            (axis, Slide(number, terms[counter] // terms[index], channels if axis == last else 1))
            for terms in sums
            for axis, index in axes
            if axis not in slides and 0 < abs(terms.get(index, 0)) == abs(terms.get(counter, 0))
        ]
        if not found:
            break
        slides.update(found[:1])
    if not slides:
        return None
    window, indices = Window(nest, plain.loops, slides), {*nest.indices}
    risks = (s for s in nested(window.each_round) if has_own_effect(s) or may_spin(s))
    is_safe = all(indices.isdisjoint(window.accesses.of(s)) for s in risks)
    return window if is_safe and window.can_stage() else None
