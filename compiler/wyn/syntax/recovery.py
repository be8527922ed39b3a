"""Where a broken declaration ends, and what it was meant to declare.

Layout means nothing to the grammar, but once the grammar has failed it is the best evidence.
"""

from __future__ import annotations

import re
from typing import Literal

from wyn.diagnostics.source import Span
from wyn.syntax import ast
from wyn.syntax.lexer import END, Token, scan, tokens

_KINDS: dict[str, Literal["value", "entry", "type", "module", "resource", "open", "unknown"]] = {
    "def": "value",
    "let": "value",
    "extern": "value",
    "entry": "entry",
    "type": "type",
    "type~": "type",
    "type^": "type",
    "module": "module",
    "functor": "module",
    "resource": "resource",
    "open": "open",
    "import": "open",
    "sig": "unknown",
}
_FOREIGN_COMMENT = re.compile(r"//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)


def _keyword(text: str, start: int) -> Token | None:
    """The keyword of the declaration that starts here, after its attributes and `local`."""
    depth = 0
    for kind, begin, end in tokens(text, start):
        word = text[begin:end]
        if word in _KINDS and not (depth and kind == "NAME"):
            return word, begin, end
        if kind == "#[" or (depth and kind == "["):
            depth += 1
        elif depth and kind == "]":
            depth -= 1
        elif not depth and word != "local":
            break
    return None


def placeholder(span: Span) -> ast.Broken:
    text = span.source.text
    keyword = _keyword(text, span.start)
    if keyword is None or keyword[0] == "sig":
        return ast.Broken("unknown", None, span)
    kind, start, end = scan(text, keyword[2], ("_OPNAME",))
    if kind == "_OPNAME":
        kind, start, end = scan(text, end, ("SYMBOL",))
    is_module_type = keyword[0] == "module" and kind == "type"
    if is_module_type:
        kind, start, end = scan(text, end, ())
    name = None
    if kind in ("NAME", "SYMBOL") and _KINDS[keyword[0]] != "open":
        name = ast.Name(text[start:end], Span(span.source, start, end))
    return ast.Broken("module type" if is_module_type else _KINDS[keyword[0]], name, span)


def _indentation(text: str, offset: int) -> int | None:
    """The column of a token that is the first on its line."""
    start = offset
    while start and text[start - 1] in " \t":
        start -= 1
    return offset - start if start == 0 or text[start - 1] == "\n" else None


def resume_at(text: str, start: int, error: int, *, nested: bool) -> int:
    """Where parsing goes on after an error in the declaration at `start`.

    That is the next declaration, the brace that closes the module if `nested`, or the end.
    """
    keyword = _keyword(text, start)
    holds_declarations = keyword is not None and _KINDS[keyword[0]] in ("module", "open")
    margin = _indentation(text, start) or 0
    position = keyword[2] if keyword else start
    braces = 0
    while True:
        kind, begin, position = scan(text, position, ())
        if kind == END:
            return begin
        if kind == "/" and (comment := _FOREIGN_COMMENT.match(text, begin)):
            if begin >= error or begin < error < comment.end():
                position = comment.end()
        elif kind == "{":
            braces += 1
        elif kind == "}":
            if nested and not braces and begin >= error:
                return begin
            braces = max(0, braces - 1)
        elif not (braces and holds_declarations) and _starts_declaration(
            text, begin, error, margin
        ):
            return begin


def _starts_declaration(text: str, start: int, error: int, margin: int) -> bool:
    """Its attributes may lie before the error, having been taken for an expression's."""
    keyword = _keyword(text, start)
    if keyword is None or keyword[1] < error:
        return False
    column = _indentation(text, start)
    if keyword[0] in ("let", "resource"):
        is_named = scan(text, keyword[2], ())[0] == "NAME"
        return is_named and column is not None and column <= margin
    return column is not None or keyword[0] in ("def", "entry")
