"""Runs the steps of a plan on any device. `step_run.py` has those that only issue commands."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from math import prod
from typing import Any, Final, Literal, TypeAlias

import numpy as np

from wyn.artifact import plan
from wyn.artifact.descriptor import Kernel
from wyn.runtime.devices.base import Bytes, Launch, Region, Script, Storage
from wyn.runtime.executor import DeviceExecutor
from wyn.runtime.formula import Variables, formula
from wyn.runtime.replay import COMMANDS_AT_ONCE, Issue
from wyn.runtime.status import STATUS_BYTES, Outcome, ledger_of
from wyn.runtime.step_run import (
    WORD,
    BoundKernel,
    LinkedCall,
    Recording,
    StepRun,
    check_region,
    is_straight,
    linked,
)

Timing: TypeAlias = Literal["call", "kernels"]
Action: TypeAlias = Callable[["Walker"], None]

_ONCE: Final = range(1)
_MOST_ISSUES: Final = 1024
_MOST_ALLOCATED: Final = 1 << 30
"""A call with more of either is too long to gain from a replay."""


class Walker:
    """The state of one call: its variables, and the storage that each buffer's name has now."""

    def __init__(self, executor: DeviceExecutor, variables: Mapping[str, int]) -> None:
        self._executor, self._device = executor, executor.device
        executor.workers = 0
        self.variables: Final = Variables(variables)
        self.storages: Final[dict[str, Storage]] = {}
        self.constants: Final[dict[str, bytes]] = {}
        """What the arguments put in each buffer of that role."""
        self.handles: dict[str, Any] = {}
        """The targets, textures and samplers of a frame, by name."""
        self.checks = executor.checks
        self.status: Storage | None = None
        self.upstream: list[Outcome] = []
        """Of the calls that made the arguments."""
        self.timing: Timing | None = None
        self.timed: Final[list[Kernel | None]] = []
        """What each marked start is of: None for the whole call."""
        self.is_marked = False
        """Whether the moment after the last command has been marked."""
        self._unsubmitted = 0
        self.issued: list[tuple[Issue | Script, list[Storage | int]]] | None = None
        """What a replay would do. None if nobody asks, or once the call turns out to allow none."""
        self.workgroups = 0
        """Of what has been issued."""
        self.allocated: Final[dict[int, int]] = {}
        """For the serial of each block that the plan has allocated, the most bytes that it used."""

    def identity(self, storage: Storage) -> Storage | int:
        """What a replay knows it by. The storages that took turns in one block become one."""
        return storage.block.serial if storage.block.serial in self.allocated else storage

    def note(self, issue: Issue | Script, storages: list[Storage], workgroups: int = 0) -> None:
        if self.issued is not None:
            self.issued.append((issue, [*map(self.identity, storages)]))
            self.workgroups += workgroups
            self.issued = self.issued if len(self.issued) <= _MOST_ISSUES else None

    def mark_end(self) -> None:
        if self.timing == "call" and self.timed and not self.is_marked:
            self._device.mark_time()
            self.is_marked = True

    def allocate(self, name: str, size: int) -> Storage:
        self.storages.pop(name, None)  # First, so that its block can serve again.
        storage = self.storages[name] = self._executor.allocate(name, size)
        if self.issued is not None:
            serial = storage.block.serial
            self.allocated[serial] = max(self.allocated.get(serial, 0), storage.size)
            self.issued = self.issued if sum(self.allocated.values()) <= _MOST_ALLOCATED else None
        return storage

    def read(self, regions: list[Region]) -> list[Bytes]:
        """Waits. Raises if a check has failed, as the contents then mean nothing."""
        self._unsubmitted, self.issued = 0, None
        self.mark_end()
        regions = [*regions, Region(self.status, 0, STATUS_BYTES)] if self.status else regions
        if self.upstream:
            contents = ledger_of(self._device).settle(regions)
        else:
            contents = self._device.read(regions) if regions else []
        for outcome in self.upstream:
            outcome.check()
        if self.status and (error := self.checks.error_in(contents.pop())):
            raise error
        return contents

    def run(self, actions: Sequence[Action]) -> None:
        for action in actions:
            action(self)

    def play(self, step_run: StepRun, rounds: range = _ONCE) -> None:
        storages = [self.storages[name] for name in step_run.buffers]
        recording = step_run.recording(self.variables, self.constants, storages, rounds)
        if recording.script.commands:
            self._issue(recording, storages)
        self.variables.update(recording.assigned)
        for name, position in recording.swapped:
            self.storages[name] = storages[position]
        if recording.failure:
            self.read([])  # An earlier failure on the device comes first.
            raise self.checks.error(*recording.failure)

    def _issue(self, recording: Recording, storages: list[Storage]) -> None:
        if self.timing == "kernels":
            self._time_each(recording, storages)
            return
        if self.timing and not self.timed:
            self.timed.append(None)
            self._device.mark_start()
        self.is_marked = False
        is_due = self._unsubmitted >= COMMANDS_AT_ONCE // 2
        if is_due and not self.timing and not self._device.is_held:
            self._device.submit()
            self._unsubmitted = 0
        self._executor.play(recording.script, storages)
        self._unsubmitted += len(recording.script.commands)
        if self.issued is not None:
            grids = [x.grid for x in recording.script.commands if isinstance(x, Launch)]
            self.note(recording.script, storages, sum(map(prod, grids)))

    def _time_each(self, recording: Recording, storages: list[Storage]) -> None:
        kernels = iter(recording.kernels)
        for command in recording.script.commands:
            if isinstance(command, Launch):
                self.timed.append(next(kernels))
                self._device.mark_start()
            self._executor.play(Script([command]), storages)
            if isinstance(command, Launch):
                self._device.mark_time()


