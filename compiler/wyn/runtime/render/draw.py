"""A draw: a vertex stage, a fragment stage, and their targets.

`descriptor.Checker` says how it finds out about failed checks.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, Final

import numpy as np

from wyn.artifact.descriptor import (
    SCREEN,
    Buffer,
    Checker,
    Entry,
    Field,
    Parameter,
    Port,
    Wiring,
    numbered,
)
from wyn.errors import ArgumentError
from wyn.runtime.devices import webgpu_native as calls
from wyn.runtime.devices.webgpu_native import Attached, Call
from wyn.runtime.executor import DeviceExecutor
from wyn.runtime.frames.bindings import slot_of
from wyn.runtime.frames.passes import colour_state
from wyn.runtime.frames.runner import FrameRunner
from wyn.runtime.frames.textures import USAGE, new_texture
from wyn.runtime.render import fullscreen
from wyn.runtime.render.images import BLANK_FORMAT, Images
from wyn.runtime.values import Arguments
from wyn.runtime.walker import Walker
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
            issuing = [calls.draw(3 if wanted is None else wanted, self._state.instances)]
            if vertex:
                arguments = arguments_of(vertex.entry)
                walker = stack.enter_context(vertex.stage(arguments))
                issuing = self._issuing(walker, self._count(arguments))
                if vertex.entry.checker:
                    self._check_vertices(vertex, vertex.entry.checker, walker, issuing)
                bound = vertex.bound(vertex.entry.kernels[0].name, "vertex", walker) + bound
            setting = fragment.pipelines.get(None, bound, self._pipeline)
            fragment.gpu.record(calls.render_pass(*self._attachments(), setting + issuing))

    def _issuing(self, walker: Walker, count: int) -> list[Call]:
        buffers = [walker.storages[f"({port.name})"].block.handle for port in self._attributes]
        issuing = [calls.set_vertex_buffer(*each) for each in enumerate(buffers)]
        if self._indices:
            issuing.append(
                calls.set_index_buffer(walker.storages[f"({self._indices})"].block.handle)
            )
        return [*issuing, calls.draw(count, self._state.instances, is_indexed=bool(self._indices))]

    def _check_vertices(
        self, vertex: FrameRunner, checker: Checker, walker: Walker, issuing: list[Call]
    ) -> None:
        """Draws the checker, into one pixel that nobody reads."""
        set, binding, status = (
            checker.status.set,
            checker.status.binding,
            walker.storages[checker.status.name],
        )

        def make(layout: Any) -> Any:
            native = vertex.gpu.native
            module = native.create_shader_module(code=_REPORTER.format(set=set, binding=binding))
            return native.create_render_pipeline(
                layout=layout,
                vertex=self._vertex_state(vertex, -1),
                primitive={"topology": "point-list"},
                fragment={"module": module, "targets": [{"format": BLANK_FORMAT}]},
            )

        bound = vertex.bound(checker.kernel.name, "vertex", walker)
        slot = slot_of(set, binding, "fragment", "buffer", type="storage")
        setting = vertex.pipelines.get(
            None, [*bound, (slot, status.block.handle, status.size)], make
        )
        pixel = Attached(self._pixel.create_view(), clears=True, stores=False)
        vertex.gpu.record(calls.render_pass([pixel], None, setting + issuing))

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

    def _attachments(self) -> tuple[list[Attached], Attached | None]:
        """The first to write an image in a frame clears it. A blank one fills each gap."""
        images, first, colours = self._images, self._first, []
        for number, key in enumerate(self._targets):
            texture = images.held[key] if key else images.beside(first, BLANK_FORMAT, number)
            colours.append(
                Attached(texture.create_view(), key not in images.written, value=key == SCREEN)
            )
        if self._depth_test == "off":
            return colours, None
        view, is_new = (
            images.beside(first, "depth32float").create_view(),
            f"{first} depth" not in images.written,
        )
        images.written.add(f"{first} depth")
        return colours, Attached(view, is_new, value=not self._depth_test.startswith("greater"))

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
