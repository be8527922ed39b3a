"""Runs a sweep a chunk of rows at a time, so that what is stored for each row has a bound in all.

    map(f, xs)  =>  loop ys = zeros for each chunk do ys with [chunk] = map(f, xs[chunk])

A chunk is a box in the index space, so the nests inside it keep their axes, and can be tiled.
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

CHUNK = "wyn_chunk"
"""The name of such a loop's counter."""

_LOOSE = 1 << 20
"""A cap above this is there against overflow, and says nothing of the size."""

Locate = Callable[[Nodes], Nodes]
"""Takes an index into a chunk to one into the whole sweep."""


def can_cut(shape: Nodes, rows: Sequence[Nodes]) -> bool:
    """Whether a chunk's box is known when the call starts, so that buffers need hold only that."""
    return all(map(_limit, [*shape[1:], *(size for row in rows for size in row)]))


def _limit(size: Node) -> Node | None:
    """It or a bound on it that is known by then, as the extents of an outer chunk have."""
    if all(
        node.type in (I32, BOOL) and (node.prim or (not node.source and node.block.depth <= 1))
        for node in reachable([size])
    ):
        return size
    if size.unclamped is not size:
        return _limit(size.unclamped)
    caps = [x for x in size.operands("min") if x.low <= _LOOSE]
    return next(filter(None, map(_limit, caps)), None)


def by_chunks(
    rewriter: Rewriter,
    sweep: ir.Sweep,
    rows: Sequence[Nodes],
    elements: int,
    run: Callable[[Nodes, Locate], Nodes],
) -> Nodes:
    """`rows` are the shapes of what is stored for each index, and each may have so many `elements`
    in a chunk. `run` gives a chunk's results."""
    builder, shape, width = rewriter.builder, rewriter.nodes(sweep.shape), sweep.width
    op, room = builder.op, builder.i32(elements)

    def limits(sizes: Nodes) -> Nodes:
        return rewriter.nodes(_limit(size) or size for size in sizes)

    fitting = [reduce(builder.quotient, limits(row), room) for row in rows]
    room, box = reduce(partial(op, "min"), fitting), list[Node]()
    for size in reversed(limits(sweep.shape)):
        box.insert(0, op("max", op("min", size, room), 1))
        room = builder.quotient(room, size)
    grid = tuple(map(builder.spans, shape, box))

    def chunk(state: Nodes, number: Node) -> Nodes:
        number.name = CHUNK
        corner = [*map(partial(op, "mul"), builder.unravel(number, grid), box)]
        left = map(partial(op, "sub"), shape, corner)
        extents = tuple([op("max", op("min", x, y), 0) for x, y in zip(left, box, strict=True)])

        def locate(at: Nodes) -> Nodes:
            return (*map(partial(op, "add"), corner, at), *at[len(shape) :])

        results, totals = run(extents, locate), state[:width]
        if sweep.fold:
            totals = rewriter.inline(sweep.fold.operator, totals + results[:width])
        return (*totals, *map(partial(_written, builder, locate), state[width:], results[width:]))

    blanks = [builder.zeros(array.type, rewriter.nodes(array.shape)) for array in sweep.stored]
    neutral = rewriter.nodes(sweep.fold.neutral) if sweep.fold else ()
    return builder.loop((*neutral, *blanks), builder.product(grid), chunk)


def _written(builder: Builder, locate: Locate, whole: Node, part: Node) -> Node:
    def write(at: Nodes) -> Nodes:
        return (builder.true, *locate(at), builder.read(part, builder.true, at))

    body = builder.fill(builder.block_over(part.shape), write)
    return builder.scatter(ir.Scatter((whole,), (0,), part.shape, body))[0]
