"""What a region would take of a workgroup's memory and time, as expressions for the plan."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial, reduce
from typing import Final, TypeAlias

from wyn.artifact.expression import Expression, apply, ceiling_quotient, plus, round_up, times
from wyn.egraph import ir
from wyn.egraph.access import gains_from_blocks
from wyn.egraph.ir import Node, Nodes
from wyn.egraph.walk import arrays_used, is_blank, is_lending, nested, storage_of
from wyn.schedule.allocations import Allocation
from wyn.schedule.buffer_map import BufferMap
from wyn.schedule.cpu.work import Work
from wyn.schedule.gpu.threads import bytes_of, workgroup_size
from wyn.schedule.levels import Levels
from wyn.schedule.nests.nest import Nest
from wyn.schedule.places import BANKS
from wyn.schedule.regions.survey import Region, is_shared_out

_WIDEST_SCALAR: Final = 8

_MOST_ALIGNMENT: Final = 32
"""Of a variable in workgroup memory, however small: PTX's."""

Home: TypeAlias = Allocation | Node
"""What lies in no allocation is known by its first array."""


def homes_of(buffer_map: BufferMap, arrays: Iterable[Node]) -> set[Home]:
    return {buffer_map.allocations.of.get(x) or storage_of(x) for x in arrays}


