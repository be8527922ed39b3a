"""A call of an entry that draws or has images. Its passes go into one submit with the rest."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Final

import numpy as np

from wyn.artifact import plan
from wyn.artifact.descriptor import Buffer, Entry, Handle, ImageBinding, handles_of
from wyn.artifact.expression import evaluate, variables_of
from wyn.errors import ArgumentError, DeviceError
from wyn.runtime.devices.base import Storage
from wyn.runtime.devices.webgpu import ShaderModule, WebGpuDevice
from wyn.runtime.executor import DeviceExecutor
from wyn.runtime.formula import formula
from wyn.runtime.frames.bindings import VISIBILITY, Bound, Pipelines
from wyn.runtime.frames.passes import run_pass
from wyn.runtime.frames.sampling import for_sampling
from wyn.runtime.frames.target import Target
from wyn.runtime.frames.textures import USAGE, can_filter, new_texture, sampler_of, texture_of
from wyn.runtime.runner import PlanRunner
from wyn.runtime.step_run import WORD
from wyn.runtime.values import Arguments, map_arrays
from wyn.runtime.walker import Action, Route, Walker


class FrameRunner(PlanRunner):
    def __init__(self, executor: DeviceExecutor, entry: Entry) -> None:
        # The device would refuse push constants, which only `_dispatch` can pass through wgpu.
        self._pushed = next((b.name for b in entry.buffers if b.space == "push"), None)
        buffers = [replace(b, space="uniform") if b.space == "push" else b for b in entry.buffers]
        super().__init__(executor, replace(entry, buffers=tuple(buffers)))
        assert isinstance(executor.device, WebGpuDevice)
        self.gpu: Final = executor.device
        self.pipelines = Pipelines(self.gpu.native)
        self._may_replay = False
        self._kernels = {kernel.name: kernel for kernel in entry.kernels}
        self._images = {image.name: image for image in entry.images}
        self._words = [
            (x.offset, set(variables_of(x.value)), formula(x.value)) for x in entry.constants
        ]
        self._placed: dict[bytes, Storage] = {}
        """The constants of this call, each value once."""

    @property
    def shader(self) -> Any:
        module = self.executor.module
        assert isinstance(module, ShaderModule)
        return module.native

    def run(self, arguments: Arguments) -> Any:
        with self.gpu.session(holds=True):
            given, arguments.handles = arguments.handles, dict(arguments.handles)
            for handle in (x for p in self.entry.parameters for x in handles_of(p.layout)):
                name, value = handle.name, given[handle.name]
                if handle.kind == "target" and sum(x is value for x in given.values()) > 1:
                    raise ArgumentError(f"the target passed as `{name}` is also passed as another")
                arguments.handles[name] = self._admitted(handle, value, arguments)
            self._start_call()
            result = super().run(arguments)
        return map_arrays(
            lambda x: arguments.handles[x.name] if isinstance(x, Handle) else x, result
        )

    @contextmanager
    def stage(self, arguments: Arguments) -> Iterator[Walker]:
        """A call of a graphics stage, which has no steps: the caller draws meanwhile."""
        self._start_call()
        walker = self._start(arguments, self._admit(arguments))
        yield walker
        self._resident_result(walker, arguments)

    def _start_call(self) -> None:
        self.pipelines.start_call()
        self._placed = {}

    def _admitted(self, handle: Handle, value: Any, arguments: Arguments) -> Any:
        native, name = self.gpu.native, handle.name
        if handle.kind == "sampler":
            sampler_of(native, value, name)
            return value
        if handle.kind == "texture":
            is_target = isinstance(value, Target) and value.textures
            return value.readable(0) if is_target else texture_of(native, value, name)
        if not isinstance(value, Target):
            raise ArgumentError(f"`{name}` should be a `wyn.Target`, not a {type(value).__name__}")
        value.attach(self.gpu, handle.attachments, name, stencil=self.executor.has_stencil)
        arguments.variables |= {f"{name}.width": value.size[0], f"{name}.height": value.size[1]}
        return value

    @cached_property
    def _route(self) -> list[Action]:
        return Route(self.bound_kernels).actions(self._with_actions(self.entry.steps))

    def _with_actions(self, steps: Sequence[plan.Step]) -> Any:
        def action(step: plan.Step) -> plan.Step | Action:
            match step:
                case plan.Dispatch(name) if any(
                    x.name in (*self._images, self._pushed) for x in self._kernels[name].uses
                ):
                    return partial(self._dispatch, step)
                case plan.Target():
                    return partial(self._make, step)
                case plan.Rename():
                    return partial(_rename, step)
                case plan.Pass():
                    return partial(run_pass, self, step)
            return plan.with_blocks(step, self._with_actions)

        return tuple(map(action, steps))

    def _make(self, step: plan.Target, walker: Walker) -> None:
        width, height, format, depth, samples = (
            evaluate(x, walker.variables)
            for x in (step.width, step.height, step.format, step.depth, step.samples)
        )
        walker.handles.pop(step.name, None)
        target = Target((width, height), plan.FORMATS[format], depth=bool(depth), samples=samples)
        target.attach(self.gpu, step.attachments, step.name, stencil=self.executor.has_stencil)
        walker.handles[step.name] = target

    def bound(self, kernel: str, stage: str, walker: Walker) -> list[Bound]:
        uses, visibility, native = self._kernels[kernel].uses, VISIBILITY[stage], self.gpu.native
        bound = [
            self.bound_buffer(self.buffers[use.name], use.access, stage, walker)
            for use in uses
            if use.name in self.buffers and use.name != self._pushed
        ]
        images = [self._images[use.name] for use in uses if use.name in self._images]
        is_filtered = False
        for image in sorted(images, key=lambda x: x.kind != "sampler"):
            if image.kind == "sampler":
                handle, filters = sampler_of(native, walker.handles.get(image.name), image.name)
                layout = {"sampler": {"type": "filtering" if filters else "non-filtering"}}
                is_filtered |= filters
            else:
                layout, handle = self._image(image, walker, is_filtered)
            bound.append(Bound((image.set, image.binding), visibility, layout, handle))
        return bound

    def bound_buffer(self, buffer: Buffer, access: str, stage: str, walker: Walker) -> Bound:
        if buffer.role != "constants":
            storage = walker.storages[buffer.name]
        elif (data := self._constants(buffer.name, walker)) in self._placed:
            storage = self._placed[data]
        else:
            storage = self._placed[data] = self.gpu.allocate(len(data))
            self.gpu.write(storage, np.frombuffer(data, np.uint8))
        size, kind = storage.size, str(buffer.space)
        if self.entry.stage != "compute" and kind == "storage" and buffer.bytes:
            # A graphics stage takes an array's length from its binding, which cannot be empty.
            size = min(size, evaluate(buffer.bytes, walker.variables) + 3 & -4) or size
        kind = "read-only-storage" if (kind, access) == ("storage", "read") else kind
        slot, layout = (buffer.set or 0, buffer.binding or 0), {"buffer": {"type": kind}}
        return Bound(slot, VISIBILITY[stage], layout, storage.block.handle, size, storage)

    def _constants(self, name: str, walker: Walker) -> bytes:
        data, variables = bytearray(walker.constants[name]), walker.variables
        for offset, needed, value in self._words:
            if needed <= variables.keys():
                WORD.pack_into(data, offset, value(variables) & 0xFFFFFFFF)
        return bytes(data)

    def _image(
        self, image: ImageBinding, walker: Walker, is_filtered: bool
    ) -> tuple[dict[str, Any], Any]:
        native, value = self.gpu.native, walker.handles.get(image.target or image.name)
        if image.target:
            # A name that has no target is read only on the side of a branch that is not taken.
            stored = {"i32": "r32sint", "u32": "r32uint"}.get(image.scalar, "rgba8unorm")
            value = (
                value.readable(image.attachment)
                if value
                else new_texture(native, (1, 1), stored, USAGE)
            )
        if value is None:
            raise DeviceError(f"`{image.name}` has an attribute, so a frame cannot supply it")
        if image.kind == "storage_image":
            access = "read-write" if image.access == "readwrite" else f"{image.access}-only"
            return {"storage_texture": {"access": access, "format": value.format}}, value
        if value.format.startswith("depth"):
            return {"texture": {"sample_type": "unfilterable-float"}}, value
        value = for_sampling(self.gpu, value, filtered=is_filtered, levels=image.levels)
        kind = "float" if can_filter(native, value.format) else "unfilterable-float"
        kind = value.format[-4:] if value.format.endswith("int") else kind
        return {"texture": {"sample_type": kind}}, value

    def _dispatch(self, step: plan.Dispatch, walker: Walker) -> None:
        grid, native = [evaluate(count, walker.variables) for count in step.grid], self.gpu.native
        if min(grid) <= 0:
            return
        pushed = self._constants(self._pushed, walker) if self._pushed else b""
        if pushed and "immediates" not in native.features:
            raise DeviceError(
                f"`{step.kernel}` has push constants, which wgpu lacks on {self.gpu.name}: "
                "render the source file instead"
            )

        def make(layout: Any) -> Any:
            compute = {"module": self.shader, "entry_point": step.kernel}
            return native.create_compute_pipeline(layout=layout, compute=compute)

        bound = self.bound(step.kernel, "compute", walker)
        compiled = self.pipelines.get(step.kernel, bound, make, len(pushed))

        def encode(encoder: Any) -> None:
            commands = encoder.begin_compute_pass()
            compiled.set(commands)
            if pushed:
                commands.set_immediates(0, pushed, 0, len(pushed))
            commands.dispatch_workgroups(*grid)
            commands.end()

        self.gpu.record(encode)

    def release(self) -> None:
        super().release()
        self.pipelines, self._placed = Pipelines(self.gpu.native), {}


def _rename(step: plan.Rename, walker: Walker) -> None:
    walker.handles.update(
        {name: old and walker.handles.get(old) for name, old in step.targets.items()}
    )
