"""A draw: a vertex stage, a fragment stage, and their targets.

`descriptor.Checker` says how it finds out about failed checks.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any, Final

import numpy as np

from wyn.artifact.descriptor import SCREEN, Buffer, Entry, Field, Parameter, Port, Wiring, numbered
from wyn.errors import ArgumentError
from wyn.runtime.devices.base import Storage
from wyn.runtime.executor import DeviceExecutor
from wyn.runtime.frames.bindings import Bound, Compiled
from wyn.runtime.frames.passes import colour_state, encode_pass
from wyn.runtime.frames.runner import FrameRunner
from wyn.runtime.frames.textures import USAGE, new_texture
from wyn.runtime.render import fullscreen
from wyn.runtime.render.images import BLANK_FORMAT, Images
from wyn.runtime.values import Arguments
from wyn.scene.passes import Pass
from wyn.scene.settings import BLENDS, DrawState

_VERTEX_FORMATS: Final = {"f32": "float32", "i32": "sint32", "u32": "uint32"}
_VERTICES, _INDICES = "(vertices)", "(indices)"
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


def with_geometry(vertex: Entry, *indices: str) -> Entry:
    """Vertex and index buffers get their values as an entry's own arrays do, and are dense."""
    arrays = [(port.name, port.scalar, port.lanes, _VERTICES) for port in numbered(vertex.inputs)]
    parameters, buffers = list(vertex.parameters), list(vertex.buffers)
    for name, scalar, width, size in arrays + [(name, "u32", 1, _INDICES) for name in indices]:
        lanes, strides = ((width,), (4 * width, 4)) if width > 1 else ((), (4,))
        parameters.append(
            Parameter(name, "", Field(scalar, lanes, (size,), f"({name})", 0, strides))
        )
        buffers.append(Buffer(f"({name})", "input", "storage", None, None, ("*", size, 4 * width)))
    return replace(vertex, parameters=tuple(parameters), buffers=tuple(buffers))


def _runner(executor: DeviceExecutor, entry: Entry) -> FrameRunner:
    """Its last kernel is its checker, if it has one."""
    if checker := entry.checker:
        kernels, buffers = (*entry.kernels, checker.kernel), (*entry.buffers, checker.status)
        entry = replace(entry, kernels=kernels, buffers=buffers)
    return FrameRunner(executor, entry)


