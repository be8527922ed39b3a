"""Chooses which arrays between a GPU's operators are stored by columns.

A fold down the columns of its input gives a thread to each. Their stores coalesce only if what they
make is laid out as the input is. No other operator gains, as a map can transpose in tiles.
"""

from __future__ import annotations

from wyn.egraph import ir
from wyn.egraph.access import walks_columns
from wyn.egraph.fusion.regularity import outermost
from wyn.egraph.ir import Block, Node
from wyn.egraph.walk import nested
from wyn.schedule.nests.nest import Nest


def orient(body: Block) -> None:
    """Sets `by_columns`, on arrays that are only ever read an element at a time."""
    sweeps = [s for s in outermost(body) if isinstance(s, ir.Sweep)]
    folds = [s for s in sweeps if s.fold and s.stored and walks_columns(s, s.body.params)]
    arrays = {x for s in folds for x in s.stored if x.shape == s.shape and x.type.bits >= 32}
    for statement in nested(body.statements) if arrays else ():
        arrays.difference_update(statement.args[isinstance(statement, ir.Read) :])
        arrays.difference_update(x for block in statement.blocks for x in block.results)
    for array in arrays.difference(body.results):
        array.by_columns = all(_gains(sweep, array) for sweep in sweeps)


def _gains(reader: ir.Sweep, array: Node) -> bool:
    """Unless its threads would go along the array's rows, and not fold them."""
    nest = Nest.of(reader)
    reads = (s for s in nested(reader.body.statements) if isinstance(s, ir.Read))
    along = any(read.array is array and read.indices[-1] is nest.indices[-1] for read in reads)
    return not along or bool(nest.fold and len(nest.shape) > 1)
