"""What Vulkan and wgpu do alike: keep scripts encoded, and move data through staging buffers.

A transfer goes piece by piece through a ring of stages, so that the host copies one piece while the
device copies another.
"""

from __future__ import annotations

import atexit
import contextlib
from abc import abstractmethod
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Final, Generic, TypeVar

import numpy as np

from wyn.artifact.profile import Profile
from wyn.errors import DeviceError
from wyn.runtime.devices.base import (
    Block,
    Bytes,
    Command,
    Device,
    Region,
    Script,
    Storage,
    round_up,
)

STAGE_BYTES: Final = 4 << 20
_STAGES: Final = 4
_MAX_INLINE_BYTES: Final = 1 << 16
_MAX_COMMANDS_IN_SUBMIT: Final = 1 << 16
_MAX_KEPT_SCRIPTS: Final = 4096
_MAX_KEPT_COMMANDS: Final = 1 << 17

_Prepared = TypeVar("_Prepared")


@dataclass(slots=True)
class Stage:
    """A buffer of `STAGE_BYTES` that both the host and the device can reach."""

    is_upload: bool
    buffer: Any
    contents: Bytes
    """Valid from `_map` until the next submit."""
    used: int = 0
    ticket: int = 0
    """Of the last submit that used it."""
    arrivals: list[tuple[Bytes, int]] = field(default_factory=list)
    """Where each piece of a download belongs, and its offset here."""


