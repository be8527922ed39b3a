"""The type of what the cursor is on, and the signature of the call that it is in."""

from __future__ import annotations

from collections.abc import Sequence

from lsprotocol import types as lsp

from wyn.diagnostics.source import Span
from wyn.lsp.analysis import Analysis
from wyn.lsp.cursor import Cursor
from wyn.lsp.descriptions import Signature, comment, describe, signature, type_of
from wyn.lsp.pieces import covers, nodes
from wyn.lsp.project import Project
from wyn.lsp.recorder import CURSOR
from wyn.resolve import types
from wyn.syntax import ast
from wyn.syntax.lexer import scan, tokens


def hover(cursor: Cursor) -> lsp.Hover | None:
    formats = cursor.project.capability("hover.content_format")
    with cursor.mended():
        found = describe(*cursor.look())
        if found is None:
            return None
        text = markup(formats, *found.paragraphs, code=found.code)
        return lsp.Hover(text, cursor.project.range(found.span))


def markup(formats: Sequence[str], *paragraphs: str, code: str = "") -> lsp.MarkupContent:
    """In the first of the editor's formats, or as plain text."""
    kind = lsp.MarkupKind.PlainText
    if lsp.MarkupKind.Markdown in formats[:1]:
        kind, code = lsp.MarkupKind.Markdown, code and f"```wyn\n{code}\n```"
    return lsp.MarkupContent(kind, "\n\n".join(filter(None, [code, *paragraphs])))


def signature_help(cursor: Cursor) -> lsp.SignatureHelp | None:
    piece = cursor.document.piece_at(cursor.offset)
    is_blank = cursor.document.source.text[: cursor.offset].rstrip().endswith(("(", ","))
    with cursor.mended(CURSOR if piece and not piece.is_sound and is_blank else None) as cursor:
        analysis, point = cursor.look()
        piece = cursor.document.piece_at(cursor.offset)
        for call in reversed(_calls_around(piece.declaration, point) if piece else []):
            if found := _signature_of(analysis, call.callee):
                return _help(cursor.project, *found, _argument_at(call, point))
    return None


def _calls_around(declaration: ast.Declaration, point: Span) -> list[ast.Call | ast.Partial]:
    """Those whose parentheses hold the point, outermost first."""
    found = []
    for call in nodes(declaration):
        if isinstance(call, (ast.Call, ast.Partial)) and covers(call.span, point):
            kind, _, inside = scan(point.source.text, call.callee.span.end, ())
            if kind == "(" and inside <= point.start < call.span.end:
                found.append(call)
    return found


def _argument_at(call: ast.Call | ast.Partial, point: Span) -> int:
    """The number of the call's own commas before the point."""
    arguments = [argument.span for argument in call.arguments if argument]
    return sum(
        kind == "," and not any(span.start < start < span.end for span in arguments)
        for kind, start, _ in tokens(point.source.text[: point.start], call.callee.span.end)
    )


def _signature_of(analysis: Analysis, callee: ast.Expr) -> tuple[Signature, str] | None:
    if not isinstance(callee, (ast.Variable, ast.Project)):
        return None
    name = callee.name if isinstance(callee, ast.Variable) else callee.field
    mention = analysis.mention_at(name.span)
    if mention is None or mention.symbol.node is None:
        return None
    found, type = signature(name.text, mention.symbol), type_of(mention.symbol.node)
    if found.parameters is None:
        if not isinstance(type, types.Function):
            return None
        show = types.Printer()
        found = Signature(name.text, list(map(show, type.params)), f" {show(type.result)}")
    return found, comment(mention.symbol)


def _help(
    project: Project, signature: Signature, documentation: str, active: int
) -> lsp.SignatureHelp:
    wishes = "signature_help.signature_information"
    takes_offsets = project.capability(f"{wishes}.parameter_information.label_offset_support")
    parameters, start = [], len(signature.before) + 1
    for parameter in signature.parameters or ():
        end = start + len(parameter)
        parameters.append(lsp.ParameterInformation((start, end) if takes_offsets else parameter))
        start = end + len(", ")
    formats = project.capability(f"{wishes}.documentation_format")
    text = markup(formats, documentation) if documentation else None
    information = lsp.SignatureInformation(str(signature), text, parameters)
    return lsp.SignatureHelp([information], active_signature=0, active_parameter=active)
