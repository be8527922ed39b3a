"""The exceptions that Wyn raises at its users."""

from __future__ import annotations

from collections.abc import Iterable

from wyn.diagnostics.diagnostic import Diagnostic
from wyn.diagnostics.render import render


class Error(Exception):
    """The base of every error that is the program's, the input's or the device's fault."""


class CompileError(Error):
    """The program is wrong, or passes a limit of the target."""

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = tuple(diagnostics)
        super().__init__(self.diagnostics)

    def __str__(self) -> str:
        return "\n".join(render(diagnostic) for diagnostic in self.diagnostics)


class ArgumentError(Error):
    """A value does not fit the parameter that it was passed to."""


class RunError(Error):
    """A run-time check failed: a bad index, unequal sizes or a false `assert`."""

    def __init__(
        self,
        message: str,
        path: str,
        line: int,
        column: int,
        excerpt: str = "",
        indices: tuple[int, ...] = (),
        calls: tuple[tuple[str, str, int], ...] = (),
    ) -> None:
        super().__init__(message, path, line, column, excerpt, indices, calls)
        self.message, self.path, self.line, self.column = message, path, line, column
        self.excerpt = excerpt
        """The source line, and a second line that underlines the failing expression."""
        self.indices = indices
        """Of the operators around it, outermost first."""
        self.calls = calls
        """Each function that it is in, innermost first, with the path and line of the call."""

    def whereabouts(self) -> list[str]:
        element = [f"at the element {list(self.indices)}"] if self.indices else []
        return element + [
            f"in `{name}`, called at {path}:{line}" for name, path, line in self.calls
        ]

    def __str__(self) -> str:
        place = f"{self.message}\n{self.path}:{self.line}:{self.column}\n{self.excerpt}".rstrip()
        return "\n".join([place, *self.whereabouts()])


class DeviceError(Error):
    """The device is missing, lacks something that the program needs, or failed."""


class CapacityError(DeviceError):
    """The work is too large for the device. Under `auto` it moves to Wasm instead."""

    def __init__(self, reason: str, advice: str) -> None:
        super().__init__(reason, advice)
        self.reason, self.advice = reason, advice

    def __str__(self) -> str:
        return f"{self.reason}: {self.advice}"


class TraceError(Error):
    """A pipeline's function did something that a replay of its trace could not repeat."""

    def __init__(self, message: str, path: str, line: int) -> None:
        super().__init__(message, path, line)
        self.message, self.path, self.line = message, path, line

    def __str__(self) -> str:
        return f"{self.message}\n{self.path}:{self.line}"


class ClosedError(Error):
    """A program or pipeline was used after `close`."""


class FormatError(Error):
    """A descriptor or profile is unknown, damaged, or from a newer version of Wyn."""
