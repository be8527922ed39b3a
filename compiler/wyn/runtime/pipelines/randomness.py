"""Refuses draws from the global random generators while tracing, as a replay would repeat them.

Other threads may draw meanwhile, so comparing the generators' states would not do.
"""

from __future__ import annotations

import random
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any, Final

import numpy as np

from wyn.runtime.entry_point import TRACER
from wyn.runtime.pipelines.handles import violation

_MESSAGE: Final = (
    "a pipeline cannot draw from the global random generator of `{}`, as every call would get "
    "the same numbers: pass them, or a seed, as an argument"
)
_PYTHONS: Final = random.random.__self__  # type: ignore[attr-defined]

_swapping = threading.Lock()
_tracers = 0


@contextmanager
def no_global_draws() -> Iterator[None]:
    """Inside it, `TRACER` says which threads are refused."""
    _count_tracers(1)
    previous: Any = sys.getprofile()
    sys.setprofile(_watch_call)
    try:
        yield
    finally:
        sys.setprofile(previous if callable(previous) else None)
        if hasattr(previous, "enable"):  # A profiler written in C.
            previous.enable()
        _count_tracers(-1)


def _watch_call(frame: object, event: str, function: Any) -> None:
    is_its_method = event == "c_call" and getattr(function, "__self__", None) is _PYTHONS
    if is_its_method and function.__name__ in ("random", "getrandbits"):
        raise violation(_MESSAGE.format("random"))


class _Gate:
    """Stands in for the lock that NumPy's global generator takes for every draw."""

    def __init__(self, lock: Any) -> None:
        self._lock = lock

    def __enter__(self) -> None:
        if TRACER.get():
            raise violation(_MESSAGE.format("numpy.random"))
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()


def _count_tracers(change: int) -> None:
    """The global `RandomState` takes its lock from whatever it is given as a bit generator."""
    global _tracers
    numpys: Any = np.random.mtrand
    with _swapping:
        _tracers += change
        generator, state = numpys.get_bit_generator(), numpys.get_state(legacy=False)
        lock = _Gate(generator.lock) if _tracers else generator.lock
        numpys.set_bit_generator(SimpleNamespace(capsule=generator.capsule, lock=lock))
        numpys._rand._bit_generator = generator
        if state["has_gauss"]:  # A spare normal deviate, which was just dropped.
            numpys.set_state(state)
