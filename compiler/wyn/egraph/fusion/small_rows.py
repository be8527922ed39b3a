"""Gives a map a second version for when the arrays that each element updates are short.

    map(|a| eliminate(a))  =>  if n <= 16 then map(|a| eliminate(a[..min(n, 16)])) else ...

With a constant bound they are variables, and a CPU can run several elements in a vector's lanes.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Final

from wyn.egraph import ir
from wyn.egraph.bounds import Bounds
from wyn.egraph.builder import Builder
from wyn.egraph.fusion.regularity import is_uniform, outermost
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.liveness import Liveness
from wyn.egraph.rewriter import Rewriter, pick
from wyn.egraph.walk import is_lending, is_ordered, nested, operands, reachable
from wyn.prims.scalars import I32

_SHORT: Final = 16
"""A longer row fills vectors by itself."""
_MOST_ELEMENTS: Final = 1024


def version_small_rows(body: Block) -> Block | None:
    maps = (s for s in outermost(body) if isinstance(s, ir.Sweep))
    chosen = {sweep: sizes for sweep in maps if (sizes := _sizes_to_bound(sweep))}
    return _Versioner(body, chosen).body(body) if chosen else None


def _sizes_to_bound(sweep: ir.Sweep) -> list[Node]:
    inside = list(nested(sweep.body.statements))
    loops = (s for s in inside if isinstance(s, ir.Loop))
    if not any(state.shape for loop in loops for state in loop.state) or is_ordered(sweep):
        return []
    shapes = {result.shape for s in inside for result in s.results}
    sizes = [size for shape in shapes for size in shape]
    if not is_uniform(sizes, sweep.body) or any(
        isinstance(s, ir.Split) or is_lending(s) for s in inside
    ):
        return []
    unknown = [x for x in reachable(sizes) if not x.prim and x.high > _SHORT and x.value is None]
    bounds = Bounds(lambda node: _SHORT if node in unknown else None)
    rooms = map(bounds.capacity, shapes)
    fits = all(isinstance(room, int) and room <= _MOST_ELEMENTS for room in rooms)
    is_free = all(x.type is I32 and x not in sweep.shape for x in unknown)
    return sorted(unknown, key=lambda x: x.id) if fits and is_free else []


class _Versioner(Rewriter):
    def __init__(self, body: Block, chosen: dict[ir.Sweep, list[Node]]) -> None:
        super().__init__(Builder(optimize=True), Liveness(body))
        self._chosen = chosen
        self._bounded: tuple[Block, list[Node]] | None = None

    def on_sweep(self, old: ir.Sweep) -> None:
        if not (sizes := self._chosen.get(old)):
            super().on_sweep(old)
            return
        builder, results = self.builder, pick(old.results, self.alive(old.results))

        def version(*, is_short: bool) -> Nodes:
            self._bounded = (old.body, sizes) if is_short else None
            Rewriter.on_sweep(self.scope(old.body.depth), old)
            return self.nodes(results)

        are_short = builder.all(*[builder.op("le", x, _SHORT) for x in self.nodes(sizes)])
        sides = [partial(version, is_short=side) for side in (True, False)]
        self.bind(results, builder.branch(are_short, *sides))

    def run(self, block: Block, wanted: Sequence[Node] | None = None) -> Nodes:
        """Inside that body, all that follows from the sizes is computed again."""
        if not self._bounded or block is not self._bounded[0]:
            return super().run(block, wanted)
        inner = self.scope(0)
        used = reachable([*operands(block.statements), *block.results])
        for node in (*block.params, *(x for x in used if not x.prim and is_uniform([x], block))):
            copy = self.node(node)
            inner.copies[node] = (
                self.builder.op("min", copy, _SHORT) if node in self._bounded[1] else copy
            )
        return Rewriter.run(inner, block, wanted)
