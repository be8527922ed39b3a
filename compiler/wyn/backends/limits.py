"""The limits of the targets on the shape of a function."""

from __future__ import annotations

from typing import Final

from wyn.diagnostics.diagnostic import Diagnostic, Label
from wyn.errors import CompileError
from wyn.ssa import ir

MAX_VALUES: Final = 1000
"""Arguments, or results, of a function: Wasm's limit, and just under WGSL's for a struct."""

MAX_GPU_PARAMETERS: Final = 255
"""More than this travel in a struct."""

MAX_NESTING: Final = 60
"""Tint refuses 63 levels, and lavapipe silently drops what lies below 79."""


def exceeded(owner: ir.Function | ir.Kernel, problem: str, advice: str) -> CompileError:
    message, label = f"`{owner.name}` {problem}", Label(owner.span) if owner.span else None
    return CompileError([Diagnostic("target-limit", message, label, help=advice)])


def check_signatures(module: ir.Module) -> None:
    for function in module.functions:
        count = max(len(function.params), len(function.body.yields))
        if count > MAX_VALUES:
            raise exceeded(
                function,
                f"takes or returns {count} scalars, and the limit is {MAX_VALUES}",
                "pass the values in an array",
            )
