"""A source file with remarks written under its lines, as comments."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from wyn.diagnostics.source import Source, Span

_QUOTED = 24


def annotated(source: Source, remarks: Iterable[tuple[Span, str]]) -> str:
    by_line: dict[int, list[tuple[int, str]]] = defaultdict(list)
    for span, remark in remarks:
        if span.source is source:
            line, column = span.position
            quoted = " ".join(span.text.split())
            quoted = quoted if len(quoted) <= _QUOTED else f"{quoted[: _QUOTED - 3]}..."
            by_line[line].append((column, f"{quoted}: {remark}"))
    lines = []
    for number, text in enumerate(source.text.removesuffix("\n").split("\n"), 1):
        indent = text[: len(text) - len(text.lstrip())]
        lines += [text, *(f"{indent}-- {remark}" for _, remark in sorted(set(by_line[number])))]
    return "\n".join(lines) + "\n"
