"""The disk cache: what its keys cover, and that no fault in it changes a result."""

import os
import shutil
import signal
import subprocess
import sys
from dataclasses import fields, replace
from pathlib import Path

import pytest

import wyn
from wyn.artifact.profile import PRESETS, Profile

ROOT = Path(__file__).parent.parent
MAIN = 'import "lib/scale"\n#[compute] entry main(xs: []i32, i: i32) i32 = scale(xs[i])\n'
SCALE = 'import "factor"\ndef scale(x: i32) i32 = let spare = x in x * factor\n'


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("lib").mkdir()
    Path("main.wyn").write_text(MAIN)
    Path("lib/scale.wyn").write_text(SCALE)
    Path("lib/factor.wyn").write_text("def factor: i32 = 2\n")


@pytest.fixture
def entries(cache_folder):
    return lambda: sorted((cache_folder / "programs").glob("*"))


def counted(action, *arguments, **options):
    """Whether the one look-up that an action makes is a hit, and the action's result."""
    hits, misses = wyn.cache.hits, wyn.cache.misses
    result = action(*arguments, **options)
    assert wyn.cache.hits + wyn.cache.misses == hits + misses + 1
    return "hit" if wyn.cache.hits > hits else "miss", result


def compiling(path="main.wyn", profile="wasm-baseline", **options):
    return counted(wyn.compile, Path(path), profile, **options)


def running(path="main.wyn"):
    outcome, program = counted(wyn.load, path, on="wasm")
    return outcome, program.main([5], 0)


def python(code, package=ROOT / "compiler"):
    prologue = "import os, sys, wyn\nfrom pathlib import Path\n"
    env = os.environ | {"PYTHONPATH": str(package)}
    command = [sys.executable, "-c", prologue + code]
    return subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True)


def printed(process):
    out, _ = process.communicate()
    assert process.returncode == 0
    return out.split()


COMPILE = "wyn.compile(Path('main.wyn'), 'wasm-baseline')\n"


def test_a_hit_gives_the_same_artifact_and_warnings():
    (first, fresh), (second, kept) = compiling(), compiling()
    assert (first, second) == ("miss", "hit")
    assert (kept.module, kept.descriptor) == (fresh.module, fresh.descriptor)
    assert [each.code for each in kept.diagnostics] == ["unused-binding"]


def test_load_run_and_compile_share_it(cli):
    run = "run", "main.wyn", "--on", "wasm", "xs=[5]", "i=0"
    (first, fresh), (second, kept) = counted(cli, *run), counted(cli, *run)
    assert (first, second) == ("miss", "hit")
    assert kept == fresh and kept.out == "10\n" and "lib/scale.wyn:2:" in kept.err
    assert running() == ("hit", 10)
    Path("device.json").write_text(cli("profiles", "--on", "wasm").out)
    assert compiling(profile="device.json")[0] == "hit"
    outcome, said = counted(cli, "compile", "main.wyn", "--checks", "--profile", "device.json")
    assert (outcome, said.err) == ("hit", fresh.err)


