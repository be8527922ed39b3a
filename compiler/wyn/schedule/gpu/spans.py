"""How a fixed number of workgroups share one dimension.

They walk it in tiles, in which neighbouring threads take neighbouring runs of elements. What each
gets depends on nothing but the length.
"""

from __future__ import annotations

from collections.abc import Sequence

from wyn.artifact.expression import Expression, apply, ceiling_quotient
from wyn.egraph import ir
from wyn.egraph.ir import Node, Nodes
from wyn.schedule.gpu.thread_group import thread_in_group
from wyn.schedule.gpu.threads import bound
from wyn.schedule.kernel import Kernel
from wyn.schedule.launch import Launcher
from wyn.schedule.sums import Lanes, Step, Whole, accumulate

MOST_GROUPS = 1024
"""About how many fill a device."""

Visit = Step
"""Takes what is carried from tile to tile, and the start of this thread's run."""


def groups_for(
    launcher: Launcher, operator: ir.Operator, size: int, run: int, most: int = MOST_GROUPS
) -> Expression:
    wanted = ceiling_quotient(bound(launcher, operator.shape), size * run)
    allowed = launcher.groups(apply("min", wanted, most), size, operator)
    return launcher.variable("groups", apply("max", allowed, 1))


class Spans:
    def __init__(
        self, kernel: Kernel, length: Node, run: int, *, in_order: bool = True, sums: Lanes = ()
    ) -> None:
        """Unless `in_order`, a run is made of vec4s that lie apart, so that each load of the
        workgroup is of one stretch."""
        self._builder = builder = kernel.builder
        self.length, self.run, self._sums = kernel.extent(length), run, sums
        self.group, self.groups = kernel.builtin("workgroup_id"), kernel.builtin("num_workgroups")
        self.own = thread_in_group(kernel)
        self._tile = kernel.arrangement.workgroup_size * run
        self._together = run if in_order else min(run, 4)
        self._apart = kernel.arrangement.workgroup_size * self._together
        self._tiles = builder.spans(self.length, self._tile)

    def walk(self, initial: Nodes, visit: Visit, *, backwards: bool = False) -> Nodes:
        """Each workgroup takes a stretch of tiles, the first the earliest."""
        builder = self._builder
        share = builder.spans(self._tiles, self.groups)
        first = builder.op("mul", self.group, share)
        count = builder.op("min", builder.op("sub", self._tiles, first), share)
        return self._loop(initial, visit, first, builder.i32(1), count, backwards)

    def first_start(self) -> Node:
        """Of this thread's run in the first tile that `walk` visits, or else in the last of all."""
        op = self._builder.op
        first = op("mul", self.group, self._builder.spans(self._tiles, self.groups))
        tile = op("max", op("min", first, op("sub", self._tiles, 1)), 0)
        return op("add", op("mul", tile, self._tile), op("mul", self.own, self._together))

    def next_start(self, start: Node) -> Node:
        """The same in the tile after. The last comes again."""
        op = self._builder.op
        is_last = op("le", op("sub", self._tiles, 1), op("div", start, self._tile))
        return self._builder.select(is_last, start, op("add", start, self._tile))

    def walk_abreast(self, initial: Nodes, visit: Visit, *, backwards: bool) -> Nodes:
        """The workgroups take turns, and so cross the array together."""
        builder = self._builder
        left = builder.op("max", builder.op("sub", self._tiles, self.group), 0)
        count = builder.spans(left, self.groups)
        return self._loop(initial, visit, self.group, self.groups, count, backwards)

    def _loop(
        self, initial: Nodes, visit: Visit, first: Node, gap: Node, count: Node, backwards: bool
    ) -> Nodes:
        builder = self._builder

        def step(carried: Nodes, number: Node, whole: Whole) -> Sequence[Node]:
            number.name = "tile"
            if backwards:
                number = builder.op("sub", builder.op("sub", count, 1), number)
            tile = builder.op("add", first, builder.op("mul", number, gap))
            start = builder.op(
                "add",
                builder.op("mul", tile, self._tile),
                builder.op("mul", self.own, self._together),
            )
            start.name = "start"
            return visit(carried, start, whole)

        return accumulate(builder, self._sums, initial, count, step)

    def is_whole(self, start: Node) -> Node:
        """Whether the array holds all of the run."""
        last = self._offset(self._builder.i32(self.run - 1))
        return self._builder.op("lt", start, self._builder.op("sub", self.length, last))

    def indices(self, start: Node) -> list[Node]:
        return [self.index(start, self._builder.i32(lane)) for lane in range(self.run)]

    def index(self, start: Node, lane: Node) -> Node:
        return self._builder.op("add", start, self._offset(lane))

    def _offset(self, lane: Node) -> Node:
        builder = self._builder
        if self._together == self.run:
            return lane
        vec4, within = builder.unravel(lane, (lane, builder.i32(self._together)))
        return builder.op("add", builder.op("mul", vec4, self._apart), within)
