"""What an editor shows of a whole file: its declarations, and the types left unwritten."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Final

from lsprotocol import types as lsp

from wyn.diagnostics.source import Span
from wyn.lsp.analysis import is_typed
from wyn.lsp.cursor import Cursor
from wyn.lsp.descriptions import printer
from wyn.lsp.pieces import unwrapped
from wyn.lsp.project import Project
from wyn.lsp.recorder import Unit
from wyn.resolve import tree, types
from wyn.syntax import ast
from wyn.syntax.lexer import scan, tokens

Kind = lsp.SymbolKind
_KINDS: Final[dict[object, lsp.SymbolKind]] = {
    **dict.fromkeys((ast.TypeDef, "type"), Kind.Struct),
    **dict.fromkeys((ast.ModuleDef, ast.ModuleSig, "module"), Kind.Module),
    **dict.fromkeys((ast.ModuleTypeDef, "module type"), Kind.Interface),
    **dict.fromkeys((ast.Resource, "resource"), Kind.Object),
}
"""By the class of a declaration, or the kind of a broken one."""


def symbols(cursor: Cursor) -> list[lsp.DocumentSymbol] | list[lsp.SymbolInformation]:
    project = cursor.project
    nested = _nested(project, cursor.document.file.declarations)
    if project.capability("document_symbol.hierarchical_document_symbol_support"):
        return nested
    return list(_flat(nested, project.uri(cursor.path), None))


def _flat(
    nested: Iterable[lsp.DocumentSymbol], uri: str, container: str | None
) -> Iterator[lsp.SymbolInformation]:
    for each in nested:
        location = lsp.Location(uri, each.range)
        yield lsp.SymbolInformation(location, each.name, each.kind, container_name=container)
        yield from _flat(each.children or (), uri, each.name)


def _nested(
    project: Project, declarations: Iterable[ast.Declaration | ast.Spec]
) -> list[lsp.DocumentSymbol]:
    found = []
    for outer in declarations:
        inner = outer if isinstance(outer, ast.Include) else unwrapped(outer)
        if (name := getattr(inner, "name", None)) is None:
            continue
        kind = _KINDS.get(inner.kind if isinstance(inner, ast.Broken) else type(inner))
        if isinstance(inner, (ast.Def, ast.Sig)) and not inner.parameters:
            kind = Kind.Constant
        ranges = project.range(outer.span), project.range(name.span)
        children = _nested(project, _members(inner))
        found.append(
            lsp.DocumentSymbol(name.text, kind or Kind.Function, *ranges, children=children)
        )
    return found


def _members(node: object) -> Iterable[ast.Declaration | ast.Spec]:
    match node:
        case ast.Structure(members) | ast.Signature(members):
            return members
        case ast.ModuleDef(module=inner) | ast.AscribedModule(module=inner):
            return _members(inner)
        case ast.Functor():
            return _members(node.body)
        case ast.ModuleTypeDef():
            return _members(node.type)
    return ()


def inlay_hints(project: Project, path: str, within: lsp.Range) -> list[lsp.InlayHint]:
    analysis, source = project.analysis(path), project.document(path).source
    start, end = project.offset(source, within.start), project.offset(source, within.end)
    labels: dict[tuple[int, str], dict[str, None]] = {}
    for unit in analysis.units:
        if unit.syntax.span.source.path == path:
            for span, mark, type in _unwritten(unit):
                if start <= (offset := project.locate(span).end) <= end:
                    # A functor's body has a type for each application.
                    labels.setdefault((offset, mark), {})[type] = None
    return [
        lsp.InlayHint(
            project.position(source, offset),
            mark + " or ".join(labels[offset, mark]),
            lsp.InlayHintKind.Type,
        )
        for offset, mark in sorted(labels)
    ]


def _unwritten(unit: Unit) -> Iterator[tuple[Span, str, str]]:
    """What each type would follow, the mark that would come between, and the type."""
    definition, syntax = unit.definition, unit.syntax
    text, show = syntax.span.source.text, printer(definition)
    for name, symbol in unit.mentions:
        local = symbol.node
        if not isinstance(local, tree.Local) or local.span is not name.span or not is_typed(local):
            continue
        type = types.head(local.type)
        is_open = isinstance(type, types.Variable) and definition.is_faulty
        is_declared = scan(text, name.span.end, ())[0] in (":", "(")
        if not (is_open or is_declared or isinstance(local.value, tree.Lambda)):
            yield name.span, ": ", show(type)
    if isinstance(syntax, ast.Def) and syntax.result is None and not definition.is_faulty:
        *_, (_, start, end), _, _ = tokens(text[: syntax.body.span.start], syntax.name.span.start)
        last, type = Span(syntax.span.source, start, end), types.head(definition.type)
        if syntax.parameters and isinstance(type, types.Function):
            yield last, " ", show(type.result)
        else:
            yield last, ": ", show(type)
