"""WGSL on wgpu."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from functools import cache
from typing import Any, Final

import numpy as np
import wgpu
from wgpu.backends.wgpu_native import _api, extras

from wyn.artifact.artifact import Artifact
from wyn.artifact.profile import Profile
from wyn.errors import DeviceError
from wyn.runtime.devices.base import (
    Binding,
    Block,
    Bytes,
    Device,
    Grid,
    IndirectPipeline,
    Region,
    Storage,
    by_set,
    nanoseconds,
    round_up,
    storage_size,
)

_Usage: Final = wgpu.BufferUsage
_BLOCK_USAGE: Final = (
    _Usage.STORAGE | _Usage.UNIFORM | _Usage.INDIRECT | _Usage.COPY_SRC | _Usage.COPY_DST
)
_ADAPTER_ORDER: Final = ("DiscreteGPU", "IntegratedGPU", "VirtualGPU", "Unknown", "CPU")
_WANTED_FEATURES: Final = (
    "shader-f16",
    "shader-int64",
    "shader-f64",
    "timestamp-query",
    "timestamp-query-inside-passes",
    # For pictures.
    "float32-blendable",
    "float32-filterable",
    "immediates",
    "texture-adapter-specific-format-features",
    "vertex-writable-storage",
)
_CONSTANTS_BYTES: Final = 1 << 20
_OFFSET_ALIGNMENT: Final = 256
_MAX_BIND_GROUPS: Final = 4096
_MAX_DISPATCHES_IN_SUBMIT: Final = 4096
_MAX_SUBMITS_IN_FLIGHT: Final = 256
_MAX_TIMESTAMPS: Final = 4096


@cache
def _best_adapter() -> Any:
    # Leaves out OpenGL, whose search for a display is noisy. Too late if wgpu is already in use.
    with contextlib.suppress(RuntimeError):
        extras.set_instance_extras(backends=["Primary"])
    adapters = [a for a in wgpu.gpu.enumerate_adapters_sync() if "GL" not in a.info["backend_type"]]
    return min(adapters, key=lambda a: _ADAPTER_ORDER.index(a.info["adapter_type"]), default=None)


def has_hardware_adapter() -> bool:
    adapter = _best_adapter()
    return adapter is not None and adapter.info["adapter_type"] != "CPU"


def _live_profile(name: str, features: set[str], limits: dict[str, int]) -> Profile:
    return Profile(
        name,
        "wgsl",
        float16="shader-f16" in features,
        int64="shader-int64" in features,
        float64="shader-f64" in features,
        max_workgroup_size=min(
            limits["max-compute-invocations-per-workgroup"], limits["max-compute-workgroup-size-x"]
        ),
        max_workgroups=limits["max-compute-workgroups-per-dimension"],
        max_workgroup_bytes=limits["max-compute-workgroup-storage-size"],
        max_storage_buffers=limits["max-storage-buffers-per-shader-stage"],
        max_binding_bytes=min(limits["max-storage-buffer-binding-size"], limits["max-buffer-size"]),
    )


class WebGpuDevice(Device):
    """The handle of a block is a `GPUBuffer`."""

    failures = (wgpu.GPUError, wgpu.GPUPipelineError)

    def __init__(self) -> None:
        adapter = _best_adapter()
        if adapter is None:
            raise DeviceError(
                "running WGSL needs a Vulkan, Metal or Direct3D 12 driver, and none was found "
                "(in software: Debian's mesa-vulkan-drivers, or conda-forge's mesa-lavapipe)"
            )
        name = adapter.info["device"]
        features = [feature for feature in _WANTED_FEATURES if feature in adapter.features]
        try:
            self.native: Final = adapter.request_device_sync(required_features=features)
        except RuntimeError as error:
            raise DeviceError(f"{name} could not be opened: {error}") from error
        super().__init__(
            name,
            _live_profile(name, self.native.features, self.native.limits),
            is_software_gpu=adapter.info["adapter_type"] == "CPU",
        )
        self._encoder: Any = None
        self._pass: Any = None
        self._dispatches = self._submits = 0
        self._has_writes = False
        """Whether the queue holds uploads, which only a submit starts."""
        self._layouts: dict[tuple[Binding, ...], Any] = {}
        self._bind_groups: dict[object, Any] = {}
        self._constants = bytearray()
        """Those of every pending dispatch, each of which binds its own part."""
        self._constants_buffer = self._buffer(_CONSTANTS_BYTES, _BLOCK_USAGE)
        self._readback: Any = None
        self._queries: Any = None
        self._marks = 0
        self._times: list[int] = []

    def _buffer(self, size: int, usage: int) -> Any:
        return self.native.create_buffer(size=size, usage=usage)

    def _create(self, capacity: int) -> Any:
        try:
            return self._buffer(capacity, _BLOCK_USAGE)
        except wgpu.GPUOutOfMemoryError:
            return None

    def _destroy(self, blocks: list[Block]) -> None:
        self._bind_groups.clear()
        self._readback = None
        for block in blocks:
            block.handle.destroy()

    def load(self, artifact: Artifact) -> _Module:
        return _Module(self, self.native.create_shader_module(code=artifact.module))

    def _commands(self) -> Any:
        """The open encoder, outside any pass."""
        if self._pass is not None:
            compute_pass, self._pass = self._pass, None
            compute_pass.end()
        if self._encoder is None:
            self._encoder = self.native.create_command_encoder()
        return self._encoder

    def _compute_pass(self) -> Any:
        if self._pass is None:
            self._pass = self._commands().begin_compute_pass()
        return self._pass

    def write(self, storage: Storage, data: Bytes) -> None:
        if self._encoder is not None:
            self.submit()  # The queue's writes would overtake it.
        if len(data):
            self.native.queue.write_buffer(storage.block.handle, 0, data)
            self._has_writes = True

    def copy(self, source: Region, target: Storage, offset: int) -> None:
        self._commands().copy_buffer_to_buffer(
            source.storage.block.handle, source.offset, target.block.handle, offset, source.size
        )

    def read(self, regions: Sequence[Region]) -> list[Bytes]:
        if not regions:
            return []
        total = sum(round_up(region.size, 8) for region in regions)
        if total > self.native.limits["max-buffer-size"] and len(regions) > 1:
            return [self.read([region])[0] for region in regions]
        if self._readback is None or self._readback.size < total:
            self._readback = self._buffer(storage_size(total), _Usage.MAP_READ | _Usage.COPY_DST)
        staging, spans, end = self._readback, [], 0
        for storage, offset, size in regions:
            self._commands().copy_buffer_to_buffer(storage.block.handle, offset, staging, end, size)
            spans.append(slice(end, end + size))
            end += round_up(size, 8)
        self.submit()
        mapping = staging.map_async("READ_NOSYNC", 0, total)
        self.wait()
        try:
            mapping.sync_wait()
        except RuntimeError as error:
            self._readback = None
            raise DeviceError(f"{self.name} was lost: {error}") from error
        try:
            mapped = staging.read_mapped(0, total, copy=False)
            return [np.array(mapped[span], np.uint8) for span in spans]
        finally:
            staging.unmap()

    def submit(self) -> None:
        if self._encoder is None and not self._has_writes:
            return
        constants, self._constants = self._constants, bytearray()
        self._dispatches, self._has_writes = 0, False
        try:
            commands = self._commands().finish()
        finally:
            self._encoder = None  # Finishing one twice aborts the process.
        if constants:
            self.native.queue.write_buffer(self._constants_buffer, 0, constants)
        self.native.queue.submit([commands])
        self._submits += 1
        if self._submits >= _MAX_SUBMITS_IN_FLIGHT:
            self.wait()

    def wait(self) -> None:
        self.submit()
        self._submits = 0
        self.native._poll_wait()

    def layout(self, bindings: tuple[Binding, ...]) -> Any:
        if bindings not in self._layouts:
            entries = [
                {
                    "binding": binding.number,
                    "visibility": wgpu.ShaderStage.COMPUTE,
                    "buffer": {
                        "type": _binding_type(binding),
                        "has_dynamic_offset": binding.is_constants,
                    },
                }
                for binding in bindings
            ]
            self._layouts[bindings] = self.native.create_bind_group_layout(entries=entries)
        return self._layouts[bindings]

    def _bind_group(
        self, bindings: tuple[Binding, ...], storages: list[Storage | None], constants: int
    ) -> Any:
        key = (bindings, *[(s.block.serial, s.size) if s else constants for s in storages])
        if key not in self._bind_groups:
            if len(self._bind_groups) >= _MAX_BIND_GROUPS:
                self.submit()
                self._bind_groups.clear()
            resources = [
                {"buffer": s.block.handle, "size": s.size}
                if s
                else {"buffer": self._constants_buffer, "size": constants}
                for s in storages
            ]
            self._bind_groups[key] = self.native.create_bind_group(
                layout=self.layout(bindings),
                entries=[
                    {"binding": binding.number, "resource": resource}
                    for binding, resource in zip(bindings, resources, strict=True)
                ],
            )
        return self._bind_groups[key]

    def dispatch(
        self,
        pipeline: _Pipeline,
        storages: Sequence[Storage | None],
        constants: bytes,
        grid: Grid | Region,
    ) -> None:
        self._make_room(len(constants))
        groups = [
            self._bind_group(bindings, [storages[i] for i in positions], len(constants))
            for bindings, positions in pipeline.sets
        ]
        offset = len(self._constants)
        self._constants += constants + bytes(-len(constants) % _OFFSET_ALIGNMENT)
        compute_pass = self._compute_pass()
        compute_pass.set_pipeline(pipeline.native)
        for number, group in enumerate(groups):
            offsets = (offset,) if number == pipeline.constants_set else ()
            compute_pass.set_bind_group(number, group, offsets)
        if isinstance(grid, Region):
            compute_pass.dispatch_workgroups_indirect(grid.storage.block.handle, grid.offset)
        else:
            compute_pass.dispatch_workgroups(*grid)
        self._dispatches += 1

    def _make_room(self, constants: int) -> None:
        needed, capacity = round_up(constants, _OFFSET_ALIGNMENT), self._constants_buffer.size
        if (
            len(self._constants) + needed > capacity
            or self._dispatches >= _MAX_DISPATCHES_IN_SUBMIT
        ):
            self.submit()
        if needed > capacity:
            self._constants_buffer = self._buffer(needed, _BLOCK_USAGE)
            self._bind_groups.clear()

    def mark_time(self) -> None:
        if "timestamp-query" not in self.native.features:
            raise DeviceError(f"{self.name} has no timestamp queries")
        if self._queries is None:
            self._queries = self.native.create_query_set(type="timestamp", count=_MAX_TIMESTAMPS)
        if self._marks == _MAX_TIMESTAMPS:
            self._times = self.take_times()
        if "timestamp-query-inside-passes" in self.native.features:
            extras.write_timestamp(self._compute_pass(), self._queries, self._marks)
        else:
            writes = {"query_set": self._queries, "beginning_of_pass_write_index": self._marks}
            self._pass = self._commands().begin_compute_pass(timestamp_writes=writes)
        self._marks += 1

    def take_times(self) -> list[int]:
        times, marks, self._times, self._marks = self._times, self._marks, [], 0
        if marks:
            size = 8 * marks
            resolved = self._buffer(size, _Usage.QUERY_RESOLVE | _Usage.COPY_SRC)
            storage = self.allocate(size)
            self.wait()  # Some drivers resolve a query before an earlier pass has written it.
            self._commands().resolve_query_set(self._queries, 0, marks, resolved, 0)
            self._commands().copy_buffer_to_buffer(resolved, 0, storage.block.handle, 0, size)
            ticks = self.read([Region(storage, 0, size)])[0].view(np.uint64).tolist()
            period = _api.libf.wgpuQueueGetTimestampPeriod(self.native.queue._internal)
            times += nanoseconds(ticks, period)
        return times


def _binding_type(binding: Binding) -> str:
    if binding.space == "uniform":
        return "uniform"
    return "storage" if binding.writable else "read-only-storage"


class _Module:
    def __init__(self, device: WebGpuDevice, native: Any) -> None:
        self._device, self._native = device, native

    def pipeline(self, name: str, bindings: Sequence[Binding]) -> _Pipeline:
        return _Pipeline(self._device, self._native, name, bindings)


class _Pipeline(IndirectPipeline):
    def __init__(
        self, device: WebGpuDevice, module: Any, name: str, bindings: Sequence[Binding]
    ) -> None:
        self._device = device
        self.sets = [(tuple(bindings[i] for i in members), members) for members in by_set(bindings)]
        self.constants_set = next((b.set for b in bindings if b.is_constants), None)
        layout = device.native.create_pipeline_layout(
            bind_group_layouts=[device.layout(members) for members, _ in self.sets]
        )
        self.native = device.native.create_compute_pipeline(
            layout=layout, compute={"module": module, "entry_point": name}
        )

    def dispatch(
        self, storages: Sequence[Storage | None], constants: bytes, grid: Grid | Region
    ) -> None:
        self._device.dispatch(self, storages, constants, grid)
