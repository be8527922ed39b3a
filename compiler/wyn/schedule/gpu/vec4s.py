"""When a thread takes four neighbouring elements, so that memory moves in vectors of four."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.fusion.regularity import is_uniform, operators_in
from wyn.egraph.ir import Node, Nodes
from wyn.egraph.walk import arrays_used, is_lending, nested, size_and_cost, types_in
from wyn.prims.scalars import F64
from wyn.schedule.buffer_map import BufferMap
from wyn.schedule.gpu.streams import StreamingThread
from wyn.schedule.gpu.threads import Sharing, across_grid
from wyn.schedule.kernel import Kernel
from wyn.schedule.places import fills_vec4s

_MOST_CODE = 160
_MOST_WORK = 400
_BAND = 8
"""So many words fill a sector of the cache, and leave a subgroup four runs to store in each row."""


def suits_vec4s(buffer_map: BufferMap, operator: ir.Operator) -> bool:
    """Whether memory, rather than arithmetic, is likely to bound it."""
    inside = list(nested(s for block in operator.blocks for s in block.statements))
    if any(isinstance(s, ir.Loop) or any(r.shape for r in s.results) for s in inside):
        return False
    is_uneven = (not is_uniform(x.shape, operator.body) for x in operators_in(operator.body))
    if any(map(is_lending, inside)) or any(is_uneven):
        return False
    if buffer_map.profile.emulates(F64) and F64 in types_in(operator.blocks):
        return False  # Each operation is hundreds of instructions, which a driver inlines.
    measures = [size_and_cost(block) for block in operator.blocks]
    return (
        buffer_map.shared.options.optimize
        and not any(value.shape for block in operator.blocks for value in block.results)
        and sum(size for size, _ in measures) <= _MOST_CODE
        and sum(cost for _, cost in measures) <= _MOST_WORK
    )


def use_vec4s(kernel: Kernel, operator: ir.Operator) -> None:
    """Allows vec4s, except in a buffer that threads would both read by vec4s and write apart."""
    buffer_map = kernel.buffer_map
    kernel.vec4s = buffer_map.shared.options.optimize
    kernel.thread = StreamingThread(kernel, buffer_map.live)
    written = {buffer_map.holder(array) for array in operator.results if array in buffer_map.fields}
    if isinstance(operator, ir.Scatter):
        written.update(map(buffer_map.holder, operator.arrays))
    for array in arrays_used(operator):
        buffer = buffer_map.holder(array)
        if buffer and (array.mutable or buffer in written):
            kernel.contended.add(buffer)


def if_aligned(builder: Builder, sizes: Sequence[Node], code: Callable[[int], object]) -> None:
    """Builds `code` for runs of four if the sizes allow it, and otherwise for runs of one."""

    def for_runs(length: int) -> Nodes:
        code(length)
        return ()

    aligned = builder.all(*[fills_vec4s(builder, size) for size in sizes])
    builder.branch(aligned, partial(for_runs, 4), partial(for_runs, 1))


def _in_bands(builder: Builder, first: Node, length: int, shape: Nodes, axis: int) -> Nodes:
    """Like `unravel`, in an order that cuts an axis into bands, and crosses each with every run."""
    *others, width = shape
    height = others.pop(axis)
    *outer, own = builder.unravel(first, (*others, builder.op("mul", height, width)))
    most = builder.op("min", height, _BAND)
    band, own = builder.unravel(own, (height, builder.op("mul", most, width)))
    top = builder.op("mul", band, most)
    own_height = builder.op("min", builder.op("sub", height, top), most)
    run, row = builder.unravel(builder.op("div", own, length), (width, own_height))
    outer.insert(axis, builder.op("add", top, row))
    return (*outer, builder.op("mul", run, length))


def each_run(
    kernel: Kernel,
    shape: Nodes,
    by_vec4s: bool,
    visit: Callable[[list[Nodes]], object],
    *,
    share: Sharing = across_grid,
    crossing: int | None = None,
) -> None:
    """Shares out an index space in runs of four neighbours, or of one. Neighbouring threads spread
    along the last axis, and also along `crossing`."""
    builder, total = kernel.builder, kernel.builder.product(shape)

    def run_from(first: Node, length: int) -> None:
        if crossing is None:
            *outer, last = builder.unravel(first, shape)
        else:
            *outer, last = _in_bands(builder, first, length, shape, crossing)
        visit([(*outer, builder.op("add", last, lane)) for lane in range(length)])

    def in_runs(length: int) -> None:
        count = builder.op("shr", total, length.bit_length() - 1)
        share(kernel, count, lambda n: run_from(builder.op("mul", n, length), length))

    if not by_vec4s:
        in_runs(1)
    elif len(shape) > 1:
        if_aligned(builder, shape[-1:], in_runs)
    else:
        in_runs(4)
        whole, rest = builder.op("and", total, -4), builder.op("and", total, 3)
        across_grid(kernel, rest, lambda n: run_from(builder.op("add", whole, n), 1))
