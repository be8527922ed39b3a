"""The free variables of a core expression."""

from __future__ import annotations

from dataclasses import fields

from wyn.core import ir


def free_variables(function: ir.Lambda) -> tuple[ir.Var, ...]:
    """In order of first use. A binder occurs once, so what is bound anywhere inside is not free."""
    used: dict[ir.Var, None] = {}
    bound: set[ir.Var] = set()
    stack: list[object] = [function]
    while stack:
        match item := stack.pop():
            case ir.Var():
                used[item] = None
            case tuple():
                stack += reversed(item)
            case ir.Expr():
                bound.update(_binders(item))
                stack += [getattr(item, field.name) for field in reversed(fields(item))]
    return tuple([var for var in used if var not in bound])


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
