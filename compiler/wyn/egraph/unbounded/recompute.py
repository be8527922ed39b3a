"""Has each read of an array compute its element, which needs no room and takes more time.

    scan(op, e, xs)[i]       =>  reduce(op, e, xs[0..i + 1])
    filter(p, xs)[i]         =>  xs[the first index at which p has held i + 1 times]
    (xs with [k] = x)[i]     =>  if i == k then x else xs[i]

The statements that made the arrays stay, and are dead afterwards.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Final

from wyn.diagnostics.diagnostic import Diagnostic, Label
from wyn.diagnostics.source import Span
from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.liveness import Liveness
from wyn.egraph.rewriter import Rewriter
from wyn.egraph.walk import is_ordered, nested, writes
from wyn.errors import CompileError

_MOST_REPEATED: Final = 10_000
"""An array that reads the one before it twice doubles the code."""


def recomputed(body: Block, arrays: set[Node]) -> Block:
    """Unoptimised, so that too much of it is found out soon."""
    has_writes = any(map(writes, body.statements))
    chosen = {
        array
        for array in arrays
        if array.source and _can_repeat(array.source)
        if not (has_writes and is_ordered(array.source))
    }
    return _Recomputer(Builder(optimize=False), Liveness(body), chosen).body(body)


def _can_repeat(source: ir.Statement) -> bool:
    if isinstance(source, ir.Split):
        return source.count is not None
    return isinstance(source, ir.Sweep | ir.Scatter | ir.If)


def _too_much(span: Span | None) -> CompileError:
    message = (
        "arrays without a bound on their size are computed again at each read, "
        f"which here passes the limit of {_MOST_REPEATED:,} repeated statements"
    )
    label = Label(span) if span else None
    advice = "cap the size with a constant, as in `i32.min(n, 64)`, so that they can be stored"
    return CompileError([Diagnostic("code-size", message, label, help=advice)])


class _Recomputer(Rewriter):
    def __init__(self, builder: Builder, live: Liveness, chosen: set[Node]) -> None:
        super().__init__(builder, live)
        self._chosen: Final = chosen
        self._repeated: Final = [0]
        """Statements so far. The scopes share it."""

    def on_read(self, old: ir.Read) -> None:
        if old.array not in self._chosen:
            super().on_read(old)
            return
        builder, indices = self.builder, self.nodes(old.indices)
        values = builder.branch(
            self.node(old.guard),
            lambda: [self._element(old.array, indices)],
            lambda: [builder.constant(old.array.type, 0)],
        )
        self.bind(old.results, values)

    def _element(self, array: Node, at: Nodes) -> Node:
        """`array` is an old node, a scalar if `at` is empty. The indices are new, and in bounds."""
        builder, source = self.builder, array.source
        if not at:
            return self.node(array)
        if array not in self._chosen:
            return builder.read(self.node(array), builder.true, at)
        assert source
        which = source.results.index(array)
        if isinstance(source, ir.If):
            sides = [partial(self._results, side, (), [which], at) for side in source.blocks]
            return builder.branch(self.node(source.condition), *sides)[0]
        if isinstance(source, ir.Sweep):
            return self._swept(source, which, at)
        if isinstance(source, ir.Split):
            return self._kept(source, which, at[0])
        assert isinstance(source, ir.Scatter)
        return self._scattered(source, which, at)

    def _results(
        self, block: Block, args: Nodes, which: list[int] | None = None, at: Nodes = ()
    ) -> Nodes:
        """Runs a block again, for some of its results or for an element of each."""
        self._repeated[0] += 1 + sum(1 for _ in nested(block.statements))
        if self._repeated[0] > _MOST_REPEATED:
            raise _too_much(self.builder.span)
        inner = self.scope(block.depth)
        inner.bind(block.params, args)
        inner.run(block, ())
        wanted = block.results if which is None else [block.results[n] for n in which]
        return tuple([inner._element(result, at) for result in wanted])

    def _swept(self, sweep: ir.Sweep, which: int, at: Nodes) -> Node:
        builder, rank, width = self.builder, len(sweep.shape), sweep.width
        index, rest = at[:rank], at[rank:]

        def total(length: Node) -> Nodes:
            assert sweep.fold
            operator = sweep.fold.operator

            def step(before: Nodes, position: Node) -> Nodes:
                place = (*index[: rank - 1], position)
                return self._results(operator, before + self._results(sweep.body, place, folded))

            return builder.loop(self.nodes(sweep.fold.neutral), length, step)

        folded = list(range(width))
        if which < width:
            return total(self.node(sweep.shape[-1]))[which]
        if not sweep.post:
            return self._results(sweep.body, index, [which], rest)[0]
        others = self._results(sweep.body, index, list(range(width, len(sweep.body.results))))
        prefixes = total(builder.op("add", index[-1], 1))
        return self._results(sweep.post, prefixes + others, [which - width], rest)[0]

    def _kept(self, split: ir.Split, which: int, index: Node) -> Node:
        builder, one, zero = self.builder, self.builder.i32(1), self.builder.i32(0)

        def step(state: Nodes) -> Nodes:
            position = builder.op("add", state[0], 1)
            (keeps,) = self._results(split.body, (position,), [0])
            return position, builder.op("add", state[1], builder.select(keeps, one, zero))

        def is_short(state: Nodes) -> Node:
            last = builder.op("sub", self.node(split.shape[0]), 1)
            return builder.all(builder.op("le", state[1], index), builder.op("lt", state[0], last))

        position, _ = builder.loop((builder.i32(-1), zero), is_short, step)
        return self._results(split.body, (position,), [which])[0]

    def _scattered(self, scatter: ir.Scatter, which: int, at: Nodes) -> Node:
        """A fold needs all the scalars of the bin, and otherwise the one asked for will do."""
        builder, fold = self.builder, scatter.fold
        writes = dict(enumerate(scatter.writes(scatter.body.results)))
        followed = {
            number: (at[0], *self.nodes(write.indices[1:])) if fold else at
            for number, write in writes.items()
            if fold or write.array == which
        }

        def matches(ours: Nodes, theirs: Nodes) -> Node:
            return builder.all(
                *[builder.op("eq", *pair) for pair in zip(ours, theirs, strict=True)]
            )

        def write(cells: Nodes, index: Nodes) -> Nodes:
            yielded = self._results(scatter.body, index)
            made, first = scatter.writes(yielded), min(followed)
            values = tuple([made[number].value for number in followed])
            return builder.branch(
                builder.all(yielded[0], matches(made[first].indices, followed[first])),
                lambda: self._results(fold.operator, cells + values) if fold else values,
                lambda: cells,
            )

        before = [self._element(scatter.arrays[writes[n].array], followed[n]) for n in followed]
        after = self._across(self.nodes(scatter.shape), write, tuple(before))
        element = builder.constant(scatter.results[which].type, 0)
        for (number, place), cell in zip(followed.items(), after, strict=True):
            if writes[number].array == which:
                element = builder.select(matches(place, at), cell, element)
        return element

    def _across(
        self, shape: Nodes, step: Callable[[Nodes, Nodes], Nodes], state: Nodes, index: Nodes = ()
    ) -> Nodes:
        if not shape:
            return step(state, index)
        return self.builder.loop(
            state, shape[0], lambda now, i: self._across(shape[1:], step, now, (*index, i))
        )
