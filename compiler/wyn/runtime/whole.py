"""Runs a plan that its Wasm module holds, in place of walking its steps."""

from __future__ import annotations

import numpy as np

from wyn.artifact import plan
from wyn.artifact.descriptor import Entry
from wyn.runtime.devices.base import Storage
from wyn.runtime.devices.wasm import Call, Chain, Module
from wyn.runtime.executor import DeviceExecutor
from wyn.runtime.walker import Walker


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

    def __call__(self, walker: Walker) -> None:
        device, chain = self._device, self._chain
        if not self._may_fail_late:
            for outcome in walker.upstream:
                outcome.check()
        for name, contents in walker.constants.items():
            if name not in self._constants:
                self._constants[name] = device.allocate(len(contents))
            device.write(self._constants[name], np.frombuffer(contents, np.uint8))
        storages = [self._constants.get(name) or walker.storages[name] for name in self._names]
        chain.define(0, walker.variables)
        if walker.timing and not walker.timed:
            walker.timed.append(None)
            device.mark_start()
        self._executor.workers, failed = chain.run(storages, self._executor.threads)
        if failed is None:
            walker.storages.update(zip(self._names, storages, strict=True))
            walker.variables.update(chain.variables(0))
        elif not self._may_fail_late:
            walker.read([])  # Raises.
