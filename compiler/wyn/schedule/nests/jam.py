"""Unroll-and-jam: one loop runs the inner loop of several elements of a nest, which share its work.

Loops that are perfectly nested count as one, so a convolution has one long loop. If what a round
reads is shared along the nest's rows or columns, it is an *operand*: computed once for a block of
elements and staged, together with any arithmetic and checks that are shared likewise.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import field
from typing import Final, TypeAlias

from wyn.egraph import ir
from wyn.egraph.access import Accesses, Indices, Stride, crossed, reads_in
from wyn.egraph.fusion.regularity import is_repeatable
from wyn.egraph.ir import Node, Nodes
from wyn.egraph.walk import (
    count_of,
    has_own_effect,
    is_lending,
    is_ordered,
    lane_operators,
    nested,
    operands,
    reachable,
    size_and_cost,
    slice_of,
)
from wyn.prims.scalars import I32
from wyn.schedule.nests.nest import Nest
from wyn.schedule.thread import Thread
from wyn.support.records import dataclass

Counted: TypeAlias = ir.Sweep | ir.Loop
Axes: TypeAlias = tuple[int, ...]

_LEAST_ROUNDS: Final = 5
_MOST_OPERAND_VALUES: Final = 9
_WORTH_STAGING: Final = 6
"""The cost from which a value is staged though it reads nothing."""


@dataclass(eq=False)
class Operand:
    """What a round needs that depends on only one side of a block, its rows or its columns."""

    values: list[Node] = field(default_factory=list)
    statements: list[ir.Statement] = field(default_factory=list)
    runs_along_loop: bool = False
    """Whether neighbours in memory belong to neighbouring rounds, rather than elements."""

    @property
    def is_empty(self) -> bool:
        return not (self.values or self.statements)


class Jam:
    def __init__(self, nest: Nest, loops: list[Counted], rows: Axes, columns: Axes) -> None:
        """Without `columns` nothing is staged."""
        self.nest, self.loops, self.rows, self.columns = nest, loops, rows, columns
        first, last = loops[0], loops[-1]
        self.fold: Final = first.fold if isinstance(first, ir.Sweep) else None
        self.counts: Final = tuple([count_of(loop) for loop in loops])
        self.counters: Final = tuple([loop.body.params[0] for loop in loops])
        self.accesses: Final = Accesses(nest.sweep.body)
        self.inside: Final = [s for loop in loops for s in loop.body.statements if s not in loops]
        self.operands: Final = Operand(), Operand()
        self._state = last.state if isinstance(last, ir.Loop) else ()
        own = nest.innermost.body.statements
        self._before = [*nest.prologue, *own[: own.index(first)]]
        roots = list(last.body.results)
        if operator := self.fold and self.fold.operator:
            roots += [*operator.results, *operands(operator.statements)]
        unshared = self._find_operands(roots)
        changing = {*self.counters, *self._state}
        self.each_round: Final = [s for s in unshared if self.accesses.of(s) & changing]
        self._invariant = [s for s in unshared if s not in self.each_round]
        staged = [value for operand in self.operands for value in operand.values]
        needed = [*first.args, *roots, *operands(unshared)]
        self._prologue = slice_of(self._before, needed, staged) + self._invariant
        self.code: Final = 1 + len(list(nested(self.each_round))) + _work(roots, unshared, staged)
        """For one round of one element."""

    def _find_operands(self, roots: list[Node]) -> list[ir.Statement]:
        """Walks back from the round's results. Gives the statements that are in no operand."""
        effects = [s for s in self.inside if any(map(has_own_effect, nested([s])))]
        sides = {s: self._side_of(s) for s in effects}
        unshared = {s for s in effects if not sides[s]}
        seen, stack = set(), [*roots, *operands(s for s in effects if s in unshared)]
        while stack:
            node = stack.pop()
            if node in seen or node.block.depth < self.loops[0].body.depth:
                continue
            seen.add(node)
            side = self._side_of(node)
            if side and self._repays_staging(node):
                side.values.append(node)
            elif node.source in self.inside and node.source not in unshared:
                unshared.add(node.source)
                stack += operands([node.source])
            else:
                stack += node.args
        for operand in self.operands:
            checks = [s for s in effects if sides[s] is operand]
            needed = [*operand.values, *operands(checks)]
            chosen = {*slice_of(self._before + self.inside, needed), *checks}
            operand.statements = [s for s in self._before + self.inside if s in chosen]
            moving = [r for r in reads_in(chosen) if self.accesses.of(r) & {*self.counters}]
            strides = [self.accesses.stride(r, self.counters[-1]) for r in moving]
            across = [self.nest.indices[side[-1]] for side in (self.rows, self.columns) if side]
            units = [self.accesses.stride(r, x) for r in moving for x in across]
            operand.runs_along_loop = Stride.ONE in strides and Stride.ONE not in units
        return [s for s in self.inside if s in unshared]

    def _repays_staging(self, value: Node) -> bool:
        moving = [x for x in reachable([value]) if self.accesses.indices(x) & {*self.counters}]
        work = sum(node.prim.cost for node in moving if node.prim)
        return work >= _WORTH_STAGING or any(node.source in self.inside for node in moving)

    def _side_of(self, item: Node | ir.Statement) -> Operand | None:
        indices = self.accesses.indices(item) if isinstance(item, Node) else self.accesses.of(item)
        everything = {*self.nest.indices, *self.counters}
        for operand, across in zip(self.operands, (self.columns, self.rows), strict=True):
            allowed = everything - {self.nest.indices[axis] for axis in across}
            if across and indices <= allowed and not indices.isdisjoint(self.counters):
                return operand
        return None

    @property
    def reads(self) -> list[ir.Read]:
        """Those that move with the loop."""
        return [r for r in reads_in(self.inside) if self.accesses.of(r) & {*self.counters}]

    @property
    def opens_cheaply(self) -> bool:
        """Whether what comes before the loop may be repeated for each piece of it."""
        return is_repeatable([s for s in self._prologue if s not in self._invariant])

    @property
    def multiplies_halves(self) -> bool:
        """Whether it only sums the products of two `f16` operands, in `f32` and from zero."""
        values = [value for operand in self.operands for value in operand.values]
        if not self.fold or lane_operators(self.fold) != ["add"] or self.each_round:
            return False
        (term,) = self.loops[-1].body.results
        factors = term.operands("mul") or term.operands("half_mul")
        return (
            self.fold.neutral[0].value == 0
            and all(len(operand.values) == 1 for operand in self.operands)
            and {*factors} == {*values}
            and all(value.operands("unpack_half") for value in values)
        )

    def can_stage(self) -> bool:
        return any(x.values and x.statements for x in self.operands) and all(
            len(operand.values) <= _MOST_OPERAND_VALUES
            and is_repeatable([s for s in operand.statements if s in self._before])
            for operand in self.operands
        )

    def rounds(self, thread: Thread) -> Node:
        builder = thread.builder
        return builder.product(builder.op("max", n, 0) for n in thread.nodes(self.counts))

    def produce(self, thread: Thread, operand: Operand, at: Nodes, counters: Nodes) -> Nodes:
        """An operand's values for one round. Its other side in `at` does not matter."""
        inner = thread.scope(self.nest.sweep.body.depth)
        inner.bind(self.nest.indices + self.counters, at + counters)
        inner.statements(operand.statements)
        return inner.nodes(operand.values)

    def open(self, thread: Thread, at: Nodes) -> Thread:
        """One element, up to its loop. The loop must have a round."""
        lane = thread.scope(self.nest.sweep.body.depth)
        lane.bind(self.nest.indices, at)
        lane.statements(self._prologue)
        return lane

    def initial(self, lane: Thread) -> Nodes:
        first = self.loops[0]
        return lane.nodes(first.initial if isinstance(first, ir.Loop) else first.args[1:])

    def step(self, lane: Thread, state: Nodes, counters: Nodes, staged: Nodes = ()) -> Nodes:
        """`staged` has the values of both operands."""
        hoisted = [result for statement in self._invariant for result in statement.results]
        inner = lane.scope(self.loops[0].blocks[0].depth)
        inner.bind(hoisted, lane.nodes(hoisted))
        inner.bind(self.counters, counters)
        inner.bind([value for operand in self.operands for value in operand.values], staged)
        inner.bind(self._state, state[: len(self._state)])
        inner.statements(self.each_round)
        values = inner.nodes(self.loops[-1].body.results)
        return lane.combine(self.fold, state, values) if self.fold else values

    def after(self, thread: Thread, state: Nodes) -> Thread:
        """A thread that runs the nest's body without the loop, which has ended in this state."""
        return thread.knowing({self.loops[0]: state})

    def counters_at(self, thread: Thread, number: Node) -> Nodes:
        """In the round with this number."""
        return thread.builder.unravel(number, thread.nodes(self.counts))


