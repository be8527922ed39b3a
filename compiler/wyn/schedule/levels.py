"""Which of an entry's outermost statements the plan runs, and which a single thread does."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import field

from wyn.artifact.expression import Expression
from wyn.egraph import ir
from wyn.egraph.fusion.regularity import lone_fold
from wyn.egraph.ir import Node
from wyn.egraph.liveness import suits_atomics
from wyn.egraph.walk import (
    constant_size,
    is_frame_step,
    is_small,
    plan_called,
    size_and_cost,
    storage_of,
    writes,
)
from wyn.support.records import dataclass

_WORTH_A_KERNEL = 512
"""The cost from which even a short operator gets threads."""


@dataclass
class Levels:
    parallel: bool
    """Whether operators get kernels of their own, and buffers are swapped rather than copied."""
    on_cpu: bool
    has_workgroups: bool
    capacity: Callable[[Node], Expression | None]
    """The bound on an array's size that is known when the call starts."""
    _known: dict[ir.Statement, bool] = field(default_factory=dict)

    def is_planned(self, statement: ir.Statement) -> bool:
        if statement not in self._known:
            self._known[statement] = self._decide(statement)
        return self._known[statement]

    def obstacle(self, operator: ir.Operator) -> str | None:
        """Why it cannot have threads, however long it is."""
        is_scatter = isinstance(operator, ir.Scatter)
        fold = None if isinstance(operator, ir.Split) else operator.fold
        if not (self.on_cpu or self.has_workgroups):
            is_scan = isinstance(operator, ir.Sweep) and operator.post
            is_apart = not (is_scan or isinstance(operator, ir.Split) or (is_scatter and fold))
            is_apart = is_apart and not (fold and writes(operator))
            return None if is_apart else "fragments have no way to work together"
        if not self.on_cpu:
            is_locked = is_scatter and fold and not suits_atomics(fold)
            return "its operator cannot be applied atomically" if is_locked else None
        if writes(operator) or (is_scatter and not fold):
            return "its writes may collide, and on a CPU the last one always wins"
        return None

    def _decide(self, statement: ir.Statement) -> bool:
        if isinstance(statement, ir.Operator):
            size = constant_size(statement.shape)
            if self.parallel and isinstance(statement, ir.Sweep) and lone_fold(statement):
                return True
            if not self.parallel or (size is not None and size <= 1):
                return False
            if self.obstacle(statement):
                return False
            if not (self.on_cpu or self.has_workgroups) and any(x.shape for x in statement.results):
                return True  # One fragment cannot store in a loop.
            work = size_and_cost(statement.body)[1] * (size or 1)
            return not is_small(statement.shape) or work >= _WORTH_A_KERNEL
        if not isinstance(statement, ir.If | ir.Loop):
            return is_frame_step(statement) or bool(plan_called(statement))
        if isinstance(statement, ir.Loop) and statement.is_serial:
            return False
        inside = [inner for block in statement.blocks for inner in block.statements]
        fresh = [
            x for s in (statement, *inside) for x in s.results if x.shape and storage_of(x) is x
        ]
        return (
            any(map(self.is_planned, inside))
            or any(self.capacity(array) is None for array in fresh)
            or (isinstance(statement, ir.Loop) and statement.reshapes)
            or (self.parallel and not all(is_small(array.shape) for array in _moved(statement)))
        )


def _moved(statement: ir.If | ir.Loop) -> list[Node]:
    """The results that a thread could only make by copying."""
    if isinstance(statement, ir.If):
        return [result for result in statement.results if storage_of(result) is result]
    rounds = zip(statement.state, statement.body.results, strict=True)
    return [before for before, after in rounds if storage_of(after) is not before]
