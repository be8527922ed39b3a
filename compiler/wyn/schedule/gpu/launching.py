"""Picks the parallel algorithm for an operator."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from itertools import takewhile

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
    launcher: Launcher, operator: ir.Operator, following: Iterable[ir.Statement] = ()
) -> Unfinished | None:
    if isinstance(operator, ir.Split):
        launch_split(launcher, operator)
    elif isinstance(operator, ir.Scatter):
        (launch_histogram if operator.fold else launch_scatter)(launcher, operator)
    elif not operator.fold:
        launch_map(launcher, operator)
    elif len(operator.shape) == 1:
        return launch_fold(launcher, operator, backwards=_starts_at_the_end(operator, following))
    elif tiling := find_tiling(launcher.estate, operator):
        launch_tiles(launcher, operator, tiling, partial(launch_segments, launcher, operator))
    else:
        launch_segments(launcher, operator)
    return None


def _starts_at_the_end(sweep: ir.Sweep, following: Iterable[ir.Statement]) -> bool:
    """Passes take turns in direction, so that each starts with what the last left in the cache.
    Only a reduction may go backwards."""
    operators = (statement for statement in following if isinstance(statement, ir.Operator))
    reductions = list(takewhile(lambda operator: operator.kind == "reduce", operators))
    return bool(sweep.post) or len(reductions) % 2 == 0
