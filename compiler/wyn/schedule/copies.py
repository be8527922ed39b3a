"""Warns of loops that copy a long array in each round, though they do not walk it anyway."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from wyn.diagnostics.diagnostic import Diagnostic, Label
from wyn.egraph import ir
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.linear import linear
from wyn.egraph.walk import (
    CHEAP_COPY,
    arrays_used,
    is_long_loop,
    is_small,
    nested,
    outweighs,
    storage_of,
)
from wyn.schedule.ownership import needed_copies

_NOT_IN_PLACE = (
    "this update is not in place, so every round copies the whole array",
    "read the old array only before the update, and update a row as `m with [i, j] = x`",
)
_MOVED = (
    "every round of the loop copies this whole array, to move its elements",
    "keep one array of the final size, and carry the indices of the part that is in use",
)


def copies_in_loops(body: Block, given: Nodes) -> Iterator[Diagnostic]:
    statements = list(nested(body.statements))
    loops = [s for s in statements if is_long_loop(s)]
    needed = needed_copies(body, given) if loops else {}
    in_threads = set(nested(s for s in statements if isinstance(s, ir.Operator))) if loops else ()
    for loop in loops:
        found: dict[ir.Statement, tuple[str, str]]
        found = dict.fromkeys(_updates(loop, needed), _NOT_IN_PLACE)
        found = found or dict.fromkeys(_moves(loop, in_thread=loop in in_threads), _MOVED)
        for statement, (message, advice) in found.items():
            if span := statement.span:
                yield Diagnostic(
                    "copy-in-loop", message, Label(span), help=advice, severity="warning"
                )


def _updates(
    loop: ir.Loop, needed: Mapping[ir.Statement | Block, set[int]]
) -> Iterator[ir.Scatter]:
    """What is copied may be a row, which is taken out and put back."""
    inside = list(nested(loop.body.statements))
    operators = [s for s in inside if isinstance(s, ir.Operator)]
    copied = {s.shape for s in operators if _only_copies(s)}
    walked = {s.shape for s in operators if not _only_copies(s)}
    blocks = [loop.body, *(block for s in inside for block in s.blocks)]
    for user in list[Block | ir.Statement]([*blocks, *inside]):
        arrays = user.results if isinstance(user, Block) else user.args
        copied.update(arrays[position].shape for position in needed.get(user, ()))
    for update in (s for s in operators if isinstance(s, ir.Scatter) and s.results):
        shape = update.arrays[0].shape
        is_slight = is_small(update.shape) or update in needed
        if is_slight and shape in copied - walked and not is_small(shape, CHEAP_COPY):
            yield update


def _only_copies(operator: ir.Operator) -> bool:
    """Whether it moves a row, with its elements in their order."""
    if isinstance(operator, ir.Split) or operator.fold or not (operator.shape and operator.results):
        return False
    if any(origin.name == ir.CHECKPOINT for origin in operator.origins):
        return False
    inside = [s for s in nested(operator.body.statements) if not isinstance(s, ir.If)]
    indices, values = operator.body.params, [x.results[-1] for x in _sides(operator.body)]
    reads = [s for s in inside if isinstance(s, ir.Read) and s.indices[-len(indices) :] == indices]
    return reads == inside and all(value.source in reads for value in values)


def _sides(block: Block) -> list[Block]:
    source = block.results[-1].source
    is_branch = isinstance(source, ir.If) and source in block.statements
    return [x for side in source.blocks for x in _sides(side)] if source and is_branch else [block]


def _moves(loop: ir.Loop, *, in_thread: bool) -> Iterator[ir.Statement]:
    """What makes the next state of the old one. A thread also copies arrays that change places."""
    if loop.count and loop.count.high <= CHEAP_COPY:
        return
    inside = nested(loop.head.statements + loop.body.statements)
    long = [s for s in inside if isinstance(s, ir.Operator) and not is_small(s.shape)]
    walked = {_ancestor(x) for s in long if not _only_shifts(s) for x in arrays_used(s)}
    if not walked.isdisjoint(loop.state):
        return
    for state, after in zip(loop.state, loop.body.results, strict=True):
        is_slight = is_small(state.shape, CHEAP_COPY) or outweighs(loop, state)
        for array in () if is_slight else _made(after):
            if array in loop.state and array is not state and in_thread:
                yield loop
            elif isinstance(sweep := array.source, ir.Sweep) and _only_shifts(sweep):
                yield from [sweep] * (state in map(_ancestor, arrays_used(sweep)))


def _made(array: Node) -> list[Node]:
    """The arrays that it is, but for updates and choices."""
    source = array.source
    if isinstance(source, ir.Scatter):
        return _made(source.arrays[source.results.index(array)])
    if isinstance(source, ir.If) and storage_of(array) is array:
        return [
            x for side in source.blocks for x in _made(side.results[source.results.index(array)])
        ]
    return [array]


def _ancestor(array: Node) -> Node:
    array = storage_of(array)
    loop = array.source
    return (
        _ancestor(loop.initial[loop.results.index(array)]) if isinstance(loop, ir.Loop) else array
    )


def _only_shifts(operator: ir.Operator) -> bool:
    """Whether it computes nothing, and keeps runs of neighbours together."""
    if not isinstance(operator, ir.Sweep) or operator.fold or not operator.results:
        return False
    body, inside = operator.body, list(nested(operator.body.statements))

    def is_moved(value: Node) -> bool:
        if isinstance(source := value.source, ir.If) and source in inside:
            return all(is_moved(x.results[source.results.index(value)]) for x in source.blocks)
        return value.block.depth < body.depth or isinstance(source, ir.Read)

    def is_either(index: Node) -> bool:
        return bool(cases := index.operands("select")[:2]) and all(map(is_shifted, cases))

    def is_shifted(index: Node) -> bool:
        return all(
            abs(times) == 1 and (atom in body.params or is_either(atom))
            for atom, times in linear(index).terms.items()
            if atom.block.depth >= body.depth
        )

    return all(map(is_moved, body.results)) and all(
        all(map(is_shifted, s.indices))
        if isinstance(s, ir.Read)
        else isinstance(s, ir.If | ir.Check)
        for s in inside
    )
