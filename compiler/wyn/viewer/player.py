"""A program as it plays: its clock, its replacement by a newer one, and what has gone wrong."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Final

from wyn.artifact.artifact import Artifact
from wyn.errors import Error
from wyn.runtime.render import Inputs, Renderer, Settings


@dataclass(frozen=True, slots=True)
class Show:
    artifact: Artifact
    settings: Settings
    folder: str


class Player:
    def __init__(self, start: float, complain: Callable[[Exception], str]) -> None:
        self.inputs: Final = Inputs()
        self.is_paused = False
        self._build_problem = self._frame_problem = ""
        self._start, self._complain = start, complain
        self._time, self._last_tick = start, time.perf_counter()
        self._size = (0, 0)
        self._show: Show | None = None
        """The last that drew a frame."""
        self._newest: Show | None = None
        self._next: Show | None = None
        self._renderer: Renderer | None = None

    @property
    def problem(self) -> str:
        """The text of the error that stands, if any."""
        return self._build_problem or self._frame_problem

    @property
    def reads_keyboard(self) -> bool:
        return self._renderer is not None and self._renderer.reads_keyboard

    def offer(self, outcome: Show | Exception) -> None:
        """The old program plays on until a new one has drawn its first frame."""
        if isinstance(outcome, Exception):
            self._build_problem = self._complain(outcome)
        else:
            self._newest = self._next = outcome
            self._build_problem = ""

    def restart(self) -> None:
        self._time, self._next = self._start, self._next or self._show

    def advance(self, size: tuple[int, int]) -> Any:
        """Draws a frame if one is due, and returns its texture."""
        now = time.perf_counter()
        delta = 0.0 if self.is_paused or not self._renderer else now - self._last_tick
        self._last_tick = now
        show, self._next = self._next, None
        try:
            return self._begin(show, size) if show else self._go_on(delta, size)
        except Error as error:
            self._frame_problem = self._complain(error)
            self._renderer = self._renderer if show else None
            return None

    def _begin(self, show: Show, size: tuple[int, int]) -> Any:
        renderer = Renderer(show.artifact, replace(show.settings, size=size), show.folder)
        renderer.draw(self._time, None, self.inputs)
        texture = renderer.texture
        self.inputs.end_frame()
        self._show, self._renderer, self._size = show, renderer, size
        self._last_tick = time.perf_counter()
        if show is self._newest:
            self._frame_problem = ""
        return texture

    def _go_on(self, delta: float, size: tuple[int, int]) -> Any:
        if self._renderer is None or (self.is_paused and size == self._size):
            return None
        if size != self._size:
            self._renderer.resize(size)
        self._time, self._size = self._time + delta, size
        self._renderer.draw(self._time, delta, self.inputs)
        self.inputs.end_frame()
        return self._renderer.texture
