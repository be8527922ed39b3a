"""wyn.js in Firefox, whose WebGPU is wgpu's. The page posts its results, so no driver is needed."""

import io
import json
import os
import shutil
import signal
import subprocess
from urllib.parse import urlencode

import numpy as np
import pytest

from test_gallery import GALLERY
from test_workloads import WORKLOADS
from web.browsing import PATIENCE, rgb
from web.test_compute import cases_of, checked

PREFERENCES = {
    "dom.webgpu.enabled": True,
    "webgl.force-enabled": True,
    "gfx.webgpu.ignore-blocklist": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,
    "datareporting.policy.dataSubmissionEnabled": False,
}
PAGE = """<!doctype html><link rel="icon" href="data:,"><script type="module">
import { openManifest } from "/firefox/wyn.js";
import { runCases } from "/cases.js";
const { names, on } = JSON.parse(new URLSearchParams(location.search).get("task"));
const reports = [];
for (const name of names) {
  const cases = await (await fetch(`/cases/${name}.json`)).json();
  reports.push(await runCases(await openManifest("/firefox/"), name, { on }, cases).catch(String));
}
await fetch("/", { method: "POST", body: JSON.stringify(reports) });
</script>"""
PICTURE = """<!doctype html><link rel="icon" href="data:,"><canvas></canvas><script type="module">
const build = new URLSearchParams(location.search).get("build");
async function draw() {
  const built = await (await import(`${build}wyn.js`)).openManifest(build);
  const program = await built.load(built.programs[0]);
  const options = { size: [48, 27], time: 0.5, paused: true };
  const playback = await program.animate(document.querySelector("canvas"), options);
  for (const _ of [1, 2]) await playback.step();
  return [...new Uint8Array(await (await playback.screenshot()).arrayBuffer())];
}
await fetch("/", { method: "POST", body: JSON.stringify(await draw().catch(String)) });
</script>"""
SOURCES = WORKLOADS[::4]


def visit(site, address, folder, display=None):
    """What the page posts."""
    path = shutil.which("firefox")
    assert path, "these tests need Firefox (conda-forge: firefox)"
    lines = [f"user_pref({json.dumps(k)}, {json.dumps(v)});" for k, v in PREFERENCES.items()]
    (folder / "user.js").write_text("\n".join(lines))
    command = [path, "--no-remote", "--profile", str(folder), address]
    environment = os.environ | ({"DISPLAY": display} if display else {"MOZ_HEADLESS": "1"})
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=environment, process_group=0, **quiet) as process:
        try:
            return json.loads(site.posted.get(timeout=PATIENCE / 1000))
        finally:
            # `firefox` may be a script, with the browser as its child.
            os.killpg(process.pid, signal.SIGTERM)


@pytest.mark.parametrize("on", ["wgsl", "wasm"])
def test_workloads(site, on, tmp_path):
    site.build("firefox", *SOURCES, "--profile=webgpu-baseline", "--profile=wasm-baseline")
    (site.folder / "firefox.html").write_text(PAGE)
    cases = [cases_of(site, source) for source in SOURCES]
    task = json.dumps({"names": [source.stem for source in SOURCES], "on": on})
    reports = visit(site, f"{site.url}/firefox.html?{urlencode({'task': task})}", tmp_path)
    for report, wanted in zip(reports, cases, strict=True):
        assert report.startswith("{"), report
        checked(report, wanted)


@pytest.mark.sampled(10)
@pytest.mark.parametrize("source", sorted(GALLERY.glob("*.wyn")), ids=lambda path: path.stem)
def test_the_gallery_on_webgl(site, source, tmp_path, display):
    """Without a display, Firefox has no WebGL."""
    build = site.build(f"firefox-{source.stem}", source, "--profile=webgl2-baseline")
    (site.folder / "picture.html").write_text(PICTURE)
    picture = visit(
        site, f"{site.url}/picture.html?{urlencode({'build': build})}", tmp_path, display
    )
    assert isinstance(picture, list), picture
    assert np.ptp(rgb(io.BytesIO(bytes(picture))), axis=(0, 1)).min() > 50
