"""A joined plan on Wasm: each worker goes through the modules' own plans, over one memory."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from wyn.runtime.devices import wasm
from wyn.runtime.devices.base import Device, Move, Storage
from wyn.runtime.pipelines.joining import Bound, Joined
from wyn.runtime.status import Outcome, in_doubt, ledger_of


class Chained:
    def __init__(self, joined: Joined, device: Device, threads: int | None) -> None:
        assert isinstance(device, wasm.WasmDevice)
        self._device, self._threads = device, threads
        self._executors = {x.runner.executor for x in joined.items if isinstance(x, Bound)}
        self._parts: list[tuple[wasm.Chain | None, list[Any]]] = []
        """Chains with their calls, and between them the copies, which the host makes."""
        for is_copy, group in itertools.groupby(joined.items, lambda x: isinstance(x, Move)):
            items: list[Any] = list(group)
            self._parts.append((None if is_copy else self._chain(items, len(joined.sizes)), items))

    def _chain(self, calls: list[Bound], slots: int) -> wasm.Chain:
        linked = []
        for runner, own, _ in calls:
            module = runner.executor.module
            assert isinstance(module, wasm.Module)
            linked.append(wasm.Call(module, runner.entry, [own[name] for name in runner.buffers]))
        chain = wasm.Chain(self._device, linked, slots)
        for number, call in enumerate(calls):
            chain.define(number, call.variables)
        return chain

    def run(
        self, storages: dict[int, Storage], constants: dict[int, bytes], upstream: list[Outcome]
    ) -> Outcome | None:
        """Leaves in `storages` what each slot ends with."""
        device, ledger = self._device, ledger_of(self._device)
        ledger.settle()
        if failures := in_doubt(upstream):
            return failures[0]
        for slot, data in constants.items():
            storages[slot] = device.allocate(len(data))
            device.write(storages[slot], np.frombuffer(data, np.uint8))
        current = [storages[slot] for slot in range(len(storages))]
        for chain, items in self._parts:
            if chain is None:
                device.run(items, current)
                continue
            workers, failed = chain.run(current, self._threads)
            for executor in self._executors:
                executor.workers = workers
            if failed is not None:
                runner, slots, _ = items[failed]
                status = next(b.name for b in runner.entry.buffers if b.role == "status")
                return ledger.record(runner.executor.checks, current[slots[status]], [])
        storages.update(enumerate(current))
        return None
