"""The units of an edit: declarations, at the top of a file or inside its modules."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from typing import Final

from wyn.diagnostics.source import Span
from wyn.support.records import dataclass
from wyn.syntax import ast

WORD: Final = re.compile(r"[A-Za-z_][A-Za-z0-9_']*")


@dataclass(slots=True, eq=False)
class Piece:
    """A declaration, and where it is in the current text."""

    declaration: ast.Declaration
    start: int
    is_sound: bool
    """Whether it is free of syntax errors."""
    heading: str
    """The text of the modules around it and of itself if it is one, without their members."""
    words: frozenset[str]
    """Include every name that it or its heading declares or uses, but for operators."""
    bodies: list[list[Piece]]
    """The members in each of its pairs of braces."""

    @property
    def shift(self) -> int:
        return self.start - self.declaration.span.start

    @property
    def end(self) -> int:
        return self.declaration.span.end + self.shift

    def family(self) -> Iterator[Piece]:
        """Itself and all inside it, in the order of the text."""
        yield self
        for body in self.bodies:
            for member in body:
                yield from member.family()


def structures(node: ast.Declaration | ast.Module) -> list[ast.Structure]:
    """The outermost ones in it."""
    match node:
        case ast.Structure():
            return [node]
        case ast.Local():
            return structures(node.declaration)
        case ast.ModuleDef() | ast.Open() | ast.AscribedModule():
            return structures(node.module)
        case ast.Functor():
            return structures(node.body)
        case ast.Application():
            return structures(node.functor) + structures(node.argument)
    return []


def without_members(declaration: ast.Declaration) -> str:
    span = declaration.span
    text, start, parts = span.source.text, span.start, []
    for structure in structures(declaration):
        parts.append(text[start : structure.span.start])
        start = structure.span.end
    return "{}".join([*parts, text[start : span.end]])


def unwrapped(declaration: ast.Declaration) -> ast.Declaration:
    """Without `local`."""
    while isinstance(declaration, ast.Local):
        declaration = declaration.declaration
    return declaration


def covers(span: Span, point: Span) -> bool:
    """A cursor just after a span is still on it."""
    return span.source is point.source and span.start <= point.start <= span.end


def nodes(root: object) -> Iterator[object]:
    """A node of the syntax tree and all those inside it, outermost first."""
    stack = [root]
    while stack:
        node = stack.pop()
        if isinstance(node, tuple):
            stack += node
        elif is_dataclass(node) and not isinstance(node, Span):
            yield node
            stack += [getattr(node, field.name) for field in fields(node)]
