"""The type of what the cursor is on, and the signature of the call that it is in."""

from __future__ import annotations

from collections.abc import Sequence

from lsprotocol import types as lsp

from wyn.diagnostics.source import Span
from wyn.lsp.analysis import Analysis, is_typed
from wyn.lsp.cursor import Cursor
from wyn.lsp.descriptions import Signature, comment, markup, signature, type_of
from wyn.lsp.pieces import covers, nodes
from wyn.lsp.project import Project
from wyn.lsp.recorder import CURSOR, Mention
from wyn.resolve import tree, types
from wyn.syntax import ast
from wyn.syntax.lexer import scan, tokens


def hover(cursor: Cursor) -> lsp.Hover | None:
    formats = cursor.project.capability("hover.content_format")
    with cursor.mended():
        analysis, point = cursor.look()
        around = analysis.expressions_at(point)
        innermost = around[-1] if around else None
        if (mention := analysis.mention_at(point)) and not _is_on_field(innermost, point):
            text = _describe(mention, innermost, formats)
            return lsp.Hover(text, cursor.project.range(mention.name.span))
        if innermost is None or (type := type_of(innermost)) is None:
            return None
        if isinstance(innermost, tree.Project):
            span, code = innermost.field.span, f"{innermost.field.name}: {types.show(type)}"
        elif isinstance(innermost, tree.Let):
            return None  # On a keyword or a comment, between the bindings.
        else:
            span, code = innermost.span, types.show(type)
        return lsp.Hover(markup(formats, code=code), cursor.project.range(span))


def _is_on_field(expr: tree.Expr | None, point: Span) -> bool:
    return isinstance(expr, tree.Project) and covers(expr.field.span, point)


def _describe(mention: Mention, use: tree.Expr | None, formats: Sequence[str]) -> lsp.MarkupContent:
    symbol, instance = mention.symbol, ""
    if isinstance(use, tree.Reference) and use.definition is symbol.node and is_typed(use):
        here = types.show(use.type)
        instance = f"Here: `{here}`" if here != types.show(use.definition.type) else ""
    code = str(signature(mention.name.text, symbol))
    return markup(formats, comment(symbol), instance, code=code)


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
