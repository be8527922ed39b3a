"""Reverses a loop, whose rounds each need the state that they began with.

The rounds are cut into segments. The way forward keeps the state at the start of each segment, and
those of all the rounds of the last. The way back computes the rounds of each other segment again.
If all the states fit there is one segment, and otherwise there are about √n of √n rounds. What
`records.py` finds is kept with each round's state.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial, reduce
from typing import Final

from wyn.egraph import ir
from wyn.egraph.builder import Builder, Sizes
from wyn.egraph.derivatives.adjoints import saved
from wyn.egraph.derivatives.records import Kept
from wyn.egraph.derivatives.scopes import Scope
from wyn.egraph.derivatives.setting import inline
from wyn.egraph.ir import Node, Nodes
from wyn.egraph.rewriter import pick, sizes_in
from wyn.egraph.walk import is_small, operands
from wyn.prims.scalars import I32, SCALARS, Scalar

_TAPE_BYTES: Final = 1 << 27
"""For the states of one array. It is the largest buffer that every device can bind."""
_TAPE_BYTES_IN_A_THREAD: Final = 256


class Checkpoints:
    """Runs the loop forwards, and then gives the state of each round in reverse."""

    def __init__(self, scope: Scope, old: ir.Loop) -> None:
        builder, primal = scope.builder, scope.primal
        self._builder, self._primal, self._old = builder, primal, old
        self.kept = primal.carried(old)
        self.state = pick(old.state, self.kept)
        self.sizes = sizes_in(self.state)
        self.record, self._recording = primal.record(old, scope.in_thread)
        self.initial = initial = primal.nodes(pick(old.initial, self.kept))
        final, count = None, primal.count(old)
        if count and not self.sizes and not self.record.uneven:
            self.count = _converted(builder, builder.op("max", count, 0), I32)
            self.shapes = [node.shape for node in initial]
            """The largest that each part of the state has."""
        else:
            final = self._measure(count)
        self.held = [(x.type, primal.nodes(x.shape)) for x in self.record.holders]
        budget = _TAPE_BYTES_IN_A_THREAD if scope.in_thread else _TAPE_BYTES
        self._length = self._segment_length(budget)
        self._segments = builder.spans(self.count, self._length)
        width = len(initial)

        def segment(values: Nodes, number: Node) -> Nodes:
            state, rounds, starts = values[:width], values[width:-width], values[-width:]
            starts = self._saved(starts, number, state, ir.CHECKPOINT)
            return *self._run(state, rounds, number, self._rounds_in(number)), *starts

        records = tuple([_tape(builder, x, (self._length, *shape)) for x, shape in self.held])
        blank = self._blank(self._length) + records + self._blank(self._segments)
        found = self._repeat(initial + blank, self._segments, segment, self.sizes)
        self._last_rounds, self._starts = found[width:-width], found[-width:]
        primal.bind(pick(old.results, self.kept), final or found[:width])

    def _repeat(
        self, initial: Nodes, count: Node, body: Callable[[Nodes, Node], Nodes], sizes: Sizes
    ) -> Nodes:
        if count.value == 1:
            return body(initial, self._builder.i32(0))
        return self._builder.loop(initial, count, body, sizes)

    def _measure(self, count: Node | None) -> Nodes:
        """Runs it once, to count the rounds and find the largest sizes. Gives the final state."""
        builder, old, width = self._builder, self._old, len(self.initial)
        varying, uneven = list(dict.fromkeys(self.sizes.values())), self.record.uneven.values()
        mosts, zeros = [own.most for own in uneven], [builder.i32(0)] * len(uneven)
        counts = [width + list(self.record.values).index(own.rounds) for own in uneven]
        self._primal.bind(mosts, zeros)

        def test(values: Nodes) -> Node:
            return self._primal.inline(old.head, self._whole(values[:width]))[0]

        def body(values: Nodes, *_: Node) -> Nodes:
            count, *largest = values[width:]
            after = self._step(values[:width], count)
            sizes = [_largest(builder, x) for x in pick(after, varying + counts)]
            largest = [builder.op("max", *both) for both in zip(largest, sizes, strict=True)]
            return *after[:width], builder.op("add", count, 1), *largest

        initial = (*self.initial, builder.i32(0), *pick(self.initial, varying), *zeros)
        found = builder.loop(initial, count or test, body, self.sizes)
        self.count, *largest = [builder.op("max", size, 0) for size in found[width:]]
        self.shapes = self._reshaped(dict(zip(varying, largest, strict=False)))
        self._primal.bind(mosts, largest[len(varying) :])
        return found[:width]

    def _reshaped(self, sizes: Mapping[int, Node]) -> list[Nodes]:
        return [
            tuple(
                sizes[self.sizes[number, axis]] if (number, axis) in self.sizes else size
                for axis, size in enumerate(node.shape)
            )
            for number, node in enumerate(self.initial)
        ]

    def _whole(self, state: Nodes) -> Nodes:
        """With the parts that never change, and zeros for those that nothing needs."""
        given, primal = dict(zip(self.kept, state, strict=True)), self._primal
        return tuple(
            given.get(number) or (primal.node(x) if x in primal.live.nodes else self._builder.false)
            for number, x in enumerate(self._old.state)
        )

    def arguments(self, state: Nodes, round: Node) -> tuple[Nodes, Nodes]:
        """For the loop's head, and for its body."""
        counter = [_converted(self._builder, round, x.type) for x in self._old.body.params]
        rounds = dict.fromkeys(self._primal.counters(self._old), round)
        whole = map(rounds.get, self._old.state, self._whole(state))
        return tuple(whole), tuple(counter)

    def _step(self, state: Nodes, round: Node) -> Nodes:
        """Gives the next state, and then the holders of the record."""
        old, (whole, counter) = self._old, self.arguments(state, round)
        primal = self._primal.scope(old.head.depth)
        primal.live = self._recording
        primal.bind(old.state + old.body.params, whole + counter)
        primal.run(old.head, ())
        return primal.run(old.body, pick(old.body.results, self.kept) + self.record.holders)

    def _segment_length(self, budget: int) -> Node:
        builder, count, replaced = self._builder, self.count, self.record.replaced
        parts = zip(self.state, self.shapes, strict=True)
        taped = [(x.type, shape) for x, shape in parts if x not in replaced] + self.held
        rooms = [
            builder.quotient(builder.i32(budget // scalar.bytes), builder.product(shape))
            for scalar, shape in taped
        ]
        room = reduce(partial(builder.op, "min"), rooms or [count])
        fits = builder.op("le", count, room)
        bits = builder.op("sub", builder.i32(32), builder.op("clz", count))
        root = builder.op("shl", builder.i32(1), builder.op("shr", bits, 1))
        root = builder.op("min", builder.op("max", root, 1), 1 << (count.high.bit_length() >> 1))
        if replaced:  # The start of a segment is far larger than one of its rounds.
            root = builder.op("max", root, room)
        return builder.op("max", builder.op("min", builder.select(fits, count, root), count), 1)

    def _rounds_in(self, segment: Node) -> Node:
        op = self._builder.op
        return op("min", self._length, op("sub", self.count, op("mul", segment, self._length)))

    def _round(self, segment: Node, slot: Node) -> Node:
        return self._builder.op("add", self._builder.op("mul", segment, self._length), slot)

    def _blank(self, count: Node) -> Nodes:
        parts = zip(self.initial, self.shapes, strict=True)
        return tuple([_tape(self._builder, node.type, (count, *shape)) for node, shape in parts])

    def _saved(self, tapes: Nodes, slot: Node, values: Nodes, name: str = "adjoint") -> Nodes:
        return tuple(
            [saved(self._builder, x, slot, y, name) for x, y in zip(tapes, values, strict=True)]
        )

    def _restored(self, tapes: Nodes, slot: Node, *origins: ir.Origin) -> Nodes:
        builder = self._builder
        sizes = {n: builder.op("max", builder.item(tapes[n], slot), 0) for n in self.sizes.values()}

        shapes = enumerate(self._reshaped(sizes))
        return tuple(
            [sizes.get(n) or _row(builder, tapes[n], slot, shape, *origins) for n, shape in shapes]
        )

    def _run(self, state: Nodes, tapes: Nodes, segment: Node, count: Node) -> Nodes:
        """Some rounds of a segment. Gives the state, and then the tapes."""
        width = len(state)

        def round(values: Nodes, slot: Node) -> Nodes:
            before, states, records = values[:width], values[width : 2 * width], values[2 * width :]
            states = self._saved(states, slot, before)
            found = self._step(before, self._round(segment, slot))
            return found[:width] + states + self._saved(records, slot, found[width:])

        return self._builder.loop(state + tapes, count, round, self.sizes)

    def backwards(self, carried: Nodes, body: Callable[[Nodes, Node, Nodes], Nodes]) -> Nodes:
        """`body` takes what it carries, the number of a round, and its state and record."""
        builder, op, width = self._builder, self._builder.op, len(self.initial)
        taped = len(self._last_rounds)

        def segment(values: Nodes, done: Node) -> Nodes:
            number = op("sub", op("sub", self._segments, 1), done)
            count = self._rounds_in(number)
            again = builder.select(op("eq", done, 0), builder.i32(0), count)
            start = self._restored(self._starts, number, ir.Origin(ir.CHECKPOINT, builder.span))
            tapes = self._run(start, values[:taped], number, again)[width:]

            def round(carried: Nodes, done: Node) -> Nodes:
                slot = op("sub", op("sub", count, 1), done)
                state = [
                    builder.zeros(x.type, x.shape) if own in self.record.replaced else x
                    for own, x in zip(self.state, self._restored(tapes, slot), strict=True)
                ]
                record = [_row(builder, tape, slot, tape.shape[1:]) for tape in tapes[width:]]
                return body(carried, self._round(number, slot), (*state, *record))

            return tapes + builder.loop(values[taped:], count, round)

        return self._repeat(self._last_rounds + carried, self._segments, segment, {})[taped:]


def _tape(builder: Builder, scalar: Scalar, shape: Nodes) -> Node:
    return builder.blank([scalar], shape)[0]


def _row(builder: Builder, tape: Node, slot: Node, shape: Nodes, *origins: ir.Origin) -> Node:
    if not shape:
        return builder.item(tape, slot)
    return builder.tabulate(shape, lambda at: [builder.item(tape, slot, *at)], *origins)[0]


def _largest(builder: Builder, counts: Node, at: Nodes = ()) -> Node:
    if not (rest := counts.shape[len(at) :]):
        return builder.item(counts, *at) if at else counts
    fold = builder.folding("max", builder.i32(0))
    return builder.reduce(rest[:1], lambda own: [_largest(builder, counts, at + own)], fold)[0]


def _added(builder: Builder, x: Node, y: Node) -> Node:
    if not x.shape:
        return builder.op("add", x, y)
    return builder.tabulate(
        x.shape, lambda at: [_added(builder, *[builder.item(z, *at) for z in (x, y)])]
    )[0]


def _converted(builder: Builder, node: Node, scalar: Scalar) -> Node:
    return builder.convert(
        builder.convert(node, SCALARS[f"{node.type.name[0]}{scalar.bits}"]), scalar
    )


def reverse_loop(scope: Scope, old: ir.Loop) -> None:
    """The adjoints of the state go round the loop. So do those of outer arrays, unless such an
    array is large and shared by the threads of a map: then its terms are lifted out."""
    builder, activity = scope.builder, scope.activity
    points: Checkpoints = scope.checkpoints[old]
    for number in activity.among(old.results):
        if number not in points.kept:
            scope.add(old.initial[number], scope.take(old.results[number]))
    active = [n for n, x in enumerate(points.state) if x in activity]
    numbers = [points.kept[n] for n in active]
    unchanged = [n for n in activity.among(old.state) if n not in points.kept]
    used = [*operands([*old.head.statements, *old.body.statements]), *old.body.results]
    used += pick(old.initial, unchanged)
    summed = [
        array
        for array in dict.fromkeys(used)
        if array.shape and array in activity and array.block.depth < old.head.depth
        if array.block.depth >= scope.map_depth or is_small(array.shape)
    ]
    shapes = [points.shapes[n] for n in active] + [scope.primal.node(x).shape for x in summed]
    seeds = [scope.take_whole(old.results[points.kept[n]], points.shapes[n]) for n in active]
    carried = (*seeds, *[scope.take_sum(array) for array in summed])

    body = builder.block_over((points.count,))
    state, given = builder.state(body, points.initial, points.sizes), builder.like(body, carried)
    holders = tuple([builder.leaf(body, scalar, shape=shape) for scalar, shape in points.held])
    body.params += state + holders + given
    with builder.inside(body):
        inner = Scope(scope.reversal, scope.primal, old.head, scope)
        pairs = zip(points.record.values.items(), holders, strict=True)
        own = {value: Kept(holder, kept.indices) for (value, kept), holder in pairs}
        inner.primal.restored = inner.primal.restored | own
        inner.primal.counted += tuple(points.record.uneven.items())
        for block, args in zip(old.blocks, points.arguments(state, body.params[0]), strict=True):
            inner.run(block, args)
        for node, change in reversed(
            [*zip([*pick(old.body.results, numbers), *summed], given, strict=True)]
        ):
            inner.add(node, change)
        inner.back()
        for number in unchanged:
            inner.add(old.initial[number], inner.take(old.state[number]))
        after = tuple(map(inner.take_whole, [*pick(old.state, numbers), *summed], shapes))

    def repeat(sums: Nodes, values: Nodes) -> tuple[Nodes, Nodes]:
        first, second = len(after), len(after) + len(sums)

        def round(before: Nodes, number: Node, state: Nodes) -> Nodes:
            args = (number, *state, *before[:first])
            found = inline(scope.setting, body, args, after + sums + values)
            totals = map(partial(_added, builder), before[first:second], found[first:second])
            tapes = [
                saved(builder, x, number, y)
                for x, y in zip(before[second:], found[second:], strict=True)
            ]
            return *found[:first], *totals, *tapes

        zeros = [builder.zeros(x.type, x.shape) for x in sums]
        zeros += [_tape(builder, x.type, (points.count, *x.shape)) for x in values]
        found = points.backwards((*carried, *zeros), round)
        final[:] = found[:first]
        return found[first:second], found[second:]

    final: list[Node] = []
    scope.lift([inner], body, repeat, is_loop=True)
    for node, change in reversed(
        [*zip([*pick(old.initial, numbers), *summed], final, strict=True)]
    ):
        scope.add(node, change)
