"""A sweep as the scheduler sees it: an index space, perhaps with a fold along its last axis.

    map(|i| epilogue(i, reduce(|k| f(i, k))))

A map around one long fold can be seen in two ways: over `i`, with a loop inside each element, or
*lifted*, over `i` and `k`, so that threads can share the fold.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from wyn.egraph import ir
from wyn.egraph.fusion.regularity import lone_fold
from wyn.egraph.ir import Nodes
from wyn.egraph.walk import operands, slice_of
from wyn.schedule.thread import Thread
from wyn.support.records import dataclass

_T = TypeVar("_T", bound=Thread)


@dataclass(frozen=True, slots=True, eq=False)
class Nest:
    sweep: ir.Sweep
    inner: ir.Sweep | None = None
    """The fold that is lifted."""
    prologue: Sequence[ir.Statement] = ()
    """What that fold needs from the map around it."""

    @staticmethod
    def of(sweep: ir.Sweep) -> Nest:
        """Lifted, if it can be."""
        if inner := lone_fold(sweep):
            others = [s for s in sweep.body.statements if s is not inner]
            return Nest(sweep, inner, slice_of(others, operands([inner])))
        return Nest(sweep)

    @property
    def innermost(self) -> ir.Sweep:
        return self.inner or self.sweep

    @property
    def fold(self) -> ir.Fold | None:
        return self.innermost.fold

    @property
    def shape(self) -> Nodes:
        return self.sweep.shape + (self.inner.shape if self.inner else ())

    @property
    def indices(self) -> Nodes:
        return self.sweep.body.params + (self.inner.body.params if self.inner else ())

    def open(self, thread: _T, outer: Nodes) -> tuple[_T, Nodes]:
        """A thread that runs `innermost` along one row, and what its indices there start with."""
        if not self.inner:
            return thread, outer
        row = thread.scope(self.sweep.body.depth)
        row.bind(self.sweep.body.params, outer)
        row.statements(list(self.prologue))
        return row, ()

    def deliver(self, thread: Thread, outer: Nodes, totals: Nodes) -> None:
        """Runs the epilogue of one row, and stores its results."""
        if self.inner:
            thread.knowing({self.inner: totals}).element(self.sweep, outer)
        else:
            thread.deliver(self.sweep, outer, totals)
