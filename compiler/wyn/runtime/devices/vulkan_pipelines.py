"""Vulkan's shader modules and pipelines, and the descriptor sets that bind buffers to them."""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Sequence
from typing import Any, Final

import vulkan as vk

from wyn.artifact.profile import WIDEST_SUBGROUP
from wyn.errors import DeviceError
from wyn.runtime.devices.base import Binding, Storage, by_set
from wyn.runtime.devices.spirv_module import SpirvModule
from wyn.runtime.devices.vulkan_context import Context

_DESCRIPTOR_TYPES: Final = {
    "storage": vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
    "uniform": vk.VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER,
}
_DESCRIPTORS_IN_POOL: Final = 4096
_REQUIRE_FULL_SUBGROUPS: Final = 2
"""The binding's own name for it has no value."""


class Descriptors:
    """Makes each set once, in as many pools as it takes."""

    def __init__(self, context: Context) -> None:
        self.context: Final = context
        self.retired: Final[deque[tuple[Any, Any]]] = deque()
        """Destructors, and the objects to give them when the device is next idle."""
        self._layouts: dict[tuple[Binding, ...], Any] = {}
        self._sets: dict[object, Any] = {}
        self._pools: list[Any] = []
        self._room = 0

    def __len__(self) -> int:
        return len(self._sets)

    def clear(self) -> None:
        self._sets, self._room = {}, 0
        while self._pools:
            vk.vkDestroyDescriptorPool(self.context.device, self._pools.pop(), None)

    def layout(self, bindings: tuple[Binding, ...]) -> Any:
        if bindings not in self._layouts:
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
            self._layouts[bindings] = vk.vkCreateDescriptorSetLayout(
                self.context.device, info, None
            )
        return self._layouts[bindings]

    def set_of(self, bindings: tuple[Binding, ...], storages: list[Storage]) -> Any:
        """An array of one set."""
        key = (bindings, *[(storage.block.serial, storage.size) for storage in storages])
        sets = self._sets.get(key)
        if sets is None:
            info = vk.VkDescriptorSetAllocateInfo(
                descriptorPool=self._pool_for(len(bindings)), pSetLayouts=[self.layout(bindings)]
            )
            sets = vk.vkAllocateDescriptorSets(self.context.device, info)
            for binding, storage in zip(bindings, storages, strict=True):
                self._describe(sets[0], binding, storage)
            self._sets[key] = sets
        return sets

    def _pool_for(self, descriptors: int) -> Any:
        if descriptors > self._room:
            room = max(descriptors, _DESCRIPTORS_IN_POOL)
            sizes = [
                vk.VkDescriptorPoolSize(type=kind, descriptorCount=room)
                for kind in _DESCRIPTOR_TYPES.values()
            ]
            info = vk.VkDescriptorPoolCreateInfo(maxSets=room, pPoolSizes=sizes)
            self._pools.append(vk.vkCreateDescriptorPool(self.context.device, info, None))
            self._room = room
        self._room -= descriptors
        return self._pools[-1]

    def _describe(self, descriptor_set: Any, binding: Binding, storage: Storage) -> None:
        limit = self.context.limits.maxUniformBufferRange
        if binding.space == "uniform" and storage.size > limit:
            raise DeviceError(f"{storage.device.name} takes uniforms of at most {limit:,} bytes")
        buffer = storage.block.handle.buffer
        where = vk.ffi.new("VkDescriptorBufferInfo *", (buffer, 0, storage.size))
        write = {
            "sType": vk.VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
            "dstSet": descriptor_set,
            "dstBinding": binding.number,
            "descriptorCount": 1,
            "descriptorType": _DESCRIPTOR_TYPES[binding.space],
            "pBufferInfo": where,
        }
        writes = vk.ffi.new("VkWriteDescriptorSet *", write)
        vk.lib.vkUpdateDescriptorSets(self.context.device, 1, writes, 0, vk.ffi.NULL)


class Module:
    def __init__(self, descriptors: Descriptors, code: bytes) -> None:
        self._descriptors = descriptors
        self._module = SpirvModule(code)

    def pipeline(self, name: str, bindings: Sequence[Binding]) -> Pipeline:
        if name not in self._module.kernels:
            raise DeviceError(f"the module has no kernel `{name}`, which its descriptor names")
        device, code = self._descriptors.context.device, self._module.only(name)
        info = vk.VkShaderModuleCreateInfo(codeSize=len(code), pCode=code)
        native = vk.vkCreateShaderModule(device, info, None)
        is_full = self._descriptors.context.has_subgroups
        is_full = is_full and self._module.workgroup_size(name) % WIDEST_SUBGROUP == 0
        flags = _REQUIRE_FULL_SUBGROUPS if is_full else 0
        shader = vk.VkPipelineShaderStageCreateInfo(
            flags=flags, stage=vk.VK_SHADER_STAGE_COMPUTE_BIT, module=native, pName=name
        )
        try:
            return Pipeline(self._descriptors, shader, name, bindings)
        finally:
            vk.vkDestroyShaderModule(device, native, None)


class Pipeline:
    def __init__(
        self, descriptors: Descriptors, shader: Any, name: str, bindings: Sequence[Binding]
    ) -> None:
        self.sets = [(tuple(bindings[i] for i in members), members) for members in by_set(bindings)]
        self.pushes = any(binding.space == "push" for binding in bindings)
        context, retire = descriptors.context, descriptors.retired.append
        limits, stage = context.limits, vk.VK_SHADER_STAGE_COMPUTE_BIT
        if len(self.sets) > limits.maxBoundDescriptorSets:
            raise DeviceError(
                f"`{name}` uses set {len(self.sets) - 1}, "
                f"and {context.properties.deviceName} has only {limits.maxBoundDescriptorSets} sets"
            )
        push_range = vk.VkPushConstantRange(stageFlags=stage, size=limits.maxPushConstantsSize)
        layout_info = vk.VkPipelineLayoutCreateInfo(
            pSetLayouts=[descriptors.layout(members) for members, _ in self.sets] or None,
            pPushConstantRanges=[push_range] if self.pushes else None,
        )
        self.layout = vk.vkCreatePipelineLayout(context.device, layout_info, None)
        weakref.finalize(self, retire, (vk.vkDestroyPipelineLayout, self.layout))
        info = vk.VkComputePipelineCreateInfo(stage=shader, layout=self.layout)
        self.native = vk.vkCreateComputePipelines(context.device, None, 1, [info], None)[0]
        weakref.finalize(self, retire, (vk.vkDestroyPipeline, self.native))
