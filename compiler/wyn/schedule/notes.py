"""Why an array was stored rather than fused, and why an operator is sequential."""

from __future__ import annotations

from collections.abc import Iterator

from wyn.diagnostics.source import Span
from wyn.egraph import ir
from wyn.egraph.ir import Block, Node
from wyn.egraph.walk import arrays_used, is_small, nested
from wyn.records import dataclass
from wyn.schedule.residency import Residence


@dataclass(frozen=True, slots=True)
class Note:
    span: Span | None
    text: str


def notes_on(residence: Residence) -> list[Note]:
    body = residence.entry.body
    if residence.entry.interface.per_invocation:
        return list(_inner(body.statements, "this entry's body runs once in each invocation"))
    return list({(str(note.span), note.text): note for note in _outer(body, residence)}.values())


def _outer(block: Block, residence: Residence) -> Iterator[Note]:
    levels = residence.levels
    for position, statement in enumerate(block.statements):
        if isinstance(statement, ir.If | ir.Loop) and levels.is_planned(statement):
            for inner in statement.blocks:
                yield from _outer(inner, residence)
            continue
        if levels.is_planned(statement):
            inside = [
                inner for nested_block in statement.blocks for inner in nested_block.statements
            ]
            yield from _inner(
                inside, "it is inside another operator, each of whose threads runs it"
            )
        elif not levels.parallel:
            yield from _inner([statement], "`--single-stage` asks for one thread")
        elif isinstance(statement, ir.Operator) and (obstacle := levels.obstacle(statement)):
            yield from _inner([statement], obstacle)
        else:
            yield from _inner([statement], "it is too short to be worth a kernel")
        if isinstance(statement, ir.Sweep):
            for array in statement.stored:
                if reason := _why_stored(array, block, position):
                    what = f"`{array.name}`" if array.name else f"the result of {_name(statement)}"
                    yield Note(statement.span, f"{what} is stored: {reason}")


def _name(operator: ir.Operator) -> str:
    return f"`{operator.origins[-1].name}`" if operator.origins else "a copy"


def _inner(statements: list[ir.Statement], reason: str) -> Iterator[Note]:
    for operator in nested(statements):
        if isinstance(operator, ir.Operator) and operator.origins:
            why = "it is too short to be worth threads" if is_small(operator.shape) else reason
            yield Note(operator.origins[-1].span, f"{_name(operator)} is sequential: {why}")


def _why_stored(array: Node, block: Block, position: int) -> str | None:
    users = [s for s in block.statements[position + 1 :] if array in arrays_used(s)]
    if array in block.results or not users:
        return None
    if any(array in user.args and not isinstance(user, ir.Read) for user in users):
        return "it is updated, or carried by a loop"
    if isinstance(array.source, ir.Sweep) and array.source.fold:
        return f"a {array.source.kind} makes it, and has to finish before it is used"
    if len(users) > 1:
        return f"{len(users)} operators read it, and computing it again would cost more"
    return "an element may be read more than once, and computing it again would cost more"
