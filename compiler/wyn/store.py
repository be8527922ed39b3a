"""A folder of files named by their keys, which many processes share without locks.

A file appears whole, by a rename, and begins with a checksum of its key and contents. One that
cannot be read, or written, costs only time.
"""

from __future__ import annotations

import os
import re
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Final

from wyn.errors import ArgumentError
from wyn.support.digest import digest_of

_DEFAULT_SIZE: Final = "256M"
_UNITS: Final = {"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30}
_DRAFT: Final = ".tmp"
_ABANDONED_SECONDS: Final = 3600
_OWN_NAME: Final = r"[0-9a-f]{64}(\.[0-9a-f]{16}\.tmp)?"


def cache_directory() -> Path | None:
    """None if caching is off or the user has no home. It may not exist yet, or be writable."""
    if os.environ.get("WYN_CACHE", "").lower() in ("0", "false", "no", "off"):
        return None
    if chosen := os.environ.get("WYN_CACHE_DIR"):
        return Path(chosen)
    if shared := os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME"):
        return Path(shared, "wyn")
    try:
        return Path.home() / ("Library/Caches" if sys.platform == "darwin" else ".cache") / "wyn"
    except RuntimeError:
        return None


def open_store() -> Store | None:
    directory = cache_directory()
    return Store(os.path.join(directory, "programs"), _size_bound()) if directory else None


def _size_bound() -> int:
    text = os.environ.get("WYN_CACHE_SIZE") or _DEFAULT_SIZE
    found = re.fullmatch(r"([0-9]{1,18}) ?([KMG]?)(?:I?B)?", text.strip().upper())
    if not found:
        raise ArgumentError(f"WYN_CACHE_SIZE should be a size such as `500M`, not `{text}`")
    return int(found[1]) * _UNITS[found[2]]


class Store:
    def __init__(self, folder: str, bound: int) -> None:
        self._folder, self._bound = folder, bound

    def read(self, key: str) -> bytes | None:
        path = os.path.join(self._folder, key)
        try:
            with open(path, "rb") as file:
                checksum, payload = file.readline(), file.read()
        except OSError:
            return None
        if checksum != _checksum(key, payload):
            return None
        with suppress(OSError):
            os.utime(path)  # Used lately, so among the last to go.
        return payload

    def write(self, key: str, payload: bytes) -> None:
        if len(payload) > self._bound:
            return
        path = os.path.join(self._folder, key)
        draft = f"{path}.{os.urandom(8).hex()}{_DRAFT}"
        try:
            os.makedirs(self._folder, exist_ok=True)
            with open(draft, "wb") as file:
                file.write(_checksum(key, payload) + payload)
            os.replace(draft, path)
        except OSError:
            _remove(draft)

    def trim(self) -> None:
        """Removes what killed writers left, and the least recently used files beyond the bound."""
        kept = 0
        for used, size, path in sorted(self._files(), reverse=True):
            kept += size
            is_abandoned = path.endswith(_DRAFT) and used < time.time() - _ABANDONED_SECONDS
            if kept > self._bound or is_abandoned:
                _remove(path)

    def clear(self) -> None:
        for _, _, path in self._files():
            _remove(path)

    def _files(self) -> list[tuple[float, int, str]]:
        """Only the cache's own, should it have been pointed at a folder that holds others."""
        found, is_own = [], re.compile(_OWN_NAME).fullmatch
        with suppress(OSError), os.scandir(self._folder) as entries:
            for entry in entries:
                if is_own(entry.name):
                    with suppress(OSError):  # Another process has just removed it.
                        status = entry.stat()
                        found.append((status.st_mtime, status.st_size, entry.path))
        return found


def _checksum(key: str, payload: bytes) -> bytes:
    return digest_of(key.encode() + payload).encode() + b"\n"


def _remove(path: str) -> None:
    with suppress(OSError):
        os.unlink(path)
