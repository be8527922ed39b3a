"""Syntax errors in words, with hints for what is usually pasted from elsewhere."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Mapping, Sequence

from wyn.diagnostics.diagnostic import Diagnostic, Label
from wyn.diagnostics.source import Span
from wyn.syntax.lexer import END, KEYWORDS, OPERATOR, tokens

CLOSERS = {"(": ")", "[": "]", "@[": "]", "#[": "]", "{": "}"}
BARE_POINT = "a float needs a digit after its point, as in `1.0`"

_PHRASES = {
    "exp": "an expression",
    "decl": "a declaration",
    "type": "a type",
    "ftype": "a type",
    "patom": "a pattern",
    "mexp": "a module",
    "aval": "a value",
    "spec": "a member of the module type",
}
_WORDS = {
    "NAME": "a name",
    "CTOR": "a constructor",
    "INT": "a number",
    "FLOAT": "a number",
    "STRING": "a string",
    "ASSIGN": "an assignment such as `+=`",
    "RANGE": "`..`",
    END: "the end of the input",
}
_AFTER_AN_OPERAND = {"OP", "TICKED", "RANGE", "with", "(", "[", ".", ":", ":>"}
_LOOKALIKES = {
    "\N{MINUS SIGN}\N{EN DASH}\N{HYPHEN}\N{NON-BREAKING HYPHEN}": "-",
    "\N{EM DASH}": "--",
    "\N{LEFT DOUBLE QUOTATION MARK}\N{RIGHT DOUBLE QUOTATION MARK}": '"',
    "\N{LEFT SINGLE QUOTATION MARK}\N{RIGHT SINGLE QUOTATION MARK}\N{PRIME}": "'",
    "\N{MULTIPLICATION SIGN}\N{MIDDLE DOT}\N{DOT OPERATOR}\N{ASTERISK OPERATOR}": "*",
    "\N{DIVISION SIGN}": "/",
    "\N{LESS-THAN OR EQUAL TO}": "<=",
    "\N{GREATER-THAN OR EQUAL TO}": ">=",
    "\N{NOT EQUAL TO}": "!=",
    "\N{RIGHTWARDS ARROW}": "->",
    "\N{GREEK SMALL LETTER PI}": "f32.pi",
}

_LOOP = "a loop names its state first: `loop total = 0 for i < n do total + i`"
_CONTEXT = 200
# Each pattern is sought in the lines of the last two tokens, with a NUL before the offender.
_HINTS = (
    (r"\0(//|/\*)|/\*.*\0|(^|\s)//.*\w\s*\0\w|^\s*//", "comments start with `--`"),
    (r"\0;", "Wyn has no semicolons: write `let x = ... in ...` for a sequence"),
    (r"(?<![\w.])\d+\.\s*\0", BARE_POINT),
    (r"\d\0[fFuU]\b", "a suffix is a whole type, as in `1.0f32` or `1u32`"),
    (r"\0\\", "a lambda is written `|x| body`"),
    (r"\0\|\|", "a lambda has at least one parameter: `|_| body`"),
    (r"^\s*\0#(define|version|include|if)", "there is no preprocessor: use `def` and `import`"),
    (r"\breturn\s+\0", "there is no `return`: a function's body is its result"),
    (r"\0\?(?!\?)", "a conditional is written `if c then a else b`"),
    (r"\0~", "bitwise not is `!`"),
    (r"\0val\b", "a module type lists its values with `sig`"),
    (
        r"^\s*(\0(fn|void|float|int|[iu]?vec\d|mat\d)\s+|(void|float|int|[iu]?vec\d|mat\d)\s+\0)\w+\s*\(",
        "a function is written `def name(x: f32) f32 = body`",
    ),
    (r"\b(float|int|[iu]?vec\d|mat\d)\s+\0\w+\s*[,)]", "a parameter is written `name: type`"),
    (r"\b(def|entry|let)\b[^=]*\)\s*\0(:|->)", "the result type comes directly after the `)`"),
    (r"\b(def|type)\s+\w+\s+\0['\[]", "generics go in angle brackets, as in `f<A, [n]>`"),
    (r"^\s*let\s+\w+\s*\0\(", "outside an expression, a function is declared with `def`"),
    (r"^\s*\0const\s+\w", "a constant is written `def name: f32 = value`"),
    (r"^\s*\0uniform\s+\w", "a uniform is an entry's parameter: `#[uniform(binding=0)] x: f32`"),
    (r"\bentry\b.*\)\s*\0=", "an entry states the type of its result, or `()`"),
    (r"\bdef\s+\w+\s+\0\w", "parameters go in parentheses, and a constant's type after a colon"),
    (r"\]\s*\0=", "an array is updated by `a with [i] = x`, which gives a new array"),
    (r"\0and\b|\0or\b|\bnot\s+\0", "the logical operators are `&&`, `||` and `!`"),
    (r"\0as\b", "a conversion is a call, as in `i32(x)`"),
    (r"\0[-+*/]=", "a variable gets a new value from another `let`, as in `let x = x + 1`"),
    (r"\blet\s+\w+\0[.\[]", "write `let v = v with .x = 1.0`, or `let a = a with [i] = x`"),
    (r"(=|\bin|\bthen|\belse|^)\s*\0(for|while)\b", _LOOP),
    (r"[{,]\s*\w+\s*\0:(?!>)[^={]*(\}|$)", "a record is written `{ x = 1, y = 2 }`"),
    (r"\bwith\s+\0case\b", "`match x` is followed directly by its cases, without `with`"),
    (r"\w\[[^\]:]*(:\s*\0|\0:)[^\[]*\]", "a slice is `xs[i..j]`, or with a step `xs[0..2..<n]`"),
    (r"\w +\(\0[+*/%<>=&^]", "arguments go in parentheses, a section too: `map((+ 1), xs)`"),
    (r"\0\"", "a string has no escapes, ends on its line, and is never an expression"),
)


def unexpected(
    token: Span,
    expected: set[str],
    first: Mapping[str, Sequence[str]],
    previous: Span,
    opener: Span | None,
) -> Diagnostic:
    """`previous` is the symbol before the token, and `opener` the innermost open bracket."""
    text = token.text
    if text and not (text[0].isascii() and text[0].isprintable()):
        return _stray_character(token)
    if not text[:1].isalnum() and (run := OPERATOR.match(token.source.text, token.start)):
        token = Span(token.source, token.start, run.end())
    secondary: tuple[Label, ...] = ()
    if opener and CLOSERS[opener.text] in expected and _is_unclosed(opener):
        secondary = (Label(opener, "this is never closed"),)
    elif text and previous.end and "\n" in token.source.text[previous.end : token.start]:
        secondary = (Label(_last_character(previous), "expected after this"),)
    found = f"`{token.text[:40]}`" if text else _WORDS[END]
    return Diagnostic(
        code="syntax",
        message=f"expected {_in_words(expected, first)}, found {found}",
        primary=Label(token if text else _last_character(previous)),
        secondary=secondary,
        help=_hint(token, previous, expected),
    )


def _last_character(span: Span) -> Span:
    return Span(span.source, max(span.start, span.end - 1), span.end)


def _is_unclosed(opener: Span) -> bool:
    depth = 0
    for kind, _, _ in tokens(opener.source.text, opener.start):
        depth += (CLOSERS.get(kind) == CLOSERS[opener.text]) - (kind == CLOSERS[opener.text])
        if depth == 0 or (kind in ("def", "entry") and opener.text != "{"):
            break
    return depth > 0


def _in_words(expected: set[str], first: Mapping[str, Sequence[str]]) -> str:
    rest = expected - {"_SUMBAR", "SECOP"}
    phrases = []
    for symbol, phrase in _PHRASES.items():
        if rest.issuperset(first[symbol]):
            phrases.append(phrase)
            rest -= {*first[symbol], "#["}
    if "a declaration" in phrases:
        rest.discard(END)
    if "OP" in rest:
        phrases.insert(0, "an operator")
        rest -= _AFTER_AN_OPERAND
    if "DIGITS" in rest:
        phrases.append("a field")
        rest -= {"DIGITS", "NAME", "_OPNAME", "("}
    if "NAME" in rest:
        rest.discard("_OPNAME")
    if len(rest) > 2:
        rest -= {".", "<"}  # Nearly any name can go on with one of these.
    *others, last = phrases + sorted({_WORDS.get(kind, f"`{kind}`") for kind in rest})
    return f"{', '.join(others)} or {last}" if others else last


def _hint(token: Span, previous: Span, expected: set[str]) -> str | None:
    text = token.source.text
    start = max(text.rfind("\n", 0, previous.end) + 1, token.start - _CONTEXT)
    before, after = text[start : token.start], text[token.start : token.start + _CONTEXT]
    marked = re.sub("--.*", "", before) + "\0" + after.partition("\n")[0]
    for pattern, hint in _HINTS:
        if re.search(pattern, marked, re.MULTILINE):
            return hint
    if token.text == "=" and "OP" in expected:
        return "equality is `==`, and a variable gets a new value from another `let`"
    if token.text == "_" and "if" in expected:
        return "`_` stands only for a whole argument of a call, as in `f(_, x)`"
    is_first = re.search(r"^\s*\0", marked, re.MULTILINE)
    if token.text in KEYWORDS and "NAME" in expected and "if" not in expected and not is_first:
        return f"`{token.text}` is a keyword, so it cannot be a name"
    if "else" in expected:
        return "an `if` always has an `else`"
    if "OP" in expected and re.search(r"\w +\0[\w#]", marked) and token.text not in KEYWORDS:
        return "arguments go in parentheses: `f(x, y)`"
    if {"in", "let"} <= expected:
        return "a `let` inside an expression ends with `in` and a result"
    return None


def stray(character: str) -> tuple[str, str | None]:
    """Its name, and what to do about it if it was likely pasted in place of something."""
    name = f"U+{ord(character):04X} {unicodedata.name(character, '')}".rstrip()
    plain = next(
        (ascii for lookalikes, ascii in _LOOKALIKES.items() if character in lookalikes),
        unicodedata.normalize("NFKC", character),
    )
    if character in "\0\N{REPLACEMENT CHARACTER}":
        return name, "the file is not in UTF-8: save it as that"
    if character.isspace():
        return name, "replace it with a plain space"
    if unicodedata.category(character) in ("Cc", "Cf"):
        return name, "it is invisible: delete it"
    return name, f"write `{plain}`" if plain.isascii() and not plain.isalnum() else None


def _stray_character(token: Span) -> Diagnostic:
    name, help = stray(token.text[0])
    return Diagnostic(
        code="stray-character",
        message=f"the character {name} cannot appear in code",
        primary=Label(token),
        help=help or "outside comments, a program is ASCII",
    )
