"""`%load_ext wyn`, and the `%%wyn` cell that it gives IPython and Jupyter."""

from __future__ import annotations

import shlex
from dataclasses import replace
from functools import partial
from typing import Any

import click
from PIL import Image

from wyn import api, cache
from wyn.cli import report, scene
from wyn.cli.options import WHERE, compiler_options
from wyn.diagnostics.source import Source
from wyn.errors import Error
from wyn.options import Options
from wyn.runtime.frames import texels
from wyn.runtime.render import Renderer
from wyn.scene.request import Request, scene_options


def load_ipython_extension(shell: Any) -> None:
    shell.register_magic_function(partial(_run_cell, shell), "cell", "wyn")


def _run_cell(shell: Any, line: str, cell: str) -> Image.Image | None:
    """Makes each entry a function of the notebook's, and shows the picture if there is one."""
    try:
        given = shell.user_ns, Source("<cell>", cell)
        shown = _cell.main(shlex.split(line), "%%wyn", standalone_mode=False, obj=given)
    except click.ClickException as error:
        error.show()
    except Error as error:
        report.exception(error)
    else:
        return shown if isinstance(shown, Image.Image) else None
    return None


@click.command()
@click.option("--on", type=WHERE, default="auto", show_default=True, help="Where to run.")
@scene.size_option
@scene.time_option
@scene_options
@compiler_options
@click.pass_obj
def _cell(
    given: tuple[dict[str, Any], Source],
    /,
    on: str,
    size: tuple[int, int],
    time: float,
    **rest: Any,
) -> Image.Image | None:
    """Compile the cell. The options of a picture are as for `wyn render`."""
    (names, source), request = given, Request.take(rest)
    options = Options(**rest)
    program = api.load_source(source, on, None, options, locates=True)
    names.update(program.entries)
    left_out = [each for each in program.diagnostics if each.code.endswith("-left-out")]
    report.diagnostics([each for each in program.diagnostics if each not in left_out])
    entries = program.artifact.descriptor.entries if program.artifact else ()
    if not (left_out or any(entry.is_frame or entry.stage == "fragment" for entry in entries)):
        return None
    artifact = cache.compile(source, Renderer.profile("wgsl"), options).artifact()
    settings = scene.settings_of(request.over_comments_in(source), artifact.descriptor)
    renderer = Renderer(artifact, replace(settings, size=size))
    renderer.draw(time)
    return Image.fromarray(texels.to_bytes(renderer.picture())).convert("RGB")
