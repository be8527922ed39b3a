"""Kahan summation for a fold that takes its rows one at a time, as by `map2(+)`.

Beside each array of `f32` that is summed goes one of what its additions have rounded away. That
joins the next row.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Final

from wyn.defunctionalize.context import Context
from wyn.defunctionalize.trials import Operator, Trial, scalar_of
from wyn.defunctionalize.values import Leaf, Value, View, leaves, rebuilt, wrap
from wyn.egraph.ir import Node, Nodes
from wyn.egraph.kahan import BLOCK, rounded_away
from wyn.egraph.walk import nested, reachable
from wyn.prims.scalars import F32


class RowSums:
    def __init__(
        self, context: Context, operator: Operator, model: Value, shapes: list[Nodes], count: Node
    ) -> None:
        """The rows have the structure of `model` and these shapes. There are `count` of them."""
        self._builder, self._operator, self._shapes = context.builder, operator, shapes
        is_long = count.high > BLOCK and F32 in map(scalar_of, leaves(model))
        self._sums, added = self._survey(model) if is_long else ([], [])
        self.has_other_sums: Final = added != self._sums
        """Whether it adds in a way that cannot be compensated, as a segmented sum does."""

    def _survey(self, model: Value) -> tuple[list[int], list[int]]:
        """The leaves that the operator only adds, element by element, and all that it ever adds."""
        trial, numbers = (
            Trial(self._builder, self._operator, model, self._shapes),
            range(len(self._shapes)),
        )

        def adds(number: int, value: Node | None) -> bool:
            terms = value.operands("add") if value and value.type is F32 else ()
            return {*terms} == {*trial.unknowns(number)}

        aligned = [n for n in numbers if trial.strays.isdisjoint(trial.unknowns(n))]
        sums = [n for n in aligned if adds(n, trial.element(n))]
        blocks = [block for s in nested(trial.block.statements) for block in s.blocks]
        made = reachable(x for block in blocks for x in block.results)
        return sums, [n for n in numbers if n in sums or any(adds(n, x) for x in made)]

    def nothing_lost(self, *outer: Node) -> Value:
        """For one total, or for an array of them."""
        zero = partial(self._builder.constant, F32, 0)
        return tuple([self._each(outer + self._shapes[n], zero, ()) for n in self._sums])

    def add(self, total: Value, row: Value, lost: Value) -> tuple[Value, Value]:
        """Gives the new total, and what it lacks."""
        builder, terms, bases, rest = self._builder, leaves(row), leaves(total), []

        def carry(base: Node, term: Node, earlier: Node) -> Node:
            term = builder.op("add", term, earlier)
            return rounded_away(builder, base, term, builder.op("add", base, term))

        for number, earlier in zip(self._sums, leaves(lost), strict=True):
            shape, term = self._shapes[number], terms[number]
            terms[number] = self._each(shape, partial(builder.op, "add"), (term, earlier))
            rest.append(self._each(shape, carry, (bases[number], term, earlier)))
        return self._operator(total, rebuilt(row, terms)), tuple(rest)

    def _each(self, shape: Nodes, compute: Callable[..., Node], parts: Sequence[Leaf]) -> Leaf:
        builder = self._builder

        def element(at: Nodes) -> list[Node]:
            return [
                compute(*[x.read(builder.true, at) if isinstance(x, View) else x for x in parts])
            ]

        return wrap(builder, (builder.tabulate(shape, element) if shape else element(()))[0])
