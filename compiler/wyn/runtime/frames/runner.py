"""A call of an entry that draws or has images. Its passes go into one submit with the rest."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any, Final

import numpy as np

from wyn.artifact import plan
from wyn.artifact.descriptor import Buffer, Entry, Handle, ImageBinding, handles_of
from wyn.artifact.expression import evaluate, variables_of
from wyn.errors import ArgumentError, DeviceError
from wyn.runtime.array import Array, on_host
from wyn.runtime.devices.base import Storage
from wyn.runtime.devices.webgpu import ShaderModule, WebGpuDevice
from wyn.runtime.devices.webgpu_native import dispatch, set_immediates
from wyn.runtime.executor import DeviceExecutor
from wyn.runtime.formula import Variables, formula, formulas
from wyn.runtime.frames.bindings import Bound, Pipelines, Slot, slot_of
from wyn.runtime.frames.passes import RenderPass
from wyn.runtime.frames.sampling import for_sampling
from wyn.runtime.frames.target import Target
from wyn.runtime.frames.textures import USAGE, can_filter, new_texture, sampler_of, texture_of
from wyn.runtime.packing import Host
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
        self._uses = cache(self._uses_of)
        self._fetched: dict[int, tuple[object, Host]] = {}
        """By a leaf's number: the place of the array that it last was, and the contents."""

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
            self._start_call(arguments)
            result = super().run(arguments)
        return map_arrays(
            lambda x: arguments.handles[x.name] if isinstance(x, Handle) else x, result
        )

    @contextmanager
    def stage(self, arguments: Arguments) -> Iterator[Walker]:
        """A call of a graphics stage, which has no steps: the caller draws meanwhile."""
        self._start_call(arguments)
        walker = self._start(arguments, self._admit(arguments))
        yield walker
        self._resident_result(walker, arguments)

    def _start_call(self, arguments: Arguments) -> None:
        """A resident array among the constants is read back only when it is another."""
        self.pipelines.start_call()
        self._placed = {}
        for number, leaf in enumerate(arguments.flat):
            if isinstance(leaf.data, Array) and self.buffers[leaf.field.buffer].role == "constants":
                if self._fetched.get(number, (None,))[0] is not leaf.data.place:
                    self._fetched[number] = leaf.data.place, on_host(leaf.data)
                leaf.data = self._fetched[number][1]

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
                    settings = step.width, step.height, step.format, step.depth, step.samples
                    return partial(self._make, step, formulas(settings))
                case plan.Rename():
                    return partial(_rename, step)
                case plan.Pass():
                    return RenderPass(self, step)
            return plan.with_blocks(step, self._with_actions)

        return tuple(map(action, steps))

    def _make(
        self, step: plan.Target, settings: Callable[[Variables], tuple[int, ...]], walker: Walker
    ) -> None:
        width, height, format, depth, samples = settings(walker.variables)
        walker.handles.pop(step.name, None)
        target = Target((width, height), plan.FORMATS[format], depth=bool(depth), samples=samples)
        target.attach(self.gpu, step.attachments, step.name, stencil=self.executor.has_stencil)
        walker.handles[step.name] = target

    def _uses_of(
        self, kernel: str, stage: str
    ) -> tuple[list[tuple[Slot, Buffer]], list[ImageBinding]]:
        """Samplers come first, as they decide how textures are bound."""
        uses = [use for use in self._kernels[kernel].uses if use.name != self._pushed]
        buffers = []
        for use in uses:
            if x := self.buffers.get(use.name):
                kind = (
                    "read-only-storage" if (x.space, use.access) == ("storage", "read") else x.space
                )
                buffers.append((slot_of(x.set, x.binding, stage, "buffer", type=kind), x))
        images = [self._images[use.name] for use in uses if use.name in self._images]
        return buffers, sorted(images, key=lambda x: x.kind != "sampler")

    def bound(self, kernel: str, stage: str, walker: Walker) -> list[Bound]:
        (buffers, images), bound, is_filtered = self._uses(kernel, stage), list[Bound](), False
        for slot, buffer in buffers:
            is_constants = buffer.role == "constants"
            storage = (
                self._place(buffer.name, walker) if is_constants else walker.storages[buffer.name]
            )
            size = storage.size
            if self.entry.stage != "compute" and buffer.space == "storage" and buffer.bytes:
                # A graphics stage takes an array's length from its binding, which cannot be empty.
                size = min(size, evaluate(buffer.bytes, walker.variables) + 3 & -4) or size
            bound.append((slot, storage.block.handle, size))
        for image in images:
            if image.kind == "sampler":
                words = "nearest" if image.target else walker.handles.get(image.name)
                handle, filters = sampler_of(self.gpu.native, words, image.name)
                settings = {"type": "filtering" if filters else "non-filtering"}
                is_filtered |= filters
            else:
                settings, handle = self._image(image, walker, is_filtered)
            kind = image.kind.replace("image", "texture")
            bound.append((slot_of(image.set, image.binding, stage, kind, **settings), handle, 0))
        return bound

    def _place(self, name: str, walker: Walker) -> Storage:
        if (data := self._constants(name, walker)) not in self._placed:
            self._placed[data] = self.gpu.allocate(len(data))
            self.gpu.write(self._placed[data], np.frombuffer(data, np.uint8))
        return self._placed[data]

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
            return {"access": access, "format": value.format}, value
        if value.format.startswith("depth"):
            return {"sample_type": "unfilterable-float"}, value
        value = for_sampling(self.gpu, value, filtered=is_filtered, levels=image.levels)
        kind = "float" if can_filter(native, value.format) else "unfilterable-float"
        kind = value.format[-4:] if value.format.endswith("int") else kind
        return {"sample_type": kind}, value

    def _dispatch(self, step: plan.Dispatch, walker: Walker) -> None:
        (x, y, z), native = [evaluate(n, walker.variables) for n in step.grid], self.gpu.native
        if min(x, y, z) <= 0:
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
        calls = self.pipelines.get(step.kernel, bound, make, len(pushed))
        self.gpu.record([*calls, *[set_immediates(pushed)] * bool(pushed), dispatch((x, y, z))])

    def release(self) -> None:
        super().release()
        self.pipelines, self._placed, self._fetched = Pipelines(self.gpu.native), {}, {}


def _rename(step: plan.Rename, walker: Walker) -> None:
    walker.handles.update(
        {name: old and walker.handles.get(old) for name, old in step.targets.items()}
    )
