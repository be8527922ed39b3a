"""Finds the functions that a driver should leave as calls.

Drivers inline everything unless told otherwise. With emulated `f64`, where each addition is a call,
NVIDIA's then takes a quarter of a minute over a kernel of a few lines.
"""

from __future__ import annotations

from collections import Counter
from functools import partial
from typing import Final

from wyn.ssa import ir, survey

_LARGE_KERNEL: Final = 16_000
_LARGE_FUNCTION: Final = 64
"""In instructions, with all calls inlined. Beside so many, the call itself costs little."""


def kept_as_calls(module: ir.Module) -> set[ir.Function]:
    """Only in a module that would otherwise have a very large compute kernel."""
    kernels = [kernel.body for kernel in module.kernels if kernel.stage == "compute"]
    size = partial(survey.inlined_size, known={})
    if not module.functions or max(map(size, kernels), default=0) < _LARGE_KERNEL:
        return set()
    bodies = [*kernels, *(function.body for function in module.functions)]
    calls = Counter(callee for body in bodies for callee in survey.callees(body))
    return {x for x in module.functions if size(x.body) >= _LARGE_FUNCTION and calls[x] > 1}
