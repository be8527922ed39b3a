"""`wyn.pipeline`"""

from __future__ import annotations

import contextlib
import copy
import functools
import inspect
import os
import pkgutil
import threading
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import Future
from typing import Any, Final, Self, overload

import numpy as np

from wyn.errors import ArgumentError, CapacityError, ClosedError, Error
from wyn.runtime.array import Array
from wyn.runtime.devices.base import Device
from wyn.runtime.entry_point import TRACER
from wyn.runtime.pipelines.execution import Execution
from wyn.runtime.pipelines.handles import OUTSIDE, Handle, violation
from wyn.runtime.pipelines.nests import leaves_in, map_nest, outline
from wyn.runtime.pipelines.trace import Argument, Trace, trace
from wyn.runtime.turns import Lane, Turn, own_turn

_KEPT_TRACES: Final = 8


@overload
def pipeline(function: Callable[..., Any], /) -> Pipeline: ...
@overload
def pipeline(
    function: Callable[..., Any],
    /,
    *,
    constants: Mapping[str, Any] | None = None,
    fuse: bool = True,
) -> Pipeline: ...
@overload
def pipeline(
    *, constants: Mapping[str, Any] | None = None, fuse: bool = True
) -> Callable[[Callable[..., Any]], Pipeline]: ...
def pipeline(
    function: Callable[..., Any] | None = None,
    /,
    *,
    constants: Mapping[str, Any] | None = None,
    fuse: bool = True,
) -> Any:
    """Makes one plan of the entries that a function calls.

    The function runs once, at the first call, on opaque handles; `constants` are passed to it as
    they are, by keyword. With `fuse=False` the calls run one by one, on the `generic` executor.
    """
    if function is None:
        return functools.partial(pipeline, constants=constants, fuse=fuse)
    return Pipeline(function, constants or {}, fuse)


class _Traced:
    """A trace, on its programs' device and, once that has proved too small, on Wasm."""

    def __init__(self, trace: Trace, fuses: bool) -> None:
        self.trace, self._fuses = trace, fuses
        self._captured = [x for feed in trace.feeds for x in _arrays_in(feed.nest)]
        self._execution = Execution(trace, {program: program for program in trace.programs}, fuses)
        self._on_wasm: Execution | None = None
        self.state = self._execution.kind, self._execution.fallback_reason

    @property
    def devices(self) -> list[Device]:
        return [each.device for each in (self._execution, self._on_wasm) if each and each.device]

    def arrays(self, arguments: list[Any]) -> list[Array]:
        return self._captured + [x for x in arguments if isinstance(x, Array)]

    def run(self, arguments: list[Any]) -> Any:
        if any(program.closed for program in self.trace.programs):
            raise ClosedError("the pipeline calls a program that is closed")
        try:
            return self._execution.run(arguments)
        except CapacityError as error:
            moved = {program: program.moved_to_cpu(error) for program in self.trace.programs}
            reason = error.reason
        finally:
            self.state = self._execution.kind, self._execution.fallback_reason
        self._on_wasm = self._on_wasm or Execution(self.trace, moved, self._fuses)
        try:
            return self._on_wasm.run(arguments)
        finally:
            self.state = self._on_wasm.kind, self._on_wasm.fallback_reason or reason


class _Threading:
    """Made again after a fork, as the threads that held the locks are gone."""

    def __init__(self, name: str) -> None:
        self.process = os.getpid()
        self.tracing, self.running = threading.RLock(), threading.RLock()
        self.lane = Lane(f"wyn-{name}")


