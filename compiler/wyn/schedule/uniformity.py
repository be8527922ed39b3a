"""Brings each screen derivative to where all four fragments of a quad compute it.

    if c then g(dFdx(f(x))) else y  =>  let d = dFdx(f(x)) in if c then g(d) else y

Ensures: no derivative is under a branch or in a loop that may differ between fragments, by rules
at least as strict as those of WGSL's uniformity analysis. What cannot move is an error.
"""

from __future__ import annotations

from typing import Final

from wyn.check.interface import Builtin, Location
from wyn.defunctionalize.boundary import parameter_parts
from wyn.diagnostics.diagnostic import Diagnostic, Label
from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.liveness import Liveness
from wyn.egraph.rewriter import Rewriter, tidy
from wyn.egraph.speculation import Speculator
from wyn.egraph.walk import (
    differentiates,
    functions_called,
    nested,
    operands,
    reachable,
    slice_of,
    writes,
)
from wyn.errors import CompileError
from wyn.prims import machine

_TABLE_DRIVEN: Final = 12
"""The cost from which a primitive may look in a table, which WGSL takes to vary."""
_FEW: Final = 1 << 12
"""How many rounds a fragment may run for nothing but its neighbours."""


def hoist_derivatives(body: Block, entry: ir.Entry, *, optimize: bool) -> Block:
    if not any(map(differentiates, body.statements)):
        return body
    body = _Inliner(Builder(optimize=optimize), Liveness(body)).body(body)
    bindings = [entry.interface.parameters[n].binding for n, _ in parameter_parts(entry.interface)]
    leaves = zip(body.params[len(entry.sizes) :], bindings, strict=True)
    inputs = {x for x, binding in leaves if x.mutable or isinstance(binding, Builtin | Location)}
    draws = [s for s in nested(body.statements) if isinstance(s, ir.Draw)]
    inputs.update(x for draw in draws for x in draw.fragment.params)
    hoister = _Hoister(Builder(optimize=optimize), Liveness(body), _Divergence(body, inputs))
    return tidy(hoister.body(body), optimize=optimize)


class _Inliner(Rewriter):
    def on_call(self, old: ir.Call) -> None:
        if differentiates(old):
            self.inline_call(old)
        else:
            super().on_call(old)


class _Divergence:
    """Which values may differ between fragments, wherever they are computed."""

    def __init__(self, body: Block, inputs: set[Node]) -> None:
        self._params, self._varying = set(body.params), inputs
        statements, known = list(nested(body.statements)), -1
        while known < len(self._varying):  # A loop's state may vary only from its second round.
            known = len(self._varying)
            for statement in filter(self._makes_varying, statements):
                self._varying.update(statement.results)

    def varies(self, nodes: Nodes) -> bool:
        return any(
            node in self._varying or (node.prim and node.prim.cost >= _TABLE_DRIVEN)
            for node in reachable(nodes)
        )

    def _makes_varying(self, statement: ir.Statement) -> bool:
        match statement:
            case ir.Read(array):
                return array not in self._params or self.varies(statement.args)
            case ir.Call(function):
                inside = (s for f in functions_called([statement]) for s in f.body.statements)
                reads = any(isinstance(s, ir.Read) for s in nested(inside))
                is_plain = not (reads or function.operates or function.may_spin)
                costly = tuple(operands(function.body.statements)) + function.body.results
                return not is_plain or self.varies(statement.args + costly)
            case ir.Operate(operation):
                return not isinstance(operation, machine.ImageSize) or self.varies(statement.args)
            case ir.Loop(initial, head, body):
                ends_apart = self.varies(self.controls(statement))
                for state, *values in zip(head.params, initial, body.results, strict=True):
                    if ends_apart or self.varies(tuple(values)):
                        self._varying.add(state)
                pairs = zip(head.params, statement.results, strict=True)
                self._varying.update(last for state, last in pairs if state in self._varying)
                return False
        yielded = tuple([node for block in statement.blocks for node in block.results])
        if varies := self.varies(statement.args + yielded):
            self._varying.update(x for block in statement.blocks[1:] for x in block.params)
        return varies

    @staticmethod
    def controls(statement: ir.Statement) -> Nodes:
        """What decides whether and how often its blocks run."""
        if isinstance(statement, ir.Loop):
            return (statement.count,) if statement.count else statement.head.results
        if isinstance(statement, ir.Draw):
            return ()
        return statement.shape if isinstance(statement, ir.Operator) else statement.args


class _Hoister(Speculator):
    def __init__(self, builder: Builder, live: Liveness, divergence: _Divergence) -> None:
        super().__init__(builder, live)
        self._divergence = divergence

    def statement(self, statement: ir.Statement) -> None:
        divergence = self._divergence
        diverges = divergence.varies(divergence.controls(statement))
        if statement.blocks and diverges and differentiates(statement):
            if not isinstance(statement, ir.If):
                raise _stuck(statement, statement, "the rounds of this may differ between pixels")
            for side in statement.blocks:
                self._hoist(statement, side)
        super().statement(statement)

    def _hoist(self, branch: ir.If, side: Block) -> None:
        moving = _needed(side, self.live)
        for statement in moving:
            if not self._ends_harmlessly(statement):
                reason = "this writes, or may loop for long, so it cannot run before its branch"
                raise _stuck(branch, statement, reason)
        self.speculate(branch, side, moving)

    def _ends_harmlessly(self, statement: ir.Statement) -> bool:
        divergence = self._divergence
        for inner in nested([statement]):
            if isinstance(inner, ir.Call) and inner.function.may_spin:
                return False
            if isinstance(inner, ir.Loop | ir.Operator):
                controls = divergence.controls(inner)
                is_while = isinstance(inner, ir.Loop) and not inner.count
                if is_while or (
                    divergence.varies(controls) and max(x.high for x in controls) > _FEW
                ):
                    return False
        return not writes(statement)


def _needed(side: Block, live: Liveness) -> list[ir.Statement]:
    """Its statements that take a derivative, and those that they use."""
    taking = [s for s in side.statements if s in live.statements and differentiates(s)]
    wanted = {*taking, *slice_of(side.statements, operands(taking))}
    return [statement for statement in side.statements if statement in wanted]


def _stuck(around: ir.Statement, cause: ir.Statement, reason: str) -> CompileError:
    first = next(s for s in nested([around]) if not s.blocks and differentiates(s))
    message = "a derivative needs the neighbouring pixels, and they may not reach this one"
    advice = "take the derivative before the loop or the branch, or give the loop a fixed count"
    labels = (Label(cause.span, reason),) if cause.span and cause.span != first.span else ()
    primary = Label(first.span) if first.span else None
    return CompileError([Diagnostic("divergent-derivative", message, primary, labels, help=advice)])
