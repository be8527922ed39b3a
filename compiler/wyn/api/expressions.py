"""An expression in the scope of a file, for `wyn test` and `wyn repl`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from wyn import stages
from wyn.core.monomorphize.ground import Grounds, Substitution
from wyn.diagnostics.diagnostic import Label
from wyn.diagnostics.render import excerpt
from wyn.diagnostics.source import Source, Span
from wyn.errors import CompileError, RunError
from wyn.resolve import types


def extended(source: Source, lines: Sequence[str]) -> Source:
    return Source(source.path, "\n".join([source.text, *lines]))


@contextmanager
def quoting(source: Source, parts: Sequence[str | Span]) -> Iterator[Source]:
    """The source with more text at its end. An error in a quoted span points at the original."""
    text, quotes = source.text, {}
    for part in parts:
        if isinstance(part, Span):
            quotes[len(text)] = part
        text += part if isinstance(part, str) else part.text
    larger = Source(source.path, text)

    def original(span: Span) -> Span:
        for start, quote in quotes.items():
            if span.source is larger and start <= span.start <= start + len(quote.text):
                shift = quote.start - start
                return Span(quote.source, span.start + shift, min(span.end + shift, quote.end))
        return span

    def moved(label: Label) -> Label:
        return replace(label, span=original(label.span))

    try:
        yield larger
    except CompileError as error:
        raise CompileError(
            replace(
                x, primary=x.primary and moved(x.primary), secondary=(*map(moved, x.secondary),)
            )
            for x in error.diagnostics
        ) from None
    except RunError as error:
        if error.path == larger.path:
            start = larger.line_start(error.line) + error.column - 1
            span = original(Span(larger, start, start + error.excerpt.rsplit("\n")[-1].count("^")))
            (error.line, error.column), error.excerpt = span.position, excerpt(span)
        raise


def types_of(source: Source, expressions: Sequence[Span]) -> list[str]:
    """As an entry could write them: open types take their defaults, and sizes are left out."""
    probes = [x for n, span in enumerate(expressions) for x in (f"\ndef wyn_it_{n} = ", span)]
    with quoting(source, probes) as larger:
        definitions = stages.parse(larger).resolve().check().program.definitions
    ground = Substitution(Grounds(), types.UNIT, types.UNIT, keeps_sizes=False)
    shown = [types.show(ground(each.type)) for each in definitions[-len(expressions) :]]
    return [re.sub(r"\[[^]]*]", "[]", text) for text in shown]
