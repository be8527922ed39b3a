"""Cuts long else-if chains into pieces, because GPU compilers cannot nest deeply.

    if a then x else if b then y else z
    =>
    (r, pending) = if a then (x, false) else (0, true)
    if pending then (if b then y else z) else r

Leaving a block by `break` would be simpler, but Mesa turns that back into nested branches.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Final

from wyn.backends import limits, survey
from wyn.prims.scalars import BOOL
from wyn.records import dataclass
from wyn.ssa import ir

_HARMLESS_DEPTH: Final = 16
_ARMS_IN_PIECE: Final = 8


def shallow_body(owner: ir.Function | ir.Kernel) -> ir.Block:
    """A body that means the same, and nests no deeper than a GPU allows."""
    if _depth(owner.body) <= _HARMLESS_DEPTH:
        return owner.body
    body = _Cutter().block(owner.body)
    if (depth := _depth(body)) > limits.MAX_NESTING:
        raise limits.exceeded(
            owner.name,
            f"nests branches and loops {depth} deep, and a GPU's limit is {limits.MAX_NESTING}",
            "compute the inner values first, with `let`",
        )
    return body


def _depth(body: ir.Block) -> int:
    depths = {body: 0}
    for block in survey.blocks(body):
        for instruction in block.instructions:
            for child in survey.children(instruction):
                depths[child] = depths[block] + 1
    return max(depths.values())


@dataclass(frozen=True, slots=True)
class _Arm:
    """Runs `prefix`, and then `block` if the condition is `expected`, else the next arm."""

    prefix: list[ir.Instruction]
    condition: ir.Value
    expected: bool
    block: ir.Block


def _chain(first: ir.If) -> tuple[list[_Arm], ir.Block]:
    """The arms of the chain that starts here, and the block for when none is taken."""
    arms: list[_Arm] = []
    prefix: list[ir.Instruction] = []
    link = first
    while True:
        expected = survey.tail_if(link.otherwise) is not None or survey.tail_if(link.then) is None
        taken, rest = (link.then, link.otherwise) if expected else (link.otherwise, link.then)
        arms.append(_Arm(prefix, link.condition, expected, taken))
        following = survey.tail_if(rest)
        if following is None:
            return arms, rest
        prefix, link = rest.instructions[:-1], following


def _escaping(pieces: list[list[_Arm]], last: ir.Block) -> list[list[ir.Variable]]:
    """For each piece, the values of its prefixes that later pieces read."""
    read: set[ir.Value] = set()

    def note(body: ir.Block) -> None:
        for block in survey.blocks(body):
            read.update(block.yields, *map(survey.operands, block.instructions))

    note(last)
    escaping = []
    for piece in reversed(pieces):
        defined = [x for arm in piece for each in arm.prefix for x in survey.results(each)]
        escaping.append([value for value in defined if value in read])
        for arm in piece:
            note(ir.Block(arm.prefix, (arm.condition,)))
            note(arm.block)
    return escaping[::-1]


def _zeros(values: Iterable[ir.Value]) -> tuple[ir.Value, ...]:
    return tuple(ir.Constant(value.type, value.type.zero) for value in values)


def _branch(condition: ir.Value, then: ir.Block, otherwise: ir.Block) -> ir.If:
    return ir.If(condition, then, otherwise, tuple(ir.Variable(x.type) for x in then.yields))


class _Cutter:
    def __init__(self) -> None:
        self._renamed: dict[ir.Value, ir.Value] = {}

    def _values(self, values: Iterable[ir.Value]) -> tuple[ir.Value, ...]:
        return tuple(self._renamed.get(value, value) for value in values)

    def block(self, block: ir.Block) -> ir.Block:
        return ir.Block(self._instructions(block.instructions), self._values(block.yields))

    def _instructions(self, instructions: list[ir.Instruction]) -> list[ir.Instruction]:
        copies: list[ir.Instruction] = []
        for each in instructions:
            if isinstance(each, ir.If):
                copies += self._cut(each)
            elif isinstance(each, ir.Loop):
                test, body = self.block(each.test), self.block(each.body)
                copies.append(
                    replace(each, initial=self._values(each.initial), test=test, body=body)
                )
            else:
                copies.append(replace(each, args=self._values(each.args)))
        return copies

    def _cut(self, first: ir.If) -> list[ir.If]:
        """Each piece but the last yields the results, `pending`, and the values that escape it."""
        arms, last = _chain(first)
        pieces = [arms[n : n + _ARMS_IN_PIECE] for n in range(0, len(arms), _ARMS_IN_PIECE)]
        count = len(first.results)
        cuts: list[ir.If] = []
        for piece, escaping in zip(pieces, _escaping(pieces, last), strict=True):
            is_last = piece is pieces[-1]
            decided = () if is_last else (ir.Constant(BOOL, False), *_zeros(escaping))
            pending = (*_zeros(first.results), ir.Constant(BOOL, True), *escaping)
            nested = self._nest(piece, decided, last if is_last else ir.Block([], pending))
            if cuts:
                before = cuts[-1].results
                cut = _branch(before[count], nested, ir.Block([], (*before[:count], *decided)))
            else:
                (cut,) = [each for each in nested.instructions if isinstance(each, ir.If)]
            cuts.append(cut)
            if not is_last:
                cut.results[count].name = "pending"
                self._renamed.update(zip(escaping, cut.results[count + 1 :], strict=True))
        cuts[-1].results = first.results
        return cuts

    def _nest(self, arms: list[_Arm], extra: Sequence[ir.Value], last: ir.Block) -> ir.Block:
        if not arms:
            return self.block(last)
        arm = arms[0]
        prefix, taken = self._instructions(arm.prefix), self.block(arm.block)
        taken.yields += tuple(extra)
        rest = self._nest(arms[1:], extra, last)
        (condition,) = self._values([arm.condition])
        link = _branch(condition, *((taken, rest) if arm.expected else (rest, taken)))
        return ir.Block([*prefix, link], link.results)
