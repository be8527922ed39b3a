"""Makes the reads of an array come before its update, which can then be in place.

    let b = a with [i] = a[j] in b with [j] = a[i]  =>  let (x, y) = (a[j], a[i]) in a with ...

A scatter that reads the array that it writes first stores what it will write.
"""

from __future__ import annotations

from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.ir import Block, Node
from wyn.egraph.liveness import Liveness
from wyn.egraph.rewriter import Rewriter
from wyn.egraph.walk import arrays_used, is_ordered, is_small, nested, operands, slice_of


def order_reads_first(body: Block, *, optimize: bool) -> Block:
    blocks = [body, *(block for s in nested(body.statements) for block in s.blocks)]
    for block in blocks:  # No value changes, so neither does anything that is known about them.
        block.statements = _reads_first(block.statements)
    staged = {s for block in blocks for s in block.statements if _reads_its_target(s)}
    return _Stager(body, staged, optimize=optimize).body(body) if staged else body


def _consumed(statement: ir.Statement) -> set[Node]:
    if isinstance(statement, ir.If):
        return set().union(*[_consumed(s) for side in statement.blocks for s in side.statements])
    if isinstance(statement, ir.Scatter | ir.Loop):
        return {x for x in statement.args if x.shape and not x.mutable and not is_small(x.shape)}
    return set()


def _reads_first(statements: list[ir.Statement]) -> list[ir.Statement]:
    consumers = {s: arrays for s in statements if (arrays := _consumed(s))}
    users: dict[Node, list[ir.Statement]] = {}
    for statement in statements if consumers else ():
        for array in arrays_used(statement):
            users.setdefault(array, []).append(statement)
    order = list(statements)
    for consumer, arrays in consumers.items():
        at = order.index(consumer)
        readers = [s for x in arrays for s in users.get(x, ()) if x not in consumers.get(s, ())]
        if readers := [s for s in readers if order.index(s) > at]:
            early = {*readers, *slice_of(order[at:], operands(readers))}
            if consumer not in early and all(map(_may_move, early)):
                order[at:] = sorted(order[at:], key=lambda s: s not in early)
    return order


def _may_move(statement: ir.Statement) -> bool:
    """A `while` could run for ever on values that a check would have refused."""
    spins = any(isinstance(s, ir.Loop) and not s.count for s in nested([statement]))
    return not spins and not is_ordered(statement)


def _reads_its_target(statement: ir.Statement) -> bool:
    """A copy of the target costs no more, if there is a write for each of its elements."""
    if (
        not isinstance(statement, ir.Scatter)
        or statement.fold
        or not statement.blocks[0].statements
    ):
        return False
    targets = {x for x in _consumed(statement) if x.shape != statement.shape}
    return not targets.isdisjoint(operands(statement.body.statements))


class _Stager(Rewriter):
    def __init__(self, body: Block, staged: set[ir.Statement], *, optimize: bool) -> None:
        super().__init__(Builder(optimize=optimize), Liveness(body, whole_sweeps=True))
        self._staged = staged

    def on_scatter(self, old: ir.Scatter) -> None:
        if old not in self._staged:
            super().on_scatter(old)
            return
        builder, shape = self.builder, self.nodes(old.shape)
        if shape:
            columns = builder.tabulate(shape, lambda at: self.inline(old.body, at), *old.origins)
        else:
            columns = self.inline(old.body, ())
        body = builder.block_over(shape)
        builder.fill(
            body, lambda at: [builder.read(x, builder.true, at) if at else x for x in columns]
        )
        new = ir.Scatter(self.nodes(old.arrays), old.targets, shape, body, None, old.origins)
        self.bind(old.results, builder.scatter(new))
