"""Room for the stages to recurse as deeply as programs nest."""

from __future__ import annotations

import functools
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import ParamSpec, TypeVar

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
        outcome: Future[_R] = Future()
        job = functools.partial(function, *args, **kwargs)
        usual = threading.stack_size(_STACK_BYTES)
        try:
            threading.Thread(target=_run, args=(job, outcome), daemon=True).start()
        finally:
            threading.stack_size(usual)
        return outcome.result()

    return wrapper


def _run(job: Callable[[], _R], outcome: Future[_R]) -> None:
    _local.is_deep = True
    with _turn:
        usual = sys.getrecursionlimit()
        sys.setrecursionlimit(max(usual, _FRAMES))
        try:
            outcome.set_result(job())
        except RecursionError:
            message = "the program nests too deeply to be compiled"
            advice = "name some of its inner parts with `def`"
            outcome.set_exception(
                CompileError([Diagnostic("too-deep", message, None, help=advice)])
            )
        except BaseException as error:
            outcome.set_exception(error)
        finally:
            if sys.getrecursionlimit() == _FRAMES:
                sys.setrecursionlimit(usual)
