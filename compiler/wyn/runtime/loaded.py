"""What a program is made of: an executor, and a runner for each entry."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from numbers import Integral
from typing import TYPE_CHECKING, Any, Final, Protocol, cast

from wyn.artifact.artifact import Artifact
from wyn.artifact.descriptor import Entry, Kernel
from wyn.diagnostics.diagnostic import Diagnostic
from wyn.errors import (
    ArgumentError,
)
from wyn.runtime.array import Array
from wyn.runtime.devices import open_device
from wyn.runtime.executor import DeviceExecutor
from wyn.runtime.locating import Locator
from wyn.runtime.packing import Host
from wyn.runtime.replay import Replay
from wyn.runtime.runner import PlanRunner
from wyn.runtime.signature import Signature
from wyn.runtime.traces import Listener
from wyn.runtime.turns import Turn
from wyn.runtime.values import (
    Arguments,
)
from wyn.runtime.walker import Timing

if TYPE_CHECKING:
    from wyn.runtime.program import Program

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


def check_threads(threads: object) -> None:
    is_count = isinstance(threads, Integral) and not isinstance(threads, bool)
    if threads is not None and not (is_count and 1 <= cast(int, threads) <= _MOST_THREADS):
        raise ArgumentError(f"`threads` should be from 1 to {_MOST_THREADS}, not {threads!r}")
