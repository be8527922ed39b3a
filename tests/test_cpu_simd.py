"""Vector code on a CPU: that it is really there, and that it gives what scalar code gives."""

import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import wasmtime

import wyn
from wyn import stages
from wyn.artifact.profile import BASELINES, PRESETS
from wyn.diagnostics.source import Source
from wyn.options import Options
from wyn.runtime.devices import open_device
from wyn.runtime.values import map_arrays

WORKLOADS = Path(__file__).parent.parent / "testfiles" / "workloads"
VECTORS = BASELINES["wasm"]
SCALARS = replace(VECTORS, name="scalars", simd=False)
RELAXED = replace(VECTORS, name="relaxed", relaxed_simd=True)
WIDE = PRESETS["native-512"]


def ssa_of(text, profile=VECTORS):
    seen = {}
    stages.compile(Source("a.wyn", text), profile, Options(checks=True), seen.__setitem__)
    return seen["ssa"].dump()


def is_valid(module, **proposals):
    config = wasmtime.Config()
    for name, value in proposals.items():
        setattr(config, f"wasm_{name}", value)
    try:
        wasmtime.Module.validate(wasmtime.Engine(config), module)
    except wasmtime.WasmtimeError:
        return False
    return True


def test_a_module_uses_just_the_proposals_of_its_profile():
    source = "#[compute] entry main(xs: []f32) []f32 = map(|x| x * x + 1.0, xs)"
    scalars, vectors, relaxed = (wyn.compile(source, p).module for p in (SCALARS, VECTORS, RELAXED))
    assert is_valid(scalars, simd=False, relaxed_simd=False, threads=False)
    assert not is_valid(vectors, simd=False, relaxed_simd=False)
    assert is_valid(vectors, relaxed_simd=False, threads=False)
    assert is_valid(relaxed)
    assert not is_valid(relaxed, relaxed_simd=False)


@pytest.mark.parametrize(
    ("name", "instruction"),
    [
        ("black_scholes", "f32x4.sqrt"),
        ("mandelbrot", "f32x4.le"),
        ("max_segment_sum", "i32x4.max_s"),
        ("nbody", "f32x4.div"),
        ("sha256", "i32x4.shr_u"),
        ("softmax", "f32x4.pmax"),
    ],
)
def test_the_arithmetic_of_a_workload_is_in_vectors(name, instruction):
    assert f"simd {instruction} " in ssa_of((WORKLOADS / f"{name}.wyn").read_text())


@pytest.mark.parametrize("type", ["f32", "f64"])
def test_every_function_of_the_prelude_is_in_vectors(type):
    """A call for each lane would have to take the lanes apart, and put them together again."""
    names = ("sin", "cos", "tan", "asin", "atan", "exp", "exp2", "log", "tanh")
    calls = [f"{type}.{name}(x)" for name in names]
    body = " + ".join([*calls, f"{type}.pow(x, x)", f"{type}.atan2(x, 2.0)"])
    text = ssa_of(f"#[compute] entry main(xs: []{type}) []{type} = map(|x| {body}, xs)")
    simd_group = text[text.index("v128.load ") : text.rindex("v128.store ")]
    assert f"simd {'f32x4' if type == 'f32' else 'f64x2'}.mul" in simd_group
    assert all(re.search(r"\.x\d+$", name) for name in re.findall(r"call (\S+)", simd_group))


def test_a_sum_has_several_accumulators():
    text = ssa_of("#[compute] entry main(xs: []f32) f32 = f32.sum(xs)")
    carried = {line.count("v128") for line in re.findall(r"= loop \(.*?\)", text)}
    assert carried - {0} == {4, 8}  # The outer loop also carries the rounding errors.


@pytest.mark.parametrize(
    "element",
    [
        "if x == 0 || x == w - 1 then u[y][x] else u[y][x - 1] + u[y][x + 1]",
        "u[y][max(x - 1, 0)] + u[min(y + 1, h - 1)][min(x + 1, w - 1)]",
        "u[y][(x + 1) % w] + u[(y + h - 1) % h][x]",
    ],
)
def test_a_stencil_has_neither_masks_nor_gathers(element):
    head = "#[compute] entry main(u: [h][w]f32) [h][w]f32"
    text = ssa_of(f"{head} = tabulate(h, |y| tabulate(w, |x| {element}))")
    assert "v128.load " in text
    assert not re.search("_lane |bitselect", text)


