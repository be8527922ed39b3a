"""Keys: digests of all that the result of compiling depends on."""

from __future__ import annotations

import hashlib
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Final, TypeAlias

from wyn.artifact.profile import Profile
from wyn.diagnostics.source import Source
from wyn.errors import CompileError
from wyn.options import Options
from wyn.syntax.files import import_path, read_source

Import: TypeAlias = tuple[int, str]
"""The file that imports, and the name as written there. File 0 is the root, and file `n` is the
one that the `n`th import found."""

_PACKAGE: Final = os.path.dirname(os.path.dirname(__file__))
_NOT_THE_COMPILER: Final = ("__pycache__", "cli", "lsp", "precompiled", "runtime", "web")


def of_request(source: Source, profile: Profile, options: Options) -> str:
    """The source's folder is no part of it, so a project that moves keeps its entries."""
    name = os.path.basename(source.path)
    return _digest([compiler_fingerprint(), repr(profile), repr(options), name, source.text])


def of_result(request: str, imports: Sequence[Import], sources: Sequence[Source]) -> str:
    parts = [request, repr([*imports])]
    folder = os.path.dirname(sources[0].path) or "."
    for source in sources[1:]:
        # Run-time errors show the first. The second tells which imports are one file, by a link.
        parts.append(os.path.relpath(source.path, folder))
        parts.append(os.path.relpath(os.path.realpath(source.path), os.path.realpath(folder)))
        parts.append(source.text)
    return _digest(parts)


def read_imports(root: Source, imports: Sequence[Import]) -> list[Source] | None:
    """The root and the file that each import finds now, or None if one cannot be read."""
    sources = [root]
    known = {os.path.realpath(root.path): root}
    for importer, name in imports:
        path = import_path(sources[importer], name)
        identity = os.path.realpath(path)
        if identity not in known:
            try:
                known[identity] = read_source(path)
            except CompileError:
                return None
        sources.append(known[identity])
    return sources


@cache
def compiler_fingerprint() -> str:
    """Of the contents of the compiler and the prelude, and of the Python whose `math` it uses."""
    digest = hashlib.sha256(f"{sys.version} {sys.platform}".encode())
    folders = [_PACKAGE]
    if not os.path.isdir(os.path.join(_PACKAGE, "prelude")):  # A checkout, not a wheel.
        folders.append(os.path.join(_PACKAGE, os.pardir, os.pardir, "prelude"))
    for folder in folders:
        for path in _files_under(folder, _NOT_THE_COMPILER):
            with open(path, "rb", buffering=0) as file:
                data = file.readall()
            digest.update(b"%b %d\n%b" % (os.fsencode(path[len(folder) :]), len(data), data))
    return digest.hexdigest()


def _files_under(folder: str, left_out: Sequence[str]) -> Iterator[str]:
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name in left_out or entry.name.startswith("."):
            continue
        if entry.is_dir():
            yield from _files_under(entry.path, ("__pycache__",))
        else:
            yield entry.path


def _digest(parts: Iterable[str]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        data = part.encode("utf-8", "surrogatepass")
        digest.update(b"%d\n%b" % (len(data), data))
    return digest.hexdigest()
