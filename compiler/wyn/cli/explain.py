"""`wyn explain`"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from wyn import stages
from wyn.artifact.target import TargetName
from wyn.cli import report
from wyn.cli.options import PATH, choose_profile, compiler_options, profile_option, target_option
from wyn.options import Options
from wyn.syntax.files import read_source


@click.command("explain")
@click.argument("file", type=PATH)
@target_option
@profile_option
@compiler_options
@click.option("--details", is_flag=True, help="Also show every kernel, buffer and step.")
def command(
    file: Path, target: TargetName | None, profile: str | None, details: bool, **options: Any
) -> None:
    """Show each entry's kernels, the bytes that they move, and what has little parallelism."""

    def observe(name: str, stage: Any) -> None:
        if name == "plan":
            print(stage.explain(details=details).rstrip("\n"))

    chosen = choose_profile(target, profile)
    artifact = stages.compile(read_source(file), chosen, Options(**options), observe)
    report.diagnostics(artifact.diagnostics)