BODIES = [
    "xs[max(i - k, 0)] + xs[min(i + 3, n - 1)] + xs[n - 1 - i]",
    "xs[(i + k) % n] + xs[i / max(k, 1)] + xs[i >> 6] + xs[i & 127] + xs[i / 70 * 3]",
    "if i == k || 2 * i > n + k || n - 3 * i <= k then xs[i] else -xs[i]",
    "if i + 2147483600 < k then xs[i] else if u32(i - 90) < u32(k) then 1 else xs[0]",
    "if xs[i] > 0 && i > 0 then xs[i - 1] / xs[i] + 1000 % xs[i] else xs[abs(xs[i]) % n]",
    "let (s, j) = loop (s, j) = (0, i) while j < n && xs[j] != k do (s ^ xs[j], j + 7) in s + j",
    "loop s = 0 for a < xs[i] & 3 do loop s = s for b < a + (i & 1) do s * 5 + a - b",
    "i32.sum(tabulate(40, |j| if i + j < n then xs[i + j] * j else k))",
    "(loop ys = replicate(5, i) for j < xs[i] & 7 do ys with [(j + i) % 5] = xs[i] + j)[k & 3]",
    "i32(u64(xs[i]) * 0x9e3779b97f4a7c15 >> u64(i & 63)) + i32(u64(xs[i]) < u64(i))",
    "i32(f64(xs[i]) * 1e8) + i32(u32(f32(xs[i]) * 1e8)) + i32(f32(f64(u32(xs[i])) / 3.0))",
    "i32(f32(i64(xs[i]) << 20) * 1e-6) + i32.popc(xs[i]) + (1 << xs[i]) + i32(i8(xs[i] * 9))",
    "if i < n / 4 then xs[2 * i + 1] + xs[3 * i] - xs[4 * i + 3] else xs[n - 1 - i]",
    "[4, 1, 5, 9][xs[i] & 3] + i32([true, false, xs[i] > k][i % 3])",
]


@pytest.mark.parametrize(
    "element", ["u[y][max(x - 1, 0)] + u[y][min(x + 1, w - 1)]", "u[y][w - 1 - x] + u[0][x]"]
)
def test_nor_has_it_gathers_in_wide_vectors(element):
    source = f"entry main(u: [h][w]f32) [h][w]f32 = tabulate_2d(h, w, |y, x| {element})"
    calls = re.findall(r"@llvm.masked.gather.*", wyn.compile(source, WIDE).module)
    assert not [call for call in calls if "splat (i1 true)" in call]


@cache
def programs(checks):
    entries = [
        f"#[compute] entry e{number}(xs: [n]i32, k: i32) [n]i32 = tabulate(n, |i| {body})"
        for number, body in enumerate(BODIES)
    ]
    profiles = SCALARS, VECTORS, WIDE
    return [wyn.loads("\n".join(entries), profile=p, checks=checks, verify=True) for p in profiles]


@pytest.mark.parametrize("checks", [True, False])
@pytest.mark.parametrize("number", range(len(BODIES)))
def test_lanes_agree_with_a_loop(number, checks):
    scalars, *vectors = (program[f"e{number}"] for program in programs(checks))
    for n, k in [(0, 0), (3, 1), (16, 0), (17, 16), (200, 5), (333, 100), (1031, 47)]:
        xs = np.random.default_rng(n).integers(-50, 50, n, np.int32)
        for entry in vectors:
            np.testing.assert_array_equal(entry(xs, k), scalars(xs, k), f"n = {n}, k = {k}")


@pytest.mark.parametrize("profile", [VECTORS, WIDE], ids=["wasm", "native"])
@pytest.mark.parametrize("scalar", ["f32", "i64"])
def test_short_rows_are_interleaved(scalar, profile):
    def rows(size):
        return f"map(|r| [{', '.join(f'r[{k}] + {k}' for k in reversed(range(size)))}], x{size})"

    types = [f"[][{size}]{scalar}" for size in (2, 3, 4)]
    source = f"""entry main(x2: {types[0]}, x3: {types[1]}, x4: {types[2]}) ({", ".join(types)}) =
      ({rows(2)}, {rows(3)}, {rows(4)})"""
    main = wyn.loads(source, profile=profile).main
    for n in (1, 16, 77):
        args = [np.arange(n * size).reshape(n, size) * 7 for size in (2, 3, 4)]
        for got, x in zip(main(*args), args, strict=True):
            np.testing.assert_array_equal(got, (x + np.arange(x.shape[1]))[:, ::-1])
    assert "_lane " not in ssa_of(source)


def test_a_quotient_and_its_remainder_find_their_element(on):
    source = """entry main(m: [p][h][w]i32, q: [][4]i32) ([][]i32, []i32) =
      (map(|a| tabulate(h * w, |i| a[i / w][i % w]), m),
       tabulate(4 * length(q), |i| q[i >> 2][i & 3]))"""
    m, q = np.arange(3 * 5 * 23).reshape(3, 5, 23), np.arange(100).reshape(25, 4)
    planes, flat = wyn.loads(source, on=on).main(m, q)
    assert (planes.tolist(), flat.tolist()) == (m.reshape(3, -1).tolist(), q.ravel().tolist())


