"""`with`, `scatter` and `reduce_by_index`, as scatters."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from wyn.defunctionalize.arrays import Arrays, length
from wyn.defunctionalize.columns import Part, from_parts, on_columns
from wyn.defunctionalize.context import Codec, Context
from wyn.defunctionalize.control import Loop, branch
from wyn.defunctionalize.payloads import NO_PAYLOADS, Payloads
from wyn.defunctionalize.row_sums import RowSums
from wyn.defunctionalize.sweeps import Elements, Sweeps
from wyn.defunctionalize.trials import Operator
from wyn.defunctionalize.values import (
    Leaf,
    Value,
    View,
    items,
    leaves,
    manifest,
    map_leaves,
    rebuilt,
    scalar,
    scalars,
    taken_over,
    view,
    views,
    wrap,
)
from wyn.egraph import ir
from wyn.egraph.ir import Node, Nodes
from wyn.egraph.kahan import BLOCK
from wyn.egraph.liveness import suits_atomics
from wyn.egraph.walk import is_small, lane_operators

Locate = Callable[[Nodes], tuple[Node, Nodes, Value]]
"""For an index of the writes: whether to write, the leading indices, and the value."""


def _only_adds(fold: ir.Fold) -> bool:
    """As far as floats go. Any other histogram is differentiated as a sort and a scan."""
    lanes = zip(fold.neutral, lane_operators(fold), strict=True)
    return all(name == "add" for unit, name in lanes if unit.type.is_float)


class Writes:
    def __init__(self, context: Context, arrays: Arrays, order: Callable[[Value], Value]) -> None:
        """`order` gives the positions of an array of keys, in ascending order of key."""
        self._context, self._builder, self._arrays = context, context.builder, arrays
        self._order = order

    def update(self, array: Value, indices: Nodes, value: Value, payloads: Payloads) -> Value:
        sizes = views(array)[0].shape
        valid = self._builder.all(*map(self._arrays.checked, indices, sizes))
        array = map_leaves(self._arrays.snapshot, array)
        array, value = self._matched(array, len(indices), value, 0, payloads)
        parts, values = views(array), leaves(value)
        changed = [
            self._put_back(part, valid, indices, x) for part, x in zip(parts, values, strict=True)
        ]
        rest = [number for number, leaf in enumerate(changed) if leaf is None]
        stored = iter(
            leaves(
                self._store(
                    tuple([parts[n] for n in rest]),
                    valid,
                    indices,
                    tuple([values[n] for n in rest]),
                )
            )
        )
        results = [leaf or next(stored) for leaf in changed]
        return self._edited(array, results, (), lambda _: (valid, indices, value), value)

    def _edited(
        self, old: Value, new: Sequence[Leaf], shape: Nodes, locate: Locate, written: Value
    ) -> Value:
        """The new leaves. Those that were rows of a stored array remember the writes."""

        def edit(number: int, whole: View, holds: Node, row: Nodes) -> Value:
            def within(index: Nodes) -> tuple[Node, Nodes, Value]:
                valid, place, value = locate(index)
                return self._builder.all(holds, valid), row + place, leaves(value)[number]

            rank = len(whole.shape) - len(leaves(written)[number].shape) + len(shape)
            if not shape:
                return self._store(whole, *within(()))
            return self._by_rows(whole, shape, rank, within, "scatter")

        def remembering(number: int, before: View, after: Leaf, value: Leaf) -> Leaf:
            if not before.row or (isinstance(value, View) and value.buffers):
                return after
            row = replace(before.row, edits=(*before.row.edits, partial(edit, number)))
            return replace(view(after), row=row)

        return rebuilt(old, map(remembering, range(len(new)), views(old), new, leaves(written)))

    def _put_back(self, array: View, valid: Node, indices: Nodes, value: Leaf) -> Leaf | None:
        """If the value is that very row with some updates, these alone are made, in the array."""
        origin, row = array.origin, value.row if isinstance(value, View) else None
        if not (origin and row) or (row.array, row.indices) != (
            origin.array,
            origin.indices + indices,
        ):
            return None
        for edit in row.edits:
            array = view(edit(array, valid, indices))
        return array

    def _matched(
        self, array: Value, rank: int, values: Value, outer: int, payloads: Payloads
    ) -> tuple[Value, Value]:
        """An array and what is to be written into it, with elements of one shape. That is checked
        here, once, as there is nothing to write if the array's rows are empty."""
        shapes = self._arrays.common_shapes([(array, rank), (values, outer)], payloads)

        def fitted(value: Value, rank: int) -> Value:
            whole = [x.shape[:rank] + row for x, row in zip(leaves(value), shapes, strict=True)]
            return rebuilt(value, self._arrays.conformed(value, whole, payloads, rank))

        return fitted(array, rank), fitted(values, outer)

    def _store(self, array: Value, valid: Node, indices: Nodes, value: Value) -> Value:
        stored = self._stored(value)
        return self._by_rows(array, (), len(indices), lambda _: (valid, indices, stored), "")

    def scatter(
        self, array: Value, at: Value, values: Value, payloads: Payloads = NO_PAYLOADS
    ) -> Value:
        """An element of `at` is an index, or a tuple of them."""
        rank = len(leaves(at))
        array, values = self._matched(array, rank, values, 1, payloads)
        shape = (self._arrays.common_length(at, values),)
        locate = self._locator(array, at, values)
        new = self._by_rows(array, shape, rank, locate, "scatter")
        return self._edited(array, leaves(new), shape, locate, values)

    def overwrite(self, buffer: Value, values: Value) -> Value:
        if not views(buffer)[0].buffers:
            return values
        return self.scatter(buffer, self._arrays.iota(length(values)), values)

    def histogram(
        self,
        bins: Value,
        operator: Operator,
        neutral: Value,
        at: Value,
        values: Value,
        payloads: Payloads,
    ) -> Value:
        bins, values = self._matched(bins, 1, values, 1, payloads)
        builder, count = self._builder, self._arrays.common_length(at, values)
        elements = Elements(self._context, self._arrays, neutral, bins, payloads)
        fitting, locate = elements.fitting(operator), self._locator(bins, at, values)
        is_traced = self._context.derivatives and elements.are_small
        if is_traced and not _only_adds(elements.fold(operator, True)):
            return self._by_sorting(bins, fitting, elements.conformed(neutral), count, locate)
        if self._context.parallel and not self._context.in_thread and not is_small((count,)):
            buffers = [buffer for leaf in views(bins) for _, buffer in leaf.buffers]
            is_packed = any(buffer in self._context.codecs for buffer in buffers)
            if not (elements.are_small or buffers) and (
                cells := self._by_cells(bins, operator, neutral, count, locate)
            ):
                return cells
            if is_packed or not (
                elements.are_small and suits_atomics(elements.fold(operator, True))
            ):
                return self._by_sorting(bins, fitting, elements.conformed(neutral), count, locate)
        if not elements.are_small:
            return self._row_by_row(bins, elements.row_sums(operator, count), count, locate)
        offsets = [
            (leaf, builder.unravel(builder.i32(position), shape))
            for leaf, (shape, size) in enumerate(zip(elements.shapes, elements.sizes, strict=True))
            for position in range(size)
        ]
        parts = views(bins)

        def writes(index: Nodes) -> list[Node]:
            valid, place, value = locate(index)
            yielded = []
            for (leaf, inner), node in zip(offsets, elements.unpack(value), strict=True):
                valid = builder.all(valid, *map(builder.within, inner, parts[leaf].shape[1:]))
                yielded += [*place, *inner, node]
            return [valid, *yielded]

        targets = tuple([leaf for leaf, _ in offsets])
        fold = partial(elements.fold, operator, True)
        return rebuilt(bins, self._emit(parts, targets, (count,), writes, "reduce_by_index", fold))

    def _by_cells(
        self, bins: Value, operator: Operator, neutral: Value, count: Node, locate: Locate
    ) -> Value | None:
        """Makes each scalar of a row a bin of its own, if atomics can then apply the operator."""
        builder, arrays, context = self._builder, self._arrays, self._context
        rows = Elements(context, arrays, neutral, bins, NO_PAYLOADS)

        def cells_of(part: Part) -> tuple[Value, Elements]:
            cells, unit, first = part.of(bins), part.of(neutral), builder.i32(0)
            for _ in range(part.rank):
                cells = arrays.flatten(cells)
                unit = arrays.element(unit, first, builder.within(first, length(unit)))
            return cells, Elements(context, arrays, unit, cells, NO_PAYLOADS)

        def writes(part: Part, shape: Nodes, index: Nodes) -> list[Node]:
            valid, row, value = locate(index[:1])
            place, cell = builder.ravel(row + index[1:], shape), part.of(rows.conformed(value))
            for inner in index[1:]:
                cell = arrays.element(cell, inner)
            return [valid, *[each for node in scalars(cell) for each in (place, node)]]

        parts = [(part, *cells_of(part)) for part in on_columns(context, operator, neutral, bins)]
        folds = [elements.fold(part.operator, True) for part, _, elements in parts]
        if not folds or not all(map(suits_atomics, folds)):
            return None
        if context.derivatives and not all(map(_only_adds, folds)):
            return None
        results = []
        for part, cells, elements in parts:
            shape, targets = views(part.of(bins))[0].shape, tuple(range(len(part.positions)))
            fold, write = partial(elements.fold, part.operator, True), partial(writes, part, shape)
            space = (count, *shape[1:])
            added: Value = tuple(
                self._emit(views(cells), targets, space, write, "reduce_by_index", fold)
            )
            for axis in range(part.rank, 0, -1):
                added = arrays.unflatten(builder.product(shape[:axis]), shape[axis], added)
            results.append((part, added))
        return from_parts(bins, results)

    def _by_sorting(
        self, bins: Value, operator: Operator, neutral: Value, count: Node, locate: Locate
    ) -> Value:
        """Sorts the values by bin and scans each bin's run; its last prefix goes into the bin."""
        builder, element = self._builder, self._arrays.element
        sweeps, nowhere = Sweeps(self._context, self._arrays, self.scatter), builder.i32(-1)

        def each(build: Callable[[Node], Value]) -> Value:
            return sweeps.tabulate(count, build, "reduce_by_index")

        def key_of(index: Node) -> Node:
            valid, place, _ = locate((index,))
            return builder.select(valid, place[0], nowhere)

        def joined(left: Value, right: Value) -> Value:
            (started, before), (starts, value) = items(left), items(right)
            total = branch(builder, scalar(starts), lambda: value, lambda: operator(before, value))
            return builder.op("or", scalar(started), scalar(starts)), total

        order = self._order(each(key_of))
        keys = each(lambda index: key_of(scalar(element(order, index))))

        def is_border(index: Node, step: int) -> Node:
            other = builder.op("add", index, step)
            exists = builder.within(other, count)
            same = builder.op(
                "eq", scalar(element(keys, index)), scalar(element(keys, other, exists))
            )
            return builder.op("not", builder.all(exists, same))

        def flagged(index: Node) -> Value:
            valid, _, value = locate((scalar(element(order, index)),))
            return is_border(index, -1), branch(builder, valid, lambda: value, lambda: neutral)

        _, prefixes = items(sweeps.scan(joined, (builder.false, neutral), each(flagged)))

        def final(index: Node) -> Value:
            key = scalar(element(keys, index))
            return branch(
                builder,
                builder.all(is_border(index, 1), builder.op("le", builder.i32(0), key)),
                lambda: (key, operator(element(bins, key), element(prefixes, index))),
                lambda: (nowhere, neutral),
            )

        places, totals = items(each(final))
        return self.scatter(bins, places, totals)

    def _row_by_row(self, bins: Value, sums: RowSums, count: Node, locate: Locate) -> Value:
        """For elements too large for registers, one value at a time."""
        builder, element = self._builder, self._arrays.element
        is_long = builder.op("lt", builder.i32(BLOCK), count)

        def step(state: Value, index: Node) -> Value:
            (bins, lost), (valid, place, value) = items(state), locate((index,))

            def add() -> Value:
                total, rest = sums.add(
                    element(bins, *place), value, element(lost, place[0], is_long)
                )
                return (
                    self._store(bins, builder.true, place, total),
                    self._store(lost, is_long, place, rest) if items(lost) else (),
                )

            return branch(builder, valid, add, lambda: state)

        lost = sums.nothing_lost(builder.select(is_long, length(bins), builder.i32(0)))
        return items(Loop(self._context, (bins, lost)).build(count, step))[0]

    def _stored(self, value: Value) -> Value:
        """So that the writes cannot change what they read. Fusion undoes this where it is safe."""
        return map_leaves(lambda leaf: wrap(self._builder, manifest(self._builder, leaf)), value)

    def _locator(self, array: Value, at: Value, values: Value) -> Locate:
        at, values = self._stored(at), self._stored(values)

        def locate(index: Nodes) -> tuple[Node, Nodes, Value]:
            place = scalars(self._arrays.element(at, index[0]))
            valid = self._builder.all(*map(self._builder.within, place, views(array)[0].shape))
            return valid, place, self._arrays.element(values, index[0])

        return locate

    def _by_rows(self, array: Value, shape: Nodes, rank: int, locate: Locate, name: str) -> Value:
        """Leaves whose rows have one shape are written together, a scalar of each at a time."""
        parts, changed = views(array), leaves(array)
        groups: dict[Nodes, list[int]] = defaultdict(list)
        for number, leaf in enumerate(parts):
            groups[leaf.shape[rank:]].append(number)

        def writes(row: Nodes, group: list[int], index: Nodes) -> list[Node]:
            valid, place, value = locate(index[: len(shape)])
            inner, values, yielded = index[len(shape) :], leaves(value), [valid]
            for leaf in (values[number] for number in group):
                if isinstance(leaf, View):
                    leaf = self._arrays.reshaped(leaf, row).read(self._builder.true, inner)
                yielded += [*place, *inner, leaf]
            return yielded

        for row, group in groups.items():
            chosen, targets = [parts[number] for number in group], tuple(range(len(group)))
            results = self._emit(chosen, targets, shape + row, partial(writes, row, group), name)
            for number, result in zip(group, results, strict=True):
                changed[number] = result
        return rebuilt(array, changed)

    def _emit(
        self,
        parts: list[View],
        targets: tuple[int, ...],
        shape: Nodes,
        writes: Callable[[Nodes], list[Node]],
        name: str,
        fold: Callable[[list[Codec]], ir.Fold] | None = None,
    ) -> Sequence[Leaf]:
        builder = self._builder

        def into(arrays: Nodes, chosen: Node) -> Nodes:
            codecs = [self._context.codecs.get(arrays[target], Codec()) for target in targets]
            scatter = ir.Scatter(arrays, targets, shape, builder.block_over(shape))
            scatter.fold = fold(codecs) if fold else None
            scatter.origins = (ir.Origin(name, builder.span),) if name else ()

            def body(index: Nodes) -> list[Node]:
                yielded, rest = tuple(writes(index)), []
                valid = yielded[0]
                for write, codec in zip(scatter.writes(yielded), codecs, strict=True):
                    rest += [*write.indices, codec.encode(write.value)]
                    # A bound buffer is smaller than its view if a promised size was false.
                    sizes = arrays[write.array].shape, parts[write.array].shape
                    for place, actual, promised in zip(write.indices, *sizes, strict=True):
                        if actual is not promised:
                            valid = builder.all(valid, builder.op("lt", place, actual))
                return [builder.all(chosen, valid), *rest]

            builder.fill(scatter.body, body)
            return builder.scatter(scatter)

        if not parts[0].buffers:
            arrays = taken_over(builder, parts)
            return [wrap(builder, array) for array in into(arrays, builder.true)]
        for candidates in zip(*[part.buffers for part in parts], strict=True):
            buffers = tuple([buffer for _, buffer in candidates if buffer])
            if len(buffers) < len(parts):
                raise self._context.refusal(
                    "binding-in-branch",
                    "whether this writes a bound buffer is only known at run time",
                    "move the write into the branches, or give it a `copy` of the buffer",
                )
            self._context.written += buffers
            into(buffers, candidates[0][0])
        return parts
