"""The plan walker and the devices, on hand-made artifacts."""

import base64
import gc
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import wyn
from conftest import DEFERRING
from handmade import ADD, BYTES, artifact, program, vector
from wyn.artifact.descriptor import Buffer, Parameter
from wyn.artifact.plan import (
    Alloc,
    Check,
    Copy,
    Dispatch,
    If,
    Indirect,
    Read,
    Repeat,
    Set,
    Swap,
    While,
)
from wyn.runtime.devices import open_device

LOAD = Copy("xs", "out", BYTES)
AGAIN = (Swap("out", "spare"), ADD)


def ints(*values):
    return np.array(values, np.int32)


def with_buffer(target, name, **changes):
    buffers = artifact(target).descriptor.entries[0].buffers
    return tuple(replace(b, **changes) if b.name == name else b for b in buffers)


@pytest.mark.parametrize("length", [0, 1, 65, 100_000])
def test_one_dispatch(target, length):
    xs = np.arange(100, 100 + length, dtype=np.int32)
    result = program(target).main(xs, -7)
    np.testing.assert_array_equal(result, xs - 7, strict=True)


@pytest.mark.parametrize(
    ("target", "space"),
    [
        ("wgsl", "uniform"),
        ("wgsl", "storage"),
        ("spirv", "push"),
        ("spirv", "uniform"),
        ("spirv", "storage"),
        ("wasm", "uniform"),
    ],
)
@pytest.mark.parametrize("rounds", [0, 3, 4200])
def test_each_dispatch_sees_its_own_constants(target, space, rounds):
    steps = [LOAD, Repeat("i", "k", AGAIN)]
    result = program(target, steps, space=space, k="i", source="spare").main([20, 21], rounds)
    assert result.tolist() == [20 + sum(range(rounds)), 21 + sum(range(rounds))]


def test_a_loop_decided_by_the_device(target):
    steps = [LOAD, While((Read("first", "out", 0),), ("lt", "first", 50), AGAIN)]
    assert program(target, steps, source="spare").main([20, 0], 7).tolist() == [55, 35]


def test_branches_and_simultaneous_assignment(target):
    swap = Set({"k": "j", "j": "k"})
    main = program(target, [Set({"j": 100}), If(("lt", "k", 0), (swap,), ()), ADD]).main
    assert (main([1], -1)[0], main([1], 5)[0]) == (101, 6)


def test_a_result_sized_by_the_device(target):
    steps = [Read("m", "xs", 0), Alloc("out", ("*", "m", 4)), Copy("xs", "out", ("*", "m", 4), 4)]
    buffers = with_buffer(target, "out", bytes=None)
    main = program(target, steps, buffers=buffers, result=vector("out", "m")).main
    assert main([5, 1, 2, 3, 4, 5, 6], 0).tolist() == [1, 2, 3, 4, 5]
    assert main([0], 0).shape == (0,)


@pytest.mark.parametrize("target", ["wgsl", "spirv"])
@pytest.mark.parametrize("groups", [0, 1, 2])
def test_a_grid_that_the_device_holds(target, groups):
    xs = np.array([0, groups, 1, 1] + [20] * 196, np.int32)
    result = program(target, [LOAD, replace(ADD, indirect=Indirect("xs", 4))]).main(xs, 5)
    assert np.array_equal(result - xs, 5 * (np.arange(200) < 64 * groups))


def test_a_copy_stops_at_the_end_of_either_buffer(target):
    steps = [LOAD, Copy("xs", "out", 4000, 0, 12), Copy("xs", "out", 4000, 12, 0)]
    assert program(target, steps).main([1, 2, 3, 4], 0).tolist() == [4, 2, 3, 1]


def test_a_table(target):
    initial = base64.b64encode(ints(5, 6).tobytes()).decode()
    buffers = with_buffer(target, "spare", role="table", bytes=8, initial=initial)
    main = program(target, source="spare", buffers=buffers).main
    assert [main([0, 0], k).tolist() for k in (1, 2)] == [[6, 7], [7, 8]]


def test_transfers_larger_than_the_staging_buffer(target):
    xs = np.arange(17_000_001, dtype=np.int32)
    assert np.array_equal(program(target, [LOAD]).main(xs, 0), xs)


