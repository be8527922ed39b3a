"""Kahan summation for a fold that takes its rows one at a time, as by `map2(+)`.

Beside each array of `f32` that is summed goes one of what its additions have rounded away. That
joins the next row.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Final

from wyn.defunctionalize.columns import Operator
from wyn.defunctionalize.context import Context
from wyn.defunctionalize.values import Leaf, Value, View, leaves, rebuilt, wrap
from wyn.egraph import ir
from wyn.egraph.ir import Node, Nodes
from wyn.egraph.kahan import BLOCK, rounded_away
from wyn.egraph.walk import nested, reachable
from wyn.prims.scalars import F32, Scalar


class RowSums:
    def __init__(
        self, context: Context, operator: Operator, model: Value, shapes: list[Nodes], count: Node
    ) -> None:
        """The rows have the structure of `model` and these shapes. There are `count` of them."""
        self._builder, self._operator, self._shapes = context.builder, operator, shapes
        is_long = count.high > BLOCK and F32 in map(_element, leaves(model))
        self._sums, added = self._survey(model) if is_long else ([], [])
        self.has_other_sums: Final = added != self._sums
        """Whether it adds in a way that cannot be compensated, as a segmented sum does."""

    def _survey(self, model: Value) -> tuple[list[int], list[int]]:
        """The leaves that the operator only adds, element by element, and all that it ever adds.
        It is tried on unknowns."""
        builder, width = self._builder, len(self._shapes)
        trial = builder.block_taking([*map(_element, leaves(model))] * 2)
        visited: dict[Node, set[Nodes]] = {unknown: set() for unknown in trial.params}

        def read(unknown: Node, _: Node, at: Nodes) -> Node:
            visited[unknown].add(at)
            return unknown

        def is_sum(number: int, leaf: Leaf) -> bool:
            value, at = leaf.stored if isinstance(leaf, View) else leaf, Nodes()
            while value and isinstance(sweep := value.source, ir.Sweep) and not sweep.fold:
                value, at = sweep.yielded[sweep.stored.index(value)], at + sweep.body.params
            pair = trial.params[number::width]
            is_aligned = all(visited[unknown] <= {at} for unknown in pair)
            terms = value.operands("add") if value and value.type is F32 else ()
            return is_aligned and set(terms) == set(pair)

        both = [
            View(unknown.type, shape, partial(read, unknown), trial) if shape else unknown
            for unknown, shape in zip(trial.params, self._shapes * 2, strict=True)
        ]
        with builder.inside(trial):
            joined = self._operator(rebuilt(model, both), rebuilt(model, both[width:]))
        sums = [number for number, leaf in enumerate(leaves(joined)) if is_sum(number, leaf)]
        blocks = [block for statement in nested(trial.statements) for block in statement.blocks]
        made = reachable(x for block in blocks for x in block.results)
        pairs = [{*x.operands("add")} for x in made if x.type is F32]
        return sums, [n for n in range(width) if n in sums or {*trial.params[n::width]} in pairs]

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


def _element(leaf: Leaf) -> Scalar:
    return leaf.element if isinstance(leaf, View) else leaf.type
