"""Finds the statements and values that a block's results and effects need."""

from __future__ import annotations

from collections.abc import Iterable

from wyn.egraph.ir import Block, Fold, If, Loop, Node, Operate, Read, Split, Statement, Sweep
from wyn.egraph.walk import has_own_effect, must_report, nested, writes


class Liveness:
    """A result of a branch or a loop can be dead while its siblings live, and so can that of a
    sweep or a split, except with `whole_sweeps`."""

    def __init__(
        self,
        block: Block,
        wanted: Iterable[Node] | None = None,
        *,
        whole_sweeps: bool = False,
        effects: bool = True,
    ) -> None:
        self._whole_sweeps = whole_sweeps
        self.nodes: set[Node] = set()
        self.statements: set[Statement] = set()
        self._needs: dict[Node, list[Node]] = {}
        self._pending: list[Node] = list(block.results if wanted is None else wanted)
        self._effects: dict[Statement | None, list[Statement]] = {}
        self._reports = 0
        self._survey(block, None)
        for statement in self._effects.get(None, ()) if effects else ():
            self._keep(statement)
        pending, nodes = self._pending, self.nodes
        while pending:
            node = pending.pop()
            if node not in nodes:
                nodes.add(node)
                pending += node.args or (*node.shape, *self._needs.get(node, ()))
                if node.source:
                    self._keep(node.source)

    def _survey(self, block: Block, owner: Statement | None) -> bool:
        """Notes what each result needs. Returns whether the block has an effect."""
        found = False
        for statement in block.statements:
            has_effect = has_own_effect(statement)
            self._reports += has_effect and must_report(statement)
            if blocks := statement.blocks:
                before = self._reports
                inside = [self._survey(inner, statement) for inner in blocks]
                self._link(statement)
                # An operator whose results are unused need not be checked.
                has_effect = has_effect or (any(inside) and self._passes_effects(statement))
                has_effect |= self._reports > before
            if has_effect:
                self._effects.setdefault(owner, []).append(statement)
                found = True
        return found

    def _passes_effects(self, statement: Statement) -> bool:
        return isinstance(statement, If | Loop) or not statement.results or writes(statement)

    def _link(self, statement: Statement) -> None:
        match statement:
            case If(_, then, otherwise):
                self._need(statement.results, then.results)
                self._need(statement.results, otherwise.results)
            case Loop(initial, head, body):
                self._need(statement.results, head.params)
                self._need(head.params, initial)
                self._need(head.params, body.results)
            case Split():
                self._need(statement.stored, statement.yielded)
            case Sweep(_, body, fold, post):
                self._need(statement.stored, statement.yielded)
                if post:
                    self._need(post.params[statement.width :], body.results[statement.width :])
                if fold:
                    folded = [*body.results[: fold.width], *fold.neutral, *fold.operator.results]
                    operator = fold.operator.params[0]
                    self._needs[operator] = folded
                    for node in statement.totals + (post.params[: fold.width] if post else ()):
                        self._needs[node] = [operator]

    def _need(self, nodes: Iterable[Node], needed: Iterable[Node]) -> None:
        for node, other in zip(nodes, needed, strict=True):
            self._needs.setdefault(node, []).append(other)

    def _keep(self, statement: Statement) -> None:
        if statement in self.statements:
            return
        self.statements.add(statement)
        match statement:
            case Operate() | Read():
                self._pending += statement.args
            case If(condition):
                self._pending.append(condition)
            case Loop(_, head, _, count):
                self._pending += [count] if count else head.results
            case Sweep(shape, _, fold, post):
                self._pending += shape
                if self._whole_sweeps:
                    self._pending += statement.results + (post.params if post else ())
                if fold and any(map(has_own_effect, nested(fold.operator.statements))):
                    self._pending.append(fold.operator.params[0])
            case Split(shape):
                self._pending += (*shape, statement.key)
                if self._whole_sweeps:
                    self._pending += statement.results
            case _:
                self._pending += statement.args
                for block in statement.blocks:
                    self._pending += block.results
        for inner in self._effects.get(statement, ()):
            self._keep(inner)

    def folds(self, sweep: Sweep) -> bool:
        """Whether anything uses what the sweep folds."""
        return bool(sweep.fold and sweep.fold.operator.params[0] in self.nodes)


def suits_atomics(fold: Fold) -> bool:
    """Whether the operator treats each scalar by itself, and each is one word."""
    operator, width = fold.operator, fold.width
    if width > 1 and any(map(has_own_effect, nested(operator.statements))):
        return False
    return all(
        result.type.bits == 32
        and Liveness(operator, [result]).nodes.intersection(operator.params)
        <= set(operator.params[number::width])
        for number, result in enumerate(operator.results)
    )
