"""Fuses a product into the sum that is its only use.

    a * b + c  =>  madd(a, b, c)

It runs on scalar code, so an element gets the same bits in a vector as in a tail.
"""

from __future__ import annotations

from collections import Counter

from wyn.prims.table import FUSED, prim
from wyn.ssa import ir, survey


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
    for each in block.instructions:
        if isinstance(each, ir.Compute) and ("madd", each.prim.type) in FUSED:
            name, scalar = each.prim.name, each.prim.type
            if name == "mul" and uses[each.result] == 1:
                products[each.result] = each
            # An accumulator waits half as long for a sum as for a fused one.
            elif name in ("add", "sub") and not any((x, each.result) in carried for x in each.args):
                left, right = each.args
                product = products.get(right) or products.get(left)
                other = left if right in products else right
                if product and name == "sub" and other is right:
                    other = ir.Variable(scalar)
                    instructions.append(ir.Compute(prim("neg", scalar), (right,), other))
                if product:
                    kind = "nmadd" if name == "sub" and other is left else "madd"
                    fused.add(product)
                    each = ir.Compute(FUSED[kind, scalar], (*product.args, other), each.result)
        instructions.append(each)
    block.instructions = [each for each in instructions if each not in fused]
