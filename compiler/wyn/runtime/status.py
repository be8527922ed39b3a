"""Failed run-time checks, and the calls whose checks have not been looked at yet.

A call with resident results does not wait. It copies its status words into the device's ledger,
which is read in one piece when a result is wanted or the ledger is full. Replays share one status,
which is copied and cleared only when the next needs it, so a call that is awaited does neither.
"""

from __future__ import annotations

import os
import time
from collections import deque
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Final

import numpy as np

from wyn.artifact.descriptor import Site
from wyn.artifact.status import BEGUN, LOG_START, LOG_WORDS, STATUS_WORDS, USED
from wyn.errors import DeviceError, RunError
from wyn.runtime.devices.base import Bytes, Device, Region, Storage
from wyn.runtime.locating import Locator, PendingCall
from wyn.runtime.traces import (
    MOST_REPORTS,
    Listener,
    Record,
    Trace,
    deliver,
    print_trace,
    records_in,
    reports_in,
)

STATUS_BYTES: Final = 4 * STATUS_WORDS
_LEDGER_CALLS: Final = 256


class Checks:
    """The run-time checks of one program, and their failures that nobody has been told of."""

    def __init__(self, sites: Sequence[Site], folder: str) -> None:
        self._sites, self._folder = sites, folder
        self.unreported: Final[deque[Outcome]] = deque()
        self.locator: Locator | None = None
        self.has_log: Final = any(site.note for site in sites)
        self.status_bytes: Final = 4 * (LOG_START + LOG_WORDS) if self.has_log else STATUS_BYTES
        self.listener: Listener = print_trace

    def error(self, index: int, values: Sequence[int]) -> RunError:
        if not 0 <= index < len(self._sites):
            raise DeviceError(f"check {index} failed, but the descriptor does not list it")
        site = self._sites[index]
        message = site.message
        for number, value in enumerate(values):
            message = message.replace(f"{{{number}}}", str(value))
        return RunError(message, self._path(site.path), site.line, site.column, site.excerpt)

    def raise_first(self, since: float = 0.0) -> None:
        """Of the unreported failures. The others may follow from it."""
        if self.unreported:
            first = self.unreported[0]
            self.unreported.clear()
            raise first.failure(since)

    def _path(self, relative: str) -> str:
        return os.path.normpath(os.path.join(self._folder, relative))

    def drain(self, device: Device, storage: Storage | None) -> RunError | None:
        """Waits, delivers the traces in the log, and empties it. Gives its first failure."""
        if not (self.has_log and storage and storage.size >= self.status_bytes):
            return None
        (status,) = device.read([Region(storage, 0, self.status_bytes)])
        words, records = status.view(np.int32), records_in(status, self._sites)
        kept = np.zeros(LOG_START, np.int32)
        kept[:STATUS_WORDS] = words[:STATUS_WORDS]
        device.write(storage, kept.view(np.uint8))
        count = next((n for n, x in enumerate(records) if x.note.is_failure), len(records))
        reports = list(reports_in(records[:count]))  # What follows a failure is nonsense.
        traces = [
            Trace(self._path(x.site.path), x.site.line, "".join(p.text for p in all), x.indices)
            for x, all in reports[:MOST_REPORTS]
        ]
        is_full = words[USED] > LOG_WORDS and count == len(records)
        deliver(self.listener, traces, int(words[BEGUN]) if is_full else len(reports))
        return self._located(records[count]) if records[count:] else None

    def _located(self, record: Record) -> RunError:
        site, calls = record.site, record.note.calls
        place = self._path(site.path), site.line, site.column, site.excerpt
        chain = tuple([(call.name, self._path(call.path), call.line) for call in calls])
        return RunError(record.text, *place, record.indices, chain)

    def error_in(self, status: Bytes) -> RunError | None:
        failed, site, *values = status.view(np.int32).tolist()
        return self.error(site, values) if failed else None


