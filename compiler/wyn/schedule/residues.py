"""Kahan summation for a histogram that one thread makes in an array of its own.

A spare array holds what the additions to each bin round away. That joins the bin's next term.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from wyn.egraph import ir
from wyn.egraph.ir import Node, Nodes
from wyn.egraph.kahan import BLOCK, rounded_away
from wyn.egraph.walk import is_ordered, is_traced
from wyn.prims.scalars import F32
from wyn.schedule.places import Place
from wyn.schedule.sums import BINS_PER_TERM, summed

if TYPE_CHECKING:
    from wyn.schedule.thread import Apply, Thread


def add_compensated(
    thread: Thread,
    scatter: ir.Scatter,
    writes: list[ir.Write],
    lost: dict[int, tuple[Place, Nodes]],
    is_known: Node | None = None,
) -> None:
    """`lost` has the cell for each write that is a sum. It holds nothing yet unless `is_known`."""
    builder, terms = thread.builder, list(writes)

    def total(number: int) -> Node:
        return thread.place(scatter.arrays[writes[number].array]).load(writes[number].indices)

    old = {number: total(number) for number in lost}
    for number, (place, at) in lost.items():
        carried = builder.op("add", writes[number].value, place.load(at, is_known))
        terms[number] = replace(writes[number], value=carried)
    thread.apply_writes(scatter, terms)
    for number, (place, at) in lost.items():
        place.store(at, rounded_away(builder, old[number], terms[number].value, total(number)))


def compensating(thread: Thread, scatter: ir.Scatter, spare: dict[Node, Place]) -> Apply:
    """Clears the spare arrays, and gives what then makes the writes."""
    assert scatter.fold
    builder, op = thread.builder, thread.builder.op
    pairs = enumerate(zip(scatter.targets, summed(scatter.fold), strict=True))
    places = {n: spare[scatter.results[target]] for n, (target, is_sum) in pairs if is_sum}
    shape, nothing = thread.nodes(scatter.shape), builder.constant(F32, 0)
    terms, bins = builder.product(shape), thread.node(scatter.arrays[0].shape[0])
    is_long = op("lt", builder.i32(BLOCK), terms)

    def cells(writes: list[ir.Write]) -> dict[int, tuple[Place, Nodes]]:
        return {number: (place, writes[number].indices) for number, place in places.items()}

    def clear_cells(_: ir.Scatter, writes: list[ir.Write]) -> None:
        for place, at in cells(writes).values():
            place.store(at, nothing)

    def clear_used() -> Nodes:
        thread.each(shape, lambda at: thread.write(scatter, at, clear_cells))
        return ()

    def clear_all() -> Nodes:
        for place in spare.values():
            thread.each(place.shape, partial(place.store, value=nothing))
        return ()

    def apply(_: ir.Scatter, writes: list[ir.Write]) -> None:
        builder.when(is_long, lambda: add_compensated(thread, scatter, writes, cells(writes)))
        builder.when(op("not", is_long), lambda: thread.apply_writes(scatter, writes))

    may_repeat = not (is_ordered(scatter) or is_traced(scatter))
    is_sparse = op("lt", terms, op("div", bins, BINS_PER_TERM)) if may_repeat else builder.false
    builder.when(is_long, lambda: builder.branch(is_sparse, clear_used, clear_all))
    return apply
