"""WGSL on wgpu."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, Final

import numpy as np
import wgpu
from wgpu.backends.wgpu_native import extras

from wyn.artifact.artifact import Artifact, for_naga
from wyn.artifact.profile import Profile
from wyn.errors import DeviceError
from wyn.runtime.devices.base import (
    Binding,
    Bytes,
    Command,
    Launch,
    Region,
    Storage,
    by_set,
    nanoseconds,
    round_up,
)
from wyn.runtime.devices.gpu import STAGE_BYTES, GpuDevice, Stage
from wyn.runtime.devices.spirv_module import SpirvModule
from wyn.runtime.devices.webgpu_native import (
    Call,
    Encoder,
    Part,
    clear,
    copy,
    dispatch,
    dispatch_indirect,
    resolve,
    set_bind_group,
    set_pipeline,
    submit,
    timestamp,
    trusted_module,
)

_Usage: Final = wgpu.BufferUsage
_BLOCK_USAGE: Final = (
    _Usage.STORAGE
    | _Usage.UNIFORM
    | _Usage.INDIRECT
    | _Usage.INDEX
    | _Usage.VERTEX
    | _Usage.COPY_SRC
    | _Usage.COPY_DST
)
_UPLOAD_USAGE: Final = _Usage.MAP_WRITE | _Usage.COPY_SRC
_DOWNLOAD_USAGE: Final = _Usage.MAP_READ | _Usage.COPY_DST
_UNMAPPED: Final = np.empty(0, np.uint8)
_ADAPTER_ORDER: Final = ("DiscreteGPU", "IntegratedGPU", "VirtualGPU", "Unknown", "CPU")
_WANTED_FEATURES: Final = (
    "shader-f16",
    "shader-int64",
    "shader-f64",
    "subgroup",
    "timestamp-query",
    "timestamp-query-inside-passes",
    # For pictures.
    "depth32float-stencil8",
    "float32-blendable",
    "float32-filterable",
    "immediates",
    "texture-adapter-specific-format-features",
    "vertex-writable-storage",
)
_CONSTANTS_BYTES: Final = 4 << 20
_OFFSET_ALIGNMENT: Final = 256
_MAX_BIND_GROUPS: Final = 16384
_MAX_SUBMITS_IN_FLIGHT: Final = 256
_MAX_TIMESTAMPS: Final = 4096


@cache
def _best_adapter() -> Any:
    # Leaves out OpenGL, whose search for a display is noisy, and the extra kernel that would check
    # each indirect grid. Too late if wgpu is already in use.
    with contextlib.suppress(RuntimeError):
        extras.set_instance_extras(backends=["Primary"], flags=["DiscardHalLabels"])
    adapters = [a for a in wgpu.gpu.enumerate_adapters_sync() if "GL" not in a.info["backend_type"]]
    return min(adapters, key=lambda a: _ADAPTER_ORDER.index(a.info["adapter_type"]), default=None)


def has_hardware_adapter() -> bool:
    adapter = _best_adapter()
    return adapter is not None and adapter.info["adapter_type"] != "CPU"


def _live_profile(
    name: str, features: set[str], limits: dict[str, int], is_software: bool
) -> Profile:
    return Profile(
        name,
        "wgsl",
        float16="shader-f16" in features,
        int64="shader-int64" in features,
        float64="shader-f64" in features,
        subgroups="subgroup" in features,
        nan_min_max=not is_software,
        float32_multisampling="texture-adapter-specific-format-features" in features,
        max_workgroup_size=min(
            limits["max-compute-invocations-per-workgroup"], limits["max-compute-workgroup-size-x"]
        ),
        max_workgroups=limits["max-compute-workgroups-per-dimension"],
        max_workgroup_bytes=limits["max-compute-workgroup-storage-size"],
        max_storage_buffers=limits["max-storage-buffers-per-shader-stage"],
        max_binding_bytes=min(limits["max-storage-buffer-binding-size"], limits["max-buffer-size"]),
        max_bind_groups=limits["max-bind-groups"],
        max_bindings=limits["max-bindings-per-bind-group"],
        max_variable_bytes=1 << 24,  # naga sets no limit.
    )


class WebGpuDevice(GpuDevice[list[Part]]):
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
        self.native: Final = adapter.request_device_sync(required_features=features)
        is_software = adapter.info["adapter_type"] == "CPU"
        profile = _live_profile(name, self.native.features, self.native.limits, is_software)
        super().__init__(name, profile, is_software_gpu=is_software)
        self._layouts: dict[tuple[Binding, ...], Any] = {}
        self._bind_groups: dict[object, Any] = {}
        self._submits_in_flight = 0
        self._queries: Any = None
        self._resolved: Any = None
        self._marks = 0
        self._times: list[int] = []
        self._encoder = Encoder(self.native)
        self._constants = _Constants(self._buffer(_CONSTANTS_BYTES, _BLOCK_USAGE))
        self._finish_opening()

    def _is_loss(self, error: Exception) -> bool:
        text = str(error)
        if "wgpuQueueWriteBuffer" in text and "Not enough memory" in text:
            return True  # wgpu gives up a device that has no room for its own staging.
        return "device is lost" in text or "device was lost" in text

    def _buffer(self, size: int, usage: int) -> Any:
        return self.native.create_buffer(size=size, usage=usage)

    def _create(self, capacity: int) -> Any:
        try:
            return self._buffer(capacity, _BLOCK_USAGE)
        except wgpu.GPUError as error:
            if isinstance(error, wgpu.GPUOutOfMemoryError) or "Not enough memory" in str(error):
                return None
            raise

    def _free(self, handle: Any) -> None:
        handle.destroy()

    def _buffer_of(self, storage: Storage) -> Any:
        return storage.block.handle

    def load(self, artifact: Artifact) -> ShaderModule:
        if isinstance(artifact.module, bytes):
            words = SpirvModule(artifact.module).for_naga()
            try:
                return ShaderModule(self, self.native.create_shader_module(code=words))
            except wgpu.GPUValidationError as error:
                message = f"wgpu cannot translate this SPIR-V module: use `-t wgsl`.\n{error}"
                raise DeviceError(message) from None
        code = for_naga(artifact.module)
        if self.is_software_gpu:  # Lavapipe crashes on some loops that lack naga's counters.
            return ShaderModule(self, self.native.create_shader_module(code=code))
        return ShaderModule(self, trusted_module(self.native, code))

    def _copy(self, source: Any, start: int, target: Any, offset: int, size: int) -> None:
        self._encoder.pending.append(copy(source, start, target, offset, size))

    def record(self, part: Part) -> None:
        self._encoder.pending.append(part)

    def clear(self, storage: Storage) -> None:
        self._encoder.pending.append(clear(storage.block.handle, storage.size))

    def _write_inline(self, buffer: Any, data: Bytes) -> bool:
        if self._encoder.pending:
            return False  # The queue's write would overtake those commands.
        self._encoder.write(buffer, 0, data)
        return True

    def _new_stage(self, is_upload: bool) -> Stage:
        usage = _UPLOAD_USAGE if is_upload else _DOWNLOAD_USAGE
        return Stage(is_upload, self._buffer(STAGE_BYTES, usage), _UNMAPPED)

    def _map(self, stage: Stage) -> None:
        size = STAGE_BYTES if stage.is_upload else stage.used
        stage.contents = self._encoder.map(stage.buffer, size, stage.is_upload)

    def _submit(self) -> bool:
        self._constants.write(self._encoder)
        if not self._encoder.submit():
            return False
        self._submits_in_flight += 1
        if self._submits_in_flight >= _MAX_SUBMITS_IN_FLIGHT:
            self._await_submits()
        return True

    def wait(self) -> None:
        self.submit()
        self._await_submits()

    def _await_submits(self) -> None:
        self._submits_in_flight = 0
        self._encoder.wait()

    def read_texture(self, texture: Any, texel_bytes: int) -> bytes:
        """Its first level, row by row."""
        width, height, _ = texture.size
        stride = round_up(width * texel_bytes, _OFFSET_ALIGNMENT)
        storage = self.allocate(stride * height)
        self.submit()  # The storage's last user may be pending.
        encoder = self.native.create_command_encoder()
        target = {"buffer": storage.block.handle, "bytes_per_row": stride}
        encoder.copy_texture_to_buffer({"texture": texture}, target, (width, height, 1))
        submit(self.native, encoder)
        (rows,) = self.read([Region(storage, 0, stride * height)])
        return rows.reshape(height, stride)[:, : width * texel_bytes].tobytes()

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

    def _has_room_for(self, commands: Sequence[Command]) -> bool:
        has_groups = len(self._bind_groups) < _MAX_BIND_GROUPS
        return has_groups and self._constants.missing_room(commands) <= 0

    def _drop_bindings(self) -> None:
        self._bind_groups.clear()
        self._constants = _Constants(self._constants.buffer)

    def _prepare(self, commands: Sequence[Command], storages: Sequence[Storage]) -> list[Part]:
        if (missing := self._constants.missing_room(commands)) > 0:  # Though it is empty.
            size = self._constants.buffer.size + missing
            self._constants = _Constants(self._buffer(size, _BLOCK_USAGE))
        passage: list[Part] = []
        calls: list[Call] = []
        current = None
        for command in commands:
            if not isinstance(command, Launch):
                source, start, target, offset, size = command
                buffers = storages[source].block.handle, storages[target].block.handle
                passage.append(copy(buffers[0], start, buffers[1], offset, size))
                current = None
                continue
            if current is None:
                calls = []
                passage.append(calls)
            if command.pipeline is not current:
                current = command.pipeline
                calls.append(set_pipeline(current.native))
            calls += self._launch(command, storages)
        return passage

    def _launch(self, launch: Launch, storages: Sequence[Storage]) -> Iterator[Call]:
        pipeline, operands, constants, grid, indirect = launch
        for number, (bindings, positions) in enumerate(pipeline.sets):
            bound = [None if (n := operands[i]) is None else storages[n] for i in positions]
            offset = self._constants.offset_of(constants) if None in bound else None
            yield set_bind_group(number, self._bind_group(bindings, bound, len(constants)), offset)
        if indirect:
            yield dispatch_indirect(storages[indirect[0]].block.handle, indirect[1])
        else:
            yield dispatch(grid)

    def _bind_group(
        self, bindings: tuple[Binding, ...], storages: list[Storage | None], constants: int
    ) -> Any:
        key = (bindings, *[(s.block.serial, s.size) if s else constants for s in storages])
        group = self._bind_groups.get(key)
        if group is None:
            resources = [
                {"buffer": s.block.handle, "size": s.size}
                if s
                else {"buffer": self._constants.buffer, "size": constants}
                for s in storages
            ]
            group = self._bind_groups[key] = self.native.create_bind_group(
                layout=self.layout(bindings),
                entries=[
                    {"binding": binding.number, "resource": resource}
                    for binding, resource in zip(bindings, resources, strict=True)
                ],
            )
        return group

    def _encode(self, passage: list[Part]) -> None:
        self._encoder.pending += passage

    def mark_time(self) -> None:
        if "timestamp-query" not in self.native.features:
            raise DeviceError(f"{self.name} has no timestamp queries")
        if self._queries is None:
            self._resolved = self._buffer(
                8 * _MAX_TIMESTAMPS, _Usage.QUERY_RESOLVE | _Usage.COPY_SRC
            )
            self._queries = self.native.create_query_set(type="timestamp", count=_MAX_TIMESTAMPS)
        if self._marks == _MAX_TIMESTAMPS:
            self._times = self.take_times()
        inside_pass = "timestamp-query-inside-passes" in self.native.features
        self._encoder.pending.append(timestamp(self._queries, self._marks, inside_pass))
        self._marks += 1

    def take_times(self) -> list[int]:
        times, marks, self._times, self._marks = self._times, self._marks, [], 0
        if marks:
            size = 8 * marks
            storage = self.allocate(size)
            self.wait()  # Some drivers resolve a query before an earlier pass has written it.
            self._encoder.pending.append(resolve(self._queries, marks, self._resolved))
            self._copy(self._resolved, 0, storage.block.handle, 0, size)
            ticks = self.read([Region(storage, 0, size)])[0].view(np.uint64).tolist()
            times += nanoseconds(ticks, self._encoder.timestamp_period())
        return times


class _Constants:
    """Every value that launches have had as their constants, each once, in one buffer."""

    def __init__(self, buffer: Any) -> None:
        self.buffer: Final = buffer
        self._offsets: dict[bytes, int] = {}
        self._written = 0
        self._unwritten = bytearray()

    def missing_room(self, commands: Sequence[Command]) -> int:
        values = {command.constants for command in commands if isinstance(command, Launch)}
        sizes = [round_up(len(x), _OFFSET_ALIGNMENT) for x in values if x not in self._offsets]
        return int(self._written + len(self._unwritten) + sum(sizes) - self.buffer.size)

    def offset_of(self, value: bytes) -> int:
        if value not in self._offsets:
            offset = self._written + len(self._unwritten)
            self._unwritten += value + bytes(-len(value) % _OFFSET_ALIGNMENT)
            self._offsets[value] = offset
        return self._offsets[value]

    def write(self, encoder: Encoder) -> None:
        if self._unwritten:
            encoder.write(self.buffer, self._written, self._unwritten)
            self._written += len(self._unwritten)
            self._unwritten = bytearray()


def _binding_type(binding: Binding) -> str:
    if binding.space == "uniform":
        return "uniform"
    return "storage" if binding.writable else "read-only-storage"


class ShaderModule:
    def __init__(self, device: WebGpuDevice, native: Any) -> None:
        self._device, self.native = device, native

    def pipeline(self, name: str, bindings: Sequence[Binding]) -> _Pipeline:
        return _Pipeline(self._device, self.native, name, bindings)


class _Pipeline:
    def __init__(
        self, device: WebGpuDevice, module: Any, name: str, bindings: Sequence[Binding]
    ) -> None:
        self.sets = [(tuple(bindings[i] for i in members), members) for members in by_set(bindings)]
        layout = device.native.create_pipeline_layout(
            bind_group_layouts=[device.layout(members) for members, _ in self.sets]
        )
        self.native = device.native.create_compute_pipeline(
            layout=layout, compute={"module": module, "entry_point": name}
        )
