"""A draw: a vertex stage, a fragment stage, and their targets."""

from __future__ import annotations

from typing import Any, Final

import numpy as np
import wgpu

from wyn.artifact.descriptor import Field, Parameter, Port
from wyn.artifact.varyings import numbered
from wyn.errors import ArgumentError
from wyn.runtime.devices.webgpu_native import submit
from wyn.runtime.frames.bindings import BindGroups, Bound
from wyn.runtime.packing import Host
from wyn.runtime.render import fullscreen
from wyn.runtime.render.checkers import Prepared, VertexCheck, bound_status, checking
from wyn.runtime.render.images import BLANK_FORMAT
from wyn.runtime.render.passes import SCREEN, Key, Pass, target_of
from wyn.runtime.render.stages import Scene, Stage
from wyn.runtime.status import cleared_status, ledger_of
from wyn.scene.settings import BLENDS, DrawState

_VERTEX_FORMATS: Final = {"f32": "float32", "i32": "sint32", "u32": "uint32"}


def array_parameter(name: str, scalar: str, lanes: int, size: str) -> Parameter:
    """Vertex and index buffers get their values as an entry's own arrays do."""
    shape = () if lanes == 1 else (lanes,)
    return Parameter(name, "", Field(scalar, shape, (size,), buffer="", offset=0, strides=()))


