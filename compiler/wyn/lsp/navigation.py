"""Where a name or a label is declared, and where it is used."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import TypeAlias

from lsprotocol import types as lsp

from wyn.diagnostics.source import Span
from wyn.lsp.analysis import Analysis
from wyn.lsp.cursor import Cursor
from wyn.lsp.labels import Label, labels
from wyn.lsp.pieces import WORD, covers, nodes
from wyn.lsp.project import Project
from wyn.lsp.recorder import Mention
from wyn.syntax import ast
from wyn.syntax.files import import_path

ModuleSite: TypeAlias = tuple[str, int]
"""A file, and an offset in its current text."""


def definition(cursor: Cursor) -> lsp.Location | None:
    project = cursor.project
    with cursor.mended():
        analysis, point = cursor.look()
        if (mention := analysis.mention_at(point)) and mention.symbol.span:
            return project.location(mention.symbol.span)
        if label := label_under(cursor):
            kin = [x for x in labels(analysis, label.span.text) if x.families & label.families]
            best = min(kin, key=partial(_remoteness, label), default=None)
            return project.location(best.span) if best else None
    point, piece = cursor.document.origin(cursor.offset), cursor.document.piece_at(cursor.offset)
    for node in nodes(piece and piece.declaration):
        if isinstance(node, ast.Import) and covers(node.span, point):
            path, top = import_path(point.source, node.file.value), lsp.Position(0, 0)
            if os.path.isfile(path):
                return lsp.Location(project.uri(os.path.realpath(path)), lsp.Range(top, top))
    return None


def _remoteness(use: Label, other: Label) -> tuple[bool, bool, bool, int]:
    """Best is the abbreviation that its type goes by, then any other, then the first to list it."""
    is_own = other.declared_by in use.aliases or (use.declared_by and other.name is use.name)
    return not is_own, not other.declared_by, not other.is_listed, other.span.start


def references(cursor: Cursor, with_declaration: bool) -> list[lsp.Location]:
    project, (analysis, point) = cursor.project, cursor.look()
    found: dict[ModuleSite, Span] = {}
    if mention := analysis.mention_at(point):
        found = same_names(project, users(cursor, mention), mention)
        if mention.symbol.span and not with_declaration:
            found.pop(place_of(project, mention.symbol.span), None)
    elif label := label_under(cursor):
        kin = same_labels(cursor, label)[1].items()
        found = {place: x.span for place, x in kin if with_declaration or not x.declared_by}
    return [project.location(found[place]) for place in sorted(found)]


def label_under(cursor: Cursor) -> Label | None:
    is_on_mark = cursor.document.source.text.startswith("#", cursor.offset)
    cursor = cursor._replace(offset=cursor.offset + is_on_mark)
    (analysis, point), (start, end) = cursor.look(), cursor.word()
    word = cursor.document.source.text[start:end]
    found = labels(analysis, word) if WORD.fullmatch(word) else []
    return next((label for label in found if covers(label.span, point)), None)


def same_labels(cursor: Cursor, start: Label) -> tuple[list[Analysis], dict[ModuleSite, Label]]:
    """Every label that has to be spelt as this one is, and the programs that they are in.

    A program need not spell a label to pass a record from one of its imports to another.
    """
    project, word = cursor.project, start.span.text
    paths = [path for path in project.files_with("import", cursor.path) if _imports(project, path)]
    spelt = {
        program: [(place_of(project, label.span), label) for label in labels(program, word)]
        for program in map(project.analysis, dict.fromkeys([cursor.path, *paths]))
    }
    found, families = {place_of(project, start.span): start}, set(start.families)
    while True:
        before = len(found), len(families)
        programs = [p for p, each in spelt.items() if any(place in found for place, _ in each)]
        for place, label in (pair for program in programs for pair in spelt[program]):
            if place in found or label.families & families:
                found[place] = label
                families |= label.families
        if before == (len(found), len(families)):
            return programs, found


def place_of(project: Project, span: Span) -> ModuleSite:
    return span.source.path, project.locate(span).start


def users(cursor: Cursor, mention: Mention) -> list[Analysis]:
    """The programs that could use a symbol."""
    project, paths = cursor.project, [cursor.path]
    if mention.symbol.syntax and mention.symbol.span and not mention.symbol.span.source.is_prelude:
        others = project.files_with(mention.name.text, cursor.path)
        paths += [path for path in others if path != cursor.path and _imports(project, path)]
    return [project.analysis(path) for path in paths]


def _imports(project: Project, path: str) -> bool:
    return any("import" in piece.words for piece in project.document(path).pieces)


def same_names(
    project: Project, programs: Iterable[Analysis], start: Mention
) -> dict[ModuleSite, Span]:
    """Every name that has to be spelt as this one is.

    That is more than a symbol's mentions: one name in `loop x for ...` both uses and declares, and
    a `sig` goes with all that it describes.
    """
    text, spans = start.name.text, {place_of(project, start.name.span): start.name.span}
    neighbours: dict[ModuleSite, list[Span]] = defaultdict(list)
    for program in programs:
        pairs = [
            (each.name.span, each.symbol.span)
            for each in program.mentions()
            if each.name.text == text and each.symbol.span
        ]
        pairs += [pair for pair in program.links() if pair[0].text == text == pair[1].text]
        for one, other in pairs:
            neighbours[place_of(project, one)].append(other)
            neighbours[place_of(project, other)].append(one)
    pending = list(spans)
    while pending:
        for span in neighbours[pending.pop()]:
            if (place := place_of(project, span)) not in spans:
                spans[place] = span
                pending.append(place)
    return spans