def test_a_failed_check_names_its_place(target):
    main = program(target).main
    with pytest.raises(wyn.RunError, match="unlucky at 2") as caught:
        main([1, 2, 13], 0)
    assert (caught.value.path, caught.value.line, caught.value.column) == ("add.wyn", 3, 7)
    assert main([1], 1).tolist() == [2]


def test_the_hosts_check_comes_after_the_devices(target):
    main = program(target, [ADD, Check("k", 1, ("n", -4))]).main
    with pytest.raises(wyn.RunError, match=r"^2 -4"):
        main([1, 2], 0)
    with pytest.raises(wyn.RunError, match="unlucky"):
        main([1, 13], 0)


def test_a_failure_ends_a_loop_that_reads_back(target):
    forever = While((Read("first", "out", 0),), 1, AGAIN)
    with pytest.raises(wyn.RunError, match="unlucky"):
        program(target, [LOAD, forever], source="spare").main([10], 1)


@pytest.mark.parametrize("target", DEFERRING)
def test_a_resident_failure_reaches_what_depends_on_it_and_nothing_else(target):
    prog = program(target)
    start = prog.to_device(ints(13))
    bad = prog.main(prog.main(start, 1), 1)
    good = prog.main(prog.to_device(ints(1)), 1)
    assert good.numpy().tolist() == [2]
    for _ in range(2):
        with pytest.raises(wyn.RunError, match="unlucky at 0"):
            bad.numpy()
    prog.sync()


@pytest.mark.parametrize("target", DEFERRING)
def test_sync_raises_a_failure_once_even_after_many_calls(target):
    prog = program(target)
    prog.main(prog.to_device(ints(13)), 1)
    array = prog.to_device(ints(20))
    for _ in range(600):
        array = prog.main(array, 1)
    with pytest.raises(wyn.RunError):
        prog.sync()
    prog.sync()
    assert array.numpy().tolist() == [620]


def test_warm_calls_allocate_nothing_and_copy_no_argument(target, monkeypatch):
    prog = program(target)
    array = prog.to_device(np.full(1000, 20, np.int32))
    storage = array.place.storage
    prog.main(array, 1).numpy()
    monkeypatch.setattr(open_device(target), "_create", lambda size: pytest.fail("allocated"))
    assert [prog.main(array, k).numpy()[-1] for k in range(5)] == [20, 21, 22, 23, 24]
    assert array.place.storage is storage


@pytest.mark.parametrize("target", ["wgsl", "spirv"])
def test_a_warm_loop_is_replayed(target, monkeypatch):
    main = program(target, [LOAD, Repeat("i", "k", AGAIN)], k="i", source="spare").main
    expected = [20 + sum(range(301))]
    # Else other tests' buffers might join the pool between calls, or their recordings overflow.
    gc.collect()
    open_device(target).trim()
    with open_device(target).session():
        open_device(target)._forget()
    assert main([20], 301).tolist() == expected
    monkeypatch.setattr(open_device(target), "_prepare", lambda *_: pytest.fail("prepared again"))
    assert [main([20], 301).tolist() for _ in range(3)] == [expected] * 3


def test_a_resident_array_is_repacked_to_fit(target):
    parameters = artifact(target).descriptor.entries[0].parameters
    spaced = (Parameter("xs", "[]i32", vector("xs", stride=8)), parameters[1])
    buffers = with_buffer(target, "xs", bytes=("*", "n", 8))
    prog = program(target, parameters=spaced, buffers=buffers)
    array = prog.to_device(ints(1, 2, 3, 4))
    assert prog.main(array, 0).numpy().tolist() == [1, 0, 2, 0]
    assert program(target).main(array, 0).numpy().tolist() == [1, 2, 3, 4]


def test_one_array_as_both_an_input_and_a_written_buffer(target):
    parameters = artifact(target).descriptor.entries[0].parameters
    prog = program(
        target,
        [ADD, ADD],
        parameters=(*parameters, Parameter("out", "[]i32", vector("out"))),
        buffers=with_buffer(target, "out", role="storage", written=True),
    )
    host = ints(1, 2)
    array = prog.to_device(host)
    first = prog.main(array, 100, array)
    assert array.numpy().tolist() == [101, 102]
    prog.main(host, 5, array)
    assert (first.numpy().tolist(), array.numpy().tolist()) == ([101, 102], [6, 7])
    assert prog.main(host, 5, host).tolist() == [6, 7]
    assert host.tolist() == [1, 2]


