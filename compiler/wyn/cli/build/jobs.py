"""Compiling each program for each profile: from the cache, or else on all cores."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from wyn import cache
from wyn.artifact.profile import Profile
from wyn.cache.entries import Compiled
from wyn.cli.build.settings import Settings
from wyn.diagnostics.source import Source
from wyn.errors import CompileError
from wyn.options import Options
from wyn.syntax.files import read_source


@dataclass(frozen=True, slots=True)
class Outcome:
    path: Path
    profile: Profile
    compiled: Compiled | None = None
    error: CompileError | None = None
    reused: bool = False


@dataclass(frozen=True, slots=True)
class _Job:
    path: Path
    source: Source
    profile: Profile
    options: Options


def compile_all(settings: Settings) -> list[Outcome]:
    """In the order of the sources and then of the profiles, whichever finishes first."""
    outcomes, jobs = [], []
    for path in settings.sources:
        try:
            source = read_source(path)
        except CompileError as error:
            outcomes += [Outcome(path, profile, error=error) for profile in settings.profiles]
            continue
        for profile in settings.profiles:
            options = Options(**asdict(settings.options), piecewise=profile.has_small_bindings)
            if compiled := cache.look_up(source, profile, options):
                outcomes.append(Outcome(path, profile, compiled, reused=True))
            else:
                jobs.append(_Job(path, source, profile, options))

    try:
        _show_progress(f"[0/{len(jobs)}]")
        for done, outcome in enumerate(_run_all(jobs, settings.jobs), 1):
            _show_progress(f"[{done}/{len(jobs)}] {outcome.path.stem} for {outcome.profile.name}")
            outcomes.append(outcome)
    finally:
        _show_progress("")
    order = {path: number for number, path in enumerate(settings.sources)}
    return sorted(outcomes, key=lambda o: (order[o.path], settings.profiles.index(o.profile)))


def _show_progress(line: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\x1b[K{line[:79]}", end="", file=sys.stderr, flush=True)


def _run_all(jobs: Sequence[_Job], processes: int) -> Iterator[Outcome]:
    if min(processes, len(jobs)) <= 1:
        yield from map(_run, jobs)
        return
    from concurrent.futures import as_completed

    from wyn.cli.workers import workers

    with workers(min(processes, len(jobs))) as pool:
        longest_first = sorted(jobs, key=lambda job: -len(job.source.text))
        for future in as_completed([pool.submit(_run, job) for job in longest_first]):
            yield future.result()


def _run(job: _Job) -> Outcome:
    try:
        compiled = cache.compile_afresh(job.source, job.profile, job.options)
    except CompileError as error:
        return Outcome(job.path, job.profile, error=error)
    return Outcome(job.path, job.profile, compiled._replace(decoded=None))
