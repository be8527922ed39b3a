"""Diagnostics as text for a terminal, and as JSON for tools.

error[branch-mismatch]: the branches of this `if` have different types
 --> pick.wyn:1:40
  |
1 | def pick(c: bool) = if c then 1.0 else true
  |                                        ^^^^ this is `bool`
  |                               --- but this is `f32`
  = help: convert one branch to the type of the other
"""

from __future__ import annotations

import unicodedata
from itertools import groupby

from wyn.diagnostics.diagnostic import Diagnostic, Label
from wyn.diagnostics.source import Span

_LONGEST_LINE = 160
"""Characters. Of a longer line, only the part around the span is shown."""
_LEAD = 40
_TAB = "    "
_COLOURS = {"error": "1;31", "warning": "1;33", "frame": "1;34", "message": "1"}


def render(diagnostic: Diagnostic, *, colour: bool = False) -> str:
    def paint(role: str, text: str) -> str:
        return f"\x1b[{_COLOURS[role]}m{text}\x1b[0m" if colour else text

    severity, primary = diagnostic.severity, diagnostic.primary
    heading = paint(severity, f"{severity}[{diagnostic.code}]")
    lines = [heading + paint("message", f": {diagnostic.message}")]
    labels = [*([primary] if primary else []), *diagnostic.secondary]
    gutter = " " * max((len(str(label.span.position[0])) for label in labels), default=0)
    bar = paint("frame", f"{gutter} |")
    sources = list(dict.fromkeys(label.span.source for label in labels))
    labels.sort(key=lambda label: sources.index(label.span.source))
    for _, group in groupby(labels, lambda label: label.span.source):
        in_file = list(group)
        lines += [f"{gutter}{paint('frame', '-->')} {in_file[0].span}", bar]
        shown = (0, "")
        for label in sorted(in_file, key=lambda label: label.span.position[0]):
            number = label.span.position[0]
            text, indent, width = _layout(label.span)
            if shown[0] and number > shown[0] + 1:
                lines.append(paint("frame", "..."))
            if (number, text) != shown:
                lines.append(f"{paint('frame', f'{number:>{len(gutter)}} |')} {text}".rstrip())
            shown = number, text
            role, mark = (severity, "^") if label is primary else ("frame", "-")
            underline = f"{mark * width} {label.text}".rstrip()
            lines.append(f"{bar} {' ' * indent}{paint(role, underline)}")
    if diagnostic.help:
        lines.append(
            f"{gutter} {paint('frame', '=')} {paint('message', 'help:')} {diagnostic.help}"
        )
    return "\n".join(lines)


def excerpt(span: Span) -> str:
    """The first line of a span, and under it a line of carets."""
    text, indent, width = _layout(span)
    return f"{text}\n{' ' * indent}{'^' * width}"


def _layout(span: Span) -> tuple[str, int, int]:
    """A span's first line as it is shown, and the cells before the span and under it."""
    number, column = span.position
    line = span.source.line(number)
    start = min(column - 1, len(line))
    end = min(start + span.end - span.start, len(line))
    left = start - _LEAD if len(line) > _LONGEST_LINE and start > _LONGEST_LINE // 2 else 0
    right = left + _LONGEST_LINE
    before = ("..." if left else "") + _visible(line[left:start])
    inside = _visible(line[start : min(end, right)])
    after = _visible(line[end:right]) + ("..." if right < len(line) else "")
    return (before + inside + after).rstrip(), _cells(before), max(1, _cells(inside))


def _visible(text: str) -> str:
    """Without the characters that would move a terminal's cursor or reorder its text."""
    text = text.replace("\t", _TAB)
    if text.isprintable():
        return text
    return "".join(
        c if c.isprintable() or unicodedata.category(c) == "Zs" else "\N{REPLACEMENT CHARACTER}"
        for c in text
    )


def _cells(text: str) -> int:
    return sum(
        2 if unicodedata.east_asian_width(character) in "WF" else 1
        for character in text
        if unicodedata.category(character) not in ("Mn", "Me")
    )


def to_json(diagnostic: Diagnostic) -> dict[str, object]:
    """Lines and columns count characters from 1, and an end is the position after the span."""
    return {
        "severity": diagnostic.severity,
        "code": diagnostic.code,
        "message": diagnostic.message,
        "primary": _label_json(diagnostic.primary) if diagnostic.primary else None,
        "secondary": [_label_json(label) for label in diagnostic.secondary],
        "help": diagnostic.help,
    }


def _label_json(label: Label) -> dict[str, object]:
    span = label.span
    line, column = span.position
    end_line, end_column = span.source.position(span.end)
    return {
        "path": span.source.path,
        "line": line,
        "column": column,
        "end_line": end_line,
        "end_column": end_column,
        "text": label.text,
    }
