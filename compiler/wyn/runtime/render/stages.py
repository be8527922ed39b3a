"""Runs the passes of a program of single stages, as its `Wiring` says."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from wyn.artifact.descriptor import INDICES, SCREEN, Descriptor, Entry, Wiring, numbered
from wyn.errors import ArgumentError
from wyn.runtime.devices.webgpu import WebGpuDevice
from wyn.runtime.executor import DeviceExecutor
from wyn.runtime.frames.runner import FrameRunner
from wyn.runtime.packing import Host
from wyn.runtime.render.buffers import Buffers
from wyn.runtime.render.draw import Draw
from wyn.runtime.render.images import Images
from wyn.runtime.render.inputs import Inputs
from wyn.runtime.values import Arguments
from wyn.scene.passes import Pass, choose, index_buffers
from wyn.scene.settings import Settings, listed, unknown_name


class StagePlayer:
    def __init__(
        self, executor: DeviceExecutor, descriptor: Descriptor, settings: Settings
    ) -> None:
        assert isinstance(executor.device, WebGpuDevice)
        wiring = self._wiring = descriptor.wiring or Wiring((), {}, {}, {})
        chosen, links = choose(descriptor.entries, wiring, settings), wiring.entries
        self._settings, self._frame = settings, 0
        states = {x: settings.draw_state(x.vertex_name, x.entry.name) for x in chosen}
        blended = [
            k for x in chosen if states[x].blend != "off" for k in links[x.entry.name].targets
        ]
        self._images = images = Images(executor.device, wiring, settings, blended)
        entries = [entry for each in chosen for entry in each.entries]
        self._shown = self._shown_image(entries)
        self._check_names(entries)
        self._check_textures(entries)
        indices = index_buffers(chosen, wiring, settings.values)
        self._buffers = Buffers(entries, links, settings)
        self._passes: dict[Pass, FrameRunner | Draw] = {
            x: FrameRunner(executor, x.entry)
            if x.entry.stage == "compute"
            else Draw(executor, wiring, images, x, states[x], indices.get(x.vertex_name))
            for x in chosen
        }

    @property
    def reads_keyboard(self) -> bool:
        return bool(self._buffers.keyboards or self._images.keyboards)

    @property
    def texture(self) -> Any:
        return self._images.held[self._shown]

    def resize(self, size: tuple[int, int]) -> None:
        self._settings = replace(self._settings, size=size)
        if self._images.resize(size) - {SCREEN}:
            self._frame = 0

    def draw(self, time: float, delta: float | None, inputs: Inputs) -> None:
        settings, buffers, images = self._settings, self._buffers, self._images
        if self._frame:
            buffers.feed_back()
            images.age()
        images.start_frame(inputs.keys)
        buffers.automatic = inputs.automatic(settings, self._frame, time, delta)
        buffers.key_table = inputs.keys
        for each, runner in self._passes.items():
            if self._frame and each.entry.name in settings.once:
                continue
            if isinstance(runner, Draw):
                runner.run(self._arguments)
            else:
                buffers.record(each.entry, runner.run(self._arguments(each.entry)))
            images.written.update(*(self._wiring.entries[x.name].painted for x in each.entries))
        self._frame += 1

    def _arguments(self, entry: Entry) -> Arguments:
        arguments = self._buffers.arguments(entry, entry.parameters)
        self._images.supply(entry, arguments)
        return arguments

    def picture(self) -> Host:
        return self._images.read(self._shown)

    def _shown_image(self, entries: list[Entry]) -> str:
        name, names = self._settings.image, self._wiring.names
        if name is not None:
            if name not in names:
                raise ArgumentError(f"the program has no image `{name}`; it has {listed(names)}")
            return names[name]
        written = [key for entry in entries for key in self._wiring.entries[entry.name].painted]
        if not written:
            raise ArgumentError(
                "the program draws nothing: it needs a fragment entry, "
                "or an entry that writes an image"
            )
        return SCREEN if SCREEN in written else written[-1]

    def _check_names(self, entries: list[Entry]) -> None:
        known = [parameter.name for entry in entries for parameter in entry.parameters]
        known += [image.name for entry in entries for image in entry.images]
        known += self._wiring.names
        for entry in entries:
            if entry.stage == "vertex":
                known += [port.name for port in numbered(entry.inputs)]
                known += [INDICES, f"{entry.name}_{INDICES}"]
        for name in self._settings.values:
            if name not in known:
                raise unknown_name(name, known)

    def _check_textures(self, entries: list[Entry]) -> None:
        """A texture that nothing fills, beside a target that nothing reads, is a misspelling."""
        links, images = [self._wiring.entries[x.name] for x in entries], self._wiring.images
        unread = [
            k for x in links for k in x.targets if k and k != self._shown and images[k].is_unread
        ]
        unfed = [name for x in links for name, key in x.images.items() if key in self._images.unfed]
        if unread and unfed:
            raise ArgumentError(
                f"nothing gives or writes the texture `{unfed[0]}`, and nothing reads the target "
                f"`{unread[0]}`: give them one name, or give the texture a value"
            )
