"""`wyn build` and `wyn profiles`."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import wyn
from test_schemas import schema
from wyn.artifact.codec import descriptor_to_json, find_profile
from wyn.artifact.profile import BASELINES, PRESETS
from wyn.artifact.target import TARGETS

ROOT = Path(__file__).parent.parent
DOUBLE = 'import "lib/two"\n#[compute] entry double(xs: []i32) []i32 = map(|x| x * two, xs)\n'
PICK = "#[compute] entry pick(xs: []f32, i: i32) f32 = xs[i]\n"
LINKED = '#[linked("f")] extern f(x: u32) u32\n#[compute] entry main(x: u32) u32 = f(x)\n'
BUILD = "build", "src", "-o", "dist", "-j1"


@pytest.fixture
def cli(cli):
    Path("src/lib").mkdir(parents=True)
    Path("src/double.wyn").write_text(DOUBLE)
    Path("src/pick.wyn").write_text(PICK)
    Path("src/lib/two.wyn").write_text("def two: i32 = 2\n")
    return cli


def contents(folder="dist"):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def manifest(folder="dist"):
    return json.loads(Path(folder, "manifest.json").read_text())


def built_for(name, folder="dist"):
    return {each["profile"] for each in manifest(folder)["programs"][name]["artifacts"]}


def test_the_files_and_their_manifest(cli):
    said = cli(*BUILD, *(f"--profile={name}" for name in PRESETS))
    assert vars(said) == {
        "out": f"dist/manifest.json: 2 programs ({3 * len(PRESETS)} compiled, 0 unchanged)\n",
        "err": "",
    }
    files = contents()
    listed = json.loads(files.pop("manifest.json"))
    schema("manifest").validate(listed)
    for name, program in listed["programs"].items():
        assert built_for(name) == set(PRESETS)
        for each in program["artifacts"]:
            stem, suffix = os.path.splitext(each["path"])
            assert re.fullmatch(rf"{each['profile']}/{name}\.[0-9a-f]{{12}}", stem)
            assert (suffix, each["entries"]) == (TARGETS[each["target"]].suffix, {name: "compute"})
            module, descriptor = files.pop(each["path"]), files.pop(f"{stem}.meta.json")
            assert hashlib.sha256(module).hexdigest() == each["sha256"]
            assert hashlib.sha256(descriptor).hexdigest() == each["descriptor_sha256"]
    assert not files


def test_another_place_seed_order_and_number_of_processes_give_the_same_bytes(cli, tmp_path):
    cli(*BUILD, "--checks")
    shutil.copytree("src", "far/away")
    wyn.cache.clear()
    sources = [tmp_path / "far" / "away" / f"{name}.wyn" for name in ("pick", "double")]
    profiles = [f"--profile={target}-baseline" for target in ("wasm", "webgpu", "vulkan")]
    env = os.environ | {"PYTHONHASHSEED": "7", "PYTHONPATH": str(ROOT / "compiler")}
    command = [sys.executable, "-m", "wyn", "build", *sources, *profiles, "--checks", "-j2"]
    subprocess.run([*command, "-o", "out"], cwd="far", env=env, check=True)
    assert contents("far/out") == contents()
    assert not any(os.fsencode(tmp_path.name) in data for data in contents().values())


def test_only_what_changed_is_compiled_and_written(cli):
    cli(*BUILD)
    Path("dist/index.html").write_text("mine")
    before = contents()
    for name in before:
        os.utime(Path("dist", name), (0, 0))

    def written():
        return {name for name in contents() if Path("dist", name).stat().st_mtime}

    assert "(0 compiled, 9 unchanged)" in cli(*BUILD).out
    assert not written()
    Path("src/lib/two.wyn").write_text("def two: i32 = 3\n")
    assert "(6 compiled, 3 unchanged)" in cli(*BUILD).out
    assert {re.sub(r".*/|\..*", "", name) for name in written()} == {"double", "manifest"}
    assert len(contents()) == len(before) and "index.html" in contents()
    assert wyn.open_manifest("dist").load("double", on="wasm").double([5]).tolist() == [15]


def test_a_damaged_build_is_mended(cli):
    cli(*BUILD)
    before = contents()
    next(Path("dist").glob("*/*.spv")).write_bytes(b"")
    next(Path("dist").glob("*/*.wasm")).unlink()
    Path("dist/manifest.json").write_bytes(before["manifest.json"][:200])
    cli(*BUILD)
    assert contents() == before


def test_the_manifest_is_replaced_last(cli, monkeypatch):
    """So a build that stops at any point leaves one whose files are all there."""
    cli(*BUILD)
    Path("src/lib/two.wyn").write_text("def two: i32 = 3\n")
    replace, replaced = os.replace, []

    def checked_replace(draft, target):
        replace(draft, target)
        if "dist" in Path(target).parts:
            wyn.open_manifest("dist").prefetch()
            replaced.append(Path(target).name)

    monkeypatch.setattr(os, "replace", checked_replace)
    cli(*BUILD)
    assert replaced.index("manifest.json") == len(replaced) - 1 == 6


@pytest.mark.parametrize("jobs", ["-j1", "-j2"])
def test_a_file_that_fails_for_one_profile(cli, jobs):
    cli(*BUILD)
    before = contents()
    Path("src/linked.wyn").write_text(LINKED)
    err = cli(*BUILD, jobs, status=1).err
    assert "error[extern-target]" in err and "src/linked.wyn:" in err
    assert "`src/linked.wyn` does not compile for webgpu-baseline, wasm-baseline" in err
    assert contents() == before

    said = cli(*BUILD, "--keep-going")
    assert "warning[extern-target]" in said.err and "error" not in said.err
    assert "2 left out" in said.out
    assert built_for("linked") == {"vulkan-baseline"} and len(built_for("pick")) == 3


def test_a_warning_is_given_once_by_every_build(cli):
    Path("src/pick.wyn").write_text("#[compute] entry pick(x: i32) i32 = let spare = x in x\n")
    assert [cli(*BUILD).err.count("unused-binding") for _ in range(2)] == [1, 1]


def test_progress_on_a_terminal(cli, monkeypatch):
    monkeypatch.setattr(type(sys.stderr), "isatty", lambda _: True)
    assert "[9/9] " in cli(*BUILD).err


def test_a_bundle_holds_the_same_files_and_no_times(cli):
    cli(*BUILD)
    cli("build", "src", "-o", "packed", "--bundle")
    cli("build", "src", "-o", "app.zip")
    assert contents("packed") == {"bundle.zip": Path("app.zip").read_bytes()}
    with zipfile.ZipFile("app.zip") as bundle:
        assert {name: bundle.read(name) for name in bundle.namelist()} == contents()
        assert {member.date_time for member in bundle.infolist()} == {(1980, 1, 1, 0, 0, 0)}


def test_settings_from_pyproject(cli, monkeypatch):
    Path("phone.json").write_text('{"name": "a phone", "target": "wgsl", "max_workgroup_size": 64}')
    Path("pyproject.toml").write_text(
        '[tool.wyn]\nfiles = ["src/p*.wyn"]\noutput = "site"\nchecks = false\n'
        'profiles = ["phone.json", "wasm-baseline"]\n'
    )
    monkeypatch.chdir("src/lib")
    cli("build", "-j1")
    assert built_for("pick", "../../site") == {"a phone", "wasm-baseline"}
    assert not manifest("../../site")["options"]["checks"]
    assert wyn.open_manifest("../../site").load("pick", on="wasm").pick([1.0], 1) == 0
    cli("build", "--checks", "--profile", "vulkan-full", "-o", "here")
    assert built_for("pick", "here") == {"vulkan-full"}
    assert manifest("here")["options"]["checks"]


def test_a_build_has_checks_by_default(cli, target):
    cli(*BUILD, "--profile", BASELINES[target].name)
    with pytest.raises(wyn.RunError, match=r"pick\.wyn:1"):
        wyn.open_manifest("dist").load("pick", on=target).pick([1.0], 1)


@pytest.mark.parametrize(
    ("table", "complaint"),
    [
        ("profile = 'wasm-baseline'", "unknown key `profile`"),
        ("files = 'src'", "should be a list of strings"),
        ("files = ['*.wyn']", "matches nothing"),
        ("files = ['src']\nprofiles = ['metal']", "neither a file nor a profile"),
        ("files = [", "is not TOML"),
    ],
)
def test_wrong_settings(cli, table, complaint):
    Path("pyproject.toml").write_text(f"[tool.wyn]\n{table}\n")
    assert complaint in cli("build", "-o", "dist", status=1).err
    assert not Path("dist").exists()


def test_only_programs_need_different_names(cli):
    Path("src/lib/pick.wyn").write_text("def unused: i32 = 2\n")
    cli(*BUILD)
    assert manifest()["programs"]["pick"]["source"] == "pick.wyn"
    Path("src/lib/pick.wyn").write_text(PICK)
    assert "would both be the program `pick`" in cli(*BUILD, status=2).err


def test_the_manifest_of_a_web_app_is_not_overwritten(cli):
    Path("dist").mkdir()
    Path("dist/manifest.json").write_text('{"name": "My app"}')
    assert "is not Wyn's" in cli(*BUILD, status=2).err
    assert contents() == {"manifest.json": b'{"name": "My app"}'}


def test_the_presets_are_listed_and_printed(cli):
    assert [line.split()[0] for line in cli("profiles").out.splitlines()] == [
        *("webgpu-baseline", "webgpu-f16", "webgpu-full", "webgl2-baseline"),
        *("vulkan-baseline", "vulkan-full", "wasm-baseline", "wasm-threads"),
        *("native-baseline", "native-256", "native-512", "cuda-baseline"),
    ]
    Path("mine.json").write_text(cli("profiles", "vulkan-full").out)
    assert find_profile("mine.json") == PRESETS["vulkan-full"]
    assert json.loads(cli("profiles", "--device").out)["target"] == wyn.loads(PICK).on


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"float_atomics": True}, "`float_atomics` is not a feature of wgsl"),
        ({"max_workgroups": 0}, "`max_workgroups` should be at least 1"),
        ({"f16": True}, "unknown key `f16`"),
        ({"name": ""}, "`name` is empty"),
    ],
)
def test_a_wrong_profile(cli, keys, complaint):
    Path("mine.json").write_text(json.dumps({"name": "mine", "target": "wgsl"} | keys))
    assert complaint in cli(*BUILD, "--profile", "mine.json", status=1).err


def test_a_snapshot_of_a_device_compiles_to_what_the_device_gets(cli, target, monkeypatch):
    monkeypatch.setenv("WYN_CACHE", "0")
    source = ROOT / "testfiles" / "workloads" / "softmax.wyn"
    Path("device.json").write_text(cli("profiles", "--on", target).out)
    cli("build", str(source), "-o", "dist", "--checks", "--profile", "device.json")
    live = wyn.load(source, on=target, piecewise=BASELINES[target].has_small_bindings).artifact
    (listing,) = manifest()["programs"]["softmax"]["artifacts"]
    module = live.module.encode() if isinstance(live.module, str) else live.module
    assert contents()[listing["path"]] == module
    assert contents()[listing["descriptor_path"]] == descriptor_to_json(live.descriptor).encode()
