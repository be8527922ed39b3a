"""Lowers statements to what one thread does: loops, loads and stores.

Requires: `wyn.schedule.ownership` has run, so that an update may always be in place.
Ensures: no array is left, and no check.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Protocol, Self, TypeAlias

from wyn.artifact.tuning import Tuning
from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.ir import Node, Nodes
from wyn.egraph.liveness import Liveness
from wyn.egraph.rewriter import Rewriter, pick
from wyn.egraph.walk import differentiates, operands, storage_of
from wyn.prims.machine import Memory
from wyn.prims.scalars import I32
from wyn.schedule.ownership import overwritten
from wyn.schedule.places import Place, reinterpret
from wyn.schedule.sums import Lanes, Whole, accumulate, long_sums, summed

_FEW_ROUNDS = 1024

Apply: TypeAlias = Callable[[ir.Scatter, list[ir.Write]], None]
Store = Callable[[Place, Nodes, Node], None]
Step: TypeAlias = Callable[["Thread", Nodes, Node, Whole], Sequence[Node]]
"""Builds a round with the given thread, as a step of `wyn.schedule.sums` does."""


class Frame(Protocol):
    """The kernel or function that the thread's code is in."""

    builder: Builder
    tuning: Tuning

    def outside(self, node: Node) -> Node:
        """The value of a scalar that was defined before the frame."""

    def has_stored(self, node: Node) -> bool:
        """Whether `outside` has the value, though it could be computed."""

    def allocation(self, array: Node) -> Place | None:
        """The place of an array, if it is not the thread's own. The caller fills in the shape."""

    def allocate(self, array: Node, *, spare: bool = False) -> Place:
        """Room for an array of the thread's own. The caller fills in the shape."""

    def callee(self, function: ir.Function) -> ir.Function: ...

    def borrower(self, function: ir.Function, places: Sequence[Place]) -> ir.Function:
        """A version for arrays in these places. It takes its scalars, and then their `layout`."""

    def report(self, check: ir.Check, values: Nodes) -> None: ...

    def is_healthy(self) -> Node:
        """False once a check has failed."""


