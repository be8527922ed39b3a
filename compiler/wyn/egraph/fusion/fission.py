"""Takes out of a loop the products that need nothing from its earlier rounds.

    loop best for j < m do min(best, distance(p, qs[j]))
        =>  let ds = map(|q| distance(p, q), qs) in loop best for j < m do min(best, ds[j])

With the map around the loop they then make a nest that can be tiled.
"""

from __future__ import annotations

from functools import partial

from wyn.egraph import ir
from wyn.egraph.access import Accesses, crossed, reads_in
from wyn.egraph.builder import Builder
from wyn.egraph.fusion.regularity import distributable, is_repeatable, is_uniform, is_wide
from wyn.egraph.ir import Block, Nodes
from wyn.egraph.liveness import Liveness
from wyn.egraph.rewriter import Rewriter
from wyn.egraph.walk import count_of, is_long_loop, is_ordered, is_traced, operands, slice_of
from wyn.prims.scalars import I32


def split_loops(body: Block) -> Block | None:
    chosen = {
        loop: products
        for outer in distributable(body)
        for loop in filter(is_long_loop, outer.body.statements)
        if (products := _products(loop, outer))
    }
    return _Splitter(body, chosen).body(body) if chosen else None


def _products(loop: ir.Loop, outer: ir.Sweep) -> list[ir.Statement]:
    if not loop.count or loop.count.type is not I32 or not is_uniform([loop.count], outer.body):
        return []
    if any(x.shape for x in loop.state) or is_ordered(loop) or is_traced(loop):
        return []
    accesses, statements = Accesses(outer.body), loop.body.statements
    axes = outer.body.params + loop.body.params

    def is_product(inner: ir.Statement) -> bool:
        if not is_wide(inner, outer.body) or any(x.shape for x in inner.results):
            return False
        pairs = crossed(accesses.unused(reads_in([inner]), axes))
        return (
            accesses.of(inner).isdisjoint(loop.state)
            and is_repeatable(
                slice_of([s for s in statements if s is not inner], operands([inner]))
            )
            and any(axes[-1] in rows | columns for rows, columns in pairs)
        )

    return list(filter(is_product, statements))


class _Splitter(Rewriter):
    def __init__(self, body: Block, chosen: dict[ir.Loop, list[ir.Statement]]) -> None:
        super().__init__(Builder(optimize=True), Liveness(body, whole_sweeps=True))
        self._chosen = chosen
        self._stored: dict[ir.Statement, tuple[ir.Loop, Nodes]] = {}

    def statement(self, statement: ir.Statement) -> None:
        builder = self.builder
        if statement in self._stored:
            loop, arrays = self._stored[statement]
            at = self.nodes(loop.body.params)
            self.bind(statement.results, [builder.read(x, builder.true, at) for x in arrays])
        else:
            super().statement(statement)

    def on_loop(self, old: ir.Loop) -> None:
        def element(product: ir.Statement, at: Nodes) -> Nodes:
            inner = self.scope(old.head.depth)
            inner.bind(old.body.params, at)
            inner.statements(slice_of(old.body.statements, product.results))
            return inner.nodes(product.results)

        for product in self._chosen.get(old, ()):
            shape = (self.builder.op("max", self.node(count_of(old)), 0),)
            arrays = self.builder.tabulate(shape, partial(element, product))
            self._stored[product] = old, arrays
        super().on_loop(old)
