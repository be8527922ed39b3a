"""An opened manifest, whose artifacts are fetched when they are first needed."""

from __future__ import annotations

import hashlib
import os
import threading
import warnings
from dataclasses import asdict
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, Final

from wyn.artifact.artifact import Artifact
from wyn.artifact.codec import artifact_from_files, manifest_from_json
from wyn.artifact.manifest import BuildOptions, ListedProgram, Listing, Manifest, unknown_version
from wyn.artifact.profile import PRESETS, Profile
from wyn.artifact.target import EXECUTORS
from wyn.errors import ArgumentError, DeviceError, Error, FormatError
from wyn.precompiled.places import Fetch, Folder, Origin, open_place

if TYPE_CHECKING:
    from wyn.runtime.program import Program

_EXECUTORS: Final = ("auto", *EXECUTORS)


def open_manifest(
    location: str | os.PathLike[str] | None = None,
    *,
    fetch: Fetch | None = None,
    sources: str | os.PathLike[str] | None = None,
) -> Build:
    """Reads the manifest of a build, and nothing else.

    `location` is the manifest, its folder or a zip. With `fetch`, every file comes from that
    function, which is given its path, under `location` if there is one. `sources` is the folder
    of `.wyn` files to compile after a miss; by default, the manifest's.
    """
    place = open_place(location, fetch)
    folder = None if sources is None else Path(sources).absolute()
    try:
        manifest = manifest_from_json(place.read(place.manifest), f"`{place.show(place.manifest)}`")
    except FormatError as error:
        if folder is None:
            raise
        return Build(place, Manifest("", BuildOptions(), {}, {}), folder, error)
    return Build(place, manifest, folder or (place.folder if isinstance(place, Folder) else None))


class Build:
    """The programs of a manifest. `wyn.open_manifest` makes one."""

    def __init__(
        self,
        place: Origin,
        manifest: Manifest,
        sources: Path | None,
        fault: FormatError | None = None,
    ) -> None:
        self.manifest: Final = manifest
        self._place, self._sources = place, sources
        self._fault = fault
        """Why the manifest could not be read, which makes every load a miss."""
        self._fetched: dict[str, Artifact] = {}
        self._fetching = threading.Lock()

    @property
    def programs(self) -> list[str]:
        return list(self.manifest.programs)

    def load(
        self, name: str, on: str = "auto", *, profile: str | None = None, threads: int | None = None
    ) -> Program:
        """Loads the best artifact that the device satisfies, or the one of the named `profile`.

        After a miss it compiles the source, with a warning, or else raises an error that says why.
        """
        from wyn.runtime.program import Program

        self._check_request(on, profile)
        try:
            artifact = self._fetch(self._choose(name, on, profile))
        except (ArgumentError, DeviceError, FormatError) as miss:
            return self._compile(name, on, profile, threads, miss)
        source = self._source(name)
        program = Program.from_artifact(artifact, str(source.parent) if source else "", threads)
        if on == "auto" and profile is None and program.on not in ("wasm", "native"):
            program.loaded.load_on_cpu = partial(self.load, name, "wasm", threads=threads)
        return program

    def artifact(self, name: str, profile: str) -> Artifact:
        """A program's module and descriptor. It needs no device, and never compiles."""
        return self._fetch(self._listings(name, profile)[0])

    def prefetch(self, on: str | None = None) -> None:
        """Fetches and checks every artifact now, or only those that `load(name, on)` would."""
        if self._fault:
            raise self._fault
        self._check_request(on or "auto", None)
        for name, program in self.manifest.programs.items():
            for listing in [self._choose(name, on, None)] if on else program.artifacts:
                self._fetch(listing)

    def __contains__(self, name: object) -> bool:
        return name in self.manifest.programs

    def __repr__(self) -> str:
        return (
            f"<wyn.Build of {self._place.show(self._place.manifest)}: {', '.join(self.programs)}>"
        )

    def _profile(self, name: str | None) -> Profile | None:
        return self.manifest.profiles.get(name, PRESETS.get(name)) if name else None

    def _check_request(self, on: str, profile: str | None) -> None:
        if on not in _EXECUTORS:
            raise ArgumentError(f"`on` should be one of {', '.join(_EXECUTORS)}, not {on!r}")
        wanted = self._profile(profile)
        if profile is not None and wanted is None:
            known = ", ".join(f"`{name}`" for name in self.manifest.profiles) or "none"
            raise ArgumentError(f"the build has no profile `{profile}`; it has {known}")
        if wanted and on not in ("auto", wanted.target):
            raise ArgumentError(f"the profile `{profile}` is for {wanted.target}, not {on}")

    def _listings(self, name: str, profile: str | None) -> list[Listing]:
        if self._fault:
            raise self._fault
        if name not in self.manifest.programs:
            known = ", ".join(f"`{program}`" for program in self.programs) or "none"
            raise ArgumentError(f"the build has no program `{name}`; it has {known}")
        artifacts = self.manifest.programs[name].artifacts
        listings = [listing for listing in artifacts if profile in (None, listing.profile)]
        if profile is not None and not listings:
            built = ", ".join(f"`{listing.profile}`" for listing in artifacts)
            raise ArgumentError(f"`{name}` is built for {built}, and not for `{profile}`")
        return listings

    def _choose(self, name: str, on: str, profile: str | None) -> Listing:
        from wyn.precompiled.choice import choose

        listings = self._listings(name, profile)
        return choose(name, listings, self.manifest.profiles, listings[0].target if profile else on)

    def _fetch(self, listing: Listing) -> Artifact:
        with self._fetching:
            key = repr(listing)
            if key not in self._fetched:
                self._fetched[key] = self._read_artifact(listing)
            return self._fetched[key]

    def _read_artifact(self, listing: Listing) -> Artifact:
        if why := unknown_version(listing):
            raise FormatError(why)
        origin = f"`{self._place.show(listing.descriptor_path)}`"
        module = self._read(listing.path, listing.sha256)
        descriptor = self._read(listing.descriptor_path, listing.descriptor_sha256)
        artifact = artifact_from_files(module, descriptor, origin)
        if artifact.descriptor.profile != self.manifest.profiles[listing.profile]:
            raise FormatError(f"{origin} is not for the `{listing.profile}` of the manifest")
        return artifact

    def _read(self, path: str, sha256: str) -> bytes:
        data = self._place.read(path)
        if hashlib.sha256(data).hexdigest() != sha256:
            converted = hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest() == sha256
            why = "its line ends were changed" if converted else "its SHA-256 is not the manifest's"
            raise FormatError(f"`{self._place.show(path)}` is damaged: {why}")
        return data

    def _source(self, name: str) -> Path | None:
        relative = self.manifest.programs.get(name, ListedProgram(f"{name}.wyn", ())).source
        strictest = PureWindowsPath(relative)
        if self._sources is None or strictest.anchor or ".." in strictest.parts:
            return None
        return self._sources / relative if os.path.isfile(self._sources / relative) else None

    def _compile(
        self, name: str, on: str, profile: str | None, threads: int | None, miss: Error
    ) -> Program:
        source = self._source(name)
        if source is None:
            raise miss
        try:
            from wyn.api import load

            options = asdict(self.manifest.options)
            program = load(source, on, profile=self._profile(profile), threads=threads, **options)
        except ImportError:  # An application may ship without the compiler.
            raise miss from None
        warnings.warn(f"compiled `{source}`, because {miss}", RuntimeWarning, stacklevel=3)
        return program
