"""Runs of calls between which the host has nothing to do. Each is one plan."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from functools import cache
from typing import Any, Final, Protocol

from wyn.runtime.array import Array, on_host
from wyn.runtime.devices.base import Storage, storage_size
from wyn.runtime.packing import Location, pack_constants
from wyn.runtime.pipelines.calls import Call, Values
from wyn.runtime.pipelines.encoder import Encoded
from wyn.runtime.pipelines.inference import ShapeInference
from wyn.runtime.pipelines.joining import Joined, Joiner, UnfusableError
from wyn.runtime.runner import PlanRunner
from wyn.runtime.status import Outcome, in_doubt

_KEPT_PLANS: Final = 16


class _Fused(Protocol):
    def run(
        self, storages: dict[int, Storage], constants: dict[int, bytes], upstream: list[Outcome]
    ) -> Outcome | None: ...


def segments_of(calls: Iterable[Call], threads: int | None) -> Iterator[Segment | Call]:
    """A call whose sizes the device decides runs by itself."""
    infer = cache(lambda runner: ShapeInference(runner.entry))
    segment = Segment(threads)
    for call in calls:
        runner = call.runner
        assert isinstance(runner, PlanRunner)
        inference = infer(runner)
        if segment.calls and not (
            inference.has_static_sizes and segment.admits(call, runner, inference)
        ):
            yield segment
            segment = Segment(threads)
        if inference.has_static_sizes:
            segment.add(call, runner, inference)
        else:
            yield call
    if segment.calls:
        yield segment


class Segment:
    def __init__(self, threads: int | None) -> None:
        self._threads = threads
        self.calls: Final[list[Call]] = []
        self._details: list[tuple[PlanRunner, ShapeInference]] = []
        self._changed: set[int] = set()
        self._inputs: dict[int, None] = {}
        self._on_host: dict[int, None] = {}
        self._counts: dict[int, None] = {}
        self._checked: PlanRunner | None = None
        """One of those that can fail."""
        self._dying: list[int] = []
        """Inputs that nothing needs after it."""
        self._plans: dict[Hashable, tuple[Joined, _Fused] | str] = {}
        """By the inputs' shapes and counts. A string says why there is none."""

    def admits(self, call: Call, runner: PlanRunner, inference: ShapeInference) -> bool:
        if any(call.step.operands[number] in self._changed for number in inference.on_host):
            return False
        if runner.executor.device.runs_plans or not inference.can_fail or not self._checked:
            return True
        # A GPU goes on after a failure, so only the order of segments tells whose came first.
        return self._checked.executor is runner.executor

    def add(self, call: Call, runner: PlanRunner, inference: ShapeInference) -> None:
        operands = call.step.operands
        self.calls.append(call)
        self._details.append((runner, inference))
        self._inputs.update({value: None for value in operands if value not in self._changed})
        self._on_host.update({operands[number]: None for number in inference.on_host})
        self._counts.update({operands[number]: None for number in inference.counts})
        self._changed.update(call.step.results, call.step.written)
        self._dying += [value for value in call.dying if value in self._inputs]
        if inference.can_fail:
            self._checked = runner

    def run(self, values: Values, after: Outcome | None) -> Outcome | None:
        """Call it in the device's session. If it raises `UnfusableError`, nothing has run."""
        inputs: dict[int, Any] = {value: values[value] for value in self._inputs}
        upstream = in_doubt([after, *[x.outcome for x in inputs.values()]])
        host = {value: on_host(inputs[value]) for value in self._on_host}
        key = (*[x.shape for x in inputs.values()], *[host[v].tobytes() for v in self._counts])
        planned = self._plans.get(key) or self._plan(key, inputs | host)
        if isinstance(planned, str):
            raise UnfusableError(planned)
        joined, fused = planned
        storages, constants = self._start(joined, inputs, host)
        outcome = fused.run(storages, constants, upstream)
        for value, (slot, position, shape, dtype) in joined.locations.items():
            place = Location(storages[slot], position)
            if value in inputs:
                inputs[value].place, inputs[value].outcome = place, outcome
            else:
                values[value] = Array(shape, dtype, place, outcome)
        for value in self._dying:
            del values[value]
        return outcome

    def _plan(self, key: Hashable, inputs: dict[int, Any]) -> tuple[Joined, _Fused] | str:
        if len(self._plans) == _KEPT_PLANS:
            del self._plans[next(iter(self._plans))]
        joiner = Joiner(inputs)
        try:
            for call, details in zip(self.calls, self._details, strict=True):
                joiner.add(call, *details)
        except UnfusableError as reason:
            self._plans[key] = str(reason)
        else:
            self._plans[key] = joiner.joined, self._fuse(joiner.joined)
        return self._plans[key]

    def _fuse(self, joined: Joined) -> _Fused:
        executor = (self._checked or self._details[0][0]).executor
        if not executor.device.runs_plans:
            return Encoded(joined, executor)
        from wyn.runtime.pipelines.chain import Chained

        return Chained(joined, executor.device, self._threads)

    def _start(
        self, joined: Joined, inputs: Values, host: dict[int, Any]
    ) -> tuple[dict[int, Storage], dict[int, bytes]]:
        executor = self._details[0][0].executor
        storages, constants = {}, {}
        for slot, runner, sizing in joined.filled:
            buffer, size, members = sizing
            if buffer.role == "constants":
                contents = [(position, host[value]) for value, position in members]
                constants[slot] = pack_constants(storage_size(size), contents)
            else:
                storages[slot] = runner.storage_for(sizing, inputs)
        users = Counter(storages.values())
        for slot in joined.exclusive.intersection(storages):
            if users[storages[slot]] > 1:
                storages[slot] = executor.clone(storages[slot])
        storages |= {slot: executor.device.allocate(joined.sizes[slot]) for slot in joined.work}
        return storages, constants
