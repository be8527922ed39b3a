"""Writes by index: a thread for each write, or for four."""

from __future__ import annotations

from collections.abc import Callable

from wyn.egraph import ir
from wyn.egraph.ir import Nodes
from wyn.schedule.gpu.threads import Sharing, across_grid, extents, one_each
from wyn.schedule.gpu.vec4s import each_run, suits_vec4s, use_vec4s
from wyn.schedule.kernel import Kernel
from wyn.schedule.launch import Launcher


def launch_scatter(launcher: Launcher, scatter: ir.Scatter) -> None:
    def code(kernel: Kernel) -> None:
        use_vec4s(kernel, scatter)
        each_write(kernel, scatter, lambda _, writes: kernel.thread.apply_writes(scatter, writes))

    elements = 4 if suits_vec4s(launcher.buffer_map, scatter) else 1
    launcher.run(one_each(launcher, scatter, elements), code)


def each_write(
    kernel: Kernel,
    scatter: ir.Scatter,
    apply: Callable[[Nodes, list[ir.Write]], None],
    *,
    unrolls: bool = True,
    share: Sharing = across_grid,
) -> None:
    """`apply` takes an element's index and its writes."""

    def write(at: Nodes) -> None:
        kernel.thread.write(scatter, at, lambda _, writes: apply(at, writes))

    def visit(run: list[Nodes]) -> None:
        for at in run:
            write(at)

    by_vec4s = unrolls and suits_vec4s(kernel.buffer_map, scatter)
    each_run(kernel, extents(kernel, scatter.shape), by_vec4s, visit, share=share)
