"""wgpu-native's C functions, for what a warm call does: wgpu-py's classes cost ten times more.

This is where Wyn reaches past wgpu-py's public interface, and why its version is pinned. An error
in a command surfaces when its encoder is finished, so only the `_checked` functions can raise.

A submit, or a poll of a device, aborts the process if it is the first to learn that the device is
lost. A poll of the whole instance only notes the loss, so that is how Wyn waits, and it comes
before every submit.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, Final, Literal, NamedTuple, TypeAlias

import numpy as np
import wgpu
from wgpu.backends.wgpu_native import _api

from wyn.errors import DeviceError
from wyn.runtime.devices.base import Bytes, Grid

_ffi: Final = _api.ffi
_lib: Final = _api.lib
_checked: Final = _api.libf

_MAPPED: Final = _lib.WGPUMapAsyncStatus_Success
_SPIN_SECONDS: Final = 2e-3
_LONGEST_NAP_SECONDS: Final = 1e-3

Call: TypeAlias = tuple[Callable[..., Any], tuple[Any, ...]]
"""A function, and its arguments after the first. It keeps no buffer or bind group alive."""
Part: TypeAlias = list[Call] | Call
"""Calls on a compute pass, or one on the encoder, which may begin a pass."""


def _never_release() -> None:
    """In a forked child, whose copies of the objects share the parent's driver."""
    _api.GPUObjectBase._release = lambda _: None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_never_release)


def owning(wrapper: Any) -> Any:
    """Its handle, as an argument that keeps it alive. Its program may be dropped first."""
    return _ffi.gc(wrapper._internal, lambda _: wrapper)


def set_pipeline(pipeline: Any) -> Call:
    return _lib.wgpuComputePassEncoderSetPipeline, (owning(pipeline),)


def set_bind_group(number: int, group: Any, offset: int | None) -> Call:
    offsets = (0, _ffi.NULL) if offset is None else (1, _ffi.new("uint32_t *", offset))
    return _lib.wgpuComputePassEncoderSetBindGroup, (number, group._internal, *offsets)


def dispatch(grid: Grid) -> Call:
    return _lib.wgpuComputePassEncoderDispatchWorkgroups, grid


def dispatch_indirect(buffer: Any, offset: int) -> Call:
    return _lib.wgpuComputePassEncoderDispatchWorkgroupsIndirect, (buffer._internal, offset)


def copy(source: Any, start: int, target: Any, offset: int, size: int) -> Call:
    arguments = source._internal, start, target._internal, offset, size
    return _lib.wgpuCommandEncoderCopyBufferToBuffer, arguments


def clear(buffer: Any, size: int) -> Call:
    return _lib.wgpuCommandEncoderClearBuffer, (buffer._internal, 0, size)


def resolve(queries: Any, count: int, target: Any) -> Call:
    return _lib.wgpuCommandEncoderResolveQuerySet, (
        queries._internal,
        0,
        count,
        target._internal,
        0,
    )


def timestamp(queries: Any, index: int, inside_pass: bool) -> Part:
    if inside_pass:
        return [(_lib.wgpuComputePassEncoderWriteTimestamp, (queries._internal, index))]
    writes = _api.new_struct_p(
        "WGPUPassTimestampWrites *",
        querySet=queries._internal,
        beginningOfPassWriteIndex=index,
        endOfPassWriteIndex=_lib.WGPU_QUERY_SET_INDEX_UNDEFINED,
    )
    descriptor = _api.new_struct_p("WGPUComputePassDescriptor *", timestampWrites=writes)
    return _lib.wgpuCommandEncoderBeginComputePass, (descriptor,)


def set_all(kind: Literal["Compute", "Render"], pipeline: Any, groups: Iterable[Any]) -> list[Call]:
    """A pipeline and its bind groups, which the calls keep alive."""
    bind = getattr(_lib, f"wgpu{kind}PassEncoderSetBindGroup")
    return [
        (getattr(_lib, f"wgpu{kind}PassEncoderSetPipeline"), (owning(pipeline),)),
        *[(bind, (number, owning(group), 0, _ffi.NULL)) for number, group in enumerate(groups)],
    ]


def set_immediates(data: bytes) -> Call:
    return _lib.wgpuComputePassEncoderSetImmediates, (0, data, len(data))


def set_stencil_reference(reference: int) -> Call:
    return _lib.wgpuRenderPassEncoderSetStencilReference, (reference,)


