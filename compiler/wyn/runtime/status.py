"""Failed run-time checks, and the calls whose checks have not been looked at yet.

A call with resident results does not wait. It copies its status words into the device's ledger,
which is read in one piece when a result is wanted or the ledger is full.
"""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Final

import numpy as np

from wyn.artifact.descriptor import Site
from wyn.artifact.status import BEGUN, LOG_START, LOG_WORDS, STATUS_WORDS, USED
from wyn.errors import DeviceError, RunError
from wyn.runtime.devices.base import Bytes, Device, Region, Storage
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
        self.unreported: Final[deque[RunError]] = deque()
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

    def raise_first(self) -> None:
        """Of the unreported failures. The others may follow from it."""
        if self.unreported:
            first = self.unreported[0]
            self.unreported.clear()
            raise first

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

    __slots__ = ("_checks", "_error", "_ledger", "_upstream", "located")

    def __init__(self, ledger: Ledger, checks: Checks, upstream: list[Outcome]) -> None:
        self._ledger: Ledger | None = ledger
        """None once the outcome is known."""
        self._checks, self._upstream = checks, upstream
        self._error: RunError | None = None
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
        own = None
        if cause := next((outcome for outcome in self._upstream if outcome._error), None):
            self._checks, self._error = cause._checks, cause._error
        elif status is not None:
            own = self._error = self.located or self._checks.error_in(status)
        self._ledger, self._upstream = None, []
        if own and len(self._checks.unreported) < _LEDGER_CALLS:
            self._checks.unreported.append(own)

    def check(self) -> None:
        if ledger := self._ledger:
            ledger.settle()
        if error := self._error:
            if error in self._checks.unreported:
                self._checks.unreported.remove(error)
            raise RunError(*error.args)  # A fresh one, lest tracebacks pile up on it.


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

    def record(self, checks: Checks, status: Storage | None, upstream: list[Outcome]) -> Outcome:
        if len(self._pending) >= _LEDGER_CALLS and not self._device.is_held:
            self.settle()
        page, row = divmod(len(self._pending), _LEDGER_CALLS)
        if page == len(self._pages):
            self._pages.append(self._device.allocate(_LEDGER_CALLS * STATUS_BYTES))
        if status:
            self._device.copy(
                Region(status, 0, STATUS_BYTES), self._pages[page], row * STATUS_BYTES
            )
        outcome = Outcome(self, checks, upstream)
        outcome.located = checks.drain(self._device, status)
        self._pending.append((outcome, status is not None))
        return outcome

    def make_room(self) -> None:
        """Before a session that holds its commands, in which the ledger only grows."""
        if len(self._pending) >= _LEDGER_CALLS:
            self.settle()

    def settle(self, regions: Sequence[Region] = ()) -> list[Bytes]:
        """Returns the contents of the regions, which come back in the same transfer."""
        with self._device.session():
            if not self._pending:
                return self._device.read(regions) if regions else []
            pages = [Region(page, 0, _LEDGER_CALLS * STATUS_BYTES) for page in self._pages]
            contents = self._device.read([*regions, *pages])
            rows = np.concatenate(contents[len(regions) :]).reshape(-1, STATUS_BYTES)
            for (outcome, has_status), status in zip(self._pending, rows, strict=False):
                outcome.settle(status if has_status else None)
            self._pending, self._pages = [], self._pages[:1]
            return contents[: len(regions)]


@cache
def ledger_of(device: Device) -> Ledger:
    """Call it inside a session."""
    return Ledger(device)
