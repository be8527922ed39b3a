"""The triangle that covers a whole target."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Final

from wyn.artifact.descriptor import Port

ENTRY_POINT: Final = "cover"
UV: Final = Port("uv", "f32", 2, location=0)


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
