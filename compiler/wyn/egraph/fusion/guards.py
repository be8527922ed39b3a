"""Lifts the sweeps out of a branch in a map's body, so that `nests` can give them threads.

    if c then g(reduce(op, e, xs)) else y
        =>  let t = reduce(op, e, map(|x| if c then x else e, xs)) in if c then g(t) else y

What precedes a lifted sweep comes out with it, still under the condition. The sweep walks its whole
index space even where `c` is false, so it must be one that the row would walk anyway, or as long as
a row of an array that exists. If all rows agree on `c`, a reduction can be made empty instead.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import filterfalse

from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.fusion.branches import only_maps
from wyn.egraph.fusion.regularity import distributable, is_uniform, sizes_of, spans_an_array
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.liveness import Liveness
from wyn.egraph.rewriter import Rewriter
from wyn.egraph.walk import is_ordered, is_small, nested


def lift_guarded(body: Block) -> Block | None:
    lifts = {
        branch: found
        for outer in distributable(body)
        for branch in outer.body.statements
        if isinstance(branch, ir.If) and not is_ordered(branch)
        if (found := _Survey(outer, branch).lifts(branch, is_shared=True))
    }
    return _Lifter(body, lifts).body(body) if lifts else None


_Lifts = dict[ir.Statement, bool]
"""The sweeps to lift from a branch, and whether each must be empty where it is not reached."""


class _Survey:
    def __init__(self, outer: ir.Sweep, outermost: ir.If) -> None:
        self._outer, self._walked = outer, _always_walked(outermost)

    def lifts(self, branch: ir.If, *, is_shared: bool) -> _Lifts:
        """`is_shared` is whether all the rows reach the branch, or else none."""
        is_shared &= is_uniform([branch.condition], self._outer.body)
        lifts: _Lifts = {}
        for side in filterfalse(only_maps, branch.blocks):
            for statement in side.statements:
                if isinstance(statement, ir.If):
                    lifts |= self.lifts(statement, is_shared=is_shared)
                elif isinstance(statement, ir.Sweep) and self._is_movable(statement):
                    shape = statement.shape
                    if shape in self._walked or spans_an_array(self._outer, shape):
                        lifts[statement] = False
                    elif is_shared and not statement.stored and len(shape) == 1:
                        lifts[statement] = True
                if statement not in lifts and any(result.shape for result in statement.results):
                    break  # Where the side is not taken, no array could stand for this one.
        return lifts

    def _is_movable(self, sweep: ir.Sweep) -> bool:
        """An operator gets no guard, so it must be harmless on any values."""
        operator = nested(sweep.fold.operator.statements) if sweep.fold else ()
        return (
            not is_small(sweep.shape)
            and is_uniform(sizes_of(sweep), self._outer.body)
            and not any(value.shape for value in sweep.yielded)
            and all(map(_is_harmless, operator))
        )


def _always_walked(branch: ir.If) -> set[Nodes]:
    """The shapes of the sweeps that it runs whichever side is taken."""

    def of_side(side: Block) -> set[Nodes]:
        inner = [_always_walked(s) for s in side.statements if isinstance(s, ir.If)]
        return {s.shape for s in side.statements if isinstance(s, ir.Sweep)}.union(*inner)

    return of_side(branch.then) & of_side(branch.otherwise)


def _is_harmless(statement: ir.Statement) -> bool:
    if isinstance(statement, ir.Call):
        return not (statement.function.has_effect or statement.function.may_spin)
    return isinstance(statement, ir.If)


class _Lifter(Rewriter):
    def __init__(self, body: Block, lifts: dict[ir.If, _Lifts]) -> None:
        super().__init__(Builder(optimize=True), Liveness(body, whole_sweeps=True))
        self._lifts = lifts
        self._moved: set[ir.Statement] = set()
        self._results: dict[Node, Node] = {}
        """Of the statements that have moved."""

    def leaf(self, node: Node) -> Node:
        return self._results.get(node) or super().leaf(node)

    def statement(self, statement: ir.Statement) -> None:
        if statement not in self._moved:
            if isinstance(statement, ir.If) and statement in self._lifts:
                self._lift_from(statement, self._lifts[statement], self.builder.true)
            super().statement(statement)

    def run(self, block: Block, wanted: Sequence[Node] | None = None) -> Nodes:
        """A side yields a copy of a lifted array, so that `branches` finds a map there."""
        wanted = block.results if wanted is None else wanted
        return tuple(
            self.builder.copy([new])[0] if old.shape and old in self._results else new
            for old, new in zip(wanted, super().run(block, wanted), strict=True)
        )

    def _lift_from(self, branch: ir.If, lifts: _Lifts, reached: Node) -> None:
        def holds_any(statement: ir.Statement) -> bool:
            return any(inner in lifts for inner in nested([statement]))

        builder, condition = self.builder, self.node(branch.condition)
        truths = condition, builder.op("not", condition)
        for side, truth in zip(branch.blocks, truths, strict=True):
            taken, pending = builder.all(reached, truth), list[ir.Statement]()
            for statement in (s for s in side.statements if s in self.live.statements):
                if holds_any(statement):
                    self._move(pending, side, taken)
                    pending = []
                if isinstance(statement, ir.Sweep) and statement in lifts:
                    self._lift(statement, taken, lifts[statement])
                    continue
                if isinstance(statement, ir.If) and holds_any(statement):
                    self._lift_from(statement, lifts, taken)
                pending.append(statement)

    def _move(self, statements: list[ir.Statement], side: Block, taken: Node) -> None:
        results = [r for s in statements for r in s.results if r in self.live.nodes]

        def run() -> Nodes:
            inner = self.scope(side.depth)
            inner.statements(statements)
            return inner.nodes(results)

        self._results.update(zip(results, self._masked(taken, run, (), results), strict=True))
        self._moved.update(statements)

    def _lift(self, old: ir.Sweep, taken: Node, is_emptied: bool) -> None:
        builder, fold, shape = self.builder, self.fold(old.fold), self.nodes(old.shape)
        if is_emptied:
            shape = (builder.select(taken, shape[0], builder.i32(0)),)

        def guarded(block: Block, neutral: Nodes, args: Nodes) -> Nodes:
            return self._masked(taken, partial(self.inline, block, args), neutral, block.results)

        body = partial(guarded, old.body, fold.neutral if fold else ())
        new = ir.Sweep(
            shape, builder.fill(builder.block_over(shape), body), fold, None, old.origins
        )
        if old.post:
            post = builder.block_taking([value.type for value in new.body.results])
            new.post = builder.fill(post, partial(guarded, old.post, ()))
        self._results.update(zip(old.results, builder.sweep(new), strict=True))
        new.span = old.span
        self._moved.add(old)

    def _masked(
        self, taken: Node, run: Callable[[], Nodes], neutral: Nodes, like: Sequence[Node]
    ) -> Nodes:
        """What `run` gives, or else `neutral` and then zeros."""
        zeros = [self.builder.constant(value.type, 0) for value in like[len(neutral) :]]
        return self.builder.branch(taken, run, lambda: [*neutral, *zeros])
