"""The shape of what a function would return, for a `map` that has no element to call it on.

Calling it on a made-up element could fail, write to a buffer or never end. So it is evaluated
abstractly instead: a scalar that depends on the element is an `Unknown`, and an array that does
is an `_Outline`. See Note [Empty results] in `wyn.core.ir`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from wyn.core import ir
from wyn.core.interpreter.affine import Unknown, apply, unknown
from wyn.core.interpreter.values import Array, Closure, Constant, Value, tuple_of, zero
from wyn.core.ir import Op
from wyn.prims.scalars import I32, Scalar
from wyn.prims.table import prim

_Scope: TypeAlias = dict[ir.Var, Value]


@dataclass(frozen=True, slots=True)
class _Outline:
    length: int | Unknown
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
        return tuple_of(map(_instance, value, type.items), type.owners)
    if isinstance(type, ir.ArrayType):
        outline = _outline(value)
        item = _instance(outline.element, type.element)
        return Array([item] * (outline.length if isinstance(outline.length, int) else 0), item)
    return zero(type)


def _unknown(type: ir.Type) -> Value:
    if isinstance(type, ir.TupleType):
        return tuple(map(_unknown, type.items))
    if isinstance(type, ir.ArrayType):
        return _Outline(unknown(), _unknown(type.element))
    return unknown()


def _outline(xs: Array | _Outline) -> _Outline:
    return xs if isinstance(xs, _Outline) else _Outline(len(xs), _sizes_only(xs.sample))


def _sizes_only(value: Value) -> Value:
    if isinstance(value, tuple):
        return tuple(map(_sizes_only, value))
    if isinstance(value, Array | _Outline):
        outline = _outline(value)
        return _Outline(outline.length, _sizes_only(outline.element))
    return unknown()


def _any_element(xs: Array | _Outline) -> Value:
    return _sizes_only(_outline(xs).element)


def _join(first: Value, second: Value, forgotten: set[Unknown]) -> Value:
    """What is known of a value that may be either. `forgotten` has what earlier joins gave up."""
    if first is second:
        return first
    if isinstance(first, tuple):
        return tuple([_join(x, y, forgotten) for x, y in zip(first, second, strict=True)])
    if isinstance(first, Array | _Outline):
        first, second = _outline(first), _outline(second)
        return _Outline(
            *_join((first.length, first.element), (second.length, second.element), forgotten)
        )
    if isinstance(first, int | Unknown) and (first == second or first in forgotten):
        return first
    forgotten.add(either := unknown())
    return either


def _call(function: Value, args: Sequence[Value], result: ir.Type) -> Value:
    if isinstance(function, Unknown):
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
            return apply(expr.prim, args)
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
        if isinstance(holds, Unknown):
            possible.append(body)
        elif holds:
            last = body
            break
    value = _evaluate(last, scope)
    for body in possible:
        value = _join(value, _evaluate(body, scope), set())
    return value


def _loop(expr: ir.For | ir.While, scope: _Scope) -> Value:
    """What stays the same however many rounds there are. Each round here forgets something."""
    if isinstance(expr, ir.For):
        scope[expr.counter] = unknown()
    state, forgotten = _evaluate(expr.initial, scope), set[Unknown]()
    while True:
        scope[expr.state] = state
        widened = _join(state, _evaluate(expr.body, scope), forgotten)
        if widened is state or widened == state:  # A NaN is only itself.
            return state
        state = widened


def _resized(value: Value, path: ir.Path, size: int | Unknown) -> Value:
    if path and path[0] != ir.ELEMENT:
        at = path[0]
        return (*value[:at], _resized(value[at], path[1:], size), *value[at + 1 :])
    outline, size = _outline(value), _count(size)
    if path:
        return _Outline(outline.length, _resized(outline.element, path[1:], size))
    length = _least([outline.length, size])
    return value if length == outline.length else _Outline(length, outline.element)


def _count(count: int | Unknown) -> int | Unknown:
    return count if isinstance(count, Unknown) else max(count, 0)


def _least(lengths: Sequence[int | Unknown]) -> int | Unknown:
    """Of some that are checked to be equal."""
    return min((length for length in lengths if isinstance(length, int)), default=lengths[0])


def _intrinsic(expr: ir.Intrinsic, args: list[Value]) -> Value:
    match expr.op, args:
        case Op.INDEX, [Array() as xs, int(i)] if 0 <= i < len(xs):
            return xs.items[i]
        case Op.INDEX, [xs, i]:
            element = _any_element(xs)
            return (
                unknown((id(xs), i))
                if isinstance(element, Unknown) and isinstance(xs, Array)
                else element
            )
        case Op.SLICE, [xs, start, end]:
            size = _outline(xs).length
            if isinstance(size, int) and isinstance(start, int) and isinstance(end, int):
                start, end = (min(max(bound, 0), size) for bound in (start, end))
            return _Outline(_count(apply(prim("sub", I32), [end, start])), _outline(xs).element)
        case Op.UPDATE | Op.UPDATE_ALL | Op.SCATTER | Op.REDUCE_BY_INDEX | Op.OVERWRITE, [xs, *_]:
            return _sizes_only(xs)
        case Op.COPY | Op.SCAN | Op.SORT_BY_DIGIT, [*_, xs]:
            return _sizes_only(xs)
        case Op.REDUCE | Op.REDUCE_COMM, [_, neutral, _]:
            return _sizes_only(neutral)
        case Op.IOTA, [count]:
            return _Outline(_count(count), unknown())
        case Op.REPLICATE, [count, item]:
            return _Outline(_count(count), item)
        case Op.COMPACT, [_, xs]:
            return _Outline(unknown(), _any_element(xs))
        case Op.ZIP, _:
            outlines = [_outline(xs) for xs in args]
            length = _least([xs.length for xs in outlines])
            return _Outline(length, tuple(xs.element for xs in outlines))
        case Op.UNZIP, [xs]:
            return tuple(_Outline(_outline(xs).length, item) for item in _outline(xs).element)
        case Op.TRANSPOSE | Op.FLATTEN, [xs]:
            height, row = _outline(xs).length, _outline(_outline(xs).element)
            if expr.op is Op.TRANSPOSE:
                return _Outline(row.length, _Outline(height, row.element))
            return _Outline(apply(prim("mul", I32), [height, row.length]), row.element)
        case Op.TOTAL_LENGTH, _:
            return apply(prim("add", I32), args)
        case Op.UNFLATTEN, [height, width, xs]:
            return _Outline(_count(height), _Outline(_count(width), _outline(xs).element))
        case Op.TABULATE, [count, function]:
            return _mapped(function, _Outline(_count(count), unknown()), expr.type)
        case Op.MAP, [function, xs]:
            return _mapped(function, _outline(xs), expr.type)
        case Op.CHECK | Op.STOP_GRADIENT | Op.ROOT_OF, [*_, value]:
            return value
        case Op.JVP2 | Op.VJP2 | Op.CUSTOM_JVP, [function, first, second]:
            type = expr.args[0].type
            assert isinstance(type, ir.FunctionType)
            if expr.op is Op.CUSTOM_JVP:
                return _call(function, [second], type.result)
            y = _call(function, [first], type.result)
            return y, _sizes_only(y if expr.op is Op.JVP2 else first)
    return _unknown(expr.type)


def _mapped(function: Value, xs: _Outline, type: ir.Type) -> _Outline:
    assert isinstance(type, ir.ArrayType)
    return _Outline(xs.length, _call(function, [_any_element(xs)], type.element))
