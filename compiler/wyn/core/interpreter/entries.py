"""Run an entry: once, over its grid of invocations, or beside its neighbouring pixels."""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Final

from wyn.check.interface import Builtin, Handle, Interface, Parameter
from wyn.core import ir
from wyn.core.depth import deep
from wyn.core.interpreter.evaluator import Evaluator, OnNote, run_error
from wyn.core.interpreter.images import Image
from wyn.core.interpreter.values import Fault, Value, snapshot
from wyn.prims.scalars import F32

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
    is_fragment = interface.stage == "fragment"
    derivative = _Fragment(entry, args).derivative if is_fragment else lambda _node, _value: 0.0
    call = Evaluator(checks, derivative, entry.library, on_note).function(entry.function).call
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


class _Fragment:
    """One pixel. A derivative is the difference from the other pixel of its pair along an axis.

    The neighbour has another position and the same varyings. It is shaded only when needed, and
    what it passes to each derivative is matched up with this pixel's, in order.
    """

    def __init__(self, entry: ir.Entry, args: Sequence[Value]) -> None:
        self._entry: Final = entry
        self._args: Final = args
        self._neighbours: Final[dict[int, tuple[int, dict[ir.Intrinsic, deque[float]]]]] = {}

    def derivative(self, node: ir.Intrinsic, value: float) -> float:
        axis = 0 if node.op is ir.Op.DFDX else 1
        if axis not in self._neighbours:
            self._neighbours[axis] = self._shade_neighbour(axis)
        direction, operands = self._neighbours[axis]
        return F32.fit(direction * (operands[node].popleft() - value)) if operands[node] else 0.0

    def _shade_neighbour(self, axis: int) -> tuple[int, dict[ir.Intrinsic, deque[float]]]:
        args, direction = [_private(arg) for arg in self._args], 1
        for i, parameter in enumerate(self._entry.interface.parameters):
            if parameter.binding == Builtin("position"):
                position = list(args[i])
                direction = 1 if position[axis] % 2 < 1 else -1
                position[axis] += direction
                args[i] = tuple(position)
        operands: dict[ir.Intrinsic, deque[float]] = defaultdict(deque)

        def record(node: ir.Intrinsic, value: float) -> float:
            operands[node].append(value)
            return 0.0

        Evaluator(False, record, self._entry.library).function(self._entry.function).call(*args)
        return direction, operands


def _private(arg: Value) -> Value:
    """A copy that takes a neighbour's writes, which must not be seen."""
    return replace(arg, texels=arg.texels.copy()) if isinstance(arg, Image) else snapshot(arg)
