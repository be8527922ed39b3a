"""Expressions, and the removal of their sugar."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Literal, TypeAlias

from wyn.diagnostics.source import Span
from wyn.syntax import ast, literals, operators
from wyn.syntax.builder.base import Base, constructor_name, dotted, part
from wyn.syntax.messages import BARE_POINT
from wyn.syntax.operators import Infix, Link

Suffix: TypeAlias = Callable[[ast.Expr, Span], ast.Expr]
"""Applies `.field`, `.(e)` or `[i]` to a subject, given the span of the whole."""

_DEEPEST_IMPLICIT_STATE = 50
_RANGE_KINDS: dict[str, Literal["..<", "...", "..>"]] = {
    "..": "..<",
    "..<": "..<",
    "...": "...",
    "..>": "..>",
}


class Expressions(Base):
    def __init__(self) -> None:
        super().__init__()
        self._range_marks: dict[ast.Expr, list[Span]] = {}
        """Of the ranges outside parentheses, which in a subscript are slices."""
        self._implied_units: set[ast.Expr] = set()
        """The arguments that stand for empty argument lists."""

    # Atoms

    def variable(self, span: Span, name: ast.Name) -> ast.Expr:
        return ast.Variable(name, span)

    def constructor(self, span: Span, token: ast.Name) -> ast.Expr:
        return ast.Constructor(constructor_name(token), (), span)

    def hole(self, span: Span) -> ast.Expr:
        return ast.Hole(span)

    def tuple_(self, span: Span, items: list[ast.Expr] | None) -> ast.Expr:
        if items and len(items) == 1:
            selection = _from_numbered_field(items[0], span)
            return _section(span, 1, selection) if selection else replace(items[0], span=span)
        return ast.Tuple(tuple(items or ()), span)

    def array(self, span: Span, items: list[ast.Expr] | None) -> ast.Expr:
        return ast.Array(tuple(items or ()), span)

    def vector(self, span: Span, items: list[ast.Expr]) -> ast.Expr:
        return ast.Vector(tuple(items), span)

    def record(self, span: Span, fields: list[tuple[ast.Name, ast.Expr]] | None) -> ast.Expr:
        return ast.Record(tuple(fields or ()), span)

    def punned(self, span: Span, name: ast.Name) -> tuple[ast.Name, ast.Expr]:
        return name, ast.Variable(ast.Name(name.text, span), span)

    # Sections

    def operator_section(self, span: Span, symbol: ast.Name) -> ast.Expr:
        if symbol.text == "!":
            return _section(span, 1, ast.Unary("!", _missing(span, 0), span))
        return _section(span, 2, self._binary(dotted(symbol), _missing(span, 0), _missing(span, 1)))

    def left_section(self, span: Span, links: list[Link]) -> ast.Expr:
        last = links[-1][1]
        if last.level in (operators.RANGE, operators.WITH):
            self.report(last.span, code="syntax", message="expected an expression after this")
            return ast.Hole(span)
        return _section(span, 1, self.grouped(span, links, _missing(last.span, 0)))

    def right_section(self, span: Span, symbol: ast.Name, right: ast.Expr) -> ast.Expr:
        return _section(span, 1, self._binary(dotted(symbol), _missing(symbol.span, 0), right))

    def field_section(self, span: Span, field: ast.Name, rest: list[Suffix] | None) -> ast.Expr:
        return self.suffix_section(span, self.projection(span, field), rest)

    def suffix_section(self, span: Span, first: Suffix, rest: list[Suffix] | None) -> ast.Expr:
        body = _missing(span, 0)
        for suffix in (first, *(rest or ())):
            body = suffix(body, span)
        return _section(span, 1, body)

    # Calls and suffixes

    def call(self, span: Span, callee: ast.Expr, arguments: list[ast.Expr] | None) -> ast.Expr:
        if not arguments:
            arguments = [ast.Tuple((), Span(span.source, callee.span.end, span.end))]
            self._implied_units.add(arguments[0])
        if isinstance(callee, ast.Constructor) and not callee.payload:
            return ast.Constructor(callee.name, tuple(arguments), span)
        return ast.Call(callee, tuple(arguments), span)

    def partial(
        self, span: Span, callee: ast.Expr, slots: list[ast.Expr | None] | None
    ) -> ast.Expr:
        given = [slot for slot in slots or () if slot is not None]
        if not slots or len(given) == len(slots):
            return self.call(span, callee, given)
        return ast.Partial(callee, tuple(slots), span)

    def suffixed(self, span: Span, subject: ast.Expr, suffix: Suffix) -> ast.Expr:
        result = suffix(subject, span)
        if isinstance(subject, ast.IntLiteral) and isinstance(result, ast.Project):
            self.report(span, code="syntax", message="this is not a number", help=BARE_POINT)
        return result

    def projection(self, span: Span, field: ast.Name) -> Suffix:
        return lambda subject, whole: ast.Project(subject, field, whole)

    def subscript(self, span: Span, indices: list[ast.Expr | ast.Slice]) -> Suffix:
        return lambda subject, whole: ast.Index(subject, tuple(indices), whole)

    def local_open(self, span: Span, body: ast.Expr) -> Suffix:
        def opened(subject: ast.Expr, whole: Span) -> ast.Expr:
            names, root = [], subject
            while isinstance(root, ast.Project):
                names.append(root.field)
                root = root.subject
            if not isinstance(root, ast.Variable):
                message = "expected the name of a module before `.(`"
                self.report(subject.span, code="syntax", message=message)
                return body
            return ast.LocalOpen(ast.Path((root.name, *reversed(names)), subject.span), body, whole)

        return opened

    def index(self, span: Span, index: ast.Expr) -> ast.Expr | ast.Slice:
        """Any other range is an array of indices."""
        marks = self._range_marks.get(index, [])
        if isinstance(index, ast.Range) and [mark.text for mark in marks] == [".."]:
            return ast.Slice(index.start, index.stop, span)
        return index

    def slice_from(self, span: Span, links: list[Link]) -> ast.Slice:
        *before, (operand, last) = links
        if last.level != operators.RANGE:
            self.report(last.span, code="syntax", message="expected an expression after this")
            return ast.Slice(None, None, span)
        bounds, marks = operators.group(before, operand)
        return self._slice(span, bounds[0], [*marks, last.span], None)

    def slice_to(self, span: Span, mark: ast.Name, stop: ast.Expr | None) -> ast.Slice:
        later = self._range_marks.get(stop, []) if stop else []
        return self._slice(span, None, [mark.span, *later], stop)

    def _slice(
        self, span: Span, start: ast.Expr | None, marks: list[Span], stop: ast.Expr | None
    ) -> ast.Slice:
        if len(marks) > 1 or marks[0].text != "..":
            self.report(
                marks[-1],
                code="malformed-range",
                message="a slice that leaves out an end has one `..` and no stride",
                help="`a[..j]` stops before `j`, and `a[0..2..<n]` takes every second element",
            )
        return ast.Slice(start, stop, span)

    # Operators

    def negation(self, span: Span, operand: ast.Expr) -> ast.Expr:
        if (
            isinstance(operand, ast.IntLiteral | ast.FloatLiteral)
            and operand.span.text[0] not in "(-"
        ):
            return literals.negated(operand, span)
        return ast.Unary("-", operand, span)

    def complement(self, span: Span, operand: ast.Expr) -> ast.Expr:
        return ast.Unary("!", operand, span)

    def first_link(self, span: Span, operand: ast.Expr, infix: Infix) -> list[Link]:
        return [(operand, infix)]

    def next_link(
        self, span: Span, links: list[Link], operand: ast.Expr, infix: Infix
    ) -> list[Link]:
        links.append((operand, infix))
        return links

    def operator(self, span: Span, token: ast.Name) -> Infix:
        path = dotted(token)
        level = operators.level(path.names[-1].text)
        return Infix(level, span, lambda left, right: self._binary(path, left, right))

    def _binary(self, operator: ast.Path, left: ast.Expr, right: ast.Expr) -> ast.Expr:
        span = left.span.to(right.span)
        if operator.names[0].text != "|>":
            return ast.Binary(operator, left, right, span)
        match right:
            case ast.Call(callee, written):
                given = [argument for argument in written if argument not in self._implied_units]
                return ast.Call(callee, (*given, left), span)
            case ast.Constructor(name, written):
                given = [argument for argument in written if argument not in self._implied_units]
                return ast.Constructor(name, (*given, left), span)
            case ast.Partial(callee, slots) if slots.count(None) == 1:
                return ast.Call(callee, tuple([left if x is None else x for x in slots]), span)
        return ast.Call(right, (left,), span)

    def ticked(self, span: Span, token: ast.Name) -> Infix:
        root, *members = dotted(part(token, 1, len(token.text) - 1)).names
        callee: ast.Expr = ast.Variable(root, root.span)
        for member in members:
            callee = ast.Project(callee, member, root.span.to(member.span))
        return Infix(
            operators.TICKED,
            span,
            lambda left, right: ast.Call(callee, (left, right), left.span.to(right.span)),
        )

    def dots(self, span: Span, token: ast.Name) -> Infix:
        return Infix(operators.RANGE, span, None)

    def with_(self, span: Span, place: ast.Place, assignment: ast.Name | None = None) -> Infix:
        operator = part(assignment, 0, 1) if assignment else None
        return Infix(
            operators.WITH,
            span,
            lambda old, new: ast.Update(old, place, operator, new, old.span.to(new.span)),
        )

    def index_place(self, span: Span, indices: list[ast.Expr | ast.Slice]) -> ast.Place:
        return ast.IndexPlace(tuple(indices), span)

    def swizzle_place(self, span: Span, letters: ast.Name) -> ast.Place:
        return ast.SwizzlePlace(letters, span)

    def field_place(self, span: Span, fields: list[ast.Name]) -> ast.Place:
        return ast.FieldPlace(tuple(fields), span)

    def grouped(self, span: Span, links: list[Link], last: ast.Expr) -> ast.Expr:
        bounds, marks = operators.group(links, last)
        if not marks:
            return bounds[0]
        *strides, final = (mark.text for mark in marks)
        if strides and (strides != [".."] or final == ".."):
            self.report(
                marks[-1],
                code="malformed-range",
                message="these range operators do not form a range",
                help="a range with a stride is `first..second..<stop`, or ends in `...` or `..>`",
            )
            return ast.Hole(span)
        second = bounds[1] if strides else None
        range = ast.Range(bounds[0], second, bounds[-1], _RANGE_KINDS[final], span)
        self._range_marks[range] = marks
        return range

    def ascription(self, span: Span, value: ast.Expr, type: ast.Type) -> ast.Expr:
        return ast.Ascription(value, type, False, span)

    def coercion(self, span: Span, value: ast.Expr, type: ast.Type) -> ast.Expr:
        return ast.Ascription(value, type, True, span)

    # Open-ended forms

    def attributed(self, span: Span, attribute: ast.Word, value: ast.Expr) -> ast.Expr:
        self.ignore(attribute)
        return value

    def lambda_(self, span: Span, parameters: list[ast.Pattern] | None, body: ast.Expr) -> ast.Expr:
        bars = Span(span.source, span.start, span.start + 2)
        return ast.Lambda(tuple(parameters or [ast.TuplePattern((), bars)]), body, span)

    def let(
        self, span: Span, bindings: list[ast.LetValue | ast.LetFunction], body: ast.Expr
    ) -> ast.Expr:
        return ast.Let(tuple(bindings), body, span)

    def let_value(
        self, span: Span, sizes: list[ast.Name] | None, pattern: ast.Pattern, value: ast.Expr
    ) -> ast.LetValue:
        return ast.LetValue(tuple(sizes or ()), pattern, value, span)

    def let_function(
        self,
        span: Span,
        name: ast.Name,
        generics: list[ast.Generic] | None,
        parameters: tuple[ast.Pattern, ...],
        result: ast.Type | None,
        body: ast.Expr,
    ) -> ast.LetFunction:
        return ast.LetFunction(name, tuple(generics or ()), parameters, result, body, span)

    def if_(
        self, span: Span, branches: list[tuple[ast.Expr, ast.Expr]], otherwise: ast.Expr
    ) -> ast.Expr:
        return ast.If(tuple(branches), otherwise, span)

    def match(self, span: Span, subject: ast.Expr, cases: list[ast.Case]) -> ast.Expr:
        return ast.Match(subject, tuple(cases), span)

    def case(
        self, span: Span, pattern: ast.Pattern, guard: ast.Expr | None, body: ast.Expr
    ) -> ast.Case:
        return ast.Case(pattern, guard, body, span)

    def loop(
        self,
        span: Span,
        pattern: ast.Pattern,
        initial: ast.Expr | None,
        header: ast.While | ast.ForBelow | ast.ForIn,
        body: ast.Expr,
    ) -> ast.Expr:
        return ast.Loop(pattern, initial or self._current_value(pattern), header, body, span)

    def while_(self, span: Span, condition: ast.Expr) -> ast.While:
        return ast.While(condition)

    def for_in(self, span: Span, pattern: ast.Pattern, array: ast.Expr) -> ast.ForIn:
        return ast.ForIn(pattern, array)

    def for_below(self, span: Span, counter: ast.Name, bound: ast.Expr) -> ast.ForBelow:
        return ast.ForBelow(counter, bound)

    def repeat(self, span: Span, bound: ast.Expr) -> ast.ForBelow:
        return ast.ForBelow(ast.Name("$", Span(span.source, span.start, span.start)), bound)

    def _current_value(self, pattern: ast.Pattern, depth: int = 0) -> ast.Expr:
        """The expression that spells a pattern, with which a loop starts by default."""

        def values(patterns: Iterable[ast.Pattern]) -> tuple[ast.Expr, ...]:
            return tuple([self._current_value(inner, depth + 1) for inner in patterns])

        match pattern if depth < _DEEPEST_IMPLICIT_STATE else None:
            case ast.NamePattern(name, span):
                return ast.Variable(ast.Name(name.text, span), span)
            case ast.TypedPattern(inner):
                return values([inner])[0]
            case ast.TuplePattern(items, span):
                return ast.Tuple(values(items), span)
            case ast.VectorPattern(items, span):
                return ast.Vector(values(items), span)
            case ast.RecordPattern(fields, span):
                names, given = [name for name, _ in fields], values(field for _, field in fields)
                return ast.Record(tuple(zip(names, given, strict=True)), span)
            case ast.ConstructorPattern(name, payload, span):
                return ast.Constructor(name, values(payload), span)
        self.report(
            pattern.span,
            code="loop-without-start",
            message="this part of the loop's state has no value to start from",
            help="give the initial state: `loop pattern = initial ...`",
        )
        return ast.Hole(pattern.span)


def _missing(span: Span, number: int) -> ast.Expr:
    """An operand that a section leaves out."""
    return ast.Variable(ast.Name(f"${number}", span), span)


def _from_numbered_field(expr: ast.Expr, whole: Span) -> ast.Expr | None:
    """The body of a section such as `(.1.x)`, whose first field was read as a float."""
    suffixes = []
    while isinstance(expr, ast.Project | ast.Index):
        suffixes.append(expr)
        expr = expr.subject
    text = expr.span.text if suffixes and isinstance(expr, ast.FloatLiteral) else ""
    if not (text[:1] == "." and text[1:].isdigit()):
        return None
    field = part(ast.Name(text, expr.span), 1, len(text))
    expr = ast.Project(_missing(whole, 0), field, expr.span)
    for suffix in reversed(suffixes):
        expr = replace(suffix, subject=expr)
    return expr


def _section(span: Span, arity: int, body: ast.Expr) -> ast.Expr:
    parameters = (ast.NamePattern(ast.Name(f"${number}", span), span) for number in range(arity))
    return ast.Lambda(tuple(parameters), body, span)
