"""Picks the parallel algorithm for an operator on a GPU."""

from __future__ import annotations

from functools import partial

from wyn.egraph import ir
from wyn.schedule.gpu.filters import launch_filter
from wyn.schedule.gpu.folds import Unfinished, launch_fold
from wyn.schedule.gpu.histograms import launch_histogram
from wyn.schedule.gpu.maps import launch_map
from wyn.schedule.gpu.matrices import run_matrices
from wyn.schedule.gpu.row_sorts import launch_row_sort
from wyn.schedule.gpu.rows import launch_chain
from wyn.schedule.gpu.scatters import launch_scatter
from wyn.schedule.gpu.segments import launch_join, launch_segments
from wyn.schedule.gpu.sorts import launch_sort
from wyn.schedule.gpu.tiles import run_tile, run_transposing
from wyn.schedule.launch import Launcher
from wyn.schedule.nests.blocks import launch_blocks
from wyn.schedule.nests.chains import RowChain
from wyn.schedule.nests.chooser import choose_for_chain
from wyn.schedule.nests.lowering import launch_first, launch_nest
from wyn.schedule.nests.mapping import Mapping
from wyn.schedule.nests.partials import Parts


def launch_on_gpu(launcher: Launcher, operator: ir.Operator) -> Unfinished | None:
    if isinstance(operator, ir.Split) and len(operator.shape) > 1:
        launch_row_sort(launcher, operator)
    elif isinstance(operator, ir.Split):
        (launch_filter if operator.count else launch_sort)(launcher, operator)
    elif isinstance(operator, ir.Scatter):
        (launch_histogram if operator.fold else launch_scatter)(launcher, operator)
    elif operator.fold and len(operator.shape) == 1:
        return launch_fold(launcher, operator)
    else:
        launch_nest(launcher, operator, _lower, launch_join)
    return None


def launch_together(launcher: Launcher, chain: RowChain) -> None:
    """If their rows are short enough."""

    def separately() -> None:
        for sweep in chain.sweeps:
            launch_on_gpu(launcher, sweep)

    mappings = list(choose_for_chain(launcher.buffer_map, chain))
    launch_first(launcher, mappings, partial(launch_chain, launcher), separately)


def _lower(launcher: Launcher, mapping: Mapping, parts: Parts) -> None:
    if mapping.by_matrices:
        launch_blocks(launcher, mapping, parts, run_matrices)
    elif mapping.jam or mapping.transposed:
        launch_blocks(launcher, mapping, parts, run_tile if mapping.jam else run_transposing)
    elif mapping.nest.fold:
        launch_segments(launcher, mapping, parts)
    else:
        launch_map(launcher, mapping)
