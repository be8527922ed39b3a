"""What all parts of the builder share: errors, lists, names and literals."""

from __future__ import annotations

from typing import TypeVar

from wyn.diagnostics.diagnostic import Diagnostic, Label
from wyn.diagnostics.source import Span
from wyn.syntax import ast, literals

_A = TypeVar("_A")
_B = TypeVar("_B")


def part(name: ast.Name, start: int, end: int) -> ast.Name:
    """Some of the characters of a token."""
    span = name.span
    return ast.Name(name.text[start:end], Span(span.source, span.start + start, span.start + end))


def dotted(name: ast.Name) -> ast.Path:
    """The path that one token spells, such as `geo.<+>`."""
    if "." not in name.text:
        return ast.Path((name,), name.span)
    names, start = [], 0
    for text in name.text.split("."):
        names.append(part(name, start, start + len(text)))
        start += len(text) + 1
    return ast.Path(tuple(names), name.span)


def constructor_name(token: ast.Name) -> ast.Name:
    return ast.Name(token.text[1:], token.span)


class Base:
    def __init__(self) -> None:
        self.diagnostics: list[Diagnostic] = []
        self.faults: list[int] = []
        """The offsets of the errors that have not yet broken a declaration."""

    def report(self, span: Span, *, code: str, message: str, help: str | None = None) -> None:
        self.diagnostics.append(Diagnostic(code, message, Label(span), help=help))
        self.faults.append(span.start)

    def ignore(self, attribute: ast.Word) -> None:
        self.diagnostics.append(
            Diagnostic(
                "ignored-attribute",
                f"`#[{attribute.name.text}]` has no meaning here, and is ignored",
                Label(attribute.span),
                help="only entries, their parameters and results, and externs take attributes",
                severity="warning",
            )
        )

    def first(self, span: Span, item: _A) -> list[_A]:
        return [item]

    def append(self, span: Span, items: list[_A], item: _A) -> list[_A]:
        items.append(item)
        return items

    def pair(self, span: Span, left: _A, right: _B) -> tuple[_A, _B]:
        return left, right

    def absent(self, span: Span) -> None:
        return None

    def keyword(self, span: Span) -> ast.Name:
        return ast.Name(span.text, span)

    def operator_name(self, span: Span, symbol: ast.Name) -> ast.Name:
        return symbol

    def path(self, span: Span, names: list[ast.Name]) -> ast.Path:
        return ast.Path(tuple(names), span)

    def integer(self, span: Span, token: ast.Name) -> ast.IntLiteral:
        return literals.integer(span) if self.is_short(span) else ast.IntLiteral(0, None, span)

    def float_(self, span: Span, token: ast.Name) -> ast.FloatLiteral:
        return (
            literals.floating(span) if self.is_short(span) else ast.FloatLiteral(0, 0, None, span)
        )

    def boolean(self, span: Span) -> ast.BoolLiteral:
        return ast.BoolLiteral(span.text == "true", span)

    def is_short(self, literal: Span) -> bool:
        if literal.end - literal.start <= literals.LONGEST:
            return True
        message = f"this number is longer than the limit of {literals.LONGEST} characters"
        self.report(literal, code="source-limit", message=message)
        return False
