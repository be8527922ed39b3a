"""The array operations that move no data: each makes a view of its argument."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import product

from wyn.core.ir import ELEMENT, Failure, Path
from wyn.defunctionalize.context import Context
from wyn.defunctionalize.control import switch
from wyn.defunctionalize.payloads import NO_PAYLOADS, Payloads
from wyn.defunctionalize.values import (
    Leaf,
    Row,
    Value,
    View,
    forked,
    items,
    leaves,
    manifest,
    map_leaves,
    map_views,
    note_equal,
    padded,
    rebuilt,
    scalar,
    view,
    views,
    wrap,
)
from wyn.egraph.ir import Node, Nodes, Operator
from wyn.egraph.linear import Linear, linear
from wyn.egraph.walk import constant_size, reachable
from wyn.prims.scalars import I32

_UNPACKED_ROW = 256
"""The size up to which a literal's rows are taken apart into scalars."""


def length(array: Value) -> Node:
    while isinstance(array, tuple):
        array = array[0]
    return view(array).shape[0]


def size_at(value: Value, path: Path) -> Node:
    for step in path:
        value = value if step == ELEMENT else items(value)[step]
    return views(value)[0].shape[path.count(ELEMENT)]


class Arrays:
    def __init__(self, context: Context) -> None:
        self._context, self._builder = context, context.builder

    def _derive(
        self, base: View, shape: Nodes, locate: Callable[[Nodes], Nodes], valid: Node | None = None
    ) -> View:
        builder = self._builder
        base = view(self.snapshot(base))

        def read(guard: Node, at: Nodes) -> Node:
            return base.read(builder.all(guard, valid or builder.true), locate(at))

        return View(base.element, shape, read, builder.block, forks=base.forks)

    def snapshot(self, leaf: Leaf) -> Leaf:
        """A value that later writes to a bound buffer do not change."""
        if not isinstance(leaf, View) or not leaf.buffers:
            return leaf
        if any(buffer and buffer.mutable for _, buffer in leaf.buffers):
            return wrap(self._builder, manifest(self._builder, leaf))
        return replace(leaf, buffers=())

    def count(self, size: Node) -> Node:
        return self._builder.op("max", size, 0)

    def element(self, array: Value, index: Node, valid: Node | None = None) -> Value:
        """`index` is in bounds, if `valid` holds."""
        builder = self._builder
        guard = valid or builder.true

        def pick(leaf: View) -> Leaf:
            if len(leaf.shape) == 1:
                return leaf.read(guard, (index,))
            row = self._derive(
                replace(leaf, buffers=()), leaf.shape[1:], lambda at: (index, *at), guard
            )
            if origin := leaf.origin:
                row.row = Row(origin.array, (*origin.indices, index))
            return self.snapshot(replace(row, buffers=leaf.buffers))

        return map_views(pick, array)

    def checked(self, index: Node, size: Node) -> Node:
        valid = self._builder.decide(self._builder.within(index, size))
        self._context.check(valid, Failure.INDEX, index, size)
        return valid

    def index(self, array: Value, index: Node) -> Value:
        return self.element(array, index, self.checked(index, length(array)))

    def slice(self, array: Value, start: Node, end: Node) -> Value:
        builder, size = self._builder, length(array)
        fits = builder.all(
            builder.op("le", builder.i32(0), start),
            builder.op("le", start, end),
            builder.op("le", end, size),
        )
        self._context.check(fits, Failure.SLICE, start, end, size)
        if count := self.steady_length(start, end, size):
            valid = fits
        else:
            claimed = self.count(builder.op("sub", end, start))
            start = builder.op("min", self.count(start), size)
            count = self.count(builder.op("sub", builder.op("min", self.count(end), size), start))
            valid = builder.true
            if count not in (size, end):
                self._claim(count, claimed)
        if start.value == 0 and count is size:
            return map_leaves(self.snapshot, array)

        def cut(leaf: View) -> Leaf:
            part = self._derive(
                replace(leaf, buffers=()),
                (count, *leaf.shape[1:]),
                lambda at: (builder.op("add", at[0], start), *at[1:]),
                valid,
            )
            window = leaf.window.moved(start, valid) if leaf.window else None
            return self.snapshot(replace(part, buffers=leaf.buffers, window=window))

        return map_views(cut, array)

    def steady_length(self, start: Node, end: Node, size: Node) -> Node | None:
        """Of a slice, if it stays while the start or the source changes. That is worth a guard on
        each read, as its nest is then regular. Other bounds are clamped instead."""
        builder, extent = self._builder, self._expanded(end).plus(self._expanded(start), -1)
        if not all(
            x.type is I32 and (x.block.depth < start.block.depth > 1 or self._is_steadier(x, size))
            for x in extent.terms
        ):
            return None
        terms = [builder.op("mul", x, int(I32.fit(times))) for x, times in extent.terms.items()]
        first = builder.i32(int(I32.fit(extent.constant)))
        return self.count(reduce(partial(builder.op, "add"), terms, first))

    def _is_steadier(self, size: Node, other: Node) -> bool:
        """Whether rows are likelier to share it: it is from further out, or from no operator."""

        def rank(node: Node) -> tuple[int, bool]:
            own = [x for x in reachable([node]) if x.block is node.block]
            return node.block.depth, any(isinstance(x.source, Operator) for x in own)

        return self._context.in_thread and max(rank(size), (1, False)) < rank(other)

    def _expanded(self, node: Node) -> Linear:
        """With products multiplied out, so that `(i + 1) * k` is `k` more than `i * k`."""
        whole = linear(node)
        total = Linear({}, whole.constant)
        for atom, times in whole.terms.items():
            if not (factors := atom.operands("mul")) or atom.type is not I32:
                total = total.plus(Linear({atom: times}))
                continue
            left, right = (
                [*x.terms.items(), (self._builder.i32(1), x.constant)] for x in map(linear, factors)
            )
            for (x, a), (y, b) in product(left, right):
                term = self._builder.op("mul", *[self._builder.convert(z, I32) for z in (x, y)])
                total = total.plus(linear(term).scaled(a * b * times))
        return total

    def copy(self, array: Value) -> Value:
        """A view would keep its base alive. Fusion undoes this, unless the base is then updated."""
        builder = self._builder
        return map_views(lambda leaf: wrap(builder, manifest(builder, self.snapshot(leaf))), array)

    def iota(self, size: Node) -> Value:
        return View(I32, (self.count(size),), lambda _, at: at[0], self._builder.block)

    def replicate(self, size: Node, item: Value) -> Value:
        count = self.count(size)

        def repeat(leaf: Leaf) -> View:
            if isinstance(leaf, View):
                return self._derive(leaf, (count, *leaf.shape), lambda at: at[1:])
            return View(leaf.type, (count,), lambda *_: leaf, self._builder.block)

        return map_leaves(repeat, item)

    def common_length(self, *arrays: Value) -> Node:
        first = shortest = length(arrays[0])
        for other in map(length, arrays[1:]):
            self._context.check(self._builder.op("eq", other, first), Failure.SIZE, other, first)
            shortest = self._shorter(shortest, other)
        return shortest

    def _shorter(self, one: Node, other: Node) -> Node:
        """Of two sizes that are checked to be equal."""
        shorter = self._builder.op("min", one, other)
        self._claim(shorter, one, other)
        note_equal(self._builder, shorter, one, other)
        return shorter

    def _claim(self, size: Node, *equals: Node) -> None:
        """A size that exists apart from the check has a claim only if it is always checked."""
        others = tuple([other for other in equals if other is not size])
        is_its_own = size.prim and len(others) == len(equals)
        if others and (is_its_own or size.block is self._builder.block):
            self._context.claims.setdefault(size, others)

    def zip(self, *arrays: Value) -> Value:
        size = self.common_length(*arrays)
        return map_views(lambda leaf: self._shortened(view(self.snapshot(leaf)), size), arrays)

    def _shortened(self, leaf: View, size: Node) -> View:
        if leaf.shape[0] is size:
            return leaf
        shape = (size, *leaf.shape[1:])
        return replace(leaf, shape=shape, block=self._builder.block, stored=None, row=None)

    def unzip(self, array: Value) -> Value:
        return map_leaves(self.snapshot, array)

    def transpose(self, array: Value) -> Value:
        def swap(both: Nodes) -> Nodes:
            return (both[1], both[0], *both[2:])

        return map_views(lambda leaf: self._derive(leaf, swap(leaf.shape), swap), array)

    def flatten(self, array: Value) -> Value:
        builder = self._builder

        def join(leaf: View) -> View:
            outer = leaf.shape[:2]
            is_parameter = leaf.buffers or (leaf.stored and not leaf.stored.source)
            if not is_parameter:
                self._context.check(self._is_countable(outer), Failure.LENGTH, *outer)
            shape = (self.count(builder.product(outer)), *leaf.shape[2:])
            return self._derive(leaf, shape, lambda at: builder.unravel(at[0], outer) + at[1:])

        return map_views(join, array)

    def total_length(self, first: Node, second: Node) -> Node:
        builder = self._builder
        room = builder.op("sub", builder.i32(I32.highest), second)
        self._context.check(builder.op("le", first, room), Failure.TOTAL, first, second)
        return builder.op("add", first, second)

    def unflatten(self, rows: Node, columns: Node, array: Value) -> Value:
        builder, size = self._builder, length(array)
        outer = (self.count(rows), self.count(columns))
        total = self.count(builder.product(outer))
        fits = builder.op("eq", size, total)
        if total is not size:
            fits = builder.all(fits, self._is_countable(outer))
        self._context.check(fits, Failure.SIZE, size, total)
        return map_views(
            lambda leaf: self._derive(
                leaf,
                outer + leaf.shape[1:],
                lambda at: (builder.ravel(at[:2], outer), *at[2:]),
                fits,
            ),
            array,
        )

    def _is_countable(self, shape: Nodes) -> Node:
        """Whether the product of two sizes fits an `i32`."""
        builder, (rows, columns) = self._builder, shape
        return builder.op("le", rows, builder.quotient(builder.i32(I32.highest), columns))

    def resize(self, value: Value, path: Path, size: Node, axis: int = 0) -> Value:
        if path and path[0] == ELEMENT:
            return self.resize(value, path[1:], size, axis + 1)
        if path:
            parts = list(items(value))
            parts[path[0]] = self.resize(parts[path[0]], path[1:], size, axis)
            return tuple(parts)
        size = self.count(size)

        def fit(leaf: View) -> View:
            # Of two run-time lengths the shorter is safe, and needs no guard.
            if axis == 0 and size.value is None and not self._is_steadier(size, leaf.shape[0]):
                self.check_size(leaf.shape, 0, size)
                return self._shortened(leaf, self._shorter(leaf.shape[0], size))
            return self.reshaped(leaf, (*leaf.shape[:axis], size, *leaf.shape[axis + 1 :]))

        return map_views(fit, value)

    def reshaped(self, leaf: View, shape: Nodes) -> View:
        """The same array, checked to have this shape."""
        return view(self.conformed(leaf, [shape])[0])

    def conformed(
        self,
        value: Value,
        shapes: Sequence[Nodes],
        payloads: Payloads = NO_PAYLOADS,
        outer: int = 0,
    ) -> list[Leaf]:
        """The value's leaves, checked to have these shapes. With `outer`, it is an array of that
        rank of what `payloads` describes."""
        parts = leaves(value)
        for number, (leaf, shape) in enumerate(zip(parts, shapes, strict=True)):
            for axis, size in enumerate(shape):
                if self._context.checks and size is not leaf.shape[axis]:
                    is_used = payloads.is_used(self._builder, parts, number, axis - outer, outer)
                    self.check_size(leaf.shape, axis, size, is_used)
        return [
            padded(self._builder, leaf, shape) if isinstance(leaf, View) else leaf
            for leaf, shape in zip(parts, shapes, strict=True)
        ]

    def check_size(self, shape: Nodes, axis: int, size: Node, is_used: Node | None = None) -> None:
        builder = self._builder
        holds = builder.op("eq", shape[axis], size)
        for outer in shape[:axis]:
            holds = builder.op("or", holds, builder.op("eq", outer, 0))
        if is_used:
            holds = builder.op("or", holds, builder.op("not", is_used))
        self._context.check(holds, Failure.SIZE, shape[axis], size)

    def common_shapes(self, values: Sequence[tuple[Value, int]], payloads: Payloads) -> list[Nodes]:
        """The shape of each leaf of an element, given some elements, or arrays of them with their
        ranks. Each size is that in the first one that uses it."""
        builder, every = self._builder, [(leaves(value), outer) for value, outer in values]

        def size(number: int, axis: int) -> Node:
            sizes = [parts[number].shape[outer + axis] for parts, outer in every]
            if len(set(sizes)) == 1 or not payloads.may_be_unused(number, axis):
                return sizes[0]
            found = sizes[0]
            for (parts, outer), own in reversed(list(zip(every, sizes, strict=True))):
                is_used = payloads.is_used(builder, parts, number, axis, outer)
                found = builder.select(is_used, own, found)
            return found

        first, outer = every[0]
        return [
            tuple([size(number, axis) for axis in range(len(leaf.shape) - outer)])
            for number, leaf in enumerate(first)
        ]

    def unpacked(self, leaf: Leaf) -> Nodes:
        """The scalars of a leaf of constant shape, row-major."""
        builder = self._builder
        if isinstance(leaf, Node):
            return (leaf,)
        positions = map(builder.i32, range(constant_size(leaf.shape) or 0))
        return tuple([leaf.read(builder.true, builder.unravel(p, leaf.shape)) for p in positions])

    def literal(self, rows: Sequence[Value], payloads: Payloads = NO_PAYLOADS) -> Value:
        shapes = self.common_shapes([(row, 0) for row in rows], payloads)
        columns = zip(*[self.conformed(row, shapes, payloads) for row in rows], strict=True)
        return rebuilt(rows[0], [self._stack(column) for column in columns])

    def _stack(self, rows: Sequence[Leaf]) -> Leaf:
        builder, first = self._builder, rows[0]
        shape, size = (builder.i32(len(rows)), *first.shape), constant_size(first.shape)
        element = first.type if isinstance(first, Node) else first.element
        tables = all(isinstance(row, View) and row.stored and row.stored.table for row in rows)
        if size and (size <= _UNPACKED_ROW or tables):
            flat = tuple([item for row in rows for item in self.unpacked(row)])
            return wrap(builder, builder.literal(element, shape, flat))
        fixed = [view(self.snapshot(row)) for row in rows]

        def read(guard: Node, at: Nodes) -> Node:
            return scalar(
                switch(builder, at[0], [partial(row.read, guard, at[1:]) for row in fixed])
            )

        return forked(builder, View(element, shape, read, builder.block), fixed)