class Pipeline:
    """A function's calls of entries, traced once and then replayed. See `wyn.pipeline`."""

    def __init__(
        self, function: Callable[..., Any], constants: Mapping[str, Any], fuse: bool
    ) -> None:
        if not callable(function):
            raise ArgumentError(
                f"a pipeline is made of a function, not a {type(function).__name__}"
            )
        functools.update_wrapper(self, function, updated=())
        self._function, self._fuses = function, fuse
        self._name = getattr(function, "__name__", "pipeline")
        self._signature = inspect.signature(function)
        self._constants = dict(constants)
        try:
            self._signature.bind_partial(**self._constants)
        except TypeError as error:
            raise ArgumentError(f"`{self._name}` cannot take its `constants`: {error}") from None
        self.closed = False
        self._traces: dict[Hashable, _Traced] = {}
        """By the form of the arguments."""
        self.executor_kind: str | None = None
        """Of the last call: `generic`, `fused-encoder`, `fused-wasm` or `fused-wasm-threads`."""
        self.fallback_reason: str | None = None
        """Why the last call was not fused, or why it left the GPU."""
        self.turn: Turn | None = None
        self._threading = _Threading(self._name)

    def _in_this_process(self) -> _Threading:
        if self._threading.process != os.getpid():
            self._threading = _Threading(self._name)
        return self._threading

    @property
    def constants(self) -> dict[str, Any]:
        return dict(self._constants)

    def set_constants(self, /, **constants: Any) -> None:
        """Changes some of the constants. The next call traces the function again."""
        with self._in_this_process().tracing:
            self._check_open()
            if unknown := [name for name in constants if name not in self._constants]:
                known = ", ".join(f"`{name}`" for name in self._constants) or "none"
                raise ArgumentError(
                    f"`{unknown[0]}` is not a constant of `{self._name}`; it has {known}"
                )
            self._constants, self._traces = self._constants | constants, {}

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if TRACER.get():  # Its calls become part of the pipeline that is being traced.
            self._check_open()
            return self._function(*args, **kwargs, **self._constants)
        traced, arguments = self._prepare(args, kwargs)
        with own_turn([self.turn, *[array.turn for array in traced.arrays(arguments)]]):
            return self._run(traced, arguments)

    def submit(self, /, *args: Any, **kwargs: Any) -> Future[Any]:
        """Calls it on another thread, after those submitted before.

        NumPy arguments are copied. Any later use of a `wyn.Array` among them waits for the call.
        """
        if TRACER.get():
            raise violation("a pipeline cannot `submit` another: call it instead")
        try:
            traced, arguments = self._prepare(args, kwargs)
        except ClosedError:
            raise
        except Error as error:
            failed: Future[Any] = Future()
            failed.set_exception(error)
            return failed
        sampled = [x if isinstance(x, Array) else copy.deepcopy(x) for x in arguments]
        programs = [program.loaded for program in traced.trace.programs if not program.closed]
        with self._threading.tracing:
            self._check_open()
            call = functools.partial(self._run, traced, sampled)
            return self._threading.lane.submit(call, [self, *programs, *traced.arrays(arguments)])

    def _run(self, traced: _Traced, arguments: list[Any]) -> Any:
        with self._threading.running:
            try:
                return traced.run(arguments)
            finally:
                self.executor_kind, self.fallback_reason = traced.state

    def _prepare(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[_Traced, list[Any]]:
        arguments: list[Any] = []

        def number(value: object) -> Argument | None:
            if value is None:
                return None
            if isinstance(value, Handle):
                raise violation(OUTSIDE)
            arguments.append(value)
            return Argument(len(arguments) - 1)

        with self._in_this_process().tracing:
            self._check_open()
            bound = self._bind(args, kwargs)
            given = {name: x for name, x in bound.arguments.items() if name not in self._constants}
            for name, parameter in self._signature.parameters.items():
                if parameter.kind is parameter.VAR_KEYWORD and name in given:
                    given[name] = {k: x for k, x in given[name].items() if k not in self._constants}
            markers = map_nest(number, given, _holds_arrays)
            key = outline(markers, type)
            if key not in self._traces:
                traced = trace(self._function, markers, functools.partial(self._apply, bound))
                if len(self._traces) == _KEPT_TRACES:
                    del self._traces[next(iter(self._traces))]
                self._traces[key] = _Traced(traced, self._fuses)
            return self._traces[key], arguments

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> inspect.BoundArguments:
        if fixed := kwargs.keys() & self._constants.keys():
            raise ArgumentError(
                f"`{min(fixed)}` is a constant of `{self._name}`: change it with `set_constants`"
            )
        try:
            return self._signature.bind(*args, **kwargs, **self._constants)
        except TypeError as error:
            raise ArgumentError(f"in the call of `{self._name}`: {error}") from None

    def _apply(self, bound: inspect.BoundArguments, handles: dict[str, Any]) -> Any:
        for name, value in handles.items():
            is_rest = self._signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD
            bound.arguments[name] = bound.arguments[name] | value if is_rest else value
        return self._function(*bound.args, **bound.kwargs)

    def _check_open(self) -> None:
        if self.closed:
            raise ClosedError(f"the pipeline `{self._name}` is closed")

    def close(self) -> None:
        """Finishes the submitted calls, and frees its plans and memory. Its programs stay open."""
        with self._in_this_process().tracing:
            self.closed = True
        self._threading.lane.close()
        with self._threading.running:
            devices = {device for traced in self._traces.values() for device in traced.devices}
            self._traces = {}
        for device in devices:
            device.trim()

    def __enter__(self) -> Self:
        self._check_open()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        self._check_open()
        function = self._function
        name = f"{function.__module__}:{getattr(function, '__qualname__', '')}"
        with contextlib.suppress(ValueError, AttributeError, ImportError):
            if function.__module__ != "__main__" and pkgutil.resolve_name(name) is self:
                return _imported, (name, self._constants, self._fuses)
        return Pipeline, (function, self._constants, self._fuses)

    def __repr__(self) -> str:
        state = "closed" if self.closed else self.executor_kind or "not traced yet"
        return f"<wyn.Pipeline {self._name}{self._signature}, {state}>"


def _imported(name: str, constants: dict[str, Any], fuse: bool) -> Pipeline:
    """`pickle` cannot find a decorated function, since its name is the pipeline's."""
    return Pipeline(pkgutil.resolve_name(name).__wrapped__, constants, fuse)


def _arrays_in(nest: Any) -> list[Array]:
    return [x for x in leaves_in(nest) if isinstance(x, Array)]


def _holds_arrays(items: list[Any]) -> bool:
    """A list of arrays is several arguments, and any other list is the contents of one."""
    return any(isinstance(x, np.ndarray | Array | Handle) for x in leaves_in(items[:1]))
