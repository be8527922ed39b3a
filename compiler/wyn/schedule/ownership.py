"""Makes every update in place, by copying an array first wherever that would be wrong.

A scatter consumes its destination, a loop its initial state, and the end of a branch or of a round
what it yields: the result takes over the storage.

Ensures: what is consumed belongs to that block, and is not used again.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from wyn.egraph import ir
from wyn.egraph.builder import Builder
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.liveness import Liveness
from wyn.egraph.rewriter import Callee, Rewriter
from wyn.egraph.walk import (
    arrays_used,
    is_blank,
    may_go_wrong,
    nested,
    operands,
    plan_called,
    storage_of,
)


def last_uses(block: Block) -> dict[Node, int]:
    """For each array, the position of the last statement that uses it; results come after all."""
    last = {a: n for n, statement in enumerate(block.statements) for a in arrays_used(statement)}
    return last | {result: len(block.statements) for result in block.results if result.shape}


def may_replace(new: Node, old: Node) -> bool:
    """Whether what makes `new` reads `old` only at the index that it is about to write."""
    sweep = new.source
    if not isinstance(sweep, ir.Sweep) or any(value.shape for value in sweep.yielded):
        return False
    if new.by_columns != old.by_columns:
        return False
    # Spare threads repeat the loops of an element that is another's, and may find it overwritten.
    inside = list(nested(sweep.body.statements))
    if any(isinstance(s, ir.Sweep | ir.Loop) for s in inside) and any(map(may_go_wrong, inside)):
        return False
    aligned = sum(
        isinstance(read, ir.Read) and read.array is old and read.indices == sweep.body.params
        for read in nested(sweep.body.statements)
    )
    return new.shape == old.shape == sweep.shape and aligned == list(operands([sweep])).count(old)


def overwritten(loop: ir.Loop) -> dict[Node, Node]:
    """The arrays that a round can compute right where the state that they replace lies."""
    body, last, found = loop.body, last_uses(loop.body), {}
    made = [x for s in nested(body.statements) for x in s.results if x.shape]
    updated = {storage_of(x) for x in made}
    for state, after in zip(loop.state, body.results, strict=True):
        if after.block is body and after.source and state not in updated and state.shape:
            is_last = last.get(state, -1) <= body.statements.index(after.source)
            if is_last and may_replace(after, state):
                found[after] = state
    return found


def own(
    body: Block,
    callee: Callee,
    *,
    optimize: bool,
    dense: Sequence[bool] | None = None,
    given: Nodes = (),
    scattered: Nodes = (),
) -> Block:
    """`dense` is for an entry or a sub-plan, which hands over its results' storage. It says of each
    result whether scratch has the right layout; if not, a sweep or a split has to write it. It owns
    the parameters that it is `given`, and cannot lend a sub-plan those that are `scattered`."""
    copies = _Copies()
    owned = copies.survey(body, set(given))
    lent = {x for s in nested(body.statements) if plan_called(s) for x in s.args if x.shape}
    if dense is not None:
        copies.hand_over(body, dense, owned, lent)
    copier = _Copier(Builder(optimize=optimize), Liveness(body), callee, copies.needed)
    copier.unlendable = sorted((x for x in lent if x.table or x in scattered), key=lambda x: x.id)
    return copier.body(body)


class _Copies:
    def __init__(self) -> None:
        self.needed: dict[ir.Statement | Block, set[int]] = defaultdict(set)

    def survey(self, block: Block, given: set[Node]) -> set[Node]:
        """Returns the arrays that the block owns, with those that it was `given`."""
        owned, last = set(given), last_uses(block)
        for position, statement in enumerate(block.statements):
            dying = {a for a in arrays_used(statement) if a in owned and last[a] == position}
            if isinstance(statement, ir.If):
                for side in statement.blocks:
                    self._consume(side, side.results, self.survey(side, dying))
            elif isinstance(statement, ir.Loop):
                self._consume(statement, statement.initial, dying - _used_inside(statement))
                self.survey(statement.head, set())
                inside = self.survey(statement.body, set(statement.state))
                self._consume(statement.body, statement.body.results, inside)
            else:
                if isinstance(statement, ir.Scatter) and statement.results:
                    self._consume(statement, statement.arrays, dying - _used_inside(statement))
                for inner in statement.blocks:
                    self.survey(inner, set())
            owned.update(statement.results)
        return owned

    def _consume(self, user: ir.Statement | Block, arrays: Nodes, free: set[Node]) -> None:
        for position, array in enumerate(arrays):
            if array.shape and (array not in free or array in arrays[:position]):
                self.needed[user].add(position)

    def hand_over(
        self, body: Block, dense: Sequence[bool], owned: set[Node], lent: set[Node]
    ) -> None:
        free = {
            result
            for result, is_dense in zip(body.results, dense, strict=True)
            if result.shape and result in owned and (is_dense or self._write_anew(result, lent))
        }
        self._consume(body, body.results, free)

    def _write_anew(self, array: Node, lent: set[Node]) -> bool:
        """Whether it can be written in any layout. If one side of an `if` can, the other copies."""
        branch = array.source
        if array in lent or not isinstance(branch, ir.If):
            return array not in lent and _is_written(array)
        position = branch.results.index(array)
        values = {side: side.results[position] for side in branch.blocks}
        if any(value.shape != array.shape for value in values.values()):
            return False
        others = [x for x, y in values.items() if not (y.block is x and self._write_anew(y, lent))]
        for side in others if len(others) == 1 else ():
            self.needed[side].add(position)
        return len(others) < 2


def _is_written(array: Node) -> bool:
    if isinstance(array.source, ir.Scatter):
        return is_blank(array.source.arrays[array.source.results.index(array)].source)
    return isinstance(array.source, ir.Sweep | ir.Split)


def stages_of(result: Node) -> list[Node]:
    """The arrays that lie where a result does that is not `dense`."""
    source = result.source
    if isinstance(source, ir.Scatter):
        return [result, source.arrays[source.results.index(result)]]
    if not (isinstance(source, ir.If) and result.shape):
        return [result]
    values = (side.results[source.results.index(result)] for side in source.blocks)
    return [result, *(x for value in values for x in stages_of(value))]


def _used_inside(statement: ir.Statement) -> set[Node]:
    return {
        node for block in statement.blocks for node in (*operands(block.statements), *block.results)
    }


class _Copier(Rewriter):
    def __init__(
        self,
        builder: Builder,
        live: Liveness,
        callee: Callee,
        needed: dict[ir.Statement | Block, set[int]],
    ) -> None:
        super().__init__(builder, live, callee)
        self._needed = needed
        self.unlendable: list[Node] = []
        self._stand_ins: dict[Node, Node] = {}

    def call(self, function: ir.Function, args: Nodes, like: Nodes) -> Nodes:
        lent = tuple([self._stand_ins.get(x, x) for x in args]) if function.is_plan else args
        return super().call(function, lent, like)

    def run(self, block: Block, wanted: Sequence[Node] | None = None) -> Nodes:
        while self.unlendable:
            array = self.node(self.unlendable.pop())
            (self._stand_ins[array],) = self.builder.copy([array])
        return self._copied(super().run(block, wanted), self._needed.get(block, ()))

    def consumed(self, statement: ir.Statement, arrays: Nodes) -> Nodes:
        return self._copied(self.nodes(arrays), self._needed.get(statement, ()))

    def _copied(self, values: Nodes, positions: Iterable[int]) -> Nodes:
        """Arrays of one shape are copied by one sweep."""
        builder, results = self.builder, list(values)
        groups: dict[Nodes, list[int]] = defaultdict(list)
        for position in sorted(positions):
            groups[values[position].shape].append(position)
        for group in groups.values():
            for position, copy in zip(group, builder.copy([values[p] for p in group]), strict=True):
                results[position] = copy
        return tuple(results)


def needed_copies(body: Block, given: Nodes) -> dict[ir.Statement | Block, set[int]]:
    """The positions to copy, among a statement's arguments or a block's results."""
    copies = _Copies()
    copies.survey(body, set(given))
    return copies.needed


def has_arrays(body: Block) -> bool:
    defined = (r for statement in nested(body.statements) for r in statement.results)
    return any(node.shape for node in (*body.results, *defined))


def is_linear(body: Block, given: Nodes) -> bool:
    """Whether no copy is missing."""
    return not needed_copies(body, given)
