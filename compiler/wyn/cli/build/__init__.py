"""`wyn build`"""

from __future__ import annotations

import gc
import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from wyn.cli import report
from wyn.cli.build.jobs import Outcome, compile_all
from wyn.cli.build.output import lay_out, write_bundle, write_folder
from wyn.cli.build.settings import Settings, gather_settings
from wyn.cli.options import PATH, compiler_options
from wyn.diagnostics.diagnostic import Diagnostic
from wyn.diagnostics.render import render
from wyn.errors import CompileError


@click.command("build")
@click.argument("files", nargs=-1, type=PATH)
@click.option("-o", "--output", metavar="DIR|ZIP", help="Where the build goes.")
@click.option(
    "--profile",
    "profiles",
    metavar="NAME|FILE",
    multiple=True,
    help="A profile to compile for; may be repeated.  [default: the three baselines]",
)
@compiler_options
@click.option("--bundle", is_flag=True, help="Write one zip: DIR/bundle.zip, unless -o names one.")
@click.option(
    "--web", is_flag=True, help="Add wyn.js and a page, and default to browsers' profiles."
)
@click.option("--keep-going", is_flag=True, help="Leave out what fails, with a warning.")
@click.option(
    "-j", "--jobs", type=click.IntRange(1), help="How many processes.  [default: one per core]"
)
@click.pass_context
def command(context: click.Context, /, **arguments: Any) -> int:
    """Compile FILES, and the .wyn files under folders, for each profile, and write a manifest.

    What is not given here is taken from [tool.wyn] in the nearest pyproject.toml.
    """
    gc.enable()
    default = click.core.ParameterSource.DEFAULT
    given = {k: v for k, v in arguments.items() if context.get_parameter_source(k) != default}
    settings = gather_settings(given)

    outcomes = compile_all(settings)
    status = _report(outcomes, settings)
    if status != report.SUCCESS:
        print(f"The build failed, and `{settings.output}` is as it was.", file=sys.stderr)
        return status

    manifest, files = lay_out(settings, outcomes)
    for source in settings.sources:
        built = all(o.compiled for o in outcomes if o.path == source)
        if built and source.stem not in manifest.programs and source in settings.named:
            print(f"warning: `{source}` has no entry for these profiles", file=sys.stderr)
    (write_bundle if settings.bundle else write_folder)(settings.output, manifest, files)
    print(_summary(settings, outcomes, len(manifest.programs)))
    return report.SUCCESS


def _report(outcomes: list[Outcome], settings: Settings) -> int:
    """Says each thing once, for however many profiles it holds, and returns the exit status."""
    said: set[str] = set()

    def say(diagnostics: tuple[Diagnostic, ...]) -> None:
        for diagnostic in diagnostics:
            if (text := render(diagnostic)) not in said:
                said.add(text)
                report.diagnostics([diagnostic])

    has_gpu = any(not outcome.profile.is_cpu for outcome in outcomes)
    statuses = []
    failed: dict[tuple[Path, bool], list[str]] = {}
    sound = {outcome.path for outcome in outcomes if outcome.compiled}
    for outcome in outcomes:
        if outcome.compiled:
            found = outcome.compiled.diagnostics  # What Wasm leaves out, a GPU's artifact has.
            say(tuple(each for each in found if not (has_gpu and each.code == "entry-left-out")))
        elif isinstance(error := outcome.error, CompileError):
            is_optional = outcome.profile.name in settings.optional and outcome.path in sound
            goes_on = settings.keep_going or is_optional
            failed.setdefault((outcome.path, goes_on), []).append(outcome.profile.name)
            if goes_on:
                say(tuple(replace(each, severity="warning") for each in error.diagnostics))
            else:
                say(error.diagnostics)
                statuses.append(report.status_of(error.diagnostics) or report.FAILURE)
    for (path, goes_on), profiles in failed.items():
        verdict = "warning: `{}` is left out" if goes_on else "error: `{}` does not compile"
        print(f"{verdict.format(path)} for {', '.join(profiles)}", file=sys.stderr)
    return report.worst(statuses)


def _summary(settings: Settings, outcomes: list[Outcome], programs: int) -> str:
    reused = sum(outcome.reused for outcome in outcomes)
    compiled = sum(outcome.compiled is not None for outcome in outcomes) - reused
    counts = f"{compiled} compiled, {reused} unchanged"
    if failed := len(outcomes) - compiled - reused:
        counts += f", {failed} left out"
    place = settings.output if settings.bundle else Path(settings.output, "manifest.json")
    return f"{os.fspath(place)}: {programs} program{'s' * (programs != 1)} ({counts})"
