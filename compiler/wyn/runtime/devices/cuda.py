"""An NVIDIA GPU, through its driver alone.

Commands go to the caller's stream: that which is current in PyTorch or CuPy, if one is in use, and
otherwise the default one. A script that comes again on the same storages is replayed as a graph.
"""

from __future__ import annotations

import ctypes
import struct
import sys
import weakref
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, Final, NamedTuple

import numpy as np
from cuda.bindings import driver

from wyn.artifact.artifact import Artifact
from wyn.artifact.profile import BASELINES
from wyn.errors import DeviceError
from wyn.runtime.devices.base import (
    Binding,
    Block,
    Bytes,
    Command,
    Device,
    Foreign,
    Launch,
    Region,
    Script,
    Storage,
)

LEGACY_STREAM: Final = 1
"""The default stream, as both the driver and DLPack number it."""
_KEPT_GRAPHS: Final = 4096
_LEAST_FOR_A_GRAPH: Final = 2
_PINNED_BYTES: Final = 1 << 16
_NO_MEMORY: Final = driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY
_UNTIMED: Final = driver.CUevent_flags.CU_EVENT_DISABLE_TIMING


class DriverError(Exception):
    pass


def _check(returned: tuple[Any, ...]) -> Any:
    """The bindings give a status, and then any result."""
    if returned[0]:
        raise DriverError(returned[0].name)
    return returned[-1]


class _Pipeline(NamedTuple):
    module: _Module
    function: Any
    workgroup_size: int
    pushed: tuple[bool, ...]
    """For each binding."""


class _Module:
    def __init__(self, artifact: Artifact) -> None:
        if not isinstance(artifact.module, str):
            raise DeviceError("the module is not PTX")
        self._sizes = artifact.descriptor.workgroup_sizes
        self._module = _check(driver.cuModuleLoadData(artifact.module.encode() + b"\0"))
        weakref.finalize(self, CudaDevice.retired.append, self._module)

    def pipeline(self, name: str, bindings: Sequence[Binding]) -> _Pipeline:
        function = _check(driver.cuModuleGetFunction(self._module, f"wyn_{name}".encode()))
        return _Pipeline(
            self, function, self._sizes[name], tuple([x.space == "push" for x in bindings])
        )


class CudaDevice(Device):
    """The handle of a block is its address."""

    failures = (DriverError,)
    retired: Final[deque[Any]] = deque()
    """Modules that nothing refers to. They are unloaded when the device is idle."""

    def __init__(self) -> None:
        _check(driver.cuInit(0))
        self._context = _check(driver.cuCtxGetCurrent())
        if not int(self._context):
            self._context = _check(driver.cuDevicePrimaryCtxRetain(_check(driver.cuDeviceGet(0))))
            _check(driver.cuCtxSetCurrent(self._context))
        gpu = _check(driver.cuCtxGetDevice())
        self.number: Final = int(gpu)
        name = _check(driver.cuDeviceGetName(256, gpu)).partition(b"\0")[0].decode()
        super().__init__(name, replace(BASELINES["cuda"], name=name))
        self.stream = LEGACY_STREAM
        self._stream_owner: Any = None
        """CuPy destroys a stream with its object, and the next stream must wait for this one."""
        self._capturing = _check(
            driver.cuStreamCreate(driver.CUstream_flags.CU_STREAM_NON_BLOCKING)
        )
        self._fence = _check(driver.cuEventCreate(_UNTIMED))
        self._graphs: dict[tuple[int, ...], tuple[Any, Script] | None] = {}
        self._marks: list[Any] = []
        self._pinned_at = int(_check(driver.cuMemAllocHost(_PINNED_BYTES)))
        pinned = (ctypes.c_uint8 * _PINNED_BYTES).from_address(self._pinned_at)
        self._pinned = np.ctypeslib.as_array(pinned)
        self.returned: Final[deque[Any]] = deque()
        """The owners of foreign memory that Wyn is done with, once its commands have run."""
        self._leaving: deque[tuple[Any, list[Any]]] = deque()

    def begin(self) -> None:
        _check(driver.cuCtxSetCurrent(self._context))
        stream, owner = _callers_stream(self.number)
        if stream != self.stream:
            self.order_before(stream)
            self.stream, self._stream_owner = stream, owner
        if self.returned:
            event = _check(driver.cuEventCreate(_UNTIMED))
            _check(driver.cuEventRecord(event, self.stream))
            self._leaving.append((event, [self.returned.pop() for _ in range(len(self.returned))]))
        while self._leaving and not driver.cuEventQuery(self._leaving[0][0])[0]:
            driver.cuEventDestroy(self._leaving.popleft()[0])

    def order_before(self, stream: int) -> None:
        """Makes another stream wait for the commands so far."""
        _check(driver.cuEventRecord(self._fence, self.stream))
        _check(driver.cuStreamWaitEvent(stream, self._fence, 0))

    def adopt(self, address: int, size: int, owner: Any, *, is_lent: bool) -> Storage:
        return _Adopted(self, address, size, owner, is_lent=is_lent)

    def _is_loss(self, error: Exception) -> bool:
        return bool(driver.cuCtxSynchronize()[0])

    def _create(self, capacity: int) -> int | None:
        returned = driver.cuMemAlloc(capacity)
        return None if returned[0] == _NO_MEMORY else int(_check(returned))

    def _destroy(self, blocks: list[Block]) -> None:
        self._forget_graphs()
        for block in blocks:
            _check(driver.cuMemFree(block.handle))
        while self.retired:
            _check(driver.cuModuleUnload(self.retired.pop()))

    def _forget_graphs(self) -> None:
        graphs, self._graphs = self._graphs, {}
        for graph, _ in filter(None, graphs.values()):
            _check(driver.cuGraphExecDestroy(graph))

    def load(self, artifact: Artifact) -> _Module:
        return _Module(artifact)

    def run(
        self, commands: Sequence[Command], storages: Sequence[Storage], stream: Any = None
    ) -> None:
        stream = stream or self.stream
        for command in commands:
            if not isinstance(command, Launch):
                source = storages[command.source].block.handle + command.source_offset
                target = storages[command.target].block.handle + command.target_offset
                _check(driver.cuMemcpyDtoDAsync(target, source, command.size, stream))
            elif all(command.grid):
                self._launch(command, storages, stream)

    def _launch(self, launch: Launch, storages: Sequence[Storage], stream: Any) -> None:
        pipeline, constants = launch.pipeline, launch.constants
        buffers: list[tuple[int, int] | None] = []
        for operand, is_pushed in zip(launch.operands, pipeline.pushed, strict=True):
            if is_pushed:
                buffers.append(None)
            else:
                storage = self._holding(constants) if operand is None else storages[operand]
                buffers.append((storage.block.handle, storage.size))
        address, _ = _packed(constants, *buffers)
        shape = *launch.grid, pipeline.workgroup_size, 1, 1
        _check(driver.cuLaunchKernel(pipeline.function, *shape, 0, stream, address, 0))

    def _holding(self, constants: bytes) -> Storage:
        self.write(storage := self.allocate(len(constants)), np.frombuffer(constants, np.uint8))
        return storage

    def play(self, script: Script, storages: Sequence[Storage], threads: int | None = None) -> int:
        key = (script.serial, *[x.block.handle for x in storages], *[x.size for x in storages])
        if key in self._graphs:
            known = self._graphs[key] = self._graphs[key] or (
                self._captured(script, storages),
                script,
            )
            _check(driver.cuGraphLaunch(known[0], self.stream))
            return 0
        if len(script.commands) >= _LEAST_FOR_A_GRAPH and all(
            map(_needs_no_upload, script.commands)
        ):
            if len(self._graphs) >= _KEPT_GRAPHS:
                self._forget_graphs()
            self._graphs[key] = None
        self.run(script.commands, storages)
        return 0

    def _captured(self, script: Script, storages: Sequence[Storage]) -> Any:
        mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        _check(driver.cuStreamBeginCapture(self._capturing, mode))
        try:
            self.run(script.commands, storages, self._capturing)
        finally:
            graph = _check(driver.cuStreamEndCapture(self._capturing))
        instance = _check(driver.cuGraphInstantiate(graph, 0))
        _check(driver.cuGraphDestroy(graph))
        return instance

    def clear(self, storage: Storage) -> None:
        _check(driver.cuMemsetD32Async(storage.block.handle, 0, storage.size // 4, self.stream))

    def write(self, storage: Storage, data: Bytes) -> None:
        """From memory that is not pinned, the driver has its copy by the time that it returns."""
        if len(data):
            _check(
                driver.cuMemcpyHtoDAsync(
                    storage.block.handle, data.ctypes.data, len(data), self.stream
                )
            )

    def copy(self, source: Region, target: Storage, offset: int) -> None:
        ends = target.block.handle + offset, source.storage.block.handle + source.offset
        _check(driver.cuMemcpyDtoDAsync(*ends, source.size, self.stream))

    def read(self, regions: Sequence[Region]) -> list[Bytes]:
        """A little goes by way of pinned memory, for which the driver need not wait itself."""
        contents, used = [], 0
        is_little = sum(region.size for region in regions) <= _PINNED_BYTES
        for storage, offset, size in regions:
            data = self._pinned[used : used + size] if is_little else np.empty(size, np.uint8)
            target = self._pinned_at + used if is_little else data.ctypes.data
            _check(
                driver.cuMemcpyDtoHAsync(target, storage.block.handle + offset, size, self.stream)
            )
            contents.append(data)
            used += size
        self.wait()
        return [data.copy() for data in contents] if is_little else contents

    def submit(self) -> None:
        pass

    def wait(self) -> None:
        _check(driver.cuStreamSynchronize(self.stream))

    def mark_time(self) -> None:
        self._marks.append(event := _check(driver.cuEventCreate(0)))
        _check(driver.cuEventRecord(event, self.stream))

    def take_times(self) -> list[int]:
        self.wait()
        marks, self._marks = self._marks, []
        times = [round(1e6 * _check(driver.cuEventElapsedTime(marks[0], mark))) for mark in marks]
        for mark in marks:
            _check(driver.cuEventDestroy(mark))
        return times


class _Adopted(Foreign):
    __slots__ = ("_owner",)

    def __init__(self, device: CudaDevice, address: int, size: int, owner: Any, *, is_lent: bool):
        super().__init__(device, address, size, is_lent=is_lent)
        self._owner = owner

    def __del__(self) -> None:
        assert isinstance(self.device, CudaDevice)
        self.device.returned.append(self._owner)


@lru_cache(_KEPT_GRAPHS)
def _packed(constants: bytes, *buffers: tuple[int, int] | None) -> tuple[int, object]:
    """The address of a kernel's parameters, and what keeps them. None stands for the constants."""
    values, offsets = constants, list[int]()
    for buffer in buffers:
        offsets += (len(values), len(values) + 8) if buffer else (0,)
        values += struct.pack("2Q", *buffer) if buffer else b""
    memory = ctypes.create_string_buffer(values)
    start = ctypes.addressof(memory)
    pointers = (ctypes.c_void_p * (len(offsets) + 1))(*[start + offset for offset in offsets])
    return ctypes.addressof(pointers), (memory, pointers)


def _needs_no_upload(command: Command) -> bool:
    if not isinstance(command, Launch):
        return True
    pairs = zip(command.operands, command.pipeline.pushed, strict=True)
    return all(operand is not None or is_pushed for operand, is_pushed in pairs)


def _callers_stream(number: int) -> tuple[int, Any]:
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    # As Triton does, since `current_stream` takes longer than a launch.
    if (
        torch
        and torch.cuda.is_initialized()
        and (raw := torch._C._cuda_getCurrentRawStream(number))
    ):
        return raw, None
    if cupy and (stream := cupy.cuda.get_current_stream()).ptr:
        return stream.ptr, stream
    return LEGACY_STREAM, None
