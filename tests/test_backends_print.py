"""What the printers write, and what the outside validators say of it."""

import math
import os
import subprocess
import sys

import pytest
import wasmtime

from ssa_builder import Builder, assert_valid, emit, storage
from wyn.backends import names, validate
from wyn.errors import CompileError
from wyn.prims import machine
from wyn.prims.machine import Image, Memory, Port, Slot
from wyn.prims.scalars import BOOL, F32, I32, I64, U32
from wyn.ssa import ir

on_gpus = pytest.mark.parametrize("target", ["wgsl", "spirv"])


def disassembly(module):
    command = ["spirv-dis", "-"]
    return subprocess.run(command, input=module, capture_output=True, check=True).stdout.decode()


def test_wgsl_reads_like_its_source():
    xs, out, b = storage(0, F32, False, "xs"), storage(1, F32, name="target"), Builder()

    def step(i, total):
        square = b("mul", b.load(xs, i), 0.1, name="scaled'")
        return b("add", i, 1), b("add", total, b("mul", square, b("sub", square, -1.0)))

    _, total = b.loop((0, 0.0), lambda i, _: b("lt", i, 8), step, ["i", "total"])
    sign = b.branch(
        b("lt", total, 0.0),
        lambda: -1.0,
        lambda: b.branch(b("eq", total, 0.0), lambda: 0.0, lambda: math.inf),
    )
    sign.name = "sign"
    b.store(out, 0, sign)
    assert assert_valid(b.module(xs, out), "wgsl").endswith("""\
fn main() {
    var total = 0.0f;
    for (var i = 0i; i < 8i; i += 1i) {
        let scaled_ = xs[i] * 0.1f;
        total = total + (scaled_ * (scaled_ - (-1.0f)));
    }
    var sign: f32;
    if total < 0.0f {
        sign = -1.0f;
    } else if total == 0.0f {
        sign = 0.0f;
    } else {
        sign = f32_from_bits(0x7f800000u);
    }
    target_[0i] = sign;
}
""")


def test_wgsl_comparisons_are_not_templates():
    out, b = storage(0), Builder()
    x, y = b.load(out, 0), b.load(out, 1)
    pick = b.function("pick", [BOOL, I32], lambda c, z: b("select", z, 0, c))
    b.store(out, 0, b.call(pick, b("lt", x, y), b("shr", y, 1)))
    assert "pick((v < v_1), v_1 >> 1u)" in assert_valid(b.module(out), "wgsl")


def test_wgsl_long_expressions_are_split():
    out, b = storage(0), Builder()
    x = total = b.load(out, 0)
    for _ in range(2000):
        total = b("add", total, x)
    b.store(out, 0, total)
    assert max(map(len, assert_valid(b.module(out), "wgsl").splitlines())) < 100


@on_gpus
def test_any_name_will_do(target):
    hints = [*sorted(names.RESERVED), "", "_", "__a", "a'", "a_", "+", "0", "é", "m.x", "main"]
    out, b = storage(0, name="select"), Builder()
    x = b.load(out, 0)
    for hint in hints:
        function = b.function(hint, [I32], lambda y, hint=hint: b("min", y, 3, name=hint))
        x = b("max", b.call(function, x), 1, name=hint)
    b.store(out, 0, x)
    assert_valid(b.module(out), target)


def test_entry_points_keep_their_names_where_they_can():
    taken = set()
    wanted = ["main", "normalize", "step", "main", "filter", "min", "__x", "filter_"]
    given = [names.entry_point(name, taken) for name in wanted]
    assert given == ["main", "normalize", "step", "main_1", "filter_", "min_", "v__x", "filter_1"]
    assert taken == set(given)


@pytest.mark.parametrize("target", ["wgsl", "spirv", "wasm"])
def test_a_module_without_kernels(target):
    assert_valid(ir.Module([], []), target)


@on_gpus
def test_kernels_share_a_slot(target):
    kernels = []
    for name, memory in [("a", storage(0, vec4s=True)), ("b", storage(0, atomic=True))]:
        b = Builder()
        b.store(memory, b.ids()[0], 1)
        kernels += b.module(memory).kernels
        kernels[-1].name = name
    assert_valid(ir.Module([], kernels), target)


@on_gpus
def test_vertex_stage(target):
    b = Builder()
    outputs = [Port("at", F32, 4, "position"), Port("at", I32, 2, location=0)]
    index = b("to_f32", b.read(Port("index", U32, 1, "vertex_index")))
    instance = b("to_f32", b.read(Port("instance", U32, 1, "instance_index")))
    b.operate(machine.WritePort(outputs[0]), [index, instance, 0.0, 1.0])
    b.operate(machine.WritePort(outputs[1]), b.read(Port("cell", I32, 2, location=3)))
    assert_valid(b.module(stage="vertex", outputs=outputs), target)


