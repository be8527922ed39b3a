"""Makes the reads of an array come before its update, which can then be in place.

    let b = a with [i] = a[j] in b with [j] = a[i]  =>  let (x, y) = (a[j], a[i]) in a with ...

A scatter that reads the array that it writes first stores what it will write. One that only a
branch wants is made there, so that the other side can have the old array.
"""

from __future__ import annotations

from collections.abc import Sequence

from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.liveness import Liveness
from wyn.egraph.rewriter import Rewriter
from wyn.egraph.walk import arrays_used, is_ordered, is_small, nested, operands, slice_of


def order_reads_first(body: Block, *, optimize: bool) -> Block:
    blocks = [body, *(block for s in nested(body.statements) for block in s.blocks)]
    for block in blocks:  # No value changes, so neither does anything that is known about them.
        block.statements = _reads_first(block.statements)
    staged = {s for block in blocks for s in block.statements if _reads_its_target(s)}
    deferred = {s: side for block in blocks for s, side in _wanted_by_branches(block).items()}
    if not (staged or deferred):
        return body
    return _Stager(body, staged, deferred, optimize=optimize).body(body)


def _wanted_by_branches(block: Block) -> dict[ir.Statement, Block]:
    """The updates whose results only one side of a later branch uses, with that side."""
    wanted: dict[ir.Statement, Block] = {}
    kinds = set(map(type, block.statements))
    if not kinds.issuperset([ir.If, ir.Scatter]):
        return wanted
    users = {result: {block} for result in block.results}
    for statement in reversed(block.statements):
        places = {place for result in statement.results for place in users.get(result, ())}
        is_update = isinstance(statement, ir.Scatter) and _consumed(statement)
        if is_update and len(places) == 1 and block not in places and _may_move(statement):
            (wanted[statement],) = places
        for side in statement.blocks if isinstance(statement, ir.If) else ():
            for node in (*operands(side.statements), *side.results):
                users.setdefault(node, set()).add(side)
        for array in () if isinstance(statement, ir.If) else arrays_used(statement):
            users.setdefault(array, set()).add(wanted.get(statement, block))
    return wanted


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
    def __init__(
        self,
        body: Block,
        staged: set[ir.Statement],
        deferred: dict[ir.Statement, Block],
        *,
        optimize: bool,
    ) -> None:
        super().__init__(Builder(optimize=optimize), Liveness(body, whole_sweeps=True))
        self._staged, self._deferred = staged, deferred

    def run(self, block: Block, wanted: Sequence[Node] | None = None) -> Nodes:
        taken = [s for s, side in reversed(self._deferred.items()) if side is block]
        own = [s for s in block.statements if s not in self._deferred]
        self.statements([s for s in taken + own if s in self.live.statements])
        return self.nodes(block.results if wanted is None else wanted)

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
