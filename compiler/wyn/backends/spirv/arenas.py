"""Lets the kernels of a module share their variables in workgroup memory.

NVIDIA's driver adds up all those in a module, used or not, and loses the device if the sum is over
its limit. Shared, they are only as large as the largest kernel needs.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Final, TypeAlias

from wyn.prims.machine import Memory
from wyn.prims.scalars import Scalar
from wyn.ssa import ir, survey

_SMALL: Final = 256
"""Small arrays are kept apart, so that a kernel with only those needs no large variable."""


_Kind: TypeAlias = tuple[Scalar, bool, bool]


def arenas(kernels: Iterable[ir.Kernel], limit: int) -> dict[Memory, tuple[Memory, int]]:
    """For each array in workgroup memory: the one that it is a part of, and from where. A kernel
    has all of each that it uses, so it shares none if some kernel would then pass the limit."""
    wholes: dict[_Kind, Memory] = {}
    longest: Counter[_Kind] = Counter()
    sharers: list[Counter[_Kind]] = []
    parts = {}
    for kernel in kernels:
        ends: Counter[_Kind] = Counter()
        starts = {}
        for part in survey.resources(kernel.body):
            if isinstance(part, Memory) and part.space == "workgroup":
                kind = part.element, part.vec4s, (part.length or 1) <= _SMALL
                starts[part] = kind, ends[kind]
                ends[kind] += part.length or 1
        grown = longest | ends
        if all(sum(grown[x] * x[0].bytes for x in own) <= limit for own in (*sharers, ends)):
            longest = grown
            sharers.append(ends)
            for part, (kind, start) in starts.items():
                fresh = Memory("shared", "workgroup", part.element, 0, vec4s=part.vec4s)
                parts[part] = wholes.setdefault(kind, fresh), start
    for kind, whole in wholes.items():
        whole.length = longest[kind]
    return parts
