"""The manifest: what `wyn build` made, and where it lies. `docs/descriptor.md` is its manual."""

from __future__ import annotations

from typing import Final, Literal

from wyn.artifact.descriptor import FORMAT_VERSION
from wyn.artifact.profile import Float64Mode, Profile
from wyn.artifact.target import TargetName
from wyn.support.records import dataclass

MANIFEST_NAME: Final = "manifest.json"
MANIFEST_VERSION: Final = 2
CODEGEN_VERSION: Final = 2
"""Of what a module expects from its host and no descriptor states, such as the Wasm ABI."""


@dataclass(frozen=True, slots=True)
class Listing:
    """One program, compiled for one profile."""

    target: TargetName
    profile: str
    """A key of `Manifest.profiles`."""
    entries: dict[str, Literal["compute", "vertex", "fragment"]]
    path: str
    """Of the module: relative to the manifest's folder, with `/` between its parts."""
    sha256: str
    descriptor_path: str
    descriptor_sha256: str
    format: int
    """The descriptor's."""
    codegen: int


@dataclass(frozen=True, slots=True)
class ListedFile:
    path: str
    sha256: str


@dataclass(frozen=True, slots=True)
class ListedProgram:
    source: str
    """Relative to the innermost folder that holds all the sources of the build."""
    artifacts: tuple[Listing, ...]
    """The best comes first."""
    scene: ListedFile | None = None
    """In a build for the web, the source's `render-options` as the options of `animate`."""


@dataclass(frozen=True, slots=True)
class BuildOptions:
    checks: bool = False
    optimize: bool = True
    single_stage: bool = False
    fill_holes: bool = False
    f64: Float64Mode | None = None
    debug: bool = False
    pixel: tuple[int, int] | None = None


@dataclass(frozen=True, slots=True)
class Manifest:
    compiler: str
    """For people: the release of Wyn that built it."""
    options: BuildOptions
    profiles: dict[str, Profile]
    programs: dict[str, ListedProgram]
    format: int = MANIFEST_VERSION


def unknown_version(listing: Listing) -> str | None:
    for what, found, known in (
        ("format", listing.format, FORMAT_VERSION),
        ("codegen version", listing.codegen, CODEGEN_VERSION),
    ):
        if not 1 <= found <= known:
            advice = "upgrade Wyn" if found > known else "build it again"
            return (
                f"`{listing.path}` has {what} {found}, and this Wyn reads up to {known}: {advice}"
            )
    return None


def stays_inside(path: str) -> bool:
    """Whether it names a file under the manifest's folder: on any system, and as a URL."""
    return not any(c in "\\:%?#" or c < " " for c in path) and not any(
        part.strip(". ") == "" for part in path.split("/")
    )
