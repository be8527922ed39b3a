"""Runs maps and scatters over one index space as one kernel, as when a loop records its states.

    xs = map(f, xs);  history with [k] = xs

A thread loads all that it needs for an element before it stores any of the maps' results.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import permutations

from wyn.egraph import ir
from wyn.egraph.access import Accesses, Stride, reads_in
from wyn.egraph.fusion.regularity import operators_in
from wyn.egraph.ir import Node, Nodes
from wyn.egraph.walk import arrays_used, is_ordered, is_small
from wyn.schedule.buffer_map import BufferMap
from wyn.schedule.gpu.rows import Holder
from wyn.schedule.gpu.threads import extents, one_each
from wyn.schedule.gpu.vec4s import each_run, suits_vec4s, use_vec4s
from wyn.schedule.kernel import Kernel
from wyn.schedule.launch import Launcher
from wyn.schedule.places import Place, Vec4Stores

Member = ir.Sweep | ir.Scatter


def find_recording(buffer_map: BufferMap, statements: Sequence[ir.Statement]) -> list[Member]:
    """The longest run that starts them. Fusion has already merged the maps that have no scatter."""
    members: list[Member] = []
    if buffer_map.entry.interface.dispatch:
        return members
    for statement in statements:
        if not (isinstance(statement, ir.Sweep | ir.Scatter) and _is_plain(buffer_map, statement)):
            break
        longer = [*members, statement]
        buffers = {buffer_map.holder(x) for s in longer for x in (*arrays_used(s), *s.results)}
        if (
            statement.shape != longer[0].shape
            or len(buffers) > buffer_map.profile.max_storage_buffers - 2
            or not all(_keeps_apart(buffer_map, *pair) for pair in permutations(longer, 2))
        ):
            break
        members = longer
    return members if len(members) > 1 and any(isinstance(s, ir.Scatter) for s in members) else []


def _is_plain(buffer_map: BufferMap, operator: Member) -> bool:
    """Whether it would get a thread for every four elements anyway."""
    if operator.fold or not operator.shape or is_ordered(operator):
        return False
    if any(not is_small(inner.shape) for inner in operators_in(operator.body)):
        return False  # A nest has mappings of its own.
    accesses, last = Accesses(operator.body), operator.body.params[-1]
    strides = {accesses.stride(read, last) for read in reads_in(operator.body.statements)}
    return suits_vec4s(buffer_map, operator) and Stride.AFFINE not in strides


def _keeps_apart(buffer_map: BufferMap, writer: Member, other: Member) -> bool:
    """Whether `other` reads what `writer` writes only at the index where that happens."""
    written = {buffer_map.holder(array) for array in writer.results}
    touched = [x for x in (*arrays_used(other), *other.results) if buffer_map.holder(x) in written]
    reads = [read for read in reads_in(other.body.statements) if read.array in touched]
    return not touched or (
        isinstance(writer, ir.Sweep)
        and not any(buffer_map.holder(array) in written for array in other.results)
        and all((x.array.shape, x.indices) == (writer.shape, other.body.params) for x in reads)
    )


def launch_recording(launcher: Launcher, members: list[Member]) -> None:
    def code(kernel: Kernel) -> None:
        for member in members:
            use_vec4s(kernel, member)
        thread = kernel.thread = Holder(kernel, kernel.buffer_map.live)
        kernel.shares_loads = True

        def visit(elements: list[Nodes]) -> None:
            pending: list[tuple[Place, Nodes, Node]] = []
            for at in elements:
                held = thread.held = dict[Node, Node]()
                for member in members:
                    if isinstance(member, ir.Scatter):
                        thread.write(member, at, thread.apply_writes)
                        continue
                    values = thread.inline(member.body, at)
                    held.update(zip(member.results, values, strict=True))
                pending += [(thread.place(array), at, value) for array, value in held.items()]
            stores = Vec4Stores(kernel.builder)
            for store in pending:
                stores.add(*store)
            stores.flush()

        each_run(kernel, extents(kernel, members[0].shape), True, visit)

    launch = one_each(launcher, members[0], 4)
    launch.operator, launch.statements = "map and scatter", members
    launcher.run(launch, code)
