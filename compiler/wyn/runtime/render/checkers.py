"""How a draw finds out about failed checks. `descriptor.Checker` has the rules."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Final, TypeAlias

import wgpu

from wyn.artifact.descriptor import Checker, Entry
from wyn.runtime.devices.base import Storage
from wyn.runtime.frames.bindings import BindGroups, Bound
from wyn.runtime.render.stages import Scene, Stage

Prepared: TypeAlias = tuple[dict[str, Any], tuple[BindGroups, Any], list[Bound]]
"""A render pass: its attachments, its pipeline, and what that binds."""

_FORMAT: Final = "r8unorm"
_REPORTER: Final = """
@group({set}) @binding({binding}) var<storage, read_write> status: array<atomic<i32>>;

@fragment
fn report(@location(0) @interpolate(flat) failure: vec4<i32>) -> @location(0) vec4<f32> {{
    if atomicOr(&status[0], 1) == 0 {{
        for (var i = 0; i < 4; i++) {{ atomicStore(&status[i + 1], failure[i]); }}
    }}
    return vec4<f32>();
}}
"""


def checking(entry: Entry) -> Entry:
    """The entry with its checker, if it has one, in place of its own kernel."""
    return replace(entry, kernels=(entry.checker.kernel,)) if entry.checker else entry


def bound_status(checker: Checker, status: Storage) -> Bound:
    slot = checker.status.set or 0, checker.status.binding or 0
    resource = {"buffer": status.block.handle, "size": status.size}
    return Bound(slot, wgpu.ShaderStage.FRAGMENT, {"buffer": {"type": "storage"}}, resource, status)


class VertexCheck:
    """Draws a vertex entry's checker, into one pixel that nobody reads."""

    def __init__(self, scene: Scene, entry: Entry) -> None:
        assert entry.checker
        self._scene, self._checker = scene, entry.checker
        self._stage = Stage(scene, checking(entry))
        self._pixel = scene.device.native.create_texture(
            size=(1, 1, 1), format=_FORMAT, usage=wgpu.TextureUsage.RENDER_ATTACHMENT
        )
        self._compiled: tuple[BindGroups, Any] | None = None

    def prepare(self, status: Storage, layouts: list[dict[str, Any]]) -> Prepared:
        self._stage.run()
        bound = [*self._stage.bound, bound_status(self._checker, status)]
        self._compiled = self._compiled or self._compile(bound, layouts)
        colour = {"view": self._pixel.create_view(), "load_op": "clear", "store_op": "discard"}
        return {"color_attachments": [colour]}, self._compiled, bound

    def _compile(self, bound: list[Bound], layouts: list[dict[str, Any]]) -> tuple[BindGroups, Any]:
        scene, name, status = self._scene, self._checker.kernel.name, self._checker.status
        native = scene.device.native
        groups = BindGroups(native, bound)
        code = _REPORTER.format(set=status.set, binding=status.binding)
        return groups, native.create_render_pipeline(
            layout=groups.layout,
            vertex={"module": scene.shader, "entry_point": name, "buffers": layouts},
            primitive={"topology": "point-list"},
            fragment={
                "module": native.create_shader_module(code=code),
                "entry_point": "report",
                "targets": [{"format": _FORMAT}],
            },
        )
