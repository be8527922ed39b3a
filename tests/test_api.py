"""`wyn.load` and what it returns, on every executor."""

import os
import re
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import wyn
from wyn.artifact.codec import descriptor_from_json, descriptor_to_json

ROOT = Path(__file__).parent.parent
SOURCE = """
type body = {position: vec3f32, mass: f32}

-- | Scales xs and adds ys.
#[compute]
entry saxpy(a: f32, xs: [n]f32, ys: [n]f32) [n]f32 = map(|(x, y)| a * x + y, zip(xs, ys))
#[compute]
entry total(xs: []i32) i32 = reduce((+), 0, xs)
#[compute]
entry flip(rows: [][]i32) [][]i32 = transpose(rows)
#[compute]
entry swap(pairs: [](i32, f32)) [](f32, i32) = map(|(i, x)| (x, i), pairs)
#[compute]
entry push(bodies: []body, by: vec3f32) []body =
  map(|b: body| {position = b.position + by, mass = b.mass}, bodies)
#[compute]
entry turn(m: mat2x3f32, v: vec2f32) (vec3f32, mat2x3f32) = (m * v, m)
#[compute]
entry negate(flags: []bool, on: bool) []bool = map(|flag| flag != on, flags)
#[compute]
entry at(xs: []i32, i: i32) i32 = xs[i]
#[compute]
entry zero(xs: *[]i32) *[]i32 = xs with [0] = 0
#[compute]
entry same(xs: []i32) []i32 = xs
#[compute]
entry mark(#[storage(set=1, binding=0)] canvas: *[]i32, at: []i32) () =
  let _ = scatter(canvas, at, map(|i| i + 100, at)) in ()
#[compute]
entry gain(#[uniform(set=1, binding=1)] u: {by: f32, at: vec2f32}) vec2f32 = u.at * u.by
#[compute]
entry sync(n: i32, xs: [n]u32, table: [3]u32) u32 = xs[0] + table[2]
#[fragment]
entry paint() vec4f32 = @[1.0, 0.0, 0.0, 1.0]
"""


@cache
def loaded(on):
    return wyn.loads(SOURCE, on=on)


@pytest.fixture
def prog(on):
    return loaded(on)


def f32(*values):
    return np.array(values, np.float32)


def i32(*values):
    return np.array(values, np.int32)


def same(actual, expected):
    assert_array_equal(actual, expected, strict=True)


def python(code, **env):
    env = os.environ | {"PYTHONPATH": str(ROOT / "compiler")} | env
    return subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)


def test_positional_and_keyword_arguments(prog):
    same(prog.saxpy(2, f32(1, 2), f32(10, 20)), f32(12, 24))
    same(prog["saxpy"](np.float64(2), ys=[10, 20.0], xs=(1, 2)), f32(12, 24))
    assert "Scales xs and adds ys." in prog.saxpy.__doc__


def test_an_entry_named_like_a_method(prog):
    assert prog["sync"](1, [4], [1, 2, 3]) == 7
    assert prog.sync() is None


def test_an_unknown_entry(prog):
    assert not hasattr(prog, "saxpi")
    with pytest.raises(wyn.ArgumentError, match=r"no entry `saxpi`.*`saxpy`"):
        prog["saxpi"]


def test_a_scalar_comes_back_as_numpys(prog):
    result = prog.total(range(5))
    assert (type(result), result) == (np.int32, 10)


def test_any_memory_order_and_any_lossless_dtype(prog):
    rows = np.arange(24, dtype=np.int32).reshape(4, 6)
    frozen = np.broadcast_to(rows[0], (3, 6))
    for given in (rows, rows.T, rows[::-2, 1::2], frozen, rows.astype(">i4"), rows.astype("u1")):
        same(prog.flip(given), given.T.astype(np.int32))
    assert prog.flip(np.zeros((0, 3), np.int32)).shape == (3, 0)
    assert prog.flip([]).shape == (0, 0)


def test_an_array_of_tuples(prog):
    structured = np.array([(1, 2.5), (3, 4.5)], [("i", "i4"), ("x", "f4")])
    for given in ((i32(1, 3), f32(2.5, 4.5)), [(1, 2.5), (3, 4.5)], structured):
        xs, indices = prog.swap(given)
        same(xs, f32(2.5, 4.5))
        same(indices, i32(1, 3))


def test_an_array_of_records(prog):
    columns = {"mass": f32(1, 2), "position": f32([1, 2, 3], [4, 5, 6])}
    structured = np.zeros(2, [("mass", "f4"), ("position", "f4", 3)])
    structured["mass"], structured["position"] = columns["mass"], columns["position"]
    rows = [{"mass": 1, "position": [1, 2, 3]}, {"mass": 2, "position": [4, 5, 6]}]
    for given in (columns, structured, rows):
        result = prog.push(given, (10, 20, 30))
        assert list(result) == ["position", "mass"]
        same(result["position"], f32([11, 22, 33], [14, 25, 36]))
        same(result["mass"], f32(1, 2))
    assert prog.push([], (0, 0, 0))["position"].shape == (0, 3)