class Route:
    """Turns steps into the actions that walk them. An action among the steps stays as it is."""

    def __init__(self, bound_kernels: Mapping[str, BoundKernel]) -> None:
        self._launchers = bound_kernels
        self._routines: dict[int, tuple[object, list[Action]]] = {}

    def actions(self, steps: Sequence[plan.Step | Action]) -> list[Action]:
        return self._actions(tuple(linked(steps, {})))

    def _actions(self, steps: Sequence[Any]) -> list[Action]:
        actions: list[Action] = []
        for kind, group in itertools.groupby(steps, lambda x: is_straight(x) or type(x)):
            alike: list[Any] = list(group)
            if kind is True:
                actions.append(self._straight(alike))
            elif kind is plan.Read:
                actions.append(self._reads(alike))
            else:
                actions += [x if callable(x) else _COMPILERS[type(x)](self, x) for x in alike]
        return actions

    def _straight(self, steps: Sequence[plan.Step]) -> Action:
        step_run = StepRun(steps, self._launchers)
        return lambda walker: walker.play(step_run)

    def _reads(self, steps: Sequence[plan.Read]) -> Action:
        def read(walker: Walker) -> None:
            regions = []
            for step in steps:
                storage = walker.storages[step.buffer]
                check_region(step.buffer, storage.size, step.offset, WORD.size)
                regions.append(Region(storage, step.offset, WORD.size))
            for step, word in zip(steps, walker.read(regions), strict=True):
                walker.variables[step.variable] = int(word.view(np.int32)[0])

        return read

    def _repeat(self, step: plan.Repeat) -> Action:
        if all(map(is_straight, step.steps)):
            return self._repeat_straight(step)
        count, body = formula(step.count), self._actions(step.steps)

        def repeat(walker: Walker) -> None:
            for counter in range(count(walker.variables)):
                walker.variables[step.counter] = counter
                walker.run(body)

        return repeat

    def _repeat_straight(self, step: plan.Repeat) -> Action:
        count = formula(step.count)
        step_run = StepRun(step.steps, self._launchers, step.counter)
        # Even, so that alternating buffers end where they began and the same commands come again.
        at_once = 2 * max(1, COMMANDS_AT_ONCE // 2 // max(1, step_run.length))

        def repeat(walker: Walker) -> None:
            rounds = range(count(walker.variables))
            for start in rounds[::at_once]:
                walker.play(step_run, rounds[start : start + at_once])

        return repeat

    def _while(self, step: plan.While) -> Action:
        condition = formula(step.condition)
        test, body = self._actions(step.test), self._actions(step.steps)

        def loop(walker: Walker) -> None:
            walker.run(test)
            while condition(walker.variables):
                walker.run(body)
                walker.run(test)

        return loop

    def _if(self, step: plan.If) -> Action:
        condition = formula(step.condition)
        then, otherwise = self._actions(step.then), self._actions(step.otherwise)
        return lambda walker: walker.run(then if condition(walker.variables) else otherwise)

    def _call(self, step: LinkedCall) -> Action:
        if id(step.steps) not in self._routines:
            self._routines[id(step.steps)] = step.steps, self._actions(step.steps)
        _, body = self._routines[id(step.steps)]

        def call(walker: Walker) -> None:
            storages = walker.storages
            own = {name: storages[name] for name in step.lent}
            storages.update({name: storages[other] for name, other in step.lent.items()})
            walker.run(body)
            storages.update(own)

        return call

    def _alloc(self, step: plan.Alloc) -> Action:
        size = formula(step.bytes)

        def alloc(walker: Walker) -> None:
            walker.allocate(step.buffer, size(walker.variables))

        return alloc


_COMPILERS: Final[dict[type, Callable[[Route, Any], Action]]] = {
    plan.Repeat: Route._repeat,
    plan.While: Route._while,
    plan.If: Route._if,
    LinkedCall: Route._call,
    plan.Alloc: Route._alloc,
}
