"""`jvp`, `vjp` and their helpers: against differences, against JAX, and at the edges."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import wyn
from differentiable import FUNCTIONS, source
from references import entry
from wyn.artifact.descriptor import fields_of
from wyn.artifact.expression import evaluate
from wyn.artifact.profile import BASELINES
from wyn.runtime.pipelines.inference import ShapeInference

pytestmark = pytest.mark.sampled(8)

RNG = np.random.default_rng(1)
XS, DX = RNG.uniform(0.1, 0.9, 12), RNG.standard_normal(12)
BOTH_MODES = """entry main(xs: [n]t, dx: [n]t, seeds: []t) ([]t, []t) =
  let (y, tangent) = jvp2(f, xs, dx) in (tangent, vjp(f, xs, seeds[0..length(y)]))"""
SEEDS = np.cos(np.arange(40))
SLOW_TO_COMPILE = {"transform", "least_squares", "solve"}
ON_GPUS = [
    *["hyperbolic", "branches", "gather", "convolution", "distances", "extremes", "recurrence"],
    *["scatter", "row_histogram", "steps", "while", "ragged", "filter", "own_array_rule"],
]


@cache
def jacobian(name):
    """Transposed, by central differences in doubles."""
    value = wyn.loads(source(name, "f64", "entry main(xs: []t) []t = f(xs)"), "interp").main
    return np.array([(value(XS + step) - value(XS - step)) / 2e-6 for step in 1e-6 * np.eye(12)])


def check(name, on, scalar, tolerance):
    tangent, adjoint = wyn.loads(source(name, scalar, BOTH_MODES), on, verify=True).main(
        XS, DX, SEEDS
    )
    slopes = jacobian(name)
    for got, wanted in (tangent, DX @ slopes), (adjoint, slopes @ SEEDS[: len(tangent)]):
        assert_allclose(got, wanted, atol=tolerance * max(1, np.abs(wanted).max()))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_both_modes_match_differences(name):
    check(name, "interp", "f64", 1e-6)
    if name not in SLOW_TO_COMPILE:
        check(name, "wasm", "f64", 1e-6)


@pytest.mark.parametrize("name", ON_GPUS)
def test_on_a_gpu(name):
    check(name, ("wgsl", "spirv")[ON_GPUS.index(name) % 2], "f32", 2e-4)


def test_heavy_rows_get_no_serial_version_that_has_no_room():
    wyn.compile(source("suffixes", "f32", BOTH_MODES), BASELINES["native"])


def test_the_adjoints_of_a_triangle_need_no_histogram():
    program = wyn.compile(source("causal", "f32", BOTH_MODES), BASELINES["wasm"])
    assert not any("histogram" in x.name for x in program.descriptor.entries[0].kernels)


def test_against_jax():
    import jax
    import jax.numpy as jnp
    from jax.scipy.special import erf, erfc, gamma, gammaln, logsumexp

    def square(x):
        return x[:9].reshape(3, 3) + 3 * jnp.eye(3)

    def steps(x):
        return jax.lax.fori_loop(0, 5, lambda i, y: y + 0.1 * jnp.sin(jnp.roll(y, -1)) * x[i], x)

    theirs = {
        "special": lambda x: (
            erf(x) * erfc(x) + gamma(x) + gammaln(x - 3) + jnp.sin(jnp.pi * (x - x[0]))
        ),
        "products": lambda x: jnp.tanh(x.reshape(3, 4) @ x.reshape(3, 4).T).ravel(),
        "statistics": lambda x: jnp.append(jax.nn.softmax(x), jnp.array([logsumexp(x), x.std()])),
        "steps": steps,
        "solve": lambda x: jnp.append(
            jnp.linalg.solve(square(x), x[9:]), jnp.linalg.det(square(x))
        ),
        "gradient": lambda x: jax.grad(lambda y: jnp.tanh(y * jnp.roll(x, -1)).sum() * y.prod())(x),
    }
    with jax.enable_x64():
        for name, function in theirs.items():
            tangent, adjoint = wyn.loads(source(name, "f64", BOTH_MODES), "wasm").main(
                XS, DX, SEEDS
            )
            slopes = np.asarray(jax.jit(jax.jacfwd(function))(XS))
            assert_allclose(tangent, slopes @ DX, rtol=1e-10, atol=1e-12)
            assert_allclose(adjoint, SEEDS[: len(tangent)] @ slopes, rtol=1e-10, atol=1e-12)


KINKS = {
    "abs(x)": 0,
    "max(x, 0)": 0.5,
    "min(2 * x, 0)": 1,
    "reduce(max, -1, [x, 2 * x])": 1,
    "scan(min, 1, [3 * x, x])[1]": 3,
    "hist([x], max, -9, [0, 0], [2 * x, 3 * x])[0]": 1,
    "scan(|a, b| map2(max, a, b), replicate(40, -9), map(replicate(40, _), [x, 2 * x]))[1, 0]": 1,
    "magnitude(@[x, x]) + linalg.norm([x, x])": 0,
    "floor(x) + sign(x) + f32(i32(x))": 0,
    "if x > 0 then f32.sqrt(x) * f32.log(x) else 2 * x": 2,
    "let bad = x * f32.log(x) in if x > 0 then bad else 2 * x": 2,
    "let bad = x * f32.log(x) in (if x > 0 then bad else x) + (if x > 1 then bad else x)": 2,
    "map(f32.sqrt, [x * 0, x + 4])[1]": 0.25,
    "f32.sum(filter((> 0), map(|y| y * f32.sqrt(y), [x - 1, x + 4])))": 3,
    "x ** 0 + f32.pow(x, 2) + f32.pow(0, x + 1)": 0,
    "f32.product([x, 3, 4]) + f32.product([x, x, 5])": 12,
    "(x + 3) * stop_gradient(x + 2)": 2,
    "custom_jvp(f32.round, |_, _, dx| 7 * dx, x)": 7,
    "(x + 1) * grad(|y| x + y, 1)": 1,
    "jvp(|y| y * jvp(|z| x * z * y, 1, 1), 3, 1)": 6,
    "grad(|y| y * stop_gradient(y), x)": 0,
    "f32(f16(x + 3) * f16(x + 0.5))": 3.5,
}


def test_the_values_at_kinks(on):
    both = ", ".join(f"[jvp(|x| {f}, at, 1), grad(|x| {f}, at)]" for f in KINKS)
    found = entry(on, f"(at: f32) [][]f32 = [{both}]")(0)
    assert dict(zip(KINKS, found.tolist(), strict=True)) == {f: [x, x] for f, x in KINKS.items()}


def test_the_slope_of_a_magnitude_at_any_scale(on):
    main = entry(on, "(points: []vec2f32) []vec2f32 = map(|p| grad(magnitude, p), points)")
    scales = np.float32([1e-30, 1, 1e30])[:, None]
    assert_allclose(main(scales * np.float32([3, 4])), [[0.6, 0.8]] * 3, rtol=1e-5)


@pytest.mark.parametrize(("on", "versions"), [("wasm", 1), ("spirv", 4)])
def test_the_columns_of_a_gathered_row_share_a_histogram(on, versions):
    text = """entry main(rows: [][3]f32, at: []i32) [][3]f32 =
      grad(|m| f32.sum(map(|i| m[i, 0] * m[i, 1] + m[i, 2], at)), rows)"""
    program = wyn.loads(text, on, verify=True)
    (compiled,) = program.artifact.descriptor.entries
    assert sum(kernel.name.endswith("histogram") for kernel in compiled.kernels) == versions
    for rows in 50, 5000, 30_000:
        at = RNG.integers(0, rows, 20_000, np.int32)
        wanted = np.bincount(at, None, rows)[:, None] * [3, 2, 1]
        assert_allclose(program.main(np.tile([2, 3, 4], (rows, 1)), at), wanted)


def test_a_shift_of_all_rows_takes_no_product_of_its_own(cli):
    text = """entry main(a: [m][k]f32, xs: [n][k]f32, mean: [k]f32, dy: [n][m]f32) [k]f32 =
      vjp(|mean| map(|x| linalg.matvec(a, map2((-), x, mean)), xs), mean, dy)"""
    program = wyn.loads(text, "wasm", verify=True)
    a, xs, dy = (RNG.standard_normal(shape) for shape in ((5, 7), (9, 7), (9, 5)))
    assert_allclose(program.main(a, xs, xs[0], dy), -dy.sum(0) @ a, atol=1e-4)
    assert not program.main(a * np.inf, xs[:0], xs[0], dy[:0]).any()
    Path("p.wyn").write_text(text)
    assert "packed" not in cli("explain", "p.wyn", "-t", "wasm", "--details").out


@pytest.mark.parametrize("on", ["wasm", "interp"])
def test_data_of_every_kind(on):
    main = wyn.loads(
        """type either = #one(f32) | #two(i32, f64)
        entry main(x: {at: vec2f32, count: i32, rest: [](f16, bool), turn: mat2f32}) (
            {at: vec2f32, count: i32, rest: [](f16, bool), turn: mat2f32}, (i32, f64), f64) =
          let total = |x: {at: vec2f32, count: i32, rest: [](f16, bool), turn: mat2f32}|
            (x.turn * x.at).x * f32(x.count)
            + f32.sum(map(|(h, on)| if on then f32(h * h) else 0, x.rest))
          let cube = |e: either| match e case #one(a) -> f64(a) case #two(n, b) -> b ** n in
          (grad(total, x), jvp(|a| (7, f64(a) * 3), 1.0, 2.0),
           match grad(cube, #two(3, 2)) case #one(_) -> -1 case #two(n, b) -> b + f64(n))""",
        on,
        verify=True,
    ).main
    rest = [1.5, 4], [True, False]
    slope, tangent, kept = main({"at": [1, 2], "count": 3, "rest": rest, "turn": [[5, 6], [7, 8]]})
    assert slope["at"].tolist() == [15, 21] and slope["turn"].tolist() == [[3, 0], [6, 0]]
    assert slope["count"] == 0 and [x.tolist() for x in slope["rest"]] == [[3, 0], [False, False]]
    assert tangent == (0, 6) and kept == 12


def test_empty_arrays_and_wrong_shapes(on):
    main = entry(on, "(xs: []f32, dy: []f32) []f32 = vjp(|ys| scan((*), 1, ys), xs, dy)")
    assert main([], []).shape == (0,)
    with pytest.raises(wyn.RunError, match="length 1 where 2 is required"):
        main([1, 2], [1])


def test_the_normal_of_a_distance_field(target):
    program = wyn.loads(
        """def field(p: vec3f32) f32 =
          loop near = 9.0 for i < 2 do min(near, distance(p, @[f32(i) * 5.0, 0.0, 0.0]) - 1.0)
        entry normals(points: []vec3f32) []vec3f32 = map(|p| grad(field, p), points)
        entry paint(screen: render_target<vec4f32>) render_target<vec4f32> =
          fullscreen(screen, |f| @[grad(field, @[0.0, 1.5, 4.0 * f.value.x]), 1.0])""",
        target,
    )
    assert_allclose(program.normals([[0, 3, 4], [6, 0, 0]]), [[0, 0.6, 0.8], [1, 0, 0]], atol=1e-6)
    if BASELINES[target].draws:
        assert_allclose(
            program.paint(wyn.Target((1, 1))).numpy()[0, 0], [0, 0.6, 0.8, 1], atol=1e-3
        )


def test_a_loop_of_any_length_over_short_arrays_in_a_shader():
    program = wyn.loads(
        """entry paint(screen: render_target<vec4f32>, rounds: i32) render_target<vec4f32> =
          let steps = |xs: [2]f32| loop ys = xs for _ < rounds do [ys[0] * ys[1], ys[1]] in
          fullscreen(screen, |f| @[to_vec(vjp(steps, [f.value.x, 0.5], [1, 0.25])), 0, 1])""",
        "wgsl",
    )
    assert_allclose(program.paint(wyn.Target((1, 1)), 3).numpy()[0, 0], [0.125, 0.625, 0, 1])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        ("noise(x)", "linked function"),
        ("f32.from_bits(f32.to_bits(x) + 1)", "bits"),
        ("custom_jvp(|y| x * y, |_, _, dy| dy, 2)", "capture"),
        ("custom_jvp(|y| y, |_, _, dy| clamp(dy, -1, 1), x)", "linear"),
        ("scatter(out, [0], [x])[0]", "cannot write"),
    ],
)
def test_what_has_no_derivative_is_refused_at_its_line(function, message):
    text = f"""#[linked("noise")] extern noise(x: f32) f32
    entry main(#[storage(binding=0)] out: []f32, at: f32) f32 = grad(|x|
      {function}, at)"""
    with pytest.raises(wyn.CompileError, match=message) as raised:
        wyn.compile(text)
    (found,) = raised.value.diagnostics
    assert (found.code, found.primary.span.position[0]) == ("no-derivative", 3)
    if "scatter" not in function:
        wyn.compile(text.replace(function, f"x * stop_gradient({function})"))


