"""The partial derivatives of the primitives, and of the prelude's functions that work on bits.

A rule takes an operation's result and its operands, and gives a partial for each operand. It is
written over `Formula`s, so that it serves both the compiler and the interpreter.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Sequence
from typing import Any, Final, NamedTuple, Protocol, TypeAlias

from wyn.prims.scalars import F32, F64, Scalar
from wyn.prims.table import Prim

_GREATEST: Final = {F32: float.fromhex("0x1.fffffep127"), F64: sys.float_info.max}


class Algebra(Protocol):
    """Arithmetic at the type of the operation that is being differentiated."""

    @property
    def type(self) -> Scalar: ...

    def constant(self, number: float) -> Any: ...

    def apply(self, name: str, *operands: Any) -> Any:
        """A primitive; `convert`, to this type; `again`, which is the operation itself; or the path
        of a function in the prelude."""


class Formula:
    def __init__(self, algebra: Algebra, value: Any) -> None:
        self.algebra, self.value = algebra, value

    def __call__(self, name: str, *others: Operand) -> Formula:
        return self.of(name, self, *others)

    def of(self, name: str, *operands: Operand) -> Formula:
        algebra = self.algebra
        values = [x.value if isinstance(x, Formula) else algebra.constant(x) for x in operands]
        return Formula(algebra, algebra.apply(name, *values))

    def choose(self, then: Operand, otherwise: Operand) -> Formula:
        return self.of("select", then, otherwise, self)

    def __add__(self, other: Operand) -> Formula:
        return self("add", other)

    def __sub__(self, other: Operand) -> Formula:
        return self("sub", other)

    def __mul__(self, other: Operand) -> Formula:
        return self("mul", other)

    def __truediv__(self, other: Operand) -> Formula:
        return self("div", other)

    def __rsub__(self, other: float) -> Formula:
        return self.of("sub", other, self)

    def __rtruediv__(self, other: float) -> Formula:
        return self.of("div", other, self)

    def __neg__(self) -> Formula:
        return self("neg")


Operand: TypeAlias = Formula | float


class Partial(NamedTuple):
    factor: Operand = 1.0
    only_if: Formula | None = None
    """Otherwise the operand has no part in the result, so not even a NaN passes."""
    has_poles: bool = False

    def times(self, change: Formula, is_final: bool = False) -> Formula:
        """A change of zero stays zero at a pole. Unless the product `is_final`, it may be
        differentiated again, so the factor is replaced only there."""
        factor = self.factor
        if self.has_poles and isinstance(factor, Formula):
            stays = change("eq", 0)
            if not is_final:
                stays = stays("and", factor("abs")("le", _GREATEST[change.algebra.type])("not"))
            factor = stays.choose(0, factor)
        product = change if factor == 1 else change * factor
        return self.only_if.choose(product, 0) if self.only_if else product


Rule: TypeAlias = Callable[..., Sequence[Partial | Operand]]


def _pole(factor: Formula) -> Partial:
    return Partial(factor, has_poles=True)


def _extreme(is_max: bool, is_in_fold: bool) -> Rule:
    """Equals share the derivative. In a fold that would not be associative, so the left has it."""

    def rule(y: Formula, a: Formula, b: Formula) -> list[Partial]:
        def reaches(x: Formula, other: Formula) -> Formula:
            low, high = (other, x) if is_max else (x, other)
            return low("le", high)("or", other("eq", other)("not"))

        if is_in_fold:
            return [Partial(1, reaches(a, b)), Partial(1, reaches(a, b)("not"))]
        share = a("eq", b).choose(0.5, 1)
        return [Partial(share, reaches(a, b)), Partial(share, reaches(b, a))]

    return rule


def _atan2(y: Formula, a: Formula, b: Formula) -> list[Partial]:
    squares = a * a + b * b
    return [_pole(b / squares), _pole(-a / squares)]


def _whole_power(y: Formula, x: Formula, n: Formula) -> list[Partial]:
    count = n("convert")
    return [_pole(count("eq", 0).choose(0, count * x("again", n("sub_one"))))]


def _slope_of_erf(x: Formula) -> Formula:
    return (-x * x)("exp") * (2 / math.sqrt(math.pi))


RULES: Final[dict[str, Rule]] = {
    "add": lambda y, a, b: [1, 1],
    "sub": lambda y, a, b: [1, -1],
    "mul": lambda y, a, b: [b, a],
    "div": lambda y, a, b: [_pole(1 / b), _pole(-y * (1 / b))],
    "fma": lambda y, a, b, c: [b, a, 1],
    "neg": lambda y, x: [-1],
    "abs": lambda y, x: [x("lt", 0).choose(-1, x("eq", 0).choose(0, 1))],
    "min": _extreme(is_max=False, is_in_fold=False),
    "max": _extreme(is_max=True, is_in_fold=False),
    "select": lambda y, a, b, holds: [Partial(1, holds), Partial(1, holds("not"))],
    "sqrt": lambda y, x: [_pole(0.5 / y)],
    "rsqrt": lambda y, x: [_pole(y * -0.5 / x)],
    "sin": lambda y, x: [x("cos")],
    "cos": lambda y, x: [-x("sin")],
    "rough_sin": lambda y, x: [x("rough_cos")],
    "rough_cos": lambda y, x: [-x("rough_sin")],
    "tan": lambda y, x: [y * y + 1],
    "asin": lambda y, x: [_pole(((1 - x) * (x + 1))("rsqrt"))],
    "acos": lambda y, x: [_pole(-((1 - x) * (x + 1))("rsqrt"))],
    "atan": lambda y, x: [1 / (x * x + 1)],
    "atan2": _atan2,
    "pow": lambda y, a, b: [
        _pole(b("eq", 0).choose(0, b * a("again", b - 1))),
        _pole(a("eq", 0).choose(0, y * a("log"))),
    ],
    "exp": lambda y, x: [_pole(y)],
    "exp2": lambda y, x: [_pole(y * math.log(2))],
    "log": lambda y, x: [_pole(1 / x)],
    "log2": lambda y, x: [_pole(1 / math.log(2) / x)],
    **dict.fromkeys(["opaque", "to_f16", "to_f32", "to_f64"], lambda y, x: [1]),
    **dict.fromkeys(["soft.f16_round", "soft.f16_round_f64"], lambda y, x: [1]),
    "elementary.sinh": lambda y, x: [x("cosh")],
    "elementary.cosh": lambda y, x: [x("sinh")],
    "elementary.tanh": lambda y, x: [(1 - y) * (y + 1)],
    "elementary.asinh": lambda y, x: [(x * x + 1)("rsqrt")],
    "elementary.acosh": lambda y, x: [_pole(((x - 1) * (x + 1))("rsqrt"))],
    "elementary.atanh": lambda y, x: [_pole(1 / ((1 - x) * (x + 1)))],
    "elementary.log1p": lambda y, x: [_pole(1 / (x + 1))],
    "elementary.log10": lambda y, x: [_pole(1 / math.log(10) / x)],
    "elementary.expm1": lambda y, x: [_pole(x("exp"))],
    "elementary.cbrt": lambda y, x: [_pole(1 / 3 / (y * y))],
    "elementary.ldexp": lambda y, x, k: [y.of("again", 1, k)],
    "special.erf": lambda y, x: [_slope_of_erf(x)],
    "special.erfc": lambda y, x: [-_slope_of_erf(x)],
    "special.gamma": lambda y, x: [_pole(y * x("digamma"))],
    "special.lgamma": lambda y, x: [_pole(x("digamma"))],
    "remainders.truncated": lambda y, a, b: [1, ((y - a) / b)("round")],
    "remainders.floored": lambda y, a, b: [1, ((y - a) / b)("round")],
    "floats.times_sign": lambda y, x, sign: [y.of("again", 1, sign)],
    "floats.nextafter": lambda y, x, towards: [1],
    "operators.whole_power": _whole_power,
    "fastmath.sqrt": lambda y, x: [_pole(0.5 / y)],
}
"""An operand that is left out has the derivative zero."""

LINEAR: Final = {"add", "sub", "neg", "select", "opaque", "to_f16", "to_f32", "to_f64"}
FINITE: Final = LINEAR | {"mul", "fma", "abs", "min", "max", "sin", "cos"}
"""Those that have no pole."""

_IN_FOLDS: Final = {name: _extreme(name == "max", is_in_fold=True) for name in ("min", "max")}


def rule_name(prim: Prim) -> str | None:
    """None for one that is constant wherever it is continuous, or takes no float."""
    name = prim.name.removeprefix("half_")
    name = name if name in RULES else name.removeprefix("rough_")
    return name if name in RULES and prim.type.is_float else None


def partials(name: str, result: Formula, args: Sequence[Any], is_in_fold: bool) -> list[Partial]:
    rule = (_IN_FOLDS.get(name) if is_in_fold else None) or RULES[name]
    found = rule(result, *[Formula(result.algebra, arg) for arg in args])
    return [each if isinstance(each, Partial) else Partial(each) for each in found]
