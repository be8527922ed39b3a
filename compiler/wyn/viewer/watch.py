"""Builds something again whenever one of the files that it came from is saved."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Final, NoReturn, TypeAlias, TypeVar

_T = TypeVar("_T")

Build: TypeAlias = Callable[[set[Path]], _T]
"""Adds to the set each file that it reads or misses, even if it then raises."""
_Stamp: TypeAlias = tuple[int, int, int] | None

_POLL_SECONDS: Final = 0.1
_CLOCK_SLACK: Final = 50_000_000
"""In nanoseconds: file systems tell the time coarsely."""


def watch(build: Build[_T], publish: Callable[[_T | Exception], None]) -> None:
    """Starts a thread that publishes each outcome, the first at once, until the process ends."""
    threading.Thread(target=_follow, args=(build, publish), daemon=True).start()


def _follow(build: Build[_T], publish: Callable[[_T | Exception], None]) -> NoReturn:
    before: dict[Path, _Stamp] = {}
    while True:
        files, start = set[Path](), time.time_ns() - _CLOCK_SLACK
        try:
            outcome: _T | Exception = build(files)
        except Exception as error:
            outcome = error
        publish(outcome)
        # A file that only this build has found may have been saved after it was read.
        older = {path: s if s and s[0] < start else None for path, s in _stamps(files).items()}
        before = _wait_for_change({path: before.get(path, older[path]) for path in files})


def _wait_for_change(before: dict[Path, _Stamp]) -> dict[Path, _Stamp]:
    """Also waits for the files to rest, as an editor may save in several steps."""
    last = before
    while True:
        time.sleep(_POLL_SECONDS)
        now = _stamps(before)
        if now == last != before:
            return now
        last = now


def _stamps(paths: Iterable[Path]) -> dict[Path, _Stamp]:
    return {path: _stamp(path) for path in paths}


def _stamp(path: Path) -> _Stamp:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino
