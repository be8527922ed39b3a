"""Keeps what the atomic additions of a histogram round away, and adds it back at the end."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from wyn.artifact.expression import (
    Expression,
    all_of,
    apply,
    ceiling_quotient,
    plus,
    times,
    variables_of,
)
from wyn.artifact.plan import Alloc
from wyn.egraph import ir
from wyn.egraph.ir import Node, Nodes
from wyn.prims.scalars import F32
from wyn.schedule.gpu.threads import across_grid, bound, extents, workgroup_size
from wyn.schedule.kernel import Kernel
from wyn.schedule.launch import Launch, Launcher
from wyn.schedule.places import Place
from wyn.schedule.sums import BINS_PER_TERM, BLOCK, summed

_Visit = Callable[[Place, Nodes, Place, Nodes], object]


class Compensation:
    """A second float for each that is summed. With far more bins than values, making those would
    be most of the work, so it is left out."""

    def __init__(self, launcher: Launcher, scatter: ir.Scatter, when: Expression) -> None:
        assert scatter.fold
        self._launcher, self._scatter, buffer_map = launcher, scatter, launcher.buffer_map
        pairs = zip(scatter.targets, summed(scatter.fold), strict=True)
        self._starts: dict[int, Expression] = {}
        cells: Expression = 0
        for target in dict.fromkeys(target for target, is_sum in pairs if is_sum):
            self._starts[target] = cells
            cells = plus(cells, bound(launcher, scatter.arrays[target].shape))
        values = bound(launcher, scatter.shape)
        pays = apply("le", apply("div", cells, BINS_PER_TERM * scatter.fold.width), values)
        self._is_used = all_of(when, pays, apply("lt", BLOCK, values))
        self._cells = times(cells, self._is_used)
        size = times(self._cells, F32.bytes)
        is_static = buffer_map.arguments.issuperset(variables_of(size))
        self.buffer = buffer_map.scratch("rounded", F32, size if is_static else None)
        self.buffer.has_vec4s = False
        if not is_static:
            launcher.steps.append(Alloc(self.buffer.name, size))

    def is_used(self, kernel: Kernel) -> Node:
        return kernel.builder.op("eq", kernel.count(self._is_used, "compensates"), 1)

    def cell(self, kernel: Kernel, array: int, at: Nodes) -> tuple[Place, Nodes]:
        builder, shape = kernel.builder, kernel.thread.nodes(self._scatter.arrays[array].shape)
        index = builder.op("add", kernel.count(self._starts[array]), builder.ravel(at, shape))
        kernel.extents[self.buffer] = times(self._cells, F32.bytes)
        return kernel.at(self.buffer, F32, 0, 1), (index,)

    def around(self, accumulate: Callable[[], object]) -> None:
        self._each_cell("clear", _clear)
        accumulate()
        self._each_cell("compensate", _add_back)

    def _each_cell(self, name: str, visit: _Visit) -> None:
        def one(kernel: Kernel, number: int, shape: Nodes, index: Node) -> None:
            at, array = kernel.builder.unravel(index, shape), self._scatter.arrays[number]
            visit(kernel.thread.place(array), at, *self.cell(kernel, number, at))

        def code(kernel: Kernel) -> None:
            for number in self._starts:
                shape = extents(kernel, self._scatter.arrays[number].shape)
                cells = kernel.builder.product(shape)
                across_grid(kernel, cells, partial(one, kernel, number, shape))

        profile = self._launcher.buffer_map.profile
        size = workgroup_size(profile)
        groups = apply("min", ceiling_quotient(self._cells, size), profile.max_workgroups)
        self._launcher.run(Launch(f"histogram {name}", [], (groups, 1, 1), size), code)


def _clear(_: Place, __: Nodes, lost: Place, cell: Nodes) -> None:
    lost.store(cell, lost.builder.constant(F32, 0))


def _add_back(bins: Place, at: Nodes, lost: Place, cell: Nodes) -> None:
    builder, value = bins.builder, lost.load(cell)
    is_any = builder.op("not", builder.op("eq", value, 0))
    builder.when(is_any, lambda: bins.store(at, builder.op("add", bins.load(at), value)))
