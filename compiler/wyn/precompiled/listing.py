"""The names and hashes under which a manifest lists files."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Sequence
from pathlib import Path

import wyn
from wyn.artifact.codec import manifest_to_json
from wyn.artifact.manifest import (
    CODEGEN_VERSION,
    MANIFEST_NAME,
    BuildOptions,
    ListedFile,
    ListedProgram,
    Listing,
    Manifest,
)
from wyn.artifact.profile import Profile
from wyn.artifact.target import TARGETS
from wyn.cache.entries import Compiled


def build_of_one(
    source: Path, modules: Sequence[Compiled], options: BuildOptions, scene: bytes | None = None
) -> dict[str, bytes]:
    """All the files of a build that has one program."""
    name, files = source.stem, dict[str, bytes]()
    profiles = [each.artifact().descriptor.profile for each in modules]
    listings = [add_artifact(files, name, *pair) for pair in zip(profiles, modules, strict=True)]
    program = ListedProgram(
        source.name, tuple(filter(None, listings)), add_scene(files, name, scene)
    )
    manifest = Manifest(wyn.__version__, options, {p.name: p for p in profiles}, {name: program})
    return files | {MANIFEST_NAME: manifest_to_json(manifest).encode()}


def add_artifact(
    files: dict[str, bytes], program: str, profile: Profile, compiled: Compiled
) -> Listing | None:
    """The name's hash covers both files, so no build changes a file that an older one lists.

    A module without entries is left out.
    """
    descriptor = json.loads(compiled.descriptor)
    if not descriptor["entries"]:
        return None
    module_hash, descriptor_hash = _sha256(compiled.module), _sha256(compiled.descriptor)
    both = _sha256((module_hash + descriptor_hash).encode())
    stem = f"{_plain(profile.name)}/{_plain(program)}.{both[:12]}"
    path, descriptor_path = stem + TARGETS[profile.target].suffix, stem + ".meta.json"
    files[path], files[descriptor_path] = compiled.module, compiled.descriptor
    return Listing(
        profile.target,
        profile.name,
        {entry["name"]: entry["stage"] for entry in descriptor["entries"]},
        path,
        module_hash,
        descriptor_path,
        descriptor_hash,
        descriptor["format"],
        CODEGEN_VERSION,
    )


def add_scene(files: dict[str, bytes], program: str, scene: bytes | None) -> ListedFile | None:
    if scene is None:
        return None
    listed = ListedFile(f"scenes/{_plain(program)}.{_sha256(scene)[:12]}.json", _sha256(scene))
    files[listed.path] = scene
    return listed


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _plain(name: str) -> str:
    """A name that every file system takes, and a URL without escapes."""
    return re.sub(r"[^A-Za-z0-9_-]+", "-", name)[:100].strip("-") or "_"
