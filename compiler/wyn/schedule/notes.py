"""Why an array was stored rather than fused, and why an operator is sequential."""

from __future__ import annotations

from collections.abc import Iterator

from wyn.diagnostics.source import Span
from wyn.egraph import ir
from wyn.egraph.fusion.regularity import lone_fold
from wyn.egraph.ir import Block, Node
from wyn.egraph.walk import (
    arrays_used,
    is_frame_step,
    is_small,
    nested,
    plan_called,
    planned_bodies,
)
from wyn.schedule.residency import Residence
from wyn.support.records import dataclass

_SHORT = 256


@dataclass(frozen=True, slots=True)
class Note:
    span: Span | None
    text: str
    is_narrow: bool = False
    """Whether it is about a long operator that few threads run."""


def notes_on(residence: Residence) -> list[Note]:
    body = residence.entry.body
    if residence.entry.interface.per_invocation:
        return list(_inner(body.statements, "this entry's body runs once in each invocation"))
    notes = (note for each in planned_bodies(body) for note in _outer(each, residence))
    return list({(str(note.span), note.text): note for note in notes}.values())


def _outer(block: Block, residence: Residence) -> Iterator[Note]:
    levels = residence.levels
    for position, statement in enumerate(block.statements):
        if isinstance(statement, ir.If | ir.Loop) and levels.is_planned(statement):
            for inner in statement.blocks:
                yield from _outer(inner, residence)
            continue
        if plan_called(statement):
            continue
        if is_frame_step(statement):
            yield from _inner([statement], "each vertex or fragment runs it")
        elif levels.is_planned(statement):
            inside = [
                inner for nested_block in statement.blocks for inner in nested_block.statements
            ]
            fold = lone_fold(statement) if isinstance(statement, ir.Sweep) else None
            if fold and levels.has_workgroups:
                inside = [*(s for s in inside if s is not fold), *fold.body.statements]
            assert isinstance(statement, ir.Operator)
            is_wide = levels.on_cpu or bool(fold) or len(statement.shape) > 1
            for note in _inner(
                inside, "it is inside another operator, each of whose threads runs it"
            ):
                yield Note(note.span, note.text, note.is_narrow and not is_wide)
        elif isinstance(statement, ir.Loop) and statement.is_serial:
            notes = _inner([statement], "the plan runs this version while a round is little work")
            yield from (Note(note.span, note.text) for note in notes)
        elif not levels.parallel:
            yield from _inner([statement], "`--single-stage` asks for one thread")
        elif isinstance(statement, ir.Operator) and (obstacle := levels.obstacle(statement)):
            yield from _inner([statement], obstacle)
        else:
            if isinstance(statement, ir.Loop) and _walks_a_long_array(statement):
                text = "`loop` is sequential: one thread runs its rounds, in order"
                yield Note(statement.span, text, is_narrow=True)
            yield from _inner([statement], "it is too short to be worth a kernel")
        if isinstance(statement, ir.Sweep):
            for array, value in zip(statement.stored, statement.yielded, strict=True):
                if reason := _why_stored(statement, array, block, position):
                    storing = _storing(statement, array, value) + " by columns" * array.by_columns
                    yield Note(statement.span, f"{storing}: {reason}")


def _walks_a_long_array(loop: ir.Loop) -> bool:
    is_long = bool(loop.count and loop.count.high > _SHORT)
    return is_long and any(not is_small(array.shape, _SHORT) for array in arrays_used(loop))


def _storing(sweep: ir.Sweep, array: Node, value: Node) -> str:
    read = value.source
    if not sweep.origins and isinstance(read, ir.Read) and read.array.shape == array.shape:
        return f"`{read.array.name}` is copied" if read.array.name else "an array is copied"
    if array.name:
        return f"`{array.name}` is stored"
    # A reduction that has been merged into the sweep stores nothing.
    makers = [origin.name for origin in sweep.origins if origin.name != "reduce"]
    return f"the result of `{makers[-1]}` is stored" if makers else "an array is stored"


def _inner(statements: list[ir.Statement], reason: str) -> Iterator[Note]:
    for operator in nested(statements):
        if isinstance(operator, ir.Operator) and operator.origins:
            why = "it is too short to be worth threads" if is_small(operator.shape) else reason
            origin = operator.origins[-1]
            is_balanced = origin.is_balanced
            why = "the plan gives it threads where a row is long" if is_balanced else why
            is_long = any(size.high > _SHORT for size in operator.shape) and not is_balanced
            yield Note(origin.span, f"`{origin.name}` is sequential: {why}", is_long)


def _why_stored(sweep: ir.Sweep, array: Node, block: Block, position: int) -> str | None:
    later = block.statements[position + 1 :]
    users = [statement for statement in later if array in arrays_used(statement)]
    if array in block.results or not users:
        return None
    if any(array in user.args and not isinstance(user, ir.Read) for user in users):
        return "it is updated, carried by a loop, or passed to a sub-plan"
    if sweep.fold:
        return f"it is made along with a {sweep.kind}, which has to finish before it is used"
    updated = {x for s in nested(later) if isinstance(s, ir.Scatter) for x in s.arrays}
    if not updated.isdisjoint(arrays_used(sweep)):
        return "it is made from an array that is then updated in place"
    if any(value.shape for value in sweep.yielded):
        return "a thread makes each of its rows whole"
    if len(users) > 1:
        return f"{len(users)} operators read it, and computing it again would cost more"
    if isinstance(users[0], ir.Split) or (isinstance(users[0], ir.Sweep) and users[0].post):
        return f"a {users[0].kind} reads it twice, and computing it again would cost more"
    return "an element may be read more than once, and computing it again would cost more"
