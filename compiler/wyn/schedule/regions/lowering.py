"""The kernel of a region. All threads run its scalar code, and share out its operators.

Where the plan would swap two buffers, the kernel swaps the offsets of two slots in its arena.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from wyn.artifact.expression import apply
from wyn.egraph import ir
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.walk import is_blank, nested
from wyn.prims.machine import Memory
from wyn.prims.scalars import I32
from wyn.schedule.allocations import Allocation
from wyn.schedule.kernel import Kernel
from wyn.schedule.levels import Levels
from wyn.schedule.places import Place
from wyn.schedule.regions.needs import Layout
from wyn.schedule.regions.operators import Workgroup
from wyn.schedule.regions.survey import Region, is_shared_out
from wyn.schedule.regions.unrolling import UnrollingThread


def scalars_in(nodes: Iterable[Node]) -> Nodes:
    return tuple([node for node in nodes if not node.shape])


class RegionCode:
    def __init__(
        self, kernel: Kernel, levels: Levels, region: Region, layout: Layout, arena: Memory
    ) -> None:
        kernel.thread = UnrollingThread(kernel, kernel.buffer_map.live)
        self._kernel, self._builder, self._thread = kernel, kernel.builder, kernel.thread
        self._levels, self._region, self._layout, self._arena = levels, region, layout, arena
        self._is_swizzled = layout.is_swizzled and arena.space == "workgroup"
        self._swaps = kernel.buffer_map.allocations.swaps
        row = self._builder.unravel(
            kernel.builtin("workgroup_id"), kernel.thread.nodes(region.rows)
        )
        shared = [arena] * (arena.space == "storage")
        shared += [place.memory for place in map(kernel.allocation, layout.updated) if place]
        for memory in shared:
            memory.coherent = True
        slots = set(layout.starts) if arena.space == "storage" else set()
        self.workgroup = Workgroup(kernel, row, layout.in_buffers | slots)
        self._offsets = {
            slot: kernel.count(apply("div", start, slot.element.bytes))
            for slot, start in layout.starts.items()
        }

    def enter(self) -> None:
        moved = [array for array in self._region.consumed if array in self._layout.inside]
        sources = [self._thread.place(array) for array in moved]
        self._settle(moved)
        self._copy(sources, [self._thread.place(array) for array in moved])
        if moved:
            self.workgroup.wait()

    def leave(self) -> None:
        moved = [array for array in self._region.escaping if array in self._layout.inside]
        sources = [self._thread.place(array) for array in moved]
        if moved:
            self.workgroup.finish()
        for array in moved:
            del self._kernel.borrowed[array]
        homes = [self._kernel.allocation(array) for array in moved]
        pairs = zip(homes, sources, strict=True)
        self._copy(sources, [replace(home, shape=x.shape) for home, x in pairs if home])

    def _copy(self, sources: list[Place], targets: list[Place]) -> None:
        def move(shape: Nodes, at: Nodes) -> None:
            for source, target in zip(sources, targets, strict=True):
                if source.shape == shape:
                    target.store(at, source.load(at))

        for shape in dict.fromkeys(source.shape for source in sources):
            self.workgroup.each(shape, partial(move, shape))

    def _settle(self, arrays: Iterable[Node]) -> None:
        """Gives arrays the slots that their allocations have now."""
        rank = len(self._region.rows)
        for array in arrays:
            if slot := self._layout.inside.get(array):
                place = Place.dense(self._builder, self._arena, array.type, len(array.shape))
                strides = (self._builder.i32(0),) * rank + place.strides[rank:]
                place, start = replace(place, strides=strides), self._offsets[slot]
                if self._is_swizzled and array.type.bits == 32:
                    self._kernel.borrowed[array] = replace(place, swizzled_from=start)
                else:
                    self._kernel.borrowed[array] = replace(place, offset=start)

    def statements(self, statements: Iterable[ir.Statement]) -> None:
        for statement in statements:
            if statement not in self._kernel.buffer_map.live.statements:
                continue
            if isinstance(statement, ir.Loop) and self._levels.is_planned(statement):
                assert statement.count
                initial = self._thread.nodes(scalars_in(statement.initial))
                count = self._builder.op("max", self._thread.node(statement.count), 0)
                self.rounds(
                    statement, initial, self._builder.convert(count, I32), self._builder.i32(0)
                )
            elif isinstance(statement, ir.If) and self._levels.is_planned(statement):
                self._branch(statement)
            elif is_blank(statement):
                self._settle(statement.results)
            elif is_shared_out(statement) or any(result.shape for result in statement.results):
                self._settle(statement.results)
                self.workgroup.run(statement, is_shared_out=is_shared_out(statement))
            else:
                self.workgroup.begin(statement)
                self._thread.statement(statement)

    def _swapped(self, statement: ir.Statement) -> list[Allocation]:
        blocks = (block for inner in nested([statement]) for block in inner.blocks)
        return list(dict.fromkeys(x for b in blocks for y in self._swaps.get(b, ()) for x in y))

    def _run(self, block: Block, slots: Sequence[Allocation], offsets: Nodes) -> Nodes:
        """Gives the new offsets of the slots, and then the scalars that the block yields."""
        self._offsets.update(zip(slots, offsets, strict=True))
        self.statements(block.statements)
        self.workgroup.finish()
        for x, y in self._swaps.get(block, ()):
            self._offsets[x], self._offsets[y] = self._offsets[y], self._offsets[x]
        scalars = self._thread.nodes(scalars_in(block.results))
        return (*[self._offsets[slot] for slot in slots], *scalars)

    def _finish(self, statement: ir.Statement, slots: list[Allocation], values: Nodes) -> None:
        self._offsets.update(zip(slots, values, strict=False))
        self._thread.bind(scalars_in(statement.results), values[len(slots) :])
        self._settle(statement.results)

    def _branch(self, branch: ir.If) -> None:
        slots = self._swapped(branch)
        offsets = tuple([self._offsets[slot] for slot in slots])
        condition = self.workgroup.uniform(self._thread.node(branch.condition))
        self.workgroup.finish()
        sides = [partial(self._run, side, slots, offsets) for side in branch.blocks]
        self._finish(branch, slots, self._builder.branch(condition, *sides))

    def rounds(
        self, loop: ir.Loop, initial: Nodes, count: Node, first: Node, *, tests: bool = False
    ) -> Node:
        """Runs so many, from the one numbered `first`. If it `tests`, it may stop sooner, and gives
        whether it has yet to."""
        builder, workgroup, slots = self._builder, self.workgroup, self._swapped(loop)
        count, start = workgroup.uniform(count), (*[self._offsets[x] for x in slots], *initial)

        def one(state: Nodes, number: Node) -> Nodes:
            workgroup.agreed.add(number)
            self._thread.bind(scalars_in(loop.state), state[len(slots) :])
            for counter in loop.body.params:
                value = builder.convert(builder.op("add", first, number), counter.type)
                self._thread.bind([counter], [value])
            self._offsets.update(zip(slots, state, strict=False))
            self._settle(loop.state)
            return self._run(loop.body, slots, state[: len(slots)])

        def tested(state: Nodes, number: Node) -> Nodes:
            test = self._thread.scope(loop.head.depth)
            test.bind(scalars_in(loop.state), state[len(slots) :])
            return *state, number, workgroup.uniform(test.node(loop.head.results[0]))

        workgroup.finish()
        if not tests:
            self._finish(loop, slots, builder.loop(start, count, one))
            return builder.false
        *state, _, goes_on = builder.loop(
            tested(start, builder.i32(0)),
            lambda now: builder.all(now[-1], builder.op("lt", now[-2], count)),
            lambda now: tested(one(now[:-2], now[-2]), builder.op("add", now[-2], 1)),
        )
        self._finish(loop, slots, tuple(state))
        return goes_on
