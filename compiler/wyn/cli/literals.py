"""Values to and from the text of Wyn literals."""

from __future__ import annotations

import math
from collections.abc import Callable
from operator import itemgetter
from typing import Any, Final

import numpy as np

from wyn.artifact.descriptor import Field, Group, Layout
from wyn.diagnostics.source import Source
from wyn.errors import ArgumentError, CompileError
from wyn.runtime.values import map_arrays, member_order
from wyn.syntax import ast
from wyn.syntax.parser import parse_expression

NON_FINITE: Final = {"inf": math.inf, "-inf": -math.inf, "nan": math.nan}


def parse(text: str, subject: str) -> ast.Expr:
    try:
        return parse_expression(Source(subject, text))
    except CompileError as error:
        first = error.diagnostics[0]
        problem = f"{first.message}; {first.help}" if first.help else first.message
        raise ArgumentError(f"cannot read `{text:.80}` for `{subject}`: {problem}") from None


def evaluate(literal: ast.Expr, layout: Layout | None, name: str) -> Any:
    """As lists, tuples, dicts and numbers. Whether those fit the layout is for `coerce` to say."""
    members = layout.members if isinstance(layout, Group) else {}
    scalar = layout.scalar if isinstance(layout, Field) else None
    match literal:
        case ast.IntLiteral(suffix=str(suffix)) | ast.FloatLiteral(suffix=str(suffix)) if (
            scalar not in (None, suffix)
        ):
            raise ArgumentError(f"`{name}` holds {scalar}, and `{literal.span.text}` is {suffix}")
        case ast.IntLiteral() | ast.BoolLiteral():
            return literal.value
        case ast.FloatLiteral() if math.isfinite(literal.value):
            return literal.narrowing if scalar in ("f16", "f32") else literal.value
        case ast.Variable(name=word) | ast.Project(ast.Variable(), word) if word.text in NON_FINITE:
            return NON_FINITE[word.text]
        case ast.Unary("-", operand) if type(value := evaluate(operand, layout, name)) is float:
            return -value
        case ast.Array(items) | ast.Vector(items):
            return [evaluate(item, layout, name) for item in items]
        case ast.Range(ast.IntLiteral(), ast.IntLiteral() | None, ast.IntLiteral()):
            return _range(literal, layout, name)
        case ast.Tuple(items) if not isinstance(layout, Field):
            return tuple(evaluate(x, members.get(str(i)), name) for i, x in enumerate(items))
        case ast.Record(fields) if len({key.text for key, _ in fields}) == len(fields):
            return {key.text: evaluate(x, members.get(key.text), name) for key, x in fields}
    raise ArgumentError(f"`{literal.span.text:.80}` is not a literal that `{name}` can take")


def _range(literal: ast.Range, layout: Layout | None, name: str) -> range:
    start, stop = evaluate(literal.start, layout, name), evaluate(literal.stop, layout, name)
    step = -1 if literal.kind == "..>" else 1
    if literal.second:
        step = evaluate(literal.second, layout, name) - start
    if literal.kind == "...":
        stop += 1 if step > 0 else -1
    elif (step < 0) != (literal.kind == "..>"):
        return range(0)
    return range(start, stop, step) if step else range(0)


def by_rows(value: Any, layout: Layout, leaf: Callable[[Any, Field], Any], depth: int = 0) -> Any:
    """Turns the columns of each array of tuples or records into a list of rows.

    `leaf` converts what is left of each field. `depth` dimensions have been taken off already.
    """
    if isinstance(layout, Field):
        return leaf(value, layout)
    if layout.rank > depth:
        lengths: list[int] = []
        map_arrays(lambda array: lengths.append(len(array)), value)
        rows = (map_arrays(itemgetter(i), value) for i in range(lengths[0] if lengths else 0))
        return [by_rows(row, layout, leaf, depth + 1) for row in rows]
    names = member_order(layout)
    members = value if layout.kind == "tuple" else [value[name] for name in names]
    converted = [
        by_rows(member, layout.members[name], leaf, depth)
        for name, member in zip(names, members, strict=True)
    ]
    return tuple(converted) if layout.kind == "tuple" else dict(zip(names, converted, strict=True))


def show(value: Any, layout: Layout) -> str:
    """A literal that reads back as the same value."""
    return _join(by_rows(value, layout, _show_array))


def _join(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name} = {_join(x)}" for name, x in value.items()) + "}"
    if isinstance(value, tuple):
        return f"({', '.join(map(_join, value))})"
    return f"[{', '.join(map(_join, value))}]" if isinstance(value, list) else str(value)


def _show_array(array: Any, field: Field) -> str:
    if np.ndim(array) == 0:
        if field.scalar == "bool":
            return "true" if array else "false"
        text = str(array)
        if text in NON_FINITE:
            return f"-{field.scalar}.inf" if text == "-inf" else f"{field.scalar}.{text}"
        return text
    opening = "@[" if array.ndim == len(field.lanes) else "["
    return f"{opening}{', '.join([_show_array(item, field) for item in array])}]"
