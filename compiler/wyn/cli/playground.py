"""`wyn playground`"""

from __future__ import annotations

import gc
from pathlib import Path

import click

from wyn.cli.authorship import is_foreign
from wyn.cli.files import Clash, write_all
from wyn.cli.options import PATH
from wyn.playground.site import playground_files
from wyn.viewer.server import Server, open_browser


@click.command("playground")
@click.option("-o", "--output", type=PATH, metavar="DIR", help="Write the site, and do not serve.")
@click.option("--port", type=click.IntRange(0, 65535), help="[default: a free one]")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
def command(output: Path | None, port: int | None, no_browser: bool) -> None:
    """Serve an editor that compiles and runs Wyn in the browser, to this machine only.

    The first run fetches Pyodide and CodeMirror from npm's registry. The site needs no other host.
    """
    if output and (port is not None or no_browser):
        raise click.UsageError("`--port` and `--no-browser` do not go with `-o`")
    gc.enable()
    files = playground_files()
    if output:
        is_ours = (output / "wyn-playground.js").exists()
        for name in files:
            is_marked = "/" not in name and not name.endswith(".zip")
            if is_foreign(output / name) if is_marked else (output / name).exists() and not is_ours:
                raise Clash(f"`{output / name}` is not Wyn's: write the site into another folder")
        write_all({output / name: data for name, data in files.items()})
        print(f"Wrote the playground to {output}")
        return
    with Server(port or 0, files) as server:
        print(f"The playground is at {server.url}", flush=True)
        if not no_browser:
            open_browser(server.url)
        server.serve_forever()
