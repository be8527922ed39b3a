"""A loaded program, whose entries are called like Python functions."""

from __future__ import annotations

import inspect
import os
import pickle
import time
import warnings
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import lru_cache, partial
from numbers import Integral
from typing import Any, Final, Protocol, Self, cast

from wyn.artifact.artifact import Artifact
from wyn.artifact.descriptor import Entry, Kernel
from wyn.artifact.profile import Profile
from wyn.diagnostics.diagnostic import Diagnostic
from wyn.errors import (
    ArgumentError,
    CapacityError,
    ClosedError,
    DeviceError,
    Error,
    RunError,
)
from wyn.runtime.array import Array
from wyn.runtime.devices import open_device
from wyn.runtime.executor import DeviceExecutor
from wyn.runtime.locating import Locator
from wyn.runtime.packing import Host
from wyn.runtime.piecewise import run_in_pieces
from wyn.runtime.replay import Replay, shape_key
from wyn.runtime.runner import PlanRunner
from wyn.runtime.signature import Signature
from wyn.runtime.traces import Listener
from wyn.runtime.turns import Turn
from wyn.runtime.values import (
    Arguments,
    check_arguments,
    handles_in,
    map_arrays,
    natural_array,
    opened,
)
from wyn.runtime.walker import Timing

_KEPT_UNPICKLED: Final = 32
_MOST_THREADS: Final = 1024


class Executor(Protocol):
    """A device or the interpreter."""

    listener: Listener

    @property
    def name(self) -> str: ...

    def to_device(self, array: Host) -> Array: ...

    def sync(self) -> None: ...

    def release(self) -> None:
        """Frees what it can make again."""


class Runner(Protocol):
    @property
    def replays(self) -> Mapping[Hashable, Replay]:
        """By `shape_key`."""

    def run(self, arguments: Arguments) -> Any: ...

    def time(
        self, arguments: Arguments, timing: Timing, calls: int = 1
    ) -> list[tuple[Kernel | None, float]]: ...

    def release(self) -> None:
        """Frees what it can make again."""


class Tracer(Protocol):
    """Takes the calls of a pipeline's function, in place of the device."""

    def record(
        self, entry: EntryPoint, args: tuple[object, ...], kwargs: dict[str, Any]
    ) -> Any: ...

    def place(self, value: object) -> Any: ...


TRACER: Final[ContextVar[Tracer | None]] = ContextVar("tracer", default=None)


@dataclass(slots=True)
class Loaded:
    """What a program is made of. The unpickled copies of one share it."""

    on: str
    executor: Executor
    entries: dict[str, tuple[Signature, Runner]]
    diagnostics: tuple[Diagnostic, ...]
    artifact: Artifact | None = None
    load_on_cpu: Callable[[], Program] | None = None
    """Under `auto`, for the work that the GPU cannot hold."""
    locator: Locator | None = None
    load_piecewise: Callable[[], Program] | None = None
    """A version that has piecewise entries, if this one was compiled without."""
    piecewise: dict[str, PlanRunner] = field(default_factory=dict)
    on_cpu: Program | None = None
    left_gpu_because: str | None = None
    """If all of it is on Wasm, though `auto` found a GPU."""
    turn: Turn | None = None
    """Of the last submitted call that uses it."""

    def locate_with(self, load: Callable[[], Program]) -> None:
        """`load` gives a slower version, whose failed checks know their calls and their element."""
        self.locator = Locator(load)
        if isinstance(self.executor, DeviceExecutor):
            self.executor.checks.locator = self.locator

    @staticmethod
    def of(artifact: Artifact, folder: str, threads: int | None) -> Loaded:
        check_threads(threads)
        target = artifact.descriptor.profile.target
        draws = any(entry.is_frame for entry in artifact.descriptor.entries)
        executor = DeviceExecutor(
            artifact, open_device("wgsl" if draws else target), folder, threads
        )
        entries: dict[str, tuple[Signature, Runner]] = {
            entry.name: (Signature.of(entry), _runner(executor, entry))
            for entry in artifact.descriptor.entries
        }
        piecewise = {x.name: PlanRunner(executor, x) for x in artifact.descriptor.piecewise}
        return Loaded(
            target, executor, entries, artifact.diagnostics, artifact, piecewise=piecewise
        )


