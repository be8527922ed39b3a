"""Whole plans, of one program or of several, run one after another in a single call."""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, Final, NamedTuple

import numpy as np
import wasmtime

from wyn.artifact import control, plan
from wyn.artifact.descriptor import Entry
from wyn.runtime.devices.base import Region, Storage, no_room
from wyn.runtime.devices.thread_pool import available_cores
from wyn.runtime.devices.wasm.device import Ending, Module, WasmDevice
from wyn.runtime.devices.wasm.engine import Engine, Export
from wyn.runtime.packing import too_large

_WORTH_A_THREAD: Final = 100
"""The microseconds of work that must be left to share for one more worker to repay its waking."""
_BRIEF: Final = 30_000
"""The microseconds for which Ctrl-C may have to wait."""
_PROGRESS: Final = control.SEATS + 4
"""In each worker's seat, the number of the call that it is in."""
_KEPT_COSTS: Final = 256

_DRIVER: Final = f"""
(table (export "plans") 0 funcref)
(type $plan (func (param i32 i32 i32 i32)))
(func (export "run") (param $control i32) (param $calls i32) (param $worker i32) (param $stack i32)
  (local $number i32) (local $call i32)
  (loop
    (i32.store offset={_PROGRESS}
      (i32.add (local.get $control) (i32.mul (local.get $worker) (i32.const {control.SEAT_BYTES})))
      (local.get $number))
    (local.set $call (i32.add (local.get $calls) (i32.shl (local.get $number) (i32.const 3))))
    (call_indirect (type $plan)
      (local.get $control) (i32.load offset=8 (local.get $call))
      (local.get $worker) (local.get $stack)
      (i32.load offset=4 (local.get $call)))
    (local.tee $number (i32.add (local.get $number) (i32.const 1)))
    (br_if 0 (i32.lt_u (i32.load (local.get $calls))))))
"""
"""Goes through a count, and that many pairs of a plan's place in the table and its frame."""


class Call(NamedTuple):
    module: Module
    entry: Entry
    slots: Sequence[int]
    """For each of the entry's buffers, its place among the chain's storages. Plans swap storages,
    so buffers that share a slot must have one size."""


class Finish(NamedTuple):
    workers: int
    failed: int | None
    """The call in which a check failed. Its status buffer says which, and no later call ran."""


