"""Every float function, on edge values and a spread of others, against mpmath, on every executor.

The bounds are those that the library's page states.
"""

import math
import re
from functools import cache
from pathlib import Path

import mpmath
import numpy as np
import pytest
from mpmath import mpf

import wyn

pytestmark = pytest.mark.sampled(4)

PAGE = (Path(__file__).parent.parent / "docs" / "library.md").read_text(encoding="utf-8")
DTYPES = {"f16": np.float16, "f32": np.float32, "f64": np.float64}
INF, NAN = math.inf, math.nan


def half_turns(function):
    return lambda *args: function(*args) / mpmath.pi


def in_turns(function):
    return lambda *args: function(*args) / np.pi


def sinpi(x):
    return np.copysign(0.0, x) if np.isfinite(x) and x % 1 == 0 else np.sin(np.pi * np.fmod(x, 2))


def cospi(x):
    return 0.0 if np.isfinite(x) and x % 1 == 0.5 else np.cos(np.pi * np.fmod(x, 2))


def gamma(x):
    if x == 0 or x != x or x == INF:
        return 1 / x if x == 0 else x
    return NAN if x < 0 and (x == -INF or x % 1 == 0) else 1.0


def lgamma(x):
    return x if x != x else INF if np.isinf(x) or (x <= 0 and x % 1 == 0) else 0.0


def erfc(x):
    return mpmath.erfc(x) if x < 100 else mpf(0)


def cbrt(x):
    return mpmath.sign(x) * mpmath.cbrt(abs(x))


def clipped(function):
    """Beyond this, the results have long overflowed or vanished, and mpmath would take for ever."""
    return lambda x: function(max(min(x, 5000), -5000))


def power(x, y):
    size = (
        abs(x) ** y
        if abs(y * mpmath.log(abs(x))) < 5000
        else mpf(np.power(float(abs(x)), float(y)))
    )
    return size if x > 0 or y % 2 == 0 else -size