def _runner(executor: DeviceExecutor, entry: Entry) -> Runner:
    if not entry.is_frame:
        return PlanRunner(executor, entry)
    from wyn.runtime.frames.runner import FrameRunner  # It needs wgpu.

    return FrameRunner(executor, entry)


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
        arguments.given = tuple(signature.in_order(args, kwargs)) if kwargs else args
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
    for parameter, value in zip(sig.parameters if sig.is_frame else (), values, strict=False):
        arguments.handles |= handles_in(value, parameter.layout, parameter.name)
    return arguments


def _consume(signature: Signature, arguments: Arguments) -> None:
    for parameter in signature.parameters:
        if parameter.consumed and parameter.name not in signature.storage:
            for leaf in arguments.leaves[parameter.name]:
                if leaf.resident is not None:
                    leaf.resident.consumed_by = f"`{parameter.name}` of `{signature.name}`"


class UnknownEntryError(ArgumentError, AttributeError, KeyError):
    """Also the errors that Python expects of `program.name` and `program["name"]`."""

    __str__ = Exception.__str__


def check_threads(threads: object) -> None:
    is_count = isinstance(threads, Integral) and not isinstance(threads, bool)
    if threads is not None and not (is_count and 1 <= cast(int, threads) <= _MOST_THREADS):
        raise ArgumentError(f"`threads` should be from 1 to {_MOST_THREADS}, not {threads!r}")


