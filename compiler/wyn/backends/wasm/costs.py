"""The export that estimates a call's time, by going through its plan without running anything."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Final

from wyn.artifact import descriptor, plan
from wyn.artifact.expression import Expression, apply, plus, times
from wyn.backends.wasm.expressions import LARGEST, Variables
from wyn.backends.wasm.plans import load_variables
from wyn.backends.wasm.routines import Routine
from wyn.prims.scalars import I32
from wyn.ssa import ir

_WORK_PER_MICROSECOND: Final = 1 << 14
"""In the additions that the scheduler counts in."""
_BARRIER: Final = _WORK_PER_MICROSECOND // 2
"""What a step loses by being shared."""
_ROUND: Final = 32
_UNREAD: Final = 1 << 20
"""What a variable is taken to be, if only running the plan would tell."""
_ROUNDS: Final = 32
"""Likewise, for a `while`."""
_TOTAL, _SPARE, _WIDTH = "<total>", "<spare>", "<width>"


def cost_export(entry: descriptor.Entry, kernels: Mapping[str, ir.Kernel]) -> Routine:
    variables, routines = Variables(), dict[str, tuple[plan.Step, ...]]()

    def add(weight: Expression, total: Expression, spare: Expression, width: Expression = 1) -> str:
        sums = {k: plus(k, times(weight, x)) for k, x in ((_TOTAL, total), (_SPARE, spare))}
        return variables.assign(sums | {_WIDTH: apply("max", _WIDTH, width)})

    def estimate(step: plan.Step, weight: Expression) -> str:
        match step:
            case plan.Dispatch(name, (chunks, _, _)):
                kernel = kernels[name]
                chunks = apply("max", chunks, 1) if kernel.workgroup_size == 1 else 1
                own = plus(apply("div", kernel.work, chunks), _BARRIER)
                work = plus(kernel.work, _BARRIER) if kernel.is_bounded else LARGEST
                return add(weight, work, plus(kernel.work, times(-1, own)), chunks)
            case plan.Repeat(counter, count, steps):
                # The first round and the last stand for half each, as work may grow or shrink.
                last, half = f"<last of {counter}>", f"<half of {counter}>"
                rounds = apply("max", count, 0)
                halved = apply("div", plus(rounds, 1), 2)
                start = variables.assign({counter: 0, last: plus(rounds, -1), half: halved})
                weight, goes_on = times(weight, half), variables.truth(apply("lt", counter, last))
                one = f"{add(weight, _ROUND, 0)} {each(steps, weight)}"
                return (
                    f"{start} loop {one} {goes_on} {variables.assign({counter: last})} br_if 0 end"
                )
            case plan.While(test, _, steps):
                return f"{add(1, LARGEST, 0)} {each(test + steps, times(weight, _ROUNDS))}"
            case plan.Routine(name, steps):
                routines[name] = steps
            case plan.Call(name):  # Like a `while`, at the first call of each routine.
                steps = routines.pop(name, ())
                return f"{add(1, LARGEST, 0)} {each(steps, times(weight, _ROUNDS))}"
            case plan.If(_, then, otherwise):
                return each(then + otherwise, weight)
            case plan.Set(values):
                # What changes from round to round may grow, unseen by one pass over the steps.
                is_carried = weight != 1 and any(name in variables for name in values)
                return f"{add(1, LARGEST, 0) if is_carried else ''} {variables.assign(values)}"
            case plan.Read(variable):
                return f"{add(1, LARGEST, 0)} {variables.assign({variable: _UNREAD})}"
            case plan.Copy(_, _, size):
                work = apply("div", apply("max", size, 0), 2)
                return add(weight, work, plus(apply("div", work, 2), -_BARRIER), 2)
        return ""

    def each(steps: Iterable[plan.Step], weight: Expression) -> str:
        return "\n".join([estimate(step, weight) for step in steps])

    text = [load_variables(entry, variables), each(entry.steps, 1)]
    for name in (_TOTAL, _SPARE):
        microseconds = apply("div", name, _WORK_PER_MICROSECOND)
        text.append(variables.word(apply("min", apply("max", microseconds, 0), I32.highest)))
    text.append(variables.word(_WIDTH))
    own = variables.declarations()
    return Routine(f"cost.{entry.name}", "frame", " ".join(text), own, ("i32",) * 3)
