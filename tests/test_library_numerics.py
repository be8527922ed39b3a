"""`linalg`, `complex`, `fft`, `stats` and `random`, against NumPy and SciPy."""

import numpy as np
import pytest
import scipy.linalg
import scipy.special
import scipy.stats
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import wyn
from references import entry, quickly, seeds

pytestmark = pytest.mark.sampled(8)

sides = st.sampled_from([0, 1, 2, 3, 7])
RNG = np.random.default_rng(0)


def normal(rng, *shape):
    return rng.standard_normal(shape).astype("f4")


def close(got, wanted, tolerance=2e-5):
    assert np.shape(got) == np.shape(wanted)
    assert_allclose(got, wanted, rtol=0, atol=tolerance * np.abs(wanted).max(initial=1e-30))


def as_complex(pairs):
    return pairs[..., 0] + 1j * pairs[..., 1]


def conditioned(rng, n, condition):
    q, _ = np.linalg.qr(rng.standard_normal((n, n)))
    return ((q * np.geomspace(1, 1 / condition, n)) @ q.T).astype("f4")


@quickly
@given(sides, seeds)
@example(37, RNG)
def test_lu(on, n, rng):
    a = normal(rng, n, n)
    (rows, lower, upper), det = entry(
        on, "(a: [n][n]f32) (([]i32, [][]f32, [][]f32), f32) = (linalg.lu(a), linalg.det(a))"
    )(a)
    close(lower @ upper, a[rows])
    close(det, np.linalg.det(a), 1e-3)
    if n:
        close(upper, scipy.linalg.lu(a)[2], 1e-4)


@quickly
@given(sides, seeds, st.sampled_from([1, 1e5]))
@example(35, RNG, 100)
def test_solve_leaves_a_small_residual(on, n, rng, condition):
    a, b = rng.permutation(conditioned(rng, n, condition)), normal(rng, n)
    x, xs = entry(
        on,
        """(a: [n][n]f32, b: [n]f32, batch: [][n][n]f32) ([]f32, [][]f32) =
        (linalg.solve(a, b), map(|each| linalg.solve(each, b), batch))""",
    )(a, b, a[None])
    for found in (x, xs[0]):
        assert np.linalg.norm(a @ found - b) <= 1e-5 * np.linalg.norm(found)


@quickly
@given(sides, seeds)
@example(35, RNG)
def test_positive_definite_matrices(on, n, rng):
    a, b = conditioned(rng, n, 20), normal(rng, n)
    factor, factors, x = entry(
        on,
        """(a: [n][n]f32, lower: [][n][n]f32, b: [n]f32) ([][]f32, [][][]f32, []f32) =
        (linalg.cholesky(lower[0]), map(linalg.cholesky, lower),
         linalg.conjugate_gradient(|x| linalg.matvec(a, x), b, 1e-6, 100))""",
    )(a, np.tril(a)[None], b)
    close(factor, np.linalg.cholesky(a))
    close(factors[0], factor)
    close(x, np.linalg.solve(a, b), 1e-4)


@quickly
@given(sides, seeds)
def test_inverse_and_eigenvalues(on, n, rng):
    a = conditioned(rng, n, 20) - np.float32(1.5) * np.eye(n, dtype="f4") * (np.arange(n) == 0)
    inverse, (values, vectors) = entry(
        on, "(a: [n][n]f32) ([][]f32, ([]f32, [][]f32)) = (linalg.inverse(a), linalg.eigh(a))"
    )(a)
    close(inverse, np.linalg.inv(a), 1e-4)
    close(values, np.linalg.eigvalsh(a))
    close(vectors * values @ vectors.T, a)


@quickly
@given(sides, sides, seeds)
def test_qr_and_least_squares(on, n, m, rng):
    a, b = normal(rng, n, m), normal(rng, n)
    (q, r), x = entry(
        on,
        "(a: [n][]f32, b: [n]f32) (([][]f32, [][]f32), []f32) = (linalg.qr(a), linalg.lstsq(a, b))",
    )(a, b)
    for found, wanted in zip((q, r), np.linalg.qr(a), strict=True):
        close(found, wanted, 1e-4)
    close(x, np.linalg.lstsq(a, b)[0], 1e-3)


def test_doubles_solve_an_ill_conditioned_system():
    a = scipy.linalg.hilbert(9)
    x = entry("wasm", "(a: [n][n]f64, b: [n]f64) []f64 = linalg.solve(a, b)")(a, a.sum(1))
    close(x, np.ones(9), 1e-3)


@pytest.mark.parametrize(
    ("call", "a", "message"),
    [
        ("linalg.solve(a, a[0])", [[1, 2, 3], [4, 5, 6], [7, 8, 9]], "singular"),
        ("linalg.lstsq(a, a[0])", [[1, 2], [2, 4]], "singular"),
        ("linalg.cholesky(a)[0]", [[1, 2], [2, 1]], "not positive definite"),
    ],
)
def test_checks_name_the_callers_line(call, a, message):
    with pytest.raises(wyn.RunError, match=message) as caught:
        entry("wasm", f"(a: [n][n]f32) []f32 =\n{call}")(a)
    assert caught.value.line == 2