def test_the_adjoint_of_a_product_is_two_tiled_products(cli):
    Path("p.wyn").write_text(
        """entry main(a: [n][k]f32, b: [k][m]f32, dy: [n][m]f32) ([n][k]f32, [k][m]f32) =
        vjp(|(x, y)| linalg.matmul(x, y), (a, b), dy)"""
    )
    cli("compile", "p.wyn", "-t", "wgsl", "--no-checks")
    assert "atomic" not in Path("p.wgsl").read_text()
    kernels = "6 tiled map, 2 segmented reduce, 2 segmented join; the plan picks"
    assert kernels in cli("explain", "p.wyn").out


@pytest.mark.slow
def test_a_long_loop_keeps_two_roots_of_its_states():
    text = """entry main(xs: [n]f32, rounds: i32) [n]f32 =
      grad(|x| f32.sum(loop ys = x for _ < rounds do map(f32.sin, ys)), xs)"""
    program, n, rounds = wyn.loads(text, "wasm"), 1 << 14, 10_000
    (compiled,) = program.artifact.descriptor.entries
    given = {"n": n, fields_of(compiled.parameters[1].layout)[0].variable: rounds}
    variables = ShapeInference(compiled).sure_variables(given)
    held = sum(evaluate(x.bytes, variables) for x in compiled.buffers if x.role == "scratch")
    assert held <= 4 * n * (2.2 * rounds**0.5 + 8)
    y, slope = 0.5, 1.0
    for _ in range(rounds):
        y, slope = np.sin(y), slope * np.cos(y)
    assert_allclose(program.main(np.full(n, 0.5), rounds), slope, rtol=1e-2)


