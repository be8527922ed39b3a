"""Reverse mode, and its rules for the statements that hold no loop."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Final

from wyn.egraph import ir
from wyn.egraph.derivatives import loops, operators
from wyn.egraph.derivatives.activity import Activity, of_tangent
from wyn.egraph.derivatives.adjoints import Adjoint
from wyn.egraph.derivatives.calls import derivative
from wyn.egraph.derivatives.lifting import Exports, out_of_branch
from wyn.egraph.derivatives.phases import in_phases
from wyn.egraph.derivatives.primal import Primal
from wyn.egraph.derivatives.scopes import Reversal, Scope
from wyn.egraph.derivatives.setting import NotDifferentiable, Setting, inline
from wyn.egraph.derivatives.terms import Term
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.rewriter import inline_function, pick
from wyn.egraph.simplify import hoisted_for_derivative
from wyn.egraph.walk import has_long_arrays, operands


def reverse(
    setting: Setting, block: Block, args: Nodes, seed: Callable[[Nodes], Sequence[Node | None]]
) -> Nodes:
    """The adjoints of a block's parameters. `seed` takes its results, and gives theirs."""
    if setting.builder.optimize:
        block = hoisted_for_derivative(block, setting.builder)
        block = block if setting.in_thread else in_phases(block, setting.builder)
    activity = Activity(setting, block, block.params, block.results)
    reversal = Reversal(setting, activity, _RULES, loops.Checkpoints)
    scope = Scope(reversal, Primal(setting, block, activity), block)
    scope.run(block, args)
    for result, change in zip(block.results, seed(scope.primal.nodes(block.results)), strict=True):
        if change:
            scope.add(result, change)
    if len(block.results) == 1:
        reversal.unmasked.update(scope.scalars.values())
    scope.back()
    return tuple(map(scope.take_whole, block.params))


def _read(scope: Scope, read: ir.Read) -> None:
    guard, *indices = scope.primal.nodes(read.args[1:])
    scope.add(read.array, Term(guard, tuple(indices), scope.scalars.pop(read.results[0])))


def _call(scope: Scope, call: ir.Call) -> None:
    if call.function in scope.setting.rules:
        scope.chain(call.results[0], call.args)
        return
    builder, signature = scope.builder, scope.activity.signature(call)
    args = scope.primal.nodes(call.args)
    seeds = tuple(map(scope.take_whole, pick(call.results, signature.results)))
    own = call.function.body
    shapes = [result.shape for result in pick(own.results, signature.results)]

    def is_given(size: Node) -> bool:
        return size.value is not None or size in own.params

    def derive(setting: Setting, block: Block, inputs: Nodes) -> Nodes:
        """The sizes of the adjoints come before them, unless they are those of arguments."""
        body = builder.block
        sizes = dict(zip(own.params, body.params, strict=True))
        for size in (size for shape in shapes for size in shape if not is_given(size)):
            body.params += (builder.leaf(body, size.type),)
            sizes[size], body.params[-1].low = body.params[-1], 0
        given = [
            builder.leaf(body, seed.type, shape=tuple([sizes.get(size, size) for size in shape]))
            for seed, shape in zip(seeds, shapes, strict=True)
        ]
        body.params += tuple(given)
        block.results = pick(block.results, signature.results)
        return reverse(setting, block, inputs, lambda _: given)

    for seed, shape in zip(seeds, shapes, strict=True):
        args += tuple([x for x, size in zip(seed.shape, shape, strict=True) if not is_given(size)])
    setting = replace(scope.setting, in_thread=scope.in_thread or not call.function.is_plan)
    function = derivative(setting, call.function, signature, "vjp", derive)
    if function.is_plan or not has_long_arrays(function):
        like = pick(args, signature.arguments)
        changes = builder.call(function, args + seeds, [x.shape for x in like])
    else:  # Only an entry has room for the tape of a loop.
        changes = inline_function(builder, function, args + seeds)
    for argument, change in zip(pick(call.args, signature.arguments), changes, strict=True):
        scope.add(argument, change)


def _literal(scope: Scope, literal: ir.Literal) -> None:
    builder, (array,) = scope.builder, literal.results
    element = scope.take_reader(array)
    for position in scope.activity.among(literal.items):
        scope.add(
            literal.items[position], element(builder.unravel(builder.i32(position), array.shape))
        )


