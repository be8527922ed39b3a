"""Runs a loop for all the rows of a map at once.

If the rows decide for themselves when to stop, it goes in phases. A phase takes out the states of
the rows that go on, runs rounds until one of them is done, and puts the states back. So a row that
has finished costs nothing more.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Final, Generic, NamedTuple, TypeVar

from wyn.egraph import ir
from wyn.egraph.fusion.regularity import is_uniform
from wyn.egraph.fusion.sorts import sort_each, sort_flat, sorting_pass
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.irregular.rows import Part, Row, Rows
from wyn.egraph.irregular.segments import measure, offsets
from wyn.egraph.irregular.survey import is_wide
from wyn.egraph.rewriter import pick
from wyn.prims.scalars import F32, I32

_MOST_PADDED: Final = 3
"""Times as many places as elements."""

_R = TypeVar("_R", bound=Rows)


def lift_loop(rows: _R, old: ir.Loop, run: Callable[[_R, Block], None]) -> None:
    """`run` lifts the statements of a block."""
    loop = _Loop(rows, old, run)
    if sorting_pass(old):
        loop.sort()
    elif old.count and is_uniform([old.count], rows.outer.body):
        loop.rounds(rows, old.initial, rows.rewriter.node(old.count), rows.builder.i32(0))
    else:
        _Phases(loop, rows, old).run()


class _Loop(Generic[_R]):
    def __init__(self, rows: _R, old: ir.Loop, run: Callable[[_R, Block], None]) -> None:
        self._rows, self._old, self._run, live = rows, old, run, rows.rewriter.alive(old.state)
        self.wide = [n for n in live if is_wide(old.state[n])]
        self.narrow = [n for n in live if n not in self.wide]
        self.varying = [
            n for n in self.wide if any(x.block is old.head for x in old.state[n].shape)
        ]

    def shape(self, values: Nodes, number: int) -> Nodes:
        """Where a size never changes, the segments need not either."""
        own = self._old.state[number].shape
        return tuple([values[self._old.state.index(x)] if x in self._old.state else x for x in own])

    def packed(self, rows: _R, values: Nodes) -> Nodes:
        """The flat arrays, the others, and the lengths of the flat ones that vary."""
        flat = [rows.laid_out(values[n], self.shape(values, n)) for n in self.wide]
        lengths = [rows.segments(self.shape(values, n)).total for n in self.varying]
        return *flat, *rows.stored(pick(values, self.narrow)), *lengths

    def _define(self, rows: _R, values: Nodes, arrays: Nodes) -> None:
        rows.forget(self._old.head)
        rows.define(pick(values, self.narrow), arrays[len(self.wide) :][: len(self.narrow)])
        for n, array in zip(self.wide, arrays, strict=False):
            rows.define_flat([values[n]], (array,), values[n].shape)

    def sort(self) -> None:
        """Rows of much the same length are padded to it, if a workgroup can then hold them."""
        rows, old, builder, op = self._rows, self._old, self._rows.builder, self._rows.builder.op
        segments = rows.segments(old.state[0].shape)

        def together() -> Nodes:
            numbers = builder.tabulate(segments.shape, lambda at: [segments.row(*at)])
            first = self.packed(rows, old.initial)
            return sort_flat(rows.rewriter, old, first + numbers, rows.count, rows.resume)

        def exists(at: Nodes) -> Node:
            return op("lt", at[1], builder.item(segments.lengths, at[0]))

        def padded(at: Nodes) -> Nodes:
            initial = pick(old.initial, self.wide)
            return builder.branch(
                exists(at),
                lambda: [rows.resume(at[0]).item(array, at[1:]) for array in initial],
                lambda: [builder.zeros(array.type) for array in initial],
            )

        def each_alone() -> Nodes:
            first = builder.tabulate((rows.count, longest), padded)
            last = sort_each(builder, old, first, lambda at: rows.resume(at[0]), exists)
            return rows.map(
                old.state[0].shape, lambda row, at: [builder.item(x, row.number, *at) for x in last]
            )

        if not (tile := rows.profile.sorted_tile) or not (old.count and old.count.integer):
            self._define(rows, old.results, together())
            return
        most, total = measure(builder, rows.count, partial(builder.item, segments.lengths))
        longest = op("max", op("min", most, tile), 0)
        places = op("mul", *[builder.convert(x, F32) for x in (rows.count, longest)])
        fits = op("le", places, op("min", op("mul", total, _MOST_PADDED), rows.room))
        last = builder.branch(builder.all(op("le", most, tile), fits), each_alone, together)
        self._define(rows, old.results, last)

    def rounds(self, rows: _R, initial: Nodes, count: Node | None, start: Node) -> Node | None:
        """Defines the results. Without a count, it ends as soon as one row does, and gives for
        each whether it goes on."""
        builder, old, first = rows.builder, self._old, self.packed(rows, initial)
        lengths = enumerate(self.varying, len(first) - len(self.varying))
        sizes = {(self.wide.index(n), 0): position for position, n in lengths}

        def one_round(arrays: Nodes, counter: Node) -> Nodes:
            number = builder.op("max", builder.op("add", counter, start), 0)
            rows.definitions.append(lambda row: row.bind(old.body.params, [number][: bool(count)]))
            self._run(rows, old.body)
            return self.packed(rows, old.body.results)

        def counted(arrays: Nodes, counter: Node) -> Nodes:
            with rows.scope(rows.active):
                self._define(rows, old.state, arrays)
                return one_round(arrays, counter)

        def tested(now: Nodes) -> Nodes:
            with rows.scope(rows.active):
                self._define(rows, old.state, now)
                self._run(rows, old.head)  # The round may share a value with the test.
                after = one_round(now, start)
            with rows.scope(rows.active):
                self._define(rows, old.state, after)
                flags = self.tests(rows)
            every = builder.folding("and", builder.true)
            return *after, flags, *builder.reduce(flags.shape, partial(_item, rows, flags), every)

        if count:
            last = builder.loop(first, count, counted, sizes)
        else:
            flags = builder.tabulate((rows.count,), lambda _: [builder.true])
            last = builder.loop((*first, *flags, builder.true), lambda now: now[-1], tested, sizes)
        self._define(rows, old.results, last)
        return None if count else last[-2]

    def tests(self, rows: _R) -> Node:
        """For each row whether it has another round, from the state that has been defined."""
        self._run(rows, self._old.head)
        return rows.stored(self._old.head.results)[0]


def _item(rows: Rows, array: Node, at: Nodes) -> Nodes:
    return (rows.builder.item(array, *at),)


class _Store(NamedTuple):
    """Where an array of the state lies between phases. A row that outgrows its room moves to the
    end of what is used."""

    flat: Node
    starts: Node
    rooms: Node
    used: Node
    capacity: Node

    def of(self, row: Row) -> Part:
        return Part(self.flat, row.builder.item(self.starts, row.number))


class _Phases(Generic[_R]):
    def __init__(self, loop: _Loop[_R], rows: _R, old: ir.Loop) -> None:
        self._loop, self._rows, self._old, self._builder = loop, rows, old, rows.builder

    def run(self) -> None:
        loop, rows, old, builder = self._loop, self._rows, self._old, self._builder
        first, stores = loop.packed(rows, old.initial), list[Node]()
        for n, flat in zip(loop.wide, first, strict=False):
            segments = rows.segments(loop.shape(old.initial, n))
            stores += _Store(flat, segments.starts, segments.lengths, segments.total, flat.shape[0])
        kept = (*stores, *first[len(loop.wide) :][: len(loop.narrow)])
        with rows.scope(rows.active):
            self._define(old.state, kept)
            flags = self._flags(rows, builder.i32(0)) if old.count else loop.tests(rows)
        width = len(_Store._fields)
        sizes = {(n, 0): n + width - 1 for n in range(0, len(stores), width)}
        last = builder.loop(
            (*kept, *self._going(flags, lambda number: number), builder.i32(0)),
            lambda now: builder.op("lt", builder.i32(0), now[-3]),
            lambda now: self._phase(now[:-3], now[-2], now[-1]),
            sizes | {(len(kept) + 1, 0): len(kept)},
        )
        self._define(old.results, last[:-3])
        for result in pick(old.results, loop.wide):
            rows.define_flat([result], (rows.laid_out(result, result.shape),), result.shape)

    def _stores(self, kept: Nodes) -> tuple[list[_Store], Nodes]:
        """With the arrays of the narrow values."""
        width = len(_Store._fields)
        stores = [_Store(*kept[n * width :][:width]) for n in range(len(self._loop.wide))]
        return stores, kept[len(stores) * width :]

    def _define(self, values: Nodes, kept: Nodes) -> None:
        stores, narrow = self._stores(kept)
        self._rows.define(pick(values, self._loop.narrow), narrow)
        for array, store in zip(pick(values, self._loop.wide), stores, strict=True):
            self._rows.define_part(array, store.of)

    def _flags(self, rows: _R, done: Node) -> Node:
        count, op = self._old.count, self._builder.op
        assert count
        return rows.each_row([self._builder.true], lambda row: [op("lt", done, row.node(count))])[0]

    def _going(self, flags: Node, number: Callable[[Node], Node]) -> Nodes:
        """How many rows have their flag, and their numbers."""
        builder, body = self._builder, self._builder.block_over(flags.shape)
        builder.fill(body, lambda at: [builder.item(flags, *at), number(*at)])
        return builder.split(ir.Split(flags.shape, body, self._rows.outer.origins))

    def _phase(self, kept: Nodes, numbers: Node, done: Node) -> Nodes:
        loop, old, builder = self._loop, self._old, self._builder
        with self._rows.scope(self._rows.active):
            self._define(old.state, kept)
            some = self._rows.among(numbers)
        if count := old.count:
            least = builder.folding("min", builder.i32(I32.highest))
            (end,) = builder.reduce(
                numbers.shape, lambda at: some.resume(at[0]).nodes([count]), least
            )
            loop.rounds(some, old.state, builder.op("sub", end, done), done)
            flags, done = self._flags(some, end), end
        else:
            going = loop.rounds(some, old.state, None, done)
            assert going
            flags = going
        stores, narrow = self._stores(kept)
        stored = [
            node
            for n, store in zip(loop.wide, stores, strict=True)
            for node in self._put_back(some, numbers, n, store)
        ]
        news = some.stored(pick(old.results, loop.narrow))
        stored += [self._updated(*both, numbers) for both in zip(narrow, news, strict=True)]
        return *stored, *self._going(flags, partial(builder.item, numbers)), done

    def _updated(self, array: Node, values: Node, numbers: Node) -> Node:
        builder = self._builder

        def write(at: Nodes) -> Nodes:
            number = builder.item(numbers, at[0])
            return (
                builder.within(number, array.shape[0]),
                number,
                *at[1:],
                builder.item(values, *at),
            )

        body = builder.fill(builder.block_over(values.shape), write)
        return builder.scatter(ir.Scatter((array,), (0,), values.shape, body))[0]

    def _put_back(self, some: _R, numbers: Node, number: int, store: _Store) -> _Store:
        builder, array = self._builder, self._old.results[number]
        if number in self._loop.varying:
            store = self._with_room(store, numbers, some.segments(array.shape).lengths)

        def write(row: Row, at: Nodes) -> Nodes:
            part = Part(store.flat, builder.item(store.starts, builder.item(numbers, row.number)))
            place = part.place(builder, at, row.nodes(array.shape))
            return builder.within(place[0], store.capacity), *place, row.item(array, at)

        body = some.each_element(array.shape, write)
        (flat,) = builder.scatter(ir.Scatter((store.flat,), (0,), some.space(array.shape), body))
        return store._replace(flat=flat)

    def _with_room(self, store: _Store, numbers: Node, lengths: Node) -> _Store:
        builder, op = self._builder, self._builder.op

        def own(array: Node, at: Node) -> Node:
            return builder.item(array, builder.item(numbers, at))

        def wanted(at: Node) -> Node:
            length, room = builder.item(lengths, at), own(store.rooms, at)
            more = op("max", length, builder.plus(room, room))
            return builder.select(op("lt", room, length), more, builder.i32(0))

        def placed(at: Nodes) -> Nodes:
            room, start = wanted(*at), op("add", store.used, builder.item(before, *at))
            stays = op("eq", room, 0)
            pairs = (store.starts, start), (store.rooms, room)
            return tuple([builder.select(stays, own(array, *at), new) for array, new in pairs])

        def grown() -> Nodes:
            shape = (builder.plus(used, used), *store.flat.shape[1:])
            return builder.tabulate(shape, lambda at: [builder.item(store.flat, *at)])

        added, before = offsets(builder, numbers.shape[0], wanted)
        used, (starts, rooms) = (
            builder.plus(store.used, added),
            builder.tabulate(numbers.shape, placed),
        )
        (flat,) = builder.branch(op("lt", store.capacity, used), grown, lambda: [store.flat])
        starts = self._updated(store.starts, starts, numbers)
        return _Store(flat, starts, self._updated(store.rooms, rooms, numbers), used, flat.shape[0])
