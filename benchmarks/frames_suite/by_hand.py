"""The host of `plaza.wgsl`. What never changes is computed once, and is given."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import wgpu

_HDR, _DEPTH = "rgba16float", "depth32float"
_OVER = {
    "color": {"src_factor": "src-alpha", "dst_factor": "one-minus-src-alpha"},
    "alpha": {"src_factor": "one", "dst_factor": "one-minus-src-alpha"},
}
_MESH = {
    "array_stride": 24,
    "attributes": [{"format": "float32x3", "offset": 12 * n, "shader_location": n} for n in (0, 1)],
}


def _rows(props: dict[str, Any]) -> Any:
    return np.hstack([np.c_[props[name], props["glow"]] for name in ("at", "size", "colour")])


class Plaza:
    def __init__(self, device: Any, size: tuple[int, int], given: dict[str, Any]) -> None:
        self._device, self._size = device, size
        self._module = device.create_shader_module(
            code=Path(__file__).with_name("plaza.wgsl").read_text("utf-8")
        )
        self._view = self._buffer(np.r_[given["camera"].flat, given["light"].flat, given["eye"], 0])
        self._counts = {name: len(given[name]["glow"]) for name in ("stone", "lamps", "glass")}
        self._props = {name: self._buffer(_rows(given[name])) for name in self._counts}
        self._props["shown"] = self._buffer(_rows(given["stone"]))
        self._cube, self._sphere = (self._buffer(np.hstack(given[x])) for x in ("cube", "sphere"))
        self._indices = self._buffer(given["indices"], "u4")
        self._command = self._buffer([36, 0, 0, 0], "u4")
        self._shadows = self._texture((1024, 1024), _DEPTH).create_view()
        self._samples, self._depth = (
            self._texture(size, x, 4).create_view() for x in (_HDR, _DEPTH)
        )
        self._scene = self._texture(size, _HDR).create_view()
        self.screen = self._texture(size, "rgba8unorm")
        self._make_steps()

    def _buffer(self, data: Any, dtype: str = "f4") -> Any:
        usage = "STORAGE|UNIFORM|VERTEX|INDEX|INDIRECT|COPY_DST"
        return self._device.create_buffer_with_data(data=np.array(data, dtype), usage=usage)

    def _texture(self, size: tuple[int, int], format: str, samples: int = 1) -> Any:
        usage = "RENDER_ATTACHMENT" if samples > 1 else "RENDER_ATTACHMENT|TEXTURE_BINDING|COPY_SRC"
        return self._device.create_texture(
            size=(*size, 1), format=format, sample_count=samples, usage=usage
        )

    def _bound(self, pipeline: Any, resources: dict[int, Any]) -> tuple[Any, Any]:
        entries = [
            {"binding": n, "resource": {"buffer": x} if isinstance(x, wgpu.GPUBuffer) else x}
            for n, x in resources.items()
        ]
        layout = pipeline.get_bind_group_layout(0) if entries else None
        return pipeline, layout and self._device.create_bind_group(layout=layout, entries=entries)

    def _pipeline(self, vertex: str, fragment: str | None, format: str = _HDR) -> Any:
        is_mesh, in_scene = vertex != "cover", fragment in ("backdrop", "solid", "glass")
        depth = {
            "format": _DEPTH,
            "depth_write_enabled": is_mesh and fragment != "glass",
            "depth_compare": "less" if is_mesh else "always",
        }
        targets = [{"format": format, "blend": _OVER if fragment == "glass" else None}]
        return self._device.create_render_pipeline(
            layout="auto",
            vertex={"module": self._module, "entry_point": vertex, "buffers": [_MESH] * is_mesh},
            primitive={"cull_mode": "back" if is_mesh else "none"},
            depth_stencil=depth if is_mesh or in_scene else None,
            multisample={"count": 4 if in_scene else 1},
            fragment=fragment
            and {"module": self._module, "entry_point": fragment, "targets": targets},
        )

    def _make_steps(self) -> None:
        device, props, (width, height) = self._device, self._props, self._size
        smooth = {"mag_filter": "linear", "min_filter": "linear"}
        linear, nearer = (device.create_sampler(**smooth, compare=x) for x in (None, "less-equal"))
        cull = device.create_compute_pipeline(
            layout="auto", compute={"module": self._module, "entry_point": "cull"}
        )
        self._cull = self._bound(
            cull, {0: self._view, 1: props["stone"], 2: props["shown"], 3: self._command}
        )
        self._casters = {
            name: self._bound(self._pipeline("cast_shadow", None), {0: self._view, 1: props[name]})
            for name in ("stone", "glass")
        }
        self._backdrop = self._bound(self._pipeline("cover", "backdrop"), {})
        self._lit = {
            name: self._bound(
                self._pipeline("place", fragment),
                {0: self._view, 1: props[name], 4: self._shadows, 5: nearer},
            )
            for name, fragment in (("shown", "solid"), ("lamps", "solid"), ("glass", "glass"))
        }
        one, other = (self._texture((width // 4, height // 4), _HDR).create_view() for _ in "ab")
        blur = [("across", one, other), ("down", other, one)]
        self._filters = [
            (self._bound(self._pipeline("cover", name), {6: source, 7: linear}), target)
            for name, source, target in [("bright", self._scene, one), *blur * 3]
        ]
        finish = self._pipeline("cover", "finish", "rgba8unorm")
        self._filters.append(
            (self._bound(finish, {6: one, 7: linear, 8: self._scene}), self.screen.create_view())
        )

    def draw(self) -> None:
        encoder = self._device.create_command_encoder()
        encoder.clear_buffer(self._command, 4, 4)
        culling = _use(encoder.begin_compute_pass(), self._cull)
        culling.dispatch_workgroups(-(-self._counts["stone"] // 64))
        culling.end()

        shadows = _begin(encoder, None, self._shadows)
        _use(shadows, self._casters["stone"]).set_vertex_buffer(0, self._cube)
        shadows.draw(36, self._counts["stone"])
        self._spheres(_use(shadows, self._casters["glass"]), "glass")
        shadows.end()

        scene = _begin(encoder, self._samples, self._depth, self._scene)
        _use(scene, self._backdrop).draw(3)
        _use(scene, self._lit["shown"]).set_vertex_buffer(0, self._cube)
        scene.draw_indirect(self._command, 0)
        for name in ("lamps", "glass"):
            self._spheres(_use(scene, self._lit[name]), name)
        scene.end()

        for step, target in self._filters:
            each = _use(_begin(encoder, target), step)
            each.draw(3)
            each.end()
        self._device.queue.submit([encoder.finish()])

    def _spheres(self, within: Any, name: str) -> None:
        within.set_vertex_buffer(0, self._sphere)
        within.set_index_buffer(self._indices, "uint32")
        within.draw_indexed(self._indices.size // 4, self._counts[name])


def _begin(encoder: Any, colour: Any, depth: Any = None, resolved: Any = None) -> Any:
    kept = "discard" if resolved else "store"
    attachment = {"view": colour, "resolve_target": resolved, "load_op": "clear", "store_op": kept}
    return encoder.begin_render_pass(
        color_attachments=[attachment] if colour else [],
        depth_stencil_attachment=depth
        and {
            "view": depth,
            "depth_clear_value": 1,
            "depth_load_op": "clear",
            "depth_store_op": kept,
        },
    )


def _use(within: Any, step: tuple[Any, Any]) -> Any:
    within.set_pipeline(step[0])
    if step[1]:
        within.set_bind_group(0, step[1])
    return within
