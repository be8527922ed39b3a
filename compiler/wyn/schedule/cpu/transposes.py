"""Transposes on a CPU: a block is read in the direction in which it lies, and turned in the cache.

A gather down a column would be many times slower, as its lanes compete for one set of the cache.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Final, TypeAlias

from wyn.egraph.ir import Node, Nodes
from wyn.egraph.walk import slice_of
from wyn.prims.scalars import Scalar
from wyn.schedule.cpu.thread import CpuThread
from wyn.schedule.nests.blocks import Block
from wyn.schedule.places import Records

SKEW: Final = 16
"""A cache line between the rows of a staged block, which would otherwise compete for one set."""

Line: TypeAlias = Callable[[Node], Nodes]
"""Gives the values at each step along it. They are neighbours in memory."""


def copying_width(block: Block) -> int:
    """The SIMD group of a loop that does little but load and store."""
    return max(block.kernel.buffer_map.profile.tuning.lanes, 8)


def transpose(
    block: Block,
    types: Sequence[Scalar],
    count: Node,
    length: Node,
    line_at: Callable[[Node], Line],
    store: Callable[[Node, Node, Nodes], object],
) -> None:
    """Reads `count` lines of at most the mapping's `steps`, and stores them in vectors that go
    across the lines. `store` takes a line's number and a step; both may pass the end a little."""
    builder, op, thread = block.kernel.builder, block.kernel.builder.op, block.kernel.thread
    assert isinstance(thread, CpuThread)
    lanes, pitch = block.kernel.buffer_map.profile.tuning.lanes, block.mapping.steps + SKEW
    lines, simd_group = Records(builder, types, lanes * pitch), thread.simd_group

    def read(start: Node, lane: Node) -> None:
        def one(step: Node) -> None:
            lines.store(op("add", op("mul", lane, pitch), step), line(step))

        line = line_at(op("add", start, lane))
        simd_group(copying_width(block), one, length)

    def four_steps(start: Node, vec4: Node, lane: Node) -> None:
        found = lines.load_vec4(op("add", op("mul", lane, pitch // 4), vec4))
        for n, values in enumerate(found):
            store(op("add", start, lane), op("add", op("mul", vec4, 4), n), values)

    def group(number: Node) -> None:
        start, vec4s = op("mul", number, lanes), builder.spans(length, 4)
        builder.each(builder.i32(lanes), partial(read, start))
        builder.each(vec4s, lambda vec4: simd_group(lanes, partial(four_steps, start, vec4)))

    builder.each(builder.spans(count, lanes), group)


def run_transposing(block: Block) -> None:
    """A map whose `transposed` reads run down its rows."""
    builder, thread, mapping = block.kernel.builder, block.kernel.thread, block.mapping
    assert isinstance(thread, CpuThread)
    sweep, op, pitch = mapping.nest.sweep, builder.op, mapping.columns.block + SKEW
    values = [read.results[0] for read in mapping.transposed]
    types, (height, width) = [value.type for value in values], block.filled(block.left)
    staged = Records(builder, types, mapping.rows.block * pitch)

    def column(x: Node) -> Line:
        def read(y: Node) -> Nodes:
            inner = thread.scope(sweep.body.depth)
            inner.bind(sweep.body.params, block.moved(top, mapping.rows, y))
            inner.statements(slice_of(sweep.body.statements, values))
            return inner.nodes(values)

        top = block.at(block.top, op("add", block.left, x))
        return read

    def cell(x: Node, y: Node) -> Node:
        return op("add", op("mul", y, pitch), x)

    def row(y: Node) -> None:
        def one(x: Node) -> None:
            known = zip(mapping.transposed, staged.load(cell(x, y)), strict=True)
            element = thread.knowing({read: (value,) for read, value in known}).element
            element(sweep, block.moved(left, mapping.columns, x))

        left = block.at(op("add", block.top, y), block.left)
        thread.simd_group(copying_width(block), one, width)

    transpose(block, types, width, height, column, lambda x, y, v: staged.store(cell(x, y), v))
    builder.each(height, row)
