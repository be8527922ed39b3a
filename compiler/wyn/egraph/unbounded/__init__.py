"""Arrays that one thread makes, and whose size nothing outside the thread bounds.

A thread's room is set aside before it runs. Under an operator of a compute entry, a dry run finds
the largest size first. Elsewhere the array is never stored, and each read computes its element.

Ensures: those that are left are the state of a loop in an entry that runs once per invocation, and
the scheduler refuses them.
"""

from __future__ import annotations

from wyn.egraph import ir
from wyn.egraph.rewriter import tidy
from wyn.egraph.unbounded.survey import tables, unbounded_arrays


def bound_arrays(body: ir.Block, entry: ir.Entry, *, optimize: bool) -> ir.Block:
    if not entry.interface.per_invocation and tables(body):
        from wyn.egraph.unbounded.dry_runs import with_areas

        body = tidy(body, optimize=optimize)  # Which numbers the sizes in the order of their use.
        body = with_areas(body, tables(body), optimize=optimize)
    found = unbounded_arrays(body, entry.interface)
    if not found:  # As in most programs, which then import no more of this.
        return body
    from wyn.egraph.unbounded.dry_runs import measured
    from wyn.egraph.unbounded.recompute import recomputed

    while found and (bounded := measured(body, found, entry.interface, optimize=optimize)):
        body, found = bounded
    if found:
        body = tidy(recomputed(body, set(found)), optimize=optimize)
    return body
