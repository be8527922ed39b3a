"""The devices that run modules: one for each target, opened on first use and then shared."""

from __future__ import annotations

import contextlib
import os
import threading
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from wyn.artifact.profile import Profile
from wyn.artifact.target import TargetName
from wyn.errors import DeviceError
from wyn.runtime.devices.base import AFTER_FORK, Device, keep_free_at_fork

if TYPE_CHECKING:
    from wyn.runtime.devices.vulkan import VulkanDevice
    from wyn.runtime.devices.wasm import WasmDevice
    from wyn.runtime.devices.webgpu import WebGpuDevice

_opening = threading.RLock()
keep_free_at_fork(_opening)
_devices: dict[TargetName, Device] = {}


@cache
def _drivers_process() -> int:
    """The first to load a GPU's driver. None that is forked from it afterwards can use one."""
    return os.getpid()


def open_device(target: TargetName) -> Device:
    with _opening:
        if target != "wasm" and _drivers_process() != os.getpid():
            raise DeviceError(AFTER_FORK)
        if target not in _devices or _devices[target].is_lost:
            kind = _kind_of_device(target)
            try:
                _devices[target] = kind()
            except (RuntimeError, *kind.failures) as error:
                reason = str(error).strip() or type(error).__name__
                raise DeviceError(f"the device for {target} did not open: {reason}") from error
        return _devices[target]


def drawing_profile(target: TargetName) -> Profile:
    """SPIR-V too is drawn through wgpu, so that device sets the limits."""
    own = open_device("wgsl").profile
    passes_nans = own.nan_min_max and target == "wgsl"
    return replace(own, target=target, subgroups=False, nan_min_max=passes_nans)


def best_device() -> Device:
    """A hardware GPU if there is one, and otherwise Wasm."""
    from wyn.runtime.devices.webgpu import has_hardware_adapter

    with _opening, contextlib.suppress(DeviceError):
        if _drivers_process() == os.getpid() and has_hardware_adapter():
            return open_device("wgsl")
    return open_device("wasm")


def _kind_of_device(target: TargetName) -> type[WasmDevice | WebGpuDevice | VulkanDevice]:
    if target == "wasm":
        from wyn.runtime.devices.wasm import WasmDevice

        return WasmDevice
    if target == "wgsl":
        from wyn.runtime.devices.webgpu import WebGpuDevice

        return WebGpuDevice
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

    return VulkanDevice