def set_vertex_buffer(slot: int, buffer: Any) -> Call:
    return _lib.wgpuRenderPassEncoderSetVertexBuffer, (slot, buffer._internal, 0, buffer.size)


def set_index_buffer(buffer: Any) -> Call:
    arguments = buffer._internal, _lib.WGPUIndexFormat_Uint32, 0, buffer.size
    return _lib.wgpuRenderPassEncoderSetIndexBuffer, arguments


def draw(count: int, instances: int = 1, first: int = 0, *, is_indexed: bool = False) -> Call:
    if is_indexed:
        return _lib.wgpuRenderPassEncoderDrawIndexed, (count, instances, first, 0, 0)
    return _lib.wgpuRenderPassEncoderDraw, (count, instances, first, 0)


def draw_indirect(buffer: Any, offset: int, *, is_indexed: bool) -> Call:
    name = f"wgpuRenderPassEncoderDraw{'Indexed' * is_indexed}Indirect"
    return getattr(_lib, name), (buffer._internal, offset)


class Attached(NamedTuple):
    view: Any
    clears: bool
    stores: bool = True
    value: float = 0.0
    """The alpha or the depth that it is cleared to. All else becomes 0."""
    resolved: Any = None


def render_pass(colours: Sequence[Attached], depth: Attached | None, calls: Sequence[Call]) -> Call:
    return _render, (colours, depth, calls)


def _operations(each: Attached) -> tuple[int, int]:
    load = _lib.WGPULoadOp_Clear if each.clears else _lib.WGPULoadOp_Load
    return load, _lib.WGPUStoreOp_Store if each.stores else _lib.WGPUStoreOp_Discard


def _render(
    commands: Any, colours: Sequence[Attached], depth: Attached | None, calls: Sequence[Call]
) -> None:
    descriptor = _ffi.new("WGPURenderPassDescriptor *")
    structs = _ffi.new("WGPURenderPassColorAttachment[]", len(colours))
    descriptor.colorAttachments, descriptor.colorAttachmentCount = structs, len(colours)
    for struct, each in zip(structs, colours, strict=True):
        struct.view, struct.clearValue.a = each.view._internal, each.value
        struct.loadOp, struct.storeOp = _operations(each)
        struct.depthSlice = _lib.WGPU_DEPTH_SLICE_UNDEFINED
        struct.resolveTarget = each.resolved._internal if each.resolved else _ffi.NULL
    if depth:
        deep = descriptor.depthStencilAttachment = _ffi.new(
            "WGPURenderPassDepthStencilAttachment *"
        )
        deep.view, deep.depthClearValue = depth.view._internal, depth.value
        deep.depthLoadOp, deep.depthStoreOp = _operations(depth)
        if "stencil" in depth.view.texture.format:
            deep.stencilLoadOp, deep.stencilStoreOp = _operations(depth)
    within = _lib.wgpuCommandEncoderBeginRenderPass(commands, descriptor)
    try:
        for function, arguments in calls:
            function(within, *arguments)
        _checked.wgpuRenderPassEncoderEnd(within)
    finally:
        _lib.wgpuRenderPassEncoderRelease(within)


def _record(commands: Any, parts: Iterable[Part]) -> None:
    compute_pass = None
    for part in parts:
        if isinstance(part, list):
            if compute_pass is None:
                compute_pass = _lib.wgpuCommandEncoderBeginComputePass(commands, _ffi.NULL)
            for function, arguments in part:
                function(compute_pass, *arguments)
        else:
            if compute_pass is not None:
                _end(compute_pass)
            function, arguments = part
            compute_pass = function(commands, *arguments)
    if compute_pass is not None:
        _end(compute_pass)


def _end(compute_pass: Any) -> None:
    try:
        _checked.wgpuComputePassEncoderEnd(compute_pass)
    finally:
        _lib.wgpuComputePassEncoderRelease(compute_pass)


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


def _poll() -> None:
    _lib.wgpuInstanceProcessEvents(_api.get_wgpu_instance())


def submit(device: Any, encoder: Any) -> None:
    """For one of wgpu-py's own encoders."""
    _poll()
    device.queue.submit([encoder.finish()])


