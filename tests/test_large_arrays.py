"""The parallel operators against NumPy, at awkward and large lengths, under baseline limits."""

from functools import cache

import numpy as np
import pytest

import wyn
from wyn.artifact.profile import BASELINES
from wyn.backends.wgsl.expressions import FROM_BITS

pytestmark = pytest.mark.sampled(4)

SOURCE = """
type stretch = (i32, i32, i32, i32)
def single(x: i32) stretch = let gain = i32.max(x, 0) in (gain, gain, gain, x)
def join(a: stretch, b: stretch) stretch =
  (i32.max(i32.max(a.0, b.0), a.2 + b.1), i32.max(a.1, a.3 + b.1),
   i32.max(b.2, a.2 + b.3), a.3 + b.3)

#[compute] entry mapped(xs: []i32) []i32 = map(|x| 3 * x + 1, xs)
#[compute] entry total(xs: []i32) i32 = reduce((+), 0, map(|x| x * x, xs))
#[compute] entry prefixes(xs: []i32) []i32 = scan((+), 0, xs)
#[compute] entry best(xs: []i32) i32 = (reduce(join, (0, 0, 0, 0), map(single, xs))).0
#[compute] entry latest(xs: []i32) []i32 = scan(|a, b| if b == 0 then a else b, 0, xs)
#[compute] entry kept(xs: []i32) ?k. [k]i32 = map(|x| x + 1, filter(|x| x > 0, xs))
#[compute] entry counts(xs: []i32) [7]i32 =
  reduce_by_index(replicate(7, 0), (+), 0, xs, map(|_| 1, xs))
#[compute] entry ordered(xs: []i32) []i32 = sort(xs)
#[compute] entry spread(rows: [][]i32) [][]i32 =
  map(|row| let peak = i32.maximum(row)
            let total = i32.sum(map(|x| peak - x, row)) in map(|x| total + x, row), rows)
"""


def best(xs):
    sums = np.cumsum(np.r_[0, xs])
    return (sums - np.minimum.accumulate(sums)).max()


REFERENCES = {
    "mapped": lambda xs: 3 * xs + 1,
    "total": lambda xs: (xs * xs).sum(),
    "prefixes": np.cumsum,
    "best": best,
    "latest": lambda xs: xs[np.maximum.accumulate(np.where(xs, np.arange(len(xs)), 0))],
    "kept": lambda xs: xs[xs > 0] + 1,
    "counts": lambda xs: np.bincount(xs[(xs >= 0) & (xs < 7)], minlength=7),
}


@cache
def program(target):
    return wyn.loads(SOURCE, on=target, profile=BASELINES[target])


@pytest.mark.parametrize("length", [0, 1, 255, 256, 257, 65_537, 2**22 + 1, 2**24])
def test_operators(length, target):
    xs = np.random.default_rng(length).integers(-9, 10, length, np.int32)
    for entry, reference in REFERENCES.items():
        expected = reference(xs)
        assert np.array_equal(program(target)[entry](xs), expected), entry


@pytest.mark.parametrize("scalar", ["f32", "u8", "i64"])
def test_sorts_of_rows_that_fit_a_workgroup_or_not(scalar, target):
    source = f"""entry main(m: [][][]{scalar}) ([][][]{scalar}, [][][]i32) =
      (map(|x| map(sort, x), m), map(|x| map(argsort, x), m))"""
    main = wyn.loads(source, on=target, profile=BASELINES[target], verify=True).main
    rng, dtype = np.random.default_rng(0), f"{scalar[0]}{int(scalar[1:]) // 8}"
    for shape in (5, 700), (1500, 1), (700, 7), (41, 257), (2, 2048), (2, 2049), (0, 5), (4, 0):
        m = (rng.integers(-99, 99, (2, *shape)) * 0x01010101_01010101).astype(dtype)
        m.ravel()[::11] = np.nan if scalar == "f32" else 1
        values, indices = main(m)
        np.testing.assert_array_equal(values, np.sort(m))
        np.testing.assert_array_equal(indices, np.argsort(m, stable=True))


@pytest.mark.parametrize("length", [0, 1, 1535, 1536, 1537, 65_537])
def test_sort(length, target):
    xs = np.random.default_rng(length).integers(-(2**31), 2**31, length, np.int32)
    assert np.array_equal(program(target).ordered(xs), np.sort(xs))


@pytest.mark.parametrize(
    "shape", [(3, 0), (3, 4096), (3, 4097), (3, 8191), (3, 8192), (2, 70_001), (1100, 4100)]
)
def test_a_chain_of_folds_along_rows(shape, target):
    rows = np.random.default_rng(shape).integers(-9999, 9999, shape, np.int32)
    peaks = rows.max(1, keepdims=True, initial=-9999)
    expected = (peaks - rows).sum(1, keepdims=True) + rows
    assert np.array_equal(program(target).spread(rows), expected)


def test_extremes_of_finite_data_start_from_no_infinity():
    def has_infinity(entry):
        return FROM_BITS in wyn.compile(f"#[compute] entry {entry}", "webgpu-baseline").module

    assert has_infinity("main(x: f32) f32 = x - f32.inf")
    assert not has_infinity(
        """main(xs: []f32, m: [][]f32) (f32, i32, []f32, []f32) =
             (f32.maximum(xs), argmin(xs), map(f32.minimum, m), scan(f32.max, -f32.inf, xs))"""
    )
