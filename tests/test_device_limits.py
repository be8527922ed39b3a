"""Modules keep to what WebGPU and Vulkan guarantee, and hosts check the rest on loading."""

import re
from dataclasses import replace

import numpy as np
import pytest
import vulkan as vk

import wyn
from wyn.artifact.profile import PRESETS
from wyn.backends.validate import complaints
from wyn.runtime.devices import open_device

ROWS = """
#[compute]
entry main(xs: [n]f32, k: i32) [n]f32 =
  map(|x|
    let (a, b, c) =
      loop (a, b, c) = (replicate(512, x), replicate(512, 1.0), replicate(512, 2.0)) for i < k do
        (tabulate(512, |j| b[(j + 1) % 512] + c[j]), tabulate(512, |j| a[(j + 2) % 512] * 0.5),
         tabulate(512, |j| c[(j + i) % 512] + a[j]))
    in a[k % 512] + b[0] + c[1], xs)
"""
TABLES = "".join(
    f"def t{n}: [1024]f32 = {[float(n * i) for i in range(1024)]}\n" for n in range(1, 13)
)
TABLES += f"""
#[compute]
entry main(xs: []f32, k: i32) []f32 =
  map(|x| x + {" + ".join(f"t{n}[k]" for n in range(1, 13))}, xs)
"""


def array_bytes(text):
    """Of each function's arrays, and of all the private ones."""
    functions = [re.findall(r"var \w+: array<\w+, (\d+)>", f) for f in text.split("\nfn ")]
    private = re.findall(r"var<private> .*array<\w+, (\d+)>", text)
    return [4 * sum(map(int, lengths)) for lengths in (*functions, private)]


@pytest.mark.parametrize("source", [ROWS, TABLES], ids=["rows", "tables"])
def test_variables_fit_in_8192_bytes(source):
    assert 0 < max(array_bytes(wyn.compile(source, "webgpu-baseline").module)) <= 8192
    arguments = np.float32([1, 2, 3]), 3
    found = wyn.loads(source, profile="webgpu-baseline").main(*arguments)
    assert np.array_equal(found, wyn.loads(source, on="wasm").main(*arguments))


def test_many_loops_share_their_variables():
    step = """let (a, b, c, d) = loop (a, b, c, d) for i < k do
      if a % {} == i then (b / k, c, d, a) else (a + i, b ^ a, c + b, d - c) """
    steps = "".join(step.format(n + 2) for n in range(20))
    source = f"""entry main(xs: []i32, k: i32) []i32 =
      map(|x| let (a, b, c, d) = (x, x, x, x) {steps} in a + b + c + d, xs)"""
    profile = replace(PRESETS["webgpu-baseline"], max_variable_bytes=256)
    module = wyn.compile(source, profile).module
    assert max(len(re.findall(r"\bvar \w", f)) for f in module.split("\nfn ")) <= 256 // 4
    assert complaints(module, "wgsl") == []
    arguments = np.arange(99), 5
    found = wyn.loads(source, profile=profile).main(*arguments)
    assert np.array_equal(found, wyn.loads(source, on="interp").main(*arguments))


def test_a_graphics_stage_uses_both_spaces_and_no_more():
    def compiled(*lengths):
        sums = [f"scan((+), 0.0, replicate({n}, p.x))[i32(p.y)]" for n in lengths]
        entry = f"entry f(#[builtin(frag_coord)] p: vec4f32) f32 = {' + '.join(sums)}"
        return wyn.compile(f"#[fragment] {entry}", "webgpu-baseline", checks=False).module

    module = compiled(1500, 1600)
    assert max(array_bytes(module)) <= 8192 and complaints(module, "wgsl") == []
    with pytest.raises(wyn.CompileError, match="bytes of private variables"):
        compiled(1500, 1600, 1700)


@pytest.mark.parametrize(
    ("slot", "limit"), [("set=4, binding=0", "sets 0 to 3"), ("binding=1000", "bindings 0 to 999")]
)
def test_sets_and_bindings(slot, limit):
    source = f"#[compute] entry main(#[storage({slot})] xs: []f32) f32 = xs[0]"
    with pytest.raises(wyn.CompileError, match=limit):
        wyn.compile(source, "webgpu-baseline")
    roomy = replace(PRESETS["webgpu-baseline"], max_bind_groups=8, max_bindings=2000)
    assert wyn.compile(source, roomy).module


def test_generated_code_calls_nothing_that_a_name_can_hide():
    source = """#[compute] entry main(subgroupShuffle: [n]f32, atomicExchange: i32) f32 =
                  f32.sum(subgroupShuffle) + f32(atomicExchange)"""
    assert complaints(wyn.compile(source, "webgpu-full").module, "wgsl") == []
    assert wyn.loads(source, on="wgsl").main([1, 2], 3) == 6


def test_vulkans_least_device_is_refused_on_loading(monkeypatch):
    device = open_device("spirv")
    least = replace(device.profile, max_workgroup_size=128, max_storage_buffers=4)
    monkeypatch.setattr(device, "profile", least)
    source = "#[compute] entry main(xs: []i32) i32 = i32.sum(xs)"
    with pytest.raises(wyn.DeviceError, match="needs 256 invocations in a workgroup"):
        wyn.loads(source, profile="vulkan-baseline")
    assert wyn.loads(source, on="spirv").main(np.arange(999, dtype="i4")) == 999 * 499


def test_results_share_vulkans_allocations(monkeypatch):
    program, made = wyn.loads("#[compute] entry f(n: i32) []i32 = [n, n]", on="spirv"), []
    allocate = vk.vkAllocateMemory
    monkeypatch.setattr(vk, "vkAllocateMemory", lambda *args: made.append(1) or allocate(*args))
    results = [program.f(program.to_device(np.int32(n))) for n in range(5000)]
    assert 0 < len(made) < 100
    assert [results[n].numpy()[1] for n in (0, 2500, 4999)] == [0, 2500, 4999]


def test_wgsl_folds_without_full_subgroups(monkeypatch):
    """The shuffles are spoilt, and the module is told that not every lane runs."""
    device = open_device("wgsl")
    load = device.load

    def load_spoilt(artifact):
        text, count = re.subn(r"i32\(subgroup_size\)", "i32(subgroup_size + 1u)", artifact.module)
        assert count
        return load(replace(artifact, module=text.replace("Shuffle(", "ShuffleXor(")))

    monkeypatch.setattr(device, "load", load_spoilt)
    source = "#[compute] entry main(xs: []i32) []i32 = scan((+), 0, xs)"
    xs = np.arange(70_000, dtype="i4") % 7
    assert np.array_equal(wyn.loads(source, on="wgsl").main(xs), np.cumsum(xs))
