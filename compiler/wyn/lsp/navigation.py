"""Where a name is declared, where it is used, and how to change it."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable
from typing import TypeAlias

from lsprotocol import types as lsp

from wyn.diagnostics.source import Span
from wyn.lsp.analysis import Analysis
from wyn.lsp.cursor import Cursor
from wyn.lsp.document import Document
from wyn.lsp.pieces import WORD, covers, nodes
from wyn.lsp.project import Project
from wyn.lsp.recorder import Mention
from wyn.syntax import ast
from wyn.syntax.files import import_path
from wyn.syntax.lexer import KEYWORDS

Place: TypeAlias = tuple[str, int]
"""A file, and an offset in its current text."""


class Refusal(Exception):
    """Says why something cannot be renamed."""


def definition(cursor: Cursor) -> lsp.Location | None:
    project = cursor.project
    with cursor.mended():
        analysis, point = cursor.look()
        if (mention := analysis.mention_at(point)) and mention.symbol.span:
            return project.location(mention.symbol.span)
    point, piece = cursor.document.origin(cursor.offset), cursor.document.piece_at(cursor.offset)
    for node in nodes(piece and piece.declaration):
        if isinstance(node, ast.Import) and covers(node.span, point):
            path, top = import_path(point.source, node.file.value), lsp.Position(0, 0)
            if os.path.isfile(path):
                return lsp.Location(project.uri(os.path.realpath(path)), lsp.Range(top, top))
    return None


def references(cursor: Cursor, with_declaration: bool) -> list[lsp.Location]:
    analysis, point = cursor.look()
    if (mention := analysis.mention_at(point)) is None:
        return []
    project, declared = cursor.project, mention.symbol.span
    found = _same(project, _programs(cursor, mention), mention)
    if declared and not with_declaration:
        found.pop(_place(project, declared), None)
    return [project.location(found[place]) for place in sorted(found)]


def _place(project: Project, span: Span) -> Place:
    return span.source.path, project.locate(span).start


def _programs(cursor: Cursor, mention: Mention) -> list[Analysis]:
    """Those that could use a symbol."""
    project, paths = cursor.project, [cursor.path]
    if mention.symbol.syntax and mention.symbol.span and not mention.symbol.span.source.is_prelude:
        others = project.files_with(mention.name.text, cursor.path)
        paths += [path for path in others if path != cursor.path and _imports(project, path)]
    return [project.analysis(path) for path in paths]


def _imports(project: Project, path: str) -> bool:
    return any("import" in piece.words for piece in project.document(path).pieces)


def _same(project: Project, programs: Iterable[Analysis], start: Mention) -> dict[Place, Span]:
    """Every name that has to be spelt as this one is.

    That is more than a symbol's mentions: one name in `loop x for ...` both uses and declares, and
    a `sig` goes with all that it describes.
    """
    text, spans = start.name.text, {_place(project, start.name.span): start.name.span}
    neighbours: dict[Place, list[Span]] = defaultdict(list)
    for program in programs:
        pairs = [
            (each.name.span, each.symbol.span)
            for each in program.mentions()
            if each.name.text == text and each.symbol.span
        ]
        pairs += [pair for pair in program.links() if pair[0].text == text == pair[1].text]
        for one, other in pairs:
            neighbours[_place(project, one)].append(other)
            neighbours[_place(project, other)].append(one)
    pending = list(spans)
    while pending:
        for span in neighbours[pending.pop()]:
            if (place := _place(project, span)) not in spans:
                spans[place] = span
                pending.append(place)
    return spans


def renamable(cursor: Cursor) -> Mention:
    analysis, point = cursor.look()
    piece, mention = cursor.document.piece_at(cursor.offset), analysis.mention_at(point)
    if piece and not piece.is_sound and cursor.offset <= piece.end:
        raise Refusal("mend the syntax error in this declaration first")
    if mention is None or not WORD.fullmatch(mention.name.text):
        raise Refusal("only variables, functions, types and modules can be renamed")
    if mention.symbol.span is None or mention.symbol.span.source.is_prelude:
        raise Refusal(f"`{mention.name.text}` belongs to the library")
    return mention


def rename(cursor: Cursor, new: str) -> lsp.WorkspaceEdit:
    """Refuses unless every name in the program would go on meaning what it does."""
    project, mention = cursor.project, renamable(cursor)
    old, programs = mention.name.text, _programs(cursor, mention)
    if not WORD.fullmatch(new) or new in KEYWORDS:
        raise Refusal(f"`{new}` cannot be a name")
    spans = _same(project, programs, mention)
    if any(span.source.is_prelude for span in spans.values()):
        raise Refusal(f"a module type of the library requires the name `{old}`")
    paths = {path for path, _ in spans}
    programs = [each for each in programs if paths & {d.source.path for d in each.documents}]
    if mention.symbol.syntax:
        _require_resolved(programs, old)

    edits: dict[str, list[lsp.TextEdit]] = defaultdict(list)
    texts = {path: project.document(path).source.text for path in paths}
    moved: list[Place] = []
    for (path, start), span in sorted(spans.items(), key=lambda item: item[0]):
        document = project.document(path)
        written = f"{old} = {new}" if _is_punned(document, span) else new
        edits[project.uri(path)].append(lsp.TextEdit(project.range(span), written))
        start += len(texts[path]) - len(document.source.text)
        texts[path] = texts[path][:start] + written + texts[path][start + len(old) :]
        moved.append((path, start + len(written) - len(new)))

    faults = [len(program.diagnostics) for program in programs]
    with project.supposing(texts):
        for program in programs:
            program.refresh()
        if any(len(each.diagnostics) > n for each, n in zip(programs, faults, strict=True)):
            raise Refusal(f"the program would have an error if `{old}` were called `{new}`")
        point = project.document(moved[0][0]).origin(moved[0][1])
        first = next(filter(None, (program.mention_at(point) for program in programs)), None)
        if first is None or _same(project, programs, first).keys() != set(moved):
            raise Refusal(f"`{new}` already means something else where `{old}` is in use")
    return lsp.WorkspaceEdit(changes=edits)


def _require_resolved(programs: list[Analysis], name: str) -> None:
    """Nobody knows what a name means in text that does not parse, or in an unused functor."""
    binders = {each.symbol.syntax for program in programs for each in program.recorder.mentions}
    for document in {document for program in programs for document in program.documents}:
        for piece in document.pieces:
            if name not in piece.declaration.span.text:
                continue
            where = document.locate(piece.declaration.span)
            if not piece.is_sound and name in piece.words:
                raise Refusal(f"mend the syntax error in the declaration at {where} first")
            for node in nodes(piece.declaration) if piece.bodies else ():
                if not isinstance(node, ast.Functor) or node in binders:
                    continue
                if name in WORD.findall(node.body.span.text):
                    raise Refusal(f"the functor at {where} may use `{name}`, but is never applied")


def _is_punned(document: Document, name: Span) -> bool:
    """Whether it is the `x` of `{x}`, which is also a field."""
    piece = document.owner(name)
    return any(
        field.span.start == name.start
        for node in nodes(piece and piece.declaration)
        if isinstance(node, (ast.Record, ast.RecordPattern))
        for field, _ in node.fields
    )
