"""Finds the loops that slide a window, as those of a stencil or a filter do.

What a round of such a loop reads depends only on the sum of an index and a counter. So a block of
elements needs it just for one *patch*: the block and its halo.
"""

from __future__ import annotations

from typing import Final, NamedTuple

from wyn.egraph import ir
from wyn.egraph.ir import Node
from wyn.egraph.linear import linear
from wyn.egraph.walk import has_own_effect, may_spin, nested, operands, reachable
from wyn.schedule.nests.jam import Counted, Jam, Operand
from wyn.schedule.nests.nest import Nest


class Slide(NamedTuple):
    loop: int
    """Which of the jam's."""
    sign: int
    """Of its counter in the sum."""


class Window(Jam):
    """Its first operand is the patch. It slides along the nest's last two axes, or one of them."""

    def __init__(self, nest: Nest, loops: list[Counted], slides: dict[int, Slide]) -> None:
        self.slides: Final = slides
        """By axis. Their loops are the innermost."""
        self._slides_with: dict[Node, bool] = {}
        super().__init__(nest, loops, (), ())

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
        pairs = [(self.nest.indices[n], self.counters[k], s) for n, (k, s) in self.slides.items()]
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


def window_of(plain: Jam) -> Window | None:
    """A lane past the edge sees the patch with the wrong counter, so its rounds must be safe."""
    nest, slides = plain.nest, dict[int, Slide]()
    axes = list(enumerate(nest.indices))[-2:]
    sums = [linear(x).terms for x in reachable(x for r in plain.reads for x in r.indices)]
    for number, counter in reversed(list(enumerate(plain.counters))):
        found = [
            (axis, Slide(number, terms[counter] // terms[index]))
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
