"""Where a build's files come from: a folder, a zip, or a function of the user's."""

from __future__ import annotations

import os
import posixpath
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Protocol, TypeAlias

from wyn.artifact.manifest import MANIFEST_NAME
from wyn.errors import ArgumentError, FormatError

Fetch: TypeAlias = Callable[[str], bytes | str | None]


class Origin(Protocol):
    manifest: str
    """The manifest's own path."""

    def read(self, path: str) -> bytes:
        """Raises `FormatError` if it cannot."""

    def show(self, path: str) -> str:
        """The path as the user knows it."""


def open_place(location: str | os.PathLike[str] | None, fetch: Fetch | None) -> Origin:
    if not isinstance(location, str | os.PathLike | None) or not (fetch is None or callable(fetch)):
        raise ArgumentError("`open_manifest` takes a path, and a function as `fetch`")
    if fetch is not None:
        return Fetched(os.fspath(location or ""), fetch)
    if location is None:
        raise ArgumentError("`open_manifest` needs a path, or a function as `fetch`")
    if isinstance(location, str) and "://" in location:
        raise ArgumentError(f"Wyn downloads nothing itself: to read `{location}`, pass `fetch`")
    path = Path(location)
    if path.is_dir():
        return Folder(path / MANIFEST_NAME)
    return Bundle(path) if path.suffix.lower() == ".zip" or _is_zip(path) else Folder(path)


def _is_zip(path: Path) -> bool:
    return path.is_file() and zipfile.is_zipfile(path)


def _unreadable(shown: str, why: object) -> FormatError:
    reason = why.strerror.lower() if isinstance(why, OSError) and why.strerror else why
    return FormatError(f"cannot read `{shown}`: {reason}")


class Folder:
    def __init__(self, manifest: Path) -> None:
        self.manifest = manifest.name
        self.folder = manifest.parent.absolute()
        self._shown = manifest.parent
        # Bazel and Nix lay out a folder as links to the files of another.
        self._bounds = [os.path.realpath(self.folder), os.path.dirname(os.path.realpath(manifest))]

    def read(self, path: str) -> bytes:
        file = Path(os.path.realpath(self.folder / path))
        if not any(map(file.is_relative_to, self._bounds)):
            raise _unreadable(self.show(path), "it is a link that leaves the manifest's folder")
        try:
            if file.exists() and not file.is_file():
                raise _unreadable(self.show(path), "it is not a file")
            return file.read_bytes()
        except OSError as error:
            raise _unreadable(self.show(path), error) from None

    def show(self, path: str) -> str:
        return str(self._shown / path)


class Bundle:
    """A zip of a build's files, or of a folder that holds them. It is open only while read."""

    manifest = MANIFEST_NAME

    def __init__(self, path: Path) -> None:
        self._path, self._shown = path.absolute(), path

    def read(self, path: str) -> bytes:
        try:
            with zipfile.ZipFile(self._path) as bundle:
                names = (n for n in bundle.namelist() if posixpath.basename(n) == MANIFEST_NAME)
                folder = posixpath.dirname(min(names, key=len, default=""))
                return bundle.read(posixpath.join(folder, path))
        except KeyError:
            raise _unreadable(self.show(path), "the zip has no such file") from None
        except OSError as error:
            raise _unreadable(str(self._shown), error) from None
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
            raise _unreadable(self.show(path), f"the zip is damaged ({error})") from None

    def show(self, path: str) -> str:
        return f"{self._shown}/{path}"


class Fetched:
    def __init__(self, location: str, fetch: Fetch) -> None:
        folder, slash, name = location.rpartition("/")
        if name.endswith(".json"):
            self._prefix, self.manifest = folder + slash, name
        else:
            self._prefix, self.manifest = location + "/" * bool(name), MANIFEST_NAME
        self._fetch = fetch

    def read(self, path: str) -> bytes:
        try:
            data = self._fetch(self.show(path))
        except Exception as error:
            why = f"`fetch` raised {type(error).__name__}: {error}"
            raise _unreadable(self.show(path), why) from error
        if data is None:
            raise _unreadable(self.show(path), "`fetch` returned None")
        if not isinstance(data, bytes | bytearray | memoryview | str):
            raise ArgumentError(f"`fetch` should return bytes, not a {type(data).__name__}")
        return data.encode() if isinstance(data, str) else bytes(data)

    def show(self, path: str) -> str:
        return self._prefix + path
