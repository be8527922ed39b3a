"""Bind groups that hold images as well as buffers, through wgpu-py's own classes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Final

import wgpu

from wyn.runtime.devices.base import Storage

VISIBILITY: Final = {
    "compute": wgpu.ShaderStage.COMPUTE,
    "vertex": wgpu.ShaderStage.VERTEX,
    "fragment": wgpu.ShaderStage.FRAGMENT,
}


@dataclass(frozen=True, slots=True)
class Bound:
    slot: tuple[int, int]
    visibility: int
    layout: dict[str, Any]
    resource: Any
    storage: Storage | None = None
    """Keeps a buffer out of the pool until its commands are submitted."""


class BindGroups:
    """The layout of a pipeline, and bind groups for it."""

    def __init__(self, device: Any, bound: Sequence[Bound], push_bytes: int = 0) -> None:
        self._device = device
        self._layouts = [
            device.create_bind_group_layout(
                entries=[{"binding": x.slot[1], "visibility": x.visibility, **x.layout} for x in xs]
            )
            for xs in _by_set(bound)
        ]
        self.layout: Final = device.create_pipeline_layout(
            bind_group_layouts=self._layouts, immediate_size=push_bytes
        )

    def set(self, commands: Any, bound: Sequence[Bound]) -> None:
        for number, (layout, members) in enumerate(zip(self._layouts, _by_set(bound), strict=True)):
            entries = [{"binding": x.slot[1], "resource": x.resource} for x in members]
            group = self._device.create_bind_group(layout=layout, entries=entries)
            commands.set_bind_group(number, group)


def _by_set(bound: Sequence[Bound]) -> list[list[Bound]]:
    """Two stages that bind one slot share it."""
    merged: dict[tuple[int, int], Bound] = {}
    for each in bound:
        first = merged.setdefault(each.slot, each)
        merged[each.slot] = replace(first, visibility=first.visibility | each.visibility)
    sets = range(max((number + 1 for number, _ in merged), default=0))
    return [[each for slot, each in merged.items() if slot[0] == number] for number in sets]
