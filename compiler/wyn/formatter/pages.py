"""A library's page in Markdown, from its declarations and their comments.

A file's opening comment gives the title and the introduction. A comment above a declaration
describes it, and those that follow up to the next blank line.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import PurePath
from typing import Final

from wyn.diagnostics.source import Source
from wyn.errors import CompileError
from wyn.syntax import ast, parser

_BLANKS: Final = re.compile(r"(?:\s|--.*)+")
_ATTRIBUTES: Final = re.compile(r"^(?:#\[.*?\] )*")
_OPENING: Final = re.compile(r"(?:--.*\n)+(?=\s*\n)")
_DIRECTIVE: Final = re.compile(r"(run|kernels|scratch|needs|after \w+|render-options):")

Respell = Callable[[str, ast.Declaration], str]


def section(source: Source, level: int, respell: Respell) -> str:
    """`respell` may change each signature. In the prelude, what has no `-- |` is left out."""
    file = parser.parse(source)
    if errors := [each for each in file.diagnostics if each.severity == "error"]:
        raise CompileError(errors)
    opening = _OPENING.match(source.text)
    lines = re.sub(r"^-- ?(\| )?", "", opening[0], flags=re.MULTILINE) if opening else ""
    introduction = _prose(lines, "\n") or f"`{PurePath(source.path).stem}`"
    rows = [_row(*row) for row in _rows(file.declarations, "", respell)]
    table = "\n".join(["| Name | Meaning |", "|---|---|", *rows])
    return f"{'#' * level} {introduction}\n\n{table}\n"


def _prose(comment: str, joiner: str) -> str:
    """A `<` outside code stays text."""
    text = joiner.join(x for x in comment.split("\n") if not _DIRECTIVE.match(x)).strip()
    return re.sub(r"(`[^`]*`)|<", lambda found: found[1] or "&lt;", text)


def _row(signatures: list[str], doc: str) -> str:
    names = "<br>".join(f"`` {x} ``" if "`" in x else f"`{x}`" for x in signatures)
    return "| " + " | ".join(x.replace("|", r"\|") for x in (names, _prose(doc, " "))) + " |"


def _rows(
    declarations: Sequence[ast.Declaration], prefix: str, respell: Respell
) -> Iterator[tuple[list[str], str]]:
    for paragraph in _paragraphs(declarations):
        first, source = paragraph[0], paragraph[0].span.source
        above = source.text[: first.span.start].rpartition("\n\n")[2]
        doc = getattr(first, "doc", "")
        if not source.is_prelude or (doc and "-- |" in above):
            yield [respell(_signature(x, prefix), x) for x in paragraph], doc
        for each in paragraph:
            if isinstance(each, ast.ModuleDef):
                inner = "" if source.is_prelude else f"{prefix}{each.name.text}."
                yield from _rows(_members(each.module), inner, respell)


def _members(module: ast.Module) -> Sequence[ast.Declaration]:
    """None of one that a module type restricts."""
    if isinstance(module, ast.Functor):
        return _members(module.body)
    return module.declarations if isinstance(module, ast.Structure) else ()


def _paragraphs(declarations: Sequence[ast.Declaration]) -> list[list[ast.Declaration]]:
    paragraphs: list[list[ast.Declaration]] = []
    end = None
    for each in declarations:
        if not isinstance(each, ast.Local | ast.Open | ast.Resource):
            gap = each.span.source.text[end : each.span.start]
            if end is None or re.search(r"\n\s*(\n|--)", gap):
                paragraphs.append([])
            paragraphs[-1].append(each)
            end = each.span.end
    return paragraphs


def _signature(declaration: ast.Declaration, prefix: str) -> str:
    """As it is written, on one line and without its body."""
    span = declaration.span
    body = declaration.body if isinstance(declaration, ast.Def | ast.Entry) else None
    text = span.source.text[span.start : body.span.start] if body else span.text
    text = _ATTRIBUTES.sub("", _BLANKS.sub(" ", text))
    if body:
        text = text.rpartition("=")[0]
    elif isinstance(declaration, ast.ModuleDef | ast.ModuleTypeDef):
        text = text.partition(" =")[0]
    text = re.sub(r"(?<=[({]) |,? (?=[)}])", "", text).strip()
    keyword, _, rest = text.partition(" ")
    return prefix + rest if keyword in ("def", "sig", "let") else text