class Program:
    """A compiled program on a device. Its entries are attributes, and also items."""

    def __init__(self, origin: Callable[[], Program] | bytes, loaded: Loaded | None = None) -> None:
        """`origin` loads it in another process. There it is given pickled, and used on demand."""
        self._origin, self._loaded = origin, loaded
        self._entries: dict[str, EntryPoint] = {}
        self.closed = False
        self._moved_because: str | None = None
        if loaded:
            listed = [f"    {signature}" for signature, _ in loaded.entries.values()]
            self.__doc__ = "\n".join(["A Wyn program, with these entries:", "", *listed])

    @staticmethod
    def from_artifact(artifact: Artifact, folder: str = "", threads: int | None = None) -> Program:
        """Loads it on its target's device. Errors place its source files in `folder`."""
        origin = partial(Program.from_artifact, artifact, folder, threads)
        return Program(origin, Loaded.of(artifact, folder, threads))

    @property
    def loaded(self) -> Loaded:
        loaded = self._loaded
        if self.closed:
            raise ClosedError("the program is closed")
        if loaded is None:
            assert isinstance(self._origin, bytes)
            loaded = self._loaded = _shared(self._origin)
        return loaded

    @property
    def recipe(self) -> Callable[[], Program]:
        """What loads it again."""
        origin = self._origin
        return (
            cast(Callable[[], Program], pickle.loads(origin))
            if isinstance(origin, bytes)
            else origin
        )

    @property
    def entries(self) -> dict[str, EntryPoint]:
        loaded = self.loaded
        if not self._entries:
            entries = {name: EntryPoint(self, name) for name in loaded.entries}
            for entry in entries.values():
                entry.__doc__ = f"{entry.signature}\n\n{entry.signature.doc}".strip()
            self._entries = entries
        return self._entries

    @property
    def on(self) -> str:
        """`cuda`, `wgsl`, `spirv`, `native`, `wasm` or `interp`."""
        return self.loaded.on

    @property
    def on_trace(self) -> Listener:
        """Is given each report of `trace`. The default prints it on standard error."""
        return self.loaded.executor.listener

    @on_trace.setter
    def on_trace(self, listener: Listener) -> None:
        self.loaded.executor.listener = listener

    @property
    def device_name(self) -> str:
        return self.loaded.executor.name

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        """The compiler's warnings."""
        return self.loaded.diagnostics

    @property
    def artifact(self) -> Artifact | None:
        return self.loaded.artifact

    @property
    def profile(self) -> Profile | None:
        return self.artifact.descriptor.profile if self.artifact else None

    @property
    def fallback_reason(self) -> str | None:
        """Why some of its work has moved to Wasm, or why it has only one thread there."""
        executor = self.loaded.executor
        return (
            self._moved_because
            or self.loaded.left_gpu_because
            or (executor.fallback_reason if isinstance(executor, DeviceExecutor) else None)
        )

    @property
    def workers(self) -> int:
        """How many threads ran the last call on Wasm. Elsewhere, and before any call, it is 0."""
        executor = self.loaded.executor
        return executor.workers if isinstance(executor, DeviceExecutor) else 0

    def to_device(self, value: object) -> Any:
        """Copies an array to the device, or each array of a tuple, dict or structured array."""
        executor = self.loaded.executor
        if tracer := TRACER.get():
            return map_arrays(tracer.place, value)

        def place(each: object) -> Array:
            given = opened(each, "value")
            is_there = isinstance(given, Array) and given is not each and self.on == "cuda"
            return (
                cast(Array, given)[...]
                if is_there
                else executor.to_device(natural_array(given, "value"))
            )

        try:
            return map_arrays(place, value)
        except CapacityError as error:
            moved = self.moved_to_cpu(error)
        return moved.to_device(value)

    def sync(self) -> None:
        """Waits for all calls so far, and raises the first failure that has not been raised."""
        loaded = self.loaded
        if loaded.turn:
            loaded.turn.wait()
        loaded.executor.sync()
        if loaded.on_cpu:
            loaded.on_cpu.sync()

    def moved_to_cpu(self, error: CapacityError) -> Program:
        """The same program on Wasm, under `auto`. Otherwise it raises the error."""
        loaded = self.loaded
        if loaded.load_on_cpu is None:
            raise error
        try:
            loaded.on_cpu = loaded.on_cpu or loaded.load_on_cpu()
        except Error as why_not:
            raise error from why_not
        loaded.on_cpu.on_trace = self.on_trace
        is_first, self._moved_because = self._moved_because is None, error.reason
        if is_first:
            warnings.warn(
                f"running on the CPU, because {error.reason}", RuntimeWarning, stacklevel=3
            )
        return loaded.on_cpu

    def close(self) -> None:
        """Finishes its submitted calls, and frees its kernels and tables, and the device's idle
        memory. Arrays stay usable."""
        if (loaded := self._loaded) and loaded.turn:
            loaded.turn.wait()
        self.closed = True
        loaded, self._loaded, self._entries = self._loaded, None, {}
        if loaded:
            on_cpu, loaded.on_cpu = loaded.on_cpu, None
            for other in (on_cpu, loaded.locator):
                if other is not None:
                    other.close()
            for runner in [*(x for _, x in loaded.entries.values()), *loaded.piecewise.values()]:
                runner.release()
            loaded.executor.release()

    def __enter__(self) -> Self:
        if self.closed:
            raise ClosedError("the program is closed")
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        if self.closed:
            raise ClosedError("the program is closed")
        origin = self._origin
        return Program, (origin if isinstance(origin, bytes) else pickle.dumps(origin),)

    def __getitem__(self, name: str) -> EntryPoint:
        entries = self.entries
        if name not in entries:
            known = ", ".join(f"`{entry}`" for entry in entries) or "none"
            raise UnknownEntryError(f"the program has no entry `{name}`; it has {known}")
        return entries[name]

    def __getattr__(self, name: str) -> EntryPoint:
        if name.startswith("__") or hasattr(Program, name):  # Probes must not load it.
            raise AttributeError(name)
        return self[name]

    def __contains__(self, name: object) -> bool:
        return name in self.entries

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *(self._loaded.entries if self._loaded else ())]

    def __repr__(self) -> str:
        if self._loaded is None:
            return f"<wyn.Program, {'closed' if self.closed else 'not loaded yet'}>"
        return f"<wyn.Program on {self.device_name}: {', '.join(self.entries)}>"


def _shared(origin: bytes) -> Loaded:
    """A worker is sent the program again with every task, and loads it once for each device."""
    executor = _unpickled(origin, os.getpid()).executor
    if isinstance(executor, DeviceExecutor) and executor.device.is_lost:
        _unpickled.cache_clear()
    return _unpickled(origin, os.getpid())


@lru_cache(_KEPT_UNPICKLED)
def _unpickled(origin: bytes, process: int) -> Loaded:
    program: Program = pickle.loads(origin)()
    return program.loaded
