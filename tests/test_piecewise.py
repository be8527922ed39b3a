"""Arrays that pass the size of a binding, which go through a device a piece at a time."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import wyn
from wyn.artifact.profile import BASELINES

PROGRAMS = {
    "map": "(xs: []i32) []i32 = map(|x| 3 * x + 1, xs)",
    "two arrays": "(xs: []i32, ys: []i32) []i32 = map2(|x, y| x - 2 * y, xs, ys)",
    "itself": "(xs: []i32) []i32 = xs",
    "only a result": "(n: i32) [n]u8 = tabulate(8 * n, |i| u8(i * 7))[..n]",
    "indices": "(xs: [n]i32) (i32, []i32) = (argmax(xs), map2(|i, x| n - i * x, iota(n), xs))",
    "fold in order": "(xs: []i32) i32 = reduce(|a, b| if b == 0 then a else b, 0, xs)",
    "scan": "(xs: []i32) ([]i32, i64) = (scan((+), 0, xs), i64.sum(map(|x| i64(x) << 33, xs)))",
    "three passes": """(xs: [n]i32) []i32 =
        let sums = scan((+), 0, xs) let top = i32.maximum(sums)
        let rest = i32.sum(map(|x| (top - x) % 5, sums)) in map(|x| x + rest, sums)""",
    "filters": """(xs: []i32) ([]i32, i32, []i32) =
        let kept = filter(|x| x > 0, xs)
        let odd = filter(|x| x % 2 == 1, scan((+), 0, kept))
        in (map2((*), iota(length(kept)), kept), length(odd), map(|x| x + length(kept), odd))""",
    "histogram": """(xs: []i32) ([7]i32, []i32) =
        let bins = reduce_by_index(replicate(7, 1), (+), 0, xs, xs)
        in (bins, map(|x| bins[i32.abs(x) % 7], xs))""",
    "only a filter's length": """(xs: []i32) i32 =
        i32.sum(map(|_| i32.maximum(xs), filter(|x| x > 0, xs)))""",
    "size from a total": "(xs: []i32) []i32 = iota(i32.sum(map(i32.abs, xs)))",
    "check of a total": """(xs: [n]i32) i32 =
        let count = i32.sum(map(|_| 1, xs)) in assert(count == n, [5, 6][count - n])""",
    "rows": """(rows: [][]i32, few: []i32) ([][]i32, []bool) =
        (map(|r| scan((+), 0, r), rows), map(|r| few[i32.abs(r[0])] < r[1], rows))""",
    "records": """(xs: []i32) []{at: vec3f32, size: f16} =
        map(|x| {at = @[f32(x), 1.0, 2.0], size = f16(x)}, xs)""",
}
ROWS = 20_011


@cache
def arguments(name):
    rng = np.random.default_rng(0)
    xs, ys, *rest = rng.integers(-9, 10, (5, ROWS), np.int32)
    special = {
        "two arrays": (xs, ys),
        "only a result": (4 * ROWS,),
        "rows": (np.stack(rest, 1), ys[:10]),
    }
    return special.get(name, (xs,))


def narrow(source, target="wgsl"):
    profile = replace(BASELINES[target], max_binding_bytes=1 << 15)
    return wyn.loads(f"entry main{source}", profile=profile, verify=True)


@pytest.mark.sampled(2)
@pytest.mark.parametrize("target", ["wgsl", "spirv", "native"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_pieces_give_what_the_whole_does(name, target):
    program = narrow(PROGRAMS[name], target)
    wanted = wyn.loads(f"entry main{PROGRAMS[name]}", on="wasm").main(*arguments(name))
    np.testing.assert_equal(program.main(*arguments(name)), wanted)
    assert program.loaded.piecewise


def test_resident_arrays_wait_on_the_host():
    program, (xs,) = narrow(PROGRAMS["map"]), arguments("map")
    twice = program.main(program.main(program.to_device(xs)))
    assert isinstance(twice, wyn.Array) and np.array_equal(twice, 9 * xs + 4)


def test_a_failed_check_has_the_whole_index():
    program = narrow("(xs: [n]i32, ys: []i32) []i32 = tabulate(n, |i| xs[i] + ys[i])")
    with pytest.raises(wyn.RunError, match=f"index {ROWS - 1} is out of bounds"):
        program.main(np.arange(ROWS), np.arange(ROWS - 1))


@pytest.mark.parametrize("body", ["sort(xs)", "reverse(xs)", "map(|x| xs[i32.abs(x)], xs)"])
def test_other_programs_are_refused(body):
    with pytest.raises(wyn.DeviceError, match=r"`xs` needs 80,044 bytes"):
        narrow(f"(xs: []i32) []i32 = {body}").main(*arguments("map"))


def test_a_build_needs_no_compiler(cli, tmp_path):
    (tmp_path / "p.wyn").write_text("entry main(n: i32) i32 = i32.maximum(scan((+), 0, iota(n)))")
    cli("build", "p.wyn", "-o", "out", "--profile", "webgpu-baseline")
    program = wyn.open_manifest(tmp_path / "out").load("p")
    assert list(program.loaded.piecewise) == ["main"] and not program.loaded.load_piecewise


@pytest.mark.slow
def test_a_gibibyte_under_the_baseline():
    source = """entry main(xs: []i32) ([]i32, i32, []i32, [4]i32) =
        (scan((+), 0, xs), i32.sum(xs), filter(|x| x > 1, xs),
         reduce_by_index(replicate(4, 0), (+), 0, xs, map(|_| 1, xs)))"""
    xs = np.tile(np.int32([1, 0, 3, 0]), 1 << 26)
    sums, total, kept, bins = wyn.loads(source, profile="webgpu-baseline").main(xs)
    assert np.array_equal(sums, np.cumsum(xs, dtype=np.int32)) and total == 1 << 28
    assert np.array_equal(kept, xs[xs > 1]) and bins.tolist() == [2 << 26, 1 << 26, 0, 1 << 26]
