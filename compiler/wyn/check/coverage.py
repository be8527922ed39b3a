"""Whether patterns miss a value, and whether a `case` can be reached.

Both ask if a row of patterns matches something that no row of a matrix does, after Maranget,
"Warnings for pattern matching" (2007). The search keeps its own stack, and has a budget, since
the question is NP-hard.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import TypeAlias

from wyn.diagnostics.diagnostic import Diagnostic, Label
from wyn.diagnostics.source import Span
from wyn.prims.scalars import BOOL, Number, Scalar
from wyn.resolve import tree, types
from wyn.support.records import dataclass

BUDGET = 1_000_000
"""Rows examined for one `match`, beyond those that comparing each case with each other takes."""


@dataclass(frozen=True, slots=True)
class _Constructor:
    opener: str | Number
    """How it starts when printed, or the value of a literal."""
    labels: tuple[str, ...] = ()
    """What is printed before each of its parts."""
    closer: str = ""


@dataclass(frozen=True, slots=True)
class _Built:
    constructor: _Constructor
    parts: tuple[_Shape, ...]
    family: tuple[_Constructor, ...] | None
    """All the constructors of its type. None for numbers, which only a catch-all covers."""


_Shape: TypeAlias = "_Built | list[_Shape] | None"
"""A pattern without its names and types. A list is a choice, and None matches anything."""
_Row: TypeAlias = tuple[_Shape, ...]
_Trail: TypeAlias = "tuple[_Constructor | None, _Trail] | None"
"""The constructors chosen so far, latest first. Reversed, they spell a value in prefix order."""

_BOOLEANS = (_Constructor("true"), _Constructor("false"))


class _OverBudget(Exception):
    pass


def check_coverage(definition: tree.Definition) -> list[Diagnostic]:
    diagnostics: list[Diagnostic] = []
    binders = list(definition.params)
    for expr in tree.walk(definition.body) if definition.body else ():
        if isinstance(expr, tree.Let):
            binders += [pattern for pattern, _ in expr.bindings]
        elif isinstance(expr, tree.Lambda):
            binders += expr.params
        elif isinstance(expr, tree.Loop):
            binders += filter(None, (expr.state, expr.item))
        elif isinstance(expr, tree.Match):
            diagnostics += _within_budget(_check_match(expr), expr.subject.span)
    for pattern in binders:
        if not isinstance(pattern, tree.Bind):
            diagnostics += _within_budget(_check_binder(pattern), pattern.span)
    return diagnostics


def _within_budget(findings: Iterator[Diagnostic], span: Span) -> list[Diagnostic]:
    try:
        return list(findings)
    except _OverBudget:
        return [
            Diagnostic(
                code="pattern-limit",
                message=f"checking these patterns takes more than the limit of {BUDGET:,} steps",
                primary=Label(span),
                help="split them into nested matches",
            )
        ]


def _check_binder(pattern: tree.Pattern) -> Iterator[Diagnostic]:
    if missing := _Search(BUDGET).escaping([(_shape(pattern),)], None):
        yield Diagnostic(
            code="refutable-pattern",
            message="this pattern can fail to match",
            primary=Label(pattern.span, f"`{missing}` is not covered"),
            help="use `match`, with a `case` for the other values",
        )


def _check_match(match: tree.Match) -> Iterator[Diagnostic]:
    search = _Search(BUDGET + 8 * len(match.cases) ** 2)
    rows: list[_Row] = []
    catch_all: tuple[Label, ...] = ()
    for case in match.cases:
        shape = _shape(case.pattern)
        if not search.escaping(rows, shape):
            yield Diagnostic(
                code="unreachable-case",
                message="this `case` can never be reached",
                primary=Label(case.pattern.span, "earlier cases cover all that this matches"),
                secondary=catch_all,
            )
        elif case.guard is None:
            rows.append((shape,))
            if shape is None:
                catch_all = (Label(case.pattern.span, "this matches every value"),)
    if missing := search.escaping(rows, None):
        is_guarded = any(case.guard for case in match.cases)
        caveat = "; a case with a guard does not count" if is_guarded else ""
        yield Diagnostic(
            code="missing-case",
            message="this `match` does not cover every value",
            primary=Label(match.subject.span, f"`{missing}` is not covered"),
            help=f"add `case {missing} -> ...`{caveat}",
        )


def _shape(pattern: tree.Pattern) -> _Shape:
    type = types.head(pattern.type)
    match pattern:
        case tree.Annotated():
            return _shape(pattern.pattern)
        case tree.Alternatives():
            return [_shape(option) for option in pattern.options]
        case tree.LiteralPattern(_, literal):
            if type is BOOL:
                return _Built(_BOOLEANS[not literal.value], (), _BOOLEANS)
            value = literal.at(type) if isinstance(type, Scalar) else literal.value
            return _Built(_Constructor(value), (), None)
        case tree.VariantPattern(_, name, payload):
            assert isinstance(type, types.Sum)
            parts = tuple([_shape(part) for part in payload])
            return _Built(_variant(name, len(payload)), parts, _variants(type))
        case tree.VectorPattern(_, items):
            return _product(_Constructor("@[", ("",) * len(items), "]"), items)
        case tree.RecordPattern(_, fields) if types.is_tuple(fields):
            items = tuple(fields[str(index)] for index in range(len(fields)))
            return _product(_Constructor("(", ("",) * len(items), ")"), items)
        case tree.RecordPattern(_, fields):
            names = sorted(fields)
            constructor = _Constructor("{", tuple(f"{name} = " for name in names), "}")
            return _product(constructor, [fields[name] for name in names])
    return None


def _variant(name: str, arity: int) -> _Constructor:
    return _Constructor(f"#{name}(", ("",) * arity, ")") if arity else _Constructor(f"#{name}")


@lru_cache(maxsize=16)
def _variants(type: types.Sum) -> tuple[_Constructor, ...]:
    return tuple([_variant(name, len(payload)) for name, payload in type.variants.items()])


def _product(constructor: _Constructor, parts: Sequence[tree.Pattern]) -> _Shape:
    shapes = tuple([_shape(part) for part in parts])
    return _Built(constructor, shapes, (constructor,)) if any(shapes) else None


class _Search:
    def __init__(self, budget: int) -> None:
        self._budget = budget

    def escaping(self, matrix: list[_Row], shape: _Shape) -> str | None:
        """A value that the shape matches and no row does, written as a pattern."""
        pending: list[tuple[list[_Row], _Row, _Trail]] = [(matrix, (shape,), None)]
        while pending:
            rows, wanted, trail = pending.pop()
            self._budget -= 1 + len(rows)
            if self._budget < 0:
                raise _OverBudget
            if not all(map(any, rows)):  # Some row matches whatever is left.
                continue
            if not wanted:
                return _spell(trail)
            first, rest = wanted[0], wanted[1:]
            rows = _without_choices(rows)
            if isinstance(first, list):
                pending += [(rows, (option, *rest), trail) for option in first]
                continue
            if first:
                constructor = first.constructor
                pending.append(
                    (_given(constructor, rows), first.parts + rest, (constructor, trail))
                )
                continue
            heads = {
                row[0].constructor: row[0].family for row in rows if isinstance(row[0], _Built)
            }
            family = next(iter(heads.values()), None) or ()
            absent = next((member for member in family if member not in heads), None)
            if family and not absent:
                for member in reversed(family):
                    parts = (None,) * len(member.labels)
                    pending.append((_given(member, rows), parts + rest, (member, trail)))
            else:
                trail = (absent, trail)
                for _ in absent.labels if absent else ():
                    trail = (None, trail)
                pending.append(([row[1:] for row in rows if row[0] is None], rest, trail))
        return None


def _without_choices(rows: list[_Row]) -> list[_Row]:
    """With a row for each alternative in the first column."""
    while any(isinstance(row[0], list) for row in rows):
        rows = [
            (option, *row[1:])
            for row in rows
            for option in (row[0] if isinstance(row[0], list) else (row[0],))
        ]
    return rows


def _given(constructor: _Constructor, rows: list[_Row]) -> list[_Row]:
    """The rows that accept a constructor in the first column, with its parts in its place."""
    anything = (None,) * len(constructor.labels)
    return [
        (row[0].parts if isinstance(row[0], _Built) else anything) + row[1:]
        for row in rows
        if not isinstance(row[0], _Built) or row[0].constructor == constructor
    ]


def _spell(trail: _Trail) -> str:
    spelled: list[str] = []
    while trail:
        constructor, trail = trail
        if constructor is None:
            spelled.append("_")
        else:
            parts = ", ".join([label + spelled.pop() for label in constructor.labels])
            spelled.append(f"{constructor.opener}{parts}{constructor.closer}")
    return spelled[0]
