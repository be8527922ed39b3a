"""wgpu-native's C functions, for what a warm call does: wgpu-py's classes cost ten times more.

This is where Wyn reaches past wgpu-py's public interface, and why its version is pinned. An error
in a command surfaces when its encoder is finished, so only the `_checked` functions can raise.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, Final, TypeAlias

import numpy as np
from wgpu.backends.wgpu_native import _api

from wyn.errors import DeviceError
from wyn.runtime.devices.base import Bytes, Grid

_ffi: Final = _api.ffi
_lib: Final = _api.lib
_checked: Final = _api.libf

Call: TypeAlias = tuple[Callable[..., None], tuple[Any, ...]]
"""A function, and its arguments after the compute pass. It keeps none of them alive."""


def _never_release() -> None:
    """In a forked child, whose copies of the objects share the parent's driver."""
    _api.GPUObjectBase._release = lambda _: None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_never_release)


def set_pipeline(pipeline: Any) -> Call:
    return _lib.wgpuComputePassEncoderSetPipeline, (pipeline._internal,)


def set_bind_group(number: int, group: Any, offset: int | None) -> Call:
    offsets = (0, _ffi.NULL) if offset is None else (1, _ffi.new("uint32_t *", offset))
    return _lib.wgpuComputePassEncoderSetBindGroup, (number, group._internal, *offsets)


def dispatch(grid: Grid) -> Call:
    return _lib.wgpuComputePassEncoderDispatchWorkgroups, grid


def dispatch_indirect(buffer: Any, offset: int) -> Call:
    return _lib.wgpuComputePassEncoderDispatchWorkgroupsIndirect, (buffer._internal, offset)


def trusted_module(device: Any, code: str) -> Any:
    """Without naga's bounds checks and loop counters, as kernels guard their own accesses."""
    source = _api.new_struct_p("WGPUShaderSourceWGSL *", code=_api.to_c_string_view(code))
    source.chain.sType = _lib.WGPUSType_ShaderSourceWGSL
    descriptor = _api.new_struct_p(
        "WGPUShaderModuleDescriptor *",
        nextInChain=_ffi.cast("WGPUChainedStruct *", source),
        label=_api.to_c_string_view(""),
    )
    no_checks = _lib.WGPUShaderRuntimeChecks_None
    module = _checked.wgpuDeviceCreateShaderModuleTrusted(device._internal, descriptor, no_checks)
    return _api.GPUShaderModule("", module, device)


