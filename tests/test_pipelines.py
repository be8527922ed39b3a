"""Traced pipelines, against NumPy and against the generic executor."""

import cProfile
import random
import threading
import time
import weakref
from collections import namedtuple
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from random import random as draw

import numpy as np
import pytest

import wyn
from wyn.runtime.devices import open_device
from wyn.runtime.devices.wasm import Chain

pytestmark = pytest.mark.sampled(2)

SOURCE = """
#[compute] entry sweep(u: [n]f32, q: [n]f32, k: f32) [n]f32 =
  tabulate(n, |i| u[i] + k * (u[(i + 1) % n] - u[i]) + q[i])
#[compute] entry add(xs: [n]f32, ys: [n]f32) [n]f32 = map(|(x, y)| x + y, zip(xs, ys))
#[compute] entry scale(xs: []f32, by: f32) []f32 = map(|x| x * by, xs)
#[compute] entry total(xs: []f32) f32 = reduce((+), 0.0, xs)
#[compute] entry positive(xs: []f32) []f32 = filter(|x| x > 0.0, xs)
#[compute] entry at(xs: []f32, i: i32) f32 = xs[i]
#[compute] entry ramp(n: i32) []f32 = map(|i| f32.i32(i), iota(n))
#[compute] entry count(xs: []f32) i32 = length(xs)
#[compute] entry turn(xs: [n]f32, rounds: i32) [n]f32 =
  loop ys = xs for t < rounds do tabulate(n, |i| ys[(i + 1) % n])
#[compute] entry halve(xs: []f32) []f32 =
  loop ys = xs while f32.sum(ys) > 1.0 do map(|y| y * 0.5, ys)
#[compute] entry spend(xs: *[]f32) []f32 = let first = xs[0] in xs with [0] = first + 1.0
#[compute] entry bump(#[storage(set=1, binding=0, access=readwrite)] xs: *[]f32) () =
  let _ = scatter(xs, [0], [xs[0] + 1.0]) in ()
#[compute] entry pair(xs: []f32) [](f32, f32) = map(|x| (x, -x), xs)
#[compute] entry gap(ps: [](f32, f32)) []f32 = map(|(a, b)| a - b, ps)
#[compute] entry both(xs: [n]f32) {up: [n]f32, down: [n]f32} =
  {up = map(|x| x + 1.0, xs), down = map(|x| x - 1.0, xs)}
#[compute] entry narrow(xs: []f32) []i16 = map(|x| i16.f32(x), xs)
#[compute] entry lift(xs: []f32, by: vec2f32) []vec3f32 = map(|x| @[x, by.x, by.y], xs)
#[compute] entry flat(ps: []vec3f32) []f32 = map(|p| p.x + p.y + p.z, ps)
#[compute] entry woven(#[storage(set=1, binding=1)] ps: [](f32, f32)) []f32 =
  map(|(a, b)| a - b, ps)
#[compute] entry span(#[uniform(set=1, binding=2)] b: {low: vec2f32, high: vec2f32}) vec2f32 =
  b.high - b.low
#[compute] entry ends(xs: []f32) vec2f32 = @[xs[0], xs[length(xs) - 1]]
#[fragment] entry shade() #[location(0)] vec4f32 = @[0.0, 0.0, 0.0, 1.0]
"""
OTHER = """
#[compute] entry pick(xs: [n]f32, by: i32) [n]f32 = tabulate(n, |i| xs[i * by])
"""
KINDS = {
    ("wgsl", None): "fused-encoder",
    ("spirv", None): "fused-encoder",
    ("native", None): "fused-encoder",
    ("wasm", 1): "fused-wasm",
    ("wasm", 3): "fused-wasm-threads",
}
XS = np.arange(-2, 6, dtype=np.float32)


@cache
def loaded(source, on, threads=None):
    return wyn.loads(source, on=on, threads=threads)


@pytest.fixture(params=KINDS, ids=lambda place: "-".join(str(x) for x in place if x))
def place(request):
    return request.param


@pytest.fixture
def prog(place):
    return loaded(SOURCE, *place)


@pytest.fixture
def wasm():
    return loaded(SOURCE, "wasm", 1)


