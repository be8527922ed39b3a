"""Moves invariant operators out of loops and maps, from under the conditions that guard them.

    map(|x| if x > 0 then sort(xs)[x] else 0, xs)
        =>  let s = if any(|x| x > 0, xs) then sort(xs) else [] in map(|x| if x > 0 then s[x] ...)

A dry run finds out whether any round needs the operator. So it runs at most once, and it neither
fails nor takes memory unless the program would have run it.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Final, NamedTuple

from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.invariants import WORTH_A_KERNEL, invariant, work_saved
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.liveness import Liveness
from wyn.egraph.rewriter import Rewriter, pick, sizes_in
from wyn.egraph.walk import is_ordered, is_small, nested, operands, slice_of

_SHORT: Final = 256
_MOST_IN_A_LOOP: Final = 4
"""A loop's dry run holds the other guarded operators again, so each doubles the code."""

_Path = tuple[tuple[ir.If, Block], ...]


class _Found(NamedTuple):
    path: _Path
    block: Block
    heavy: list[ir.Statement]
    needed: list[ir.Statement]
    """`heavy`, and what they use."""


def hoist_guarded(body: Block, builder: Builder) -> Block | None:
    """Those of one branch, from the innermost loop that has any."""
    repeating = [s for s in nested(body.statements) if _is_long(s, 1) and _holds_long(s)]
    live = Liveness(body) if repeating else None
    for outer in reversed(repeating):
        if live and outer in live.statements and not is_ordered(outer):
            found = list(_candidates(outer, live))
            if found and (len(found) <= _MOST_IN_A_LOOP or not isinstance(outer, ir.Loop)):
                return _Hoister(builder, live, outer, found[0]).body(body)
    return None


def _is_long(statement: ir.Statement, limit: int = _SHORT) -> bool:
    if isinstance(statement, ir.Loop):
        return not (statement.count and is_small((statement.count,), limit))
    arrays = statement.arrays if isinstance(statement, ir.Scatter) and limit > 1 else ()
    shapes = [statement.shape] if isinstance(statement, ir.Operator) else []
    return not all(is_small(x, limit) for x in [*shapes, *(array.shape for array in arrays)])


def _holds_long(statement: ir.Statement) -> bool:
    return any(map(_is_long, nested(s for block in statement.blocks for s in block.statements)))


def _candidates(outer: ir.Statement, live: Liveness) -> Iterator[_Found]:
    depth = outer.blocks[0].depth
    is_while = isinstance(outer, ir.Loop) and not outer.count

    def search(block: Block, before: list[ir.Statement], path: _Path) -> Iterator[_Found]:
        own = [s for s in block.statements if s in live.statements]
        fixed = invariant(before + own, depth, block) if path or is_while else {}
        heavy = [s for s in own if s in fixed and work_saved(s) >= WORTH_A_KERNEL]
        if heavy := [s for s in heavy if s.results and any(map(_is_long, nested([s])))]:
            needed = {*heavy, *slice_of(before + own, operands(heavy))}
            yield _Found(path, block, heavy, [s for s in before + own if s in needed])
        for position, branch in enumerate(own):
            if isinstance(branch, ir.If) and branch not in heavy:
                for side in branch.blocks:
                    yield from search(side, before + own[:position], (*path, (branch, side)))

    if isinstance(outer, ir.Loop):
        yield from search(outer.head, [], ())
        yield from search(outer.body, outer.head.statements, ())
    else:
        yield from search(outer.blocks[0], [], ())