class Outcome:
    """Whether a call failed, or else one of the calls that made its arguments."""

    __slots__ = ("_cause", "_checks", "_error", "_ledger", "_upstream", "call", "located")

    def __init__(self, ledger: Ledger, checks: Checks, upstream: list[Outcome]) -> None:
        self._ledger: Ledger | None = ledger
        """None once the outcome is known."""
        self._checks, self._upstream = checks, upstream
        self._error: RunError | None = None
        self._cause: Outcome | None = None
        """The one upstream whose failure this shares."""
        self.call: PendingCall | None = None
        self.located: RunError | None = None
        """Its failure, if the log has told."""

    @property
    def is_success(self) -> bool:
        """As far as is known without waiting."""
        return self._ledger is None and self._error is None

    def settle(self, status: Bytes | None) -> None:
        """The outcomes upstream are settled already. A failure there is the cause of any here."""
        if self._ledger is None:  # By a reading of the ledger that was then interrupted.
            return
        if failed := next((outcome for outcome in self._upstream if outcome._error), None):
            self._cause, self._error = failed._cause or failed, failed._error
        elif status is not None:
            self._error = self.located or self._checks.error_in(status)
        self._ledger, self._upstream = None, []
        if self._error and not failed and len(self._checks.unreported) < _LEDGER_CALLS:
            self._checks.unreported.append(self)

    def check(self) -> None:
        since = time.monotonic()
        if ledger := self._ledger:
            ledger.settle()
        if self._error:
            cause = self._cause or self
            if cause in cause._checks.unreported:
                cause._checks.unreported.remove(cause)
            raise cause.failure(since)

    def failure(self, since: float) -> RunError:
        """A fresh one, lest tracebacks pile up on it. The caller has waited `since` then."""
        assert self._error
        call, self.call = self.call, None
        if call:
            self._error = RunError(*call.located(self._error, since).args)
        return RunError(*self._error.args)


def cleared_status(device: Device, size: int) -> Storage:
    storage = device.allocate(size)
    device.clear(storage)
    return storage


def in_doubt(outcomes: Iterable[Outcome | None]) -> list[Outcome]:
    return [outcome for outcome in outcomes if outcome and not outcome.is_success]


class Ledger:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._pages: list[Storage] = []
        """More than one only while a session holds its commands back."""
        self._pending: list[tuple[Outcome, bool]] = []
        """With whether it has a row in the pages."""
        self._shared = device.allocate(STATUS_BYTES)
        self._sharer: int | None = None
        """The pending call whose status is still in `_shared`."""
        self._is_clear = False

    def shared_status(self) -> Storage:
        """Clear, and the caller's until its `record`."""
        shared = self._shared
        if (sharer := self._sharer) is not None:
            self._save(shared, sharer)
            self._pending[sharer], self._sharer = (self._pending[sharer][0], True), None
        if not self._is_clear:
            self._device.clear(shared)
        self._is_clear = False
        return shared

    def _save(self, status: Storage, number: int) -> None:
        page, row = divmod(number, _LEDGER_CALLS)
        while page >= len(self._pages):
            self._pages.append(self._device.allocate(_LEDGER_CALLS * STATUS_BYTES))
        self._device.copy(Region(status, 0, STATUS_BYTES), self._pages[page], row * STATUS_BYTES)

    def record(self, checks: Checks, status: Storage | None, upstream: list[Outcome]) -> Outcome:
        if len(self._pending) >= _LEDGER_CALLS and not self._device.is_held:
            self.settle()
        number, is_shared = len(self._pending), status is self._shared
        if status and not is_shared:
            self._save(status, number)
        outcome = Outcome(self, checks, upstream)
        outcome.located = checks.drain(self._device, status)
        self._pending.append((outcome, status is not None and not is_shared))
        self._sharer = number if is_shared else self._sharer
        return outcome

    def make_room(self) -> None:
        """Before a session that holds its commands, in which the ledger only grows."""
        if len(self._pending) >= _LEDGER_CALLS:
            self.settle()

    def settle(self, regions: Sequence[Region] = ()) -> list[Bytes]:
        """Returns the contents of the regions, which come back in the same transfer."""
        with self._device.session():
            return self.read(regions)[: len(regions)]

    def wait(self) -> None:
        """Settles, in a session, and returns when the device is idle."""
        if not (self._pending and self.read(())):
            self._device.wait()

    def read(self, regions: Sequence[Region]) -> list[Bytes]:
        """Settles, in a session. Gives all that it read, the regions first."""
        has_rows = any(has_row for _, has_row in self._pending)
        own = [Region(x, 0, _LEDGER_CALLS * STATUS_BYTES) for x in self._pages if has_rows]
        if self._sharer is not None:
            own.append(Region(self._shared, 0, STATUS_BYTES))
        contents = self._device.read([*regions, *own]) if regions or own else []
        for number, (outcome, has_row) in enumerate(self._pending):
            page, row = divmod(number, _LEDGER_CALLS)
            if number == self._sharer:
                outcome.settle(contents[-1])
            else:
                start = row * STATUS_BYTES
                outcome.settle(
                    contents[len(regions) + page][start : start + STATUS_BYTES] if has_row else None
                )
        is_clear = self._is_clear if self._sharer is None else not any(contents[-1].data)
        self._pending, self._sharer, self._is_clear = [], None, is_clear
        del self._pages[1:]
        return contents


@cache
def ledger_of(device: Device) -> Ledger:
    """Call it inside a session."""
    return Ledger(device)
