"""Runs the statements of a map's body one after another, each for all the rows at once."""

from __future__ import annotations

from functools import partial
from itertools import groupby

from wyn.artifact.profile import Profile
from wyn.egraph import ir
from wyn.egraph.fusion.regularity import is_repeatable, is_uniform
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.irregular.keyed import by_sorting
from wyn.egraph.irregular.long_rows import Element, LongRows
from wyn.egraph.irregular.loops import lift_loop
from wyn.egraph.irregular.rows import Flat, Part, Row, Rows
from wyn.egraph.irregular.segments import RowFold, Segmented
from wyn.egraph.irregular.survey import Survey, is_wide, ragged
from wyn.egraph.liveness import suits_atomics
from wyn.egraph.rewriter import Rewriter, pick


def flatten_rows(every: Lifter, arrays: Nodes, numbers: Node) -> Nodes:
    """Writes what the rows with these numbers yield into the arrays."""
    builder, outer, some = every.builder, every.outer, every.among(numbers)
    shape, values = every.rewriter.nodes(outer.shape), outer.body.results
    some.lift(outer.body)
    scalars = [value for value in values if not value.shape]
    found = dict(zip(scalars, some.stored(scalars), strict=True))

    def write(value: Node, at: Nodes) -> Nodes:
        number, inner = at[0], at[1:]
        place = builder.unravel(builder.item(numbers, number), shape)
        item = some.resume(number).item(value, inner) if inner else builder.item(found[value], *at)
        return builder.all(*map(builder.within, place, shape)), *place, *inner, item

    def put(array: Node, value: Node) -> Node:
        space = numbers.shape + array.shape[len(shape) :]
        body = builder.fill(builder.block_over(space), partial(write, value))
        return builder.scatter(ir.Scatter((array,), (0,), space, body, None, outer.origins))[0]

    return tuple(map(put, arrays, values))


