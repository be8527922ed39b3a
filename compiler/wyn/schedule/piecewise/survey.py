"""Finds the operators that can go through their arrays in pieces, and in which pass each can."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Final, TypeAlias

from wyn.check.interface import Array, DataType, Record
from wyn.defunctionalize.boundary import parts
from wyn.egraph import ir
from wyn.egraph.ir import Node, Nodes
from wyn.egraph.walk import nested, operands, reachable

Domain: TypeAlias = ir.Split | None
"""How an array is cut: as the filter that made it, or else at the same indices as the arguments."""

_SHORT: Final = 1 << 12
"""The constant length up to which an array stays whole."""


def outermost_arrays(
    data: DataType | None, leaves: Iterator[Node], *, has_units: bool
) -> Iterator[Nodes]:
    """The leaves of each, which are cut alike. Only with `has_units` is `()` a leaf."""
    if isinstance(data, Record) and data.fields:
        for name in data.core_order:
            yield from outermost_arrays(dict(data.fields)[name], leaves, has_units=has_units)
    elif data:
        own = tuple(islice(leaves, sum(has_units or bool(x.scalar) for x in parts(data, ""))))
        if isinstance(data, Array):
            yield own


def carries(operator: ir.Operator) -> bool:
    """Whether it folds along the dimension that is cut."""
    return isinstance(operator, ir.Sweep) and bool(operator.fold) and len(operator.shape) == 1


def streamed_results(operator: ir.Operator) -> Nodes:
    if isinstance(operator, ir.Scatter):
        return ()
    return tuple([result for result in operator.results if result.shape])


class Survey:
    """An array is streamed if only streaming operators read it, each at its own index. An operator
    streams if the arrays that it makes do."""

    def __init__(self, entry: ir.Entry) -> None:
        interface, body = entry.interface, entry.body
        self._statements, leaves = body.statements, iter(body.params[len(entry.sizes) :])
        self._arguments = [
            array
            for parameter in interface.parameters
            for array in outermost_arrays(parameter.type, leaves, has_units=True)
        ]
        self._results = list(
            outermost_arrays(interface.result, iter(body.results), has_units=False)
        )
        self.domains: dict[Node, Domain] = {}
        """Of the streamed arrays."""
        self.operators: dict[ir.Statement, Domain] = {}
        """Those that stream."""
        whole: set[Node] = set()
        while True:
            self._assume(whole)
            if not (refuted := self.domains.keys() & self._misused()):
                break
            whole |= refuted
        self.waits: dict[ir.Statement, int] = {}
        """How many passes must end before each statement can run."""
        self._order()
        self.passes = 1 + max(map(self.waits.__getitem__, self.operators), default=-1)

    def _assume(self, whole: set[Node]) -> None:
        """That all else streams."""
        self.operators, self.domains = {}, {}
        for array in self._arguments:
            if whole.isdisjoint(array) and array[0].shape[0].high > _SHORT:
                self.domains |= dict.fromkeys(array)
        for statement in self._statements:
            if not isinstance(statement, ir.Operator) or statement.kind in ("sort", "update"):
                continue
            length, made = statement.shape[0], streamed_results(statement)
            if whole.isdisjoint(made) and length.high > _SHORT:
                maker = length.source
                domain = maker if isinstance(maker, ir.Split) and maker in self.operators else None
                self.operators[statement] = domain
                own = statement if isinstance(statement, ir.Split) else domain
                self.domains |= dict.fromkeys(made, own)

    def _misused(self) -> Iterator[Node]:
        for outer in self._statements:
            for statement in nested([outer]):
                if not self._is_aligned(statement, outer):
                    yield from statement.args
                    yield from (result for block in statement.blocks for result in block.results)
        for array in self._results:
            if len({self.domains.get(leaf, "whole") for leaf in array}) > 1:
                yield from array

    def _is_aligned(self, read: ir.Statement, outer: ir.Statement) -> bool:
        return (
            isinstance(read, ir.Read)
            and outer in self.operators
            and self.domains.get(read.array) is self.operators[outer]
            and read.indices[0] is outer.blocks[0].params[0]
        )

    def _order(self) -> None:
        waits: dict[Node, int] = {}
        for statement in self._statements:
            used = reachable(self._needs(statement))
            own = self.waits[statement] = max((waits.get(node, 0) for node in used), default=0)
            if maker := self.operators.get(statement):
                own = self.waits[statement] = max(own, self.waits[maker])
            for result in statement.results:
                is_total = statement in self.operators and result not in self.domains
                waits[result] = own + is_total

    def _needs(self, statement: ir.Statement) -> Sequence[Node]:
        """What follows a filter through its piece need not know how much it keeps in all."""
        if not self.operators.get(statement):
            return list(operands([statement]))
        assert isinstance(statement, ir.Operator)
        fold = None if isinstance(statement, ir.Split) else statement.fold
        return [
            *(statement.arrays if isinstance(statement, ir.Scatter) else ()),
            *statement.shape[1:],
            *(fold.neutral if fold else ()),
            *(size for result in statement.results for size in result.shape[1:]),
            *(x for b in statement.blocks for x in (*b.results, *operands(b.statements))),
        ]