def test_matrices_bools_and_uniforms(prog):
    columns = f32([1, 2, 3], [4, 5, 6])
    product, matrix = prog.turn(columns, [1, 10])
    same(product, f32(41, 52, 63))
    same(matrix, columns)
    same(prog.negate(np.array([True, False]), True), np.array([False, True]))
    same(prog.gain({"by": 2, "at": [3, 4]}), f32(6, 8))


@pytest.mark.parametrize(
    ("entry", "args", "message"),
    [
        ("saxpy", (1, np.full(2, 1e39), f32(1, 2)), "`xs` holds f32.*too large"),
        ("saxpy", (1, np.ones(1, complex), f32(1)), "`xs` holds f32.*complex128"),
        ("total", (np.ones(3),), "`xs` holds i32.*float64"),
        ("saxpy", (1, f32(1, 2), f32(1)), "length of `ys` is 1.*length of `xs`, which is 2"),
        ("saxpy", (1e39, [], []), "`a`.*too large"),
        ("saxpy", ([1], [], []), "`a` should be a scalar"),
        ("saxpy", ("1", [], []), "`a` holds f32, and the text '1' is not one"),
        ("saxpy", (None, [], []), "`a` holds f32, and None is not one"),
        ("saxpy", (1, []), "no value for `ys`"),
        ("total", ([], []), "too many arguments"),
        ("total", (np.arange(3) << 31,), "`xs` holds i32, and 4294967296 is out"),
        ("total", ([1, 1.5],), "1.5 is not one"),
        ("total", ([1 << 31],), "2147483648 is out of its range"),
        ("total", ([-1, 1 << 70],), "out of its range"),
        ("total", ([[1], [2]],), r"`xs` should have shape \(any,\), but has shape \(2, 1\)"),
        ("total", (3,), "is a scalar"),
        ("flip", ([[1], [2, 3]],), "`rows` is not rectangular"),
        ("swap", ((i32(1), f32(1, 2)),), r"length of `pairs\.1` is 2"),
        ("swap", ([(1, 2, 3)],), r"`pairs\[0\]` should be a tuple of 2"),
        ("push", ({"mass": []}, [0, 0, 0]), "`bodies` should be a record with `position`, `mass`"),
        ("push", ([], [0, 0]), r"`by` should have shape \(3,\)"),
        ("negate", ([1], True), "`flags` holds bool"),
        ("sync", (2, [1], [1, 2, 3]), "length of `xs` is 1, but should equal `n`, which is 2"),
        ("sync", (1, [1], [1, 2]), r"`table` should have shape \(3,\)"),
        ("sync", (1, [-1], [1, 2, 3]), "-1 is out of its range"),
    ],
)
def test_bad_arguments(prog, entry, args, message):
    with pytest.raises(wyn.ArgumentError, match=message):
        prog[entry](*args)


def test_bad_keywords(prog):
    with pytest.raises(wyn.ArgumentError, match="`ys` is not a parameter"):
        prog.total(ys=[])
    with pytest.raises(wyn.ArgumentError, match="`xs` is given twice"):
        prog.total([], xs=[])


@pytest.mark.parametrize("on", ["wgsl", "interp"])
def test_a_graphics_entry_cannot_be_called(prog):
    with pytest.raises(wyn.ArgumentError, match="wyn render"):
        prog.paint()


def test_resident_arrays_chain(prog):
    xs = prog.to_device(f32(1, 2))
    result = prog.saxpy(2, prog.saxpy(1, xs, xs), f32(10, 20))
    assert isinstance(result, wyn.Array)
    assert (result.shape, result.dtype, len(result)) == ((2,), np.float32, 2)
    same(np.asarray(result), f32(14, 28))
    same(xs.numpy(), f32(1, 2))


def test_a_resident_scalar_can_be_an_argument(prog):
    index = prog.total(prog.to_device([1, 1]))
    assert (index.shape, type(index.numpy())) == ((), np.int32)
    assert int(prog.at([5, 6, 7], index)) == 7


def test_resident_records_and_narrower_dtypes(prog):
    bodies = prog.to_device({"position": f32([1, 2, 3]), "mass": np.float16([2])})
    for _ in range(3):
        bodies = prog.push(bodies, [1, 1, 1])
    same(bodies["position"].numpy(), f32([4, 5, 6]))
    same(prog.saxpy(1, bodies["mass"], bodies["mass"]).numpy(), f32(4))
    assert isinstance(prog.total(prog.to_device(np.int8([1, 2, 3]))), wyn.Array)


def test_a_consumed_array_cannot_be_used_again(prog):
    host = i32(1, 2)
    same(prog.zero(host), i32(0, 2))
    same(host, i32(1, 2))
    array = prog.to_device(host)
    same(prog.zero(array).numpy(), i32(0, 2))
    for use in (array.numpy, lambda: prog.total(array)):
        with pytest.raises(wyn.ArgumentError, match="consumed by `xs` of `zero`"):
            use()


