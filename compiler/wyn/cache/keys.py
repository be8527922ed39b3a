"""Keys: digests of all that the result of compiling depends on."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from wyn.artifact.profile import Profile
from wyn.diagnostics.source import Source
from wyn.errors import CompileError
from wyn.options import Options
from wyn.support.digest import digest_of
from wyn.syntax.files import import_path, read_source

Import: TypeAlias = tuple[int, str]
"""The file that imports, and the name as written there. File 0 is the root, and file `n` is the
one that the `n`th import found."""


def of_request(compiler: str, source: Source, profile: Profile, options: Options) -> str:
    """The source's folder is no part of it, so a project that moves keeps its entries."""
    name = os.path.basename(source.path)
    return _digest([compiler, repr(profile), repr(options), name, source.text])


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


def _digest(parts: Iterable[str]) -> str:
    encoded = [part.encode("utf-8", "surrogatepass") for part in parts]
    return digest_of(b"".join([b"%d\n%b" % (len(data), data) for data in encoded]))
