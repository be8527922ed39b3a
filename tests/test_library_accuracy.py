"""The prelude's own arithmetic against NumPy: the stand-ins for primitives, and what has none."""

from functools import cache

import numpy as np
import pytest

import wyn
from wyn import stages
from wyn.core.interpreter.evaluator import Evaluator
from wyn.diagnostics.source import Source
from wyn.options import Options
from wyn.prims.scalars import BOOL
from wyn.prims.table import PRIMS

pytestmark = pytest.mark.sampled(4)

FLOATS = {"f32": np.float32, "f64": np.float64}
STOOD_IN = {
    "sin": np.sin, "cos": np.cos, "tan": np.tan,
    "asin": np.arcsin, "acos": np.arccos, "atan": np.arctan, "atan2": np.arctan2,
    "exp": np.exp, "exp2": np.exp2, "log": np.log, "log2": np.log2, "pow": np.power,
}  # fmt: skip
DERIVED = {
    "sinh": np.sinh, "cosh": np.cosh, "tanh": np.tanh,
    "asinh": np.arcsinh, "acosh": np.arccosh, "atanh": np.arctanh,
    "cbrt": np.cbrt, "log1p": np.log1p, "log10": np.log10,
}  # fmt: skip


@cache
def library():
    checked = stages.parse(Source("empty.wyn", "")).resolve().check()
    return checked.monomorphize(Options()).program.library


def interpreted(path, dtype, *columns):
    call = Evaluator(True, None).function(library()(path)).call
    return np.array([call(*row) for row in zip(*(c.tolist() for c in columns), strict=True)], dtype)


def compiled(name, type, on, *columns, profile=None):
    names = "xy"[: len(columns)]
    params = ", ".join(f"{x}s: [n]{type}" for x in names)
    elements = ", ".join(f"{x}s[i]" for x in names)
    body = f"tabulate(n, |i| {type}.{name}({elements}))"
    source = f"#[compute] entry main({params}) [n]{type} = {body}"
    return wyn.loads(source, on, profile=profile).main(*columns)


def edges(dtype):
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny, 0.5, 1, 2, 3, 2.0**24, info.max, np.inf, np.nan]
    return np.array([sign * size for size in sizes for sign in (1, -1)], dtype)


def arguments(function, dtype, count):
    """Every magnitude, the ordinary ones densely, and the places where algorithms go wrong."""
    rng = np.random.default_rng(1)
    info = np.finfo(dtype)
    reach = np.log(float(info.max))

    def signed(sizes):
        return sizes * rng.choice([-1, 1], count)

    def anything():
        return signed(np.exp2(rng.uniform(info.minexp - info.nmant, info.maxexp - 1e-3, count)))

    def ordinary(size):
        return rng.uniform(-size, size, count)

    near_one = 1 + signed(np.exp2(rng.uniform(-info.nmant, -1, count)))
    if function.nin == 1:
        quarter_turns = np.round(np.exp2(rng.uniform(0, 30, count))) * (np.pi / 2)
        parts = [anything(), ordinary(1), ordinary(8), ordinary(1.5 * reach), signed(near_one)]
        return [np.concatenate([*parts, quarter_turns, edges(dtype)]).astype(dtype)]
    bases = np.concatenate([np.abs(anything()), near_one, rng.uniform(0.5, 2, count)])
    pairs = [
        (anything(), anything()),
        (ordinary(4), ordinary(4)),
        (ordinary(4), np.round(ordinary(30))),
        (bases, rng.uniform(-1.1 * reach, 1.1 * reach, len(bases)) / np.log(bases)),
        [grid.ravel() for grid in np.meshgrid(edges(dtype), edges(dtype))],
    ]
    return [np.concatenate(column).astype(dtype) for column in zip(*pairs, strict=True)]


def assert_within(ulps, got, function, columns):
    with np.errstate(all="ignore"):
        want = function(*(column.astype(np.float64) for column in columns)).astype(got.dtype)
        gap = np.spacing(np.minimum(np.abs(want), np.finfo(got.dtype).max / 1.5))
        errors = np.abs(got.astype(np.float64) - want) / gap
    errors[(got == want) | (np.isnan(got) & np.isnan(want))] = 0
    errors[np.isnan(errors) | ((np.signbit(got) != np.signbit(want)) & ~np.isnan(want))] = np.inf
    worst = errors.argmax()
    assert errors[worst] <= ulps, ([column[worst] for column in columns], got[worst], want[worst])


