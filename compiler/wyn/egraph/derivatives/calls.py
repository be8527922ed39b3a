"""The derivative of a function is a function too, which all like calls share.

In reverse mode it takes the arguments and the adjoints of the results, and computes the body again.
So nothing is kept across a call, and each level of calls runs the function once more.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from wyn.egraph import ir
from wyn.egraph.derivatives.activity import Signature
from wyn.egraph.derivatives.setting import Setting
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.rewriter import inline_function, pick
from wyn.egraph.walk import function_of

Derive: TypeAlias = Callable[[Setting, Block, Nodes], Nodes]
"""Takes a block from the active arguments to all the results, and those arguments. It adds any
further parameters to the present block, and gives the results of the derivative."""


def derivative(
    setting: Setting, function: ir.Function, signature: Signature, mode: str, derive: Derive
) -> ir.Function:
    key = mode, signature, setting.is_outermost, setting.in_thread
    if key not in function.variants:
        builder = setting.builder
        body, twins = Block(builder.root), dict[Node, Node]()
        for param in function.body.params:
            shape = tuple([twins.get(size, size) for size in param.shape])
            twin = twins[param] = builder.leaf(body, param.type, param.name, shape)
            twin.low, twin.high = param.low, param.high
        body.params, block = tuple(twins.values()), Block(body)
        block.params = builder.like(block, args := pick(body.params, signature.arguments))
        given = dict(zip(args, block.params, strict=True))
        with builder.inside(block), builder.speculating(False):
            inputs = tuple([given.get(param, param) for param in body.params])
            block.results = inline_function(builder, function, inputs)
        builder.fill(body, lambda _: derive(setting, block, args))
        name = f"{function.name}_{mode}"
        function.variants[key] = function_of(name, body, function.span, is_plan=function.is_plan)
    return function.variants[key]
