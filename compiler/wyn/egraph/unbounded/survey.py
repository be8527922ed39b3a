"""Finds the arrays that a thread would have no room for."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from wyn.check.interface import Interface
from wyn.egraph import ir
from wyn.egraph.bounds import Bounds
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.walk import nested
from wyn.prims.scalars import I32, U32

_SMALL_TABLE = 1 << 16


class Unbounded(NamedTuple):
    sizes: Nodes
    """Those of its shape that have no bound."""
    operator: ir.Operator | None
    """The one whose threads make it. None in an entry that runs once per invocation."""


def unbounded_arrays(body: Block, interface: Interface) -> dict[Node, Unbounded]:
    """In the order in which they are made."""
    if interface.stage != "compute":
        return _in_stage(body.statements)
    if interface.per_invocation:
        bounds = Bounds(lambda node: "given" if node in body.params else None)
        return _survey(body.statements, bounds, None)
    found = _in_stage([s for s in nested(body.statements) if isinstance(s, ir.Draw)])
    for operator in _outermost(body):
        inside = [statement for block in operator.blocks for statement in block.statements]
        found |= _survey(inside, _outside(operator, []), operator)
    return found


def tables(body: Block) -> dict[ir.Operator, dict[Node, Node]]:
    """Pairs of sizes of a thread's array that both differ between threads, the later first. The
    product of their bounds may be far more than any thread needs."""
    found: dict[ir.Operator, dict[Node, Node]] = {}
    for operator in _outermost(body):
        for array in (x for s in nested(operator.body.statements) for x in s.results):
            own = [x for x in array.shape if x.block.depth >= operator.body.depth and x.high > 1]
            own = sorted(own, key=lambda size: (size.block.depth, size.id))[-2:]
            is_computed = all(x.prim or isinstance(x.source, ir.Split) for x in own)
            if len(own) == 2 and is_computed and own[0].high * own[1].high > _SMALL_TABLE:
                found.setdefault(operator, {}).setdefault(own[1], own[0])
    return found


def _in_stage(statements: list[ir.Statement]) -> dict[Node, Unbounded]:
    bounds = Bounds(lambda _: None)
    arrays = _arrays(statements, bounds)
    return {array: Unbounded((), None) for array in arrays if not bounds.fits(array.shape)}


def _outermost(block: Block) -> Iterator[ir.Operator]:
    for statement in block.statements:
        if isinstance(statement, ir.Operator):
            yield statement
        elif not isinstance(statement, ir.Draw):
            for inner in statement.blocks:
                yield from _outermost(inner)


def known_before(statement: ir.Statement, sizes: Nodes) -> list[Node]:
    """The values from outside a statement that bound these sizes in it."""
    if not statement.blocks:
        return list(sizes)
    asked: list[Node] = []
    bounds = _outside(statement, asked)
    _arrays([statement], bounds)
    bounds.capacity(sizes)
    return asked


def has_room(statement: ir.Statement) -> bool:
    """Whether one thread could run it, with room that is set aside before."""
    return not _survey([statement], _outside(statement, []), None)


def _outside(statement: ir.Statement, asked: list[Node]) -> Bounds:
    depth = statement.blocks[0].depth

    def known(node: Node) -> str | None:
        is_count = node.type in (I32, U32) and node.high <= I32.highest
        if node.block.depth >= depth or node.source is statement or not is_count:
            return None
        asked.append(node)
        return "outside"

    return Bounds(known)


def _survey(
    statements: list[ir.Statement], bounds: Bounds, operator: ir.Operator | None
) -> dict[Node, Unbounded]:
    return {
        array: Unbounded(sizes, operator)
        for array in _arrays(statements, bounds)
        if (sizes := tuple([_room(size) for size in array.shape if bounds.upper(size) is None]))
    }


def _room(size: Node) -> Node:
    """A filter needs room for all that it is given."""
    return _room(size.source.shape[0]) if isinstance(size.source, ir.Split) else size


def _arrays(statements: list[ir.Statement], bounds: Bounds) -> list[Node]:
    """Also shows `bounds` the loops."""
    arrays: list[Node] = []
    for statement in nested(statements):
        if isinstance(statement, ir.Loop):
            bounds.enter(statement)
        arrays += [result for result in statement.results if result.shape]
    return arrays
