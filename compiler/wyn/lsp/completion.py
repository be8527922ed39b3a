"""What could be written at the cursor: the resolver is asked, by a name that is put there."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from itertools import product

from lsprotocol import types as lsp

from wyn.check.entries import ATTRIBUTES
from wyn.diagnostics.source import Span
from wyn.lsp.analysis import Analysis
from wyn.lsp.cursor import Cursor
from wyn.lsp.descriptions import comment, signature, type_of
from wyn.lsp.hover import markup
from wyn.lsp.pieces import WORD
from wyn.lsp.recorder import CURSOR, Symbol
from wyn.resolve import tree, types
from wyn.syntax.lexer import KEYWORDS

Kind = lsp.CompletionItemKind


def complete(cursor: Cursor) -> list[lsp.CompletionItem]:
    text, (start, end) = cursor.document.source.text, cursor.word()
    line = text[text.rfind("\n", 0, start) + 1 : start]
    if "--" in line or line.count('"') % 2 or text[start:end][:1].isdigit():
        return []
    if line.endswith("#["):
        return _plain(ATTRIBUTES, Kind.Property)
    if line.endswith("#"):
        return _plain(_constructors(cursor), Kind.EnumMember)
    formats = cursor.project.capability("completion.completion_item.documentation_format")
    is_selection = line.endswith(".") and not line.endswith("..")
    with cursor.mended(CURSOR) as mended:
        analysis, point = mended.look()
        offers, space = analysis.recorder.offers, analysis.recorder.offered
        items = [
            _named(*offer, space, formats) for offer in offers.items() if WORD.fullmatch(offer[0])
        ]
        parts = _parts(_selected(analysis, point))
        if is_selection or parts:
            return items or parts
    if space is None:
        # The declaration has gone wrong before the cursor, so its own words are the best guess.
        own = cursor.document.piece_at(start)
        with cursor.project.supposing({cursor.path: f"{text}\ndef _last = {CURSOR}"}):
            offers = cursor.project.analysis(cursor.path).recorder.offers
            items = [
                _named(*offer, None, formats)
                for offer in offers.items()
                if WORD.fullmatch(offer[0])
            ]
        words = own.words - offers.keys() - KEYWORDS - {text[start:end]} if own else ()
        items += _plain(sorted(words), Kind.Text)
    keywords = sorted(KEYWORDS - {"_"} | {"local", "resource"}) if space != "type" else []
    return items + _plain(keywords, Kind.Keyword)


def _plain(labels: Iterable[str], kind: lsp.CompletionItemKind) -> list[lsp.CompletionItem]:
    return [lsp.CompletionItem(label, kind=kind, sort_text=f"3{label}") for label in labels]


def _named(
    name: str, symbol: Symbol, space: str | None, formats: Sequence[str]
) -> lsp.CompletionItem:
    """Variables come first, then the user's declarations, then the library's."""
    node, documentation = symbol.node, comment(symbol)
    rank = 1 if symbol.span and not symbol.span.source.is_prelude else 2
    if isinstance(node, tree.Definition):
        kind = Kind.Function if node.is_function else Kind.Constant
    elif node:
        kind, rank = Kind.Variable, 0
    else:
        kind = Kind.Module if symbol.is_module or space == "value" else Kind.Struct
    return lsp.CompletionItem(
        name,
        kind=kind,
        detail=str(signature(name, symbol)),
        documentation=markup(formats, documentation) if documentation else None,
        sort_text=f"{rank}{name}",
    )


def _constructors(cursor: Cursor) -> list[str]:
    """Sums are structural, so any that the program spells may be meant."""
    with cursor.mended(CURSOR) as mended:
        texts = [document.source.text for document in mended.look()[0].documents]
    code = re.sub("--.*", "", "\n".join(texts))
    return sorted(set(re.findall(f"#({WORD.pattern})", code)) - {CURSOR})


def _selected(analysis: Analysis, point: Span) -> types.Type | None:
    """The type of what stands before the dot."""
    for expr in analysis.expressions_at(point):
        if isinstance(expr, tree.Project) and expr.field.name == CURSOR:
            return type_of(expr.subject)
        if isinstance(expr, tree.UpdateField) and expr.path[-1].name == CURSOR:
            subject = expr.subject
            for field in expr.path[:-1]:
                subject = tree.Project(expr.span, subject, field)
            return type_of(subject)
    return None


def _parts(whole: types.Type | None) -> list[lsp.CompletionItem]:
    parts: dict[str, types.Type] = {}
    if isinstance(whole, types.Record):
        parts = whole.fields
    elif isinstance(whole, types.Vector):
        width = types.size_head(whole.width)
        for letters, count in product(("xyzw", "rgba"), range(1, 5)):
            type = types.Vector(whole.element, count) if count > 1 else whole.element
            swizzles = product(letters[: width if isinstance(width, int) else 2], repeat=count)
            parts |= dict.fromkeys(map("".join, swizzles), type)
    return [
        lsp.CompletionItem(
            name, kind=Kind.Field, detail=types.show(type), sort_text=f"{len(name):02}{place:03}"
        )
        for place, (name, type) in enumerate(parts.items())
    ]
