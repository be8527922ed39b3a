"""A digest of the contents of the compiler and the prelude.

Reading them all would be a tenth of the time of a hit. So the digest is itself cached, under the
files' sizes and times, which are quick to list.
"""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Final, NamedTuple

from wyn.store import Store
from wyn.support.digest import digest_of

_PACKAGE: Final = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
_NOT_THE_COMPILER: Final = ("cli", "lsp", "precompiled", "runtime", "viewer", "web")
_PYTHON: Final = f"{sys.version} {sys.platform}"
"""Its `math` folds constants."""
_COARSEST_CLOCK_NS: Final = 2 * 10**9


class _File(NamedTuple):
    name: str
    path: str
    size: int
    modified: int
    changed: int


_known: tuple[list[_File], str] | None = None


def fingerprint(store: Store) -> str | None:
    """None if the files cannot be read, as in an application that is frozen into one."""
    global _known
    with suppress(OSError):
        if _known is None:
            files = _survey()
            _known = files, _remembered_digest(files, store).decode()
        return _known[1]
    return None


def is_current() -> bool:
    """False once Wyn is upgraded under this process, which may then run parts of both releases."""
    with suppress(OSError):
        return _known is not None and _known[0] == _survey()
    return False


def _remembered_digest(files: Sequence[_File], store: Store) -> bytes:
    stamp = digest_of(ascii((_PYTHON, list(map(tuple, files)))).encode())
    if not (digest := store.read(stamp)):
        # A newer file could change again, and keep its time.
        settled = time.time_ns() - _COARSEST_CLOCK_NS
        digest = _digest(files)
        if all(file.changed < settled for file in files):
            store.write(stamp, digest)
    return digest


def _digest(files: Sequence[_File]) -> bytes:
    parts = [_PYTHON.encode()]
    for file in files:
        with open(file.path, "rb") as opened:
            data = opened.read()
        parts.append(b"%b %d\n%b" % (os.fsencode(file.name), len(data), data))
    return digest_of(b"".join(parts)).encode()


def _survey() -> list[_File]:
    files = list(_files_under(_PACKAGE, "", _NOT_THE_COMPILER))
    if not os.path.isdir(os.path.join(_PACKAGE, "prelude")):  # A checkout, not a wheel.
        files += _files_under(os.path.join(_PACKAGE, os.pardir, os.pardir, "prelude"), "prelude/")
    return sorted(files)


def _files_under(folder: str, prefix: str, left_out: Sequence[str] = ()) -> Iterator[_File]:
    for entry in os.scandir(folder):
        name = entry.name
        if name in left_out or name.startswith((".", "__pycache__")):
            continue
        if entry.is_dir():
            yield from _files_under(entry.path, f"{prefix}{name}/")
        elif entry.is_file():
            s = entry.stat()
            yield _File(prefix + name, entry.path, s.st_size, s.st_mtime_ns, s.st_ctime_ns)
