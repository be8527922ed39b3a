"""A GLSL module: whole shaders, each after a line of JSON that tells the host about it."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any, Final

from wyn.artifact.descriptor import Descriptor
from wyn.artifact.plan import draws_in
from wyn.errors import ArgumentError

SECTION_MARK: Final = "\n//// "


def section(header: dict[str, Any], text: str) -> str:
    return f"{SECTION_MARK}{json.dumps(header)}\n{text}\n"


def sections(module: str) -> Iterator[tuple[dict[str, Any], str]]:
    for part in module.split(SECTION_MARK)[1:]:
        header, _, text = part.partition("\n")
        yield json.loads(header), text


def shaders_of_draws(module: str, descriptor: Descriptor) -> dict[str, str]:
    """`NAME.vert` and `NAME.frag`, where NAME is that of each fragment entry or kernel."""
    texts = {(header["stage"], header["name"]): text for header, text in sections(module)}
    vertices: dict[str, str | None] = {}
    kernels = {entry.name: entry.kernels for entry in descriptor.entries}
    for entry in descriptor.entries:
        if entry.stage == "fragment" and descriptor.wiring:
            unfed = descriptor.wiring.entries[entry.name].vertices
            fitting = [kernels[name][0].name for name in unfed if unfed[name] is None]
            if unfed and not fitting:
                raise ArgumentError(f"no vertex entry writes the varyings of `{entry.name}`")
            vertices[entry.kernels[0].name] = next(iter(fitting), None)
        vertices |= {x.fragment: x.vertex for x in draws_in(entry.steps)}
    files = {}
    for name, feeder in vertices.items():
        files[f"{name}.vert"] = texts["vertex", feeder] if feeder else texts["cover", name]
        files[f"{name}.frag"] = texts["fragment", name]
    return files
