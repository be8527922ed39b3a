"""The same source gives the same bytes, whatever the run, hash seed or working directory."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import wyn

ROOT = Path(__file__).parent.parent
WORKLOADS = ROOT / "testfiles" / "workloads"
NAMES = ["black_scholes", "kmeans", "max_segment_sum", "run_length", "semiring"]


def compiled(sources, target, output, cwd, seed):
    command = [sys.executable, "-m", "wyn", "compile", "--checks", "-t", target, "-o", output]
    env = os.environ | {"PYTHONHASHSEED": seed, "PYTHONPATH": str(ROOT / "compiler")}
    wyn.cache.clear()
    subprocess.run([*command, *sources], cwd=cwd, env=env, check=True)
    return {path.name: path.read_bytes() for path in output.iterdir()}


def test_seeds_directories_and_order_do_not_matter(target, tmp_path):
    here = [WORKLOADS / f"{name}.wyn" for name in NAMES]
    shutil.copytree(WORKLOADS, tmp_path / "elsewhere")
    there = [f"elsewhere/{name}.wyn" for name in reversed(NAMES)]
    first = compiled(here, target, tmp_path / "first", ROOT, "1")
    assert len(first) == 2 * len(NAMES)
    assert compiled(there, target, tmp_path / "second", tmp_path, "2") == first


def test_compiling_twice_in_one_process():
    path = WORKLOADS / "kmeans.wyn"
    first = wyn.compile(path)
    wyn.cache.clear()
    second = wyn.compile(path)
    assert (first.module, first.descriptor) == (second.module, second.descriptor)