class Draw:
    def __init__(self, scene: Scene, drawn: Pass, state: DrawState, indices: str | None) -> None:
        self._indices = indices
        self._scene, self._pass, self._state = scene, drawn, state
        vertex, fragment = drawn.vertex, drawn.entry
        self._fragment = Stage(scene, checking(fragment))
        self._stages = [Stage(scene, vertex), self._fragment] if vertex else [self._fragment]
        self._vertex_check = VertexCheck(scene, vertex) if vertex and vertex.checker else None
        self._is_checked = any(entry.checker for entry in drawn.entries)
        self._attributes = numbered(drawn.vertex.inputs) if drawn.vertex else []
        self._targets: dict[int | None, Key] = {
            port.location: scene.images.keys.of_target(target_of(port))
            for port in numbered(drawn.entry.outputs)
        }
        for image in (image for entry in drawn.entries for image in entry.images):
            if scene.images.keys.of(image) in self._targets.values():
                raise ArgumentError(
                    f"`{drawn.entry.name}` draws to the image that it has as `{image.name}`: "
                    "declare a resource with `history = 1`, and view its `previous` contents"
                )
        writes_depth = any(port.builtin == "frag_depth" for port in drawn.entry.outputs)
        self._depth_test = "always" if writes_depth and state.depth == "off" else state.depth
        self._compiled: tuple[BindGroups, Any] | None = None

    def run(self) -> None:
        device = self._scene.device
        status = (
            cleared_status(device, self._fragment.checks.status_bytes) if self._is_checked else None
        )
        for stage in self._stages:
            stage.run()
        bound = [each for stage in self._stages for each in stage.bound]
        if status and (checker := self._pass.entry.checker):
            bound.append(bound_status(checker, status))
        attributes, indices = self._geometry()
        count = self._count(attributes, indices)
        self._compiled = self._compiled or self._compile(bound, indices)

        passes = [(self._attachments(), self._compiled, bound)]
        if status and self._vertex_check:
            passes.insert(0, self._vertex_check.prepare(status, self._vertex_layouts()))
        self._submit(passes, attributes, indices, count)
        if status:
            ledger_of(device).record(self._fragment.checks, status, [])

    def sync(self) -> None:
        """Raises any failed check. A draw without checks is not waited for."""
        if self._is_checked:
            self._fragment.sync()

    def _submit(
        self, passes: list[Prepared], attributes: list[Host], indices: Host | None, count: int
    ) -> None:
        native, instances = self._scene.device.native, self._state.instances
        is_empty = not (count and instances)
        if not is_empty:
            buffers = [self._upload(data, wgpu.BufferUsage.VERTEX) for data in attributes]
            order = None if indices is None else self._upload(indices, wgpu.BufferUsage.INDEX)
        encoder = native.create_command_encoder()
        for attachments, (groups, pipeline), bound in passes:
            commands = encoder.begin_render_pass(**attachments)
            if not is_empty:
                commands.set_pipeline(pipeline)
                groups.set(commands, bound)
                for number, buffer in enumerate(buffers):
                    commands.set_vertex_buffer(number, buffer)
                if order is None:
                    commands.draw(count, instances)
                else:
                    commands.set_index_buffer(order, "uint32")
                    commands.draw_indexed(count, instances)
            commands.end()
        submit(native, encoder)

    def _vertex_layouts(self) -> list[dict[str, Any]]:
        return [_vertex_layout(port) for port in self._attributes]

    def _upload(self, data: Host, usage: int) -> Any:
        native = self._scene.device.native
        return native.create_buffer_with_data(data=np.ascontiguousarray(data), usage=usage)

    def _geometry(self) -> tuple[list[Host], Host | None]:
        vertex, buffers = self._pass.vertex, self._scene.buffers
        if vertex is None:
            return [], None
        parameters = [array_parameter(p.name, p.scalar, p.lanes, "n") for p in self._attributes]
        if self._indices:
            parameters.append(array_parameter(self._indices, "u32", 1, "m"))
        leaves = buffers.arguments(vertex, parameters).leaves
        arrays = [np.asarray(leaves[parameter.name][0].data) for parameter in parameters]
        return (arrays[:-1], arrays[-1]) if self._indices else (arrays, None)

    def _count(self, attributes: list[Host], indices: Host | None) -> int:
        if attributes and indices is not None:
            is_strip = self._state.topology.endswith("strip")
            real = indices[indices != 0xFFFFFFFF] if is_strip else indices  # That restarts a strip.
            if real.size and real.max() >= len(attributes[0]):
                raise ArgumentError(
                    f"`{self._indices}` holds {real.max()}, "
                    f"and there are {len(attributes[0])} vertices"
                )
        source = indices if indices is not None else attributes[0] if attributes else None
        wanted = self._state.vertices
        if source is None:
            return 3 if wanted is None else wanted
        if wanted is not None and wanted > len(source):
            raise ArgumentError(f"{wanted} vertices are wanted, and the buffers have {len(source)}")
        return len(source) if wanted is None else wanted

    def _in_order(self) -> list[Key | None]:
        count = max((location or 0 for location in self._targets), default=0) + 1
        return [self._targets.get(location) for location in range(count)]

    def _attachments(self) -> dict[str, Any]:
        """The first to write an image in a frame clears it."""
        images = self._scene.images
        first = next(iter(self._targets.values()), SCREEN)
        colours = [
            {
                "view": (images.texture(key) if key else images.blank(first)).create_view(),
                "load_op": "load" if key in images.written else "clear",
                "clear_value": (0, 0, 0, int(key == SCREEN)),
                "store_op": "store",
            }
            for key in self._in_order()
        ]
        if self._depth_test == "off":
            return {"color_attachments": colours}
        depth, is_new = images.depth(first)
        attachment = {
            "view": depth.create_view(),
            "depth_load_op": "clear" if is_new else "load",
            "depth_clear_value": 0.0 if self._depth_test.startswith("greater") else 1.0,
            "depth_store_op": "store",
        }
        return {"color_attachments": colours, "depth_stencil_attachment": attachment}

    def _compile(self, bound: list[Bound], indices: Host | None) -> tuple[BindGroups, Any]:
        scene, state, native = self._scene, self._state, self._scene.device.native
        if self._pass.vertex is None:
            code = fullscreen.vertex_shader(numbered(self._pass.entry.inputs))
            module, name = native.create_shader_module(code=code), fullscreen.ENTRY_POINT
        else:
            module, name = scene.shader, self._pass.vertex.kernels[0].name
        primitive = {"topology": state.topology, "cull_mode": state.cull}
        if indices is not None and state.topology.endswith("strip"):
            primitive["strip_index_format"] = "uint32"
        depth = {
            "format": "depth32float",
            "depth_write_enabled": state.blend != "add",  # What glows hides nothing.
            "depth_compare": self._depth_test,
        }
        groups = BindGroups(native, bound)
        return groups, native.create_render_pipeline(
            layout=groups.layout,
            vertex={"module": module, "entry_point": name, "buffers": self._vertex_layouts()},
            primitive=primitive,
            depth_stencil=None if self._depth_test == "off" else depth,
            fragment={
                "module": scene.shader,
                "entry_point": self._fragment.entry.kernels[0].name,
                "targets": [self._target(key) for key in self._in_order()],
            },
        )

    def _target(self, key: Key | None) -> dict[str, Any]:
        if key is None:
            return {"format": BLANK_FORMAT, "write_mask": 0}
        stored = self._scene.images.texture(key).format
        factors = BLENDS[self._state.blend]
        if factors is None or stored.endswith("int"):
            return {"format": stored}
        new, old = factors
        colour = {"src_factor": new, "dst_factor": old, "operation": "add"}
        return {
            "format": stored,
            "blend": {"color": colour, "alpha": colour | {"src_factor": "one"}},
        }


def _vertex_layout(port: Port) -> dict[str, Any]:
    stored = _VERTEX_FORMATS[port.scalar] + (f"x{port.lanes}" if port.lanes > 1 else "")
    attribute = {"format": stored, "offset": 0, "shader_location": port.location}
    return {"array_stride": 4 * port.lanes, "attributes": [attribute]}
