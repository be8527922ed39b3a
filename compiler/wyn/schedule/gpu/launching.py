"""Picks the parallel algorithm for an operator."""

from __future__ import annotations

from functools import partial

from wyn.egraph import ir
from wyn.schedule.gpu.folds import Unfinished, launch_fold
from wyn.schedule.gpu.histograms import launch_histogram
from wyn.schedule.gpu.maps import launch_map
from wyn.schedule.gpu.pairs import find_tiling, launch_tiles
from wyn.schedule.gpu.scatters import launch_scatter
from wyn.schedule.gpu.segments import launch_segments
from wyn.schedule.gpu.splits import launch_split
from wyn.schedule.launch import Launcher


def launch_on_gpu(
    launcher: Launcher, operator: ir.Operator, *, has_long_rows: bool = False
) -> Unfinished | None:
    if isinstance(operator, ir.Split):
        launch_split(launcher, operator)
    elif isinstance(operator, ir.Scatter):
        (launch_histogram if operator.fold else launch_scatter)(launcher, operator)
    elif not operator.fold:
        launch_map(launcher, operator)
    elif len(operator.shape) == 1:
        return launch_fold(launcher, operator)
    elif tiling := find_tiling(launcher.estate, operator):
        launch_tiles(launcher, operator, tiling, partial(launch_segments, launcher, operator))
    else:
        launch_segments(launcher, operator, has_long_rows=has_long_rows)
    return None
