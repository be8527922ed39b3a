"""How the indices of a term depend on its axes.

An index that is a sum of axes is solved for one of them. The axes that are left are then reduced.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.derivatives.terms import Term, conjuncts, formula, inputs_of
from wyn.egraph.ir import Node, Nodes
from wyn.egraph.linear import linear


def total(
    builder: Builder,
    term: Term,
    reduced: Sequence[int],
    locate: Callable[[dict[int, Node]], dict[int, Node]],
    given: Sequence[Node] = (),
) -> Node:
    """The sum over some axes. `locate` takes their indices, and gives those of all the axes. The
    sum is used only if the conditions that are `given` hold."""
    zero, depth, outer = builder.zeros(term.value.type), builder.block.depth, list[Node]()

    def inner(free: dict[int, Node]) -> Node:
        if len(free) < len(reduced):
            axis, fold = reduced[len(free)], builder.folding("add", zero)
            space, origin = (term.axes[axis],), ir.Origin("adjoint", builder.span)
            return builder.reduce(space, lambda at: [inner(free | {axis: at[0]})], fold, origin)[0]
        known = locate(free)
        point = [known[axis] for axis in range(len(term.axes))]
        here = term.at(builder, point)
        guard = builder.all(here(term.guard), *map(builder.within, point, term.axes))
        tests = [x for x in dict.fromkeys(conjuncts(guard)) if x not in given]
        outer.extend(x for x in tests if x.block.depth <= depth)
        varying = builder.all(*[x for x in tests if x.block.depth > depth])
        return builder.select(varying, here(term.value), zero)

    found = inner({})
    return builder.select(builder.all(*outer), found, zero)


class Indexing:
    """How the indices of a term depend on its axes."""

    def __init__(self, term: Term) -> None:
        self.term = term
        depth = term.params[0].block.depth if term.params else 0

        def axes_in(node: Node) -> list[int]:
            found = formula([node], depth) if term.params else ()
            return [axis for axis, param in enumerate(term.params) if param in found]

        self._uses = [axes_in(index) for index in term.indices]
        self._forms = [linear(index) for index in term.indices]
        used = [axis for axes in self._uses for axis in axes]
        self.unused = [axis for axis in range(len(term.axes)) if axis not in used]
        is_affine = all(
            [axis for atom in form.terms for axis in axes_in(atom) if atom not in term.params] == []
            and all(term.params[axis] in form.terms for axis in axes)
            for form, axes in zip(self._forms, self._uses, strict=True)
        )
        self.has_choice = any(len(axes) > 1 for axes in self._uses)
        self.is_injective = {term.params[axis] for axis in used} <= _determined(term)
        self.is_solvable = (
            is_affine
            and len(used) == len(set(used))
            and all(abs(form.terms.get(x, 1)) == 1 for form in self._forms for x in term.params)
        )
        self.is_partial = not all(self._uses)
        self.solved = {dim: axes[0] for dim, axes in enumerate(self._uses) if axes}
        """For a dimension of the array, the axis that its index is solved for."""
        self.solved_inwards = {dim: axes[-1] for dim, axes in enumerate(self._uses) if axes}
        self.reduced = self._reduced(self.solved)

    def _reduced(self, solved: dict[int, int]) -> list[int]:
        return [axis for axis in range(len(self.term.axes)) if axis not in solved.values()]

    def prefers_outer(self, builder: Builder) -> Node:
        """Whether solving for the outer axes leaves less to reduce, as in a convolution."""
        outer, inner = (
            builder.product([self.term.axes[axis] for axis in solved.values()])
            for solved in (self.solved, self.solved_inwards)
        )
        return builder.op("le", inner, outer)

    def spans(self, shape: Nodes) -> bool:
        """Whether it is known to reach nearly all of an array."""

        def reaches(extent: Node, size: Node) -> bool:
            choices = extent.operands("min") or extent.operands("max")
            is_near = not linear(extent).plus(linear(size), -1).terms and (
                size.integer is None or 2 * extent.high >= size.integer
            )
            # A slice's end is clamped to the size, and may be far less. Two lengths are equal.
            ends = [x for x in extent.operands("min") if x.unclamped is not x]
            return is_near or any(reaches(choice, size) for choice in ends or choices)

        return all(reaches(self.term.axes[axis], shape[dim]) for dim, axis in self.solved.items())

    def gather(self, builder: Builder, solved: dict[int, int], at: Nodes) -> Node:
        """All that the term adds at one place."""
        term, op = self.term, builder.op

        def locate(free: dict[int, Node]) -> dict[int, Node]:
            known = free | dict.fromkeys(solved.values(), builder.i32(0))
            here = term.at(builder, [known[axis] for axis in range(len(term.axes))])
            for dim, axis in solved.items():
                ends = at[dim], here(term.indices[dim])
                known[axis] = op("sub", *ends[:: self._forms[dim].terms[term.params[axis]]])
            return known

        origin = term.at(builder, [builder.i32(0)] * len(term.axes))
        fixed = [dim for dim in range(len(at)) if dim not in solved]
        is_there = builder.all(*[op("eq", at[dim], origin(term.indices[dim])) for dim in fixed])
        zero = builder.zeros(term.value.type)
        if is_there is builder.false:
            return zero
        return builder.select(is_there, total(builder, term, self._reduced(solved), locate), zero)


def _determined(term: Term) -> set[Node]:
    """What the indices tell. A sum tells its one unknown part, and `a * m + b` both if `b < m`."""
    known, own = set(term.indices), term.own
    extents = dict(zip(term.params, term.axes, strict=True))

    def is_known(node: Node) -> bool:
        inputs = inputs_of(node)
        return node in known or node not in own or (bool(inputs) and all(map(is_known, inputs)))

    def told(node: Node) -> list[Node]:
        form = linear(node)
        unknown = [atom for atom in form.terms if not is_known(atom)]
        for low, high in [unknown, unknown[::-1]] if len(unknown) == 2 else ():
            if low in extents and form.terms[low] == 1:
                if extents[low].value == form.terms[high]:
                    return unknown
                if extents[low] in high.operands("mul") and form.terms[high] == 1:
                    return [low, *high.args]
        return unknown if len(unknown) == 1 else []

    while more := {found for node in known for found in told(node)} - known:
        known |= more
    return known
