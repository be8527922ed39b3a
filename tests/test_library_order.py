"""Sorting, selection, segments and tables, against NumPy."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal

import wyn
from references import entry, quickly, seeds

pytestmark = pytest.mark.sampled(4)

SPECIAL = [0.0, -0.0, 1.0, -1.0, 2.5, 2.0**100, np.inf, -np.inf, np.nan]
lengths = st.sampled_from([0, 1, 2, 7, 16, 17, 101])
floats = arrays("f4", lengths, elements=st.sampled_from(SPECIAL), fill=st.nothing())
integers = arrays("i4", lengths, elements=st.integers(-4, 4), fill=st.nothing())
LONG = np.random.default_rng(0).integers(-999, 999, 5003).astype("f4")


def best_first(xs):
    return len(xs) - 1 - np.argsort(xs[::-1], kind="stable")[::-1]


@quickly
@given(floats, floats)
@example(LONG, LONG[:99] + 0.5)
def test_sorting_and_searching(on, xs, ys):
    order, distinct, places, merged = entry(
        on,
        """(xs: []f32, ys: []f32, others: []f32) ([]i32, []f32, []i32, []f32) =
        let sorted = xs[argsort(xs)] in
        (argsort(xs), unique(xs), map(|y| searchsorted(sorted, y), ys), merge(sorted, others))""",
    )(xs, ys, np.sort(ys))
    assert_array_equal(order, np.argsort(xs, kind="stable"))
    assert_array_equal(distinct, np.unique(xs))
    assert_array_equal(places, np.searchsorted(np.sort(xs), ys))
    assert_array_equal(merged, np.sort(np.concatenate([xs, ys])))


@quickly
@given(integers)
@example(LONG.astype("i4"))
@example(np.int32([2**31 - 1, -(2**31), 0]))
def test_unique_keys_that_lie_close(on, xs):
    assert_array_equal(entry(on, "(xs: []i32) []i32 = unique(xs)")(xs), np.unique(xs))


@quickly
@given(floats, seeds)
def test_keys_of_tuples(on, xs, rng):
    flags, small = rng.random(len(xs)) < 0.5, rng.integers(-2, 2, len(xs)).astype("i1")
    run = entry(on, "(a: [n]bool, b: [n]i8, c: [n]f32) []i32 = argsort(zip(a, zip(b, c)))")
    assert_array_equal(run(flags, small, xs), np.lexsort((xs, small, flags)))


@quickly
@given(floats)
def test_sort_by_is_stable_and_loses_nothing(on, xs):
    run = entry(on, "(xs: [n]f32) []i32 = sort_by(|i, j| xs[i] > xs[j], iota(n))")
    assert sorted(run(xs)) == list(range(len(xs)))
    numbers = xs[np.isfinite(xs)]
    assert_array_equal(run(numbers), np.argsort(-numbers, kind="stable"))


@quickly
@given(floats, st.sampled_from([0, 1, 3, 20, 1000]))
@example(LONG, 5)
def test_top_k(on, xs, k):
    k = min(k, len(xs))
    (values, indices), by_rows = entry(
        on,
        """(k: i32, xs: []f32, xss: [][]f32) (([]f32, []i32), [][]i32) =
        (top_k(k, xs), map(|row| top_k(k, row).1, xss))""",
    )(k, xs, np.stack([xs, -xs]))
    assert_array_equal(indices, best_first(xs)[:k])
    assert_array_equal(values, xs[indices])
    assert_array_equal(by_rows, [best_first(xs)[:k], best_first(-xs)[:k]])


@quickly
@given(integers, st.sampled_from([0, 0.1, 0.5, 0.75, 1]))
@example(LONG, 0.3)
@example(np.arange(31 * 200) % 31 == 0, 0.5)  # The sample sees only the ones.
@example(np.array([1, np.nan, 2]), 0)
def test_quantile(on, xs, q):
    xs = xs.astype("f4")
    found, medians = entry(
        on, "(q: f32, xs: []f32, xss: [][]f32) (f32, []f32) = (quantile(q, xs), map(median, xss))"
    )(q, xs, xs[None])
    wanted = np.quantile(xs.astype(float), [np.float32(q), 0.5]) if len(xs) else np.nan
    assert_allclose([found, *medians], wanted, atol=1e-5)


@quickly
@given(integers, integers)
def test_tables(on, xs, ys):
    (keys, lasts), (left, right), (heads, counts) = entry(
        on,
        """(xs: [n]i32, ys: []i32) (([]i32, []i32), ([]i32, []i32), ([]i32, []i32)) =
        (reduce_by_key(|a, b| if b < 0 then a else b, -1, xs, iota(n)), join(xs, ys),
        run_lengths(xs))""",
    )(xs, ys)
    assert_array_equal(keys, np.unique(xs))
    assert_array_equal(lasts, [np.flatnonzero(xs == key)[-1] for key in keys])
    assert_array_equal((left, right), np.nonzero(xs[:, None] == ys))
    assert_array_equal(np.repeat(heads, counts), xs)
    assert np.diff(heads).all()


@quickly
@given(integers)
def test_segments(on, sizes):
    offsets = np.cumsum([0, *sizes.clip(0)]).astype("i4")
    flat, totals = entry(
        on,
        """(sizes: []i32, offsets: []i32) ([]i32, []i32) =
        let flat = expand(|size| size, |size, i| 10 * size + i, sizes) in
        (flat, segmented_reduce((+), 0, offsets, flat))""",
    )(sizes, offsets)
    rows = [[10 * size + i for i in range(size)] for size in sizes]
    assert_array_equal(flat, [x for row in rows for x in row])
    assert_array_equal(totals, [sum(row) for row in rows])


M = np.arange(20, dtype="i4").reshape(4, 5)
AT = np.array([2, 0, 2], "i4")
SHAPES = {
    "m[at]": M[AT],
    "m[1..3, at]": M[1:3, AT],
    "[m[at, 4]]": [M[AT, 4]],
    "m[0][[map(u8, at), [1, 1, 4]]]": M[0][[AT, [1, 1, 4]]],
    "m[0..2..<4, 4..3...0]": M[::2, ::-1],
    "windows(2, pad(1, 2, -1, at))": [[-1, 2], [2, 0], [0, 2], [2, -1], [-1, -1]],
    "windows(5, at)": np.empty((0, 5)),
    "tabulate_3d(2, 2, 3, |i, j, k| i + j * k)[1]": [[1, 1, 1], [1, 2, 3]],
    "[map5(|a, b, c, d, e| a + b * c - d * e, at, m[0, ..3], at, at, at)]": [[-2, 0, 2]],
    "[unzip4(map4(|a, b, c, d| (d, c, b, a + 1), at, at, at, at)).3]": [AT + 1],
    "scatter_2d(m[..2, ..2], [(0, 1), (0, 2), (1, -1)], [7, 8, 9])": [[0, 7], [5, 6]],
    "hist_2d(m[..2, ..2], (+), 0, [(1, 0), (2, 0), (1, 0)], at)": [[0, 1], [9, 6]],
}


def test_shapes(on):
    types = ", ".join(["[][]i32"] * len(SHAPES))
    results = entry(on, f"(m: [][]i32, at: [3]i32) ({types}) = ({', '.join(SHAPES)})")(M, AT)
    for result, (text, wanted) in zip(results, SHAPES.items(), strict=True):
        assert_array_equal(result, wanted, text)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("top_k(4, xs).0", "cannot take 4 elements of an array of length 3"),
        ("segmented_reduce((+), 0, [0, 2, 1], xs)", "out of order: 2 comes before 1"),
        ("[i32(quantile(1.5, map(f32, xs)))]", "must be from 0 to 1"),
        ("expand(|_| 1 << 30, |x, _| x, xs)", "too many elements"),
        ("xs[xs]", "index 3 is out of bounds"),
    ],
)
def test_checks_name_the_callers_line(target, call, message):
    with pytest.raises(wyn.RunError, match=message) as caught:
        entry(target, f"(xs: []i32) []i32 =\n{call}")([1, 2, 3])
    assert caught.value.line == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(m: [][]i32) [][]i32 = sort(m)", "arrays and sums have no order"),
        ("(m: [][]i32, at: []i32) [][]i32 = m[at, at]", "only one array of indices"),
        ("(xs: []f32) []f32 = xs[xs]", "an index must be an integer"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(wyn.CompileError, match=message):
        entry("interp", text)


def test_top_k_of_long_rows(target):
    program = wyn.loads("entry f(k: i32, m: [][]f32) [][]i32 = map(|r| top_k(k, r).1, m)", target)
    rising = np.arange(333, dtype="f4")
    rows = np.stack([rising, -rising, rising % 7, np.where(rising % 100, rising % 90, np.nan)])
    wanted = np.array([best_first(row) for row in rows])
    for k in (0, 1, 16, 32, 33):
        assert program.f(k, rows).tolist() == wanted[:, :k].tolist()
    assert program.f(0, rows[:, :0]).shape == (4, 0)
