"""An array function that is called often is scheduled once, and keeps its threads."""

from functools import cache, reduce
from pathlib import Path

import numpy as np
import pytest

import wyn
from wyn.artifact import plan
from wyn.artifact.profile import BASELINES

LAYERS = (Path(__file__).parent.parent / "benchmarks/everyday_suite/layers.wyn").read_text()
STEP = """
def step(xs: [n]i32) [n]i32 = let sums = scan((+), 0, xs) in map((^ i32.maximum(sums)), sums)
"""
SIXTEEN = "xs" + " |> step" * 16
XS = np.arange(1000, dtype=np.int32) * 7 % 13


def step(xs):
    sums = np.cumsum(xs, -1, np.int32)
    return sums ^ sums.max(-1, keepdims=True, initial=-(2**31))


def repeated(function, count, xs):
    return reduce(lambda x, _: function(x), range(count), xs)


def tree(first, depth):
    helpers = [f"def f{n + 1}(xs: []i32) = f{n}(f{n}(xs))" for n in range(depth)]
    return "\n".join([STEP, f"def f0(xs: []i32) = {first}", *helpers, ""])


def entry_of(source, target="spirv"):
    return wyn.compile(source, BASELINES[target]).descriptor.entries[0]


def routines(entry):
    return [each.name for each in entry.steps if isinstance(each, plan.Routine)]


def test_a_chain_has_the_kernels_of_one_step(target):
    once, source = (f"{STEP}entry main(xs: []i32) []i32 = xs{' |> step' * n}" for n in (1, 64))
    assert len(entry_of(source, target).kernels) == len(entry_of(once, target).kernels)
    program = wyn.loads(source, on=target, verify=True)
    for xs in (XS, XS[:0]):
        np.testing.assert_array_equal(program.main(xs), repeated(step, 64, xs))
    resident = program.to_device(XS)
    for _ in range(3):
        np.testing.assert_array_equal(program.main(resident), repeated(step, 64, XS))
    np.testing.assert_array_equal(resident, XS)
    twice = wyn.pipeline(lambda xs: program.main(program.main(xs)))
    np.testing.assert_array_equal(twice(XS), repeated(step, 128, XS))


def test_few_calls_and_plain_maps_are_inlined():
    assert not routines(entry_of(f"{STEP}entry main(xs: []i32) []i32 = step(step(step(xs)))"))
    plain = f"def f(xs: []i32) = map((* 3), xs)\nentry main(xs: []i32) []i32 = xs{' |> f' * 64}"
    assert len(entry_of(plain).kernels) == 1


@pytest.mark.parametrize("first", [SIXTEEN, "map(|x| x * x + 1, xs)"], ids=["scans", "maps"])
def test_a_tree_of_helpers_stays_small(first, target):
    artifact = wyn.compile(
        f"{tree(first, 40)}entry main(xs: []i32) []i32 = f40(xs)", BASELINES[target]
    )
    assert len(artifact.module) < 500_000


def test_a_tree_runs(target):
    program = wyn.loads(f"{tree(SIXTEEN, 6)}entry main(xs: []i32) []i32 = f6(xs)", on=target)
    np.testing.assert_array_equal(program.main(XS), repeated(step, 1024, XS))


def test_a_map_moves_into_the_calls(target):
    source = f"{tree(SIXTEEN, 2)}entry main(rows: [][]i32) [][]i32 = map(f2, rows)"
    program, rows = wyn.loads(source, on=target, verify=True), XS.reshape(4, 250)
    assert routines(program.artifact.descriptor.entries[0])
    np.testing.assert_array_equal(program.main(rows), repeated(step, 64, rows))


def test_a_call_on_rows_of_different_lengths_is_inlined():
    source = f"""{tree(SIXTEEN, 0)}
        entry main(xs: []i32, ends: []i32) []i32 = map(|end| i32.sum(f0(xs[..end])), ends)"""
    wanted = [repeated(step, 16, XS[:end]).sum(dtype=np.int32) for end in (0, 5, 900)]
    np.testing.assert_array_equal(wyn.loads(source, on="wasm").main(XS, [0, 5, 900]), wanted)


TREES = {
    "updates": ("xs with [0] = xs[1] + xs[0]", "[]i32 = f20(xs)"),
    "slices": ("xs[1..]", "[]i32 = f20(xs)"),
    "ragged rows": ("step(xs)", "[]i32 = map(|end| i32.sum(f20(xs[..end])), xs)"),
}


