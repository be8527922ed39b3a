"""Evaluate core expressions, by first turning each into a Python closure over a frame.

Looking at a node's class, its types and its variables happens once, here, and not at each of the
millions of times that the node is evaluated.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from operator import itemgetter
from typing import Final, Protocol, TypeAlias

from wyn.core import ir
from wyn.core.interpreter.arrays import Arrays
from wyn.core.interpreter.derivatives import Derivatives
from wyn.core.interpreter.images import Image, Texture
from wyn.core.interpreter.shapes import sample_result
from wyn.core.interpreter.values import (
    Array,
    Closure,
    Fault,
    Value,
    follow,
    holds_array,
    tuple_of,
    zero,
)
from wyn.core.ir import Op, has_rule
from wyn.diagnostics.render import excerpt
from wyn.diagnostics.source import Span
from wyn.errors import RunError
from wyn.prims.scalars import F16, F32, Scalar
from wyn.prims.table import PRIMS, Prim

Frame: TypeAlias = list[Value]
Code: TypeAlias = Callable[[Frame], Value]
OnNote: TypeAlias = Callable[[ir.Intrinsic, Sequence[Value], tuple[int, ...]], None]
"""Is given a `NOTE`, its scalars, and the indices of the operators around it."""


class Fragment(Protocol):
    def derivative(self, node: ir.Intrinsic, value: float) -> float:
        """The value of a `DFDX` or `DFDY`, from that of its operand."""

    def branch(self, node: ir.If, arm: int, run: Callable[[int], Value]) -> Value:
        """Runs one of its arms, given the one that its conditions chose."""


class _Layout:
    """Where one function keeps its variables: parameters, locals, and captures from the far end."""

    def __init__(self, params: Sequence[ir.Var]) -> None:
        self.bound: Final = {param: slot for slot, param in enumerate(params)}
        self.captured: Final[dict[ir.Var, int]] = {}

    def bind(self, variable: ir.Var) -> int:
        return self.bound.setdefault(variable, len(self.bound))

    def find(self, variable: ir.Var) -> int:
        if variable in self.bound:
            return self.bound[variable]
        return self.captured.setdefault(variable, -1 - len(self.captured))


class Evaluator:
    def __init__(
        self,
        checks: bool,
        fragment: Fragment | None,
        library: Callable[[str], ir.Function] | None = None,
        on_note: OnNote | None = None,
    ) -> None:
        """Only with a `library` does it record what `jvp` and `vjp` need."""

        def helper(path: str) -> Closure:
            assert library
            return self.function(library(path))

        self._arrays: Final = Arrays(checks)
        self._derivatives: Final = Derivatives(self._arrays, helper)
        self._is_recording: Final = library is not None
        self._fragment: Final = fragment
        self._on_note: Final = on_note
        self._indices: Final[list[int]] = []
        """Of the operators that are running. They are kept only for notes."""
        self._functions: Final[dict[ir.Function, Closure]] = {}

    def function(self, function: ir.Function) -> Closure:
        if function not in self._functions:
            layout = _Layout(function.params)
            body = self._code(function.body, layout)
            call = _callable(body, [None] * (len(layout.bound) - len(function.params)))
            if self._is_recording and has_rule(function):
                assert isinstance(function.body.type, Scalar)
                call = self._derivatives.by_rule(function.name, function.body.type, call)
            closure = Closure(call if function.params else cache(self._outside(call)), function, {})
            self._functions[function] = closure
        return self._functions[function]

    def _code(self, expr: ir.Expr, layout: _Layout) -> Code:
        match expr:
            case ir.Var():
                return itemgetter(layout.find(expr))
            case ir.Const():
                return _constant(expr.value)
            case ir.Zero():
                return _constant(zero(expr.type))
            case ir.Global():
                return _constant(self.function(expr.function))
            case ir.Tuple(ir.TupleType(owners=(_, *_) as owners)):
                items = self._codes(expr.items, layout)
                return lambda frame: tuple_of([item(frame) for item in items], owners)
            case ir.Tuple():
                items = self._codes(expr.items, layout)
                return lambda frame: tuple([item(frame) for item in items])
            case ir.Project():
                whole, index = self._code(expr.tuple, layout), expr.index
                return lambda frame: whole(frame)[index]
            case ir.Primitive():
                types = [arg.type for arg in expr.args]
                operation = _componentwise(self._primitive(expr.prim), types)
                return _applied(operation, self._codes(expr.args, layout))
            case ir.Let():
                return self._let(expr, layout)
            case ir.If():
                return self._if(expr, layout)
            case ir.For():
                return self._for(expr, layout)
            case ir.While():
                return self._while(expr, layout)
            case ir.Lambda():
                return self._lambda(expr, layout)
            case ir.Size():
                value, path = self._code(expr.value, layout), expr.path
                return lambda frame: len(follow(value(frame), path))
            case _:
                operation, operands = self._fallible(expr)
                code = _applied(operation, self._codes(operands, layout))
                return code if expr.span.source.is_prelude else _reporting(code, expr.span)

    def _primitive(self, prim: Prim) -> Callable[..., Value]:
        own = self._derivatives.primitive(prim) if self._is_recording else prim.evaluate
        if prim is PRIMS["to_bits", F16]:
            return lambda x: own(F16.fit(x))
        if not (prim.type is prim.result is F16):
            return own
        wide, derivatives = self._primitive(PRIMS[prim.name, F32]), self._derivatives
        return lambda *args: wide(*args) if derivatives.is_in_fold else own(*args)

    def _outside(self, constant: Callable[..., Value]) -> Callable[..., Value]:
        """Its value must not depend on whether an operator is the first to use it."""
        return self._derivatives.folding(constant, is_in_fold=False)

    def _codes(self, exprs: Sequence[ir.Expr], layout: _Layout) -> list[Code]:
        return [self._code(expr, layout) for expr in exprs]

    def _let(self, expr: ir.Let, layout: _Layout) -> Code:
        bindings = [(layout.bind(name), self._code(value, layout)) for name, value in expr.bindings]
        body = self._code(expr.body, layout)

        def run(frame: Frame) -> Value:
            for slot, value in bindings:
                frame[slot] = value(frame)
            return body(frame)

        return run

    def _if(self, expr: ir.If, layout: _Layout) -> Code:
        arms = [self._codes(arm, layout) for arm in expr.arms]
        otherwise = self._code(expr.otherwise, layout)

        def run(frame: Frame) -> Value:
            for condition, body in arms:
                if condition(frame):
                    return body(frame)
            return otherwise(frame)

        if not (fragment := self._fragment):
            return run
        bodies = [*(body for _, body in arms), otherwise]

        def run_in_fragment(frame: Frame) -> Value:
            chosen = next((n for n, (holds, _) in enumerate(arms) if holds(frame)), len(arms))
            return fragment.branch(expr, chosen, lambda arm: bodies[arm](frame))

        return run_in_fragment

    def _for(self, expr: ir.For, layout: _Layout) -> Code:
        state, counter = layout.bind(expr.state), layout.bind(expr.counter)
        initial, count, body = self._codes((expr.initial, expr.count, expr.body), layout)

        def run(frame: Frame) -> Value:
            frame[state] = initial(frame)
            for i in range(count(frame)):
                frame[counter] = i
                frame[state] = body(frame)
            return frame[state]

        return run

    def _while(self, expr: ir.While, layout: _Layout) -> Code:
        state = layout.bind(expr.state)
        initial, condition, body = self._codes((expr.initial, expr.condition, expr.body), layout)

        def run(frame: Frame) -> Value:
            frame[state] = initial(frame)
            while condition(frame):
                frame[state] = body(frame)
            return frame[state]

        return run

    def _lambda(self, expr: ir.Lambda, layout: _Layout) -> Code:
        inner = _Layout(expr.params)
        body = self._code(expr.body, inner)
        unset = [None] * (len(inner.bound) - len(expr.params))
        sources = {variable: layout.find(variable) for variable in reversed(inner.captured)}

        def run(frame: Frame) -> Closure:
            captured = {variable: frame[slot] for variable, slot in sources.items()}
            return Closure(_callable(body, [*unset, *captured.values()]), expr, captured)

        return run

    def _fallible(self, expr: ir.Expr) -> tuple[Callable[..., Value], Sequence[ir.Expr]]:
        """For a node in which a check may fail: what it does, and to which operands."""
        match expr:
            case ir.Apply(callee=ir.Global(function=function)):
                return self.function(function).call, expr.args
            case ir.Apply():
                return lambda callee, *args: callee.call(*args), (expr.callee, *expr.args)
            case ir.ArrayLiteral():
                array = self._array_of(expr.type)
                return lambda *items: array(list(items)), expr.items
            case ir.Resize():
                return partial(self._arrays.resize, expr.path), (expr.value, expr.size)
            case ir.Intrinsic():
                return self._intrinsic(expr), expr.args
            case ir.ExternCall():

                def refuse(*_: Value) -> Value:
                    message = f"the interpreter cannot call the linked function `{expr.symbol}`"
                    raise run_error(message, expr.span)

                return refuse, expr.args
        raise TypeError(f"not a core expression: {expr}")

    def _array_of(self, type: ir.Type) -> Callable[[list[Value]], Array]:
        assert isinstance(type, ir.ArrayType)
        sample = zero(type.element)
        if holds_array(type.element):
            return lambda items: self._arrays.regular(items) if items else Array([], sample)
        return lambda items: Array(items, sample)

    def _map(self, type: ir.Type) -> Callable[[Closure, Array], Array]:
        assert isinstance(type, ir.ArrayType)
        array, nested = self._array_of(type), holds_array(type.element)

        def run(function: Closure, xs: Array) -> Array:
            if nested and not xs.items:
                return Array([], sample_result(function, xs, type.element))
            call = function.call
            if self._on_note:
                return array([self._at(i, call, item) for i, item in enumerate(xs.items.copy())])
            return array([call(item) for item in xs.items.copy()])

        return run

    def _at(self, index: int, call: Callable[..., Value], item: Value) -> Value:
        self._indices.append(index)
        result = call(item)
        self._indices.pop()
        return result

    def _note(self, expr: ir.Intrinsic, *values: Value) -> Value:
        if self._on_note:
            self._on_note(expr, values, tuple(self._indices))
        return ()

    def _intrinsic(self, expr: ir.Intrinsic) -> Callable[..., Value]:
        arrays = self._arrays
        match expr.op:
            case Op.MAP:
                return self._map(expr.type)
            case Op.TABULATE:
                mapped = self._map(expr.type)
                return lambda count, function: mapped(function, arrays.iota(count))
            case Op.CHECK if expr.failure:
                return partial(arrays.check, expr.failure)
            case Op.NOTE:
                return partial(self._note, expr)
            case Op.DFDX | Op.DFDY:
                return partial(self._fragment.derivative, expr) if self._fragment else lambda _: 0.0
            case Op.JVP2 | Op.VJP2 | Op.CUSTOM_JVP | Op.ROOT_OF:
                return partial(getattr(self._derivatives, expr.op.name.lower()), expr.args[0].type)
        folding = self._derivatives.folding
        operations: dict[Op, Callable[..., Value]] = {
            Op.INDEX: arrays.index,
            Op.SLICE: arrays.slice,
            Op.COPY: lambda xs: arrays.slice(xs, 0, len(xs)),
            Op.UPDATE: arrays.update,
            Op.UPDATE_ALL: arrays.update_all,
            Op.IOTA: arrays.iota,
            Op.REPLICATE: arrays.replicate,
            Op.ZIP: arrays.zip,
            Op.UNZIP: arrays.unzip,
            Op.TRANSPOSE: arrays.transpose,
            Op.FLATTEN: arrays.flatten,
            Op.TOTAL_LENGTH: lambda n, m: n + m,  # Arrays here are too short to overflow it.
            Op.UNFLATTEN: arrays.unflatten,
            Op.REDUCE: folding(arrays.reduce),
            Op.REDUCE_COMM: folding(arrays.reduce),
            Op.SCAN: folding(arrays.scan),
            Op.STOP_GRADIENT: self._derivatives.stop_gradient,
            Op.HAS_ROOM: lambda _: True,
            Op.IS_DRAWING: lambda _: False,
            Op.IS_ZERO: lambda _: False,
            Op.IS_SHORT: lambda _: False,
            Op.IS_NESTED: lambda _: False,
            Op.HAS_WORKGROUPS: lambda _: False,
            Op.DIGIT_BITS: lambda _: 8,
            Op.COMPACT: arrays.compact,
            Op.SORT_BY_DIGIT: arrays.sort_by_digit,
            Op.SCATTER: arrays.scatter,
            Op.REDUCE_BY_INDEX: folding(arrays.reduce_by_index),
            Op.OVERWRITE: arrays.overwrite,
            Op.TEXTURE_LOAD: Texture.load,
            Op.TEXTURE_SIZE: Texture.size,
            Op.TEXTURE_SAMPLE: Texture.sample,
            Op.IMAGE_LOAD: Image.load,
            Op.IMAGE_STORE: Image.store,
        }
        if expr.op not in operations:
            raise run_error("the interpreter cannot draw: run this on a GPU", expr.span)
        return operations[expr.op]


def run_error(message: str, span: Span) -> RunError:
    return RunError(message, span.source.path, *span.position, excerpt(span))


def _constant(value: Value) -> Code:
    return lambda _: value


def _callable(body: Code, rest_of_frame: Frame) -> Callable[..., Value]:
    return lambda *args: body([*args, *rest_of_frame])


def _applied(operation: Callable[..., Value], operands: list[Code]) -> Code:
    match operands:
        case [only]:
            return lambda frame: operation(only(frame))
        case [left, right]:
            return lambda frame: operation(left(frame), right(frame))
        case _:
            return lambda frame: operation(*[operand(frame) for operand in operands])


def _reporting(code: Code, span: Span) -> Code:
    def run(frame: Frame) -> Value:
        try:
            return code(frame)
        except Fault as fault:
            raise run_error(str(fault), span) from None

    return run


def _componentwise(operation: Callable[..., Value], types: list[ir.Type]) -> Callable[..., Value]:
    """`operation` over tuples of one shape, with any scalar among them repeated."""
    shape = next((type for type in types if isinstance(type, ir.TupleType)), None)
    if shape is None:
        return operation
    width = len(shape.items)
    parts = [
        _componentwise(operation, [t.items[i] if isinstance(t, ir.TupleType) else t for t in types])
        for i in range(width)
    ]

    def run(*args: Value) -> Value:
        columns = [arg if isinstance(arg, tuple) else (arg,) * width for arg in args]
        return tuple([part(*row) for part, *row in zip(parts, *columns, strict=True)])

    return run