class GpuDevice(Device, Generic[_Prepared]):
    def __init__(self, name: str, profile: Profile, *, is_software_gpu: bool) -> None:
        super().__init__(name, profile, is_software_gpu=is_software_gpu)
        self.submits = 0
        self.readbacks = 0
        """With `submits`, counted since the device was opened."""
        self._prepared: dict[tuple[int, ...], _Prepared] = {}
        self._kept_commands = 0
        self._uploads: deque[Stage] = deque()
        self._downloads: deque[Stage] = deque()
        self._filling: Stage | None = None
        """The upload that the next submit takes."""

    def _finish_opening(self) -> None:
        """The stages are made now, so that arrays can still be read once memory has run out."""
        for _ in range(_STAGES):
            self._uploads.append(self._new_stage(is_upload=True))
            self._downloads.append(self._new_stage(is_upload=False))
        atexit.register(self._wait_at_exit)

    def _wait_at_exit(self) -> None:
        """A driver that is unloaded while it works may crash. A daemon thread may never let go."""
        if self._lock.acquire(blocking=False):
            try:
                with contextlib.suppress(DeviceError), self.session():
                    self.wait()
            finally:
                self._lock.release()

    def run(self, commands: Sequence[Command], storages: Sequence[Storage]) -> None:
        self._make_room(commands)
        self._encode(self._prepare(commands, storages))

    def play(self, script: Script, storages: Sequence[Storage], threads: int | None = None) -> int:
        key = (script.serial, *[storage.block.serial for storage in storages])
        commands, prepared = script.commands, self._prepared.get(key)
        if prepared is None:
            self._make_room(commands)
            prepared = self._prepared[key] = self._prepare(commands, storages)
            self._kept_commands += len(commands)
        self._encode(prepared)
        self.pending_commands += len(commands)
        if self.pending_commands >= _MAX_COMMANDS_IN_SUBMIT:
            self.submit()
        return 0

    def _make_room(self, commands: Sequence[Command]) -> None:
        if (
            len(self._prepared) >= _MAX_KEPT_SCRIPTS
            or self._kept_commands >= _MAX_KEPT_COMMANDS
            or not self._has_room_for(commands)
        ):
            self._forget()

    def _forget(self) -> None:
        self.wait()
        self._prepared.clear()
        self._kept_commands = 0
        self._drop_bindings()

    def _destroy(self, blocks: list[Block]) -> None:
        self._forget()
        for block in blocks:
            self._free(block.handle)

    def copy(self, source: Region, target: Storage, offset: int) -> None:
        buffer = self._buffer_of(source.storage)
        self._copy(buffer, source.offset, self._buffer_of(target), offset, source.size)

    def write(self, storage: Storage, data: Bytes) -> None:
        buffer = self._buffer_of(storage)
        if 0 < len(data) <= _MAX_INLINE_BYTES and self._write_inline(buffer, data):
            return
        for start in range(0, len(data), STAGE_BYTES):
            piece = data[start : start + STAGE_BYTES]
            if self._filling and self._filling.used + len(piece) > STAGE_BYTES:
                self.submit()
            if not self._filling:
                stage = self._next_stage(self._uploads)
                self._map(stage)
                stage.ticket, self._filling = self._next_ticket(), stage
            stage = self._filling
            stage.contents[stage.used : stage.used + len(piece)] = piece
            self._copy(stage.buffer, stage.used, buffer, start, len(piece))
            stage.used += round_up(len(piece), 8)

    def read(self, regions: Sequence[Region]) -> list[Bytes]:
        results = [np.empty(region.size, np.uint8) for region in regions]
        self.readbacks += 1
        stage: Stage | None = None
        try:
            for (storage, offset, size), result in zip(regions, results, strict=True):
                buffer = self._buffer_of(storage)
                for start in range(0, size, STAGE_BYTES):
                    piece = result[start : start + STAGE_BYTES]
                    if stage is None or stage.used + len(piece) > STAGE_BYTES:
                        self._send(stage)
                        stage = self._next_stage(self._downloads)
                    self._copy(buffer, offset + start, stage.buffer, stage.used, len(piece))
                    stage.arrivals.append((piece, stage.used))
                    stage.used += round_up(len(piece), 8)
            self._send(stage)
            for stage in self._downloads:
                self._collect(stage)
        except BaseException:
            for stage in self._downloads:
                stage.arrivals.clear()
            raise
        return results

    def _next_stage(self, ring: deque[Stage]) -> Stage:
        """The one that was used longest ago."""
        self._collect(ring[0])
        ring.rotate(-1)
        ring[-1].used = 0
        return ring[-1]

    def _send(self, download: Stage | None) -> None:
        if download:
            self._show_to_host()
            download.ticket = self._next_ticket()
            self.submit()

    def _collect(self, stage: Stage) -> None:
        if stage.arrivals:
            self._map(stage)
            for piece, start in stage.arrivals:
                piece[:] = stage.contents[start : start + len(piece)]
            stage.arrivals.clear()

    def submit(self) -> None:
        self._filling, self.pending_commands = None, 0
        self.submits += self._submit()

    @abstractmethod
    def _submit(self) -> bool:
        """Returns whether anything was pending."""

    def _next_ticket(self) -> int:
        """Stands for the next submit, if `_map` has to be told what to wait for."""
        return 0

    @abstractmethod
    def _prepare(self, commands: Sequence[Command], storages: Sequence[Storage]) -> _Prepared:
        """Does all that can be done before `_encode`. The result is good until `_drop_bindings`."""

    @abstractmethod
    def _encode(self, prepared: _Prepared) -> None: ...

    @abstractmethod
    def _has_room_for(self, commands: Sequence[Command]) -> bool:
        """Whether they can be prepared without `_drop_bindings`."""

    @abstractmethod
    def _drop_bindings(self) -> None:
        """Releases what `_prepare` made. Called only while the device is idle."""

    @abstractmethod
    def _buffer_of(self, storage: Storage) -> Any: ...

    @abstractmethod
    def _free(self, handle: Any) -> None: ...

    @abstractmethod
    def _copy(self, source: Any, start: int, target: Any, offset: int, size: int) -> None: ...

    @abstractmethod
    def _write_inline(self, buffer: Any, data: Bytes) -> bool:
        """Writes a little without a stage, if it can."""

    @abstractmethod
    def _new_stage(self, is_upload: bool) -> Stage: ...

    @abstractmethod
    def _map(self, stage: Stage) -> None:
        """Waits for its last use."""

    def _show_to_host(self) -> None:
        """Makes the copies so far visible to the host, once they are finished."""
