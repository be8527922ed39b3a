"""Orders the uses of an array that was given to a submitted call, as if it had run at once."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import Any, Final

_local: Final = threading.local()


class Turn:
    """A submitted call's place in the order."""

    def __init__(self, end: Future[Any]) -> None:
        self._end, self._process = end, os.getpid()

    def wait(self) -> None:
        """After a fork, the thread that would end it is gone."""
        if self._process == os.getpid():
            wait([self._end])

    def give_way(self) -> None:
        """Waits, unless this thread has its own turn, which this one may be waiting for."""
        if not getattr(_local, "has_turn", False):
            self.wait()


def keep_turn() -> None:
    _local.has_turn = True


@contextmanager
def own_turn() -> Iterator[None]:
    had = getattr(_local, "has_turn", False)
    keep_turn()
    try:
        yield
    finally:
        _local.has_turn = had