class Encoder:
    """The commands of the next submit, and the queue that takes them."""

    def __init__(self, device: Any) -> None:
        self._device, self._queue = device._internal, device.queue._internal
        self._marks_inside_passes = "timestamp-query-inside-passes" in device.features
        self._nowhere = device.create_buffer(size=4, usage="COPY_DST")
        self._commands: Any = None
        self._pass: Any = None
        self._has_writes = False
        self.ticket = 0
        """Of the last submit."""
        self._map_statuses: list[int] = []
        self._on_mapped = _ffi.callback(
            "void(WGPUMapAsyncStatus, WGPUStringView, void *, void *)",
            lambda status, *_: self._map_statuses.append(status),
        )
        self._map_callback = _api.new_struct(
            "WGPUBufferMapCallbackInfo",
            mode=_lib.WGPUCallbackMode_AllowProcessEvents,
            callback=self._on_mapped,
        )

    @property
    def is_open(self) -> bool:
        return self._commands is not None

    def _outside_pass(self) -> Any:
        if self._pass is not None:
            ended, self._pass = self._pass, None
            try:
                _checked.wgpuComputePassEncoderEnd(ended)
            finally:
                _lib.wgpuComputePassEncoderRelease(ended)
        if self._commands is None:
            self._commands = _lib.wgpuDeviceCreateCommandEncoder(self._device, _ffi.NULL)
        return self._commands

    def compute_pass(self) -> Any:
        if self._pass is None:
            self._pass = _lib.wgpuCommandEncoderBeginComputePass(self._outside_pass(), _ffi.NULL)
        return self._pass

    def copy(self, source: Any, start: int, target: Any, offset: int, size: int) -> None:
        _lib.wgpuCommandEncoderCopyBufferToBuffer(
            self._outside_pass(), source._internal, start, target._internal, offset, size
        )

    def clear(self, buffer: Any, size: int) -> None:
        _lib.wgpuCommandEncoderClearBuffer(self._outside_pass(), buffer._internal, 0, size)

    def write(self, buffer: Any, offset: int, data: Bytes | bytearray) -> None:
        """Takes effect before the commands of the next submit."""
        _checked.wgpuQueueWriteBuffer(
            self._queue, buffer._internal, offset, _ffi.from_buffer(data), len(data)
        )
        self._has_writes = True

    def write_timestamp(self, queries: Any, index: int) -> None:
        if self._marks_inside_passes:
            _lib.wgpuComputePassEncoderWriteTimestamp(self.compute_pass(), queries._internal, index)
            return
        writes = _api.new_struct_p(
            "WGPUPassTimestampWrites *",
            querySet=queries._internal,
            beginningOfPassWriteIndex=index,
            endOfPassWriteIndex=_lib.WGPU_QUERY_SET_INDEX_UNDEFINED,
        )
        descriptor = _api.new_struct_p("WGPUComputePassDescriptor *", timestampWrites=writes)
        self._pass = _lib.wgpuCommandEncoderBeginComputePass(self._outside_pass(), descriptor)

    def resolve(self, queries: Any, count: int, target: Any) -> None:
        _lib.wgpuCommandEncoderResolveQuerySet(
            self._outside_pass(), queries._internal, 0, count, target._internal, 0
        )

    def timestamp_period(self) -> float:
        return float(_lib.wgpuQueueGetTimestampPeriod(self._queue))

    def submit(self) -> bool:
        """Returns whether anything was pending."""
        if self._commands is None and not self._has_writes:
            return False
        self._has_writes = False
        try:
            finished = _checked.wgpuCommandEncoderFinish(self._outside_pass(), _ffi.NULL)
        finally:
            commands, self._commands = self._commands, None  # Finishing one twice would abort.
            _lib.wgpuCommandEncoderRelease(commands)
        try:
            self.ticket = _checked.wgpuQueueSubmitForIndex(self._queue, 1, [finished])
        finally:
            _lib.wgpuCommandBufferRelease(finished)
        return True

    def map(self, buffer: Any, size: int, to_write: bool, ticket: int) -> Bytes:
        """Waits for the ticket, which should be that of the buffer's last use."""
        mode = _lib.WGPUMapMode_Write if to_write else _lib.WGPUMapMode_Read
        self._map_statuses.clear()
        _checked.wgpuBufferMapAsync(buffer._internal, mode, 0, size, self._map_callback)
        try:
            _checked.wgpuDevicePoll(self._device, ticket > 0, [ticket])
            while not self._map_statuses:
                _checked.wgpuDevicePoll(self._device, True, _ffi.NULL)
            if self._map_statuses != [_lib.WGPUMapAsyncStatus_Success]:
                raise DeviceError("the device did not give its results back")
            self._check_alive()  # A loss during the wait unmaps the buffer, and asking would abort.
            address = _lib.wgpuBufferGetMappedRange(buffer._internal, 0, size)
            return np.frombuffer(_ffi.buffer(address, size), np.uint8)
        except KeyboardInterrupt:
            self.unmap(buffer)  # Submitting a mapped buffer would abort.
            raise

    def _check_alive(self) -> None:
        _checked.wgpuQueueWriteBuffer(self._queue, self._nowhere._internal, 0, b"\0", 0)

    def unmap(self, buffer: Any) -> None:
        _checked.wgpuBufferUnmap(buffer._internal)