@pytest.fixture
def fused(place):
    """Calls a function as a pipeline: fused and not, from NumPy and resident, cold and warm."""

    def check(function, *args, expected):
        to_device = loaded(SOURCE, *place).to_device
        for fuse, kind in [(True, KINDS[place]), (False, "generic")]:
            pipe = wyn.pipeline(function, fuse=fuse)
            for _ in range(2):
                np.testing.assert_equal(pipe(*args), expected)
                resident = pipe(to_device(args[0]), *args[1:])
                np.testing.assert_equal(downloaded(resident), expected)
            assert (pipe.executor_kind, pipe.fallback_reason) == (kind, None)

    return check


def downloaded(result):
    if isinstance(result, dict):
        return {key: downloaded(member) for key, member in result.items()}
    if isinstance(result, tuple | list):
        return type(result)(map(downloaded, result))
    return result.numpy()


def swept(u, q, k, sweeps):
    for _ in range(sweeps):
        u = u + np.float32(k) * (np.roll(u, -1) - u) + q
    return u


def heat(prog, sweeps):
    @wyn.pipeline(constants={"sweeps": sweeps})
    def solve(u, q, k, *, sweeps):
        solve.traces += 1
        for _ in range(sweeps):
            u = prog.sweep(u, q, k)
        return u

    solve.traces = 0
    return solve


def test_it_traces_once_and_replans_for_new_shapes(prog, place):
    solve = heat(prog, 5)
    for length, k in [(8, 0.5), (8, 0.25), (300_000, 0.5), (0, 0.5), (8, 0.5)]:
        u = np.arange(length, dtype=np.float32) % 7
        np.testing.assert_array_equal(solve(u, k=k, q=u), swept(u, u, k, 5), strict=True)
    assert (solve.traces, solve.executor_kind, solve.fallback_reason) == (1, KINDS[place], None)
    solve.set_constants(sweeps=2)
    assert np.array_equal(solve(XS, XS, 0.5), swept(XS, XS, 0.5, 2)) and solve.traces == 2


def test_threads_share_a_large_plan():
    prog = loaded(SOURCE, "wasm", 3)
    u = np.arange(300_000, dtype=np.float32) % 7
    assert np.array_equal(heat(prog, 8)(u, u, 0.5), swept(u, u, 0.5, 8))
    assert prog.workers == 3


def test_a_loop_alternates_between_two_buffers(prog, monkeypatch):
    solve, device, sizes = heat(prog, 200), open_device(prog.on), []
    u = prog.to_device(np.ones(10_000, np.float32))
    solve(u, u, 0.5)
    allocate = device.allocate
    monkeypatch.setattr(device, "allocate", lambda size: sizes.append(size) or allocate(size))
    monkeypatch.setattr(device, "load", lambda *_: pytest.fail("compiled again"))
    assert solve(u, u, 0.5).numpy()[-1] == 201
    assert sizes.count(40_000) == 2


def test_a_later_step_still_finds_an_earlier_output(prog, fused):
    def skipping(xs):
        first = prog.scale(xs, 2)
        second = prog.scale(prog.scale(first, 3), 5)
        return prog.add(prog.add(first, second), prog.add(first, first))

    fused(skipping, XS, expected=36 * XS)


@pytest.mark.parametrize("on", ["wgsl", "spirv"])
def test_a_gpu_gets_one_submit_and_one_readback(on):
    prog, other, device = loaded(SOURCE, on, None), loaded(OTHER, on, None), open_device(on)

    @wyn.pipeline
    def many(u):
        for _ in range(150):
            u = other.pick(prog.sweep(prog.turn(u, 3), u, 0), 1)
            u = prog.scale(u, 0.5)
        return u, prog.total(u)

    ones = np.ones(100, np.float32)
    many(ones)
    submits, readbacks = device.submits, device.readbacks
    np.testing.assert_equal(many(ones), (ones, 100))
    assert (device.submits - submits, device.readbacks - readbacks) == (1, 1)


def test_wasm_runs_two_programs_in_one_call(wasm, monkeypatch):
    other, runs, run = loaded(OTHER, "wasm", 1), [], Chain.run
    monkeypatch.setattr(Chain, "run", lambda *args: runs.append(1) or run(*args))
    pipe = wyn.pipeline(lambda u: wasm.sweep(other.pick(wasm.sweep(u, u, 0), 1), u, 0))
    assert (pipe(XS).tolist(), len(runs)) == ((3 * XS).tolist(), 1)


