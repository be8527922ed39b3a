"""Gives each array between an entry's outermost operators an allocation.

An allocation whose array is dead is used again, for one of a like size. A sweep may take the
allocation of an array that it reads for the last time, if it reads only at the index that it
writes. The arrays that a round, a branch or a sub-plan yields get to the allocations of its results
by swaps.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import field

from wyn.artifact.expression import Expression, evaluate, variables_of
from wyn.egraph import ir
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.walk import (
    arrays_used,
    label,
    nested,
    plan_called,
    planned_bodies,
    storage_of,
)
from wyn.prims.scalars import Scalar
from wyn.schedule.levels import Levels
from wyn.schedule.ownership import last_uses, may_replace
from wyn.support.records import dataclass

_SPARE_ELEMENTS = 1 << 20
"""So many are set aside for an array that may never be made."""


@dataclass(eq=False)
class Allocation:
    name: str
    element: Scalar
    rank: int
    capacities: list[Expression]
    """Of its arrays. With none it is sized anew for each, rather than when the call starts."""

    @property
    def is_static(self) -> bool:
        return bool(self.capacities)


@dataclass
class Allocations:
    of: dict[Node, Allocation] = field(default_factory=dict)
    """Inputs and tables have none, nor have results that go straight into an interleaved output."""
    swaps: dict[Block, list[tuple[Allocation, Allocation]]] = field(default_factory=dict)
    """What to do at the end of a block."""


def find_allocations(
    body: Block, levels: Levels, unallocated: set[Node], given: Nodes
) -> Allocations:
    """`given` are the parameters whose storage the entry may keep."""
    bodies = planned_bodies(body)
    is_static = all(_sizes_agree(x, levels) and not _may_waste(x, levels) for x in bodies)
    finder = _Finder(levels, unallocated, is_static, may_grow=not given)
    for array in given:
        finder.move_in(array)
    finder.block(body, set(given))
    for called in bodies[1:]:
        finder.subplan(called)
    allocations = finder.allocations
    values = Counter(allocations.of.values())
    for array in given:
        if (
            values[allocations.of[array]] == 1
            and array not in body.results
            and not allocations.swaps
        ):
            del allocations.of[array]  # It is only read.
    returned = [
        (allocations.of[own], allocations.of[theirs])
        for call in nested(s for x in bodies for s in x.statements)
        for own, theirs in _returned(call)
    ]
    _equalise([pair for swaps in allocations.swaps.values() for pair in swaps] + returned)
    return allocations


def _returned(call: ir.Statement) -> list[tuple[Node, Node]]:
    """Each array that a sub-plan gives, as the caller and as it has it."""
    function = plan_called(call)
    pairs = zip(call.results, function.body.results, strict=True) if function else ()
    return [(own, theirs) for own, theirs in pairs if own.shape]


def _equalise(swaps: list[tuple[Allocation, Allocation]]) -> None:
    """Allocations that exchange their storage need the same room."""
    while uneven := [(x, y) for x, y in swaps if set(x.capacities) != set(y.capacities)]:
        for x, y in uneven:
            x.capacities = y.capacities = list(dict.fromkeys(x.capacities + y.capacities))


def _may_waste(body: Block, levels: Levels) -> bool:
    """Whether an array in a branch could be far larger than any that surely exists."""
    outside = [x for s in body.statements if not isinstance(s, ir.If) for x in s.results]
    sure = [levels.capacity(x) or 0 for x in (*body.params, *outside) if x.shape]
    names = {name for capacity in sure for name in variables_of(capacity)}

    def is_modest(array: Node) -> bool:
        """As far as some trials show. The branch may be there to keep sizes of 0 from it."""
        capacity = levels.capacity(array) or 0
        return names.issuperset(variables_of(capacity)) and all(
            evaluate(capacity, trial) <= sum(4 * evaluate(x, trial) for x in sure) + _SPARE_ELEMENTS
            for trial in (dict.fromkeys(names, size) for size in (0, 1, 2, 1 << 14))
        )

    branches = [s for s in nested(body.statements) if isinstance(s, ir.If) and levels.is_planned(s)]
    inside = [s for branch in branches for side in branch.blocks for s in side.statements]
    return not all(is_modest(x) for s in inside for x in s.results if x.shape)


def _sizes_agree(block: Block, levels: Levels) -> bool:
    """Whether swaps only ever exchange storage of one size."""

    def is_filtered(first: Node, later: Node) -> bool:
        """Such a state keeps the room that it started with, as only the device knows its length."""
        room = levels.capacity(first)
        is_kept = isinstance(later.shape[0].source, ir.Split)
        return is_kept and room is not None and room == levels.capacity(later)

    for statement in filter(levels.is_planned, block.statements):
        if any(levels.capacity(x) is None for pair in _returned(statement) for x in pair):
            return False
        if isinstance(statement, ir.If | ir.Loop):
            sources = (
                [statement.then.results, statement.otherwise.results]
                if isinstance(statement, ir.If)
                else [statement.initial, statement.body.results]
            )
            unlike = [(x, y) for x, y in zip(*sources, strict=True) if x.shape != y.shape]
            if not all(isinstance(statement, ir.Loop) and is_filtered(x, y) for x, y in unlike):
                return False
            if not all(_sizes_agree(inner, levels) for inner in statement.blocks):
                return False
    return True


class _Finder:
    def __init__(
        self, levels: Levels, unallocated: set[Node], may_be_static: bool, *, may_grow: bool
    ) -> None:
        self._may_grow = may_grow
        self._levels, self._unallocated, self._may_be_static = levels, unallocated, may_be_static
        self.allocations = Allocations()
        self._static: list[Allocation] = []
        self._values: dict[Allocation, Node] = {}

    def block(self, block: Block, given: set[Node], *, releases: bool = True) -> None:
        owned, last = set(given), last_uses(block)
        self._release({array for array in given if array not in last})
        for position, statement in enumerate(block.statements):
            dying = {a for a in arrays_used(statement) if a in owned and last[a] == position}
            self._statement(statement, dying if releases else set())
            owned.update(statement.results)
            if releases:
                self._release(dying | {r for r in statement.results if r not in last})

    def subplan(self, body: Block) -> None:
        """It shares no allocation with its callers. Those of its parameters are only names."""
        self._static = []
        for array in (x for x in body.params if x.shape):
            self.allocations.of[array] = Allocation(label(array), array.type, 0, [0])
        self.block(body, set())

    def _statement(self, statement: ir.Statement, dying: set[Node]) -> None:
        if isinstance(statement, ir.If) and self._levels.is_planned(statement):
            self._branch(statement, dying)
        elif isinstance(statement, ir.Loop) and self._levels.is_planned(statement):
            self._loop(statement)
        else:
            for array in statement.results:
                if array.shape and array not in self._unallocated:
                    inherited = self.allocations.of.get(storage_of(array))
                    if isinstance(statement, ir.Scatter | ir.Loop):
                        inherited = self.allocations.of[
                            statement.args[statement.results.index(array)]
                        ]
                    self._settle(array, inherited or self._vacancy(array, dying))

    def _branch(self, branch: ir.If, dying: set[Node]) -> None:
        before = dict(self._values)
        for side in branch.blocks:
            self.block(side, dying)
            self._values = dict(before)
        self._move(branch.otherwise, branch.then.results)
        self._inherit(branch.results, branch.then.results)

    def _loop(self, loop: ir.Loop) -> None:
        before = dict(self._values)
        self._inherit(loop.state, loop.initial)
        self.block(loop.head, set(), releases=False)
        self.block(loop.body, set(loop.state))
        self._move(loop.body, loop.state)
        self._values = before
        self._inherit(loop.results, loop.state)

    def _inherit(self, heirs: Nodes, arrays: Nodes) -> None:
        for heir, array in zip(heirs, arrays, strict=True):
            if heir.shape and heir not in self._unallocated:
                self._settle(heir, self.allocations.of[array])

    def _move(self, block: Block, goals: Nodes) -> None:
        allocation = self.allocations.of
        places = [allocation[array] for array in block.results if array in allocation]
        swaps = self.allocations.swaps[block] = []
        for index, goal in enumerate([allocation[array] for array in goals if array in allocation]):
            if (place := places[index]) is not goal:
                swaps.append((goal, place))
                places = [goal if p is place else place if p is goal else p for p in places]

    def _vacancy(self, array: Node, dying: set[Node]) -> Allocation:
        capacity = self._levels.capacity(array)
        for allocation in self._static:
            value = self._values.get(allocation)
            is_free = not value or (value in dying and may_replace(array, value))
            if is_free and capacity is not None and self._suits(allocation, array, capacity):
                allocation.capacities = list(dict.fromkeys([*allocation.capacities, capacity]))
                return allocation
        return self._new_allocation(array)

    def _suits(self, allocation: Allocation, array: Node, capacity: Expression) -> bool:
        """Sizes are alike if they grow with the same variables. A small result would otherwise hold
        on to a large buffer."""
        if allocation.element is not array.type or capacity in allocation.capacities:
            return allocation.element is array.type
        own, other = (set(variables_of(x)) for x in (capacity, allocation.capacities[0]))
        if isinstance(capacity, int) and isinstance(first := allocation.capacities[0], int):
            return self._may_grow and first // 2 <= capacity <= 2 * first
        return self._may_grow and own == other and allocation.rank == len(array.shape)

    def _new_allocation(self, array: Node) -> Allocation:
        capacity = self._levels.capacity(array) if self._may_be_static else None
        capacities = [] if capacity is None else [capacity]
        allocation = Allocation(label(array), array.type, len(array.shape), capacities)
        if allocation.is_static:
            self._static.append(allocation)
        return allocation

    def move_in(self, array: Node) -> None:
        self._settle(array, self._new_allocation(array))

    def _settle(self, array: Node, allocation: Allocation) -> None:
        self.allocations.of[array], self._values[allocation] = allocation, array

    def _release(self, arrays: set[Node]) -> None:
        for array in arrays:
            allocation = self.allocations.of.get(array)
            if allocation and self._values.get(allocation) is array:
                del self._values[allocation]
