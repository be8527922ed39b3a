"""The free variables of a core expression, and the functions that it names."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import fields
from graphlib import TopologicalSorter

from wyn.core import ir


def free_variables(function: ir.Lambda) -> tuple[ir.Var, ...]:
    """In order of first use. A binder occurs once, so what is bound anywhere inside is not free."""
    parts = list(_parts(function))
    bound = {var for part in parts for var in _binders(part)}
    return tuple(dict.fromkeys(x for x in parts if isinstance(x, ir.Var) and x not in bound))


def references(root: ir.Function) -> Counter[ir.Function]:
    """How often each of the user's functions is named, in all that the root reaches."""
    counts, pending = Counter[ir.Function](), [root]
    while pending:
        for part in _parts(pending.pop().body):
            if isinstance(part, ir.Global) and not part.function.span.source.is_prelude:
                pending += [part.function] * (part.function not in counts)
                counts[part.function] += 1
    return counts


def expansions(root: ir.Function) -> Counter[ir.Function]:
    """How many copies of each of the user's functions it would hold, were they all inlined."""
    named: dict[ir.Function, list[ir.Function]] = {}
    for function in (root, *references(root)):
        parts = (part for part in _parts(function.body) if isinstance(part, ir.Global))
        named[function] = [x.function for x in parts if not x.function.span.source.is_prelude]
    counts = Counter([root])
    for function in reversed([*TopologicalSorter(named).static_order()]):
        for callee in named[function]:
            counts[callee] += counts[function]
    return counts


def reached(root: ir.Expr) -> Iterator[ir.Expr]:
    """Its parts, and those of all the functions that it reaches."""
    seen, pending = set[ir.Function](), [root]
    while pending:
        for part in _parts(pending.pop()):
            yield part
            if isinstance(part, ir.Global) and part.function not in seen:
                seen.add(part.function)
                pending.append(part.function.body)


def _parts(expr: ir.Expr) -> Iterator[ir.Expr]:
    stack: list[object] = [expr]
    while stack:
        if isinstance(item := stack.pop(), tuple):
            stack += reversed(item)
        elif isinstance(item, ir.Expr):
            yield item
            if not isinstance(item, ir.Var):
                stack += [getattr(item, field.name) for field in reversed(fields(item))]


def _binders(expr: ir.Expr) -> list[ir.Var]:
    match expr:
        case ir.Lambda():
            return list(expr.params)
        case ir.Let():
            return [var for var, _ in expr.bindings]
        case ir.For():
            return [expr.state, expr.counter]
        case ir.While():
            return [expr.state]
    return []
