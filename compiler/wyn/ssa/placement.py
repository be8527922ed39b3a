"""Chooses a block for each pure node, which is all the code motion that pure code needs.

A node goes to the innermost block that encloses all its uses, so that work stays under the branch
that wants it, and from there out of every loop that it does not depend on.

After Click, "Global Code Motion / Global Value Numbering" (1995).
"""

from __future__ import annotations

from collections.abc import Iterable
from operator import attrgetter

from wyn.egraph import ir
from wyn.egraph.ir import Block, Node
from wyn.egraph.liveness import Liveness

_AGE = attrgetter("id")


def place_nodes(body: Block, live: Liveness) -> dict[Node, Block]:
    users: dict[Node, Block] = {}
    loops = {body: 0}

    def use(nodes: Iterable[Node], block: Block) -> None:
        for node in nodes:
            if node.prim and node in live.nodes and users.setdefault(node, block) is not block:
                users[node] = _common(users[node], block)

    pending = [body]
    use(body.results, body)
    while pending:
        block = pending.pop()
        for statement in block.statements:
            if statement in live.statements:
                use(statement.args, block)
                for inner in statement.blocks:
                    loops[inner] = loops[block] + isinstance(statement, ir.Loop)
                    use(inner.results, inner)
                    pending.append(inner)

    for node in sorted([node for node in live.nodes if node.prim], key=_AGE, reverse=True):
        best = block = users[node]
        while block.depth > node.block.depth and block is not body and block.parent:
            block = block.parent
            if loops[block] < loops[best]:
                best = block
        users[node] = best
        use(node.args, best)
    return users


def _common(x: Block, y: Block) -> Block:
    while x is not y:
        if x.depth < y.depth:
            x, y = y, x
        assert x.parent
        x = x.parent
    return x
