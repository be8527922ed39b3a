"""`wyn doc`"""

from __future__ import annotations

from pathlib import Path

import click

from wyn.cli.files import check_outputs, find_sources, write_atomically
from wyn.cli.options import PATH
from wyn.formatter.pages import section
from wyn.syntax.files import read_source


@click.command("doc")
@click.argument("paths", nargs=-1, required=True, type=PATH)
@click.option("-o", "--output", type=PATH, help="The file to write.  [default: standard output]")
def command(paths: tuple[Path, ...], output: Path | None) -> None:
    """Write a Markdown page of what files, and the .wyn files under folders, export."""
    files = find_sources(paths)
    page = "\n".join(section(read_source(file)) for file in files)
    if output:
        check_outputs([output], files)
        write_atomically(output, page)
    else:
        print(page, end="")
