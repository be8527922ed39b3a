"""Builds give their reference results in a process without the compiler."""

import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import wyn
from test_schemas import schema
from test_workloads import WORKLOADS
from wyn.artifact.profile import PRESETS
from wyn.runtime.render.renderer import Renderer
from wyn.scene.settings import Settings

ROOT = Path(__file__).parent.parent
FROZEN = sorted(ROOT.glob("tests/frozen/*.zip"))


def run_without_compiler(build, folder, profiles):
    """The programs and profiles whose cases have passed."""
    command = [sys.executable, ROOT / "tests" / "without_compiler.py", build, folder, *profiles]
    # lavapipe would spend longer optimising each kernel than running it.
    env = os.environ | {"PYTHONPATH": str(ROOT / "compiler"), "GALLIVM_PERF": "nopt"}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-100:] + done.stderr
    return [tuple(line.split()) for line in done.stdout.splitlines()]


def runs_here(profile):
    """`web/` runs WebGL2's. CUDA's needs a GPU."""
    return profile.target not in ("glsl", "cuda")


@pytest.mark.sampled(16)
@pytest.mark.parametrize("source", WORKLOADS, ids=lambda path: path.stem)
def test_a_workload_under_all_presets(cli, source):
    cli("build", str(source), "-o", "dist", "-j1", *(f"--profile={name}" for name in PRESETS))
    for path in Path("dist").glob("*/*.meta.json"):
        schema("descriptor").validate(json.loads(path.read_text()))
    shutil.copy(source.with_suffix(".py"), ".")
    profiles = [name for name, profile in PRESETS.items() if runs_here(profile)]
    assert run_without_compiler("dist", ".", profiles) == [(source.stem, x) for x in profiles]


def test_the_present_format_is_frozen():
    path = runpy.run_path(ROOT / "scripts" / "freeze_format.py")["BUNDLE"]
    assert path in FROZEN, "run scripts/freeze_format.py"


@pytest.mark.parametrize("bundle", FROZEN, ids=lambda path: path.stem)
def test_a_frozen_build_still_runs(bundle):
    """If this fails, so do the builds that users have shipped. See `docs/artifacts.md`."""
    built = wyn.open_manifest(bundle)
    profiles = [name for name, profile in built.manifest.profiles.items() if runs_here(profile)]
    passed = run_without_compiler(bundle, bundle.parent / "programs", profiles)
    assert passed == [("steps", profile) for profile in profiles]
    for profile in ("webgpu-baseline", "vulkan-baseline"):
        renderer = Renderer(built.artifact("picture", profile), Settings(size=(2, 1)))
        for time in (0.0, 0.2):
            renderer.draw(time)
        wanted = [[[0.4, 0, 0.2], [0.4, 1, 0.2]]]
        np.testing.assert_allclose(renderer.picture()[..., :3], wanted, atol=1 / 255)