LAYER = """entry layer(p: {w: [m][k]f32, b: [m]f32}, x: [k]f32, power: i32) ([m]f32, i32) =
  (map2(|row, b| (linalg.dot(row, x) + b) ** power, p.w, p.b), m)"""
W, B, X = (RNG.standard_normal(shape).astype("f4") for shape in ((2, 3), 2, 3))
PULL = 2 * (W @ X + B)


def test_the_vjp_of_an_entry(on):
    layer = wyn.loads(LAYER, on).layer
    found = wyn.vjp(layer)({"w": W, "b": B}, X, 2, adjoint=([1, 1], 0))
    assert_allclose(found["p"]["w"], np.outer(PULL, X), rtol=1e-5)
    assert_allclose(found["x"], PULL @ W, rtol=1e-5)
    assert list(wyn.vjp(layer, "x")({"w": W, "b": B}, X, 2, ([1, 1], 0))) == ["x"]
    with pytest.raises(wyn.ArgumentError, match=r"`power` is not a parameter .* that holds floats"):
        wyn.vjp(layer, "power")


def test_an_entry_in_pytorch():
    import torch

    layer = wyn.for_torch(wyn.loads(LAYER, "wasm").layer)
    w, x = (
        torch.tensor(W, requires_grad=True),
        torch.tensor(X, dtype=torch.float64, requires_grad=True),
    )
    y, count = layer({"w": w, "b": B}, 3 * x / 3, power=2)
    y.sum().backward()
    assert count == 2
    assert_allclose(w.grad, np.outer(PULL, X), rtol=1e-5)
    assert_allclose(x.grad, PULL @ W, rtol=1e-5)


