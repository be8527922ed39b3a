"""The mouse and the keyboard, as programs see them."""

from __future__ import annotations

from typing import Final

import numpy as np

from wyn.artifact.descriptor import AUTOMATIC
from wyn.scene.settings import Settings

KEY_TABLE: Final = (3, 256)
"""Rows for held, just pressed and toggled, and a column for each of JavaScript's key codes."""

_HELD, _PRESSED, _TOGGLED = range(3)


class Inputs:
    def __init__(self) -> None:
        self.keys: Final = np.zeros(KEY_TABLE, np.uint8)
        self._dragged_to = self._clicked_at = (0.0, 0.0)
        self._is_held = self._is_new_click = False

    @property
    def mouse(self) -> tuple[float, ...]:
        """`iMouse`: the signs of the click's position tell whether it lasts, and is new."""
        x, y = self._clicked_at
        return *self._dragged_to, x if self._is_held else 0 - x, y if self._is_new_click else 0 - y

    def automatic(
        self, settings: Settings, frame: int, time: float, delta: float | None
    ) -> dict[str, tuple[float, ...]]:
        delta = 1 / settings.frames_per_second if delta is None else delta
        values = (*settings.size, 1), (time,), (delta,), (frame,), self.mouse
        return dict(zip(AUTOMATIC, values, strict=True))

    def press_mouse(self, x: float, y: float) -> None:
        self._dragged_to = self._clicked_at = x, y
        self._is_held = self._is_new_click = True

    def move_mouse(self, x: float, y: float) -> None:
        if self._is_held:
            self._dragged_to = x, y

    def release_mouse(self) -> None:
        self._is_held = False

    def press_key(self, code: int) -> None:
        self.keys[[_HELD, _PRESSED], code] = 1
        self.keys[_TOGGLED, code] ^= 1

    def release_key(self, code: int) -> None:
        self.keys[_HELD, code] = 0

    def end_frame(self) -> None:
        self.keys[_PRESSED] = 0
        self._is_new_click = False