def _work(roots: list[Node], statements: list[ir.Statement], staged: list[Node]) -> int:
    shared = set(reachable(staged))
    nodes = reachable([*roots, *operands(statements)])
    return sum(node.prim.cost for node in nodes if node.prim and node not in shared)


def main_loops(nest: Nest) -> list[Counted]:
    """The costliest loop with the same rounds at every index, and those perfectly nested in it."""
    sweep = nest.sweep
    inside = list(nested(s for block in sweep.blocks for s in block.statements))
    has_arrays = any(r.shape for s in inside for r in s.results) or any(map(is_lending, inside))
    if has_arrays or is_ordered(sweep) or any(value.shape for value in sweep.yielded):
        return []

    def counted(statements: Sequence[ir.Statement]) -> list[Counted]:
        loops: list[Counted] = [
            s
            for s in statements
            if (isinstance(s, ir.Loop) and s.count and s.results)
            or (isinstance(s, ir.Sweep) and s.fold and len(s.shape) == 1)
        ]
        return [x for x in loops if count_of(x).type is I32 and count_of(x).block.depth < depth]

    depth = sweep.body.depth
    candidates = counted(nest.innermost.body.statements)
    loops = sorted(candidates, key=lambda loop: size_and_cost(loop.body)[1])[-1:]
    while loops and (last := counted(loops[-1].body.statements[-1:])):
        if not _continues(loops[-1], last[0]):
            break
        loops += last
    return loops if sum(count_of(loop).high for loop in loops) >= _LEAST_ROUNDS else []


