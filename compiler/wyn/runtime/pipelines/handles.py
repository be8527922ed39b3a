"""The opaque values that a pipeline's function is given, and the errors of misusing them."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, Final, NoReturn

from wyn.errors import TraceError
from wyn.runtime.entry_point import TRACER, Tracer

_LIBRARIES: Final = ("wyn", "numpy", "random", "contextlib", "copy")

_READING: Final = "its contents do not exist yet; pass it to an entry, or return it"
_COMPUTING: Final = "compute in an entry instead"
_DECIDING: Final = "decide in an entry, or make the value one of the pipeline's `constants`"
_BINARY: Final = "add sub mul matmul truediv floordiv mod divmod pow lshift rshift and or xor"
_MISUSES: Final = {
    f"a handle cannot be read: {_READING}": "getitem setitem len contains float complex bytes",
    f"a handle cannot be read as an integer: {_DECIDING}": "int index",
    f"a handle cannot be iterated: {_READING}": "iter reversed",
    f"a handle cannot be used in a condition: {_DECIDING}": "bool eq ne lt le gt ge",
    f"a handle cannot be used in NumPy: {_COMPUTING}": "array array_ufunc array_function",
    f"a handle cannot be used in arithmetic: {_COMPUTING}": " ".join(
        ["neg pos abs invert round floor ceil trunc", *(f"{op} r{op}" for op in _BINARY.split())]
    ),
}
OUTSIDE: Final = "a handle cannot be used outside its trace: return it from the pipeline instead"


def users_line() -> tuple[str, int]:
    frame = inspect.currentframe()
    while frame and str(frame.f_globals.get("__name__")).partition(".")[0] in _LIBRARIES:
        frame = frame.f_back
    return (frame.f_code.co_filename, frame.f_lineno) if frame else ("<unknown>", 0)


def violation(message: str) -> TraceError:
    return TraceError(message, *users_line())


class _NoAttributeError(TraceError, AttributeError):
    """So that `hasattr` says no."""


class Handle:
    """Stands for an argument of the pipeline, or for a value of its trace, by number."""

    __slots__ = ("_argument", "_tracer", "_updated", "_value")

    def __init__(
        self, tracer: Tracer, *, argument: int | None = None, value: int | None = None
    ) -> None:
        self._tracer, self._argument, self._value = tracer, argument, value
        self._updated: Any = None
        """The handles that an argument has become, once an entry has written it in place."""

    def __getattr__(self, name: str) -> NoReturn:
        message = _refusal(self, f"a handle cannot be read, as `.{name}` would: {_READING}")
        raise _NoAttributeError(message, *users_line())

    def __format__(self, specification: str) -> str:
        if specification:
            raise violation(_refusal(self, f"a handle cannot be read: {_READING}"))
        return repr(self)

    def __copy__(self) -> NoReturn:
        raise violation(_refusal(self, f"a handle cannot be copied: {_COMPUTING}"))

    def __reduce__(self) -> NoReturn:
        self.__copy__()

    def __repr__(self) -> str:
        return "<wyn handle>"


def _refusal(handle: Handle, message: str) -> str:
    return message if TRACER.get() is handle._tracer else OUTSIDE


def _refusing(message: str) -> Callable[..., NoReturn]:
    def method(self: Handle, /, *_: object, **__: object) -> NoReturn:
        raise violation(_refusal(self, message))

    return method


for _message, _names in _MISUSES.items():
    for _name in _names.split():
        setattr(Handle, f"__{_name}__", _refusing(_message))
