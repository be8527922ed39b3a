"""How the threads of a grid share out an index space."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import reduce

from wyn.artifact.expression import Expression, ceiling_quotient
from wyn.artifact.plan import Indirect
from wyn.artifact.profile import Profile
from wyn.artifact.target import TARGETS
from wyn.diagnostics.diagnostic import Diagnostic, Label
from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.ir import Node, Nodes
from wyn.egraph.walk import constant_size
from wyn.errors import CompileError
from wyn.prims.machine import Barrier
from wyn.prims.scalars import I32, U32
from wyn.schedule.kernel import Kernel
from wyn.schedule.launch import Launch, Launcher

DECLARED_WORKGROUP = 64
"""The size that `#[dispatch]` counts in."""

Sharing = Callable[[Kernel, Node, Callable[[Node], object]], None]
"""Has the grid's threads visit each index below an end."""


def bytes_of(scalars: Iterable[Node]) -> int:
    return sum(node.type.bytes for node in scalars)


def workgroup_size(
    profile: Profile, bytes_each: int = 0, bytes_besides: int = 0, most: int = 0
) -> int:
    """The largest power of two of threads that can each have so much workgroup memory."""
    most = min(most or profile.tuning.workgroup, profile.max_workgroup_size)
    room = (profile.max_workgroup_bytes - bytes_besides) // bytes_each if bytes_each else most
    return 1 << max(min(most, room), 1).bit_length() - 1


def barrier(builder: Builder) -> None:
    builder.operate(Barrier(), ())


def bound(launcher: Launcher, shape: Nodes) -> Expression:
    capacity = launcher.buffer_map.host.bounds.capacity(shape)
    assert capacity is not None, "the planner bounds every index space before it is launched"
    return capacity


def one_each(launcher: Launcher, operator: ir.Operator, elements: int = 1) -> Launch:
    """A grid with a thread for every so many elements, as far as the limits go."""
    interface, total = launcher.buffer_map.entry.interface, bound(launcher, operator.shape)
    if interface.dispatch:
        x, y, z = interface.dispatch
        needed = constant_size(operator.shape) or 0
        if (threads := x * y * z * DECLARED_WORKGROUP) < needed:
            message = f"`#[dispatch]` gives {threads} invocations for {needed} elements"
            advice = f"a workgroup has {DECLARED_WORKGROUP}: give more, or drop the attribute"
            label = Label(operator.span or interface.span)
            raise CompileError([Diagnostic("dispatch-too-small", message, label, help=advice)])
        return Launch(operator.kind, [operator], (x, y, z), DECLARED_WORKGROUP, total)
    size = workgroup_size(launcher.buffer_map.profile)
    groups = launcher.groups(ceiling_quotient(total, size * elements), size, operator)
    launch = Launch(operator.kind, [operator], (groups, 1, 1), size, total)
    is_exact = all(launcher.buffer_map.host.expression(n) is not None for n in operator.shape)
    # A round after the end of a `while` would find no grid.
    if not is_exact and groups != 1 and not launcher.active:
        launch.indirect = _compute_grid(launcher, operator.shape, size * elements, groups)
    return launch


def _compute_grid(launcher: Launcher, shape: Nodes, per_group: int, most: Expression) -> Indirect:
    """Has the device work out how many workgroups a shape needs, as only it knows the shape."""
    buffer_map = launcher.buffer_map
    slots = [buffer_map.new_slot(I32) for _ in range(3)]

    def code(kernel: Kernel) -> None:
        builder = kernel.builder
        needed = builder.spans(builder.product(kernel.thread.nodes(shape)), per_group)
        groups = builder.op("max", builder.op("min", needed, kernel.count(most, "groups")), 0)
        for slot, value in zip(slots, (groups, builder.i32(1), builder.i32(1)), strict=True):
            kernel.slot(slot, I32).store((), value)

    launcher.run(Launch("grid", []), code)
    return Indirect(buffer_map.scalars.name, slots[0])


def stride(
    builder: Builder, first: Node, step: Node, end: Node, visit: Callable[[Node], object]
) -> None:
    """Visits `first`, `first + step`, ... below `end`."""

    def test(state: Nodes) -> Node:
        # Unsigned, as the last step may pass the largest `i32`.
        return builder.op("lt", builder.convert(state[0], U32), builder.convert(end, U32))

    def body(state: Nodes) -> Nodes:
        state[0].name = "index"
        visit(state[0])
        return (builder.op("add", state[0], step),)

    builder.loop((first,), test, body)


def unrolled(
    kernel: Kernel, initial: Nodes, count: int, step: Callable[[Nodes, Node], Nodes]
) -> Nodes:
    """A loop whose rounds are all written out: by the driver if it can be told, which is sooner."""
    builder = kernel.builder
    if count < 2 or not TARGETS[kernel.buffer_map.profile.target].unrolls:
        return reduce(step, map(builder.i32, range(count)), initial)
    results = builder.loop(initial, builder.i32(count), step)
    loop = builder.block.statements[-1]
    assert isinstance(loop, ir.Loop)
    loop.unrolls = True
    return results


def across_grid(
    kernel: Kernel, end: Node, visit: Callable[[Node], object], backwards: bool = False
) -> None:
    """Each index below `end` is visited by one thread, and neighbours by neighbouring threads."""
    declared = kernel.buffer_map.entry.interface.dispatch
    groups = [kernel.builtin("num_workgroups", axis) for axis in range(3 if declared else 1)]
    builder, size, own = kernel.builder, kernel.arrangement.workgroup_size, kernel.thread_number()
    threads = builder.op("mul", builder.product(groups), size)
    if backwards:
        own = builder.op("xor", builder.op("sub", builder.op("sub", threads, 1), own), size - 1)
    stride(builder, own, threads, end, visit)


def in_stretches(kernel: Kernel, end: Node, visit: Callable[[Node], object]) -> None:
    """As `across_grid`, but the indices of each workgroup lie together."""
    builder, size = kernel.builder, kernel.arrangement.workgroup_size
    op, rounds = builder.op, builder.spans(end, size)
    share = builder.spans(rounds, kernel.builtin("num_workgroups"))
    first = op("mul", kernel.builtin("workgroup_id"), share)

    def one(number: Node) -> None:
        index = op("mul", op("add", first, number), size)
        index = op("add", index, kernel.builtin("local_invocation_id"))
        builder.when(op("lt", index, end), lambda: visit(index))

    builder.each(op("min", op("sub", rounds, first), share), one)


def extents(kernel: Kernel, shape: Nodes) -> Nodes:
    return (kernel.extent(shape[0]), *kernel.thread.nodes(shape[1:]))
