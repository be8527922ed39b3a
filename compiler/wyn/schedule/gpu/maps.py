"""A sweep without a fold: a thread for each element, or for four."""

from __future__ import annotations

from wyn.egraph import ir
from wyn.egraph.ir import Nodes
from wyn.egraph.walk import nested, reachable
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
        shape, crossing = extents(kernel, sweep.shape), _crossing(sweep)
        each_run(kernel, shape, by_quads, visit, backwards=backwards, crossing=crossing)

    launcher.run(one_each(launcher, sweep, 4 if by_quads else 1), code)


def _crossing(sweep: ir.Sweep) -> int | None:
    """The axis along which a transposed read finds neighbours. Stores find them along the last."""
    *outer, last = sweep.body.params
    for read in nested(sweep.body.statements) if outer else ():
        if isinstance(read, ir.Read) and last in reachable(read.indices[:-1]):
            along = reachable(read.indices[-1:])
            if last not in along and (axes := [n for n, x in enumerate(outer) if x in along]):
                return axes[-1]
    return None
