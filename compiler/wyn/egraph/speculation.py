"""Runs statements before the branch that guards them, where they can do no harm."""

from __future__ import annotations

from dataclasses import field

from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.ir import Node, Nodes
from wyn.egraph.liveness import Liveness
from wyn.egraph.rewriter import Rewriter
from wyn.support.records import dataclass


@dataclass
class _Early:
    moved: set[ir.Statement] = field(default_factory=set)
    only_if: Node | None = None
    """While statements are being moved: whether the program would have run them."""


def speculated(rewriter: Rewriter, only_if: Node, block: ir.Block, wanted: Nodes) -> Nodes:
    """Copies a block that the program runs only under a condition, to run without it."""
    inner = Speculator(rewriter.builder, rewriter.live)
    inner._outer, inner._depth, inner._early.only_if = rewriter, block.depth, only_if
    inner.bind(block.params, rewriter.nodes(block.params))
    return inner.run(block, wanted)


class Speculator(Rewriter):
    def __init__(self, builder: Builder, live: Liveness) -> None:
        super().__init__(builder, live)
        self._early = _Early()

    def speculate(self, branch: ir.If, side: ir.Block, statements: list[ir.Statement]) -> None:
        """Copies some of a side's statements to here. The branch will then leave them out."""
        early, builder, taken = self._early, self.builder, self.node(branch.condition)
        outer = early.only_if
        taken = taken if side is branch.then else builder.op("not", taken)
        early.only_if = builder.all(outer or builder.true, taken)
        self.statements(statements)
        early.only_if = outer
        early.moved.update(statements)

    def statements(self, statements: list[ir.Statement]) -> None:
        super().statements([s for s in statements if s not in self._early.moved])

    def on_check(self, old: ir.Check) -> None:
        builder, only_if = self.builder, self._early.only_if or self.builder.true
        holds = builder.op("or", self.node(old.condition), builder.op("not", only_if))
        builder.check(holds, old.failure, *self.nodes(old.values))

    def on_call(self, old: ir.Call) -> None:
        if self._early.only_if and old.function.has_effect:
            self.inline_call(old)
        else:
            super().on_call(old)

    def on_read(self, old: ir.Read) -> None:
        """Its guard may have counted on the branch."""
        builder, (array, guard, *indices) = self.builder, self.nodes(old.args)
        if self._early.only_if:
            guard = builder.all(guard, *map(builder.within, indices, array.shape))
        self.bind(old.results, [builder.read(array, guard, tuple(indices))])