def test_pytorch_gets_no_silent_second_derivative():
    import torch

    square = wyn.for_torch(wyn.loads("entry f(xs: []f32) f32 = linalg.dot(xs, xs)", "wasm").f)
    assert torch.func.grad(square)(torch.arange(3.0)).tolist() == [0, 2, 4]
    with pytest.raises(wyn.ArgumentError, match="first derivatives"):
        torch.autograd.functional.hessian(square, torch.arange(3.0))


@pytest.mark.parametrize(
    ("body", "at", "wanted"),
    [
        ("linalg.lstsq(unflatten(3, 1, y), [1, 2, 3])[0]", [1, 0, 0], [-1, 2, 3]),
        ("linalg.qr(unflatten(2, 2, y)).0[1, 0]", [2, 1, 0, 3], [0, 0, 0.5, 0]),
        ("linalg.eigh(unflatten(2, 2, y)).1[1, 0]", [1, 0, 0, 2], [0, 0, -1, 0]),
        (
            "linalg.det(unflatten(3, 3, y))",
            [1, 2, 3, 2, 4, 5, 4, 8, 7],
            [-12, 6, 0, 10, -5, 0, -2, 1, 0],
        ),
        ("complex.sqrt(@[y[0], y[1]]).x", [0, 2], [0.25, 0.25]),
        ("map(fastmath.sqrt, y)[0]", [40_000], [0.0025]),
    ],
    ids=["lstsq", "qr", "eigh", "det", "sqrt", "bits"],
)
def test_where_an_algorithm_could_take_a_short_cut(body, at, wanted):
    found = entry("wasm", f"(xs: []f32) []f32 = grad(|y| {body}, xs)")(at)
    assert_allclose(found, wanted, atol=1e-4)


