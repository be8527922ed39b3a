"""The devices that run modules: one for each target, opened on first use and then shared."""

from __future__ import annotations

import os
import threading

from wyn.artifact.profile import Target
from wyn.errors import DeviceError
from wyn.runtime.devices.base import Device

_opening = threading.Lock()
_devices: dict[Target, Device] = {}


def open_device(target: Target) -> Device:
    with _opening:
        if target not in _devices:
            _devices[target] = _create(target)
        return _devices[target]


def best_device() -> Device:
    """A hardware GPU if there is one, and otherwise Wasm."""
    from wyn.runtime.devices.webgpu import has_hardware_adapter

    with _opening:
        has_gpu = has_hardware_adapter()
    if has_gpu:
        try:
            device = open_device("wgsl")
        except DeviceError:
            return open_device("wasm")
        if device.process == os.getpid():
            return device
    return open_device("wasm")


def _create(target: Target) -> Device:
    if target == "wasm":
        from wyn.runtime.devices.wasm import WasmDevice

        return WasmDevice()
    if target == "wgsl":
        from wyn.runtime.devices.webgpu import WebGpuDevice

        return WebGpuDevice()
    try:
        import vulkan  # noqa: F401
    except ImportError:
        raise DeviceError(
            "running SPIR-V needs the Python package `vulkan`: install Wyn's extra `vulkan`"
        ) from None
    except OSError:
        raise DeviceError(
            "running SPIR-V needs the Vulkan loader, which was not found "
            "(Debian: libvulkan1; conda-forge: libvulkan-loader)"
        ) from None
    from wyn.runtime.devices.vulkan import VulkanDevice

    return VulkanDevice()
