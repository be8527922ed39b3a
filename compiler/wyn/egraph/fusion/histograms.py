"""Merges histograms that have the same keys, which are then read and tested once.

    (hist(f, as, keys, xs), hist(g, bs, keys, ys))  =>  hist(f x g, zip(as, bs), keys, zip(xs, ys))

A GPU merges only a few sums, as narrow bins are more likely to fit in workgroup memory. If they do
not, it interleaves them and gives each scalar a thread: atomics on neighbouring words go as one.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from typing import Final

from wyn.artifact.profile import Profile
from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.fusion.regularity import outermost
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.liveness import Liveness
from wyn.egraph.rewriter import Rewriter
from wyn.egraph.walk import (
    arrays_used,
    is_ordered,
    is_traced,
    lane_operators,
    reachable,
    size_and_cost,
)
from wyn.prims.scalars import F32

_WIDEST: Final = 16
_WIDEST_ON_A_GPU: Final = 4
_OTHER_BINDINGS: Final = 4
"""The buffers that a kernel needs beside its arrays: status, scalars, and two for a Kahan sum."""
_CHEAP: Final = 64
"""The cost up to which each thread of an element may compute all its scalars."""


def merge_histograms(body: Block, profile: Profile) -> Block | None:
    histograms = [s for s in outermost(body) if isinstance(s, ir.Scatter) and s.fold]
    histograms = [s for s in histograms if profile.is_cpu or _is_plain_sum(s)]
    numbers: dict[Hashable, int] = {}
    keys: dict[ir.Statement, Hashable] = {
        x: _keys_of(x, numbers) for x in histograms if not (is_ordered(x) or is_traced(x))
    }
    if len(set(keys.values())) == len(keys):
        return None
    merger = _Merger(Liveness(body), keys, profile)
    merged = merger.body(body)
    return merged if merger.merges else None


def _is_plain_sum(histogram: ir.Scatter) -> bool:
    (bins, *others), fold = histogram.arrays, histogram.fold
    is_plain = not others and len(bins.shape) == 1 and bins.type is F32
    is_cheap = size_and_cost(histogram.body)[1] <= _CHEAP
    return is_plain and is_cheap and fold is not None and lane_operators(fold) == ["add"]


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
    def __init__(
        self, live: Liveness, keys: dict[ir.Statement, Hashable], profile: Profile
    ) -> None:
        super().__init__(Builder(optimize=True), live)
        self._keys, self._profile = keys, profile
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
                if is_needed or (self._keys.get(statement) == key and self._is_full(group, used)):
                    self._merge(waiting.pop(key))
            if isinstance(statement, ir.Scatter) and statement in self._keys:
                waiting[self._keys[statement]].append(statement)
            else:
                self.statement(statement)
        for group in waiting.values():
            self._merge(group)

    def _is_full(self, group: list[ir.Scatter], wanted: set[Node]) -> bool:
        width, profile = sum(len(x.targets) for x in group), self._profile
        if profile.is_cpu:
            return width >= _WIDEST
        bindings = len(wanted.union(*map(arrays_used, group))) + _OTHER_BINDINGS
        return width >= _WIDEST_ON_A_GPU or bindings > profile.max_storage_buffers

    def _merge(self, group: list[ir.Scatter]) -> None:
        if len(group) == 1:
            self.statement(group[0])
            return
        self.merges.append(group)
        builder, outer = self.builder, self.builder.span
        builder.span = group[-1].span
        versions = partial(self._interleaved, group), partial(self._wide, group)
        results = builder.branch(self._gains_by_interleaving(group), *versions)
        self.bind([result for x in group for result in x.results], results)
        builder.span = outer

    def _gains_by_interleaving(self, group: list[ir.Scatter]) -> Node:
        """Interleaving copies the bins, which pays only if there are at least as many values."""
        builder, profile, width = self.builder, self._profile, len(group)
        if profile.is_cpu or len(group[0].shape) > 1:
            return builder.false
        bins, values = self.nodes(group[0].arrays[0].shape + group[0].shape)
        return builder.all(
            builder.op("lt", builder.i32(profile.private_bins(2 * width)), bins),
            builder.op("le", bins, values),
            builder.op("le", values, profile.max_binding_bytes // (4 * width)),
        )

    def _interleaved(self, group: list[ir.Scatter]) -> Nodes:
        builder, op, first, width = self.builder, self.builder.op, group[0], len(group)
        arrays = self.nodes([x.arrays[0] for x in group])

        def spread(shape: Nodes) -> Nodes:
            return (op("max", op("mul", *shape, width), 0),)

        def own(at: Nodes, values: Sequence[Node]) -> Node:
            lane, found = op("rem", *at, width), values[0]
            for number in range(1, width):
                found = builder.select(op("eq", lane, number), values[number], found)
            return found

        def start(at: Nodes) -> Nodes:
            return (own(at, [builder.item(x, op("div", *at, width)) for x in arrays]),)

        def body(at: Nodes) -> Nodes:
            each = [self.inline(x.body, (op("div", *at, width),)) for x in group]
            valid, key, _ = each[0]
            place = op("add", op("mul", key, width), op("rem", *at, width))
            return valid, place, own(at, [value for _, _, value in each])

        def apart(at: Nodes) -> list[Node]:
            return [builder.item(sums, op("add", op("mul", *at, width), n)) for n in range(width)]

        bins, shape = (
            builder.tabulate(spread(arrays[0].shape), start),
            spread(self.nodes(first.shape)),
        )
        new = ir.Scatter(bins, (0,), shape, builder.fill(builder.block_over(shape), body))
        new.fold, new.origins = self.fold(first.fold), _origins(group)
        (sums,) = builder.scatter(new)
        return builder.tabulate(arrays[0].shape, apart)

    def _wide(self, group: list[ir.Scatter]) -> Nodes:
        builder, shape = self.builder, self.nodes(group[0].shape)
        folds = [x.fold for x in group if x.fold]
        arrays, targets = list[Node](), list[int]()
        for histogram in group:
            targets += [len(arrays) + target for target in histogram.targets]
            arrays += histogram.arrays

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
        new.origins = _origins(group)
        return builder.scatter(new)


def _origins(group: list[ir.Scatter]) -> tuple[ir.Origin, ...]:
    return tuple(dict.fromkeys(origin for x in group for origin in x.origins))
