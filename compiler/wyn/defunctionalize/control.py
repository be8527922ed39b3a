"""Branches and loops over static values, whose leaves become the statement's results."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from wyn.defunctionalize.context import Context
from wyn.defunctionalize.values import (
    Choice,
    Leaf,
    Value,
    View,
    forked,
    is_noted_equal,
    leaves,
    manifest,
    padded,
    rebuilt,
    scalar,
    scalars,
    taken_over,
    view,
    windowed,
    wrap,
)
from wyn.egraph.builder import Builder
from wyn.egraph.ir import Node, Nodes
from wyn.prims import machine
from wyn.prims.machine import NO_SURFACE, Surface

Thunk = Callable[[], Value]


def branch(builder: Builder, condition: Node, then: Thunk, otherwise: Thunk) -> Value:
    condition = builder.decide(condition)
    if condition.value is not None:
        return then() if condition.value else otherwise()
    return _Branch(builder, condition).build(then, otherwise)


def switch(builder: Builder, index: Node, arms: Sequence[Thunk], first: int = 0) -> Value:
    """Runs `arms[index - first]`, by bisection: targets limit how deep branches nest."""
    if len(arms) == 1:
        return arms[0]()
    half = len(arms) // 2
    return branch(
        builder,
        builder.op("lt", index, first + half),
        lambda: switch(builder, index, arms[:half], first),
        lambda: switch(builder, index, arms[half:], first + half),
    )


def using(builder: Builder, handle: Value, action: Callable[[Surface], Value]) -> Value:
    """Acts on whichever surface it turns out to be."""
    if isinstance(handle, Choice):
        sides = [partial(using, builder, side, action) for side in (handle.then, handle.otherwise)]
        return branch(builder, handle.condition, *sides)
    assert isinstance(handle, Surface)
    return action(handle)


def rename(builder: Builder, handle: Value, name: str) -> None:
    def give(surface: Surface) -> Value:
        return builder.operate(machine.Rename(((name, surface.name),)), ())

    using(builder, handle, give)


def _surfaces(value: Value) -> list[tuple[Value, Surface]]:
    """Each surface in it, or choice of surfaces, with one that it may be."""
    if isinstance(value, tuple):
        return [found for item in value for found in _surfaces(item)]
    sample: Value = value
    while isinstance(sample, Choice):
        sample = sample.then
    return [(value, sample)] if isinstance(sample, Surface) else []


def _with_surfaces(value: Value, supply: Iterator[Surface]) -> Value:
    if isinstance(value, tuple):
        return tuple([_with_surfaces(item, supply) for item in value])
    return next(supply) if _surfaces(value) else value


class _Branch:
    def __init__(self, builder: Builder, condition: Node) -> None:
        self._builder, self._condition, self._here = builder, condition, builder.block
        self._sides = [builder.block_assuming(condition, truth) for truth in (True, False)]
        self._results: Nodes = ()

    def build(self, then: Thunk, otherwise: Thunk) -> Value:
        builder, (yes, no) = self._builder, self._sides
        start = builder.fresh_id()
        with builder.inside(yes):
            left = then()
        with builder.inside(no):
            right = otherwise()
        self._is_quiet = not yes.statements and not no.statements
        merged = self._merge(left, right)
        self._results = builder.join(self._condition, yes, no, start)
        return merged()

    def _merge(self, left: Value, right: Value) -> Thunk:
        """Has both sides yield what they must, and gives the value once the results exist."""
        if left is right or right is NO_SURFACE:
            return lambda: left
        if left is NO_SURFACE:
            return lambda: right
        if isinstance(left, tuple) and isinstance(right, tuple):
            parts = [self._merge(x, y) for x, y in zip(left, right, strict=True)]
            return lambda: tuple([part() for part in parts])
        if isinstance(left, Node) and isinstance(right, Node):
            return self._yield(left, right)
        if isinstance(left, View) and isinstance(right, View):
            array = left.window and left.window.array
            if array and left.is_window_on(array) and right.is_window_on(array):
                bounds = self._merge(*[_bounds(self._builder, side) for side in (left, right)])
                return lambda: windowed(self._builder, array, *scalars(bounds()))
            unmoved = self._outlives(left) and self._outlives(right)
            if not (unmoved or left.buffers or right.buffers):
                return self._yield(left, right)
        first, second = self._export(left, 0), self._export(right, 1)
        if isinstance(left, View):
            return lambda: self._either(view(first()), view(second()))
        return lambda: Choice(self._condition, first(), second())

    def _outlives(self, leaf: Leaf) -> bool:
        return self._is_quiet or leaf.block.depth <= self._here.depth

    def _yield(self, *both: Leaf) -> Thunk:
        position = len(self._sides[0].results)
        for side, leaf in zip(self._sides, both, strict=True):
            with self._builder.inside(side):
                side.results += (manifest(self._builder, leaf),)
        return lambda: wrap(self._builder, self._results[position])

    def _export(self, value: Value, side: int) -> Thunk:
        """Brings out a value that only one side has. The other side yields zeros for it."""
        builder = self._builder

        def carry(leaf: Leaf) -> Thunk:
            if self._outlives(leaf):
                return lambda: leaf
            filler: Leaf = builder.constant(
                leaf.type if isinstance(leaf, Node) else leaf.element, 0
            )
            if isinstance(leaf, View):
                zero, shape = scalar(filler), (builder.i32(0),) * len(leaf.shape)
                filler = View(leaf.element, shape, lambda *_: zero, builder.root)
            return self._yield(filler, leaf) if side else self._yield(leaf, filler)

        parts = [carry(leaf) for leaf in leaves(value)]
        return lambda: rebuilt(value, [part() for part in parts])

    def _either(self, left: View, right: View) -> Leaf:
        """Chooses at each read, so that neither array is copied."""
        builder, condition = self._builder, self._condition

        def read(guard: Node, at: Nodes) -> Node:
            return builder.branch(
                condition, lambda: [left.read(guard, at)], lambda: [right.read(guard, at)]
            )[0]

        sizes = zip(left.shape, right.shape, strict=True)
        shape = tuple([builder.select(condition, x, y) for x, y in sizes])
        either = View(left.element, shape, read, self._here, choice=(condition, left, right))
        if left.buffers or right.buffers:
            either.buffers = tuple(
                (builder.all(chosen, inner), buffer)
                for chosen, side in ((condition, left), (builder.op("not", condition), right))
                for inner, buffer in side.buffers or ((builder.true, None),)
            )
        return forked(builder, either, (left, right))


def _bounds(builder: Builder, part: View) -> Nodes:
    assert part.window
    return part.window.bounds(builder, part.shape[0])


class _Revised(Exception):
    """A guess about a loop's state was wrong."""


