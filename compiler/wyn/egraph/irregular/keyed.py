"""A flat histogram whose operator no atomic can apply.

Its values are sorted by bin, and each bin's run is scanned. The last prefix goes into the bin.
"""

from __future__ import annotations

from functools import partial

from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.ir import Node, Nodes
from wyn.egraph.irregular.segments import RowFold


def by_sorting(builder: Builder, scatter: ir.Scatter, fold: RowFold, bits: int) -> Nodes:
    """`scatter` has not been appended. A pass of the sort takes so many `bits`."""
    op, item, shape, origins = builder.op, builder.item, scatter.shape, scatter.origins
    bins, writes = scatter.arrays[0].shape[0], scatter.writes(scatter.body.results)
    assert scatter.fold
    if_valid = partial(builder.select, scatter.body.results[0])
    given = map(if_valid, [write.value for write in writes], scatter.fold.neutral)
    scatter.body.results = if_valid(writes[0].indices[0], bins), *scatter.body.params, *given
    keys, order, *values = builder.sweep(ir.Sweep(shape, scatter.body, origins=origins))

    def one_pass(state: Nodes, number: Node) -> Nodes:
        def keyed(at: Nodes) -> Nodes:
            own = [builder.read(array, builder.true, at) for array in state]
            return op("and", op("shr", own[0], op("mul", number, bits)), (1 << bits) - 1), *own

        body = builder.fill(builder.block_over(shape), keyed)
        return builder.split(ir.Split(shape, body, origins, 1 << bits))

    passes = builder.spans(op("sub", builder.i32(32), op("clz", bins)), bits)
    keys, order = builder.loop((keys, order), passes, one_pass)

    def is_border(index: Node, step: int) -> Node:
        other = op("add", index, step)
        is_same = op("eq", item(keys, index), item(keys, other))
        return op("not", builder.all(builder.within(other, *shape), is_same))

    def flagged(at: Nodes) -> Nodes:
        return runs.mark(is_border(at[0], -1)), *[item(x, item(order, *at)) for x in values]

    runs = fold.segmented()
    prefixes = builder.scan(shape, flagged, runs.fold, tuple, *origins)[runs.fold.width + 1 :]

    def final(at: Nodes) -> Nodes:
        place = item(keys, *at)
        valid = builder.all(is_border(at[0], 1), builder.within(place, bins))
        cells = [(place, *write.indices[1:]) for write in writes]
        old = [item(scatter.arrays[x.array], *cell) for x, cell in zip(writes, cells, strict=True)]
        total = partial(fold.combine, tuple(old), tuple([item(x, *at) for x in prefixes]))
        new = builder.branch(valid, total, lambda: old)
        return valid, *[x for cell, value in zip(cells, new, strict=True) for x in (*cell, value)]

    made = builder.tabulate(shape, final, *origins)
    body = builder.fill(builder.block_over(shape), lambda at: [item(x, *at) for x in made])
    return builder.scatter(ir.Scatter(scatter.arrays, scatter.targets, shape, body, None, origins))
