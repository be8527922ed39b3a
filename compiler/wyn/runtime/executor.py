"""A compiled artifact on a device: what all its entries share."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Final

from wyn.artifact.artifact import Artifact
from wyn.artifact.descriptor import Descriptor
from wyn.artifact.profile import Profile
from wyn.errors import CapacityError, DeviceError
from wyn.runtime.array import Array
from wyn.runtime.devices.base import (
    Bytes,
    Device,
    FailedCheck,
    Module,
    Region,
    Script,
    Storage,
    storage_size,
)
from wyn.runtime.devices.loop_probe import cuts_loops_short
from wyn.runtime.packing import Host, stored_bytes, too_large, upload
from wyn.runtime.status import Checks, ledger_of
from wyn.runtime.traces import Listener

WORTH_SHARING: Final = 1 << 12
"""The bytes below which a copy is quicker than sharing the host's memory."""
_FEATURES: Final = ("float16", "int64", "float64", "subgroups", "float_atomics", "float_controls")


def _common_limits(wanted: Profile, device: Device) -> Profile:
    """What a call is held to: the profile that it was compiled for, and the device's."""
    live = device.profile
    for feature in _FEATURES:
        if getattr(wanted, feature) and not getattr(live, feature):
            raise DeviceError(f"the profile `{wanted.name}` has {feature}, and {live.name} has not")
    if wanted.matrix_side not in (0, live.matrix_side):
        raise DeviceError(f"the profile `{wanted.name}` has matrices that {live.name} has not")
    if wanted.max_workgroup_bytes > live.max_workgroup_bytes and not wanted.is_cpu:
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


def _check_kernels(descriptor: Descriptor, limits: Profile) -> None:
    for entry in descriptor.entries:
        stored = {buffer.name for buffer in entry.buffers if buffer.space == "storage"}
        for kernel in entry.kernels:
            buffers = sum(use.name in stored for use in kernel.uses)
            for need in (
                (buffers, "storage buffers", limits.max_storage_buffers),
                (kernel.workgroup_size, "invocations in a workgroup", limits.max_workgroup_size),
            ):
                check_limit(kernel.name, *need, limits.name)


def check_limit(name: str, needed: int, what: str, allowed: int, owner: str) -> None:
    if needed > allowed:
        reason = f"`{name}` needs {needed} {what}, and {owner} allows {allowed}"
        raise CapacityError(reason, "compile it for this device, or run it on another")


class DeviceExecutor:
    def __init__(
        self, artifact: Artifact, device: Device, folder: str, threads: int | None = None
    ) -> None:
        self.threads: Final = 1 if artifact.descriptor.has_log else threads
        """The most that a call may use on a CPU. None is one for each core."""
        self.workers = 0
        """How many the last call used."""
        self.device: Final = device
        self.name: Final = device.name
        self.limits: Final = _common_limits(artifact.descriptor.profile, device)
        self.checks: Final = Checks(artifact.descriptor.sites, folder)
        self.has_stencil: Final = artifact.descriptor.has_stencil
        self._artifact = artifact
        _check_kernels(artifact.descriptor, self.limits)
        if device.is_software_gpu and cuts_loops_short(device):
            raise DeviceError(
                f"{device.name} stops loops after 65,535 rounds, which gives wrong results: "
                "upgrade Mesa, or run on `wasm`"
            )

    @property
    def listener(self) -> Listener:
        return self.checks.listener

    @listener.setter
    def listener(self, listener: Listener) -> None:
        self.checks.listener = listener

    @cached_property
    def module(self) -> Module:
        return self.device.load(self._artifact)

    @property
    def fallback_reason(self) -> str | None:
        with self.device.session():
            profile = self._artifact.descriptor.profile
            return self.device.single_threaded_because(profile, self.threads)

    def check_size(self, subject: str, size: int) -> None:
        limits = self.limits
        if storage_size(size) > limits.max_binding_bytes:
            raise too_large(subject, size, limits.max_binding_bytes, limits.name)

    def allocate(self, name: str, size: int) -> Storage:
        self.check_size(f"`{name}`", size)
        return self.device.allocate(size)

    def lend(self, data: Bytes) -> Storage:
        """Storage with those bytes, which nothing may write, as they may be the host's own."""
        storage = self.device.borrow(data) if len(data) >= WORTH_SHARING else None
        if not storage:
            self.device.write(storage := self.device.allocate(len(data)), data)
        return storage

    def clone(self, storage: Storage) -> Storage:
        clone = self.device.allocate(storage.size)
        self.device.copy(Region(storage, 0, storage.size), clone, 0)
        return clone

    def release(self) -> None:
        vars(self).pop("module", None)
        self.device.trim()

    def play(self, script: Script, storages: Sequence[Storage]) -> None:
        try:
            self.workers = max(self.workers, self.device.play(script, storages, self.threads))
        except FailedCheck as failed:
            raise self.checks.error_in(*failed.args) or failed from None

    def to_device(self, array: Host) -> Array:
        """One that no binding can hold waits on the host, to be taken in pieces."""
        if self.limits.takes_pieces and stored_bytes(array) > self.limits.max_binding_bytes:
            return Array(array.shape, array.dtype, array.copy())
        with self.device.session():
            return Array(array.shape, array.dtype, upload(self.device, array))

    def sync(self) -> None:
        self.device.in_session(self._sync, time.monotonic())

    def _sync(self, since: float) -> None:
        ledger_of(self.device).wait()
        self.checks.raise_first(since)
