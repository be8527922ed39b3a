"""Fuses a product into the sum that is its only use.

    a * b + c  =>  madd(a, b, c)

It runs on scalar code, so an element gets the same bits in a vector as in a tail.
"""

from __future__ import annotations

from collections import Counter

from wyn.prims.table import FUSED
from wyn.ssa import ir, survey

_NAMES = {"add": "madd", "sub": "nmadd"}
_SHORT_ROUND = 20
"""A loop with less in it waits on its accumulator, and a sum is quicker than a fused one."""
_OVERLAPPING_SUMS = 4
"""So many accumulators hide each other's waits, as in a register tile."""


def contract(body: ir.Block) -> None:
    uses: Counter[ir.Value] = Counter()
    carried: set[tuple[ir.Value, ir.Value]] = set()
    for block in survey.blocks(body):
        uses.update(block.yields)
        for instruction in block.instructions:
            uses.update(survey.operands(instruction))
            if isinstance(instruction, ir.Loop):
                carried.update(zip(instruction.params, instruction.body.yields, strict=True))
    for block in survey.blocks(body):
        _contract(block, uses, carried)


def _contract(
    block: ir.Block, uses: Counter[ir.Value], carried: set[tuple[ir.Value, ir.Value]]
) -> None:
    products: dict[ir.Value, ir.Compute] = {}
    fused: set[ir.Instruction] = set()
    instructions: list[ir.Instruction] = []
    sums = sum(value.type.is_float for value in block.yields)
    is_short = len(block.instructions) < _SHORT_ROUND and sums < _OVERLAPPING_SUMS
    for each in block.instructions:
        if isinstance(each, ir.Compute) and ("madd", each.prim.type) in FUSED:
            name, scalar = each.prim.name, each.prim.type
            if name == "mul" and uses[each.result] == 1:
                products[each.result] = each
            elif name in _NAMES and not (
                is_short and any((x, each.result) in carried for x in each.args)
            ):
                left, right = each.args
                product = products.get(right) or (products.get(left) if name == "add" else None)
                if product:
                    fused.add(product)
                    args = (*product.args, left if right in products else right)
                    each = ir.Compute(FUSED[_NAMES[name], scalar], args, each.result)
        instructions.append(each)
    block.instructions = [each for each in instructions if each not in fused]
