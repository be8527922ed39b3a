"""64-bit arithmetic under the baseline profiles, which lack it, against NumPy."""

import itertools
import subprocess
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wyn
from test_library_accuracy import STOOD_IN, arguments, assert_within
from wyn.artifact.profile import BASELINES, with_float64_mode
from wyn.backends.validate import complaints

pytestmark = [pytest.mark.filterwarnings("ignore::RuntimeWarning"), pytest.mark.sampled(2)]
gpus = pytest.mark.parametrize("gpu", ["wgsl", "spirv"])
examples = settings(max_examples=60, deadline=None, derandomize=True, database=None)

COUNT = 200_000
FAST_ERROR = 2.0**-44


def truncated_quotient(x, y):
    y = np.where(y == 0, 1, y)
    return (x - np.fmod(x, y)) // y


def count_of(y):
    return (y & 63).astype(y.dtype)


def leading_zeros(x):
    bits = x.view("u8")
    for step in (1, 2, 4, 8, 16, 32):
        bits = bits | bits >> step
    return np.bitwise_count(~bits)


def saturated(x, dtype):
    """NaN converts to any value, so `x` stands in for it."""
    info = np.iinfo(dtype)
    inside = np.clip(np.nan_to_num(x.astype("f8")), info.min, np.nextafter(info.max + 1.0, 0))
    return np.where(x >= info.max + 1.0, info.max, inside.astype(dtype))


INTEGER_OPERATIONS = {
    "x + y": np.add,
    "x - y": np.subtract,
    "x * y": np.multiply,
    "x / y": truncated_quotient,
    "x % y": np.fmod,
    "x / 10": lambda x, y: truncated_quotient(x, np.full_like(x, 10)),
    "x & y ^ (!x | 0x123456789)": lambda x, y: x & y ^ (~x | 0x123456789),
    "x << y": lambda x, y: x << count_of(y),
    "x >> y": lambda x, y: x >> count_of(y),
    "(x << 32) + (y >> 33) + (x >> 7)": lambda x, y: (x << 32) + (y >> 33) + (x >> 7),
    "min(x, y)": np.minimum,
    "max(x, y)": np.maximum,
    "x == y": np.equal,
    "x < y": np.less,
    "x >= y": np.greater_equal,
    "T.popc(x)": lambda x, y: np.bitwise_count(x.view("u8")),
    "T.clz(x)": lambda x, y: leading_zeros(x),
    "T.ctz(x)": lambda x, y: np.bitwise_count((~x & x - 1).view("u8")),
    "i32(x)": lambda x, y: x.astype("i4"),
    "u32(x)": lambda x, y: x.astype("u4"),
    "i8(x)": lambda x, y: x.astype("i1"),
    "f32.to_bits(f32(x))": lambda x, y: x.astype("f4").view("u4"),
    "f64.to_bits(f64(x))": lambda x, y: x.astype("f8").view("u8"),
    "T(f32(x) * 1.5)": lambda x, y: saturated(x.astype("f4") * np.float32(1.5), x.dtype),
}
"""`T` is the type of the operands, to which the result is converted."""

ROUNDINGS = {
    "floor(x)": lambda x, y: np.floor(x),
    "ceil(x)": lambda x, y: np.ceil(x),
    "f64.trunc(x)": lambda x, y: np.trunc(x),
    "f64.round(x)": lambda x, y: np.round(x),
}
ARITHMETIC = {
    "x + y": np.add,
    "x - y": np.subtract,
    "x * y": np.multiply,
    "x / y": np.divide,
    "f64.sqrt(x)": lambda x, y: np.sqrt(x),
}
WITHOUT_ROUNDING = ROUNDINGS | {
    "x": lambda x, y: x,
    "-abs(x)": lambda x, y: -np.abs(x),
    "min(x, y) + 0.0": lambda x, y: np.fmin(x, y) + 0.0,
    "max(x, y) + 0.0": lambda x, y: np.fmax(x, y) + 0.0,
    "i32(x == y) + 2 * i32(x < y) + 4 * i32(x <= y)": (
        lambda x, y: (x == y) + 2 * (x < y) + 4 * (x <= y)
    ),
    "f32(x)": lambda x, y: x.astype("f4"),
    "f16(x)": lambda x, y: x.astype("f2"),
    **{
        f"{name}(if f64.isnan(x) then 0.0 else x)": lambda x, y, dtype=dtype: saturated(x, dtype)
        for name, dtype in {"i32": "i4", "u32": "u4", "i64": "i8", "u64": "u8"}.items()
    },
}


