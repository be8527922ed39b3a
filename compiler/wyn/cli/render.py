"""`wyn render`"""

from __future__ import annotations

import gc
import io
import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Final

import click
import numpy as np
from PIL import Image

from wyn.artifact.target import TargetName
from wyn.cli import scene
from wyn.cli.files import check_outputs, write_atomically
from wyn.cli.options import PATH, compiler_options
from wyn.options import Options
from wyn.runtime.frames import texels
from wyn.runtime.packing import Host
from wyn.runtime.render import Renderer
from wyn.scene.request import Request, scene_options

_ANIMATIONS: Final = {".gif": "GIF", ".webp": "WEBP"}
_SUFFIXES: Final = (".png", ".npy", *_ANIMATIONS)


@click.command("render")
@click.argument("file", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, help="A .png, .npy, .gif or .webp file.")
@scene.size_option
@scene.time_option
@click.option("--frames", type=click.IntRange(1), default=1, help="How many frames to run.")
@click.option("--fps", type=click.FloatRange(0.001, 1e6), default=60.0, help="[default: 60]")
@click.option("--alpha", is_flag=True, help="Keep the alpha channel, which a screen ignores.")
@scene_options
@scene.target_option
@compiler_options
def command(
    file: Path,
    output: Path,
    size: tuple[int, int],
    time: float,
    frames: int,
    fps: float,
    alpha: bool,
    target: TargetName | None,
    **options: Any,
) -> None:
    """Draw FILE offscreen: a .wyn source, or a .wgsl or .spv module beside its descriptor.

    NAME is a parameter, an image, a sampler or `indices`. VALUE is a Wyn literal, @PATH, a type
    such as [1000]vec4f32 for zeros, or random:TYPE. Whatever is not given is zeros.
    """
    suffix = output.suffix.lower()
    if suffix not in _SUFFIXES:
        raise click.UsageError(f"the output should end in one of {', '.join(_SUFFIXES)}")
    request, read = Request.take(options), set[Path]()
    profile = Renderer.profile(target or "wgsl")
    compiled, request = scene.load(file, request, target, profile, Options(**options), read)
    check_outputs([output], read)
    artifact = compiled.artifact()
    gc.enable()
    settings = replace(
        scene.settings_of(request, artifact.descriptor), size=size, frames_per_second=fps
    )
    renderer = Renderer(artifact, settings, str(file.parent))

    def pictures() -> Iterator[Host]:
        for frame in range(frames):
            renderer.draw(time + frame / fps)
            if suffix in _ANIMATIONS or frame == frames - 1:
                yield renderer.picture()

    write_atomically(output, _encode(pictures(), suffix, fps, keep_alpha=alpha))


def _encode(pictures: Iterator[Host], suffix: str, fps: float, *, keep_alpha: bool) -> bytes:
    file = io.BytesIO()
    if suffix == ".npy":
        np.save(file, next(pictures))
        return file.getvalue()
    images = [Image.fromarray(texels.to_bytes(picture)) for picture in pictures]
    if not keep_alpha:
        for each in images:
            each.putalpha(255)
    if suffix not in _ANIMATIONS:
        images[0].save(file, "PNG")
        return file.getvalue()
    if suffix == ".gif" and not keep_alpha:
        images = [each.convert("RGB") for each in images]  # For which Pillow picks better colours.
    images[0].save(
        file,
        _ANIMATIONS[suffix],
        save_all=True,
        append_images=images[1:],
        duration=_durations(len(images), fps, suffix),
        disposal=2 if keep_alpha else 0,
        loop=0,
        lossless=True,
    )
    return file.getvalue()


def _durations(count: int, fps: float, suffix: str) -> list[int]:
    """In milliseconds that the format can hold. A browser would play 10 or less as 100."""
    grain, shortest, longest = (10, 20, 655_350) if suffix == ".gif" else (1, 11, (1 << 24) - 1)
    starts = [grain * round(frame * 1000 / fps / grain) for frame in range(count + 1)]
    return [min(max(end - start, shortest), longest) for start, end in itertools.pairwise(starts)]
