"""Threads on Wasm: that there are several, that they change no result, and that they stop."""

import contextlib
import gc
import os
import signal
import subprocess
import sys
import threading
import time
from functools import cache

import numpy as np
import pytest
import wasmtime

import wyn
from wyn.runtime.devices import open_device, thread_pool
from wyn.runtime.devices.wasm import WasmDevice, engine
from wyn.runtime.values import map_arrays

SOURCE = """
#[compute] entry folds(xs: [n]f32) (f32, [n]f32) = (f32.sum(map(|x| x * x, xs)), scan((+), 0.0, xs))
#[compute] entry binned(xs: [n]f32, ks: [n]i32) [100]f32 =
  reduce_by_index(replicate(100, 0.0), (+), 0.0, ks, xs)
#[compute] entry scattered(xs: [n]f32, ks: [n]i32) [100]f32 =
  scatter(replicate(100, 0.0), ks, scan(f32.max, 0.0, xs))
#[compute] entry kept(xs: []f32) ?k. [k]f32 = filter(|x| x > 0.25, xs)
#[compute] entry sorted(ks: [n]i32) [n]i32 = sort(ks)
#[compute] entry doubled(xs: []f32, times: i32) ?k. [k]f32 =
  loop ys = xs for t < times do concat(ys, map(|y| y + 1.0, ys))
#[compute] entry look_up(xs: [n]i32) [n]i32 = map(|x| xs[x], xs)
#[compute] entry spin(xs: [n]i32) [n]i32 =
  map(|x| let i = loop i = xs[x] while i & 1 == 1 do i + 2 in i, xs)
"""
N = 300_007
XS = np.random.default_rng(0).random(N, np.float32)
KS = np.random.default_rng(1).integers(0, 100, N, np.int32)


@cache
def artifact():
    return wyn.compile(SOURCE, open_device("wasm").profile)


@cache
def program(threads):
    return wyn.Program.from_artifact(artifact(), threads=threads)


def flat(result):
    parts = []
    map_arrays(parts.append, result)
    return np.concatenate([np.ravel(part) for part in parts])


def test_wasmtime_shares_its_memory():
    """The workaround in `engine.py` still works."""
    assert engine.Engine().unshared_because is None
    assert program(2).fallback_reason is None


@pytest.mark.parametrize(
    ("entry", "args", "expected"),
    [
        ("folds", (XS,), lambda: np.append(XS @ XS.astype(float), np.cumsum(XS, dtype=float))),
        ("binned", (XS, KS), lambda: np.bincount(KS, XS)),
        ("scattered", (XS, KS), lambda: np.full(100, XS.max())),
        ("kept", (XS,), lambda: XS[XS > 0.25]),
        ("sorted", (KS,), lambda: np.sort(KS)),
        ("doubled", (XS, 2), lambda: np.concatenate([XS, XS + 1, XS + 1, XS + 2])),
    ],
)
def test_results_do_not_depend_on_the_number_of_threads(entry, args, expected):
    alone = flat(program(1)[entry](*args))
    assert program(1).workers == 1
    np.testing.assert_allclose(alone, expected(), rtol=1e-4)
    for threads in (2, 5):
        assert np.array_equal(flat(program(threads)[entry](*args)), alone)
        assert 1 < program(threads).workers <= threads


def test_little_work_stays_on_one_thread():
    program(2).folds(XS[:1000])
    assert program(2).workers == 1


