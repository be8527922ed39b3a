"""The `wyn` command."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import wyn
from wyn import stages
from wyn.artifact.codec import descriptor_from_json

ROOT = Path(__file__).parent.parent
SQUARES = "#[compute]\nentry main(xs: []i32) i32 = reduce((+), 0, map(|x| x * x, xs))\n"
WRONG = "def f(x: i32) i32 =\n  x + nobody\n"


@pytest.fixture
def cli(cli):
    Path("squares.wyn").write_text(SQUARES)
    Path("wrong.wyn").write_text(WRONG)
    return cli


def process(*arguments, **options):
    env = os.environ | {"PYTHONPATH": str(ROOT / "compiler")}
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=env, stderr=subprocess.PIPE, text=True, **options)


def identity(type):
    Path("same.wyn").write_text(f"#[compute]\nentry same(x: {type}) {type} = x\n")
    return "run", "same.wyn", "--on", "interp"


def test_version_help_and_usage(cli):
    assert cli("--version").out == f"wyn {wyn.__version__}\n"
    assert "validate" in cli("--help").out
    assert "No such command" in cli("compiel", status=2).err
    cli("compile", status=2)


def test_check(cli):
    assert vars(cli("check", "squares.wyn")) == {"out": "", "err": ""}
    err = cli("check", "wrong.wyn", "absent.wyn", "squares.wyn", status=1).err
    assert err.startswith("error[") and "wrong.wyn:2:7" in err and "^^^^^^" in err
    assert "absent.wyn" in err and "\x1b" not in err
    (found,) = json.loads(cli("check", "wrong.wyn", "--format", "json", status=1).out)
    assert (found["primary"]["line"], found["primary"]["column"]) == (2, 7)
    assert sorted(os.listdir()) == ["squares.wyn", "wrong.wyn"]


def test_holes(cli):
    Path("hole.wyn").write_text("#[compute]\nentry main() i32 = 1 + ???\n")
    assert "error[hole]" in cli("check", "hole.wyn", status=2).err
    cli("check", "hole.wyn", "wrong.wyn", status=1)
    cli("compile", "hole.wyn", status=2)
    cli("compile", "hole.wyn", "--fill-holes")
    assert cli("run", "hole.wyn", "--fill-holes", "--on", "wasm").out == "1\n"


@pytest.mark.parametrize(
    ("options", "module", "start"),
    [
        ([], "squares.spv", b"\x03\x02\x23\x07"),
        (["-t", "wasm", "-o", "deep/down/"], "deep/down/squares.wasm", b"\0asm"),
        (["-o", "other.wasm"], "other.wasm", b"\0asm"),
        (["--profile", "wasm-baseline"], "squares.wasm", b"\0asm"),
    ],
)
def test_compile_writes_a_module_and_its_descriptor(cli, options, module, start):
    cli("compile", "squares.wyn", *options)
    assert Path(module).read_bytes().startswith(start)
    descriptor = descriptor_from_json(Path(module).with_suffix(".json").read_text())
    assert [entry.name for entry in descriptor.entries] == ["main"]


def test_compile_to_standard_output(cli):
    assert "@compute" in cli("compile", "squares.wyn", "-t", "wgsl", "-o", "-").out
    assert sorted(os.listdir()) == ["squares.wyn", "wrong.wyn"]


def test_a_redirected_stream_is_written_to_and_not_replaced(cli):
    with open("log", "w+") as log:
        cli("compile", "squares.wyn", "-t", "wgsl", "-o", f"/dev/fd/{log.fileno()}")
        assert "@compute" in log.read()
    assert sorted(os.listdir()) == ["log", "squares.wyn", "wrong.wyn"]


def test_one_bad_file_stops_neither_the_others_nor_replaces_its_outputs(cli):
    cli("compile", "squares.wyn", "-o", "out/wrong.spv")
    old = Path("out/wrong.spv").read_bytes()
    Path("out/wrong.json").unlink()
    cli("compile", "wrong.wyn", "squares.wyn", "-o", "out", status=1)
    assert sorted(os.listdir("out")) == ["squares.json", "squares.spv", "wrong.spv"]
    assert Path("out/wrong.spv").read_bytes() == old


def test_an_output_that_cannot_be_written_leaves_the_others(cli):
    Path("squares.spv").write_text("old")
    Path("squares.json").mkdir()
    assert "squares.json" in cli("compile", "squares.wyn", "-o", "squares.spv", status=1).err
    assert Path("squares.spv").read_text() == "old"
    assert len(os.listdir()) == 4


@pytest.mark.parametrize(
    "arguments",
    [
        ["squares.wyn", "-o", "./squares.wyn"],
        ["squares.wyn", "-o", "link.spv"],
        ["squares.wyn", "--output-annotated", "squares.wyn"],
        ["importer.wyn", "--output-tlc", "squares.wyn"],
        ["squares.wyn", "--profile", "squares.json"],
        ["squares.wyn", "-o", "both.json"],
        ["squares.wyn", "sub/squares.wyn", "-o", "out"],
        ["squares.wyn", "-t", "wasm", "--profile", "vulkan-full"],
    ],
)
def test_compile_refuses_to_destroy_anything(cli, arguments):
    profile = cli("profiles", "vulkan-full").out
    Path("squares.json").write_text(profile)
    Path("importer.wyn").write_text('import "squares"\n')
    Path("link.spv").symlink_to("squares.wyn")
    before = sorted(os.listdir())
    cli("compile", *arguments, status=2)
    assert (Path("squares.wyn").read_text(), Path("squares.json").read_text()) == (SQUARES, profile)
    assert sorted(os.listdir()) == before


def test_dumps_and_times(cli):
    names = ["ast", "core", "graph", "fused", "plan", "ssa"]
    dumps = {stage: cli("compile", "squares.wyn", "--dump", stage).out for stage in names}
    assert len(set(dumps.values())) == len(names) and all("main" in d for d in dumps.values())
    files = ["--output-init-ssa=a", "--output-mir=b", "--output-tlc=c", "--output-annotated=d"]
    assert "fused" in cli("compile", "squares.wyn", "-v", *files).err
    written = [Path(name).read_text().rstrip() for name in "abc"]
    assert written == [dumps[stage].rstrip() for stage in ("ssa", "ssa", "core")]
    assert "entry main" in Path("d").read_text()


def test_options_reach_the_compiler(cli):
    Path("at.wyn").write_text("#[compute]\nentry main(xs: []i32, i: i32) i32 = xs[i]\n")

    def descriptor(name, *options):
        cli("compile", f"{name}.wyn", *options)
        return descriptor_from_json(Path(f"{name}.json").read_text())

    def kernels(*options):
        return len(descriptor("squares", *options).entries[0].kernels)

    assert descriptor("at").sites == descriptor("at", "--checks").sites != ()
    assert not descriptor("at", "--no-checks").sites
    assert kernels("--single-stage") < kernels() < kernels("-O0")


def test_the_values_given_choose_among_entries(cli):
    entries = {"a": "x", "b": "y", "c": "y"}
    Path("several.wyn").write_text(
        "".join(f"#[compute] entry {name}({x}: i32) i32 = -{x}\n" for name, x in entries.items())
    )
    assert cli("run", "several.wyn", "--on=interp", "x=1").out == "-1\n"
    assert "with -e: a, b, c" in cli("run", "several.wyn", "--on=interp", "y=1", status=2).err


def test_explain(cli):
    out = cli("explain", "squares.wyn", "--details").out
    assert "main" in out and "reduce" in out


def test_profiles(cli):
    assert "webgpu-baseline" in cli("profiles").out
    assert json.loads(cli("profiles", "--on", "spirv").out)["push_constant_bytes"] >= 128
    Path("mine.json").write_text(cli("profiles", "--device").out)
    assert cli("run", "squares.wyn", "--profile", "mine.json", "xs=[3]").out == "9\n"
    assert "neither a file nor a profile" in cli("profiles", "nothing", status=1).err


def test_run(cli, on):
    assert cli("run", "squares.wyn", "--on", on, "xs=[1, 2, -3]").out == "14\n"


@pytest.mark.parametrize(
    ("type", "literal"),
    [
        ("[]f32", "[0.1, -0.0, 1e-07, 3.4028235e+38, f32.inf, -f32.inf, f32.nan]"),
        ("(i32, u64, bool)", "(-2147483648, 18446744073709551615, true)"),
        ("[](i32, i32)", "[(1, 2), (3, 4)]"),
        ("([]i32, []i32)", "([1, 2], [3, 4])"),
        ("[]{b: vec2f32, a: [2](u8, bool)}", "[{b = @[1.0, 2.0], a = [(1, true), (2, false)]}]"),
        ("[][](i32, f32)", "[[], []]"),
        ("mat2f32", "@[[1.0, 2.0], [3.0, 4.0]]"),
        ("[]vec3f32", "[]"),
    ],
)
def test_results_read_back_from_text_and_from_files(cli, type, literal):
    run = identity(type)
    assert cli(*run, f"x={literal}").out == literal + "\n"
    for file in ("x.json", "x.npz"):
        assert cli(*run, f"x={literal}", "-o", file).out == ""
        assert cli(*run, f"x=@{file}").out == literal + "\n"


def test_literals_take_the_parameters_type(cli):
    assert cli(*identity("[]f32"), "x=[1, 0x10, 2.5f32]").out == "[1.0, 16.0, 2.5]\n"
    assert cli(*identity("[]u8"), "x=1..4...10").out == "[1, 4, 7, 10]\n"


def test_npy_files(cli):
    np.save("in.npy", np.asfortranarray(np.arange(6, dtype=np.int16).reshape(2, 3)))
    cli(*identity("[][]i32"), "x=@in.npy", "-o", "out.npy")
    expected = np.int32([[0, 1, 2], [3, 4, 5]])
    np.testing.assert_array_equal(np.load("out.npy"), expected, strict=True)
    cli(*identity("[][]i32"), "x=@in.npy", "-o", "in.npy", status=2)


def test_images(cli):
    pixels = np.uint8([[[255, 0, 51], [0, 102, 0]]])
    Image.fromarray(pixels).save("in.png")
    floats = "[[@[1.0, 0.0, 0.2, 1.0], @[0.0, 0.4, 0.0, 1.0]]]\n"
    assert cli(*identity("[][]vec4f32"), "x=@in.png").out == floats
    assert cli(*identity("[][]i32"), "x=@in.png").out == "[[82, 60]]\n"
    for type in ("[][]vec3f32", "[][][]u8"):
        cli(*identity(type), "x=@in.png", "-o", "out.png")
        assert np.array_equal(Image.open("out.png"), pixels)
    Image.fromarray(np.uint16([[0, 13107]])).save("deep.png")
    assert cli(*identity("[][]f32"), "x=@deep.png").out == "[[0.0, 0.2]]\n"


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 1, "no value for `xs`"),
        (["xs=[1]", "ys=2"], 1, "`ys` is not a parameter"),
        (["xs=[1,", "2]"], 2, "quote a value"),
        (["xs=[1]", "xs=[2]"], 2, "given twice"),
        (["xs=[1"], 1, "cannot read `[1`"),
        (["xs="], 1, "cannot read"),
        (["xs=[1 + 1]"], 1, "not a literal"),
        (["xs=[1u32]"], 1, "is u32"),
        (["xs=[1.5]"], 1, "1.5 is not one"),
        (["xs=@absent.npy"], 1, "absent.npy"),
        (["xs=@wrong.wyn"], 1, "not .npy, .npz, .json or an image"),
        (["xs=@junk.npy"], 1, "not a NumPy file"),
        (["xs=@junk.json"], 1, "line 1 column 4"),
        (["xs=[1]", "-e", "other"], 1, "no entry `other`"),
        (["xs=[1]", "-o", "out.txt"], 2, ".npy"),
        (["xs=[1]", "-o", "out.png"], 1, "rows of pixels"),
    ],
)
def test_run_refuses_bad_input(cli, arguments, status, message):
    for name in ("junk.npy", "junk.json"):
        Path(name).write_text("[1 2]")
    assert message in cli("run", "squares.wyn", "--on", "interp", *arguments, status=status).err


def test_run_reports_a_failed_check(cli):
    Path("at.wyn").write_text("#[compute]\nentry at(xs: []i32, i: i32) i32 = xs[i]\n")
    err = cli("run", "at.wyn", "--on", "wasm", "xs=[1]", "i=3", status=1).err
    assert err.startswith("error[run]: index 3") and "at.wyn:2:" in err and "^" in err


def test_run_shows_written_buffers_in_place_of_unit(cli, on):
    Path("mark.wyn").write_text(
        "#[compute]\nentry mark(#[storage(binding=0)] canvas: []i32, at: []i32) () =\n"
        "  let _ = scatter(canvas, at, at) in ()\n"
    )
    assert cli("run", "mark.wyn", "--on", on, "canvas=[9, 9, 9]", "at=[1]").out == "[9, 1, 9]\n"


def test_a_fault_in_the_compiler(cli, monkeypatch):
    monkeypatch.setattr(stages, "compile", lambda *args: {}["missing"])
    monkeypatch.delenv("WYN_TRACEBACK", raising=False)
    err = cli("compile", "squares.wyn", status=70).err
    assert "Please report it" in err and "Traceback" not in err
    monkeypatch.setenv("WYN_TRACEBACK", "1")
    assert "Traceback" in cli("compile", "squares.wyn", status=70).err


def test_a_closed_pipe_is_quiet(cli):
    reader, writer = os.pipe()
    os.close(reader)
    for arguments in (["profiles"], ["run", "squares.wyn", "--on", "interp", "xs=[1]"]):
        done = process("-m", "wyn", *arguments, stdout=writer)
        assert (done.returncode, done.stderr) == (1, "")
    os.close(writer)


def test_compiling_imports_no_numpy_and_no_driver(cli):
    done = process("-X", "importtime", "-m", "wyn", "compile", "squares.wyn")
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "click" in imported
    assert not imported & {"numpy", "wgpu", "wasmtime", "vulkan", "PIL"}


def test_bench_maps_kernels_to_lines(cli, target):
    command = "bench", "squares.wyn", "--on", target, "--seconds", "0", "xs=[100_000]i32"
    figures = json.loads(cli(*command, "--format", "json").out)
    assert figures["wall_seconds"] > 0 and figures["device_seconds"] > 0
    first = figures["kernels"][0]
    assert (first["lines"], first["dispatches"]) == ([2], 1) and first["seconds"] > 0
    assert "squares.wyn:2  entry main(xs" in cli(*command).out


def test_bench_leaves_results_on_the_device_though_no_argument_is_an_array(cli, monkeypatch):
    Path("ramp.wyn").write_text("#[compute] entry main(n: i32) []i32 = iota(n)")
    monkeypatch.setattr("wyn.runtime.runner.download", lambda *_: pytest.fail("read back"))
    assert "wall clock" in cli("bench", "ramp.wyn", "--on", "wasm", "--seconds", "0", "n=9").out


def test_bench_makes_values_from_types(cli):
    Path("many.wyn").write_text(
        "#[compute]\nentry main(xs: *[n]i32, ps: [n](vec3f32, bool), m: [][2]u8, k: f32) []i32 =\n"
        "  xs with [xs[0]] = 1\n"
    )
    command = "bench", "many.wyn", "--on", "wasm", "--seconds", "0.01"
    others = "ps=[9](vec3f32, bool)", "m=[3][2]u8", "k=f32"
    assert "wall clock" in cli(*command, "xs=[9]i32", *others).out
    for text, message in [
        ("[n]i32", "a number for each size"),
        ("[9]f32", "holds i32, not f32"),
        ("[9][9]i32", "has 1 sizes, not 2"),
        ("[8]i32", "should equal"),
    ]:
        assert message in cli(*command, f"xs={text}", *others, status=1).err
