"""Arrays as users have them: those of other libraries, tables and records, and parts of ours."""

import os
from collections import namedtuple
from dataclasses import dataclass
from functools import cache

import numpy as np
import pytest

import wyn

SOURCE = """
entry double(xs: [][]f32) [][]f32 = map(|row| map(|x| 2 * x, row), xs)
entry bump(xs: *[][]f32) [][]f32 = xs with [0, 0] = 7
entry flip(xs: []bool) []bool = map(|x| !x, xs)
entry worth(items: []{price: f32, count: i32}) f32 = f32.sum(map(|x| x.price * f32(x.count), items))
"""
GRID = np.arange(4096, dtype="f4").reshape(64, 64)
EXECUTORS = os.environ.get("WYN_TEST_ON", "native wgsl").split()
loaded = cache(lambda on: wyn.loads(SOURCE, on))


@pytest.fixture(params=EXECUTORS)
def program(request):
    return loaded(request.param)


def address(array):
    import torch

    return torch.from_dlpack(array).data_ptr()


def test_tensors_in_and_out(program):
    import torch

    xs = torch.tensor(GRID, device="cuda" if program.on == "cuda" else "cpu")
    for part in xs, xs.T, xs[1:, 1::2], xs[:0]:
        assert torch.equal(torch.from_dlpack(program.double(part)).to(xs.device), 2 * part)
    assert program.bump(xs)[0, 0] == 7 and xs[0, 0] == 0
    assert np.asarray(program.flip(xs[0] > 0)).tolist() == [True] + [False] * 63
    with pytest.raises(wyn.ArgumentError, match=r"`xs`.*detach"):
        program.double(xs.requires_grad_())


def test_a_resident_array_is_shared_where_it_can_be(program):
    result = program.double(program.to_device(GRID))
    import torch

    held = [torch.from_dlpack(result) for _ in range(2)]
    assert np.array_equal(held[0].cpu(), 2 * GRID)
    assert (address(held[0]) == address(held[1])) == (program.on in ("native", "wasm", "cuda"))


def test_jax_in_and_out(program):
    import jax.numpy as jnp

    assert np.array_equal(jnp.from_dlpack(program.double(jnp.asarray(GRID))), 2 * GRID)
    assert np.array_equal(jnp.from_dlpack(program.to_device(GRID)), GRID)


@pytest.mark.parametrize("on", ["native", "wasm"])
def test_jax_takes_arrays_that_have_gaps(on):
    import jax.numpy as jnp

    source = "entry f(xs: [n]vec3f32) ([n]vec3f32, [n]bool) = (xs, map(|x| x.x > 1, xs))"
    program, points = wyn.loads(source, on), np.arange(6, dtype="f4").reshape(2, 3)
    same, is_far = program.f(program.to_device(points))
    assert np.array_equal(jnp.from_dlpack(same), points)
    assert jnp.from_dlpack(is_far).tolist() == [False, True]
    assert np.shares_memory(np.from_dlpack(same, copy=False), same.view())


def test_an_array_that_is_handed_over(program):
    import torch

    xs = torch.tensor(GRID, device="cuda" if program.on == "cuda" else "cpu")
    handed = wyn.from_dlpack(xs)
    result = program.bump(handed)
    assert result[0, 0] == 7 and (address(result) == address(xs)) == (program.on == "cuda")
    with pytest.raises(wyn.ArgumentError, match="consumed"):
        program.bump(handed)


if "cuda" in EXECUTORS:

    def test_streams_are_ordered():
        import cupy
        import torch

        double, xs = loaded("cuda").double, torch.zeros(4096, 4096, device="cuda")
        for value in range(1, 4):
            with torch.cuda.stream(torch.cuda.Stream()):
                torch.cuda._sleep(50_000_000)
                result = double(xs.fill_(value))
            with torch.cuda.stream(torch.cuda.Stream()):
                assert torch.from_dlpack(result).min() == 2 * value
        with cupy.cuda.Stream(non_blocking=True):
            assert cupy.from_dlpack(double(cupy.ones((999, 999), "f4"))).min() == 2


@pytest.mark.parametrize(
    "index", [3, (-1, 2), slice(5, 9), (..., slice(None, None, -3)), (None, 2), [1, 1], slice(0, 0)]
)
def test_a_part_of_a_resident_array(program, index):
    whole = program.to_device(GRID)
    part = whole[index]
    program.bump(whole)
    assert isinstance(part, wyn.Array) and np.array_equal(part, GRID[index])
    if part.ndim == 2:
        assert np.array_equal(program.double(part), 2 * GRID[index])


def test_reshaping(program):
    whole = program.to_device(GRID)
    assert np.array_equal(program.double(whole.reshape(2, -1)), 2 * GRID.reshape(2, -1))
    assert np.array_equal(whole[:, ::2].reshape((-1,)), GRID[:, ::2].ravel())
    with pytest.raises(IndexError):
        whole[64]


def test_records_as_users_have_them():
    import pandas

    @dataclass
    class Item:
        price: float
        count: int

    row, worth = namedtuple("row", "count price"), loaded("wasm").worth
    table = pandas.DataFrame({"price": [0.5, 2.0], "count": [4, 3]})
    for items in (
        table,
        [Item(0.5, 4), Item(2, 3)],
        [row(4, 0.5), row(3, 2)],
        Item([0.5, 2], [4, 3]),
    ):
        assert worth(items) == 8
    with pytest.raises(wyn.ArgumentError, match=r"`items\.count` holds i32"):
        worth(table / 3)
