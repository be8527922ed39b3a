"""What the plan walker needs of a device.

A device takes commands and carries them out in order, each seeing the writes of the last. It may
hold them back until `submit`. That order is why storage can return to the pool while commands that
use it are still pending: its next user comes after them.

Ctrl-C may raise in a session wherever a function starts or a call returns. No command that was
taken may then be lost, so a change of state comes right before the C call that makes it true.
"""

from __future__ import annotations

import heapq
import itertools
import os
import threading
from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, ClassVar, Final, Literal, NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from wyn.artifact.artifact import Artifact
from wyn.artifact.descriptor import BUFFER_GRAIN
from wyn.artifact.profile import Profile
from wyn.errors import CapacityError, DeviceError

Bytes: TypeAlias = NDArray[np.uint8]
Grid: TypeAlias = tuple[int, int, int]
_T = TypeVar("_T")
_R = TypeVar("_R")

AFTER_FORK: Final = (
    "a GPU cannot be used after `fork`: start processes with `spawn`, or run on `wasm`"
)
SMALLER: Final = "work on smaller pieces, or on another device"

_MAX_IDLE_BYTES: Final = 1 << 30
_MAX_IDLE_BLOCKS: Final = 1024


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def storage_size(size: int) -> int:
    """Never 0, as binding an empty range aborts wgpu."""
    return round_up(max(size, 1), BUFFER_GRAIN)


@lru_cache(1024)
def _size_class(size: int, most: int) -> tuple[int, int]:
    """Eight capacities to each power of two: near sizes share blocks, and little is wasted."""
    size = storage_size(size)
    capacity = round_up(size, 1 << max(8, size.bit_length() - 4))
    return size, max(size, min(capacity, most & -BUFFER_GRAIN))


