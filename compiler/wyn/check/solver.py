"""The constraints of one declaration: equalities, and overloads that wait to know more."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Final

from wyn.check import messages
from wyn.check.faults import Fault
from wyn.check.unify import Mismatch, Unifier
from wyn.diagnostics.diagnostic import Label
from wyn.diagnostics.source import Span
from wyn.resolve.types import Kinds, Type, Variable, head
from wyn.support.records import dataclass


@dataclass(frozen=True, slots=True)
class Want:
    """The type that an expression should have, and the place that says so."""

    type: Type
    because: Label | None = None
    is_sibling: bool = False
    """Whether that place is another branch."""
    drops_image: bool = False
    """Whether a storage image will do, as it does at the end of an entry that yields `()`."""

    def part(self, type: Type) -> Want:
        return Want(type, self.because, self.is_sibling, self.drops_image)


class Priority(IntEnum):
    """The order in which overloads that are still waiting at the end take their defaults."""

    DATA = 0
    OPERATOR = 1
    POWER = 2
    GIVE_UP = 3


@dataclass(slots=True, eq=False)
class Overload:
    span: Span
    operands: Sequence[Type]
    attempt: Callable[[], Type | None]
    default: Callable[[Type], None]
    turn: Priority
    again: Callable[..., Type] | None
    """Poses it for other operands. Without this, the operands cannot be generic."""
    result: Type
    is_resolved: bool = False


class Solver(Unifier):
    def __init__(self) -> None:
        super().__init__()
        self.overloads: Final[list[Overload]] = []
        """Those that have had to wait."""
        self._is_retrying = False

    def expect(self, span: Span, found: Type, want: Want) -> None:
        try:
            self.unify(found, want.type)
        except Mismatch as why:
            raise mismatch(span, found, want, why) from None
        if self.woken:
            self.retry()

    def require(self, span: Span, found: Type, kinds: Kinds, role: str) -> None:
        """`role` is what the value is, as in "an index"."""
        try:
            self.restrict(found, kinds)
        except Mismatch as why:
            raise Fault(messages.wrong_kind(span, found, kinds, role, why)) from None
        if self.woken:
            self.retry()

    def overload(
        self,
        span: Span,
        operands: Sequence[Type],
        attempt: Callable[[], Type | None],
        default: Callable[[Type], None],
        turn: Priority,
        again: Callable[..., Type] | None = None,
    ) -> Type:
        """The result of `attempt`, which gives None until the operands are better known.

        If they never are, `default` is called with the result's type and must settle the matter.
        """
        found = attempt()
        if found is None:
            found = Variable()
            self.overloads.append(Overload(span, operands, attempt, default, turn, again, found))
            self._watch(self.overloads[-1])
        self.retry()
        return found

    def retry(self) -> None:
        if not self._is_retrying:
            self._is_retrying = True
            try:
                while self.woken:
                    self.woken.popleft()()
            finally:
                self._is_retrying = False

    def take_defaults(self) -> None:
        for overload in sorted(self.overloads, key=lambda overload: overload.turn):
            if not overload.is_resolved:
                overload.default(overload.result)
                self._attempt(overload)
                overload.is_resolved = True
                self.retry()

    def _watch(self, overload: Overload) -> None:
        for type in map(head, overload.operands):
            if isinstance(type, Variable):
                type.waiting.append(lambda: self._attempt(overload))

    def _attempt(self, overload: Overload) -> None:
        if overload.is_resolved:
            return
        overload.is_resolved = True  # What the attempt unifies must not start it again.
        if found := overload.attempt():
            self.expect(overload.span, found, Want(overload.result))
        else:
            overload.is_resolved = False
            self._watch(overload)


def mismatch(span: Span, found: Type, want: Want, why: Mismatch) -> Fault:
    return Fault(messages.mismatch(span, found, want.type, why, want.because, want.is_sibling))
