"""A compiled artifact on a device: arguments into buffers, the plan, and buffers into results."""

from __future__ import annotations

import base64
from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from typing import Any, Final

import numpy as np

from wyn.artifact.artifact import Artifact
from wyn.artifact.descriptor import Buffer, Entry, Group, Kernel, fields_of
from wyn.artifact.profile import Profile
from wyn.errors import DeviceError
from wyn.runtime.array import Array
from wyn.runtime.devices.base import Binding, Device, Module, Region, Storage, storage_size
from wyn.runtime.packing import (
    DTYPES,
    Host,
    Place,
    download,
    extent,
    pack,
    position_of,
    shape_of,
    upload,
)
from wyn.runtime.status import STATUS_BYTES, Checks, Outcome, ledger_of
from wyn.runtime.values import Arguments, Leaf, assemble, check_updatable
from wyn.runtime.walker import Launcher, Timing, Walker

_FEATURES: Final = ("float16", "int64", "float64")
_CLEAR_STATUS: Final = np.zeros(STATUS_BYTES, np.uint8)


def _common_limits(wanted: Profile, device: Device) -> Profile:
    """What a call is held to: the profile that it was compiled for, and the device's."""
    live = device.profile
    for feature in _FEATURES:
        if getattr(wanted, feature) and not getattr(live, feature):
            raise DeviceError(f"the profile `{wanted.name}` has {feature}, and {live.name} has not")
    if wanted.max_workgroup_bytes > live.max_workgroup_bytes and wanted.target != "wasm":
        raise DeviceError(f"the profile `{wanted.name}` has more workgroup memory than {live.name}")
    return replace(
        wanted,
        name=live.name if wanted == live else f"`{wanted.name}` on {live.name}",
        push_constant_bytes=min(wanted.push_constant_bytes, live.push_constant_bytes),
        max_workgroup_size=min(wanted.max_workgroup_size, live.max_workgroup_size),
        max_workgroups=min(wanted.max_workgroups, live.max_workgroups),
        max_storage_buffers=min(wanted.max_storage_buffers, live.max_storage_buffers),
        max_binding_bytes=min(wanted.max_binding_bytes, live.max_binding_bytes),
    )


class DeviceExecutor:
    def __init__(self, artifact: Artifact, device: Device, folder: str) -> None:
        self.device: Final = device
        self.name: Final = device.name
        self.limits: Final = _common_limits(artifact.descriptor.profile, device)
        self.checks: Final = Checks(artifact.descriptor.sites, folder)
        self._artifact = artifact

    @cached_property
    def module(self) -> Module:
        return self.device.load(self._artifact)

    def to_device(self, array: Host) -> Array:
        with self.device.session():
            return Array(array.shape, array.dtype, upload(self.device, array))

    def sync(self) -> None:
        with self.device.session():
            ledger_of(self.device).settle()
            self.device.wait()
            if unreported := self.checks.unreported:
                first = unreported[0]
                unreported.clear()
                raise first


