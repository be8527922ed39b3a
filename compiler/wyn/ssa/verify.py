"""Checks that the SSA is what a back end may assume: scoped, typed, and spelled on the target."""

from __future__ import annotations

from collections.abc import Iterable

from wyn.artifact.target import TARGETS, TargetName
from wyn.egraph.verify import require
from wyn.prims.scalars import BOOL, F16, Scalar
from wyn.ssa import ir


def verify(module: ir.Module, target: TargetName) -> None:
    verifier = _Verifier(target)
    for function in module.functions:
        verifier.block(function.body, function.params)
        verifier.functions.add(function)
    for kernel in module.kernels:
        require(not verifier.block(kernel.body), "a kernel yields nothing")


def _types(values: Iterable[ir.Value]) -> tuple[Scalar, ...]:
    return tuple(value.type for value in values)


class _Verifier:
    def __init__(self, target: TargetName) -> None:
        self._column = TARGETS[target].column
        self.functions: set[ir.Function] = set()
        self._visible: dict[ir.Variable, None] = {}

    def block(
        self, block: ir.Block, params: Iterable[ir.Variable] = (), body: ir.Block | None = None
    ) -> tuple[Scalar, ...]:
        """The types that it yields, followed by those of a `body` in its scope."""
        before = len(self._visible)
        self._define(params)
        for instruction in block.instructions:
            self._define(self._instruction(instruction))
        types = self._use(block.yields) + (self.block(body) if body else ())
        while len(self._visible) > before:
            self._visible.popitem()
        return types

    def _instruction(self, instruction: ir.Instruction) -> tuple[ir.Variable, ...]:
        match instruction:
            case ir.Compute(prim, args, result):
                require(getattr(prim, self._column) is not None, f"{prim} is spelled")
                require(
                    (self._use(args), result.type) == (prim.operands, prim.result), f"{prim} fits"
                )
                return (result,)
            case ir.Operate(_, args):
                self._use(args)
            case ir.Call(function, args, results):
                require(function in self.functions, "a callee comes first")
                require(self._use(args) == _types(function.params), "a call's arguments fit")
                require(_types(results) == _types(function.body.yields), "a call's results fit")
            case ir.If(condition, then, otherwise, results):
                require(self._use([condition]) == (BOOL,), "a condition is a bool")
                require(
                    self.block(then) == self.block(otherwise) == _types(results), "branches agree"
                )
            case ir.Loop(params, initial, test, body, results):
                require(
                    self._use(initial) == _types(params) == _types(results), "a loop's state fits"
                )
                require(self.block(test, params, body) == (BOOL, *_types(params)), "a round fits")
        return instruction.results

    def _define(self, variables: Iterable[ir.Variable]) -> None:
        for variable in variables:
            is_wide = variable.type.bits >= 32 or variable.type is F16
            require(variable not in self._visible and is_wide, "a new, wide value")
            self._visible[variable] = None

    def _use(self, values: Iterable[ir.Value]) -> tuple[Scalar, ...]:
        for value in values:
            require(isinstance(value, ir.Constant) or value in self._visible, "a value is in scope")
        return _types(values)
