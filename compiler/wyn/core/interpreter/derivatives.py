"""Derivatives in the interpreter, by recording each operation on a scalar.

A recorded float knows its operands and its partial derivatives. Tangents then flow along the
record, and adjoints against it. Each derivative has a level of its own, and the values and partials
of one level may be recorded at an outer one, so nested derivatives cannot be confused.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import count
from typing import Final, Self

from wyn.core import ir
from wyn.core.interpreter.arrays import Arrays
from wyn.core.interpreter.values import Array, Closure, Value, map_items
from wyn.prims.derivatives import Formula, Partial, partials, rule_name
from wyn.prims.scalars import BOOL, F16, F32, F64, Scalar
from wyn.prims.table import PRIMS, Prim

_ORDER: Final = count()


class Recorded(float):
    """It is a float, so whatever takes no derivative sees only its value."""

    level: int
    value: Value
    sources: list[tuple[Recorded, Partial]]
    scalar: Scalar
    order: int

    def __new__(
        cls,
        level: int,
        value: Value,
        scalar: Scalar,
        sources: Sequence[tuple[Recorded, Partial]] = (),
    ) -> Self:
        made = super().__new__(cls, value)
        made.level, made.value, made.scalar, made.sources = level, value, scalar, [*sources]
        made.order = next(_ORDER)
        return made


class _Algebra:
    def __init__(self, owner: Derivatives, scalar: Scalar, again: Callable[..., Value]) -> None:
        self._owner, self._again = owner, again
        self.type = F32 if scalar is F16 else scalar

    def constant(self, number: float) -> Value:
        return self.type.fit(number)

    def apply(self, name: str, *operands: Value) -> Value:
        if name == "again":
            return self._again(*operands)
        if name == "convert":
            return self.constant(operands[0])
        if name == "sub_one":
            return operands[0] - 1
        if name == "select":
            return operands[0 if operands[2] else 1]
        found = PRIMS.get((name, BOOL if isinstance(operands[0], bool) else self.type))
        if found:
            return self._owner.primitive(found)(*operands)
        return self._owner.library(f"slopes.{name}_{self.type}").call(*operands)


class Derivatives:
    def __init__(self, arrays: Arrays, library: Callable[[str], Closure]) -> None:
        self.library: Final = library
        self._arrays: Final = arrays
        self.is_in_fold = False
        self._depth = 0
        """How many derivatives are being recorded."""

    def primitive(self, prim: Prim) -> Callable[..., Value]:
        name = rule_name(prim)
        if name == "select":
            return lambda then, otherwise, holds: then if holds else otherwise
        return self.by_rule(name, prim.result, prim.evaluate) if name else prim.evaluate

    def by_rule(
        self, name: str, scalar: Scalar, plain: Callable[..., Value]
    ) -> Callable[..., Value]:
        def run(*args: Value) -> Value:
            level = _level(args)
            if level is None:
                return plain(*args)
            values = [_peeled(arg, level) for arg in args]
            result = Formula(_Algebra(self, scalar, run), run(*values))
            pairs = zip(args, partials(name, result, values, self.is_in_fold), strict=False)
            return Recorded(level, result.value, scalar, [x for x in pairs if _is_at(x[0], level)])

        return run

    def folding(self, fold: Callable[..., Value], is_in_fold: bool = True) -> Callable[..., Value]:
        def run(*args: Value) -> Value:
            outer, self.is_in_fold = self.is_in_fold, is_in_fold
            try:
                return fold(*args)
            finally:
                self.is_in_fold = outer

        return run

    def jvp2(self, type: ir.FunctionType, f: Closure, x: Value, dx: Value) -> Value:
        level, x, y = self._record(type, f, x)
        changes = dict(zip(map(id, _floats(x)), _floats(self._arrays.conform(dx, x)), strict=True))
        for node in _history(y, level):
            for source, slope in node.sources:
                if id(source) in changes:
                    self._add(changes, node, node, slope, changes[id(source)])
        return _peeled(y, level), self._derivative(type.result, y, changes)

    def vjp2(self, type: ir.FunctionType, f: Closure, x: Value, dy: Value) -> Value:
        level, x, y = self._record(type, f, x)
        changes: dict[int, Value] = {}
        for node, change in zip(_floats(y), _floats(self._arrays.conform(dy, y)), strict=True):
            if _is_at(node, level):
                self._add(changes, node, node, Partial(), change)
        for node in reversed(_history(y, level)):
            for source, slope in node.sources if id(node) in changes else ():
                self._add(changes, source, node, slope, changes[id(node)])
        return _peeled(y, level), self._derivative(type.params[0], x, changes)

    def stop_gradient(self, x: Value) -> Value:
        return _map_floats(float, x)

    def custom_jvp(self, type: ir.FunctionType, f: Closure, df: Closure, x: Value) -> Value:
        """The changes are zeros that follow `x`, so `df` records how the result does."""
        level = _level(list(_floats(x)))
        if level is None:
            return f.call(x)

        def follower(value: Value, leader: Value) -> Value:
            is_led = _is_at(leader, level)
            return Recorded(level, value, leader.scalar, [(leader, Partial())]) if is_led else value

        y = self.custom_jvp(type, f, df, _peeled(x, level))
        dx = _typed(lambda _, leader: follower(0.0, leader), type.params[0], x)
        dy = _floats(self._arrays.conform(df.call(_peeled(x, level), y, dx), y))
        return _map_floats(lambda value: follower(value, next(dy)), y)

    def root_of(
        self,
        type: ir.FunctionType,
        residual: Closure,
        solve: Closure,
        transposed: Closure,
        add: Closure,
        x: Array,
    ) -> Value:
        """Each Newton step, by a constant inverse, makes one more order of derivative right."""
        if not self._depth:
            return x
        assert isinstance(type.result, ir.ArrayType)
        scalar = F64 if type.result.element is F64 else F32
        plus, minus, times = (self.primitive(PRIMS[name, scalar]) for name in ("add", "sub", "mul"))
        axes = [x.holding([float(i == j) for j in range(len(x))]) for i in range(len(x))]
        inverse = [self.stop_gradient(transposed.call(axis)).items for axis in axes]
        root = self.stop_gradient(x)
        for _ in range(self._depth):
            changes = [minus(r, float(r)) for r in residual.call(root).items]
            step = [reduce(plus, map(times, row, changes)) for row in inverse]
            root = add.call(root, x.holding(step))
        return root

    def _record(self, type: ir.FunctionType, f: Closure, x: Value) -> tuple[int, Value, Value]:
        level = next(_ORDER)
        x = _typed(
            lambda scalar, value: Recorded(level, value, scalar), type.params[0], x, keep=True
        )
        self._depth += 1
        y = f.call(x)
        self._depth -= 1
        return level, x, y

    def _add(
        self, changes: dict[int, Value], to: Recorded, of: Recorded, slope: Partial, change: Value
    ) -> None:
        algebra = _Algebra(self, F64 if F64 in (to.scalar, of.scalar) else F32, float)
        if slope.only_if is None or slope.only_if.value:
            term = slope.times(Formula(algebra, change))
            changes[id(to)] = (
                term + Formula(algebra, changes[id(to)]) if id(to) in changes else term
            ).value

    def _derivative(self, type: ir.Type, value: Value, changes: dict[int, Value]) -> Value:
        def part(scalar: Scalar, node: Value) -> Value:
            return self.by_rule("opaque", scalar, scalar.fit)(changes.get(id(node), 0.0))

        return _typed(part, type, value)


def _is_at(value: Value, level: int) -> bool:
    return isinstance(value, Recorded) and value.level == level


def _level(values: Sequence[Value]) -> int | None:
    return max((value.level for value in values if isinstance(value, Recorded)), default=None)


def _peeled(value: Value, level: int) -> Value:
    return _map_floats(lambda x: x.value if _is_at(x, level) else x, value)


def _history(value: Value, level: int) -> list[Recorded]:
    """All that it was computed from, from the oldest."""
    found: dict[int, Recorded] = {}
    stack = [node for node in _floats(value) if _is_at(node, level)]
    while stack:
        if (node := stack.pop()).order not in found:
            found[node.order] = node
            stack += [source for source, _ in node.sources]
    return [found[order] for order in sorted(found)]


def _floats(value: Value) -> Iterator[Value]:
    if isinstance(value, float):
        yield value
    elif isinstance(value, tuple | Array):
        for item in value.items if isinstance(value, Array) else value:
            yield from _floats(item)


def _map_floats(function: Callable[[Value], Value], value: Value) -> Value:
    if isinstance(value, tuple):
        return map_items(lambda item: _map_floats(function, item), value)
    if isinstance(value, Array):
        return value.holding([_map_floats(function, item) for item in value.items])
    return function(value) if isinstance(value, float) else value


def _typed(
    function: Callable[[Scalar, Value], Value], type: ir.Type, value: Value, keep: bool = False
) -> Value:
    """Maps the floats. Other scalars become zero, unless they are kept or are the tags of sums."""
    if isinstance(type, ir.ArrayType):
        return value.holding([_typed(function, type.element, x, keep) for x in value.items])
    if isinstance(type, ir.TupleType):
        kept = [keep or (type.is_sum and not at) for at in range(len(type.items))]
        return map_items(
            lambda x, item, keep: _typed(function, item, x, keep), value, type.items, kept
        )
    assert isinstance(type, Scalar)
    return function(type, value) if type.is_float else value if keep else type.zero
