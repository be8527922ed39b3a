"""Folds across the threads of a workgroup. Operands keep their order.

Every thread of the workgroup must make each of these calls.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial, reduce

from wyn.artifact.expression import Expression, apply, plus
from wyn.artifact.profile import WIDEST_SUBGROUP
from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.ir import Node, Nodes
from wyn.prims import machine
from wyn.prims.machine import Memory
from wyn.prims.scalars import BOOL, U32, Scalar
from wyn.schedule.gpu.threads import barrier
from wyn.schedule.kernel import Kernel
from wyn.schedule.launch import Launcher
from wyn.schedule.places import reinterpret
from wyn.support.records import dataclass

_LEAST_SUBGROUP = 4
_NARROW = 256
"""A workgroup up to this size has so few subgroups that each thread can fold all their totals."""


@dataclass(frozen=True, slots=True)
class Monoid:
    neutral: Nodes
    operator: Callable[[Nodes, Nodes], Sequence[Node]]

    @staticmethod
    def of(kernel: Kernel, fold: ir.Fold) -> Monoid:
        return Monoid(kernel.thread.nodes(fold.neutral), partial(kernel.thread.combine, fold))

    @staticmethod
    def sums(builder: Builder, width: int = 1) -> Monoid:
        add = partial(builder.op, "add")
        return Monoid((builder.i32(0),) * width, lambda left, right: [*map(add, left, right)])


def levels_for(launcher: Launcher, threads: Expression, size: int) -> Expression:
    """Of the largest thread group that has at most so many threads, and fits a workgroup of that
    size."""
    threads = launcher.variable("threads", threads)
    enough = [apply("le", 1 << level, threads) for level in range(1, size.bit_length())]
    return launcher.variable("levels", reduce(plus, enough) if enough else 0)


def _word(scalar: Scalar) -> Scalar:
    """Through wgpu, NVIDIA's driver gives wrong values from `bool`s in workgroup memory."""
    return U32 if scalar is BOOL else scalar


def thread_group_of(kernel: Kernel, monoid: Monoid, levels: Node | None = None) -> ThreadGroup:
    """Of `2 ** levels` threads: the whole workgroup unless that is given."""
    shuffles = _has_subgroups(kernel) and all(x.type.bits <= 32 for x in monoid.neutral)
    return (_Shuffling if shuffles else _Portable)(kernel, monoid, levels)


def thread_in_group(kernel: Kernel) -> Node:
    """Numbers the threads so that each subgroup is a run, which no target promises of their ids."""
    if not _has_subgroups(kernel):
        return kernel.builtin("local_invocation_id")
    builder = kernel.builder
    first = builder.op("shl", kernel.builtin("subgroup_id"), _subgroup_levels(kernel))
    own = builder.op("add", first, kernel.builtin("subgroup_invocation_id"))
    own = builder.select(_are_full(kernel), own, kernel.builtin("local_invocation_id"))
    return builder.op("and", own, kernel.arrangement.workgroup_size - 1)


def _has_subgroups(kernel: Kernel) -> bool:
    size = kernel.arrangement.workgroup_size
    return kernel.buffer_map.profile.subgroups and size % WIDEST_SUBGROUP == 0


def _are_full(kernel: Kernel) -> Node:
    """Whether every lane of every subgroup runs. Vulkan is told to see to it; WGSL cannot be."""
    builder = kernel.builder
    if kernel.buffer_map.profile.target == "spirv":
        return builder.true
    lanes = builder.op("mul", kernel.builtin("num_subgroups"), kernel.builtin("subgroup_size"))
    return builder.op("eq", lanes, kernel.arrangement.workgroup_size)


def _subgroup_levels(kernel: Kernel) -> Node:
    """Not from `subgroup_size`, which on some drivers counts lanes that never run."""
    builder, size = kernel.builder, kernel.arrangement.workgroup_size
    above = builder.op("popc", builder.op("sub", kernel.builtin("num_subgroups"), 1))
    return builder.op("sub", builder.i32(size.bit_length() - 1), above)


def each_thread_group(
    kernel: Kernel, thread_group: ThreadGroup, count: Node, visit: Callable[[Node, Node], None]
) -> None:
    """Visits each number below `count`, with whether it exists. The last thread groups get numbers
    that do not, as they must still reach their workgroup's barriers."""
    builder = kernel.builder
    thread_groups = builder.op(
        "shr", builder.i32(kernel.arrangement.workgroup_size), thread_group.levels
    )
    own = builder.op("shr", thread_in_group(kernel), thread_group.levels)
    group, groups = kernel.builtin("workgroup_id"), kernel.builtin("num_workgroups")
    left = builder.op("max", builder.op("sub", builder.spans(count, thread_groups), group), 0)

    def turn(number: Node) -> None:
        batch = builder.op("add", group, builder.op("mul", number, groups))
        index = builder.op("add", builder.op("mul", batch, thread_groups), own)
        visit(index, builder.op("lt", index, count))

    builder.each(builder.spans(left, groups), turn)


