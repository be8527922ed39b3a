"""8- and 16-bit integers and `f16`, which share words in buffers, against NumPy."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import wyn
from wyn.artifact.profile import BASELINES, PRESETS
from wyn.backends.validate import complaints

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
examples = settings(max_examples=25, deadline=None, derandomize=True, database=None)

DTYPES = {"i8": "i1", "u8": "u1", "i16": "i2", "u16": "u2", "f16": "f2"}
FLOAT_OPERATIONS = {
    "x + y": np.add,
    "x - y": np.subtract,
    "x * y": np.multiply,
    "x * 0.1": lambda x, y: x * np.float16(0.1),
    "x + f16.inf": lambda x, y: x + np.float16(np.inf),
    "f16(x < y)": np.less,
    "f16(f32(x) * 1.0009766)": lambda x, y: x.astype("f4") * np.float32(1.0009766),
}
INTEGER_OPERATIONS = {
    "x + y": np.add,
    "x - y": np.subtract,
    "x * y": np.multiply,
    "x % y": np.fmod,
    "x / (y | 1)": lambda x, y: np.trunc(x / (y | 1).astype("f8")).astype("i4"),
    "!x ^ y": lambda x, y: ~x ^ y,
    "x << y": lambda x, y: x << (y & 8 * x.itemsize - 1),
    "x >> y": lambda x, y: x >> (y & 8 * x.itemsize - 1),
    "max(x, y)": np.maximum,
}


def operations(type):
    return FLOAT_OPERATIONS if type == "f16" else INTEGER_OPERATIONS


def source(type):
    """A row has an odd length, so the rows of neighbouring threads share a word."""
    return f"""
        #[compute] entry rows(xs: [n]T, ys: [n]T) [n][{len(operations(type))}]T =
          map2(|x, y| [{", ".join(operations(type))}], xs, ys)
        #[compute] entry put(into: *[]T, at: [n]i32, xs: [n]T) []T = scatter(into, at, xs)
    """.replace("T", type)


@cache
def program(type, profile):
    return wyn.loads(source(type), profile=profile, verify=True)


def check_rows(type, profile, x, y):
    found = program(type, profile).rows(x, y)
    for (text, function), column in zip(operations(type).items(), found.T, strict=True):
        wanted = function(x, y).astype(x.dtype)
        is_same = column.view(f"u{x.itemsize}") == wanted.view(f"u{x.itemsize}")
        is_wrong = ~is_same & ((column == column) | (wanted == wanted))
        assert not is_wrong.any(), (text, x[is_wrong][:3], y[is_wrong][:3], column[is_wrong][:3])


def every_value(type):
    """Each bit pattern, against several others."""
    dtype = np.dtype(DTYPES[type])
    x = np.arange(1 << 18).astype(f"u{dtype.itemsize}").view(dtype)
    return x, np.random.default_rng(1).permutation(x)


@pytest.mark.parametrize("type", DTYPES)
def test_arithmetic(type, target):
    check_rows(type, BASELINES[target].name, *every_value(type))

    @examples
    @given(arrays(DTYPES[type], st.tuples(st.just(2), st.integers(0, 9))))
    def holds_for(pair):
        check_rows(type, BASELINES[target].name, *pair)

    holds_for()


@pytest.mark.parametrize("type", DTYPES)
def test_writes_spare_the_rest_of_their_word(type, target):
    rng = np.random.default_rng(2)
    into, xs = (rng.integers(0, 100, size).astype(DTYPES[type]) for size in (100_003, 70_000))
    at = rng.permutation(len(into))[: len(xs)].astype("i4")
    found = program(type, BASELINES[target].name).put(into, at, xs)
    into[at] = xs
    np.testing.assert_array_equal(found, into, strict=True)


@pytest.mark.parametrize("profile", ["webgpu-f16", "vulkan-full"])
def test_native_f16(profile):
    target = PRESETS[profile].target
    native = wyn.compile(source("f16"), profile).module
    emulated = wyn.compile(source("f16"), BASELINES[target]).module
    mark = "enable f16;" if target == "wgsl" else b"\x11\0\2\0\x09\0\0\0"  # OpCapability Float16
    assert mark in native and mark not in emulated
    assert mark not in wyn.compile(source("u8"), profile).module
    assert not complaints(native, target)
    for_naga = wyn.compile(source("f16"), replace(PRESETS[profile], float_controls=False)).module
    assert not complaints(for_naga, target, through_wgpu=True)
    check_rows("f16", profile, *every_value("f16"))
