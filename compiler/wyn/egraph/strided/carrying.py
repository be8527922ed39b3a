"""Gives the arrays of a lineage a layout in one flat buffer, and reads and writes them there."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import islice
from typing import Final, NamedTuple

from wyn.egraph import ir
from wyn.egraph.builder import Builder, Sizes
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.liveness import Liveness
from wyn.egraph.rewriter import Callee, Rewriter, pick, sizes_in
from wyn.egraph.strided.lineages import Lineage
from wyn.egraph.strided.moves import Move, Seam
from wyn.egraph.walk import nested
from wyn.prims.scalars import I32

_LEAST_ROOM: Final = 16


class _Layout(NamedTuple):
    buffer: Node
    offset: Node
    strides: Nodes = ()
    """None are kept for a dense lineage."""


class Carrier(Rewriter):
    """Each member is also copied out of its buffer, which is dead code if it is only read."""

    def __init__(
        self, builder: Builder, body: Block, lineages: dict[Node, Lineage], callee: Callee
    ) -> None:
        super().__init__(builder, Liveness(body), callee)
        self._lineages, self._layouts = lineages, dict[Node, _Layout]()
        operators = [s for s in nested(body.statements) if isinstance(s, ir.Operator)]
        self._in_threads = set(nested(operators))

    def _position(self, array: Node, indices: Nodes) -> Node:
        builder, (_, offset, strides) = self.builder, self._layouts[array]
        if not strides:
            shape, op = self.nodes(array.shape), builder.op
            position = op("add", offset, builder.ravel(indices, shape))
            if not self._lineages[array].is_ring:
                return position
            wrapped = op("sub", position, builder.product(shape))  # Right even if that overflows.
            return builder.select(op("lt", wrapped, 0), position, wrapped)
        steps = map(partial(builder.op, "mul"), indices, strides)
        return reduce(partial(builder.op, "add"), steps, offset)

    def _element(self, array: Node, guard: Node, indices: Nodes) -> Node:
        builder, buffer, at = (
            self.builder,
            self._layouts[array].buffer,
            self._position(array, indices),
        )
        return builder.read(buffer, builder.all(guard, builder.within(at, *buffer.shape)), (at,))

    def _place(self, array: Node, layout: _Layout) -> None:
        self._layouts[array], true = layout, self.builder.true
        shape = self.nodes(array.shape)
        self.bind(
            [array], self.builder.tabulate(shape, lambda at: [self._element(array, true, at)])
        )

    def on_read(self, old: ir.Read) -> None:
        if old.array in self._layouts:
            element = self._element(old.array, self.node(old.guard), self.nodes(old.indices))
            self.bind(old.results, [element])
        else:
            super().on_read(old)

    def on_sweep(self, old: ir.Sweep) -> None:
        super().on_sweep(old)
        for array in (x for x in old.results if x in self._lineages):
            move = self._lineages[array].moves[array]
            layout = self._moved(array, move)
            self._place(array, self._joined(array, layout, move.seam) if move.seam else layout)

    def _moved(self, array: Node, move: Move) -> _Layout:
        builder, op, source = self.builder, self.builder.op, move.read.array
        buffer, offset, strides = self._layouts[source]
        origin = [builder.i32(0)] * len(move.at)

        def position(*at: Node) -> Node:
            inner = self.scope(move.at[0].block.depth)
            inner.bind(move.at, at)
            return self._position(source, inner.nodes(move.read.indices))

        if strides:
            units = [[builder.i32(x is y) for x in move.at] for y in move.at]
            steps = [op("sub", position(*unit), position(*origin)) for unit in units]
            return _Layout(buffer, position(*origin), tuple(steps))
        if self._lineages[array].is_ring:
            return _Layout(buffer, position(*origin))
        shape = self.nodes(array.shape)
        first = [self._seam(array, move.seam) if move.seam and move.seam.prepends else origin[0]]
        # If no row is kept, nothing else holds it inside the buffer.
        end = op("add", offset, builder.product(self.nodes(source.shape)))
        start = op("min", op("max", position(*first, *origin[1:]), offset), end)
        return _Layout(buffer, op("sub", start, builder.product([*first, *shape[1:]])))

    def _seam(self, array: Node, seam: Seam) -> Node:
        op = self.builder.op
        return op("min", op("max", self.node(seam.row), 0), self.node(array.shape[0]))

    def _joined(self, array: Node, layout: _Layout, seam: Seam) -> _Layout:
        """Writes the rows that are new."""
        builder, op, sweep = self.builder, self.builder.op, array.source
        assert isinstance(sweep, ir.Sweep)
        (length, *row), index = self.nodes(array.shape), self.node(seam.row)
        if seam.prepends:
            first, count = builder.i32(0), op("max", index, 0)
        else:
            first, count = (
                index,
                op("max", op("sub", self.node(array.shape[0].unclamped), index), 0),
            )
        space, buffer, rank = (count, *row), layout.buffer, len(sweep.shape)
        self._layouts[array] = layout

        def new_row(at: Nodes) -> Nodes:
            number = op("add", at[0], first)

            def element() -> Nodes:
                is_early = op("lt", number, index)
                builder.assume(is_early if seam.prepends else op("not", is_early))
                wanted = (sweep.yielded[sweep.stored.index(array)],)
                return self.inline(sweep.body, (number, *at[1:]), wanted)

            blank = partial(builder.zeros, array.type, space[rank:])
            return builder.branch(builder.within(number, length), element, lambda: [blank()])

        def write(at: Nodes) -> Nodes:
            number = op("add", at[0], first)
            position = self._position(array, (number, *at[1:]))
            fits = builder.all(
                builder.within(number, length), builder.within(position, *buffer.shape)
            )
            return fits, position, builder.read(added, builder.true, at)

        rows = builder.fill(builder.block_over(space[:rank]), new_row)
        (added,) = builder.sweep(
            ir.Sweep(space[:rank], rows, origins=sweep.origins), [space[rank:]]
        )
        body = builder.fill(builder.block_over(space), write)
        (buffer,) = builder.scatter(ir.Scatter((buffer,), (0,), space, body, None, sweep.origins))
        return layout._replace(buffer=buffer)

    def on_scatter(self, old: ir.Scatter) -> None:
        if self._lineages.keys().isdisjoint(old.results):
            super().on_scatter(old)
            return
        builder, shape = self.builder, self.nodes(old.shape)
        pairs = list(zip(old.arrays, old.results, strict=True))
        arrays = [
            self._layouts[x].buffer if y in self._lineages else self.node(x) for x, y in pairs
        ]

        def write(at: Nodes) -> Nodes:
            yielded = self.inline(old.body, at)
            valid, writes = yielded[0], list[Node]()
            for each in old.writes(yielded):
                indices = each.indices
                if old.results[each.array] in self._lineages:
                    indices = (self._position(old.arrays[each.array], indices),)
                    valid = builder.all(valid, builder.within(*indices, *arrays[each.array].shape))
                writes += (*indices, each.value)
            return valid, *writes

        body = builder.fill(builder.block_over(shape), write)
        new = ir.Scatter(tuple(arrays), old.targets, shape, body, self.fold(old.fold), old.origins)
        for (before, after), array in zip(pairs, builder.scatter(new), strict=True):
            if after in self._lineages:
                self._place(after, self._layouts[before]._replace(buffer=array))
            else:
                self.bind([after], [array])

    def _packed(self, slots: Nodes, values: Nodes) -> Nodes:
        """The values of the slots that are no members, and then the layouts of the others."""
        pairs = list(zip(slots, values, strict=True))
        layouts = [self._layout(x, self._lineages[y]) for y, x in pairs if y in self._lineages]
        plain = self.nodes(x for y, x in pairs if y not in self._lineages)
        return plain + tuple([x for each in layouts for x in (*each[:2], *each.strides)])

    def _layout(self, array: Node, lineage: Lineage) -> _Layout:
        if self._lineages.get(array) is lineage:
            return self._layouts[array]
        builder, shape, buffer = self.builder, self.nodes(array.shape), self.node(array)
        if len(shape) > 1:
            size, rows = builder.op("max", builder.product(shape), 0), buffer
            (buffer,) = builder.tabulate(
                (size,), lambda at: [builder.item(rows, *builder.unravel(at[0], shape))]
            )
        strides = [builder.product(shape[axis + 1 :]) for axis in range(len(shape))]
        return _Layout(buffer, builder.i32(0), () if lineage.is_dense else tuple(strides))

    def _unpack(self, slots: Nodes, nodes: Nodes) -> None:
        rest, members = iter(nodes), [x for x in slots if x in self._lineages]
        others = {size for x in slots if x not in members for size in x.shape}
        sizes = {size for x in members for size in x.shape} - others
        for slot in (x for x in slots if x not in members):
            value = next(rest)
            self.bind([slot], [self.builder.op("max", value, 0) if slot in sizes else value])
        for slot in members:
            rank = 0 if self._lineages[slot].is_dense else len(slot.shape)
            self._place(slot, _Layout(next(rest), next(rest), tuple(islice(rest, rank))))

    def on_if(self, old: ir.If) -> None:
        kept = self.alive(old.results)
        results = pick(old.results, kept)

        def side(block: Block) -> Nodes:
            self.run(block, ())
            return self._packed(results, pick(block.results, kept))

        sides = [partial(side, block) for block in old.blocks]
        self._unpack(results, self.builder.branch(self.node(old.condition), *sides))

    def on_loop(self, old: ir.Loop) -> None:
        if self._lineages.keys().isdisjoint(old.state):
            super().on_loop(old)
            return
        kept = self.alive(old.state)
        state = pick(old.state, kept)
        plain = tuple([x for x in state if x not in self._lineages])
        growing = [
            x for x in state if (own := self._lineages.get(x)) and own.state is x and own.seams
        ]

        def test(values: Nodes) -> Node:
            self._unpack(state, values)
            return self.condition(old)

        def body(values: Nodes, *counter: Node) -> Nodes:
            if old.count:
                self._unpack(state, values)
            self.bind(old.body.params, counter)
            self.run(old.body, ())
            return self._packed(state, pick(old.body.results, kept))

        values, sizes = self._packed(state, pick(old.initial, kept)), sizes_in(plain)
        limit = self.node(old.count) if old.count else test
        if not growing:
            values = self.builder.loop(values, limit, body, sizes)
        elif old.count and old in self._in_threads and all(map(self._grows_evenly, growing)):
            values = self._with_room(state, values, growing, self.node(old.count))
            values = self.builder.loop(values, limit, body, sizes)
        else:
            values = self._in_spurts(state, values, growing, limit, body, sizes)
        self._unpack(tuple([old.results[n] for n in kept]), values)

    def _grows_evenly(self, array: Node) -> bool:
        """A thread's room is set aside before it runs, and is then no more than it may need."""
        growth = self._lineages[array].growth
        return bool(growth and not growth.lengths)

    def _in_spurts(
        self,
        state: Nodes,
        values: Nodes,
        growing: list[Node],
        limit: Node | Callable[[Nodes], Node],
        body: Callable[..., Nodes],
        sizes: Sizes,
    ) -> Nodes:
        """An outer loop makes room, and an inner one runs rounds for as long as that lasts. The
        inner one changes no shape, so one thread can run it."""
        builder, op, width = self.builder, self.builder.op, len(values)
        buffers = [self._slot(state, array) for array in growing]
        counts = [op("max", limit, 0)] if isinstance(limit, Node) else []
        counters = [builder.constant(count.type, 0) for count in counts]

        def has_room(now: Nodes) -> Node:
            self._unpack(state, now[:width])
            return builder.all(*map(self._has_room, growing))

        def test(now: Nodes) -> Node:
            fits = has_room(now)
            goes_on = op("lt", now[-1], limit) if isinstance(limit, Node) else limit(now)
            return builder.all(goes_on, fits)

        def one_round(now: Nodes) -> Nodes:
            # As the test has held, this only tells the compiler its range.
            counter = [op("max", op("min", now[-1], op("sub", x, 1)), 0) for x in counts]
            return *body(now[:width], *counter), *[op("add", x, 1) for x in counter]

        def lengths(now: Nodes) -> Nodes:
            return tuple([now[number].shape[0] for number in buffers])

        def spurt(now: Nodes) -> Nodes:
            roomy = self._with_room(state, now[: width + len(counters)], growing, None)
            last = builder.loop(roomy, test, one_round, sizes)
            return *last, *lengths(last), op("not", has_room(last))

        outer = {**sizes, **{(x, 0): width + len(counters) + n for n, x in enumerate(buffers)}}
        first = *values, *counters, *lengths(values), builder.true
        return builder.loop(first, lambda now: now[-1], spurt, outer)[:width]

    def _slot(self, state: Nodes, array: Node) -> int:
        """Where its buffer is packed. The offset follows."""
        earlier = [x for x in state[: state.index(array)] if x in self._lineages]
        widths = [2 if self._lineages[x].is_dense else 2 + len(x.shape) for x in earlier]
        return sum(x not in self._lineages for x in state) + sum(widths)

    def _step(self, array: Node) -> Node:
        """The elements that a round may add."""
        op, growth = self.builder.op, self._lineages[array].growth
        assert growth
        longest = reduce(partial(op, "max"), self.nodes(growth.lengths), self.builder.i32(1))
        factors = [self.builder.i32(growth.times), longest, *self.nodes(array.shape[1:])]
        return reduce(self.builder.times, factors)

    def _has_room(self, array: Node) -> Node:
        builder, op, (buffer, offset, _) = self.builder, self.builder.op, self._layouts[array]
        after = op(
            "sub", op("sub", *buffer.shape, offset), builder.product(self.nodes(array.shape))
        )
        rooms = [offset if seam.prepends else after for seam in self._lineages[array].seams]
        fits = builder.all(*[op("le", self._step(array), room) for room in rooms])
        return op("or", fits, op("eq", *buffer.shape, I32.highest))

    def _with_room(
        self, state: Nodes, values: Nodes, growing: Sequence[Node], rounds: Node | None
    ) -> Nodes:
        """For so many rounds, or else for the array to double."""
        builder, op, roomy = self.builder, self.builder.op, list(values)
        self._unpack(state, values)
        for array in growing:
            size = op("max", builder.product(self.nodes(array.shape)), 0)
            if rounds:
                count = builder.convert(op("min", op("max", rounds, 0), I32.highest), I32)
                room = builder.times(count, self._step(array))
            else:
                room = builder.plus(op("max", size, _LEAST_ROOM), self._step(array))
            ends = {seam.prepends for seam in self._lineages[array].seams}
            before, after = (room if end in ends else builder.i32(0) for end in (True, False))
            length = builder.plus(builder.plus(before, size), after)
            slot = self._slot(state, array)
            roomy[slot : slot + 2] = self._copied(array, before, size, length), before
        return tuple(roomy)

    def _copied(self, array: Node, before: Node, size: Node, length: Node) -> Node:
        builder, op, (buffer, offset, _) = self.builder, self.builder.op, self._layouts[array]
        shift = op("sub", offset, before)
        return builder.tabulate(
            (length,), lambda at: [builder.item(buffer, op("add", *at, shift))]
        )[0]
