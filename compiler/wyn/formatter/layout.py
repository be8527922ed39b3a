"""Documents, and their layout in lines. After Wadler, "A prettier printer" (2003).

A document knows its width on one line, so choosing a layout takes constant time.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import Final, TypeAlias

from wyn.formatter.concrete import Comment, Token

COLUMNS: Final = 100
_INDENT: Final = 2
NEVER: Final = 1 << 20
"""The width of what cannot be on one line."""


class Doc:
    __slots__ = ("breaks", "head", "is_commented", "opening", "width")

    def __init__(self, width: int, head: int, breaks: bool, is_commented: bool = False) -> None:
        self.width, self.breaks = width, breaks
        self.head = head
        """The width up to the first place where it can break."""
        self.is_commented = is_commented
        """Whether it starts with a comment, which only matters to what comes before it."""
        self.opening = NEVER
        """The width of its first line, if the rest can hang below that as a block."""

    @abstractmethod
    def write(self, page: Page, indent: int, rest: int, is_flat: bool) -> None:
        """`rest` is the width that must follow it on its last line."""


class Text(Doc):
    __slots__ = ("token",)

    def __init__(self, token: Token) -> None:
        super().__init__(len(token.text), len(token.text), False, bool(token.comments))
        self.token = token

    def write(self, page: Page, indent: int, rest: int, is_flat: bool) -> None:
        page.write(self.token, indent)


class Line(Doc):
    """A line break, or `flat` in a group that fits."""

    __slots__ = ("_broken", "_flat", "_keeps_blank")

    def __init__(self, flat: str | None, broken: str = "", *, keeps_blank: bool = False) -> None:
        super().__init__(NEVER if flat is None else len(flat), len(broken), True)
        self._flat, self._broken, self._keeps_blank = flat or "", broken, keeps_blank

    def write(self, page: Page, indent: int, rest: int, is_flat: bool) -> None:
        page.line += self._flat if is_flat else self._broken
        if not is_flat:
            page.new_line(indent)
            page.keeps_blank = self._keeps_blank


SPACE: Final = Text(Token("", " "))
LINE: Final = Line(" ")
SOFT_LINE: Final = Line("")
PARAGRAPH: Final = Line(None, keeps_blank=True)
Parts: TypeAlias = Sequence[Doc]


class Group(Doc):
    """Its own lines all break, or none do."""

    __slots__ = ("_parts",)
    _step = 0

    def __init__(self, parts: Parts) -> None:
        width, head, breaks = 0, 0, False
        for part in parts:
            width += NEVER if part.is_commented and part is not parts[0] else part.width
            if not breaks:
                head, breaks = head + part.head, part.breaks
        super().__init__(width, head, breaks, parts[0].is_commented)
        self._parts = parts

    def write(self, page: Page, indent: int, rest: int, is_flat: bool) -> None:
        if is_flat or page.fits(self.width + rest):
            for part in self._parts:
                part.write(page, indent, 0, True)
        else:
            self._write_broken(page, indent, rest)

    def _write_broken(self, page: Page, indent: int, rest: int) -> None:
        rests = []
        for part in reversed(self._parts):
            rests.append(rest)
            rest = part.head if part.breaks else part.head + rest
        for part in self._parts:
            part.write(page, indent, rests.pop(), False)


class Nest(Group):
    """Indents its lines, which break with those of the group around it."""

    __slots__ = ()

    def write(self, page: Page, indent: int, rest: int, is_flat: bool) -> None:
        if is_flat:
            super().write(page, indent, rest, True)
        else:
            self._write_broken(page, indent + _INDENT, rest)


class Hang(Doc):
    """A body: after a space if it fits, else indented on the next line."""

    __slots__ = ("_body", "_may_hug")

    def __init__(self, body: Doc, *, may_hug: bool = False) -> None:
        """With `may_hug`, a block that breaks anyway starts on this line."""
        super().__init__(NEVER if body.is_commented else body.width + 1, 0, True)
        self._body, self._may_hug = body, may_hug and not body.is_commented

    def write(self, page: Page, indent: int, rest: int, is_flat: bool) -> None:
        body = self._body
        is_long = indent + _INDENT + body.width + rest > COLUMNS
        hugs = self._may_hug and is_long and page.fits(1 + body.opening)
        if is_flat or hugs or page.fits(self.width + rest):
            page.line += " "
        else:
            page.new_line(indent := indent + _INDENT)
        body.write(page, indent, rest, is_flat)


class Either(Doc):
    """`hugging` if the first `opening` columns of that fit, else `block`."""

    __slots__ = ("_block", "_hugging")

    def __init__(self, hugging: Doc, opening: int, block: Doc) -> None:
        super().__init__(block.width, block.head, True, block.is_commented)
        self._hugging, self.opening, self._block = hugging, opening, block

    def write(self, page: Page, indent: int, rest: int, is_flat: bool) -> None:
        chosen = self._hugging if is_flat or page.fits(self.opening) else self._block
        chosen.write(page, indent, rest, is_flat)


class Page:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.line = ""
        self.keeps_blank = False
        """Whether a blank line that the source has here stays."""

    def fits(self, width: int) -> bool:
        return len(self.line) + width <= COLUMNS

    def new_line(self, indent: int) -> None:
        if self.line.strip(" "):
            self.lines.append(self.line.rstrip(" "))
        self.line = " " * indent

    def write(self, token: Token, indent: int) -> None:
        if token.comments:
            is_inside = self.line.strip(" ") and token.text
            for comment in token.comments:
                self._comment(comment, indent + _INDENT if is_inside else indent)
        if token.text:
            self._skip(token.follows_blank)
            self.line += token.text
        self.keeps_blank = False

    def _comment(self, comment: Comment, indent: int) -> None:
        self.new_line(indent)
        if comment.is_trailing:
            self.lines[-1] += f" {comment.text}"
        else:
            self._skip(comment.follows_blank)
            self.lines.append(self.line + comment.text)
            self.keeps_blank = True

    def _skip(self, has_blank: bool) -> None:
        if has_blank and self.keeps_blank and self.lines:
            self.lines.append("")


def lay_out(doc: Doc) -> str:
    page = Page()
    doc.write(page, 0, 0, False)
    page.new_line(0)
    return "".join(f"{line}\n" for line in page.lines)
