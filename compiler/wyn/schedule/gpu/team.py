"""Folds across the threads of a workgroup, through workgroup memory. Operands keep their order.

Every thread of the workgroup must make each of these calls.
"""

from __future__ import annotations

from collections.abc import Callable

from wyn.artifact.profile import Profile
from wyn.egraph import ir
from wyn.egraph.ir import Node, Nodes
from wyn.prims import machine
from wyn.prims.machine import Memory
from wyn.schedule.gpu.threads import WORKGROUP
from wyn.schedule.kernel import Kernel


def workgroup_size(profile: Profile, fold: ir.Fold) -> int:
    """The largest power of two whose elements fit in workgroup memory."""
    each = sum(node.type.bytes for node in fold.neutral)
    most = min(WORKGROUP, profile.max_workgroup_size, profile.max_workgroup_bytes // each)
    return 1 << max(most, 1).bit_length() - 1


class Team:
    """Neighbouring threads, `2 ** levels` of them: the whole workgroup unless that is given."""

    def __init__(self, kernel: Kernel, fold: ir.Fold, levels: Node | None = None) -> None:
        self._builder = builder = kernel.builder
        self._thread, self._fold = kernel.thread, fold
        size = kernel.arrangement.workgroup_size
        self._levels = levels or builder.i32(size.bit_length() - 1)
        self._cells = [Memory("cells", "workgroup", node.type, size) for node in fold.neutral]
        self._own = kernel.builtin("local_invocation_id")
        self.size = builder.op("shl", builder.i32(1), self._levels)
        self.lane = builder.op("and", self._own, builder.op("sub", self.size, 1))
        self.neutral = kernel.thread.nodes(fold.neutral)

    def combine(self, left: Nodes, right: Nodes) -> Nodes:
        if self.neutral in (left, right):
            return right if left == self.neutral else left
        return self._thread.combine(self._fold, left, right)

    def reduce(self, values: Nodes) -> Nodes:
        """The fold of the team's values, in every one of its threads."""
        builder, own = self._builder, self._own

        def level(distance: Node) -> None:
            leads = builder.op(
                "eq",
                builder.op("and", own, builder.op("sub", builder.op("mul", distance, 2), 1)),
                0,
            )
            other = builder.op("add", own, distance)
            builder.when(leads, lambda: self._put(self.combine(self._get(own), self._get(other))))
            self._barrier()

        self._share(values)
        builder.each(self._levels, lambda n: level(builder.op("shl", builder.i32(1), n)))
        return self._get(builder.op("sub", own, self.lane))

    def scan(self, values: Nodes) -> tuple[Nodes, Nodes]:
        """The fold of the values of the threads before this one, and of all."""
        builder = self._builder

        def level(prefix: Nodes, number: Node) -> Nodes:
            distance = builder.op("shl", builder.i32(1), number)
            prefix = self._from(distance, lambda earlier: self.combine(earlier, prefix), prefix)
            self._share(prefix)
            return prefix

        self._share(values)
        builder.loop(values, self._levels, level)
        last = builder.op("or", self._own, builder.op("sub", self.size, 1))
        return self._from(builder.i32(1), lambda earlier: earlier, self.neutral), self._get(last)

    def _from(self, distance: Node, use: Callable[[Nodes], Nodes], otherwise: Nodes) -> Nodes:
        """Uses the cell that is so far back, if that is still in the team."""
        builder = self._builder
        return builder.branch(
            builder.op("le", distance, self.lane),
            lambda: use(self._get(builder.op("sub", self._own, distance))),
            lambda: otherwise,
        )

    def _share(self, values: Nodes) -> None:
        self._barrier()
        self._put(values)
        self._barrier()

    def _put(self, values: Nodes) -> None:
        for cell, value in zip(self._cells, values, strict=True):
            self._builder.operate(machine.Store(cell), (self._own, value))

    def _get(self, index: Node) -> Nodes:
        operate = self._builder.operate
        return tuple([operate(machine.Load(c), (index,), [c.element])[0] for c in self._cells])

    def _barrier(self) -> None:
        self._builder.operate(machine.Barrier(), ())