def test_a_call_that_fails_halfway_has_consumed_its_array(prog):
    source = """
    #[compute] entry double(xs: *[]i32, i: i32) []i32 =
      loop ys = map(|x| x + 100, xs) while ys[i] + i32.sum(ys) < 1000 do map(|y| y * 2, ys)
    """
    double, array = wyn.loads(source, on=prog.on).double, prog.to_device([1, 2, 3])
    with pytest.raises(wyn.ArgumentError, match="`i` holds i32"):
        double(array, 0.5)
    same(array.numpy(), i32(1, 2, 3))
    with pytest.raises(wyn.RunError, match="index 7"):
        double(array, 7).numpy()
    with pytest.raises(wyn.ArgumentError, match="consumed by `xs` of `double`"):
        array.numpy()


def test_a_storage_parameter_is_written_only_on_the_device(prog):
    host = i32(2, 0, 2, 9)
    assert prog.mark(host, [1]) == ()
    same(host, i32(2, 0, 2, 9))
    canvas = prog.to_device(host)
    before = prog.same(canvas)
    assert prog.mark(canvas, [1]) == ()
    same(canvas.numpy(), i32(2, 101, 2, 9))
    same(before.numpy(), host)
    with pytest.raises(wyn.ArgumentError, match="needs dtype int32"):
        prog.mark(prog.to_device(np.int16([1])), [0])


def test_a_failed_check_has_a_position(on, tmp_path):
    path = tmp_path / "at.wyn"
    path.write_text("#[compute]\nentry at(xs: []i32, i: i32) i32 =\n  1 + xs[i]\n")
    prog = wyn.load(path, on=on)
    for xs in ([1, 2], prog.to_device([1, 2])):
        with pytest.raises(wyn.RunError, match=r"index 5 .* length 2") as caught:
            int(prog.at(xs, 5))
        assert (Path(caught.value.path).resolve(), caught.value.line) == (path.resolve(), 3)
    assert isinstance(wyn.load(path, on=on, checks=False).at([1, 2], 5), np.int32)


def test_a_profile_holds_calls_to_its_limits(tmp_path):
    path = tmp_path / "tiny.json"
    path.write_text('{"name": "tiny", "target": "wgsl", "max_binding_bytes": 65536}')
    prog = wyn.loads("entry up(xs: []i32) []i32 = map(|x| x + 1, reverse(xs))", profile=path)
    assert (prog.on, prog.profile.name, prog.up([1])[0]) == ("wgsl", "tiny", 2)
    with pytest.raises(wyn.DeviceError, match="`tiny`"):
        prog.up(np.zeros(20_000, np.int32))
    with pytest.raises(wyn.ArgumentError, match="is for wgsl, not wasm"):
        wyn.loads("", on="wasm", profile=path)


def test_compile_errors_carry_their_diagnostics():
    with pytest.raises(wyn.CompileError) as caught:
        wyn.loads("def a: i32 = true\ndef b = nobody\n", on="wasm")
    assert sorted(d.primary.span.position[0] for d in caught.value.diagnostics) == [1, 2]
    with pytest.raises(wyn.CompileError, match=r"absent\.wyn"):
        wyn.load("absent.wyn")
    with pytest.raises(wyn.ArgumentError, match="'metal'"):
        wyn.loads("", on="metal")


def test_a_compiled_descriptor_survives_json(target):
    artifact = loaded(target).artifact
    assert descriptor_from_json(descriptor_to_json(artifact.descriptor)) == artifact.descriptor


def test_importing_and_compiling_stay_light():
    done = python(
        "import sys, wyn\n"
        "assert not {'lark', 'numpy', 'click', 'wyn.stages'} & set(sys.modules)\n"
        "artifact = wyn.compile('#[compute] entry one() i32 = 1', profile='webgpu-baseline')\n"
        "assert '@compute' in artifact.module\n"
        "assert not {'numpy', 'wgpu', 'wasmtime', 'vulkan'} & set(sys.modules)\n"
    )
    assert (done.returncode, done.stderr) == (0, "")


def test_without_a_driver_auto_is_quietly_the_cpu_and_a_choice_is_an_error():
    done = python(
        "import wyn\n"
        "prog = wyn.loads('#[compute] entry one() i32 = 1')\n"
        "print(prog.on, prog.one())\n"
        "for on in 'wgsl', 'spirv':\n"
        "    try: wyn.loads('', on=on)\n"
        "    except wyn.DeviceError: print('no', on)\n",
        VK_DRIVER_FILES=os.devnull,
    )
    assert (done.stdout, done.stderr) == ("native 1\nno wgsl\nno spirv\n", "")


def test_the_manuals_examples(tmp_path, monkeypatch):
    text = (ROOT / "docs" / "python.md").read_text()
    monkeypatch.chdir(tmp_path)
    Path("stats.wyn").write_text(re.findall(r"```wyn\n(.*?)```", text, re.DOTALL)[0])
    examples = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    assert len(examples) >= 3
    exec("\n".join(examples), {})
