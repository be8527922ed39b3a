"""Unification of types and sizes, where a variable may be limited to some kinds of type."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import Final

from wyn.prims.scalars import Scalar
from wyn.resolve import types
from wyn.resolve.types import (
    Array,
    Existential,
    Function,
    Kinds,
    Matrix,
    Opaque,
    Record,
    Size,
    SizeVariable,
    Sum,
    Type,
    Variable,
    Vector,
    head,
    size_head,
)


class Mismatch(Exception):
    """Two types cannot be made equal."""


class SizeMismatch(Mismatch):
    def __init__(self, *sizes: Size) -> None:
        self.sizes: Final = sizes


class Forbidden(Mismatch):
    """A function or a handle is where only data can be."""

    def __init__(self, type: Type) -> None:
        self.type: Final = type


class Unordered(Mismatch):
    """An array or a sum is where only a sort key can be."""


class Infinite(Mismatch):
    """A type would have to contain itself."""


class TooLarge(Mismatch):
    def __init__(self, limit: int, unit: str) -> None:
        self.limit: Final = limit
        self.unit: Final = unit


def every_part(type: Type) -> list[Type]:
    """The heads of a type and of all the types inside it."""
    found, done = [head(type)], 0
    for _ in range(types.MAX_DEPTH):
        level, done = found[done:], len(found)
        for part in level:
            found += map(head, types.parts(part))
            if len(found) > types.MAX_PARTS:
                raise TooLarge(types.MAX_PARTS, "parts")
        if done == len(found):
            return found
    raise TooLarge(types.MAX_DEPTH, "levels of nesting")


class Unifier:
    def __init__(self) -> None:
        self.woken: Final[deque[Callable[[], None]]] = deque()
        """What was waiting on the variables that have since become better known."""

    def unify(self, one: Type, other: Type) -> None:
        one, other = head(one), head(other)
        if one is other:
            return
        if isinstance(one, Variable):
            self._bind(one, other)
        elif isinstance(other, Variable):
            self._bind(other, one)
        elif isinstance(one, Vector) and isinstance(other, Vector):
            self.unify_widths(one.width, other.width)
            self.unify(one.element, other.element)
        elif isinstance(one, Array) and isinstance(other, Array):
            self.unify(one.element, other.element)
            self.unify_sizes(one.size, other.size)
        elif isinstance(one, Matrix) and isinstance(other, Matrix):
            self.unify_widths(one.columns, other.columns)
            self.unify_widths(one.rows, other.rows)
            self.unify(one.element, other.element)
        else:
            for ours, theirs in pairs(one, other):
                self.unify(ours, theirs)

    def unify_sizes(self, one: Size, other: Size) -> None:
        one, other = size_head(one), size_head(other)
        if one == other:
            return
        if not isinstance(one, SizeVariable) or _is_placeholder(other):
            one, other = other, one
        if not isinstance(one, SizeVariable):
            raise SizeMismatch(one, other)
        if isinstance(other, SizeVariable):
            other.least_width = max(other.least_width, one.least_width)
            other.name = other.name or one.name
        elif one.least_width and not (isinstance(other, int) and one.least_width <= other <= 4):
            raise SizeMismatch(one, other)
        one.link = other

    def unify_widths(self, one: Size, other: Size) -> None:
        try:
            self.unify_sizes(one, other)
        except SizeMismatch:
            raise Mismatch from None

    def restrict(self, type: Type, kinds: Kinds) -> None:
        type = head(type)
        if isinstance(type, Scalar):
            if not (kinds & types.SCALAR and kinds & types.SCALAR_BIT[type]):
                raise Mismatch
        elif isinstance(type, Variable):
            self._narrow(type, kinds)
        elif isinstance(type, (Vector, Matrix)):
            if not kinds & (types.VECTOR if isinstance(type, Vector) else types.MATRIX):
                raise Mismatch
            if isinstance(type, Matrix) and not kinds & types.OBLONG:
                self.unify_widths(type.columns, type.rows)
            self.restrict(type.element, types.SCALAR | kinds & types.OF_ANY)
        elif not kinds & types.AGGREGATE:
            raise Mismatch
        elif kinds != types.ANY:
            self._restrict_contents(type, kinds)

    def _restrict_contents(self, type: Type, kinds: Kinds) -> None:
        for part in every_part(type):
            if isinstance(part, Variable):
                self._narrow(part, kinds)
            elif (isinstance(part, Function) and not kinds & types.FUNCTION) or (
                isinstance(part, Opaque) and types.HANDLES.get(part, 0) & ~kinds
            ):
                raise Forbidden(part)
            elif isinstance(part, Array | Sum) and not kinds & types.UNORDERED:
                raise Unordered

    def _narrow(self, variable: Variable, kinds: Kinds) -> None:
        kinds &= variable.kinds
        if not (kinds & types.SHAPES and kinds & types.OF_ANY):
            raise Mismatch
        if kinds != variable.kinds:
            variable.kinds = kinds
            self._wake(variable)

    def _bind(self, variable: Variable, type: Type) -> None:
        if isinstance(type, Variable):
            self._narrow(type, variable.kinds)
            self._narrow(variable, type.kinds)
            if len(variable.waiting) > len(type.waiting):  # Moving the shorter list stays linear.
                variable, type = type, variable
            type.waiting += variable.waiting
            type.is_literal |= variable.is_literal
            type.name = type.name or variable.name
        else:
            self.restrict(type, variable.kinds)
            if not isinstance(type, Scalar) and variable in every_part(type):
                raise Infinite
            self._wake(variable)
        variable.link = type

    def _wake(self, variable: Variable) -> None:
        self.woken.extend(variable.waiting)
        variable.waiting.clear()

    # Note [Meeting arrays]
    #
    # Where branches or the rounds of a loop meet, the types must agree but the sizes need not.
    # Equal sizes stay. Two different constant or existential sizes give a new existential one. If
    # either is known only at run time, so is the result, and neither is promised to be the other.

    def join(self, one: Type, other: Type, state: Type | None = None) -> Type:
        """The type of a value that is either. In a loop, `state` is what the body took it to be."""
        return self._join(one, other, state, False)

    def _join(self, one: Type, other: Type, state: Type | None, in_sum: bool) -> Type:
        one, other, state = head(one), head(other), state and head(state)
        if one is other and state is None:
            return one
        if isinstance(one, Array) and isinstance(other, Array):
            seen = state if isinstance(state, Array) else None
            element = self._join(one.element, other.element, seen and seen.element, in_sum)
            if seen and size_head(other.size) in (size_head(seen.size), size_head(one.size)):
                self.unify_sizes(seen.size, one.size)
            return Array(element, self._join_sizes(one.size, other.size, in_sum))
        if isinstance(one, (Record, Sum)) and type(one) is type(other):
            states = [s for _, s in pairs(one, state)] if state else None
            joined = iter(
                [
                    self._join(a, b, states[i] if states else None, in_sum or isinstance(one, Sum))
                    for i, (a, b) in enumerate(pairs(one, other))
                ]
            )
            return types.rebuild(one, lambda _: next(joined), size_head)
        self.unify(one, other)
        return one

    def _join_sizes(self, one: Size, other: Size, in_sum: bool) -> Size:
        one, other = size_head(one), size_head(other)
        if one == other:
            return one
        if not isinstance(one, SizeVariable) and not isinstance(other, SizeVariable):
            return Existential()
        # The payload of a variant that is not in use takes its size from the other side.
        if in_sum or _is_placeholder(one) or _is_placeholder(other):
            self.unify_sizes(one, other)
            return one
        return SizeVariable()


def _is_placeholder(size: Size) -> bool:
    return isinstance(size, SizeVariable) and size.is_placeholder


def pairs(one: Type, other: Type) -> list[tuple[Type, Type]]:
    """The corresponding parts of two records, sums or functions, in the order of the first."""
    if isinstance(one, Record) and isinstance(other, Record):
        if one.fields.keys() == other.fields.keys():
            return [(field, other.fields[name]) for name, field in one.fields.items()]
    elif isinstance(one, Function) and isinstance(other, Function):
        if len(one.params) == len(other.params):
            return list(zip(types.parts(one), types.parts(other), strict=True))
    elif isinstance(one, Sum) and isinstance(other, Sum) and _arities(one) == _arities(other):
        return [
            pair
            for name, payload in one.variants.items()
            for pair in zip(payload, other.variants[name], strict=True)
        ]
    raise Mismatch


def _arities(sum: Sum) -> dict[str, int]:
    return {name: len(payload) for name, payload in sum.variants.items()}


def _is_simple_sum(type: Type) -> bool:
    """Whether its payloads are scalars. It may have as many variants as a `match` has branches."""
    return isinstance(type, Sum) and all(isinstance(part, Scalar) for part in types.parts(type))


def hint(type: Type) -> Type:
    """What a branch can be told about its type, without being bound to any sizes."""
    type = head(type)
    if isinstance(type, Variable):
        return Variable(type.kinds) if type.kinds & types.AGGREGATE else type
    if isinstance(type, (Array, Record, Sum)) and not _is_simple_sum(type):
        return types.rebuild(type, hint, lambda _: SizeVariable(is_placeholder=True))
    return type


def with_new_sizes(type: Type) -> Type:
    type = head(type)
    if isinstance(type, (Array, Record, Sum)):
        return types.rebuild(type, with_new_sizes, lambda _: SizeVariable())
    return type
