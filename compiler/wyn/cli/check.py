"""`wyn check`"""

from __future__ import annotations

import json
from pathlib import Path

import click

from wyn import stages
from wyn.cli import report
from wyn.cli.options import PATH
from wyn.diagnostics.diagnostic import Diagnostic
from wyn.diagnostics.render import render, to_json
from wyn.errors import CompileError
from wyn.syntax.files import read_source


def diagnose(path: Path) -> tuple[Diagnostic, ...]:
    """All that the front end has to say about a file."""
    try:
        checked = stages.parse(read_source(path)).resolve().check()
    except CompileError as error:
        return error.diagnostics
    return (*checked.warnings, *checked.holes)


@click.command("check")
@click.argument("files", nargs=-1, required=True, type=PATH)
@click.option(
    "--format",
    "style",
    type=click.Choice(["text", "json"]),
    default="text",
    help="`json` prints one list of diagnostics on standard output.",
)
def command(files: tuple[Path, ...], style: str) -> int:
    """Report every error in FILES, and write nothing."""
    # Keyed by their text, as files that import the same file repeat its diagnostics.
    found = {render(d): d for path in files for d in diagnose(path)}.values()
    if style == "json":
        print(json.dumps([to_json(diagnostic) for diagnostic in found], indent=2))
    else:
        report.diagnostics(found)
    return report.status_of(found)
