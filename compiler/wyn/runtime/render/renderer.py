"""Draws the frames of a program, one after another."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import wgpu

from wyn.artifact.artifact import Artifact, for_naga
from wyn.artifact.profile import Profile
from wyn.artifact.target import TargetName
from wyn.artifact.varyings import numbered
from wyn.errors import ArgumentError, DeviceError, RunError
from wyn.runtime.devices import drawing_profile, open_device
from wyn.runtime.devices.spirv_module import SpirvModule
from wyn.runtime.devices.webgpu import WebGpuDevice
from wyn.runtime.executor import DeviceExecutor
from wyn.runtime.packing import Host
from wyn.runtime.render import passes
from wyn.runtime.render.buffers import Buffers
from wyn.runtime.render.draw import Draw
from wyn.runtime.render.frames import FramePlayer, frame_entry
from wyn.runtime.render.images import Images
from wyn.runtime.render.inputs import Inputs
from wyn.runtime.render.passes import INDICES, SCREEN, Key, Pass, previous, target_of
from wyn.runtime.render.stages import Scene, Stage
from wyn.scene.settings import DrawState, Settings, listed, unknown_name


def _device() -> WebGpuDevice:
    device = open_device("wgsl")
    assert isinstance(device, WebGpuDevice)
    return device


def _shader(device: WebGpuDevice, module: bytes | str) -> Any:
    if isinstance(module, str):
        return device.native.create_shader_module(code=for_naga(module))
    SpirvModule(module)
    try:
        return device.native.create_shader_module(code=module)
    except wgpu.GPUValidationError as error:
        message = f"wgpu cannot translate this SPIR-V module: render with `-t wgsl`.\n{error}"
        raise DeviceError(message) from None


class Renderer:
    @staticmethod
    def profile(target: TargetName) -> Profile:
        """What to compile for."""
        return drawing_profile(target)

    def __init__(self, artifact: Artifact, settings: Settings, folder: str = "") -> None:
        if artifact.descriptor.profile.is_cpu:
            raise ArgumentError("a Wasm module cannot draw: compile for `wgsl` or `spirv`")
        entry = frame_entry(artifact.descriptor.entries, settings)
        self._player = (
            FramePlayer(artifact, entry, _device(), settings, folder)
            if entry
            else _StagePlayer(artifact, settings, folder)
        )

    @property
    def reads_keyboard(self) -> bool:
        return self._player.reads_keyboard

    @property
    def texture(self) -> Any:
        """The `GPUTexture` that holds the picture of the last frame."""
        return self._player.texture

    def resize(self, size: tuple[int, int]) -> None:
        """Frames count from 0 again if an image loses its contents, so that it is filled anew."""
        self._player.resize(size)

    def draw(self, time: float, delta: float | None = None, inputs: Inputs | None = None) -> None:
        """Runs the next frame, `delta` seconds after the last."""
        self._player.draw(time, delta, inputs or Inputs())

    def picture(self) -> Host:
        """Of the last frame: rows from the top, of red, green, blue and alpha as floats."""
        return self._player.picture()


class _StagePlayer:
    """Wires stage entries together by their names."""

    def __init__(self, artifact: Artifact, settings: Settings, folder: str) -> None:
        descriptor = artifact.descriptor
        chosen = passes.choose(descriptor, settings)
        device = _device()
        self._settings = settings
        self._frame = 0
        with device.session():
            blending = [each for each in chosen if _state_of(each, settings).blend != "off"]
            blended = {target_of(x) for each in blending for x in numbered(each.entry.outputs)}
            images = Images(device, descriptor, settings, blended)
            ordered = passes.in_order(chosen, images.keys)
            self._shown = _shown_image(ordered, images, settings)
            _check_names(ordered, images, settings)
            _check_textures(ordered, images, self._shown)
            self._indices = passes.index_buffers(chosen, settings)
            entries = [entry for each in chosen for entry in each.entries]
            buffers = Buffers(DeviceExecutor(artifact, device, folder), entries, settings)
            shader = _shader(device, artifact.module)
            self._scene = Scene(artifact, device, shader, folder, buffers, images)
            self._passes = {each: self._prepare(each) for each in ordered}

    def _prepare(self, each: Pass) -> Stage | Draw:
        if each.entry.stage == "compute":
            return Stage(self._scene, each.entry)
        indices = self._indices.get(each.vertex.name) if each.vertex else None
        return Draw(self._scene, each, _state_of(each, self._settings), indices)

    @property
    def reads_keyboard(self) -> bool:
        return bool(self._scene.buffers.keyboards or self._scene.images.keyboards)

    @property
    def texture(self) -> Any:
        return self._scene.images.texture(self._shown)

    def resize(self, size: tuple[int, int]) -> None:
        self._settings = replace(self._settings, size=size)
        with self._scene.device.session():
            if self._scene.images.resize(size) - {SCREEN}:
                self._frame = 0

    def draw(self, time: float, delta: float | None, inputs: Inputs) -> None:
        settings, buffers, images = self._settings, self._scene.buffers, self._scene.images
        if self._frame:
            buffers.feed_back()
            images.age()
        images.start_frame()
        buffers.automatic = inputs.automatic(settings, self._frame, time, delta)
        buffers.key_table = inputs.keys
        with self._scene.device.session():
            images.write_keyboards(inputs.keys)
            for each, runnable in self._passes.items():
                if not self._frame or each.entry.name not in settings.once:
                    runnable.run()
                    images.written.update(passes.written_images(each, images.keys))
            self._raise_first_failure()
        self._frame += 1

    def _raise_first_failure(self) -> None:
        """Those of later passes may follow from it, and are not kept for another frame."""
        failures = []
        for runnable in self._passes.values():
            try:
                runnable.sync()
            except RunError as failure:
                failures.append(failure)
        if failures:
            raise failures[0]

    def picture(self) -> Host:
        with self._scene.device.session():
            return self._scene.images.read(self._shown)


def _state_of(each: Pass, settings: Settings) -> DrawState:
    return settings.draw_state(each.vertex.name if each.vertex else None, each.entry.name)


def _check_textures(ordered: list[Pass], images: Images, shown: Key) -> None:
    """A texture that nothing fills, beside a target that nothing reads, is a misspelling."""
    bindings = [image for each in ordered for entry in each.entries for image in entry.images]
    read = {shown, SCREEN, *map(images.keys.of, bindings)}
    read |= {key for key in images.names.values() if previous(str(key)) in read}
    targets = [port.target for each in ordered for port in each.entry.outputs if port.target]
    unread = [name for name in targets if images.keys.of_target(name) not in read]
    unfed = [image.name for image in bindings if image.name in images.unfed]
    if unread and unfed:
        raise ArgumentError(
            f"nothing gives or writes the texture `{unfed[0]}`, and nothing reads the target "
            f"`{unread[0]}`: give them one name, or give the texture a value"
        )


def _shown_image(ordered: list[Pass], images: Images, settings: Settings) -> Key:
    if settings.image is not None:
        if settings.image not in images.names:
            known = listed(images.names)
            raise ArgumentError(f"the program has no image `{settings.image}`; it has {known}")
        return images.names[settings.image]
    written = [key for each in ordered for key in passes.written_images(each, images.keys)]
    if not written:
        raise ArgumentError(
            "the program draws nothing: it needs a fragment entry, or an entry that writes an image"
        )
    return SCREEN if SCREEN in written else written[-1]


def _check_names(ordered: list[Pass], images: Images, settings: Settings) -> None:
    entries = [entry for each in ordered for entry in each.entries]
    known = [parameter.name for entry in entries for parameter in entry.parameters]
    known += [image.name for entry in entries for image in entry.images]
    known += images.names
    for entry in entries:
        if entry.stage == "vertex":
            known += [port.name for port in numbered(entry.inputs)]
            known += [INDICES, f"{entry.name}_{INDICES}"]
    for name in settings.values:
        if name not in known:
            raise unknown_name(name, known)
