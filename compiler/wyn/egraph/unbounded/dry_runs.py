"""Bounds the sizes that differ between threads by finding the largest first.

    map(|n| f(iota(n)), ns)  =>  let most = maximum(ns) in map(|n| f(iota(min(n, most))), ns)

The dry run is a copy of the operator that yields nothing but the size, so little of it stays live.
If it needs such arrays itself, as when a loop appends until it sees some element, it guesses a
bound. It stops where a size passes the guess, and starts again with four times the room.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Final

from wyn.check.interface import Interface
from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.liveness import Liveness
from wyn.egraph.rewriter import Rewriter, pick, sizes_in, tidy
from wyn.egraph.unbounded.survey import Unbounded, unbounded_arrays
from wyn.egraph.walk import nested, writes
from wyn.prims.scalars import I32

_FIRST_GUESS: Final = 64


def measured(
    body: Block, found: dict[Node, Unbounded], interface: Interface, *, optimize: bool
) -> tuple[Block, dict[Node, Unbounded]] | None:
    """A body in which fewer sizes lack a bound, with the arrays that still do."""
    wanted: dict[Node, ir.Operator] = {}
    for sizes, operator in found.values():
        if operator and not any(map(writes, operator.body.statements)):
            wanted |= {size: operator for size in sizes if _is_measurable(size, operator)}
    attempts: list[tuple[ir.Operator, list[Node], bool]] = []
    for operator in dict.fromkeys(wanted.values()):  # One is finished before the next is tried.
        own = [size for size in wanted if wanted[size] is operator]
        attempts += [*[(operator, [size], False) for size in own], (operator, own, True)]
    for operator, chosen, guesses in attempts:
        bounder = _Bounder(Builder(optimize=optimize), Liveness(body), operator, chosen, guesses)
        attempt = tidy(bounder.body(body), optimize=optimize)
        left = unbounded_arrays(attempt, interface)
        if _count(left) < _count(found):
            return attempt, left
    return None


def with_areas(
    body: Block, tables: dict[ir.Operator, dict[Node, Node]], *, optimize: bool
) -> Block:
    """Bounds the product of each pair of sizes, which is what an array of them needs."""
    measurable = {
        operator: {size: other for size, other in pairs.items() if _is_measurable(size, operator)}
        for operator, pairs in tables.items()
        if not writes(operator)
    }
    bounder = _AreaBounder(Builder(optimize=optimize), Liveness(body), measurable)
    return tidy(bounder.body(body), optimize=optimize)


def _count(found: dict[Node, Unbounded]) -> int:
    return len({size for each in found.values() for size in each.sizes})


def _is_measurable(size: Node, operator: ir.Operator) -> bool:
    """Whether only bodies lie between the two: the operator of a fold has no fixed arguments."""
    owners = {block: s for s in nested([operator]) for block in s.blocks}
    return all(
        not isinstance(owner := owners[block], ir.Operator) or block is owner.body
        for block in size.block.outwards()
        if block in owners
    )


class _Capped(Rewriter):
    """Cuts some sizes down to `most`."""

    def __init__(self, builder: Builder, live: Liveness, sizes: Sequence[Node]) -> None:
        super().__init__(builder, live)
        self.sizes: Final = sizes
        self.most: list[Node] = []

    def node(self, root: Node) -> Node:
        copy = super().node(root)
        return (
            self.builder.op("min", copy, *self.most) if self.most and root in self.sizes else copy
        )


class _Bounder(_Capped):
    def __init__(
        self,
        builder: Builder,
        live: Liveness,
        operator: ir.Operator,
        sizes: list[Node],
        guesses: bool,
    ) -> None:
        super().__init__(builder, live, sizes)
        self._operator, self._guesses = operator, guesses

    def statement(self, statement: ir.Statement) -> None:
        if statement is self._operator:
            self.most.append(self._by_guessing() if self._guesses else self._largest())
        super().statement(statement)

    def _largest(self, *guess: Node) -> Node:
        run = _DryRun(self.builder, self.live, self.sizes)
        run.copies, run.most = dict(self.copies), [*guess]
        return run.over(self._operator)

    def _by_guessing(self) -> Node:
        builder, op = self.builder, self.builder.op

        def again(state: Nodes) -> Nodes:
            guess = op("max", state[1], op("mul", op("min", state[0], I32.highest // 4), 4))
            guess.name = "room"
            return guess, self._largest(op("max", guess, 0))

        first = builder.i32(0), builder.i32(_FIRST_GUESS)
        return op("max", builder.loop(first, lambda state: op("lt", *state), again)[1], 0)


class _AreaBounder(Rewriter):
    def __init__(
        self, builder: Builder, live: Liveness, tables: dict[ir.Operator, dict[Node, Node]]
    ) -> None:
        super().__init__(builder, live)
        self._tables, self._areas = tables, dict[Node, tuple[Node, Node]]()

    def statement(self, statement: ir.Statement) -> None:
        if isinstance(statement, ir.Operator):
            for size, other in self._tables.get(statement, {}).items():
                run = _DryRun(self.builder, self.live, [size])
                run.copies, run.factor = dict(self.copies), None if other is size else other
                self._areas[size] = other, run.over(statement)
        super().statement(statement)

    def node(self, root: Node) -> Node:
        builder, copy = self.builder, super().node(root)
        if root not in self._areas:
            return copy
        other, most = self._areas[root]
        return builder.op(
            "min", copy, most if other is root else builder.quotient(most, self.node(other))
        )


class _DryRun(_Capped):
    """Copies an operator, and carries the largest of the sizes through its branches and loops."""

    def __init__(self, builder: Builder, live: Liveness, sizes: Sequence[Node]) -> None:
        super().__init__(builder, live, sizes)
        self._way: Final = {block for size in sizes for block in size.block.outwards()}
        self._largest = builder.i32(0)
        self.factor: Node | None = None
        """Another size, by which each is multiplied."""

    def over(self, operator: ir.Operator) -> Node:
        builder, shape = self.builder, self.nodes(operator.shape)

        def body(position: Nodes) -> Nodes:
            inner = self.scope(operator.body.depth)
            inner.bind(operator.body.params, builder.unravel(position[0], shape))
            inner.run(operator.body, ())
            return (inner._largest,)

        flat = (builder.op("max", builder.product(shape), 0),)
        (most,) = builder.reduce(flat, body, builder.folding("max", builder.i32(0)))
        most.name = "longest"
        return builder.op("max", most, self._largest)

    def run(self, block: Block, wanted: Sequence[Node] | None = None) -> Nodes:
        pending = [size for size in self.sizes if size.block is block]
        for statement in (s for s in block.statements if s in self.live.statements):
            if isinstance(statement, ir.Operator) and statement.body in self._way:
                self._largest = self.over(statement)
            self._note([size for x in statement.results for size in x.shape], pending, statement)
            self.statement(statement)
        self._note(pending, pending, None)
        return self.nodes(block.results if wanted is None else wanted)

    def _note(self, sizes: list[Node], pending: list[Node], before: ir.Statement | None) -> None:
        """As soon as may be, so that no loop runs on an array that has been cut short."""
        ready = [x for x in sizes if x in pending and not (before and x.source is before)]
        copies = [Rewriter.node(self, size) for size in ready]
        if self.factor and copies:
            factor = self.builder.op("max", self.node(self.factor), 1)
            copies = [self.builder.times(copy, factor) for copy in copies]
        self._largest = reduce(partial(self.builder.op, "max"), copies, self._largest)

    def _carrying(self, largest: Node, build: Callable[[], Sequence[Node]]) -> Nodes:
        self._largest = largest
        return *build(), self._largest

    def statement(self, statement: ir.Statement) -> None:
        before = self._largest
        super().statement(statement)
        if isinstance(statement, ir.Operator):
            self._largest = before

    def on_check(self, old: ir.Check) -> None:
        """The real run makes it."""

    def on_read(self, old: ir.Read) -> None:
        """Its guard may have counted on the whole array."""
        builder, (array, guard, *indices) = self.builder, self.nodes(old.args)
        guard = builder.all(guard, *map(builder.within, indices, array.shape if self.most else ()))
        self.bind(old.results, [builder.read(array, guard, tuple(indices))])

    def writes(self, scatter: ir.Scatter, arrays: Nodes, yielded: Nodes) -> Nodes:
        fits = [
            self.builder.within(*pair)
            for write in scatter.writes(yielded)
            for pair in zip(write.indices, arrays[write.array].shape, strict=True)
        ]
        return self.builder.all(yielded[0], *fits), *yielded[1:]

    def on_if(self, old: ir.If) -> None:
        kept, before = self.alive(old.results), self._largest
        runs = [partial(self.run, side, pick(side.results, kept)) for side in old.blocks]
        sides = [partial(self._carrying, before, run) for run in runs]
        *results, self._largest = self.builder.branch(self.node(old.condition), *sides)
        self.bind(pick(old.results, kept), results)

    def on_loop(self, old: ir.Loop) -> None:
        builder, kept = self.builder, self.alive(old.state)
        state, depth = pick(old.state, kept), old.head.depth

        def at_head(values: Nodes) -> tuple[_DryRun, Nodes]:
            inner = self.scope(depth)
            inner.bind(state, values[:-1])
            return inner, inner._carrying(values[-1], partial(inner.run, old.head))

        def test(values: Nodes) -> Node:
            holds, largest = at_head(values)[1]
            return builder.all(holds, *[builder.op("le", largest, most) for most in self.most])

        def body(values: Nodes, *counter: Node) -> Nodes:
            inner, _ = at_head(values)
            inner.bind(old.body.params, counter)
            return *inner.run(old.body, pick(old.body.results, kept)), inner._largest

        initial = (*self.nodes(pick(old.initial, kept)), self._largest)
        limit = self.node(old.count) if old.count else test
        final = builder.loop(initial, limit, body, sizes_in(state))
        self.bind(pick(old.results, kept), final[:-1])
        self._largest = at_head(final)[1][-1]