def test_an_import_is_keyed_by_its_contents_and_not_its_time():
    assert running() == ("miss", 10)
    factor = Path("lib/factor.wyn")
    before = factor.stat()
    factor.write_text("def factor: i32 = 3\n")
    os.utime(factor, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert running() == ("miss", 15)
    factor.write_text("def factor: i32 = 2\n")
    assert running() == ("hit", 10)


def test_imports_that_come_and_go():
    assert running() == ("miss", 10)
    Path("lib/factor.wyn").write_text('import "more"\n')
    Path("lib/more.wyn").write_text("def factor: i32 = 4\n")
    assert running() == ("miss", 20)
    Path("lib/more.wyn").write_text("def factor: i32 = 5\n")
    assert running() == ("miss", 25)
    Path("lib/more.wyn").unlink()
    with pytest.raises(wyn.CompileError, match="more"):
        running()


def test_a_copied_project_hits_and_its_messages_name_the_copy(tmp_path):
    running()
    shutil.copytree(tmp_path, copy := tmp_path.with_name(f"{tmp_path.name}-copy"))
    outcome, program = counted(wyn.load, copy / "main.wyn", on="wasm")
    assert outcome == "hit"
    assert program.diagnostics[0].primary.span.source.path == str(copy / "lib" / "scale.wyn")
    with pytest.raises(wyn.RunError, match=r"-copy/main\.wyn:2"):
        program.main([5], 1)
    (copy / "lib" / "factor.wyn").write_text("def factor: i32 = 7\n")
    assert (running(copy / "main.wyn"), running()) == (("miss", 35), ("hit", 10))


def test_every_option_and_every_field_of_the_profile_is_in_the_key():
    gpu, cpu = PRESETS["vulkan-baseline"], PRESETS["wasm-baseline"]
    compiling(profile=gpu)
    compiling(profile=cpu)
    compiling(profile=(full := PRESETS["vulkan-full"]))
    others = {"name": "other", "target": "wgsl", "float64_mode": "fast", "matrix_side": 16}
    for field in fields(Profile):
        base = cpu if field.name in ("simd", "relaxed_simd", "threads") else gpu
        base = PRESETS["webgpu-baseline"] if field.name == "nan_min_max" else base
        base = full if field.name == "matrix_side" else base
        value = getattr(base, field.name)
        other = others.get(field.name) or (not value if type(value) is bool else 2 * value or 128)
        assert compiling(profile=replace(base, **{field.name: other}))[0] == "miss", field.name
    flags = {"checks": False, "optimize": False, "single_stage": True, "fill_holes": True}
    for name, value in (flags | {"f64": "fast"}).items():
        assert compiling(profile=gpu, **{name: value})[0] == "miss", name
    assert compiling(profile=gpu)[0] == "hit"


def test_the_compiler_and_the_prelude_are_in_the_key(tmp_path):
    shutil.copytree(ROOT / "compiler", tmp_path / "wyn" / "compiler")
    shutil.copytree(ROOT / "prelude", tmp_path / "wyn" / "prelude")

    def hits_in_the_copy():
        code = COMPILE + "print(wyn.cache.hits, 'wyn.stages' in sys.modules)"
        return printed(python(code, tmp_path / "wyn" / "compiler"))

    compiling()
    assert hits_in_the_copy() == ["1", "False"]
    for changed in ("prelude/global/arrays.wyn", "compiler/wyn/egraph/rules.py"):
        with (tmp_path / "wyn" / changed).open("a") as file:
            file.write("\n")
        assert hits_in_the_copy() == ["0", "True"]


def test_the_off_switch(monkeypatch, entries):
    compiling()
    before = entries()
    monkeypatch.setenv("WYN_CACHE", "0")
    assert compiling()[0] == compiling(checks=False)[0] == "miss"
    assert entries() == before


def test_the_least_recently_used_go_to_keep_the_bound(monkeypatch, entries):
    def compile_number(n):
        for path in entries():  # File times may be too coarse to tell one call from the next.
            os.utime(path, (0, path.stat().st_mtime - 10))
        return counted(wyn.compile, f"#[compute] entry main(x: i32) i32 = x + {n}")[0]

    compile_number(100)
    bound = int(3.5 * max(path.stat().st_size for path in entries()))
    monkeypatch.setenv("WYN_CACHE_SIZE", str(bound))
    for n in range(101, 107):
        assert (compile_number(n), compile_number(100)) == ("miss", "hit")
        assert sum(path.stat().st_size for path in entries()) <= bound
    assert (compile_number(106), compile_number(101)) == ("hit", "miss")
    monkeypatch.setenv("WYN_CACHE_SIZE", "plenty")
    with pytest.raises(wyn.ArgumentError, match="WYN_CACHE_SIZE"):
        compile_number(100)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:-1],
        lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:],
    ],
    ids=["empty", "half", "one byte short", "one bit wrong"],
)
def test_a_damaged_entry_is_replaced(damage, entries):
    running()
    for path in entries():
        path.write_bytes(damage(path.read_bytes()))
    assert (running(), running()) == (("miss", 10), ("hit", 10))


def test_an_entry_under_the_key_of_another(entries):
    def load(n):
        return counted(wyn.loads, f"#[compute] entry main() i32 = {n}", on="wasm")

    load(1)
    first = max(entries(), key=lambda path: path.stat().st_size).read_bytes()
    load(2)
    for path in entries():
        path.write_bytes(first)
    outcome, program = load(2)
    assert (outcome, program.main()) == ("miss", 2)


def test_a_writer_that_is_killed(entries):
    code = """
def die(event, arguments):
    if event == "os.rename" and "programs" in arguments[0] and os.path.getsize(arguments[0]) > 500:
        os.truncate(arguments[0], 500)
        os.kill(os.getpid(), 9)
sys.addaudithook(die)
"""
    with python(code + COMPILE) as writer:
        assert writer.wait() == -signal.SIGKILL
    (draft,) = (path for path in entries() if path.suffix == ".tmp")
    os.utime(draft, (0, 0))
    assert (compiling()[0], compiling()[0]) == ("miss", "hit")
    assert not draft.exists()


def test_writers_that_race_and_evict_each_other(monkeypatch):
    monkeypatch.setenv("WYN_CACHE_SIZE", "6K")
    sources = [f"#[compute] entry main(x: i32) i32 = x + {n % 5}" for n in range(40)]
    code = f"for text in {sources}: print(wyn.compile(text).module.hex())"
    writers = [python(code) for _ in range(3)]
    monkeypatch.setenv("WYN_CACHE", "0")
    wanted = [wyn.compile(text).module.hex() for text in sources[:5]] * 8
    assert [printed(writer) for writer in writers] == [wanted] * 3


def test_a_read_only_folder(entries):
    """Permissions do not bind root, so the process is refused each write instead."""
    code = """
def refuse(event, arguments):
    writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    if writes or event in ("os.mkdir", "os.remove", "os.rename", "os.utime"):
        raise PermissionError(13, "Permission denied")
sys.addaudithook(refuse)
for _ in range(2):
    wyn.compile(Path("main.wyn"), "wasm-baseline")
    wyn.compile(Path("main.wyn"), "webgpu-baseline")
print(wyn.cache.hits, wyn.cache.misses)
"""
    compiling()
    before = entries()
    assert printed(python(code)) == ["2", "2"]
    assert entries() == before


def test_it_spares_files_that_are_not_its_own(cache_folder, monkeypatch, entries):
    compiling()
    (notes := cache_folder / "programs" / "notes.txt").write_text("mine")
    monkeypatch.setenv("WYN_CACHE_SIZE", "1")
    compiling(checks=False)
    wyn.cache.clear()
    assert entries() == [notes]


def test_it_unpickles_nothing():
    code = "print(wyn.cache.hits, 'pickle' in sys.modules, '_pickle' in sys.modules)"
    compiling()
    assert printed(python(COMPILE + code)) == ["1", "False", "False"]
