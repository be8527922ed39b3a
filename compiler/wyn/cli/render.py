"""`wyn render`"""

from __future__ import annotations

import gc
import io
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Final, TypeVar

import click
import numpy as np
from PIL import Image

from wyn.artifact.artifact import Artifact
from wyn.artifact.codec import descriptor_from_json
from wyn.artifact.descriptor import Descriptor
from wyn.artifact.profile import Target
from wyn.cli import report, values
from wyn.cli.files import check_outputs, write_atomically
from wyn.cli.options import PATH, compiler_options
from wyn.errors import FormatError
from wyn.options import Options
from wyn.runtime.packing import Host
from wyn.runtime.render import Fill, Renderer, Settings, texels
from wyn.runtime.render.settings import BLENDS, CULLS, DEPTH_TESTS, TOPOLOGIES

_F = TypeVar("_F", bound=Callable[..., Any])

_ANIMATIONS: Final = {".gif": "GIF", ".webp": "WEBP"}
_SUFFIXES: Final = (".png", ".npy", *_ANIMATIONS)
_MODULES: Final = (".wgsl", ".spv", ".wasm")
_SPIRV_MAGIC: Final = b"\x03\x02\x23\x07"
_FILL: Final = re.compile(r"(?:(zeros|random):)?((?:\[\d+\])+)(\S.*)")
_COUNT: Final = click.IntRange(0, (1 << 32) - 1)
_DRAW_OPTIONS: Final[dict[str, tuple[click.ParamType[Any], str]]] = {
    "vertices": (_COUNT, "How many to draw.  [default: all in the buffers, or 3]"),
    "instances": (_COUNT, "How many to draw.  [default: 1]"),
    "topology": (click.Choice(TOPOLOGIES), f"{', '.join(TOPOLOGIES)}."),
    "depth": (click.Choice(DEPTH_TESTS), f"The depth test: {', '.join(DEPTH_TESTS)}."),
    "blend": (click.Choice(list(BLENDS)), f"{', '.join(BLENDS)}."),
    "cull": (click.Choice(CULLS), f"Faces to leave out: {', '.join(CULLS)}."),
}


def _draw_options(function: _F) -> _F:
    for name, (kind, text) in reversed(_DRAW_OPTIONS.items()):
        metavar = "[ENTRY=]N" if kind is _COUNT else "[ENTRY=]MODE"
        function = click.option(f"--{name}", multiple=True, metavar=metavar, help=text)(function)
    return function


