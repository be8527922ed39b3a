"""The interpreter's values.

A scalar is a Python number, a tuple is a Python tuple, and the rest are the classes here and in
`images`. Only a `Buffer` and a storage image ever change.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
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


class Variant(tuple[Value, ...]):
    """A sum with arrays in its payloads, which have no part in the shape of what holds it."""

    owners: tuple[int | None, ...]
    """As in `ir.TupleType`."""

    @property
    def in_use(self) -> list[int]:
        """The positions of the payloads with arrays."""
        return [at for at, owner in enumerate(self.owners, 1) if owner == self[0]]


def tuple_of(items: Iterable[Value], owners: tuple[int | None, ...]) -> Value:
    if not owners:
        return tuple(items)
    variant = Variant(items)
    variant.owners = owners
    return variant


def map_items(function: Callable[..., Value], first: Value, *others: Value) -> Value:
    return tuple_of(map(function, first, *others), getattr(first, "owners", ()))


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
        case ir.TupleType(items, owners):
            return tuple_of(map(zero, items), owners)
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
        return map_items(zero_like, value)
    if isinstance(value, Array):
        item = zero_like(value.sample)
        return Array([item] * len(value), item)
    return 0.0 if isinstance(value, float) else type(value)(0)


def snapshot(value: Value) -> Value:
    """`value` with each buffer replaced by its present contents."""
    if isinstance(value, tuple):
        return map_items(snapshot, value)
    return value.holding(value.items.copy()) if isinstance(value, Buffer) else value


def follow(value: Value, path: ir.Path) -> Value:
    for step in path:
        value = value.sample if step == ir.ELEMENT else value[step]
    return value
