"""Lays deep branches side by side, because GPU compilers cannot nest deeply.

    if a { p; if b { q }; r }  =>  if a { p }; if a && b { q }; if a { r }

Drivers inline every call, so depth is counted through calls, and a deep function takes its guard as
one more parameter. Leaving a block by `break` would be simpler, but Mesa turns that back into
nested branches.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby
from typing import Final

from wyn.backends import limits
from wyn.prims.scalars import BOOL
from wyn.prims.table import prim
from wyn.ssa import ir, survey

_LEFT_NESTED: Final = 16
"""How many of the innermost levels stay as they are."""
_ALWAYS: Final = ir.Constant(BOOL, True)


def shallow(module: ir.Module) -> ir.Module:
    """A module that means the same, and nests no deeper than a GPU allows."""
    heights = _Heights(module)
    if not heights.too_deep():
        return module
    guarded: dict[ir.Function, ir.Function] = {}
    for function in module.functions:
        if heights.of_body[function.body] > _LEFT_NESTED:
            guard = ir.Variable(BOOL, "active")
            body = _Flattener(function.body, heights, guarded).block(function.body, guard)
            guarded[function] = replace(function, params=(*function.params, guard), body=body)
    kernels = [
        replace(kernel, body=_Flattener(kernel.body, heights, guarded).block(kernel.body, _ALWAYS))
        for kernel in module.kernels
    ]
    module = ir.Module([guarded.get(function, function) for function in module.functions], kernels)
    heights = _Heights(module)
    if owner := heights.too_deep():
        depth = heights.of_body[owner.body]
        raise limits.exceeded(
            owner,
            f"nests loops {depth} deep, with the branches in them, "
            f"and a GPU's limit is {limits.MAX_NESTING}",
            "run some of the loops one after another",
        )
    return module


class _Heights:
    """How many levels of branches and loops lie in each instruction, and in what it calls."""

    def __init__(self, module: ir.Module) -> None:
        self._owners: list[ir.Function | ir.Kernel] = [*module.functions, *module.kernels]
        self.of_body: dict[ir.Block, int] = {}
        for owner in self._owners:
            for block in reversed(list(survey.blocks(owner.body))):
                others = [i for i in block.instructions if not isinstance(i, ir.Compute)]
                self.of_body[block] = max(map(self.of, others), default=0)

    def of(self, instruction: ir.Instruction) -> int:
        if isinstance(instruction, ir.Compute | ir.Operate):
            return 0
        if isinstance(instruction, ir.Call):
            return self.of_body[instruction.function.body]
        return 1 + max([self.of_body[block] for block in survey.children(instruction)])

    def too_deep(self) -> ir.Function | ir.Kernel | None:
        return next((o for o in self._owners if self.of_body[o.body] > limits.MAX_NESTING), None)


def _uses(body: ir.Block) -> Counter[ir.Value]:
    uses: Counter[ir.Value] = Counter()
    for block in survey.blocks(body):
        uses.update(block.yields)
        uses.update([value for each in block.instructions for value in survey.operands(each)])
    return uses


class _Flattener:
    def __init__(
        self, body: ir.Block, heights: _Heights, guarded: dict[ir.Function, ir.Function]
    ) -> None:
        self._heights, self._guarded, self._uses = heights, guarded, _uses(body)
        self._renamed: dict[ir.Value, ir.Value] = {}

    def block(self, block: ir.Block, guard: ir.Value) -> ir.Block:
        """One that does nothing unless `guard` holds. What it then yields means nothing."""
        flat = ir.Block()
        flat.yields = self._splice(block, guard, flat.instructions)
        return flat

    def _splice(
        self, block: ir.Block, guard: ir.Value, out: list[ir.Instruction]
    ) -> tuple[ir.Value, ...]:
        def is_deep(instruction: ir.Instruction) -> bool:
            return self._heights.of(instruction) > _LEFT_NESTED

        for deep, run in groupby(block.instructions, is_deep):
            if deep:
                for instruction in run:
                    self._spread(instruction, guard, out)
            elif guard is _ALWAYS:
                out += map(self._copy, run)
            else:
                out.append(self._under(guard, list(run)))
        return self._values(block.yields)

    def _spread(self, deep: ir.Instruction, guard: ir.Value, out: list[ir.Instruction]) -> None:
        if isinstance(deep, ir.Call):
            args = (*self._values(deep.args), guard)
            out.append(ir.Call(self._guarded[deep.function], args, deep.results))
        elif isinstance(deep, ir.Loop):
            test = self.block(deep.test, guard)
            test.yields = (_both(guard, test.yields[0], test.instructions),)
            body = self.block(deep.body, _ALWAYS)
            out.append(replace(deep, initial=self._values(deep.initial), test=test, body=body))
        elif isinstance(deep, ir.If):
            (condition,) = self._values([deep.condition])
            then = self._splice(deep.then, _both(guard, condition, out), out)
            opposite = _compute("not", (condition,), out)
            otherwise = self._splice(deep.otherwise, _both(guard, opposite, out), out)
            if deep.results:
                sides = ir.Block([], then), ir.Block([], otherwise)
                out.append(ir.If(condition, *sides, deep.results))

    def _under(self, guard: ir.Value, run: list[ir.Instruction]) -> ir.If:
        inside = _uses(ir.Block(run))
        escaping = [x for each in run for x in survey.results(each) if self._uses[x] > inside[x]]
        then = ir.Block(list(map(self._copy, run)), tuple(escaping))
        zeros = ir.Block([], tuple([ir.Constant(x.type, x.type.zero) for x in escaping]))
        results = tuple([ir.Variable(x.type, x.name) for x in escaping])
        self._renamed.update(zip(escaping, results, strict=True))
        return ir.If(guard, then, zeros, results)

    def _copy(self, each: ir.Instruction) -> ir.Instruction:
        inner = [self.block(child, _ALWAYS) for child in survey.children(each)]
        if isinstance(each, ir.If):
            return ir.If(self._values([each.condition])[0], inner[0], inner[1], each.results)
        if isinstance(each, ir.Loop):
            return replace(each, initial=self._values(each.initial), test=inner[0], body=inner[1])
        return replace(each, args=self._values(each.args))

    def _values(self, values: Iterable[ir.Value]) -> tuple[ir.Value, ...]:
        return tuple([self._renamed.get(value, value) for value in values])


def _both(guard: ir.Value, condition: ir.Value, out: list[ir.Instruction]) -> ir.Value:
    return condition if guard is _ALWAYS else _compute("and", (guard, condition), out)


def _compute(name: str, args: tuple[ir.Value, ...], out: list[ir.Instruction]) -> ir.Value:
    out.append(ir.Compute(prim(name, BOOL), args, result := ir.Variable(BOOL)))
    return result