def _derived(scope: Scope, derived: ir.Derived) -> None:
    """The tangent is linear in the changes, so its adjoint at zero is its transpose."""
    builder, primal = scope.builder, scope.primal
    tangent = derived.transpose or of_tangent(derived)[0]
    seeds = [scope.take_whole(x) if scope.has(x) else None for x in derived.results]
    block = Block(builder.block)
    block.params = builder.like(block, primal.nodes(derived.arguments))
    builder.fill(
        block, lambda changes: primal.traced(tangent, primal.nodes(derived.results) + changes)
    )
    zeros = tuple([builder.zeros(param.type, param.shape) for param in block.params])
    if derived.transpose:
        adjoints = [seed or zero for seed, zero in zip(seeds, zeros, strict=True)]
        changes = inline(scope.setting_here, block, adjoints, block.results)
    elif Activity(scope.setting, block, block.params, block.results).is_nonlinear(block.params):
        raise NotDifferentiable(derived.span, "nonlinear")
    else:
        changes = reverse(scope.setting_here, block, zeros, lambda _: seeds)
    for argument, change in zip(derived.arguments, changes, strict=True):
        scope.add(argument, change)


def _if(scope: Scope, old: ir.If) -> None:
    """The terms of an array from outside a map are lifted out. Other arrays are added to here."""
    builder, condition = scope.builder, scope.primal.node(old.condition)
    seeds = {n: scope.take(x) for n, x in enumerate(old.results) if scope.has(x)}
    condition = builder.decide(condition)
    if condition.value is not None:
        scope.merge(_side(scope, old.blocks[not condition.value], seeds, {}))
        return
    used = dict.fromkeys(x for x in operands([old]) if x.shape and x in scope.activity)
    summed = [x for x in used if scope.map_depth <= x.block.depth < old.then.depth]
    bases = {array: scope.take_base(array) for array in summed}
    start, blocks = (
        builder.fresh_id(),
        [builder.block_assuming(condition, x) for x in (True, False)],
    )
    sides, lifted = [], []
    for side, block, taken in zip(
        old.blocks, blocks, (condition, builder.op("not", condition)), strict=True
    ):
        with builder.inside(block):
            inner = _side(scope, side, seeds, bases)
            left = {x: inner.scalars[x] for x in inner.outer(inner.scalars)}
            left |= {array: inner.take_whole(array) for array in summed}
            terms = inner.terms(inner.outer(inner.arrays))
        exports = Exports(builder, block)
        lifted += [(array, exports.draft(term), taken) for array, term in terms]
        sides.append(left | {outer: node for node, outer in exports.stand_ins.items()})
    every = sides[0] | sides[1]
    for block, left in zip(blocks, sides, strict=True):
        with builder.inside(block):
            block.results = tuple([left.get(key) or _blank(scope, every[key]) for key in every])
    joined = dict(zip(every, builder.join(condition, blocks[0], blocks[1], start), strict=True))
    for node, change in joined.items():
        scope.add(node, change)
    for array, draft, taken in lifted:
        scope.add(array, out_of_branch(builder, draft, joined, taken))


def _side(
    scope: Scope, side: Block, seeds: dict[int, Node | Adjoint], bases: dict[Node, Node | None]
) -> Scope:
    inner = scope.enter(side)
    for array, base in bases.items():
        if base:
            inner.add(array, base)
    for position, seed in seeds.items():
        inner.add(side.results[position], seed)
    inner.back(is_branch=True)
    return inner


def _blank(scope: Scope, like: Node) -> Node:
    """For the side that has no such value. Sizes that both sides know are kept."""
    builder, outside = scope.builder, set(scope.builder.block.outwards())
    shape = [size if size.block in outside else builder.i32(0) for size in like.shape]
    return builder.zeros(like.type, tuple(shape))


_RULES: Final[dict[type[ir.Statement], Callable[[Scope, Any], None]]] = {
    ir.Read: _read,
    ir.Call: _call,
    ir.Literal: _literal,
    ir.Derived: _derived,
    ir.If: _if,
    ir.Loop: loops.reverse_loop,
    ir.Sweep: operators.reverse_sweep,
    ir.Scatter: operators.reverse_scatter,
    ir.Split: operators.reverse_split,
}
