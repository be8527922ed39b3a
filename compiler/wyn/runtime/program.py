"""A loaded program, whose entries are called like Python functions."""

from __future__ import annotations

import os
import pickle
import warnings
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, Final, Self, cast

from wyn.artifact.artifact import Artifact
from wyn.artifact.profile import Profile
from wyn.diagnostics.diagnostic import Diagnostic
from wyn.errors import (
    ArgumentError,
    CapacityError,
    ClosedError,
    Error,
)
from wyn.runtime.array import Array
from wyn.runtime.entry_point import TRACER, EntryPoint
from wyn.runtime.executor import DeviceExecutor
from wyn.runtime.loaded import Loaded
from wyn.runtime.traces import Listener
from wyn.runtime.values import (
    map_arrays,
    natural_array,
    opened,
)

_KEPT_UNPICKLED: Final = 32


class UnknownEntryError(ArgumentError, AttributeError, KeyError):
    """Also the errors that Python expects of `program.name` and `program["name"]`."""

    __str__ = Exception.__str__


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
