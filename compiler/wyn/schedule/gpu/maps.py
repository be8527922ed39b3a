"""A sweep without a fold: a thread for each element, or for four."""

from __future__ import annotations

from wyn.egraph import ir
from wyn.egraph.ir import Nodes
from wyn.schedule.gpu.quads import each_run, suits_quads, use_quads
from wyn.schedule.gpu.threads import extents, one_each
from wyn.schedule.kernel import Kernel
from wyn.schedule.launch import Launcher
from wyn.schedule.places import QuadStores


def launch_map(launcher: Launcher, sweep: ir.Sweep) -> None:
    by_quads = suits_quads(launcher.estate, sweep)
    backwards = by_quads and launcher.turn()

    def code(kernel: Kernel) -> None:
        def visit(run: list[Nodes]) -> None:
            stores = QuadStores(kernel.builder)
            for at in run:
                kernel.thread.element(sweep, at, stores.add)
            stores.flush()

        use_quads(kernel, sweep)
        each_run(kernel, extents(kernel, sweep.shape), by_quads, visit, backwards=backwards)

    launcher.run(one_each(launcher, sweep, 4 if by_quads else 1), code)
