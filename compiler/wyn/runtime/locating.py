"""Finds the calls and the element of a failed check, by making the call again.

The program is compiled anew for that, to keep track of where it is. So nothing is paid before a
check fails.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Final
from weakref import ref

import numpy as np

from wyn.errors import RunError

if TYPE_CHECKING:
    from wyn.runtime.program import Program

SCALAR_TYPES: Final = frozenset([bool, int, float, *np.sctypeDict.values()]) - {np.void, np.object_}
_LONGEST_REPEATED_SECONDS: Final = 10


class Locator:
    def __init__(self, load: Callable[[], Program]) -> None:
        self._load = load
        self._program: Program | None = None

    def located(self, error: RunError, entry: str, args: Sequence[Any], since: float) -> RunError:
        """`since` is when the caller began to wait for the call that failed."""
        if time.monotonic() - since > _LONGEST_REPEATED_SECONDS:
            return error
        try:
            program = self._program = self._program or self._load()
            program.on_trace = lambda _: None
            program[entry](*args)
            program.sync()
        except RunError as located:
            if (located.line, located.column) == (error.line, error.column):
                return located
        except Exception:
            pass  # It is larger, and may pass a limit. Nothing should hide the failure itself.
        return error

    def close(self) -> None:
        program, self._program = self._program, None
        if program:
            program.close()


class PendingCall:
    """One whose checks are read later. It does not keep its arrays alive until then."""

    __slots__ = ("_args", "_entry", "_locator")

    def __init__(self, locator: Locator, entry: str, args: Sequence[object]) -> None:
        self._locator, self._entry = locator, entry
        try:
            self._args: list[Any] = [x if type(x) in SCALAR_TYPES else ref(x) for x in args]
        except TypeError:  # Lists, tuples and dicts have no weak references.
            self._args = [None]

    def located(self, error: RunError, since: float) -> RunError:
        args = [x() if isinstance(x, ref) else x for x in self._args]
        if any(x is None for x in args):
            return error
        return self._locator.located(error, self._entry, args, since)
