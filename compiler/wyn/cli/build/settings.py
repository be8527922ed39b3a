"""What to build: the command line, over `[tool.wyn]` in `pyproject.toml`, over the defaults."""

from __future__ import annotations

import glob
import os
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Final

import click

from wyn.artifact.codec import find_profile
from wyn.artifact.manifest import BuildOptions
from wyn.artifact.profile import BASELINES, PRESETS, Float64Mode, Profile, with_float64_mode
from wyn.artifact.target import PORTABLE
from wyn.cli.authorship import refuse_foreign
from wyn.cli.files import find_sources
from wyn.errors import FormatError
from wyn.options import Options

_FLAG: Final = (bool, "true or false")
_KEYS: Final[dict[str, tuple[type, str]]] = {
    "files": (list, "a list of strings"),
    "output": (str, "a string"),
    "profiles": (list, "a list of strings"),
    "f64": (str, '"exact" or "fast"'),
    "checks": _FLAG,
    "bundle": _FLAG,
    "keep-going": _FLAG,
    "web": _FLAG,
}
_WEBGL: Final = BASELINES["glsl"].name
_WEB_PROFILES: Final = ("webgpu-baseline", "webgpu-full", _WEBGL, "wasm-baseline", "wasm-threads")


@dataclass(frozen=True, slots=True)
class Settings:
    sources: tuple[Path, ...]
    """In the order of their names. Each that has an entry is a program, named by its stem."""
    named: frozenset[Path]
    """The sources that were asked for one by one, and not found in a folder."""
    root: Path
    """The innermost folder that holds them all."""
    profiles: tuple[Profile, ...]
    optional: frozenset[str]
    """The profiles that nobody asked for, and that cannot do everything."""
    options: BuildOptions
    output: Path
    bundle: bool
    web: bool
    keep_going: bool
    jobs: int


def gather_settings(arguments: Mapping[str, Any]) -> Settings:
    """`arguments` has only what the command line gave."""
    values = _project_settings(replaced=arguments.keys()) | dict(arguments)
    if not values.get("files"):
        raise click.UsageError("name the files to build, here or as `files` in [tool.wyn]")
    if not values.get("output"):
        raise click.UsageError("name a folder with `-o`, or as `output` in [tool.wyn]")

    output = Path(values["output"])
    is_zip = output.suffix.lower() == ".zip" and not output.is_dir()
    bundle = is_zip or values.get("bundle", False)
    paths: list[Path] = list(values["files"])
    folders = [os.path.abspath(path if path.is_dir() else path.parent) for path in paths]
    web = values.get("web", False)
    choices = values.get("profiles") or (_WEB_PROFILES if web else [BASELINES[x] for x in PORTABLE])
    profiles = _profiles(choices, values.get("f64"))
    if web and all(profile.target == "spirv" for profile in profiles):
        raise click.UsageError("a browser cannot run SPIR-V: `--web` needs another profile")
    if bundle and not is_zip:
        output /= "bundle.zip"
        refuse_foreign(output, "move it, or name the zip with `-o`")
    return Settings(
        _each_once(find_sources(paths)),
        frozenset(paths),
        Path(os.path.commonpath(folders)),
        profiles,
        frozenset(() if values.get("profiles") else [_WEBGL]),
        build_options(
            Options(**{f.name: values[f.name] for f in fields(Options) if f.name in values})
        ),
        output,
        bundle,
        web,
        values.get("keep_going", False),
        values.get("jobs") or _cores(),
    )


def build_options(options: Options) -> BuildOptions:
    return BuildOptions(**{f.name: getattr(options, f.name) for f in fields(BuildOptions)})


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _each_once(sources: Iterable[Path]) -> tuple[Path, ...]:
    found: dict[tuple[str, str], Path] = {}
    for source in sources:
        found.setdefault((source.stem, os.path.realpath(source)), source)
    return tuple(found[key] for key in sorted(found))


def _profiles(choices: Iterable[Profile | str], f64: Float64Mode | None) -> tuple[Profile, ...]:
    profiles: dict[str, Profile] = {}
    for choice in choices:
        profile = with_float64_mode(find_profile(choice), f64)
        if profiles.setdefault(profile.name, profile) != profile:
            raise click.UsageError(f"two profiles are called `{profile.name}`: rename one")
    return tuple(profiles.values())


def _project_settings(replaced: Iterable[str]) -> dict[str, Any]:
    """Those of the nearest `pyproject.toml`, with paths made relative to the working directory."""
    candidates = (folder / "pyproject.toml" for folder in (Path.cwd(), *Path.cwd().parents))
    found = next((path for path in candidates if path.is_file()), None)
    if found is None:
        return {}
    file = Path(os.path.relpath(found))
    values = {key.replace("-", "_"): value for key, value in _read_table(file).items()}
    values = {key: value for key, value in values.items() if key not in replaced}
    folder = file.parent
    if "files" in values:
        values["files"] = [path for pattern in values["files"] for path in _expand(pattern, file)]
    if values.get("output"):
        values["output"] = folder / values["output"]
    if "profiles" in values:
        values["profiles"] = [p if p in PRESETS else str(folder / p) for p in values["profiles"]]
    return values


def _read_table(file: Path) -> dict[str, Any]:
    try:
        tools = tomllib.loads(file.read_text("utf-8-sig")).get("tool")
    except ValueError as error:
        raise FormatError(f"`{file}` is not TOML: {error}") from None
    table = tools.get("wyn", {}) if isinstance(tools, dict) else {}
    if not isinstance(table, dict):
        raise FormatError(f"`tool.wyn` in `{file}` should be a table")
    for key, value in table.items():
        if key not in _KEYS:
            raise FormatError(
                f"[tool.wyn] in `{file}` has the unknown key `{key}`; it takes {', '.join(_KEYS)}"
            )
        kind, wording = _KEYS[key]
        if (
            not isinstance(value, kind)
            or (isinstance(value, list) and not all(isinstance(item, str) for item in value))
            or (key == "f64" and value not in ("exact", "fast"))
        ):
            raise FormatError(f"`{key}` of [tool.wyn] in `{file}` should be {wording}")
    return table


def _expand(pattern: str, file: Path) -> list[Path]:
    if (file.parent / pattern).exists():
        return [file.parent / pattern]
    matches = sorted(glob.glob(pattern, root_dir=file.parent, recursive=True))
    if not matches:
        raise FormatError(f"`{pattern}`, among the `files` in `{file}`, matches nothing")
    return [file.parent / match for match in matches]
