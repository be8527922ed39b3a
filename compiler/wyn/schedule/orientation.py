"""Chooses which arrays between operators are stored by columns.

A fold down the columns of its input gives each a GPU's thread, or a CPU's lane. Their stores are
neighbours only if what they make is laid out as the input is. No other operator gains, as a map can
transpose in tiles.
"""

from __future__ import annotations

from collections.abc import Iterator

from wyn.egraph import ir
from wyn.egraph.access import walks_columns
from wyn.egraph.fusion.regularity import outermost
from wyn.egraph.ir import Block, Node
from wyn.egraph.walk import nested
from wyn.schedule.nests.nest import Nest


def orient(body: Block, *, on_cpu: bool) -> None:
    """Sets `by_columns`, on arrays that are only ever read an element at a time."""
    sweeps = [s for s in outermost(body) if isinstance(s, ir.Sweep)]
    arrays = {x for s in sweeps for x in _made_by_columns(s, on_cpu) if x.type.bits >= 32}
    for statement in nested(body.statements) if arrays else ():
        arrays.difference_update(statement.args[isinstance(statement, ir.Read) :])
        arrays.difference_update(x for block in statement.blocks for x in block.results)
    for array in arrays.difference(body.results):
        array.by_columns = on_cpu or all(_gains(sweep, array) for sweep in sweeps)


def _made_by_columns(sweep: ir.Sweep, on_cpu: bool) -> Iterator[Node]:
    for value, array in zip(sweep.yielded, sweep.stored, strict=True):
        axes, fold = sweep.body.params, sweep.fold
        if on_cpu:  # There the fold is inside a map over its columns.
            inner = value.source
            if not (isinstance(inner, ir.Sweep) and value.block is sweep.body):
                continue
            axes, fold = axes + inner.body.params, inner.fold
        if fold and len(axes) == len(array.shape) and walks_columns(sweep, axes):
            yield array


def _gains(reader: ir.Sweep, array: Node) -> bool:
    """Unless its threads would go along the array's rows, and not fold them."""
    nest = Nest.of(reader)
    reads = (s for s in nested(reader.body.statements) if isinstance(s, ir.Read))
    along = any(read.array is array and read.indices[-1] is nest.indices[-1] for read in reads)
    return not along or bool(nest.fold and len(nest.shape) > 1)