class ThreadGroup(ABC):
    """Neighbouring threads, as `thread_in_group` numbers them."""

    def __init__(
        self, kernel: Kernel, monoid: Monoid, levels: Node | None, sharing: int = 1
    ) -> None:
        """So many threads share a cell of workgroup memory."""
        self._builder = builder = kernel.builder
        cells = kernel.arrangement.workgroup_size // sharing
        self.levels = levels or builder.i32(kernel.arrangement.workgroup_size.bit_length() - 1)
        self._cells = [Memory("cells", "workgroup", _word(x.type), cells) for x in monoid.neutral]
        self._own, self._operator = thread_in_group(kernel), monoid.operator
        self.size = self._power(self.levels)
        self.lane = builder.op("and", self._own, builder.op("sub", self.size, 1))
        self.leads = builder.op("eq", self.lane, 0)
        self.neutral = monoid.neutral

    def combine(self, left: Nodes, right: Nodes) -> Nodes:
        if self.neutral in (left, right):
            return right if left == self.neutral else left
        return tuple(self._operator(left, right))

    @abstractmethod
    def reduce(self, values: Nodes) -> Nodes:
        """The fold of the thread group's values, in every one of its threads."""

    @abstractmethod
    def scan(self, values: Nodes) -> tuple[Nodes, Nodes]:
        """The fold of the values of the threads before this one, and of all."""

    def _power(self, exponent: Node) -> Node:
        return self._builder.op("shl", self._builder.i32(1), exponent)

    def _put(self, index: Node, values: Nodes) -> None:
        for cell, value in zip(self._cells, values, strict=True):
            word = reinterpret(self._builder, value, cell.element)
            self._builder.operate(machine.Store(cell), (index, word))

    def _get(self, index: Node) -> Nodes:
        builder = self._builder
        words = [builder.operate(machine.Load(c), (index,), [c.element])[0] for c in self._cells]
        return tuple(map(partial(reinterpret, builder), words, [x.type for x in self.neutral]))


class _Portable(ThreadGroup):
    """Works through workgroup memory, with barriers at every level."""

    def reduce(self, values: Nodes) -> Nodes:
        builder, own = self._builder, self._own

        def level(number: Node) -> None:
            distance = self._power(number)
            within_pair = builder.op("sub", builder.op("mul", distance, 2), 1)
            other = builder.op("add", own, distance)
            builder.when(
                builder.op("eq", builder.op("and", own, within_pair), 0),
                lambda: self._put(own, self.combine(self._get(own), self._get(other))),
            )
            barrier(self._builder)

        self._share(values)
        builder.each(self.levels, level)
        return self._get(builder.op("sub", own, self.lane))

    def scan(self, values: Nodes) -> tuple[Nodes, Nodes]:
        builder = self._builder

        def level(prefix: Nodes, number: Node) -> Nodes:
            extended = partial(self.combine, right=prefix)
            longer = self._from(self._power(number), extended, prefix)
            self._share(longer)
            return longer

        self._share(values)
        builder.loop(values, self.levels, level)
        last = builder.op("or", self._own, builder.op("sub", self.size, 1))
        return self._from(builder.i32(1), lambda earlier: earlier, self.neutral), self._get(last)

    def _from(self, distance: Node, use: Callable[[Nodes], Nodes], otherwise: Nodes) -> Nodes:
        """Uses the cell that is so far back, if that is still in the thread group."""
        builder = self._builder
        return builder.branch(
            builder.op("le", distance, self.lane),
            lambda: use(self._get(builder.op("sub", self._own, distance))),
            lambda: otherwise,
        )

    def _share(self, values: Nodes) -> None:
        barrier(self._builder)
        self._put(self._own, values)
        barrier(self._builder)


