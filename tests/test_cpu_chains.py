"""Plans of different programs, joined over one memory without the compiler."""

import numpy as np
import pytest

import wyn
from wyn.runtime.devices import open_device
from wyn.runtime.devices.base import Region
from wyn.runtime.devices.wasm import Call, Chain

LENGTH = 1 << 18
SHIFT = """#[compute] entry main(xs: [n]i32) [n]i32 =
  loop ys = xs for t < 3 do tabulate(n, |i| ys[(i + 1) % n] + 1)"""
LOOK_UP = "#[compute] entry main(xs: [n]i32) [n]i32 = map(|x| xs[x], xs)"


def run_joined(sources, xs, threads):
    """Each entry's result is the next one's argument."""
    device, slots, calls = open_device("wasm"), {("array", 0): 0}, []
    for number, source in enumerate(sources):
        artifact = wyn.compile(source, "wasm-threads")
        (entry,) = artifact.descriptor.entries
        keys = {"input": ("array", number), "output": ("array", number + 1)}
        own = [
            slots.setdefault(keys.get(b.role, (b.name, number)), len(slots)) for b in entry.buffers
        ]
        calls.append(Call(device.load(artifact), entry, own))
    with device.session():
        storages = [device.allocate(xs.nbytes) for _ in slots]
        for storage in storages:
            device.clear(storage)
        device.write(storages[0], xs.view(np.uint8))
        chain = Chain(device, calls)
        for number in range(len(calls)):
            chain.define(number, {"n": len(xs)})
        finish = chain.run(storages, threads)
        last = storages[slots["array", len(sources)]]
        return finish, device.read([Region(last, 0, xs.nbytes)])[0].view(np.int32)


@pytest.mark.parametrize("threads", [1, 3])
def test_arrays_pass_from_plan_to_plan(threads):
    xs = np.random.default_rng(0).integers(0, 1000, LENGTH, np.int32)
    finish, result = run_joined([SHIFT, LOOK_UP, SHIFT], xs, threads)
    shifted = np.roll(xs, -3) + 3
    assert finish == (threads, None)
    assert np.array_equal(result, np.roll(shifted[shifted], -3) + 3)


def test_a_failure_names_its_call_and_ends_the_chain():
    finish, result = run_joined([SHIFT, LOOK_UP, SHIFT], np.full(LENGTH, LENGTH, np.int32), 3)
    assert finish.failed == 1
    assert not result.any()
