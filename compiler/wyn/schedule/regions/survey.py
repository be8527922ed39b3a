"""Finds the statements that workgroups could run without help from the plan."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Final

from wyn.egraph import ir
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.walk import (
    arrays_used,
    has_own_effect,
    is_blank,
    is_ordered,
    is_small,
    is_traced,
    may_spin,
    nested,
    plan_called,
    storage_of,
    types_in,
)
from wyn.prims.scalars import F64
from wyn.schedule.buffer_map import BufferMap
from wyn.schedule.levels import Levels
from wyn.schedule.nests.nest import Nest
from wyn.support.records import dataclass

_FEW_ROUNDS: Final = 64
"""A loop with no more needs no second launch, so its kernel can take in its neighbours."""
_MOST_NEIGHBOURS: Final = 4
_THREAD_BYTES: Final = 512


@dataclass(frozen=True, slots=True)
class Region:
    statements: list[ir.Statement]
    steps: list[ir.Statement]
    """Those statements, and what is in their loops and branches, down to the operators."""
    rows: Nodes
    """The leading dimensions of all its operators. Each index into them gets a workgroup."""
    escaping: list[Node]
    """The arrays that are used after it, and all those of a lone loop."""

    @property
    def lone_loop(self) -> ir.Loop | None:
        """Its rounds can be spread over several launches."""
        first, *others = self.statements
        return first if isinstance(first, ir.Loop) and not others else None

    @property
    def operators(self) -> list[ir.Operator]:
        return [step for step in self.steps if isinstance(step, ir.Operator)]

    @property
    def arrays(self) -> list[Node]:
        """Those that it makes."""
        return [x for s in self.steps for x in (*_state(s), *s.results) if x.shape]

    @property
    def consumed(self) -> list[Node]:
        """The arrays from outside whose storage it takes over."""
        own = set(self.arrays)
        roots = (storage_of(x) for s in self.statements for x in s.results if x.shape)
        return list(dict.fromkeys(x for x in roots if x not in own))


def is_shared_out(statement: ir.Statement) -> bool:
    """Whether it is an operator whose elements a workgroup's threads can take in any order."""
    is_scatter = isinstance(statement, ir.Scatter) and bool(statement.shape) and not statement.fold
    return is_scatter or isinstance(statement, ir.Sweep)


def _state(statement: ir.Statement) -> Nodes:
    return statement.state if isinstance(statement, ir.Loop) else ()


def find_region(
    buffer_map: BufferMap, levels: Levels, block: Block, rest: Sequence[ir.Statement]
) -> Region | None:
    """One that starts `rest`, the remainder of the block."""
    finder = _Finder(buffer_map, levels, block, list(rest))
    loops = [s for s in finder.rest[:_MOST_NEIGHBOURS] if finder.is_innermost(s)]
    if not loops or not isinstance(loop := loops[0], ir.Loop):
        return None
    rows, start = finder.rows_of(loop), finder.rest.index(loop)
    end = start + 1
    if rows and _is_brief(loop):
        while end < len(finder.rest) and finder.joins(end, rows):
            end += 1
    is_whole = not start or (rows and _is_brief(loop) and all(map(_is_plain, finder.rest[:start])))
    found = (finder.region(length, rows) for length in range(end, start, -1) if is_whole)
    return next(filter(None, found), None)


def whole_region(
    buffer_map: BufferMap, levels: Levels, block: Block, statements: list[ir.Statement]
) -> Region | None:
    return _Finder(buffer_map, levels, block, statements).region(len(statements), ())


def _is_brief(loop: ir.Loop) -> bool:
    return bool(loop.count and loop.count.high <= _FEW_ROUNDS)


def _is_plain(statement: ir.Statement) -> bool:
    """Whether it is an operator that would get no tiles."""
    inside = nested(s for block in statement.blocks for s in block.statements)
    return is_shared_out(statement) and not any(
        isinstance(s, ir.Loop) or (isinstance(s, ir.Operator) and not is_small(s.shape))
        for s in inside
    )


