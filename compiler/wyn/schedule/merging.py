"""Gives one kernel to several of a GPU's statements that fusion could not make one.

The modules that do so are imported only once a statement looks as if it might gain.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Final

from wyn.egraph import ir
from wyn.egraph.ir import Block

if TYPE_CHECKING:
    from wyn.schedule.planner import Planner

_WORTH_ONE_KERNEL: Final = 4
"""With fewer operators, their launches are a small part of a call."""
_LONGEST_RECORDING: Final = 8


def plan_as_one(planner: Planner) -> bool:
    """Plans an entry without loops as a region, if it is one."""
    buffer_map, levels, body = planner.buffer_map, planner.levels, planner.buffer_map.entry.body
    rest = [s for s in body.statements if s in buffer_map.live.statements]
    planned = [isinstance(s, ir.Sweep | ir.Scatter) for s in filter(levels.is_planned, rest)]
    if not all(planned) or len(planned) < _WORTH_ONE_KERNEL:
        return False
    from wyn.schedule.regions.planning import plan_region
    from wyn.schedule.regions.survey import whole_region

    if region := whole_region(buffer_map, levels, body, rest):
        separately = partial(planner.statements, body, rest, len(rest))
        plan_region(planner, region, separately, planner.publications())
    return bool(region)


def plan_region_at(planner: Planner, block: Block, rest: list[ir.Statement]) -> int:
    """`rest` ends the block. Returns how many of its statements it took."""
    if not any(planner.levels.is_planned(s) for s in rest if isinstance(s, ir.Loop)):
        return 0
    from wyn.schedule.regions.planning import plan_region
    from wyn.schedule.regions.survey import find_region

    if not (region := find_region(planner.buffer_map, planner.levels, block, rest)):
        return 0
    count = len(region.statements)
    plan_region(planner, region, partial(planner.statements, block, rest, count))
    return count


def plan_chain_at(planner: Planner, block: Block, rest: list[ir.Statement], most: int) -> int:
    """Likewise, for nests over the same rows, or else for maps and scatters."""
    from wyn.schedule.gpu.launching import launch_together
    from wyn.schedule.nests.chains import find_chain

    if not (chain := find_chain(planner.buffer_map, block, rest)) or len(chain.sweeps) > most:
        return _plan_recording(planner, rest[: min(most, _LONGEST_RECORDING)])
    planner.make_way(*chain.sweeps)
    launch_together(planner.launcher, chain)
    return len(chain.sweeps)


def _plan_recording(planner: Planner, rest: list[ir.Statement]) -> int:
    """The host makes the checks between the operators first."""
    checks = [s for s in rest if isinstance(s, ir.Check) and planner.on_host.can_check(s)]
    others = [s for s in rest if s not in checks]
    if not any(isinstance(s, ir.Scatter) for s in others):
        return 0
    from wyn.schedule.gpu.recordings import find_recording, launch_recording

    if not (members := find_recording(planner.buffer_map, others)):
        return 0
    taken = rest[: rest.index(members[-1]) + 1]
    for check in checks:
        if check in taken:
            planner.on_host.run(check)
    planner.make_way(*members)
    launch_recording(planner.launcher, members)
    return len(taken)
