"""SPIR-V on Vulkan itself, so that the driver sees the module as it was emitted.

Commands go through `vk.lib`, the bare C functions, as the package's wrappers cost ten times more.
"""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Sequence
from typing import Any, Final

import numpy as np
import vulkan as vk

from wyn.artifact.artifact import Artifact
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
)
from wyn.runtime.devices.spirv_header import runnable_kernels
from wyn.runtime.devices.vulkan_context import Allocation, Context

_ffi: Final = vk.ffi
_lib: Final = vk.lib

_COMPUTE: Final = vk.VK_PIPELINE_BIND_POINT_COMPUTE
_WORK: Final = (
    vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT
    | vk.VK_PIPELINE_STAGE_TRANSFER_BIT
    | vk.VK_PIPELINE_STAGE_DRAW_INDIRECT_BIT
)
_WRITES: Final = vk.VK_ACCESS_SHADER_WRITE_BIT | vk.VK_ACCESS_TRANSFER_WRITE_BIT
_READS: Final = (
    vk.VK_ACCESS_SHADER_READ_BIT
    | vk.VK_ACCESS_UNIFORM_READ_BIT
    | vk.VK_ACCESS_TRANSFER_READ_BIT
    | vk.VK_ACCESS_INDIRECT_COMMAND_READ_BIT
)
_DESCRIPTOR_TYPES: Final = {
    "storage": vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
    "uniform": vk.VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER,
}
_EXHAUSTED: Final = (
    vk.VkErrorOutOfDeviceMemory,
    vk.VkErrorOutOfHostMemory,
    vk.VkErrorTooManyObjects,
)
_FOREVER: Final = (1 << 64) - 1
_STAGING_BYTES: Final = 64 << 20
_MAX_INLINE_BYTES: Final = 1 << 16
_MAX_COMMANDS_IN_SUBMIT: Final = 4096
_MAX_SUBMITS_IN_FLIGHT: Final = 16
_MAX_DESCRIPTOR_SETS: Final = 4096
_MAX_DESCRIPTORS: Final = 8 * _MAX_DESCRIPTOR_SETS
_MAX_TIMESTAMPS: Final = 4096


def _check(result: int) -> None:
    if result != vk.VK_SUCCESS:
        raise vk.exception_codes.get(result, vk.VkErrorUnknown)


class _Batch:
    """A command buffer, and the fence that says when it may be used again."""

    def __init__(self, device: Any, pool: Any) -> None:
        info = vk.VkCommandBufferAllocateInfo(commandPool=pool, commandBufferCount=1)
        self._array = vk.vkAllocateCommandBuffers(device, info)
        self.commands: Final = self._array[0]
        signalled = vk.VkFenceCreateInfo(flags=vk.VK_FENCE_CREATE_SIGNALED_BIT)
        self._fence = _ffi.new("VkFence *", vk.vkCreateFence(device, signalled, None))
        self._device = device
        self._begin = vk.VkCommandBufferBeginInfo(
            flags=vk.VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT
        )
        self._submit = vk.VkSubmitInfo(commandBufferCount=1, pCommandBuffers=self._array)

    def begin(self) -> None:
        _check(_lib.vkWaitForFences(self._device, 1, self._fence, True, _FOREVER))
        _check(_lib.vkBeginCommandBuffer(self.commands, _ffi.addressof(self._begin)))

    def submit(self, queue: Any) -> None:
        _check(_lib.vkEndCommandBuffer(self.commands))
        _check(_lib.vkResetFences(self._device, 1, self._fence))
        _check(_lib.vkQueueSubmit(queue, 1, _ffi.addressof(self._submit), self._fence[0]))


