"""`wyn fmt`"""

from __future__ import annotations

import codecs
import difflib
import sys
from pathlib import Path
from typing import Final

import click
import webencodings

from wyn.cli import report
from wyn.cli.files import find_sources, write_atomically
from wyn.cli.options import PATH
from wyn.diagnostics.source import Source
from wyn.errors import CompileError
from wyn.formatter import formatted
from wyn.syntax.files import read_source

_MARKS: Final = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


@click.command("fmt")
@click.argument("paths", nargs=-1, required=True, type=PATH)
@click.option("--check", is_flag=True, help="Write nothing, and fail if a file would change.")
@click.option("--diff", is_flag=True, help="As --check, and print the changes.")
def command(paths: tuple[Path, ...], check: bool, diff: bool) -> int:
    """Format files, and the .wyn files under folders. One with a syntax error is left alone."""
    statuses = []
    for path in find_sources(paths):
        try:
            if _format(path, writes=not (check or diff), shows=diff) and (check or diff):
                print(f"{path} is not formatted", file=sys.stderr)
                statuses.append(report.FAILURE)
        except CompileError as error:
            statuses.append(report.exception(error))
    return report.worst(statuses)


def _format(path: Path, *, writes: bool, shows: bool) -> bool:
    """Whether it differs. It keeps its encoding, its line ends, and bytes that are not UTF-8."""
    read_source(path)  # For its limits.
    data = path.read_bytes()
    text, encoding = webencodings.decode(data, webencodings.UTF8, "surrogateescape")
    old = text.replace("\r\n", "\n").replace("\r", "\n")
    new = formatted(Source(str(path), old))
    if shows:
        a, b = ([f"{line}\n" for line in x.removesuffix("\n").split("\n")] for x in (old, new))
        sys.stdout.writelines(difflib.unified_diff(a, b, str(path), str(path)))
    if writes and new != old:
        saved = "\ufeff" * data.startswith(_MARKS) + new
        saved = saved.replace("\n", "\r\n") if "\r\n" in text else saved
        write_atomically(path, webencodings.encode(saved, encoding, "surrogateescape"))
    return new != old
