"""Opening a Vulkan device, and making buffers on it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Final

import numpy as np
import vulkan as vk

from wyn.artifact.profile import MATRIX_SUBGROUP, Profile
from wyn.errors import DeviceError
from wyn.runtime.devices.base import Bytes
from wyn.runtime.devices.vulkan_memory import Slab, Slabs

_VERSION: Final = vk.VK_MAKE_VERSION(1, 1, 0)
_DEVICE_ORDER: Final = (
    vk.VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU,
    vk.VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU,
    vk.VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU,
    vk.VK_PHYSICAL_DEVICE_TYPE_OTHER,
    vk.VK_PHYSICAL_DEVICE_TYPE_CPU,
)
_TRANSFER: Final = vk.VK_BUFFER_USAGE_TRANSFER_SRC_BIT | vk.VK_BUFFER_USAGE_TRANSFER_DST_BIT
_BINDABLE: Final = (
    vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT
    | vk.VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT
    | vk.VK_BUFFER_USAGE_INDIRECT_BUFFER_BIT
)
_MAPPABLE: Final = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
_EXTENSIONS: Final = {
    "VK_KHR_shader_float16_int8": vk.VkPhysicalDeviceShaderFloat16Int8Features,
    "VK_EXT_shader_atomic_float": vk.VkPhysicalDeviceShaderAtomicFloatFeaturesEXT,
    "VK_EXT_subgroup_size_control": vk.VkPhysicalDeviceSubgroupSizeControlFeatures,
    "VK_KHR_vulkan_memory_model": vk.VkPhysicalDeviceVulkanMemoryModelFeatures,
    "VK_KHR_cooperative_matrix": vk.VkPhysicalDeviceCooperativeMatrixFeaturesKHR,
}
"""Those that are enabled if offered, each with the structure that lists its features."""
_FOR_FLOAT_ATOMICS: Final = ("shaderBufferFloat32Atomics", "shaderBufferFloat32AtomicAdd")
_FOR_MATRICES: Final = "cooperativeMatrix", "vulkanMemoryModel", "shaderFloat16"
_FLOAT_CONTROLS: Final = "VK_KHR_shader_float_controls"
_NO_DRIVER: Final = (
    "running SPIR-V needs a Vulkan 1.1 driver, and none was found "
    "(in software: Debian's mesa-vulkan-drivers, or conda-forge's mesa-lavapipe)"
)


@dataclass(frozen=True, slots=True)
class Allocation:
    buffer: Any
    slab: Slab
    offset: int


class Context:
    """The best physical device, opened with one compute queue. It lasts as long as the process."""

    def __init__(self) -> None:
        instance, devices = _physical_devices()
        candidates = [(each, vk.vkGetPhysicalDeviceProperties(each)) for each in devices]
        candidates = [c for c in candidates if c[1].apiVersion >= _VERSION]
        if not candidates:
            raise DeviceError(_NO_DRIVER)
        physical, self.properties = min(
            candidates, key=lambda candidate: _DEVICE_ORDER.index(candidate[1].deviceType)
        )
        self.limits: Final = self.properties.limits
        self._memory = vk.vkGetPhysicalDeviceMemoryProperties(physical)
        self._features = vk.vkGetPhysicalDeviceFeatures(physical)
        subgroup = _subgroup_size(physical)
        self._extended: dict[str, Any] = {}
        families = vk.vkGetPhysicalDeviceQueueFamilyProperties(physical)
        self.family: Final = next(
            i for i, family in enumerate(families) if family.queueFlags & vk.VK_QUEUE_COMPUTE_BIT
        )
        self.has_timestamps: Final = families[self.family].timestampValidBits > 0
        self.device: Final = self._open(physical)
        self.queue: Final = vk.vkGetDeviceQueue(self.device, self.family, 0)
        self.has_subgroups: Final = subgroup >= 4 and self._has("computeFullSubgroups")
        has_matrices = self.has_subgroups and subgroup <= MATRIX_SUBGROUP
        has_matrices &= all(map(self._has, _FOR_MATRICES))
        self._matrix_side = _matrix_side(instance, physical) if has_matrices else 0
        self._slabs: Final = Slabs(self.device)

    def _open(self, physical: Any) -> Any:
        queue = vk.VkDeviceQueueCreateInfo(
            queueFamilyIndex=self.family, queueCount=1, pQueuePriorities=[1.0]
        )
        features = vk.VkPhysicalDeviceFeatures(
            shaderInt64=self._features.shaderInt64, shaderFloat64=self._features.shaderFloat64
        )
        offered = _names(vk.vkEnumerateDeviceExtensionProperties(physical, None))
        extensions = _if_offered("VK_KHR_portability_subset", offered) or []
        self._has_float_controls = _FLOAT_CONTROLS in offered and _preserves_specials(physical)
        extensions += [_FLOAT_CONTROLS] * self._has_float_controls
        chain = None
        for name, make in _EXTENSIONS.items():
            if _if_offered(name, offered):
                chain = self._extended[name] = make(pNext=chain)
                extensions.append(name)
        # This sets each feature that the device has, so the same chain then enables them all.
        query = vk.VkPhysicalDeviceFeatures2(pNext=chain)
        vk.vkGetPhysicalDeviceFeatures2(physical, query)
        if matrices := self._extended.get("VK_KHR_cooperative_matrix"):
            matrices.cooperativeMatrixRobustBufferAccess = False
        info = vk.VkDeviceCreateInfo(
            pNext=chain,
            pQueueCreateInfos=[queue],
            pEnabledFeatures=features,
            ppEnabledExtensionNames=extensions or None,
        )
        return vk.vkCreateDevice(physical, info, None)

    def _has(self, feature: str) -> bool:
        return any(getattr(features, feature, False) for features in self._extended.values())

    def profile(self) -> Profile:
        limits = self.limits
        return Profile(
            self.properties.deviceName,
            "spirv",
            float16=self._has("shaderFloat16"),
            int64=bool(self._features.shaderInt64),
            float64=bool(self._features.shaderFloat64),
            subgroups=self.has_subgroups,
            float_atomics=all(map(self._has, _FOR_FLOAT_ATOMICS)),
            float_controls=self._has_float_controls,
            matrix_side=self._matrix_side,
            push_constant_bytes=limits.maxPushConstantsSize,
            max_workgroup_size=min(
                limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]
            ),
            max_workgroups=min(limits.maxComputeWorkGroupCount),
            max_workgroup_bytes=limits.maxComputeSharedMemorySize,
            max_storage_buffers=limits.maxPerStageDescriptorStorageBuffers,
            max_binding_bytes=limits.maxStorageBufferRange,
        )

    def device_buffer(self, size: int) -> Allocation:
        local = [vk.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT]
        buffer, memory_type, needs = self._unbound(size, _TRANSFER | _BINDABLE, local)
        try:
            slab, offset = self._slabs.take(buffer, memory_type, needs.size, needs.alignment)
        except vk.VkError:
            vk.vkDestroyBuffer(self.device, buffer, None)
            raise
        vk.vkBindBufferMemory(self.device, buffer, slab.memory, offset)
        return Allocation(buffer, slab, offset)

    def free(self, allocation: Allocation) -> None:
        vk.vkDestroyBuffer(self.device, allocation.buffer, None)
        self._slabs.give(allocation.slab, allocation.offset)

    def staging_buffer(self, size: int) -> tuple[Any, Bytes]:
        """A buffer in the host's memory, and its contents. It is never freed."""
        cached = _MAPPABLE | vk.VK_MEMORY_PROPERTY_HOST_CACHED_BIT
        buffer, memory_type, needs = self._unbound(size, _TRANSFER, [cached, _MAPPABLE])
        info = vk.VkMemoryAllocateInfo(allocationSize=needs.size, memoryTypeIndex=memory_type)
        memory = vk.vkAllocateMemory(self.device, info, None)
        vk.vkBindBufferMemory(self.device, buffer, memory, 0)
        return buffer, np.frombuffer(vk.vkMapMemory(self.device, memory, 0, size, 0), np.uint8)

    def _unbound(self, size: int, usage: int, preferences: list[int]) -> tuple[Any, int, Any]:
        """A buffer, the best type of memory for it, and how much of that it needs."""
        buffer = vk.vkCreateBuffer(self.device, vk.VkBufferCreateInfo(size=size, usage=usage), None)
        needs = vk.vkGetBufferMemoryRequirements(self.device, buffer)
        memory_type = next(
            index
            for flags in preferences
            for index in range(self._memory.memoryTypeCount)
            if needs.memoryTypeBits >> index & 1
            and self._memory.memoryTypes[index].propertyFlags & flags == flags
        )
        return buffer, memory_type, needs


