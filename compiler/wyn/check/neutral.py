"""Warn of a start value that is provably not neutral, as in `reduce((+), 10, xs)`.

The proof is an evaluation of the operator, as far as that takes only plain arithmetic. A value that
is neutral for some data, such as 0 for `max`, passes.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Final, NamedTuple, TypeAlias

from wyn.diagnostics.diagnostic import Diagnostic, Label
from wyn.prims.scalars import BOOL, Number, Scalar
from wyn.prims.table import PRIMS
from wyn.resolve import tree
from wyn.resolve.types import head

FOLDS: Final = {
    **dict.fromkeys(("reduce", "reduce_comm", "scan", "exclusive_scan"), (0, 1, 2)),
    **dict.fromkeys(("segmented_scan", "segmented_reduce", "reduce_by_key"), (0, 1, 3)),
    **dict.fromkeys(("reduce_by_index", "hist", "hist_2d"), (1, 2, 4)),
}
"""Where each has its operator, its start value and its elements."""
_PRIMITIVES: Final = {
    **{"+": "add", "-": "sub", "*": "mul", "/": "div", "%": "rem", "&": "and", "|": "or"},
    **{"^": "xor", "&&": "and", "||": "or", "==": "eq"},
    **{"<": "lt", "<=": "le", ">": "lt", ">=": "le"},
}
_MOST_STEPS: Final = 2_000


class _Number(NamedTuple):
    scalar: Scalar
    value: Number


_Value: TypeAlias = _Number | dict[str, "_Value"]
"""A vector is a record of `xyzw`."""
_Scope: TypeAlias = dict[tree.Local, _Value]


class _Unknown(Exception):
    """The evaluation cannot go on."""


def check_start_values(definition: tree.Definition) -> list[Diagnostic]:
    if not definition.body or not any(
        used.definition.name in FOLDS for used in definition.references
    ):
        return []
    found = []
    for call in tree.walk(definition.body):
        if isinstance(call, tree.Call) and isinstance(call.callee, tree.Reference):
            callee = call.callee.definition
            if callee.is_library and callee.name in FOLDS:
                operator, start = (call.args[at] for at in FOLDS[callee.name][:2])
                if _is_not_neutral(operator, start):
                    found.append(_warning(callee.name, operator, start))
    return found


def _warning(name: str, operator: tree.Expr, start: tree.Expr) -> Diagnostic:
    return Diagnostic(
        "not-neutral",
        f"`{name}` needs a start value that is neutral for its operator",
        Label(start.span, "this may be combined any number of times"),
        (Label(operator.span, "and changes what this combines it with"),),
        "start from the neutral value, such as 0 for `+`, and combine this one afterwards",
        severity="warning",
    )


def _is_not_neutral(operator: tree.Expr, start: tree.Expr) -> bool:
    evaluator = _Evaluator()
    try:
        neutral = evaluator.value(start, {})

        def changes(x: _Value) -> bool:
            return _differ(evaluator.apply(operator, [neutral, x], {}), x)

        others = [x for x in _samples(neutral) if x != neutral]
        return changes(neutral) or (bool(others) and all(map(changes, others)))
    except _Unknown:
        return False


def _differ(one: _Value, other: _Value) -> bool:
    if isinstance(one, dict) and isinstance(other, dict):
        return any(_differ(one[name], other[name]) for name in one)
    if isinstance(one, dict) or isinstance(other, dict) or one.value != one.value:
        raise _Unknown
    return one.value != other.value


def _samples(like: _Value) -> Iterator[_Value]:
    """Ordinary values, and ones that lie just beyond a start value on either side."""

    def sample(value: _Value, scale: int, offset: int) -> _Value:
        if isinstance(value, dict):
            return {name: sample(part, scale, offset) for name, part in value.items()}
        scalar, base = value.scalar, scale * value.value if scale else 0
        return _Number(scalar, offset > 0 if scalar is BOOL else scalar.fit(base + offset))

    for scale, offset in ((0, 0), (0, 1), (0, 3), (0, -1), (2, 1), (2, -1)):
        yield sample(like, scale, offset)


class _Evaluator:
    def __init__(self) -> None:
        self._steps = 0

    def value(self, expr: tree.Expr, scope: _Scope) -> _Value:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise _Unknown
        match expr:
            case tree.Literal() if isinstance(scalar := head(expr.type), Scalar):
                if isinstance(expr.value, float) and not scalar.is_float:
                    raise _Unknown  # That is reported as an error.
                return _Number(scalar, expr.at(scalar))
            case tree.Use(_, local) if local in scope:
                return scope[local]
            case tree.Use(_, tree.Local(value=tree.Expr() as bound)) | tree.Ascribe(_, bound):
                return self.value(bound, scope)
            case tree.Reference(_, tree.Definition(params=(), body=tree.Expr() as body)):
                return self.value(body, {})
            case tree.RecordLiteral(_, fields):
                return {name: self.value(field, scope) for name, field in fields.items()}
            case tree.VectorLiteral(_, items):
                return {"xyzw"[i]: self.value(item, scope) for i, item in enumerate(items)}
            case tree.Project(_, subject, field):
                whole = self.value(subject, scope)
                if isinstance(whole, dict) and field.name in whole:
                    return whole[field.name]
            case tree.Unary(_, "-", operand) if isinstance(
                x := self.value(operand, scope), _Number
            ):
                return _Number(x.scalar, x.scalar.fit(-x.value))
            case tree.Binary(_, symbol, left, right) if symbol in _PRIMITIVES:
                args = [self.value(left, scope), self.value(right, scope)]
                return _primitive(_PRIMITIVES[symbol], *(args[::-1] if symbol[0] == ">" else args))
            case tree.Binary(_, "!=", left, right):
                are_equal = _primitive("eq", self.value(left, scope), self.value(right, scope))
                return _Number(BOOL, are_equal == _Number(BOOL, False))
            case tree.Call(_, callee, operands):
                return self.apply(callee, [self.value(each, scope) for each in operands], scope)
            case tree.If(_, arms, otherwise):
                true = _Number(BOOL, True)
                taken = (then for test, then in arms if self.value(test, scope) == true)
                return self.value(next(taken, otherwise), scope)
            case tree.Let(_, bindings, body):
                for pattern, bound in bindings:
                    scope = scope | _matched(pattern, self.value(bound, scope))
                return self.value(body, scope)
        raise _Unknown

    def apply(self, function: tree.Expr, args: Sequence[_Value], scope: _Scope) -> _Value:
        match function:
            case tree.Use(_, tree.Local(value=tree.Expr() as bound)):
                return self.apply(bound, args, scope)
            case tree.Reference(_, tree.Definition(intrinsic="min" | "max" as name)):
                return _primitive(name, *args)
            case tree.Reference(_, tree.Definition(intrinsic="highest" | "lowest" as end)):
                assert isinstance(args[0], _Number)
                return _Number(args[0].scalar, getattr(args[0].scalar, end))
            case tree.Lambda(_, params, _, body) | tree.Reference(
                _, tree.Definition(params=params, body=tree.Expr() as body)
            ) if len(params) == len(args):
                for param, arg in zip(params, args, strict=True):
                    scope = scope | _matched(param, arg)
                return self.value(body, scope)
        raise _Unknown


def _matched(pattern: tree.Pattern, value: _Value) -> _Scope:
    match pattern:
        case tree.Bind(_, local):
            return {local: value}
        case tree.Annotated(_, inner):
            return _matched(inner, value)
        case tree.RecordPattern(_, fields) if isinstance(value, dict):
            scopes = [_matched(inner, value[name]) for name, inner in fields.items()]
            return {local: bound for scope in scopes for local, bound in scope.items()}
    if tree.variables(pattern):
        raise _Unknown
    return {}


def _primitive(name: str, left: _Value, right: _Value) -> _Value:
    if isinstance(left, _Number) and isinstance(right, _Number):
        if not (row := PRIMS.get((name, left.scalar))):
            raise _Unknown
        return _Number(row.result, row.evaluate(left.value, right.value))
    if not isinstance(left, dict) or not isinstance(right, dict) or name == "eq":
        raise _Unknown
    if name == "mul" and any(isinstance(x, dict) for x in (*left.values(), *right.values())):
        raise _Unknown  # A matrix.
    return {key: _primitive(name, left[key], right[key]) for key in left}
