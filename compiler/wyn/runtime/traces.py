"""The reports of `trace`, and the reading of the log that holds them."""

from __future__ import annotations

import struct
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Final, NamedTuple, TypeAlias

import numpy as np

from wyn.artifact.descriptor import Note, Site
from wyn.artifact.status import LOG_START, USED
from wyn.runtime.devices.base import Bytes

MOST_REPORTS: Final = 1000
"""Of one call."""
_CODES: Final = {"f64": "d", "i64": "q", "u64": "Q", "f32": "f", "f16": "f", "u32": "I"}


class Trace(NamedTuple):
    """One report of `trace`. A last one, with no value, counts any that were dropped."""

    path: str
    line: int
    value: str
    """As a Wyn literal."""
    indices: tuple[int, ...] = ()
    """Of the operators around it, outermost first."""
    dropped: int = 0

    def __str__(self) -> str:
        if self.dropped:
            return f"and {self.dropped:,} more from `trace`"
        at = f" at {list(self.indices)}" if self.indices else ""
        return f"{self.path}:{self.line}{at}: {self.value}"


Listener: TypeAlias = Callable[[Trace], object]


def print_trace(trace: Trace) -> None:
    print(trace, file=sys.stderr)


def deliver(listener: Listener, traces: Sequence[Trace], total: int) -> None:
    for trace in traces[:MOST_REPORTS]:
        listener(trace)
    if (dropped := total - len(traces[:MOST_REPORTS])) > 0:
        listener(Trace("", 0, "", (), dropped))


def filled(texts: Sequence[str], scalars: Iterable[str], values: Iterable[Any]) -> str:
    """The texts, with a value between each two."""
    shown = [*map(_literal, scalars, values), ""]
    return "".join(text + value for text, value in zip(texts, shown, strict=True))


def _literal(scalar: str, value: Any) -> str:
    if scalar == "bool":
        return "true" if value else "false"
    return str(np.dtype(f"float{scalar[1:]}").type(value) if scalar[0] == "f" else value)


class Record(NamedTuple):
    site: Site
    note: Note
    values: tuple[Any, ...]
    """The indices, and then the scalars."""

    @property
    def order(self) -> list[int]:
        """Where a sequential run would have met it."""
        *outer, last = self.note.order
        return [x for pair in zip(outer, self.values, strict=False) for x in pair] + [last]

    @property
    def indices(self) -> tuple[int, ...]:
        return tuple([self.values[at] for at in self.note.shown])

    @property
    def text(self) -> str:
        note = self.note
        return filled(note.texts, note.scalars, self.values[len(note.order) - 1 :])


def records_in(status: Bytes, sites: Sequence[Site]) -> list[Record]:
    """In order, and without repeats."""
    words, log = status.view(np.int32), status[4 * LOG_START :].tobytes()
    forms = {n: _form(site.note) for n, site in enumerate(sites, 1) if site.note}
    found: dict[object, Record] = {}
    at, end = 0, min(4 * int(words[USED]), len(log))
    while at < end and (number := int(words[LOG_START + at // 4])) in forms:
        site, data = sites[number - 1], log[at : at + forms[number].size]
        assert site.note
        found[at if site.note.repeats else data] = Record(
            site, site.note, forms[number].unpack(data)
        )
        at += len(data)
    return sorted(found.values(), key=lambda record: record.order)


def _form(note: Note) -> struct.Struct:
    scalars = "".join(_CODES.get(scalar, "i") for scalar in note.scalars)
    return struct.Struct(f"<4x{len(note.order) - 1}i{scalars}")


def reports_in(records: Iterable[Record]) -> Iterator[tuple[Record, list[Record]]]:
    """The first piece of each whole report, and all its pieces."""
    pieces: list[Record] = []
    for record in records:
        if record.note.starts:
            pieces = []
        pieces.append(record)
        if record.note.ends and pieces[0].note.starts:
            yield pieces[0], pieces
            pieces = []
