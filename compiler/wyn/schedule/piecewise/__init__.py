"""A second version of an entry, which takes arrays too large for a binding a piece at a time."""

from __future__ import annotations

from wyn.egraph import ir
from wyn.egraph.rewriter import settled
from wyn.egraph.walk import is_ordered, must_report, nested
from wyn.schedule.piecewise.rewriting import in_pieces
from wyn.schedule.piecewise.survey import Survey


def with_piecewise_entries(program: ir.Program, *, optimize: bool) -> ir.Program:
    """They follow the program's own."""
    added = []
    for entry in filter(_is_pure, program.entries):
        tidied = ir.Entry(entry.interface, entry.sizes, settled(entry.body, optimize=optimize))
        if (survey := Survey(tidied)).domains or survey.passes:
            added.append(in_pieces(tidied, survey, optimize=optimize))
    return ir.Program(program.entries + added, program.resources)


def _is_pure(entry: ir.Entry) -> bool:
    """Whether it can be run again and again, on plain values."""
    interface, statements = entry.interface, entry.body.statements
    is_bound = any(parameter.binding for parameter in interface.parameters)
    has_effects = any(map(is_ordered, statements)) or any(map(must_report, nested(statements)))
    return not (interface.per_invocation or interface.dispatch or is_bound or has_effects)
