"""How a failed check gets out of a graphics stage, and how it ends the loops of a plan.

Both are for a host that never looks at the status: it binds no more to draw, and never hangs.
`descriptor.Checker` says what a host does that wants to know.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Final

from wyn.artifact import plan
from wyn.artifact.expression import apply
from wyn.artifact.status import STATUS_WORDS
from wyn.egraph.ir import Nodes
from wyn.prims import machine
from wyn.prims.machine import Port
from wyn.prims.scalars import F32, I32, U32
from wyn.schedule.kernel import Kernel
from wyn.schedule.places import Place

CHECKER: Final = "checker"
"""The operator of such a kernel."""

_VERTEX_INDEX: Final = Port("vertex_index", U32, 1, builtin="vertex_index")
_POSITION: Final = Port("position", F32, 4, builtin="position")
_FAILURE: Final = Port("failure", I32, STATUS_WORDS - 1, location=0)


def start_unfailed(kernel: Kernel) -> None:
    builder = kernel.builder
    builder.operate(machine.Store(kernel.shared.failed), (builder.i32(0), builder.false))


def _noted(kernel: Kernel) -> Nodes:
    builder, load = kernel.builder, machine.Load(kernel.shared.failure)
    return tuple(
        [builder.operate(load, (builder.i32(n),), [I32])[0] for n in range(STATUS_WORDS - 1)]
    )


def report_to_status(kernel: Kernel) -> None:
    builder, shared = kernel.builder, kernel.shared

    def report() -> None:
        if not shared.profile.has_only_fragments:
            builder.call(shared.reporter(), _noted(kernel))
            return
        # The host applies each thread's writes together, so they need no atomics.
        status = Place.dense(builder, shared.status(), I32)
        builder.when(builder.op("eq", status.load((builder.i32(0),)), 0), lambda: record(status))

    def record(status: Place) -> None:
        for number, word in enumerate((builder.i32(1), *_noted(kernel))):
            status.store((builder.i32(number),), word)

    builder.when(shared.has_failed(builder), report)


def report_as_point(kernel: Kernel) -> None:
    builder = kernel.builder
    # A list of points takes the index that restarts a strip for a vertex.
    is_real = builder.op("lt", kernel.port(_VERTEX_INDEX)[0], U32.highest)
    centre, depth, w, beyond = (builder.constant(F32, x) for x in (0.0, 0.5, 1.0, 4.0))
    across = builder.select(builder.all(kernel.shared.has_failed(builder), is_real), centre, beyond)
    builder.operate(machine.WritePort(_POSITION), (across, across, depth, w))
    builder.operate(machine.WritePort(_FAILURE), _noted(kernel))


def ending_on_failure(
    steps: Sequence[plan.Step], status: str, new_variable: Callable[[str], str]
) -> tuple[plan.Step, ...]:
    """After a failure what the device computes is nonsense, and might never end a `while`.
    So each readback in one brings the status along, and the condition takes it in."""
    loops = (step for step in plan.nested(steps) if isinstance(step, plan.While))
    if not any(map(_reads, loops)):
        return tuple(steps)
    failed = new_variable("failed")

    def watched(block: Sequence[plan.Step], in_loop: bool) -> tuple[plan.Step, ...]:
        new: list[plan.Step] = []
        for step, following in zip(block, (*block[1:], None), strict=False):
            new.append(rebuilt(step, in_loop))
            if in_loop and isinstance(step, plan.Read) and not isinstance(following, plan.Read):
                new.append(plan.Read(failed, status, 0))
        return tuple(new)

    def rebuilt(step: plan.Step, in_loop: bool) -> plan.Step:
        if isinstance(step, plan.While):
            step = replace(
                step, condition=apply("select", step.condition, 0, apply("eq", failed, 0))
            )
        in_loop |= isinstance(step, plan.While | plan.Routine)
        return plan.with_blocks(step, lambda block: watched(block, in_loop))

    return plan.Set({failed: 0}), *watched(steps, False)


def _reads(loop: plan.While) -> bool:
    return any(isinstance(step, plan.Read | plan.Call) for step in plan.nested([loop]))