# Each has a bound, what IEEE 754 gives at the edges, and its exact value elsewhere.
UNARY = {
    "circular": {
        "T.sin": (4, np.sin, mpmath.sin),
        "T.cos": (4, np.cos, mpmath.cos),
        "T.tan": (8, np.tan, mpmath.tan),
        "T.asin": (4, np.arcsin, mpmath.asin),
        "T.acos": (4, np.arccos, mpmath.acos),
        "T.atan": (8, np.arctan, mpmath.atan),
    },
    "exponential": {
        "T.exp": (4, np.exp, clipped(mpmath.exp)),
        "T.exp2": (4, np.exp2, clipped(lambda x: mpf(2) ** x)),
        "T.expm1": (12, np.expm1, clipped(mpmath.expm1)),
        "T.log": (8, np.log, mpmath.log),
        "T.log2": (8, np.log2, lambda x: mpmath.log(x, 2)),
        "T.log10": (8, np.log10, mpmath.log10),
        "T.log1p": (8, np.log1p, mpmath.log1p),
    },
    "hyperbolic": {
        "T.sinh": (12, np.sinh, clipped(mpmath.sinh)),
        "T.cosh": (12, np.cosh, clipped(mpmath.cosh)),
        "T.tanh": (12, np.tanh, clipped(mpmath.tanh)),
        "T.asinh": (12, np.arcsinh, mpmath.asinh),
        "T.acosh": (12, np.arccosh, mpmath.acosh),
        "T.atanh": (12, np.arctanh, mpmath.atanh),
    },
    "algebraic": {
        "T.sqrt": (3, np.sqrt, mpmath.sqrt),
        "T.rsqrt": (3, lambda x: 1 / np.sqrt(x), lambda x: 1 / mpmath.sqrt(x)),
        "T.cbrt": (2, np.cbrt, cbrt),
        "T.recip": (3, np.reciprocal, lambda x: 1 / x),
        "T.radians": (2, np.radians, mpmath.radians),
        "T.degrees": (2, np.degrees, mpmath.degrees),
        "T.floor": (0, np.floor, None),
        "T.ceil": (0, np.ceil, None),
        "T.trunc": (0, np.trunc, None),
        "T.round": (0, np.rint, None),
        "T.fract": (0, lambda x: x - np.floor(x), None),
        "T.abs": (0, np.abs, None),
        "T.neg": (0, np.negative, None),
        "T.sign": (0, lambda x: np.sign(x) if x else x, None),
    },
    "half turns": {
        "trigN.sinpi": (6, sinpi, mpmath.sinpi),
        "trigN.cospi": (6, cospi, mpmath.cospi),
        "trigN.tanpi": (
            10,
            lambda x: np.float64(sinpi(x)) / cospi(x),
            lambda x: mpmath.sinpi(x) / mpmath.cospi(x),
        ),
        "trigN.asinpi": (8, in_turns(np.arcsin), half_turns(mpmath.asin)),
        "trigN.acospi": (8, in_turns(np.arccos), half_turns(mpmath.acos)),
        "trigN.atanpi": (8, in_turns(np.arctan), half_turns(mpmath.atan)),
    },
    "special": {
        "statsN.erf": (4, math.erf, clipped(mpmath.erf)),
        "statsN.erfc": (16, math.erfc, clipped(erfc)),
        "statsN.gamma": (32, gamma, mpmath.gamma),
        "statsN.lgamma": (16, lgamma, lambda x: mpmath.re(mpmath.loggamma(x))),
    },
}
BINARY = {
    "powers and angles": {
        "T.pow": (4, np.float_power, power),
        "T.atan2": (8, np.arctan2, mpmath.atan2),
        "trigN.atan2pi": (8, in_turns(np.arctan2), half_turns(mpmath.atan2)),
        "trigN.hypot": (4, np.hypot, mpmath.hypot),
    },
    "arithmetic": {
        "T.(+)": (0, np.add, None),
        "T.(-)": (0, np.subtract, None),
        "T.(*)": (0, np.multiply, None),
        "T.(/)": (3, np.divide, lambda x, y: x / y),
        "T.(%)": (0, np.fmod, None),
        "T.mod": (0, np.mod, None),
        "T.min": (0, np.fmin, None),
        "T.max": (0, np.fmax, None),
        "T.copysign": (0, np.copysign, None),
        "T.nextafter": (0, lambda x, y: y if x == y else np.nextafter(x, y), None),
    },
}
GROUPS = UNARY | BINARY


def edges(dtype):
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny, 1e-4, 0.1, 0.5, 0.9, 1, 1.5, 2, 3, 7.5, 10]
    sizes += [1 - info.epsneg, 1 + info.eps, 1001, 1e10, 2.0**info.nmant + 1, info.max, INF]
    with np.errstate(over="ignore"):
        return np.array([NAN, *sizes, *np.negative(sizes[1:]), -0.0], np.float64).astype(dtype)


@cache
def arguments(type, arity):
    dtype, rng, count = DTYPES[type], np.random.default_rng(5), 60
    info = np.finfo(dtype)

    def signed(sizes):
        return sizes * rng.choice([-1, 1], count)

    def spread():
        reach = math.log(info.max)
        ordinary = [rng.uniform(-size, size, count) for size in (1, 4, 30, reach / 4, reach)]
        anything = signed(np.exp2(rng.uniform(info.minexp, info.maxexp - 0.01, count)))
        near_one = signed(1 + signed(np.exp2(rng.uniform(-info.nmant, -1, count))))
        turns = np.round(np.exp2(rng.uniform(0, min(30, info.maxexp - 1), count))) * (np.pi / 2)
        return np.concatenate([*ordinary, anything, near_one, turns]).astype(dtype)

    if arity == 1:
        return (np.concatenate([edges(dtype), spread()]),)
    xs, ys = (grid.ravel() for grid in np.meshgrid(edges(dtype), edges(dtype)))
    bases = np.abs(spread())
    with np.errstate(all="ignore"):
        exponents = (rng.uniform(-1, 1, len(bases)) * math.log(info.max) / np.log(bases)).astype(
            dtype
        )
    firsts = [xs, spread(), spread(), bases]
    return np.concatenate(firsts), np.concatenate(
        [ys, spread(), rng.permutation(spread()), exponents]
    )