class _Hoister(Rewriter):
    def __init__(
        self, builder: Builder, live: Liveness, outer: ir.Statement, found: _Found
    ) -> None:
        super().__init__(builder, live)
        self._loop, self._found = outer, found
        self._moved: list[ir.Statement] = []
        self._is_dry = False

    def statement(self, statement: ir.Statement) -> None:
        if statement is self._loop:
            self._hoist()
        if statement not in self._moved:
            super().statement(statement)

    def on_if(self, old: ir.If) -> None:
        if self._is_dry and old is self._found.path[-1][0]:  # A dry run stops before it is taken.
            other = old.otherwise if self._found.block is old.then else old.then
            kept = self.alive(old.results)
            self.bind(pick(old.results, kept), self.run(other, pick(other.results, kept)))
        else:
            super().on_if(old)

    def _hoist(self) -> None:
        builder, outer, found = self.builder, self._loop, self._found
        results = [x for s in found.heavy for x in s.results if x in self.live.nodes]

        def run() -> Nodes:
            inner = self.scope(outer.blocks[0].depth)
            inner.statements(found.needed)
            return inner.nodes(results)

        def nothing() -> list[Node]:
            return [builder.zeros(x.type, (builder.i32(0),) * len(x.shape)) for x in results]

        if not isinstance(outer, ir.Loop):
            needed = self._at_any_index(outer)
        elif found.path and found.path[0][0] in outer.head.statements:
            needed = self._in_test(outer)
        else:
            needed = self._in_loop(outer)
        self.bind(results, builder.branch(needed, run, nothing))
        self._moved += found.heavy

    def _reaches(self, block: Block, path: _Path) -> Nodes:
        if not path:
            return (self.builder.true,)
        branch, side = path[0]
        before = block.statements[: block.statements.index(branch)]
        self.statements([s for s in before if s in self.live.statements])

        def enter(block: Block) -> Nodes:
            return self._reaches(side, path[1:]) if block is side else (self.builder.false,)

        return self.builder.branch(
            self.node(branch.condition), *[partial(enter, x) for x in branch.blocks]
        )

    def _at_any_index(self, outer: ir.Statement) -> Node:
        assert isinstance(outer, ir.Operator)
        builder, shape = self.builder, self.nodes(outer.shape)

        def at(position: Nodes) -> Nodes:
            inner = self.scope(outer.body.depth)
            inner.bind(outer.body.params, builder.unravel(position[0], shape))
            return inner._reaches(outer.body, self._found.path)

        space = (builder.op("max", builder.product(shape), 0),)
        return builder.reduce(space, at, builder.folding("or", builder.false), *outer.origins)[0]

    def _in_test(self, loop: ir.Loop) -> Node:
        builder, kept = self.builder, self.alive(loop.state)
        state = pick(loop.state, kept)

        def entered(values: Nodes) -> _Hoister:
            inner = self.scope(loop.head.depth)
            inner.bind(state, values)
            inner._is_dry = True
            return inner

        def reaches(values: Nodes) -> Node:
            return entered(values)._reaches(loop.head, self._found.path)[0]

        def goes_on(values: Nodes) -> Node:
            return builder.branch(
                reaches(values), lambda: [builder.false], lambda: [entered(values).condition(loop)]
            )[0]

        def one_round(values: Nodes) -> Nodes:
            (inner := entered(values)).condition(loop)
            return inner.run(loop.body, pick(loop.body.results, kept))

        initial = self.nodes(pick(loop.initial, kept))
        return reaches(builder.loop(initial, goes_on, one_round, sizes_in(state)))

    def _in_loop(self, loop: ir.Loop) -> Node:
        builder, kept, path = self.builder, self.alive(loop.state), self._found.path
        state, initial = pick(loop.state, kept), self.nodes(pick(loop.initial, kept))
        zero = builder.constant((loop.count or builder.i32(0)).type, 0)

        def entered(values: Nodes) -> tuple[_Hoister, Node]:
            inner = self.scope(loop.head.depth)
            inner.bind(state + loop.body.params, values[: len(state) + len(loop.body.params)])
            if loop.count:
                return inner, builder.op("lt", values[-2], self.node(loop.count))
            return inner, inner.condition(loop)

        def goes_on(values: Nodes) -> Node:
            return builder.branch(values[-1], lambda: [builder.false], lambda: entered(values)[1:])[
                0
            ]

        def one_round(values: Nodes) -> Nodes:
            def advance() -> Nodes:
                inner, _ = entered(values)
                inner._is_dry = True
                return inner.run(loop.body, pick(loop.body.results, kept))

            (found,) = entered(values)[0]._reaches(loop.body, path)
            later = builder.branch(found, lambda: values[:-2], advance)
            return *later, builder.op("add", values[-2], 1), found

        first = (*initial, zero, builder.false)
        if not path:
            return builder.true if self._found.block is loop.head else entered(first)[1]
        return builder.loop(first, goes_on, one_round, sizes_in(state))[-1]