def test_results_have_the_form_that_was_returned(prog, fused):
    def forms(xs):
        twice = prog.scale(xs, 2)
        return {"list": [twice, xs], "tuple": (prog.total(xs), twice), "record": prog.both(xs)}

    record = {"up": XS + 1, "down": XS - 1}
    fused(forms, XS, expected={"list": [2 * XS, XS], "tuple": (12, 2 * XS), "record": record})
    Named = namedtuple("Named", "sum same")
    result = wyn.pipeline(lambda xs: Named(prog.total(xs), xs))(XS)
    assert type(result.sum) is np.float32 and not np.shares_memory(result.same, XS)


def test_arguments_may_be_nested(prog, fused):
    def nested(state, layers, offset):
        xs = prog.add(state["xs"], prog.gap(state["pairs"]))
        for layer in layers:
            xs = prog.add(xs, layer)
        return prog.flat(prog.lift(xs, offset))

    fused(nested, {"xs": XS, "pairs": (XS, -XS)}, [XS, XS], (1, 2), expected=5 * XS + 3)
    optional = wyn.pipeline(lambda xs, by: xs if by is None else prog.scale(xs, by))
    assert [optional(XS, by)[0] for by in (None, 2, None)] == [-2, -4, -2]
    gap = wyn.pipeline(lambda pairs: prog.gap(pairs))
    assert gap([(3, 1), (5, 1)]).tolist() == gap(np.array([(3, 1), (5, 1)], "f4,f4")).tolist()


def test_the_device_may_decide_scalars_sizes_and_rounds(prog, fused):
    def decided(xs):
        kept = prog.positive(xs)
        scaled = prog.scale(kept, prog.total(kept))
        return prog.add(scaled, prog.ramp(prog.count(kept))), prog.halve(kept)

    kept = XS[XS > 0]
    fused(decided, XS, expected=(15 * kept + np.arange(5), kept / 16))


@pytest.mark.parametrize("rounds", [0, 1, 2, 3])
def test_entries_that_swap_their_buffers(prog, fused, rounds):
    def turns(xs, rounds):
        first = prog.turn(xs, rounds)
        return prog.add(prog.turn(prog.turn(first, 1), rounds), first)

    fused(turns, XS, rounds, expected=np.roll(XS, -2 * rounds - 1) + np.roll(XS, -rounds))


def test_an_integer_argument_is_sampled_at_each_call(prog):
    pipe = wyn.pipeline(lambda n: prog.total(prog.ramp(n)))
    assert [pipe(n) for n in (4, 0, 5, 4)] == [6, 0, 10, 6]


def test_parts_of_results_pass_between_steps(prog, fused):
    def parts(xs):
        both = prog.both(xs)
        return prog.add(both["down"], both["up"]), prog.gap(prog.pair(xs))

    fused(parts, XS, expected=(2 * XS, 2 * XS))


def test_arrays_are_copied_into_a_buffer_that_they_share(prog, fused):
    def shared(xs):
        high = prog.span({"low": [1, 2], "high": prog.ends(xs)})
        return prog.span({"low": prog.ends(prog.scale(xs, -2)), "high": high})

    fused(shared, XS, expected=[-7, 13])


def test_plain_values_are_frozen_and_resident_ones_are_not(prog):
    plain, factor, resident = XS.copy(), [2], prog.to_device(XS)

    @wyn.pipeline
    def captures(xs):
        for _ in range(2):
            xs = prog.add(xs, plain)
            plain[-1] += 1
        return prog.add(prog.scale(xs, factor[0]), resident)

    expected = 7 * XS + 2 * np.eye(8)[-1]
    assert np.array_equal(captures(XS), expected)
    plain[:], factor[0] = 0, 0
    prog.bump(resident)
    assert np.array_equal(captures(XS), expected + np.eye(8)[0])


