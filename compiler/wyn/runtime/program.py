"""A loaded program, whose entries are called like Python functions."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Final, Protocol, cast

from wyn.artifact.artifact import Artifact
from wyn.artifact.descriptor import Entry, Kernel, Layout, Parameter, fields_of
from wyn.artifact.profile import Profile
from wyn.diagnostics.diagnostic import Diagnostic
from wyn.errors import ArgumentError
from wyn.runtime.array import Array
from wyn.runtime.devices import open_device
from wyn.runtime.executor import DeviceExecutor
from wyn.runtime.packing import Host
from wyn.runtime.runner import PlanRunner
from wyn.runtime.values import Arguments, check_arguments, map_arrays, natural_array
from wyn.runtime.walker import Timing

_MOST_THREADS: Final = 1024


class Executor(Protocol):
    """A device or the interpreter."""

    @property
    def name(self) -> str: ...

    def to_device(self, array: Host) -> Array: ...

    def sync(self) -> None: ...


class Runner(Protocol):
    def run(self, arguments: Arguments) -> Any: ...

    def time(
        self, arguments: Arguments, timing: Timing, calls: int = 1
    ) -> list[tuple[Kernel | None, float]]: ...


@dataclass(frozen=True, slots=True)
class Signature:
    name: str
    doc: str
    parameters: tuple[Parameter, ...]
    result_type: str
    result: Layout | None
    """None if the entry draws or uses images, and so cannot be called."""
    storage: frozenset[str]
    """The parameters bound by `#[storage]`. They outlive the call, even if marked `*`."""
    written: frozenset[str]
    """Those of them that the entry changes."""

    @staticmethod
    def of(entry: Entry) -> Signature:
        def parameters_in(buffers: Iterable[str]) -> frozenset[str]:
            names = set(buffers)
            return frozenset(
                parameter.name
                for parameter in entry.parameters
                if any(field.buffer in names for field in fields_of(parameter.layout))
            )

        return Signature(
            entry.name,
            entry.doc,
            entry.parameters,
            entry.result_type,
            None if entry.images else entry.result,
            parameters_in(buffer.name for buffer in entry.buffers if buffer.role == "storage"),
            parameters_in(buffer.name for buffer in entry.buffers if buffer.written),
        )

    def __str__(self) -> str:
        parameters = ", ".join(f"{p.name}: {p.type}" for p in self.parameters)
        return f"{self.name}({parameters}) {self.result_type}"


class EntryPoint:
    """An entry of a program. With NumPy values in it returns NumPy values; with any `wyn.Array`
    in, it returns `wyn.Array`s without waiting."""

    def __init__(self, signature: Signature, runner: Runner) -> None:
        self.signature: Final = signature
        self._runner = runner
        self.__name__ = signature.name
        self.__doc__ = f"{signature}\n\n{signature.doc}".strip()

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        arguments = self._check(args, kwargs)
        result = self._runner.run(arguments)
        for parameter in self.signature.parameters:
            if parameter.consumed and parameter.name not in self.signature.storage:
                for leaf in arguments.leaves[parameter.name]:
                    if leaf.resident is not None:
                        leaf.resident.consumed_by = f"`{parameter.name}` of `{self.__name__}`"
        return result

    def time(self, /, *args: object, **kwargs: object) -> float:
        """The device's seconds for one call, from the start of its first kernel to its end."""
        return sum(seconds for _, seconds in self._runner.time(self._check(args, kwargs), "call"))

    def time_batch(self, calls: int, /, *args: object, **kwargs: object) -> float:
        """Like `time`, but the mean of calls that follow one another with no pause."""
        times = self._runner.time(self._check(args, kwargs), "call", calls)
        return sum(seconds for _, seconds in times) / calls

    def time_kernels(self, /, *args: object, **kwargs: object) -> list[tuple[Kernel, float]]:
        """The device's seconds for each dispatch of one call."""
        times = self._runner.time(self._check(args, kwargs), "kernels")
        return [(kernel, seconds) for kernel, seconds in times if kernel]

    def _check(self, args: tuple[object, ...], kwargs: Mapping[str, object]) -> Arguments:
        parameters = self.signature.parameters
        is_plain = not kwargs and len(args) == len(parameters) and self.signature.result
        return check_arguments(parameters, args if is_plain else self.in_order(args, kwargs))

    def in_order(self, args: tuple[object, ...], kwargs: Mapping[str, object]) -> list[object]:
        """One value for each parameter."""
        signature = self.signature
        if signature.result is None:
            raise ArgumentError(
                f"`{signature.name}` draws or uses images, so it cannot be called: use `wyn render`"
            )
        names = [parameter.name for parameter in signature.parameters]
        if len(args) > len(names):
            raise ArgumentError(f"too many arguments ({len(args)}) for `{signature}`")
        for name in kwargs:
            if name not in names:
                raise ArgumentError(f"`{name}` is not a parameter of `{signature}`")
            if name in names[: len(args)]:
                raise ArgumentError(f"`{name}` is given twice to `{signature}`")
        if missing := [f"`{name}`" for name in names[len(args) :] if name not in kwargs]:
            raise ArgumentError(f"no value for {', '.join(missing)} in `{signature}`")
        return [*args, *[kwargs[name] for name in names[len(args) :]]]

    def __repr__(self) -> str:
        return f"<wyn entry {self.signature}>"