class Layout:
    """Each allocation that the region fills anew gets a slot in an arena, for one row. Arrays that
    are only updated, or only handed on, stay in their buffers."""

    def __init__(self, buffer_map: BufferMap, region: Region) -> None:
        profile, allocation = buffer_map.profile, buffer_map.allocations.of
        read = {x for step in region.steps for x in arrays_used(step) if not is_blank(x.source)}
        swaps = [
            pair
            for step in region.steps
            for block in step.blocks
            for pair in buffer_map.allocations.swaps.get(block, ())
        ]
        fresh = [x for x in region.arrays if x.source and storage_of(x) is x and x in allocation]
        unread = [x for x in region.escaping if x not in read]
        direct = {x for x in unread if x in fresh}
        for array in unread:
            if isinstance(array.source, ir.Scatter) and is_blank(array.source.arrays[0].source):
                direct |= {array, storage_of(array)}
        used = [allocation[x] for x in fresh if x not in direct] + [x for y in swaps for x in y]
        sizes: dict[Allocation, dict[Expression, None]] = {x: {} for x in used}
        self.inside: Final = {
            x: allocation[x]
            for x in (*region.consumed, *region.arrays)
            if allocation.get(x) in sizes and x not in direct
        }
        scatters = [x for x in region.steps if isinstance(x, ir.Scatter)]
        widest = max((sum(x.arrays[n].type.bytes for n in x.targets) for x in scatters), default=1)
        # More threads would find no element, in an arena that also holds what they read.
        busy = max(profile.tuning.arena_bytes // (2 * widest), profile.tuning.coalesced)
        most = _most_threads(buffer_map, region)
        self.is_swizzled: Final = busy < most and not any(map(is_lending, nested(region.steps)))
        """As threads with many elements each would share banks."""
        unit = 4 * BANKS if self.is_swizzled else _WIDEST_SCALAR
        for array, home in self.inside.items():
            row = _capacity(buffer_map, array.shape[len(region.rows) :])
            sizes[home][round_up(times(row, array.type.bytes), unit)] = None
        for x, y in swaps * len(swaps):  # Slots that change places need the same room.
            sizes[x] = sizes[y] = sizes[x] | sizes[y]
        self.starts: Final[dict[Allocation, Expression]] = {}
        self.bytes: Expression = 0
        for home, own in sizes.items():
            self.starts[home] = self.bytes
            self.bytes = plus(self.bytes, reduce(partial(apply, "max"), own or [0]))
        self.updated: Final = [x for x in region.arrays if x in read and x not in self.inside]
        """What threads pass to each other in buffers."""
        written = homes_of(buffer_map, region.arrays)
        self.in_buffers: Final = written & homes_of(buffer_map, read - {*self.inside})
        """The buffers that it both reads and writes."""
        nests = [Nest.of(step) for step in region.steps if isinstance(step, ir.Sweep)]
        each = sum(bytes_of(nest.fold.neutral) for nest in nests if nest.fold)
        scalars = sum(not x.shape for step in region.steps for x in step.results)
        besides = _MOST_ALIGNMENT * (scalars + 2)
        self.threads: Final = workgroup_size(profile, 2 * each, besides, min(most, busy))
        left = profile.max_workgroup_bytes - each * self.threads - besides
        # What a row leaves lets other workgroups run beside it.
        share = 2 * widest * self.threads if busy < most else profile.tuning.arena_bytes
        self.room: Final = (min(left, share) if region.rows else left) & -_MOST_ALIGNMENT
        """How many bytes of workgroup memory are left for the arena."""


def _most_threads(buffer_map: BufferMap, region: Region) -> int:
    """Where a row's length is known, a thread takes two elements, and so seldom waits in turn."""
    tuning, rank = buffer_map.profile.tuning, len(region.rows)
    spaces = (Nest.of(s) if isinstance(s, ir.Sweep) else s for s in region.operators)
    lengths = [buffer_map.host.bounds.fixed_capacity(x.shape[rank:]) or 0 for x in spaces]
    wanted = max([tuning.workgroup, *(x // 2 for x in lengths)])
    return min(wanted, tuning.lone_workgroup) if rank else tuning.lone_workgroup


class Costs:
    """In additions, of which all the threads of a workgroup do one at a time."""

    def __init__(
        self,
        buffer_map: BufferMap,
        levels: Levels,
        region: Region,
        threads: int,
        named: Callable[[str, Expression], Expression],
    ) -> None:
        self._named = named
        self._buffer_map, self._levels, self._threads = buffer_map, levels, threads
        self._rank, self._tuning = len(region.rows), buffer_map.profile.tuning
        self._rows = _capacity(buffer_map, region.rows)
        self.is_bounded = True
        lone = region.lone_loop
        span, spread = self._of(lone.body.statements if lone else region.statements)
        self.span: Final = named("span", span)
        """For one row; of a lone loop, for one round."""
        resident = max(self._tuning.filling_threads // threads, 1)
        # Small workgroups that are few do not have to take turns.
        own = times(self.span, apply("max", self._rows, resident // (2 if region.rows else 1)))
        self.gains: Final = apply("le", own, times(spread, resident))

    def _of(self, statements: Iterable[ir.Statement]) -> tuple[Expression, Expression]:
        """In one kernel, and in a kernel for each operator."""
        live = self._buffer_map.live.statements
        costs = [self._statement(s) for s in statements if s in live]
        return _total(own for own, _ in costs), _total(spread for _, spread in costs)

    def _statement(self, statement: ir.Statement) -> tuple[Expression, Expression]:
        tuning, bounds = self._tuning, self._buffer_map.host.bounds
        if isinstance(statement, ir.If | ir.Loop) and self._levels.is_planned(statement):
            count = statement.count if isinstance(statement, ir.Loop) else None
            rounds = _capacity(self._buffer_map, (count,)) if count else 1
            own, spread = self._of(s for block in statement.blocks for s in block.statements)
            return times(rounds, own), times(rounds, spread)
        work = Work([statement], bounds)
        if is_blank(statement):
            return 0, 0
        self.is_bounded &= work.is_bounded
        if not (
            isinstance(statement, ir.Operator) and is_shared_out(statement) and work.is_bounded
        ):
            return work.total, work.total
        nest = Nest.of(statement) if isinstance(statement, ir.Sweep) else None
        elements = _capacity(self._buffer_map, (nest or statement).shape[self._rank :])
        total = self._named("work", work.total)
        each = apply("div", total, apply("max", times(self._rows, elements), 1))
        waits = tuning.barrier + tuning.fold_barriers * bool(nest and nest.fold)
        own = plus(times(ceiling_quotient(elements, self._threads), each), waits)
        # Alone it would wait for its memory half of the time, unless it had tiles.
        has_tiles = nest and gains_from_blocks(nest.sweep)
        rate = tuning.filling_threads * 4 if has_tiles else tuning.filling_threads // 2
        return own, plus(apply("max", apply("div", total, rate), each), tuning.launch)


def _total(terms: Iterable[Expression]) -> Expression:
    return reduce(plus, sorted([0, *terms], key=lambda term: not isinstance(term, int)))


def _capacity(buffer_map: BufferMap, shape: Nodes | list[Node]) -> Expression:
    capacity = buffer_map.host.bounds.capacity(tuple(shape))
    assert capacity is not None, "only bounded statements make a region"
    return apply("max", capacity, 0) if any(size.low < 0 for size in shape) else capacity