@cache
def program(source, gpu, mode="exact"):
    profile = with_float64_mode(BASELINES[gpu], mode)
    assert not complaints(wyn.compile(source, profile).module, gpu)
    return wyn.loads(source, profile=profile, verify=True)


def results(operations, type, gpu, x, y, mode="exact"):
    """For each operation: its text, what the device gives, and what NumPy does."""
    row = ", ".join(f"T({text})" for text in operations)
    source = f"""#[compute] entry main(xs: [n]T, ys: [n]T) [n][{len(operations)}]T =
                   map2(|x, y| [{row}], xs, ys)""".replace("T", type)
    columns = program(source, gpu, mode).main(x, y).T
    for (text, function), found in zip(operations.items(), columns, strict=True):
        yield text, found, function(x, y).astype(x.dtype)


def assert_none(is_wrong, text, *columns):
    assert not is_wrong.any(), (text, [column[is_wrong][:3].tolist() for column in columns])


def assert_same_bits(operations, type, gpu, x, y):
    for text, found, wanted in results(operations, type, gpu, x, y):
        is_wrong = found.view("u8") != wanted.view("u8")
        assert_none(is_wrong & ((found == found) | (wanted == wanted)), text, x, y, found, wanted)


def patterns(rng, count=COUNT):
    """Random bits, with the long runs of zeros and of ones that carry, borrow and tie."""
    bits, low, high = (rng.integers(0, top, count, "u8") for top in (1 << 64, 64, 64))
    run = (np.uint64(1) << low) - np.uint64(1) << high
    return np.choose(rng.integers(0, 4, count), [bits, bits | run, bits & ~run, run])


def with_edges(edges, dtype, x, y):
    pairs = np.array(list(itertools.product(edges, edges)), dtype).T
    return np.concatenate([pairs[0], x]), np.concatenate([pairs[1], y])


@cache
def integers():
    rng = np.random.default_rng(1)
    x, y = (patterns(rng) >> rng.integers(0, 64, COUNT, "u8") for _ in "xy")
    x[::3] = y[::3] * (x[::3] >> 20) - (x[::3] & 1)  # Quotients that are whole, or just short.
    x, y = (np.where(rng.random(COUNT) < 0.3, -each, each) for each in (x, y))
    edges = {
        (1 << n) + step & (1 << 64) - 1 for n in (0, 16, 31, 32, 63, 64) for step in (-1, 0, 1)
    }
    return with_edges(sorted(edges), "u8", x, y)


@cache
def doubles():
    """Of every size, and pairs whose sum cancels or whose product is about to leave the range."""
    rng = np.random.default_rng(2)

    def with_exponents(exponents):
        fields = np.clip(exponents, 0, 0x7FF).astype("u8") << 52
        return (patterns(rng) & 0x800F_FFFF_FFFF_FFFF | fields).view("f8")

    def near(centres, spread):
        return rng.choice(centres, COUNT) + rng.integers(-spread, spread + 1, COUNT)

    first = np.where(
        rng.random(COUNT) < 0.3, near([1023], 1024), near([0, 897, 1023, 1060, 2046], 30)
    )
    others = [first + near([0], 2), first + near([0], 60), near([1023, 3069], 55) - first]
    x, y = with_exponents(first), with_exponents(np.choose(rng.integers(0, 3, COUNT), others))
    x[::16] = y[::16].astype("f4").astype("f8") ** 2
    info = np.finfo("f8")
    sizes = [0, info.smallest_subnormal, info.tiny, 0.5, 1, 1.5, 2.5, 2.0**31, 2.0**32, 2.0**52]
    sizes += [2.0**63, 2.0**64, 2.0**-150, 2.0**128 - 2.0**103, info.max, np.inf, np.nan]
    return with_edges([sign * size for size in sizes for sign in (1.0, -1.0)], "f8", x, y)


@gpus
@pytest.mark.parametrize("type", ["i64", "u64"])
def test_integers(type, gpu):
    def check(x, y):
        dtype = f"{type[0]}8"
        assert_same_bits(INTEGER_OPERATIONS, type, gpu, x.view(dtype), y.view(dtype))

    check(*integers())
    words = st.integers(0, (1 << 64) - 1)

    @examples
    @given(st.lists(st.tuples(words, words), min_size=1))
    def holds_for(pairs):
        check(*np.array(pairs, "u8").T.copy())

    holds_for()


