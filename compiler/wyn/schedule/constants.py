"""A block of constants: an entry's small parameters and the plan's values, or one uniform."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import product

from wyn.artifact.descriptor import Constant, Field, Layout
from wyn.artifact.expression import Expression, evaluate
from wyn.prims.machine import Constants, Member, Slot
from wyn.prims.scalars import BOOL, I32, SCALARS, U32
from wyn.schedule.layout import Piece, Rules, aligned, fields_of


class ConstantBlock:
    def __init__(self, name: str) -> None:
        self.name = name
        self.size = 0
        self.constants = Constants(name, [], None)
        self._layouts: dict[str, Layout] = {}
        self._offsets: dict[Expression, int] = {}
        self._lanes: dict[int, tuple[Member, int]] = {}

    @property
    def is_used(self) -> bool:
        return bool(self._layouts or self._offsets)

    @property
    def has_arrays(self) -> bool:
        return any(f.shape for layout in self._layouts.values() for f in fields_of(layout))

    def append(self, piece: Piece, rules: Rules) -> Layout:
        offset = evaluate(aligned(self.size, rules.alignment(piece.data)), {})
        self.size = offset + evaluate(rules.bytes(piece), {})
        layout = self._layouts[piece.label] = rules.place(piece, self.name, offset)
        return layout

    def offset_of(self, value: Expression, name: str = "") -> int:
        """Where the host will put the value of an expression."""
        if value not in self._offsets:
            offset = self._offsets[value] = -(-self.size // 4) * 4
            self.size = offset + 4
            self._add(Member(_identifier(name or str(value)), I32, 1, offset))
        return self._offsets[value]

    def computed(self) -> tuple[Constant, ...]:
        return tuple(Constant(offset, value) for value, offset in self._offsets.items())

    def declare(self, slot: Slot | None) -> None:
        """Makes members of the parameters. In a uniform they go by their own names."""
        self.constants.slot = slot
        for label, layout in self._layouts.items():
            for name, field in _named(layout, "" if slot else label):
                for member in _members(name or label, field):
                    self._add(member)
        self.constants.members.sort(key=lambda member: member.offset)

    def member_at(self, offset: int) -> tuple[Member, int]:
        """The member, and its lane, that starts at a byte."""
        return self._lanes[offset]

    def _add(self, member: Member) -> None:
        if member.offset not in self._lanes:
            self.constants.members.append(member)
            for lane in range(member.lanes):
                self._lanes[member.offset + lane * member.scalar.bytes] = member, lane


def _identifier(name: str) -> str:
    return re.sub(r"\W+", "_", name).strip("_")


def _named(layout: Layout, name: str) -> Iterator[tuple[str, Field]]:
    if isinstance(layout, Field):
        yield name, layout
        return
    for key, member in layout.members.items():
        yield from _named(member, f"{name}_{key}" if name else f"f{key}" if key.isdigit() else key)


def _members(name: str, field: Field) -> Iterator[Member]:
    """One for each vector, column or array element; narrow scalars share a word."""
    scalar = SCALARS[field.scalar]
    is_vector = bool(field.lanes) and scalar.bits >= 32
    extents = [
        *(evaluate(size, {}) for size in field.shape),
        *field.lanes[: -1 if is_vector else None],
    ]
    for index in product(*map(range, extents)):
        steps = zip(index, field.strides, strict=False)
        offset = evaluate(field.offset, {}) + sum(i * evaluate(step, {}) for i, step in steps)
        held = U32 if scalar is BOOL or scalar.bits < 32 else scalar
        label = "_".join([name, *map(str, index)])
        yield Member(label, held, field.lanes[-1] if is_vector else 1, offset & ~3)
