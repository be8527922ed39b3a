"""Descriptors, manifests and profiles as JSON."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from wyn.artifact.artifact import Artifact
from wyn.artifact.consistency import descriptor_faults, manifest_faults, profile_faults
from wyn.artifact.descriptor import FORMAT_VERSION, Descriptor
from wyn.artifact.encoding import encode, format_json, parse, read
from wyn.artifact.manifest import MANIFEST_VERSION, Manifest
from wyn.artifact.profile import PRESETS, Profile
from wyn.artifact.target import TARGETS
from wyn.diagnostics.diagnostic import Diagnostic
from wyn.errors import ArgumentError, FormatError

_T = TypeVar("_T")


def descriptor_to_json(descriptor: Descriptor) -> str:
    return format_json({"format": descriptor.format} | encode(descriptor))


def profile_to_json(profile: Profile) -> str:
    return format_json(encode(profile))


def manifest_to_json(manifest: Manifest) -> str:
    return format_json({"format": manifest.format} | encode(manifest))


def descriptor_from_json(text: str | bytes, origin: str = "the descriptor") -> Descriptor:
    """`origin` names the file in errors."""
    descriptor = _read_versioned(Descriptor, FORMAT_VERSION, descriptor_faults, text, origin)
    if descriptor.format > 1:
        return descriptor
    from wyn.artifact.wiring import wired

    return wired(descriptor)  # Format 1 left that to the host.


def manifest_from_json(text: str | bytes, origin: str = "the manifest") -> Manifest:
    return _read_versioned(Manifest, MANIFEST_VERSION, manifest_faults, text, origin)


def artifact_from_files(
    module: bytes,
    descriptor: bytes,
    origin: str = "the descriptor",
    diagnostics: tuple[Diagnostic, ...] = (),
) -> Artifact:
    described = descriptor_from_json(descriptor, origin)
    is_text = TARGETS[described.profile.target].is_text
    return Artifact(module.decode(errors="replace") if is_text else module, described, diagnostics)


def _read_versioned(
    kind: type[_T],
    known: int,
    faults: Callable[[_T], Iterator[str]],
    text: str | bytes,
    origin: str,
) -> _T:
    data = parse(text, origin)
    version = data.get("format") if isinstance(data, dict) else None
    if not isinstance(version, int):
        noun = kind.__name__.lower()
        raise FormatError(f"{origin} is not a Wyn {noun}: it has no `format` number")
    if not 1 <= version <= known:  # Each version so far only adds keys, which have defaults.
        advice = "upgrade Wyn" if version > known else "compile the program again"
        raise FormatError(
            f"{origin} has format {version}, and this Wyn reads up to {known}: {advice}"
        )
    value = read(kind, data, f"{origin} is damaged")
    if fault := next(faults(value), None):
        raise FormatError(f"{origin} is damaged: {fault}")
    return value


def profile_from_json(text: str | bytes, origin: str) -> Profile:
    profile = read(Profile, parse(text, origin), f"{origin} is not a profile")
    if fault := next(profile_faults(profile), None):
        raise FormatError(f"{origin} is not a profile: {fault}")
    return profile


def find_profile(profile: Profile | str | os.PathLike[str]) -> Profile:
    """A preset by its name, or else the contents of a JSON file."""
    if isinstance(profile, Profile):
        if fault := next(profile_faults(profile), None):
            raise ArgumentError(f"the profile `{profile.name}` is wrong: {fault}")
        return profile
    if isinstance(profile, str) and profile in PRESETS:
        return PRESETS[profile]
    if not isinstance(profile, str | os.PathLike):
        raise ArgumentError(f"a profile is a name or a JSON file, not a {type(profile).__name__}")
    try:
        text = Path(profile).read_bytes()
    except (FileNotFoundError, IsADirectoryError, ValueError):
        raise FormatError(
            f"`{profile}` is neither a file nor a profile ({', '.join(PRESETS)})"
        ) from None
    return profile_from_json(text, os.fspath(profile))
