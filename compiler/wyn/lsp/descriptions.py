"""Symbols in words: their signatures and their comments."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Final, NamedTuple

from lsprotocol import types as lsp

from wyn.diagnostics.source import Span
from wyn.lsp.analysis import is_typed
from wyn.lsp.recorder import Symbol
from wyn.prims.scalars import I32
from wyn.resolve import tree, types
from wyn.syntax import ast

_BLANKS: Final = re.compile(r"(?:\s|--.*)+")
_COMMENT: Final = re.compile(r"^--(?: \|)? ?(.*)", re.MULTILINE)


class Signature(NamedTuple):
    before: str
    parameters: list[str] | None = None
    after: str = ""

    def __str__(self) -> str:
        inside = "" if self.parameters is None else f"({', '.join(self.parameters)})"
        return self.before + inside + self.after


def signature(name: str, symbol: Symbol) -> Signature:
    syntax, node = symbol.syntax, symbol.node
    match syntax:
        case ast.Def() | ast.Entry() | ast.Extern() | ast.Sig():
            assert isinstance(node, tree.Definition)
            return _declared(syntax, node)
        case ast.TypeDef():
            return Signature(_spelling(syntax.span))
        case ast.ModuleTypeDef():
            return Signature(f"module type {name}")
        case ast.ModuleDef(module=ast.Functor()):
            return Signature(f"functor {name}")
        case ast.Functor():
            return Signature(f"module {name}: {_spelling(syntax.parameter_type.span)}")
    if type := node and type_of(node):
        return Signature(f"{name}: {types.show(type)}")
    return Signature(f"module {name}" if symbol.is_module else name)


def _declared(syntax: ast.Value, definition: tree.Definition) -> Signature:
    """What was written, with inferred types where nothing was."""
    show, type = printer(definition), types.head(definition.type)
    is_function = bool(syntax.parameters) or isinstance(syntax, ast.Entry)
    inferred: list[types.Type | None] = [None] * (len(syntax.parameters) + 1)
    if syntax.parameters and isinstance(type, types.Function):
        inferred = [*type.params, type.result]
    elif not syntax.parameters and is_typed(definition):
        inferred = [type]
    parameters = []
    for pattern, its_type in zip(syntax.parameters, inferred, strict=False):
        if isinstance(pattern, ast.EntryParameter):
            parameters.append(f"{pattern.name.text}: {_spelling(pattern.type.span)}")
        elif isinstance(pattern, ast.TypedPattern) or its_type is None:
            parameters.append(_spelling(pattern.span))
        elif not isinstance(pattern, ast.TuplePattern) or pattern.items:
            parameters.append(f"{_spelling(pattern.span)}: {show(its_type)}")
    last = inferred[-1]
    result = _spelling(syntax.result.span) if syntax.result else last and show(last)
    keyword = "entry" if isinstance(syntax, ast.Entry) else "def"
    name = syntax.name.text
    before = f"{keyword} {name}" if name[0].isalpha() or name[0] == "_" else f"def ({name})"
    if is_function:
        return Signature(before, parameters, f" {result}" if result else "")
    return Signature(before, None, f": {result}" if result else "")


def printer(definition: tree.Definition) -> types.Printer:
    """One that leaves the type parameters which the user has named their names."""
    show, pending = types.Printer(), [definition.type]
    while pending:
        part = types.head(pending.pop())
        if isinstance(part, types.Variable) and part.name:
            show(part)
        pending += types.parts(part)
    show(definition.type)
    return show


def type_of(node: tree.Node) -> types.Type | None:
    """Also of a variable or its field, in an expression that inference did not reach."""
    if isinstance(node, tree.Local) and node.is_size:
        return I32
    if is_typed(node):
        return types.head(node.type)
    if isinstance(node, (tree.Use, tree.Reference)):
        return type_of(node.local if isinstance(node, tree.Use) else node.definition)
    if isinstance(node, tree.Project) and isinstance(whole := type_of(node.subject), types.Record):
        part = whole.fields.get(node.field.name)
        return part and types.head(part)
    return None


def comment(symbol: Symbol) -> str:
    """In the prelude, a comment serves its whole paragraph, and a module's is its file's first."""
    own: str = getattr(symbol.syntax, "doc", "")
    if own or not symbol.span or not symbol.span.source.is_prelude:
        return own
    text, start = symbol.span.source.text, symbol.span.start
    paragraph = text[:start].rpartition("\n\n")[2] if start else text.partition("\n\n")[0]
    return "\n".join(_COMMENT.findall(paragraph))


def markup(formats: Sequence[str], *paragraphs: str, code: str = "") -> lsp.MarkupContent:
    """In the first of the editor's formats, or as plain text."""
    kind = lsp.MarkupKind.PlainText
    if lsp.MarkupKind.Markdown in formats[:1]:
        kind, code = lsp.MarkupKind.Markdown, code and f"```wyn\n{code}\n```"
    return lsp.MarkupContent(kind, "\n\n".join(filter(None, [code, *paragraphs])))


def _spelling(span: Span) -> str:
    return _BLANKS.sub(" ", span.text).strip()
