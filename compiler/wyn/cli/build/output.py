"""The files of a build, and writing them so that a reader never finds half of one."""

from __future__ import annotations

import io
import os
import re
import sys
import zipfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import click

import wyn
from wyn.artifact.codec import manifest_from_json, manifest_to_json
from wyn.artifact.descriptor import Entry
from wyn.artifact.manifest import (
    MANIFEST_NAME,
    ListedFile,
    ListedProgram,
    Listing,
    Manifest,
    stays_inside,
)
from wyn.artifact.profile import strength
from wyn.cache.entries import Compiled
from wyn.cli.authorship import is_foreign, refuse_foreign
from wyn.cli.build.jobs import Outcome
from wyn.cli.build.settings import Settings
from wyn.cli.files import write_all, write_atomically
from wyn.errors import ArgumentError, FormatError
from wyn.precompiled.listing import add_artifact, add_scene
from wyn.scene.request import Request
from wyn.web.site import PAGE_NAME, site_files
from wyn.web.typescript import declarations


def lay_out(settings: Settings, outcomes: Iterable[Outcome]) -> tuple[Manifest, dict[str, bytes]]:
    """The manifest, and the contents of each other file."""
    files: dict[str, bytes] = {}
    listings: dict[Path, list[Listing]] = {source: [] for source in settings.sources}
    scenes: dict[Path, ListedFile | None] = {}
    entries: dict[Path, tuple[Entry, ...]] = {}
    for outcome in sorted(outcomes, key=lambda outcome: strength(outcome.profile), reverse=True):
        path, profile, compiled = outcome.path, outcome.profile, outcome.compiled
        if compiled and (listing := add_artifact(files, path.stem, profile, compiled)):
            listings[path].append(listing)
            if settings.web and (path not in entries or profile.target == "wgsl"):
                entries[path] = compiled.artifact().descriptor.entries
            if settings.web and profile.target in ("wgsl", "glsl") and path not in scenes:
                scenes[path] = add_scene(files, path.stem, _scene_of(compiled))
    programs = {
        name: ListedProgram(
            Path(os.path.relpath(source, settings.root)).as_posix(),
            tuple(listings[source]),
            scenes.get(source),
        )
        for name, source in _name_programs(filter(listings.get, listings)).items()
    }
    profiles = {p.name: p for p in sorted(settings.profiles, key=lambda profile: profile.name)}
    site = dict(site_files()) if settings.web else {}
    if site:
        named = {name: entries[path] for name, path in _name_programs(entries).items()}
        site["wyn.d.ts"] += declarations(dict(sorted(named.items()))).encode()
    return Manifest(wyn.__version__, settings.options, profiles, programs), files | site


def _scene_of(compiled: Compiled) -> bytes | None:
    source = compiled.sources[0]
    if "render-options" not in source.text:  # Which spares most builds NumPy and wgpu.
        return None
    from wyn.cli.scene import settings_of
    from wyn.web.scenes import scene_to_json

    descriptor, request = compiled.artifact().descriptor, Request.of(source)
    try:
        return scene_to_json(settings_of(request, descriptor), descriptor)
    except ArgumentError as error:
        raise ArgumentError(f"in the `render-options` of `{source.path}`: {error}") from None


def _name_programs(sources: Iterable[Path]) -> dict[str, Path]:
    programs: dict[str, Path] = {}
    for source in sources:
        if (first := programs.setdefault(source.stem, source)) != source:
            raise click.UsageError(
                f"`{first}` and `{source}` would both be the program `{source.stem}`: "
                "rename one, or build them apart"
            )
    return programs


def write_folder(folder: Path, manifest: Manifest, files: Mapping[str, bytes]) -> None:
    """Touches only what differs. What only the previous manifest listed goes once it has gone."""
    previous, page = _listed_files(folder / MANIFEST_NAME), folder / PAGE_NAME
    if PAGE_NAME in files and is_foreign(page):
        print(f"note: `{page}` is not Wyn's, and stays as it is", file=sys.stderr)
        files = {path: data for path, data in files.items() if path != PAGE_NAME}
    for name in (MANIFEST_NAME, *[path for path in files if "/" not in path]):
        refuse_foreign(folder / name, "build into another folder")
    for group in (files, {MANIFEST_NAME: manifest_to_json(manifest).encode()}):
        write_all({folder / p: data for p, data in group.items() if not _holds(folder / p, data)})
    for path in previous - files.keys():
        with suppress(OSError):
            (folder / path).unlink(missing_ok=True)
            if "/" in path:
                (folder / path).parent.rmdir()  # Only if it is now empty.


def _holds(path: Path, data: bytes) -> bool:
    return path.is_file() and path.read_bytes() == data


def _listed_files(path: Path) -> set[str]:
    if not path.is_file():
        return set()
    try:
        programs = manifest_from_json(path.read_bytes()).programs.values()
    except FormatError:
        return set()
    paths = {p for each in programs for a in each.artifacts for p in (a.path, a.descriptor_path)}
    paths |= {each.scene.path for each in programs if each.scene}
    generated = re.compile(r"[^/]+/[^/]+\.[0-9a-f]{12}\.[a-z.]+")
    return {p for p in paths if stays_inside(p) and generated.fullmatch(p)}


def write_bundle(path: Path, manifest: Manifest, files: Mapping[str, bytes]) -> None:
    members = [(MANIFEST_NAME, manifest_to_json(manifest).encode()), *sorted(files.items())]
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as bundle:
        for name, data in members:
            member = zipfile.ZipInfo(name)  # Dated 1980, whenever it is made.
            member.create_system, member.external_attr = 3, 0o100644 << 16  # And wherever.
            bundle.writestr(member, data, zipfile.ZIP_DEFLATED)
    if not _holds(path, buffer.getvalue()):
        write_atomically(path, buffer.getvalue())
