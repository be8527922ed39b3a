"""The options of a picture, from the command line and from `-- render-options:` comments."""

from __future__ import annotations

import os
import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Final, TypeVar

import click

from wyn.diagnostics.source import Source
from wyn.errors import ArgumentError
from wyn.scene.settings import BLENDS, CULLS, DEPTH_TESTS, TOPOLOGIES, Fill, Settings

_F = TypeVar("_F", bound=Callable[..., Any])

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


def split_assignments(assignments: tuple[str, ...]) -> dict[str, str]:
    texts: dict[str, str] = {}
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not equals or not (name := name.strip()):
            raise click.UsageError(
                f"`{assignment}` should be NAME=VALUE; quote a value that has spaces"
            )
        if name in texts:
            raise click.UsageError(f"`{name}` is given twice")
        texts[name] = text.strip()
    return texts


def file_of(text: str) -> Path | None:
    """The path in `@path`. A value that starts with `@[` is a vector."""
    return Path(os.path.expanduser(text[1:])) if text[:1] == "@" and text[:2] != "@[" else None


def fill_of(text: str) -> Fill | None:
    if match := _FILL.fullmatch(text):
        shape = tuple(map(int, re.findall(r"\d+", match[2])))
        return Fill(shape, match[3], random=match[1] == "random")
    return None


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
        return Request(split_assignments(options.pop("assignments")), settings)

    @property
    def files(self) -> list[Path]:
        return [path for text in self.texts.values() if (path := file_of(text))]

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


@click.command(add_help_option=False)
@scene_options
def _comment(**options: Any) -> Request:
    return Request.take(options)


def _from_comment(text: str, folder: Path) -> Request:
    request: Request = _comment.main(shlex.split(text), "render-options", standalone_mode=False)
    texts = {
        name: f"@{folder / path}" if (path := file_of(value)) else value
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
