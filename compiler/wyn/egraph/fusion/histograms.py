"""Merges histograms that have the same keys, which are then read and tested once.

    (hist(f, as, keys, xs), hist(g, bs, keys, ys))  =>  hist(f x g, zip(as, bs), keys, zip(xs, ys))

This is for a CPU. On a GPU, narrow bins are more likely to fit in workgroup memory.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import Final

from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.fusion.regularity import outermost
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.liveness import Liveness
from wyn.egraph.rewriter import Rewriter
from wyn.egraph.walk import arrays_used, is_ordered, is_traced, reachable

_WIDEST: Final = 16


def merge_histograms(body: Block) -> Block | None:
    histograms = [s for s in outermost(body) if isinstance(s, ir.Scatter) and s.fold]
    numbers: dict[Hashable, int] = {}
    keys = {x: _keys_of(x, numbers) for x in histograms if not (is_ordered(x) or is_traced(x))}
    if len(set(keys.values())) == len(keys):
        return None
    merger = _Merger(Liveness(body), keys)
    merged = merger.body(body)
    return merged if merger.merges else None


def _keys_of(histogram: ir.Scatter, numbers: dict[Hashable, int]) -> Hashable:
    """Equal for histograms that write to the same bins, by value numbering across their bodies."""
    body = histogram.body
    known: dict[Node, Hashable] = {x: ("index", axis) for axis, x in enumerate(body.params)}

    def number(root: Node) -> Hashable:
        for node in sorted(reachable([root]), key=lambda node: node.id):
            read = node.source if isinstance(node.source, ir.Read) else None
            if node not in known and node.block is body and (node.prim or read):
                inputs = map(number, read.args) if read else [known.get(x, x) for x in node.args]
                known[node] = numbers.setdefault((node.prim, *inputs), len(numbers))
        return known.get(root, root)

    valid, key = map(number, body.results[:2])
    return histogram.shape, histogram.arrays[0].shape[0], valid, key


class _Merger(Rewriter):
    def __init__(self, live: Liveness, keys: dict[ir.Scatter, Hashable]) -> None:
        super().__init__(Builder(optimize=True), live)
        self._keys = keys
        self.merges: list[list[ir.Scatter]] = []

    def statements(self, statements: list[ir.Statement]) -> None:
        """A histogram waits for others until its result is needed."""
        if self._keys.keys().isdisjoint(statements):
            super().statements(statements)
            return
        waiting: dict[Hashable, list[ir.Scatter]] = defaultdict(list)
        for statement in statements:
            used = set(arrays_used(statement))
            for key, group in list(waiting.items()):
                is_needed = any(not used.isdisjoint(x.results + x.arrays) for x in group)
                if is_needed or sum(len(x.targets) for x in group) >= _WIDEST:
                    self._merge(waiting.pop(key))
            if isinstance(statement, ir.Scatter) and statement in self._keys:
                waiting[self._keys[statement]].append(statement)
            else:
                self.statement(statement)
        for group in waiting.values():
            self._merge(group)

    def _merge(self, group: list[ir.Scatter]) -> None:
        if len(group) == 1:
            self.statement(group[0])
            return
        self.merges.append(group)
        builder, shape = self.builder, self.nodes(group[0].shape)
        folds = [x.fold for x in group if x.fold]
        arrays = [array for x in group for array in x.arrays]
        targets = [arrays.index(x.arrays[target]) for x in group for target in x.targets]

        def body(at: Nodes) -> Nodes:
            each = [self.inline(x.body, at) for x in group]
            return each[0][0], *[node for yielded in each for node in yielded[1:]]

        def combine(left: Nodes, right: Nodes) -> Iterator[Node]:
            for fold in folds:
                yield from self.inline(fold.operator, left[: fold.width] + right[: fold.width])
                left, right = left[fold.width :], right[fold.width :]

        neutral = self.nodes([unit for fold in folds for unit in fold.neutral])
        new = ir.Scatter(
            self.nodes(arrays), tuple(targets), shape, builder.fill(builder.block_over(shape), body)
        )
        new.fold = builder.fold(neutral, lambda x, y: list(combine(x, y)), True)
        new.origins = tuple(dict.fromkeys(origin for x in group for origin in x.origins))
        outer, builder.span = builder.span, group[-1].span
        self.bind([result for x in group for result in x.results], builder.scatter(new))
        builder.span = outer
