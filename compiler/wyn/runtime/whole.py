"""Runs a plan that its Wasm module holds, in place of walking its steps."""

from __future__ import annotations

from functools import partial
from typing import TypeAlias

import numpy as np

from wyn.artifact import plan
from wyn.artifact.descriptor import Entry
from wyn.runtime.devices.base import Storage
from wyn.runtime.devices.wasm import Call, Chain, Module
from wyn.runtime.executor import DeviceExecutor
from wyn.runtime.walker import Walker

_Given: TypeAlias = tuple[dict[str, bytes], dict[str, int]]
"""The constants and the variables that a call's arguments define."""


class WholePlan:
    def __init__(self, executor: DeviceExecutor, entry: Entry) -> None:
        module = executor.module
        assert isinstance(module, Module)
        self._executor, self._device = executor, module.device
        self._names = [buffer.name for buffer in entry.buffers]
        self._chain = Chain(module.device, [Call(module, entry, range(len(self._names)))])
        self._constants: dict[str, Storage] = {}
        self._may_fail_late = all(
            isinstance(step, plan.Dispatch | plan.Copy | plan.Swap | plan.Repeat)
            for step in plan.nested(entry.steps)
        )
        """Whether the result has its shapes and its storage, even if the plan is cut short."""
        varying = plan.Read | plan.Alloc | plan.Swap | plan.While
        self._may_replay = not any(isinstance(step, varying) for step in plan.nested(entry.steps))
        self._defined: _Given | None = None

    def __call__(self, walker: Walker) -> None:
        device, chain = self._device, self._chain
        given = dict(walker.constants), dict(walker.variables)
        if not self._may_fail_late:
            for outcome in walker.upstream:
                outcome.check()
        self._define(given)
        storages = [self._constants.get(name) or walker.storages[name] for name in self._names]
        before = list(storages)
        if walker.timing and not walker.timed:
            walker.timed.append(None)
            device.mark_start()
        self._executor.workers, failed = chain.run(storages, self._executor.threads)
        if failed is None:
            walker.storages.update(zip(self._names, storages, strict=True))
            walker.variables.update(chain.variables(0))
        elif not self._may_fail_late:
            walker.read([])  # Raises.
        if failed is None and self._may_replay and storages == before:
            walker.note(partial(self._again, given), before)
        else:
            walker.issued = None

    def _define(self, given: _Given) -> None:
        """Unless it is still there from the last call."""
        if given is not self._defined:
            self._defined, (constants, variables) = None, given
            for name, contents in constants.items():
                if name not in self._constants:
                    self._constants[name] = self._device.allocate(len(contents))
                self._device.write(self._constants[name], np.frombuffer(contents, np.uint8))
            self._chain.define(0, variables)
            self._defined = given

    def _again(self, given: _Given, storages: list[Storage]) -> None:
        """A failure is left in the status, as on a GPU."""
        self._define(given)
        self._executor.workers, _ = self._chain.run(storages, self._executor.threads)
