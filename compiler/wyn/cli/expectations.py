"""What the comments of a test file expect of it. `docs/testing.md` gives the format."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Final

from wyn.diagnostics.diagnostic import Diagnostic
from wyn.diagnostics.source import Source

DEFAULT_TOLERANCE: Final = 1e-3

_NAME: Final = r"[A-Za-z_][\w']*"
_LOOKS_MEANT: Final = re.compile(
    rf"\s*--\s*((runs?|kernels?|scratch|needs?|errors?|warnings?|after \w+)\s*:"
    rf"|run\s+{_NAME}\(|\^\^|\^\s*(error|warning)\b)"
)
_RUN: Final = re.compile(
    rf"run:\s*(?P<call>{_NAME}(?:\.{_NAME})*(?:\s*\(.*\))?)\s*(?:==(?P<exact>.+)|fails:(?P<failure>.+)"
    r"|~=(?P<near>.+?)(?:\swithin\s+(?P<tolerance>\d+(?:\.\d+)?(?:[eE][-+]?\d+)?))?)"
)
_COUNT: Final = re.compile(rf"(kernels|scratch):\s*({_NAME})\s+(\d+)")
_CENSUS: Final = re.compile(r"after (graph|fused|ssa):\s*([^\s,]+\s+\d+(?:\s*,\s*[^\s,]+\s+\d+)*)")
_REPORT: Final = re.compile(r"(\^*)\s*(error|warning):\s*([a-z][a-z0-9-]*)")
_NEEDS: Final = re.compile(r"needs:\s*spirv")


@dataclass(frozen=True, slots=True)
class Run:
    line: int
    call: str
    result: str | None
    """None if the call should fail."""
    tolerance: float = 0.0
    failure: str = ""
    wrapper: str | None = None
    """For the call of a `def`, an entry that makes it."""

    @property
    def callee(self) -> str:
        return self.call.partition("(")[0].strip()


@dataclass(frozen=True, slots=True)
class Count:
    line: int
    kind: str
    """`kernels` or `scratch`."""
    entry: str
    count: int


@dataclass(frozen=True, slots=True)
class Census:
    line: int
    stage: str
    counts: dict[str, int]


@dataclass(frozen=True, slots=True)
class Report:
    """An error or a warning."""

    line: int
    """Of the code that it is about."""
    severity: str
    code: str
    columns: tuple[int, int] | None
    """The first, and one past the last. None for anywhere on the line."""

    def matches(self, diagnostic: Diagnostic, source: Source) -> bool:
        if (diagnostic.severity, diagnostic.code) != (self.severity, self.code):
            return False
        span = diagnostic.primary.span if diagnostic.primary else None
        if span is None or span.source.path != source.path:
            return self.columns is None
        line, column = span.position
        end = min(column + span.end - span.start, len(source.line(line).rstrip()) + 1)
        return line == self.line and self.columns in (None, (column, max(end, column + 1)))


@dataclass(slots=True)
class Expectations:
    runs: list[Run] = field(default_factory=list)
    counts: list[Count] = field(default_factory=list)
    censuses: list[Census] = field(default_factory=list)
    reports: list[Report] = field(default_factory=list)
    needs_spirv: bool = False
    malformed: list[int] = field(default_factory=list)
    """Lines that look like expectations and are not."""

    @property
    def has_errors(self) -> bool:
        return any(report.severity == "error" for report in self.reports)

    def suits(self, executor: str) -> bool:
        return executor == "spirv" or not self.needs_spirv


def read_expectations(source: Source) -> Expectations:
    found = Expectations()
    code_line = 0
    for number, line in enumerate(source.text.split("\n"), 1):
        if not _LOOKS_MEANT.match(line):
            code_line = number
            continue
        text = line.strip()[2:].strip()
        if run := _RUN.fullmatch(text):
            found.runs.append(_read_run(number, run))
        elif count := _COUNT.fullmatch(text):
            found.counts.append(Count(number, count[1], count[2], int(count[3])))
        elif census := _CENSUS.fullmatch(text):
            pairs = map(str.split, census[2].split(","))
            found.censuses.append(Census(number, census[1], {name: int(n) for name, n in pairs}))
        elif (report := _REPORT.fullmatch(text)) and code_line:
            first = line.find("^") + 1
            columns = (first, first + len(report[1])) if report[1] else None
            found.reports.append(Report(code_line, report[2], report[3], columns))
        elif _NEEDS.fullmatch(text):
            found.needs_spirv = True
        else:
            found.malformed.append(number)
    return found


def _read_run(line: int, match: re.Match[str]) -> Run:
    if match["failure"]:
        return Run(line, match["call"], None, failure=match["failure"].strip())
    if match["exact"]:
        return Run(line, match["call"], match["exact"].strip())
    tolerance = float(match["tolerance"] or DEFAULT_TOLERANCE)
    return Run(line, match["call"], match["near"].strip(), tolerance)
