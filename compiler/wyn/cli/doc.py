"""`wyn doc`"""

from __future__ import annotations

from pathlib import Path

import click

from wyn import stages
from wyn.cli.files import check_outputs, find_sources, write_atomically
from wyn.cli.options import PATH
from wyn.diagnostics.source import Source
from wyn.formatter.pages import section
from wyn.lsp.descriptions import printer
from wyn.resolve import types
from wyn.syntax import ast
from wyn.syntax.files import read_source


@click.command("doc")
@click.argument("paths", nargs=-1, required=True, type=PATH)
@click.option("-o", "--output", type=PATH, help="The file to write.  [default: standard output]")
def command(paths: tuple[Path, ...], output: Path | None) -> None:
    """Write a Markdown page of what files, and the .wyn files under folders, export."""
    files = find_sources(paths)
    page = "\n".join(_page(read_source(file)) for file in files)
    if output:
        check_outputs([output], files)
        write_atomically(output, page)
    else:
        print(page, end="")


def _page(source: Source) -> str:
    definitions = stages.parse(source).resolve().check().program.definitions
    named_at = {x.span.start: x for x in definitions if x.span.source is source}

    def with_result(signature: str, syntax: ast.Declaration) -> str:
        """It adds an inferred result type, unless a parameter's is not written either."""
        if not isinstance(syntax, ast.Def) or syntax.result:
            return signature
        definition = named_at.get(syntax.name.span.start)
        if not (definition and all(isinstance(x, ast.TypedPattern) for x in syntax.parameters)):
            return signature
        show, type = printer(definition), types.head(definition.type)
        if syntax.parameters and isinstance(type, types.Function):
            return f"{signature} {show(type.result)}"
        return f"{signature}: {show(type)}"

    return section(source, 1, with_result)
