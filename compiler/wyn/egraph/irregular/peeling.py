"""Takes rows out of a map, to be flattened or to run one after another.

The operators of a row that runs alone are outermost, so each gets the whole device and its best
kernels.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.fusion.regularity import distributable
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.liveness import Liveness
from wyn.egraph.rewriter import Rewriter
from wyn.egraph.walk import nested, plan_called


def peeled(
    old: ir.Sweep,
    whole: Rewriter,
    light: Rewriter,
    is_heavy: Callable[[Node], Node],
    heavy: Callable[[Nodes, Node], Nodes],
) -> Nodes:
    """The light rows keep a thread each, and their rewriter caps some sizes. `heavy` takes arrays
    of what the rows yield, and the numbers of those that it is to fill in."""
    builder, shape = whole.builder, whole.nodes(old.shape)
    count = builder.op("max", builder.product(shape), 0)
    (flags,) = builder.tabulate((count,), lambda at: [is_heavy(*at)], *old.origins)
    chosen = builder.fill(builder.block_over((count,)), lambda at: [builder.item(flags, *at), *at])
    _, numbers = builder.split(ir.Split((count,), chosen, old.origins))
    rows = _rows(old, whole)

    def unless_heavy(at: Nodes) -> Nodes:
        return builder.branch(
            builder.item(flags, builder.ravel(at, shape)),
            lambda: [*map(builder.zeros, [value.type for value in old.body.results], rows)],
            lambda: light.inline(old.body, at),
        )

    body = builder.fill(builder.block_over(shape), unless_heavy)
    first = builder.sweep(ir.Sweep(shape, body, origins=old.origins), rows)
    return _folded(old, whole, heavy(first, numbers))


def rows_in_turn(body: Block) -> Block | None:
    """Peels all the rows of the maps that call sub-plans."""
    maps = {x for x in distributable(body) if any(map(plan_called, nested(x.body.statements)))}
    peeler = _Peeler(Builder(optimize=True), Liveness(body, whole_sweeps=True))
    peeler.maps = maps
    return peeler.body(body) if maps else None


class _Peeler(Rewriter):
    maps: set[ir.Sweep]

    def on_sweep(self, old: ir.Sweep) -> None:
        if old not in self.maps:
            super().on_sweep(old)
            return
        builder, shape = self.builder, self.nodes(old.shape)
        pairs = zip(old.body.results, _rows(old, self), strict=True)
        blank = tuple([builder.zeros(value.type, shape + row) for value, row in pairs])
        arrays = _each_in_turn(old, self, blank, builder.product(shape), lambda x: x)
        self.bind(old.results, _folded(old, self, arrays))


def _rows(old: ir.Sweep, rewriter: Rewriter) -> list[Nodes]:
    """The shape of each value that the body yields."""
    stored = [rewriter.nodes(array.shape[len(old.shape) :]) for array in old.stored]
    return [*[()] * old.width, *stored]


def in_turn(old: ir.Sweep, rewriter: Rewriter, arrays: Nodes, numbers: Node) -> Nodes:
    number = partial(rewriter.builder.item, numbers)
    return _each_in_turn(old, rewriter, arrays, numbers.shape[0], number)


def _each_in_turn(
    old: ir.Sweep, rewriter: Rewriter, arrays: Nodes, count: Node, number: Callable[[Node], Node]
) -> Nodes:
    """Writes what some rows yield into the arrays."""
    builder, shape = rewriter.builder, rewriter.nodes(old.shape)

    def put(array: Node, at: Nodes, value: Node) -> Node:
        def write(inner: Nodes) -> Nodes:
            valid = builder.all(*map(builder.within, at, shape))
            return valid, *at, *inner, builder.item(value, *inner) if inner else value

        space = array.shape[len(at) :]
        body = builder.fill(builder.block_over(space), write)
        return builder.scatter(ir.Scatter((array,), (0,), space, body))[0]

    def one_row(arrays: Nodes, counter: Node) -> Nodes:
        at = builder.unravel(number(counter), shape)
        values = rewriter.inline(old.body, at)
        return tuple([put(array, at, x) for array, x in zip(arrays, values, strict=True)])

    return builder.loop(arrays, count, one_row)


def _folded(old: ir.Sweep, rewriter: Rewriter, arrays: Nodes) -> Nodes:
    """The sweep's results, from arrays of what its rows yield."""
    builder, shape = rewriter.builder, rewriter.nodes(old.shape)
    if not (fold := rewriter.fold(old.fold)):
        return arrays
    folded, stored = arrays[: old.width], arrays[old.width :]
    totals = builder.reduce(
        shape, lambda at: [builder.row(x, at) for x in folded], fold, *old.origins
    )
    return totals + stored
