"""Cuts an operator's index space into chunks, which workers claim.

The cuts depend on the sizes alone, so no result depends on how many workers there are.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Final

from wyn.artifact.expression import Expression, apply, ceiling_quotient
from wyn.egraph import ir
from wyn.egraph.ir import Node, Nodes
from wyn.prims.scalars import I32, U32
from wyn.schedule.cpu.thread import CpuThread
from wyn.schedule.cpu.widths import width_of
from wyn.schedule.cpu.work import Work
from wyn.schedule.kernel import Kernel
from wyn.schedule.launch import Launch, Launcher
from wyn.schedule.nests.mapping import Mapping

MOST_CHUNKS: Final = 256
"""Enough to balance uneven work on many cores, and few enough for one thread to combine."""
_CHUNK_WORK: Final = 1 << 17
"""Some microseconds, beside which claiming a chunk costs nothing."""
_MOST_WITH_SLICES: Final = 64
"""Each chunk has its own slice of scratch, which should be in the cache for many elements."""


class Chunks:
    def __init__(
        self,
        launcher: Launcher,
        operator: ir.Operator,
        shape: Nodes,
        most: Expression = MOST_CHUNKS,
    ) -> None:
        """`shape` is the part of the operator's that is cut, as if it were flat."""
        buffer_map = launcher.buffer_map
        self._launcher, self._operator, self._shape = launcher, operator, shape
        bounds = buffer_map.host.bounds
        self._grain = width_of(operator, bounds, buffer_map.profile.tuning.lanes)
        capacity = bounds.capacity(shape)
        assert capacity is not None, "the planner bounds every index space before it is launched"
        count = apply("div", Work([operator], bounds).total, _CHUNK_WORK)
        count = apply("min", apply("min", count, ceiling_quotient(capacity, self._grain)), most)
        if not all(buffer_map.is_variable(a) for a, _ in buffer_map.thread_arrays([operator])):
            count = launcher.groups(apply("min", count, _MOST_WITH_SLICES), 1, operator)
        self.count: Final = launcher.variable("chunks", apply("max", count, 1))

    def run(
        self,
        name: str,
        code: Callable[[Kernel, CpuThread, Node, Node, Node], object],
        grid: Expression | None = None,
        mapping: Mapping | None = None,
    ) -> None:
        """`code` takes a chunk's number, start and end. `grid` leaves out the last chunks."""

        def recipe(kernel: Kernel) -> None:
            assert isinstance(kernel.thread, CpuThread)
            number = kernel.builtin("workgroup_id")
            edges = [self._edge(kernel, kernel.builder.op("add", number, n)) for n in (0, 1)]
            code(kernel, kernel.thread, number, *edges)

        count = self.count if grid is None else grid
        launch = Launch(name, [self._operator], (count, 1, 1), mapping=mapping)
        self._launcher.run(launch, recipe)

    def _edge(self, kernel: Kernel, number: Node) -> Node:
        """Chunks are whole SIMD groups, and differ by at most one. Unsigned, nothing overflows."""
        builder = kernel.builder
        sizes = [builder.op("max", size, 0) for size in kernel.thread.nodes(self._shape)]
        length, count, number = (
            builder.convert(x, U32)
            for x in (builder.product(sizes), kernel.count(self.count), number)
        )
        simd_groups = builder.op("div", builder.op("add", length, self._grain - 1), self._grain)
        each = builder.quotient(simd_groups, count)
        longer = builder.op(
            "min", number, builder.op("sub", simd_groups, builder.op("mul", each, count))
        )
        before = builder.op("add", builder.op("mul", number, each), longer)
        return builder.convert(
            builder.op("min", builder.op("mul", before, self._grain), length), I32
        )
