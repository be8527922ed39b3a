"""Finds nests over the same rows that can run as one kernel, with each row in registers.

    peaks = reduce(|i, j| x[i][j]);  totals, ws = reduce(|i, j| exp(x[i][j] - peaks[i]));  map(...)

Such chains are what distribution makes of a `map` over rows. If the rows turn out short enough,
each is loaded once, and what only the chain uses is never stored.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from typing import Final

from wyn.egraph import ir
from wyn.egraph.access import reads_in
from wyn.egraph.ir import Block, Node
from wyn.egraph.walk import arrays_used, is_ordered, may_go_wrong, nested, size_and_cost
from wyn.schedule.buffer_map import BufferMap
from wyn.schedule.gpu.vec4s import suits_vec4s
from wyn.schedule.nests.nest import Nest
from wyn.support.records import dataclass

_MOST_ARRAYS: Final = 6
_MOST_CODE: Final = 200


@dataclass(frozen=True)
class RowChain:
    nests: list[Nest]
    escaping: set[Node]
    """The results that something after the chain uses."""

    @property
    def sweeps(self) -> list[ir.Sweep]:
        return [nest.sweep for nest in self.nests]


def find_chain(
    buffer_map: BufferMap, block: Block, statements: Sequence[ir.Statement]
) -> RowChain | None:
    """The longest that starts `statements`, which are the rest of the block."""
    nests: list[Nest] = []
    for statement in statements:
        if not isinstance(statement, ir.Sweep):
            break
        if not _continues(buffer_map, nests, nest := Nest.of(statement)):
            break
        nests.append(nest)
    if len(nests) < 2:
        return None
    later = {a for s in islice(statements, len(nests), None) for a in arrays_used(s)}
    results = {result for nest in nests for result in nest.sweep.results}
    chain = RowChain(nests, results & {*later, *block.results})
    return chain if _may_interleave(buffer_map, chain) else None


def _continues(buffer_map: BufferMap, nests: list[Nest], nest: Nest) -> bool:
    members, fold, sweep = [*nests, nest], nest.fold, nest.sweep
    if len(nest.shape) < 2 or nest.shape != members[0].shape or not members[0].fold:
        return False
    if sweep.post or (fold and (not fold.commutes or fold.operator.statements)):
        return False
    if buffer_map.host.expression(nest.shape[-1]) is None or is_ordered(sweep):
        return False
    sweeps = [member.sweep for member in members]
    wide = {a for s in sweeps for a in (*arrays_used(s), *s.stored) if a.shape == nest.shape}
    return (
        suits_vec4s(buffer_map, nest.innermost)
        and len(wide) <= _MOST_ARRAYS
        and sum(size_and_cost(each.body)[0] for each in sweeps) <= _MOST_CODE
        and all(
            read.indices == nest.indices[: len(read.indices)]
            for read in reads_in(sweep.body.statements)
            if read.array.source in sweeps
        )
    )


def _may_interleave(buffer_map: BufferMap, chain: RowChain) -> bool:
    """Whether one row may be finished while another has yet to start, given the shared allocations.

    Spare threads repeat an element that is another's. They may thus find it overwritten, which must
    not fail a check.
    """
    allocations, sweeps = buffer_map.allocations.of, chain.sweeps
    written = {allocations[array] for array in chain.escaping if array in allocations}
    is_touchy = any(map(may_go_wrong, nested(sweeps)))
    return all(
        not is_touchy
        and (read.array.shape, read.indices) == (nest.shape, nest.indices)
        and all(
            (a.shape, a.by_columns) == (nest.shape, read.array.by_columns)
            for a in chain.escaping
            if allocations.get(a) is allocations[read.array]
        )
        for nest in chain.nests
        for read in reads_in(nest.sweep.body.statements)
        if read.array.source not in sweeps and allocations.get(read.array) in written
    )
