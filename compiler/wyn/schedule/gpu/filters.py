"""`filter`: a split with one bucket, for the elements that are kept."""

from __future__ import annotations

from functools import partial
from typing import Final

from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.ir import Node, Nodes
from wyn.prims.machine import Memory
from wyn.prims.scalars import I32, U32
from wyn.schedule.gpu.splits import Run, launch_split
from wyn.schedule.gpu.threads import barrier, workgroup_size
from wyn.schedule.gpu.vec4s import suits_vec4s
from wyn.schedule.launch import Launcher
from wyn.schedule.places import Place, reinterpret

_RUN: Final = 8
_NARROW: Final = 4
"""The most scalars in an element of which a thread takes such a run."""


def launch_filter(launcher: Launcher, split: ir.Split) -> None:
    buffer_map = launcher.buffer_map
    run = _RUN if suits_vec4s(buffer_map, split) and len(split.yielded) <= _NARROW else 1
    widest = max((value.type.bytes for value in split.yielded), default=4)
    size = workgroup_size(buffer_map.profile, run * widest + 4)
    launch_split(launcher, split, (_count, _place), size=size, run=run, buckets=1)


def _count(run: Run) -> None:
    builder = run.builder

    def tile(total: Nodes, start: Node, *_: object) -> Nodes:
        (kept,) = run.load(start, (run.split.key,))
        return (_kept_before(builder, kept, *total)[-1],)

    # Backwards, so that the cache still holds what the last kernel starts with.
    (total,) = run.sums.reduce(run.spans.walk(run.sums.neutral, tile, backwards=True))
    builder.when(run.sums.leads, lambda: run.counts.store(run.cell(builder.i32(0)), total))


def _place(run: Run) -> None:
    builder, add = run.builder, partial(run.builder.op, "add")
    words = max(value.type.bytes for value in run.split.yielded) // 4
    memory = Memory("stage", "workgroup", U32, run.size * run.spans.run * words)

    def tile(position: Nodes, start: Node, *_: object) -> Nodes:
        kept, *columns = run.load(start, run.split.body.results)
        *ranks, own = _kept_before(builder, kept, builder.i32(0))
        (before,), (count,) = run.sums.scan((own,))
        targets = tuple([add(*position, slot) for slot in run.taken])
        for array, column in zip(run.split.stored, columns, strict=True):
            stage = Place.dense(builder, memory, column[0].type)
            barrier(builder)
            for value, rank, keep in zip(column, ranks, kept, strict=True):
                builder.when(keep, partial(stage.store, (add(before, rank),), value))
            barrier(builder)
            run.store(array, tuple([stage.load((slot,)) for slot in run.taken]), targets, count)
        return (add(*position, count),)

    run.spans.walk((run.counts.load(run.cell(builder.i32(0))),), tile)


def _kept_before(builder: Builder, kept: Nodes, first: Node) -> list[Node]:
    """For each element, and then for the end."""
    counts = [first]
    for keep in kept:
        counts.append(builder.op("add", counts[-1], reinterpret(builder, keep, I32)))
    return counts
