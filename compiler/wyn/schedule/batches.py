"""Which `while` loops are submitted many rounds at a time, how many, and how a surplus is undone.

The host submits the same steps for every round. In those past the end the kernels do nothing, but
the buffers are still swapped.
"""

from __future__ import annotations

from collections.abc import Sequence

from wyn.artifact import plan
from wyn.artifact.expression import Expression, apply, plus, times
from wyn.egraph import ir
from wyn.egraph.bounds import growth
from wyn.egraph.walk import is_frame_step, nested, plan_called
from wyn.schedule.host import Host
from wyn.schedule.planner import Planner

_LEAST_BATCH = 4
_LARGEST_BATCH = 128
_MOST_INNER_ROUNDS = 512
"""Of the loops inside a batch, in all. Beyond that, idle ones would cost more than a readback."""


def can_be_batched(planner: Planner, loop: ir.Loop) -> bool:
    if planner.buffer_map.shared.is_cpu or loop.head.statements:
        return False
    return all(_can_idle(planner, statement) for statement in loop.body.statements)


def _can_idle(planner: Planner, statement: ir.Statement) -> bool:
    """Whether the host can run its steps blindly, and no harm comes of idle kernels."""
    buffer_map = planner.buffer_map
    if (
        is_frame_step(statement)
        or plan_called(statement)
        or not all(
            buffer_map.allocations.of[array].is_static for array in statement.results if array.shape
        )
    ):
        return False
    if isinstance(statement, ir.If | ir.Loop) and planner.levels.is_planned(statement):
        inside = (inner for block in statement.blocks for inner in block.statements)
        return _is_fixed(planner, statement) and all(_can_idle(planner, s) for s in inside)
    shape = statement.shape if isinstance(statement, ir.Operator) else ()
    return planner.host.bounds.capacity(shape) is not None and all(
        buffer_map.bytes_of(array) is not None for array, _ in buffer_map.thread_arrays([statement])
    )


def _is_fixed(planner: Planner, statement: ir.If | ir.Loop) -> bool:
    """Whether it swaps alike in every round. What the host knows before the loop stays the same."""
    if isinstance(statement, ir.Loop):
        return bool(statement.count and planner.host.expression(statement.count) is not None)
    blocks = (block for inner in nested([statement]) for block in inner.blocks)
    swaps = any(map(planner.buffer_map.allocations.swaps.get, blocks))
    return not swaps or planner.host.expression(statement.condition) is not None


def undoing(steps: Sequence[plan.Step]) -> tuple[plan.Step, ...]:
    """The steps that take back the swaps of a round."""
    undo: list[plan.Step] = []
    for step in reversed(steps):
        if isinstance(step, plan.Swap):
            undo.append(step)
        elif isinstance(step, plan.Repeat) and undoing(step.steps):
            undo.append(plan.Repeat(step.counter, step.count, undoing(step.steps)))
        elif isinstance(step, plan.If) and undoing(step.then + step.otherwise):
            undo.append(plan.If(step.condition, undoing(step.then), undoing(step.otherwise)))
    return tuple(undo)


def batch_after(host: Host, loop: ir.Loop, steps: Sequence[plan.Step], sent: str) -> Expression:
    """Batches double, so that idle rounds are hardly ever more than the others."""
    batch = apply("min", apply("max", sent, _LEAST_BATCH), _LARGEST_BATCH)
    if inner := _inner_rounds(steps):
        fitting = apply("div", _MOST_INNER_ROUNDS, apply("max", inner, 1))
        batch = apply("min", batch, apply("max", fitting, 1))
    most = _most_rounds(host, loop)
    if most is None:
        return batch
    return apply("min", batch, apply("max", apply("sub", most, sent), 1))


def _inner_rounds(steps: Sequence[plan.Step]) -> Expression:
    """How many rounds the loops among them make, unless that is too many to matter."""
    total: Expression = 0
    for step in steps:
        if isinstance(step, plan.Repeat):
            count = apply("min", apply("max", step.count, 0), _MOST_INNER_ROUNDS)
            total = plus(total, times(count, plus(_inner_rounds(step.steps), 1)))
        elif isinstance(step, plan.If):
            total = plus(total, _inner_rounds(step.then + step.otherwise))
    return total


def _most_rounds(host: Host, loop: ir.Loop) -> Expression | None:
    """If the condition holds a counter under a limit that the host knows."""
    conditions = [loop.head.results[0]]
    for condition in conditions:
        conditions += condition.operands("and")
        counter, limit = condition.operands("lt") or (None, None)
        if counter and limit and counter in loop.state:
            index = loop.state.index(counter)
            first, last = map(host.expression, (loop.initial[index], limit))
            is_stepped = growth(loop.body.results[index], counter) == 1
            if first is not None and last is not None and is_stepped:
                return apply("sub", last, first)
    return None
