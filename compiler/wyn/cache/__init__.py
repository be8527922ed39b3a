"""The disk cache of compiled programs. A hit imports no stage of the compiler.

`hits` and `misses` count this process's look-ups. With the cache off, each is a miss.
"""

from __future__ import annotations

import os
import threading
from typing import TYPE_CHECKING, Any

from wyn.cache import entries, keys
from wyn.cache.entries import Compiled
from wyn.cache.fingerprint import fingerprint, is_current
from wyn.store import open_store
from wyn.syntax.files import import_path

if TYPE_CHECKING:
    from collections.abc import Callable

    from wyn.artifact.profile import Profile
    from wyn.diagnostics.source import Source
    from wyn.options import Options
    from wyn.stages import Resolved

__all__ = ["clear", "hits", "misses"]

hits = 0
misses = 0
_counting = threading.Lock()


def compile(source: Source, profile: Profile, options: Options) -> Compiled:
    return look_up(source, profile, options) or compile_afresh(source, profile, options)


def look_up(source: Source, profile: Profile, options: Options) -> Compiled | None:
    global hits, misses
    found = _find(source, profile, options)
    with _counting:
        hits, misses = hits + (found is not None), misses + (found is None)
    return found


def _find(source: Source, profile: Profile, options: Options) -> Compiled | None:
    """Which files a source imports is known only to the compiler, so that takes two steps.

    The source's own key finds the imports that it had last time. Their present contents complete
    the key of the result. If they now import others, they have changed, and so has that key.
    """
    if (store := open_store()) and (compiler := fingerprint(store)):
        key = keys.of_request(compiler, source, profile, options)
        imports = entries.decode_imports(store.read(key))
        sources = keys.read_imports(source, imports)
        if sources and (payload := store.read(keys.of_result(key, imports, sources))):
            return entries.decode(payload, sources)
    return None


def compile_afresh(
    source: Source,
    profile: Profile,
    options: Options,
    observe: Callable[[str, Any], None] | None = None,
) -> Compiled:
    """Runs the compiler whatever the cache holds, and stores the result."""
    store = open_store()
    compiler = fingerprint(store) if store else None  # Before any stage is imported.

    from wyn import stages

    resolved: list[Resolved] = []

    def see(name: str, stage: Any) -> None:
        if name == "resolved":
            resolved.append(stage)
        if observe:
            observe(name, stage)

    artifact = stages.compile(source, profile, options, see)
    imports, sources = _imports(source, *resolved)
    compiled = Compiled.of(artifact, sources)
    if store and compiler and is_current():
        key = keys.of_request(compiler, source, profile, options)
        store.write(keys.of_result(key, imports, sources), entries.encode(compiled))
        if imports:
            store.write(key, entries.encode_imports(imports))
        store.trim()
    return compiled


def _imports(root: Source, resolved: Resolved) -> tuple[list[keys.Import], list[Source]]:
    """Those of a program that has compiled, so each has found its file."""
    files = {os.path.realpath(file.path): file for file in resolved.sources}
    imports, sources = [], [root]
    for importer, written in resolved.resolver.imports:
        imports.append((sources.index(importer), written))
        sources.append(files[os.path.realpath(import_path(importer, written))])
    return imports, sources


def clear() -> None:
    """Removes every compiled program from the cache."""
    if store := open_store():
        store.clear()
