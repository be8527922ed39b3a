"""Run an entry: once, or over its grid of invocations."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Final

from wyn.check.interface import Builtin, Handle, Interface, Parameter
from wyn.core import ir
from wyn.core.depth import deep
from wyn.core.interpreter.evaluator import Evaluator, OnNote, run_error
from wyn.core.interpreter.quads import Pixel
from wyn.core.interpreter.values import Fault, Value

WORKGROUP_SIZE: Final = 64


def supplied_parameters(interface: Interface) -> list[Parameter]:
    """Those that the caller gives: all but the builtins of a compute entry."""
    return [
        parameter
        for parameter in interface.parameters
        if interface.stage != "compute" or not isinstance(parameter.binding, Builtin)
    ]


@deep
def interpret(
    entry: ir.Entry, args: Sequence[Value], checks: bool, on_note: OnNote | None = None
) -> Value:
    """The entry's result, given its `supplied_parameters`. Buffers and images change in place."""
    interface = entry.interface
    pixel = Pixel(entry, args) if interface.stage == "fragment" else None
    call = Evaluator(checks, pixel, entry.library, on_note).function(entry.function).call
    try:
        if interface.stage == "compute" and interface.per_invocation:
            first, *_ = [call(*invocation) for invocation in _invocations(interface, args)]
            return first
        return call(*args)
    except Fault as fault:
        raise run_error(str(fault), interface.span) from None


def _invocations(interface: Interface, args: Sequence[Value]) -> Iterator[list[Value]]:
    names = [parameter.name for parameter in supplied_parameters(interface)]
    given = dict(zip(names, args, strict=True))
    groups = interface.dispatch or _covering_grid(interface, given)
    for z, y, x, lane in product(*map(range, reversed(groups)), range(WORKGROUP_SIZE)):
        builtins = {
            "global_invocation_id": (x * WORKGROUP_SIZE + lane, y, z),
            "local_invocation_id": (lane, 0, 0),
            "workgroup_id": (x, y, z),
            "num_workgroups": groups,
        }
        yield [
            builtins[p.binding.name] if isinstance(p.binding, Builtin) else given[p.name]
            for p in interface.parameters
        ]


def _covering_grid(interface: Interface, given: dict[str, Value]) -> tuple[int, int, int]:
    """Enough workgroups for a storage image, a written one if there is any."""
    images = [
        (parameter.binding.image.access == "read", given[parameter.name])
        for parameter in interface.parameters
        if isinstance(parameter.binding, Handle) and parameter.binding.image.kind == "storage_image"
    ]
    if not images:
        return 1, 1, 1
    _, image = min(images, key=lambda candidate: candidate[0])
    return max(math.ceil(image.width / WORKGROUP_SIZE), 1), max(image.height, 1), 1
