"""Products of `f16` by cooperative matrices, against NumPy."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import wyn
from wyn.artifact.profile import PRESETS
from wyn.backends.validate import complaints

SOURCE = """
def dot(xs: [n]f16, ys: [n]f16) f32 = f32.sum(map2(|x, y| f32(x) * f32(y), xs, ys))
entry plain(a: [n][k]f16, b: [k][m]f16) [n][m]f16 = linalg.matmul(a, b)
entry turned(a: [k][n]f16, b: [m][k]f16) [n][m]f32 =
  map(|x| map(|y| max(dot(x, y), -3.0), b), transpose(a))
entry batched(a: [h][n][k]f16, b: [h][k][m]f16) [h][n][m]f16 = map2(linalg.matmul, a, b)
entry gathered(a: [n][k]f16, b: [k][m]f16, rows: [r]i32) [r][m]f32 =
  map(|i| map(|y| dot(reverse(a[i]), y), transpose(b)), rows)
"""
# Whole vec4s, odd widths, rows that are aligned only at times, and a fold that is cut into parts.
SIZES = [(136, 72, 144), (131, 37, 19), (20, 44, 132), (17, 1032, 24), (3, 5, 2)]


@cache
def program(target):
    return wyn.loads(SOURCE, on=target, verify=True)


@pytest.fixture
def products(target):
    if not wyn.loads("entry one() i32 = 1", on=target).profile.matrix_side:
        pytest.skip("the device has no cooperative matrices")
    return program(target)


def halves(*shape):
    """So small and whole that no sum is rounded."""
    return np.random.default_rng(shape).integers(-1, 3, shape).astype(np.float16)


@pytest.mark.parametrize("target", ["spirv", "cuda"])
def test_each_entry_uses_them(target):
    preset = PRESETS[{"spirv": "vulkan-full", "cuda": "cuda-baseline"}[target]]
    profile = replace(preset, matrix_side=16, max_workgroup_bytes=48 << 10)
    artifact = wyn.compile(SOURCE, profile)
    assert not complaints(artifact.module, target)
    explained = wyn.explain(SOURCE, profile, details=True)
    assert explained.count("in cooperative matrices") >= 2 * len(artifact.descriptor.entries)


@pytest.mark.sampled(3)
@pytest.mark.parametrize(("n", "k", "m"), SIZES)
def test_a_product(products, n, k, m):
    a, b = halves(n, k), halves(k, m)
    exact = a.astype("f4") @ b.astype("f4")
    np.testing.assert_array_equal(products.plain(a, b), exact)
    np.testing.assert_array_equal(products.turned(a.T, b.T), np.maximum(exact, -3))
    np.testing.assert_array_equal(products.batched([a, -a], [b, b]), [exact, -exact])
    rows = np.arange(2 * n) * 7 % n
    wanted = a[rows, ::-1].astype("f4") @ b.astype("f4")
    np.testing.assert_array_equal(products.gathered(a, b, rows), wanted)


def test_an_infinity_stays_in_its_row(products):
    a, b = np.ones((20, 20), np.float16), np.ones((20, 20), np.float16)
    a[19, 19] = a[0, 0] = np.inf
    np.testing.assert_array_equal(products.plain(a, b)[:, 3], [np.inf, *[20] * 18, np.inf])


def test_a_check_in_an_operand_fails(products):
    with pytest.raises(wyn.RunError, match="out of bounds"):
        products.gathered(halves(20, 24), halves(24, 20), [*range(19), 20])
