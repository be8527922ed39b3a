"""Runs entries that use images, or that draw, on the machinery that runs every other plan.

`PlanRunner` knows only buffers. It gets each entry without its images, and a module whose pipelines
add them again. A graphics stage's plan is one dispatch, which only collects its bindings.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Final

import numpy as np

from wyn.artifact import plan
from wyn.artifact.artifact import Artifact
from wyn.artifact.descriptor import Entry, Kernel
from wyn.artifact.expression import evaluate
from wyn.errors import DeviceError
from wyn.runtime.devices.base import Binding, Grid, Script, Storage, step_through
from wyn.runtime.devices.webgpu import WebGpuDevice
from wyn.runtime.devices.webgpu_native import submit
from wyn.runtime.executor import DeviceExecutor
from wyn.runtime.frames.bindings import VISIBILITY, BindGroups, Bound
from wyn.runtime.render.buffers import Buffers
from wyn.runtime.render.images import Images
from wyn.runtime.runner import PlanRunner


@dataclass(frozen=True, slots=True)
class Scene:
    """What all the passes share."""

    artifact: Artifact
    device: WebGpuDevice
    shader: Any
    folder: str
    buffers: Buffers
    images: Images


class Stage(DeviceExecutor):
    """One entry, which acts as its own executor and module."""

    def __init__(self, scene: Scene, entry: Entry) -> None:
        super().__init__(scene.artifact, scene.device, scene.folder)
        self.scene: Final = scene
        self.entry: Final = entry
        self.variables: dict[str, int] = {}
        self.bound: list[Bound] = []
        """Of a graphics stage, after `run`."""
        self._runner = PlanRunner(self, _without_images(entry))

    @cached_property
    def module(self) -> Stage:
        return self

    def pipeline(self, name: str, bindings: Sequence[Binding]) -> _Pipeline:
        return _Pipeline(self, next(k for k in self.entry.kernels if k.name == name))

    def play(self, script: Script, storages: Sequence[Storage]) -> None:
        step_through(self.device, script.commands, storages)

    def run(self) -> None:
        entry, images = self.entry, self.scene.images
        arguments = self.scene.buffers.arguments(entry, entry.parameters)
        arguments.may_consume = False  # Other passes, and later frames, have the same values.
        self.variables = arguments.variables
        for image in entry.images:
            if image.kind != "sampler":
                width, height, _ = images.texture(images.keys.of(image)).size
                self.variables |= {f"{image.name}.width": width, f"{image.name}.height": height}
        self.scene.buffers.record(entry, self._runner.run(arguments))


def _without_images(entry: Entry) -> Entry:
    names = {buffer.name for buffer in entry.buffers}
    kernels = [replace(k, uses=tuple(u for u in k.uses if u.name in names)) for k in entry.kernels]
    # The runner would refuse push constants, which only `_Pipeline` can pass through wgpu.
    buffers = [replace(b, space="uniform") if b.space == "push" else b for b in entry.buffers]
    steps = (
        entry.steps if entry.stage == "compute" else (plan.Dispatch(kernels[0].name, (1, 1, 1)),)
    )
    return replace(entry, kernels=tuple(kernels), buffers=tuple(buffers), steps=steps, images=())


class _Pipeline:
    def __init__(self, stage: Stage, kernel: Kernel) -> None:
        self._stage, self._kernel = stage, kernel
        buffers = {buffer.name: buffer for buffer in stage.entry.buffers}
        images = {image.name: image for image in stage.entry.images}
        self._buffers = [(buffers[u.name], u.access) for u in kernel.uses if u.name in buffers]
        self._images = [images[use.name] for use in kernel.uses if use.name in images]
        self._pushes = any(buffer.space == "push" for buffer, _ in self._buffers)
        self._compiled: tuple[BindGroups, Any] | None = None

    def dispatch(self, storages: Sequence[Storage | None], constants: bytes, grid: Grid) -> None:
        stage, device = self._stage, self._stage.scene.device
        bound = self._bind(storages, constants)
        device.submit()  # The device's own commands come before ours.
        if stage.entry.stage != "compute":
            stage.bound = bound
            return
        groups, pipeline = self._compiled = self._compiled or self._compile(bound, len(constants))
        encoder = device.native.create_command_encoder()
        commands = encoder.begin_compute_pass()
        commands.set_pipeline(pipeline)
        groups.set(commands, bound)
        if self._pushes:
            commands.set_immediates(0, constants, 0, len(constants))
        commands.dispatch_workgroups(*grid)
        commands.end()
        submit(device.native, encoder)

    def _compile(self, bound: list[Bound], constant_bytes: int) -> tuple[BindGroups, Any]:
        scene, name = self._stage.scene, self._kernel.name
        native = scene.device.native
        if self._pushes and "immediates" not in native.features:
            raise DeviceError(
                f"`{name}` has push constants, which wgpu lacks on {scene.device.name}: "
                "render the source file instead"
            )
        groups = BindGroups(native, bound, constant_bytes if self._pushes else 0)
        compute = {"module": scene.shader, "entry_point": name}
        return groups, native.create_compute_pipeline(layout=groups.layout, compute=compute)

    def _bind(self, storages: Sequence[Storage | None], constants: bytes) -> list[Bound]:
        stage, device = self._stage, self._stage.scene.device
        visibility, bound = VISIBILITY[stage.entry.stage], []
        for (buffer, access), storage in zip(self._buffers, storages, strict=True):
            if buffer.space == "push":
                continue
            if storage is None:
                storage = device.allocate(len(constants))
                device.write(storage, np.frombuffer(constants, np.uint8))
            size = storage.size
            if stage.entry.stage != "compute" and buffer.space == "storage" and buffer.bytes:
                # A graphics stage takes an array's length from its binding, which cannot be empty.
                size = min(size, evaluate(buffer.bytes, stage.variables) + 3 & -4) or size
            is_read_only = buffer.space == "storage" and access == "read"
            layout = {"buffer": {"type": "read-only-storage" if is_read_only else buffer.space}}
            resource = {"buffer": storage.block.handle, "size": size}
            slot = buffer.set or 0, buffer.binding or 0
            bound.append(Bound(slot, visibility, layout, resource, storage))
        for image, parts in zip(self._images, stage.scene.images.bind(self._images), strict=True):
            bound.append(Bound((image.set, image.binding), visibility, *parts))
        return bound
