"""The adjoint of an array: a sum of terms, each of which becomes the cheapest operator it can.

for i, j, k: add dc[i, j] * b[k, j] at [i, k]  =>  tabulate(|i, k| sum(|j| dc[i, j] * b[k, j]))
for i: add dy[i] at [i + 1]                    =>  tabulate(|i| dy[i - 1])
for i: add dy[i] at [is[i]]                    =>  a histogram
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Final, TypeAlias

from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.derivatives.factoring import factored
from wyn.egraph.derivatives.indexing import Indexing, total
from wyn.egraph.derivatives.setting import Setting
from wyn.egraph.derivatives.terms import Term, conjuncts, cost_of
from wyn.egraph.ir import Node, Nodes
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
        gathered = self._gathered([Indexing(term) for term in self.terms], shape)
        direct = [indexing for indexing in gathered if not indexing.reduced]
        cost = sum(cost_of(term.own) for term in self.terms)
        if len(direct) < len(self.terms) or cost > _MOST_INLINED:
            self.base, self.terms, direct = self.array(shape, in_thread), [], []
        return partial(self._element, self.base, [(x, x.solved) for x in direct])

    def array(self, shape: Nodes, in_thread: bool) -> Node:
        builder, base = self._builder, self.base
        indexings = [Indexing(x if in_thread else factored(builder, x)) for x in self.terms]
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

    def _gathered(self, indexings: list[Indexing], shape: Nodes) -> list[Indexing]:
        """A gather visits the whole array, so it is not for a term that touches little of it."""
        solvable = [x for x in indexings if x.is_solvable]
        if is_small(shape):
            return [x for x in solvable if not (x.is_partial and x.reduced)]
        points = [x for x in solvable if x.is_partial]
        takes_points = not self.base and len(points) <= _FEW_POINTS

        def is_worth_it(indexing: Indexing) -> bool:
            if indexing.is_partial:
                return takes_points and not indexing.reduced
            is_costly = indexing.reduced and indexing.is_injective
            return not (self.base or is_costly) or indexing.spans(shape)

        return list(filter(is_worth_it, solvable))

    def _tabulated(
        self, shape: Nodes, base: Node | None, terms: list[tuple[Indexing, dict[int, int]]]
    ) -> Nodes:
        origin = ir.Origin("adjoint", self._builder.span)
        return self._builder.tabulate(shape, lambda at: [self._element(base, terms, at)], origin)

    def _element(
        self, base: Node | None, terms: list[tuple[Indexing, dict[int, int]]], at: Nodes
    ) -> Node:
        builder = self._builder
        parts = [builder.item(base, *at)] if base else []
        parts += [indexing.gather(builder, solved, at) for indexing, solved in terms]
        return reduce(partial(builder.op, "add"), parts) if parts else builder.zeros(self._scalar)

    def _writes(self, base: Node, indexing: Indexing) -> tuple[Nodes, Callable[[Nodes], Nodes]]:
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
            given = conjuncts(builder.all(*map(builder.within, place(at), base.shape)))
            found = total(builder, term, indexing.unused, lambda free: known | free, given)
            old = [builder.item(base, *place(at))] if indexing.is_injective else []
            return (reduce(partial(builder.op, "add"), [*old, found]),)

        origin = ir.Origin("adjoint", builder.span)
        (values,) = builder.tabulate(space, value, origin) if space else value(())

        def write(at: Nodes) -> Nodes:
            valid = builder.all(*map(builder.within, indices := place(at), base.shape))
            return valid, *indices, builder.item(values, *at) if at else values

        return space, write

    def _by_histograms(self, base: Node, indexings: list[Indexing], in_thread: bool) -> Node:
        """A histogram has one dimension, both of bins and of values. Terms that keep to one column
        get a histogram of only that, whose fewer bins may fit a faster memory."""
        builder, shape, zero = self._builder, base.shape, self._builder.zeros(self._scalar)
        columns: dict[tuple[Node | None, ...], list[Indexing]] = {}
        for indexing in indexings:
            fixed = tuple([x if x.value is not None else None for x in indexing.term.indices])
            columns.setdefault(fixed, []).append(indexing)

        def flat(space: Nodes, build: Callable[[Nodes], Sequence[Node]]) -> Nodes:
            count = builder.op("max", builder.product(space), 0)
            return builder.tabulate((count,), lambda at: build(builder.unravel(at[0], space)))

        def free(fixed: Sequence[Node | None], at: Sequence[Node]) -> Nodes:
            return tuple([index for index, known in zip(at, fixed, strict=True) if not known])

        def keyed(
            fixed: Sequence[Node | None], write: Callable[[Nodes], Nodes], at: Nodes
        ) -> Nodes:
            valid, *indices, value = write(at)
            key = builder.ravel(free(fixed, indices), free(fixed, shape))
            is_tested = valid is builder.within(key, builder.product(free(fixed, shape)))
            return key if is_tested else builder.select(valid, key, builder.i32(-1)), value

        totals = {}
        for fixed, terms in columns.items():
            (bins,) = flat(free(fixed, shape), lambda _: [zero]) if shape[1:] else (base,)
            for indexing in terms:
                space, write = self._writes(base, indexing)
                keys, values = flat(space, partial(keyed, fixed, write))
                bins = self._setting.histogram(bins, keys, values, in_thread)
            totals[fixed] = bins

        def element(at: Nodes) -> Nodes:
            total = builder.item(base, *at)
            for fixed, bins in totals.items():
                is_there = [builder.op("eq", x, y) for x, y in zip(at, fixed, strict=True) if y]
                found = builder.item(bins, builder.ravel(free(fixed, at), free(fixed, shape)))
                total = builder.op(
                    "add", total, builder.select(builder.all(*is_there), found, zero)
                )
            return (total,)

        return builder.tabulate(shape, element)[0] if shape[1:] else bins


def whole(builder: Builder, array: Node) -> Term:
    return Term.dense(builder, array.shape, lambda at: builder.item(array, *at))


def scattered(
    builder: Builder,
    array: Node,
    shape: Nodes,
    write: Callable[[Nodes], Nodes],
    name: str = "adjoint",
) -> Node:
    body = builder.fill(builder.block_over(shape), write)
    origins = (ir.Origin(name, builder.span),) if shape else ()
    return builder.scatter(ir.Scatter((array,), (0,), shape, body, None, origins))[0]


def saved(builder: Builder, tape: Node, slot: Node, value: Node, name: str = "adjoint") -> Node:
    def write(at: Nodes) -> Nodes:
        place = (slot, *at)
        valid = builder.all(*map(builder.within, place, tape.shape))
        return valid, *place, builder.item(value, *at) if at else value

    return scattered(builder, tape, value.shape, write, name)