@pytest.mark.parametrize("name", TREES)
def test_any_tree_of_helpers_is_called(name):
    first, main = TREES[name]
    assert routines(entry_of(f"{tree(first, 20)}entry main(xs: []i32) {main}", "wasm"))


def test_a_large_tree_takes_rows_of_different_lengths_in_turn():
    source = f"""{tree("step(xs)", 14)}
        entry main(xs: []i32, ends: []i32) []i32 = map(|end| i32.sum(f14(xs[..end])), ends)"""
    wanted = [repeated(step, 1 << 14, XS[:end]).sum(dtype=np.int32) for end in (0, 5, 90)]
    np.testing.assert_array_equal(wyn.loads(source, on="wasm").main(XS, [0, 5, 90]), wanted)


SMOOTH = "map2(|x, s| x + 0.001 * f32.sin(s), xs, scan((+), 0, xs))"
GRADIENT = "vjp(F, xs, xs)"
DERIVED = {
    "forward": (SMOOTH, "jvp(F, xs, xs)"),
    "reverse": (SMOOTH, GRADIENT),
    "second": (SMOOTH, "vjp(|ys| vjp(F, ys, xs), xs, xs)"),
    "sizes": (
        f"filter((> 0.15), {SMOOTH})",
        "grad(|ys| f32.sum(map(|y| magnitude(@[y, 1.0]), F(ys))), xs)",
    ),
    "own rule": (f"map(|x| custom_jvp(|y| y, |_, _, dx| 0.99 * dx, x), {SMOOTH})", GRADIENT),
    "in a loop": (SMOOTH, "vjp(|ys| loop ys for i < 2 do if i > 0 then F(ys) else ys, xs, xs)"),
}


def of_floats(first, depth, main):
    helpers = tree(first, depth).removeprefix(STEP).replace("i32", "f32")
    return f"{helpers}entry main(xs: []f32) []f32 = {main.replace('F', f'f{depth}')}"


@pytest.mark.parametrize("name", DERIVED)
def test_the_derivative_of_a_sub_plan_is_one_too(name):
    first, main = DERIVED[name]
    source = f"""def step(xs: []f32) = {first}
        def steps(xs: []f32) = xs{" |> step" * 26}
        def F(xs: []f32) = xs{" |> steps" * 8}
        entry main(xs: []f32) []f32 = {main}"""
    xs = np.linspace(0.1, 0.6, 6)
    program = wyn.loads(source, on="wasm", verify=True)
    assert any("jvp" in x or "vjp" in x for x in routines(program.artifact.descriptor.entries[0]))
    np.testing.assert_allclose(program.main(xs), wyn.loads(source, "interp").main(xs), rtol=2e-3)


@pytest.mark.parametrize(
    "source",
    [
        of_floats(SMOOTH, 30, GRADIENT),
        of_floats(SMOOTH, 30, "F(trace(xs))"),
        of_floats("concat(xs, [xs[0]])", 20, "F([xs[0]])"),
    ],
    ids=["derivative", "trace", "growing constant sizes"],
)
def test_a_tree_is_called_anywhere(source):
    assert routines(entry_of(source, "wasm"))


def test_a_tree_of_scalar_functions_has_a_derivative():
    def source(depth):
        helpers = "".join(f"def f{n + 1}(x: f32) = f{n}(f{n}(x))\n" for n in range(depth))
        return f"""def f0(x: f32) = if x > 0.3 then x + 0.001 * f32.sin(x) else x + 0.001 * x * x
        {helpers}entry main(xs: []f32) []f32 = map(|x| grad(|y| grad(f{depth}, y), x), xs)"""

    entry_of(source(40), "wasm")
    found, wanted = (wyn.loads(source(9), on).main([0.1, 0.5]) for on in ("wasm", "interp"))
    np.testing.assert_allclose(found, wanted, rtol=2e-3)


def test_a_shader_has_the_gradient_of_a_tree_of_loops():
    helpers = "".join(f"def f{n + 1}(x: f32, k: i32) = f{n}(f{n}(x, k), k)\n" for n in range(10))
    wyn.compile(
        f"""def f0(x: f32, k: i32) = loop x for _ < k do x + 0.001 * f32.sin(x) * f32.exp(-x)
        {helpers}entry paint(screen: render_target<vec4f32>, k: i32) render_target<vec4f32> =
          fullscreen(screen, |at| @[grad(|x| f10(x, k), at.value.x), 0.0, 0.0, 1.0])"""
    )


