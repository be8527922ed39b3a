"""`map`, `reduce` and `scan` as sweeps, and `filter` and `sort` as splits."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice

from wyn.defunctionalize.arrays import Arrays, length
from wyn.defunctionalize.columns import Part, from_parts, on_columns
from wyn.defunctionalize.context import Codec, Context
from wyn.defunctionalize.control import Loop, branch
from wyn.defunctionalize.extremes import on_keys
from wyn.defunctionalize.neutrals import keep_neutral
from wyn.defunctionalize.payloads import NO_PAYLOADS, Payloads
from wyn.defunctionalize.row_sums import RowSums
from wyn.defunctionalize.rows import Rows
from wyn.defunctionalize.trials import Operator
from wyn.defunctionalize.values import (
    Leaf,
    Value,
    items,
    leaves,
    manifest,
    rebuilt,
    scalar,
    scalars,
    views,
    wrap,
)
from wyn.egraph import ir
from wyn.egraph.ir import Node, Nodes, Origin
from wyn.egraph.walk import constant_size
from wyn.prims.scalars import BOOL

_WIDEST_ELEMENT = 64
"""How many scalars a fold's element may be taken apart into."""


@contextmanager
def in_thread(context: Context) -> Iterator[None]:
    outer, context.in_thread = context.in_thread, True
    try:
        yield
    finally:
        context.in_thread = outer


def _encoded(codecs: Sequence[Codec], nodes: Nodes) -> Nodes:
    return tuple([codec.encode(node) for codec, node in zip(codecs, nodes, strict=True)])


def _decoded(codecs: Sequence[Codec], nodes: Nodes) -> Nodes:
    return tuple([codec.decode(node) for codec, node in zip(codecs, nodes, strict=True)])


class Elements:
    """The elements of a fold, as flat lists of scalars: small arrays in them are taken apart."""

    def __init__(
        self, context: Context, arrays: Arrays, neutral: Value, array: Value, payloads: Payloads
    ) -> None:
        self._context, self._arrays, self._neutral = context, arrays, neutral
        self._payloads = payloads
        shapes = arrays.common_shapes([(array, 1), (neutral, 0)], payloads)
        self.shapes = [
            unit.shape if constant_size(unit.shape) else shape
            for unit, shape in zip(leaves(neutral), shapes, strict=True)
        ]
        self.sizes = [constant_size(shape) or 0 for shape in self.shapes]
        self.are_small = all(self.sizes) and (
            not any(self.shapes) or sum(self.sizes) <= _WIDEST_ELEMENT
        )

    def conformed(self, value: Value) -> Value:
        return rebuilt(value, self._fitted(value))

    def fitting(self, operator: Operator) -> Operator:
        return lambda left, right: self.conformed(operator(left, right))

    def row_sums(self, operator: Operator, count: Node) -> RowSums:
        return RowSums(self._context, self.fitting(operator), self._neutral, self.shapes, count)

    def _fitted(self, value: Value) -> list[Leaf]:
        return self._arrays.conformed(value, self.shapes, self._payloads)

    def unpack(self, value: Value) -> Nodes:
        parts = self._fitted(value)
        return tuple([node for part in parts for node in self._arrays.unpacked(part)])

    def gather(self, nodes: Nodes) -> list[Node]:
        """A node for each leaf."""
        builder, supply = self._context.builder, iter(nodes)
        parts = [tuple(islice(supply, size)) for size in self.sizes]
        return [
            builder.literal(part[0].type, shape, part) if shape else part[0]
            for part, shape in zip(parts, self.shapes, strict=True)
        ]

    def pack(self, nodes: Nodes) -> Value:
        return rebuilt(self._neutral, [wrap(self._context.builder, n) for n in self.gather(nodes)])

    def fold(self, operator: Operator, commutes: bool, codecs: Sequence[Codec] = ()) -> ir.Fold:
        """With a codec for each scalar, the fold works on what a bound buffer holds."""
        codecs = codecs or [Codec()] * sum(self.sizes)

        def encoded(value: Value) -> Nodes:
            return _encoded(codecs, self.unpack(value))

        def decoded(nodes: Nodes) -> Value:
            return self.pack(_decoded(codecs, nodes))

        def combine(left: Nodes, right: Nodes) -> Nodes:
            results = encoded(operator(decoded(left), decoded(right)))
            return keep_neutral(builder, neutral, left, right, results)

        with in_thread(self._context), self._context.folding():
            builder, neutral = self._context.builder, encoded(self._neutral)
            return builder.fold(neutral, combine, commutes)

    def finite_fold(self, operator: Operator, commutes: bool) -> tuple[ir.Fold, list[Codec]]:
        """One that needs no infinity to start from, on a device that may not keep one."""
        fold, profile = self.fold(operator, commutes), self._context.profile
        if profile.is_cpu or profile.float_controls or self._context.derivatives:
            return fold, [Codec()] * fold.width
        with in_thread(self._context):
            return on_keys(
                self._context.builder,
                fold,
                lambda x, y: self.unpack(operator(self.pack(x), self.pack(y))),
            )


