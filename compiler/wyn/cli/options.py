"""Options that several subcommands share."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, Final, TypeVar

import click

from wyn.artifact.profile import BASELINES, PRESETS, Profile
from wyn.artifact.target import EXECUTORS, TargetName

_F = TypeVar("_F", bound=Callable[..., Any])

PATH: Final = click.Path(path_type=Path, readable=False)
TARGET: Final = click.Choice(list(BASELINES))
WHERE: Final = click.Choice(["auto", *EXECUTORS, "interp"])

target_option: Final = click.option(
    "-t", "--target", type=TARGET, help="What to compile to.  [default: spirv]"
)
entry_option: Final = click.option(
    "-e", "--entry", help="Which entry.  [default: `main`, or the only one that fits]"
)
profile_option: Final = click.option(
    "--profile", metavar="NAME|FILE", help="The target's capabilities; see `wyn profiles`."
)


def _pixel(_context: object, _option: object, text: str | None) -> tuple[int, int] | None:
    match = re.fullmatch(r"\s*(\d{1,9})\s*,\s*(\d{1,9})\s*", text or "")
    if text is not None and not match:
        raise click.BadParameter(f"`{text}` should be a column and a row, such as 10,20")
    return (int(match[1]), int(match[2])) if match else None


_COMPILER_OPTIONS: Final = (
    click.option("--checks/--no-checks", default=True, show_default=True, help="Run-time checks."),
    click.option(
        "-O",
        "optimize",
        type=click.Choice(["0", "1"]),
        default="1",
        callback=lambda _context, _option, level: level != "0",
        help="-O0 turns off rewrites and fusion.",
    ),
    click.option(
        "--debug", is_flag=True, help="Also check for NaNs and the laws of reduce and scan."
    ),
    click.option(
        "--pixel",
        metavar="X,Y",
        callback=_pixel,
        help="The one at which `trace` reports in a fragment.  [default: all]",
    ),
    click.option("--single-stage", is_flag=True, help="Make array operators sequential loops."),
    click.option("--fill-holes", is_flag=True, help="Fill each ??? with zeros."),
    click.option(
        "--f64",
        type=click.Choice(["exact", "fast"]),
        help="How to emulate f64 where the device lacks it.  [default: exact]",
    ),
)


def compiler_options(function: _F) -> _F:
    """Gives a command the fields of `Options`, but `verify`, as keyword arguments."""
    for decorator in reversed(_COMPILER_OPTIONS):
        function = decorator(function)
    return function


def choose_profile(
    target: TargetName | None, name: str | None, fallback: TargetName = "spirv"
) -> Profile:
    if name is None:
        return BASELINES[target or fallback]
    if name in PRESETS:
        profile = PRESETS[name]
    else:
        from wyn.artifact.codec import find_profile

        profile = find_profile(name)
    if target not in (None, profile.target):
        raise click.UsageError(
            f"the profile `{profile.name}` is for {profile.target}, not {target}"
        )
    return profile


def profile_files(name: str | None) -> list[Path]:
    return [] if name is None or name in PRESETS else [Path(name)]
