"""Makes the scatters or histograms of all the rows of a map into one.

map(|row| hist(bins, op, keys(row), row))  =>  hist(the bins of all rows, op, keys + offsets, rows)
"""

from __future__ import annotations

from collections.abc import Callable

from wyn.egraph import ir
from wyn.egraph.fusion.regularity import is_regular, spans_an_array
from wyn.egraph.ir import Node, Nodes
from wyn.egraph.liveness import suits_atomics
from wyn.egraph.rewriter import Rewriter
from wyn.egraph.walk import is_small


def is_row_scatter(statement: ir.Statement, outer: ir.Sweep) -> bool:
    """Whether it is a scatter that gains more from threads than from having its array near."""
    if not isinstance(statement, ir.Scatter) or not is_regular(statement, outer.body):
        return False
    arrays = statement.arrays
    if is_small(statement.shape):  # It would only make a thread copy a whole row.
        is_last = all(result in outer.yielded for result in statement.results)
        are_made = all(isinstance(x.source, ir.Sweep) and not is_small(x.shape) for x in arrays)
        return is_last and are_made and not statement.fold
    if statement.fold and not (
        suits_atomics(statement.fold) and len({array.shape[0] for array in arrays}) == 1
    ):
        return False
    return spans_an_array(outer, statement.shape)


def scatter_rows(
    rewriter: Rewriter, inner: ir.Scatter, rows: Nodes, resume: Callable[[Nodes], Rewriter]
) -> Nodes:
    """`resume` gives the rewriter for one of the `rows`."""
    builder, rank = rewriter.builder, len(rows)
    shapes = [rows + rewriter.nodes(array.shape) for array in inner.arrays]
    # A histogram finds a bin by one index, so the rows' bins are laid end to end.
    merged = shapes[0][: rank + 1 if inner.fold else 1]

    def read(array: Node, at: Nodes) -> Node:
        return builder.read(array, builder.true, at)

    def packed(at: Nodes) -> Nodes:
        return (builder.ravel(at[: len(merged)], merged), *at[len(merged) :])

    def initial(array: Node, shape: Nodes) -> Node:
        def element(place: Nodes) -> Nodes:
            at = builder.unravel(place[0], merged) + place[1:]
            return (read(resume(at[:rank]).node(array), at[rank:]),)

        return builder.tabulate((builder.product(merged), *shape[len(merged) :]), element)[0]

    def unpacked(array: Node, shape: Nodes) -> Node:
        return builder.tabulate(shape, lambda at: [read(array, packed(at))])[0]

    arrays = tuple(map(initial, inner.arrays, shapes))
    results = scatter_all(rewriter, inner, arrays, rows, resume, packed)
    return tuple(map(unpacked, results, shapes)) if inner.fold else results


def scatter_all(
    rewriter: Rewriter,
    inner: ir.Scatter,
    arrays: Nodes,
    rows: Nodes,
    resume: Callable[[Nodes], Rewriter],
    place: Callable[[Nodes], Nodes] = tuple,
) -> Nodes:
    """Into `arrays`, which have those of all the rows. `place` finds an element there."""
    builder, rank, space = rewriter.builder, len(rows), rows + rewriter.nodes(inner.shape)

    def body(at: Nodes) -> list[Node]:
        yielded = resume(at[:rank]).inline(inner.body, at[rank:])
        writes = [(*place(at[:rank] + w.indices), w.value) for w in inner.writes(yielded)]
        return [yielded[0], *(node for write in writes for node in write)]

    block, fold = builder.fill(builder.block_over(space), body), rewriter.fold(inner.fold)
    return builder.scatter(ir.Scatter(arrays, inner.targets, space, block, fold, inner.origins))
