"""`reduce_by_index` in chunks, each with bins of its own, which are then added up in order.

There are only as many chunks as keep that sum a small part of the work. A lone chunk writes
straight into the result.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Final

from wyn.artifact import plan
from wyn.artifact.expression import apply, ceiling_quotient, round_up, times
from wyn.egraph import ir
from wyn.egraph.ir import Node, Nodes
from wyn.schedule.cpu.chunks import Chunks
from wyn.schedule.cpu.thread import CpuThread
from wyn.schedule.kernel import Kernel
from wyn.schedule.launch import Launch, Launcher
from wyn.schedule.places import Place

_MOST_CHUNKS: Final = 64
_VALUES_PER_BIN: Final = 16
"""What a chunk must have, to repay clearing its bins and adding them up."""
_APART: Final = 16
"""Each chunk's bins start at a multiple of this, so that no two share a cache line."""
_BINS_AT_ONCE: Final = 1024


def launch_histogram(launcher: Launcher, scatter: ir.Scatter) -> None:
    assert scatter.fold
    estate, fold, count = launcher.estate, scatter.fold, scatter.arrays[0].shape[0]
    bins, length = (estate.host.bounds.upper(size) for size in (count, scatter.shape[0]))
    if bins is None or length is None:
        bins = length = 0
    stride = launcher.variable("bins", round_up(apply("max", bins, 1), _APART))
    most = apply("min", apply("div", length, times(stride, _VALUES_PER_BIN)), _MOST_CHUNKS)
    chunks = Chunks(launcher, scatter, scatter.shape, most)
    if chunks.count == 1:
        chunks.run(
            "histogram", lambda _, t, __, start, end: t.scatter(scatter, start, end, t.apply_writes)
        )
        return
    is_shared = apply("lt", 1, chunks.count)
    buffers = [estate.scratch("bins", unit.type, None) for unit in fold.neutral]
    for buffer, unit in zip(buffers, fold.neutral, strict=True):
        size = times(is_shared, chunks.count, stride, unit.type.bytes)
        launcher.steps.append(plan.Alloc(buffer.name, size))

    def own_bins(kernel: Kernel, chunk: Node) -> list[Place]:
        start = kernel.builder.op("mul", chunk, kernel.count(stride))
        places = [kernel.at(b, x.type, 0, 1) for b, x in zip(buffers, fold.neutral, strict=True)]
        return [replace(place, offset=start) for place in places]

    def gather(kernel: Kernel, thread: CpuThread, chunk: Node, start: Node, end: Node) -> None:
        builder, own = kernel.builder, own_bins(kernel, chunk)

        def clear(index: Node) -> None:
            for place, unit in zip(own, thread.nodes(fold.neutral), strict=True):
                place.store((index,), unit)

        def add(writes: list[ir.Write]) -> Nodes:
            at = writes[0].indices[:1]
            old, new = tuple([place.load(at) for place in own]), tuple([w.value for w in writes])
            for place, value in zip(own, thread.combine(fold, old, new), strict=True):
                place.store(at, value)
            return ()

        def write(_: ir.Scatter, writes: list[ir.Write]) -> None:
            builder.branch(shares, lambda: add(writes), lambda: directly(writes))

        def directly(writes: list[ir.Write]) -> Nodes:
            thread.apply_writes(scatter, writes)
            return ()

        shares = builder.op("lt", builder.i32(1), kernel.count(chunks.count))
        builder.when(shares, lambda: builder.each(thread.node(count), clear))
        thread.scatter(scatter, start, end, write)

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
            pairs = zip(cells, own, strict=True)
            writes = [ir.Write(array, at + inside, p.load(at)) for (array, inside), p in pairs]
            fits = [
                builder.within(index, size)
                for array, inside in cells
                for index, size in zip(
                    inside, thread.nodes(scatter.arrays[array].shape[1:]), strict=True
                )
            ]
            builder.when(builder.all(*fits), lambda: thread.apply_writes(scatter, writes))

        builder.each(
            kernel.count(chunks.count), lambda chunk: builder.each(span, partial(add, chunk))
        )

    chunks.run("histogram", gather)
    grid = times(is_shared, ceiling_quotient(bins, _BINS_AT_ONCE))
    launcher.run(Launch("merge", [scatter], (grid, 1, 1)), merge)
