"""The adjoint of an array: a sum of terms, each of which becomes the cheapest operator it can.

    for i, j, k: add dc[i, j] * b[k, j] at [i, k]  =>  tabulate(|i, k| sum(|j| dc[i, j] * b[k, j]))
    for i: add dy[i] at [i + 1]                    =>  tabulate(|i| dy[i - 1])
    for i: add dy[i] at [is[i]]                    =>  a histogram

An index is solved for one of its axes, if it is a sum of axes. The other axes are then reduced.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Final, TypeAlias

from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.derivatives.setting import Setting
from wyn.egraph.derivatives.terms import Term, conjuncts, cost_of, formula
from wyn.egraph.ir import Node, Nodes
from wyn.egraph.linear import linear
from wyn.egraph.walk import is_small
from wyn.prims.scalars import Scalar

Element: TypeAlias = Callable[[Nodes], Node]

_MOST_INLINED: Final = 64
"""The cost up to which the terms of an element are computed where it is read."""
_FEW_POINTS: Final = 2


class Adjoint:
    def __init__(self, setting: Setting, scalar: Scalar, base: Node | None = None) -> None:
        self._setting, self._builder, self._scalar = setting, setting.builder, scalar
        self.base = base
        """An array that the terms are yet to be added to."""
        self.terms: list[Term] = []

    def add_array(self, array: Node) -> None:
        if self.base:
            self.terms.append(whole(self._builder, array))
        else:
            self.base = array

    def absorb(self, other: Adjoint) -> None:
        self.terms += other.terms
        if other.base:
            self.add_array(other.base)

    def reader(self, shape: Nodes, in_thread: bool) -> Element:
        """For a reader that takes each element once. What it emits can be part of a term."""
        gathered = self._gathered([_Indexing(term) for term in self.terms], shape)
        direct = [indexing for indexing in gathered if not indexing.reduced]
        cost = sum(cost_of(term.own) for term in self.terms)
        if len(direct) < len(self.terms) or cost > _MOST_INLINED:
            self.base, self.terms, direct = self.array(shape, in_thread), [], []
        return partial(self._element, self.base, [(x, x.solved) for x in direct])

    def array(self, shape: Nodes, in_thread: bool) -> Node:
        builder, base = self._builder, self.base
        indexings = [_Indexing(term) for term in self.terms]
        gathered = self._gathered(indexings, shape)
        plain = [(x, x.solved) for x in gathered if not x.has_choice]
        for indexing in gathered:
            if indexing.has_choice:
                (found,) = builder.branch(
                    indexing.prefers_outer(builder),
                    partial(self._tabulated, shape, base, [(indexing, indexing.solved)]),
                    partial(self._tabulated, shape, base, [(indexing, indexing.solved_inwards)]),
                )
                base = found
        if plain or not base or base.shape != shape:
            (base,) = self._tabulated(shape, base, plain)
        rest = [indexing for indexing in indexings if indexing not in gathered]
        for indexing in rest:
            if indexing.is_injective:
                space, write = self._writes(base, indexing)
                base = scattered(builder, base, space, write)
        colliding = [indexing for indexing in rest if not indexing.is_injective]
        return self._by_histograms(base, colliding, in_thread) if colliding else base

    def _gathered(self, indexings: list[_Indexing], shape: Nodes) -> list[_Indexing]:
        """A gather visits the whole array, so it is not for a term that touches little of it."""
        solvable = [x for x in indexings if x.is_solvable]
        if is_small(shape):
            return [x for x in solvable if not (x.is_partial and x.reduced)]
        points = [x for x in solvable if x.is_partial]
        takes_points = not self.base and len(points) <= _FEW_POINTS
        return [
            x
            for x in solvable
            if (takes_points and not x.reduced if x.is_partial else not self.base or x.spans(shape))
        ]

    def _tabulated(
        self, shape: Nodes, base: Node | None, terms: list[tuple[_Indexing, dict[int, int]]]
    ) -> Nodes:
        origin = ir.Origin("adjoint", self._builder.span)
        return self._builder.tabulate(shape, lambda at: [self._element(base, terms, at)], origin)

    def _element(
        self, base: Node | None, terms: list[tuple[_Indexing, dict[int, int]]], at: Nodes
    ) -> Node:
        builder = self._builder
        parts = [builder.item(base, *at)] if base else []
        parts += [indexing.gather(builder, solved, at) for indexing, solved in terms]
        return reduce(partial(builder.op, "add"), parts) if parts else builder.zeros(self._scalar)

    def _writes(self, base: Node, indexing: _Indexing) -> tuple[Nodes, Callable[[Nodes], Nodes]]:
        """An index space, and for each index whether to write, where and what. If no two writes
        can collide, they include what was there."""
        builder, term = self._builder, indexing.term
        used = [axis for axis in range(len(term.axes)) if axis not in indexing.unused]
        space = tuple([term.axes[axis] for axis in used])

        def place(at: Nodes) -> Nodes:
            known = dict(zip(used, at, strict=True))
            point = [known.get(axis, builder.i32(0)) for axis in range(len(term.axes))]
            return term.at(builder, point).all(term.indices)

        def value(at: Nodes) -> Nodes:
            known = dict(zip(used, at, strict=True))
            total = _total(builder, term, indexing.unused, lambda free: known | free)
            old = [builder.item(base, *place(at))] if indexing.is_injective else []
            return (reduce(partial(builder.op, "add"), [*old, total]),)

        origin = ir.Origin("adjoint", builder.span)
        (values,) = builder.tabulate(space, value, origin) if space else value(())

        def write(at: Nodes) -> Nodes:
            valid = builder.all(*map(builder.within, indices := place(at), base.shape))
            return valid, *indices, builder.item(values, *at) if at else values

        return space, write

    def _by_histograms(self, base: Node, indexings: list[_Indexing], in_thread: bool) -> Node:
        """A histogram has one dimension, both of bins and of values."""
        builder, shape = self._builder, base.shape

        def flat(space: Nodes, build: Callable[[Nodes], Sequence[Node]]) -> Nodes:
            count = builder.op("max", builder.product(space), 0)
            return builder.tabulate((count,), lambda at: build(builder.unravel(at[0], space)))

        def keyed(write: Callable[[Nodes], Nodes], at: Nodes) -> Nodes:
            valid, *indices, value = write(at)
            return builder.select(
                valid, builder.ravel(tuple(indices), shape), builder.i32(-1)
            ), value

        (bins,) = flat(shape, lambda at: [builder.item(base, *at)]) if shape[1:] else (base,)
        for indexing in indexings:
            space, write = self._writes(base, indexing)
            keys, values = flat(space, partial(keyed, write))
            bins = self._setting.histogram(bins, keys, values, in_thread)
        if not shape[1:]:
            return bins
        return builder.tabulate(shape, lambda at: [builder.item(bins, builder.ravel(at, shape))])[0]


def whole(builder: Builder, array: Node) -> Term:
    return Term.dense(builder, array.shape, lambda at: builder.item(array, *at))


def scattered(builder: Builder, array: Node, shape: Nodes, write: Callable[[Nodes], Nodes]) -> Node:
    body = builder.fill(builder.block_over(shape), write)
    origins = (ir.Origin("adjoint", builder.span),) if shape else ()
    return builder.scatter(ir.Scatter((array,), (0,), shape, body, None, origins))[0]


def _total(
    builder: Builder,
    term: Term,
    reduced: Sequence[int],
    locate: Callable[[dict[int, Node]], dict[int, Node]],
) -> Node:
    """The sum over some axes. `locate` takes their indices, and gives those of all the axes."""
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
        tests = list(dict.fromkeys(conjuncts(guard)))
        outer.extend(x for x in tests if x.block.depth <= depth)
        varying = builder.all(*[x for x in tests if x.block.depth > depth])
        return builder.select(varying, here(term.value), zero)

    total = inner({})
    return builder.select(builder.all(*outer), total, zero)


class _Indexing:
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
        self.is_injective = is_affine and not self.has_choice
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
            return is_near or any(reaches(choice, size) for choice in choices)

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
        return builder.select(is_there, _total(builder, term, self._reduced(solved), locate), zero)
