"""A joined plan on a GPU: its calls' steps, renamed to slots and run as one plan."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from wyn.artifact import plan
from wyn.runtime.devices.base import Move, Storage
from wyn.runtime.executor import DeviceExecutor
from wyn.runtime.pipelines.joining import Bound, Joined
from wyn.runtime.status import Outcome, ledger_of
from wyn.runtime.step_run import BoundKernel
from wyn.runtime.walker import Route, Walker


class Encoded:
    """Only the calls of `executor` may have run-time checks."""

    def __init__(self, joined: Joined, executor: DeviceExecutor) -> None:
        self._executor = executor
        self._launchers: dict[str, BoundKernel] = {}
        self._renamed: dict[object, tuple[plan.Step, ...]] = {}
        steps: list[plan.Step] = []
        for item in joined.items:
            if isinstance(item, Move):
                source, start, target, offset, size = item
                steps.append(plan.Copy(_name(source), _name(target), size, start, offset))
            else:
                # Variables need no new names, as a call sets each before it matters.
                steps += [plan.Set(dict(item.variables)), *self._steps_of(item)]
        self._actions = Route(self._launchers).actions(steps)
        statuses = [each.slot for each in joined.filled if each.sizing.buffer.role == "status"]
        self._status = statuses[0] if statuses else None

    def run(
        self, storages: dict[int, Storage], constants: dict[int, bytes], upstream: list[Outcome]
    ) -> Outcome | None:
        """Leaves in `storages` what each slot ends with."""
        walker = Walker(self._executor, {})
        walker.storages.update({_name(slot): storage for slot, storage in storages.items()})
        walker.constants.update({_name(slot): data for slot, data in constants.items()})
        walker.status = None if self._status is None else storages[self._status]
        walker.upstream = upstream
        walker.run(self._actions)
        storages.update({slot: walker.storages[_name(slot)] for slot in storages})
        if walker.status or upstream:
            return ledger_of(self._executor.device).record(walker.checks, walker.status, upstream)
        return None

    def _steps_of(self, call: Bound) -> tuple[plan.Step, ...]:
        key = (call.runner, *call.slots.values())
        if key not in self._renamed:
            buffers = {name: _name(slot) for name, slot in call.slots.items()}
            kernels = {name: f"{name} {len(self._renamed)}" for name in call.runner.bound_kernels}
            for name, bound_kernel in call.runner.bound_kernels.items():
                self._launchers[kernels[name]] = replace(
                    bound_kernel,
                    buffers=tuple(each and buffers[each] for each in bound_kernel.buffers),
                    constants=bound_kernel.constants and buffers[bound_kernel.constants],
                )
            self._renamed[key] = _renamed(call.runner.entry.steps, buffers, kernels)
        return self._renamed[key]


def _name(slot: int) -> str:
    return f"slot {slot}"


def _renamed(
    steps: Sequence[plan.Step], buffers: Mapping[str, str], kernels: Mapping[str, str]
) -> tuple[plan.Step, ...]:
    def each(steps: Sequence[plan.Step]) -> tuple[plan.Step, ...]:
        return tuple(map(one, steps))

    def one(step: plan.Step) -> plan.Step:
        match step:
            case plan.Dispatch(kernel, grid, indirect):
                counts = indirect and replace(indirect, buffer=buffers[indirect.buffer])
                return plan.Dispatch(kernels[kernel], grid, counts)
            case plan.Repeat() | plan.While() | plan.If() | plan.Routine():
                return plan.with_blocks(step, each)
            case plan.Call(name, lent):
                return plan.Call(name, {buffers[k]: buffers[v] for k, v in lent.items()})
            case plan.Swap(first, second):
                return plan.Swap(buffers[first], buffers[second])
            case plan.Read() | plan.Alloc():
                return replace(step, buffer=buffers[step.buffer])
            case plan.Copy():
                return replace(step, source=buffers[step.source], target=buffers[step.target])
            case plan.Set() | plan.Check():
                return step
        raise AssertionError("a pipeline calls no entry that draws")

    return each(steps)
