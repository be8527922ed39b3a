"""Gives each array between an entry's outermost operators a home.

A home whose array is dead is used again, for one of a like size. A sweep may take the home of an
array that it reads for the last time, if it reads only at the index that it writes. The arrays that
a round or a branch yields get to the homes of its results by swaps.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import field

from wyn.artifact.expression import Expression, variables_of
from wyn.egraph import ir
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.walk import arrays_used, may_go_wrong, nested, operands
from wyn.prims.scalars import Scalar
from wyn.records import dataclass
from wyn.schedule.levels import Levels
from wyn.schedule.ownership import last_uses, storage_of


@dataclass(eq=False)
class Home:
    name: str
    element: Scalar
    rank: int
    capacities: list[Expression]
    """Of its arrays. With none it is sized anew for each, rather than when the call starts."""

    @property
    def is_static(self) -> bool:
        return bool(self.capacities)


@dataclass
class Homes:
    of: dict[Node, Home] = field(default_factory=dict)
    """Inputs and tables have none, nor have results that go straight into an interleaved output."""
    swaps: dict[Block, list[tuple[Home, Home]]] = field(default_factory=dict)
    """What to do at the end of a block."""


def find_homes(body: Block, levels: Levels, homeless: set[Node], given: Nodes) -> Homes:
    """`given` are the parameters whose storage the entry may keep."""
    finder = _Finder(levels, homeless, _sizes_agree(body, levels), may_grow=not given)
    for array in given:
        finder.move_in(array)
    finder.block(body, set(given))
    homes = finder.homes
    tenants = Counter(homes.of.values())
    for array in given:
        if tenants[homes.of[array]] == 1 and array not in body.results and not homes.swaps:
            del homes.of[array]  # It is only read.
    _equalise([pair for swaps in homes.swaps.values() for pair in swaps])
    return homes


def _equalise(swaps: list[tuple[Home, Home]]) -> None:
    """Homes that exchange their storage need the same room."""
    while uneven := [(x, y) for x, y in swaps if set(x.capacities) != set(y.capacities)]:
        for x, y in uneven:
            x.capacities = y.capacities = list(dict.fromkeys(x.capacities + y.capacities))


def _sizes_agree(block: Block, levels: Levels) -> bool:
    """Whether swaps only ever exchange storage of one size."""

    def is_filtered(first: Node, later: Node) -> bool:
        """Such a state keeps the room that it started with, as only the device knows its length."""
        room = levels.capacity(first)
        is_kept = isinstance(later.shape[0].source, ir.Split)
        return is_kept and room is not None and room == levels.capacity(later)

    for statement in filter(levels.is_planned, block.statements):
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
        self, levels: Levels, homeless: set[Node], may_be_static: bool, *, may_grow: bool
    ) -> None:
        self._may_grow = may_grow
        self._levels, self._homeless, self._may_be_static = levels, homeless, may_be_static
        self.homes = Homes()
        self._static: list[Home] = []
        self._tenants: dict[Home, Node] = {}

    def block(self, block: Block, given: set[Node], *, releases: bool = True) -> None:
        owned, last = set(given), last_uses(block)
        self._release({array for array in given if array not in last})
        for position, statement in enumerate(block.statements):
            dying = {a for a in arrays_used(statement) if a in owned and last[a] == position}
            self._statement(statement, dying if releases else set())
            owned.update(statement.results)
            if releases:
                self._release(dying | {r for r in statement.results if r not in last})

    def _statement(self, statement: ir.Statement, dying: set[Node]) -> None:
        if isinstance(statement, ir.If) and self._levels.is_planned(statement):
            self._branch(statement, dying)
        elif isinstance(statement, ir.Loop) and self._levels.is_planned(statement):
            self._loop(statement)
        else:
            for array in statement.results:
                if array.shape and array not in self._homeless:
                    inherited = self.homes.of.get(storage_of(array))
                    if isinstance(statement, ir.Scatter | ir.Loop):
                        inherited = self.homes.of[statement.args[statement.results.index(array)]]
                    self._settle(array, inherited or self._vacancy(array, dying))

    def _branch(self, branch: ir.If, dying: set[Node]) -> None:
        before = dict(self._tenants)
        for side in branch.blocks:
            self.block(side, dying)
            self._tenants = dict(before)
        self._move(branch.otherwise, branch.then.results)
        self._inherit(branch.results, branch.then.results)

    def _loop(self, loop: ir.Loop) -> None:
        before = dict(self._tenants)
        self._inherit(loop.state, loop.initial)
        self.block(loop.head, set(), releases=False)
        self.block(loop.body, set(loop.state))
        self._move(loop.body, loop.state)
        self._tenants = before
        self._inherit(loop.results, loop.state)

    def _inherit(self, heirs: Nodes, arrays: Nodes) -> None:
        for heir, array in zip(heirs, arrays, strict=True):
            if heir.shape:
                self._settle(heir, self.homes.of[array])

    def _move(self, block: Block, goals: Nodes) -> None:
        home = self.homes.of
        places = [home[array] for array in block.results if array.shape]
        swaps = self.homes.swaps[block] = []
        for index, goal in enumerate([home[array] for array in goals if array.shape]):
            if (place := places[index]) is not goal:
                swaps.append((goal, place))
                places = [goal if p is place else place if p is goal else p for p in places]

    def _vacancy(self, array: Node, dying: set[Node]) -> Home:
        capacity = self._levels.capacity(array)
        for home in self._static:
            tenant = self._tenants.get(home)
            is_free = not tenant or (tenant in dying and _may_replace(array, tenant))
            if is_free and capacity is not None and self._suits(home, array, capacity):
                home.capacities = list(dict.fromkeys([*home.capacities, capacity]))
                return home
        return self._new_home(array)

    def _suits(self, home: Home, array: Node, capacity: Expression) -> bool:
        """Sizes are alike if they grow with the same variables. A small result would otherwise hold
        on to a large buffer."""
        if home.element is not array.type or capacity in home.capacities:
            return home.element is array.type
        own, other = (set(variables_of(x)) for x in (capacity, home.capacities[0]))
        if isinstance(capacity, int) and isinstance(first := home.capacities[0], int):
            return self._may_grow and first // 2 <= capacity <= 2 * first
        return self._may_grow and own == other and home.rank == len(array.shape)

    def _new_home(self, array: Node) -> Home:
        capacity = self._levels.capacity(array) if self._may_be_static else None
        capacities = [] if capacity is None else [capacity]
        home = Home(array.name or "scratch", array.type, len(array.shape), capacities)
        if home.is_static:
            self._static.append(home)
        return home

    def move_in(self, array: Node) -> None:
        self._settle(array, self._new_home(array))

    def _settle(self, array: Node, home: Home) -> None:
        self.homes.of[array], self._tenants[home] = home, array

    def _release(self, arrays: set[Node]) -> None:
        for array in arrays:
            home = self.homes.of.get(array)
            if home and self._tenants.get(home) is array:
                del self._tenants[home]


def _may_replace(new: Node, old: Node) -> bool:
    """Whether what makes `new` reads `old` only at the index that it is about to write."""
    sweep = new.source
    if not isinstance(sweep, ir.Sweep) or any(value.shape for value in sweep.yielded):
        return False
    # Spare threads repeat the loops of an element that is another's, and may find it overwritten.
    inside = list(nested(sweep.body.statements))
    if any(isinstance(s, ir.Sweep | ir.Loop) for s in inside) and any(map(may_go_wrong, inside)):
        return False
    aligned = sum(
        isinstance(read, ir.Read) and read.array is old and read.indices == sweep.body.params
        for read in nested(sweep.body.statements)
    )
    return new.shape == old.shape == sweep.shape and aligned == list(operands([sweep])).count(old)