@pytest.mark.parametrize("fuse", [True, False])
def test_updates_in_place(prog, fuse):
    @wyn.pipeline(fuse=fuse)
    def bumps(xs):
        before, own = prog.scale(xs, 1), prog.to_device(np.zeros(1, np.float32))
        for target in (xs, xs, own, before):
            prog.bump(target)
        return prog.at(before, 0), prog.at(xs, 0), prog.at(own, 0), xs

    host, resident = XS.copy(), prog.to_device(XS)
    for _ in range(2):
        np.testing.assert_equal(bumps(host), (-1, 0, 1, [0, *XS[1:]]))
    assert np.array_equal(host, XS)
    assert [float(bumps(resident)[1]) for _ in range(2)] == [0, 2] == [0, resident.numpy()[0]]
    with pytest.raises(wyn.ArgumentError, match=r"same wyn\.Array"):
        wyn.pipeline(lambda a, b: (prog.bump(a), prog.total(b)))(resident, resident)


@pytest.mark.parametrize("fuse", [True, False])
def test_a_star_parameter_overwrites_nothing_that_is_still_needed(prog, fuse):
    @wyn.pipeline(fuse=fuse)
    def spends(xs):
        made = prog.scale(xs, 1)
        thrice = prog.spend(prog.spend(prog.spend(made)))
        return [prog.at(x, 0) for x in (prog.spend(xs), prog.spend(XS), thrice, made, xs, XS)]

    assert spends(XS) == spends(XS) == [-1, -1, 1, -2, -2, -2]


def test_a_consumed_argument(prog):
    pipe, resident = wyn.pipeline(lambda xs: prog.spend(xs)), prog.to_device(XS)
    assert pipe(XS)[0] == pipe(resident).numpy()[0] == -1 and XS[0] == -2
    failed = prog.to_device(XS)
    with pytest.raises(wyn.RunError):
        wyn.pipeline(lambda xs: prog.at(prog.spend(xs), 99))(failed).numpy()
    for use in (pipe, wyn.pipeline(lambda xs: xs)):
        for array in (resident, failed):
            with pytest.raises(wyn.ArgumentError, match="consumed"):
                use(array)


@pytest.mark.parametrize("fuse", [True, False])
def test_the_first_failure_is_the_one_raised(prog, place, fuse):
    other = loaded(OTHER, *place)

    @wyn.pipeline(fuse=fuse)
    def failing(xs, first, second, third):
        prog.total(other.pick(prog.ramp(7), first))
        picked = other.pick(xs, second)
        return prog.at(picked, third)

    for indices, message in [((70, 9, 90), "length 7"), ((0, 9, 90), "by"), ((0, 1, 90), "90")]:
        with pytest.raises(wyn.RunError, match=message):
            failing(XS, *indices)
        with pytest.raises(wyn.RunError, match=message):
            failing(prog.to_device(XS), *indices).numpy()
    assert failing(XS, 0, 1, 7) == 5
    prog.sync()
    other.sync()


def test_bad_arguments_name_the_parameter_and_the_call(wasm):
    solve = heat(wasm, 2)
    for args, message in [
        ((XS, XS[:3], 1), "length of `q` is 3.*test_pipelines.py:"),
        ((XS.astype(complex), XS, 1), "`u` holds f32.*test_pipelines.py:"),
        ((XS, XS), "missing a required argument: 'k'"),
    ]:
        with pytest.raises(wyn.ArgumentError, match=message):
            solve(*args)
    with pytest.raises(wyn.ArgumentError, match="set_constants"):
        solve(XS, XS, 1, sweeps=3)
    with pytest.raises(wyn.ArgumentError, match="`rounds` is not a constant"):
        solve.set_constants(rounds=3)


def test_what_cannot_be_fused_says_why(prog):
    widened = wyn.pipeline(lambda xs: prog.scale(prog.narrow(xs), 2))
    assert np.array_equal(widened(XS), 2 * XS)
    assert widened.executor_kind == "generic"
    assert "convert int16 to float32 for `xs` of `scale`" in widened.fallback_reason
    woven = wyn.pipeline(lambda xs: prog.woven(prog.pair(xs)))
    assert np.array_equal(woven(XS), 2 * XS) and woven.executor_kind == "generic"
    assert "repack the elements of `ps`" in woven.fallback_reason


def test_the_interpreter_runs_step_by_step():
    solve = heat(loaded(SOURCE, "interp"), 2)
    assert np.array_equal(solve(XS, XS, 0.5), swept(XS, XS, 0.5, 2))
    assert solve.executor_kind == "generic" and "interpreter" in solve.fallback_reason


