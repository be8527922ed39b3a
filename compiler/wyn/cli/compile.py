"""`wyn compile`"""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Final

import click

from wyn import cache
from wyn.artifact.profile import Profile
from wyn.artifact.target import TARGETS, TargetName
from wyn.cache.entries import Compiled
from wyn.cli import report
from wyn.cli.authorship import refuse_foreign
from wyn.cli.files import check_outputs, is_stream, write_all
from wyn.cli.options import (
    PATH,
    choose_profile,
    compiler_options,
    profile_files,
    profile_option,
    target_option,
)
from wyn.diagnostics.source import Source
from wyn.errors import CompileError
from wyn.options import Options
from wyn.support.records import dataclass
from wyn.syntax.files import read_source

_DUMPS: Final = ("ast", "core", "first-order", "graph", "fused", "resident", "plan", "ssa")
_ANNOTATED: Final = "annotated"


@dataclass(frozen=True, slots=True)
class _Job:
    source: Path
    module: Path | None
    """None for standard output."""
    extras: Mapping[Path, str]
    """The stage to dump into each file, or `_ANNOTATED`."""

    @property
    def descriptor(self) -> Path | None:
        if self.module is None or is_stream(self.module):
            return None
        return self.module.with_suffix(".json")

    @property
    def outputs(self) -> list[Path]:
        return [path for path in (self.module, self.descriptor, *self.extras) if path]


@click.command("compile")
@click.argument("files", nargs=-1, required=True, type=PATH)
@target_option
@click.option(
    "-o",
    "--output",
    metavar="FILE|DIR|-",
    help="Where the module goes; `-` is standard output.  [default: beside the source]",
)
@profile_option
@compiler_options
@click.option(
    "--dump", "dumps", type=click.Choice(_DUMPS), multiple=True, help="Print a stage's program."
)
@click.option("--output-init-ssa", type=PATH, help="Write the SSA that the back end receives.")
@click.option("--output-mir", type=PATH, help="The same.")
@click.option("--output-tlc", type=PATH, help="Write the typed core.")
@click.option("--output-annotated", type=PATH, help="Write the source with types and kernels.")
@click.option("-v", "--verbose", is_flag=True, help="Print the time of each stage.")
def command(
    files: tuple[Path, ...],
    target: TargetName | None,
    output: str | None,
    profile: str | None,
    dumps: tuple[str, ...],
    output_init_ssa: Path | None,
    output_mir: Path | None,
    output_tlc: Path | None,
    output_annotated: Path | None,
    verbose: bool,
    **options: Any,
) -> int:
    """Compile each of FILES to a module, and a descriptor of the same name with .json."""
    suggested = (name for name, t in TARGETS.items() if output and output.endswith(t.suffix))
    chosen = choose_profile(target, profile, next(suggested, "spirv"))
    asked = [
        (output_init_ssa, "ssa"),
        (output_mir, "ssa"),
        (output_tlc, "core"),
        (output_annotated, _ANNOTATED),
    ]
    extras = [(path, stage) for path, stage in asked if path]
    check_outputs([path for path, _ in extras], [])
    if output == "":
        raise click.UsageError("the path after `-o` is empty")
    if len(files) > 1 and (extras or output == "-"):
        raise click.UsageError("`-o -` and the `--output-...` options take a single source file")
    if output == "-" and dumps:
        raise click.UsageError("`-o -` and `--dump` cannot share standard output")
    if output == "-" and not TARGETS[chosen.target].is_text and sys.stdout.isatty():
        raise click.UsageError("a binary module is not for a terminal: redirect it, or name a file")

    jobs = [
        _Job(file, _module_path(file, output, chosen.target, len(files) > 1), dict(extras))
        for file in dict.fromkeys(files)
    ]
    check_outputs([path for job in jobs for path in job.outputs], [*files, *profile_files(profile)])
    for path in (path for job in jobs for path in job.outputs):
        if path not in (Path(output or ""), *dict(extras)):
            refuse_foreign(path, "move it, or choose another name with `-o`")
    statuses = []
    for job in jobs:
        try:
            _compile(job, chosen, Options(**options), dumps, verbose)
        except CompileError as error:
            statuses.append(report.exception(error))
    return report.worst(statuses)


def _module_path(
    source: Path, output: str | None, target: TargetName, several: bool
) -> Path | None:
    name = source.stem + TARGETS[target].suffix
    if output is None:
        return source.parent / name
    if output == "-":
        return None
    path = Path(output)
    if path.is_dir() or output.endswith(("/", os.sep)):
        return path / name
    if several and (path.exists() or any(path.suffix == t.suffix for t in TARGETS.values())):
        raise click.UsageError(f"with several source files, `-o {output}` must be a folder")
    return path / name if several else path


def _compile(
    job: _Job, profile: Profile, options: Options, dumps: tuple[str, ...], verbose: bool
) -> None:
    source = read_source(job.source)
    files: dict[Path, bytes | str] = {}
    if dumps or verbose or job.extras:
        compiled, files = _compile_in_view(job, source, profile, options, dumps, verbose)
    else:
        compiled = cache.compile(source, profile, options)
    report.diagnostics(compiled.diagnostics)
    shaders = _shaders(job.module, compiled) if job.descriptor and profile.target == "glsl" else {}
    check_outputs([*job.outputs, *shaders], [Path(source.path) for source in compiled.sources])
    files |= shaders
    if job.module:
        files[job.module] = compiled.module
    if job.descriptor:
        files[job.descriptor] = compiled.descriptor
    write_all(files)
    if not job.module:
        sys.stdout.buffer.write(compiled.module)


def _shaders(module: Path | None, compiled: Compiled) -> dict[Path, str]:
    """Each draw's, beside the module, for a host of the user's own."""
    from wyn.artifact.shaders import shaders_of_draws

    assert module
    texts = shaders_of_draws(compiled.module.decode(), compiled.artifact().descriptor)
    shaders = {module.with_name(f"{module.stem}.{name}"): text for name, text in texts.items()}
    for path in shaders:
        refuse_foreign(path, "move it, or choose another name with `-o`")
    return shaders


def _compile_in_view(
    job: _Job,
    source: Source,
    profile: Profile,
    options: Options,
    dumps: tuple[str, ...],
    verbose: bool,
) -> tuple[Compiled, dict[Path, bytes | str]]:
    """Shows the stages, which the cache does not hold. Also returns the text of `job.extras`."""
    from wyn import stages

    seen: dict[str, Any] = {}
    files: dict[Path, bytes | str] = {}
    started = time.perf_counter()

    def observe(name: str, stage: Any) -> None:
        nonlocal started
        if verbose:
            elapsed = 1000 * (time.perf_counter() - started)
            print(f"{job.source}: {name:<12}{elapsed:8.1f} ms", file=sys.stderr)
        if name in dumps:
            print(stage.dump().rstrip("\n"))
        seen[name] = stage
        # Now, as a later stage may build on this one in place.
        files.update({path: stage.dump() for path, kind in job.extras.items() if kind == name})
        started = time.perf_counter()

    compiled = cache.compile_afresh(source, profile, options, observe)
    for path, kind in job.extras.items():
        if kind == _ANNOTATED:
            files[path] = stages.annotate(seen["checked"], seen["plan"])
    return compiled, files