@cache
def expected(type, group, name):
    """Rounded to the type."""
    _, at_edges, exact = GROUPS[group][name]
    dtype, columns = DTYPES[type], arguments(type, 1 + (group in BINARY))

    def value(*args):
        if not exact:
            return at_edges(*args)
        rough = float(at_edges(*map(np.float64, args)))
        if not all(np.isfinite(x) and x for x in args) or math.isnan(rough):
            return rough
        try:
            with mpmath.workprec(120):
                result = exact(*[mpf(float(x)) for x in args])
        except (ValueError, ZeroDivisionError):  # A pole.
            return rough
        return float(result) if result else math.copysign(0, rough)

    with np.errstate(all="ignore"):
        return np.array([value(*args) for args in zip(*columns, strict=True)]).astype(dtype)


def errors(name, got, want, columns):
    """In ULP. A wrong NaN, infinity or sign is infinitely far."""
    info = np.finfo(want.dtype)
    with np.errstate(all="ignore"):
        scale = np.minimum(np.abs(want), info.max / 1.5)
        if name.endswith("lgamma"):
            scale = np.where(columns[0] < 0, np.maximum(scale, 4), scale).astype(want.dtype)
        found = np.abs(got.astype(np.float64) - want) / np.spacing(scale)
    found[(got == want) | (np.isnan(got) & np.isnan(want))] = 0
    wrong_zero = (got == 0) & (want == 0) & (np.signbit(got) != np.signbit(want))
    found[np.isnan(found) | (wrong_zero & (name not in ("T.min", "T.max")))] = INF
    return found


def is_subnormal(values):
    """Or rounded up from one."""
    return (values != 0) & (np.abs(values) <= np.finfo(values.dtype).tiny)


@pytest.mark.parametrize("type", DTYPES)
@pytest.mark.parametrize("group", GROUPS)
def test_each_function_is_within_its_bound(group, type, on):
    columns, names = arguments(type, 1 + (group in BINARY)), list(GROUPS[group])
    operands = "xy"[: len(columns)]
    spelt = [name.replace("T.", f"{type}.").replace("N.", f"{type[1:]}.") for name in names]
    calls = ", ".join(f"{name}({', '.join(f'{x}s[i]' for x in operands)})" for name in spelt)
    parameters = ", ".join(f"{x}s: [n]{type}" for x in operands)
    source = f"#[compute] entry main({parameters}) [][]{type} = tabulate(n, |i| [{calls}])"
    wrong = []
    for name, got in zip(names, wyn.loads(source, on=on).main(*columns).T, strict=True):
        want = expected(type, group, name)
        found = errors(name, got, want, columns)
        if on in ("wgsl", "spirv"):  # They may take these for zero.
            found[np.any([*map(is_subnormal, (*columns, want))], axis=0)] = 0
        for at in [at for at in np.argsort(-found)[:4] if found[at] > GROUPS[group][name][0]]:
            args = ", ".join(repr(float(column[at])) for column in columns)
            wrong.append(f"{name}({args}) is {got[at]}, not {want[at]}: {found[at]:.0f} ULP")
    assert not wrong, "\n".join(wrong)


def test_the_bounds_are_those_on_the_page():
    for functions in GROUPS.values():
        for name, (bound, _, _) in functions.items():
            bare = name.partition(".")[2]
            if bound and bare.isalnum():
                row = re.search(rf"^\|.*`{bare}\((\w: t,? ?)+\) t`.*$", PAGE, re.MULTILINE)[0]
                assert re.search(rf"[Ww]ithin {bound}\b", row), name