class UnknownEntryError(ArgumentError, AttributeError, KeyError):
    """Also the errors that Python expects of `program.name` and `program["name"]`."""

    __str__ = Exception.__str__


def check_threads(threads: object) -> None:
    is_count = isinstance(threads, Integral) and not isinstance(threads, bool)
    if threads is not None and not (is_count and 1 <= cast(int, threads) <= _MOST_THREADS):
        raise ArgumentError(f"`threads` should be from 1 to {_MOST_THREADS}, not {threads!r}")


class Program:
    """A compiled program on a device. Its entries are attributes, and also items."""

    def __init__(
        self,
        on: str,
        executor: Executor,
        entries: Iterable[EntryPoint],
        diagnostics: tuple[Diagnostic, ...],
        artifact: Artifact | None = None,
    ) -> None:
        self.entries: Final = {entry.signature.name: entry for entry in entries}
        self.on: Final = on
        """`wgsl`, `spirv`, `wasm` or `interp`."""
        self.device_name: Final = executor.name
        self.diagnostics: Final = diagnostics
        """The compiler's warnings."""
        self.artifact: Final = artifact
        self.profile: Final[Profile | None] = artifact.descriptor.profile if artifact else None
        self._executor = executor

    @staticmethod
    def from_artifact(artifact: Artifact, folder: str = "", threads: int | None = None) -> Program:
        """Loads it on its target's device. Errors place its source files in `folder`."""
        check_threads(threads)
        target = artifact.descriptor.profile.target
        executor = DeviceExecutor(artifact, open_device(target), folder, threads)
        entries = [
            EntryPoint(Signature.of(entry), PlanRunner(executor, entry))
            for entry in artifact.descriptor.entries
        ]
        return Program(target, executor, entries, artifact.diagnostics, artifact)

    @property
    def fallback_reason(self) -> str | None:
        """Why it runs on less than it might, such as on one thread."""
        executor = self._executor
        return executor.fallback_reason if isinstance(executor, DeviceExecutor) else None

    @property
    def workers(self) -> int:
        """How many threads ran the last call on Wasm. Elsewhere, and before any call, it is 0."""
        return self._executor.workers if isinstance(self._executor, DeviceExecutor) else 0

    def to_device(self, value: object) -> Any:
        """Copies an array to the device, or each array of a tuple, dict or structured array."""
        return map_arrays(lambda x: self._executor.to_device(natural_array(x, "value")), value)

    def sync(self) -> None:
        """Waits for all calls so far, and raises the first failure that has not been raised."""
        self._executor.sync()

    def __getitem__(self, name: str) -> EntryPoint:
        if name not in self.entries:
            known = ", ".join(f"`{entry}`" for entry in self.entries) or "none"
            raise UnknownEntryError(f"the program has no entry `{name}`; it has {known}")
        return self.entries[name]

    def __getattr__(self, name: str) -> EntryPoint:
        if name == "entries":  # Only on an instance that `copy` or `pickle` has not filled yet.
            raise AttributeError(name)
        return self[name]

    def __contains__(self, name: object) -> bool:
        return name in self.entries

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.entries]

    def __repr__(self) -> str:
        return f"<wyn.Program on {self.device_name}: {', '.join(self.entries)}>"
