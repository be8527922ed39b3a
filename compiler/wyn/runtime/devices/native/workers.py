"""The host's side of `workers.ll`: its records, and the threads that enter it."""

from __future__ import annotations

import ctypes
import os
import struct
import threading
import time
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from math import prod
from typing import Final, NamedTuple

import numpy as np

from wyn.llvm import Code, binding
from wyn.runtime.devices.base import Bytes, Command, FailedCheck, Launch
from wyn.runtime.devices.thread_pool import available_cores

MOST_BINDINGS: Final = 1 << 16
_MOST_WORKERS: Final = 1024
_CHUNKS_FOR_A_HELPER: Final = 3
_COPIED_AT_ONCE: Final = 1 << 18
_INTERRUPTED: Final = -1
_COMMAND_WORDS, _WORKER_WORDS, _POOL_WORDS = 9, 16, 33
_BOUND, _FAILURE, _EXCEPTION, _CLOCK = 4, slice(7, 10), 10, 12
"""Among the words of the pool."""


def aligned(size: int, offset: int = 0) -> Bytes:
    """Memory that holds anything, at an offset from the start of a cache line."""
    room = np.empty(size + 64 + offset, np.uint8)
    start = -room.ctypes.data % 64 + offset
    return room[start : start + size]


@cache
def routines() -> Code:
    code = Code(files(__package__).joinpath("workers.ll").read_text())
    for name in ("wyn.poll", "wyn.fail"):
        binding().add_symbol(name, code.address(name))
    return code


class Pipeline(NamedTuple):
    code: Code
    address: int
    workgroup_size: int
    stack_bytes: int


class Commands:
    """As `wyn.lead` takes them. Invocations of the user's might race, so they are one chunk."""

    def __init__(self, commands: Sequence[Command]) -> None:
        mover = Pipeline(routines(), routines().address("wyn.move"), 1, 0)
        launches = [x for x in (_as_launch(each, mover) for each in commands) if prod(x.grid)]
        self._pipelines = [launch.pipeline for launch in launches]
        chunks = [prod(x.grid) if x.pipeline.workgroup_size == 1 else 1 for x in launches]
        tails = [
            struct.pack(f"{len(x.operands)}q", *[-1 if n is None else n for n in x.operands])
            + x.constants.ljust(-(-len(x.constants) // 8) * 8)
            for x in launches
        ]
        size = 8 * _COMMAND_WORDS * len(launches)
        self._memory = ctypes.create_string_buffer(size + sum(map(len, tails)))
        self.address, self.length = ctypes.addressof(self._memory), len(launches)
        words, at = [], self.address + size
        for (pipeline, operands, _, grid, _), count, tail in zip(
            launches, chunks, tails, strict=True
        ):
            words += [pipeline.address, count, *grid, pipeline.workgroup_size]
            words += [len(operands), at, at + 8 * len(operands)]
            at += len(tail)
        self._memory.raw = b"".join([struct.pack(f"{len(words)}Q", *words), *tails])
        self.stack_bytes = max((x.stack_bytes for x in self._pipelines), default=0)
        spare = sum(chunks) - len(chunks)
        self.useful_workers = min(max(chunks, default=1), 1 + spare // _CHUNKS_FOR_A_HELPER)


def _as_launch(command: Command, mover: Pipeline) -> Launch:
    if isinstance(command, Launch):
        return command
    source, source_offset, target, target_offset, size = command
    constants = struct.pack("4q", source_offset, target_offset, size, _COPIED_AT_ONCE)
    return Launch(mover, (source, target, None), constants, (-(-size // _COPIED_AT_ONCE), 1, 1))


class Workers:
    def __init__(self) -> None:
        word = ctypes.c_int64
        self._lead = ctypes.CFUNCTYPE(word, word, word, word, ctypes.c_char_p, word)(
            routines().address("wyn.lead")
        )
        self._help = ctypes.CFUNCTYPE(None, word)(routines().address("wyn.help"))
        self.process: Final = os.getpid()
        self.refusal: str | None = None
        """Why the system gave no further thread."""
        self._records = (
            aligned(8 * _WORKER_WORDS * _MOST_WORKERS).view(np.uint64).reshape(_MOST_WORKERS, -1)
        )
        self._pool = aligned(8 * _POOL_WORDS).view(np.uint64)
        self._bound, self._exception = np.zeros(MOST_BINDINGS, np.uint64), np.zeros(3, np.uint64)
        self._pool[:], self._records[:], self._address = 0, 0, self._pool.ctypes.data
        self._pool[[0, _BOUND, _EXCEPTION]] = [
            x.ctypes.data for x in (self._records, self._bound, self._exception)
        ]
        self._pool[_CLOCK] = time.CLOCK_MONOTONIC
        self._records[:, 0], self._records[:, 2] = self._address, range(_MOST_WORKERS)
        self._stacks, self._stack_bytes = [aligned(0)], 0
        self._alarms: list[threading.Lock] = []
        """A helper sleeps until its lock is released."""

    def hire(self, wanted: int) -> int:
        """How many of the wanted helpers there are."""
        while len(self._alarms) < wanted and not self.refusal:
            alarm, number = threading.Lock(), len(self._alarms) + 1
            args, name = (alarm, self._records[number].ctypes.data), f"wyn-native-{number}"
            self._stack_bytes = -1
            try:
                threading.Thread(target=self._serve, args=args, name=name, daemon=True).start()
                self._alarms.append(alarm)
            except RuntimeError as error:
                self.refusal = f"the system refused a thread ({error})"
        return min(wanted, len(self._alarms))

    def _serve(self, alarm: threading.Lock, record: int) -> None:
        while True:
            alarm.acquire()
            self._help(record)

    def run(self, commands: Commands, addresses: Sequence[int], threads: int | None) -> int:
        """Gives the number of workers."""
        count = commands.useful_workers
        if count > 1:
            count = 1 + self.hire(min(count, threads or available_cores(), _MOST_WORKERS) - 1)
            for alarm in self._alarms[: count - 1]:
                if alarm.locked():
                    alarm.release()
        if commands.stack_bytes > self._stack_bytes:
            size = max(commands.stack_bytes, len(self._stacks[0]))
            self._stacks = [aligned(size) for _ in range(1 + len(self._alarms))]
            self._records[: len(self._stacks), 1] = [stack.ctypes.data for stack in self._stacks]
            self._stack_bytes = size
        table = struct.pack(f"{len(addresses) + 1}Q", *addresses, 0)
        stop = self._lead(self._address, commands.address, commands.length, table, count)
        if stop == _INTERRUPTED:
            ctypes.pythonapi.PyErr_Restore(*map(ctypes.c_void_p, self._exception.tolist()))
        if stop:
            raise FailedCheck(self._pool[_FAILURE].view(np.uint8)[:20].copy())
        return count
