"""Runs a sweep a chunk of rows at a time, so that what is stored for each row has a bound in all.

map(f, xs)  =>  loop ys = zeros for each chunk do ys with [chunk] = map(f, xs[chunk])
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce

from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.ir import Node, Nodes
from wyn.egraph.rewriter import Rewriter
from wyn.egraph.walk import reachable
from wyn.prims.scalars import BOOL, I32

CHUNK = 1 << 23
"""How many elements an array may have for all the rows of a chunk, unless one row has more."""

Locate = Callable[[Nodes], Nodes]
"""Takes an index into a chunk to one into the whole sweep."""


def can_cut(sizes: Sequence[Node]) -> bool:
    """Whether these are known when the call starts, so that buffers need hold only a chunk."""
    return all(
        node.type in (I32, BOOL) and (node.prim or (not node.source and node.block.depth <= 1))
        for node in reachable(sizes)
    )


def by_chunks(
    rewriter: Rewriter,
    sweep: ir.Sweep,
    rows: Sequence[Nodes],
    run: Callable[[Nodes, Locate], Nodes],
) -> Nodes:
    """`rows` are the shapes of what is stored for each index. `run` gives a chunk's results."""
    builder, shape, width = rewriter.builder, rewriter.nodes(sweep.shape), sweep.width
    total = most = builder.product(shape)
    for row in rows:
        fitting = reduce(builder.quotient, rewriter.nodes(row), builder.i32(CHUNK))
        most = builder.op("min", most, fitting)
    most = builder.op("max", most, 1)

    def chunk(state: Nodes, number: Node) -> Nodes:
        first = builder.op("mul", number, most)
        count = builder.op("max", builder.op("min", builder.op("sub", total, first), most), 0)

        def locate(at: Nodes) -> Nodes:
            return builder.unravel(builder.op("add", first, at[0]), shape)

        results, totals = run((count,), locate), state[:width]
        if sweep.fold:
            totals = rewriter.inline(sweep.fold.operator, totals + results[:width])
        return (*totals, *map(partial(_written, builder, locate), state[width:], results[width:]))

    def blank(array: Node) -> Node:
        zero = builder.constant(array.type, 0)
        return builder.tabulate(rewriter.nodes(array.shape), lambda _: [zero])[0]

    neutral = rewriter.nodes(sweep.fold.neutral) if sweep.fold else ()
    return builder.loop((*neutral, *map(blank, sweep.stored)), builder.spans(total, most), chunk)


def _written(builder: Builder, locate: Locate, whole: Node, part: Node) -> Node:
    def write(at: Nodes) -> Nodes:
        return (builder.true, *locate(at[:1]), *at[1:], builder.read(part, builder.true, at))

    body = builder.fill(builder.block_over(part.shape), write)
    return builder.scatter(ir.Scatter((whole,), (0,), part.shape, body))[0]
