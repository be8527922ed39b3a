"""A call that repeats the shapes of an earlier one is replayed, and must not differ from it."""

import contextlib

import numpy as np
import pytest

import wyn
from conftest import DEFERRING, TARGETS

SOURCE = """
#[compute]
entry saxpy(a: f32, xs: [n]f32, ys: [n]f32) [n]f32 = map2(|x, y| a * x + y, xs, ys)

#[compute]
entry gather(xs: []f32, at: []i32) ([]f32, f32) = (map(|i| xs[i], at), f32.sum(xs))

#[compute]
entry positive(xs: []f32) []f32 = filter(|x| x > 0, xs)

#[compute]
entry overwrite(xs: *[]f32) []f32 = xs with [0] = xs[0] + 1

#[compute]
entry same(xs: []f32) []f32 = xs

#[compute]
entry halving(xs: [n]f32, rounds: i32) []f32 =
  loop xs = map(|x| x + 1, xs) for _ < rounds do
    let half = length(xs) / 2 in map2((+), xs[..half], xs[half..2 * half])
"""


@pytest.fixture(scope="module", params=TARGETS)
def program(request):
    return wyn.loads(SOURCE, on=request.param)


def floats(program, *values):
    return program.to_device(np.array(values, np.float32))


def test_each_replay_has_its_own_arguments_and_result(program):
    arrays = [floats(program, n, -n, 1) for n in range(200)]
    results = [program.saxpy(2.0, xs, arrays[1]) for xs in arrays]
    assert program.saxpy.runner.replays
    assert [x.tolist() for x in results] == [[2 * n + 1, -2 * n - 1, 3] for n in range(200)]


@pytest.mark.parametrize("length", [0, 3, 5000])
def test_calls_on_numpy_arrays_are_replayed_too(program, length):
    program.saxpy.runner.replays.clear()
    rows = np.arange(6 * 2 * length, dtype=np.float32).reshape(6, -1)
    pairs = [(row[:length], row[::-2]) for row in rows]
    results = [program.saxpy(2.0, xs, ys) for xs, ys in pairs]
    assert bool(program.saxpy.runner.replays) == bool(length)
    results[-1] += 0
    for (xs, ys), result in zip(pairs, results, strict=True):
        assert result.tolist() == (2 * xs + ys).tolist()


def test_a_replay_on_numpy_arrays_fails_at_once(program):
    xs = np.float32([1, 2])
    for _ in range(3):
        for _ in range(2):
            picked, total = program.gather(xs, np.int32([1, 0]))
            assert (picked.tolist(), total, type(total)) == ([2, 1], 3, np.float32)
        with pytest.raises(wyn.RunError, match="index 7") as caught:
            program.gather(xs, np.int32([0, 7]))
        assert caught.value.indices == (1,)
    program.sync()


def test_scalars_and_shapes_tell_calls_apart(program):
    for _ in range(3):
        for a in (0.0, -0.0, 3, np.float32(0.5)):
            for xs in (np.ones(2, np.float32), np.ones(5, np.float32)):
                got = program.saxpy(a, program.to_device(xs), program.to_device(-0.0 * xs))
                assert got.numpy().tobytes() == (np.float32(a) * xs + -0.0 * xs).tobytes()


def test_a_call_with_one_array_twice_does_not_bind_later_calls(program):
    xs, ys = floats(program, 1, 2, 3, 4), floats(program, 10, 20, 30, 40)
    for _ in range(2):
        assert program.saxpy(1.0, xs, xs).tolist() == [2, 4, 6, 8]
        assert program.saxpy.runner.replays
        assert program.saxpy(1.0, ys, ys).tolist() == [20, 40, 60, 80]
        assert program.saxpy(1.0, xs, ys).tolist() == [11, 22, 33, 44]


@pytest.mark.parametrize("on", DEFERRING)
def test_a_replay_fails_its_own_checks_and_passes_failures_on(on):
    program = wyn.loads(SOURCE, on=on)
    xs = floats(program, 1, 2)
    good, bad = [program.to_device(np.array([0, last], np.int32)) for last in (1, 7)]
    for _ in range(3):
        picked, total = program.gather(xs, good)
        same = program.saxpy(0.0, picked, xs)
        failed, _ = program.gather(xs, bad)
        later = program.saxpy(0.0, failed, xs)
        assert (picked.tolist(), float(total), same.tolist()) == ([1, 2], 3, [1, 2])
        with pytest.raises(wyn.RunError, match="7"):
            later.numpy()


def test_a_native_replay_fails_at_once_and_leaves_no_failure_behind():
    program = wyn.loads(SOURCE, on="native")
    xs = floats(program, 1, 2)
    good, bad = [program.to_device(np.array([0, last], np.int32)) for last in (1, 7)]
    for _ in range(3):
        picked, _ = program.gather(xs, good)
        with pytest.raises(wyn.RunError, match="index 7"):
            program.gather(xs, bad)
        program.sync()
        assert picked.tolist() == [1, 2]


@pytest.mark.parametrize("waits_after", [1, 2, 3, 300])
def test_each_of_many_replays_keeps_its_own_status(program, waits_after):
    xs, results = floats(program, 1, 2), []
    for number in range(600 if waits_after > 3 else 30):
        index = number + 2 if number % 5 in (1, 2) else 1
        at = program.to_device(np.array([0, index], np.int32))
        with contextlib.suppress(wyn.RunError):  # A CPU may fail at once.
            results.append((index, program.gather(xs, at)[0]))
        with contextlib.suppress(wyn.RunError):
            if number % waits_after == 0:
                program.sync()
    for index, picked in results:
        if index == 1:
            assert picked.tolist() == [1, 2]
        else:
            with pytest.raises(wyn.RunError, match=f"index {index} "):
                picked.numpy()
    with contextlib.suppress(wyn.RunError):
        program.sync()


def test_a_length_that_the_data_decides_is_not_replayed(program):
    for values in ([1, -1, 2], [1, 1, 2], [-1, -1, -2]):
        assert program.positive(floats(program, *values)).tolist() == [x for x in values if x > 0]


@pytest.mark.parametrize("on", ["wgsl", "spirv"])
def test_a_call_that_allocates_as_it_goes_is_replayed(on):
    program = wyn.loads(SOURCE, on=on)
    inputs = [np.arange(40_000, dtype=np.float32) % (7 + n) for n in range(4)]
    results = [program.halving(program.to_device(xs), 6) for xs in inputs]
    assert len(program.halving.runner.replays) == 1
    for xs, result in zip(inputs, results, strict=True):
        np.testing.assert_array_equal(result, (xs + 1).reshape(64, -1).sum(0))


def test_consumed_and_returned_arguments_keep_their_rules(program):
    for n in range(3):
        xs = floats(program, n, 0)
        copy = program.same(xs)
        assert program.overwrite(xs).tolist() == [n + 1, 0]
        assert copy.tolist() == [n, 0]
        with pytest.raises(wyn.ArgumentError, match="consumed"):
            program.same(xs)