class VulkanDevice(Device):
    """The handle of a block is an `Allocation` in device-local memory."""

    failures = (vk.VkError, vk.VkException)

    def __init__(self) -> None:
        context = Context()
        self.context: Final = context
        super().__init__(
            context.properties.deviceName,
            context.profile(),
            is_software_gpu=context.properties.deviceType == vk.VK_PHYSICAL_DEVICE_TYPE_CPU,
        )
        self._device = device = context.device
        info = vk.VkCommandPoolCreateInfo(
            flags=vk.VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
            queueFamilyIndex=context.family,
        )
        pool = vk.vkCreateCommandPool(device, info, None)
        self._batches = deque(_Batch(device, pool) for _ in range(_MAX_SUBMITS_IN_FLIGHT))
        self._recorded = 0
        """How many commands the first batch holds."""
        self._barrier = vk.VkMemoryBarrier(srcAccessMask=_WRITES, dstAccessMask=_WRITES | _READS)
        self._host_barrier = vk.VkMemoryBarrier(
            srcAccessMask=_WRITES, dstAccessMask=vk.VK_ACCESS_HOST_READ_BIT
        )
        self._staging, self._staged = context.staging_buffer(_STAGING_BYTES)
        self._staging_used = 0
        self._set_layouts: dict[tuple[Binding, ...], Any] = {}
        self._descriptor_pool = self._create_descriptor_pool()
        self._descriptor_sets: dict[object, Any] = {}
        self._descriptors = 0
        self._queries: Any = None
        self._marks = 0
        self._times: list[int] = []
        self.retired: Final[deque[tuple[Any, Any]]] = deque()
        """Destructors, and the objects to give them when the device is next idle."""

    def _create(self, capacity: int) -> Allocation | None:
        try:
            return self.context.device_buffer(capacity)
        except _EXHAUSTED:
            return None

    def _destroy(self, blocks: list[Block]) -> None:
        self._forget_descriptor_sets()
        for block in blocks:
            self.context.free(block.handle)

    def load(self, artifact: Artifact) -> _Module:
        return _Module(self, artifact)

    def _record(self) -> Any:
        """The open command buffer, with room for a command."""
        if self._recorded >= _MAX_COMMANDS_IN_SUBMIT:
            self.submit()
        batch = self._batches[0]
        if not self._recorded:
            batch.begin()
        self._recorded += 1
        return batch.commands

    def _record_after(self, stages: int = _WORK, barrier: Any = None) -> Any:
        """As `_record`, behind a barrier against all earlier commands, of earlier submits too."""
        commands, null = self._record(), _ffi.NULL
        memory = _ffi.addressof(self._barrier if barrier is None else barrier)
        _lib.vkCmdPipelineBarrier(commands, _WORK, stages, 0, 1, memory, 0, null, 0, null)
        return commands

    def _copy(self, source: Any, start: int, target: Any, offset: int, size: int) -> None:
        region = _ffi.new("VkBufferCopy *", (start, offset, size))
        _lib.vkCmdCopyBuffer(self._record_after(), source, target, 1, region)

    def _stage(self, size: int) -> slice:
        """Reserves a part of the staging buffer until the next wait."""
        start = self._staging_used
        self._staging_used += size
        return slice(start, start + size)

    def write(self, storage: Storage, data: Bytes) -> None:
        buffer = storage.block.handle.buffer
        if 0 < len(data) <= _MAX_INLINE_BYTES:
            _lib.vkCmdUpdateBuffer(
                self._record_after(), buffer, 0, len(data), _ffi.from_buffer(data)
            )
            return
        for start in range(0, len(data), _STAGING_BYTES):
            piece = data[start : start + _STAGING_BYTES]
            if self._staging_used + len(piece) > _STAGING_BYTES:
                self.wait()
            staged = self._stage(len(piece))
            self._staged[staged] = piece
            self._copy(self._staging, staged.start, buffer, start, len(piece))

    def copy(self, source: Region, target: Storage, offset: int) -> None:
        buffer = source.storage.block.handle.buffer
        self._copy(buffer, source.offset, target.block.handle.buffer, offset, source.size)

    def read(self, regions: Sequence[Region]) -> list[Bytes]:
        results = [np.empty(region.size, np.uint8) for region in regions]
        pending: list[tuple[Bytes, slice]] = []

        def collect() -> None:
            self._record_after(vk.VK_PIPELINE_STAGE_HOST_BIT, self._host_barrier)
            self.wait()
            for piece, staged in pending:
                piece[:] = self._staged[staged]
            pending.clear()

        for (storage, offset, size), result in zip(regions, results, strict=True):
            buffer = storage.block.handle.buffer
            for start in range(0, size, _STAGING_BYTES):
                piece = result[start : start + _STAGING_BYTES]
                if self._staging_used + len(piece) > _STAGING_BYTES:
                    collect()
                staged = self._stage(len(piece))
                self._copy(buffer, offset + start, self._staging, staged.start, len(piece))
                pending.append((piece, staged))
        collect()
        return results

    def submit(self) -> None:
        if self._recorded:
            self._recorded = 0
            self._batches.rotate(-1)
            self._batches[-1].submit(self.context.queue)

    def wait(self) -> None:
        self.submit()
        _check(_lib.vkQueueWaitIdle(self.context.queue))
        self._staging_used = 0
        while self.retired:
            destroy, handle = self.retired.popleft()
            destroy(self._device, handle, None)

    def _create_descriptor_pool(self) -> Any:
        sizes = [
            vk.VkDescriptorPoolSize(type=kind, descriptorCount=_MAX_DESCRIPTORS)
            for kind in _DESCRIPTOR_TYPES.values()
        ]
        info = vk.VkDescriptorPoolCreateInfo(maxSets=_MAX_DESCRIPTOR_SETS, pPoolSizes=sizes)
        return vk.vkCreateDescriptorPool(self._device, info, None)

    def _forget_descriptor_sets(self) -> None:
        self.wait()
        vk.vkResetDescriptorPool(self._device, self._descriptor_pool, 0)
        self._descriptor_sets.clear()
        self._descriptors = 0

    def set_layout(self, bindings: tuple[Binding, ...]) -> Any:
        if bindings not in self._set_layouts:
            members = [
                vk.VkDescriptorSetLayoutBinding(
                    binding=binding.number,
                    descriptorType=_DESCRIPTOR_TYPES[binding.space],
                    descriptorCount=1,
                    stageFlags=vk.VK_SHADER_STAGE_COMPUTE_BIT,
                )
                for binding in bindings
            ]
            info = vk.VkDescriptorSetLayoutCreateInfo(pBindings=members or None)
            self._set_layouts[bindings] = vk.vkCreateDescriptorSetLayout(self._device, info, None)
        return self._set_layouts[bindings]

    def _descriptor_set(self, bindings: tuple[Binding, ...], storages: list[Storage]) -> Any:
        key = (bindings, *[(storage.block.serial, storage.size) for storage in storages])
        if key not in self._descriptor_sets:
            info = vk.VkDescriptorSetAllocateInfo(
                descriptorPool=self._descriptor_pool, pSetLayouts=[self.set_layout(bindings)]
            )
            sets = vk.vkAllocateDescriptorSets(self._device, info)
            for binding, storage in zip(bindings, storages, strict=True):
                self._describe(sets[0], binding, storage)
            self._descriptor_sets[key] = sets
            self._descriptors += len(bindings)
        return self._descriptor_sets[key]

    def _describe(self, descriptor_set: Any, binding: Binding, storage: Storage) -> None:
        limit = self.context.limits.maxUniformBufferRange
        if binding.space == "uniform" and storage.size > limit:
            raise DeviceError(f"{self.name} takes uniforms of at most {limit:,} bytes")
        where = _ffi.new("VkDescriptorBufferInfo *", (storage.block.handle.buffer, 0, storage.size))
        write = {
            "sType": vk.VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
            "dstSet": descriptor_set,
            "dstBinding": binding.number,
            "descriptorCount": 1,
            "descriptorType": _DESCRIPTOR_TYPES[binding.space],
            "pBufferInfo": where,
        }
        writes = _ffi.new("VkWriteDescriptorSet *", write)
        _lib.vkUpdateDescriptorSets(self._device, 1, writes, 0, _ffi.NULL)

    def dispatch(
        self,
        pipeline: _Pipeline,
        storages: Sequence[Storage | None],
        constants: bytes,
        grid: Grid | Region,
    ) -> None:
        pushed = constants if pipeline.pushes else b""
        if not pushed and None in storages:
            constants_storage = self.allocate(len(constants))
            self.write(constants_storage, np.frombuffer(constants, np.uint8))
        if (
            len(self._descriptor_sets) + len(pipeline.sets) > _MAX_DESCRIPTOR_SETS
            or self._descriptors + len(storages) > _MAX_DESCRIPTORS
        ):
            self._forget_descriptor_sets()
        sets = {
            number: self._descriptor_set(
                bindings, [storages[i] or constants_storage for i in positions]
            )
            for number, (bindings, positions) in enumerate(pipeline.sets)
            if bindings
        }
        commands, layout = self._record_after(), pipeline.layout
        _lib.vkCmdBindPipeline(commands, _COMPUTE, pipeline.native)
        for number, one in sets.items():
            _lib.vkCmdBindDescriptorSets(commands, _COMPUTE, layout, number, 1, one, 0, _ffi.NULL)
        if pushed:
            stage = vk.VK_SHADER_STAGE_COMPUTE_BIT
            _lib.vkCmdPushConstants(
                commands, layout, stage, 0, len(pushed), _ffi.from_buffer(pushed)
            )
        if isinstance(grid, Region):
            _lib.vkCmdDispatchIndirect(commands, grid.storage.block.handle.buffer, grid.offset)
        else:
            _lib.vkCmdDispatch(commands, *grid)

    def mark_time(self) -> None:
        if not self.context.has_timestamps:
            raise DeviceError(f"{self.name} has no timestamp queries")
        if self._queries is None:
            info = vk.VkQueryPoolCreateInfo(
                queryType=vk.VK_QUERY_TYPE_TIMESTAMP, queryCount=_MAX_TIMESTAMPS
            )
            self._queries = vk.vkCreateQueryPool(self._device, info, None)
        if self._marks == _MAX_TIMESTAMPS:
            self._times = self.take_times()
        if not self._marks:
            _lib.vkCmdResetQueryPool(self._record(), self._queries, 0, _MAX_TIMESTAMPS)
        finished = vk.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT
        _lib.vkCmdWriteTimestamp(self._record(), finished, self._queries, self._marks)
        self._marks += 1

    def take_times(self) -> list[int]:
        times, marks, self._times, self._marks = self._times, self._marks, [], 0
        if marks:
            self.wait()
            ticks = _ffi.new("uint64_t[]", marks)
            flags = vk.VK_QUERY_RESULT_64_BIT | vk.VK_QUERY_RESULT_WAIT_BIT
            vk.vkGetQueryPoolResults(
                self._device, self._queries, 0, marks, 8 * marks, ticks, 8, flags
            )
            times += nanoseconds(list(ticks), self.context.limits.timestampPeriod)
        return times