@gpus
def test_exact_doubles(gpu):
    operations = ARITHMETIC | WITHOUT_ROUNDING
    assert_same_bits(operations, "f64", gpu, *doubles())

    @examples
    @given(st.lists(st.tuples(st.floats(), st.floats()), min_size=1))
    def holds_for(pairs):
        assert_same_bits(operations, "f64", gpu, *np.array(pairs).T.copy())

    holds_for()


def as_pair(x):
    """Cut to the 48 bits that a pair of `f32` always holds."""
    return (x.view("u8") & ~np.uint64(31)).view("f8")


@gpus
def test_fast_doubles(gpu):
    """The drivers here turn `(a + b) - b` into `a`, which would leave the accuracy of an `f32`."""
    operations = ARITHMETIC | WITHOUT_ROUNDING

    def check(x, y):
        x, y = as_pair(x), as_pair(y)
        for text, found, wanted in results(operations, "f64", gpu, x, y, "fast"):
            error = FAST_ERROR if text in ARITHMETIC or "64(if" in text else 0
            is_close = np.abs(found - wanted) <= error * np.abs(wanted)
            is_right = is_close | (found == wanted) | (np.isnan(found) & np.isnan(wanted))
            assert_none(~is_right, text, x, y, found, wanted)

    rng = np.random.default_rng(3)
    x, y = (
        (patterns(rng) & 0x800F_FFFF_FFFF_FFFF | rng.integers(985, 1061, COUNT, "u8") << 52).view(
            "f8"
        )
        for _ in "xy"
    )
    y[::4] = x[::4] * (1 + 2.0 ** rng.uniform(-50, -1, len(x[::4])))
    x[::5] = np.round(x[::5]) + 0.5
    check(x, y)
    sizes = st.floats(2.0**-38, 2.0**38)
    numbers = sizes | sizes.map(np.negative)

    @examples
    @given(st.lists(st.tuples(numbers, numbers), min_size=1))
    def holds_for(pairs):
        check(*np.array(pairs).T.copy())

    holds_for()


def is_precise(*columns):
    """Whether all are in the range where a pair has its 48 bits."""
    sizes = np.abs(columns)
    return ((sizes > 2.0**-76) & (sizes < 2.0**126)).all(axis=0)


@gpus
def test_fast_doubles_over_their_whole_range(gpu):
    rng = np.random.default_rng(6)
    x, y = as_pair(rng.choice([-1, 1], (2, COUNT)) * 2.0 ** rng.uniform(-76, 126, (2, COUNT)))
    for text, found, wanted in results(ARITHMETIC | WITHOUT_ROUNDING, "f64", gpu, x, y, "fast"):
        is_close = np.abs(found - wanted) <= FAST_ERROR * np.abs(wanted)
        assert_none(is_precise(wanted) & ~is_close, text, x, y, found, wanted)


@gpus
def test_fast_doubles_have_the_range_of_singles(gpu):
    x = np.array([1e300, -1e39, 1e-300, np.nan, 1e38, 1e-30, 0.0, -1e30])
    y = np.array([1.0, 1.0, 1.0, 1.0, 1.0, 1e-3, 0.0, 1e30])
    operations = ARITHMETIC | WITHOUT_ROUNDING
    found = {text: column for text, column, _ in results(operations, "f64", gpu, x, y, "fast")}
    np.testing.assert_array_equal(found["x"][:4], [np.inf, -np.inf, 0, np.nan])
    wanted = [np.inf, -np.inf, 0, np.nan, 1e38, 1e-33, 0, -np.inf]
    np.testing.assert_allclose(found["x * y"], wanted, rtol=1e-6)
    wanted = [np.inf, -np.inf, 1, np.nan, 1e38, 1e-3, 0, 0]
    np.testing.assert_allclose(found["x + y"], wanted, rtol=1e-6)


@gpus
def test_storing_a_fast_double_does_not_change_it(gpu):
    source = """
        #[compute] entry work(xs: [n]f64, ys: [n]f64) [n]f64 = map2(|x, y| x + x * y, xs, ys)
        #[compute] entry same(xs: [n]f64, ys: [n]f64, zs: [n]f64) [n]bool =
          map3(|x, y, z| x + x * y == z, xs, ys, zs)
    """
    rng = np.random.default_rng(4)
    x = (patterns(rng) & 0x800F_FFFF_FFFF_FFFF | 0x3FF << 52).view("f8")
    y = rng.normal(size=COUNT) * 2.0 ** rng.integers(-70, 2, COUNT)
    prog = program(source, gpu, "fast")
    assert_none(~prog.same(x, y, prog.work(x, y)), "x + x * y", x, y)