class _Replies:
    """Takes the callbacks of one kind of request."""

    def __init__(self, struct: str, status: str) -> None:
        self._numbers = itertools.count(1)
        self._statuses: dict[int, int] = {}
        self._interrupts: list[BaseException] = []
        self._callback = _ffi.callback(
            f"void({status}, WGPUStringView, void *, void *)",
            self._take,
            onerror=lambda _, error, __: self._interrupts.append(error),
        )
        mode = _lib.WGPUCallbackMode_AllowProcessEvents
        self._info = _api.new_struct(struct, mode=mode, callback=self._callback)

    def _take(self, status: int, _: Any, number: Any, __: Any) -> None:
        self._statuses[int(_ffi.cast("uintptr_t", number))] = status

    def status_of(self, request: Callable[[Any], None], check_alive: Callable[[], None]) -> int:
        """Makes the request, and waits. A nap is at most 2% of the wait so far."""
        number, start = next(self._numbers), time.perf_counter()
        self._info.userdata1 = _ffi.cast("void *", number)
        request(self._info)
        while True:
            _poll()
            check_alive()
            if self._interrupts:
                raise self._interrupts.pop()
            if number in self._statuses:
                return self._statuses.pop(number)
            if (waited := time.perf_counter() - start) > _SPIN_SECONDS:
                time.sleep(min(waited / 50, _LONGEST_NAP_SECONDS))


class Encoder:
    """The commands of the next submit, and the queue that takes them.

    wgpu sees the commands only in `submit`, so one that is interrupted can start again.
    """

    def __init__(self, device: Any) -> None:
        self._device, self._queue = device._internal, device.queue._internal
        _lib.wgpuDeviceAddRef(self._device)  # For good, as its last release polls it.
        self._nowhere = device.create_buffer(size=4, usage="COPY_DST")
        self.pending: list[Part] = []
        self._perhaps_mapped: list[Any] = []
        self._has_writes = False
        self._mapped = _Replies("WGPUBufferMapCallbackInfo", "WGPUMapAsyncStatus")
        self._done = _Replies("WGPUQueueWorkDoneCallbackInfo", "WGPUQueueWorkDoneStatus")

    def write(self, buffer: Any, offset: int, data: Bytes | bytearray) -> None:
        """Takes effect before the commands of the next submit."""
        _checked.wgpuQueueWriteBuffer(
            self._queue, buffer._internal, offset, _ffi.from_buffer(data), len(data)
        )
        self._has_writes = True

    def timestamp_period(self) -> float:
        return float(_lib.wgpuQueueGetTimestampPeriod(self._queue))

    def submit(self) -> bool:
        """Returns whether anything was pending."""
        while self._perhaps_mapped:  # Submitting a mapped buffer would abort.
            with contextlib.suppress(wgpu.GPUValidationError):
                _checked.wgpuBufferUnmap(self._perhaps_mapped[-1])
            del self._perhaps_mapped[-1]
        if not self.pending and not self._has_writes:
            return False
        _poll()
        commands = _lib.wgpuDeviceCreateCommandEncoder(self._device, _ffi.NULL)
        try:
            _record(commands, self.pending)
            finished = _checked.wgpuCommandEncoderFinish(commands, _ffi.NULL)
        except wgpu.GPUError:
            self.pending = []
            raise
        finally:
            _lib.wgpuCommandEncoderRelease(commands)
        try:
            self.pending, self._has_writes = [], False
            _lib.wgpuQueueSubmit(self._queue, 1, [finished])
        finally:
            _lib.wgpuCommandBufferRelease(finished)
        return True

    def wait(self) -> None:
        """For all that has been submitted."""
        request = partial(_checked.wgpuQueueOnSubmittedWorkDone, self._queue)
        self._done.status_of(request, self._check_alive)

    def map(self, buffer: Any, size: int, to_write: bool) -> Bytes:
        """Waits for the buffer's last use. The next `submit` unmaps it."""
        mode = _lib.WGPUMapMode_Write if to_write else _lib.WGPUMapMode_Read
        request = partial(_checked.wgpuBufferMapAsync, buffer._internal, mode, 0, size)
        self._perhaps_mapped.append(buffer._internal)
        if self._mapped.status_of(request, self._check_alive) != _MAPPED:
            raise DeviceError("the device did not give its results back")
        address = _lib.wgpuBufferGetMappedRange(buffer._internal, 0, size)
        return np.frombuffer(_ffi.buffer(address, size), np.uint8)

    def _check_alive(self) -> None:
        _checked.wgpuQueueWriteBuffer(self._queue, self._nowhere._internal, 0, b"\0", 0)
