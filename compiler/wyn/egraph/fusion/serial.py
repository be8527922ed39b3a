"""Gives a loop a second version that one thread runs whole, for when its rounds are little work.

Where the host walks the plan, each operator of each round otherwise costs it microseconds.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial

from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.fusion.chunks import CHUNK
from wyn.egraph.fusion.regularity import is_uniform, operators_in, outermost
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.liveness import Liveness
from wyn.egraph.rewriter import Rewriter, pick
from wyn.egraph.walk import is_small, nested, plan_called

_FEW_ROUNDS = 64


def version_light_loops(body: Block, most: int) -> Block | None:
    """`most` is how many elements the operators of a round may have in all."""
    loops = {s for s in outermost(body) if isinstance(s, ir.Loop) and _may_be_light(s)}
    return _Versioner(body, loops, most).body(body) if loops else None


def _is_planned(statement: ir.Statement) -> bool:
    inside = (operator for block in statement.blocks for operator in operators_in(block))
    return isinstance(statement, ir.Loop) and any(not is_small(x.shape) for x in inside)


def _may_be_light(loop: ir.Loop) -> bool:
    """Only an innermost one counts, so that code at most doubles."""
    inside = list(nested([loop]))
    sizes = [size for s in inside for result in s.results for size in result.shape]
    return (
        _is_planned(loop)
        and not (loop.count and loop.count.high <= _FEW_ROUNDS)
        and not any(_is_planned(s) for block in loop.blocks for s in outermost(block))
        and not any(counter.name == CHUNK for counter in loop.body.params)
        and not any(map(plan_called, inside))
        and all(_limit(size, loop) for size in sizes + [x for s in inside for x in _space(s)])
    )


def _space(statement: ir.Statement) -> Nodes:
    return statement.shape if isinstance(statement, ir.Operator) else ()


def _limit(size: Node, loop: ir.Loop) -> Node | None:
    """A bound from before the loop."""
    if is_uniform([size], loop.head):
        return size
    if size.unclamped is not size:
        return _limit(size.unclamped, loop)
    caps = size.operands("min") or filter(None, [size.extent])
    return next(filter(None, [_limit(cap, loop) for cap in caps]), None)


class _Versioner(Rewriter):
    def __init__(self, body: Block, loops: set[ir.Loop], most: int) -> None:
        super().__init__(Builder(optimize=True), Liveness(body))
        self._loops, self._most = loops, most

    def on_loop(self, old: ir.Loop) -> None:
        if old not in self._loops:
            super().on_loop(old)
            return
        results = pick(old.results, self.alive(old.state))

        def version(*, is_serial: bool) -> Nodes:
            self.scope(old.head.depth).copy_loop(old, is_serial=is_serial)
            return self.nodes(results)

        work = self._work(old.head.statements + old.body.statements, old)
        sides = [partial(version, is_serial=side) for side in (True, False)]
        self.bind(results, self.builder.branch(self.builder.op("le", work, self._most), *sides))

    def _work(self, statements: Iterable[ir.Statement], loop: ir.Loop) -> Node:
        """It sticks just above the most, so that nothing overflows."""
        op, total = self.builder.op, self.builder.i32(0)
        for statement in statements:
            inside = [s for block in statement.blocks for s in block.statements]
            work = self._work(inside, loop)
            for size in _space(statement):
                factor = op("min", self.node(_limit(size, loop) or size), self._most + 1)
                work = op("min", op("mul", op("max", work, 1), factor), self._most + 1)
            total = op("add", total, work)
        return op("min", total, self._most + 1)
