"""The device: its memory, its modules, and the running of one export by a control block of
workers."""

from __future__ import annotations

import bisect
import struct
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Final, NamedTuple

import numpy as np
import wasmtime

from wyn.artifact import control
from wyn.artifact.artifact import Artifact
from wyn.artifact.profile import BASELINES, Profile
from wyn.errors import DeviceError
from wyn.runtime.devices.base import Binding, Block, Bytes, Grid, Region, Storage, round_up
from wyn.runtime.devices.cpu import CACHE_WAY, CpuDevice
from wyn.runtime.devices.thread_pool import ThreadPool, available_cores
from wyn.runtime.devices.wasm.engine import LOW_BYTES, MAX_PAGES, PAGE, Engine, Export

_UNREACHABLE: Final = wasmtime.TrapCode.UNREACHABLE
_LINE: Final = 64
_HUGE: Final = 1 << 28
_AMPLE_HEAP: Final = 3 << 30
_CONTROL_HEADER: Final = struct.Struct("<4IQ")


class Ending(NamedTuple):
    """How a control block's call ended."""

    workers: int
    trapped: bool
    control: Bytes

    def word(self, offset: int, code: str = "I") -> int:
        value: int = struct.unpack_from(f"<{code}", self.control.data, offset)[0]
        return value


class _Claimed(Storage):
    """What a module took from the heap. No pooled size would match it, so it is no pool's."""

    __slots__ = ()

    def __del__(self) -> None:
        assert isinstance(self.device, WasmDevice)
        self.device.unclaimed.append(self.block)


class WasmDevice(CpuDevice):
    """The handle of a block is its address."""

    failures = (wasmtime.WasmtimeError, wasmtime.Trap)
    survives_fork = runs_plans = True

    def __init__(self) -> None:
        self.engine: Final = Engine()
        threads = not self.engine.unshared_because
        profile = replace(BASELINES["wasm"], name="wasmtime", relaxed_simd=True, threads=threads)
        super().__init__("wasmtime", profile)
        self.unclaimed: Final[deque[Block]] = deque()
        """Filled by the garbage collector, as `released` is."""
        self._thread_pool = ThreadPool()
        self._gaps = [(PAGE, PAGE * MAX_PAGES - _LINE)]
        """The free address ranges, in order."""

    def view(self, region: Region) -> Bytes:
        start = region.storage.block.handle + region.offset
        return self.engine.bytes[start : start + region.size]

    def _create(self, capacity: int) -> int | None:
        if capacity >= _HUGE:  # Placed above idle blocks, it would split the room for the next.
            self._empty_pool()
        self._destroy([])
        stagger, clearance = next(self._staggers), (capacity >> control.CLEARANCE) & -CACHE_WAY
        for start, end in self._gaps:
            # Small blocks tend to last, and must not end up between the large ones.
            if capacity > PAGE:
                start = round_up(max(start, LOW_BYTES), CACHE_WAY) + stagger
                start += clearance if start + clearance + capacity <= end else 0
            if start + capacity <= end and self.engine.reach(start + capacity):
                self._occupy(start, capacity)
                return start
        return None

    def _occupy(self, address: int, size: int) -> None:
        index = bisect.bisect(self._gaps, address, key=lambda gap: gap[0]) - 1
        start, end = self._gaps[index]
        rest = (start, address), (address + round_up(size, _LINE), end)
        self._gaps[index : index + 1] = [gap for gap in rest if gap[0] < gap[1]]

    def _destroy(self, blocks: list[Block]) -> None:
        while self.unclaimed:
            blocks = [*blocks, self.unclaimed.popleft()]
        if not blocks:
            return
        freed = [(b.handle, b.handle + round_up(b.capacity, _LINE)) for b in blocks]
        ranges, self._gaps = sorted(self._gaps + freed), []
        for start, end in ranges:
            if self._gaps and self._gaps[-1][1] == start:
                start = self._gaps.pop()[0]
            self._gaps.append((start, end))

    def heap(self) -> tuple[int, int]:
        """The widest free range. A plan cannot wait for the pool to be emptied, so if the range is
        narrow that is done now."""

        def widest() -> tuple[int, int]:
            self._destroy([])
            gaps = [(max(start, LOW_BYTES), end) for start, end in self._gaps]
            return max([(PAGE, PAGE), *gaps], key=lambda gap: gap[1] - gap[0])

        start, end = widest()
        if end - start < _AMPLE_HEAP:
            self._collect_released()
            self._empty_pool()
        return widest()

    def claim(self, address: int, size: int) -> Storage:
        """Takes over storage that a module has allocated."""
        self.engine.reach(address + size)
        self._occupy(address, size)
        return _Claimed(self, Block(-1, size, address), size)

    def single_threaded_because(self, profile: Profile, threads: int | None) -> str | None:
        if threads == 1:
            return None
        if not profile.threads and not self.engine.unshared_because:
            return f"the profile `{profile.name}` has no threads"
        if threads is None and available_cores() == 1:
            return "the process may use only one core"
        return self.engine.unshared_because or (
            None if self._thread_pool.hire(1) else self._thread_pool.refusal
        )

    def launch(
        self,
        exports: Callable[[int], Export],
        frame: int,
        stack_bytes: int,
        workers: int,
        is_brief: bool,
        heap: Callable[[], tuple[int, int]] = lambda: (0, 0),
    ) -> Ending:
        """Runs each worker's export. Python sees Ctrl-C only outside Wasm, so unless the call is
        brief this thread just waits for the others."""
        hired = self._thread_pool.hire(workers - is_brief)
        joins = hired < workers
        workers = hired + joins
        functions = [exports(worker) for worker in range(workers)]
        size, stack_bytes = (
            control.SEATS + workers * control.SEAT_BYTES,
            round_up(stack_bytes, _LINE),
        )
        room = self.allocate(size + workers * stack_bytes)
        address, shared = room.block.handle, self.view(Region(room, 0, size))
        shared[:] = 0
        _CONTROL_HEADER.pack_into(shared.data, 0, workers, 0, *heap(), 0)
        word = shared[control.STOP : control.STOP + 4].view(np.int32)
        stops: list[Exception] = []
        faults: list[Exception] = []

        def stop() -> None:
            word[0] = -1

        def work(worker: int) -> None:
            try:
                functions[worker](address, frame, worker, address + size + worker * stack_bytes)
            except Exception as error:
                is_stop = word[0] and getattr(error, "trap_code", None) == _UNREACHABLE
                (stops if is_stop else faults).append(error.with_traceback(None))
                if not is_stop:
                    stop()

        jobs = [partial(work, worker) for worker in range(workers)]
        self._thread_pool.run(jobs[joins:], jobs[0] if joins else None, stop)
        if faults:
            raise faults.pop(0)
        return Ending(workers, bool(stops), shared.copy())

    def load(self, artifact: Artifact) -> Module:
        return Module(self, artifact)