def test_an_entry_in_jax():
    import jax

    program = wyn.loads(LAYER + "\nentry large(xs: []f32) []f32 = filter(|x| x > 0, xs)", "wasm")
    layer, large = wyn.for_jax(program.layer), wyn.for_jax(program.large)
    slope = jax.grad(lambda w, x: layer({"w": w, "b": B}, x, 2)[0].sum(), (0, 1))
    for found in slope(W, X), jax.jit(slope)(W, X), jax.vmap(slope, (None, 0))(W, X[None]):
        assert_allclose(np.squeeze(found[0]), np.outer(PULL, X), rtol=1e-5)
        assert_allclose(np.squeeze(found[1]), PULL @ W, rtol=1e-5)
    assert jax.grad(lambda xs: large(xs).sum())(np.float32([1, -1])).tolist() == [1, 0]
    with pytest.raises(wyn.ArgumentError, match="outside `jit`"):
        jax.jit(large)(X)


@pytest.mark.parametrize("b", [[0, 0, 0], [1, 1, 1], [3, -1, 2]])
def test_conjugate_gradient_has_the_derivatives_of_its_solution(b, on):
    """The first two `b` end it after no round, and after one."""
    source = """
    def system(p: [4]f32) = tabulate_2d(3, 3, |i, j| if i == j then 3 + p[3] * f32(i) else 1)
    def iterated(p: [4]f32) =
      linalg.conjugate_gradient(|x| linalg.matvec(system(p), x), p[..3], 1e-6, 9)
    def loss(p: [4]f32) = linalg.dot(iterated(p), [1, -2, 4])
    entry main(p: [4]f32, dp: [4]f32) ([]f32, f32, []f32, []f32) =
      (grad(loss, p), jvp(loss, p, dp),
       jvp(|q| grad(loss, q), p, dp), grad(|q| jvp(loss, q, dp), p))
    """
    inverse, slope = np.linalg.inv(2 * np.eye(3) + 1), np.diag([0, 1, 2])
    x, y, dp = inverse @ b, inverse @ [1, -2, 4], np.array([1, 0, -1, 2])
    dx, dy = inverse @ (dp[:3] - dp[3] * slope @ x), -dp[3] * inverse @ slope @ y
    gradient, second = np.r_[y, -y @ slope @ x], np.r_[dy, -dy @ slope @ x - y @ slope @ dx]
    found = wyn.loads(source, on).main([*b, 0], dp)
    for ours, wanted in zip(found, (gradient, gradient @ dp, second, second), strict=True):
        np.testing.assert_allclose(ours, wanted, atol=1e-4)