FUNCTIONS = {name: STOOD_IN[name] for name in ("sin", "asin", "atan2", "exp", "log", "pow")}
"""A driver takes a second over each. The others are made of the same parts."""


def apply_function(name, gpu, mode, columns):
    call = f"f64.{name}({', '.join('xy'[: len(columns)])})"
    source = f"#[compute] entry main(xs: [n]f64, ys: [n]f64) [n]f64 = map2(|x, y| {call}, xs, ys)"
    return program(source, gpu, mode).main(columns[0], columns[-1])


@pytest.mark.parametrize("name", FUNCTIONS)
def test_exact_functions(name):
    columns = arguments(FUNCTIONS[name], np.float64, 2000)
    assert_within(4, apply_function(name, "wgsl", "exact", columns), FUNCTIONS[name], columns)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_fast_functions(name):
    function = FUNCTIONS[name]
    columns = [as_pair(column) for column in arguments(function, np.float64, 2000)]
    in_range = is_precise(*columns, function(*columns))
    columns = [column[in_range] for column in columns]
    found, wanted = apply_function(name, "spirv", "fast", columns), function(*columns)
    scale = np.abs(wanted)
    if name == "sin":  # As if the argument were off by so much.
        scale += np.minimum(np.abs(columns[0]), 2.0**20)
    elif name == "pow":
        scale *= 1 + np.abs(np.log(scale))
    assert in_range.mean() > 0.2
    assert_none(~(np.abs(found - wanted) <= FAST_ERROR * scale), name, *columns, found, wanted)


OPERATORS = """
    def table: [3]T = [T(1), T(20), T(5000000000i64)]
    #[compute] entry sums(xs: []T) []T = scan((+), T(0), xs)
    #[compute] entry large(xs: []T, k: vec2T) []T = filter(|x| x > k.y, xs)
    #[compute] entry mixed(#[storage(binding=0, access=read)] ps: []{a: u8, b: T}) []T =
      map(|p| p.b + table[i32(p.a)], ps)
    #[compute] entry counted(n: i64) T = loop x = T(0) for i < n do x + T(i << 31)
"""


@pytest.mark.parametrize(
    ("type", "mode", "gpu"),
    [("i64", "exact", "spirv"), ("f64", "exact", "wgsl"), ("f64", "fast", "spirv")],
)
def test_every_kind_of_memory(type, mode, gpu):
    """Workgroup memory, scratch, constants, a table, a record's field, and a loop's counter."""
    prog = program(OPERATORS.replace("T", type), gpu, mode)
    small = np.random.default_rng(5).integers(0, 3, 20_011)
    xs = (small * ((1 << 31) + 1)).astype(f"{type[0]}8")
    np.testing.assert_array_equal(prog.sums(xs), xs.cumsum(), strict=True)
    np.testing.assert_array_equal(prog.large(xs, [0, 1 << 32]), xs[small == 2], strict=True)
    found = prog.mixed({"a": small.astype("u1"), "b": xs})
    np.testing.assert_array_equal(found, xs + np.array([1, 20, 5 * 10**9])[small], strict=True)
    assert prog.counted(100) == 4950 << 31


def test_only_what_is_reached_is_emulated():
    def module(body):
        source = f"""def unreached(x: f64) f64 = f64.sin(x)
                     #[compute] entry main(x: f32, y: f32) f32 = {body}"""
        return wyn.compile(source, "webgpu-baseline").module

    assert "64" not in module("x + f32(1.0f64 / 3.0)")
    product = module("f32(f64(x) * f64(y))")
    assert "mul_f64" in product and "add_f64" not in product and "div_f64" not in product


def test_linked_code_cannot_be_emulated():
    source = """#[linked("f")] extern f(x: i64) i32
                #[compute] entry main(x: i64) i32 = f(x)"""
    assert not complaints(wyn.compile(source, "vulkan-full").module, "spirv")
    with pytest.raises(wyn.CompileError, match=r"extern-type.*`i64`.*`vulkan-baseline` lacks"):
        wyn.compile(source, "vulkan-baseline")


@pytest.mark.parametrize(
    ("body", "has_calls"), [("x * x + x", False), ("f64.pow(x, f64.sin(x))", True)]
)
def test_a_driver_is_not_left_to_inline_much_emulation(body, has_calls):
    module = wyn.compile(f"entry main(x: f64) f64 = {body}", "vulkan-baseline").module
    text = subprocess.run(["spirv-dis", "-"], input=module, capture_output=True, check=True).stdout
    assert (b"DontInline" in text) == has_calls