class PlanRunner:
    """Runs one compute entry, and keeps what its calls share."""

    def __init__(self, executor: DeviceExecutor, entry: Entry) -> None:
        self._executor, self._device, self._entry = executor, executor.device, entry
        self._result = entry.result or Group("tuple", {})
        self._buffers = {buffer.name: buffer for buffer in entry.buffers}
        writable = {use.name for k in entry.kernels for use in k.uses if use.access == "write"}
        self._exclusive = [
            buffer.name
            for buffer in entry.buffers
            if buffer.role in ("input", "storage") and (buffer.written or buffer.name in writable)
        ]
        """Arguments' buffers that may not share their storage with another."""
        self._launchers: dict[str, Launcher] = {}
        self._tables: dict[str, Storage] = {}

    def run(self, arguments: Arguments) -> Any:
        arrays = self._bring(arguments)
        with self._device.session():
            walker = self._walk(arguments)
            if arrays:
                return self._resident_result(walker, arguments)
            return assemble(self._result, download(self._result_places(walker), walker.read))

    def time(self, arguments: Arguments, timing: Timing) -> list[tuple[Kernel, float]]:
        self._bring(arguments)
        with self._device.session():
            try:
                walker = self._walk(arguments, timing)
                if timing == "call" and walker.timed:
                    self._device.mark_time()
            finally:
                times = self._device.take_times()
            walker.read([])
            self._update_written(walker, arguments, None)
        spans = zip(walker.timed, times[::2], times[1::2], strict=True)
        return [(kernel, (end - start) / 1e9) for kernel, start, end in spans]

    def _bring(self, arguments: Arguments) -> list[Array]:
        """Outside the session, since waiting for a second device inside it could deadlock."""
        arrays = arguments.arrays()
        if arrays:
            check_updatable(self._written(arguments))
        for array in arrays:
            array.move_to(self._device)
        return arrays

    def _walk(self, arguments: Arguments, timing: Timing | None = None) -> Walker:
        executor, entry = self._executor, self._entry
        walker = Walker(
            self._device,
            executor.limits,
            executor.checks,
            self._launcher,
            entry.constants,
            arguments.variables,
        )
        walker.timing = timing
        outcomes = [array.outcome for array in arguments.arrays()]
        walker.upstream = [outcome for outcome in outcomes if outcome and not outcome.is_success]

        leaves = defaultdict(list)
        for parameter in arguments.leaves.values():
            for leaf in parameter:
                leaves[leaf.field.buffer].append(leaf)
        for buffer in entry.buffers:
            self._prepare(walker, buffer, leaves[buffer.name])
        for name in self._exclusive:
            self._unshare(walker, name)
        walker.run(entry.steps)
        return walker

    def _prepare(self, walker: Walker, buffer: Buffer, leaves: list[Leaf]) -> None:
        name = buffer.name
        size = 0 if buffer.bytes is None else max(0, walker.value(buffer.bytes))
        if buffer.role == "constants":
            self._check_push(buffer, size)
            packed = self._pack(walker, storage_size(size), leaves)
            walker.constant_bytes = bytearray(packed.data)
        elif buffer.role == "status":
            walker.status = walker.allocate(name, STATUS_BYTES)
            self._device.write(walker.status, _CLEAR_STATUS)
        elif buffer.role == "table":
            if name not in self._tables:
                data = base64.b64decode(buffer.initial or "")
                data += bytes(-len(data) % 4)
                self._tables[name] = walker.allocate(name, max(size, len(data)))
                self._device.write(self._tables[name], np.frombuffer(data, np.uint8))
            walker.storages[name] = self._tables[name]
        elif not leaves:
            walker.allocate(name, size)
        elif storage := self._fitting_storage(walker, size, leaves):
            walker.storages[name] = storage
        else:
            storage = walker.allocate(name, size)
            self._device.write(storage, self._pack(walker, size, leaves))
            for leaf in leaves:
                _adopt(walker, leaf)  # So that the next call finds it in place.

    def _check_push(self, buffer: Buffer, size: int) -> None:
        limits = self._executor.limits
        if buffer.space == "push" and size > limits.push_constant_bytes:
            raise DeviceError(
                f"`{self._entry.name}` needs {size} bytes of push constants, "
                f"and {limits.name} allows {limits.push_constant_bytes}"
            )

    def _pack(self, walker: Walker, size: int, leaves: list[Leaf]) -> Any:
        variables = walker.variables
        return pack(size, [(position_of(x.field, variables), np.asarray(x.data)) for x in leaves])

    def _fitting_storage(self, walker: Walker, size: int, leaves: list[Leaf]) -> Storage | None:
        """The storage in which all the leaves already lie as the entry wants them, if any."""
        storages = set()
        for leaf in leaves:
            if not isinstance(leaf.data, Array) or not isinstance(leaf.data.place, Place):
                return None
            storage, position = leaf.data.place
            if not position.same_as(position_of(leaf.field, walker.variables), leaf.data.shape):
                return None
            storages.add(storage)
        fits = (
            len(storages) == 1 and size <= storage.size <= self._executor.limits.max_binding_bytes
        )
        return storage if fits else None

    def _unshare(self, walker: Walker, name: str) -> None:
        """Gives a buffer storage of its own, if two parameters were given the same array."""
        storage = walker.storages[name]
        if sum(other is storage for other in walker.storages.values()) > 1:
            walker.storages[name] = self._clone(storage)

    def _clone(self, storage: Storage) -> Storage:
        clone = self._device.allocate(storage.size)
        self._device.copy(Region(storage, 0, storage.size), clone, 0)
        return clone

    def _result_places(self, walker: Walker) -> list[tuple[Place, tuple[int, ...], Any]]:
        places = []
        for field in fields_of(self._result):
            try:
                shape = shape_of(field, walker.variables)
                place = Place(walker.storages[field.buffer], position_of(field, walker.variables))
            except KeyError as error:
                raise DeviceError(f"the plan leaves the result's {error} undefined") from None
            places.append((place, shape, DTYPES[field.scalar]))
        return places

    def _resident_result(self, walker: Walker, arguments: Arguments) -> Any:
        outcome = None
        if walker.status or walker.upstream:
            ledger = ledger_of(self._device)
            outcome = ledger.record(self._executor.checks, walker.status, walker.upstream)
        self._update_written(walker, arguments, outcome)
        for name in {field.buffer for field in fields_of(self._result)}:
            if self._buffers[name].role not in ("output", "scratch"):
                # Shared with an argument, it would change when that is next updated in place.
                walker.storages[name] = self._clone(walker.storages[name])
        arrays = []
        for place, shape, dtype in self._result_places(walker):
            extent(place.position, shape, dtype, place.storage.size)
            arrays.append(Array(shape, dtype, place, outcome))
        return assemble(self._result, arrays)

    def _update_written(
        self, walker: Walker, arguments: Arguments, outcome: Outcome | None
    ) -> None:
        for leaf in self._written(arguments):
            if leaf.resident is not None:
                _adopt(walker, leaf)
                leaf.resident.outcome = outcome

    def _written(self, arguments: Arguments) -> list[Leaf]:
        leaves = [leaf for leaves in arguments.leaves.values() for leaf in leaves]
        return [leaf for leaf in leaves if self._buffers[leaf.field.buffer].written]

    def _launcher(self, name: str) -> Launcher:
        if name not in self._launchers:
            kernel = next(kernel for kernel in self._entry.kernels if kernel.name == name)
            used = [(self._buffers[use.name], use.access == "write") for use in kernel.uses]
            self._check_limits(kernel, [buffer for buffer, _ in used])
            bindings = [
                Binding(b.set or 0, b.binding or 0, b.space, writable, b.role == "constants")
                for b, writable in used
            ]
            names = tuple(None if b.role == "constants" else b.name for b, _ in used)
            pipeline = self._executor.module.pipeline(name, bindings)
            self._launchers[name] = Launcher(kernel, pipeline, names)
        return self._launchers[name]

    def _check_limits(self, kernel: Kernel, buffers: list[Buffer]) -> None:
        limits = self._executor.limits
        storage_buffers = sum(buffer.space == "storage" for buffer in buffers)
        for what, needed, allowed in (
            ("storage buffers", storage_buffers, limits.max_storage_buffers),
            ("invocations in a workgroup", kernel.workgroup_size, limits.max_workgroup_size),
        ):
            if needed > allowed:
                raise DeviceError(
                    f"`{kernel.name}` needs {needed} {what}, and {limits.name} allows {allowed}"
                )


def _adopt(walker: Walker, leaf: Leaf) -> None:
    """Points a resident argument at the copy of it that the call has."""
    if isinstance(leaf.data, Array):
        position = position_of(leaf.field, walker.variables)
        leaf.data.place = Place(walker.storages[leaf.field.buffer], position)
