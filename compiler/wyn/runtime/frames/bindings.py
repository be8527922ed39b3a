"""Pipelines, and bind groups that hold images as well as buffers."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Sequence
from functools import cache
from typing import Any, Final, NamedTuple, TypeAlias

import wgpu

from wyn.runtime.devices.webgpu_native import Call, set_all

_KEPT_CALLS: Final = 5
"""Buffers and images that trade places come round again within so many."""


class Slot(NamedTuple):
    """An entry of a bind group layout."""

    set: int
    binding: int
    visibility: int
    kind: str
    settings: tuple[tuple[str, str], ...]


Bound: TypeAlias = tuple[Slot, Any, int]
"""With a `GPUBuffer` and its size, a `GPUTexture` or a `GPUSampler`."""


@cache
def slot_of(set: int | None, binding: int | None, stage: str, kind: str, **settings: str) -> Slot:
    visibility = getattr(wgpu.ShaderStage, stage.upper())
    return Slot(set or 0, binding or 0, visibility, kind, tuple(settings.items()))


class Pipelines:
    """Keeps pipelines for good, and bind groups from one call to the next."""

    def __init__(self, native: Any) -> None:
        self._native = native
        self._pipelines: dict[Hashable, tuple[list[Any], Any]] = {}
        self._recent: deque[dict[Hashable, list[Call]]] = deque([{}], _KEPT_CALLS)

    def start_call(self) -> None:
        self._recent.appendleft({})

    def get(
        self, key: Hashable, bound: Sequence[Bound], make: Callable[[Any], Any], push_bytes: int = 0
    ) -> list[Call]:
        """The calls that set a pipeline and bind all to it. `make` takes its layout."""
        whole = key, *bound
        for recent in self._recent:
            if calls := recent.get(whole):
                break
        else:
            calls = self._bind(key, _by_set(bound), make, push_bytes)
        self._recent[0][whole] = calls
        return calls

    def _bind(
        self, key: Hashable, sets: list[list[Bound]], make: Callable[[Any], Any], push_bytes: int
    ) -> list[Call]:
        native, key = self._native, (key, *[x[0] for members in sets for x in members])
        if key not in self._pipelines:
            layouts = [
                native.create_bind_group_layout(entries=[_declared(x[0]) for x in members])
                for members in sets
            ]
            whole = native.create_pipeline_layout(
                bind_group_layouts=layouts, immediate_size=push_bytes
            )
            self._pipelines[key] = layouts, make(whole)
        layouts, pipeline = self._pipelines[key]
        groups = [
            native.create_bind_group(layout=layout, entries=[_filled(*x) for x in members])
            for layout, members in zip(layouts, sets, strict=True)
        ]
        draws = isinstance(pipeline, wgpu.GPURenderPipeline)
        return set_all("Render" if draws else "Compute", pipeline, groups)


def _declared(slot: Slot) -> dict[str, Any]:
    return {"binding": slot.binding, "visibility": slot.visibility, slot.kind: dict(slot.settings)}


def _filled(slot: Slot, handle: Any, size: int) -> dict[str, Any]:
    if slot.kind == "buffer":
        handle = {"buffer": handle, "size": size}
    elif slot.kind != "sampler":
        aspect = "depth-only" if handle.format.startswith("depth") else "all"
        handle = handle.create_view(aspect=aspect, format=handle.format.removesuffix("-stencil8"))
    return {"binding": slot.binding, "resource": handle}


def _by_set(bound: Sequence[Bound]) -> list[list[Bound]]:
    """Two stages that bind one slot share it."""
    merged: dict[tuple[int, int], Bound] = {}
    for each in bound:
        slot = each[0]
        first, handle, size = merged.get(slot[:2], each)
        merged[slot[:2]] = (
            first._replace(visibility=first.visibility | slot.visibility),
            handle,
            size,
        )
    sets = range(max((number + 1 for number, _ in merged), default=0))
    return [[each for slot, each in merged.items() if slot[0] == number] for number in sets]
