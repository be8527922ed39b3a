"""Runs the steps of a plan on any device."""

from __future__ import annotations

import struct
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Final, Literal, TypeAlias

import numpy as np

from wyn.artifact import plan
from wyn.artifact.descriptor import Constant, Kernel
from wyn.artifact.expression import Expression, evaluate
from wyn.artifact.profile import Profile
from wyn.errors import DeviceError
from wyn.runtime.devices.base import (
    Bytes,
    Device,
    IndirectPipeline,
    Pipeline,
    Region,
    Storage,
    storage_size,
)
from wyn.runtime.packing import too_large
from wyn.runtime.status import STATUS_BYTES, Checks, Outcome

Timing: TypeAlias = Literal["call", "kernels"]

_WORD: Final = struct.Struct("<I")


@dataclass(frozen=True, slots=True)
class Launcher:
    kernel: Kernel
    pipeline: Pipeline
    buffers: tuple[str | None, ...]
    """One for each of the pipeline's bindings: None for the constants."""


class Walker:
    """The state of one call: its variables, and the storage that each buffer's name has now."""

    def __init__(
        self,
        device: Device,
        limits: Profile,
        checks: Checks,
        launchers: Callable[[str], Launcher],
        constants: Sequence[Constant],
        variables: Mapping[str, int],
    ) -> None:
        self._device, self._limits, self._checks = device, limits, checks
        self._launchers, self._constants = launchers, constants
        self.variables: Final = dict(variables)
        self.storages: Final[dict[str, Storage]] = {}
        self.constant_bytes = bytearray()
        self.status: Storage | None = None
        self.upstream: list[Outcome] = []
        """Of the calls that made the arguments."""
        self.timing: Timing | None = None
        self.timed: Final[list[Kernel]] = []
        """The kernels whose start was marked."""

    def value(self, expression: Expression) -> int:
        try:
            return evaluate(expression, self.variables)
        except KeyError as error:
            raise DeviceError(f"the plan uses the variable {error} before it is set") from None

    def allocate(self, name: str, size: int) -> Storage:
        limit = self._limits.max_binding_bytes
        if storage_size(size) > limit:
            raise too_large(f"`{name}`", size, limit, self._limits.name)
        self.storages.pop(name, None)  # First, so that its block can serve again.
        storage = self.storages[name] = self._device.allocate(size)
        return storage

    def read(self, regions: list[Region]) -> list[Bytes]:
        """Waits. Raises if a check has failed, as the contents then mean nothing."""
        for outcome in self.upstream:
            outcome.check()
        if self.status is None:
            return self._device.read(regions) if regions else []
        *contents, status = self._device.read([*regions, Region(self.status, 0, STATUS_BYTES)])
        if error := self._checks.error_in(status):
            raise error
        return contents

    def run(self, steps: Sequence[plan.Step]) -> None:
        for step in steps:
            _HANDLERS[type(step)](self, step)

    def _dispatch(self, step: plan.Dispatch) -> None:
        x, y, z = [self.value(count) for count in step.grid]
        if min(x, y, z) <= 0:
            return
        if max(x, y, z) > self._limits.max_workgroups:
            raise DeviceError(
                f"`{step.kernel}` needs a grid of {x} by {y} by {z} workgroups, and "
                f"{self._limits.name} allows {self._limits.max_workgroups} in each dimension"
            )
        launcher = self._launchers(step.kernel)
        storages = [None if name is None else self.storages[name] for name in launcher.buffers]
        constants = self._current_constants() if None in launcher.buffers else b""
        if self.timing == "kernels" or (self.timing and not self.timed):
            self.timed.append(launcher.kernel)
            self._device.mark_time()
        pipeline = launcher.pipeline
        if step.indirect and isinstance(pipeline, IndirectPipeline):
            counts = self._region(step.indirect.buffer, step.indirect.offset, 3 * _WORD.size)
            pipeline.dispatch(storages, constants, counts)
        else:
            pipeline.dispatch(storages, constants, (x, y, z))
        if self.timing == "kernels":
            self._device.mark_time()

    def _current_constants(self) -> bytes:
        for constant in self._constants:
            try:
                value = evaluate(constant.value, self.variables)
            except KeyError:
                continue  # No kernel reads it yet.
            if not 0 <= constant.offset <= len(self.constant_bytes) - _WORD.size:
                raise DeviceError(f"the constants have no room for one at {constant.offset}")
            _WORD.pack_into(self.constant_bytes, constant.offset, value & 0xFFFFFFFF)
        return bytes(self.constant_bytes)

    def _repeat(self, step: plan.Repeat) -> None:
        for counter in range(self.value(step.count)):
            self.variables[step.counter] = counter
            self.run(step.steps)

    def _while(self, step: plan.While) -> None:
        self.run(step.test)
        while self.value(step.condition):
            self.run(step.steps)
            self.run(step.test)

    def _if(self, step: plan.If) -> None:
        self.run(step.then if self.value(step.condition) else step.otherwise)

    def _swap(self, step: plan.Swap) -> None:
        storages = self.storages
        storages[step.first], storages[step.second] = storages[step.second], storages[step.first]

    def _set(self, step: plan.Set) -> None:
        self.variables.update({name: self.value(x) for name, x in step.variables.items()})

    def _read(self, step: plan.Read) -> None:
        (word,) = self.read([self._region(step.buffer, step.offset, _WORD.size)])
        self.variables[step.variable] = int(word.view(np.int32)[0])

    def _alloc(self, step: plan.Alloc) -> None:
        self.allocate(step.buffer, self.value(step.bytes))

    def _copy(self, step: plan.Copy) -> None:
        size = self.value(step.bytes)
        if size > 0:
            source = self._region(step.source, self.value(step.source_offset), 0)
            target = self._region(step.target, self.value(step.target_offset), 0)
            size = min(size, *(end.storage.size - end.offset for end in (source, target)))
            source = self._region(step.source, source.offset, size)
            self._device.copy(source, target.storage, target.offset)

    def _check(self, step: plan.Check) -> None:
        if not self.value(step.condition):
            self.read([])  # An earlier failure on the device comes first.
            raise self._checks.error(step.site, [self.value(x) for x in step.values])

    def _region(self, name: str, offset: int, size: int) -> Region:
        storage = self.storages.get(name)
        if not storage or offset < 0 or offset + size > storage.size or (offset | size) % 4:
            raise DeviceError(
                f"the plan wants bytes {offset}..{offset + size} of `{name}`, "
                f"which has {storage.size if storage else 0}, in words of 4"
            )
        return Region(storage, offset, size)


_HANDLERS: Final[dict[type, Callable[[Walker, Any], None]]] = {
    plan.Dispatch: Walker._dispatch,
    plan.Repeat: Walker._repeat,
    plan.While: Walker._while,
    plan.If: Walker._if,
    plan.Swap: Walker._swap,
    plan.Set: Walker._set,
    plan.Read: Walker._read,
    plan.Alloc: Walker._alloc,
    plan.Copy: Walker._copy,
    plan.Check: Walker._check,
}
