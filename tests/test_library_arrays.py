"""The array functions that the prelude composes, against NumPy, over many workgroups."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import wyn

pytestmark = pytest.mark.sampled(4)

SOURCE = """
#[compute] entry kept(xs: []f32) []f32 = filter((> 0.5), xs)
#[compute] entry parted(xs: []f32) ([]f32, []f32) = partition((> 0.5), xs)
#[compute] entry sorted(xs: []f32) []f32 = sort(xs)
#[compute] entry order(xs: [n]f32) [n]i32 = sort_by_key(|i| xs[i], iota(n))
#[compute] entry extremes(xs: []f32) (i32, i32) = (argmin(xs), argmax(xs))
#[compute] entry before(xs: []f32) []i32 = exclusive_scan((+), 0, map(i32, xs))
#[compute] entry ages(xs: []f32) []i32 = segmented_scan((+), 0, map((> 2.0), xs), map(|_| 1, xs))
#[compute] entry moved(xs: []f32) []f32 = concat(rotate(-300, xs), reverse(xs))
#[compute] entry rows(xss: [][]f32) [][]f32 = map(sort, xss)
"""


def ages(xs):
    index = np.arange(len(xs))
    return index - np.maximum.accumulate(np.where(xs > 2, index, 0)) + 1


EXPECTED = {
    "kept": lambda xs: xs[xs > 0.5],
    "parted": lambda xs: (xs[xs > 0.5], xs[xs <= 0.5]),
    "sorted": np.sort,
    "order": lambda xs: np.argsort(xs, kind="stable"),
    "extremes": lambda xs: (xs.argmin(), xs.argmax()),
    "before": lambda xs: np.cumsum(xs.astype(int)) - xs.astype(int),
    "ages": ages,
    "moved": lambda xs: np.concatenate([np.roll(xs, 300), xs[::-1]]),
}


@cache
def program(target):
    return wyn.loads(SOURCE, target)


def with_repeats(shape):
    rng = np.random.default_rng(1)
    return rng.choice(rng.standard_normal(1000, np.float32), shape)


@pytest.mark.parametrize("entry", EXPECTED)
def test_against_numpy(entry, target):
    for length in (1, 257, 65_537):
        xs = with_repeats(length)
        got, want = program(target)[entry](xs), EXPECTED[entry](xs)
        for pair in zip(got, want, strict=True) if isinstance(want, tuple) else [(got, want)]:
            assert_array_equal(*pair)


def test_sorting_each_row(target):
    rows = with_repeats((300, 9))
    assert_array_equal(program(target).rows(rows), np.sort(rows))