def test_narrow_and_wide_elements_in_memory():
    source = """#[compute] entry main(a: [n]u8, b: [n]i16, c: [n]f64, d: [n]bool, k: [n]i32)
        ([n]u8, [n]i16, [n]f64, [n](u8, i16)) =
      (tabulate(n, |i| a[i] + a[k[i]]), tabulate(n, |i| if d[i] then b[i] else b[k[i]]),
       tabulate(n, |i| if d[i] then c[k[i]] else c[i]), zip(a, b))"""
    rng, n = np.random.default_rng(0), 203
    a, b, c, d, k = (rng.integers(0, n, n).astype(t) for t in ("u1", "i2", "f8", "?", "i4"))
    d, b, results = k % 3 > 0, b * -99, []
    map_arrays(results.append, wyn.loads(source, on="wasm").main(a, b, c, d, k))
    expected = a + a[k], np.where(d, b, b[k]), np.where(d, c[k], c), a, b
    for got, wanted in zip(results, expected, strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


def test_an_element_rounds_alike_in_a_vector_and_in_the_tail():
    source = "#[compute] entry main(xs: []f32) []f32 = map(|x| f32.sin(x * x - 0.3) * x + 0.1, xs)"
    assert open_device("wasm").profile.relaxed_simd
    values = np.random.default_rng(0).uniform(-9, 9, 64).astype(np.float32)
    main = wyn.loads(source, on="wasm").main
    assert main(values).tolist() == [main([x])[0] for x in values]


@pytest.mark.parametrize("position", [0, 5, 16, 37, 199])
def test_a_failure_in_a_lane_reports_that_lane(position):
    source = "#[compute] entry main(xs: [n]i32) [n]i32 = map(|x| if x < 0 then 0 else xs[x], xs)"
    xs = np.tile(np.int32([-7, 1]), 100)
    xs[position:] = np.arange(1000, 1200 - position)
    with pytest.raises(wyn.RunError, match="index 1000 "):
        wyn.loads(source, on="wasm").main(xs)


STAGED = """
def mixed(x: i32) i32 = let y = (x ^ (x >> 3)) * 31 + x / 7 in (y ^ (y >> 5)) * 17 + (y & x)
#[compute] entry scanned(xs: [n]i32) [n]i32 =
  map(|(sum, i)| mixed(sum) + xs[i] + i, zip(scan((+), 0, map(mixed, xs)), iota(n)))
#[compute] entry scattered(xs: [n]i32) [n]i32 =
  scatter(replicate(n, -1), map(|x| mixed(x) >> 9, xs), iota(n))
#[compute] entry edged(xs: [n]i32) i32 =
  i32.sum(tabulate(n, |i| if i == 0 then 5 else xs[i - 1] * xs[min(i + 2, n - 1)]))
#[compute] entry kept(xs: [n]i32) ?k. [k]i32 = filter(|x| x % 7 != 0 && x < xs[0] + 20, xs)
#[compute] entry paired(xs: [n]i32) [n]i32 =
  map(|x|
    let (a, b, c) = reduce(|(a, b, c), (d, e, f)| (a + d, b ^ e, max(c, f)), (0, 0, i32.lowest),
                           map(|y| (mixed(x - y), x * y + 3, (x ^ y) * 5 - y), xs)) in
    a - b + c, xs)
"""


@cache
def staged(optimize):
    return wyn.loads(STAGED, on="wasm", optimize=optimize, verify=True)


@pytest.mark.parametrize("entry", ["scanned", "scattered", "edged", "kept", "paired"])
def test_blocks_agree_with_a_loop(entry):
    for n in (0, 1, 63, 64, 65, 255, 256, 257, 511, 512, 1000, 9001):
        xs = np.random.default_rng(n).integers(0, 50, n, np.int32)
        got, wanted = (staged(optimize)[entry](xs) for optimize in (True, False))
        np.testing.assert_array_equal(got, wanted, f"n = {n}")


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 1])
@pytest.mark.parametrize("n", [63, 64, 257, 300_007])
def test_a_filter_of_any_density(n, share):
    source = "#[compute] entry main(xs: []f32, t: f32) ?k. [k]f32 = filter(|x| x < t, xs)"
    xs = np.random.default_rng(n).random(n, np.float32)
    np.testing.assert_array_equal(wyn.loads(source, on="wasm").main(xs, share), xs[xs < share])


@pytest.mark.parametrize(
    "body", ["scan((+), 0.0, map(f32.exp, xs))", "map(f32.exp, scan((+), 0.0, xs))"]
)
def test_the_work_around_a_scan_is_in_vectors(body):
    last_kernel = ssa_of(f"#[compute] entry main(xs: [n]f32) [n]f32 = {body}").split("scan")[-1]
    assert "simd f32x4.mul" in last_kernel


@pytest.mark.parametrize("on", ["wasm", "native"])
def test_short_arrays_of_any_length_lie_in_lanes(on):
    source = """entry main(rows: [m][n]i32) [m][n]i32 = map(|row|
      loop xs = copy(row) for i in 1..<n do
        let at = (xs[i] & 255) % n in xs with [i] = xs[i - 1] + xs[at], rows)"""
    program, reference = (wyn.loads(source, on=x, verify=True) for x in (on, "interp"))
    kernels = set()
    for width in (0, 1, 7, 16, 17):
        rows = np.random.default_rng(0).integers(0, 99, (37, width), np.int32)
        np.testing.assert_array_equal(program.main(rows), reference.main(rows))
        kernels.add(program.main.time_kernels(rows)[0][0].name)
    assert len(kernels) == 2
