"""`wyn lsp`"""

from __future__ import annotations

from importlib.util import find_spec

import click

import wyn
from wyn.cli import report


@click.command("lsp")
@click.option("--stdio", is_flag=True, hidden=True, help="Many editors pass this.")
def command(stdio: bool) -> int:
    """Serve an editor, by the Language Server Protocol on standard input and output."""
    if find_spec("pygls") is None:
        raise click.ClickException("the language server needs pygls: install `wyn[lsp]`")
    from wyn.lsp.server import serve

    return report.SUCCESS if serve(wyn.__version__) else report.FAILURE
