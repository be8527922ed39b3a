"""Computes once what a nest would compute alike along one of its axes, as broadcasting does.

    map(|i, j| a[i][j] * exp(g[j]))  =>  let e = map(|j| exp(g[j])) in map(|i, j| a[i][j] * e[j])

Code motion takes work out of inner loops only. It matters on a CPU, which waits for such functions
where a GPU waits for memory.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from math import prod
from typing import Final, TypeAlias

from wyn.egraph import ir
from wyn.egraph.access import Accesses, gains_from_blocks
from wyn.egraph.builder import Builder
from wyn.egraph.fusion.regularity import is_uniform, outermost
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.liveness import Liveness
from wyn.egraph.rewriter import Rewriter
from wyn.egraph.walk import SMALL_ARRAY, arrays_used, nested, operands, operands_first, slice_of

_DEAR: Final = 12
"""The cost of a function such as `exp`."""

_Tables: TypeAlias = dict[Nodes, list[Node]]
"""The values to store, by the axes that they depend on."""


def store_broadcasts(body: Block) -> Block | None:
    sweeps = (s for s in outermost(body) if isinstance(s, ir.Sweep))
    found = {sweep: tables for sweep in sweeps if (tables := _tables_of(sweep))}
    return _Storer(body, found).body(body) if found else None


def _levels(sweep: ir.Sweep, top: Block, outer: Nodes = ()) -> Iterator[tuple[Block, Nodes]]:
    """The bodies of a regular nest, each with all the axes around it."""
    yield sweep.body, (axes := outer + sweep.body.params)
    for inner in sweep.body.statements:
        if isinstance(inner, ir.Sweep) and is_uniform(inner.shape, top):
            yield from _levels(inner, top, axes)


def _extents(axes: Sequence[Node]) -> Nodes:
    return tuple([axis.extent for axis in axes if axis.extent])


def _tables_of(sweep: ir.Sweep) -> _Tables:
    levels, tables = dict(_levels(sweep, sweep.body)), defaultdict[Nodes, list[Node]](list)
    if max(map(len, levels.values())) < 2:
        return {}
    accesses, costs = Accesses(sweep.body), dict[Node, int | None]()
    arrays = [Counter(x.shape) for x in (*arrays_used(sweep), *sweep.results)]

    def cost(root: Node) -> int | None:
        """Of the dearest step towards it. None if it cannot be computed elsewhere."""
        for node in operands_first(root, costs):
            read = node.source
            if node.block.depth < sweep.body.depth:
                costs[node] = None if node.mutable else 0
            elif node.block in levels and (node.prim or node.extent or isinstance(read, ir.Read)):
                given = [cost(x) for x in (read.args if read else node.args)]
                known = [node.prim.cost if node.prim else 0, *filter(None, given)]
                costs[node] = None if None in given else max(known)
            else:
                costs[node] = None
        return costs[root]

    def axes_to_store(node: Node) -> Nodes:
        if not (node.prim and node.type.is_float and (cost(node) or 0) >= _DEAR):
            return ()
        around, used = levels[node.block], accesses.indices(node)
        own = tuple([axis for axis in around if axis in used])
        is_repeated = prod(axis.high + 1 for axis in around if axis not in used) > SMALL_ARRAY
        is_modest = any(Counter(_extents(own)) <= sizes for sizes in arrays)
        return own if is_repeated and is_modest else ()

    seen, stack = set(), [*sweep.body.results, *operands(sweep.body.statements)]
    while stack:
        if (node := stack.pop()) not in seen and node.block.depth >= sweep.body.depth:
            seen.add(node)
            if axes := axes_to_store(node):
                tables[axes].append(node)
            else:
                stack += node.args
    return {} if tables and gains_from_blocks(sweep) else tables  # Tiles stage such values.


class _Storer(Rewriter):
    def __init__(self, body: Block, found: dict[ir.Sweep, _Tables]) -> None:
        super().__init__(Builder(optimize=True), Liveness(body, whole_sweeps=True))
        self._found = found
        self._stored: dict[Block, list[tuple[Node, Node, Nodes]]] = defaultdict(list)
        """Where each value was computed: with its array, and the axes at which to read that."""

    def on_sweep(self, old: ir.Sweep) -> None:
        for axes, values in self._found.get(old, {}).items():
            for value, array in zip(values, self._table(old, axes, values), strict=True):
                self._stored[value.block].append((value, array, axes))
        super().on_sweep(old)

    def _table(self, sweep: ir.Sweep, axes: Nodes, values: list[Node]) -> Nodes:
        def element(at: Nodes) -> Nodes:
            inner = self.scope(sweep.body.depth)
            inner.bind(axes, at)
            inner.statements(slice_of(list(nested(sweep.body.statements)), values))
            return inner.nodes(values)

        builder, levels = self.builder, dict(_levels(sweep, sweep.body))
        # A read may count on there being an element along the other axes.
        others = [axis for value in values for axis in levels[value.block] if axis not in axes]
        zero, (first, *rest) = builder.i32(0), self.nodes(_extents(axes))
        is_used = builder.all(*[builder.op("lt", zero, n) for n in self.nodes(_extents(others))])
        shape = builder.select(is_used, first, zero), *rest
        return builder.tabulate(shape, element, ir.Origin(ir.BROADCAST, builder.span))

    def run(self, block: Block, wanted: Sequence[Node] | None = None) -> Nodes:
        builder = self.builder
        for value, array, axes in self._stored.get(block, ()):
            self.bind([value], [builder.read(array, builder.true, self.nodes(axes))])
        return super().run(block, wanted)
