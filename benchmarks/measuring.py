"""Checks a contender's result against a reference in doubles, and then times it."""

from __future__ import annotations

import time
from dataclasses import dataclass
from statistics import median
from typing import Any

import numpy as np
from cases import Case
from contenders import Prepared, listed, moved

_WARM_UP_SECONDS = 0.5
_TIMED_SECONDS = 0.2
_MOST_CALLS = 200


@dataclass(frozen=True)
class Times:
    """Medians, in seconds."""

    device: float
    wall: float


def reference(xp: Any, case: Case, args: tuple[Any, ...]) -> list[Any]:
    """`xp` is NumPy or CuPy."""
    doubles = moved(args, lambda x: xp.asarray(x, float if x.dtype.kind == "f" else x.dtype))
    return listed(case.code(xp, *doubles), xp.asarray)


def is_right(xp: Any, case: Case, results: list[Any], expected: list[Any]) -> bool:
    def matches(got: Any, wanted: Any) -> bool:
        if got.shape != wanted.shape:
            return False
        if wanted.dtype.kind == "f":
            agrees = abs(got - wanted) <= case.tolerance * abs(wanted).max()
        else:
            agrees = got == wanted
        return bool((~agrees).mean() <= case.outliers)

    return all(matches(xp.asarray(x), y) for x, y in zip(results, expected, strict=True))


def measure(prepared: Prepared) -> Times:
    def seconds() -> float:
        start = time.perf_counter()
        prepared.call()
        return time.perf_counter() - start

    warm_up = [seconds()]
    while sum(warm_up) < _WARM_UP_SECONDS:
        warm_up.append(seconds())
    calls = int(np.clip(_TIMED_SECONDS / min(warm_up), 1, _MOST_CALLS))
    wall = median(seconds() for _ in range(calls))
    return Times(prepared.device_time(calls), wall)
