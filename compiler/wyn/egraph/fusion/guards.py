"""Lifts operators out of a branch, to where the other rules can see them.

    if c then g(reduce(op, e, xs)) else y
        =>  let t = reduce(op, e, map(|x| if c then x else e, xs)) in if c then g(t) else y

What precedes a lifted operator comes out with it, still under the condition. The operator walks its
whole index space even where `c` is false, so each entry point has a reason why that costs little.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from enum import Enum, auto
from functools import partial
from itertools import filterfalse
from typing import TypeAlias

from wyn.egraph import ir
from wyn.egraph.access import Accesses, crossed, reads_in
from wyn.egraph.builder import Builder
from wyn.egraph.fusion.branches import only_maps
from wyn.egraph.fusion.regularity import distributable, is_uniform, sizes_of, spans_an_array
from wyn.egraph.graph import Graph
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.linear import linear
from wyn.egraph.liveness import Liveness
from wyn.egraph.ranges import Assumptions
from wyn.egraph.rewriter import Rewriter, pick
from wyn.egraph.walk import arrays_used, is_ordered, is_small, nested

_FEW_ROWS = 4096
"""For so many, idle threads walk an array sooner than one thread does."""


class _Way(Enum):
    MASKED = auto()
    EMPTIED = auto()
    """Its length becomes zero where it was not reached."""
    BARE = auto()
    """That is so already."""


_Lifts: TypeAlias = dict[ir.Statement, _Way]


def lift_from_rows(body: Block, *, for_threads: bool) -> Block | None:
    """From the branches in a map's body, so that `nests` can give them tiles, or else threads."""
    lifts = {
        branch: found
        for outer in distributable(body)
        for branch in outer.body.statements
        if isinstance(branch, ir.If) and not is_ordered(branch)
        if for_threads or _dense_sides(outer, branch)
        if (found := _Survey(outer, branch).lifts(branch, is_shared=True))
    }
    return _Lifter(body, lifts).body(body) if lifts else None


def lift_unless_empty(body: Block) -> Block | None:
    """From branches that skip a reduction only if it has no elements, as a mean's does."""
    lifts = {
        branch: found
        for branch in nested(body.statements)
        if isinstance(branch, ir.If)
        if (found := dict.fromkeys(_skipped_if_empty(branch), _Way.BARE))
    }
    return _Lifter(body, lifts).body(body) if lifts else None


def _skipped_if_empty(branch: ir.If) -> Iterator[ir.Statement]:
    for side, other in (branch.blocks, branch.blocks[::-1]):
        for statement in side.statements:
            if _makes_arrays(statement):
                break
            if isinstance(statement, ir.Sweep) and _is_movable(statement, side):
                ranges, zero = Assumptions().ranges(other), Graph(optimize=False).i32(0)
                if ranges.at_most(statement.shape[0], zero) and not is_ordered(branch):
                    yield statement


def _makes_arrays(statement: ir.Statement) -> bool:
    return any(result.shape for result in statement.results)


def _is_movable(statement: ir.Statement, block: Block) -> bool:
    """Whether it makes sense outside the block, on any values."""
    if isinstance(statement, ir.Loop):
        inside = statement.body.statements
        is_fixed = statement.count and statement.count.value is not None and not statement.reshapes
        return bool(is_fixed) and all(
            _is_movable(s, block) for s in inside if isinstance(s, ir.Operator) or _makes_arrays(s)
        )
    if not isinstance(statement, ir.Operator) or not is_uniform(sizes_of(statement), block):
        return False
    fold = None if isinstance(statement, ir.Split) else statement.fold
    has_rows = isinstance(statement, ir.Sweep) and any(x.shape for x in statement.yielded)
    return not has_rows and all(map(_is_harmless, nested(fold.operator.statements if fold else ())))


def _is_harmless(statement: ir.Statement) -> bool:
    """A fold's operator gets no mask."""
    if isinstance(statement, ir.Call):
        return not (statement.function.has_effect or statement.function.may_spin)
    return isinstance(statement, ir.If)


def _spaces(statement: ir.Statement) -> set[Nodes]:
    """The long index spaces of an operator, or of those in a loop."""
    if isinstance(statement, ir.Loop):
        return set().union(*map(_spaces, statement.body.statements))
    if isinstance(statement, ir.Operator) and not is_small(statement.shape):
        return {statement.shape}
    return set()


