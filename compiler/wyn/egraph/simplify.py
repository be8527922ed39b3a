"""The scalar optimiser: what copying through the builder does, and motion out of loops.

    map(|x| x / sum(xs), xs)  =>  let total = sum(xs) in map(|x| x / total, xs)

Pure nodes need no moving, as elaboration places them. A statement moves if it is worth it, does
not depend on the round, and is under no branch of the body. In case there are no rounds, its checks
and `while` loops are made to pass at once.
"""

from __future__ import annotations

from dataclasses import field
from functools import partial

from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.guarded import hoist_guarded
from wyn.egraph.induction import copy_as_counted, induction_of
from wyn.egraph.invariants import (
    WORTH_A_KERNEL,
    has_invariant_operator,
    invariant,
    work_saved,
    worth_moving,
)
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.liveness import Liveness
from wyn.egraph.rewriter import Callee, Rewriter, inline_function, rewrite, tidy
from wyn.egraph.walk import (
    SMALL_FUNCTION,
    is_small,
    nested,
    operands,
    reachable,
)
from wyn.support.records import dataclass

_WORTH_HOISTING = 4
_INLINE_TO_HOIST = 200
"""The largest function that is inlined for the sake of its invariant part."""


def simplify(program: ir.Program, *, optimize: bool) -> ir.Program:
    def transform(body: Block, entry: ir.Entry | None, callee: Callee) -> Block:
        if not optimize:
            return tidy(body, optimize=False, callee=callee)
        return hoisted_from_guards(body, callee) if entry else hoisted(body, callee)

    return rewrite(program, transform)


def hoisted_from_guards(body: Block, callee: Callee = lambda f: f) -> Block:
    body = hoisted(body, callee)
    while improved := hoist_guarded(body, Builder(optimize=True)):
        body = hoisted(improved, callee)
    return body


def hoisted(body: Block, callee: Callee = lambda f: f) -> Block:
    while True:  # Each round lifts statements out of one loop, so it ends.
        simplifier = _Simplifier(Builder(optimize=True), Liveness(body), callee)
        body = simplifier.body(body)
        if not (simplifier.progress.moved or has_invariant_operator(body)):
            return body


def hoisted_for_derivative(block: Block, builder: Builder) -> Block:
    """The adjoint of an invariant operator is not invariant, so the operator must move first.
    `block` is in the builder's graph, and keeps its branches and its calls."""
    with builder.speculating(False):
        while True:
            simplifier = _BeforeDerivative(builder, Liveness(block), lambda f: f)
            block = simplifier.body(block)
            if not simplifier.progress.moved:
                if not (improved := hoist_guarded(block, builder)):
                    return block
                block = improved


@dataclass
class _Progress:
    moved: set[ir.Statement] = field(default_factory=set)
    only_if: Node | None = None
    """While a statement is being moved: whether its loop has any rounds."""
    loop_depth: int = 0
    """Of the innermost loop around the new code."""


