"""Every schedule of an `f32` sum, on equal terms, whose rounding errors all point one way."""

from functools import cache

import numpy as np
import pytest

import wyn
from wyn.artifact.profile import BASELINES

pytestmark = pytest.mark.sampled(4)

SOURCE = """
def terms(n: i32, x: f32) [n]f32 = tabulate(n, |i| x + f32(i < 0))

#[compute] entry total(n: i32, x: f32) f32 = f32.sum(terms(n, x))
#[compute] entry stored(xs: []f32) f32 = reduce((+), 0.0, xs)
#[compute] entry prefixes(xs: []f32) (f32, []f32) = (f32.sum(xs), scan((+), 0.0, xs))
#[compute] entry costly(xs: []f32) []f32 = scan((+), 0.0, map(|x| f32.exp(x - 0.1) * x, xs))
#[compute] entry rows(m: [][]f32) []f32 = map(f32.sum, m)
#[compute] entry columns(m: [][]f32) []f32 = map(f32.sum, transpose(m))
#[compute] entry row_prefixes(m: [][]f32) [][]f32 = map(|row| scan((+), 0.0, row), m)
#[compute] entry uneven(xs: []f32, cuts: []i32) []f32 = map(|c| f32.sum(xs[c..]), cuts)
#[compute] entry kept(xs: []f32) f32 = f32.sum(filter(|x| x > 0.0, xs))
#[compute] entry edged(xs: [n]f32) f32 = f32.sum(tabulate(n, |i| xs[i32.max(i - 1, 0)]))
#[compute] entry beside(xs: []f32) (f32, f32) =
  reduce(|(a, b), (c, d)| (a + c, if d > 0.0 then d else b), (0.0, 0.0), zip(xs, xs))
#[compute] entry binned(xs: [n]f32) [2]f32 =
  reduce_by_index(replicate(2, 0.0), (+), 0.0, tabulate(n, |i| i & 1), xs)
#[compute] entry many_bins(m: i32, at: [n]i32, xs: [n]f32) [m]f32 =
  reduce_by_index(replicate(m, 0.0), (+), 0.0, at, xs)
"""
TERM = float(np.float32(0.1))
N = 1 << 22


@cache
def program(target):
    return wyn.loads(SOURCE, on=target, profile=BASELINES[target])


def assert_sums(actual, counts):
    assert np.abs(np.asarray(actual, np.float64) / (TERM * np.asarray(counts)) - 1).max() < 1e-5


def test_sums_under_a_condition(target):
    source = """entry main(xs: [n]f32) ([]f32, f32, f32) =
      (segmented_scan((+), 0.0, tabulate(n, (== 5)), xs),
       reduce(|a, b| if b == 0.0 then a else a + b, 0.0, xs),
       hist(replicate(n + 1, 0.0), (+), 0.0, map(i32, xs), xs)[0])"""
    prefixes, *totals = wyn.loads(source, on=target).main(np.full(N, TERM, np.float32))
    assert_sums(prefixes, np.r_[1:6, 1 : N - 4])
    assert_sums(totals, N)


def test_a_sum_of_two_to_the_26(target):
    assert_sums(program(target).total(1 << 26, TERM), 1 << 26)
    assert program(target).total((1 << 25) + 4, 1.0) == (1 << 25) + 4


