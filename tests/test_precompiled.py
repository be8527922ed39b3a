"""Builds give their reference results in a process without the compiler."""

import json
import os
import subprocess
import sys
from pathlib import Path

from test_schemas import schema
from test_workloads import WORKLOADS
from wyn.artifact.profile import PRESETS

ROOT = Path(__file__).parent.parent


def run_without_compiler(build, folder, profiles):
    """The programs and profiles whose cases have passed."""
    command = [sys.executable, ROOT / "tests" / "without_compiler.py", build, folder, *profiles]
    # lavapipe would spend longer optimising each kernel than running it.
    env = os.environ | {"PYTHONPATH": str(ROOT / "compiler"), "GALLIVM_PERF": "nopt"}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-100:] + done.stderr
    return [tuple(line.split()) for line in done.stdout.splitlines()]


def test_all_workloads_under_all_presets(cli):
    folder = WORKLOADS[0].parent
    cli("build", str(folder), "-o", "dist", "-j1", *(f"--profile={name}" for name in PRESETS))
    for path in Path("dist").glob("*-full/*.meta.json"):
        schema("descriptor").validate(json.loads(path.read_text()))
    passed = run_without_compiler("dist", folder, PRESETS)
    assert passed == [(path.stem, profile) for path in WORKLOADS for profile in PRESETS]