class _Simplifier(Rewriter):
    def __init__(self, builder: Builder, live: Liveness, callee: Callee) -> None:
        super().__init__(builder, live, callee)
        self.progress = _Progress()

    def statements(self, statements: list[ir.Statement]) -> None:
        super().statements([s for s in statements if s not in self.progress.moved])

    def on_loop(self, old: ir.Loop) -> None:
        if induction := induction_of(old):
            copy_as_counted(self, old, induction)
            self.progress.moved.add(old)  # So that another round looks at the new loop.
            return
        self.carried(old)
        self._hoist(old.head.depth, old.body, (old.count,) if old.count else None, _WORTH_HOISTING)
        outer, self.progress.loop_depth = self.progress.loop_depth, self.builder.block.depth + 1
        super().on_loop(old)
        self.progress.loop_depth = outer

    def on_sweep(self, old: ir.Sweep) -> None:
        self._hoist_from(old)
        super().on_sweep(old)

    def on_scatter(self, old: ir.Scatter) -> None:
        self._hoist_from(old)
        super().on_scatter(old)

    def on_split(self, old: ir.Split) -> None:
        self._hoist_from(old)
        super().on_split(old)

    def _hoist_from(self, operator: ir.Operator) -> None:
        for block in operator.blocks:
            self._hoist(block.depth, block, operator.shape, WORTH_A_KERNEL)

    def fold(self, old: ir.Fold | None) -> ir.Fold | None:
        """In this scope, which has what was moved out of the operator."""

        def combine(left: Nodes, right: Nodes) -> Nodes:
            assert old
            self.bind(old.operator.params, left + right)
            return self.run(old.operator)

        return old and self.builder.fold(self.nodes(old.neutral), combine, old.commutes)

    def on_draw(self, old: ir.Draw) -> None:
        """What a stage computes from captured values alone runs once, before the draw.
        Its checks pass if there are no vertices or no instances."""
        counts = [x for x in old.command.results[:2] if x.block.depth < old.command.depth]
        for block in old.blocks:
            shape = (old.count, *counts) if block in (old.vertex, old.fragment) else (old.count,)
            self._hoist(block.depth, block, shape, WORTH_A_KERNEL)
        super().on_draw(old)

    def condition(self, loop: ir.Loop) -> Node:
        return self.builder.all(super().condition(loop), self.progress.only_if or self.builder.true)

    def on_check(self, old: ir.Check) -> None:
        builder, condition = self.builder, self.node(old.condition)
        if self.progress.only_if:
            condition = builder.op("or", condition, builder.op("not", self.progress.only_if))
        builder.check(condition, old.failure, *self.nodes(old.values))

    def on_call(self, old: ir.Call) -> None:
        builder, function, args = self.builder, self.callee(old.function), self.nodes(old.args)
        call, only_if = partial(self.call, function, args, old.results), self.progress.only_if
        if only_if and (function.has_effect or function.may_spin or function.is_plan):
            results = builder.branch(only_if, call, partial(self._zeros, old.results))
        elif not function.is_plan and self._inlines(function, args):
            results = inline_function(builder, function, args)
        else:
            results = call()
        self.bind(old.results, results)

    def _zeros(self, like: Nodes) -> Nodes:
        zero = self.builder.i32(0)
        shapes = [tuple([zero if n in like else self.node(n) for n in x.shape]) for x in like]
        return tuple(map(self.builder.zeros, [x.type for x in like], shapes))

    def _inlines(self, function: ir.Function, args: Nodes) -> bool:
        return function.size <= SMALL_FUNCTION or self._would_hoist(function, args)

    def _work_saved(self, statement: ir.Statement, body: Block) -> int:
        return work_saved(statement)

    def _would_hoist(self, function: ir.Function, args: Nodes) -> bool:
        body, depth = function.body, self.progress.loop_depth
        fixed = {p for p, arg in zip(body.params, args, strict=True) if arg.block.depth < depth}
        if not 0 < len(fixed) < len(args) or function.size > _INLINE_TO_HOIST:
            return False
        saved = 0
        for node in sorted(reachable([*body.results, *operands(body.statements)]), key=_age):
            if node.prim and all(arg in fixed or arg.value is not None for arg in node.args):
                fixed.add(node)
                saved += node.prim.cost
        return saved >= _WORTH_HOISTING

    def _hoist(self, depth: int, body: Block, shape: Nodes | None, worth: int) -> None:
        """`shape` is None for a `while`, of which we cannot say whether it has any rounds."""
        progress, builder = self.progress, self.builder
        live = [s for s in body.statements if s in self.live.statements]
        found = invariant(live, depth, body, speculative=shape is None)
        moving = worth_moving(found, lambda s: self._work_saved(s, body) >= worth)
        if not moving or shape == ():
            return
        outer = progress.only_if
        entered = [
            builder.op("lt", builder.constant(n.type, 0), n) for n in self.nodes(shape or ())
        ]
        progress.only_if = builder.all(outer or builder.true, *entered)
        self.statements(moving)
        progress.only_if = outer
        progress.moved.update(moving)


class _BeforeDerivative(_Simplifier):
    def _inlines(self, function: ir.Function, args: Nodes) -> bool:
        return False

    def _work_saved(self, statement: ir.Statement, body: Block) -> int:
        """Even a cheap map that is only read has the adjoints of all its elements."""
        if not isinstance(statement, ir.Sweep) or is_small(statement.shape):
            return work_saved(statement)
        others = [s for s in nested(body.statements) if not isinstance(s, ir.Read)]
        whole = {*body.results, *(x for s in others for x in s.args)}
        whole.update(x for s in others for block in s.blocks for x in block.results)
        return WORTH_A_KERNEL if whole.isdisjoint(statement.stored) else work_saved(statement)


def _age(node: Node) -> int:
    return node.id
