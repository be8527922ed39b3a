"""Compute entries through wyn.js: on WebGPU and on Wasm in Chromium, and on Wasm in Node."""

import functools
import itertools
import json
import re
import runpy
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

import wyn
from test_debugging import TRACES
from test_precompiled import FROZEN
from test_workloads import WORKLOADS, assert_matches
from web.browsing import WITHOUT_GPUS, WITHOUT_WEBGPU, from_javascript, to_javascript
from wyn.runtime.devices.webgpu import WebGpuDevice

API_TESTS = re.findall(r"^  async (\w+)\(", (Path(__file__).parent / "api.js").read_text(), re.M)
NAMES = [path.stem for path in WORKLOADS]

RUN_CASES = """async ([build, name, options]) => {
  const { openManifest } = await import("/programs/wyn.js");
  const { runCases } = await import("/cases.js");
  const cases = await (await fetch(`/cases/${name}.json`)).json();
  return runCases(await openManifest(build), name, options, cases);
}"""
LOAD = """async ([build, options]) => {
  const { openManifest } = await import("/programs/wyn.js");
  try {
    const program = await (await openManifest(build)).load("calls", options);
    const { data } = await program.run("scale", { xs: [1, 2], by: 3 });
    return [program.profile, program.fallbackReason, [...data]];
  } catch (error) {
    return String(error);
  }
}"""

pytestmark = pytest.mark.usefixtures("programs")


@functools.cache
def cases_of(site, source):
    """They are also put where the scripts find them."""
    cases = list(runpy.run_path(source.with_suffix(".py"))["cases"]())
    calls = [[entry, to_javascript(arguments)] for entry, arguments, *_ in cases]
    (site.folder / "cases").mkdir(exist_ok=True)
    (site.folder / "cases" / f"{source.stem}.json").write_text(json.dumps(calls))
    return cases


def checked(report, cases):
    report = json.loads(report)
    for result, (_, _, expected, tolerance) in zip(report["results"], cases, strict=True):
        assert_matches(from_javascript(result), expected, tolerance)
    return report


def node(site, *arguments):
    done = subprocess.run(["node", *arguments], cwd=site.folder, capture_output=True, timeout=300)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


def in_node(site, build, profile, sources):
    cases, names = [cases_of(site, each) for each in sources], [each.stem for each in sources]
    lines = node(site, "run_cases.js", "./programs/wyn.js", build, "cases", profile, *names)
    return [checked(*pair) for pair in zip(lines.splitlines(), cases, strict=True)]


@pytest.fixture
def workloads(site):
    profiles = [f"--profile={x}" for x in ("webgpu-baseline", "wasm-baseline", "wasm-threads")]
    return site.build("workloads", WORKLOADS[0].parent, *profiles)


def python_traffic(site, name, cases, monkeypatch):
    program = wyn.open_manifest(site.folder / "workloads").load(name, on="wgsl")
    traffic = {"submits": 0, "readbacks": 0}
    submit, read = WebGpuDevice._submit, WebGpuDevice.read

    def counted_submit(device):
        was_open = submit(device)
        traffic["submits"] += was_open
        return was_open

    def counted_read(device, regions):
        traffic["readbacks"] += bool(regions)
        return read(device, regions)

    monkeypatch.setattr(WebGpuDevice, "_submit", counted_submit)
    monkeypatch.setattr(WebGpuDevice, "read", counted_read)
    for entry, arguments, *_ in cases:
        program[entry](*arguments)
    return traffic


