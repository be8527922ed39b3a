"""Wasm on wasmtime. All modules share one linear memory, so arrays pass between them."""

from __future__ import annotations

import ctypes
import struct
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Final

import numpy as np
import wasmtime
from wasmtime import _ffi, _func

from wyn.artifact.artifact import Artifact
from wyn.artifact.profile import BASELINES
from wyn.errors import DeviceError
from wyn.runtime.devices.base import Binding, Block, Bytes, Device, Grid, Region, Storage, round_up

_PAGE: Final = 1 << 16
_MAX_PAGES: Final = 1 << 16


class WasmDevice(Device):
    """Carries out each command at once. The handle of a block is its address."""

    failures = (wasmtime.WasmtimeError, wasmtime.Trap)
    survives_fork = True

    def __init__(self) -> None:
        super().__init__("wasmtime", replace(BASELINES["wasm"], name="wasmtime"))
        config = wasmtime.Config()
        config.parallel_compilation = False  # Its threads would be missing after a fork.
        self.store: Final = wasmtime.Store(wasmtime.Engine(config))
        self.store.set_limits(instances=1 << 30, tables=1 << 30)
        # Never finalised: views of its memory would dangle, and wasmtime complains at shutdown.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self.store))
        self.memory: Final = wasmtime.Memory(
            self.store, wasmtime.MemoryType(wasmtime.Limits(1, _MAX_PAGES))
        )
        self._heap = self._view_memory()
        self._gaps = [(_PAGE, _PAGE * _MAX_PAGES)]
        """The free address ranges, in order."""
        self._times: list[int] = []

    def _view_memory(self) -> Bytes:
        return np.frombuffer(memoryview(self.memory.get_buffer_ptr(self.store)), np.uint8)

    def _view(self, storage: Storage, offset: int, size: int) -> Bytes:
        start = storage.block.handle + offset
        return self._heap[start : start + size]

    def _create(self, capacity: int) -> int | None:
        for index, (start, end) in enumerate(self._gaps):
            if start + capacity <= end and self._reach(start + capacity):
                self._gaps[index] = (start + capacity, end)
                return start
        return None

    def _reach(self, address: int) -> bool:
        if address > len(self._heap):
            try:
                self.memory.grow(self.store, round_up(address - len(self._heap), _PAGE) // _PAGE)
            except wasmtime.WasmtimeError:
                return False
            self._heap = self._view_memory()
        return True

    def _destroy(self, blocks: list[Block]) -> None:
        ranges = sorted(self._gaps + [(b.handle, b.handle + b.capacity) for b in blocks])
        self._gaps = []
        for start, end in ranges:
            if self._gaps and self._gaps[-1][1] == start:
                start = self._gaps.pop()[0]
            self._gaps.append((start, end))

    def load(self, artifact: Artifact) -> _Module:
        return _Module(self, artifact)

    def write(self, storage: Storage, data: Bytes) -> None:
        self._view(storage, 0, len(data))[:] = data

    def copy(self, source: Region, target: Storage, offset: int) -> None:
        self._view(target, offset, source.size)[:] = self._view(*source)

    def read(self, regions: Sequence[Region]) -> list[Bytes]:
        return [self._view(*region).copy() for region in regions]

    def submit(self) -> None:
        pass

    def wait(self) -> None:
        pass

    def mark_time(self) -> None:
        self._times.append(time.perf_counter_ns())

    def take_times(self) -> list[int]:
        times, self._times = self._times, []
        return times


class _Module:
    def __init__(self, device: WasmDevice, artifact: Artifact) -> None:
        store = device.store
        module = wasmtime.Module(store.engine, artifact.module)
        linker = wasmtime.Linker(store.engine)
        linker.define(store, "env", "memory", device.memory)
        self._device = device
        self._exports = linker.instantiate(store, module).exports(store)
        self._stack_bytes = artifact.descriptor.stack_bytes

    def pipeline(self, name: str, bindings: Sequence[Binding]) -> _Pipeline:
        function = self._exports.get(name)
        if isinstance(function, wasmtime.Func):
            signature = function.type(self._device.store)
            if signature.params == [wasmtime.ValType.i32()] * 2 and not signature.results:
                return _Pipeline(self._device, function, len(bindings), self._stack_bytes)
        raise DeviceError(f"the module has no kernel `{name}`, which its descriptor names")


class _Pipeline:
    def __init__(
        self, device: WasmDevice, function: wasmtime.Func, bindings: int, stack_bytes: int
    ) -> None:
        self._device, self._function, self._stack_bytes = device, function, stack_bytes
        words = 3 + bindings
        self._arguments = struct.Struct(f"<{words}I{-4 * words % 16}x")
        self._operands = (_ffi.wasmtime_val_raw_t * 2)()

    def dispatch(self, storages: Sequence[Storage | None], constants: bytes, grid: Grid) -> None:
        # One frame holds the arguments, the constants and the stack, each aligned to 16.
        stack_offset = self._arguments.size + round_up(len(constants), 16)
        frame = self._device.allocate(stack_offset + self._stack_bytes)
        start = frame.block.handle
        addresses = [s.block.handle if s else start + self._arguments.size for s in storages]
        header = self._arguments.pack(*grid, *addresses) + constants
        self._device.write(frame, np.frombuffer(header, np.uint8))
        self._call(start, start + stack_offset)

    def _call(self, arguments: int, stack: int) -> None:
        """As `Func.__call__`, less the 70 µs in which it checks the signature again."""
        store = self._device.store
        self._operands[0].i32, self._operands[1].i32 = arguments, stack
        with _func.enter_wasm(store) as trap:
            function = ctypes.byref(self._function._func)
            error = _ffi.wasmtime_func_call_unchecked(
                store._context(), function, self._operands, 2, trap
            )
            if error:
                raise wasmtime.WasmtimeError._from_ptr(error)
