"""Blocks, branches and loops in SPIR-V. Block parameters become phis."""

from __future__ import annotations

from collections.abc import Iterable

from wyn.backends.limits import MAX_GPU_PARAMETERS
from wyn.backends.spirv.grammar import NO_CONTROL, UNROLL
from wyn.backends.spirv.operations import compute, operate
from wyn.backends.spirv.writer import Writer
from wyn.prims.scalars import BOOL
from wyn.ssa import ir


def run(out: Writer, instructions: Iterable[ir.Instruction]) -> None:
    for instruction in instructions:
        match instruction:
            case ir.Compute():
                compute(out, instruction)
            case ir.Operate():
                operate(out, instruction)
            case ir.Call():
                _call(out, instruction)
            case ir.If():
                _if(out, instruction)
            case ir.Loop():
                _loop(out, instruction)


def _call(out: Writer, call: ir.Call) -> None:
    module, args = out.module, out.each(call.args)
    if len(args) > MAX_GPU_PARAMETERS:
        args = [out.pack(module.carrier([arg.type for arg in call.args]), args)]
    declared = module.carrier([result.type for result in call.results])
    returned = out.emit("FunctionCall", declared, module.function_ids[call.function], *args)
    out.unpack(call.results, returned)


def _leave(out: Writer, block: ir.Block, target: int) -> tuple[list[int], int]:
    """Returns what the block yields, and the label that its branch to `target` comes from."""
    run(out, block.instructions)
    values = out.each(block.yields)
    out.code.add("Branch", target)
    return values, out.label


def _if(out: Writer, instruction: ir.If) -> None:
    then, otherwise, merge = [out.module.fresh() for _ in range(3)]
    condition = out.value(instruction.condition)
    out.code.add("SelectionMerge", merge, NO_CONTROL)
    out.code.add("BranchConditional", condition, then, otherwise)
    out.start(then)
    firsts, first_origin = _leave(out, instruction.then, merge)
    out.start(otherwise)
    seconds, second_origin = _leave(out, instruction.otherwise, merge)
    out.start(merge)
    for result, first, second in zip(instruction.results, firsts, seconds, strict=True):
        out.define(result, "Phi", first, first_origin, second, second_origin)


def _loop(out: Writer, loop: ir.Loop) -> None:
    header, test, body, latch, merge = [out.module.fresh() for _ in range(5)]
    initial, before = out.each(loop.initial), out.label
    out.code.add("Branch", header)

    out.start(header)
    holes = []
    for param, value in zip(loop.params, initial, strict=True):
        out.define(param, "Phi", value, before, 0, latch)
        holes.append(len(out.code) - 2)
    out.code.add("LoopMerge", merge, latch, UNROLL if loop.unrolls else NO_CONTROL)
    out.code.add("Branch", test)

    out.start(test)
    run(out, loop.test.instructions)
    out.code.add("BranchConditional", out.value(loop.test.yields[0]), body, merge)

    out.start(body)
    carried, _ = _leave(out, loop.body, latch)
    out.start(latch)
    for hole, param, value in zip(holes, loop.params, carried, strict=True):
        if param.type is BOOL:  # NVIDIA's driver crashes if this one is older than its phi.
            value = out.emit("CopyObject", out.module.scalar(BOOL), value)
        out.code[hole] = value
    out.code.add("Branch", header)

    out.start(merge)
    out.ids.update(zip(loop.results, out.each(loop.params), strict=True))
