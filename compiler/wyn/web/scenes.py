"""A picture's settings as the options of `animate`, in JSON. `render/scene.js` reads them."""

from __future__ import annotations

import base64
import json
import zlib
from typing import Any, Final

import numpy as np

from wyn.artifact.descriptor import INDICES, Descriptor, Group, Layout, handles_of
from wyn.runtime.frames import texels
from wyn.runtime.packing import Host
from wyn.runtime.render import Fill, Settings
from wyn.runtime.render.buffers import fill_value, picture_of
from wyn.runtime.render.draw import with_geometry
from wyn.runtime.values import coerce
from wyn.scene.settings import unknown_name

_OPTIONS: Final = ("fragments", "vertices", "draws", "feedback", "once", "skip", "image")


def scene_to_json(settings: Settings, descriptor: Descriptor) -> bytes | None:
    """None if there is nothing to say."""
    options = {name: value for name in _OPTIONS if (value := getattr(settings, name))}
    values = {name: _value(name, value, descriptor) for name, value in settings.values.items()}
    return json.dumps(options | {"values": values}).encode() if options or values else None


def _value(name: str, value: object, descriptor: Descriptor) -> Any:
    entries = [
        with_geometry(x, INDICES, f"{x.name}_{INDICES}") if x.stage == "vertex" else x
        for x in descriptor.entries
    ]
    parameters = [parameter for entry in entries for parameter in entry.parameters]
    for parameter in parameters:
        if parameter.name == name and not handles_of(parameter.layout):
            return _argument(value, parameter.layout, name)
    images = [image.name for entry in entries for image in entry.images]
    images += [resource.name for resource in descriptor.resources]
    images += [port.target for entry in entries for port in entry.outputs if port.target]
    if name not in images:
        raise unknown_name(name, [*(parameter.name for parameter in parameters), *images])
    if isinstance(value, str):
        return value
    rgba = texels.as_rgba(picture_of(value, name), name)
    return _array(texels.to_bytes(rgba) if texels.natural_format(rgba) == "rgba8unorm" else rgba)


def _argument(value: object, layout: Layout, name: str) -> Any:
    if isinstance(value, Fill):
        filled = fill_value(value, layout, name)
        return _tree(filled) if value.random else {"$zeros": value.shape}
    members = layout.members if isinstance(layout, Group) and not layout.rank else {}
    if isinstance(value, dict) and members and value.keys() <= members.keys():
        # The renderer fills in those that are left out.
        return {key: _argument(x, members[key], f"{name}.{key}") for key, x in value.items()}
    return _tree(coerce(value, layout, name))


def _tree(value: Any) -> Any:
    if isinstance(value, tuple):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        return {name: _tree(member) for name, member in value.items()}
    array = np.asarray(value)
    is_plain = not array.ndim and abs(float(array)) < 1 << 53
    return array.item() if is_plain else _array(array)


def _array(array: Host) -> dict[str, Any]:
    """In the types that JavaScript holds it in."""
    held = {"bool": "u1", "float16": "f4"}.get(array.dtype.name, array.dtype.str[1:])
    data = zlib.compress(array.astype(f"<{held}").tobytes())
    scalar = f"{held[0]}{8 * int(held[1:])}"
    return {"scalar": scalar, "shape": array.shape, "$deflated": base64.b64encode(data).decode()}
