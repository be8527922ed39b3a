"""Lets the kernels of a module share their variables in workgroup memory.

NVIDIA's driver adds up all those in a module, used or not, and loses the device if the sum is over
its limit. Shared, they are only as large as the largest kernel needs.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Final

from wyn.prims.machine import Memory
from wyn.prims.scalars import Scalar
from wyn.ssa import ir, survey

_SMALL: Final = 256
"""Small arrays are kept apart, so that a kernel with only those needs no large variable."""


def arenas(kernels: Iterable[ir.Kernel]) -> dict[Memory, tuple[Memory, int]]:
    """For each array in workgroup memory: the one that it is a part of, and from where."""
    wholes: dict[tuple[Scalar, bool, bool], Memory] = {}
    parts = {}
    for kernel in kernels:
        ends: Counter[Memory] = Counter()
        for part in survey.resources(kernel.body):
            if isinstance(part, Memory) and part.space == "workgroup":
                length = part.length or 1
                fresh = Memory("shared", "workgroup", part.element, 0, vec4s=part.vec4s)
                whole = wholes.setdefault((part.element, part.vec4s, length <= _SMALL), fresh)
                parts[part] = whole, ends[whole]
                ends[whole] += length
                whole.length = max(whole.length or 0, ends[whole])
    return parts
