"""Runs the statements of a map's body one after another, each for all the rows at once.

A scalar becomes an array with an element for each row, and an array becomes a flat one with
segments. Under a branch, the rows that do not take it are inactive, and their segments are empty.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from typing import NamedTuple

from wyn.artifact.tuning import Tuning
from wyn.egraph import ir
from wyn.egraph.builder import Builder, Combine
from wyn.egraph.fusion.regularity import is_repeatable, is_uniform
from wyn.egraph.fusion.sorts import sort_flat, sorting_pass
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.irregular.long_rows import Element, LongRows
from wyn.egraph.irregular.segments import Segments, segmented
from wyn.egraph.irregular.survey import Survey, is_wide
from wyn.egraph.rewriter import Rewriter, pick
from wyn.prims.scalars import I32


class Row(Rewriter):
    """Copies the code of one row, whose long arrays are parts of flat ones."""

    number: Node
    parts: Mapping[Node, tuple[Node, Node]] = {}
    """For an array of the row, the flat one and where the row starts in it."""

    def on_read(self, old: ir.Read) -> None:
        if old.array in self.parts:
            self.answer(old, self.item(old.array, self.node(old.indices[0])))
        else:
            super().on_read(old)

    def item(self, array: Node, index: Node) -> Node:
        if array not in self.parts:
            return self.builder.item(self.node(array), index)
        flat, start = self.parts[array]
        return self.builder.item(flat, self.builder.op("add", start, index))


class _Flat(NamedTuple):
    values: Node
    segments: Segments


class Lifter:
    def __init__(self, rewriter: Row, outer: ir.Sweep, survey: Survey, tuning: Tuning) -> None:
        self._rewriter, self._builder, self._outer = rewriter, rewriter.builder, outer
        self._survey, self._tuning = survey, tuning
        self._shape = rewriter.nodes(outer.shape)
        self._count = self._builder.op("max", self._builder.product(self._shape), 0)
        self._active: Node | None = None
        self._definitions: list[Callable[[Row], object]] = []
        """Each binds some of the values that are in scope."""
        self._flat: dict[Node, _Flat] = {}
        self._segments: dict[Node, Segments] = {}
        self._long_rows: dict[Node, LongRows] = {}
        """Like `_segments`, by the size in the body, and for the rows that are active."""

    def run(self) -> Nodes:
        builder, outer, shape = self._builder, self._outer, self._shape
        self._block(outer.body)

        def resume(at: Nodes) -> Row:
            return self._resume(builder.ravel(at, shape), at)

        def whole(value: Node, array: Node) -> Node:
            space = self._rewriter.nodes(array.shape)
            return builder.tabulate(space, lambda at: [resume(at[:-1]).item(value, at[-1])])[0]

        pairs = list(zip(outer.yielded, outer.stored, strict=True))
        flat = {x: whole(value, x) for value, x in pairs if value in self._flat}
        rest = [(value, array) for value, array in pairs if array not in flat]
        wanted = (*outer.body.results[: outer.width], *[value for value, _ in rest])
        body = builder.fill(builder.block_over(shape), lambda at: resume(at).nodes(wanted))
        new = ir.Sweep(shape, body, self._rewriter.fold(outer.fold), None, outer.origins)
        rows = [self._rewriter.nodes(array.shape[len(shape) :]) for _, array in rest]
        results = iter(builder.sweep(new, rows))
        return tuple([flat.get(result) or next(results) for result in outer.results])

    def _resume(self, number: Node, at: Nodes = ()) -> Row:
        """The row must be active."""
        row = self._rewriter.scope(self._outer.body.depth)
        row.number, row.parts = number, {}
        row.bind(self._outer.body.params, at or self._builder.unravel(number, self._shape))
        for define in self._definitions:
            define(row)
        return row

    @contextmanager
    def _scope(self, active: Node | None) -> Iterator[None]:
        outer = self._active, self._definitions, self._segments, self._long_rows
        is_same = active is self._active
        self._active, self._definitions = active, list(self._definitions)
        self._segments = dict(self._segments) if is_same else {}
        self._long_rows = dict(self._long_rows) if is_same else {}
        yield
        self._active, self._definitions, self._segments, self._long_rows = outer

    def _if_active(
        self, number: Node, like: Sequence[Node], compute: Callable[[Row], Sequence[Node]]
    ) -> Nodes:
        """Zeros of the types and constant shapes of `like` stand for the others."""
        builder = self._builder
        return builder.branch(
            builder.item(self._active, number) if self._active else builder.true,
            lambda: compute(self._resume(number)),
            lambda: [builder.zeros(x.type, self._rewriter.nodes(x.shape)) for x in like],
        )

    def _each_row(self, like: Sequence[Node], compute: Callable[[Row], Sequence[Node]]) -> Nodes:
        return self._builder.tabulate(
            (self._count,), lambda at: self._if_active(at[0], like, compute), *self._outer.origins
        )

    def _stored(self, values: Sequence[Node]) -> Nodes:
        return self._each_row(values, lambda row: row.nodes(values))

    def _define(self, values: Sequence[Node], arrays: Nodes) -> None:
        builder = self._builder

        def own(array: Node, value: Node, number: Node) -> Node:
            if value.shape:
                return builder.tabulate(
                    array.shape[1:], lambda at: [builder.item(array, number, *at)]
                )[0]
            found = builder.item(array, number)
            return builder.op("max", found, 0) if value.type is I32 and value.low >= 0 else found

        self._definitions.append(
            lambda row: row.bind(
                values, [own(*x, row.number) for x in zip(arrays, values, strict=True)]
            )
        )

    def _define_flat(self, array: Node, values: Node, segments: Segments) -> None:
        def define(row: Row) -> None:
            row.parts = {**row.parts, array: (values, segments.start(row.number))}
            if not is_wide(array):
                shape = row.nodes(array.shape)
                row.bind([array], self._builder.tabulate(shape, lambda at: [row.item(array, *at)]))

        self._flat[array] = _Flat(values, segments)
        self._definitions.append(define)

    def _segments_of(self, size: Node) -> Segments:
        if size not in self._segments:
            (lengths,) = self._each_row(
                [size], lambda row: [self._builder.op("max", row.node(size), 0)]
            )
            self._segments[size] = Segments(self._builder, lengths)
        return self._segments[size]

    def _located(self, segments: Segments, position: Node) -> tuple[Row, Node]:
        number = segments.row(position)
        return self._resume(number), self._builder.op("sub", position, segments.start(number))

    def _each_element(
        self, segments: Segments, compute: Callable[[Row, Node], Sequence[Node]]
    ) -> Block:
        body = self._builder.block_over(segments.shape)
        return self._builder.fill(body, lambda at: compute(*self._located(segments, *at)))

    def _map(self, segments: Segments, compute: Callable[[Row, Node], Sequence[Node]]) -> Nodes:
        body = self._each_element(segments, compute)
        return self._builder.sweep(ir.Sweep(segments.shape, body, origins=self._outer.origins))

    def _laid_out(self, array: Node, segments: Segments) -> Node:
        if array in self._flat and self._flat[array].segments is segments:
            return self._flat[array].values
        return self._map(segments, lambda row, index: [row.item(array, index)])[0]

    def _block(self, block: Block) -> None:
        for is_lifted, run in groupby(self._survey.statements(block), self._survey.is_lifted):
            if not is_lifted:
                self._in_threads(list(run))
                continue
            for statement in run:
                outer, self._builder.span = self._builder.span, statement.span
                getattr(self, f"_{type(statement).__name__.lower()}")(statement)
                self._builder.span = outer

    def _in_threads(self, statements: list[ir.Statement]) -> None:
        if is_repeatable(statements):
            self._definitions.append(lambda row: row.statements(statements))
            return
        values = [x for s in statements for x in s.results if x in self._rewriter.live.nodes]

        def compute(row: Row) -> Nodes:
            row.statements(statements)
            return row.nodes(values)

        self._define(values, self._each_row(values, compute))

    def _operator(self, fold: ir.Fold) -> tuple[Nodes, Combine]:
        rewriter = self._rewriter
        return rewriter.nodes(fold.neutral), lambda x, y: rewriter.inline(fold.operator, x + y)

    def _fold(
        self, old: ir.Operator, element: Element, neutral: Nodes, combine: Combine, commutes: bool
    ) -> Nodes:
        (size,) = old.shape

        def length(number: Node) -> Node:
            return self._if_active(number, [size], lambda row: [row.node(size)])[0]

        if size not in self._long_rows:
            self._long_rows[size] = LongRows(
                self._builder, self._tuning, self._count, length, old.origins
            )
        total = self._long_rows[size].folded(
            self._resume, size, element, neutral, combine, commutes=commutes
        )
        return self._each_row(neutral, lambda row: total(row, row.number))

    def _sweep(self, old: ir.Sweep) -> None:
        width = old.width
        if old.stored or not old.fold:
            segments = self._segments_of(old.shape[0])
            if old.post:
                arrays = self._scan(old, segments)
            else:
                arrays = self._map(segments, lambda row, i: row.inline(old.body, [i], old.yielded))
            for array, values in zip(old.stored, arrays, strict=True):
                self._define_flat(array, values, segments)
        if fold := old.fold:

            def element(row: Rewriter, index: Node) -> Nodes:
                return row.inline(old.body, [index], old.body.results[:width])

            self._define(old.totals, self._fold(old, element, *self._operator(fold), fold.commutes))

    def _scan(self, old: ir.Sweep, segments: Segments) -> Nodes:
        assert old.fold
        builder, fold = self._builder, segmented(self._builder, *self._operator(old.fold))

        def element(at: Nodes) -> Nodes:
            row, index = self._located(segments, *at)
            return builder.op("eq", index, 0), *row.inline(old.body, [index]), row.number

        def post(values: Nodes) -> Nodes:
            assert old.post
            return self._resume(values[-1]).inline(old.post, values[1:-1])

        return builder.scan(segments.shape, element, fold, post, *old.origins)[fold.width :]

    def _split(self, old: ir.Split) -> None:
        assert old.count
        builder, segments = self._builder, self._segments_of(old.shape[0])
        columns = self._map(segments, lambda row, index: row.inline(old.body, [index]))

        def one_if_kept(row: Rewriter, index: Node) -> Nodes:
            assert isinstance(row, Row)
            kept = builder.item(columns[0], builder.op("add", segments.start(row.number), index))
            return (builder.select(kept, builder.i32(1), builder.i32(0)),)

        counts = self._fold(
            old, one_if_kept, (builder.i32(0),), lambda x, y: [builder.op("add", *x, *y)], True
        )
        self._define([old.count], counts)
        body = builder.block_over(segments.shape)
        builder.fill(body, lambda at: [builder.item(column, *at) for column in columns])
        _, *arrays = builder.split(ir.Split(segments.shape, body, old.origins))
        for array, values in zip(old.stored, arrays, strict=True):
            self._define_flat(array, values, self._segments_of(old.count))

    def _scatter(self, old: ir.Scatter) -> None:
        builder, segments = self._builder, self._segments_of(old.arrays[0].shape[0])
        arrays = tuple([self._laid_out(array, segments) for array in old.arrays])
        space = self._segments_of(old.shape[0] if old.shape else builder.i32(1))

        def element(row: Row, index: Node) -> Nodes:
            yielded, start = (
                row.inline(old.body, [index] * len(old.shape)),
                segments.start(row.number),
            )
            writes = [(builder.op("add", start, *x.indices), x.value) for x in old.writes(yielded)]
            valid = builder.all(
                yielded[0], *[builder.within(at, segments.total) for at, _ in writes]
            )
            return valid, *[node for write in writes for node in write]

        body, fold = self._each_element(space, element), self._rewriter.fold(old.fold)
        new = ir.Scatter(arrays, old.targets, space.shape, body, fold, old.origins)
        for array, values in zip(old.results, builder.scatter(new), strict=True):
            self._define_flat(array, values, segments)

    def _if(self, old: ir.If) -> None:
        live = self._rewriter.alive(old.results)
        sides = [(side, pick(side.results, live)) for side in old.blocks]
        self._either(self._masks(old.condition), sides, pick(old.results, live))

    def _masks(self, condition: Node) -> Nodes:
        """The active rows in which it holds, and those in which it does not."""

        def taken(row: Row) -> Nodes:
            return row.node(condition), self._builder.op("not", row.node(condition))

        return self._each_row([condition] * 2, taken)

    def _either(
        self, masks: Nodes, sides: Sequence[tuple[Block | None, Nodes]], results: Nodes
    ) -> None:
        """Runs each block for the rows of its mask, and defines the results as what they give."""
        builder, given = self._builder, []
        narrow = [n for n, result in enumerate(results) if not is_wide(result)]
        wide = [n for n in range(len(results)) if n not in narrow]
        for (block, values), mask in zip(sides, masks, strict=True):
            with self._scope(mask):
                if block:
                    self._block(block)
                stored = self._stored(pick(values, narrow))
                given.append((stored, [self._as_flat(values[n]) for n in wide]))
        (first, first_flat), (second, second_flat) = given

        def either(number: Node, yes: Node, no: Node) -> Node:
            return builder.select(builder.item(masks[0], number), yes, no)

        def merged(pair: Nodes, at: Nodes) -> Nodes:
            return (either(at[0], *[builder.item(array, *at) for array in pair]),)

        def chosen(pair: Sequence[_Flat], row: Row, index: Node) -> Nodes:
            places = [
                (x.values, builder.op("add", x.segments.start(row.number), index)) for x in pair
            ]
            return (either(row.number, *[builder.item(*place) for place in places]),)

        for n, *pair in zip(narrow, first, second, strict=True):
            self._define([results[n]], builder.tabulate(pair[0].shape, partial(merged, (*pair,))))
        for n, *flats in zip(wide, first_flat, second_flat, strict=True):
            segments = self._segments_of(results[n].shape[0])
            self._define_flat(results[n], self._map(segments, partial(chosen, flats))[0], segments)

    def _as_flat(self, array: Node) -> _Flat:
        if array in self._flat:
            return self._flat[array]
        segments = self._segments_of(array.shape[0])
        return _Flat(self._laid_out(array, segments), segments)

    def _loop(self, old: ir.Loop) -> None:
        """Rounds go on while any row has one. The others are inactive, and keep their state."""
        builder, live = self._builder, self._rewriter.alive(old.state)
        is_shared = old.count is not None and is_uniform([old.count], self._outer.body)
        wide = [n for n in live if is_wide(old.state[n])]
        narrow = [n for n in live if n not in wide]
        varying = [n for n in wide if old.state[n].shape[0].block is old.head]
        fixed = {n: self._segments_of(old.state[n].shape[0]) for n in wide if n not in varying}
        sizes = {(wide.index(n), 0): len(live) + k for k, n in enumerate(varying)}

        def packed(values: Nodes) -> Nodes:
            """The flat arrays, the others, and the lengths of the flat ones that vary."""
            layouts = {n: fixed.get(n) or self._segments_of(values[n].shape[0]) for n in wide}
            flat = [self._laid_out(values[n], segments) for n, segments in layouts.items()]
            return *flat, *self._stored(pick(values, narrow)), *[layouts[n].total for n in varying]

        def define(values: Nodes, arrays: Nodes) -> None:
            self._define(pick(values, narrow), arrays[len(wide) : len(live)])
            for n, array in zip(wide, arrays, strict=False):
                segments = fixed.get(n) or self._segments_of(values[n].shape[0])
                self._define_flat(values[n], array, segments)

        def going(number: Node) -> Nodes:
            """For each active row whether it has another round, and whether it has not."""
            if count := old.count:
                truths = partial(_is_before, builder, number, count)
                return self._each_row([builder.true] * 2, truths)
            self._block(old.head)
            return self._masks(old.head.results[0])

        def one_round(arrays: Nodes, counter: Node) -> Nodes:
            with self._scope(self._active):
                self._definitions.append(
                    lambda row: row.bind(old.body.params, [counter][: bool(old.count)])
                )
                define(old.state, arrays)
                if is_shared:
                    self._block(old.body)
                    return packed(old.body.results)
                masks = going(counter)
                sides = [(old.body, pick(old.body.results, live)), (None, pick(old.state, live))]
                self._either(masks, sides, pick(old.results, live))
                (more,) = builder.reduce(
                    (self._count,),
                    lambda at: [builder.item(masks[0], *at)],
                    builder.folding("or", builder.false),
                )
                return *packed(old.results), builder.op("add", counter, 1), more

        first = packed(old.initial)
        if sorting_pass(old):
            (segments,) = set(fixed.values())
            rows = builder.tabulate(segments.shape, lambda at: [segments.row(*at)])
            last = sort_flat(self._rewriter, old, first + rows, self._count, self._resume)
        elif old.count and is_shared:
            last = builder.loop(first, self._rewriter.node(old.count), one_round, sizes)
        else:
            last = builder.loop(
                (*first, builder.i32(0), builder.true),
                lambda now: now[-1],
                lambda now: one_round(now[:-2], now[-2]),
                sizes,
            )
        define(old.results, last)


def _is_before(builder: Builder, number: Node, count: Node, row: Row) -> Nodes:
    holds = builder.op("lt", number, row.node(count))
    return holds, builder.op("not", holds)
