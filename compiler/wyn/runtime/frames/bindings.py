"""Bind groups that hold images as well as buffers, through wgpu-py's own classes."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Sequence
from typing import Any, Final, NamedTuple

import wgpu

from wyn.runtime.devices.base import Storage

VISIBILITY: Final = {
    "compute": wgpu.ShaderStage.COMPUTE,
    "vertex": wgpu.ShaderStage.VERTEX,
    "fragment": wgpu.ShaderStage.FRAGMENT,
}
_KEPT_CALLS: Final = 4
"""Buffers and images that trade places come round again within so many."""


class Bound(NamedTuple):
    slot: tuple[int, int]
    visibility: int
    layout: dict[str, Any]
    handle: Any
    """A `GPUBuffer`, `GPUTexture` or `GPUSampler`."""
    size: int = 0
    storage: Storage | None = None
    """Keeps a buffer out of the pool until its commands are submitted."""


class Compiled(NamedTuple):
    """A pipeline and its bind groups."""

    pipeline: Any
    groups: list[Any]
    bound: Sequence[Bound]

    def set(self, commands: Any) -> None:
        commands.set_pipeline(self.pipeline)
        for number, group in enumerate(self.groups):
            commands.set_bind_group(number, group)


class Pipelines:
    """Keeps pipelines for good, and bind groups from one call to the next."""

    def __init__(self, native: Any) -> None:
        self._native = native
        self._pipelines: dict[object, tuple[list[Any], Any]] = {}
        self._groups: ChainMap[object, Any] = ChainMap()

    def start_call(self) -> None:
        self._groups.maps = [{}, *self._groups.maps[:_KEPT_CALLS]]

    def get(
        self, key: object, bound: Sequence[Bound], make: Callable[[Any], Any], push_bytes: int = 0
    ) -> Compiled:
        """`make` takes the pipeline's layout, which for an image depends on its format."""
        key, sets = (key, str([x.layout for x in bound if not x.storage])), _by_set(bound)
        if key not in self._pipelines:
            layouts = [
                self._native.create_bind_group_layout(
                    entries=[
                        {"binding": x.slot[1], "visibility": x.visibility, **x.layout} for x in xs
                    ]
                )
                for xs in sets
            ]
            whole = self._native.create_pipeline_layout(
                bind_group_layouts=layouts, immediate_size=push_bytes
            )
            self._pipelines[key] = layouts, make(whole)
        layouts, pipeline = self._pipelines[key]
        return Compiled(pipeline, list(map(self._group, layouts, sets)), bound)

    def _group(self, layout: Any, members: list[Bound]) -> Any:
        key = layout, *[(x.handle, x.size) for x in members]
        group = self._groups[key] = self._groups.get(key) or self._native.create_bind_group(
            layout=layout,
            entries=[{"binding": x.slot[1], "resource": _resource(x)} for x in members],
        )
        return group


def _resource(bound: Bound) -> Any:
    handle = bound.handle
    if bound.storage:
        return {"buffer": handle, "size": bound.size}
    if "sampler" in bound.layout:
        return handle
    if handle.format.startswith("depth"):
        return handle.create_view(
            aspect="depth-only", format=handle.format.removesuffix("-stencil8")
        )
    return handle.create_view()


def _by_set(bound: Sequence[Bound]) -> list[list[Bound]]:
    """Two stages that bind one slot share it."""
    merged: dict[tuple[int, int], Bound] = {}
    for each in bound:
        if (first := merged.setdefault(each.slot, each)) is not each:
            merged[each.slot] = first._replace(visibility=first.visibility | each.visibility)
    sets = range(max((number + 1 for number, _ in merged), default=0))
    return [[each for slot, each in merged.items() if slot[0] == number] for number in sets]
