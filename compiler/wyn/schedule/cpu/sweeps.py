"""`map`, `reduce` and `scan` in chunks. A scan first reduces every chunk but the last."""

from __future__ import annotations

from wyn.artifact.expression import plus
from wyn.egraph import ir
from wyn.egraph.ir import Node
from wyn.schedule.cpu.chunks import MOST_CHUNKS, Chunks
from wyn.schedule.cpu.thread import CpuThread
from wyn.schedule.cpu.widths import is_flat, streams_of
from wyn.schedule.kernel import Kernel
from wyn.schedule.launch import Launcher
from wyn.schedule.nests.mapping import Mapping
from wyn.schedule.nests.partials import Partials, Totals


def launch_map(launcher: Launcher, mapping: Mapping) -> None:
    sweep = mapping.nest.sweep
    shape = sweep.shape[: mapping.columns.axes[0] + 1]

    def code(kernel: Kernel, thread: CpuThread, _: Node, start: Node, end: Node) -> None:
        builder, (*outer, length) = kernel.builder, thread.nodes(shape)
        if is_flat(sweep):
            thread.map_flat(sweep, start, end)
            return
        if not outer:
            thread.map_row(sweep, (), start, end)
            return
        first, last = (builder.quotient(x, length) for x in (start, builder.op("sub", end, 1)))
        rows = builder.op("add", builder.op("sub", last, first), 1)

        def run(before: Node, count: Node) -> None:
            def row(step: Node) -> None:
                origin = builder.op("mul", builder.op("add", number, step), length)
                left, right = (builder.op("sub", x, origin) for x in (start, end))
                edges = builder.op("max", left, 0), builder.op("min", right, length)
                thread.map_row(sweep, (*at[:-1], builder.op("add", at[-1], step)), *edges)

            number = builder.op("add", first, before)
            at = builder.unravel(number, tuple(outer))
            builder.each(count, row)

        rows = builder.select(builder.op("lt", start, end), rows, builder.i32(0))
        builder.runs(tuple(outer), first, rows, run)

    Chunks(launcher, sweep, shape).run("map", code, mapping=mapping)


def launch_fold(launcher: Launcher, sweep: ir.Sweep) -> Totals:
    assert sweep.fold
    streams = streams_of(sweep)
    most = MOST_CHUNKS // streams  # The prefetcher needs each stream to be long.
    chunks = Chunks(launcher, sweep, sweep.shape, most)
    partials = Partials(launcher.buffer_map, sweep.fold, most)
    totals, last = Totals(sweep, partials, chunks.count), plus(chunks.count, -1)

    def reduce(kernel: Kernel, thread: CpuThread, chunk: Node, start: Node, end: Node) -> None:
        partials.store(kernel, chunk, thread.reduce(sweep, (), start, end, streams))

    def scan(kernel: Kernel, thread: CpuThread, chunk: Node, start: Node, end: Node) -> None:
        total = thread.scan(sweep, (), start, end, totals.before(kernel, chunk))
        is_last = kernel.builder.op("eq", chunk, kernel.count(last))
        kernel.builder.when(is_last, lambda: partials.store(kernel, chunk, total))

    if not sweep.post or last != 0:
        chunks.run("reduce", reduce, last if sweep.post else None)
    if sweep.post:
        chunks.run("scan", scan)
    return totals