@quickly
@given(st.sampled_from([0, 1, 2, 8, 31, 37, 60, 64, 202]), seeds)
@example(1024, RNG)
@example(16 * 45, RNG)
def test_fft(on, n, rng):
    zs = as_complex(normal(rng, n, 2))
    found = entry(on, "(zs: []vec2f32) []vec2f32 = fft.forward(zs)")(zs)
    close(as_complex(found), np.fft.fft(zs) if n else zs, 1e-5)


@pytest.mark.parametrize("shape", [(1, 1), (5, 8), (4, 37)])
@pytest.mark.parametrize("on", ["wasm", "interp"])
@pytest.mark.slow
def test_other_transforms(on, shape):
    xs = np.random.default_rng(0).standard_normal(shape)
    found = entry(on, "(zs: [][]vec2f64) [][]vec2f64 = fft.inverse_2d(zs)")(xs + 1j)
    close(as_complex(found), np.fft.ifft2(xs + 1j), 1e-13)
    half, back, both = entry(
        on,
        """(xs: [n]f64, ys: []f64) ([]vec2f64, []f64, []f64) =
        let half = fft.forward_real(xs) in (half, fft.inverse_real(n, half), fft.convolve(xs,
        ys))""",
    )(xs[0], xs[:, 0])
    close(as_complex(half), np.fft.rfft(xs[0]), 1e-13)
    close(back, xs[0], 1e-13)
    close(both, np.convolve(xs[0], xs[:, 0]), 1e-13)


def test_nothing_overflows_before_the_result(on):
    root, logarithm, power = entry(
        on, "(z: vec2f32) []vec2f32 = [complex.sqrt(z), complex.log(z), complex.exp(@[89, 1])]"
    )([3e38, 3e38])
    z = 3e38 + 3e38j
    found = as_complex(np.float64([root, logarithm, [power[0], 0]]))
    assert_allclose(found, [np.sqrt(z), np.log(z), np.exp(89 + 1j).real], rtol=1e-4)


def test_a_determinant_whose_factors_overflow(on):
    a = np.diag(np.float32([-100] + [100] * 20 + [0.01] * 21))
    assert_allclose(entry(on, "(a: [n][n]f32) f32 = linalg.det(a)")(a), -1, rtol=1e-4)


def test_statistics_of_halves(on):
    found = entry(
        on,
        """(xs: []f16, ys: []f16) []f16 =
        [stats.logsumexp(xs), stats.softmax(xs)[0], stats.std(ys)]""",
    )(np.zeros(70_000, "f2"), np.float16([300, -300]))
    assert_allclose(found, [np.log(70_000), 1 / 70_000, 300], rtol=5e-3)


def test_complex_numbers(on):
    a, b = as_complex(normal(np.random.default_rng(0), 2, 20, 2))
    found = entry(
        on,
        """(xs: [n]vec2f32, ys: [n]vec2f32) [][]vec2f32 = map2(|a, b|
        [complex.mul(a, b), complex.div(a * 1e25, b * 1e25), complex.exp(a), complex.log(a),
         complex.sqrt(a)], xs, ys)""",
    )(a, b)
    close(as_complex(found).T, [a * b, a / b, np.exp(a), np.log(a), np.sqrt(a)])


@quickly
@given(st.sampled_from([2, 3, 101]), seeds)
def test_stats(on, n, rng):
    rows = normal(rng, 3, n) + 1000
    scalars, covariance, weights = entry(
        on,
        """(rows: [][]f32) ([]f32, [][]f32, []f32) = let xs = rows[0] in
        ([stats.mean(xs), stats.variance(xs), stats.logsumexp(xs), linalg.norm(map((* 1e30), xs))],
         stats.covariance(rows), stats.softmax(xs))""",
    )(rows)
    xs = rows[0].astype(float)
    wanted = [xs.mean(), xs.var(), scipy.special.logsumexp(xs), np.linalg.norm(xs) * 1e30]
    assert_allclose(scalars, wanted, rtol=1e-5)
    close(covariance, np.cov(rows))
    close(weights, scipy.special.softmax(xs))


def test_random(on):
    text = """(seed: u32, n: i32) ([]i32, []f32, []i32, []u32) =
        (tabulate(n, |i| random.integer(seed, u32(i), -3, 4)),
         tabulate(n, |i| random.exponential(seed, u32(i))),
         random.shuffle(seed, iota(n)), tabulate(n, |i| random.split(seed, u32(i))))"""
    dice, waits, order, children = entry(on, text)(7, 700)
    assert scipy.stats.chisquare(np.bincount(dice + 3)).pvalue > 0.01
    assert (dice.min(), dice.max()) == (-3, 3)
    assert scipy.stats.kstest(waits, "expon").pvalue > 0.01
    assert sorted(order) == list(range(700))
    assert abs(np.corrcoef(order, np.arange(700))[0, 1]) < 0.1
    assert len(set(children)) == 700
    assert_array_equal(order, entry("wasm", text)(7, 700)[2])
