"""The integer expressions of a plan: a number, a variable, or an operator and its operands."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping
from functools import partial, reduce
from typing import Final, TypeAlias

Expression: TypeAlias = "int | str | tuple[Expression, ...]"


def _wrap(value: int) -> int:
    return (value + (1 << 31) & 0xFFFFFFFF) - (1 << 31)


def _quotient(x: int, y: int) -> int:
    return abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1) if y else x


OPERATORS: Final[dict[str, Callable[..., int]]] = {
    # Exact, for sizes in bytes.
    "+": operator.add,
    "*": operator.mul,
    # As on the language's `i32`.
    "add": lambda x, y: _wrap(x + y),
    "sub": lambda x, y: _wrap(x - y),
    "mul": lambda x, y: _wrap(x * y),
    "shl": lambda x, y: _wrap(x << (y & 31)),
    "shr": lambda x, y: x >> (y & 31),
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "clz": lambda x: 32 - (x & 0xFFFFFFFF).bit_length(),
    "ctz": lambda x: ((x - 1) & ~x & 0xFFFFFFFF).bit_length(),
    # Either. Truth is 1 and falsehood 0.
    "div": _quotient,
    "min": min,
    "max": max,
    "eq": lambda x, y: int(x == y),
    "lt": lambda x, y: int(x < y),
    "le": lambda x, y: int(x <= y),
    "select": lambda x, y, condition: x if condition else y,
}


def arity(name: str) -> int:
    return {"select": 3, "clz": 1, "ctz": 1}.get(name, 2)


def evaluate(expression: Expression, variables: Mapping[str, int]) -> int:
    if isinstance(expression, int):
        return expression
    if isinstance(expression, str):
        return variables[expression]
    return OPERATORS[str(expression[0])](*[evaluate(x, variables) for x in expression[1:]])


def variables_of(expression: Expression) -> Iterator[str]:
    if isinstance(expression, str):
        yield expression
    elif isinstance(expression, tuple):
        for operand in expression[1:]:
            yield from variables_of(operand)


def apply(name: str, *operands: Expression) -> Expression:
    """Builds an expression, or its value if the operands are numbers."""
    if all(isinstance(operand, int) for operand in operands):
        return OPERATORS[name](*operands)
    return (name, *operands)


def plus(x: Expression, y: Expression) -> Expression:
    return y if x == 0 else x if y == 0 else apply("+", x, y)


def times(*factors: Expression) -> Expression:
    product: Expression = 1
    for factor in factors:
        product = (
            factor if product == 1 else product if factor == 1 else apply("*", product, factor)
        )
    return product


def all_of(*conditions: Expression) -> Expression:
    open_ones = [condition for condition in conditions if condition != 1]
    return 0 if 0 in open_ones else reduce(partial(apply, "and"), open_ones) if open_ones else 1


def ceiling_quotient(x: Expression, divisor: int) -> Expression:
    return x if divisor == 1 else apply("div", plus(x, divisor - 1), divisor)


def round_up(x: Expression, multiple: int) -> Expression:
    return times(ceiling_quotient(x, multiple), multiple)
