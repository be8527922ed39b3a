"""What `render`, `view` and `build --web` are told about a picture, and the program that draws it.

The options come from the command line, and from `-- render-options:` comments in the source.
"""

from __future__ import annotations

import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Final, NamedTuple, TypeVar

import click

from wyn import cache
from wyn.artifact.codec import artifact_from_files
from wyn.artifact.descriptor import Descriptor
from wyn.artifact.profile import Profile
from wyn.artifact.target import TargetName
from wyn.cache.entries import Compiled
from wyn.cli import report, values
from wyn.diagnostics.source import Source
from wyn.errors import ArgumentError, FormatError
from wyn.options import Options
from wyn.runtime.render import Fill, Settings
from wyn.runtime.render.settings import BLENDS, CULLS, DEPTH_TESTS, TOPOLOGIES
from wyn.syntax.files import import_path, read_source

_F = TypeVar("_F", bound=Callable[..., Any])

_MODULES: Final = (".wgsl", ".spv", ".wasm")
_SPIRV_MAGIC: Final = b"\x03\x02\x23\x07"
_COMMENT: Final = re.compile(r"\s*--\s*render-options:(.*)")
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
_ENTRY_OPTIONS: Final = {
    "vertex": "The vertex entry.",
    "fragment": "The entry that draws the screen.",
    "once": "Run it only in the first frame.",
    "skip": "Never run it.",
}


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


def scene_options(function: _F) -> _F:
    """Gives a command the keyword arguments that `Request.take` removes."""
    decorators = [
        click.argument("assignments", nargs=-1, metavar="NAME=VALUE..."),
        *(
            click.option(f"--{name}", multiple=True, metavar="ENTRY", help=text)
            for name, text in _ENTRY_OPTIONS.items()
        ),
        click.option(
            "--feedback",
            multiple=True,
            metavar="ENTRY:READ=WRITE",
            help="Each frame, ENTRY's parameter READ is the last frame's WRITE.",
        ),
        click.option("--image", metavar="NAME", help="Show this image in place of the screen."),
        *(
            click.option(
                f"--{name}",
                multiple=True,
                metavar="[ENTRY=]N" if kind is _COUNT else "[ENTRY=]MODE",
                help=text,
            )
            for name, (kind, text) in _DRAW_OPTIONS.items()
        ),
    ]
    for decorator in reversed(decorators):
        function = decorator(function)
    return function


@dataclass(frozen=True, slots=True)
class Request:
    """Settings whose values are still text, as only the program can give them types."""

    texts: Mapping[str, str]
    rest: Settings

    @staticmethod
    def of(source: Source) -> Request:
        return Request({}, Settings()).over_comments_in(source)

    @staticmethod
    def take(options: dict[str, Any]) -> Request:
        settings = Settings(
            fragments=options.pop("fragment"),
            vertices=options.pop("vertex"),
            draws=_draws({name: options.pop(name) for name in _DRAW_OPTIONS}),
            feedback=tuple(map(_feedback, options.pop("feedback"))),
            once=options.pop("once"),
            skip=options.pop("skip"),
            image=options.pop("image"),
        )
        return Request(values.split_assignments(options.pop("assignments")), settings)

    @property
    def files(self) -> list[Path]:
        return [path for text in self.texts.values() if (path := values.file_of(text))]

    def over_comments_in(self, source: Source) -> Request:
        """Adds what the source asks for. The command line wins, and then the later comment."""
        request = self
        for number, line in reversed(list(enumerate(source.text.split("\n"), 1))):
            if match := _COMMENT.match(line):
                try:
                    request = request._over(_from_comment(match[1], Path(source.path).parent))
                except (click.UsageError, ValueError) as error:
                    reason = (
                        error.format_message() if isinstance(error, click.UsageError) else error
                    )
                    raise ArgumentError(f"in `{source.path}:{number}`: {reason}") from None
        return request

    def _over(self, other: Request) -> Request:
        new, old = self.rest, other.rest
        feedback = {each[:2]: each for each in (*old.feedback, *new.feedback)}
        settings = Settings(
            fragments=new.fragments or old.fragments,
            vertices=new.vertices or old.vertices,
            draws={
                entry: {**old.draws.get(entry, {}), **new.draws.get(entry, {})}
                for entry in (*old.draws, *new.draws)
            },
            feedback=tuple(feedback.values()),
            once=(*old.once, *new.once),
            skip=(*old.skip, *new.skip),
            image=new.image or old.image,
        )
        return Request({**other.texts, **self.texts}, settings)

    def settings(self, descriptor: Descriptor) -> Settings:
        given = {name: _value(name, text, descriptor) for name, text in self.texts.items()}
        return replace(self.rest, values=given)


@click.command(add_help_option=False)
@scene_options
def _comment(**options: Any) -> Request:
    return Request.take(options)


def _from_comment(text: str, folder: Path) -> Request:
    request: Request = _comment.main(shlex.split(text), "render-options", standalone_mode=False)
    texts = {
        name: f"@{folder / path}" if (path := values.file_of(value)) else value
        for name, value in request.texts.items()
    }
    return replace(request, texts=texts)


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


def _value(name: str, text: str, descriptor: Descriptor) -> object:
    kinds = {image.name: image.kind for entry in descriptor.entries for image in entry.images}
    if kinds.get(name) == "sampler":
        return text
    if any(text.startswith(f"{entry.name}_output") for entry in descriptor.entries):
        raise ArgumentError(
            f"`{name}` cannot be the result `{text}`: a parameter or vertex buffer gets a result "
            "by having its name, and computed indices need `indexed_draw` in a frame"
        )
    if match := _FILL.fullmatch(text):
        shape = tuple(map(int, re.findall(r"\d+", match[2])))
        return Fill(shape, match[3], random=match[1] == "random")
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