class Thread(Rewriter):
    def __init__(self, frame: Frame, live: Liveness) -> None:
        super().__init__(frame.builder, live, frame.callee)
        self._frame = frame
        self._places: dict[Node, Place] = {}
        self._views: dict[tuple[Place, Nodes], Place] = {}
        self._destinations: dict[Node, Place] = {}
        """Arrays that can be built where they are going."""
        self._known: Mapping[ir.Statement, Nodes] = {}

    def knowing(self, results: Mapping[ir.Statement, Nodes]) -> Self:
        """A thread that takes these results for some statements, rather than run them."""
        thread = copy(self)
        thread._known = results
        return thread

    def statement(self, statement: ir.Statement) -> None:
        if statement in self._known:
            self.bind(statement.results, self._known[statement])
        else:
            super().statement(statement)

    def is_leaf(self, node: Node) -> bool:
        return not node.prim or self._frame.has_stored(node)

    def leaf(self, node: Node) -> Node:
        return super().leaf(node) if node.value is not None else self._frame.outside(node)

    def place(self, array: Node) -> Place:
        if array in self._places:
            return self._places[array]
        allocation = self._frame.allocation(array)
        assert allocation, f"`{array.name}` is used before it is stored"
        return self._shaped(allocation, array)

    def _new(self, array: Node) -> Place:
        place = self._destinations.pop(array, None)
        self._places[array] = place or self._shaped(self._room_for(array), array)
        return self._places[array]

    def _room_for(self, array: Node) -> Place:
        return self._frame.allocation(array) or self._allocate(array)

    def _allocate(self, array: Node, *, spare: bool = False) -> Place:
        return self._frame.allocate(array, spare=spare)

    def _shaped(self, place: Place, array: Node) -> Place:
        shape = self.nodes(array.shape)
        if (place, shape) not in self._views:
            self._views[place, shape] = replace(place, shape=shape)
        return self._views[place, shape]

    def each(self, shape: Nodes, visit: Callable[[Nodes], object], outer: Nodes = ()) -> None:
        if shape:
            self.builder.each(shape[0], lambda index: self.each(shape[1:], visit, (*outer, index)))
        else:
            visit(outer)

    def copy(self, source: Place, target: Place) -> None:
        self.each(source.shape, lambda at: target.store(at, source.load(at)))

    def combine(self, fold: ir.Fold, left: Nodes, right: Nodes) -> Nodes:
        return self.inline(fold.operator, left + right)

    def element(self, sweep: ir.Sweep, indices: Nodes, store: Store = Place.store) -> Nodes:
        """Runs the body at an index. Gives what it yields for the fold, and for any `post`."""
        if sweep.post:
            return self.inline(sweep.body, indices)
        return self._storing(sweep, sweep.body, indices, indices, store)

    def finish(
        self, sweep: ir.Sweep, indices: Nodes, values: Nodes, store: Store = Place.store
    ) -> None:
        """Runs a scan's `post` on the prefixes and the body's other values."""
        assert sweep.post
        self._storing(sweep, sweep.post, values, indices, store)

    def _storing(
        self, sweep: ir.Sweep, block: ir.Block, args: Nodes, indices: Nodes, store: Store
    ) -> Nodes:
        inner = self.scope(block.depth)
        inner.bind(block.params, args)
        targets = [(v, self.place(a)) for v, a in zip(sweep.yielded, sweep.stored, strict=True)]
        literals = {x: items for x, _ in targets if (items := _items(x, block))}
        rows = [(x, place.row(indices)) for x, place in targets if x.shape and x not in literals]
        for value, row in rows:
            if isinstance(value.source, ir.Sweep) and value.block is block:
                self._destinations[value] = row
        unread = {x.source for x in literals if x not in operands(block.statements)}
        live = self.live.statements
        inner.statements([s for s in block.statements if s in live and s not in unread])
        folded = inner.nodes(() if sweep.post else block.results[: sweep.width])
        for value, row in rows:
            if inner.place(value) is not row:
                self.copy(inner.place(value), row)
        for value, place in targets:
            for position, item in enumerate(literals.get(value, () if value.shape else (value,))):
                at = self.builder.unravel(self.builder.i32(position), inner.nodes(value.shape))
                store(place, indices + at, inner.node(item))
        return folded

    def on_sweep(self, old: ir.Sweep) -> None:
        shape, fold = self.nodes(old.shape), old.fold
        is_short = len(shape) == 1 and shape[0].high <= self._frame.tuning.padded_loop
        places = [self._destinations.get(array) for array in old.stored if is_short]
        for array in old.results:
            if array.shape:
                self._new(array)
        if any(place and place.memory.space == "function" for place in places):
            self._padded(old, *shape)
            return
        if not fold:
            self.each(shape, lambda at: self.element(old, at))
            return

        def segment(outer: Nodes) -> None:
            def step(thread: Thread, total: Nodes, index: Node, whole: Whole) -> Nodes:
                return thread.advance(old, outer, total, index, whole)

            neutral, body = self.nodes(fold.neutral), old.body
            totals = self.iterate(body, body.depth, neutral, shape[-1], step, summed(fold))
            self.deliver(old, outer, totals)

        self.each(shape[:-1], segment)

    def _padded(self, sweep: ir.Sweep, count: Node) -> None:
        """With the most rounds that it can have. A driver then unrolls it, and keeps the state that
        it updates in registers."""
        builder = self.builder

        def own(total: Nodes, index: Node) -> Nodes:
            if sweep.fold:
                return self.advance(sweep, (), total, index, tuple)
            return self.element(sweep, (index,))

        def run(total: Nodes, index: Node) -> Nodes:
            exists = builder.op("lt", index, count)
            return builder.branch(exists, partial(own, total, index), lambda: total)

        neutral = self.nodes(sweep.fold.neutral if sweep.fold else ())
        self.deliver(sweep, (), builder.loop(neutral, builder.i32(count.high), run))

    def advance(
        self, sweep: ir.Sweep, outer: Nodes, total: Nodes, index: Node, whole: Whole
    ) -> Nodes:
        """Takes one more element into a fold."""
        assert sweep.fold
        values = self.element(sweep, (*outer, index))
        total = self.combine(sweep.fold, total, values[: sweep.width])
        if sweep.post:
            self.finish(sweep, (*outer, index), whole(total) + values[sweep.width :])
        return total

    def iterate(
        self, body: ir.Block, depth: int, initial: Nodes, count: Node, step: Step, sums: Lanes = ()
    ) -> Nodes:
        """A counted loop over scalars. What is defined at `depth` or deeper belongs to a round."""
        return accumulate(self.builder, sums, initial, count, partial(step, self))

    def _counted(self, loop: ir.Loop, count: Node) -> None:
        kept = self.alive(loop.state)

        def step(thread: Thread, state: Nodes, counter: Node, _: Whole) -> Nodes:
            thread.bind(pick(loop.state, kept) + loop.body.params, (*state, counter))
            return thread.run(loop.body, pick(loop.body.results, kept))

        initial = self.nodes(pick(loop.initial, kept))
        results = self.iterate(loop.body, loop.head.depth, initial, self.node(count), step)
        self.bind(pick(loop.results, kept), results)

    def deliver(self, sweep: ir.Sweep, outer: Nodes, totals: Nodes) -> None:
        """Makes the folds of one row the sweep's results."""
        if outer:
            for array, total in zip(sweep.totals, totals, strict=True):
                self.place(array).store(outer, total)
        else:
            self.bind(sweep.totals, totals)

    def on_scatter(self, old: ir.Scatter) -> None:
        apply: Apply = self.apply_writes
        if (sums := long_sums(old)) and not any(map(self._frame.allocation, sums)):
            from wyn.schedule.residues import compensating

            lost = {x: self._shaped(self._allocate(x, spare=True), x) for x in sums}
            apply = compensating(self, old, lost)
        self._write_all(old, apply)
        self._places.update(zip(old.results, map(self.place, old.arrays), strict=False))

    def _write_all(self, scatter: ir.Scatter, apply: Apply) -> None:
        self.each(self.nodes(scatter.shape), lambda at: self.write(scatter, at, apply))

    def write(self, scatter: ir.Scatter, at: Nodes, apply: Apply) -> None:
        yielded = self.inline(scatter.body, at)
        self.builder.when(yielded[0], lambda: apply(scatter, scatter.writes(yielded)))

    def apply_writes(self, scatter: ir.Scatter, writes: list[ir.Write]) -> None:
        cells = [(self.place(scatter.arrays[write.array]), write.indices) for write in writes]
        values = tuple([write.value for write in writes])
        if scatter.fold:
            values = self.combine(scatter.fold, tuple([p.load(at) for p, at in cells]), values)
        for (place, at), value in zip(cells, values, strict=True):
            place.store(at, value)

    def merge_bin(self, scatter: ir.Scatter, writes: list[ir.Write]) -> None:
        """Adds a private bin, unless it is empty: `max` with its start value would change a NaN."""
        assert scatter.fold
        builder, neutral = self.builder, self.nodes(scatter.fold.neutral)
        same = [builder.op("eq", w.value, unit) for w, unit in zip(writes, neutral, strict=True)]
        is_used = builder.op("not", builder.all(*same))
        builder.when(is_used, lambda: self.apply_writes(scatter, writes))

    def on_split(self, old: ir.Split) -> None:
        builder, (length,) = self.builder, self.nodes(old.shape)
        targets = [replace(self._room_for(array), shape=(length,)) for array in old.stored]

        def put(position: Node, values: Sequence[Node]) -> None:
            for target, value in zip(targets, values, strict=True):
                target.store((position,), value)

        def keep_some(state: Nodes, index: Node) -> Nodes:
            keep, *values = self.inline(old.body, (index,))
            # A dropped element is overwritten by the next, which saves a branch.
            put(state[0], values)
            return (builder.op("add", state[0], reinterpret(builder, keep, I32)),)

        if old.count:
            self.bind([old.count], builder.loop((builder.i32(0),), length, keep_some))
        else:
            self._sort(old, put)
        for array, target in zip(old.stored, targets, strict=True):
            self._places[array] = self._shaped(target, array)

    def _sort(self, split: ir.Split, put: Callable[[Node, Sequence[Node]], None]) -> None:
        builder, (length,) = self.builder, self.nodes(split.shape)
        zero, digits = builder.i32(0), builder.i32(split.digits)
        cursors = Place.dense(builder, Memory("cursors", "function", I32, split.digits), I32)

        def advance(digit: Node) -> Nodes:
            position = cursors.load((digit,))
            cursors.store((digit,), builder.op("add", position, 1))
            return (position,)

        def offset(before: Nodes, digit: Node) -> Nodes:
            count = cursors.load((digit,))
            cursors.store((digit,), before[0])
            return (builder.op("add", before[0], count),)

        def place(digit: Node, index: Node) -> None:
            put(advance(digit)[0], self.inline(split.body, (index,), split.yielded))

        self.each((digits,), lambda at: cursors.store(at, zero))
        self.each_key(split, length, lambda digit, _: advance(digit))
        builder.loop((zero,), digits, offset)
        self.each_key(split, length, place)

    def each_key(
        self, split: ir.Split, length: Node, visit: Callable[[Node, Node], object]
    ) -> None:
        """In order. `visit` takes an element's key and its index."""
        key = partial(self.inline, split.body, wanted=(split.key,))
        self.builder.each(length, lambda index: visit(key((index,))[0], index))

    def on_read(self, old: ir.Read) -> None:
        value = self.place(old.array).load(self.nodes(old.indices), self.node(old.guard))
        self.bind(old.results, [value])

    def on_call(self, old: ir.Call) -> None:
        places = [self.place(arg) for arg in old.args if arg.shape]
        if not places:
            super().on_call(old)
            return
        args = self.nodes(_scalars(old.args)) + tuple([x for p in places for x in p.layout])
        self.bind(old.results, self.builder.call(self._frame.borrower(old.function, places), args))

    def on_literal(self, old: ir.Literal) -> None:
        builder, place = self.builder, self._new(old.results[0])
        for position, item in enumerate(self.nodes(old.items)):
            place.store(builder.unravel(builder.i32(position), place.shape), item)

    def on_check(self, old: ir.Check) -> None:
        builder, failed = self.builder, self.builder.op("not", self.node(old.condition))
        key = old, failed, self.nodes(old.values) if isinstance(old.failure, ir.Note) else ()
        if builder.recall(key) is None:  # The elements of a tile may share it.
            builder.when(failed, lambda: self._frame.report(old, self.nodes(old.values)))
            builder.block.available[key] = ()

    def on_if(self, old: ir.If) -> None:
        """Arrays that the branches leave in different places are copied to a new one."""
        arrays = [result for result in old.results if result.shape]
        if not arrays:
            super().on_if(old)
            return
        rooms = {array: self._room_for(array) for array in arrays if storage_of(array) is array}

        def side(block: ir.Block) -> Nodes:
            scalars = self.run(block, _scalars(block.results))
            for result, value in zip(old.results, block.results, strict=True):
                if result in rooms:
                    self.copy(self.place(value), self._shaped(rooms[result], value))
            return scalars

        condition = self.node(old.condition)
        values = self.builder.branch(condition, lambda: side(old.then), lambda: side(old.otherwise))
        self.bind(_scalars(old.results), values)
        for array in arrays:
            self._places[array] = self._shaped(
                rooms.get(array) or self.place(storage_of(array)), array
            )

    def on_loop(self, old: ir.Loop) -> None:
        """An array in the state stays in one place: a round writes the next one over it, or else
        copies that back."""
        rooms = {
            state: self._room(old, state, first)
            for state, first in zip(old.state, old.initial, strict=True)
            if state.shape
        }
        if not rooms:
            if old.count:
                self._counted(old, old.count)
            else:
                super().on_loop(old)
            return

        in_place = overwritten(old)

        def enter(values: Nodes) -> None:
            self.bind(_scalars(old.state), values)
            self._places.update({s: self._shaped(room, s) for s, room in rooms.items()})

        def test(values: Nodes) -> Node:
            enter(values)
            return self.condition(old)

        def body(values: Nodes, *counter: Node) -> Nodes:
            enter(values)
            self.bind(old.body.params, counter)
            self._destinations.update({new: self.place(x) for new, x in in_place.items()})
            scalars = self.run(old.body, _scalars(old.body.results))
            self._carry(old, rooms, in_place)
            return scalars

        initial = self.nodes(_scalars(old.initial))
        final = self.builder.loop(initial, self.node(old.count) if old.count else test, body)
        self.bind(_scalars(old.results), final)
        for state, result in zip(old.state, old.results, strict=True):
            if result.shape:
                self._places[result] = self._shaped(rooms[state], result)

    def condition(self, loop: ir.Loop) -> Node:
        # With a derivative, it must not end for one fragment alone.
        if differentiates(loop) or _counts_its_rounds(loop):
            return super().condition(loop)
        return self.builder.all(super().condition(loop), self._frame.is_healthy())

    def _room(self, loop: ir.Loop, state: Node, first: Node) -> Place:
        if not loop.reshapes:
            return self.place(first)
        room = self._allocate(state)
        self.copy(self.place(first), self._shaped(room, first))
        return room

    def _carry(self, loop: ir.Loop, rooms: dict[Node, Place], done: Container[Node]) -> None:
        moves = []
        for state, after in zip(loop.state, loop.body.results, strict=True):
            if state.shape and storage_of(after) is not state and after not in done:
                source = self.place(after)
                if storage_of(after) in rooms:  # About to be overwritten itself.
                    spare = self._shaped(self._allocate(state, spare=True), after)
                    self.copy(source, spare)
                    source = spare
                moves.append((source, self._shaped(rooms[state], after)))
        for source, target in moves:
            self.copy(source, target)


def _counts_its_rounds(loop: ir.Loop) -> bool:
    """Whether a `while` ends soon anyway, as in `i < 100 && ...`."""
    conditions = list(loop.head.results)
    for condition in conditions:
        conditions += condition.operands("and")
        counter, limit = condition.operands("lt") or (None, None)
        if counter and limit and counter.type is I32 and counter in loop.state:
            index = loop.state.index(counter)
            before, step = loop.body.results[index].operands("add") or (None, counter)
            is_near = limit.high - loop.initial[index].low <= _FEW_ROUNDS
            if before is counter and step.integer == 1 and is_near:
                return True
    return False


def _items(row: Node, block: ir.Block) -> Nodes:
    """Those of a row that is written out in the block, and so can be stored as scalars are."""
    return row.source.items if isinstance(row.source, ir.Literal) and row.block is block else ()


def _scalars(nodes: Nodes) -> Nodes:
    return tuple([node for node in nodes if not node.shape])
