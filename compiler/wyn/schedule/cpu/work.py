"""How much work statements are, as an expression that the plan can evaluate."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Final

from wyn.artifact.expression import Expression, apply, plus, times
from wyn.egraph import ir
from wyn.egraph.bounds import Bounds
from wyn.egraph.linear import linear
from wyn.egraph.walk import functions_called, nested, operands, reachable, size_and_cost
from wyn.prims.machine import Load, LoadPart, Store, StorePart
from wyn.schedule.buffer_map import BufferMap

_GUESSED_ROUNDS: Final = 64
_ACCESS: Final = 3
_MOST_TERMS: Final = 8
"""Further loops of unknown length are guessed at, to keep the expression short."""
_ACCESSES: Final = Load, LoadPart, Store, StorePart
_LANES: Final = 4
_FEW_ROUNDS: Final = 1 << 16
_LIGHT_ROUND: Final = 96
"""The cost up to which a round would notice a look at whether it should stop."""


def kernel_work(
    buffer_map: BufferMap, statements: Sequence[ir.Statement], code: ir.Block, threads: Expression
) -> tuple[Expression, bool]:
    """Of the `code` that does the statements, and whether that is a bound rather than a guess."""
    work = Work(statements, buffer_map.host.bounds)
    repeats = threads if buffer_map.entry.interface.per_invocation else 1
    has_simd_groups = any(isinstance(s, ir.Loop) and s.lanes for s in nested(code.statements))
    return apply(
        "div", times(work.total, repeats), _LANES if has_simd_groups else 1
    ), work.is_bounded


def is_brief(loop: ir.Loop) -> bool:
    """Whether a kernel's loop ends too soon to need interrupting. A light one that steps through
    an array does: it ends within that array."""
    if loop.is_brief or not loop.count or loop.count.high <= _FEW_ROUNDS:
        return loop.is_brief or bool(loop.count)
    body = loop.body
    if any(isinstance(s, ir.Loop) for s in nested(body.statements)):
        return False
    addresses = [
        s.args[0]
        for s in body.statements
        if isinstance(s, ir.Operate) and isinstance(s.operation, _ACCESSES)
    ]
    steps = any(body.params[0] in linear(address).terms for address in addresses)
    return steps and size_and_cost(body)[1] <= _LIGHT_ROUND


class Work:
    """In additions. Both sides of a branch count."""

    def __init__(self, statements: Sequence[ir.Statement], bounds: Bounds) -> None:
        self._bounds, self._terms = bounds, 0
        self._pure: Counter[ir.Block] = Counter()
        for node in reachable(operands(statements)):
            self._pure[node.block] += node.prim.cost if node.prim else 0
        callees = [s for f in functions_called(statements) for s in nested(f.body.statements)]
        self.is_bounded = all(_is_fixed(statement) for statement in callees)
        """False if the length of some loop is a guess."""
        self.total: Final = self._sum(statements, 1)

    def _sum(self, statements: Sequence[ir.Statement], fixed: int) -> Expression:
        total: Expression = 0
        for work in map(self._statement, statements):
            if isinstance(work, int):
                fixed += work
            else:
                total = plus(total, work)
        return plus(total, min(fixed, 1 << 40))

    def _statement(self, statement: ir.Statement) -> Expression:
        if isinstance(statement, ir.Call):
            return statement.function.cost
        if not statement.blocks:
            return _ACCESS
        rounds = self._rounds(statement)
        stores = len(statement.results) if isinstance(statement, ir.Operator) else 0
        fixed = sum(self._pure[block] for block in statement.blocks) + _ACCESS * stores + 1
        inside = [inner for block in statement.blocks for inner in block.statements]
        return times(rounds, self._sum(inside, fixed))

    def _rounds(self, statement: ir.Statement) -> Expression:
        if isinstance(statement, ir.If):
            return 1
        sizes = _counts(statement)
        limits = [self._bounds.upper(size) for size in sizes or ()]
        known = [apply("max", limit, 0) for limit in limits if limit is not None]
        self._terms += not all(isinstance(limit, int) for limit in known)
        is_too_long = self._terms > _MOST_TERMS and not all(isinstance(x, int) for x in known)
        if sizes is None or len(known) < len(limits) or is_too_long:
            self.is_bounded = False
            return _GUESSED_ROUNDS
        return times(*known)


def _counts(statement: ir.Statement) -> ir.Nodes | None:
    """Those whose product is how often it runs its blocks. None for a `while`."""
    if isinstance(statement, ir.Loop):
        return (statement.count,) if statement.count else None
    return statement.shape if isinstance(statement, ir.Operator) else ()


def _is_fixed(statement: ir.Statement) -> bool:
    sizes = _counts(statement)
    return sizes is not None and all(size.integer is not None for size in sizes)