def _size(_context: click.Context, _option: click.Parameter, text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([1-9]\d{0,8})[xX]([1-9]\d{0,8})", text)
    if match is None:
        raise click.BadParameter(f"`{text}` should be a width and a height, such as 800x600")
    return int(match[1]), int(match[2])


@click.command("render")
@click.argument("file", type=PATH)
@click.argument("assignments", nargs=-1, metavar="NAME=VALUE...")
@click.option("-o", "--output", type=PATH, required=True, help="A .png, .npy, .gif or .webp file.")
@click.option("--size", default="800x600", show_default=True, metavar="WxH", callback=_size)
@click.option("--time", default=0.0, show_default=True, help="iTime in the first frame.")
@click.option("--frames", type=click.IntRange(1), default=1, help="How many frames to run.")
@click.option("--fps", type=click.FloatRange(0.001, 1e6), default=60.0, help="[default: 60]")
@click.option("--vertex", multiple=True, metavar="ENTRY", help="The vertex entry.")
@click.option("--fragment", multiple=True, metavar="ENTRY", help="The entry that draws the screen.")
@click.option(
    "--feedback",
    multiple=True,
    metavar="ENTRY:READ=WRITE",
    help="Each frame, ENTRY's parameter READ is the last frame's WRITE.",
)
@click.option("--once", multiple=True, metavar="ENTRY", help="Run it only in the first frame.")
@click.option("--skip", multiple=True, metavar="ENTRY", help="Never run it.")
@click.option("--image", metavar="NAME", help="Write this image in place of the screen.")
@click.option("--alpha", is_flag=True, help="Keep the alpha channel, which a screen ignores.")
@_draw_options
@click.option(
    "-t",
    "--target",
    "--on",
    type=click.Choice(["wgsl", "spirv"]),
    help="What to compile a source file to.  [default: wgsl]",
)
@compiler_options(checks=False)
def command(
    file: Path,
    assignments: tuple[str, ...],
    output: Path,
    size: tuple[int, int],
    time: float,
    frames: int,
    fps: float,
    vertex: tuple[str, ...],
    fragment: tuple[str, ...],
    feedback: tuple[str, ...],
    once: tuple[str, ...],
    skip: tuple[str, ...],
    image: str | None,
    alpha: bool,
    target: Target | None,
    **options: Any,
) -> None:
    """Draw FILE offscreen: a .wyn source, or a .wgsl or .spv module beside its descriptor.

    NAME is a parameter, an image, a sampler or `indices`. VALUE is a Wyn literal, @PATH, a type
    such as [1000]vec4f32 for zeros, or random:TYPE. Whatever is not given is zeros.
    """
    suffix = output.suffix.lower()
    if suffix not in _SUFFIXES:
        raise click.UsageError(f"the output should end in one of {', '.join(_SUFFIXES)}")
    texts = values.split_assignments(assignments)
    check_outputs([output], [file, *filter(None, map(values.file_of, texts.values()))])
    draws = _draws({name: options.pop(name) for name in _DRAW_OPTIONS})
    loops = tuple(map(_feedback, feedback))

    if file.suffix.lower() in _MODULES:
        artifact = _read_module(file, target)
    else:
        artifact = _compile(file, target or "wgsl", Options(**options))
    gc.enable()
    given = {name: _value(name, text, artifact.descriptor) for name, text in texts.items()}
    settings = Settings(size, given, fragment, vertex, draws, loops, once, skip, image, fps)
    renderer = Renderer(artifact, settings, str(file.parent))

    def pictures() -> Iterator[Host]:
        for frame in range(frames):
            renderer.draw(time + frame / fps)
            if suffix in _ANIMATIONS or frame == frames - 1:
                yield renderer.picture()

    write_atomically(output, _encode(pictures(), suffix, fps, keep_alpha=alpha))


def _draws(options: Mapping[str, tuple[str, ...]]) -> dict[str, dict[str, Any]]:
    draws: defaultdict[str, dict[str, Any]] = defaultdict(dict)
    for name, texts in options.items():
        for text in texts:
            entry, _, setting = text.rpartition("=")
            try:
                draws[entry][name] = _DRAW_OPTIONS[name][0].convert(setting, None, None)
            except click.BadParameter as error:
                raise click.BadParameter(error.message, param_hint=f"'--{name}'") from None
    return draws


def _feedback(text: str) -> tuple[str, str, str]:
    match = re.fullmatch(r"([^:=]+):([^:=]+)=([^:=]+)", text)
    if match is None:
        raise click.UsageError(f"`--feedback {text}` should have the form ENTRY:READ=WRITE")
    return match[1], match[2], match[3]


def _compile(file: Path, target: Target, options: Options) -> Artifact:
    from wyn import stages
    from wyn.syntax.files import read_source

    artifact = stages.compile(read_source(file), Renderer.profile(target), options)
    report.diagnostics(artifact.diagnostics)
    return artifact


def _read_module(file: Path, wanted: Target | None) -> Artifact:
    module, beside = file.read_bytes(), file.with_suffix(".json")
    descriptor = descriptor_from_json(beside.read_bytes(), f"`{beside}`")
    target = descriptor.profile.target
    if wanted not in (None, target):
        raise click.UsageError(f"`{file}` is compiled for {target}, not {wanted}")
    is_spirv = module.startswith(_SPIRV_MAGIC) and len(module) % 4 == 0
    if is_spirv != (target == "spirv"):
        raise FormatError(f"`{beside}` describes a {target} module, which `{file}` is not")
    return Artifact(module.decode(errors="replace") if target == "wgsl" else module, descriptor)


def _value(name: str, text: str, descriptor: Descriptor) -> object:
    kinds = {image.name: image.kind for entry in descriptor.entries for image in entry.images}
    if kinds.get(name) == "sampler":
        return text
    if match := _FILL.fullmatch(text):
        shape = tuple(map(int, re.findall(r"\d+", match[2])))
        return Fill(shape, match[3], random=match[1] == "random")
    layouts = (p.layout for entry in descriptor.entries for p in entry.parameters if p.name == name)
    return values.read_value(text, next(layouts, None), name)


def _encode(pictures: Iterator[Host], suffix: str, fps: float, *, keep_alpha: bool) -> bytes:
    file = io.BytesIO()
    if suffix == ".npy":
        np.save(file, next(pictures))
        return file.getvalue()
    first, *rest = (Image.fromarray(texels.to_bytes(picture)) for picture in pictures)
    if not keep_alpha:
        for each in (first, *rest):
            each.putalpha(255)
    if suffix in _ANIMATIONS:
        timing = {"duration": 1000 / fps, "loop": 0, "lossless": True}
        first.save(file, _ANIMATIONS[suffix], save_all=True, append_images=rest, **timing)
    else:
        first.save(file, "PNG")
    return file.getvalue()
