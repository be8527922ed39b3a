"""The threads that run the workers of a call."""

from __future__ import annotations

import operator
import os
import threading
from collections.abc import Callable, Sequence
from queue import SimpleQueue
from typing import Final

_PATIENCE: Final = 0.05
"""The seconds between two looks for a signal, on systems where it does not end a wait."""


def available_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class _Job:
    def __init__(self, work: Callable[[], None]) -> None:
        self.work = work
        self.is_done = False
        self.running = threading.Lock()
        self.running.acquire()

    def wait(self) -> None:
        while not self.is_done:
            self.running.acquire(timeout=_PATIENCE)


def _serve(jobs: SimpleQueue[_Job]) -> None:
    while True:
        job = jobs.get()
        job.work()
        job.is_done = True
        job.running.release()
        del job  # It holds the call's storages.


class ThreadPool:
    def __init__(self) -> None:
        self._process = os.getpid()
        self._queues: list[SimpleQueue[_Job]] = []
        self.refusal: str | None = None
        """Why the system gave no further thread."""

    def hire(self, wanted: int) -> int:
        """How many of the wanted threads there are."""
        if self._process != os.getpid():
            self._process, self._queues = os.getpid(), []
        while len(self._queues) < wanted and not self.refusal:
            jobs: SimpleQueue[_Job] = SimpleQueue()
            name = f"wyn-wasm-{len(self._queues)}"
            try:
                threading.Thread(target=_serve, args=(jobs,), name=name, daemon=True).start()
                self._queues.append(jobs)
            except RuntimeError as error:
                self.refusal = f"the system refused a thread ({error})"
        return min(wanted, len(self._queues))

    def run(
        self,
        theirs: Sequence[Callable[[], None]],
        own: Callable[[], None] | None,
        stop: Callable[[], None],
    ) -> None:
        """Returns or raises only when all the work has ended. The work itself must not raise."""
        jobs: list[_Job] = []
        try:
            for work, queue in zip(theirs, self._queues, strict=False):
                job = _Job(work)
                # One call into C, so that no signal comes between the two.
                list(map(operator.call, (queue.put, jobs.append), (job, job)))
            if own:
                own()
            for job in jobs:
                job.wait()
        except BaseException:
            _abandon(jobs, stop)
            raise


def _abandon(jobs: list[_Job], stop: Callable[[], None]) -> None:
    """Workers that went on would write to memory that has been given to others."""
    for job in jobs:
        while not job.is_done:
            try:
                stop()
                job.running.acquire(timeout=_PATIENCE)
            except KeyboardInterrupt:
                continue
