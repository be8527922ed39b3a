"""The textures, storage images, render targets and samplers of a program."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Final, TypeAlias

import wgpu

from wyn.artifact.descriptor import KEYBOARD, Descriptor, ImageBinding, Port
from wyn.artifact.varyings import numbered
from wyn.errors import ArgumentError
from wyn.runtime.devices.webgpu import WebGpuDevice
from wyn.runtime.frames import texels
from wyn.runtime.frames.sampling import for_sampling
from wyn.runtime.frames.textures import USAGE, new_texture, sampler_of, write_levels
from wyn.runtime.packing import Host
from wyn.runtime.render.buffers import picture_of
from wyn.runtime.render.inputs import KEY_TABLE
from wyn.runtime.render.passes import SCREEN, ImageKeys, Key, previous, target_of
from wyn.scene.settings import Settings

BLANK_FORMAT: Final = "r8unorm"

_TARGET_FORMATS: Final = {"f32": "rgba32float", "i32": "rgba32sint", "u32": "rgba32uint"}
_Usage: Final = wgpu.TextureUsage

Size: TypeAlias = tuple[int, int]


class Images:
    def __init__(
        self, device: WebGpuDevice, descriptor: Descriptor, settings: Settings, blended: set[str]
    ) -> None:
        """`blended` names the targets that a draw blends into."""
        self.keys: Final = ImageKeys(descriptor)
        self.names: Final[dict[str, Key]] = {}
        """Everything by which a user may name an image."""
        self.written: Final[set[Key]] = set()
        """So far in this frame."""
        self.keyboards: Final[set[Key]] = set()
        self.unfed: Final[list[str]] = []
        """The textures that nothing gives or writes."""
        self._device, self._settings, self._size = device, settings, settings.size
        self._following: set[Key] = set()
        """Those that have the screen's size."""
        self._textures: dict[Key, Any] = {}
        self._samplers: dict[Key, tuple[Any, bool]] = {}
        self._depths: dict[Key, Any] = {}
        self._cleared_depths: set[Key] = set()
        self._blended = blended
        self._histories = [r.name for r in descriptor.resources if r.history]

        bindings = [image for entry in descriptor.entries for image in entry.images]
        targets = [p for e in descriptor.entries if e.stage == "fragment" for p in e.outputs]
        samplers = {image.name for image in bindings if image.kind == "sampler"}
        self._given: dict[Key, str] = {}
        for name, key in (
            *((image.name, self.keys.of(image)) for image in bindings),
            *(
                (target_of(port), self.keys.of_target(target_of(port)))
                for port in numbered(targets)
            ),
            *((resource.name, resource.name) for resource in descriptor.resources),
        ):
            if name not in samplers:
                self.names[name] = key
            if name in settings.values:
                self._given[key] = name
        self._create_all(descriptor, bindings, numbered(targets))

    def _create_all(
        self, descriptor: Descriptor, bindings: Sequence[ImageBinding], targets: Sequence[Port]
    ) -> None:
        """Whichever says most about an image comes first, and so creates it."""
        for resource in descriptor.resources:
            name, is_storage = resource.name, resource.usages != ("sampled",)
            if resource.history and previous(name) in self._given:
                self._given.setdefault(name, self._given[previous(name)])
            if resource.history and name in self._given:
                self._given.setdefault(previous(name), self._given[name])
            for age in (name, previous(name))[: 1 + resource.history]:
                self._create(age, resource.format, resource.size, is_storage=is_storage)
        for image in bindings:
            if image.kind == "storage_image":
                self._create(self.keys.of(image), image.format, image.size, is_storage=True)
        for port in targets:
            is_screen = port.target == SCREEN and port.scalar == "f32"
            stored = "rgba8unorm" if is_screen else _TARGET_FORMATS[port.scalar]
            if stored == "rgba32float" and target_of(port) in self._blended:
                stored = "rgba16float"  # Not every device blends 32 bits.
            self._create(self.keys.of_target(target_of(port)), stored)
        for image in bindings:
            key = self.keys.of(image)
            is_free = key not in self._textures and key not in self._given
            if image.kind == "texture" and image.name in KEYBOARD and is_free:
                self.keyboards.add(key)
                self._create(key, None, KEY_TABLE[::-1])
            elif image.kind == "texture":
                if is_free:
                    self.unfed.append(image.name)
                self._create(key, None)
            elif image.kind == "sampler":
                self._create_sampler(key)

    def _create(
        self, key: Key, stored: str | None, size: Size | None = None, *, is_storage: bool = False
    ) -> None:
        """With no format, it is only ever read, and its contents choose one."""
        if key in self._textures:
            return
        levels: list[Host] = []
        if name := self._given.get(key):
            contents = texels.as_rgba(picture_of(self._settings.values[name], name), name)
            found = contents.shape[1], contents.shape[0]
            if size not in (None, found):
                raise ArgumentError(f"`{name}` should be {_shown(size)}, not {_shown(found)}")
            size, levels = found, [contents] if stored else texels.mip_levels(contents)
            stored = stored or texels.natural_format(contents)
        usage = USAGE | (_Usage.STORAGE_BINDING if is_storage else 0)
        texture = self._textures[key] = self._texture(
            size or self._size, stored or "rgba8unorm", usage, max(1, len(levels))
        )
        if size is None:
            self._following.add(key)
        write_levels(self._device.native, texture, levels)

    def _texture(self, size: Size, stored: str, usage: int, levels: int = 1) -> Any:
        return new_texture(self._device.native, size, stored, usage, levels)

    def _create_sampler(self, key: Key) -> None:
        name = self._given.get(key)
        words = self._settings.values[name] if name else None
        self._samplers[key] = sampler_of(self._device.native, words, name or "")

    def resize(self, size: Size) -> set[Key]:
        """Returns the images that follow the screen, which are blank now."""
        for key in self._following:
            old = self._textures[key]
            self._textures[key] = self._texture(size, old.format, old.usage)
        self._size = size
        self._depths.clear()
        return self._following

    def write_keyboards(self, table: Host) -> None:
        for key in self.keyboards:
            write_levels(
                self._device.native, self._textures[key], [texels.as_rgba(table * 255, "keyboard")]
            )

    def start_frame(self) -> None:
        self.written.clear()
        self._cleared_depths.clear()

    def age(self) -> None:
        """This frame's images become the previous ones."""
        textures = self._textures
        for name in self._histories:
            textures[name], textures[previous(name)] = textures[previous(name)], textures[name]

    def texture(self, key: Key) -> Any:
        return self._textures[key]

    def blank(self, beside: Key) -> Any:
        """Fills a gap in the numbers of a draw's attachments, which wgpu-py cannot leave open."""
        return self._texture(self._size_of(beside), BLANK_FORMAT, USAGE)

    def _size_of(self, key: Key) -> Size:
        return self._textures[key].size[:2] if key in self._textures else self._size

    def depth(self, key: Key) -> tuple[Any, bool]:
        """The depth buffer that goes with a target, and whether it is new to this frame."""
        if key not in self._depths:
            size = self._size_of(key)
            self._depths[key] = self._texture(size, "depth32float", _Usage.RENDER_ATTACHMENT)
        is_new = key not in self._cleared_depths
        self._cleared_depths.add(key)
        return self._depths[key], is_new

    def bind(self, images: Sequence[ImageBinding]) -> list[tuple[dict[str, Any], Any]]:
        """For each of a kernel's images, its entry in a bind group layout and its resource."""
        keys = [self.keys.of(image) for image in images]
        is_filtered = any(self._samplers[key][1] for key in keys if key in self._samplers)
        bound: list[tuple[dict[str, Any], Any]] = []
        for image, key in zip(images, keys, strict=True):
            if image.kind == "sampler":
                sampler, filters = self._samplers[key]
                kind = "filtering" if filters else "non-filtering"
                bound.append(({"sampler": {"type": kind}}, sampler))
                continue
            texture = self._textures[key]
            if image.kind == "storage_image":
                access = "read-write" if image.access == "readwrite" else f"{image.access}-only"
                layout = {"storage_texture": {"access": access, "format": texture.format}}
            else:
                texture = for_sampling(
                    self._device, texture, filtered=is_filtered, levels=image.levels
                )
                layout = {
                    "texture": {"sample_type": "float" if is_filtered else "unfilterable-float"}
                }
            bound.append((layout, texture.create_view()))
        return bound

    def read(self, key: Key) -> Host:
        texture = self._textures[key]
        width, height, _ = texture.size
        data = self._device.read_texture(texture, texels.bytes_per_texel(texture.format))
        return texels.decode(data, texture.format, height, width)


def _shown(size: Size | None) -> str:
    return "x".join(map(str, size or ()))
