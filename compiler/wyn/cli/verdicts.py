"""What `wyn test` and `wyn validate` share: a file's expected diagnostics, and the tally."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from wyn import stages
from wyn.artifact.profile import BASELINES
from wyn.artifact.target import PORTABLE
from wyn.cli import report
from wyn.cli.expectations import Expectations
from wyn.diagnostics.diagnostic import Diagnostic
from wyn.diagnostics.render import render
from wyn.diagnostics.source import Source
from wyn.errors import CompileError
from wyn.options import Options


@dataclass(frozen=True, slots=True)
class Verdict:
    status: Literal["passed", "failed", "skipped", "crashed"]
    subject: str
    """A path, perhaps with a line and an executor."""
    detail: str = ""

    @staticmethod
    def of(subject: str, problems: Iterable[str]) -> Verdict:
        detail = "\n".join(problems)
        return Verdict("failed" if detail else "passed", subject, detail)

    @staticmethod
    def of_exception(subject: str, error: Exception) -> Verdict:
        return Verdict(
            "crashed" if report.is_fault(error) else "failed", subject, report.describe(error)
        )

    def __str__(self) -> str:
        if self.status == "skipped":
            return f"skipped {self.subject}: {self.detail}"
        return f"{self.status.upper()} {self.subject}\n{textwrap.indent(self.detail, '    ')}"


def check_diagnostics(source: Source, expected: Expectations) -> Verdict:
    """Every error must be expected, and every warning too once any warning is."""
    return Verdict.of(source.path, _surprises(source, expected))


def _surprises(source: Source, expected: Expectations) -> Iterator[str]:
    for line in expected.malformed:
        yield f"line {line} is a malformed expectation: {source.line(line).strip()}"
    if expected.has_errors and (expected.runs or expected.counts or expected.censuses):
        yield "a file that expects an error cannot also be run or counted"
    remaining = _diagnose(source, expected)
    for wanted in sorted(expected.reports, key=lambda wanted: wanted.columns is None):
        match = next((found for found in remaining if wanted.matches(found, source)), None)
        if match:
            remaining.remove(match)
        else:
            where = " at columns {}..<{}".format(*wanted.columns) if wanted.columns else ""
            yield f"expected {wanted.severity}[{wanted.code}] on line {wanted.line}{where}"
    severities = {"error", *(wanted.severity for wanted in expected.reports)}
    yield from (f"unexpected {render(d)}" for d in remaining if d.severity in severities)


def _diagnose(source: Source, expected: Expectations) -> list[Diagnostic]:
    try:
        checked = stages.parse(source).resolve().check()
        if expected.has_errors and not checked.holes:
            # Only a limit of a target is left to be the error.
            for target in PORTABLE:
                if expected.suits(target):
                    stages.compile(source, BASELINES[target], Options())
    except CompileError as error:
        return list(error.diagnostics)
    return [*checked.warnings, *checked.holes]


def tally(verdicts: Iterable[Verdict]) -> int:
    """Prints all but the passes as they come, then the totals. Returns the exit status."""
    counts: Counter[str] = Counter()
    for verdict in verdicts:
        counts[verdict.status] += 1
        if verdict.status != "passed":
            print(verdict, flush=True)
    failed = counts["failed"] + counts["crashed"]
    print(f"{counts['passed']} passed, {failed} failed, {counts['skipped']} skipped")
    return report.FAULT if counts["crashed"] else report.FAILURE if failed else report.SUCCESS
