"""Programs whose outer map is short, so that the levels inside it must get the threads."""

import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import wyn
from wyn.artifact.profile import BASELINES

SOURCE = Path(__file__).with_suffix(".wyn").read_text()


def normal(*shape):
    return 0.3 * np.random.default_rng(shape).standard_normal(shape, np.float32)


def definite(*shape):
    a = normal(*shape)
    return a @ a.mT + np.eye(shape[-1], dtype=np.float32)


# The arguments, and a kind of kernel that shows the inner levels to have threads.
CASES = {
    "neighbours": ([normal(3, 5), normal(20, 5)], "tiled map"),
    "eigenvalues": ([definite(3, 4, 4)], "segmented reduce"),
    "equalised": ([np.arange(243, dtype=np.int32).reshape(3, 9, 9) * 37 % 256], "histogram"),
    "ridge": ([normal(2, 20, 3), normal(2, 20)], "tiled map"),
    "classified": (
        [normal(3, 3, 12, 12), normal(2, 3, 3, 3), normal(3, 2, 3, 3), normal(10, 3)],
        "tiled map",
    ),
    "spectrogram": ([normal(2, 26), 8], "scatter"),
    "rolling": ([normal(2, 12), 4], "rows"),
    "causal": ([normal(2, 2, 7, 5)] * 3, "tiled map"),
    "running_rows": ([normal(2, 5, 40)], "segmented scan"),
    "summed_rows": ([normal(7, 40)], "segmented reduce"),
    "conjugate_gradients": ([definite(5, 5), normal(3, 5) * [[1], [0], [1]]], "tiled map"),
    "powers": ([normal(3, 4, 4), [0, 3, 1]], "tiled map"),
    "heads": ([normal(5, 6), 2], "tiled map"),
    "median_filter": ([normal(7, 8)], "map"),
    "replicated": ([normal(40), 3], "scan"),
    "product_above": ([normal(5, 3), normal(3, 4), normal(2, 4)], "tiled map"),
    "product_beside": ([normal(5, 3), normal(3, 4), normal(5, 2)], "tiled map"),
    "product_of_joined": ([normal(5, 3), normal(5, 2), normal(5, 4)], "tiled map"),
    "padded_product": ([normal(5, 3), normal(3, 4)], "tiled map"),
    "shifted_product": ([normal(6, 3), normal(3, 4), 2], "tiled map"),
    "masked_product": ([normal(5, 3), normal(3, 4), normal(5, 4) > 0], "tiled map"),
    "nearest_other": ([normal(9, 3)], "tiled reduce"),
    "outer_products": ([normal(7, 9), normal(7, 8)], "tiled map"),
    "class_moments": ([normal(50, 7), np.arange(50) % 4 - 1, 3], "histogram"),
    "running_frames": ([normal(5, 9, 8)], "segmented scan"),
    "extremes_and_count": ([normal(7, 40)], "segmented reduce"),
    "recurrent": ([normal(9, 3, 20), normal(20, 20)], "tiled map"),
    "farthest": ([normal(3, 40), 5], "segmented reduce"),
    "orthonormal": ([normal(2, 3, 20)], "segmented reduce"),
    "echoes": ([normal(2, 18, 19)], "segmented reduce"),
    "descending": ([normal(3, 37)], "region"),
    "sweeps": ([normal(2, 5, 19)], "segmented reduce"),
    "recurrent_gradient": ([normal(18, 18), normal(2, 3, 18)], "tiled map"),
    "convolved": ([normal(2, 20), normal(5)], "scatter"),
}


@cache
def source_of(name):
    return re.sub(rf"^entry (?!{name}\()", "def ", SOURCE, flags=re.MULTILINE)


@pytest.mark.parametrize("name", CASES)
def test_the_inner_levels_have_threads(name):
    explained = wyn.explain(source_of(name), BASELINES["spirv"])
    assert CASES[name][1] in explained.splitlines()[1]
    assert "little parallelism" not in explained or name == "ridge"  # A thread solves each system.


@pytest.mark.sampled(4)
@pytest.mark.parametrize("name", CASES)
def test_against_the_interpreter(name, target):
    args = CASES[name][0]
    got = wyn.loads(source_of(name), on=target, verify=True)[name](*args)
    np.testing.assert_allclose(
        got, wyn.loads(source_of(name), on="interp")[name](*args), 2e-3, 2e-3
    )


@pytest.mark.parametrize(
    "element",
    ["u[j, i] + v[i, j]", "u[i, j] + v[i, 0]", "u[i, j] + v[i, j] + f32(i)", "u[i, j] + v[j, j]"],
)
def test_an_operator_that_mixes_places_is_no_fold_of_columns(element):
    source = f"""entry main(a: [k][n][n]f32) [k][n][n]f32 =
      scan(|u, v| tabulate_2d(n, n, |i, j| {element}), replicate(n, replicate(n, 0)), a)"""
    assert "segmented scan" not in wyn.explain(source, BASELINES["spirv"])


def test_a_loop_over_an_array_is_said_to_be_sequential():
    source = "entry main(xs: []f32) f32 = loop sum = 0.0 for x in xs do sum + x"
    assert "`loop` is sequential" in wyn.explain(source, BASELINES["spirv"])


def test_a_moving_window_is_checked(on):
    program = wyn.loads(
        """entry main(xs: []i32, w: i32, count: i32) [][]i32 =
             tabulate(count, |i| map((+ 1), xs[i * w..(i + 1) * w]))""",
        on=on,
    )
    assert program.main([1, 2, 3, 4, 5], 2, 2).tolist() == [[2, 3], [4, 5]]
    assert program.main([1], 3, 0).shape == (0, 3)
    for width, count in ((2, 3), (-1, 2), (2**20, 3)):
        with pytest.raises(wyn.RunError, match="slice"):
            program.main([1, 2, 3, 4, 5], width, count)


def test_a_transformer_block_under_a_map_is_tiled_throughout():
    layers = (Path(__file__).parent.parent / "benchmarks/everyday_suite/layers.wyn").read_text()
    source = f"""{layers}
        entry main(qkv: [][3][][d]f32, out: [d][]f32, up: [f][d]f32, down: [d][f]f32,
                   batch: [][n][d]f32) [][n][d]f32 =
          map(|xs| block(qkv, out, up, down, xs), batch)"""
    (entry,) = wyn.compile(source, BASELINES["spirv"]).descriptor.entries
    assert sum(kernel.operator == "tiled map" for kernel in entry.kernels) >= 12


def test_an_operator_need_not_take_its_start_value_twice(target):
    source = """
    def logaddexp(a: f32, b: f32) =
      let m = max(a, b) in m + f32.log(f32.exp(a - m) + f32.exp(b - m))
    def merged((n, x): (f32, f32), (m, y): (f32, f32)) = (n + m, (n * x + m * y) / (n + m))
    def mean(xs: []f32) = reduce(merged, (0, 0), map(|x| (1, x), xs)).1
    entry main(xs: []f32) []f32 =
      [reduce(logaddexp, -f32.inf, xs), scan(logaddexp, -f32.inf, xs)[2], mean(xs),
       mean(filter((> 2.5), xs)), map(mean, [xs, xs])[1]]"""
    total = np.logaddexp.reduce([1.0, 2, 3])
    found = wyn.loads(source, on=target).main([1, 2, 3])
    np.testing.assert_allclose(found, [total, total, 2, 3, 2], rtol=1e-5)
