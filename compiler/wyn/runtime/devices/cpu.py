"""What the devices that run on the host's processor have in common."""

from __future__ import annotations

import itertools
import time
from abc import abstractmethod
from collections.abc import Sequence
from typing import Final

from wyn.artifact import control
from wyn.artifact.profile import Profile
from wyn.runtime.devices.base import Bytes, Device, Region, Storage

CACHE_WAY: Final = 4096


class CpuDevice(Device):
    """Carries out each command at once, in memory that the host can reach."""

    def __init__(self, name: str, profile: Profile) -> None:
        super().__init__(name, profile)
        self._staggers = itertools.cycle(range(0, CACHE_WAY - control.STAGGER, control.STAGGER))
        self._times: list[int] = []

    @abstractmethod
    def view(self, region: Region) -> Bytes: ...

    def write(self, storage: Storage, data: Bytes) -> None:
        self.view(Region(storage, 0, len(data)))[:] = data

    def copy(self, source: Region, target: Storage, offset: int) -> None:
        self.view(Region(target, offset, source.size))[:] = self.view(source)

    def read(self, regions: Sequence[Region]) -> list[Bytes]:
        return [self.view(region).copy() for region in regions]

    def submit(self) -> None:
        pass

    def wait(self) -> None:
        pass

    def mark_time(self) -> None:
        self._times.append(time.perf_counter_ns())

    def take_times(self) -> list[int]:
        times, self._times = self._times, []
        return times
