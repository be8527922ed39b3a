"""Source files and positions in them."""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import field
from functools import cached_property
from typing import Final

from wyn.support.records import dataclass


@dataclass(eq=False)
class Source:
    path: str
    """As the user would type it; shown in diagnostics."""
    text: str = field(repr=False)
    is_prelude: bool = False

    @cached_property
    def _line_starts(self) -> list[int]:
        starts = [0]
        for line in self.text.split("\n")[:-1]:
            starts.append(starts[-1] + len(line) + 1)
        return starts

    def position(self, offset: int) -> tuple[int, int]:
        """The line and column of a character, both counted from 1."""
        line = bisect_right(self._line_starts, offset)
        return line, offset - self._line_starts[line - 1] + 1

    def line_start(self, number: int) -> int:
        return self._line_starts[number - 1]

    def line(self, number: int) -> str:
        start = self.line_start(number)
        end = self.text.find("\n", start)
        return self.text[start : end if end >= 0 else None].rstrip("\r")


@dataclass(slots=True, eq=False)
class Span:
    """The characters `start..<end` of a source."""

    source: Final[Source]
    start: Final[int]
    end: Final[int]

    @property
    def position(self) -> tuple[int, int]:
        return self.source.position(self.start)

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    def to(self, last: Span) -> Span:
        return Span(self.source, self.start, last.end)

    def __str__(self) -> str:
        line, column = self.position
        return f"{self.source.path}:{line}:{column}"
