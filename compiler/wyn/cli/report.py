"""Messages on standard error, and the exit statuses that go with them."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from typing import Final

from wyn.diagnostics.diagnostic import Diagnostic
from wyn.diagnostics.render import render
from wyn.errors import ArgumentError, CompileError, DeviceError, Error, FormatError, RunError

SUCCESS: Final = 0
FAILURE: Final = 1
HOLE: Final = 2
FAULT: Final = 70

_CODES: Final = {
    ArgumentError: "argument",
    DeviceError: "device",
    FormatError: "format",
    RunError: "run",
}


def worst(statuses: Iterable[int]) -> int:
    return max(statuses, key=(SUCCESS, HOLE, FAILURE, FAULT).index, default=SUCCESS)


def status_of(diagnostics: Iterable[Diagnostic]) -> int:
    errors = (diagnostic for diagnostic in diagnostics if diagnostic.severity == "error")
    return worst(HOLE if error.code == "hole" else FAILURE for error in errors)


def diagnostics(found: Iterable[Diagnostic]) -> None:
    colour = sys.stderr.isatty() and not os.environ.get("NO_COLOR")
    for diagnostic in found:
        text = render(diagnostic, colour=colour)
        print(text, end="\n\n" if "\n" in text else "\n", file=sys.stderr)


def exception(error: Exception) -> int:
    """Reports it, and returns the exit status."""
    if isinstance(error, CompileError):
        diagnostics(error.diagnostics)
        return status_of(error.diagnostics) or FAILURE
    print(describe(error), file=sys.stderr)
    return FAULT if is_fault(error) else FAILURE


def is_fault(error: Exception) -> bool:
    """Whether it is Wyn's own."""
    return not isinstance(error, Error | OSError | MemoryError)


def describe(error: Exception) -> str:
    if isinstance(error, CompileError):
        return str(error)
    if isinstance(error, RunError):
        place = f"{error.path}:{error.line}:{error.column}"
        excerpt = [f"  | {line}" for line in error.excerpt.splitlines()]
        notes = [f"  = {line}" for line in error.whereabouts()]
        return "\n".join([f"error[run]: {error.message}", f" --> {place}", *excerpt, *notes])
    if isinstance(error, Error):
        code = next((code for kind, code in _CODES.items() if isinstance(error, kind)), "setup")
        return f"error[{code}]: {error}"
    if isinstance(error, OSError):
        subject = f"`{error.filename}`: " if error.filename else ""
        return f"error[io]: {subject}{error.strerror or error}"
    if isinstance(error, MemoryError):
        return "error[memory]: this machine has too little memory for that"
    if os.environ.get("WYN_TRACEBACK") == "1":
        import traceback

        return "".join(traceback.format_exception(error)).rstrip()
    return (
        f"error[internal]: {type(error).__name__}: {error}\n"
        "This is a fault in Wyn. Please report it, with the program and the output of the same "
        "command under WYN_TRACEBACK=1."
    )