def test_uneven_work_is_shared():
    """All the work is in the first worker's half of the array."""
    source = """#[compute] entry main(counts: []i32) []f32 =
      map(|count| loop x = 0.0 for i < count do f32.sqrt(x + 2.0), counts)"""
    main, counts = wyn.loads(source, on="wasm", threads=2).main, np.zeros(1 << 16, np.int32)
    main(counts)
    counts[: 1 << 15] = 10_000
    helpers = [t for t in threading.enumerate() if t.name in ("wyn-wasm-0", "wyn-wasm-1")]
    clocks = [time.pthread_getcpuclockid(thread.ident) for thread in helpers]
    before = np.array([time.clock_gettime(clock) for clock in clocks])
    main(counts)
    spent = [time.clock_gettime(clock) for clock in clocks] - before
    assert len(spent) >= 2
    assert sorted(spent)[-2] > 0.15 * spent.sum()


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_the_first_failure_is_reported_and_the_program_stays_usable(threads):
    xs = np.zeros(N, np.int32)
    xs[N // 3 :: 1000] = N + np.arange(len(xs[N // 3 :: 1000]))
    for _ in range(5):
        with pytest.raises(wyn.RunError, match=f"index {N} "):
            program(threads).look_up(xs)
        assert not program(threads).look_up(np.zeros(N, np.int32)).any()


def test_a_failure_stops_a_worker_that_would_never_end():
    xs = np.zeros(N, np.int32)
    xs[3], xs[N // 2 - 5000], xs[N // 2 :] = 5, -1, 3
    with pytest.raises(wyn.RunError, match="index -1 "):
        program(2).spin(xs)


@pytest.mark.parametrize("profile", ["wasm-baseline", "wasm-threads"])
@pytest.mark.parametrize(
    "body",
    [
        "map(|x| loop i = x while i & 1 == 1 do i + 2, xs)",
        "map(|x| loop s = 0 for a < x << 30 do loop s = s for b < x << 30 do s * 3 + b, xs)",
        "loop ys = xs while ys[0] & 1 == 1 do map(|y| y + 2, ys)",
        "loop ys = xs for t < xs[0] << 30 do map(|y| y * 3, ys)",
    ],
)
def test_ctrl_c_stops_an_endless_loop(body, profile):
    source = f"#[compute] entry main(xs: [n]i32) [n]i32 = {body}"
    function = wyn.loads(source, profile=profile, threads=2).main
    function(np.zeros(N, np.int32))
    timer = threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        timer.start()
        with pytest.raises(KeyboardInterrupt):
            function(np.ones(N, np.int32))
    finally:
        signal.signal(signal.SIGINT, previous)
    assert not function(np.zeros(N, np.int32)).any()


def test_running_out_of_memory_is_a_clear_error():
    source = """#[compute] entry main(sizes: []i32) ?a b c. ([a]f32, [b]f32, [c]f32) =
      let grown = |k| replicate(i32.sum(sizes) + k, 1.0) in (grown(0), grown(1), grown(2))"""
    main = wyn.loads(source, on="wasm").main
    with pytest.raises(wyn.DeviceError, match="in one buffer"):
        main([1 << 29])
    ballast = []
    with contextlib.suppress(wyn.DeviceError):
        while True:
            ballast.append(open_device("wasm").allocate(1 << 28))
    ballast.pop()
    with pytest.raises(wyn.DeviceError, match=r"no room .* 4 GiB"):
        main([1 << 27])
    del ballast
    assert [len(result) for result in main([5])] == [5, 6, 7]


def test_what_plans_allocate_is_used_again():
    memory = open_device("wasm").engine
    program(2).doubled(XS, 3)
    size = len(memory.view())
    addresses = set()
    for _ in range(20):
        addresses.add(program(2).doubled(program(2).to_device(XS), 3).view().ctypes.data)
    assert len(addresses) <= 3
    assert len(memory.view()) <= size + 16 * XS.nbytes


def test_a_view_is_no_copy_and_outlives_everything():
    prog = wyn.Program.from_artifact(artifact())
    array = prog.sorted(prog.to_device(KS))
    view = np.asarray(array, copy=False)[::2]
    assert np.shares_memory(view, array.view())
    assert not view.flags.writeable
    prog.close()
    del array, prog
    gc.collect()
    others = [program(1).to_device(np.full(size, -1, np.int32)) for size in (N, N, N, 1 << 24)]
    assert np.array_equal(view, np.sort(KS)[::2])
    assert not any(np.shares_memory(view, other.view()) for other in others)


def test_the_reason_for_one_thread(monkeypatch):
    assert "has no threads" in wyn.loads("", profile="wasm-baseline").fallback_reason
    assert program(1).fallback_reason is None
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0})
    program(None).folds(XS)
    assert program(None).workers == 1
    assert "only one core" in program(None).fallback_reason


def refuse(error):
    def refused(*args, **kwargs):
        raise error

    return refused


@pytest.mark.parametrize(
    ("owner", "name", "error", "reason"),
    [
        (engine._SharedMemory, "__init__", wasmtime.WasmtimeError("no"), "cannot share"),
        (thread_pool.threading.Thread, "start", RuntimeError("no"), "refused a thread"),
    ],
)
def test_without_threads_it_runs_on_one(owner, name, error, reason, monkeypatch):
    expected = flat(program(2).folds(XS))
    monkeypatch.setattr(owner, name, refuse(error))
    device = WasmDevice()
    monkeypatch.setitem(wyn.runtime.devices._devices, "wasm", device)
    prog = wyn.Program.from_artifact(artifact(), threads=2)
    assert np.array_equal(flat(prog.folds(XS)), expected)
    assert prog.workers == 1
    assert reason in prog.fallback_reason


def test_threads_start_anew_after_a_fork():
    script = """if True:
        import os, numpy as np, wyn
        prog = wyn.loads("#[compute] entry main(xs: []f32) f32 = f32.sum(xs)", on="wasm", threads=2)
        xs = prog.to_device(np.ones(1 << 22, np.float32))
        prog.main(xs)
        if child := os.fork():
            os.waitpid(child, 0)
        print(int(prog.main(xs)), prog.workers, flush=True)
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert done.stdout == b"4194304 2\n" * 2, done.stderr


@pytest.mark.parametrize("threads", [0, -1, 1.5, "2", True])
def test_a_bad_number_of_threads(threads):
    with pytest.raises(wyn.ArgumentError, match="`threads` should be"):
        wyn.loads("", on="wasm", threads=threads)


def test_a_nest_in_chunks_gets_threads():
    source = """entry main(q: [n][d]f32, k: [m][d]f32) [n][d]f32 =
      linalg.matmul(map(stats.softmax, linalg.matmul(q, transpose(k))), k)"""
    program = wyn.loads(source, on="wasm", threads=2)
    result = program.main(np.zeros((2048, 16), np.float32), np.ones((1024, 16), np.float32))
    np.testing.assert_allclose(result, 1, 1e-5)
    assert program.workers == 2
