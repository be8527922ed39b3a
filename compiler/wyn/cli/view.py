"""`wyn view`"""

from __future__ import annotations

import gc
import importlib.util
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Final
from urllib.parse import urlencode

import click

from wyn import cache
from wyn.artifact.profile import BASELINES, PRESETS, Profile
from wyn.artifact.target import TargetName
from wyn.cli import report, scene
from wyn.cli.build.settings import build_options
from wyn.cli.options import PATH, compiler_options
from wyn.errors import ArgumentError, CompileError, DeviceError, Error
from wyn.options import Options
from wyn.precompiled.listing import build_of_one
from wyn.runtime.render import Renderer
from wyn.scene.request import Request, scene_options
from wyn.viewer.player import Show
from wyn.viewer.server import Server, has_display, open_browser
from wyn.viewer.watch import watch
from wyn.web.scenes import scene_to_json
from wyn.web.site import PAGE_NAME, site_files

_ELSEWHERE: Final = "`wyn render` draws into a file, and `wyn view --web` in a browser"


@dataclass(frozen=True, slots=True)
class _Subject:
    file: Path
    request: Request
    target: TargetName | None
    options: Options

    def load(self, profile: Profile, read: set[Path]) -> scene.Loaded:
        return scene.load(self.file, self.request, self.target, profile, self.options, read)

    def show(self, profile: Profile, read: set[Path]) -> Show:
        compiled, request = self.load(profile, read)
        artifact = compiled.artifact()
        return Show(
            artifact, scene.settings_of(request, artifact.descriptor), str(self.file.parent)
        )

    def site(self, read: set[Path]) -> dict[str, bytes]:
        """The files of a build, with Wasm or WebGL2 for a browser that has no WebGPU."""
        compiled, request = self.load(BASELINES["wgsl"], read)
        descriptor, modules = compiled.artifact().descriptor, [compiled]
        if not scene.is_module(self.file):
            computes = all(e.stage == "compute" and not e.images for e in descriptor.entries)
            profile = PRESETS["wasm-threads"] if computes else BASELINES["glsl"]
            with suppress(CompileError):  # The page then says that it needs WebGPU.
                modules.append(cache.compile(compiled.sources[0], profile, self.options))
        described = scene_to_json(scene.settings_of(request, descriptor), descriptor)
        return build_of_one(self.file, modules, build_options(self.options), described)


@click.command("view")
@click.argument("file", type=PATH)
@click.option("--web", is_flag=True, help="Show it in a browser, served to this machine only.")
@click.option("--port", type=click.IntRange(0, 65535), help="For --web.  [default: a free one]")
@click.option("--no-browser", is_flag=True, help="With --web, only print the address.")
@scene.size_option
@scene.time_option
@scene_options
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
    request = Request.take(options)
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
    if not has_display():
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
    site = site_files()
    site[PAGE_NAME] = site[PAGE_NAME].replace(b"<html", b"<html data-live", 1)
    with Server(port, site) as server:
        url = f"{server.url}?{query}" if query else server.url
        print(f"Showing {subject.file} at {url}", flush=True)
        watch(
            subject.site, lambda x: server.publish(_complain(x) if isinstance(x, Exception) else x)
        )
        if opens_browser:
            open_browser(url)
        server.serve_forever()


def _complain(error: Exception) -> str:
    """Reports it in the terminal, and returns the text to show."""
    if isinstance(error, click.UsageError):
        error = ArgumentError(error.format_message())
    report.exception(error)
    return report.describe(error)