def test_every_primitive_without_a_spelling_has_a_stand_in():
    missing = [
        row
        for row in PRIMS.values()
        if None in (row.spirv, row.wgsl, row.wasm)
        and min(row.type.bits, row.result.bits) >= 32
        and BOOL not in (row.type, row.result)
        and not row.name.startswith(("rem", "rough_", "opaque"))  # Elaboration spells these.
    ]
    assert len(missing) > 40
    rng = np.random.default_rng(2)
    for row in missing:
        function = library()(f"soft.{row.name}_{row.type}")
        assert (tuple(p.type for p in function.params), function.body.type) == (
            row.operands,
            row.result,
        )
        if row.name in STOOD_IN:
            continue
        call = Evaluator(True, None).function(function).call
        if row.type.is_float:
            values = [0.25, -3.0, 4.0, np.inf, np.nan]
        else:
            values = [row.type.fit(s << i) for i in range(row.type.bits + 1) for s in (1, -1, 5)]
        for first in values:
            args = [first, *(values[rng.integers(len(values))] for _ in row.operands[1:])]
            np.testing.assert_equal(call(*args), row.evaluate(*args), err_msg=f"{row}{args}")


@pytest.mark.parametrize("type", FLOATS)
@pytest.mark.parametrize("name", STOOD_IN)
def test_stand_in_in_the_interpreter(name, type):
    columns = arguments(STOOD_IN[name], FLOATS[type], 100)
    got = interpreted(f"soft.{name}_{type}", FLOATS[type], *columns)
    assert_within(4, got, STOOD_IN[name], columns)


@pytest.mark.parametrize("type", FLOATS)
@pytest.mark.parametrize("name", STOOD_IN | DERIVED)
def test_on_wasm(name, type):
    function = (STOOD_IN | DERIVED)[name]
    columns = arguments(function, FLOATS[type], 50_000)
    assert_within(
        4 if name in STOOD_IN else 6, compiled(name, type, "wasm", *columns), function, columns
    )


@pytest.mark.parametrize("type", FLOATS)
@pytest.mark.parametrize("name", STOOD_IN)
def test_on_wasm_without_fused_multiply_adds(name, type):
    columns = arguments(STOOD_IN[name], FLOATS[type], 20_000)
    got = compiled(name, type, "wasm", *columns, profile="wasm-baseline")
    assert_within(4, got, STOOD_IN[name], columns)


@pytest.mark.parametrize("gpu", ["spirv", "wgsl"])
@pytest.mark.parametrize("name", STOOD_IN)
def test_f64_on_a_gpu(name, gpu):
    """Its driver may regroup arithmetic, and may take subnormal numbers for zero."""
    function = STOOD_IN[name]
    columns = arguments(function, np.float64, 10_000)
    with np.errstate(all="ignore"):
        sizes = np.abs([*columns, function(*columns)])
    subnormal = ((sizes > 0) & (sizes < np.finfo(np.float64).tiny)).any(axis=0)
    columns = [column[~subnormal] for column in columns]
    assert_within(4, compiled(name, "f64", gpu, *columns), function, columns)


def test_a_double_within_2_to_the_minus_60_of_a_quarter_turn():
    """The expected value was worked out to 2,000 bits: NumPy's own is 8 ULP off."""
    got = interpreted("soft.cos_f64", np.float64, np.array([6381956970095103 * 2.0**797]))
    assert got == -4.687165924254628e-19


@pytest.mark.parametrize("type", FLOATS)
def test_ldexp_is_exact(type):
    (xs,) = arguments(np.exp, FLOATS[type], 100)
    reach = 2.2 * np.finfo(FLOATS[type]).maxexp
    ks = np.random.default_rng(3).uniform(-reach, reach, len(xs)).astype(np.int32)
    with np.errstate(all="ignore"):
        want = np.ldexp(xs, ks)
    np.testing.assert_array_equal(interpreted(f"{type}.ldexp", FLOATS[type], xs, ks), want)


HALVES = np.concatenate([np.arange(0, 0x7C00, 61), [1, 0x3FF, 0x400, 0x7BFE, 0x7BFF]]).astype("u2")


def around_ties(dtype):
    """Each of `HALVES`, the tie above it, and the two floats next to that tie."""
    low = HALVES.view(np.float16).astype(dtype)
    high = np.minimum((HALVES + 1).view(np.float16).astype(dtype), 65536)
    tie = (low + high) / 2
    sizes = np.concatenate([low, tie, np.nextafter(tie, low), np.nextafter(tie, high)])
    return np.concatenate([sizes, -sizes, edges(dtype)])


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize(("name", "dtype"), [("f16_round", "f4"), ("f16_round_f64", "f8")])
def test_rounding_to_f16(name, dtype):
    xs = around_ties(dtype)
    got = interpreted(f"soft.{name}", np.float32, xs)
    assert_within(0, got, lambda x: x.astype(np.float16), [xs])


@pytest.mark.filterwarnings("ignore:overflow")
def test_encoding_of_f16():
    xs = around_ties(np.float32)
    bits = xs.astype(np.float16).view(np.uint16)
    np.testing.assert_array_equal(interpreted("soft.f16_to_bits", np.uint32, xs), bits)
    got = interpreted("soft.unpack_half_u32", np.float32, bits)
    assert_within(0, got, lambda x: x, [bits.view(np.float16)])
