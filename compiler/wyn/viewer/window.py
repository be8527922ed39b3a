"""The window: its events, its title, and the loop that draws."""

from __future__ import annotations

import itertools
import math
import sys
import time
from collections.abc import Callable
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Final

import glfw
from rendercanvas.glfw import get_glfw_present_info

from wyn.errors import DeviceError
from wyn.runtime.devices import open_device
from wyn.runtime.devices.webgpu import WebGpuDevice
from wyn.viewer.keys import key_code
from wyn.viewer.player import Player, Show
from wyn.viewer.screen import Screen
from wyn.viewer.watch import Build, watch

_IDLE_SECONDS: Final = 0.05
_SHORTEST_FRAME: Final = 1 / 240
"""For displays that do not make a frame wait for their refresh."""
_TITLE_SECONDS: Final = 0.5
_ESCAPE, _SPACE = 27, 32


class NoDisplayError(DeviceError):
    """GLFW found nothing to open a window on."""


class Window:
    def __init__(
        self, file: Path, size: tuple[int, int], start: float, complain: Callable[[Exception], str]
    ) -> None:
        self._file, self._complain = file, complain
        self._player = Player(start, complain)
        self._handle = _open(file.name, size)
        device = open_device("wgsl")
        assert isinstance(device, WebGpuDevice)
        self._device = device
        self._screen = Screen(device, get_glfw_present_info(self._handle), self._size())
        self._frame_seconds: list[float] = []
        self._frame_time, self._measured_at, self._title = "", 0.0, ""
        glfw.set_key_callback(self._handle, self._on_key)
        glfw.set_mouse_button_callback(self._handle, self._on_button)
        glfw.set_cursor_pos_callback(self._handle, self._on_move)

    def run(self, build: Build[Show]) -> None:
        """Returns when the window is closed."""
        outcomes: SimpleQueue[Show | Exception] = SimpleQueue()
        watch(build, outcomes.put)
        try:
            while not glfw.window_should_close(self._handle):
                while not outcomes.empty():
                    self._player.offer(outcomes.get())
                glfw.wait_events_timeout(max(self._draw(), 1e-6))
        finally:
            self._screen.close()
            glfw.terminate()

    def _size(self) -> tuple[int, int]:
        width, height = glfw.get_framebuffer_size(self._handle)
        return width, height

    def _draw(self) -> float:
        """Returns how long to rest."""
        size, start = self._size(), time.perf_counter()
        if 0 in size:  # Minimised.
            return _IDLE_SECONDS
        texture = self._player.advance(size)
        with self._device.session():
            if texture is not None:
                self._screen.keep(texture)
                self._frame_seconds.append(time.perf_counter() - start)
            scale, _ = glfw.get_window_content_scale(self._handle)
            self._screen.present(size, self._player.problem, scale)
        self._update_title()
        return _IDLE_SECONDS if texture is None else start + _SHORTEST_FRAME - time.perf_counter()

    def _update_title(self) -> None:
        now, player, seconds = time.perf_counter(), self._player, self._frame_seconds
        if seconds and now - self._measured_at > _TITLE_SECONDS:
            self._frame_time = f"{1000 * sum(seconds) / len(seconds):.1f} ms"
            self._frame_seconds, self._measured_at = [], now
        states = "paused" * player.is_paused, "error" * bool(player.problem)
        title = " - ".join(filter(None, [self._file.name, self._frame_time, *states]))
        if title != self._title:
            self._title = title
            glfw.set_window_title(self._handle, title)

    def _on_key(self, _window: Any, key: int, scancode: int, action: int, modifiers: int) -> None:
        code, player = key_code(key, scancode), self._player
        if code is None or action == glfw.REPEAT:
            return
        if action == glfw.RELEASE:
            player.inputs.release_key(code)
            return
        is_ours = modifiers & (glfw.MOD_CONTROL | glfw.MOD_SUPER) or not player.reads_keyboard
        if is_ours and code in (_SPACE, ord("P")):
            player.is_paused = not player.is_paused
        elif is_ours and code == ord("R"):
            player.restart()
        elif is_ours and code == ord("S"):
            self._screenshot()
        elif is_ours and code in (_ESCAPE, ord("Q")):
            glfw.set_window_should_close(self._handle, True)
        else:
            player.inputs.press_key(code)

    def _on_button(self, _window: Any, button: int, action: int, _modifiers: int) -> None:
        if button == glfw.MOUSE_BUTTON_LEFT and action == glfw.PRESS:
            self._player.inputs.press_mouse(*self._pixel(*glfw.get_cursor_pos(self._handle)))
        elif button == glfw.MOUSE_BUTTON_LEFT:
            self._player.inputs.release_mouse()

    def _on_move(self, _window: Any, x: float, y: float) -> None:
        self._player.inputs.move_mouse(*self._pixel(x, y))

    def _pixel(self, x: float, y: float) -> tuple[float, float]:
        """The centre of the pixel at a point, as `frag_coord` has it."""
        scale = self._size()[0] / max(1, glfw.get_window_size(self._handle)[0])
        return math.floor(x * scale) + 0.5, math.floor(y * scale) + 0.5

    def _screenshot(self) -> None:
        """Into the working folder, under the first name that is free."""
        with self._device.session():
            picture = self._screen.picture()
        if picture is None:
            return
        names = (Path(f"{self._file.stem}-{number}.png") for number in itertools.count(1))
        path = next(name for name in names if not name.exists())
        try:
            with path.open("xb") as file:
                picture.save(file, "PNG")
        except OSError as error:
            self._complain(error)
        else:
            print(f"Saved {path}", file=sys.stderr)


def _open(title: str, size: tuple[int, int]) -> Any:
    glfw.ERROR_REPORTING = "ignore"
    if not glfw.init():
        raise NoDisplayError
    glfw.window_hint(glfw.CLIENT_API, glfw.NO_API)
    handle = glfw.create_window(*size, title, None, None)
    if not handle:
        raise NoDisplayError
    return handle