class Lifter(Rows):
    def __init__(self, rewriter: Row, outer: ir.Sweep, survey: Survey, profile: Profile) -> None:
        super().__init__(rewriter, outer, profile)
        self._survey = survey

    def run(self) -> Nodes:
        """For rows that store nothing long."""
        builder, outer, shape = self.builder, self.outer, self.rewriter.nodes(self.outer.shape)
        self.lift(outer.body)

        def yielded(at: Nodes) -> Nodes:
            return self.resume(builder.ravel(at, shape), at, checks=True).nodes(outer.body.results)

        body = builder.fill(builder.block_over(shape), yielded)
        new = ir.Sweep(shape, body, self.rewriter.fold(outer.fold), None, outer.origins)
        return builder.sweep(
            new, [self.rewriter.nodes(x.shape[len(shape) :]) for x in outer.stored]
        )

    def lift(self, block: Block) -> None:
        for is_lifted, run in groupby(self._survey.statements(block), self._survey.is_lifted):
            if not is_lifted:
                self._in_threads(list(run))
                continue
            for statement in run:
                outer, self.builder.span = self.builder.span, statement.span
                getattr(self, f"_{type(statement).__name__.lower()}")(statement)
                self.builder.span = outer

    def _in_threads(self, statements: list[ir.Statement]) -> None:
        if is_repeatable(statements):
            self.definitions.append(lambda row: row.statements(statements))
            return
        values = [x for s in statements for x in s.results if x in self.rewriter.live.nodes]

        def compute(row: Row) -> Nodes:
            row.statements(statements)
            return row.nodes(values)

        self.define(values, self.each_row(values, compute))

    def _operator(self, fold: ir.Fold) -> RowFold:
        rewriter, is_shared = self.rewriter, is_uniform(fold.neutral, self.outer.body)

        def combine(left: Nodes, right: Nodes) -> Nodes:
            return rewriter.inline(fold.operator, left + right)

        zeros = tuple([self.builder.zeros(unit.type) for unit in fold.neutral])
        neutral = rewriter.nodes(fold.neutral) if is_shared else zeros
        segmented = partial(Segmented, self.builder, neutral, combine, is_shared)
        return RowFold(lambda row: row.nodes(fold.neutral), combine, fold.commutes, segmented)

    def _fold(self, old: ir.Operator, element: Element, like: Nodes, fold: RowFold) -> Nodes:
        (size,) = old.shape

        def length(number: Node) -> Node:
            return self.if_active(number, [size], lambda row: [row.node(size)])[0]

        if size not in self.long_rows:
            self.long_rows[size] = LongRows(
                self.builder, self.profile.tuning, self.count, length, old.origins
            )
        total = self.long_rows[size].folded(self.resume, size, element, fold)
        return self.in_shape(like, lambda row: total(row, row.number))

    def _sweep(self, old: ir.Sweep) -> None:
        if not old.fold or ragged(old.shape, self.outer.body) != old.shape:
            self.define_flat(old.results, self._joined(old, old.body.results), old.shape)
            return
        if old.stored:
            arrays = self._scan(old) if old.post else self._joined(old, old.yielded)
            self.define_flat(old.stored, arrays, old.shape)
        fold, folded = self._operator(old.fold), old.body.results[: old.width]
        inner: Nodes = ()
        if self._survey.has_inner_rows(old):  # As a map's rows, they can be flattened in turn.
            inner = self.map(old.shape, lambda row, at: row.inline(old.body, at, folded))

        def element(row: Rewriter, *at: Node) -> Nodes:
            if not inner:
                return row.inline(old.body, at, folded)
            assert isinstance(row, Row)
            parts = [Flat(values, self.segments(old.shape)).of(row) for values in inner]
            return tuple([part.item(self.builder, at, row.nodes(old.shape)) for part in parts])

        def total(row: Row, at: Nodes) -> Nodes:
            own = self.builder.fold(fold.neutral(row), fold.combine, fold.commutes)
            shape = row.nodes(old.shape[-1:])
            return self.builder.reduce(shape, lambda k: element(row, *at, *k), own, *old.origins)

        if outer := old.shape[:-1]:
            self.define_flat(old.totals, self.map(outer, total), outer)
        elif is_uniform(old.args, self.outer.body):  # A regular nest, which has its own mappings.
            self.define(old.totals, self.each_row(old.totals, lambda row: total(row, ())))
        else:
            self.define(old.totals, self._fold(old, element, old.totals, fold))

    def _joined(self, old: ir.Sweep, wanted: Nodes) -> Nodes:
        """The same sweep over the elements of all the rows, with its fold if that is `wanted`."""
        builder, rank = self.builder, len(old.shape)

        def element(row: Row, at: Nodes) -> Nodes:
            return row.inline(old.body, at, wanted) + (row.number,) * bool(old.post)

        new = ir.Sweep(self.space(old.shape), self.each_element(old.shape, element))
        new.origins = old.origins or self.outer.origins
        new.fold = self.rewriter.fold(old.fold) if wanted == old.body.results else None
        if post := old.post:
            new.post = builder.block_taking([value.type for value in new.body.results])
            builder.fill(new.post, lambda x: self.resume(x[-1]).inline(post, x[:-1]))
        return builder.sweep(new, [self.rewriter.nodes(x.shape[rank:]) for x in old.stored])

    def _scan(self, old: ir.Sweep) -> Nodes:
        assert old.fold
        builder, segmented = self.builder, self._operator(old.fold).segmented()

        def element(row: Row, at: Nodes) -> Nodes:
            begins = segmented.mark(builder.op("eq", at[-1], 0))
            return begins, *row.inline(old.body, at), row.number

        def finish(values: Nodes) -> Nodes:
            assert old.post
            return self.resume(values[-1]).inline(old.post, values[1:-1])

        body = self.each_element(old.shape, element)
        post = builder.fill(builder.block_taking([value.type for value in body.results]), finish)
        rows = [self.rewriter.nodes(array.shape[len(old.shape) :]) for array in old.stored]
        new = ir.Sweep(self.space(old.shape), body, segmented.fold, post, old.origins)
        return builder.sweep(new, rows)[new.width :]

    def _split(self, old: ir.Split) -> None:
        assert old.count
        builder, segments = self.builder, self.segments(old.shape)
        columns = self.map(old.shape, lambda row, at: row.inline(old.body, at))

        def one_if_kept(row: Rewriter, index: Node) -> Nodes:
            assert isinstance(row, Row)
            kept = builder.item(columns[0], builder.op("add", segments.start(row.number), index))
            return (builder.select(kept, builder.i32(1), builder.i32(0)),)

        def add(left: Nodes, right: Nodes) -> Nodes:
            return (builder.op("add", *left, *right),)

        zero = (builder.i32(0),)
        adding = RowFold(lambda _: zero, add, True, partial(Segmented, builder, zero, add, True))
        self.define([old.count], self._fold(old, one_if_kept, (old.count,), adding))
        body = builder.block_over(segments.shape)
        builder.fill(body, lambda at: [builder.item(column, *at) for column in columns])
        arrays = builder.split(ir.Split(segments.shape, body, old.origins))[1:]
        self.define_flat(old.stored, arrays, (old.count,))

    def _scatter(self, old: ir.Scatter) -> None:
        builder, shape, space = (
            self.builder,
            old.arrays[0].shape,
            old.shape or (self.builder.i32(1),),
        )
        segments = self.segments(shape)
        arrays = tuple([self.laid_out(array, shape) for array in old.arrays])

        def element(row: Row, at: Nodes) -> Nodes:
            yielded = row.inline(old.body, at[: len(old.shape)])
            part = Part(arrays[0], segments.start(row.number))
            writes = [
                (*part.place(builder, x.indices, row.nodes(shape)), x.value)
                for x in old.writes(yielded)
            ]
            valid = builder.all(yielded[0], *[builder.within(x[0], segments.total) for x in writes])
            return valid, *[node for write in writes for node in write]

        body, fold = self.each_element(space, element), self.rewriter.fold(old.fold)
        new = ir.Scatter(arrays, old.targets, self.space(space), body, fold, old.origins)
        if old.fold and not (self.profile.is_cpu or suits_atomics(old.fold)):
            bits = self.profile.tuning.digit_bits
            results = by_sorting(builder, new, self._operator(old.fold), bits)
        else:
            results = builder.scatter(new)
        self.define_flat(old.results, results, shape)

    def _loop(self, old: ir.Loop) -> None:
        lift_loop(self, old, Lifter.lift)

    def _if(self, old: ir.If) -> None:
        """Runs each side for the active rows that take it."""
        builder, live = self.builder, self.rewriter.alive(old.results)
        narrow = [n for n in live if not is_wide(old.results[n])]
        wide = [n for n in live if n not in narrow]

        def taken(row: Row) -> Nodes:
            return row.node(old.condition), builder.op("not", row.node(old.condition))

        masks, given = self.each_row([old.condition] * 2, taken), []
        for side, mask in zip(old.blocks, masks, strict=True):
            with self.scope(mask):
                self.lift(side)
                stored = self.stored(pick(side.results, narrow))
                given.append((stored, [self.as_flat(side.results[n]) for n in wide]))
        (first, first_flat), (second, second_flat) = given

        def either(number: Node, yes: Node, no: Node) -> Node:
            return builder.select(builder.item(masks[0], number), yes, no)

        def merged(pair: Nodes, at: Nodes) -> Nodes:
            return (either(at[0], *[builder.item(array, *at) for array in pair]),)

        def chosen(pair: list[Flat], shape: Nodes, row: Row, at: Nodes) -> Nodes:
            both = [flat.of(row).item(builder, at, row.nodes(shape)) for flat in pair]
            return (either(row.number, *both),)

        for result, *pair in zip(pick(old.results, narrow), first, second, strict=True):
            self.define([result], builder.tabulate(pair[0].shape, partial(merged, (*pair,))))
        for result, *flats in zip(pick(old.results, wide), first_flat, second_flat, strict=True):
            shape = result.shape
            self.define_flat([result], self.map(shape, partial(chosen, flats, shape)), shape)