def test_what_has_no_derivative_is_refused_in_a_sub_plan():
    bits = f"map(|x| f32.from_bits(f32.to_bits(x) + 1), {SMOOTH})"
    with pytest.raises(wyn.CompileError, match="no-derivative"):
        entry_of(of_floats(bits, 12, GRADIENT))


def test_a_long_chain_of_sines_is_not_all_inlined_in_vectors():
    source = of_floats("map(f32.sin, xs)", 6, "F(xs)")
    assert len(wyn.loads(source, on="wasm").artifact.module) < 1_500_000


MIXED = """
def work(xs: [n]f32, ys: []f32, k: i32, by: f32) ([]f32, f32, i32, []f32) =
  let sums = scan((+), 0.0, map(|x| floor(x * by) % 5.0, xs))
  let kept = filter(|x| x % 7.0 > 0.0, sums with [0] = ys[k])
  let most = f32.maximum(scan(max, 0.0, sums)) in
  (concat(kept, [most]), most % 3.0 + 1.0, (k + 1) % 3, ys)

def rounds(xs: []f32, ys: []f32, k: i32) =
  let by = 2.0
  {}
  in (xs, by, k)

entry sizes(xs: []f32, rows: [][]f32, k: i32) ([]f32, f32, i32) = rounds(xs, rows[k], k)
entry fields(points: []vec2f32, k: i32) ([]f32, f32, i32) =
  let (xs, by, _) = rounds(map((.x), points), [1.0, 2.0, 3.0], i32(points[0].y)) in
  loop (xs, by, k) while by < 9.0 do
    let (next, more, k) = rounds(xs, map((.y), points), k) in (next, by + more, k)
""".format("let (xs, by, k, ys) = work(xs, ys, k, by)\n" * 12)


@cache
def mixed(on):
    return wyn.loads(MIXED, on=on, verify=True)


@pytest.mark.sampled(1)
def test_sizes_scalars_and_layouts_cross_calls(target):
    assert all(map(routines, mixed(target).artifact.descriptor.entries))
    xs, points = XS[:300].astype(np.float32), (XS.reshape(-1, 2) % 3).astype(np.float32)
    for name, args in (("sizes", (xs, xs.reshape(3, -1), 1)), ("fields", (points, 2))):
        np.testing.assert_equal(mixed(target)[name](*args), mixed("interp")[name](*args))


def test_a_check_fails_at_its_own_line():
    xs = XS.astype(np.float32)
    with pytest.raises(wyn.RunError, match=r"(?s)index 2 is out of bounds.*:4:"):
        mixed("wasm").sizes(xs, xs[:6].reshape(3, 2), 0)


def test_twelve_layers_have_the_kernels_of_one():
    def model(layers):
        calls = [
            f"let xs = block(qkv[{n}], out[{n}], up[{n}], down[{n}], xs)" for n in range(layers)
        ]
        return f"""{LAYERS}
            entry main(
              qkv: [][][3][][d]f32, out: [][d][]f32, up: [][f][d]f32, down: [][d][f]f32,
              xs: [n][d]f32,
            ) [n][d]f32 = {" ".join(calls)} in xs"""

    program = wyn.loads(model(12), on="wasm")
    (entry,) = program.artifact.descriptor.entries
    assert len(entry.kernels) <= len(entry_of(model(1), "wasm").kernels) + 2
    rng = np.random.default_rng(0)
    shapes = (12, 2, 3, 2, 4), (12, 4, 4), (12, 5, 4), (12, 4, 5), (3, 4)
    args = [rng.normal(0, 0.3, shape).astype(np.float32) for shape in shapes]
    wanted = wyn.loads(model(12), on="interp").main(*args)
    np.testing.assert_allclose(program.main(*args), wanted, atol=1e-3)


def test_a_map_over_no_rows_has_the_width_that_a_sub_plan_states(target):
    source = f"""{STEP}
    def head(xs: []i32, k: i32) = filter((> 0), step(xs))[..k]
    entry main(rows: [][]i32, k: i32) [][]i32 = map(|xs| xs{" |> head(_, k)" * 16}, rows)"""
    assert wyn.loads(source, on=target).main(np.zeros((0, 9), np.int32), 5).shape == (0, 5)