class Loop:
    """Guesses that arrays keep their shapes and bound buffers their identity, and builds the loop
    again if the body shows otherwise. An array that is only ever sliced is carried as bounds."""

    def __init__(self, context: Context, initial: Value) -> None:
        self._context, self._builder, self._initial = context, context.builder, initial
        self._leaves = leaves(initial)
        self._fixed = {i for i, x in enumerate(self._leaves) if isinstance(x, View) and x.buffers}
        self._varying: list[tuple[int, int]] = []
        """A leaf and an axis."""
        self._sliced: dict[int, View] = {}
        """With the window that each starts as."""
        self._once_sliced: set[int] = set()
        self._growing: set[int] = set()
        """Of those, the ones that may become longer."""
        self._names: list[Surface] = []
        """For the surfaces in the state, if a round changes which they are."""

    def build(self, limit: Node | Callable[[Value], Node], body: Callable[..., Value]) -> Value:
        """`limit` is a test, or a count: `body` then takes the counter after the state."""
        while True:
            self._context.limit_size()
            try:
                return self._attempt(limit, body)
            except _Revised as revised:
                if revised.args[0] is not self:
                    raise
            self._initial = self._renamed(self._initial)
            for index, first in self._sliced.items():
                if not (first.window and first.is_window_on(first.window.array)):
                    self._sliced[index] = view(wrap(self._builder, manifest(self._builder, first)))

    def _attempt(self, limit: Node | Callable[[Value], Node], body: Callable[..., Value]) -> Value:
        carried = self._carried
        sizes = {
            (carried.index(leaf), axis): len(carried) + number
            for number, (leaf, axis) in enumerate(self._varying)
        }

        def step(params: Nodes, *counter: Node) -> Nodes:
            writes = len(self._context.written)
            before = self._unpack(params)
            after = self._renamed(body(before, *counter))
            if [x for x, _ in _surfaces(after)] != [x for x, _ in _surfaces(before)]:
                pairs = zip(_surfaces(before), _surfaces(after), strict=True)
                shapes = [
                    [(x.scalar, n) for x, n in a.colours or b.colours] for (_, a), (_, b) in pairs
                ]
                self._names = [self._context.surface(attachments) for attachments in shapes]
                raise _Revised(self)
            state = list(map(self._kept_in_shape, leaves(before), leaves(after)))
            self._confirm(leaves(before), state, len(self._context.written) > writes)
            if _handles(before) != _handles(after):
                self._refuse("changes which storage image it carries")
            return self._pack(state)

        test = limit if isinstance(limit, Node) else lambda params: limit(self._unpack(params))
        initial = [self._sliced.get(index, leaf) for index, leaf in enumerate(self._leaves)]
        return self._unpack(self._builder.loop(self._pack(initial), test, step, sizes))

    def _kept_in_shape(self, before: Leaf, after: Leaf) -> Leaf:
        """An array whose length was checked to be the same does not make the loop reshape."""
        if isinstance(after, View) and is_noted_equal(
            self._builder, after.shape[0], before.shape[0]
        ):
            return padded(self._builder, after, (before.shape[0], *after.shape[1:]))
        return after

    def _renamed(self, state: Value) -> Value:
        """In two steps, as two may change places."""
        if not self._names or [x for x, _ in _surfaces(state)] == self._names:
            return state
        pairs = tuple([(surface.name, f"{surface.name}.next") for surface in self._names])
        for (handle, _), (_, temporary) in zip(_surfaces(state), pairs, strict=True):
            rename(self._builder, handle, temporary)
        self._builder.operate(machine.Rename(pairs), ())
        return _with_surfaces(state, iter(self._names))

    @property
    def _carried(self) -> list[int]:
        return [
            index
            for index in range(len(self._leaves))
            if index not in {*self._fixed, *self._sliced}
        ]

    def _pack(self, state: list[Leaf]) -> Nodes:
        nodes = taken_over(self._builder, [state[index] for index in self._carried])
        bounds = [x for index in self._sliced for x in _bounds(self._builder, view(state[index]))]
        return (*nodes, *[state[leaf].shape[axis] for leaf, axis in self._varying], *bounds)

    def _unpack(self, nodes: Nodes) -> Value:
        state = list(self._leaves)
        for index, node in zip(self._carried, nodes, strict=False):
            state[index] = wrap(self._builder, node)
        op, rest = self._builder.op, iter(nodes[len(self._carried) + len(self._varying) :])
        for (index, first), start, length, valid in zip(
            self._sliced.items(), rest, rest, rest, strict=True
        ):
            assert first.window
            longest = first.window.array if index in self._growing else first
            length = op("min", op("max", length, 0), longest.shape[0])
            state[index] = windowed(self._builder, first.window.array, start, length, valid)
        return rebuilt(self._initial, state)

    def _revise_slices(self, before: list[Leaf], after: list[Leaf]) -> None:
        sliced = dict(self._sliced)
        for index, (old, new) in enumerate(zip(before, after, strict=True)):
            if isinstance(old, View) and old.window and index not in self._fixed:
                is_part = view(new).is_window_on(old.window.array)
                first = view(self._leaves[index])
                # It may be another slice of the array that it starts as a slice of.
                may_grow = not is_part and first.window and new.shape[0] is not old.shape[0]
                is_wanted = may_grow or (is_part and not view(new).stored)
                if index in sliced and not is_part:
                    del sliced[index]
                elif is_wanted and index not in self._once_sliced:
                    self._growing.update([index] if may_grow else [])
                    sliced[index] = replace(first, window=None) if first.buffers else first
                    self._once_sliced.add(index)
        if sliced.keys() != self._sliced.keys():
            self._sliced = sliced
            self._varying = [(leaf, axis) for leaf, axis in self._varying if leaf not in sliced]
            raise _Revised(self)

    def _confirm(self, before: list[Leaf], after: list[Leaf], wrote: bool) -> None:
        self._revise_slices(before, after)
        loosened = {i for i in self._fixed if view(before[i]).buffers != view(after[i]).buffers}
        if loosened and wrote:
            self._refuse("writes a bound buffer, and then carries another array in its place")
        reshaped = [
            (index, axis)
            for index in self._carried
            for axis, size in enumerate(before[index].shape)
            if after[index].shape[axis] is not size and (index, axis) not in self._varying
        ]
        if loosened or reshaped:
            self._fixed -= loosened
            self._varying += reshaped
            raise _Revised(self)

    def _refuse(self, what: str) -> None:
        raise self._context.refusal(
            "binding-in-loop",
            f"this loop {what}",
            "a binding is chosen before the program runs: keep it in one place of the loop's state",
        )


def _handles(state: Value) -> object:
    """What is static in a loop's state."""
    if isinstance(state, tuple):
        return [_handles(item) for item in state]
    return None if isinstance(state, Node | View) else state
