"""A plan's expressions as Python functions, for those that are evaluated many times."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from operator import itemgetter
from typing import NoReturn, TypeAlias

from wyn.artifact.expression import OPERATORS, Expression
from wyn.errors import DeviceError


class UndefinedVariableError(DeviceError):
    pass


class Variables(dict[str, int]):
    def __missing__(self, name: str) -> NoReturn:
        raise UndefinedVariableError(f"the plan uses the variable {name!r} before it is set")


Formula: TypeAlias = Callable[[Variables], int]


def formula(expression: Expression) -> Formula:
    if isinstance(expression, int):
        return lambda _: expression
    if isinstance(expression, str):
        return itemgetter(expression)
    operator = OPERATORS[str(expression[0])]
    match expression[1:]:
        case (left, int(right)):
            first = formula(left)
            return lambda variables: operator(first(variables), right)
        case (left, other):
            first, second = formula(left), formula(other)
            return lambda variables: operator(first(variables), second(variables))
    operands = formulas(expression[1:])
    return lambda variables: operator(*operands(variables))


def formulas(expressions: Iterable[Expression]) -> Callable[[Variables], tuple[int, ...]]:
    parts = [formula(expression) for expression in expressions]
    return lambda variables: tuple([part(variables) for part in parts])
