"""Finds the SIMD groups of a module, and gives the functions that they call a version for
vectors."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from wyn.artifact.profile import Profile
from wyn.prims.scalars import BOOL, V128
from wyn.ssa import ir, survey
from wyn.ssa.simd.contraction import contract
from wyn.ssa.simd.facts import Facts
from wyn.ssa.simd.strip_mining import widen_strip
from wyn.ssa.simd.values import Code
from wyn.ssa.simd.wasm import WasmCode
from wyn.ssa.simd.whole import WholeCode
from wyn.ssa.simd.widening import Widener


def vectorise(module: ir.Module, profile: Profile, *, optimize: bool) -> ir.Module:
    """Changes the bodies of `module`."""
    if not profile.simd or not optimize:
        return module
    if profile.relaxed_simd:
        for body in [f.body for f in module.functions] + [k.body for k in module.kernels]:
            contract(body)
    simd_groups = _SimdGroups(
        partial(WasmCode, is_relaxed=profile.relaxed_simd)
        if profile.target == "wasm"
        else partial(WholeCode, has_masks=profile.vector_bytes > V128.bytes)
    )
    for kernel in module.kernels:
        simd_groups.replace_in(kernel.body)
    called = {callee for kernel in module.kernels for callee in survey.callees(kernel.body)}
    functions = [*module.functions, *simd_groups.versions.values()]
    for function in reversed(functions):
        called.update(survey.callees(function.body) if function in called else ())
    return replace(module, functions=[function for function in functions if function in called])


class _SimdGroups:
    def __init__(self, code: Callable[[int], Code]) -> None:
        self._code, self._facts = code, Facts()
        self.versions: dict[tuple[ir.Function, int], ir.Function] = {}

    def replace_in(self, body: ir.Block) -> None:
        blocks = [b for b in survey.blocks(body) if any(map(_is_simd_group, b.instructions))]
        if not blocks:
            return
        self._facts.learn(body)
        for block in blocks:
            instructions: list[ir.Instruction] = []
            for instruction in block.instructions:
                if isinstance(instruction, ir.Loop) and instruction.lanes:
                    widener = self._widener(instruction.lanes)
                    count = survey.operands(instruction.test.instructions[-1])[1]
                    if isinstance(count, ir.Constant) and count.value == instruction.lanes:
                        widener.simd_group(instruction)
                    else:
                        widen_strip(widener, instruction, count)
                    instructions += widener.code.instructions
                else:
                    instructions.append(instruction)
            block.instructions = instructions
        _drop_unused(body, set())

    def _widener(self, width: int) -> Widener:
        return Widener(self._code(width), self._facts, self._version)

    def _version(self, function: ir.Function, width: int) -> ir.Function:
        """It takes vectors for each parameter, and then a mask."""
        if (function, width) not in self.versions:
            widener = self._widener(width)
            code = widener.code
            *args, mask = [code.fresh(t) for t in (*(p.type for p in function.params), BOOL)]
            results = widener.inline(function, args, mask)
            yields = tuple([part for result in results for part in code.spread(result).parts])
            params = [p for arg in (*args, mask) for p in arg.parts if isinstance(p, ir.Variable)]
            body = ir.Block(code.instructions, yields)
            _drop_unused(body, set())
            self.versions[function, width] = ir.Function(
                f"{function.name}.x{width}", tuple(params), body
            )
        return self.versions[function, width]


def _is_simd_group(instruction: ir.Instruction) -> bool:
    return isinstance(instruction, ir.Loop) and instruction.lanes > 0


def _drop_unused(block: ir.Block, used: set[ir.Value]) -> None:
    """Widening makes each form of a value that might be wanted."""
    used.update(block.yields)
    kept = []
    for instruction in reversed(block.instructions):
        is_pure = isinstance(instruction, ir.Compute) or (
            isinstance(instruction, ir.Operate) and bool(instruction.results)
        )
        if not is_pure or not used.isdisjoint(survey.results(instruction)):
            for inner in reversed(survey.children(instruction)):
                _drop_unused(inner, used)
            used.update(survey.operands(instruction))
            kept.append(instruction)
    block.instructions = kept[::-1]