def test_arrays_move_between_devices():
    array = program("wasm").to_device(ints(20))
    for target in ("wgsl", "spirv", "wasm"):
        array = program(target).main(array, 1)
    assert array.numpy().tolist() == [23]


@pytest.mark.parametrize(
    ("steps", "limits", "message"),
    [
        ([ADD], {"max_binding_bytes": 256}, "needs 400 bytes"),
        ([ADD], {"max_workgroups": 1}, "grid of 2 by 1 by 1"),
        ([ADD], {"max_storage_buffers": 2}, "needs 3 storage buffers"),
        ([Alloc("out", 1 << 40)], {}, "in one buffer"),
        ([Alloc("out", 0)], {}, "in a buffer of 16"),
        ([Copy("xs", "out", 4, 4000)], {}, "bytes 4000..4000 of `xs`"),
        ([Copy("xs", "out", 4, 0, -4)], {}, "bytes -4..-4 of `out`"),
        ([Copy("xs", "out", 6)], {}, "in words of 4"),
        ([Read("x", "xs", 400)], {}, "bytes 400..404"),
        ([Dispatch("add", ("nobody", 1, 1))], {}, "'nobody'"),
    ],
)
@pytest.mark.parametrize("target", ["wgsl", "spirv"])  # A Wasm module has its own plan.
def test_limits_and_bad_plans_are_device_errors(target, steps, limits, message):
    with pytest.raises(wyn.DeviceError, match=message):
        program(target, steps, limits=limits).main([1] * 100, 0)
    assert program(target).main([1], 1).tolist() == [2]


@pytest.mark.parametrize(
    ("steps", "limits", "message"),
    [
        ([ADD], {"max_binding_bytes": 256}, "needs 400 bytes"),
        ([Alloc("out", 1 << 40)], {}, "needs 1,099,511,627,776 bytes"),
        ([Alloc(name, 15 << 27) for name in ("xs", "spare", "out")], {}, "no room"),
    ],
)
def test_wasm_allocates_within_its_limits(steps, limits, message):
    with pytest.raises(wyn.DeviceError, match=message):
        program("wasm", steps, limits=limits).main([1] * 100, 0)
    assert program("wasm").main([1], 1).tolist() == [2]


def test_a_damaged_module_is_a_device_error(target):
    whole = artifact(target)
    for module in (whole.module[:100], whole.module[8:], whole.module[:0]):
        with pytest.raises(wyn.DeviceError):
            wyn.Program.from_artifact(replace(whole, module=module)).main([1], 1)
    assert program(target).main([1], 1).tolist() == [2]


def test_wasm_reuses_its_memory_when_it_runs_out():
    def scratch(size):
        buffers = (
            *with_buffer("wasm", "spare", bytes=size),
            Buffer("more", "scratch", "storage", 0, 3, size),
        )
        return program("wasm", buffers=buffers)

    for size in (15 << 27, 9 << 27, 14 << 27):
        assert scratch(size).main([1], 1).tolist() == [2]
    with pytest.raises(wyn.DeviceError, match="no room"):
        scratch((1 << 31) - 16).main([1], 1)


def test_device_time(target):
    prog = program(target, [Repeat("i", "k", (ADD,))])
    short, long = (prog.to_device(np.zeros(n, np.int32)) for n in (1, 1 << 20))
    fastest = min(prog.main.time(short, 1) for _ in range(3))
    assert 0 < fastest < prog.main.time(long, 4) < 60
    times = prog.main.time_kernels(short, 2100)
    assert [kernel.name for kernel, _ in times] == ["add"] * 2100
    assert all(0 <= seconds < 60 for _, seconds in times)
    if target != "wasm":  # There the plan itself runs on the device.
        assert prog.main.time(short, 0) == 0


def test_threads_share_a_program(target):
    prog = program(target)
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(lambda k: prog.main(prog.to_device([20] * k), k).numpy(), range(64))
    assert [result.tolist() for result in results] == [[20 + k] * k for k in range(64)]


@pytest.mark.parametrize("target", ["wgsl", "spirv"])
def test_a_gpu_refuses_another_process(target, monkeypatch):
    prog = program(target)
    with monkeypatch.context() as patch, pytest.raises(wyn.DeviceError, match="fork"):
        patch.setattr(os, "getpid", lambda: -1)
        prog.main([1], 1)
