"""The textures and samplers that a program's stages share."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, Final

import wgpu

from wyn.artifact.descriptor import Entry, Wiring
from wyn.errors import ArgumentError
from wyn.runtime.devices.webgpu import WebGpuDevice
from wyn.runtime.frames import texels
from wyn.runtime.frames.textures import USAGE, new_texture, sampler_of, write_levels
from wyn.runtime.packing import Host
from wyn.runtime.render.buffers import picture_of
from wyn.runtime.render.inputs import KEY_TABLE
from wyn.runtime.values import Arguments
from wyn.scene.settings import Settings

BLANK_FORMAT: Final = "r8unorm"


class Images:
    def __init__(
        self, device: WebGpuDevice, wiring: Wiring, settings: Settings, blended: Collection[object]
    ) -> None:
        """`blended` has the keys of the targets that a draw blends into."""
        self.written: Final[set[str]] = set()
        """So far in this frame."""
        self.keyboards: Final[list[str]] = []
        self.unfed: Final[list[str]] = []
        """The textures that nothing gives or writes."""
        self.held: Final[dict[str, Any]] = {}
        """Textures, and the words of samplers."""
        self._device, self._wiring, self._size = device, wiring, settings.size
        self._following: set[str] = set()
        """Those that have the screen's size."""
        self._companions: dict[tuple[str, str, int], Any] = {}
        for key, image in wiring.images.items():
            name = next((x for x in image.sources if x in settings.values), "")
            given, size, levels = settings.values.get(name), image.size, []
            stored = image.blended if image.blended and key in blended else image.format
            if image.kind == "sampler":
                sampler_of(device.native, given, name)
                self.held[key] = given
                continue
            if name:
                contents = texels.as_rgba(picture_of(given, name), name)
                found = contents.shape[1], contents.shape[0]
                if size and size != found:
                    raise ArgumentError(f"`{name}` should be {_shown(size)}, not {_shown(found)}")
                size, levels = found, [contents] if stored else texels.mip_levels(contents)
                stored = stored or texels.natural_format(contents)
            elif image.kind == "keyboard":
                self.keyboards.append(key)
                size = KEY_TABLE[1], KEY_TABLE[0]
            elif not stored:
                self.unfed.append(key)
            if size is None:
                self._following.add(key)
            usage = USAGE | wgpu.TextureUsage.STORAGE_BINDING * image.is_storage
            self.held[key] = new_texture(
                device.native, size or self._size, stored or "rgba8unorm", usage, len(levels) or 1
            )
            write_levels(device.native, self.held[key], levels)

    def resize(self, size: tuple[int, int]) -> set[str]:
        """Returns the images that follow the screen, which are blank now."""
        for key in self._following:
            old = self.held[key]
            self.held[key] = new_texture(self._device.native, size, old.format, old.usage)
        self._size = size
        self._companions.clear()
        return self._following

    def start_frame(self, keys: Host) -> None:
        self.written.clear()
        for key in self.keyboards:
            write_levels(self._device.native, self.held[key], [texels.as_rgba(keys * 255, key)])

    def age(self) -> None:
        """This frame's images become the previous ones."""
        for key, image in self._wiring.images.items():
            if old := image.previous:
                self.held[key], self.held[old] = self.held[old], self.held[key]

    def beside(self, key: str, stored: str, number: int = 0) -> Any:
        """An attachment of the size of an image, such as its depth buffer."""
        if (key, stored, number) not in self._companions:
            size = self.held[key].size[:2] if key in self.held else self._size
            self._companions[key, stored, number] = new_texture(
                self._device.native, size, stored, wgpu.TextureUsage.RENDER_ATTACHMENT
            )
        return self._companions[key, stored, number]

    def supply(self, entry: Entry, arguments: Arguments) -> None:
        for name, key in self._wiring.entries[entry.name].images.items():
            held = arguments.handles[name] = self.held[key]
            if isinstance(held, wgpu.GPUTexture):
                arguments.variables |= {f"{name}.width": held.width, f"{name}.height": held.height}

    def read(self, key: str) -> Host:
        texture = self.held[key]
        data = self._device.read_texture(texture, texels.bytes_per_texel(texture.format))
        return texels.decode(data, texture.format, texture.height, texture.width)


def _shown(size: tuple[int, int]) -> str:
    return "x".join(map(str, size))
