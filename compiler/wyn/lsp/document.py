"""A file as it is being edited, parsed again only where it changes.

A declaration that an edit leaves alone keeps its tree, and so the spans of the version in which it
was parsed. `Document.locate` says where such a span is now.
"""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import fields, is_dataclass, replace
from typing import Final

from wyn.diagnostics.source import Source, Span
from wyn.records import dataclass
from wyn.syntax import ast
from wyn.syntax.lexer import scan
from wyn.syntax.parser import parse

WORD: Final = re.compile(r"[A-Za-z_][A-Za-z0-9_']*")


@dataclass(slots=True, eq=False)
class Piece:
    """An outermost declaration, and where it is in the current text."""

    declaration: ast.Declaration
    start: int
    words: frozenset[str]
    """Include every name that it declares or uses, but for operators."""
    is_sound: bool
    """Whether it is free of syntax errors."""

    @property
    def shift(self) -> int:
        return self.start - self.declaration.span.start

    @property
    def end(self) -> int:
        return self.declaration.span.end + self.shift


class Document:
    def __init__(self, path: str) -> None:
        self.source = Source(path, "")
        self.file = ast.File(self.source, (), ())
        self.pieces: list[Piece] = []
        self._by_origin: dict[Source, list[Piece]] = {}

    def update(self, text: str) -> None:
        if text == self.source.text:
            return
        untouched, pieces = self._untouched(text), []

        def skip(position: int) -> int:
            while piece := untouched.pop(position, None):
                pieces.append(piece)
                position = piece.end
            return position

        source = Source(self.source.path, text)
        parsed = parse(source, skip(0), skip=skip)
        kept = {piece.declaration for piece in pieces}
        spare = {
            _wording(piece.declaration): piece
            for piece in self.pieces
            if piece.is_sound and piece.declaration not in kept
        }
        errors = [each.primary.span.start for each in parsed.diagnostics if each.primary]
        for declaration in parsed.declarations:
            span = declaration.span
            is_sound = not isinstance(declaration, ast.Broken) and not any(
                span.start <= error < span.end for error in errors
            )
            if is_sound and (same := spare.pop(_wording(declaration), None)):
                pieces.append(replace(same, start=span.start))
            else:
                words = frozenset(WORD.findall(span.text))
                pieces.append(Piece(declaration, span.start, words, is_sound))

        self.source, self.pieces = source, sorted(pieces, key=lambda piece: piece.start)
        declarations = tuple(piece.declaration for piece in self.pieces)
        self.file = ast.File(source, declarations, parsed.diagnostics)
        self._by_origin = {}
        for piece in sorted(pieces, key=lambda piece: piece.declaration.span.start):
            self._by_origin.setdefault(piece.declaration.span.source, []).append(piece)

    def _untouched(self, text: str) -> dict[int, Piece]:
        """The pieces that would parse as before, by where the declaration before each will end.

        A piece depends on the comments above it, and on the token after it.
        """
        old = self.source.text
        head = _shared(old, text)
        tail = _shared(old[head:][::-1], text[head:][::-1])
        growth, found, lead = len(text) - len(old), {}, 0
        for piece, following in zip(self.pieces, [*self.pieces[1:], None], strict=False):
            if piece.is_sound and (following is None or following.is_sound):
                if lead > len(old) - tail:
                    found[lead + growth] = replace(piece, start=piece.start + growth)
                elif scan(old, piece.end, ())[2] < head:
                    found[lead] = piece
            lead = piece.end
        return found

    def piece_at(self, offset: int) -> Piece | None:
        """The last that starts at or before an offset."""
        count = bisect_right(self.pieces, offset, key=lambda piece: piece.start)
        return self.pieces[count - 1] if count else None

    def origin(self, offset: int) -> Span:
        """The point that the trees know this offset by."""
        piece = self.piece_at(offset)
        if piece is None or offset > piece.end:
            return Span(self.source, offset, offset)
        return Span(piece.declaration.span.source, offset - piece.shift, offset - piece.shift)

    def locate(self, span: Span) -> Span:
        """The same characters in the current text."""
        if span.source is self.source:
            return span
        piece = self.owner(span)
        assert piece, "a span has outlived its declaration"
        return Span(self.source, span.start + piece.shift, span.end + piece.shift)

    def owner(self, span: Span) -> Piece | None:
        """None if the declaration has been edited since."""
        pieces = self._by_origin.get(span.source, [])
        count = bisect_right(pieces, span.start, key=lambda piece: piece.declaration.span.start)
        piece = pieces[count - 1] if count else None
        return piece if piece and span.end <= piece.declaration.span.end else None


def _shared(one: str, other: str) -> int:
    """The length of the beginning that they have in common."""
    lengths = range(1, min(len(one), len(other)) + 1)
    return bisect_left(lengths, True, key=lambda length: one[:length] != other[:length])


def _wording(declaration: ast.Declaration) -> tuple[str, str]:
    return declaration.span.text, getattr(unwrapped(declaration), "doc", "")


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
