"""Which arrays in a value are the payloads of variants, and whether those are in use.

A payload that is not in use may have any size. It takes that of the others when it joins an array.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

from wyn.core import ir as core
from wyn.defunctionalize.values import Leaf, View
from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.ir import Node, Nodes


class Owner(NamedTuple):
    """A variant that a leaf lies in."""

    leaf: int
    """The one that holds the tag."""
    tag: int
    rank: int
    """How many of the leaf's dimensions are outside the sum."""


class Payloads:
    def __init__(self, type: core.Type = core.UNIT) -> None:
        self._owners: dict[int, tuple[Owner, ...]] = {}
        numbers = count()

        def visit(type: core.Type, owners: tuple[Owner, ...], rank: int) -> int:
            """Gives the number of its first leaf."""
            if isinstance(type, core.ArrayType):
                return visit(type.element, owners, rank + 1)
            if not isinstance(type, core.TupleType) or not type.items:
                number = next(numbers)
                if owners:
                    self._owners[number] = owners
                return number
            first = visit(type.items[0], owners, rank)
            for slot, item in enumerate(type.items[1:]):
                tag = type.owners[slot] if type.owners else None
                visit(item, owners if tag is None else (*owners, Owner(first, tag, rank)), rank)
            return first

        visit(type, (), 0)

    def may_be_unused(self, leaf: int, axis: int) -> bool:
        return any(owner.rank <= axis for owner in self._owners.get(leaf, ()))

    def is_used(
        self, builder: Builder, parts: Sequence[Leaf], leaf: int, axis: int, outer: int = 0
    ) -> Node:
        """Whether the size of an axis matters. With `outer`, `parts` are an array of such values,
        and it is enough if it matters in one."""
        owners = [owner for owner in self._owners.get(leaf, ()) if owner.rank <= axis]

        def holds(at: Nodes) -> Node:
            tests = []
            for owner in owners:
                tag = parts[owner.leaf]
                found = (
                    tag.read(builder.true, at[: len(tag.shape)]) if isinstance(tag, View) else tag
                )
                tests.append(builder.op("eq", found, owner.tag))
            return builder.all(*tests)

        shape = parts[leaf].shape[: outer + owners[-1].rank] if owners else ()
        if not shape:
            return holds(())
        space = (builder.op("max", builder.product(shape), 0),)
        body = builder.fill(
            builder.block_over(space), lambda at: [holds(builder.unravel(at[0], shape))]
        )
        either = builder.fold((builder.false,), lambda x, y: [builder.op("or", *x, *y)], True)
        return builder.sweep(ir.Sweep(space, body, either))[0]


NO_PAYLOADS = Payloads()