class _Shuffling(_Portable):
    """Folds each part of the thread group that lies in one subgroup by shuffles, and then joins the
    parts through workgroup memory. Unless the subgroups are full, it does without them."""

    def __init__(self, kernel: Kernel, monoid: Monoid, levels: Node | None) -> None:
        builder, self._full = kernel.builder, _are_full(kernel)
        super().__init__(kernel, monoid, levels, _LEAST_SUBGROUP if self._full.value else 1)
        self._is_wide = kernel.arrangement.workgroup_size > _NARROW
        self._inner = builder.op("min", self.levels, _subgroup_levels(kernel))
        self._last = builder.op("sub", self._power(self._inner), 1)
        self._seat = kernel.builtin("subgroup_invocation_id")
        self._place = builder.op("and", self._seat, self._last)
        """In the part."""

    def reduce(self, values: Nodes) -> Nodes:
        portably = partial(super().reduce, values)
        return self._builder.branch(self._full, partial(self._reduce, values), portably)

    def scan(self, values: Nodes) -> tuple[Nodes, Nodes]:
        def flat(scan: Callable[[Nodes], tuple[Nodes, Nodes]]) -> Callable[[], Nodes]:
            return lambda: sum(scan(values), ())

        both = self._builder.branch(self._full, flat(self._scan), flat(super().scan))
        return both[: len(values)], both[len(values) :]

    def _reduce(self, values: Nodes) -> Nodes:
        builder, op, part = self._builder, self._builder.op, self._crossed(values, self._inner)
        if not self._is_wide:
            return self._joined(part)[1]

        def join() -> Nodes:
            """Each subgroup folds all the parts, of which a lane takes a run."""
            above = op("sub", self.levels, self._inner)
            levels = op("min", above, self._inner)
            run = self._power(op("sub", above, levels))
            own = op("mul", op("and", self._place, op("sub", self._power(levels), 1)), run)
            first = op("add", self._exchange(part), own)

            def add(total: Nodes, number: Node) -> Nodes:
                return self.combine(total, self._get(op("add", first, number)))

            return self._crossed(builder.loop(self.neutral, run, add), levels)

        return builder.branch(op("lt", self._inner, self.levels), join, lambda: part)

    def _crossed(self, values: Nodes, levels: Node) -> Nodes:
        """The fold of each run of `2 ** levels` lanes, in all of them."""
        builder = self._builder

        def level(own: Nodes, number: Node) -> Nodes:
            distance = self._power(number)
            other = self._shuffled(own, builder.op("xor", self._seat, distance))
            bit = builder.op("and", self._seat, distance)
            is_first = partial(builder.select, builder.op("eq", bit, 0))
            return self.combine(tuple(map(is_first, own, other)), tuple(map(is_first, other, own)))

        return builder.loop(values, levels, level)

    def _scan(self, values: Nodes) -> tuple[Nodes, Nodes]:
        builder = self._builder

        def back(
            prefix: Nodes, distance: Node, use: Callable[[Nodes], Nodes], other: Nodes
        ) -> Nodes:
            seat = builder.op("max", builder.op("sub", self._seat, distance), 0)
            earlier = self._shuffled(prefix, seat)
            exists = builder.op("le", distance, self._place)
            return builder.branch(exists, lambda: use(earlier), lambda: other)

        def level(prefix: Nodes, number: Node) -> Nodes:
            return back(prefix, self._power(number), partial(self.combine, right=prefix), prefix)

        prefix = builder.loop(values, self._inner, level)
        earlier = back(prefix, builder.i32(1), lambda found: found, self.neutral)
        before, total = self._joined(
            self._shuffled(prefix, builder.op("or", self._seat, self._last))
        )
        return self.combine(before, earlier), total

    def _joined(self, part: Nodes) -> tuple[Nodes, Nodes]:
        """From the fold of this thread's part: that of the parts before it, and of all."""
        builder, width = self._builder, len(part)
        own = builder.op("shr", self.lane, self._inner)

        def add(first: Node, both: Nodes, number: Node) -> Nodes:
            before, total = both[:width], both[width:]
            if_own = partial(builder.select, builder.op("eq", number, own))
            longer = self.combine(total, self._get(builder.op("add", first, number)))
            return (*map(if_own, total, before), *longer)

        def exchange() -> Nodes:
            count = builder.op("shr", self.size, self._inner)
            return builder.loop(self.neutral * 2, count, partial(add, self._exchange(part)))

        is_cut = builder.op("lt", self._inner, self.levels)
        both = builder.branch(is_cut, exchange, lambda: self.neutral + part)
        return both[:width], both[width:]

    def _exchange(self, part: Nodes) -> Node:
        """Puts each part's fold in a cell, and gives the first cell of this thread group."""
        builder = self._builder
        own, cell = (builder.op("shr", number, self._inner) for number in (self.lane, self._own))
        barrier(self._builder)
        builder.when(builder.op("eq", self._place, 0), lambda: self._put(cell, part))
        barrier(self._builder)
        return builder.op("sub", cell, own)

    def _shuffled(self, values: Nodes, seat: Node) -> Nodes:
        builder, source = self._builder, self._builder.convert(seat, U32)

        def fetch(value: Node) -> Node:
            word = reinterpret(builder, value, _word(value.type))
            (found,) = builder.operate(machine.Shuffle(), (word, source), [word.type])
            return reinterpret(builder, found, value.type)

        return tuple(map(fetch, values))