@pytest.mark.parametrize("length", [5000, 100_003, N])
def test_sums_of_one_array(length, target):
    own, xs = program(target), np.full(length, TERM, np.float32)
    total, prefixes = own.prefixes(xs)
    assert_sums([own.stored(xs), total, own.kept(xs), own.edged(xs), own.beside(xs)[0]], length)
    for scanned in (prefixes, own.costly(xs)):
        assert_sums(scanned, np.arange(1, length + 1))
    assert_sums(own.binned(xs), [(length + 1) // 2, length // 2])


@pytest.mark.parametrize("rows", [1, 2, 16, 1024])
def test_sums_of_rows(rows, target):
    own, m = program(target), np.full((rows, N // rows), TERM, np.float32)
    assert_sums([own.rows(m), own.columns(m.T.copy())], N // rows)
    assert_sums(own.row_prefixes(m), np.arange(1, N // rows + 1))


@pytest.mark.parametrize("bins", [50_000, N // 2, 5 * N])
def test_frequent_bins_among_many(bins, target):
    rng = np.random.default_rng(0)
    at = np.where(rng.random(N) < 0.9, rng.integers(0, 3, N) * 4099, rng.integers(0, bins, N))
    sums, counts = (
        program(target).many_bins(bins, at, np.full(N, TERM)),
        np.bincount(at, None, bins),
    )
    assert_sums(sums[counts > 0], counts[counts > 0])
    assert not sums[counts == 0].any()


@pytest.mark.parametrize("bins", [4099, 5 * N])
def test_many_bins_that_each_get_many_terms(bins, target):
    apart = bins // 4099
    at, xs = np.arange(N) % 4099, np.full(N, TERM)
    xs[0] = np.inf
    sums = program(target).many_bins(bins, at * apart, xs)[::apart][:4099]
    assert_sums(sums[1:], np.bincount(at)[1:])
    assert sums[0] == np.inf


@pytest.mark.parametrize(("bins", "length"), [(50_000, 4 * N), (5 * N, N)])
def test_a_bin_that_is_frequent_only_after_many_others(bins, length, target):
    at = np.random.default_rng(0).integers(1, 50_000, length, np.int32)
    at[length // 2 :] = 0
    sums = program(target).many_bins(bins, at, np.full(length, TERM, np.float32))
    assert_sums(sums[0], length // 2)


def test_a_bin_that_is_frequent_in_turns(target):
    """Each workgroup's cache is full by then, and the whole device adds to one address."""
    at = np.random.default_rng(0).integers(1, 50_000, (1024, 8192), np.int32)
    at[:, 6000:] = 0
    sums = program(target).many_bins(50_000, at.ravel(), np.full(at.size, TERM, np.float32))
    assert_sums(sums, np.bincount(at.ravel()))


def test_sparse_bins_of_several_sums(on):
    source = """entry main(at: [n]i32, xs: [n]f32) ([]f32, []i32, []f32) =
      unzip3(hist(replicate(100 * n, (1000.0, 0, 0.0)),
                  |(a, b, c), (x, y, z)| (a + x, b + y, c + z),
                  (0.0, 0, 0.0), at, map(|x| (x, 1, 2 * x), xs)))"""
    at = np.r_[np.arange(3000) * 257, np.full(5000, 3), -1, 10**9].astype(np.int32)
    first, counts, second = wyn.loads(source, on=on).main(at, np.full(len(at), TERM))
    assert (counts == np.bincount(at[:-2], None, len(counts))).all()
    assert_sums(first, counts + 1000 / TERM)
    assert_sums(second[counts > 0], 2 * counts[counts > 0])


def test_sparse_bins_of_costly_values(target):
    source = """entry main(xs: [n]f32) f32 =
      let costly = |x| loop y = x for _ < 50 do f32.max(y * x, x) in
      hist(replicate(8 * n, 0.0), (+), 0.0, map(i32, xs), map(costly, xs))[0]"""
    assert_sums(wyn.loads(source, on=target).main(np.full(100_000, TERM, np.float32)), 100_000)


def test_the_interpreter_keeps_the_bound():
    own, xs = wyn.loads(SOURCE, on="interp"), np.full(70_001, TERM, np.float32)
    assert_sums(own.prefixes(xs)[1], np.arange(1, len(xs) + 1))
    assert_sums(own.binned(xs), [35_001, 35_000])


def test_sums_inside_a_thread(target):
    cuts = np.int32([0, 3, N // 2])
    assert_sums(program(target).uneven(np.full(N, TERM, np.float32), cuts), N - cuts)


def test_an_infinite_term_keeps_a_long_sum_infinite(target):
    xs = np.ones(100_000, np.float32)
    xs[7] = np.inf
    assert program(target).stored(xs) == np.inf
    assert np.isposinf(program(target).prefixes(xs)[1][7:]).all()


@pytest.mark.parametrize(("bins", "length"), [(2, 0), (2, 100), (2, 300_000), (1_000_000, 100_000)])
def test_histograms_inside_a_thread(bins, length, target):
    source = """entry main(bins: i32, m: [][n]f32) ([]f32, []i32) =
      let add = |(a, b), (c, d)| (a + c, i32.max(b, d))
      let last = |row|
        let at = tabulate(n, |i| (bins - 1) * (i & 1)) in
        hist(replicate(bins, (1.0, 0)), add, (0.0, 0), at, zip(row, at))[bins - 1] in
      unzip(map(last, m))"""
    sums, _ = wyn.loads(source, on=target).main(bins, np.full((3, length), TERM, np.float32))
    assert_sums(sums, length // 2 + 1 / TERM)


OF_ROWS = """
def add(x: [w]f32, y: [w]f32) [w]f32 = map2((+), x, y)

entry prefixes(m: [][w]f32) [][w]f32 = scan(add, replicate(w, 0.0), m)
entry totals(ms: [][][w]f32) [][w]f32 = map(|m| reduce(add, replicate(w, 0.0), m), ms)
entry binned(m: [n][w]f32) [][w]f32 =
  hist(replicate(2, replicate(w, 0.0)), add, replicate(w, 0.0), tabulate(n, (& 1)), m)
entry of_pairs(m: [][h][w]f32) ([][h][w]f32, []f32) =
  let zero = (replicate(h, replicate(w, 0.0)), 0.0) in
  unzip(scan(|(a, b), (c, d)| (map2(add, a, c), b + d), zero, map(|x| (x, x[0, 0]), m)))
entry in_segments(m: [n][w]f32) [n][w]f32 =
  segmented_scan(add, replicate(w, 0.0), tabulate(n, (== 1)), m)
entry slopes(m: [n][w]f32) [n][w]f32 =
  vjp(|m| scan(add, replicate(w, 0.0), m), m, replicate(n, replicate(w, 1.0)))
entry shifted(m: [][w]f32) [][w]f32 =
  let compose = |(k, x), (j, y)| (k + j, add(x, rotate(k, y))) in
  map((.1), scan(compose, (0, replicate(w, 0.0)), map(|row| (1, row), m)))
"""


@cache
def of_rows(target):
    return wyn.loads(OF_ROWS, on=target, verify=True)


@pytest.mark.parametrize("length", [2, 100, 100_000])
def test_sums_of_whole_rows(length, target):
    own, m = of_rows(target), np.full((length, 3), TERM, np.float32)
    counts = np.arange(1, length + 1)
    assert_sums(own.prefixes(m).T, counts)
    assert_sums(own.totals(np.stack([m, m])), length)
    assert_sums(own.binned(m), length // 2)
    assert_sums(own.in_segments(m).T, np.r_[1, counts[:-1]])
    for part in own.of_pairs(m[:, None]):
        assert_sums(part.T, counts)


def test_rows_keep_their_derivative_and_other_operators_their_meaning(target):
    m = np.arange(600, dtype=np.float32).reshape(200, 3)
    assert (np.arange(200, 0, -1) == of_rows(target).slopes(m).T).all()
    rolled = [np.roll(row, -k) for k, row in enumerate(m)]
    assert (of_rows(target).shifted(m) == np.cumsum(rolled, 0)).all()


@pytest.mark.parametrize("bins", [3, 5000, 5 * N])
def test_a_histogram_in_a_program_that_draws(bins, target):
    source = """
      #[compute] entry main(m: i32, xs: []f32) f32 =
        hist(replicate(m, 0.0), (+), 0.0, map(i32, xs), xs)[0]
      #[fragment] entry show() f32 = 1.0"""
    assert_sums(wyn.loads(source, on=target).main(bins, np.full(N, TERM, np.float32)), N)


@pytest.mark.parametrize("scalar", ["f16", "f32"])
def test_a_product_with_a_long_inner_dimension(scalar, target):
    source = f"""entry main(a: [n][k]{scalar}, b: [k][m]{scalar}) [n][m]f32 =
      map(|x| map(|y| f32.sum(map2(|p, q| f32(p) * f32(q), x, y)), transpose(b)), a)"""
    a = np.full((64, 40_000), TERM, scalar.replace("f", "float"))
    products = wyn.loads(source, on=target).main(a, np.ones_like(a.T))
    assert_sums(products, 40_000 * float(a[0, 0]) / TERM)


@pytest.mark.parametrize("bins", [3, 5000])
def test_a_histogram_in_a_rendering_that_goes_through_naga(bins, cli, tmp_path):
    scene, picture = tmp_path / "scene.wyn", tmp_path / "out.npy"
    scene.write_text(f"""
      #[compute] entry sums(m: i32) []f32 =
        hist(replicate(m, 0.0), (+), 0.0, replicate({N}, 0), replicate({N}, 0.1))
      #[fragment] entry show(sums_output: []f32) f32 =
        f32(abs(sums_output[0] / ({N} * 0.1) - 1) < 1e-5)""")
    cli("render", str(scene), "-o", str(picture), "--size", "1x1", "-t", "spirv", f"m={bins}")
    assert np.load(picture)[0, 0, 0] == 1
