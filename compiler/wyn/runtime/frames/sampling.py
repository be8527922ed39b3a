"""Copies of textures that can be sampled as a kernel wants: filtered, or at any mip level."""

from __future__ import annotations

from functools import cache
from typing import Any, Final
from weakref import WeakKeyDictionary

import wgpu

from wyn.runtime.devices.webgpu import WebGpuDevice
from wyn.runtime.devices.webgpu_native import Attached, draw, render_pass, set_all
from wyn.runtime.frames.textures import USAGE, can_filter, new_texture

_SHADER: Final = """
@group(0) @binding(0) var source: texture_2d<f32>;

@vertex
fn cover(@builtin(vertex_index) i: u32) -> @builtin(position) vec4<f32> {
    return vec4(f32(i & 2u) * 2.0 - 1.0, f32(i & 1u) * 4.0 - 1.0, 0.0, 1.0);
}

fn texel(at: vec2<u32>) -> vec4<f32> {
    return textureLoad(source, min(at, textureDimensions(source) - 1u), 0);
}

@fragment
fn copy(@builtin(position) at: vec4<f32>) -> @location(0) vec4<f32> {
    return texel(vec2<u32>(at.xy));
}

@fragment
fn halve(@builtin(position) at: vec4<f32>) -> @location(0) vec4<f32> {
    let p = 2u * vec2<u32>(at.xy);
    return (texel(p) + texel(p + vec2(1u, 0u)) + texel(p + vec2(0u, 1u)) + texel(p + 1u)) / 4.0;
}
"""
_copies: Final[WeakKeyDictionary[Any, dict[tuple[str, int], Any]]] = WeakKeyDictionary()


def for_sampling(device: WebGpuDevice, texture: Any, *, filtered: bool, levels: bool) -> Any:
    """The texture itself, or a copy that the device's next commands bring up to date."""
    if not texture.format.endswith(("float", "unorm", "srgb")):
        return texture
    native, size = device.native, texture.size[:2]
    stored = (
        "rgba16float" if filtered and not can_filter(native, texture.format) else texture.format
    )
    count = max(size).bit_length() if levels else texture.mip_level_count
    if (stored, count) == (texture.format, texture.mip_level_count):
        return texture
    known = _copies.setdefault(texture, {})
    if (stored, count) not in known:
        known[stored, count] = new_texture(native, size, stored, USAGE, count)
    copy = known[stored, count]
    for level in range(count):
        is_given = level < texture.mip_level_count
        source = _view(texture, level) if is_given else _view(copy, level - 1)
        layout, pipeline = _pipeline(native, stored, "copy" if is_given else "halve")
        group = native.create_bind_group(
            layout=layout, entries=[{"binding": 0, "resource": source}]
        )
        calls = [*set_all("Render", pipeline, [group]), draw(3)]
        device.record(render_pass([Attached(_view(copy, level), clears=True)], None, calls))
    return copy


def _view(texture: Any, level: int) -> Any:
    return texture.create_view(base_mip_level=level, mip_level_count=1)


@cache
def _pipeline(native: Any, stored: str, name: str) -> tuple[Any, Any]:
    module, source = (
        native.create_shader_module(code=_SHADER),
        {"sample_type": "unfilterable-float"},
    )
    layout = native.create_bind_group_layout(
        entries=[{"binding": 0, "visibility": wgpu.ShaderStage.FRAGMENT, "texture": source}]
    )
    return layout, native.create_render_pipeline(
        layout=native.create_pipeline_layout(bind_group_layouts=[layout]),
        vertex={"module": module, "entry_point": "cover"},
        fragment={"module": module, "entry_point": name, "targets": [{"format": stored}]},
    )
