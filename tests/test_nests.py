"""Every mapping of a nest against NumPy, at sizes that are no multiple of a tile."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import wyn
from wyn.artifact.expression import evaluate
from wyn.artifact.profile import BASELINES
from wyn.backends.validate import complaints
from wyn.egraph.fusion import driver
from wyn.egraph.rewriter import tidy

pytestmark = pytest.mark.sampled(4)

COMMON = """
def dot(xs: [n]T, ys: [n]T) T = reduce((+), 0, map2((*), xs, ys))
def matmul(a: [n][k]T, b: [k][m]T) [n][m]T = map(|x| map(|y| dot(x, y), transpose(b)), a)
def softmax(xs: [n]f32) [n]f32 =
  let ws = map(|x| f32.exp(x - f32.maximum(xs)), xs) in map(|w| w / f32.sum(ws), ws)
"""


def softmax(xs):
    ws = np.exp(xs - xs.max(-1, keepdims=True))
    return ws / ws.sum(-1, keepdims=True)


def distances(a, b):
    return ((a[:, None] - b) ** 2).sum(-1)


def convolution(images, filters):
    windows = sliding_window_view(images, filters.shape[2:], (2, 3))
    return np.einsum("ncyxij,ocij->noyx", windows, filters)


def padded_convolution(image, filters):
    return convolution(np.pad(image, [(0, 0), (1, 1), (1, 1)])[None], filters)[0]


def channels_last(image, filters):
    moved = image.transpose(2, 0, 1), filters.transpose(3, 2, 0, 1)
    return padded_convolution(*moved).transpose(1, 2, 0)


def padded_filter(image, taps):
    (a, b), (h, w) = taps.shape, image.shape
    padded = np.pad(image, [(a, 0), (0, b)])
    terms = [x * padded[a - dy :, dx:][:h, :w] for (dy, dx), x in np.ndenumerate(taps)]
    return sum(terms, np.zeros_like(image))


def blur(image, taps):
    padded = np.pad(image, [(0, 0), (0, len(taps) - 1)], "edge")
    return sliding_window_view(padded, len(taps), 1) @ taps


def last_nonzero(a, b):
    products = a[:, :, None] * b
    last = products.shape[1] - 1 - np.argmax(products[:, ::-1] != 0, 1)
    return np.take_along_axis(products, last[:, None], 1)[:, 0]


PRODUCTS = [(70, 37, 131), (9, 3001, 11), (1300, 9, 1500), (3, 50, 2)]
PRODUCTS += [(20, 0, 20), (0, 9, 20), (1, 9000, 1)]
# The entry, its reference, and the shapes of the arguments of each call.
PROGRAMS = {
    "product": (
        "(a: [n][k]f32, b: [k][m]f32) [n][m]f32 = matmul(a, b)",
        np.matmul,
        [((n, k), (k, m)) for n, k, m in PRODUCTS],
    ),
    "doubles": (
        "(a: [n][k]i64, b: [k][m]i64) [n][m]i64 = matmul(a, b)",
        np.matmul,
        [((33, 21), (21, 70))],
    ),
    "halves": (
        """(a: [n][k]f16, b: [k][m]f16) [n][m]f16 =
           map(|x| map(|y| f16.sum(map2((*), x, y)), transpose(b)), a)""",
        np.matmul,
        [((33, 21), (21, 71))],
    ),
    "dense": (
        """(xs: [n][k]f32, ws: [m][k]f32, bs: [m]f32) [n][m]f32 =
           map(|x| map2(|w, b| max(dot(x, w) + b, 0.0), ws, bs), xs)""",
        lambda xs, ws, bs: np.maximum(xs @ ws.T + bs, 0),
        [((50, 19), (77, 19), (77,)), ((10, 2500), (12, 2500), (12,))],
    ),
    "weighted gram": (
        """(xs: [n][d]f32, ws: [n]f32, ms: [d]f32) [d][d]f32 =
           tabulate_2d(d, d, |i, j|
             f32.sum(map2(|x, w| (x[i] - ms[i]) * w * (x[j] - ms[j]), xs, ws)))""",
        lambda xs, ws, ms: (xs - ms).T * ws @ (xs - ms),
        [((4000, 13), (4000,), (13,))],
    ),
    "batched chain": (
        """(q: [b][t][e]f32, k: [b][t][e]f32) [b][t][e]f32 =
           map2(|q, k| matmul(matmul(q, transpose(k)), k), q, k)""",
        lambda q, k: q @ k.mT @ k,
        [((3, 40, 9),) * 2, ((0, 40, 9),) * 2],
    ),
    "attention": (
        """(qs: [h][n][d]f32, ks: [h][m][d]f32, vs: [h][m][d]f32) [h][n][d]f32 =
           map3(|q, k, v| matmul(map(softmax, matmul(q, transpose(k))), v), qs, ks, vs)""",
        lambda q, k, v: softmax(q @ k.mT) @ v,
        [((3, 45, 10), (3, 70, 10), (3, 70, 10)), ((2, 1100, 8), (2, 1000, 8), (2, 1000, 8))],
    ),
    "nearest": (
        """(a: [n][d]f32, b: [m][d]f32) [n]i32 =
           map(|x| argmin(map(|y| f32.sum(map2(|u, v| (u - v) ** 2, x, y)), b)), a)""",
        lambda a, b: distances(a, b).argmin(1),
        [((70, 9), (333, 9)), ((10, 5), (3000, 5)), ((200, 9), (3, 9))],
    ),
    "convolution": (
        """(images: [n][c][h][w]f32, filters: [o][c][r][s]f32) [][][][]f32 =
           map(|image| map(|f| tabulate_2d(h - r + 1, w - s + 1, |y, x|
             f32.sum(tabulate(c, |i| f32.sum(tabulate(r, |dy| f32.sum(tabulate(s, |dx|
               image[i][y + dy][x + dx] * f[i][dy][dx]))))))), filters), images)""",
        convolution,
        [((2, 3, 14, 19), (10, 3, 3, 2))],
    ),
    "padded convolution by loops": (
        """(image: [c][h][w]f32, filters: [o][c][3][3]f32) [o][h][w]f32 =
           map(|f| tabulate_2d(h, w, |y, x|
             loop s = 0.0 for i < c do loop s for dy < 3 do loop s for dx < 3 do
               let (v, u) = (y + dy - 1, x + dx - 1) in
               if v >= 0 && v < h && u >= 0 && u < w then s + image[i][v][u] * f[i][dy][dx] else s),
             filters)""",
        padded_convolution,
        [((3, 14, 19), (10, 3, 3, 3))],
    ),
    "padded convolution with channels last": (
        """(image: [h][w][c]f32, filters: [3][3][c][o]f32) [h][w][o]f32 =
           tabulate_3d(h, w, o, |y, x, k| f32.sum(tabulate(3, |dy|
             if y + dy < 1 || y + dy > h then 0.0 else f32.sum(tabulate(3, |dx|
               let u = x + dx - 1 in
               if u < 0 || u >= w then 0.0
               else dot(image[y + dy - 1][u], transpose(filters[dy][dx])[k]))))))""",
        channels_last,
        [((14, 19, 3), (3, 3, 3, 10)), ((5, 4, 0), (3, 3, 0, 9))],
    ),
    "strided convolution": (
        """(x: [c][h][w]f32, fs: [o][c][k][k]f32) [][][]f32 =
           map(|f| tabulate_2d((h - k) / 2 + 1, (w - k) / 2 + 1, |y, z| f32.sum(tabulate(c, |i|
             f32.sum(tabulate(k, |a| f32.sum(tabulate(k, |b|
               x[i][2 * y + a][2 * z + b] * f[i][a][b]))))))), fs)""",
        lambda x, fs: convolution(x[None], fs)[0, :, ::2, ::2],
        [((3, 31, 90), (10, 3, 5, 5))],
    ),
    "flat product": (
        """(a: [n][k]f32, b: [k][m]f32) []f32 = let (xs, ys) = (flatten(a), flatten(b)) in
           tabulate(n * m, |p| f32.sum(tabulate(k, |t| xs[p / m * k + t] * ys[t * m + p % m])))""",
        lambda a, b: (a @ b).ravel(),
        [((70, 37), (37, 131)), ((3, 5), (5, 0))],
    ),
    "flat product with a short last row": (
        """(a: [n][k]i32, b: [k][m]i32) []i32 = tabulate(n * m - (k & 1), |p|
           let i = p / m in loop s = p for t < k do s + a[i][t] * b[t][p - i * m])""",
        lambda a, b: np.arange(n := len(a) * b.shape[1] - len(b) % 2) + (a @ b).ravel()[:n],
        [((70, 36), (36, 131)), ((70, 37), (37, 131))],
    ),
    "short rows": (
        """(ps: [n][d]f32, m: [e][d]f32) [n][e]f32 =
           map(softmax, map(|p| map(|row| dot(row, p), m), ps))""",
        lambda ps, m: softmax(ps @ m.T),
        [((99, d), (e, d)) for d, e in ((40, 30), (3, 3), (4, 16), (1, 17), (5, 2), (0, 2))],
    ),
    "channels last": (
        """(x: [c][h][w]f32) [h][w][c]f32 =
           tabulate_2d(h, w, |i, j| tabulate(c, |k| x[k][i][j]))""",
        lambda x: x.transpose(1, 2, 0),
        [((c, 7, 45),) for c in (3, 16, 17, 0)],
    ),
    "shortest paths": (
        """(d: [n][n]i32) [n][n]i32 = tabulate_2d(n, n, |i, j|
           loop best = d[i][j] for k < n do min(best, d[i][k] + d[k][j]))""",
        lambda d: np.minimum(d, (d[:, :, None] + d).min(1)),
        [((75, 75),)],
    ),
    "in order": (
        """(a: [n][k]i32, b: [k][m]i32) [n][m]i32 = map(|x| map(|y|
           reduce(|p, q| if q == 0 then p else q, 0, map2((*), x, y)), transpose(b)), a)""",
        last_nonzero,
        [((9, 2100), (2100, 10))],
    ),
    "pairs": (
        """(xs: [n]f32, qs: [m]f32) [n]f32 =
           map(|x| f32.sum(tabulate(m, |j| qs[j] * abs(x - qs[m - 1 - j]))), xs)""",
        lambda xs, qs: abs(xs[:, None] - qs[::-1]) @ qs,
        [((300,), (1001,)), ((5,), (1001,))],
    ),
    "blur": (
        """(image: [h][w]f32, taps: [k]f32) [h][w]f32 = map(|row| tabulate(w, |x|
           f32.sum(tabulate(k, |t| taps[t] * row[min(x + t, w - 1)]))), image)""",
        blur,
        [((701, 801), (5,)), ((3, 40), (300,))],
    ),
    "padded filter": (
        """(image: [h][w]f32, taps: [a][b]f32) [h][w]f32 = tabulate_2d(h, w, |y, x|
           loop s = 0.0 for dy < a do loop s for dx < b do let (v, u) = (y - dy, x + dx) in
             if v >= 0 && u < w then s + image[v][u] * taps[dy][dx] else s)""",
        padded_filter,
        [((301, 430), (3, 4)), ((270, 490), (1, 33)), ((270, 490), (0, 3))],
    ),
    "filter of colours": (
        """(image: [h][w][3]f32, taps: [a][b]f32) [h][w][3]f32 = tabulate_3d(h, w, 3, |y, x, c|
           f32.sum(tabulate(a, |dy| if y - dy < 0 then 0.0 else f32.sum(tabulate(b, |dx|
             if x + dx < w then image[y - dy][x + dx][c] * taps[dy][dx] else 0.0)))))""",
        lambda image, taps: np.stack([padded_filter(image[..., c], taps) for c in range(3)], 2),
        [((301, 139, 3), (3, 4))],
    ),
    "sum of a box": (
        """(v: [d][h][w]i32) [][][]i32 = tabulate_3d(d - 1, h - 2, w - 3, |z, y, x|
           i32.sum(map(|plane| i32.sum(map(|row| i32.sum(row[x..x + 4]), plane[y..y + 3])),
             v[z..z + 2])))""",
        lambda v: sliding_window_view(v, (2, 3, 4)).sum((3, 4, 5)),
        [((40, 35, 70),)],
    ),
    "moving sums": (
        """(xs: [n]f32, taps: [k]f32) []f32 = tabulate(n - k + 1, |i| dot(xs[i..i + k], taps))""",
        np.correlate,
        [((140_001,), (37,))],
    ),
    "sum of outer products": (
        """(a: [n][k]f32, b: [k][m]f32) [n][m]f32 = loop c = replicate(n, replicate(m, 0.0))
           for t < k do tabulate_2d(n, m, |i, j| c[i][j] + a[i][t] * b[t][j])""",
        np.matmul,
        [((70, 37), (37, 131)), ((3, 0), (0, 2))],
    ),
    "sums of scaled rows": (
        """(a: [n][k]f32, b: [k][m]f32) [n][m]f32 = map(|x|
           loop row = replicate(m, 0.0) for t < k do map2(|s, y| s + x[t] * y, row, b[t]), a)""",
        np.matmul,
        [((70, 37), (37, 131))],
    ),
    "product by a while": (
        """(a: [n][k]f32, b: [k][m]f32) [n][m]f32 = tabulate_2d(n, m, |i, j|
           (loop (s, t) = (0.0, 0) while t < k do (s + a[i][t] * b[t][j], t + 1)).0)""",
        np.matmul,
        [((70, 37), (37, 131))],
    ),
    "triangular product": (
        """(a: [n][n]f32, b: [n][m]f32) [n][m]f32 =
           tabulate_2d(n, m, |i, j| f32.sum(tabulate(i + 1, |t| a[i][t] * b[t][j])))""",
        lambda a, b: np.tril(a) @ b,
        [((70, 70), (70, 45)), ((1, 1), (1, 2))],
    ),
    "attention to the past": (
        """(q: [n][d]f32, v: [n][d]f32) [n][d]f32 = tabulate(n, |i|
           let w = softmax(map(|r| dot(q[i], r), v[0..i + 1])) in
           tabulate(d, |c| f32.sum(tabulate(i + 1, |j| w[j] * v[j][c]))))""",
        lambda q, v: softmax(np.where(np.tri(len(q)), q @ v.T, -np.inf)) @ v,
        [((70, 9), (70, 9))],
    ),
    "nearest by a loop": (
        """(a: [n][d]f32, b: [m][d]f32) [n]i32 = map(|x|
           (loop (least, at) = (f32.inf, 0) for j < m do
             let e = f32.sum(map2(|u, v| (u - v) ** 2, x, b[j])) in
             if e < least then (e, j) else (least, at)).1, a)""",
        lambda a, b: distances(a, b).argmin(1),
        [((70, 9), (133, 9))],
    ),
    "computed factor": (
        """(xs: [b][n]f32) [b][n]f32 =
           map(|x| tabulate(n, |k| f32.sum(tabulate(n, |t| x[t] * f32.sqrt(f32(k * t))))), xs)""",
        lambda xs: xs @ np.sqrt(np.outer(*[np.arange(xs.shape[1])] * 2)),
        [((20, 30),)],
    ),
    "sum of a cube": (
        """(a: [n][n]i32) i32 = i32.sum(flatten(flatten(
           tabulate_3d(n, n, n, |i, j, k| a[i][j] * a[j][k] * a[k][i]))))""",
        lambda a: np.trace(a @ a @ a),
        [((45, 45),), ((0, 0),)],
    ),
    "column means": (
        "(m: [n][d]f32) [d]f32 = map(|column| f32.sum(column) / f32(n), transpose(m))",
        lambda m: m.mean(0),
        [((5000, 50),), ((40, 1100),), ((9000, 3),), ((30_011, 9),)],
    ),
    "column scans": (
        """(m: [b][n][d]i32) [b][n][d]i32 =
           map(|x| transpose(map(|column| scan((+), 0, column), transpose(x))), m)""",
        lambda m: m.cumsum(1),
        [((2, 700, 50),), ((1, 9001, 3),), ((3, 5, 70),)],
    ),
    "column softmax": (
        "(m: [n][d]f32) [n][d]f32 = transpose(map(softmax, transpose(m)))",
        lambda m: softmax(m.T).T,
        [((900, 50),), ((21, 301),)],
    ),
    "symmetric": (
        """(m: [b][n][n]f32) [b][n][n]f32 =
           map(|x| map2(|p, q| map2((+), p, q), x, transpose(x)), m)""",
        lambda m: m + m.mT,
        [((2, 77, 77),), ((9, 5, 5),), ((1, 259, 259),)],
    ),
    "broadcast functions": (
        """(x: [n][h][d]f32, g: [d]f32) [n][h][d]f32 = tabulate_3d(n, h, d, |t, k, j|
           x[t][k][j] * f32.cos(f32(t) * f32.exp(g[j] - g[0])))""",
        lambda x, g: x * np.cos(np.arange(len(x))[:, None, None] * np.exp(g - g[:1])),
        [((3, 20, 37), (37,)), ((3, 0, 5), (5,)), ((2, 1, 0), (0,))],
    ),
    "long rows": (
        """(m: [][]f32) []f32 = map(|xs| let peak = f32.maximum(xs) in
           peak + f32.log(f32.sum(map(|x| f32.exp(x - peak), xs))), m)""",
        lambda m: np.log(np.exp(m).sum(1)),
        [((5, 100),), ((3, 7001),), ((2, 40_000),)],
    ),
}


@cache
def program(name, target, is_baseline=True):
    source = f"{COMMON}#[compute] entry main{PROGRAMS[name][0]}"
    profile = BASELINES[target] if is_baseline else None
    return wyn.loads(source, on=target, profile=profile, verify=True)


def arguments(name, shapes):
    """Small whole numbers, so that the order of a sum does not matter."""
    scalar = PROGRAMS[name][0].partition(")")[0][-3:]
    rng, dtype = np.random.default_rng(0), f"{scalar[0]}{int(scalar[1:]) // 8}"
    return [rng.integers(-2, 3, shape).astype(dtype) for shape in shapes]


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_nest(name, target):
    _, reference, calls = PROGRAMS[name]
    own = program(name, target, is_baseline=len(name) % 2 == 0)
    if target != "wgsl" or not own.profile.int64:
        assert complaints(own.artifact.module, target) == []
    for shapes in calls:
        args = arguments(name, shapes)
        wanted = reference(*[x.astype(float if x.dtype.kind == "f" else x.dtype) for x in args])
        np.testing.assert_allclose(own.main(*args), wanted, 1e-4, 1e-4, err_msg=str(shapes))


UNTILED = "column", "long rows", "pairs", "channels last", "broadcast"
TILED = [name for name in PROGRAMS if not name.startswith(UNTILED)]


@pytest.mark.parametrize("name", TILED)
def test_it_is_tiled(name, target):
    own, args = program(name, target), arguments(name, PROGRAMS[name][2][0])
    is_tiled = any(x.operator.startswith("tiled") for x, _ in own.main.time_kernels(*args))
    # A CPU's lanes take neighbouring pixels, whose three colours are too few for a tile.
    assert is_tiled != (own.profile.is_cpu and name == "filter of colours")


@pytest.mark.parametrize(
    "name", ["blur", "padded filter", "filter of colours", "sum of a box", "moving sums"]
)
def test_a_window_is_staged_with_its_halo(name):
    source = f"{COMMON}#[compute] entry main{PROGRAMS[name][0]}"
    assert "with a halo" in wyn.explain(source, BASELINES["wgsl"], details=True)


@pytest.mark.parametrize("name", ["column scans", "column softmax"])
def test_a_cpu_gives_each_column_a_lane(name):
    source = f"{COMMON}#[compute] entry main{PROGRAMS[name][0]}"
    assert "is stored by columns" in wyn.explain(source, BASELINES["wasm"], details=True)


def scratch_bytes(name, target, **sizes):
    (entry,) = program(name, target).artifact.descriptor.entries
    assert all(buffer.bytes is not None for buffer in entry.buffers)
    return sum(evaluate(b.bytes, sizes) for b in entry.buffers if b.role == "scratch")


def test_what_is_stored(target):
    assert scratch_bytes("dense", target, n=4000, k=500, m=3000) == 0
    assert scratch_bytes("nearest", target, n=50_000, d=64, m=50_000) < 1 << 20
    assert scratch_bytes("attention", target, h=16, n=50_000, m=50_000, d=64) < 1 << 28


def test_a_cpu_computes_a_function_once_along_an_axis():
    assert scratch_bytes("broadcast functions", "wasm", n=100, h=50, d=8) == 4 * (100 * 8 + 8)
    assert scratch_bytes("broadcast functions", "wasm", n=1 << 20, h=0, d=1 << 20) == 0


def test_values_that_share_a_costly_function_stay_stored():
    source = """entry f(n: i32, g: [m]f32) [][m]f32 = tabulate(n, |i| map(|x|
        let c = f32.cos(x) in f32(i) * (c + 1.0) + f32(i * i) * (c - 1.0) + f32(i % 2) * c, g))"""
    assert wyn.loads(source, "wasm", verify=True).f(3, [0]).tolist() == [[0], [3], [4]]


def test_a_weight_that_is_skipped_may_be_infinite(target):
    name = "padded convolution by loops"
    image, filters = np.ones((3, 14, 19), "f4"), np.ones((10, 3, 3, 3), "f4")
    wanted = padded_convolution(image, filters)
    filters[4, 1, 0, 0] = wanted[4, 1:, 1:] = np.inf
    np.testing.assert_array_equal(program(name, target).main(image, filters), wanted)


def test_a_window_in_a_loop_in_a_loop(target):
    source = """#[compute] entry main(n: i32, k: i32, ws: []i32, m: [h][w]i32) []i32 =
        tabulate(n, |i| i32.maximum(tabulate(h, |j| i32.sum(tabulate(k, |a|
          if 0 <= i + a - 1 && i + a - 1 < w then ws[a] * m[j][i + a - 1] else 0)))))"""
    ws, m = np.arange(5, dtype="i4"), np.arange(7 * 40, dtype="i4").reshape(7, 40) % 13
    wanted = (sliding_window_view(np.pad(m, [(0, 0), (1, 3)]), 5, 1) @ ws).max(0)
    assert (wyn.loads(source, on=target, verify=True).main(40, 5, ws, m) == wanted).all()


def test_a_check_in_an_operand_fails(target):
    source = """#[compute] entry main(a: [n][k]f32, b: [][m]f32, rows: [k]i32) [n][m]f32 =
        tabulate_2d(n, m, |i, j| f32.sum(tabulate(k, |t| a[i][t] * b[rows[t]][j])))"""
    own, a, rows = wyn.loads(source, on=target), np.ones((30, 21), "f4"), np.arange(21, dtype="i4")
    assert (own.main(a, np.ones((21, 17), "f4"), rows) == 21).all()
    with pytest.raises(wyn.RunError, match="index 20 is out of bounds"):
        own.main(a, np.ones((20, 17), "f4"), rows)


def test_no_rows_keep_the_width_of_one_that_is_made_once(on):
    program = wyn.load(
        Path(__file__).parent.parent / "testfiles/regressions/widths_and_words.wyn", on
    )
    assert program.rows(1, [50], 0).shape == (0, 1)


@pytest.mark.parametrize("on", ["wasm", "native"])
def test_a_skipped_term_leaves_a_negative_zero(on):
    source = """entry main(xs: [n]f32, filters: [o][r]f32, start: f32) [o][n]f32 =
        tabulate_2d(o, n, |c, i| loop t = start for a < r do
          if 0 <= i + a - 1 && i + a - 1 < n then t + xs[i + a - 1] * filters[c, a] else t)"""
    got = wyn.loads(source, on=on).main(-np.zeros(5), np.ones((2, 3)), -0.0)
    assert np.signbit(got).all()


@pytest.mark.parametrize(
    "body",
    [
        "map(|r| if k > 2 then loop s = 0 for _ < k do f32.sum(map((+ s), r)) else 0, a)",
        """tabulate(n, |i| let u = w[i] in
           if k > 2 then u * f32.sum(loop r = a[i] for _ < k do scan((+), 0, r))
           else f32.sum(a[i]))""",
        "loop xs = map(f32.sum, a) for t < k do tabulate(k, |_| xs)[t]",
        "map(|r| (tabulate(m, |j| f32.sum(r[0..j])) with [k] = 0)[k / 2], a)",
    ],
)
def test_no_rules_of_fusion_undo_each_other(body, monkeypatch):
    def rewrites(most_turns):
        monkeypatch.setattr(driver, "_MOST_TURNS", most_turns)
        source = f"entry main(a: [n][m]f32, w: []f32, k: i32) [n]f32 = {body}"
        calls = []
        monkeypatch.setattr(driver, "tidy", lambda *x, **y: calls.append(x) or tidy(*x, **y))
        wyn.explain(source, BASELINES["wgsl"])
        return len(calls)

    assert rewrites(4) == rewrites(6)