def _subgroup_size(physical: Any) -> int:
    """0 unless compute kernels have shuffles."""
    subgroups = vk.VkPhysicalDeviceSubgroupProperties()
    vk.vkGetPhysicalDeviceProperties2(physical, vk.VkPhysicalDeviceProperties2(pNext=subgroups))
    has_shuffles = subgroups.supportedOperations & vk.VK_SUBGROUP_FEATURE_SHUFFLE_BIT
    in_kernels = subgroups.supportedStages & vk.VK_SHADER_STAGE_COMPUTE_BIT
    return int(subgroups.subgroupSize) if has_shuffles and in_kernels else 0


def _matrix_side(instance: Any, physical: Any) -> int:
    listed = vk.vkGetInstanceProcAddr(instance, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR")
    half, single = vk.VK_COMPONENT_TYPE_FLOAT16_KHR, vk.VK_COMPONENT_TYPE_FLOAT32_KHR
    shapes = {
        (x.MSize, x.NSize, x.KSize)
        for x in listed(physical)
        if (x.AType, x.BType, x.CType, x.ResultType) == (half, half, single, single)
        and x.scope == vk.VK_SCOPE_SUBGROUP_KHR
    }
    return next((side for side in (16, 8) if (side, side, side) in shapes), 0)


def _preserves_specials(physical: Any) -> bool:
    """At each width that it has."""
    controls = vk.VkPhysicalDeviceFloatControlsProperties()
    vk.vkGetPhysicalDeviceProperties2(physical, vk.VkPhysicalDeviceProperties2(pNext=controls))
    has_f64 = vk.vkGetPhysicalDeviceFeatures(physical).shaderFloat64
    widths = (16, 32, 64) if has_f64 else (16, 32)
    return all(getattr(controls, f"shaderSignedZeroInfNanPreserveFloat{n}") for n in widths)


def _names(extensions: Any) -> set[str]:
    """The binding frees the structures as soon as it has given the last."""
    return {each.extensionName for each in extensions}


def _if_offered(extension: str, offered: set[str]) -> list[str] | None:
    return [extension] if extension in offered else None


def _physical_devices() -> tuple[Any, list[Any]]:
    """After their instance."""
    application = vk.VkApplicationInfo(pApplicationName="wyn", apiVersion=_VERSION)
    try:
        # MoltenVK shows itself only to those who ask for portability.
        offered = _names(vk.vkEnumerateInstanceExtensionProperties(None))
        portability = _if_offered("VK_KHR_portability_enumeration", offered)
        info = vk.VkInstanceCreateInfo(
            flags=vk.VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR if portability else 0,
            pApplicationInfo=application,
            ppEnabledExtensionNames=portability,
        )
        instance = vk.vkCreateInstance(info, None)
        return instance, list(vk.vkEnumeratePhysicalDevices(instance))
    except vk.VkError:
        raise DeviceError(_NO_DRIVER) from None