def test_a_pipeline_inside_another_is_inlined(prog, fused):
    inner = heat(prog, 2)
    fused(lambda u: inner(inner(u, u, 0.5), u, 0.5), XS, expected=swept(XS, XS, 0.5, 4))


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda x: x[0], "read"),
        (lambda x: x.shape, r"read, as `\.shape`"),
        (lambda x: x.numpy(), "read"),
        (lambda x: float(x), "read"),
        (lambda x: len(x), "read"),
        (lambda x: f"{x:.2f}", "read"),
        (lambda x: range(x), "`constants`"),
        (lambda x: [*x], "iterated"),
        (lambda x: x + 1, "arithmetic"),
        (lambda x: 2.0 * x, "arithmetic"),
        (lambda x: -x, "arithmetic"),
        (lambda x: 1 if x else 0, "condition"),
        (lambda x: x < 1, "condition"),
        (lambda x: np.asarray(x), "NumPy"),
        (lambda x: np.sum(x), "NumPy"),
        (lambda x: XS * x, "NumPy"),
        (lambda x: random.gauss(), "generator of `random`"),
        (lambda x: draw(), "generator of `random`"),
        (lambda x: random.randrange(5), "generator of `random`"),
        (lambda x: np.random.rand(3), "generator of `numpy.random`"),
        (lambda x: np.random.permutation(3), "generator of `numpy.random`"),
        (lambda x: loaded(SOURCE, "wgsl", None).scale(x, 2), "another device"),
        (lambda x: loaded(SOURCE, "interp").shade(), "graphics entry"),
        (lambda x: loaded(SOURCE, "wasm", 1).total([x, x]), "made of handles"),
    ],
)
def test_violations_are_raised_at_the_users_line(wasm, misuse, message):
    loaded(SOURCE, "wgsl", None), loaded(SOURCE, "interp")
    with pytest.raises(wyn.TraceError, match=message) as caught:
        wyn.pipeline(lambda xs: misuse(wasm.total(xs)))(XS)
    assert (caught.value.path, caught.value.line) == (__file__, misuse.__code__.co_firstlineno)
    assert wasm.total(XS) == 12


def test_a_handle_is_useless_outside_its_trace(wasm):
    leaked = []
    wyn.pipeline(lambda xs: leaked.append(xs))(XS)
    for use in (
        lambda: wasm.total(leaked[0]),
        lambda: wasm.gap(leaked[0]),
        lambda: wasm.to_device(leaked[0]),
        lambda: leaked[0] + 1,
        lambda: heat(wasm, 1)(leaked[0], XS, 1),
        lambda: wyn.pipeline(lambda xs: wasm.add(xs, leaked[0]))(XS),
        lambda: wyn.pipeline(lambda xs: leaked[0])(XS),
    ):
        with pytest.raises(wyn.TraceError, match="outside its trace"):
            use()
    with pytest.raises(wyn.TraceError, match="returns a handle"):
        wyn.pipeline(lambda xs: (xs, 3))(XS)


def test_tracing_leaves_other_generators_threads_and_profilers_alone(wasm):
    def function(xs):
        with ThreadPoolExecutor(1) as pool:
            drawn.append(pool.submit(lambda: (random.random(), np.random.randn())[1]).result())
        return wasm.scale(
            xs, np.random.default_rng(0).integers(2, 3) + random.Random(0).randrange(1)
        )

    np.random.seed(1)
    drawn, profile = [np.random.randn()], cProfile.Profile()
    with profile:
        assert np.array_equal(wyn.pipeline(function)(XS), 2 * XS)
        downloaded(())
    assert [*drawn, np.random.randn()] == np.random.RandomState(1).randn(3).tolist()
    assert downloaded.__code__ in [entry.code for entry in profile.getstats()]


def test_concurrent_calls_are_serialised(prog):
    solve, start = heat(prog, 3), threading.Barrier(8)

    def call(n):
        start.wait()
        return [solve([n] * n, [1] * n, 0.5).tolist() for _ in range(5)]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(call, range(8))) == [[[n + 3] * n] * 5 for n in range(8)]
    assert solve.traces == 1


@contextmanager
def busy(prog):
    """Holds up the calls on its device until a moment after the block starts."""
    is_held = threading.Event()

    def hold():
        with open_device(prog.on).session():
            is_held.set()
            time.sleep(0.1)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(hold)
        is_held.wait()
        yield


