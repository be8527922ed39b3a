"""What is measured: each piece of work as Wyn, NumPy and the peers' users would write it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Case:
    name: str
    entry: str
    """In `primitives.wyn`."""
    arguments: Callable[[np.random.Generator, int], tuple[Any, ...]]
    compute: Callable[..., Any]
    """Takes an array library and the arguments. With NumPy in doubles it is the reference."""
    bytes_per_element: int
    """The least traffic: each input read once, and each output written once."""
    target: float
    """Our time over the fastest peer's, at most."""
    in_torch: Callable[..., Any] | None = None
    """Where PyTorch has a better way than the common spelling."""


def _uniform(rng: np.random.Generator, size: int) -> Any:
    return rng.random(size, np.float32)


CASES = (
    Case(
        "saxpy",
        "saxpy",
        lambda rng, size: (2.5, _uniform(rng, size), _uniform(rng, size)),
        lambda xp, a, xs, ys: a * xs + ys,
        bytes_per_element=12,
        target=1.1,
        in_torch=lambda torch, a, xs, ys: torch.add(ys, xs, alpha=a),
    ),
    Case(
        "sum",
        "sum",
        lambda rng, size: (_uniform(rng, size),),
        lambda xp, xs: xp.sum(xs),
        bytes_per_element=4,
        target=1.1,
    ),
    Case(
        "scan",
        "scan_sum",
        lambda rng, size: (_uniform(rng, size),),
        lambda xp, xs: xp.cumsum(xs, 0),
        bytes_per_element=8,
        target=1.25,
    ),
)
