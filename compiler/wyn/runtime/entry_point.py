"""An entry as a Python function: replayed, checked and run, or recorded for a pipeline."""

from __future__ import annotations

import inspect
import time
from collections.abc import Mapping
from contextlib import suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Final, Protocol

from wyn.artifact.descriptor import Kernel
from wyn.errors import (
    ArgumentError,
    CapacityError,
    DeviceError,
    RunError,
)
from wyn.runtime.loaded import Runner
from wyn.runtime.piecewise import run_in_pieces
from wyn.runtime.replay import shape_key
from wyn.runtime.runner import PlanRunner
from wyn.runtime.signature import Signature
from wyn.runtime.values import (
    Arguments,
    check_arguments,
    handles_in,
)

if TYPE_CHECKING:
    from wyn.runtime.program import Program


class Tracer(Protocol):
    """Takes the calls of a pipeline's function, in place of the device."""

    def record(
        self, entry: EntryPoint, args: tuple[object, ...], kwargs: dict[str, Any]
    ) -> Any: ...

    def place(self, value: object) -> Any: ...


TRACER: Final[ContextVar[Tracer | None]] = ContextVar("tracer", default=None)


class EntryPoint:
    """An entry of a program. With NumPy values in it returns NumPy values; with any `wyn.Array`
    in, it returns `wyn.Array`s without waiting."""

    def __init__(self, program: Program, name: str) -> None:
        self.program: Final = program
        self.__name__ = self.__qualname__ = name

    @property
    def signature(self) -> Signature:
        return self.program.loaded.entries[self.__name__][0]

    @property
    def runner(self) -> Runner:
        return self.program.loaded.entries[self.__name__][1]

    @property
    def __signature__(self) -> inspect.Signature:
        return self.signature.for_python()

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        if tracer := TRACER.get():
            return tracer.record(self, args, kwargs)
        (signature, runner), start = self.program.loaded.entries[self.__name__], time.monotonic()
        if replay := runner.replays.get(None if kwargs else shape_key(args)):
            try:
                if (result := replay(args)) is not None:
                    return result
            except CapacityError:
                pass  # The long way knows where else to run it.
            except RunError as error:
                raise self._located(error, args, start) from None
        arguments = _check(signature, args, kwargs)
        try:
            result = self._run(runner, arguments)
        except CapacityError as error:
            moved = self.program.moved_to_cpu(error)[self.__name__]
        except (RunError, DeviceError, KeyboardInterrupt) as error:
            _consume(signature, arguments)  # The plan may have overwritten them by now.
            is_plain = isinstance(runner, PlanRunner) and runner.keeps_arguments
            is_repeatable = (is_plain or not arguments.arrays) and not signature.is_frame
            if isinstance(error, RunError) and is_repeatable:
                raise self._located(error, arguments.given, start) from None
            raise
        else:
            _consume(signature, arguments)
            return result
        return moved(*args, **kwargs)

    def _located(self, error: RunError, args: tuple[object, ...], start: float) -> RunError:
        locator = self.program.loaded.locator
        return locator.located(error, self.__name__, args, start) if locator else error

    def _run(self, runner: Runner, arguments: Arguments) -> Any:
        try:
            return runner.run(arguments)
        except CapacityError as error:
            too_large = error.with_traceback(None)  # Which would hold the call's storage.
        loaded, result = self.program.loaded, self.signature.result
        if loaded.load_piecewise:
            loaded.piecewise, loaded.load_piecewise = loaded.load_piecewise().loaded.piecewise, None
        if result and (piecewise := loaded.piecewise.get(self.__name__)):
            with suppress(CapacityError):
                return run_in_pieces(piecewise, arguments, result)
        raise too_large

    def time(self, /, *args: object, **kwargs: object) -> float:
        """The device's seconds for one call, from the start of its first kernel to its end."""
        times = self.runner.time(_check(self.signature, args, kwargs), "call")
        return sum(seconds for _, seconds in times)

    def time_batch(self, calls: int, /, *args: object, **kwargs: object) -> float:
        """Like `time`, but the mean of calls that follow one another with no pause."""
        if calls < 1:
            raise ArgumentError(f"`calls` should be at least 1, not {calls}")
        times = self.runner.time(_check(self.signature, args, kwargs), "call", calls)
        return sum(seconds for _, seconds in times) / calls

    def time_kernels(self, /, *args: object, **kwargs: object) -> list[tuple[Kernel, float]]:
        """The device's seconds for each dispatch of one call."""
        times = self.runner.time(_check(self.signature, args, kwargs), "kernels")
        return [(kernel, seconds) for kernel, seconds in times if kernel]

    def __reduce__(self) -> tuple[Any, ...]:
        return EntryPoint, (self.program, self.__name__)

    def __repr__(self) -> str:
        return f"<wyn entry {self.__name__ if self.program.closed else self.signature}>"


def _check(sig: Signature, args: tuple[object, ...], kwargs: Mapping[str, object]) -> Arguments:
    is_plain = not kwargs and len(args) == len(sig.parameters) and sig.result
    values = args if is_plain else sig.in_order(args, kwargs)
    arguments = check_arguments(sig.parameters, values)
    arguments.given = tuple(values) if kwargs else args
    for parameter, value in zip(sig.parameters if sig.is_frame else (), values, strict=False):
        arguments.handles |= handles_in(value, parameter.layout, parameter.name)
    return arguments


def _consume(signature: Signature, arguments: Arguments) -> None:
    for parameter in signature.parameters:
        if parameter.consumed and parameter.name not in signature.storage:
            for leaf in arguments.leaves[parameter.name]:
                if leaf.resident is not None:
                    leaf.resident.consumed_by = f"`{parameter.name}` of `{signature.name}`"
