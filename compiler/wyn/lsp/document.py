"""A file as it is being edited, parsed again only where it changes.

A declaration that an edit leaves alone keeps its tree, and so the spans of the version in which it
was parsed. `Document.locate` says where such a span is now.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import Final

from wyn.diagnostics.source import Source, Span
from wyn.lsp.pieces import WORD, Piece, structures, unwrapped, without_members
from wyn.syntax import ast
from wyn.syntax.lexer import scan
from wyn.syntax.parser import parse


class Document:
    def __init__(self, path: str) -> None:
        self.source = Source(path, "")
        self.file = ast.File(self.source, (), ())
        self.pieces: list[Piece] = []
        """At every depth, in the order in which they start."""
        self._outermost: list[Piece] = []
        self._by_origin: dict[Source, list[Piece]] = {}

    def update(self, text: str) -> None:
        if text == self.source.text:
            return
        revision = _Revision(self.source.text, text, self._outermost)
        self.file = parse(Source(self.source.path, text), reuse=revision.reuse)
        self.source, self._outermost = self.file.source, revision.pieces(self.file)
        self.pieces = [piece for outer in self._outermost for piece in outer.family()]
        self._by_origin = {}
        for piece in sorted(self.pieces, key=_first_place):
            self._by_origin.setdefault(piece.declaration.span.source, []).append(piece)

    def piece_at(self, offset: int) -> Piece | None:
        """The innermost that an offset is in or just after, or else the last before it."""
        before = self.pieces[: bisect_right(self.pieces, offset, key=lambda piece: piece.start)]
        around = (piece for piece in reversed(before) if offset <= piece.end)
        return next(around, before[-1] if before else None)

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
        """The innermost. None if the declaration has been edited since."""
        pieces = self._by_origin.get(span.source, [])
        for index in reversed(range(bisect_right(pieces, span.start, key=_first_place))):
            if span.end <= pieces[index].declaration.span.end:
                return pieces[index]
        return None


class _Revision:
    """Hands the parser the declarations of the last version that still hold."""

    def __init__(self, old: str, new: str, outermost: list[Piece]) -> None:
        self._old, self._growth = old, len(new) - len(old)
        self._head = _shared(old, new)
        self._tail = len(old) - _shared(old[self._head :][::-1], new[self._head :][::-1])
        """With `_head`, the bounds of the edit in the old text."""
        self._earlier: Final = {
            piece.declaration: piece for outer in outermost for piece in outer.family()
        }
        self._untouched: Final = dict(self._following(outermost))
        self._spare: Final = {
            _wording(piece.declaration): piece
            for piece in self._earlier.values()
            if piece.is_sound and not piece.bodies
        }
        self._starts: Final[dict[ast.Declaration, int]] = {}
        """Of those that have been reused."""

    def _following(self, body: list[Piece]) -> Iterator[tuple[int, tuple[Piece, int]]]:
        """Those that would parse as before and how far they move, by where the one before ends.

        A declaration depends on the comments above it, and on the token after it.
        """
        for before, piece, after in zip(body, body[1:], [*body[2:], None], strict=False):
            if piece.is_sound and (after is None or after.is_sound):
                if before.end > self._tail:
                    yield before.end + self._growth, (piece, self._growth)
                elif scan(self._old, piece.end, ())[2] < self._head:
                    yield before.end, (piece, 0)
        for piece in body:
            for inner in piece.bodies:
                yield from self._following(inner)

    def reuse(self, declarations: list[ast.Declaration], is_sound: bool) -> int:
        position = declarations[-1].span.end
        same = self._spare.get(_wording(declarations[-1])) if is_sound else None
        if same and self._claim(same, declarations[-1].span.start - same.start):
            declarations[-1] = same.declaration
        while (found := self._untouched.get(position)) and self._claim(*found):
            declarations.append(found[0].declaration)
            position = found[0].end + found[1]
        return position

    def _claim(self, piece: Piece, move: int) -> bool:
        """A tree can be in only one place, though its text has been copied."""
        starts = {each.declaration: each.start + move for each in piece.family()}
        if is_free := self._starts.keys().isdisjoint(starts):
            self._starts.update(starts)
        return is_free

    def pieces(self, file: ast.File) -> list[Piece]:
        errors = [each.primary.span.start for each in file.diagnostics if each.primary]

        def piece(declaration: ast.Declaration, heading: str) -> Piece:
            span, earlier = declaration.span, self._earlier.get(declaration)
            inner = structures(declaration)
            heading += without_members(declaration) if inner else ""
            if earlier and earlier.heading == heading:
                words = earlier.words
            else:
                words = frozenset(WORD.findall(heading if inner else f"{heading} {span.text}"))
            bodies = [[piece(member, heading) for member in each.declarations] for each in inner]
            is_sound = earlier is not None or not (
                isinstance(declaration, ast.Broken)
                or any(span.start <= error < span.end for error in errors)
            )
            start = self._starts.get(declaration, span.start)
            return Piece(declaration, start, is_sound, heading, words, bodies)

        return [piece(declaration, "") for declaration in file.declarations]


def _first_place(piece: Piece) -> int:
    return piece.declaration.span.start


def _shared(one: str, other: str) -> int:
    """The length of the beginning that they have in common."""
    lengths = range(1, min(len(one), len(other)) + 1)
    return bisect_left(lengths, True, key=lambda length: one[:length] != other[:length])


def _wording(declaration: ast.Declaration) -> tuple[str, str]:
    return declaration.span.text, getattr(unwrapped(declaration), "doc", "")
