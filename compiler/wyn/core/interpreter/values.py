"""The interpreter's values.

A scalar is a Python number, a tuple is a Python tuple, and the rest are the classes here and in
`images`. Only a `Buffer` and a storage image ever change.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from wyn.core import ir
from wyn.prims.scalars import Scalar

Value: TypeAlias = Any
"""The core's own types say which kind of value an expression has; Python's cannot follow them."""


@dataclass(slots=True, eq=False)
class Array:
    items: list[Value]
    sample: Value
    """A value shaped like every element, so that the inner sizes outlive the last of them."""

    def __len__(self) -> int:
        return len(self.items)

    def holding(self, items: list[Value]) -> Array:
        """An ordinary array of other elements of the same shape."""
        return Array(items, self.sample)


class Buffer(Array):
    """A writable storage parameter. See Note [Bound buffers] in `wyn.core.ir`."""

    __slots__ = ()


@dataclass(slots=True, eq=False)
class Closure:
    call: Callable[..., Value]
    source: ir.Lambda | ir.Function
    captured: Mapping[ir.Var, Value]


class Fault(Exception):
    """A failed check on its way out to the nearest expression that the user wrote."""

    def __init__(self, failure: ir.Failure, *values: int) -> None:
        super().__init__(failure.value.format(*values))


def holds_array(type: ir.Type) -> bool:
    if isinstance(type, ir.TupleType):
        return any(map(holds_array, type.items))
    return isinstance(type, ir.ArrayType)


def zero(type: ir.Type) -> Value:
    """The value of `ir.Zero`."""
    match type:
        case Scalar():
            return type.zero
        case ir.TupleType(items):
            return tuple(map(zero, items))
        case ir.ArrayType(element, size):
            item = zero(element)
            return Array([item] * (size or 0), item)
        case ir.FunctionType(_, result):
            return Constant(zero(result))
        case ir.HandleType():
            return None


@dataclass(slots=True, eq=False)
class Constant:
    """A function that ignores its arguments."""

    result: Value

    def call(self, *_: Value) -> Value:
        return self.result


def zero_like(value: Value) -> Value:
    if isinstance(value, tuple):
        return tuple(map(zero_like, value))
    if isinstance(value, Array):
        item = zero_like(value.sample)
        return Array([item] * len(value), item)
    return type(value)(0)


def snapshot(value: Value) -> Value:
    """`value` with each buffer replaced by its present contents."""
    if isinstance(value, tuple):
        return tuple(map(snapshot, value))
    return value.holding(value.items.copy()) if isinstance(value, Buffer) else value


def follow(value: Value, path: ir.Path) -> Value:
    for step in path:
        value = value.sample if step == ir.ELEMENT else value[step]
    return value
