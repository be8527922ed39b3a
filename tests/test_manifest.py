"""`wyn.open_manifest`: fetching, choosing, and each kind of miss."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import wyn
from wyn.artifact.codec import profile_to_json
from wyn.artifact.profile import PRESETS
from wyn.cli.main import execute

SOURCES = {
    "double": "#[compute] entry main(xs: []i32) []i32 = map(|x| x * 2, xs)\n",
    "negate": "#[compute] entry main(xs: []i32) []i32 = map(|x| -x, xs)\n",
}
HUGE = replace(PRESETS["webgpu-f16"], name="huge", max_workgroup_size=1 << 20)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "src").mkdir()
    for name, text in SOURCES.items():
        (folder / "src" / f"{name}.wyn").write_text(text)
    (folder / "huge.json").write_text(profile_to_json(HUGE))
    profiles = "webgpu-baseline", "webgpu-f16", folder / "huge.json", "wasm-baseline"
    for output in ("dist", "dist.zip"):
        build = "build", str(folder / "src"), "-j1", "-o", str(folder / output)
        assert execute([*build, *(f"--profile={each}" for each in profiles)]) == 0
    return folder


@pytest.fixture(autouse=True)
def in_a_copy(project, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(project, tmp_path / "project"))


def file_of(suffix):
    (path,) = Path("dist/wasm-baseline").glob(f"double.*{suffix}")
    return path


def edit_manifest(change):
    manifest = json.loads(Path("dist/manifest.json").read_text())
    change(manifest)
    Path("dist/manifest.json").write_text(json.dumps(manifest))


def edit_listings(profile=None, **changes):
    def change(manifest):
        for each in manifest["programs"]["double"]["artifacts"]:
            if profile in (None, each["profile"]):
                each.update(changes)

    edit_manifest(change)


def keep_only(profile):
    def change(manifest):
        listings = manifest["programs"]["double"]["artifacts"]
        listings[:] = [each for each in listings if each["profile"] == profile]

    edit_manifest(change)


def doubled(built, on="wasm"):
    return built.load("double", on=on).main([1, 2]).tolist()


@pytest.mark.parametrize("location", ["dist", "dist/manifest.json", Path("dist.zip"), "zipped.zip"])
def test_folders_and_zips(location, monkeypatch):
    shutil.make_archive("zipped", "zip", base_dir="dist")
    built = wyn.open_manifest(location)
    monkeypatch.chdir("src")
    assert built.programs == ["double", "negate"] and "negate" in built
    assert doubled(built) == doubled(built, "auto") == [2, 4]


def test_each_file_is_fetched_once_and_only_when_needed():
    asked = []
    built = wyn.open_manifest(fetch=lambda p: asked.append(p) or Path("dist", p).read_bytes())
    assert asked == ["manifest.json"]
    assert doubled(built) == doubled(built) == [2, 4]
    assert [Path("dist", path) for path in asked[1:]] == [file_of(".wasm"), file_of(".json")]
    built.prefetch(on="wasm")
    assert len(asked) == 5
    built.prefetch()
    assert sorted(Path("dist", path) for path in asked) == sorted(Path("dist").rglob("*.*"))


def test_after_a_prefetch_the_files_may_go():
    built = wyn.open_manifest("dist/manifest.json", fetch=lambda path: Path(path).read_bytes())
    built.prefetch()
    shutil.rmtree("dist")
    assert doubled(built) == [2, 4]


def test_a_fetch_that_failed_is_tried_again():
    def fetch(path):
        if failures and path.endswith(".wasm"):
            raise failures.pop()
        return Path("dist", path).read_bytes()

    failures = [TimeoutError("too slow")]
    built = wyn.open_manifest(fetch=fetch)
    with pytest.raises(wyn.FormatError, match=r"double\..*TimeoutError: too slow"):
        doubled(built)
    assert doubled(built) == [2, 4]


def test_the_best_profile_that_the_device_satisfies():
    built = wyn.open_manifest("dist")
    listed = [a.profile for a in built.manifest.programs["double"].artifacts if a.target == "wgsl"]
    assert listed == ["huge", "webgpu-f16", "webgpu-baseline"]
    assert built.load("double", on="wgsl").profile.name == "webgpu-f16"
    assert built.load("double", profile="webgpu-baseline").profile.name == "webgpu-baseline"
    with pytest.raises(wyn.DeviceError, match="lacks max_workgroup_size of 1,048,576"):
        built.load("double", profile="huge")


def test_an_artifact_of_an_unknown_version_gives_way_to_the_next():
    edit_listings("webgpu-f16", codegen=99)
    assert wyn.open_manifest("dist").load("double", on="wgsl").profile.name == "webgpu-baseline"


def test_auto_takes_a_gpu_if_nothing_else_was_built():
    keep_only("webgpu-baseline")
    assert wyn.open_manifest("dist").load("double").on == "wgsl"


def rewrite(path, change):
    path.write_bytes(change(path.read_bytes()))


MISSES = {
    "no artifact for the target": (lambda: keep_only("huge"), "nothing that runs on wasm"),
    "no such program": (lambda: edit_manifest(lambda m: m["programs"].pop("double")), "`negate`"),
    "newer manifest": (lambda: edit_manifest(lambda m: m.update(format=99)), "99.*upgrade Wyn"),
    "newer descriptor": (lambda: edit_listings(format=99), "format 99.*upgrade Wyn"),
    "older code": (lambda: edit_listings(codegen=0), "codegen version 0.*build it again"),
    "changed module": (lambda: rewrite(file_of(".wasm"), lambda b: b + b"\0"), "SHA-256"),
    "cut descriptor": (lambda: rewrite(file_of(".json"), lambda b: b[:-9]), "SHA-256"),
    "converted line ends": (
        lambda: rewrite(file_of(".json"), lambda b: b.replace(b"\n", b"\r\n")),
        "line ends",
    ),
    "missing module": (lambda: file_of(".wasm").unlink(), r"double\..*no such file"),
    "cut manifest": (lambda: rewrite(Path("dist/manifest.json"), lambda b: b[:99]), "not JSON"),
    "wrong key": (lambda: edit_listings(sha256=None), "sha256` should be a string"),
    "no manifest": (lambda: Path("dist/manifest.json").unlink(), "no such file"),
}


@pytest.mark.parametrize("miss", MISSES)
def test_a_miss_compiles_the_source_or_says_why(miss):
    cause, why = MISSES[miss]
    cause()
    with pytest.raises(wyn.Error, match=why):
        doubled(wyn.open_manifest("dist"))
    with pytest.warns(RuntimeWarning, match=f"double.wyn`, because .*{why}"):
        assert doubled(wyn.open_manifest("dist", sources="src")) == [2, 4]


def test_a_source_beside_the_manifest_is_found_and_used_only_after_a_miss():
    Path("dist/double.wyn").write_text(SOURCES["negate"])
    assert doubled(wyn.open_manifest("dist")) == [2, 4]
    with pytest.warns(RuntimeWarning, match="nothing that runs on spirv"):
        assert doubled(wyn.open_manifest("dist"), "spirv") == [-1, -2]


def test_damage_spares_the_other_programs_and_fails_a_prefetch():
    file_of(".wasm").write_bytes(b"")
    built = wyn.open_manifest("dist")
    assert built.load("negate", on="wasm").main([1]).tolist() == [-1]
    with pytest.raises(wyn.FormatError, match="is damaged"):
        built.prefetch()


def test_no_damage_to_a_zip_goes_unexplained():
    whole, refused = Path("dist.zip").read_bytes(), 0
    for at in range(0, len(whole), 97):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :]):
            Path("damaged.zip").write_bytes(damaged)
            try:
                built = wyn.open_manifest("damaged.zip")
                found = built.artifact("double", "wasm-baseline").module
            except wyn.FormatError:
                refused += 1
            else:
                assert found == file_of(".wasm").read_bytes()
    assert refused > len(whole) // 97


@pytest.mark.parametrize(
    "path",
    ["../x.wasm", "a/../../x.wasm", "{}/x.wasm", "..\\x.wasm", "C:x.wasm", "%2e%2e/x.wasm", ""],
)
def test_a_path_that_leaves_the_folder_is_refused(path):
    shutil.copy(file_of(".wasm"), "x.wasm")
    edit_listings(path=path.format(Path.cwd()))
    asked = []
    with pytest.raises(wyn.FormatError, match="may leave the manifest's folder"):
        wyn.open_manifest(fetch=lambda p: asked.append(p) or Path("dist", p).read_bytes())
    assert asked == ["manifest.json"]


def test_so_is_a_link_and_a_source():
    module = file_of(".wasm")
    module.symlink_to(module.rename("x.wasm").absolute())
    edit_manifest(lambda m: m["programs"]["double"].update(source="../src/double.wyn"))
    with pytest.raises(wyn.FormatError, match="a link that leaves"):
        doubled(wyn.open_manifest("dist"))


def test_wrong_requests():
    built = wyn.open_manifest("dist")
    for request, complaint in [
        (lambda: built.load("double", on="gpu"), "should be one of"),
        (lambda: built.load("double", profile="phone"), "no profile `phone`"),
        (lambda: built.load("double", on="wasm", profile="huge"), "is for wgsl"),
        (lambda: built.artifact("double", "vulkan-full"), "not for `vulkan-full`"),
        (lambda: wyn.open_manifest(), "needs a path"),
        (lambda: wyn.open_manifest(fetch=lambda path: 3), "should return bytes"),
    ]:
        with pytest.raises(wyn.ArgumentError, match=complaint):
            request()