class Module:
    """A compiled module, and its instance for each worker so far."""

    def __init__(self, device: WasmDevice, artifact: Artifact) -> None:
        if not isinstance(artifact.module, bytes):
            raise DeviceError("the module is not a Wasm binary")
        self.device: Final = device
        self.compiled: Final = device.engine.compile(artifact.module)
        self.profile: Final = artifact.descriptor.profile
        self.stack_bytes: Final = artifact.descriptor.stack_bytes
        self._instances: dict[int, tuple[wasmtime.Store, object]] = {}
        self._exports: dict[tuple[str, int], Export] = {}

    def export(self, name: str, worker: int, parameters: int = 4, results: int = 0) -> Export:
        if (name, worker) not in self._exports:
            if worker not in self._instances:
                store = self.device.engine.new_store()
                self._instances[worker] = (
                    store,
                    self.device.engine.instantiate(store, self.compiled),
                )
            self._exports[name, worker] = Export(
                *self._instances[worker], name, parameters, results
            )
        return self._exports[name, worker]

    def pipeline(self, name: str, bindings: Sequence[Binding]) -> _Pipeline:
        self.export(name, 0)
        return _Pipeline(self, name)


class _Pipeline:
    """One kernel by itself, on one thread."""

    def __init__(self, module: Module, name: str) -> None:
        self._module, self._name = module, name

    def dispatch(self, storages: Sequence[Storage | None], constants: bytes, grid: Grid) -> None:
        module, device = self._module, self._module.device
        size = round_up(4 * (len(grid) + len(storages)), 16)
        frame = device.allocate(size + len(constants))
        start = frame.block.handle
        words = [*grid, *(s.block.handle if s else start + size for s in storages)]
        contents = struct.pack(f"<{len(words)}I", *words).ljust(size, b"\0") + constants
        device.write(frame, np.frombuffer(contents, np.uint8))
        device.launch(partial(module.export, self._name), start, module.stack_bytes, 1, False)