class Draw:
    def __init__(
        self,
        executor: DeviceExecutor,
        wiring: Wiring,
        images: Images,
        drawn: Pass,
        state: DrawState,
        indices: str | None,
    ) -> None:
        self._images, self._state, self._indices = images, state, indices
        fragment, vertex = drawn.entry, drawn.vertex
        self._fragment = _runner(executor, fragment)
        self._vertex = vertex and _runner(executor, with_geometry(vertex, *filter(None, [indices])))
        self._pixel = new_texture(self._fragment.gpu.native, (1, 1), BLANK_FORMAT, USAGE)
        self._attributes = numbered(vertex.inputs) if vertex else []
        self._targets = wiring.entries[fragment.name].targets or (None,)
        self._first = next(filter(None, self._targets), SCREEN)
        self._checked: object = None
        """The indices that are known to be in range, and that range."""
        for name, key in (x for e in drawn.entries for x in wiring.entries[e.name].images.items()):
            if key in self._targets:
                raise ArgumentError(
                    f"`{fragment.name}` draws to the image that it has as `{name}`: "
                    "declare a resource with `history = 1`, and view its `previous` contents"
                )
        writes_depth = any(port.builtin == "frag_depth" for port in fragment.outputs)
        self._depth_test = "always" if writes_depth and state.depth == "off" else state.depth

    def run(self, arguments_of: Callable[[Entry], Arguments]) -> None:
        fragment, vertex, wanted = self._fragment, self._vertex, self._state.vertices
        with ExitStack() as stack:  # The vertex stage ends first, so its failure is the first.
            walker = stack.enter_context(fragment.stage(arguments_of(fragment.entry)))
            bound = fragment.bound(fragment.entry.kernels[-1].name, "fragment", walker)
            issue = partial(self._issue, 3 if wanted is None else wanted, [], None)
            if vertex:
                arguments = arguments_of(vertex.entry)
                walker = stack.enter_context(vertex.stage(arguments))
                buffers = [walker.storages[f"({port.name})"] for port in self._attributes]
                indices = walker.storages.get(f"({self._indices})") if self._indices else None
                issue = partial(self._issue, self._count(arguments), buffers, indices)
                if checker := vertex.entry.checker:
                    checking = vertex.bound(checker.kernel.name, "vertex", walker)
                    checking.append(
                        vertex.bound_buffer(checker.status, "write", "fragment", walker)
                    )
                    self._check_vertices(vertex, checking, issue)
                bound = vertex.bound(vertex.entry.kernels[0].name, "vertex", walker) + bound
            compiled = fragment.pipelines.get(None, bound, self._pipeline)
            fragment.gpu.record(
                partial(encode_pass, self._attachments(), [partial(issue, compiled)])
            )

    def _issue(
        self,
        count: int,
        buffers: list[Storage],
        indices: Storage | None,
        compiled: Compiled,
        commands: Any,
    ) -> None:
        compiled.set(commands)
        for number, storage in enumerate(buffers):
            commands.set_vertex_buffer(number, storage.block.handle)
        if indices:
            commands.set_index_buffer(indices.block.handle, "uint32")
        (commands.draw_indexed if indices else commands.draw)(count, self._state.instances)

    def _check_vertices(
        self, vertex: FrameRunner, bound: list[Bound], issue: Callable[..., None]
    ) -> None:
        """Draws the checker, into one pixel that nobody reads."""

        def make(layout: Any) -> Any:
            native, (set, binding) = vertex.gpu.native, bound[-1].slot
            module = native.create_shader_module(code=_REPORTER.format(set=set, binding=binding))
            return native.create_render_pipeline(
                layout=layout,
                vertex=self._vertex_state(vertex, -1),
                primitive={"topology": "point-list"},
                fragment={"module": module, "targets": [{"format": BLANK_FORMAT}]},
            )

        view = self._pixel.create_view()
        colours = {"color_attachments": [{"view": view, "load_op": "clear", "store_op": "discard"}]}
        compiled = vertex.pipelines.get(None, bound, make)
        vertex.gpu.record(partial(encode_pass, colours, [partial(issue, compiled)]))

    def _count(self, arguments: Arguments) -> int:
        vertices, wanted = arguments.variables.get(_VERTICES), self._state.vertices
        if self._indices and vertices is not None:
            array = arguments.leaves[self._indices][0].data
            if self._checked != (id(array), vertices):
                indices = np.asarray(array)
                if self._state.topology.endswith("strip"):
                    indices = indices[indices != 0xFFFFFFFF]  # That restarts a strip.
                if indices.size and indices.max() >= vertices:
                    raise ArgumentError(
                        f"`{self._indices}` holds {indices.max()}, "
                        f"and there are {vertices} vertices"
                    )
                self._checked = id(array), vertices
        held = arguments.variables.get(_INDICES, vertices)
        if wanted is not None and held is not None and wanted > held:
            raise ArgumentError(f"{wanted} vertices are wanted, and the buffers have {held}")
        return next(count for count in (wanted, held, 3) if count is not None)

    def _attachments(self) -> dict[str, Any]:
        """The first to write an image in a frame clears it. wgpu-py can leave no gap among them."""
        images, first = self._images, self._first
        colours = [
            {
                "view": (
                    images.held[key] if key else images.beside(first, BLANK_FORMAT, n)
                ).create_view(),
                "load_op": "load" if key in images.written else "clear",
                "clear_value": (0, 0, 0, int(key == SCREEN)),
                "store_op": "store",
            }
            for n, key in enumerate(self._targets)
        ]
        if self._depth_test == "off":
            return {"color_attachments": colours}
        attachment = {
            "view": images.beside(first, "depth32float").create_view(),
            "depth_load_op": "load" if f"depth of {first}" in images.written else "clear",
            "depth_clear_value": 0.0 if self._depth_test.startswith("greater") else 1.0,
            "depth_store_op": "store",
        }
        images.written.add(f"depth of {first}")
        return {"color_attachments": colours, "depth_stencil_attachment": attachment}

    def _vertex_state(self, vertex: FrameRunner, kernel: int) -> dict[str, Any]:
        name, layouts = vertex.entry.kernels[kernel].name, list(map(_layout, self._attributes))
        return {"module": vertex.shader, "entry_point": name, "buffers": layouts}

    def _pipeline(self, layout: Any) -> Any:
        state, fragment, native = self._state, self._fragment, self._fragment.gpu.native
        if self._vertex:
            vertex = self._vertex_state(self._vertex, 0)
        else:
            code = fullscreen.vertex_shader(numbered(fragment.entry.inputs))
            vertex = {"module": native.create_shader_module(code=code)}
        primitive = {"topology": state.topology, "cull_mode": state.cull}
        if self._indices and state.topology.endswith("strip"):
            primitive["strip_index_format"] = "uint32"
        depth = {
            "format": "depth32float",
            "depth_write_enabled": state.blend != "add",  # What glows hides nothing.
            "depth_compare": self._depth_test,
        }
        targets = [
            colour_state(self._images.held[key].format, BLENDS[state.blend])
            if key
            else colour_state(BLANK_FORMAT, None, 0)
            for key in self._targets
        ]
        name = fragment.entry.kernels[-1].name
        return native.create_render_pipeline(
            layout=layout,
            vertex=vertex,
            primitive=primitive,
            depth_stencil=None if self._depth_test == "off" else depth,
            fragment={"module": fragment.shader, "entry_point": name, "targets": targets},
        )


def _layout(port: Port) -> dict[str, Any]:
    stored = _VERTEX_FORMATS[port.scalar] + (f"x{port.lanes}" if port.lanes > 1 else "")
    attribute = {"format": stored, "offset": 0, "shader_location": port.location}
    return {"array_stride": 4 * port.lanes, "attributes": [attribute]}
