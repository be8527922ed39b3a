"""`wyn validate`"""

from __future__ import annotations

import gc
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Final

import click

from wyn import stages
from wyn.artifact.profile import BASELINES, Profile
from wyn.artifact.target import PORTABLE, TargetName
from wyn.backends.validate import MissingValidator, complaints
from wyn.cli.expectations import read_expectations
from wyn.cli.files import find_sources
from wyn.cli.options import PATH, TARGET
from wyn.cli.verdicts import Verdict, check_diagnostics, tally
from wyn.cli.workers import workers
from wyn.diagnostics.source import Source
from wyn.options import Options
from wyn.syntax.files import read_source

_VARIANTS: Final = (Options(verify=True), Options(checks=False, verify=True))


@click.command("validate")
@click.argument("paths", nargs=-1, required=True, type=PATH)
@click.option(
    "-t", "--target", "targets", type=TARGET, multiple=True, help="[default: spirv, wgsl, wasm]"
)
@click.option("-j", "--jobs", type=click.IntRange(1), default=1, help="How many processes.")
def command(paths: tuple[Path, ...], targets: tuple[TargetName, ...], jobs: int) -> int:
    """Compile files, and the .wyn files under folders, and pass each module to its validators.

    Those are spirv-val; naga and Tint; wasmtime; glslang; LLVM; and ptxas. Each file is compiled
    with and without run-time checks. One that expects errors passes if it gets exactly those.
    """
    gc.enable()
    files = find_sources(paths)
    work = partial(judge, targets=list(dict.fromkeys(targets or PORTABLE)))
    if min(jobs, len(files)) == 1:
        return tally(chain.from_iterable(map(work, files)))
    with workers(min(jobs, len(files))) as pool:
        return tally(chain.from_iterable(pool.map(work, files)))


def judge(
    path: Path, targets: Sequence[TargetName], variants: Sequence[Options] = _VARIANTS
) -> list[Verdict]:
    try:
        source = read_source(path)
        expected = read_expectations(source)
        verdict = check_diagnostics(source, expected)
    except Exception as error:
        return [Verdict.of_exception(str(path), error)]
    if verdict.status != "passed" or expected.has_errors:
        return [verdict]

    verdicts = []
    for target in targets:
        subject = f"{path} for {target}"
        if not expected.suits(target):
            verdicts.append(Verdict("skipped", subject, "needs spirv"))
            continue
        try:
            verdicts.append(Verdict.of(subject, _complaints(source, BASELINES[target], variants)))
        except MissingValidator:
            raise
        except Exception as error:
            verdicts.append(Verdict.of_exception(subject, error))
    return verdicts


def _complaints(source: Source, profile: Profile, variants: Sequence[Options]) -> Iterator[str]:
    seen = set()
    for options in variants:
        artifact = stages.compile(source, profile, options)
        if artifact.module not in seen:
            seen.add(artifact.module)
            draws = any(entry.stage != "compute" for entry in artifact.descriptor.entries)
            yield from complaints(artifact.module, profile.target, through_wgpu=draws)
