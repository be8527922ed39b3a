"""The shape of what a function would return, for a `map` that has no element to call it on.

Calling it on a made-up element could fail, write to a buffer or never end. So it is evaluated
abstractly instead: a scalar that depends on the element is `None`, and an array that does is an
`_Outline`. See Note [Empty results] in `wyn.core.ir`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from wyn.core import ir
from wyn.core.interpreter.values import Array, Closure, Constant, Value, zero
from wyn.core.ir import Op
from wyn.prims.scalars import Scalar

_Scope: TypeAlias = dict[ir.Var, Value]


@dataclass(frozen=True, slots=True)
class _Outline:
    length: int | None
    element: Value


@dataclass(frozen=True, slots=True, eq=False)
class _Function:
    source: ir.Lambda | ir.Function
    captured: Mapping[ir.Var, Value]


def sample_result(function: Closure, xs: Array, type: ir.Type) -> Value:
    """A value of `type` with the sizes that `function` gives to any element of `xs`."""
    return _instance(_call(function, [_outline(xs).element], type), type)


def _instance(value: Value, type: ir.Type) -> Value:
    if isinstance(type, ir.TupleType):
        return tuple(map(_instance, value, type.items))
    if isinstance(type, ir.ArrayType):
        outline = _outline(value)
        item = _instance(outline.element, type.element)
        return Array([item] * (outline.length or 0), item)
    return zero(type)


def _unknown(type: ir.Type) -> Value:
    if isinstance(type, ir.TupleType):
        return tuple(map(_unknown, type.items))
    return _Outline(None, _unknown(type.element)) if isinstance(type, ir.ArrayType) else None


def _outline(xs: Array | _Outline) -> _Outline:
    return xs if isinstance(xs, _Outline) else _Outline(len(xs), _sizes_only(xs.sample))


def _sizes_only(value: Value) -> Value:
    if isinstance(value, tuple):
        return tuple(map(_sizes_only, value))
    if isinstance(value, Array | _Outline):
        outline = _outline(value)
        return _Outline(outline.length, _sizes_only(outline.element))
    return None


def _join(first: Value, second: Value) -> Value:
    """What is known of a value that may be either."""
    if first is second:
        return first
    if isinstance(first, tuple):
        return tuple(map(_join, first, second))
    if isinstance(first, Array | _Outline):
        first, second = _outline(first), _outline(second)
        return _Outline(_join(first.length, second.length), _join(first.element, second.element))
    return first if isinstance(first, int) and first == second else None


def _call(function: Value, args: Sequence[Value], result: ir.Type) -> Value:
    if function is None:
        return _unknown(result)
    if isinstance(function, Constant):
        return function.result
    scope = {**function.captured, **dict(zip(function.source.params, args, strict=True))}
    return _evaluate(function.source.body, scope)


def _evaluate(expr: ir.Expr, scope: _Scope) -> Value:
    match expr:
        case ir.Var():
            return scope[expr]
        case ir.Const():
            return expr.value
        case ir.Zero():
            return zero(expr.type)
        case ir.Tuple():
            return tuple(_evaluate_all(expr.items, scope))
        case ir.Project():
            return _evaluate(expr.tuple, scope)[expr.index]
        case ir.ArrayLiteral(items=(_, *_)):
            items = _evaluate_all(expr.items, scope)
            if all(map(_is_known, items)):
                return Array(items, items[0])
            return _Outline(len(items), _sizes_only(items[0]))
        case ir.ArrayLiteral():
            return _Outline(0, _unknown(expr.type).element)
        case ir.Primitive(type=Scalar()):
            args = _evaluate_all(expr.args, scope)
            return None if None in args else expr.prim.evaluate(*args)
        case ir.Let():
            for variable, value in expr.bindings:
                scope[variable] = _evaluate(value, scope)
            return _evaluate(expr.body, scope)
        case ir.If():
            return _branches(expr, scope)
        case ir.For() | ir.While():
            return _loop(expr, scope)
        case ir.Lambda():
            return _Function(expr, scope.copy())
        case ir.Global():
            return _Function(expr.function, {})
        case ir.Apply():
            return _call(_evaluate(expr.callee, scope), _evaluate_all(expr.args, scope), expr.type)
        case ir.Size():
            value = _evaluate(expr.value, scope)
            for step in expr.path:
                value = _outline(value).element if step == ir.ELEMENT else value[step]
            return _outline(value).length
        case ir.Resize():
            return _resized(_evaluate(expr.value, scope), expr.path, _evaluate(expr.size, scope))
        case ir.Intrinsic():
            return _intrinsic(expr, _evaluate_all(expr.args, scope))
    return _unknown(expr.type)


def _evaluate_all(exprs: Sequence[ir.Expr], scope: _Scope) -> list[Value]:
    return [_evaluate(expr, scope) for expr in exprs]


def _is_known(value: Value) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_known, value))
    return isinstance(value, int | float | Array)


def _branches(expr: ir.If, scope: _Scope) -> Value:
    possible, last = [], expr.otherwise
    for condition, body in expr.arms:
        holds = _evaluate(condition, scope)
        if holds:
            last = body
            break
        if holds is None:
            possible.append(body)
    value = _evaluate(last, scope)
    for body in possible:
        value = _join(value, _evaluate(body, scope))
    return value


def _loop(expr: ir.For | ir.While, scope: _Scope) -> Value:
    """What stays the same however many rounds there are. Each round here forgets something."""
    if isinstance(expr, ir.For):
        scope[expr.counter] = None
    state = _evaluate(expr.initial, scope)
    while True:
        scope[expr.state] = state
        widened = _join(state, _evaluate(expr.body, scope))
        if widened is state or widened == state:  # A NaN is only itself.
            return state
        state = widened


def _resized(value: Value, path: ir.Path, size: int | None) -> Value:
    if path and path[0] != ir.ELEMENT:
        at = path[0]
        return (*value[:at], _resized(value[at], path[1:], size), *value[at + 1 :])
    if isinstance(value, Array):
        return value
    if path:
        return _Outline(value.length, _resized(value.element, path[1:], size))
    return _Outline(_count(size), value.element) if value.length is None else value


def _count(count: int | None) -> int | None:
    return None if count is None else max(count, 0)


def _intrinsic(expr: ir.Intrinsic, args: list[Value]) -> Value:
    match expr.op, args:
        case Op.INDEX, [Array() as xs, int(i)] if 0 <= i < len(xs):
            return xs.items[i]
        case Op.INDEX, [xs, _]:
            return _outline(xs).element
        case Op.SLICE, [xs, start, end]:
            length = None if start is None or end is None else end - start
            return _Outline(_count(length), _outline(xs).element)
        case Op.UPDATE | Op.SCATTER | Op.REDUCE_BY_INDEX | Op.OVERWRITE, [xs, *_]:
            return _sizes_only(xs)
        case Op.COPY | Op.SCAN | Op.SORT_BY_DIGIT, [*_, xs]:
            return _sizes_only(xs)
        case Op.REDUCE | Op.REDUCE_COMM, [op, total, Array() as xs]:
            for item in xs.items:
                total = _call(op, [total, item], expr.type)
            return total
        case Op.REDUCE | Op.REDUCE_COMM, [_, neutral, _]:
            return _sizes_only(neutral)
        case Op.IOTA, [count]:
            return _Outline(_count(count), None)
        case Op.REPLICATE, [count, item]:
            return _Outline(_count(count), item)
        case Op.COMPACT, [keep, xs]:
            is_known = isinstance(keep, Array) and None not in keep.items
            return _Outline(sum(keep.items) if is_known else None, _sizes_only(xs).element)
        case Op.ZIP, _:
            outlines = [_outline(xs) for xs in args]
            length = min((xs.length for xs in outlines if xs.length is not None), default=None)
            return _Outline(length, tuple(xs.element for xs in outlines))
        case Op.UNZIP, [xs]:
            return tuple(_Outline(_outline(xs).length, item) for item in _outline(xs).element)
        case Op.TRANSPOSE | Op.FLATTEN, [xs]:
            height, row = _outline(xs).length, _outline(_outline(xs).element)
            if expr.op is Op.TRANSPOSE:
                return _Outline(row.length, _Outline(height, row.element))
            size = None if height is None or row.length is None else height * row.length
            return _Outline(size, row.element)
        case Op.TOTAL_LENGTH, [int(first), int(second)]:
            return first + second
        case Op.UNFLATTEN, [height, width, xs]:
            return _Outline(_count(height), _Outline(_count(width), _outline(xs).element))
        case Op.TABULATE, [count, function]:
            return _mapped(function, _Outline(_count(count), None), expr.type)
        case Op.MAP, [function, xs]:
            return _mapped(function, _outline(xs), expr.type)
        case Op.ASSERT, [_, value]:
            return value
    return _unknown(expr.type)


def _mapped(function: Value, xs: _Outline, type: ir.Type) -> _Outline:
    assert isinstance(type, ir.ArrayType)
    return _Outline(xs.length, _call(function, [xs.element], type.element))