class _Finder:
    def __init__(
        self, buffer_map: BufferMap, levels: Levels, block: Block, rest: list[ir.Statement]
    ) -> None:
        self._buffer_map, self._levels, self._block, self.rest = buffer_map, levels, block, rest

    def _steps(self, statements: Iterable[ir.Statement]) -> Iterator[ir.Statement]:
        for statement in statements:
            if statement in self._buffer_map.live.statements:
                yield statement
                if isinstance(statement, ir.If | ir.Loop) and self._levels.is_planned(statement):
                    yield from self._steps(s for x in statement.blocks for s in x.statements)

    def is_innermost(self, statement: ir.Statement) -> bool:
        """Only such a loop gets a second version, so that code at most doubles."""
        planned = [s for s in self._steps([statement]) if self._levels.is_planned(s)]
        return [s for s in planned if isinstance(s, ir.Loop)] == [statement]

    def rows_of(self, loop: ir.Loop) -> Nodes:
        """As many dimensions as leave the threads of a workgroup something to share."""
        steps = list(self._steps([loop]))
        shapes = [s.shape for s in steps if isinstance(s, ir.Operator)]
        longest = max(shapes, key=len, default=())
        for rank in reversed(range(1, len(longest))):
            region = Region([loop], steps, longest[:rank], [])
            if not all(is_small(shape[rank:]) for shape in shapes) and self._keeps_apart(region):
                return region.rows
        return ()

    def joins(self, position: int, rows: Nodes) -> bool:
        """Whether a statement goes on with the rows of those before it."""
        statement, made = self.rest[position], {x for s in self.rest[:position] for x in s.results}
        is_loop = isinstance(statement, ir.Loop) and _is_brief(statement)
        return (
            position < 2 * _MOST_NEIGHBOURS
            and (_is_plain(statement) or (is_loop and self.is_innermost(statement)))
            and (is_blank(statement) or not made.isdisjoint(arrays_used(statement)))
        )

    def region(self, length: int, rows: Nodes) -> Region | None:
        if is_blank((statements := self.rest[:length])[-1]):
            return None
        later = {*self._block.results, *(x for s in self.rest[length:] for x in arrays_used(s))}
        if length == 1 and isinstance(statements[0], ir.Loop):
            later.update(statements[0].results)  # It may go on in another launch.
        escaping = [x for s in statements for x in s.results if x.shape and x in later]
        region = Region(statements, list(self._steps(statements)), rows, escaping)
        is_legal = all(map(self._can_run, region.steps)) and self._is_light(region)
        is_legal = is_legal and self._always_ends(region)
        return region if is_legal and (not rows or self._keeps_apart(region)) else None

    def _can_run(self, step: ir.Statement) -> bool:
        if isinstance(step, ir.Loop) and self._levels.is_planned(step):
            return not (step.reshapes or step.head.statements)
        if isinstance(step, ir.If) and self._levels.is_planned(step):
            return True
        is_ragged = any(size in step.results for result in step.results for size in result.shape)
        return not (is_ordered(step) or is_traced(step) or is_ragged or plan_called(step)) and (
            is_shared_out(step) or not self._levels.is_planned(step)
        )

    def _always_ends(self, region: Region) -> bool:
        """A failed check ends the `while`s of other threads only from the next kernel on."""
        inside = list(nested(region.statements))
        spins = any(may_spin(s) and s is not region.lone_loop for s in inside)
        return not (spins and any(map(has_own_effect, inside)))

    def _is_light(self, region: Region) -> bool:
        """Whether its sizes have bounds, its threads need no scratch, and its code is short."""
        buffer_map = self._buffer_map
        leaves = [s for s in region.steps if is_shared_out(s) or not self._levels.is_planned(s)]
        own = [buffer_map.bytes_of(array) for array, _ in buffer_map.thread_arrays(leaves)]
        spaces = (Nest.of(s) if isinstance(s, ir.Sweep) else s for s in region.operators)
        shapes = [*(x.shape for x in spaces), *(array.shape for array in region.arrays)]
        blocks = [block for statement in region.statements for block in statement.blocks]
        return (
            sum(size if isinstance(size, int) else _THREAD_BYTES + 1 for size in own)
            <= _THREAD_BYTES
            and all(buffer_map.host.bounds.capacity(shape) is not None for shape in shapes)
            and not (buffer_map.profile.emulates(F64) and F64 in types_in(blocks))
        )

    def _keeps_apart(self, region: Region) -> bool:
        """Whether no row touches what another writes, even in an allocation that is used again."""
        rows, allocation = region.rows, self._buffer_map.allocations.of
        homes = {allocation[x]: (x.shape, x.by_columns) for x in region.escaping if x in allocation}
        given = {x for s in region.steps for x in arrays_used(s) if allocation.get(x) in homes}
        own = {*region.arrays, *region.consumed}
        outside = given - set(region.arrays)
        return (
            all(self._buffer_map.host.expression(size) is not None for size in rows)
            and all((x.shape, x.by_columns) == homes[allocation[x]] for x in outside)
            and all(x.shape[: len(rows)] == rows for x in own)
            and all(self._stays_in_row(step, rows, own | outside) for step in region.steps)
        )

    def _stays_in_row(self, step: ir.Statement, rows: Nodes, arrays: set[Node]) -> bool:
        rank = len(rows)
        if isinstance(step, ir.If | ir.Loop) and self._levels.is_planned(step):
            return True
        if not (isinstance(step, ir.Sweep | ir.Scatter) and is_shared_out(step)):
            return arrays.isdisjoint([*arrays_used(step), *step.results])
        if step.shape[:rank] != rows or len(step.shape) < rank + bool(step.fold):
            return False
        post = step.post if isinstance(step, ir.Sweep) else None
        passed = dict(zip(post.params, step.body.results, strict=True)) if post else {}
        inside = list(nested(s for block in step.blocks for s in block.statements))
        reads = [s for s in inside if isinstance(s, ir.Read) and s.array in arrays]
        accesses = [read.indices for read in reads]
        if isinstance(step, ir.Scatter):
            accesses += [write.indices for write in step.writes(step.body.results)]
        taken = [x for s in inside if s not in reads for x in s.args]
        taken += [x for s in (step, *inside) for block in s.blocks for x in block.results]
        return arrays.isdisjoint(taken) and all(
            tuple([passed.get(x, x) for x in at[:rank]]) == step.body.params[:rank]
            for at in accesses
        )
