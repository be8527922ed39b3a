"""Symbols in words: their signatures and their comments."""

from __future__ import annotations

import re
from typing import Final, NamedTuple

from wyn.diagnostics.source import Span
from wyn.lsp.analysis import Analysis, is_typed
from wyn.lsp.pieces import covers
from wyn.lsp.recorder import Mention, Symbol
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


class Description(NamedTuple):
    span: Span
    code: str
    paragraphs: tuple[str, ...] = ()


def describe(analysis: Analysis, point: Span) -> Description | None:
    """Of the name or the expression there."""
    around = analysis.expressions_at(point)
    innermost = around[-1] if around else None
    is_on_field = isinstance(innermost, tree.Project) and covers(innermost.field.span, point)
    if (mention := analysis.mention_at(point)) and not is_on_field:
        return _of_mention(mention, innermost)
    if innermost is None or (type := type_of(innermost)) is None:
        return None
    if isinstance(innermost, tree.Project):
        return Description(innermost.field.span, f"{innermost.field.name}: {types.show(type)}")
    if isinstance(innermost, tree.Let):
        return None  # On a keyword or a comment, between the bindings.
    return Description(innermost.span, types.show(type))


def _of_mention(mention: Mention, use: tree.Expr | None) -> Description:
    symbol, instance = mention.symbol, ""
    if isinstance(use, tree.Reference) and use.definition is symbol.node and is_typed(use):
        here = types.show(use.type)
        instance = f"Here: `{here}`" if here != types.show(use.definition.type) else ""
    code = str(signature(mention.name.text, symbol))
    return Description(mention.name.span, code, (comment(symbol), instance))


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


def _spelling(span: Span) -> str:
    return _BLANKS.sub(" ", span.text).strip()
