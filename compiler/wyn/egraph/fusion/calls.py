"""Calls of sub-plans inside a map.

    map(|row| f(weights, row), rows)  =>  mapped_f(weights, rows)

The map moves into a new sub-plan, which all such calls share. Where that cannot be, the call is
inlined, as a thread cannot run a plan. If that is too much code, the plan takes a row at a time.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Final

from wyn.diagnostics.diagnostic import Diagnostic, Label
from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.fusion.regularity import is_uniform
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.liveness import Liveness
from wyn.egraph.rewriter import Rewriter, inline_function
from wyn.egraph.walk import function_of, nested, plan_called
from wyn.errors import CompileError
from wyn.prims.scalars import I32

_MOST_INLINED: Final = 100_000


def is_row_call(statement: ir.Statement, outer: ir.Sweep) -> bool:
    """Whether it calls a sub-plan, with arrays of one shape for all the rows."""
    sizes = [size for node in (*statement.args, *statement.results) for size in node.shape]
    return bool(plan_called(statement)) and is_uniform(sizes, outer.body)


def call_rows(
    rewriter: Rewriter, call: ir.Call, outer: Block, shape: Nodes, expand: Callable[[Node], Node]
) -> Nodes:
    """`expand` gives the array that holds a value for all the rows."""
    varies = tuple([not is_uniform([arg], outer) for arg in call.args])
    args = [
        expand(arg) if is_own else rewriter.node(arg)
        for arg, is_own in zip(call.args, varies, strict=True)
    ]
    function, key = call.function, (len(shape), varies)
    if key not in function.variants:
        function.variants[key] = _mapped(function, *key)
    shapes = [shape + rewriter.nodes(result.shape) for result in call.results]
    return rewriter.builder.call(function.variants[key], (*shape, *args), shapes)


def _mapped(function: ir.Function, rank: int, varies: tuple[bool, ...]) -> ir.Function:
    builder, old = Builder(optimize=True), function.body
    body, twins = Block(builder.root), Rewriter(builder, Liveness(old))
    shape = tuple([builder.leaf(body, I32) for _ in range(rank)])
    for size in shape:
        size.low = 0
    for param, is_own in zip(old.params, varies, strict=True):
        own = shape * is_own + twins.nodes(param.shape)
        twin = twins.copies[param] = builder.leaf(body, param.type, param.name, own)
        twin.low, twin.high = (twin.low, twin.high) if is_own else (param.low, param.high)
    body.params = shape + twins.nodes(old.params)

    def row(at: Nodes) -> Nodes:
        pairs = zip(body.params[rank:], varies, strict=True)
        args = tuple([builder.row(x, at) if is_own else x for x, is_own in pairs])
        return inline_function(builder, function, args)

    builder.fill(body, lambda _: builder.tabulate(shape, row))
    return function_of(function.name, body, function.span, is_plan=True)


def inline_stranded(body: Block, *, in_thread: bool, optimize: bool) -> Block | None:
    """Those that a thread would have to run."""
    holders = [s for s in nested(body.statements) if isinstance(s, ir.Operator | ir.Draw)]
    inside = nested(body.statements if in_thread else holders)
    if not (calls := {s: None for s in inside if isinstance(s, ir.Call) and s.function.is_plan}):
        return None

    @cache
    def size(function: ir.Function) -> int:
        callees = filter(None, map(plan_called, nested(function.body.statements)))
        return function.size + sum(map(size, callees))

    if sum(size(call.function) for call in calls) > _MOST_INLINED:
        from wyn.egraph.irregular.peeling import rows_in_turn

        if optimize and not in_thread and (peeled := rows_in_turn(body)):
            return peeled
        call = max(calls, key=lambda call: size(call.function))
        message = f"`{call.function.name}` expands to more than {_MOST_INLINED:,} operations"
        advice = "one thread runs it here, so it is inlined: repeat its steps with a `loop`"
        span = call.span or call.function.span
        assert span
        raise CompileError([Diagnostic("code-size", message, Label(span), help=advice)])
    inliner = _Inliner(Builder(optimize=optimize), Liveness(body))
    inliner.kept = {s for s in nested(body.statements) if s not in calls}
    return inliner.body(body)


class _Inliner(Rewriter):
    kept: set[ir.Statement]

    def on_call(self, old: ir.Call) -> None:
        if old.function.is_plan and old not in self.kept:
            self.inline_call(old)
        else:
            super().on_call(old)
