"""Takes out of a term's sum the factors that do not vary in it.

    for n, i, j: add a[i, j] * g[n, i] at [j]  =>  for i, j: add a[i, j] * sum(g[:, i]) at [j]

So the adjoint of what is added to all the rows of a product's operand needs no product of its own.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial, reduce

from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.derivatives.indexing import total
from wyn.egraph.derivatives.terms import Term, formula
from wyn.egraph.ir import Node
from wyn.egraph.walk import is_small


def factored(builder: Builder, term: Term) -> Term:
    """The partial sums are stored, so they must be fewer than the elements of what they read."""
    if len(term.axes) < 2:
        return term
    depth, factors = term.params[0].block.depth, _factors(term.value, term.own)

    def axes_in(nodes: Iterable[Node]) -> list[int]:
        found = formula(nodes, depth)
        return [axis for axis, param in enumerate(term.params) if param in found]

    placing = axes_in([term.guard, *term.indices])
    for axis in (axis for axis in range(len(term.axes)) if axis not in placing):
        varying = [x for x in factors if axis in axes_in([x])]
        own = axes_in(varying)
        reads = [x for x in formula(varying, depth) if isinstance(x.source, ir.Read)]
        others = tuple([size for n, size in enumerate(term.axes) if n not in own])
        if not is_small(others, 4) and any(axes_in([read]) == own for read in reads):
            fixed = [x for x in factors if x not in varying]
            return factored(builder, _summed(builder, term, axis, own, varying, fixed))
    return term


def _factors(value: Node, own: set[Node]) -> list[Node]:
    """One that comes again stays whole, or repeated squaring would give exponentially many."""
    found, pending, seen = [], [value], set()
    while pending:
        node = pending.pop()
        parts = node.operands("mul") if node in own and node not in seen else ()
        seen.add(node)
        pending += parts
        found += [] if parts else [node]
    return found


def _summed(
    builder: Builder, term: Term, axis: int, own: list[int], varying: list[Node], fixed: list[Node]
) -> Term:
    """`own` are the axes of the factors that are `varying`."""
    kept, rest = ([n for n in axes if n != axis] for axes in (own, range(len(term.axes))))
    zeros = dict.fromkeys(range(len(term.axes)), builder.i32(0))

    def product(factors: Sequence[Node]) -> Node:
        return reduce(partial(builder.op, "mul"), factors)

    def partial_sum(at: Sequence[Node]) -> list[Node]:
        known = zeros | dict(zip(kept, at, strict=True))
        inner = Term(builder.true, (), product(varying), term.axes, term.params)
        return [total(builder, inner, [axis], lambda free: known | free)]

    def parts(at: Sequence[Node]) -> list[Node]:
        point = zeros | dict(zip(rest, at, strict=True))
        here = term.at(builder, list(point.values()))
        found = builder.item(sums, *[point[n] for n in kept]) if kept else sums
        has_any = builder.op("lt", builder.i32(0), term.axes[axis])
        guard = builder.all(here(term.guard), has_any)
        return [guard, product([*here.all(fixed), found]), *here.all(term.indices)]

    space, origin = tuple([term.axes[n] for n in kept]), ir.Origin("adjoint", builder.span)
    (sums,) = builder.tabulate(space, partial_sum, origin) if kept else partial_sum(())
    return Term.over(builder, tuple([term.axes[n] for n in rest]), parts)
