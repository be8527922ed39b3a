"""How the threads of a grid share out an index space."""

from __future__ import annotations

from collections.abc import Callable

from wyn.artifact.expression import Expression, ceiling_quotient
from wyn.diagnostics.diagnostic import Diagnostic, Label
from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.ir import Node, Nodes
from wyn.egraph.walk import constant_size, nested, size_and_cost
from wyn.errors import CompileError
from wyn.prims.scalars import U32
from wyn.schedule.kernel import Kernel
from wyn.schedule.launch import Launch, Launcher

WORKGROUP = 256
DECLARED_WORKGROUP = 64
"""The size that `#[dispatch]` counts in."""
_QUAD_SIZE = 160
_QUAD_COST = 400
"""The most code and work in a body that a thread still runs for four neighbouring elements."""


def bound(launcher: Launcher, shape: Nodes) -> Expression:
    capacity = launcher.estate.host.bounds.capacity(shape)
    assert capacity is not None, "the planner bounds every index space before it is launched"
    return capacity


def suits_quads(sweep: ir.Sweep) -> bool:
    """Whether memory, rather than arithmetic, is likely to bound it."""
    inside = list(nested(s for block in sweep.blocks for s in block.statements))
    if any(isinstance(s, ir.Loop) or any(r.shape for r in s.results) for s in inside):
        return False
    measures = [size_and_cost(block) for block in sweep.blocks]
    return (
        not any(value.shape for value in sweep.yielded)
        and sum(size for size, _ in measures) <= _QUAD_SIZE
        and sum(cost for _, cost in measures) <= _QUAD_COST
    )


def one_each(launcher: Launcher, operator: ir.Sweep | ir.Scatter, elements: int = 1) -> Launch:
    """A grid with a thread for every so many elements, as far as the limits go."""
    interface, total = launcher.estate.entry.interface, bound(launcher, operator.shape)
    if interface.dispatch:
        x, y, z = interface.dispatch
        needed = constant_size(operator.shape) or 0
        if (threads := x * y * z * DECLARED_WORKGROUP) < needed:
            message = f"`#[dispatch]` gives {threads} invocations for {needed} elements"
            advice = f"a workgroup has {DECLARED_WORKGROUP}: give more, or drop the attribute"
            label = Label(operator.span or interface.span)
            raise CompileError([Diagnostic("dispatch-too-small", message, label, help=advice)])
        return Launch(operator.kind, [operator], (x, y, z), DECLARED_WORKGROUP, total)
    size = min(WORKGROUP, launcher.estate.profile.max_workgroup_size)
    groups = launcher.groups(ceiling_quotient(total, size * elements), size, operator)
    return Launch(operator.kind, [operator], (groups, 1, 1), size, total)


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


def across_grid(kernel: Kernel, end: Node, visit: Callable[[Node], object]) -> None:
    """Each index below `end` is visited by one thread, and neighbours by neighbouring threads."""
    declared = kernel.estate.entry.interface.dispatch
    groups = [kernel.builtin("num_workgroups", axis) for axis in range(3 if declared else 1)]
    threads = kernel.builder.op(
        "mul", kernel.builder.product(groups), kernel.arrangement.workgroup_size
    )
    stride(kernel.builder, kernel.thread_number(), threads, end, visit)


def extents(kernel: Kernel, shape: Nodes) -> Nodes:
    return (kernel.extent(shape[0]), *kernel.thread.nodes(shape[1:]))


def spans(builder: Builder, count: Node, size: int | Node) -> Node:
    """How many spans of a size cover a count, without overflow."""
    size = builder.i32(size) if isinstance(size, int) else size
    whole = builder.quotient(count, size)
    exact = builder.op("eq", builder.op("mul", whole, size), count)
    return builder.select(exact, whole, builder.op("add", whole, 1))