def test_arrays_past_a_binding_go_in_pieces(blank, site):
    profile = {"name": "narrow", "target": "wgsl", "max_binding_bytes": 1 << 15}
    (site.folder / "narrow.json").write_text(json.dumps(profile))
    (site.folder / "large.wyn").write_text("""
        entry main(xs: []i32) ([]vec2f32, {sum: i32, bins: [3]i32}) =
          let sum = i32.sum(xs)
          in (map(|x| @[f32(x), f32(sum)], filter(|x| x % 2 == 0, scan((+), 0, xs))),
              {sum = sum, bins = reduce_by_index([0, 0, 9], (+), 0, xs, xs)})
        entry other(xs: []i32) []i32 = reverse(xs)""")
    build = site.build("large", site.folder / "large.wyn", "--profile", site.folder / "narrow.json")
    script = """async (build) => {
      const { openManifest } = await import("/programs/wyn.js");
      const program = await (await openManifest(build)).load("large");
      const xs = Int32Array.from({ length: 30001 }, (_, i) => i % 3);
      const [kept, { sum, bins }] = await program.run("main", { xs });
      const [resident] = await program.run("main", { xs: program.toDevice(xs) });
      const refusal = await program.run("other", { xs }).catch(String);
      return [[...kept.data], (await resident.read()).shape, sum, [...bins.data], refusal];
    }"""
    kept, shape, total, bins, refusal = blank.evaluate(script, build)
    even = [x for x in itertools.accumulate(i % 3 for i in range(30001)) if x % 2 == 0]
    assert kept == [lane for x in even for lane in (x, 30000)] and shape == [len(even), 2]
    assert (total, bins) == (30000, [0, 10000, 20009]) and "`xs` needs 120004 bytes" in refusal


@pytest.mark.sampled(8)
@pytest.mark.parametrize("source", WORKLOADS, ids=NAMES)
def test_a_workload_on_webgpu(blank, site, workloads, source, monkeypatch):
    cases = cases_of(site, source)
    blank.evaluate(LOAD, ["/programs", {}])  # Opening the device has traffic of its own.
    blank.evaluate("traffic = {submits: 0, readbacks: 0}")
    report = checked(blank.evaluate(RUN_CASES, [workloads, source.stem, {}]), cases)
    assert (report["on"], report["fallbackReason"]) == ("wgsl", None)
    if source.stem in ("jacobi", "conjugate_gradient"):
        ours, pythons = (
            blank.evaluate("traffic"),
            python_traffic(site, source.stem, cases, monkeypatch),
        )
        assert 0 < ours["submits"] <= pythons["submits"]
        assert 0 < ours["readbacks"] <= pythons["readbacks"]


@pytest.mark.parametrize(
    ("query", "profile", "workers"), [("isolated", "wasm-threads", 3), ("", "wasm-baseline", 1)]
)
def test_the_workloads_without_webgpu(page, site, workloads, query, profile, workers):
    page.add_init_script(WITHOUT_GPUS)
    page.goto(f"{site.url}/blank.html?{query}")
    reports = []
    for source in WORKLOADS:
        cases = cases_of(site, source)
        report = page.evaluate(RUN_CASES, [workloads, source.stem, {"threads": 3}])
        reports.append(checked(report, cases))
    assert {report["profile"] for report in reports} == {profile}
    assert max(report["workers"] for report in reports) == workers


def test_the_workloads_in_node(site, workloads):
    reports = in_node(site, "workloads/manifest.json", "auto", WORKLOADS)
    assert {report["profile"] for report in reports} == {"wasm-threads"}


@pytest.mark.parametrize("bundle", FROZEN, ids=lambda path: path.stem)
def test_a_frozen_build_still_runs(blank, site, bundle):
    """Its picture is among the tests of pictures."""
    zipfile.ZipFile(bundle).extractall(site.folder / bundle.stem)
    source = bundle.parent / "programs" / "steps.wyn"
    for profile in ("wasm-baseline", "wasm-threads"):
        in_node(site, bundle.stem, profile, [source])
    report = blank.evaluate(RUN_CASES, [f"/{bundle.stem}", "steps", {"on": "wgsl"}])
    checked(report, cases_of(site, source))


@pytest.mark.parametrize("on", ["wgsl", "glsl"])
def test_the_api_in_a_browser(blank, on):
    script = """async (on) => (await import("/api.js"))
        .runTests(await import("/programs/wyn.js"), "/programs", on)"""
    assert blank.evaluate(script, on) == dict.fromkeys(API_TESTS)


