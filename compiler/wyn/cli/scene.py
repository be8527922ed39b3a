"""The program that `render`, `view` and `build --web` draw, and the values that it is given."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path
from typing import Any, Final, NamedTuple

import click

from wyn import cache
from wyn.artifact.codec import artifact_from_files
from wyn.artifact.descriptor import Descriptor
from wyn.artifact.profile import Profile
from wyn.artifact.target import TargetName
from wyn.cache.entries import Compiled
from wyn.cli import report, values
from wyn.errors import ArgumentError, FormatError
from wyn.options import Options
from wyn.scene.request import Request, fill_of
from wyn.scene.settings import Settings
from wyn.syntax.files import import_path, read_source

_MODULES: Final = (".wgsl", ".spv", ".wasm")
_SPIRV_MAGIC: Final = b"\x03\x02\x23\x07"


def _size(_context: click.Context, _option: click.Parameter, text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([1-9]\d{0,8})[xX]([1-9]\d{0,8})", text)
    if match is None:
        raise click.BadParameter(f"`{text}` should be a width and a height, such as 800x600")
    return int(match[1]), int(match[2])


size_option: Final = click.option(
    "--size", default="800x600", show_default=True, metavar="WxH", callback=_size
)
time_option: Final = click.option(
    "--time", default=0.0, show_default=True, help="iTime in the first frame."
)
target_option: Final = click.option(
    "-t",
    "--target",
    "--on",
    type=click.Choice(["wgsl", "spirv"]),
    help="What to compile a source file to.  [default: wgsl]",
)


def settings_of(request: Request, descriptor: Descriptor) -> Settings:
    given = {name: _value(name, text, descriptor) for name, text in request.texts.items()}
    return replace(request.rest, values=given)


def _value(name: str, text: str, descriptor: Descriptor) -> object:
    kinds = {image.name: image.kind for entry in descriptor.entries for image in entry.images}
    if kinds.get(name) == "sampler":
        return text
    if any(text.startswith(f"{entry.name}_output") for entry in descriptor.entries):
        raise ArgumentError(
            f"`{name}` cannot be the result `{text}`: a parameter or vertex buffer gets a result "
            "by having its name, and computed indices need `indexed_draw` in a frame"
        )
    if fill := fill_of(text):
        return fill
    layouts = (
        p.layout
        for entry in descriptor.entries
        for p in entry.parameters
        if p.name == name and name not in kinds
    )
    return values.read_value(text, next(layouts, None), name)


def is_module(file: Path) -> bool:
    return file.suffix.lower() in _MODULES


class Loaded(NamedTuple):
    compiled: Compiled
    request: Request
    """With the source's comments."""


def load(
    file: Path,
    request: Request,
    target: TargetName | None,
    profile: Profile,
    options: Options,
    read: set[Path],
) -> Loaded:
    """Compiles a source, or reads a module. Adds to `read` all that this and the values need."""
    read.update([file, *request.files])
    if is_module(file):
        return Loaded(_read_module(file, target, read), request)

    def note_imports(name: str, stage: Any) -> None:
        if name == "resolved":
            read.update(Path(import_path(*each)) for each in stage.resolver.imports)

    source = read_source(file)
    request = request.over_comments_in(source)
    read.update(request.files)
    compiled = cache.look_up(source, profile, options)
    compiled = compiled or cache.compile_afresh(source, profile, options, note_imports)
    read.update(Path(each.path) for each in compiled.sources)
    report.diagnostics(compiled.diagnostics)
    return Loaded(compiled, request)


def _read_module(file: Path, wanted: TargetName | None, read: set[Path]) -> Compiled:
    """Its descriptor has the name that `wyn compile` gives it, or the one that `wyn build` does."""
    candidates = [file.with_suffix(suffix) for suffix in (".json", ".meta.json")]
    read.update(candidates)
    module, beside = file.read_bytes(), next(filter(Path.exists, candidates), candidates[0])
    described = beside.read_bytes()
    artifact = artifact_from_files(module, described, f"`{beside}`")
    target = artifact.descriptor.profile.target
    if wanted not in (None, target):
        raise click.UsageError(f"`{file}` is compiled for {target}, not {wanted}")
    is_spirv = module.startswith(_SPIRV_MAGIC) and len(module) % 4 == 0
    if is_spirv != (target == "spirv"):
        raise FormatError(f"`{beside}` describes a {target} module, which `{file}` is not")
    return Compiled(module, described, (), (), artifact)
