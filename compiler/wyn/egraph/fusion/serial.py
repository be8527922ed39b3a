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
from wyn.egraph.unbounded.survey import has_room
from wyn.egraph.walk import is_small, nested, plan_called, reachable
from wyn.prims.scalars import I32

_FEW_ROUNDS = 64


def version_light_loops(body: Block, most: int) -> Block | None:
    """`most` is how many elements the operators of a round may have in all."""
    loops = {s for s in outermost(body) if isinstance(s, ir.Loop) and _may_be_light(s)}
    return _Versioner(body, loops, most).body(body) if loops else None


def _is_planned(statement: ir.Statement) -> bool:
    inside = (operator for block in statement.blocks for operator in operators_in(block))
    is_long = isinstance(statement, ir.Loop) and not (
        statement.count and statement.count.high <= _FEW_ROUNDS
    )
    return is_long and any(not is_small(x.shape) for x in inside)


def _may_be_light(loop: ir.Loop) -> bool:
    """Only an innermost long one counts, so that code at most doubles."""
    inside = list(nested([loop]))
    sizes = [size for s in inside for result in s.results for size in result.shape]
    return (
        _is_planned(loop)
        and not any(_is_planned(s) for block in loop.blocks for s in outermost(block))
        and not any(counter.name == CHUNK for counter in loop.body.params)
        and not any(map(plan_called, inside))
        and all(
            _limit(size, loop) or _whole(size, loop)
            for size in sizes + [x for s in inside for x in _space(s)]
        )
        and has_room(loop)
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
    caps = size.source.shape if isinstance(size.source, ir.Split) else caps
    return next(filter(None, [_limit(cap, loop) for cap in caps]), None)


def _whole(size: Node, loop: ir.Loop) -> Node | None:
    """The length of the array that has a row of this size, if the data says where its rows end."""
    size = size.unclamped
    if isinstance(size.source, ir.Split):
        return _whole(size.source.shape[0], loop)
    is_read = any(
        isinstance(x.source, ir.Read) and not is_uniform([x], loop.head) for x in reachable([size])
    )
    end = size.operands("sub")[:1]
    return _limit(end[0], loop) if end and is_read and _rounds(loop) else None


def _rounds(loop: ir.Loop) -> Node | None:
    """Its count, or the `n` of an `i < n` in its condition."""
    tests = [x.operands("lt") for x in reachable(loop.head.results)]
    ends = [x[1] for x in tests if x and x[0] in loop.state and is_uniform(x[1:], loop.head)]
    return next((x for x in [loop.count, *ends] if x and x.type is I32), None)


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

    def _usual(self, size: Node, loop: ir.Loop) -> Node:
        """The rounds are taken to share out an array's rows. Should each have them all, only the
        other cores are lost."""
        if limit := _limit(size, loop):
            return self.node(limit)
        whole, rounds = _whole(size, loop), _rounds(loop)
        assert whole and rounds
        return self.builder.quotient(self.node(whole), self.node(rounds))

    def _work(self, statements: Iterable[ir.Statement], loop: ir.Loop) -> Node:
        """It sticks just above the most, so that nothing overflows."""
        op, total = self.builder.op, self.builder.i32(0)
        for statement in statements:
            inside = [s for block in statement.blocks for s in block.statements]
            work = self._work(inside, loop)
            for size in _space(statement):
                factor = op("min", self._usual(size, loop), self._most + 1)
                work = op("min", op("mul", op("max", work, 1), factor), self._most + 1)
            total = op("add", total, work)
        return op("min", total, self._most + 1)
