"""Pads the rows of a triangle, which makes its nest regular for at most twice the work.

    tabulate(n, |i| sum(tabulate(i, f)))
        =>  tabulate(n, |i| sum(tabulate(n, |j| if j < i then f(j) else 0)))

Its arrays of such lengths are padded too, if they are only read.
"""

from __future__ import annotations

from functools import partial

from wyn.egraph import ir
from wyn.egraph.access import gains_from_blocks
from wyn.egraph.builder import Builder
from wyn.egraph.fusion.regularity import distributable, is_uniform, operators_in, sizes_of
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.linear import is_triangular
from wyn.egraph.liveness import Liveness
from wyn.egraph.rewriter import Rewriter, pick
from wyn.egraph.walk import is_ordered, is_small, is_traced, nested


def pad_triangles(body: Block) -> Block | None:
    """Only where tiles would then repay the idle half."""
    widths: dict[ir.Statement, Node] = {}
    for outer in distributable(body):
        if (found := _widths(outer)) and gains_from_blocks(outer):
            widths |= found
    return _Padder(body, widths).body(body) if widths else None


def _widths(outer: ir.Sweep) -> dict[ir.Statement, Node]:
    """The padded length of each inner loop whose length differs by row. Empty unless all can be
    padded."""
    body, widths = outer.body, dict[ir.Statement, Node]()
    inside = list(nested(body.statements))
    for statement in inside:
        if isinstance(statement, ir.Loop) and statement.count and _has_only_scalars(statement):
            length = statement.count
        elif isinstance(statement, ir.Sweep) and len(statement.shape) == 1 and not statement.post:
            length = statement.shape[0]
        else:
            continue
        if not is_uniform([length], body) and (width := _longest(length, outer)):
            widths[statement] = width
    if not widths or is_ordered(outer) or is_traced(outer):
        return {}
    whole = {x for s in inside for x in s.args[isinstance(s, ir.Read) :]}
    whole.update(x for s in (outer, *inside) for block in s.blocks for x in block.results)
    is_regular = all(
        is_uniform(sizes_of(s), body) for s in operators_in(body) if s not in widths
    ) and all(len(x.shape) <= 1 for s in widths for x in s.results)
    is_only_read = whole.isdisjoint(x for s in widths for x in s.results if x.shape)
    return widths if is_regular and is_only_read else {}


def _has_only_scalars(loop: ir.Loop) -> bool:
    return not any(x.shape for x in loop.state)


def _longest(length: Node, outer: ir.Sweep) -> Node | None:
    axes = zip(outer.body.params, outer.shape, strict=True)
    return next((n for i, n in axes if is_triangular(length, i, n) and not is_small((n,))), None)


class _Padder(Rewriter):
    def __init__(self, body: Block, widths: dict[ir.Statement, Node]) -> None:
        super().__init__(Builder(optimize=True), Liveness(body, whole_sweeps=True))
        self._widths = widths

    def on_sweep(self, old: ir.Sweep) -> None:
        if old not in self._widths:
            super().on_sweep(old)
            return
        builder, fold, shape = self.builder, self.fold(old.fold), (self.node(self._widths[old]),)
        idle = [*(fold.neutral if fold else ()), *[builder.zeros(x.type) for x in old.yielded]]

        def element(at: Nodes) -> Nodes:
            exists = builder.op("lt", *at, *self.nodes(old.shape))
            return builder.branch(exists, partial(self.inline, old.body, at), lambda: idle)

        body = builder.fill(builder.block_over(shape), element)
        self.bind(old.results, builder.sweep(ir.Sweep(shape, body, fold, origins=old.origins)))

    def on_loop(self, old: ir.Loop) -> None:
        if old not in self._widths or not old.count:
            super().on_loop(old)
            return
        builder, kept, count = self.builder, self.alive(old.state), self.node(old.count)

        def one_round(state: Nodes, counter: Node) -> Nodes:
            run = partial(self.inline_round, old, kept, state, counter)
            return builder.branch(builder.op("lt", counter, count), run, lambda: state)

        initial, width = self.nodes(pick(old.initial, kept)), self.node(self._widths[old])
        self.bind(pick(old.results, kept), builder.loop(initial, width, one_round))
