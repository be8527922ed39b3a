"""Finds the costly scalars that every thread of a statement would compute alike."""

from __future__ import annotations

from collections.abc import Container, Iterable

from wyn.egraph import ir
from wyn.egraph.ir import Node, Nodes
from wyn.egraph.walk import nested, operands

_WORTH_A_KERNEL = 64
_WORTH_A_LOAD = 16
_STAGES_GAIN = 4


def common_work(statement: ir.Statement, stored: Container[Node], *, is_free: bool) -> Nodes:
    """`is_free` if a kernel of one thread runs before the statement anyway."""
    depth = statement.blocks[0].depth
    operators = [s for s in nested([statement]) if isinstance(s, ir.Operator | ir.Draw)]
    blocks = [block for operator in operators for block in operator.blocks]
    used = [node for block in blocks for node in (*operands(block.statements), *block.results)]
    inner = _computed(used, stored, depth)
    edge = dict.fromkeys([*used, *(arg for node in inner for arg in node.args)])
    common = [node for node in edge if node.prim and node.block.depth < depth]
    # A stage runs for each pixel, and has no loop over several from which a driver could hoist.
    scale = _STAGES_GAIN if isinstance(statement, ir.Draw) else 1
    costly = tuple([node for node in common if scale * _cost([node], stored) >= _WORTH_A_LOAD])
    return costly if is_free or _cost(costly, stored) >= _WORTH_A_KERNEL else ()


def _computed(roots: Iterable[Node], stored: Container[Node], depth: int = 0) -> list[Node]:
    """The pure nodes that the roots need, at that depth or deeper."""
    found: dict[Node, None] = {}
    pending = list(roots)
    while pending:
        node = pending.pop()
        if node.prim and node.block.depth >= depth and node not in found and node not in stored:
            found[node] = None
            pending += node.args
    return list(found)


def _cost(roots: Iterable[Node], stored: Container[Node]) -> int:
    return sum(node.prim.cost for node in _computed(roots, stored) if node.prim)
