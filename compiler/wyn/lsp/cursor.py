"""The place that a question is about, in a declaration that may be only half written."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Final, NamedTuple

from wyn.diagnostics.source import Source, Span
from wyn.lsp.analysis import Analysis
from wyn.lsp.document import Document
from wyn.lsp.project import Project
from wyn.syntax.lexer import END
from wyn.syntax.parser import continuations

_ENDINGS: Final = {
    END: "",
    "???": "???",
    **{token: token for token in (")", "]", "}", "in", "then", "else", "do", "=", "->", "while")},
    **{"case": "case _", "|": "|", ">": ">", "NAME": "f32"},
}
"""What to write for each kind of token, those first that bring the end nearest."""
_MOST_ENDINGS: Final = 60
_LETTERS: Final = re.compile(r"[A-Za-z0-9_']*")


class Cursor(NamedTuple):
    project: Project
    path: str
    offset: int

    @property
    def document(self) -> Document:
        return self.project.document(self.path)

    def word(self) -> tuple[int, int]:
        """The bounds of the name that it touches, which may be empty."""
        text = self.document.source.text
        line = text[text.rfind("\n", 0, self.offset) + 1 : self.offset]
        before, after = _LETTERS.match(line[::-1]), _LETTERS.match(text, self.offset)
        assert before and after
        return self.offset - before.end(), after.end()

    def look(self) -> tuple[Analysis, Span]:
        """The analysis of its file, and the point that it is at there."""
        return self.project.analysis(self.path), self.document.origin(self.offset)

    @contextmanager
    def mended(self, name: str | None = None) -> Iterator[Cursor]:
        """While this lasts, the declaration parses if the part before the cursor does.

        Given a `name`, that replaces the word at the cursor, which then stands at its start.
        """
        (start, end), text, cursor = self.word(), self.document.source.text, self
        if name:
            text, end = text[:start] + name + text[end:], start + len(name)
            cursor = self._replace(offset=start)
        with self.project.supposing({self.path: text}):
            piece = cursor.document.piece_at(max(end - 1, 0))
        if piece and not piece.is_sound:
            ending = _ending(Source(self.path, text[piece.start : end]))
            if ending is not None:
                # Blanks, so that what follows keeps its lines and columns.
                rest = re.sub(r"[^\n]", "", text[end : piece.end]) or " "
                text = text[:end] + ending + rest + text[max(end, piece.end) :]
        with self.project.supposing({self.path: text}):
            yield cursor


def _ending(beginning: Source) -> str | None:
    """What would complete a declaration; None if it has gone wrong already."""
    ending = ""
    for _ in range(_MOST_ENDINGS):
        possible = continuations(Source(beginning.path, beginning.text + ending))
        kind = next((kind for kind in _ENDINGS if kind in possible), None)
        if kind is None or kind == END:
            return kind and ending
        ending += f" {_ENDINGS[kind]}"
    return None
