"""A sweep without a fold: a thread for each element, or for four."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from wyn.egraph.ir import Nodes
from wyn.egraph.walk import is_ordered
from wyn.schedule.gpu.threads import across_grid, extents, one_each
from wyn.schedule.gpu.vec4s import each_run, use_vec4s
from wyn.schedule.kernel import Kernel
from wyn.schedule.launch import Launcher
from wyn.schedule.nests.mapping import Mapping
from wyn.schedule.places import Vec4Stores


def launch_map(launcher: Launcher, mapping: Mapping) -> None:
    sweep, run = mapping.nest.sweep, mapping.columns.tile
    share = partial(across_grid, backwards=run > 1 and launcher.turn())

    def code(kernel: Kernel) -> None:
        def visit(elements: list[Nodes]) -> None:
            stores = Vec4Stores(kernel.builder)
            for at in elements:
                kernel.thread.element(sweep, at, stores.add)
            stores.flush()

        use_vec4s(kernel, sweep)
        kernel.shares_loads = run > 1 and not is_ordered(sweep)
        shape, crossing = extents(kernel, sweep.shape), next(iter(mapping.rows.axes), None)
        each_run(kernel, shape, run > 1, visit, share=share, crossing=crossing)

    launcher.run(replace(one_each(launcher, sweep, run), mapping=mapping), code)