def _always_walked(branch: ir.If) -> set[Nodes]:
    """The index spaces that it walks whichever side is taken."""

    def of_side(side: Block) -> set[Nodes]:
        inner = [_always_walked(s) for s in side.statements if isinstance(s, ir.If)]
        return {s.shape for s in side.statements if isinstance(s, ir.Operator)}.union(*inner)

    return of_side(branch.then) & of_side(branch.otherwise)


def _dense_sides(outer: ir.Sweep, branch: ir.If) -> list[Block]:
    """The sides with a product that is masked by comparing two indices, as in causal attention or
    among all other points. Tiles gain far more than what is skipped."""
    (condition,) = branch.condition.operands("not") or (branch.condition,)
    ordered = condition.operands("le") or condition.operands("lt")
    compared = ordered or condition.operands("eq")
    atoms = {x for side in compared for x in linear(side).terms if x.block is outer.body}
    if len(atoms) < 2 or not atoms <= {*outer.body.params}:
        return []
    sides = (
        branch.blocks
        if ordered
        else [branch.otherwise if condition is branch.condition else branch.then]
    )
    unused, params = Accesses(outer.body).unused, outer.body.params
    return [side for side in sides if any(crossed(unused(reads_in(side.statements), params)))]


class _Survey:
    def __init__(self, outer: ir.Sweep, outermost: ir.If) -> None:
        self._outer, self._walked = outer, _always_walked(outermost)
        self._dense = {*nested(s for x in _dense_sides(outer, outermost) for s in x.statements)}
        if is_small(outer.shape, _FEW_ROWS):
            self._walked |= {x.shape for x in arrays_used(outer) if is_uniform([x], outer.body)}

    def lifts(self, branch: ir.If, *, is_shared: bool) -> _Lifts:
        """`is_shared` is whether all the rows reach the branch, or else none."""
        is_shared &= is_uniform([branch.condition], self._outer.body)
        lifts: _Lifts = {}
        for side in filterfalse(only_maps, branch.blocks):
            short: _Lifts = {}  # These come along only if a long one follows.
            for statement in side.statements:
                found: _Lifts = {}
                if isinstance(statement, ir.If):
                    found = self.lifts(statement, is_shared=is_shared)
                elif way := self._way(statement, is_shared):
                    (found if _spaces(statement) else short)[statement] = way
                lifts |= short | found if found else {}
                if _makes_arrays(statement) and statement not in short | found:
                    break  # Where the side is not taken, no array could stand for this one.
        return lifts

    def _way(self, statement: ir.Statement, is_shared: bool) -> _Way | None:
        if not _is_movable(statement, self._outer.body):
            return None
        spaces = _spaces(statement)
        is_tiled = statement in self._dense and isinstance(statement, ir.Sweep) and statement.fold
        if is_tiled or all(x in self._walked or spans_an_array(self._outer, x) for x in spaces):
            return _Way.MASKED if spaces or _makes_arrays(statement) else None
        is_reduction = isinstance(statement, ir.Sweep) and not _makes_arrays(statement)
        return _Way.EMPTIED if is_shared and is_reduction else None


