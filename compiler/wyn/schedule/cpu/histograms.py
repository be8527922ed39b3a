"""`reduce_by_index` in chunks, each with bins of its own, which are then added up in order.

There are only as many chunks as keep that sum a small part of the work. A lone chunk writes
straight into the result, unless it has many terms of an `f32` sum, which bins hold in `f64`.
If the bins are too many for that, `residues.py` keeps the sum accurate.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Final

from wyn.artifact import plan
from wyn.artifact.expression import all_of, apply, ceiling_quotient, round_up, times
from wyn.egraph import ir
from wyn.egraph.ir import Node, Nodes
from wyn.egraph.kahan import BLOCK
from wyn.prims.scalars import F64
from wyn.schedule.cpu.chunks import Chunks
from wyn.schedule.cpu.residues import Residues
from wyn.schedule.cpu.thread import CpuThread
from wyn.schedule.kernel import Kernel
from wyn.schedule.launch import Launch, Launcher
from wyn.schedule.places import Place
from wyn.schedule.sums import BINS_PER_TERM, summed
from wyn.schedule.thread import Apply

_MOST_CHUNKS: Final = 64
_VALUES_PER_BIN: Final = 16
"""What a chunk must have, to repay clearing its bins and adding them up."""
_FEW_CHUNKS: Final = 4
"""The first so many gain the most, and need only have those values between them."""
_APART: Final = 16
"""Each chunk's bins start at a multiple of this, so that no two share a cache line."""
_BINS_AT_ONCE: Final = 1024


def launch_histogram(launcher: Launcher, scatter: ir.Scatter) -> None:
    assert scatter.fold
    buffer_map, fold, count = launcher.buffer_map, scatter.fold, scatter.arrays[0].shape[0]
    bins, length = (buffer_map.host.bounds.upper(size) for size in (count, scatter.shape[0]))
    if bins is None or length is None:
        bins = length = 0
    stride = launcher.variable("bins", round_up(apply("max", bins, 1), _APART))
    small = apply("div", length, times(stride, _VALUES_PER_BIN // _FEW_CHUNKS))
    most = apply("max", apply("min", small, _FEW_CHUNKS), apply("div", small, _FEW_CHUNKS))
    most = apply("min", most, _MOST_CHUNKS)
    chunks = Chunks(launcher, scatter, scatter.shape, most)
    is_shared, sums = apply("lt", 1, chunks.count), summed(fold)
    residues = None
    if any(sums):
        pays = apply("le", apply("div", stride, BINS_PER_TERM), length)
        is_long = apply("and", apply("lt", BLOCK, length), pays)
        is_shared = launcher.variable("shared", apply("or", is_shared, is_long))
        needs_table = all_of(apply("lt", BLOCK, length), apply("eq", pays, 0))
        residues = Residues(launcher, scatter, needs_table) if needs_table != 0 else None

    def run(kernel: Kernel, thread: CpuThread, start: Node, end: Node, write: Apply) -> None:
        if residues:
            residues.scatter(kernel, start, end, write)
        else:
            thread.scatter(scatter, start, end, write)

    if is_shared == 0:
        chunks.run("histogram", lambda k, t, _, start, end: run(k, t, start, end, t.apply_writes))
        return
    types = [unit.type for unit in fold.neutral]
    held = [F64 if is_sum else scalar for is_sum, scalar in zip(sums, types, strict=True)]
    # The scalars of a bin that have one type lie together, so they share a cache line.
    buffers = {scalar: buffer_map.scratch("bins", scalar, None) for scalar in dict.fromkeys(held)}
    for scalar, buffer in buffers.items():
        size = times(is_shared, chunks.count, stride, held.count(scalar) * scalar.bytes)
        launcher.steps.append(plan.Alloc(buffer.name, size))

    def own_bins(kernel: Kernel, chunk: Node) -> list[Place]:
        op, places = kernel.builder.op, []
        start = op("mul", chunk, kernel.count(stride))
        for number, scalar in enumerate(held):
            step = kernel.builder.i32(held.count(scalar))
            offset = op("add", op("mul", start, step), held[:number].count(scalar))
            place = kernel.at(buffers[scalar], scalar, 0, 1)
            places.append(replace(place, offset=offset, strides=(step,)))
        return places

    def gather(kernel: Kernel, thread: CpuThread, chunk: Node, start: Node, end: Node) -> None:
        builder, own = kernel.builder, own_bins(kernel, chunk)

        def clear(index: Node) -> None:
            for place, unit in zip(own, thread.nodes(fold.neutral), strict=True):
                place.store((index,), builder.convert(unit, place.memory.element))

        def add(writes: list[ir.Write]) -> Nodes:
            at = writes[0].indices[:1]
            old, new = [place.load(at) for place in own], tuple([w.value for w in writes])
            totals = thread.combine(fold, tuple(map(builder.convert, old, types)), new)
            for place, is_sum, x, y, total in zip(own, sums, old, new, totals, strict=True):
                place.store(at, builder.op("add", x, builder.convert(y, F64)) if is_sum else total)
            return ()

        def write(_: ir.Scatter, writes: list[ir.Write]) -> None:
            builder.branch(shares, lambda: add(writes), lambda: directly(writes))

        def directly(writes: list[ir.Write]) -> Nodes:
            thread.apply_writes(scatter, writes)
            return ()

        shares = builder.op("lt", builder.i32(0), kernel.count(is_shared))
        builder.when(shares, lambda: builder.each(thread.node(count), clear))
        run(kernel, thread, start, end, write)

    def merge(kernel: Kernel) -> None:
        builder, thread = kernel.builder, kernel.thread
        first = builder.op("mul", kernel.builtin("workgroup_id"), _BINS_AT_ONCE)
        span = builder.op("min", builder.op("sub", thread.node(count), first), _BINS_AT_ONCE)
        # Where in a bin each scalar of the element lies, which is the same for all values.
        cells = [
            (w.array, thread.nodes(w.indices[1:])) for w in scatter.writes(scatter.body.results)
        ]

        def add(chunk: Node, step: Node) -> None:
            at, own = (builder.op("add", first, step),), own_bins(kernel, chunk)
            values = map(builder.convert, [place.load(at) for place in own], types)
            pairs = zip(cells, values, strict=True)
            writes = [ir.Write(array, at + inside, value) for (array, inside), value in pairs]
            fits = [
                builder.within(index, size)
                for array, inside in cells
                for index, size in zip(
                    inside, thread.nodes(scatter.arrays[array].shape[1:]), strict=True
                )
            ]
            builder.when(builder.all(*fits), lambda: thread.merge_bin(scatter, writes))

        builder.each(
            kernel.count(chunks.count), lambda chunk: builder.each(span, partial(add, chunk))
        )

    chunks.run("histogram", gather)
    grid = times(is_shared, ceiling_quotient(bins, _BINS_AT_ONCE))
    launcher.run(Launch("merge", [scatter], (grid, 1, 1)), merge)
