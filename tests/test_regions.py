"""Loops whose operators one workgroup runs, for all the data or for each row."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest

import wyn
from conftest import TARGETS
from wyn.backends.spirv.arenas import arenas
from wyn.ssa import survey

SOURCE = Path(__file__).with_suffix(".wyn")
OF_VECTORS = """swapping totals ordered branching history selecting converging doubling narrow
  forgetting counting"""
OF_MATRICES = "stencil powers each_row each_row_doubling each_row_briefly"
SHAPES = {name: [(1,), (37,), (1500,)] for name in [*OF_VECTORS.split(), "inside_a_while"]}
SHAPES |= {name: [(1, 1), (5, 70), (33, 3), (3, 600)] for name in OF_MATRICES.split()}


@cache
def program(on):
    return wyn.load(SOURCE, on=on, verify=True)


def numbers(shape):
    return np.random.default_rng(shape).integers(0, 100, shape, np.int32)


def operators(entry, *arguments):
    return [kernel.operator for kernel, _ in entry.time_kernels(*arguments)]


@pytest.fixture(params=[name for name in TARGETS if name not in ("wasm", "native")])
def gpu(request):
    return program(request.param)


@pytest.mark.parametrize("name", SHAPES)
def test_one_kernel_gives_what_many_give(gpu, name):
    for shape in SHAPES[name]:
        for steps in (0, 1, 6):
            arguments = numbers(shape), steps
            np.testing.assert_equal(gpu[name](*arguments), program("wasm")[name](*arguments))
        assert "region" in operators(gpu[name], *arguments)


@pytest.mark.parametrize("name", ["swapping", "totals", "converging", "forgetting"])
def test_a_long_loop_is_cut_into_a_few_launches(gpu, name):
    arguments = numbers((40,)), 3001
    np.testing.assert_equal(gpu[name](*arguments), program("wasm")[name](*arguments))
    assert 1 < operators(gpu[name], *arguments).count("region") < 100


def test_arrays_that_pass_workgroup_memory_lie_in_a_buffer(gpu):
    arguments = numbers((6000,)), 5
    np.testing.assert_equal(gpu.swapping(*arguments), program("wasm").swapping(*arguments))
    assert "region" in operators(gpu.swapping, *arguments)


@pytest.mark.parametrize(
    ("name", "shape"), [("stencil", (600, 600)), ("each_row", (2, 70_000)), ("each_row", (0, 5))]
)
def test_other_sizes_get_a_kernel_for_each_operator(gpu, name, shape):
    arguments = numbers(shape), 2
    np.testing.assert_equal(gpu[name](*arguments), program("wasm")[name](*arguments))
    assert "region" not in operators(gpu[name], *arguments)


def test_short_loops_take_in_the_maps_around_them(gpu):
    assert operators(gpu.each_row_briefly, numbers((5, 70)), 7).count("region") == 1


@pytest.mark.parametrize(("name", "shape"), [("butterflies", (3, 2000)), ("dotting", (19,))])
def test_threads_that_take_many_elements(gpu, name, shape):
    arguments = numbers(shape), 3
    np.testing.assert_equal(gpu[name](*arguments), program("wasm")[name](*arguments))
    assert operators(gpu[name], *arguments).count("region") == 1


def test_a_failed_check_is_reported(gpu):
    with pytest.raises(wyn.RunError, match="index 40 is out of bounds"):
        gpu.following(np.arange(40, dtype=np.int32), 3)


def test_a_failed_check_ends_the_while_of_another_thread(gpu):
    xs = np.full(40, 1, np.int32)
    np.testing.assert_equal(gpu.halving(xs, 3), xs)
    assert "region" not in operators(gpu.halving, xs, 3)
    xs[7] = 40
    with pytest.raises(wyn.RunError, match="index 40 is out of bounds"):
        gpu.halving(xs, 3)


def test_a_barrier_orders_a_read_of_a_buffer_before_its_update():
    source = """entry main(xs: *[n]i32, at: [n]i32) [n]i32 =
      let first = xs[0]
      let sums = scan((+), 0, reverse(scan((^), 0, reverse(scan((+), 0, at))))) in
      scatter(xs, at, map((+ first), reverse(sums)))"""
    assert "storageBarrier()" in wyn.compile(source, profile="webgpu-baseline").module


def test_barriers_pass_the_uniformity_analysis_of_wgsl(cli):
    assert "1 passed" in cli("validate", str(SOURCE), "-t", "wgsl").out


@pytest.mark.parametrize(("length", "is_one"), [(1, True), (300, True), (50_000, False)])
def test_a_plan_whose_data_is_small_is_one_kernel(gpu, length, is_one):
    arguments = numbers((length,)), numbers((length + 2,))
    np.testing.assert_equal(gpu.straight(*arguments), program("wasm").straight(*arguments))
    assert (operators(gpu.straight, *arguments) == ["region"]) == is_one
    with pytest.raises(wyn.RunError, match="out of bounds"):
        gpu.straight(*reversed(arguments))


def test_sharing_takes_no_spirv_kernel_past_its_workgroup_memory(monkeypatch):
    def totals(kernels, limit):
        parts = arenas(kernels, limit)
        for kernel in kernels:
            own = [
                x for x in survey.resources(kernel.body) if getattr(x, "space", "") == "workgroup"
            ]
            wholes = {parts.get(x, [x])[0] for x in own}
            found.append(sum(x.length * x.element.bytes for x in wholes))
        return parts

    found = []
    monkeypatch.setattr("wyn.backends.spirv.module.arenas", totals)
    source = """
      entry smooth(xs: [n]f32) [n]f32 = loop xs for _ < n do map2((+), xs, reverse(xs))
      entry ordered(xs: []f32) []f32 = sort(xs)"""
    wyn.compile(source, profile="vulkan-full")
    assert 24_000 < max(found) <= 32_768


@pytest.mark.parametrize("length", [40_000, 40_003])
def test_a_loop_records_its_states_in_the_kernel_that_makes_them(gpu, length):
    arguments = numbers((length,)), 5
    np.testing.assert_equal(gpu.recording(*arguments), program("wasm").recording(*arguments))
    assert operators(gpu.recording, *arguments).count("map and scatter") == 5


@pytest.mark.parametrize(("base", "levels"), [(2, 9), (1, 999)])
def test_the_host_runs_a_loop_over_sizes_unless_it_is_long(gpu, base, levels):
    xs = numbers((1000,))
    np.testing.assert_equal(gpu.logarithm(xs, base), xs[:levels] + levels)
    assert ("sequential" in operators(gpu.logarithm, xs, base)) == (levels > 256)