def test_a_pipeline_is_one_submit(blank):
    script = """async () => {
      const { openManifest, pipeline } = await import("/programs/wyn.js");
      const program = await (await openManifest("/programs")).load("calls");
      traffic = { submits: 0, readbacks: 0 };
      const shuffle = pipeline(({ xs }) => {
        for (let i = 0; i < 301; i++) xs = program.run("pick", { xs, at: [1, 0] });
        return xs;
      });
      return [[...(await shuffle.run({ xs: [1, 2] })).data], shuffle.executorKind, traffic];
    }"""
    assert blank.evaluate(script) == [[2, 1], "fused-encoder", {"submits": 1, "readbacks": 1}]


@pytest.mark.parametrize("on", ["wgsl", "wasm"])
def test_traces_go_to_the_console(blank, site, on):
    (source := site.folder / "traces.wyn").write_text(TRACES)
    build = site.build(
        "traces", source, "--debug", "--profile=webgpu-baseline", "--profile=wasm-baseline"
    )
    script = """async ([build, on]) => {
      const lines = [], { log } = console, { openManifest } = await import("/programs/wyn.js");
      const program = await (await openManifest(build)).load("traces", { on });
      console.log = (line) => lines.push(line.replace("traces.wyn:", ""));
      await program.run("values", { x: 0.1, xs: [1.5] });
      await program.run("gathered", { xs: [5, 6], at: [1, 1] });
      const error = await program.run("failing", { xs: [9] }).catch(String);
      console.log = log;
      return [lines[1], ...lines.slice(3), error.split("\\n").at(-1)];
    }"""
    assert blank.evaluate(script, [build, on]) == [
        "5: {at = @[0.1, 1.0], shapes = [#dot, #line([1.5]), #box(0.1, 2)]}",
        *["7: 0.1", "8 at [0]: 5", "8 at [1]: 6", "16 at [0]: 9", "at the element [0]"],
    ]


def test_a_zip_and_prefetching(blank, site):
    calls = Path(__file__).parent / "programs" / "calls.wyn"
    site.build("calls.zip", calls, "--profile=webgpu-baseline")
    assert blank.evaluate(LOAD, ["/calls.zip", {}]) == ["webgpu-baseline", None, [3, 6]]
    script = """async () => {
      const fetched = [], { openManifest } = await import("/programs/wyn.js");
      const fetch = (path) => (fetched.push(path), window.fetch(`/programs/${path}`));
      const built = await openManifest(undefined, { fetch });
      await built.prefetch("auto");
      const early = fetched.splice(0).map((path) => path.split("/")[0]);
      await built.load("calls");
      return [[...new Set(early)].filter((x) => x !== "scenes"), fetched];
    }"""
    assert blank.evaluate(script) == [["manifest.json", "webgpu-baseline"], []]


def test_the_api_in_node(site):
    script = """import * as wyn from "./programs/wyn.js"; import { runTests } from "./api.js";
        console.log(JSON.stringify(await runTests(wyn, "programs", "auto")));"""
    assert json.loads(node(site, "--input-type=module", "-e", script)) == dict.fromkeys(API_TESTS)


def test_resident_calls_share_a_submit_and_a_readback(blank):
    script = """async () => {
      const built = await (await import("/programs/wyn.js")).openManifest("/programs");
      const program = await built.load("calls");
      traffic = { submits: 0, readbacks: 0 };
      let xs = program.toDevice(Float32Array.of(1, 2));
      for (let i = 0; i < 51; i++) xs = await program.run("pick", { xs, at: [1, 0] });
      return [[...(await xs.read()).data], traffic];
    }"""
    assert blank.evaluate(script) == [[2, 1], {"submits": 1, "readbacks": 1}]


@pytest.mark.parametrize(
    ("setup", "query", "on", "profile", "reason"),
    [
        ("", "", "wasm", "wasm-baseline", "one thread, as the page is not cross-origin isolated"),
        (WITHOUT_GPUS, "isolated", "auto", "wasm-threads", "no WebGPU here; there is no WebGL2"),
        ("GPU.prototype.requestAdapter = () => null", "", "auto", "webgl2-baseline", "adapter"),
        ("", "isolated-strict", "wasm", "wasm-threads", "one thread, as no worker would start"),
        ("delete Crypto.prototype.subtle", "", "wasm", "wasm-baseline", "one thread"),
    ],
)
def test_it_says_where_it_runs_and_why(page, site, setup, query, on, profile, reason):
    page.add_init_script(setup)
    page.goto(f"{site.url}/blank.html?{query}")
    chosen, why, result = page.evaluate(LOAD, ["/programs", {"on": on, "threads": 2}])
    assert (chosen, result) == (profile, [3, 6])
    assert reason in why


