"""`wyn repl`"""

from __future__ import annotations

import contextlib
import gc
import signal
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Final

import click

from wyn import api, stages
from wyn.api.expressions import quoting, types_of
from wyn.cli import report
from wyn.cli.options import PATH, WHERE
from wyn.diagnostics.source import Source, Span
from wyn.errors import Error
from wyn.options import Options
from wyn.runtime.traces import Trace, print_trace
from wyn.syntax import ast, parser
from wyn.syntax.lexer import END, scan

_NAME: Final = "<repl>"
_EXPRESSION: Final = "def it =\n"


@click.command("repl")
@click.argument("files", nargs=-1, type=PATH)
@click.option("--on", type=WHERE, default="auto", show_default=True, help="Where to run.")
def command(files: tuple[Path, ...], on: str) -> None:
    """Read declarations and expressions, and print each expression's value and type.

    FILES are imported first. Input that is not complete goes on, up to an empty line. Ctrl-D or
    `exit` ends.
    """
    gc.enable()
    scope = Source(_NAME, "")
    for file in files:
        scope = _declared(scope, f'import "{file.as_posix()}"')
    for text in _inputs():
        if text.strip() in ("exit", "quit"):
            return
        try:
            if text.strip() == "help":
                print(click.get_current_context().get_help())
            elif _is_declaration(text):
                scope = _declared(scope, text)
            else:
                print(_evaluated(scope, text, on), flush=True)
        except Error as error:
            report.exception(error)


def _inputs() -> Iterator[str]:
    is_typed, lines = sys.stdin.isatty(), list[str]()
    if is_typed:
        with contextlib.suppress(ImportError):
            import readline  # noqa: F401 (it gives `input` editing and a history)
    while True:
        usual = signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            lines.append(input(("... " if lines else "> ") if is_typed else ""))
        except KeyboardInterrupt:
            lines = []
            print()
            continue
        except EOFError:
            yield from filter(str.strip, ["\n".join(lines)])
            return
        finally:
            signal.signal(signal.SIGINT, usual)
        text = "\n".join(lines)
        if scan(text, 0, ())[0] == END:
            lines = []
        elif not (lines[-1].strip() and _is_unfinished(text)):
            lines = []
            yield text


def _is_unfinished(text: str) -> bool:
    possible = [parser.continuations(Source(_NAME, start + text)) for start in ("", _EXPRESSION)]
    return any(possible) and not any(END in kinds for kinds in possible)


def _is_declaration(text: str) -> bool:
    """`let` can start either, and then only a declaration parses as one."""
    file = parser.parse(Source(_NAME, text))
    is_sound = not any(isinstance(each, ast.Broken) for each in file.declarations)
    kind = scan(text, 0, ("local", "resource"))[0]
    return is_sound or (kind != "let" and kind in parser.continuations(Source(_NAME, "")))


def _declared(scope: Source, text: str) -> Source:
    with quoting(scope, ["\n", _typed(text)]) as larger:
        stages.parse(larger).resolve().check()
    return larger


def _typed(text: str) -> Span:
    return Span(Source(_NAME, text), 0, len(text))


def _evaluated(scope: Source, text: str, on: str) -> str:
    """`trace` prints it, as that takes values that an entry cannot return."""
    parser.parse_expression(Source(_NAME, text))
    (type,) = types_of(scope, [_typed(text)])
    parts = "\nentry wyn_it() () = let it = ", _typed(text), "\nlet _ = trace(it) in ()"
    last_line, value = (scope.text + text).count("\n") + 3, ["..."]

    def listen(trace: Trace) -> None:
        if (trace.path, trace.line) == (_NAME, last_line):
            value.append(trace.value)
        elif trace.path == _NAME and (line := trace.line - scope.text.count("\n") - 1) > 0:
            print_trace(trace._replace(line=line))
        else:
            print_trace(trace)

    with quoting(scope, parts) as source, api.load_source(source, on, None, Options()) as program:
        program.on_trace = listen
        program["wyn_it"]()
    return f"{value[-1]} : {type}"