def test_uses_of_a_resident_array_wait_for_the_submitted_calls_before_them(prog):
    array = prog.to_device(XS)
    first, bump = wyn.pipeline(lambda xs: prog.at(xs, 0)), wyn.pipeline(lambda: prog.bump(array))
    with busy(prog):
        before, _, between = first.submit(array), bump.submit(), first.submit(array)
        spent = prog.spend(array)
    assert [float(before.result()), float(between.result()), spent.numpy()[0]] == [-2, -1, 0]


def test_a_cancelled_call_has_no_effect_and_keeps_the_order(wasm):
    array, bump = wasm.to_device(XS), wyn.pipeline(lambda xs: wasm.bump(xs))
    with busy(wasm):
        futures = [bump.submit(array) for _ in range(3)]
        skipped = futures[-1].cancel()
        assert array.numpy()[0] == 1 - skipped


def test_a_callback_waits_for_later_calls_and_may_submit_and_close(wasm):
    array, seen = wasm.to_device(XS), Future()
    bump, first = wyn.pipeline(lambda xs: wasm.bump(xs)), wyn.pipeline(lambda xs: wasm.at(xs, 0))

    def callback(_):
        values = [array.numpy()[0], float(first.submit(array).result(60))]
        bump.close()
        seen.set_result(values)

    with busy(wasm):
        futures = [bump.submit(array) for _ in range(3)]
        futures[0].add_done_callback(callback)
    assert seen.result(120) == [1, 1]


def test_sync_and_close_of_a_program_finish_its_submitted_calls():
    with wyn.loads(OTHER, on="wasm") as prog:
        pick, failing = (wyn.pipeline(lambda xs, by=by: prog.pick(xs, by)) for by in (1, 9))
        array = prog.to_device(XS)
        with busy(prog), pytest.raises(wyn.RunError):
            for pipe in [pick] * 20 + [failing]:
                pipe.submit(array)
            prog.sync()
        futures = [pick.submit(XS) for _ in range(20)]
    assert all(np.array_equal(future.result(), XS) for future in futures)


def test_a_dropped_pipeline_is_freed_once_its_calls_have_ended(wasm):
    pipe, freed = wyn.pipeline(lambda xs: wasm.total(xs)), threading.Event()
    weakref.finalize(pipe, freed.set)
    future = pipe.submit(XS)
    del pipe
    assert future.result() == 12 and freed.wait(60)


def test_to_device_does_not_freeze_a_captured_array(wasm):
    array = wasm.to_device(XS)
    total = wyn.pipeline(lambda: wasm.total(wasm.to_device(array)))
    assert (total(), wasm.bump(array), total()) == (12, (), 13)
    with pytest.raises(wyn.TraceError, match="cannot copy"):
        wyn.pipeline(lambda: wasm.bump(wasm.to_device(array)))()


def test_a_handle_that_changes_cannot_be_copied_by_to_device(wasm):
    assert wyn.pipeline(lambda xs: wasm.total(wasm.to_device(xs)))(XS) == 12
    for change in (wasm.bump, wasm.spend):
        for make in (lambda xs: xs, lambda xs: wasm.scale(xs, 2)):
            with pytest.raises(wyn.TraceError, match="cannot copy a handle"):
                wyn.pipeline(lambda xs, f=change, g=make: f(wasm.to_device(g(xs))))(XS)


def test_submit_samples_at_once_and_close_waits(prog):
    u = XS.copy()
    with heat(prog, 3) as solve:
        futures = []
        for sweeps in range(4):
            solve.set_constants(sweeps=sweeps)
            futures.append(solve.submit(u, XS, 0.5))
            u += 1
        assert isinstance(solve.submit(u, XS[:1], 0.5).exception(), wyn.ArgumentError)
        last = solve.submit(u, XS, 0.5)
    assert isinstance(last, Future) and last.done()
    for n, future in enumerate(futures):
        assert np.array_equal(future.result(), swept(XS + n, XS, 0.5, n))
    for use in (lambda: solve(u, u, 1), lambda: solve.submit(u, u, 1), solve.set_constants):
        with pytest.raises(wyn.ClosedError):
            use()
    assert prog.total(XS) == 12