def test_a_lost_device(page, site):
    page.goto(f"{site.url}/blank.html")
    script = """async () => {
      const request = GPUAdapter.prototype.requestDevice;
      let device;
      GPUAdapter.prototype.requestDevice = async function (wanted) {
        return (device = await request.call(this, wanted));
      };
      const built = await (await import("/programs/wyn.js")).openManifest("/programs");
      const xs = await (await built.load("calls")).run("count", { n: 2 }, { resident: true });
      device.destroy();
      await device.lost;
      return xs.read().catch(String);
    }"""
    assert re.match("DeviceError: .* was lost; load the program again", page.evaluate(script))
    assert page.evaluate(LOAD, ["/programs", {}]) == ["webgpu-baseline", None, [3, 6]]


def test_an_explicit_choice_never_falls_back(page, site):
    page.add_init_script(WITHOUT_WEBGPU)
    page.goto(f"{site.url}/blank.html")
    problem = page.evaluate(LOAD, ["/programs", {"on": "wgsl"}])
    assert problem == "DeviceError: no artifact of `calls` can run here: there is no WebGPU here"


def test_the_best_profile_for_the_adapter(page, site, tmp_path):
    """SwiftShader has subgroups, and lacks `f16`."""
    (tmp_path / "p.json").write_text('{"name": "lanes", "target": "wgsl", "subgroups": true}')
    profiles = [f"--profile={x}" for x in ("webgpu-baseline", "webgpu-full", tmp_path / "p.json")]
    source = WORKLOADS[NAMES.index("normalize")]
    build, cases = site.build("lanes", source, *profiles), cases_of(site, source)
    assert "subgroup" in next(site.folder.glob("lanes/lanes/*.wgsl")).read_text()
    for setup, best in [
        ("", "lanes"),
        ("delete GPU.prototype.wgslLanguageFeatures", "webgpu-baseline"),
    ]:
        page.add_init_script(setup)
        page.goto(f"{site.url}/blank.html")
        report = page.evaluate(RUN_CASES, [build, source.stem, {}])
        assert checked(report, cases)["profile"] == best


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def replacing(old, new):
    return lambda path: path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("pattern", "damage", "message"),
    [
        ("webgpu-baseline/calls.*.wgsl", flip_a_bit, r"calls.\w+.wgsl` is damaged"),
        ("webgpu-baseline/calls.*.json", flip_a_bit, r"calls.\w+.meta.json` is damaged"),
        ("webgpu-baseline/calls.*.wgsl", Path.unlink, r"cannot fetch .*wgsl`: .* 404"),
        ("manifest.json", Path.unlink, r"cannot fetch .*manifest.json`: .* 404"),
        ("manifest.json", replacing("{", "<"), "manifest.json` is not JSON"),
        ("manifest.json", replacing('"format"', '"name"'), "is not a Wyn manifest"),
        ("manifest.json", replacing('"artifacts"', '"x"'), "manifest.json` is damaged"),
        ("manifest.json", replacing('"format": 2', '"format": 9'), "has format 9, and this"),
        ("manifest.json", replacing('"codegen": 2', '"codegen": 9'), "has codegen version 9"),
        ("manifest.json", replacing('"path": "', '"path": "../programs/'), "is outside"),
    ],
)
def test_a_damaged_build(blank, site, tmp_path, pattern, damage, message):
    folder = shutil.copytree(site.folder / "programs", site.folder / tmp_path.name)
    damage(next(folder.glob(pattern)))
    assert re.match(f"FormatError: .*{message}", blank.evaluate(LOAD, [f"/{folder.name}", {}]))
