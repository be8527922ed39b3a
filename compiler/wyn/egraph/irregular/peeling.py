"""Takes the few longest rows out of a map, and runs them one after another.

The operators of such a row are outermost, so each gets the whole device and its best kernels. The
other rows keep a thread each.
"""

from __future__ import annotations

from collections.abc import Callable

from wyn.egraph import ir
from wyn.egraph.ir import Node, Nodes
from wyn.egraph.rewriter import Rewriter


def peeled(
    old: ir.Sweep, whole: Rewriter, short: Rewriter, is_long: Callable[[Node], Node]
) -> Nodes:
    """There is a rewriter for each kind of row."""
    builder, shape = whole.builder, whole.nodes(old.shape)
    count = builder.op("max", builder.product(shape), 0)
    (flags,) = builder.tabulate((count,), lambda at: [is_long(*at)], *old.origins)
    chosen = builder.fill(builder.block_over((count,)), lambda at: [builder.item(flags, *at), *at])
    found, numbers = builder.split(ir.Split((count,), chosen, old.origins))
    rows = [()] * old.width + [whole.nodes(x.shape[len(shape) :]) for x in old.stored]

    def unless_long(at: Nodes) -> Nodes:
        skips = builder.item(flags, builder.ravel(at, shape))
        types = [value.type for value in old.body.results]
        return builder.branch(
            skips, lambda: [*map(builder.zeros, types, rows)], lambda: short.inline(old.body, at)
        )

    def put(array: Node, at: Nodes, value: Node) -> Node:
        def write(inner: Nodes) -> Nodes:
            valid = builder.all(*map(builder.within, at, shape))
            return valid, *at, *inner, builder.item(value, *inner) if inner else value

        space = array.shape[len(at) :]
        body = builder.fill(builder.block_over(space), write)
        return builder.scatter(ir.Scatter((array,), (0,), space, body))[0]

    def long_row(arrays: Nodes, counter: Node) -> Nodes:
        at = builder.unravel(builder.item(numbers, counter), shape)
        values = whole.inline(old.body, at)
        return tuple([put(array, at, x) for array, x in zip(arrays, values, strict=True)])

    body = builder.fill(builder.block_over(shape), unless_long)
    first = builder.sweep(ir.Sweep(shape, body, origins=old.origins), rows)
    arrays = builder.loop(first, found, long_row)
    if not (fold := whole.fold(old.fold)):
        return arrays
    folded, stored = arrays[: old.width], arrays[old.width :]
    totals = builder.reduce(
        shape, lambda at: [builder.row(x, at) for x in folded], fold, *old.origins
    )
    return totals + stored