class _Module:
    def __init__(self, device: VulkanDevice, artifact: Artifact) -> None:
        code = artifact.module
        assert isinstance(code, bytes)
        self._device = device
        self._kernels = runnable_kernels(code)
        info = vk.VkShaderModuleCreateInfo(codeSize=len(code), pCode=code)
        self._native = vk.vkCreateShaderModule(device.context.device, info, None)
        weakref.finalize(self, device.retired.append, (vk.vkDestroyShaderModule, self._native))

    def pipeline(self, name: str, bindings: Sequence[Binding]) -> _Pipeline:
        if name not in self._kernels:
            raise DeviceError(f"the module has no kernel `{name}`, which its descriptor names")
        return _Pipeline(self._device, self._native, name, bindings)


class _Pipeline(IndirectPipeline):
    def __init__(
        self, device: VulkanDevice, module: Any, name: str, bindings: Sequence[Binding]
    ) -> None:
        self._device = device
        self.sets = [(tuple(bindings[i] for i in members), members) for members in by_set(bindings)]
        self.pushes = any(binding.space == "push" for binding in bindings)
        limits, stage = device.context.limits, vk.VK_SHADER_STAGE_COMPUTE_BIT
        if len(self.sets) > limits.maxBoundDescriptorSets:
            raise DeviceError(
                f"`{name}` uses set {len(self.sets) - 1}, "
                f"and {device.name} has only {limits.maxBoundDescriptorSets} sets"
            )
        push_range = vk.VkPushConstantRange(stageFlags=stage, size=limits.maxPushConstantsSize)
        layout_info = vk.VkPipelineLayoutCreateInfo(
            pSetLayouts=[device.set_layout(members) for members, _ in self.sets] or None,
            pPushConstantRanges=[push_range] if self.pushes else None,
        )
        self.layout = vk.vkCreatePipelineLayout(device.context.device, layout_info, None)
        weakref.finalize(self, device.retired.append, (vk.vkDestroyPipelineLayout, self.layout))
        shader = vk.VkPipelineShaderStageCreateInfo(stage=stage, module=module, pName=name)
        info = vk.VkComputePipelineCreateInfo(stage=shader, layout=self.layout)
        self.native = vk.vkCreateComputePipelines(device.context.device, None, 1, [info], None)[0]
        weakref.finalize(self, device.retired.append, (vk.vkDestroyPipeline, self.native))

    def dispatch(
        self, storages: Sequence[Storage | None], constants: bytes, grid: Grid | Region
    ) -> None:
        self._device.dispatch(self, storages, constants, grid)
