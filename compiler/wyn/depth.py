"""Room for the stages to recurse as deeply as programs nest."""

from __future__ import annotations

import functools
import sys
import threading
from collections.abc import Callable
from typing import Generic, ParamSpec, TypeVar

from wyn.diagnostics.diagnostic import Diagnostic
from wyn.errors import CompileError

_P = ParamSpec("_P")
_R = TypeVar("_R")

_FRAMES = 100_000
_STACK_BYTES = 512 << 20
"""Only address space, until it is used."""

_turn = threading.Lock()
"""The limit on recursion is the whole process's, so one stage at a time raises and restores it."""
_local = threading.local()


def deep(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Runs the function on a thread with a large stack."""

    @functools.wraps(function)
    def wrapper(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        if getattr(_local, "is_deep", False):
            return function(*args, **kwargs)
        thread = _DeepThread(functools.partial(function, *args, **kwargs))
        usual = threading.stack_size(_STACK_BYTES)
        try:
            thread.start()
        finally:
            threading.stack_size(usual)
        thread.join()
        if thread.error:
            raise thread.error
        return thread.result

    return wrapper


class _DeepThread(threading.Thread, Generic[_R]):
    result: _R
    error: BaseException | None = None

    def __init__(self, job: Callable[[], _R]) -> None:
        super().__init__(daemon=True)
        self._job = job

    def run(self) -> None:
        _local.is_deep = True
        with _turn:
            usual = sys.getrecursionlimit()
            sys.setrecursionlimit(max(usual, _FRAMES))
            try:
                self.result = self._job()
            except RecursionError:
                message = "the program nests too deeply to be compiled"
                advice = "name some of its inner parts with `def`"
                self.error = CompileError([Diagnostic("too-deep", message, None, help=advice)])
            except BaseException as error:
                self.error = error
            finally:
                if sys.getrecursionlimit() == _FRAMES:
                    sys.setrecursionlimit(usual)
