"""The `wyn` command: finds the subcommand, and turns exceptions into messages and exit statuses."""

from __future__ import annotations

import gc
import importlib
import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Final, NoReturn

import click

import wyn
from wyn.cli import report

_COMMANDS: Final = {
    "check": "Report every error, and write nothing.",
    "fmt": "Format source files.",
    "compile": "Write a module and its descriptor.",
    "run": "Run a compute entry and print its result.",
    "repl": "Evaluate expressions, one at a time.",
    "doc": "Write a library's page from its comments.",
    "test": "Run the expectations in files' comments.",
    "validate": "Compile files and pass the modules to outside validators.",
    "explain": "Show each entry's kernels and buffers, and why.",
    "bench": "Time a compute entry and each of its kernels.",
    "render": "Draw a graphics program into an image file.",
    "view": "Draw a graphics program live, in a window or a browser.",
    "build": "Precompile programs for several profiles, and write a manifest.",
    "playground": "Serve or write a site on which Wyn compiles and runs in the browser.",
    "profiles": "List the profiles, or print one as JSON.",
    "lsp": "Serve an editor, by the Language Server Protocol.",
}
_ONLY_COMPILE: Final = frozenset({"check", "fmt", "compile", "explain"})
"""These leave no device, process or file open."""


class _LazyGroup(click.Group):
    """Imports only the subcommand that runs: `command` in the module of the same name."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"wyn.cli.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(wyn.__version__, message="wyn %(version)s")
def _wyn() -> None:
    """Compile Wyn to SPIR-V, WGSL, Wasm, native code or PTX, and run it."""


def execute(arguments: Sequence[str]) -> int:
    """Runs a command line, and returns its exit status."""
    try:
        status = _wyn.main(list(arguments), "wyn", standalone_mode=False)
        sys.stdout.flush()
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except (click.Abort, BrokenPipeError):
        return report.FAILURE
    except Exception as error:
        return report.exception(error)
    return status if isinstance(status, int) else report.SUCCESS


def main() -> NoReturn:
    if sys.getfilesystemencoding() == "ascii":  # No accent in a path or argument would survive.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    gc.disable()  # Collecting doubles the time to compile. Commands that run for long undo this.
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python's handler would wait for the kernel.
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # Closed by the caller.
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    status = execute(sys.argv[1:])
    try:
        sys.stdout.flush()
    except OSError:
        # Already reported. Python would try again on its way out, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    if _ONLY_COMPILE.intersection(sys.argv[1:2]) and not (sys.gettrace() or sys.getprofile()):
        os._exit(status)  # Freeing every object, one by one, would only take time.
    gc.freeze()  # Or Python would search all that is left for cycles, on its way out.
    sys.exit(status)