class Chain:
    """Use it inside the device's session."""

    def __init__(self, device: WasmDevice, calls: Sequence[Call], slots: int = 0) -> None:
        """`slots` counts the storages, if there are more than the calls use."""
        self._device, self._calls = device, calls
        plans = {(call.module, call.entry.name): call.entry for call in calls}
        self._plans = {key: number for number, key in enumerate(plans)}
        self._allocates = any(_allocates(entry.steps) for entry in plans.values())
        self._stack_bytes = max(module.stack_bytes for module, _ in plans)
        self._has_threads = device.profile.threads and all(m.profile.threads for m, _ in plans)
        self._drivers: dict[int, Export] = {}
        self._costs: dict[tuple[object, ...], list[int]] = {}

        # In words: the list for the driver, then each call's frame, then each slot's cell.
        self._frames, end = [], 1 + 2 * len(calls)
        for call in calls:
            self._frames.append(end)
            end += len(call.slots) + len(call.entry.variables)
        slots = max([slots, *(slot + 1 for call in calls for slot in call.slots)])
        self._room = device.allocate(4 * end + 8 * slots)
        self._words = device.view(Region(self._room, 0, 4 * end + 8 * slots)).view(np.uint32)
        self._cells, self._start = self._words[end:], self._room.block.handle
        self._words[0] = len(calls)
        for number, (call, frame) in enumerate(zip(calls, self._frames, strict=True)):
            pair = self._plans[call.module, call.entry.name], self._start + 4 * frame
            self._words[1 + 2 * number : 3 + 2 * number] = pair
            cells = [self._start + 4 * end + 8 * slot for slot in call.slots]
            self._words[frame : frame + len(cells)] = cells
        self._estimates = [[0, 0, 1]] * len(calls)

    def define(self, number: int, variables: Mapping[str, int]) -> None:
        """Gives a call the variables that its arguments define, for this run and later ones."""
        module, entry, slots = self._calls[number]
        values = [variables.get(name, 0) & 0xFFFFFFFF for name in entry.variables]
        first = self._frames[number] + len(slots)
        self._words[first : first + len(values)] = values
        if (key := (module, entry.name, *values)) not in self._costs:
            if len(self._costs) == _KEPT_COSTS:
                self._costs.clear()
            cost = module.export(f"cost.{entry.name}", 0, 1, 3)
            self._costs[key] = cost(self._start + 4 * self._frames[number])
        self._estimates[number] = self._costs[key]

    def variables(self, number: int) -> dict[str, int]:
        """After a run, those of a call that lay out its result."""
        _, entry, slots = self._calls[number]
        first = self._frames[number] + len(slots)
        values = self._words[first : first + len(entry.variables)].view(np.int32)
        return dict(zip(entry.variables, values.tolist(), strict=True))

    def run(self, storages: list[Storage], threads: int | None = None) -> Finish:
        """`storages` has one for each slot, and is left with what the slots have at the end. The
        constants are in storage like any other buffer. `threads` limits the workers."""
        totals, spares, widths = zip(*self._estimates, strict=True)
        workers = _workers_for(sum(spares), max(widths), threads) if self._has_threads else 1
        before = [word for storage in storages for word in (storage.block.handle, storage.size)]
        struct.pack_into(f"<{len(before)}I", self._cells.data, 0, *before)
        alone = len(self._calls) == 1
        ending = self._device.launch(
            self._plan if alone else self._driver,
            self._start + 4 * self._frames[0] * alone,
            self._stack_bytes,
            workers,
            sum(totals) < _BRIEF,
            *[self._device.heap] * self._allocates,
        )
        if ending.trapped:
            return Finish(ending.workers, self._failed(ending))
        if (after := self._cells.tolist()) != before:
            known = {storage.block.handle: storage for storage in storages}
            for slot, (address, size) in enumerate(zip(after[::2], after[1::2], strict=True)):
                if address not in known:
                    known[address] = self._device.claim(address, size)
                storages[slot] = known[address]
        return Finish(ending.workers, None)

    def _failed(self, ending: Ending) -> int:
        seats = range(_PROGRESS, len(ending.control), control.SEAT_BYTES)
        number = max(ending.word(seat) for seat in seats)
        if wanted := ending.word(control.WANTED, "Q"):
            module, entry, _ = self._calls[number]
            if wanted > (limit := module.profile.max_binding_bytes):
                raise too_large(f"an array of `{entry.name}`", wanted, limit, module.profile.name)
            raise no_room(self._device.name, wanted, " in its 4 GiB")
        return number

    def _plan(self, worker: int) -> Export:
        module, entry, _ = self._calls[0]
        return module.export(f"plan.{entry.name}", worker)

    def _driver(self, worker: int) -> Export:
        """A table holds only functions of its own store, so the modules get new instances."""
        if worker not in self._drivers:
            engine = self._device.engine
            store = engine.new_store()
            driver = engine.instantiate(store, _compiled_driver(engine))
            instances: dict[Module, Any] = {}
            for module, name in self._plans:
                if module not in instances:
                    instances[module] = engine.instantiate(store, module.compiled)
                function = Export(store, instances[module], f"plan.{name}", 4).function
                driver["plans"].grow(store, 1, function)
            self._drivers[worker] = Export(store, driver, "run", 4)
        return self._drivers[worker]


def _workers_for(spare: int, width: int, threads: int | None) -> int:
    useful = min(width, 1 + spare // _WORTH_A_THREAD)
    return min(useful, threads or available_cores()) if useful > 1 else 1


@cache
def _compiled_driver(engine: Engine) -> wasmtime.Module:
    return engine.compile(engine.assemble(_DRIVER))


def _allocates(steps: Sequence[plan.Step]) -> bool:
    return any(isinstance(step, plan.Alloc) for step in plan.nested(steps))