@on_gpus
def test_fragment_stage(target):
    b = Builder()
    texture, sampler = Image("t", "texture", Slot(0, 0)), Image("s", "sampler", Slot(0, 1))
    outputs = [Port("colour", F32, 4, location=0), Port("depth", F32, 1, "frag_depth")]
    x, y, _, _ = b.read(Port("at", F32, 4, "position"))
    cell = b.read(Port("cell", I32, 2, location=0))
    slope = b.function("slope", [F32], lambda z: b.operate(machine.Derivative("x"), [z], [F32]))
    across = b.call(slope, x)
    colour = b.branch(
        b.read(Port("front", BOOL, 1, "front_facing")),
        lambda: b.operate(machine.Sample(texture, sampler), [across, y, -1.0], [F32] * 4),
        lambda: b.operate(machine.ImageLoad(texture), [*cell, -1], [F32] * 4),
    )
    width, _ = b.operate(machine.ImageSize(texture), [0], [I32] * 2)
    b.operate(machine.WritePort(outputs[0]), colour)
    depth = b("add", b.operate(machine.Derivative("y"), [1.0], [F32]), b("to_f32", width))
    b.operate(machine.WritePort(outputs[1]), [depth])
    assert_valid(b.module(texture, sampler, stage="fragment", outputs=outputs), target)


@on_gpus
@pytest.mark.parametrize("texels", ["rgba8unorm", "rgba16float", "rgba32float", "r32float"])
def test_storage_images(target, texels):
    b = Builder()
    source, sink, both = (
        Image(access, "storage_image", Slot(1, index), texels, access)
        for index, access in enumerate(["read", "write", "readwrite"])
    )
    size = b.operate(machine.ImageSize(sink), (), [I32] * 2)
    for reads, writes in [(source, both), (both, sink)]:
        texel = b.operate(machine.ImageLoad(reads), size, [F32] * 4)
        b.operate(machine.ImageStore(writes), [-1, 0, *texel])
    assert_valid(b.module(source, sink, both), target)


def test_spirv_declares_only_the_capabilities_that_it_uses():
    def capabilities(scalar):
        out, b = storage(0, scalar), Builder()
        b.store(out, 0, b("add", b.load(out, 1), b.load(out, 2), name="total"))
        text = disassembly(assert_valid(b.module(out), "spirv"))
        assert "%total = OpIAdd" in text
        return [line.split()[1] for line in text.splitlines() if "OpCapability" in line]

    assert capabilities(I32) == ["Shader"]
    assert capabilities(I64) == ["Shader", "Int64"]


def nested_loops(depth):
    out, b = storage(0), Builder()

    def nest(level):
        b.repeat(2, lambda i: nest(level + 1) if level < depth else b.store(out, 0, i))

    nest(1)
    return b.module(out)


@on_gpus
def test_nesting_up_to_the_limit(target):
    assert_valid(nested_loops(60), target)
    with pytest.raises(CompileError, match="nests loops 61 deep"):
        emit(nested_loops(61), target)


@pytest.mark.parametrize("target", ["wgsl", "spirv", "wasm"])
def test_values_up_to_the_limit(target):
    def module(count):
        b = Builder()
        b.call(b.function("wide", [I32] * count, lambda *xs: xs), *range(count))
        return b.module()

    assert_valid(module(1000), target)
    with pytest.raises(CompileError, match="`wide` takes or returns 1001 scalars"):
        emit(module(1001), target)


def test_wasm_calling_convention_above_two_gibibytes():
    out, b = storage(0), Builder()
    table = Memory("table", "constant", I32, 3, contents=(7, 8, 9))
    b.repeat(3, lambda i: b.store(out, i, b.load(table, i)))
    code, stack_bytes = emit(b.module(out), "wasm")
    assert stack_bytes == 64  # A cache line, so that no two workers share one.

    store = wasmtime.Store()
    memory = wasmtime.Memory(store, wasmtime.MemoryType(wasmtime.Limits(1 << 16, None)))
    module = wasmtime.Module(store.engine, code)
    assert [(each.module, each.name) for each in module.imports] == [("env", "memory")]
    main = wasmtime.Instance(store, module, [memory]).exports(store)["main"]
    frame, stack, team, buffer = 0xF000_0000, 0xF000_0040, 0xF000_0100, 0xFFFF_FF00
    memory.write(store, b"\1", team)
    memory.write(store, b"".join(x.to_bytes(4, "little") for x in (1, 1, 1, buffer)), frame)
    main(store, team - (1 << 32), frame - (1 << 32), 0, stack - (1 << 32))
    assert list(memory.read(store, buffer, buffer + 12)[::4]) == [7, 8, 9]
    assert not any(memory.read(store, 0, 4096))


def test_wasm_functions_never_active_together_share_stack():
    b = Builder()
    for name in "ab":
        mine = Memory(name, "function", I32, 100)
        b.call(b.function(name, [], lambda mine=mine: b.store(mine, 0, 1)))
    assert emit(b.module(), "wasm")[1] == 448


def test_each_validator_can_complain():
    def validators(module, target):
        return [complaint.split(":")[0] for complaint in validate.complaints(module, target)]

    assert validators("fn f() -> i32 { return true; }", "wgsl") == ["naga", "Tint"]
    assert validators("fn f(a: i32) -> i32 { return a & a | a; }", "wgsl") == ["Tint"]
    assert validators(emit(Builder().module(), "spirv")[0][:-4], "spirv") == ["spirv-val"]
    assert validators(emit(Builder().module(), "wasm")[0][:-4], "wasm") == ["wasmtime"]
    assert os.environ.get("WGPU_BACKEND_TYPE") != "Null"


def test_a_missing_validator_names_its_package(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(validate.MissingValidator, match="spirv-tools"):
        validate.spirv_val(b"")
    monkeypatch.setitem(sys.modules, "wgpudawn", None)
    with pytest.raises(validate.MissingValidator, match="wgpudawn"):
        validate.tint("")
