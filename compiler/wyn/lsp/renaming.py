"""Changes a name or a label wherever it has to be, unless the program would then mean otherwise."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from lsprotocol import types as lsp

from wyn.diagnostics.source import Span
from wyn.lsp.analysis import Analysis
from wyn.lsp.cursor import Cursor
from wyn.lsp.document import Document
from wyn.lsp.labels import Label, labels
from wyn.lsp.navigation import ModuleSite, label_under, same_labels, same_names, users
from wyn.lsp.pieces import WORD, nodes
from wyn.lsp.project import Project
from wyn.lsp.recorder import Mention
from wyn.syntax import ast
from wyn.syntax.lexer import KEYWORDS


class Refusal(Exception):
    """Says why something cannot be renamed."""


def renamable(cursor: Cursor) -> Span:
    subject = _subject(cursor)
    return subject.span if isinstance(subject, Label) else subject.name.span


def _subject(cursor: Cursor) -> Mention | Label:
    analysis, point = cursor.look()
    piece, mention = cursor.document.piece_at(cursor.offset), analysis.mention_at(point)
    if piece and not piece.is_sound and cursor.offset <= piece.end:
        raise Refusal("mend the syntax error in this declaration first")
    if mention is None and (label := label_under(cursor)):
        return label
    if mention is None or not WORD.fullmatch(mention.name.text):
        raise Refusal("only names, fields and constructors can be renamed")
    if mention.symbol.span is None or mention.symbol.span.source.is_prelude:
        raise Refusal(f"`{mention.name.text}` belongs to the library")
    return mention


def rename(cursor: Cursor, new: str) -> lsp.WorkspaceEdit:
    project, subject = cursor.project, _subject(cursor)
    new = new.removeprefix("#") if isinstance(subject, Label) else new
    if not WORD.fullmatch(new) or new in KEYWORDS:
        raise Refusal(f"`{new}` cannot be a name")
    if isinstance(subject, Label):
        changes = _rename_label(cursor, subject, new)
    else:
        changes = _rename_name(cursor, subject, new)
    edits: dict[str, list[lsp.TextEdit]] = defaultdict(list)
    for (path, start), text in sorted(changes.items()):
        span = Span(project.document(path).source, start, start + len(_spelling(subject)))
        edits[project.uri(path)].append(lsp.TextEdit(project.range(span), text))
    return lsp.WorkspaceEdit(changes=edits)


def _spelling(subject: Mention | Label) -> str:
    return subject.span.text if isinstance(subject, Label) else subject.name.text


def _rename_name(cursor: Cursor, mention: Mention, new: str) -> dict[ModuleSite, str]:
    project, old, programs = cursor.project, mention.name.text, users(cursor, mention)
    spans = same_names(project, programs, mention)
    if any(span.source.is_prelude for span in spans.values()):
        raise Refusal(f"a module type of the library requires the name `{old}`")
    paths = {path for path, _ in spans}
    programs = [each for each in programs if paths & {d.source.path for d in each.documents}]
    if mention.symbol.syntax:
        _require_resolved(programs, old)
    changes = {
        place: f"{old} = {new}" if _is_punned(project.document(place[0]), span) else new
        for place, span in spans.items()
    }
    with _tried(project, programs, changes, old, new) as ends:
        moved = [(path, end - len(new)) for path, end in ends]
        point = project.document(moved[0][0]).origin(moved[0][1])
        first = next(filter(None, (program.mention_at(point) for program in programs)), None)
        if first is None or same_names(project, programs, first).keys() != set(moved):
            raise Refusal(f"`{new}` already means something else where `{old}` is in use")
    return changes


def _rename_label(cursor: Cursor, label: Label, new: str) -> dict[ModuleSite, str]:
    project, old = cursor.project, label.span.text
    programs, found = same_labels(cursor, label)
    _require_resolved(programs, old)
    for other in (each for program in programs for each in labels(program, old)):
        if not other.families:
            where = project.locate(other.span)
            raise Refusal(f"it is not known which type the `{old}` at {where} belongs to")
    families = [family for each in found.values() for family in each.families]
    if new != old and any({new, f"#{new}"} & family for family in families):
        raise Refusal(f"a type with `{old}` already has a `{new}`")
    changes = {place: f"{new} = {old}" if x.is_punned else new for place, x in found.items()}
    with _tried(project, programs, changes, old, new):
        return changes


@contextmanager
def _tried(
    project: Project,
    programs: list[Analysis],
    changes: Mapping[ModuleSite, str],
    old: str,
    new: str,
) -> Iterator[list[ModuleSite]]:
    """While this lasts, each `old` has been changed. Gives the places where the changes end."""
    texts = {path: project.document(path).source.text for path, _ in changes}
    ends: list[ModuleSite] = []
    for (path, start), written in sorted(changes.items()):
        start += len(texts[path]) - len(project.document(path).source.text)
        texts[path] = texts[path][:start] + written + texts[path][start + len(old) :]
        ends.append((path, start + len(written)))
    faults = [len(program.diagnostics) for program in programs]
    with project.supposing(texts):
        for program in programs:
            program.refresh()
        if any(len(each.diagnostics) > n for each, n in zip(programs, faults, strict=True)):
            raise Refusal(f"the program would have an error if `{old}` were called `{new}`")
        yield ends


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
