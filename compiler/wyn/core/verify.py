"""Type-check the core language. A failure here is a fault in the compiler."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Final

from wyn.core import ir
from wyn.core.ir import ArrayType, FunctionType, HandleType, Op, TupleType, Type
from wyn.core.printer import show_type
from wyn.prims.scalars import BOOL, F32, I32, Scalar

_TEXEL: Final = TupleType((F32,) * 4)
_XY: Final = TupleType((I32,) * 2)
_SURFACE = HandleType("surface")
_TEXTURE, _IMAGE = HandleType("texture"), HandleType("storage_image")


class InvalidCore(AssertionError):
    """A core program breaks a rule of `wyn.core.ir`."""


def verify(program: ir.Program) -> None:
    verify_functions([entry.function for entry in program.entries])


def verify_functions(roots: Iterable[ir.Function]) -> None:
    """Checks these, and those that they reach."""
    functions = list(roots)
    seen = set(functions)
    for function in functions:
        verifier = _Verifier()
        verifier.under(function.params, function.body)
        functions += [callee for callee in verifier.callees if callee not in seen]
        seen.update(verifier.callees)


def _same(one: Type, other: Type) -> bool:
    """Equal, but for the sizes of arrays."""
    if one is other:
        return True
    match one, other:
        case ArrayType(element), ArrayType(other_element):
            return _same(element, other_element)
        case TupleType(items), TupleType(others):
            return len(items) == len(others) and all(map(_same, items, others))
        case FunctionType(params, result), FunctionType(others, other_result):
            return _same(TupleType((*params, result)), TupleType((*others, other_result)))
    return one == other


def _require(holds: object, expr: ir.Expr, rule: str) -> None:
    if not holds:
        raise InvalidCore(f"{expr.span}: in {type(expr).__name__}, {rule}")


def _expect(expr: ir.Expr, found: Type, wanted: Type) -> None:
    if not _same(found, wanted):
        _require(False, expr, f"expected {show_type(wanted)}, found {show_type(found)}")


def _element(expr: ir.Expr, type: Type) -> Type:
    _require(isinstance(type, ArrayType), expr, "an array is needed")
    assert isinstance(type, ArrayType)
    return type.element


def _items(expr: ir.Expr, type: Type) -> tuple[Type, ...]:
    _require(isinstance(type, TupleType), expr, "a tuple is needed")
    assert isinstance(type, TupleType)
    return type.items


class _Verifier:
    def __init__(self) -> None:
        self.callees: Final[dict[ir.Function, None]] = {}
        self._bound: set[ir.Var] = set()
        self._in_scope: set[ir.Var] = set()

    def _bind(self, var: ir.Var) -> None:
        _require(var not in self._bound, var, f"`{var.name}` is bound twice")
        self._bound.add(var)
        self._in_scope.add(var)

    def under(self, variables: Sequence[ir.Var], *exprs: ir.Expr) -> tuple[Type, ...]:
        for var in variables:
            self._bind(var)
        found = self._each(exprs)
        self._in_scope.difference_update(variables)
        return found

    def _each(self, exprs: Iterable[ir.Expr]) -> tuple[Type, ...]:
        return tuple([self._check(expr) for expr in exprs])

    def _check(self, expr: ir.Expr) -> Type:
        _expect(expr, self._infer(expr), expr.type)
        return expr.type

    def _infer(self, expr: ir.Expr) -> Type:
        match expr:
            case ir.Var():
                _require(expr in self._in_scope, expr, f"`{expr.name}` is not in scope")
            case ir.Const(scalar, _, value):
                fits = isinstance(scalar, Scalar) and repr(scalar.fit(value)) == repr(value)
                _require(fits, expr, f"{value} is not a value of its type")
            case ir.Primitive():
                return _primitive(expr, self._each(expr.args))
            case ir.Project():
                items = _items(expr, self._check(expr.tuple))
                _require(0 <= expr.index < len(items), expr, "the tuple is too short")
                return items[expr.index]
            case ir.Tuple():
                return TupleType(self._each(expr.items))
            case ir.Apply():
                _expect(
                    expr, self._check(expr.callee), FunctionType(self._each(expr.args), expr.type)
                )
            case ir.Global(_, _, function):
                self.callees[function] = None
                return FunctionType(tuple([p.type for p in function.params]), function.body.type)
            case ir.Intrinsic():
                args = self._each(expr.args)
                params, result = _signature(expr, args)
                _expect(expr, TupleType(args), TupleType(tuple(params)))
                return result
            case ir.Let():
                for var, value_expr in expr.bindings:
                    _expect(expr, self._check(value_expr), var.type)
                    self._bind(var)
                body = self._check(expr.body)
                self._in_scope.difference_update([var for var, _ in expr.bindings])
                return body
            case ir.If():
                for condition, branch in expr.arms:
                    _expect(
                        expr,
                        TupleType(self._each((condition, branch))),
                        TupleType((BOOL, expr.type)),
                    )
                return self._check(expr.otherwise)
            case ir.Lambda():
                (body,) = self.under(expr.params, expr.body)
                return FunctionType(tuple([param.type for param in expr.params]), body)
            case ir.For() | ir.While():
                self._loop(expr)
            case ir.ArrayLiteral():
                for item in self._each(expr.items):
                    _expect(expr, ArrayType(item), expr.type)
            case ir.Size():
                _follow(expr, self._check(expr.value), expr.path)
                return I32
            case ir.Resize():
                _follow(expr, self._check(expr.value), expr.path)
                _expect(expr, self._check(expr.size), I32)
                return expr.value.type
            case ir.ExternCall():
                _require(
                    len(self._each(expr.args)) == len(expr.parameters), expr, "the arity is wrong"
                )
            case _:
                _require(isinstance(expr, ir.Zero), expr, "the node is unknown")
        return expr.type

    def _loop(self, loop: ir.For | ir.While) -> None:
        initial = self._check(loop.initial)
        if isinstance(loop, ir.For):
            count = self._check(loop.count)
            _require(
                isinstance(count, Scalar) and count.is_integer, loop, "the count is no integer"
            )
            _expect(loop, loop.counter.type, count)
            (body,) = self.under((loop.state, loop.counter), loop.body)
        else:
            condition, body = self.under((loop.state,), loop.condition, loop.body)
            _expect(loop, condition, BOOL)
        for found in (initial, loop.state.type, body):
            _expect(loop, found, loop.type)


def _follow(expr: ir.Expr, type: Type, path: ir.Path) -> None:
    for step in path:
        type = _element(expr, type) if step == ir.ELEMENT else _items(expr, type)[step]
    _element(expr, type)


def _primitive(expr: ir.Primitive, args: Sequence[Type]) -> Type:
    widths = {len(arg.items) for arg in args if isinstance(arg, TupleType)}
    if not widths:
        _require(tuple(args) == expr.prim.operands, expr, f"{expr.prim} is applied to {args}")
        return expr.prim.result
    _require(len(widths) == 1, expr, "the tuples differ in length")
    components = [
        _primitive(expr, [arg.items[index] if isinstance(arg, TupleType) else arg for arg in args])
        for index in range(widths.pop())
    ]
    return TupleType(tuple(components))


def _signature(expr: ir.Intrinsic, args: Sequence[Type]) -> tuple[Sequence[Type], Type]:
    """The types that an operation takes and gives, with its generic parts read off `args`."""

    def element(type: Type) -> Type:
        return _element(expr, type)

    if expr.op is Op.NOTE:
        return args, TupleType(())
    first, last, indices = args[0], args[-1], ArrayType(I32)
    match expr.op:
        case Op.INDEX:
            return (first, I32), element(first)
        case Op.SLICE:
            return (first, I32, I32), ArrayType(element(first))
        case Op.COPY:
            return (first,), ArrayType(element(first))
        case Op.UPDATE:
            place = first
            for _ in args[1:-1]:
                place = element(place)
            return (first, *[I32] * (len(args) - 2), place), first
        case Op.UPDATE_ALL:
            place, rank = first, len(_items(expr, element(args[1])))
            for _ in range(rank):
                place = element(place)
            return (first, ArrayType(TupleType((I32,) * rank)), ArrayType(place)), first
        case Op.IOTA:
            return (I32,), indices
        case Op.REPLICATE:
            return (I32, last), ArrayType(last)
        case Op.ZIP:
            return args, ArrayType(TupleType(tuple(map(element, args))))
        case Op.UNZIP:
            return (first,), TupleType(tuple(map(ArrayType, _items(expr, element(first)))))
        case Op.TRANSPOSE:
            return (first,), ArrayType(ArrayType(element(element(first))))
        case Op.FLATTEN:
            return (first,), ArrayType(element(element(first)))
        case Op.UNFLATTEN:
            return (I32, I32, last), ArrayType(ArrayType(element(last)))
        case Op.TABULATE:
            return (I32, FunctionType((I32,), element(expr.type))), expr.type
        case Op.MAP:
            return (FunctionType((element(last),), element(expr.type)), last), expr.type
        case Op.REDUCE | Op.REDUCE_COMM | Op.SCAN:
            item = element(last)
            result = last if expr.op is Op.SCAN else item
            return (FunctionType((item, item), item), item, last), result
        case Op.TOTAL_LENGTH:
            return (I32, I32), I32
        case Op.DIGIT_BITS:
            return args, I32
        case Op.IS_DRAWING | Op.IS_ZERO | Op.IS_NESTED | Op.HAS_WORKGROUPS:
            return args, BOOL
        case Op.HAS_ROOM | Op.IS_SHORT:
            return (I32,), BOOL
        case Op.COMPACT:
            return (ArrayType(BOOL), last), ArrayType(element(last))
        case Op.SORT_BY_DIGIT:
            return (indices, last), ArrayType(element(last))
        case Op.SCATTER:
            return (first, indices, ArrayType(element(first))), first
        case Op.REDUCE_BY_INDEX:
            item = element(first)
            return (first, FunctionType((item, item), item), item, indices, first), first
        case Op.OVERWRITE:
            return (first, ArrayType(element(first))), first
        case Op.CHECK:
            return (BOOL, *[I32] * (len(args) - 2), last), last
        case Op.STOP_GRADIENT:
            return args, first
        case Op.JVP2 | Op.VJP2 | Op.CUSTOM_JVP if isinstance(first, FunctionType):
            (x,), y = first.params, first.result
            if expr.op is Op.CUSTOM_JVP:
                return (first, FunctionType((x, y, x), y), x), y
            given, found = (x, y) if expr.op is Op.JVP2 else (y, x)
            return (first, x, given), TupleType((y, found))
        case Op.ROOT_OF:
            x = args[-1]
            return (*[FunctionType((x,), x)] * 3, FunctionType((x, x), x), x), x
        case Op.DFDX | Op.DFDY:
            return (F32,), F32
        case Op.TEXTURE_LOAD:
            return (_TEXTURE, _XY, I32), _TEXEL
        case Op.TEXTURE_SAMPLE:
            return (_TEXTURE, HandleType("sampler"), TupleType((F32, F32)), F32), _TEXEL
        case Op.TEXTURE_SIZE:
            return (_TEXTURE, I32), _XY
        case Op.NEW_SURFACE:
            return (I32, args[1], TupleType((I32,) * 5)), _SURFACE
        case Op.DRAW:
            return (_SURFACE, args[1], I32, *args[3:]), _SURFACE
        case Op.SURFACE_LOAD:
            return (_SURFACE, args[1], _XY), args[1]
        case Op.SURFACE_SAMPLE:
            uv = TupleType((F32, F32))
            return (_SURFACE, args[1], _XY, HandleType("sampler"), uv, F32), args[1]
        case Op.SURFACE_DEPTHS:
            return (_SURFACE, _XY), TupleType((F32,) * 4)
        case Op.SURFACE_DEPTH:
            return (_SURFACE, _XY), F32
        case Op.IMAGE_LOAD:
            return (_IMAGE, _XY), _TEXEL
        case Op.IMAGE_STORE:
            return (_IMAGE, _XY, _TEXEL), _IMAGE
    raise InvalidCore(f"{expr.span}: {expr.op.name} needs a function")
