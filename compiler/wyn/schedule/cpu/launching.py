"""Chooses the parallel algorithm for an operator on a CPU."""

from __future__ import annotations

from wyn.egraph import ir
from wyn.schedule.cpu.histograms import launch_histogram
from wyn.schedule.cpu.splits import launch_split
from wyn.schedule.cpu.sweeps import Totals, launch_fold, launch_map
from wyn.schedule.launch import Launcher


def launch_on_cpu(launcher: Launcher, operator: ir.Operator) -> Totals | None:
    if isinstance(operator, ir.Split):
        launch_split(launcher, operator)
    elif isinstance(operator, ir.Scatter):
        launch_histogram(launcher, operator)
    elif operator.fold:
        return launch_fold(launcher, operator)
    else:
        launch_map(launcher, operator)
    return None
