"""The `native` executor: its threads, its use of NumPy's memory, and arrays past 4 GiB."""

import os
import signal
import sys
import threading
import tracemalloc

import numpy as np
import pytest

import wyn
from wyn import llvm
from wyn.runtime.devices import open_device

SOURCE = """
entry double(xs: []f32) []f32 = map(|x| 2 * x, xs)
entry same(xs: []f32) []f32 = xs
entry bump(xs: *[]f32) []f32 = xs with [0] = 7
entry pick(xs: []i32, at: []i32) []i32 = map(|i| xs[i], at)
entry total(xs: []f32) f32 = f32.sum(xs)
entry spin(xs: []i32) []i32 = map(|x| loop y = x while y != 0 do y | 1, xs)
entry last(rows: [][]f32) (f32, f32) = (f32.sum(map(f32.maximum, rows)), reverse(flatten(rows))[0])
entry peaks(rows: [][]u8) []u8 = map(u8.maximum, rows)
entry bytes(rows: [][]u8) u8 = rows[0, 0]
"""


@pytest.fixture(scope="module")
def program():
    return wyn.loads(SOURCE, "native")


def test_auto_prefers_it_to_wasm():
    assert wyn.loads(SOURCE).on in ("native", "wgsl", "cuda")


def test_arguments_and_results_are_not_copied(program):
    xs = np.arange(1 << 22, dtype="f4")
    program.double(xs)
    tracemalloc.start()
    doubled = program.double(xs)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < xs.nbytes // 10
    program.double(-xs)
    assert np.array_equal(doubled, 2 * xs) and doubled.flags.writeable


def test_an_argument_is_never_changed_or_returned(program):
    xs = np.zeros(10_000, "f4")
    assert program.bump(xs)[0] == 7 and xs[0] == 0
    assert not np.shares_memory(program.same(xs), xs)


def test_the_first_failure_is_reported_whatever_the_threads():
    at = np.zeros(1 << 22, "i4")
    at[[1 << 21, -1]] = 11, 12
    for threads in (1, 2, 5):
        program = wyn.loads(SOURCE, "native", threads=threads)
        with pytest.raises(wyn.RunError, match="index 11 "):
            program.pick([1], at)
        assert program.pick([3], at * 0).min() == 3 and program.workers == threads


def test_without_checks_a_bad_read_is_zero():
    at = np.int32([0, 1 << 30, -5, 2] * 50)
    assert wyn.loads(SOURCE, "native", checks=False).pick([4, 5], at).tolist() == [4, 0, 0, 0] * 50


@pytest.mark.parametrize("count", [1, 100_000])
def test_ctrl_c_ends_an_endless_loop(program, count):
    program.spin([0])
    # The timer's thread could not run if the call held the GIL.
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        program.spin(np.arange(count) + 1)
    assert program.total([1, 2]) == 3


def test_six_gibibytes(program):
    rows = np.zeros((3 << 9, 1 << 20), "f4")  # Pages that are only read take no memory.
    rows[-1, -1], rows[1100, 5] = 3, 4
    assert program.last(rows) == (7, 3)


def test_more_than_two_to_the_31_elements_go_in_pieces(program):
    rows = np.zeros((5 << 9, 1 << 20), "u1")
    rows[-1, -1], rows[1100, 5] = 3, 4
    assert np.array_equal(program.peaks(rows), np.bincount([2559] * 3 + [1100] * 4))


def test_what_no_index_could_reach_is_refused(program):
    with pytest.raises(wyn.DeviceError, match=r"2\^31 elements"):
        program.bytes(np.broadcast_to(np.uint8(0), (1 << 16, 1 << 15)))
    with pytest.raises(wyn.ArgumentError, match="past the limit"):
        program.total(np.broadcast_to(np.float32(0), 1 << 31))


@pytest.mark.parametrize("profile", ["native-baseline", "native-256", "native-512"])
def test_each_width_of_vector_runs_anywhere(profile):
    source = """entry f(a: [n][k]i32, b: [k][m]i32) [n][m]i32 =
      map(|row| map(|x| loop y = x while y % 3 != 0 do y / 2, row), linalg.matmul(a, b))"""
    a, b = (np.random.default_rng(0).integers(0, 9, shape) for shape in ((37, 29), (29, 70)))
    wanted = a @ b
    while (wanted % 3).any():
        wanted = np.where(wanted % 3, wanted // 2, wanted)
    assert np.array_equal(wyn.loads(source, profile=profile).f(a, b), wanted)


def test_a_manifest(cli, tmp_path):
    (tmp_path / "p.wyn").write_text(SOURCE.splitlines()[1])
    cli("build", "p.wyn", "-o", "out", "--profile", "native-baseline", "--profile", "cuda-baseline")
    program = wyn.open_manifest(tmp_path / "out").load("p")
    assert program.on in ("native", "cuda") and program.double([1]).tolist() == [2]


def test_a_missing_extra_is_named(monkeypatch):
    for name in ("llvmlite", "cuda.bindings", "wyn.runtime.devices.cuda"):
        monkeypatch.setitem(sys.modules, name, None)
    monkeypatch.setattr("wyn.runtime.devices._devices", {})
    with pytest.raises(wyn.DeviceError, match="extra `native`"):
        llvm.binding.__wrapped__()
    with pytest.raises(wyn.DeviceError, match="extra `cuda`"):
        open_device("cuda")


def test_a_loop_of_light_rounds_is_one_kernel():
    program = wyn.loads(
        """entry main(rows: [n][d]i32, start: [d]i32) [d]i32 =
             loop xs = start for i < n do
               if xs[0] % 2 == 0 then map2((+), xs, rows[i])
               else reverse(map2((-), xs, rows[i]))""",
        on="native",
        verify=True,
    )
    for shape, is_light in (((5000, 9), True), ((5, 40_000), False)):
        rows = np.random.default_rng(0).integers(0, 9, shape, np.int32)
        xs = start = rows[0]
        for row in rows:
            xs = xs + row if xs[0] % 2 == 0 else (xs - row)[::-1]
        np.testing.assert_array_equal(program.main(rows, start), xs)
        assert (len(program.main.time_kernels(rows, start)) <= 3) == is_light


def test_a_loop_over_many_short_rows_is_one_kernel():
    program = wyn.loads(
        """entry main(starts: [n]i32, xs: []i32) i32 =
             loop total = 0 for r < n - 1 do
               (total * 3 + sort(filter(|x| x > 0, xs[starts[r]..starts[r + 1]]))[0]) % 1001""",
        on="native",
        verify=True,
    )
    xs = np.random.default_rng(0).integers(1, 99, 60_000, np.int32)
    for length, is_light in ((3, True), (30_000, False)):
        starts, total = np.arange(0, len(xs) + 1, length, np.int32), 0
        for least in xs.reshape(-1, length).min(1).tolist():
            total = (total * 3 + least) % 1001
        assert program.main(starts, xs) == total
        assert (len(program.main.time_kernels(starts, xs)) <= 3) == is_light