def keep_free_at_fork(lock: Any) -> None:
    """A fork waits for the lock, as the thread that held it would not exist in the child."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
        )


def no_room(device: str, size: int, where: str = "") -> CapacityError:
    return CapacityError(
        f"{device} has no room for another {size:,} bytes{where}",
        "drop arrays that are no longer needed, or work on smaller pieces",
    )


def nanoseconds(ticks: list[int], period: float) -> list[int]:
    """Exact, as a float would round a large count of ticks to hundreds of nanoseconds."""
    numerator, denominator = period.as_integer_ratio()
    return [tick * numerator // denominator for tick in ticks]


@dataclass(slots=True, order=True)
class Block:
    """One allocation. The pool reuses the oldest first, so a repeated call binds the same ones."""

    serial: int
    capacity: int = field(compare=False)
    handle: Any = field(compare=False)
    """Whatever the device made in `_create`."""


class Storage:
    """`size` bytes on a device, which go back to its pool when nothing refers to them."""

    __slots__ = ("block", "device", "size")

    def __init__(self, device: Device, block: Block, size: int) -> None:
        self.device: Final = device
        self.block: Final = block
        self.size: Final = size

    def __del__(self) -> None:
        self.device.released.append(self.block)


class Foreign(Storage):
    """Memory that someone else owns. If it is only lent, nothing may write it."""

    __slots__ = ("is_lent",)

    def __init__(self, device: Device, handle: Any, size: int, *, is_lent: bool = True) -> None:
        super().__init__(device, Block(-1, size, handle), size)
        self.is_lent: Final = is_lent

    def __del__(self) -> None:
        pass


class FailedCheck(Exception):
    """From a device that stops at once. Its argument is the status."""


class Region(NamedTuple):
    storage: Storage
    offset: int
    size: int


class Binding(NamedTuple):
    set: int
    number: int
    space: Literal["storage", "uniform", "push"]
    writable: bool
    is_constants: bool
    """The device supplies this one itself, from the bytes given to each dispatch."""


class Module(Protocol):
    def pipeline(self, name: str, bindings: Sequence[Binding]) -> Any:
        """A kernel, ready to be put in a `Launch`."""


class Movable(Protocol):
    """An array that threads on other devices may want too."""

    def claim(self, device: Device) -> bool: ...

    def leave_for(self, device: Device) -> None: ...


class Launch(NamedTuple):
    """Commands name their storages by position, so that they can be given others."""

    pipeline: Any
    operands: tuple[int | None, ...]
    """One for each binding: None for the constants."""
    constants: bytes
    grid: Grid
    indirect: tuple[int, int] | None = None
    """A storage and an offset, where the device may find a smaller grid."""


class Move(NamedTuple):
    source: int
    source_offset: int
    target: int
    target_offset: int
    size: int


Command: TypeAlias = Launch | Move


class Script:
    """Commands that are played many times, always on storages of the same sizes."""

    __slots__ = ("commands", "serial")
    _serials: Final = itertools.count()

    def __init__(self, commands: Sequence[Command]) -> None:
        self.commands: Final = commands
        self.serial: Final = next(self._serials)


def step_through(device: Device, commands: Sequence[Command], storages: Sequence[Storage]) -> None:
    """For pipelines that launch themselves, by `dispatch(storages, constants, grid)`."""
    for command in commands:
        if isinstance(command, Launch):
            operands = [None if n is None else storages[n] for n in command.operands]
            command.pipeline.dispatch(operands, command.constants, command.grid)
        else:
            source = Region(storages[command.source], command.source_offset, command.size)
            device.copy(source, storages[command.target], command.target_offset)


def by_set(bindings: Sequence[Binding]) -> list[list[int]]:
    """For each set up to the last one used, the positions in `bindings` of its members."""
    bound = [(b.set, b.number, i) for i, b in enumerate(bindings) if b.space != "push"]
    sets: list[list[int]] = [[] for _ in range(max(bound)[0] + 1 if bound else 0)]
    for set_number, _, position in sorted(bound):
        sets[set_number].append(position)
    return sets


class Device(ABC):
    """Use it only inside `session`."""

    failures: ClassVar[tuple[type[Exception], ...]]
    """What the underlying library raises."""
    survives_fork: ClassVar[bool] = False
    runs_plans: ClassVar[bool] = False
    """Whether a module holds its plans, so that the host need not walk them."""
    shares_memory: ClassVar[bool] = False
    """Whether its memory is the host's own, and as plentiful."""

    def __init__(self, name: str, profile: Profile, *, is_software_gpu: bool = False) -> None:
        self.name: Final = name
        self.profile: Final = profile
        self.is_software_gpu: Final = is_software_gpu
        self.process: Final = os.getpid()
        self.released: Final[deque[Block]] = deque()
        """Filled by the garbage collector, on any thread and at any moment."""
        self._idle: defaultdict[int, list[Block]] = defaultdict(list)
        self._blocks: dict[int, Block] = {}
        """All of them, or one would be finalised along with its storage in a garbage cycle."""
        self._serials = itertools.count()
        self._lock = threading.RLock()
        self.is_held = self.is_lost = False
        self.pending_commands = 0
        """Of scripts, since the last submit."""
        if self.survives_fork:
            keep_free_at_fork(self._lock)

    @contextmanager
    def session(
        self, arrays: Collection[Movable] = (), *, holds: bool = False, submits: bool = True
    ) -> Iterator[None]:
        """Keeps other threads out, submits at the end, and turns failures into `DeviceError`.

        No other device has the `arrays` meanwhile. One that `holds` keeps back the commands of the
        sessions inside it.
        """
        if self.process != os.getpid() and not self.survives_fork:
            raise DeviceError(AFTER_FORK)
        while True:
            with self._lock:
                if self.is_lost:
                    raise self._lost()
                for array in arrays:
                    if not array.claim(self):
                        break
                else:
                    was_held, self.is_held = self.is_held, self.is_held or holds
                    try:
                        try:
                            self.begin()
                            yield
                        finally:
                            self.is_held = was_held
                            if submits and not was_held:
                                self.submit()
                    except self.failures as error:
                        raise self._failed(error) from error
                    return
            for array in arrays:  # Unlocked, as waiting for a second device could deadlock.
                array.leave_for(self)

    def in_session(self, work: Callable[[_T], _R], argument: _T, submits: bool = True) -> _R:
        """A plain `session` for warm calls, of whose time a generator would take a fifth."""
        if not self.survives_fork and self.process != os.getpid():
            raise DeviceError(AFTER_FORK)
        with self._lock:
            if self.is_lost:
                raise self._lost()
            try:
                try:
                    self.begin()
                    return work(argument)
                finally:
                    if submits and not self.is_held:
                        self.submit()
            except self.failures as error:
                raise self._failed(error) from error

    def begin(self) -> None:  # noqa: B027
        """Called as each session starts."""

    def _failed(self, error: Exception) -> DeviceError:
        if self._is_loss(error):
            self.is_lost = True
            return self._lost()
        return DeviceError(f"{self.name} failed: {str(error).strip() or type(error).__name__}")

    def _is_loss(self, error: Exception) -> bool:
        return False

    def _lost(self) -> DeviceError:
        return DeviceError(
            f"{self.name} was lost, with its arrays, as when a kernel runs for too long, the "
            "driver is reset or it has no memory left: load the program again, and split large "
            "calls or run them on `wasm`"
        )

    def allocate(self, size: int) -> Storage:
        """Storage of at least `size` bytes, holding anything."""
        size, capacity = _size_class(size, self.profile.max_binding_bytes)
        if self.released:
            self._collect_released()
        idle = self._idle[capacity]
        return Storage(self, heapq.heappop(idle) if idle else self._new_block(capacity), size)

    def _collect_released(self) -> None:
        while self.released:
            block = self.released.popleft()
            heapq.heappush(self._idle[block.capacity], block)

    def trim(self) -> None:
        """Gives the system all the memory that no array has. Call it outside a session."""
        if (self.process == os.getpid() or self.survives_fork) and not self.is_lost:
            with self.session():
                self._collect_released()
                self._empty_pool()

    @property
    def held_bytes(self) -> int:
        """Of arrays, and of the pool."""
        return sum(block.capacity for block in self._blocks.values())

    def _new_block(self, capacity: int) -> Block:
        idle = [block.capacity for blocks in self._idle.values() for block in blocks]
        if sum(idle) > _MAX_IDLE_BYTES or len(idle) > _MAX_IDLE_BLOCKS:
            self._empty_pool()
        handle = self._create(capacity)
        if handle is None:
            self._empty_pool()
            handle = self._create(capacity)
        if handle is None:
            raise no_room(self.name, capacity)
        block = Block(next(self._serials), capacity, handle)
        self._blocks[block.serial] = block
        return block

    def _empty_pool(self) -> None:
        self.wait()
        idle, self._idle = self._idle, defaultdict(list)
        self._destroy([self._blocks.pop(b.serial) for blocks in idle.values() for b in blocks])

    def run(self, commands: Sequence[Command], storages: Sequence[Storage]) -> None:
        step_through(self, commands, storages)

    def play(self, script: Script, storages: Sequence[Storage], threads: int | None = None) -> int:
        """As `run`, but the device may keep what it makes of the commands. A CPU says how many
        threads it used."""
        self.run(script.commands, storages)
        return 0

    def borrow(self, data: Bytes) -> Storage | None:
        """The host's bytes themselves, if kernels can read them."""
        return None

    def clear(self, storage: Storage) -> None:
        self.write(storage, np.zeros(storage.size, np.uint8))

    def view(self, region: Region) -> Bytes | None:
        """The bytes themselves, if the host can reach them."""
        return None

    def single_threaded_because(self, profile: Profile, threads: int | None) -> str | None:
        """Why a CPU runs a module on one thread, though the user has not asked for that."""
        return None

    def mark_start(self) -> None:
        """As `mark_time`, but as near as can be to the start of the next command."""
        self.mark_time()

    @abstractmethod
    def _create(self, capacity: int) -> Any:
        """The handle of a new block, or None if memory is exhausted."""

    @abstractmethod
    def _destroy(self, blocks: list[Block]) -> None:
        """Called only while the device is idle."""

    @abstractmethod
    def load(self, artifact: Artifact) -> Module: ...

    @abstractmethod
    def write(self, storage: Storage, data: Bytes) -> None:
        """Fills the start of `storage`. Here and below, offsets and sizes are multiples of 4."""

    @abstractmethod
    def copy(self, source: Region, target: Storage, offset: int) -> None: ...

    @abstractmethod
    def read(self, regions: Sequence[Region]) -> list[Bytes]:
        """Waits, and returns a fresh copy of each region."""

    @abstractmethod
    def submit(self) -> None: ...

    @abstractmethod
    def wait(self) -> None:
        """Submits, and returns when the device is idle."""

    @abstractmethod
    def mark_time(self) -> None:
        """Notes the moment when the commands so far are finished."""

    @abstractmethod
    def take_times(self) -> list[int]:
        """Waits, and returns in nanoseconds the moments marked since it was last called."""
