"""Tokens. What `|`, `<`, `.5` or `local` is depends on what the parser can accept next."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator
from typing import TypeAlias

Token: TypeAlias = tuple[str, int, int]
"""A kind, a start and an end. A keyword or a punctuation mark is its own kind."""

END = "_END"

KEYWORDS = frozenset(
    {"case", "def", "do", "else", "entry", "extern", "false", "for", "functor", "if", "import"}
    | {"in", "include", "let", "loop", "match", "module", "open", "sig", "then", "true", "type"}
    | {"type~", "type^", "while", "with", "_"}
)
_DECLARATION_WORDS = frozenset({"local", "resource"})

_WORD = r"[A-Za-z_][A-Za-z0-9_']*+"
BLANK = r"(?:[ \t\r\n\f\v]++|--[^\n]*+)*+"
"""What may lie between two tokens."""
_MARK = r"(?:[+*/%=!<>&^|]|-(?!-))"
# The longest run of marks, less a trailing `-` or `!` that touches the next operand: `a*-b`.
_SYMBOL = rf"{_MARK}(?:{_MARK}*(?:(?<![-!])|(?=[\s)])))?"
_DECIMAL = r"\d[\d_]*+"
_HEX = r"[0-9a-fA-F][0-9a-fA-F_]*+"


def _compile(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII | re.DOTALL | re.VERBOSE)


_TOKEN = _compile(
    rf"""{BLANK}(?:
        (?P<word> type[~^] | {_WORD})
      | (?P<punctuation> [)\[\]{{}},] | -> | \#\[ | @\[ | \?\?\?)
      | (?P<parenthesis> \()
      | (?P<number> \.?\d)
      | (?P<mark> {_MARK})
      | (?P<RANGE> \.\.[.<>]?)
      | (?P<CTOR> \#{_WORD})
      | (?P<STRING> "[^"\\\n]*+")
      | (?P<TICKED> `{_WORD}(?:\.{_WORD})*`)
      | (?P<other> :> | .)
      | (?P<{END}>))"""
)
_NUMBER = _compile(
    rf"""(?P<FLOAT> (?: 0[xX]{_HEX}(?:\.{_HEX})?[pP][+-]?\d+
                      | (?:{_DECIMAL})?\.{_DECIMAL}(?:[eE][+-]?\d+)?
                      | {_DECIMAL}[eE][+-]?\d+
                      | {_DECIMAL}(?=f16|f32|f64)) (?:f16|f32|f64)?)
       | (?P<INT> (?:0[xX]{_HEX} | 0[bB][01][01_]* | {_DECIMAL}) (?:[iu](?:8|16|32|64))?)"""
)
_DIGITS = _compile(r"\d+")
_EXTENT = _compile(r"[1-9]\d*x\d+")
OPERATOR = _compile(rf"(?:{_WORD}\.)*+{_SYMBOL}")
_OPERATOR_NAME = _compile(rf"\({BLANK}{_SYMBOL}{BLANK}\)")
_NEXT_VARIANT = _compile(rf"\|(?={BLANK}\#[A-Za-z_])")


def scan(text: str, position: int, acceptable: Container[str]) -> Token:
    """The first token at or after a position. A stray character is a token of its own kind."""
    found = _TOKEN.match(text, position)
    assert found and found.lastgroup
    group = found.lastgroup
    start, end = found.span(group)
    if group == "word":
        word = text[start:end]
        if word in KEYWORDS or (word in _DECLARATION_WORDS and word in acceptable):
            return word, start, end
        if "OP" in acceptable and (qualified := OPERATOR.match(text, start)):
            return "OP", start, qualified.end()
        return "NAME", start, end
    if "SYMBOL" in acceptable and (symbol := OPERATOR.match(text, start)):
        return "SYMBOL", start, symbol.end()
    if group == "punctuation" or group == "other":
        return text[start:end], start, end
    if group == "parenthesis":
        is_name = "_OPNAME" in acceptable and _OPERATOR_NAME.match(text, start)
        return "_OPNAME" if is_name else "(", start, end
    if group == "mark":
        return _mark(text, start, acceptable)
    if group == "number":
        return _number(text, start, acceptable)
    return group, start, end


def _mark(text: str, start: int, acceptable: Container[str]) -> Token:
    mark = text[start]
    if "OP" in acceptable or "SECOP" in acceptable:
        run = OPERATOR.match(text, start)
        assert run
        if run[0] not in ("=", "!"):
            if "OP" in acceptable:
                return "OP", start, run.end()
            if mark not in "-|!" or run[0].startswith("!="):
                return "SECOP", start, run.end()
    elif "ASSIGN" in acceptable and mark in "+-*/" and text.startswith("=", start + 1):
        return "ASSIGN", start, start + 2
    elif "_SUMBAR" in acceptable and _NEXT_VARIANT.match(text, start):
        return "_SUMBAR", start, start + 1
    return mark, start, start + 1


def _number(text: str, start: int, acceptable: Container[str]) -> Token:
    if text[start] == "." and "FLOAT" not in acceptable:
        return ".", start, start + 1
    if "DIGITS" in acceptable and (digits := _DIGITS.match(text, start)):
        return "DIGITS", start, digits.end()
    if "EXTENT" in acceptable and (extent := _EXTENT.match(text, start)):
        return "EXTENT", start, extent.end()
    number = _NUMBER.match(text, start)
    assert number and number.lastgroup
    return number.lastgroup, start, number.end()


def tokens(text: str, position: int = 0) -> Iterator[Token]:
    """Tokens without a parser's help, so operators come mark by mark. The last is the end."""
    kind = ""
    while kind != END:
        kind, start, position = scan(text, position, ())
        yield kind, start, position
