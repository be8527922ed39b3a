"""Runs a frame entry again and again: supplies its screen, and passes its results back."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from wyn.artifact.descriptor import (
    KEYBOARD,
    Entry,
    Group,
    Handle,
    Links,
    handles_of,
)
from wyn.errors import ArgumentError
from wyn.runtime.executor import DeviceExecutor
from wyn.runtime.frames import texels
from wyn.runtime.frames.runner import FrameRunner
from wyn.runtime.frames.target import Target
from wyn.runtime.frames.textures import texture_of
from wyn.runtime.packing import Host
from wyn.runtime.render.buffers import Buffers, picture_of
from wyn.runtime.render.inputs import Inputs
from wyn.runtime.values import handles_in, map_arrays
from wyn.scene.settings import Settings, listed, unknown_name


def frame_entry(entries: tuple[Entry, ...], settings: Settings) -> Entry | None:
    """None if the picture is to come from stage entries."""
    frames = [
        x
        for x in entries
        if x.is_frame and x.result and handles_of(x.result) and x.name not in settings.skip
    ]
    frames = [x for x in frames if x.name in settings.fragments or not settings.fragments]
    if len(frames) > 1:
        raise ArgumentError(
            f"{listed(x.name for x in frames)} are all frames: choose with `--fragment`"
        )
    return frames[0] if frames else None


class FramePlayer:
    def __init__(self, executor: DeviceExecutor, entry: Entry, settings: Settings) -> None:
        self._entry, self._settings = entry, settings
        self._runner = FrameRunner(executor, entry)
        known = [parameter.name for parameter in entry.parameters]
        if unknown := [name for name in settings.values if name not in known]:
            raise unknown_name(unknown[0], known)
        self._handles = [x for parameter in entry.parameters for x in handles_of(parameter.layout)]
        self._data = [
            p for p in entry.parameters if not (isinstance(p.layout, Group) and p.layout.handle)
        ]
        data = replace(entry, parameters=tuple(self._data))
        unshared = Links({}, (), {}, {}, (), (), {}, False)
        self._buffers = Buffers([data], {entry.name: unshared}, settings)
        self._screen = next((x for x in self._handles if x.name == entry.screen), None)
        self._values = {handle.name: self._first(handle) for handle in self._handles}
        self._frame, self._shown = 0, Target(settings.size)

    def _first(self, handle: Handle) -> Any:
        given = self._settings.values.get(handle.name)
        if handle.kind == "target":
            return Target(self._settings.size, "rgba8unorm" if handle is self._screen else None)
        if handle.kind == "sampler":
            return given
        blank = np.zeros((1, 1, 4), np.uint8)
        return texture_of(
            self._runner.gpu.native,
            blank if given is None else picture_of(given, handle.name),
            handle.name,
        )

    @property
    def _keyboards(self) -> list[str]:
        textures = [x.name for x in self._handles if x.kind == "texture"]
        return [x for x in textures if x in KEYBOARD and x not in self._settings.values]

    @property
    def reads_keyboard(self) -> bool:
        return bool(self._buffers.keyboards or self._keyboards)

    @property
    def texture(self) -> Any:
        return self._shown.readable(0)

    def resize(self, size: tuple[int, int]) -> None:
        self._settings = replace(self._settings, size=size)
        targets = [x for x in self._handles if x.kind == "target"]
        self._values |= {handle.name: self._first(handle) for handle in targets}
        self._frame *= targets == [self._screen]

    def draw(self, time: float, delta: float | None, inputs: Inputs) -> None:
        entry, buffers, values = self._entry, self._buffers, self._values
        buffers.automatic = inputs.automatic(self._settings, self._frame, time, delta)
        buffers.key_table = inputs.keys
        values |= {name: texels.as_rgba(inputs.keys * 255, name) for name in self._keyboards}
        if screen := values.get(entry.screen or ""):
            screen.clear()
        arguments = buffers.arguments(entry, self._data)
        arguments.handles = dict(values)
        result = self._runner.run(arguments)
        for each in entry.feedback:
            parameter = next(p for p in entry.parameters if p.name == each.parameter)
            key = int(each.member) if each.member and isinstance(result, tuple) else each.member
            part = result if key is None else result[key]
            values |= handles_in(part, parameter.layout, parameter.name)
            if parameter in self._data:
                buffers.carry(entry, parameter, part)
        if screen and self._screen and sum(x is screen for x in values.values()) > 1:
            values[self._screen.name] = self._first(self._screen)  # It has become another's state.
        returned: list[Any] = []
        map_arrays(
            lambda x: returned.append(x) if isinstance(x, Target) and x.textures else None, result
        )
        if not returned:
            raise ArgumentError(f"`{entry.name}` returns no target with a colour")
        self._shown = returned[returned.index(screen) if screen in returned else -1]
        self._frame += 1

    def picture(self) -> Host:
        return texels.as_rgba(self._shown.rgba(), "the picture")
