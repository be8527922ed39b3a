"""Draws the frames of a program, one after another.

A frame is one submit, and nobody waits for it. Its checks are looked at before its picture is.
"""

from __future__ import annotations

from typing import Any

from wyn.artifact.artifact import Artifact
from wyn.artifact.profile import Profile
from wyn.artifact.target import TargetName
from wyn.errors import ArgumentError
from wyn.runtime.devices import drawing_profile, open_device
from wyn.runtime.executor import DeviceExecutor
from wyn.runtime.packing import Host
from wyn.runtime.render.frames import FramePlayer, frame_entry
from wyn.runtime.render.inputs import Inputs
from wyn.runtime.render.stages import StagePlayer
from wyn.runtime.status import ledger_of
from wyn.scene.settings import Settings


class Renderer:
    @staticmethod
    def profile(target: TargetName) -> Profile:
        """What to compile for."""
        return drawing_profile(target)

    def __init__(self, artifact: Artifact, settings: Settings, folder: str = "") -> None:
        if artifact.descriptor.profile.is_cpu:
            raise ArgumentError("a Wasm module cannot draw: compile for `wgsl` or `spirv`")
        entry = frame_entry(artifact.descriptor.entries, settings)
        self._device = open_device("wgsl")
        self._executor = DeviceExecutor(artifact, self._device, folder)
        with self._device.session():
            self._player = (
                FramePlayer(self._executor, entry, settings)
                if entry
                else StagePlayer(self._executor, artifact.descriptor, settings)
            )

    @property
    def reads_keyboard(self) -> bool:
        return self._player.reads_keyboard

    @property
    def texture(self) -> Any:
        """The `GPUTexture` that holds the picture of the last frame. It waits, like `picture`."""
        with self._device.session():
            self._executor.sync()
            return self._player.texture

    def resize(self, size: tuple[int, int]) -> None:
        """Frames count from 0 again if an image loses its contents, so that it is filled anew."""
        with self._device.session():
            self._player.resize(size)

    def draw(self, time: float, delta: float | None = None, inputs: Inputs | None = None) -> None:
        """Starts the next frame, `delta` seconds after the last. It may raise an earlier one's
        failed check."""
        with self._device.session(holds=True):
            ledger_of(self._device).make_room()
            self._executor.checks.raise_first()
            self._player.draw(time, delta, inputs or Inputs())

    def picture(self) -> Host:
        """Of the last frame: rows from the top, of red, green, blue and alpha as floats. It raises
        the first failed check of the frames so far."""
        with self._device.session():
            picture = self._player.picture()
            ledger_of(self._device).settle()
            self._executor.checks.raise_first()
        return picture
