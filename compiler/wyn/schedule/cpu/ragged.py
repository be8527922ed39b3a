"""Finds a thread's folds whose length differs from row to row.

Most such rows are short, so a loop costs mainly its mispredicted end.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import pairwise

from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.ir import Node, Nodes
from wyn.egraph.linear import linear
from wyn.egraph.walk import is_traced, nested, operands, reachable
from wyn.schedule.cpu.widths import is_strip, repays_staging
from wyn.schedule.sums import sums_conditionally


def _is_plain(sweep: ir.Sweep) -> bool:
    fold = sweep.fold
    return bool(fold and not (fold.operator.statements or sums_conditionally(fold)))


def _is_ragged(sweep: ir.Sweep) -> bool:
    return _is_plain(sweep) and sweep.body.depth > 2 and sweep.shape[-1].block.depth > 1


def is_run(sweep: ir.Sweep) -> bool:
    """Whether it folds neighbours that the thread has not just stored: a vector would wait for
    those."""
    body = sweep.body
    reads = [s for s in nested(body.statements) if isinstance(s, ir.Read)]
    steps = [
        (atom, times)
        for read in reads
        for atom, times in linear(read.indices[-1]).terms.items()
        if atom.block.depth >= body.depth
    ]
    are_older = all(read.array.block.depth < body.depth - 1 for read in reads)
    return _is_plain(sweep) and are_older and steps == [(body.params[-1], 1)] * len(reads)


def short_loop(
    builder: Builder, initial: Nodes, count: Node, step: Callable[[Nodes, Node], Nodes]
) -> Nodes:
    """A counted loop without stores, whose first two rounds take no branch on the count. A row of
    one element takes it twice, from the same state."""
    op, zero, two = builder.op, builder.i32(0), builder.i32(2)

    def rounds() -> Nodes:
        if_two = partial(builder.select, op("le", two, count))
        state = tuple(map(if_two, step(initial, zero), initial))
        state = step(state, if_two(builder.i32(1), zero))
        last = builder.loop(state, op("sub", count, 2), lambda now, k: step(now, op("add", k, 2)))
        if isinstance(loop := builder.block.statements[-1], ir.Loop):
            loop.is_brief = True
        return last

    return builder.branch(op("lt", zero, count), rounds, lambda: initial)


def folds_of_scans(statements: list[ir.Statement]) -> dict[ir.Sweep, ir.Sweep]:
    """Each light scan whose prefixes only the next statement needs, to fold them in order."""
    return {
        scan: fold
        for scan, fold in pairwise(statements)
        if isinstance(scan, ir.Sweep) and scan.post and isinstance(fold, ir.Sweep)
        if scan.shape == fold.shape == fold.shape[:1] and not fold.stored
        if _is_ragged(scan) and _is_ragged(fold) and is_strip(scan) and is_strip(fold)
        if not (is_traced(scan) or is_traced(fold))
        if not (repays_staging(scan) or repays_staging(fold)) and _only_folds(scan, fold)
    }


def _only_folds(scan: ir.Sweep, fold: ir.Sweep) -> bool:
    block = scan.results[0].block
    aligned = [
        s
        for s in fold.body.statements
        if isinstance(s, ir.Read) and s.indices == fold.body.params and s.guard.value
    ]
    uses = [*operands(block.statements), *block.results]
    are_read = sum(x in scan.stored for x in uses) == sum(s.array in scan.stored for s in aligned)
    return are_read and {*scan.totals}.isdisjoint(reachable(operands([fold])))
