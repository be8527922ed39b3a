"""Takes an irregular nest out of an operator in which it could not be flattened, such as a scan.

    scatter(xs, map(f, rows), ys)  =>  let at = map(f, rows) in scatter(xs, at, ys)

Fusion joins again whatever then stays a plain map.
"""

from __future__ import annotations

from collections.abc import Sequence

from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.fusion.regularity import hiding_irregular_rows
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.liveness import Liveness
from wyn.egraph.rewriter import Rewriter


def exposed(body: Block) -> Block | None:
    if not (chosen := set(hiding_irregular_rows(body))):
        return None
    exposer = _Exposer(Builder(optimize=True), Liveness(body, whole_sweeps=True))
    exposer.chosen, exposer.stored = chosen, {}
    return exposer.body(body)


class _Exposer(Rewriter):
    chosen: set[ir.Operator]
    stored: dict[Block, dict[Node, Node]]
    """For an operator's body, the arrays that hold what it yields."""

    def statement(self, statement: ir.Statement) -> None:
        if isinstance(statement, ir.Operator) and statement in self.chosen:
            builder, body = self.builder, statement.body
            values = tuple([x for x in body.results if x.block is body and x not in body.params])
            outer, builder.span = builder.span, statement.span or builder.span
            shape, origins = self.nodes(statement.shape), self.origins(statement.origins)
            arrays = builder.tabulate(shape, lambda at: self.inline(body, at, values), *origins)
            builder.span, self.stored[body] = outer, dict(zip(values, arrays, strict=True))
        super().statement(statement)

    def run(self, block: Block, wanted: Sequence[Node] | None = None) -> Nodes:
        if block not in self.stored:
            return super().run(block, wanted)
        builder, arrays, at = self.builder, self.stored[block], self.nodes(block.params)
        return tuple(
            [
                builder.read(arrays[x], builder.true, at) if x in arrays else self.node(x)
                for x in (block.results if wanted is None else wanted)
            ]
        )
