"""A call of an entry that draws. Its passes go into the same submit as its other commands."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields
from functools import cached_property, partial
from typing import Any, Final

import numpy as np
import wgpu

from wyn.artifact import plan
from wyn.artifact.descriptor import Entry, Handle, ImageBinding, Kernel, handles_of
from wyn.artifact.expression import Expression, evaluate, variables_of
from wyn.errors import ArgumentError, DeviceError
from wyn.runtime.devices.base import Storage
from wyn.runtime.devices.webgpu import ShaderModule, WebGpuDevice
from wyn.runtime.executor import DeviceExecutor
from wyn.runtime.frames.bindings import VISIBILITY, BindGroups, Bound
from wyn.runtime.frames.sampling import for_sampling
from wyn.runtime.frames.target import Target
from wyn.runtime.frames.textures import USAGE, can_filter, new_texture, sampler_of, texture_of
from wyn.runtime.runner import PlanRunner
from wyn.runtime.step_run import WORD
from wyn.runtime.values import Arguments, map_arrays
from wyn.runtime.walker import Action, Route, Walker

_COMMAND_BYTES: Final = 16


class FrameRunner(PlanRunner):
    def __init__(self, executor: DeviceExecutor, entry: Entry) -> None:
        super().__init__(executor, entry)
        self._may_replay = False
        self._kernels = {kernel.name: kernel for kernel in entry.kernels}
        self._images = {image.name: image for image in entry.images}
        self._compiled: dict[object, tuple[BindGroups, Any]] = {}

    @property
    def _gpu(self) -> WebGpuDevice:
        device = self.executor.device
        assert isinstance(device, WebGpuDevice)
        return device

    def run(self, arguments: Arguments) -> Any:
        with self._gpu.session(holds=True):
            given, arguments.handles = arguments.handles, {}
            for handle in (x for p in self.entry.parameters for x in handles_of(p.layout)):
                if (
                    handle.kind == "target"
                    and sum(x is given[handle.name] for x in given.values()) > 1
                ):
                    raise ArgumentError(
                        f"the target passed as `{handle.name}` is also passed as another"
                    )
                arguments.handles[handle.name] = self._admitted(
                    handle, given[handle.name], arguments
                )
            result = super().run(arguments)
        return map_arrays(
            lambda x: arguments.handles[x.name] if isinstance(x, Handle) else x, result
        )

    def _admitted(self, handle: Handle, value: Any, arguments: Arguments) -> Any:
        native, name = self._gpu.native, handle.name
        if handle.kind == "sampler":
            return sampler_of(native, value, name)[0]
        if handle.kind == "texture":
            return (
                value.readable(0)
                if isinstance(value, Target) and value.textures
                else texture_of(native, value, name)
            )
        if not isinstance(value, Target):
            raise ArgumentError(f"`{name}` should be a `wyn.Target`, not a {type(value).__name__}")
        value.attach(self._gpu, handle.attachments, name, stencil=self.executor.has_stencil)
        arguments.variables |= {f"{name}.width": value.size[0], f"{name}.height": value.size[1]}
        return value

    @cached_property
    def _route(self) -> list[Action]:
        return Route(self.bound_kernels).actions(self._with_actions(self.entry.steps))

    def _with_actions(self, steps: Sequence[plan.Step]) -> Any:
        def action(step: plan.Step) -> plan.Step | Action:
            match step:
                case plan.Repeat() | plan.While() | plan.If():
                    return plan.with_blocks(step, self._with_actions)
                case plan.Dispatch(name) if any(
                    x.name in self._images for x in self._kernels[name].uses
                ):
                    return partial(self._dispatch, step)
                case plan.Target():
                    return partial(self._make, step)
                case plan.Rename():
                    return partial(_rename, step)
                case plan.Draw():
                    return partial(self._draw, step)
            return step

        return tuple(map(action, steps))

    def _make(self, step: plan.Target, walker: Walker) -> None:
        width, height, format, depth, samples = (
            evaluate(x, walker.variables)
            for x in (step.width, step.height, step.format, step.depth, step.samples)
        )
        walker.handles.pop(step.name, None)
        target = Target((width, height), plan.FORMATS[format], depth=bool(depth), samples=samples)
        target.attach(self._gpu, step.attachments, step.name, stencil=self.executor.has_stencil)
        walker.handles[step.name] = target

    def _bound(self, kernel: Kernel, stage: str, walker: Walker) -> Iterator[Bound]:
        visibility = VISIBILITY[stage]
        images = [self._images[use.name] for use in kernel.uses if use.name in self._images]
        is_filtered = any(image.kind == "sampler" for image in images)
        for use in kernel.uses:
            if image := self._images.get(use.name):
                parts = self._image(image, walker, is_filtered)
                yield Bound((image.set, image.binding), visibility, *parts)
                continue
            buffer = self.buffers[use.name]
            storage = (
                self._constants(buffer.name, walker)
                if buffer.role == "constants"
                else walker.storages[use.name]
            )
            kind = (
                "read-only-storage"
                if (buffer.space, use.access) == ("storage", "read")
                else buffer.space
            )
            resource = {"buffer": storage.block.handle, "size": storage.size}
            slot = buffer.set or 0, buffer.binding or 0
            yield Bound(slot, visibility, {"buffer": {"type": kind}}, resource, storage)

    def _constants(self, name: str, walker: Walker) -> Storage:
        data = bytearray(walker.constants[name])
        for word in self.entry.constants:
            if all(x in walker.variables for x in variables_of(word.value)):
                WORD.pack_into(
                    data, word.offset, evaluate(word.value, walker.variables) & 0xFFFFFFFF
                )
        storage = self._gpu.allocate(len(data))
        self._gpu.write(storage, np.frombuffer(data, np.uint8))
        return storage

    def _image(
        self, image: ImageBinding, walker: Walker, is_filtered: bool
    ) -> tuple[dict[str, Any], Any]:
        native, value = self._gpu.native, walker.handles.get(image.target or image.name)
        if image.kind == "sampler":
            return {"sampler": {"type": "filtering"}}, value
        if image.target:
            # A name that has no target is read only on the side of a branch that is not taken.
            stored = {"i32": "r32sint", "u32": "r32uint"}.get(image.scalar, "rgba8unorm")
            value = (
                value.readable(image.attachment)
                if value
                else new_texture(native, (1, 1), stored, USAGE)
            )
        if value is None:
            raise DeviceError(
                f"`{image.name}` has an attribute, so only `wyn render` can supply it"
            )
        if value.format.startswith("depth"):
            layout = {"texture": {"sample_type": "unfilterable-float"}}
            depths = value.format.removesuffix("-stencil8")
            return layout, value.create_view(aspect="depth-only", format=depths)
        value = for_sampling(self._gpu, value, filtered=is_filtered, levels=image.levels)
        kind = "float" if can_filter(native, value.format) else "unfilterable-float"
        kind = value.format[-4:] if value.format.endswith("int") else kind
        return {"texture": {"sample_type": kind}}, value.create_view()

    def _pipeline_for(
        self, key: object, bound: list[Bound], make: Callable[[Any, Any], Any]
    ) -> tuple[BindGroups, Any]:
        """`make` takes the layout and the shader module."""
        key = key, str([each.layout for each in bound])
        if key not in self._compiled:
            groups, module = BindGroups(self._gpu.native, bound), self.executor.module
            assert isinstance(module, ShaderModule)
            self._compiled[key] = groups, make(groups.layout, module.native)
        return self._compiled[key]

    def _dispatch(self, step: plan.Dispatch, walker: Walker) -> None:
        grid = [evaluate(count, walker.variables) for count in step.grid]
        if min(grid) <= 0:
            return
        bound = list(self._bound(self._kernels[step.kernel], "compute", walker))

        def make(layout: Any, module: Any) -> Any:
            compute = {"module": module, "entry_point": step.kernel}
            return self._gpu.native.create_compute_pipeline(layout=layout, compute=compute)

        groups, pipeline = self._pipeline_for(step.kernel, bound, make)

        def encode(encoder: Any) -> None:
            commands = encoder.begin_compute_pass()
            commands.set_pipeline(pipeline)
            groups.set(commands, bound)
            commands.dispatch_workgroups(*grid)
            commands.end()

        self._gpu.record(encode)

    def _draw(self, step: plan.Draw, walker: Walker) -> None:
        variables, target, draws = walker.variables, walker.handles[step.target], []
        numbers = [getattr(step.state, field.name) for field in fields(step.state)]
        state = plan.DrawState(*[evaluate(x, variables) for x in numbers])
        for number in range(evaluate(step.count, variables)):
            variables[step.counter] = number
            stages = (step.vertex, "vertex"), (step.fragment, "fragment")
            draws.append(
                [
                    x
                    for name, stage in stages
                    for x in self._bound(self._kernels[name], stage, walker)
                ]
            )
        # A stage that sets the depth needs the attachment, even if that is then left alone.
        with_depth = step.sets_depth or (target.has_depth and bool(state.depth_test))
        stencil, reference = dict[str, Any](), 0
        if step.stencil and target.has_stencil:
            stencil, with_depth = _stencil_state(step.stencil, variables), True
            reference = evaluate(step.stencil.reference, variables)
        if not draws or not (with_depth or target.textures):
            return
        key = (
            step.vertex,
            state,
            str(stencil),
            target.depth_format,
            target.has_depth,
            target.samples,
            *[x.format for x in target.textures],
        )
        make = partial(self._render_pipeline, step, state, stencil, target, with_depth)
        groups, pipeline = self._pipeline_for(key, draws[0], make)
        attachments = target.attachments_for_pass(with_depth=with_depth)
        counts = [evaluate(x, variables) & 0xFFFFFFFF for x in (step.vertices, step.instances)]
        indirect = step.commands and walker.storages[step.commands].block.handle

        def encode(encoder: Any) -> None:
            commands = encoder.begin_render_pass(**attachments)
            commands.set_pipeline(pipeline)
            if reference:
                commands.set_stencil_reference(reference)
            for number, bound in enumerate(draws):
                groups.set(commands, bound)
                if indirect:
                    commands.draw_indirect(indirect, _COMMAND_BYTES * number)
                else:
                    commands.draw(*counts)
            commands.end()

        self._gpu.record(encode)

    def _render_pipeline(
        self,
        step: plan.Draw,
        state: Any,
        stencil: dict[str, Any],
        target: Target,
        with_depth: bool,
        layout: Any,
        module: Any,
    ) -> Any:
        def colour(stored: str) -> dict[str, Any]:
            described: dict[str, Any] = {
                "format": stored,
                "write_mask": wgpu.ColorWrite.ALL * state.color_write,
            }
            if (factors := plan.BLENDS[state.blend]) and not stored.endswith("int"):
                rgb = {"src_factor": factors[0], "dst_factor": factors[1], "operation": "add"}
                described["blend"] = {"color": rgb, "alpha": rgb | {"src_factor": "one"}}
            return described

        test = target.has_depth and plan.COMPARISONS[state.depth_test]
        depth = stencil | {
            "format": target.depth_format,
            "depth_write_enabled": bool(test and state.depth_write),
            "depth_compare": test or "always",
        }
        return self._gpu.native.create_render_pipeline(
            layout=layout,
            vertex={"module": module, "entry_point": step.vertex},
            primitive={
                "topology": plan.TOPOLOGIES[state.topology],
                "front_face": plan.FRONT_FACES[state.front_face],
                "cull_mode": plan.CULLS[state.cull],
            },
            depth_stencil=depth if with_depth else None,
            multisample={"count": target.samples},
            fragment={
                "module": module,
                "entry_point": step.fragment,
                "targets": [colour(texture.format) for texture in target.textures],
            },
        )

    def release(self) -> None:
        super().release()
        self._compiled = {}


def _stencil_state(stencil: plan.Stencil, variables: Mapping[str, int]) -> dict[str, Any]:
    def face(numbers: tuple[Expression, ...]) -> dict[str, str | None]:
        actions = [plan.STENCIL_ACTIONS[evaluate(x, variables)] for x in numbers]
        named = zip(("fail_op", "depth_fail_op", "pass_op"), actions, strict=True)
        return {"compare": plan.COMPARISONS[evaluate(stencil.test, variables)], **dict(named)}

    return {
        "stencil_front": face(stencil.front),
        "stencil_back": face(stencil.back),
        "stencil_read_mask": evaluate(stencil.read_mask, variables),
        "stencil_write_mask": evaluate(stencil.write_mask, variables),
    }


def _rename(step: plan.Rename, walker: Walker) -> None:
    walker.handles.update(
        {name: old and walker.handles.get(old) for name, old in step.targets.items()}
    )
