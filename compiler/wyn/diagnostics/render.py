"""Diagnostics as text for a terminal."""

from __future__ import annotations

from wyn.diagnostics.diagnostic import Diagnostic
from wyn.diagnostics.source import Span


def excerpt(span: Span) -> str:
    """The first line of a span, and under it a line of carets."""
    line, column = span.position
    text = span.source.line(line)
    width = max(1, min(span.end - span.start, len(text) - column + 1))
    return f"{text}\n{' ' * (column - 1)}{'^' * width}"


def render(diagnostic: Diagnostic, *, colour: bool = False) -> str:
    lines = [f"{diagnostic.severity}[{diagnostic.code}]: {diagnostic.message}"]
    if diagnostic.primary:
        lines += [str(diagnostic.primary.span), excerpt(diagnostic.primary.span)]
    return "\n".join(lines)
