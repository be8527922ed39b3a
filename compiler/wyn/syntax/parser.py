"""The parser: runs the LALR tables, builds the tree as it goes, and recovers from errors.

Its stack is explicit, so no input can exhaust Python's.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias

from wyn.diagnostics.diagnostic import Diagnostic, Label
from wyn.diagnostics.source import Source, Span
from wyn.errors import CompileError
from wyn.syntax import ast, messages, recovery
from wyn.syntax.builder import Builder
from wyn.syntax.lexer import END, Token, scan
from wyn.syntax.tables import tables

DEEPEST = 5000
"""The limit on nesting, in unfinished symbols: a bracket is one, and an `if ... then` three."""
MOST_ERRORS = 100

Reuse: TypeAlias = Callable[[list[ast.Declaration], bool], int]
"""Is shown a body after each new declaration, and whether that is free of errors. It may replace
that one and add those that follow, and says where to go on from."""


def parse(
    source: Source, start: int = 0, end: int | None = None, reuse: Reuse | None = None
) -> ast.File:
    """Parses `source.text[start:end]`, and never fails: a syntax error breaks one declaration."""
    parser = _Parser(source, "file", start, end)
    parser.reuse = reuse
    while (token := parser.run()) is not None:
        parser.report(token)
        parser.recover(token)
    return ast.File(source, tuple(parser.values[-1] or ()), parser.diagnostics())


def parse_expression(source: Source) -> ast.Expr:
    """Raises `CompileError` unless the whole source is one expression."""
    parser = _Parser(source, "expression")
    if (token := parser.run()) is not None:
        parser.report(token)
    if errors := [each for each in parser.diagnostics() if each.severity == "error"]:
        raise CompileError(errors)
    expression: ast.Expr = parser.values[-1]
    return expression


def continuations(source: Source) -> set[str]:
    """The kinds of token that may come next in a file that starts so; none after an error."""
    stray = Source(source.path, source.text + "\n\0")
    parser = _Parser(stray, "file")
    token = parser.run()
    return parser.expected() if token and token[1] > len(source.text) else set()


@cache
def _reductions() -> list[tuple[str, int, Callable[..., Any] | None, list[int]]]:
    return [
        (origin, size, getattr(Builder, method) if method else None, children)
        for origin, size, method, children in tables().rules
    ]


class _Parser:
    def __init__(self, source: Source, goal: str, start: int = 0, end: int | None = None) -> None:
        self.source = source
        self.text = source.text[:end]
        self.goal = goal
        self.builder = Builder()
        # Three stacks of one height. The bottom value stays None, and serves as an absent child.
        self.states = [tables().starts[goal]]
        self.values: list[Any] = [None]
        self.starts = [start]
        self.position = start
        """The end of the last token that was shifted."""
        self.reuse: Reuse | None = None

    def diagnostics(self) -> tuple[Diagnostic, ...]:
        found = self.builder.diagnostics
        return tuple(sorted(found, key=lambda d: d.primary.span.start if d.primary else 0))

    def run(self) -> Token | None:
        """Parses until the goal is on top of the stack, or returns the token that stops it."""
        _, actions, gotos, defaults, _, _ = tables()
        reductions, builder, source, text = _reductions(), self.builder, self.source, self.text
        states, values, starts, position = self.states, self.values, self.starts, self.position
        kind, start, end = "", 0, 0
        while True:
            action = defaults[states[-1]]
            if action is None:
                acceptable = actions[states[-1]]
                if not kind:
                    kind, start, end = scan(text, position, acceptable)
                action = acceptable.get(kind)
                if action is None or len(states) > DEEPEST:
                    self.position = position
                    return kind, start, end
            if action >= 0:
                states.append(action)
                starts.append(start)
                has_text = kind.isupper()
                values.append(
                    ast.Name(text[start:end], Span(source, start, end)) if has_text else kind
                )
                kind, position = "", end
                continue
            origin, size, method, children = reductions[~action]
            if method is None:
                values[-size] = values[children[0]]
            else:
                span = Span(source, starts[-size], position)
                values[-size] = method(builder, span, *[values[child] for child in children])
            if size > 1:
                del states[1 - size :], values[1 - size :], starts[1 - size :]
            if origin == self.goal:
                return None
            states[-1] = gotos[states[-2]][origin]
            if self.reuse and origin == "many{decl}":
                kind, position = "", self.reuse(values[-1], self._is_sound(values[-1][-1]))

    def _is_sound(self, newest: ast.Declaration) -> bool:
        errors = [each.primary.span.start for each in self.builder.diagnostics if each.primary]
        return not isinstance(newest, ast.Broken) and max(errors, default=-1) < newest.span.start

    def report(self, token: Token) -> None:
        span = Span(self.source, token[1], token[2])
        if len(self.states) > DEEPEST:
            message = f"this is nested deeper than the limit of {DEEPEST} open constructs"
            diagnostic = Diagnostic(code="source-limit", message=message, primary=Label(span))
        else:
            previous = Span(self.source, self.starts[-1], self.position)
            diagnostic = messages.unexpected(
                span, self.expected(), tables().first, previous, self._opener()
            )
        self.builder.diagnostics.append(diagnostic)

    def expected(self) -> set[str]:
        return {kind for kind in tables().actions[self.states[-1]] if self._would_shift(kind)}

    def _would_shift(self, kind: str) -> bool:
        """LALR merges states, so a row also lists tokens that fail after some reductions."""
        _, actions, gotos, defaults, rules, _ = tables()
        states = self.states.copy()
        while (action := defaults[states[-1]] or actions[states[-1]].get(kind)) is not None:
            if action >= 0:
                return True
            del states[-rules[~action].size :]
            states.append(gotos[states[-1]][rules[~action].origin])
        return False

    def _opener(self) -> Span | None:
        for value, start in zip(reversed(self.values), reversed(self.starts), strict=True):
            if isinstance(value, str) and value in messages.CLOSERS:
                return Span(self.source, start, start + len(value))
        return None

    def recover(self, token: Token) -> None:
        """Replaces the innermost unfinished declaration by a placeholder, and skips its text."""
        kind, error, _ = token
        text, gotos = self.text, tables().gotos
        gives_up = sum(d.severity == "error" for d in self.builder.diagnostics) >= MOST_ERRORS
        frames = [depth for depth, state in enumerate(self.states) if "decl" in gotos[state]]
        outermost = 1 if frames[:2] == [0, 1] else 0
        frame = outermost if kind == END or gives_up or len(self.states) > DEEPEST else frames[-1]
        start = self.starts[frame + 1] if frame + 1 < len(self.starts) else error
        self.position = recovery.resume_at(text, start, error, nested=frame > outermost)
        if gives_up:
            self.position = len(text)
        del self.states[frame + 1 :], self.values[frame + 1 :], self.starts[frame + 1 :]
        self.states.append(gotos[self.states[-1]]["decl"])
        self.values.append(self.builder.broken(Span(self.source, start, self.position)))
        self.starts.append(start)
