"""Stores a map's short rows as columns, if it is only transposed, so that no copy has to.

    flatten(transpose(map(|j| [a, b])))  =>  scatter(blank, |j| (j, a), (n + j, b))

Computing an element where it is read would repeat the work that a row shares, as in a butterfly.
Neighbouring threads now also store neighbouring elements.
"""

from __future__ import annotations

from collections import Counter
from itertools import pairwise
from typing import Final

from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.fusion.regularity import outermost
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.liveness import Liveness
from wyn.egraph.rewriter import Rewriter
from wyn.egraph.walk import is_ordered, is_small, nested, operands, reachable, size_and_cost

_MOST_CODE: Final = 48
"""Of the second map, which is repeated for each item of a row."""


def store_as_columns(body: Block) -> Block | None:
    blocks = [
        body,
        *(x for s in outermost(body) if isinstance(s, ir.If | ir.Loop) for x in s.blocks),
    ]
    pairs = {
        first: second
        for block in blocks
        for first, second in pairwise(s for s in block.statements if not isinstance(s, ir.Check))
        if isinstance(first, ir.Sweep) and isinstance(second, ir.Sweep)
        if _has_short_rows(first) and _is_only_reader(second, first, body)
    }
    if not pairs:
        return None
    storer = _Storer(body, pairs)
    stored = storer.body(body)
    return stored if storer.producers else None


def _has_short_rows(sweep: ir.Sweep) -> bool:
    rows = {value.shape for value in sweep.yielded}
    is_short = len(rows) == 1 and all(len(row) == 1 and is_small(row) for row in rows)
    return is_short and not sweep.fold and not is_ordered(sweep)


def _reads(reader: ir.Sweep, producer: ir.Sweep) -> list[ir.Read]:
    reads = (s for s in reader.body.statements if isinstance(s, ir.Read))
    return [read for read in reads if read.array.source is producer]


def _is_only_reader(reader: ir.Sweep, producer: ir.Sweep, body: Block) -> bool:
    """Whether it is a light map of scalars that has all the uses, and all at one place."""
    reads, uses = _reads(reader, producer), Counter([*operands(body.statements), *body.results])
    return (
        not (reader.fold or is_ordered(reader))
        and not any(x.shape for s in nested(reader.body.statements) for x in s.results)
        and not any(value.shape for value in reader.yielded)
        and len({read.indices for read in reads}) == 1
        and all(read.guard.value for read in reads)
        and sum(uses[array] for array in producer.results) == len(reads)
        and size_and_cost(reader.body)[0] <= _MOST_CODE
    )


class _Storer(Rewriter):
    def __init__(self, body: Block, pairs: dict[ir.Sweep, ir.Sweep]) -> None:
        super().__init__(Builder(optimize=True), Liveness(body, whole_sweeps=True))
        self._pairs = pairs
        self.producers: dict[ir.Sweep, ir.Sweep] = {}

    def on_sweep(self, old: ir.Sweep) -> None:
        if old in self._pairs and self._transposes(self._pairs[old], old):
            self.producers[self._pairs[old]] = old
        elif old in self.producers:
            self._scatter(old, self.producers[old])
        else:
            super().on_sweep(old)

    def _transposes(self, reader: ir.Sweep, producer: ir.Sweep) -> bool:
        """Whether it reads each element once, with the last two axes swapped and perhaps joined."""
        builder, shape = self.builder, self.nodes(reader.shape)
        *outer, count, width = self.nodes(producer.results[0].shape)
        inner, at = self.scope(reader.body.depth), builder.block_over(shape).params
        inner.bind(reader.body.params, at)
        indices = _reads(reader, producer)[0].indices
        if not reader.results or any(
            x.source and x.block is reader.body for x in reachable(indices)
        ):
            return False
        if shape[:-1] == tuple(outer):
            is_whole = builder.op("eq", shape[-1].unclamped, builder.op("mul", count, width))
            if builder.decide(is_whole) is not builder.true:
                return False
            at = at[:-1] + builder.unravel(at[-1], (width, count))
        elif shape != (*outer, width, count):
            return False
        return inner.nodes(indices) == (*at[:-2], at[-1], at[-2])

    def _scatter(self, reader: ir.Sweep, producer: ir.Sweep) -> None:
        builder, shape, space = self.builder, self.nodes(reader.shape), self.nodes(producer.shape)
        reads, width = _reads(reader, producer), producer.results[0].shape[-1].integer or 0
        rest = [s for s in reader.body.statements if s not in reads and s in self.live.statements]

        def body(at: Nodes) -> list[Node]:
            rows = dict(zip(producer.results, self.inline(producer.body, at), strict=True))
            yielded = [builder.true]
            for item in map(builder.i32, range(width)):
                place: Nodes = (item, at[-1])
                if len(shape) == len(space):
                    place = (builder.ravel(place, (builder.i32(width), space[-1])),)
                inner = self.scope(reader.body.depth)
                inner.bind(reader.body.params, at[:-1] + place)
                for read in reads:
                    inner.bind(
                        read.results, [builder.read(rows[read.array], builder.true, (item,))]
                    )
                inner.statements(rest)
                yielded += [x for y in inner.nodes(reader.yielded) for x in (*at[:-1], *place, y)]
            return yielded

        arrays = builder.blank([value.type for value in reader.yielded], shape)
        targets, block = (
            tuple(range(len(arrays))) * width,
            builder.fill(builder.block_over(space), body),
        )
        origins = self.origins(tuple(dict.fromkeys(producer.origins + reader.origins)))
        scatter = ir.Scatter(arrays, targets, space, block, None, origins)
        self.bind(reader.results, builder.scatter(scatter))