class Sweeps:
    def __init__(
        self, context: Context, arrays: Arrays, scatter: Callable[[Value, Value, Value], Value]
    ) -> None:
        self._context, self._builder, self._arrays = context, context.builder, arrays
        self._scatter = scatter

    def origin(self, name: str) -> tuple[Origin, ...]:
        return (Origin(name, self._builder.span),)

    def tabulate(
        self,
        size: Node,
        element: Callable[[Node], Value],
        name: str,
        payloads: Payloads = NO_PAYLOADS,
    ) -> Value:
        builder, shape, origin = self._builder, (self._arrays.count(size),), self.origin(name)
        body = builder.block_over(shape)
        with builder.inside(body), in_thread(self._context):
            value = element(body.params[0])
        rows = Rows(self._context, self._arrays, body, leaves(value), payloads, origin).regular()
        builder.fill(body, lambda _: [manifest(builder, leaf) for leaf in rows])
        stored = builder.sweep(ir.Sweep(shape, body, origins=origin))
        return rebuilt(value, [wrap(builder, array) for array in stored])

    def map(
        self,
        function: Callable[[Value], Value],
        array: Value,
        name: str = "map",
        payloads: Payloads = NO_PAYLOADS,
    ) -> Value:
        element = self._arrays.element
        return self.tabulate(length(array), lambda i: function(element(array, i)), name, payloads)

    def reduce(
        self,
        operator: Operator,
        neutral: Value,
        array: Value,
        commutes: bool,
        payloads: Payloads = NO_PAYLOADS,
    ) -> Value:
        elements = Elements(self._context, self._arrays, neutral, array, payloads)
        if not elements.are_small:
            if parts := on_columns(self._context, operator, neutral, array):
                column = partial(self.reduce, commutes=commutes)
                return self._each_column(column, parts, neutral, array, "reduce")
            return self._reduce_rows(operator, neutral, array, elements)
        fold, codecs = elements.finite_fold(operator, commutes)
        sweep = self._folding(array, elements, fold, codecs, "reduce")
        return elements.pack(_decoded(codecs, self._builder.sweep(sweep)))

    def scan(
        self, operator: Operator, neutral: Value, array: Value, payloads: Payloads = NO_PAYLOADS
    ) -> Value:
        builder = self._builder
        elements = Elements(self._context, self._arrays, neutral, array, payloads)
        if not elements.are_small:
            # A CPU is left to walk along the rows, which its cache prefers.
            context = self._context
            if context.parallel and (parts := on_columns(context, operator, neutral, array)):
                return self._each_column(self.scan, parts, neutral, array, "scan")
            rows = self.map(elements.conformed, array, "scan")
            is_outermost = not self._context.in_thread
            if not (is_outermost and self._context.parallel):
                sums = elements.row_sums(operator, length(array))
                if not (is_outermost and sums.has_other_sums):
                    return self._scan_in_order(sums, rows)
            return self._scan_as_tree(elements.fitting(operator), rows)
        fold, codecs = elements.finite_fold(operator, False)
        sweep = self._folding(array, elements, fold, codecs, "scan")
        post = builder.block_taking([value.type for value in sweep.body.results])
        sweep.post = builder.fill(post, lambda prefix: elements.gather(_decoded(codecs, prefix)))
        return rebuilt(neutral, [wrap(builder, a) for a in builder.sweep(sweep)[sweep.width :]])

    def split(self, name: str, keys: Value, array: Value) -> Value:
        builder, element, shape = self._builder, self._arrays.element, (length(array),)
        if any(len(leaf.shape) > 1 for leaf in views(array)):
            order = self.split(name, keys, self._arrays.iota(shape[0]))
            return self.tabulate(
                length(order), lambda i: element(array, scalar(element(order, i))), name
            )

        digits = 1 << self._context.profile.tuning.digit_bits

        def body(at: Nodes) -> Nodes:
            key, *values = scalars(element((keys, array), at[0]))
            return key if key.type is BOOL else builder.op("and", key, digits - 1), *values

        block = builder.fill(builder.block_over(shape), body)
        split = ir.Split(shape, block, self.origin(name), digits)
        builder.split(split)
        return rebuilt(array, [wrap(builder, stored) for stored in split.stored])

    def _folding(
        self, array: Value, elements: Elements, fold: ir.Fold, codecs: list[Codec], name: str
    ) -> ir.Sweep:
        builder, shape = self._builder, (length(array),)
        body = builder.fill(
            builder.block_over(shape),
            lambda at: _encoded(codecs, elements.unpack(self._arrays.element(array, at[0]))),
        )
        return ir.Sweep(shape, body, fold, origins=self.origin(name))

    def _each_column(
        self,
        fold: Callable[[Operator, Value, Value], Value],
        parts: list[Part],
        neutral: Value,
        array: Value,
        name: str,
    ) -> Value:
        transpose = self._arrays.transpose

        def columns(operator: Operator, rank: int, both: Value) -> Value:
            unit, rows = items(both)
            if not rank:
                return fold(operator, unit, rows)
            folded = self.map(partial(columns, operator, rank - 1), (unit, transpose(rows)), name)
            return transpose(folded) if name == "scan" else folded

        results = [(x, columns(x.operator, x.rank, (x.of(neutral), x.of(array)))) for x in parts]
        return from_parts(neutral, results)

    def _reduce_rows(
        self, operator: Operator, neutral: Value, array: Value, elements: Elements
    ) -> Value:
        """For elements too large for registers: rounds that each combine neighbours in pairs."""
        builder, element = self._builder, self._arrays.element
        empty = builder.op("eq", length(array), 0)
        if self._context.in_thread:
            sums = elements.row_sums(operator, length(array))

            def step(state: Value, index: Node) -> Value:
                total, lost = items(state)
                return sums.add(total, element(array, index), lost)

            def in_order() -> Value:
                start = elements.conformed(neutral), sums.nothing_lost()
                return items(Loop(self._context, start).build(length(array), step))[0]

            fits = [leaf.shape for leaf in leaves(neutral)] == elements.shapes
            return in_order() if fits else branch(builder, empty, lambda: neutral, in_order)

        def halve(rows: Value) -> Value:
            def pair(index: Node) -> Value:
                left = builder.op("mul", index, 2)
                right = builder.op("add", left, 1)
                return branch(
                    builder,
                    builder.within(right, size),
                    lambda: elements.conformed(operator(element(rows, left), element(rows, right))),
                    lambda: elements.conformed(element(rows, left)),
                )

            size = length(rows)
            return self.tabulate(
                builder.op("sub", size, builder.op("shr", size, 1)), pair, "reduce"
            )

        rows = Loop(self._context, array).build(
            lambda rows: builder.op("lt", builder.i32(1), length(rows)), halve
        )
        return branch(builder, empty, lambda: neutral, lambda: element(rows, builder.i32(0)))

    def _scan_in_order(self, sums: RowSums, array: Value) -> Value:
        """For elements too large for registers: in place, a row at a time."""
        builder, arrays = self._builder, self._arrays

        def extend(state: Value, index: Node) -> Value:
            (rows, lost), place = items(state), builder.op("add", index, 1)
            row, lost = sums.add(arrays.element(rows, index), arrays.element(rows, place), lost)
            return self._scatter(rows, *items(arrays.replicate(builder.i32(1), (place, row)))), lost

        loop = Loop(self._context, (array, sums.nothing_lost()))
        return items(loop.build(builder.op("sub", length(array), 1), extend))[0]

    def _scan_as_tree(self, operator: Operator, array: Value) -> Value:
        """The same after Brent and Kung: parallel, with short runs of additions, and linear.

        A round joins into every so many rows the one at `distance` before it. The distance doubles
        on the way up, and halves on the way down, which fills in the rows between.
        """
        builder, size, element = self._builder, length(array), self._arrays.element
        op = builder.op

        def one_round(state: Value) -> Value:
            rows, (distance, is_rising) = items(state)[0], scalars(items(state)[1:])
            skipped = builder.select(is_rising, builder.i32(0), builder.i32(1))
            count = op("shr", op("sub", builder.quotient(size, distance), skipped), 1)

            def joined(index: Node) -> Value:
                spans = op("add", op("add", op("mul", index, 2), 2), skipped)
                place = op("sub", op("mul", spans, distance), 1)
                left, right = element(rows, op("sub", place, distance)), element(rows, place)
                return place, operator(left, right)

            changes = self.tabulate(op("min", count, op("shr", size, 1)), joined, "scan")
            rises = builder.all(is_rising, op("le", distance, op("shr", size, 2)))
            later = builder.select(rises, op("mul", distance, 2), op("shr", distance, skipped))
            return self._scatter(rows, *items(changes)), later, rises

        final = Loop(self._context, (array, builder.i32(1), builder.true)).build(
            lambda state: op("lt", builder.i32(0), scalar(items(state)[1])), one_round
        )
        return items(final)[0]
