"""Checks what each stage in the graph promises, beyond scopes and types."""

from __future__ import annotations

from collections.abc import Callable
from typing import Final

from wyn.egraph import ir
from wyn.egraph.fusion.producers import producers_in
from wyn.egraph.fusion.regularity import operators_in
from wyn.egraph.invariants import has_invariant_operator
from wyn.egraph.liveness import Liveness
from wyn.egraph.verify import require
from wyn.egraph.walk import arrays_used, functions_called, nested
from wyn.options import Options


def verify(stage: str, program: ir.Program, options: Options) -> None:
    for entry in program.entries:
        _PROMISES[stage](entry, options)


def _first_order(entry: ir.Entry, options: Options) -> None:
    for function in functions_called(entry.body.statements):
        require(function.body.depth == 1, "a function is closed")
        gives_arrays = any(x.shape for x in function.body.results)
        require(function.is_plan or not gives_arrays, "only a sub-plan returns arrays")
    sizes = [size for parameter in entry.body.params for size in parameter.shape]
    require(all(x.value is not None or x in entry.body.params for x in sizes), "sizes are passed")


def _graph(entry: ir.Entry, options: Options) -> None:
    for statement in nested(entry.body.statements):
        if isinstance(statement, ir.If):
            require(statement.condition.value is None, "a known branch is folded")
        elif isinstance(statement, ir.Check):
            require(not statement.condition.value, "a check that is known to hold is dropped")
    is_hoisted = not options.optimize or not has_invariant_operator(entry.body)
    require(is_hoisted, "an invariant operator is outside the operators around it")


def _fused(entry: ir.Entry, options: Options) -> None:
    if options.optimize:
        live, parallel = Liveness(entry.body, whole_sweeps=True), not options.single_stage
        maps = producers_in(entry.body, live, entry.interface, optimize=True, parallel=parallel)
        updates = [s for s in nested(entry.body.statements) if isinstance(s, ir.Scatter)]
        updated = {array for update in updates for array in update.arrays}
        plain = [x for x in maps if not any(operators_in(x.body))]
        is_needed = all(not updated.isdisjoint(arrays_used(x)) for x in plain)
        require(is_needed, "a plain map is stored only if it reads an array that is updated")


_PROMISES: Final[dict[str, Callable[[ir.Entry, Options], None]]] = {
    "FirstOrder": _first_order,
    "Graph": _graph,
    "Fused": _fused,
}