def _continues(outer: Counted, inner: Counted) -> bool:
    """Whether the inner loop's rounds may as well be the outer's."""
    if outer.body.results != inner.results:
        return False
    if isinstance(outer, ir.Loop) and isinstance(inner, ir.Loop):
        others = [s for s in outer.body.statements if s is not inner] + inner.body.statements
        used = reachable([*operands(others), *inner.body.results])
        return inner.initial == outer.state and set(outer.state).isdisjoint(used)
    if isinstance(outer, ir.Sweep) and isinstance(inner, ir.Sweep) and outer.fold and inner.fold:
        names = lane_operators(outer.fold)
        is_alike = names == lane_operators(inner.fold) and outer.fold.neutral == inner.fold.neutral
        return is_alike and all(names)
    return False


def leaner(jam: Jam) -> Jam | None:
    """With the first axis of a side left to the grid, if operands then take over more of a round:
    `x[n, j] - mean[k, j]` is one for each `k`."""
    options = [(jam.rows[1:], jam.columns), (jam.rows, jam.columns[1:])]
    others = [Jam(jam.nest, jam.loops, *sides) for sides in options if all(sides)]
    best = min((x for x in others if x.can_stage()), key=lambda x: x.code, default=jam)
    return best if best.code < jam.code and best.opens_cheaply else None


def contraction(nest: Nest, loops: list[Counted]) -> Jam | None:
    """With the rows and columns along which the loop's reads are shared, if there are such."""
    plain = Jam(nest, loops, (), ())
    axes = nest.indices
    unused = plain.accesses.unused(plain.reads, axes)
    if not unused or not all(unused):
        return None  # A read that nothing shares bounds the speed anyway.
    pairs = list(crossed(unused)) or list(crossed(plain.accesses.sharing(loops, axes)))
    choices = [max(pairs, key=lambda pair: len(pair[0] | pair[1]))] if pairs else []
    choices.append((frozenset(), frozenset.intersection(*unused)))
    return next(filter(None, (_along(nest, loops, sides) for sides in choices)), None)


def _along(nest: Nest, loops: list[Counted], sides: tuple[Indices, Indices]) -> Jam | None:
    axes = nest.indices
    rows, columns = sorted(
        (tuple([n for n, x in enumerate(axes) if x in side]) for side in sides),
        key=lambda side: side[-1:],
    )
    if nest.fold and rows:  # A workgroup folds its columns, so any other axis there is a batch.
        columns = columns[-1:]
    jam = Jam(nest, loops, rows, columns)
    return jam if columns and jam.opens_cheaply and jam.can_stage() else None
