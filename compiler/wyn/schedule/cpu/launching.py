"""Chooses the parallel algorithm for an operator on a CPU."""

from __future__ import annotations

from wyn.egraph import ir
from wyn.schedule.cpu.histograms import launch_histogram
from wyn.schedule.cpu.splits import launch_split
from wyn.schedule.cpu.sweeps import launch_fold, launch_map
from wyn.schedule.cpu.tiles import launch_join, run_tile
from wyn.schedule.cpu.transposes import run_transposing
from wyn.schedule.launch import Launcher
from wyn.schedule.nests.blocks import launch_blocks
from wyn.schedule.nests.lowering import launch_nest
from wyn.schedule.nests.mapping import Mapping
from wyn.schedule.nests.partials import Parts, Totals


def launch_on_cpu(launcher: Launcher, operator: ir.Operator) -> Totals | None:
    if isinstance(operator, ir.Split):
        launch_split(launcher, operator)
    elif isinstance(operator, ir.Scatter):
        launch_histogram(launcher, operator)
    elif operator.fold:
        return launch_fold(launcher, operator)
    else:
        launch_nest(launcher, operator, _lower, launch_join)
    return None


def _lower(launcher: Launcher, mapping: Mapping, parts: Parts) -> None:
    if mapping.jam:
        launch_blocks(launcher, mapping, parts, run_tile)
    elif mapping.transposed:
        launch_blocks(launcher, mapping, parts, run_transposing)
    else:
        launch_map(launcher, mapping)
