"""Runs submitted calls on other threads, with the effects that they would have had at once.

A call has a turn with each thing that it uses: its pipeline, programs and resident arrays. Whoever
uses one of them next waits for that turn to end.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Final, Protocol

from wyn.runtime.devices.base import keep_free_at_fork

_local: Final = threading.local()

_submitting: Final = threading.Lock()
"""Puts the calls of all lanes in one order, so that no two wait for each other."""
keep_free_at_fork(_submitting)


class Turn:
    def __init__(self) -> None:
        self.ended: Final = threading.Event()
        self._process = os.getpid()

    def wait(self) -> None:
        """Not inside a turn, which this one may be waiting for, nor after a fork, as the thread
        that would end it is gone."""
        if self._process == os.getpid() and not getattr(_local, "has_turn", False):
            self.ended.wait()


class Used(Protocol):
    turn: Turn | None
    """Of the last submitted call that uses it."""


@contextmanager
def own_turn(earlier: Sequence[Turn | None]) -> Iterator[None]:
    for turn in earlier:
        if turn:
            turn.wait()
    had = getattr(_local, "has_turn", False)
    try:
        _local.has_turn = True
        yield
    finally:
        _local.has_turn = had


class Lane:
    """One thread makes the calls, in order. Another ends their futures, so that a callback holds
    no turn up, and can wait for one as any other code does."""

    def __init__(self, name: str) -> None:
        self._caller = ThreadPoolExecutor(1, name)
        self._courier = ThreadPoolExecutor(1, f"{name}-callbacks")

    def submit(self, call: Callable[[], Any], used: Sequence[Used]) -> Future[Any]:
        future: Future[Any] = Future()
        turn = Turn()

        def run(earlier: list[Turn | None]) -> Any:
            try:
                with own_turn(earlier):
                    return call() if future.set_running_or_notify_cancel() else None
            finally:
                turn.ended.set()

        with _submitting:
            ran = self._caller.submit(run, [each.turn for each in used])
            for each in used:
                each.turn = turn
            self._courier.submit(_deliver, ran, future)
        return future

    def close(self) -> None:
        """Waits for the calls, and for their callbacks unless it is called from one."""
        self._caller.shutdown()
        self._courier.shutdown(wait=not getattr(_local, "is_courier", False))


def _deliver(ran: Future[Any], future: Future[Any]) -> None:
    _local.is_courier = True
    if error := ran.exception():
        future.set_exception(error)
    elif not future.cancelled():
        future.set_result(ran.result())
