"""wyn.js in Firefox, whose WebGPU is wgpu's. The page posts its results, so no driver is needed."""

import json
import shutil
import subprocess
from urllib.parse import urlencode

import pytest

from test_workloads import WORKLOADS
from web.browsing import PATIENCE
from web.test_compute import cases_of, checked

PREFERENCES = {
    "dom.webgpu.enabled": True,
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
SOURCES = WORKLOADS[::4]


def visit(site, address, folder):
    """What the page posts."""
    path = shutil.which("firefox")
    assert path, "these tests need Firefox (conda-forge: firefox)"
    lines = [f"user_pref({json.dumps(k)}, {json.dumps(v)});" for k, v in PREFERENCES.items()]
    (folder / "user.js").write_text("\n".join(lines))
    command = [path, "--headless", "--no-remote", "--profile", str(folder), address]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            return json.loads(site.posted.get(timeout=PATIENCE / 1000))
        finally:
            process.terminate()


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
