"""The triangle that covers a whole target."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Final

import wgpu

from wyn.artifact.descriptor import Port
from wyn.runtime.devices.webgpu_native import submit

ENTRY_POINT: Final = "cover"
UV: Final = Port("uv", "f32", 2, location=0)

_COPY: Final = """
@group(0) @binding(0) var source: texture_2d<f32>;

@fragment
fn copy(@builtin(position) at: vec4<f32>) -> @location(0) vec4<f32> {
    return textureLoad(source, vec2<i32>(at.xy), 0);
}
"""


def vertex_shader(varyings: Sequence[Port]) -> str:
    """A `vec2f32` varying runs from 0 at the top left to 1 at the bottom right. Others are 0."""
    members, assignments = [], []
    for port in varyings:
        declared = port.scalar if port.lanes == 1 else f"vec{port.lanes}<{port.scalar}>"
        flat = "" if port.scalar == "f32" else "@interpolate(flat)"
        members.append(f"@location({port.location}) {flat} v{port.location}: {declared},")
        if declared == "vec2<f32>":
            assignments.append(f"out.v{port.location} = uv;")
    return f"""
        struct Outputs {{ @builtin(position) position: vec4<f32>, {" ".join(members)} }}

        @vertex
        fn {ENTRY_POINT}(@builtin(vertex_index) index: u32) -> Outputs {{
            let uv = vec2(f32(index & 2u), f32((index & 1u) * 2u));
            var out: Outputs;
            out.position = vec4(uv.x * 2.0 - 1.0, 1.0 - uv.y * 2.0, 0.5, 1.0);
            {" ".join(assignments)}
            return out;
        }}
    """


class HalfPrecisionCopier:
    """Every device can filter `rgba16float`, so a copy stands in where 32 bits cannot be."""

    def __init__(self, device: Any) -> None:
        self._device = device
        module = device.create_shader_module(code=vertex_shader([]) + _COPY)
        source = {"sample_type": "unfilterable-float"}
        self._layout = device.create_bind_group_layout(
            entries=[{"binding": 0, "visibility": wgpu.ShaderStage.FRAGMENT, "texture": source}]
        )
        self._pipeline = device.create_render_pipeline(
            layout=device.create_pipeline_layout(bind_group_layouts=[self._layout]),
            vertex={"module": module, "entry_point": ENTRY_POINT},
            fragment={
                "module": module,
                "entry_point": "copy",
                "targets": [{"format": "rgba16float"}],
            },
        )

    def copy(self, texture: Any) -> Any:
        device = self._device
        copy = device.create_texture(
            size=texture.size,
            format="rgba16float",
            mip_level_count=texture.mip_level_count,
            usage=wgpu.TextureUsage.TEXTURE_BINDING | wgpu.TextureUsage.RENDER_ATTACHMENT,
        )
        encoder = device.create_command_encoder()
        for level in range(texture.mip_level_count):
            source, target = (
                each.create_view(base_mip_level=level, mip_level_count=1)
                for each in (texture, copy)
            )
            entries = [{"binding": 0, "resource": source}]
            drawing = encoder.begin_render_pass(
                color_attachments=[{"view": target, "load_op": "clear", "store_op": "store"}]
            )
            drawing.set_pipeline(self._pipeline)
            drawing.set_bind_group(
                0, device.create_bind_group(layout=self._layout, entries=entries)
            )
            drawing.draw(3)
            drawing.end()
        submit(device, encoder)
        return copy
