"""The blocks into which a mapping cuts its nest: one for each workgroup, or chunk on a CPU."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from wyn.artifact.expression import Expression, apply, ceiling_quotient, times
from wyn.egraph.ir import Node, Nodes
from wyn.schedule.gpu.threads import bound, extents, stride
from wyn.schedule.kernel import Kernel
from wyn.schedule.launch import Launch, Launcher
from wyn.schedule.nests.mapping import Mapping, Side
from wyn.schedule.nests.partials import Parts
from wyn.support.records import dataclass


def _batch_axes(mapping: Mapping) -> list[int]:
    sides = mapping.rows.axes + mapping.columns.axes
    return [axis for axis in range(len(mapping.nest.shape)) if axis not in sides]


def launch_blocks(
    launcher: Launcher, mapping: Mapping, parts: Parts, code: Callable[[Block], object]
) -> None:
    nest, rows, columns = mapping.nest, mapping.rows, mapping.columns

    def extent(axes: tuple[int, ...] | list[int]) -> Expression:
        return bound(launcher, tuple([nest.shape[axis] for axis in axes]))

    sides = [rows] if nest.fold else [rows, columns]
    counts = [ceiling_quotient(extent(side.axes), side.block) for side in sides]
    blocks = times(extent(_batch_axes(mapping)), *counts, parts.count)
    size = mapping.workgroup or rows.threads * columns.threads
    size = 1 if launcher.buffer_map.profile.is_cpu else size
    grid = apply("min", blocks, launcher.buffer_map.profile.max_workgroups), 1, 1
    launch = Launch(f"tiled {nest.innermost.kind}", [nest.sweep], grid, size, mapping=mapping)
    launcher.run(launch, lambda kernel: _each_block(kernel, mapping, parts, code))


def _each_block(
    kernel: Kernel, mapping: Mapping, parts: Parts, code: Callable[[Block], object]
) -> None:
    builder, shape = kernel.builder, extents(kernel, mapping.nest.shape)
    sides = mapping.rows, mapping.columns
    height, width = (builder.product(shape[axis] for axis in side.axes) for side in sides)
    down = builder.spans(height, mapping.rows.block)
    across = builder.i32(1) if mapping.nest.fold else builder.spans(width, mapping.columns.block)
    count = kernel.count(parts.count, "parts")
    grid = (*[shape[axis] for axis in _batch_axes(mapping)], count, down, across)

    def visit(number: Node) -> None:
        *batch, part, y, x = builder.unravel(number, grid)
        top, left = (
            builder.op("mul", n, side.block) for n, side in zip((y, x), sides, strict=True)
        )
        code(Block(kernel, mapping, parts, shape, (height, width), tuple(batch), part, top, left))

    first, step = kernel.builtin("workgroup_id"), kernel.builtin("num_workgroups")
    stride(builder, first, step, builder.product(grid), visit)


@dataclass(frozen=True, slots=True)
class Block:
    """Rows and columns are positions along a side, whose axes are taken as one."""

    kernel: Kernel
    mapping: Mapping
    parts: Parts
    shape: Nodes
    extents: tuple[Node, Node]
    batch: Nodes
    part: Node
    top: Node
    left: Node
    """0 if the columns are folded, as the block then goes through its part of them."""

    def at(self, row: Node, column: Node) -> Nodes:
        """The nest's indices. A position past the edge repeats the last, which is harmless."""
        builder, mapping = self.kernel.builder, self.mapping
        found = dict(zip(_batch_axes(mapping), self.batch, strict=True))
        sides = mapping.rows, mapping.columns
        for side, position, extent in zip(sides, (row, column), self.extents, strict=True):
            last = builder.op("sub", extent, 1)
            inside = builder.select(builder.within(position, extent), position, last)
            found.update(zip(side.axes, builder.unravel(inside, self.sizes(side)), strict=True))
        return tuple([found[axis] for axis in range(len(self.shape))])

    def filled(self, left: Node) -> tuple[Node, Node]:
        """How many of its rows, and of a block of columns from `left`, are inside the nest."""
        op, (height, width), mapping = self.kernel.builder.op, self.extents, self.mapping
        return (
            op("min", op("sub", height, self.top), mapping.rows.block),
            op("min", op("sub", width, left), mapping.columns.block),
        )

    def sizes(self, side: Side) -> Nodes:
        return tuple([self.shape[axis] for axis in side.axes])

    def moved(self, at: Nodes, side: Side, distance: Node) -> Nodes:
        """The indices further along a side's last axis."""
        axis = side.axes[-1]
        return (*at[:axis], self.kernel.builder.op("add", at[axis], distance), *at[axis + 1 :])

    def share(self, length: Node, size: int) -> tuple[Node, Node]:
        """Where this part of a fold starts, and how many pieces of that size it has."""
        builder, count = self.kernel.builder, self.kernel.count(self.parts.count, "parts")
        pieces = builder.spans(length, size)
        each = builder.spans(pieces, count)
        first = builder.op("mul", self.part, each)
        own = builder.op("min", builder.op("sub", pieces, first), each)
        return builder.op("mul", first, size), own

    def rounds(self, size: int) -> tuple[Node, Node, Node]:
        """How many the jammed loop has in all, and this block's `share` of them."""
        assert self.mapping.jam
        builder, rounds = self.kernel.builder, self.mapping.jam.rounds(self.kernel.thread)
        if self.mapping.nest.fold:
            return rounds, builder.i32(0), builder.spans(rounds, size)
        return rounds, *self.share(rounds, size)

    def finish(self, at: Nodes, state: Nodes) -> None:
        """Takes the jammed loop's result for an element of a map."""
        assert self.mapping.jam
        after = self.mapping.jam.after(self.kernel.thread, state)
        self._publish(at, state, partial(after.element, self.mapping.nest.sweep, at))

    def element(self, at: Nodes, state: Nodes) -> Nodes:
        """From the jammed loop's result to what the nest folds."""
        assert self.mapping.jam
        nest = self.mapping.nest
        row, _ = nest.open(self.mapping.jam.after(self.kernel.thread, state), at[:-1])
        return row.element(nest.innermost, at[-1:])

    def finish_row(self, row: Node, totals: Nodes) -> None:
        outer = self.at(row, self.left)[:-1]
        deliver = partial(self.mapping.nest.deliver, self.kernel.thread, outer, totals)
        self._publish(outer, totals, deliver)

    def _publish(self, at: Nodes, totals: Nodes, deliver: Callable[[], object]) -> None:
        number = self.kernel.builder.ravel(at, self.shape[: len(at)])
        self.parts.publish(self.kernel, number, self.part, totals, deliver)