class _Lifter(Rewriter):
    def __init__(self, body: Block, lifts: dict[ir.If, _Lifts]) -> None:
        super().__init__(Builder(optimize=True), Liveness(body, whole_sweeps=True))
        self._lifts = lifts
        self._moved: set[ir.Statement] = set()
        self._values: dict[Node, Node] = {}
        """What the statements that have moved define."""

    def leaf(self, node: Node) -> Node:
        return self._values.get(node) or super().leaf(node)

    def statement(self, statement: ir.Statement) -> None:
        if statement not in self._moved:
            if isinstance(statement, ir.If) and statement in self._lifts:
                self._from_branch(statement, self._lifts[statement], self.builder.true)
            super().statement(statement)

    def run(self, block: Block, wanted: Sequence[Node] | None = None) -> Nodes:
        """A side yields a copy of a lifted array, so that `branches` finds a map there."""
        wanted = block.results if wanted is None else wanted
        return tuple(
            self.builder.copy([new])[0] if old.shape and old in self._values else new
            for old, new in zip(wanted, super().run(block, wanted), strict=True)
        )

    def _from_branch(self, branch: ir.If, lifts: _Lifts, reached: Node) -> None:
        builder, condition = self.builder, self.node(branch.condition)
        truths = condition, builder.op("not", condition)
        for side, truth in zip(branch.blocks, truths, strict=True):
            self._from_block(side, lifts, builder.all(reached, truth))

    def _from_block(self, block: Block, lifts: _Lifts, taken: Node) -> list[ir.Statement]:
        """Gives the statements that are left after the last lifted one."""
        rest: list[ir.Statement] = []
        for statement in (s for s in block.statements if s in self.live.statements):
            if holds_any := any(inner in lifts for inner in nested([statement])):
                self._move(rest, block, taken)
                rest = []
            if statement in lifts:
                self._lift(statement, taken, lifts[statement])
                continue
            if holds_any and isinstance(statement, ir.If):
                self._from_branch(statement, lifts, taken)
            rest.append(statement)
        return rest

    def _move(self, statements: list[ir.Statement], block: Block, taken: Node) -> None:
        results = [r for s in statements for r in s.results if r in self.live.nodes]

        def run() -> Nodes:
            inner = self.scope(block.depth)
            inner.statements(statements)
            return inner.nodes(results)

        self._values.update(zip(results, self._masked(taken, run, results), strict=True))
        self._moved.update(statements)

    def _lift(self, old: ir.Statement, taken: Node, way: _Way) -> None:
        builder = self.builder
        outer, builder.span = builder.span, old.span
        if isinstance(old, ir.Loop):
            self._loop(old, taken)
        elif isinstance(old, ir.Operator):
            shape = self.nodes(old.shape)
            if way is _Way.EMPTIED:
                shape = (builder.select(taken, shape[0], builder.i32(0)), *shape[1:])
            results = self._operator(old, shape, builder.true if way is _Way.BARE else taken)
            self._values.update(zip(old.results, results, strict=True))
        builder.span = outer
        self._moved.add(old)

    def _loop(self, old: ir.Loop, taken: Node) -> None:
        assert old.count
        kept, inside = self.alive(old.state), old.body.statements
        lifts = {s: _Way.MASKED for s in inside if isinstance(s, ir.Operator) or _makes_arrays(s)}

        def one_round(state: Nodes, counter: Node) -> Nodes:
            params = pick(old.state, kept) + old.body.params
            self._values.update(zip(params, (*state, counter), strict=True))
            self._move(self._from_block(old.body, lifts, taken), old.body, taken)
            return self.nodes(pick(old.body.results, kept))

        first = self.nodes(pick(old.initial, kept))
        results = self.builder.loop(first, self.node(old.count), one_round)
        self._values.update(zip(pick(old.results, kept), results, strict=True))

    def _operator(self, old: ir.Operator, shape: Nodes, taken: Node) -> Nodes:
        builder = self.builder

        def guarded(new: Block, block: Block, neutral: Nodes = ()) -> Block:
            run = partial(self.inline, block, new.params)
            return builder.fill(new, lambda _: self._masked(taken, run, block.results, neutral))

        body = builder.block_over(shape)
        if isinstance(old, ir.Split):
            return builder.split(ir.Split(shape, guarded(body, old.body), old.origins, old.digits))
        fold = self.fold(old.fold)
        if isinstance(old, ir.Scatter):
            arrays, body = self.nodes(old.arrays), guarded(body, old.body)
            return builder.scatter(ir.Scatter(arrays, old.targets, shape, body, fold, old.origins))
        body = guarded(body, old.body, fold.neutral if fold else ())
        post = old.post and guarded(builder.block_taking([x.type for x in body.results]), old.post)
        return builder.sweep(ir.Sweep(shape, body, fold, post, old.origins))

    def _masked(
        self, taken: Node, run: Callable[[], Nodes], like: Sequence[Node], neutral: Nodes = ()
    ) -> Nodes:
        """What `run` gives, or else `neutral` and then zeros."""
        zeros = [self.builder.constant(value.type, 0) for value in like[len(neutral) :]]
        return self.builder.branch(taken, run, lambda: [*neutral, *zeros])
