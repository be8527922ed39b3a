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

_STACK_BYTES = 240 << 20
"""Only address space, until it is used. CPython on Windows refuses 256 MiB."""
_FRAMES = 100_000
_FRAMES_WITHOUT_THREADS = 10_000
"""What fits an ordinary stack."""
_POLL_SECONDS = 0.1
"""On Windows, Ctrl-C ends no wait."""

_turn = threading.Lock()
"""The recursion limit and the size of new stacks are the whole process's, so stages take turns."""
_local = threading.local()


def deep(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Runs the function on a thread with a large stack, or in place where there are no threads."""

    @functools.wraps(function)
    def wrapper(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        job = functools.partial(function, *args, **kwargs)
        if getattr(_local, "is_deep", False):
            return job()
        with _turn:
            return _Worker(job).outcome()

    return wrapper


def _with_frames(frames: int, job: Callable[[], _R]) -> _R:
    usual = sys.getrecursionlimit()
    try:
        _local.is_deep = True
        sys.setrecursionlimit(max(usual, frames))
        return job()
    except RecursionError:
        message = "the program nests too deeply to be compiled"
        advice = "name some of its inner parts with `def`"
        raise CompileError([Diagnostic("too-deep", message, None, help=advice)]) from None
    finally:
        _local.is_deep = False
        if sys.getrecursionlimit() == frames:
            sys.setrecursionlimit(usual)


class _Worker(threading.Thread, Generic[_R]):
    _result: _R
    _error: BaseException | None = None

    def __init__(self, job: Callable[[], _R]) -> None:
        super().__init__(daemon=True)
        self._job = job
        self._is_wanted, self._is_working = True, False
        self._finished = threading.Event()

    def outcome(self) -> _R:
        try:
            has_started = self._start_with_large_stack()
            while has_started and not self._finished.wait(_POLL_SECONDS):
                pass
        except BaseException:  # Such as Ctrl-C, which only the main thread hears.
            self._interrupt()
            raise
        if not has_started:
            return _with_frames(_FRAMES_WITHOUT_THREADS, self._job)
        if self._error:
            raise self._error
        return self._result

    def _start_with_large_stack(self) -> bool:
        try:
            usual = threading.stack_size(_STACK_BYTES)
            try:
                self.start()
            finally:
                threading.stack_size(usual)
        except (RuntimeError, ValueError):
            return False
        return True

    def _interrupt(self) -> None:
        from ctypes import c_ulong, py_object, pythonapi

        self._is_wanted = False
        # Again and again, as an exception that lands in a finaliser is swallowed.
        while self._is_working:
            pythonapi.PyThreadState_SetAsyncExc(c_ulong(self.ident or 0), py_object(SystemExit))
            self._finished.wait(_POLL_SECONDS)

    def run(self) -> None:
        try:
            self._is_working = True
            if self._is_wanted:
                self._result = _with_frames(_FRAMES, self._job)
        except BaseException as error:
            self._error = error
        finally:
            self._is_working = False
            self._finished.set()
