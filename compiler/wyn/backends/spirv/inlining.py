"""Finds the functions that a driver should leave as calls.

Drivers inline everything unless told otherwise. With emulated `f64`, where each addition is a call,
NVIDIA's then takes a quarter of a minute over a kernel of a few lines.
"""

from __future__ import annotations

from collections import Counter
from typing import Final

from wyn.ssa import ir, survey

_LARGE_KERNEL: Final = 16_000
_LARGE_FUNCTION: Final = 64
"""In instructions, with all calls inlined. Beside so many, the call itself costs little."""


def kept_as_calls(module: ir.Module) -> set[ir.Function]:
    """Only in a module that would otherwise have a very large compute kernel."""
    sizes, calls = dict[ir.Function, int](), Counter[ir.Function]()

    def size(body: ir.Block) -> int:
        inside = list(survey.instructions(body))
        callees = [each.function for each in inside if isinstance(each, ir.Call)]
        calls.update(callees)
        return len(inside) + sum(sizes[callee] for callee in callees)

    if not module.functions:
        return set()
    for function in module.functions:
        sizes[function] = size(function.body)
    kernels = [size(kernel.body) for kernel in module.kernels if kernel.stage == "compute"]
    if max(kernels, default=0) < _LARGE_KERNEL:
        return set()
    return {x for x in module.functions if sizes[x] >= _LARGE_FUNCTION and calls[x] > 1}
