"""`wyn view`"""

from __future__ import annotations

import gc
import importlib.util
import os
import sys
import threading
import webbrowser
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Final
from urllib.parse import urlencode

import click

import wyn
from wyn.artifact.codec import manifest_to_json
from wyn.artifact.manifest import MANIFEST_NAME, ListedProgram, Manifest
from wyn.artifact.profile import BASELINES, PRESETS, Profile
from wyn.artifact.target import TargetName
from wyn.cli import report, scene
from wyn.cli.build.output import add_artifact, add_scene
from wyn.cli.build.settings import build_options
from wyn.cli.options import PATH, compiler_options
from wyn.errors import ArgumentError, DeviceError, Error
from wyn.options import Options
from wyn.runtime.render import Renderer
from wyn.viewer.player import Show
from wyn.viewer.server import Server
from wyn.viewer.watch import watch
from wyn.web.scenes import scene_to_json

_ELSEWHERE: Final = "`wyn render` draws into a file, and `wyn view --web` in a browser"


@dataclass(frozen=True, slots=True)
class _Subject:
    file: Path
    request: scene.Request
    target: TargetName | None
    options: Options

    def load(self, profile: Profile, read: set[Path]) -> scene.Loaded:
        return scene.load(self.file, self.request, self.target, profile, self.options, read)

    def show(self, profile: Profile, read: set[Path]) -> Show:
        compiled, request = self.load(profile, read)
        artifact = compiled.artifact()
        return Show(artifact, request.settings(artifact.descriptor), str(self.file.parent))

    def site(self, read: set[Path]) -> dict[str, bytes]:
        """The files of a build. A program that only computes gets Wasm too."""
        compiled, request = self.load(BASELINES["wgsl"], read)
        descriptor, modules = compiled.artifact().descriptor, [compiled]
        computes = all(e.stage == "compute" and not e.images for e in descriptor.entries)
        if computes and not scene.is_module(self.file):
            modules.append(self.load(PRESETS["wasm-threads"], read).compiled)
        name, files = self.file.stem, dict[str, bytes]()
        profiles = [each.artifact().descriptor.profile for each in modules]
        listings = [
            add_artifact(files, name, *pair) for pair in zip(profiles, modules, strict=True)
        ]
        listed = add_scene(files, name, scene_to_json(request.settings(descriptor), descriptor))
        programs = {name: ListedProgram(self.file.name, tuple(filter(None, listings)), listed)}
        manifest = Manifest(
            wyn.__version__, build_options(self.options), {p.name: p for p in profiles}, programs
        )
        return files | {MANIFEST_NAME: manifest_to_json(manifest).encode()}


@click.command("view")
@click.argument("file", type=PATH)
@click.option("--web", is_flag=True, help="Show it in a browser, served to this machine only.")
@click.option("--port", type=click.IntRange(0, 65535), help="For --web.  [default: a free one]")
@click.option("--no-browser", is_flag=True, help="With --web, only print the address.")
@scene.size_option
@scene.time_option
@scene.scene_options
@scene.target_option
@compiler_options
@click.pass_context
def command(
    context: click.Context,
    /,
    file: Path,
    web: bool,
    port: int | None,
    no_browser: bool,
    size: tuple[int, int],
    time: float,
    target: TargetName | None,
    **options: Any,
) -> None:
    """Draw FILE in a window, and again whenever it or one of its imports is saved.

    Space pauses, R restarts, S saves a screenshot and Q quits. If the program reads the keyboard,
    hold Ctrl with them. FILE and NAME=VALUE are as for `wyn render`.
    """
    if not web and (port is not None or no_browser):
        raise click.UsageError("`--port` and `--no-browser` go with `--web`")
    if web and (target == "spirv" or file.suffix.lower() == ".spv"):
        raise click.UsageError("a browser cannot run SPIR-V")
    request = scene.Request.take(options)
    subject = _Subject(file, request, target, Options(**options))
    file.open("rb").close()  # A file that is not there at the start is a mistyped name.
    gc.enable()
    if not web:
        _open_window(subject, size, time)
        return
    is_sized = context.get_parameter_source("size") != click.core.ParameterSource.DEFAULT
    query = {"size": "{}x{}".format(*size) if is_sized else None, "time": time}
    _serve(subject, port or 0, urlencode({k: v for k, v in query.items() if v}), not no_browser)


def _open_window(subject: _Subject, size: tuple[int, int], time: float) -> None:
    no_display = DeviceError(f"there is no display to open a window on: {_ELSEWHERE}")
    if not _has_display():
        raise no_display
    if not all(map(importlib.util.find_spec, ("glfw", "rendercanvas"))):
        raise Error(f"a window needs GLFW: install Wyn with its extra `view`. {_ELSEWHERE}")
    from wyn.viewer.window import NoDisplayError, Window

    try:
        window = Window(subject.file, size, time, _complain)
    except NoDisplayError:
        raise no_display from None
    window.run(partial(subject.show, Renderer.profile(subject.target or "wgsl")))


def _serve(subject: _Subject, port: int, query: str, opens_browser: bool) -> None:
    try:
        server = Server(port, _complain)
    except OSError as error:
        raise Error(f"cannot serve on port {port}: {error.strerror}") from None
    with server:
        url = f"{server.url}?{query}" if query else server.url
        print(f"Showing {subject.file} at {url}", flush=True)
        watch(subject.site, server.publish)
        if opens_browser and _has_display():  # Without one, a text browser would take the terminal.
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        server.serve_forever()


def _has_display() -> bool:
    is_set = any(os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY"))
    return is_set or sys.platform in ("win32", "darwin")


def _complain(error: Exception) -> str:
    """Reports it in the terminal, and returns the text to show."""
    if isinstance(error, click.UsageError):
        error = ArgumentError(error.format_message())
    report.exception(error)
    return report.describe(error)
