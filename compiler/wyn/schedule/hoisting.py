"""Moves allocations out of a plan's loop, so that a host can record its rounds and replay them."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping

from wyn.artifact import plan
from wyn.artifact.expression import Expression, apply, times, variables_of


def hoist_allocations(
    loop: plan.Repeat, exact: Collection[plan.Alloc], state: Mapping[str, Expression | None]
) -> list[plan.Step]:
    """`exact` are those whose size is no mere bound. `state` has the sizes of the buffers that hold
    the loop's arrays. Buffers that swap must all have one size, the same in every round."""
    inside = list(plan.nested(loop.steps))
    changing = {loop.counter, *(name for step in inside for name in _assigned(step))}
    groups: dict[str, set[str]] = {}
    for step in inside:
        if isinstance(step, plan.Swap):
            group = {*groups.get(step.first, [step.first]), *groups.get(step.second, [step.second])}
            groups |= dict.fromkeys(group, group)
    allocations = [step for step in inside if isinstance(step, plan.Alloc)]

    def is_invariant(step: plan.Alloc) -> bool:
        group = groups.get(step.buffer, {step.buffer})
        others = [other for other in allocations if other.buffer in group]
        return (
            changing.isdisjoint(variables_of(step.bytes))
            and all(x.bytes == step.bytes and x in exact and x in loop.steps for x in others)
            and all(state.get(name, step.bytes) == step.bytes for name in group)
            and all(name in state or any(x.buffer == name for x in others) for name in group)
        )

    moved = dict.fromkeys(filter(is_invariant, allocations))
    steps = tuple([x for x in loop.steps if not (isinstance(x, plan.Alloc) and x in moved)])
    if_any = apply("lt", 0, loop.count)
    before = [plan.Alloc(x.buffer, times(x.bytes, if_any)) for x in moved if x.buffer not in state]
    return [*before, plan.Repeat(loop.counter, loop.count, steps)]


def _assigned(step: plan.Step) -> Iterator[str]:
    if isinstance(step, plan.Set):
        yield from step.variables
    elif isinstance(step, plan.Read):
        yield step.variable
    elif isinstance(step, plan.Repeat):
        yield step.counter
