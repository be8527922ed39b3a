"""The device: its memory, and its kernels, each compiled when it is first needed."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Final, NamedTuple

from wyn.artifact.artifact import KERNEL_MARK, Artifact
from wyn.artifact.profile import BASELINES, Profile
from wyn.errors import DeviceError
from wyn.llvm import Code, host
from wyn.runtime.devices.base import (
    Binding,
    Block,
    Bytes,
    Command,
    Foreign,
    Region,
    Script,
    Storage,
)
from wyn.runtime.devices.cpu import CACHE_WAY, CpuDevice
from wyn.runtime.devices.native.workers import Commands, Pipeline, Workers, aligned
from wyn.runtime.devices.thread_pool import available_cores

_KEPT_SCRIPTS: Final = 256


class _Memory(NamedTuple):
    address: int
    bytes: Bytes


class NativeDevice(CpuDevice):
    failures = ()
    survives_fork = shares_memory = True

    def __init__(self) -> None:
        if os.name != "posix":
            raise DeviceError("`native` runs on Linux and macOS: use `wasm` here")
        name, features = host()
        widths = [size for flag, size in (("+avx2", 32), ("+avx512f", 64)) if flag in features]
        profile = replace(BASELINES["native"], name=name, vector_bytes=max(widths, default=16))
        super().__init__(name, profile)
        self._workers = Workers()
        self._packed = lru_cache(_KEPT_SCRIPTS)(lambda script: Commands(script.commands))

    def _create(self, capacity: int) -> _Memory | None:
        try:
            memory = aligned(capacity, next(self._staggers) * (capacity > CACHE_WAY))
        except MemoryError:
            return None
        return _Memory(memory.ctypes.data, memory)

    def _destroy(self, blocks: list[Block]) -> None:
        self._packed.cache_clear()

    def borrow(self, data: Bytes) -> Storage | None:
        address = data.ctypes.data
        return None if address % 4 else Foreign(self, _Memory(address, data), len(data))

    def view(self, region: Region) -> Bytes:
        memory: Bytes = region.storage.block.handle.bytes
        return memory[region.offset : region.offset + region.size]

    def load(self, artifact: Artifact) -> _Module:
        return _Module(artifact)

    def run(self, commands: Sequence[Command], storages: Sequence[Storage]) -> None:
        self._run(Commands(commands), storages, None)

    def play(self, script: Script, storages: Sequence[Storage], threads: int | None = None) -> int:
        return self._run(self._packed(script), storages, threads)

    def _run(self, commands: Commands, storages: Sequence[Storage], threads: int | None) -> int:
        if self._workers.process != os.getpid():
            self._workers = Workers()
        return self._workers.run(commands, [x.block.handle.address for x in storages], threads)

    def single_threaded_because(self, profile: Profile, threads: int | None) -> str | None:
        if threads is None and available_cores() == 1:
            return "the process may use only one core"
        return None if threads == 1 else self._workers.refusal

    def clear(self, storage: Storage) -> None:
        storage.block.handle.bytes[: storage.size] = 0


class _Module:
    def __init__(self, artifact: Artifact) -> None:
        if not isinstance(artifact.module, str):
            raise DeviceError("the module is not LLVM IR")
        self._shared, *kernels = artifact.module.split(KERNEL_MARK)
        self._texts = dict(text.split("\n", 1) for text in kernels)
        self._sizes = artifact.descriptor.workgroup_sizes
        self._stack_bytes = artifact.descriptor.stack_bytes

    def pipeline(self, name: str, bindings: Sequence[Binding]) -> Pipeline:
        try:
            code = Code(self._shared + self._texts[name])
        except (KeyError, RuntimeError) as error:
            raise DeviceError(f"the kernel `{name}` did not compile: {error}") from None
        address = code.address(f"wyn.kernel.{name}")
        return Pipeline(code, address, self._sizes[name], self._stack_bytes)
