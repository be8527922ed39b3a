"""Screen derivatives: the difference from the other pixel of a pair along an axis.

The neighbour has another position and the same varyings. It is shaded up to the same derivative,
and made to enter the branches around it, as compiled code computes a derivative before those.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Final, TypeAlias

from wyn.check.interface import Builtin
from wyn.core import ir
from wyn.core.interpreter.evaluator import Evaluator
from wyn.core.interpreter.images import Image
from wyn.core.interpreter.values import Value, snapshot
from wyn.prims.scalars import F32

_Visit: TypeAlias = tuple[ir.Expr, int]
"""A node, and how many times it has been reached in the present arm."""
_Path: TypeAlias = tuple[tuple[_Visit, int], ...]
"""The branches that are open, each with its arm."""


class _Reached(Exception):
    """Ends a neighbour's run with the operand of the derivative."""


class Pixel:
    def __init__(
        self, entry: ir.Entry, args: Sequence[Value], goal: tuple[_Path, _Visit] | None = None
    ) -> None:
        """A neighbour has a `goal`."""
        self._entry, self._args, self._goal = entry, args, goal
        self._path: _Path = ()
        self._visits: Counter[ir.Expr] = Counter()
        path = goal[0] if goal else ()
        self._forced: Final = {(path[:n], visit): arm for n, (visit, arm) in enumerate(path)}

    def _visit(self, node: ir.Expr) -> _Visit:
        self._visits[node] += 1
        return node, self._visits[node]

    def branch(self, node: ir.If, arm: int, run: Callable[[int], Value]) -> Value:
        visit, outside = self._visit(node), (self._path, self._visits)
        arm = self._forced.get((self._path, visit), arm)
        self._path, self._visits = (*self._path, (visit, arm)), Counter()
        result = run(arm)
        self._path, self._visits = outside
        return result

    def derivative(self, node: ir.Intrinsic, value: float) -> float:
        here = self._path, self._visit(node)
        if here == self._goal:
            raise _Reached(value)
        if self._goal:
            return 0.0
        direction, args = self._neighbour(0 if node.op is ir.Op.DFDX else 1)
        evaluator = Evaluator(False, Pixel(self._entry, args, here), self._entry.library)
        try:
            evaluator.function(self._entry.function).call(*args)
        except _Reached as reached:
            return F32.fit(direction * (reached.args[0] - value))
        return 0.0

    def _neighbour(self, axis: int) -> tuple[int, list[Value]]:
        args, direction = [_private(arg) for arg in self._args], 1
        for i, parameter in enumerate(self._entry.interface.parameters):
            if parameter.binding == Builtin("position"):
                position = list(args[i])
                direction = 1 if position[axis] % 2 < 1 else -1
                position[axis] += direction
                args[i] = tuple(position)
        return direction, args


def _private(arg: Value) -> Value:
    """A copy that takes a neighbour's writes, which must not be seen."""
    return replace(arg, texels=arg.texels.copy()) if isinstance(arg, Image) else snapshot(arg)
