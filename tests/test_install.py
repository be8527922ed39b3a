"""Installed outside the checkout, `wyn` finds its prelude and grammar."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PROGRAM = "#[compute]\nentry main(xs: []f32) f32 = f32.sum(map(f32.sqrt, xs))\n"


def run(*command, cwd):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def checkout(tmp_path):
    """A repository of the working tree, so that what is not yet committed is tested too."""
    copy = tmp_path / "checkout"
    for folder in ("compiler", "prelude"):
        shutil.copytree(ROOT / folder, copy / folder)
    for file in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / file, copy)
    run("git", "init", "--quiet", cwd=copy)
    run("git", "add", ".", cwd=copy)
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    run("git", *identity, "-c", "commit.gpgsign=false", "commit", "--quiet", "-m", "Copy", cwd=copy)
    return copy


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_wyn_compiles_and_runs(source, checkout, tmp_path):
    if source == "wheel":
        run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", cwd=checkout)
        (package,) = (checkout / "dist").glob("*.whl")
    else:
        package = f"git+{checkout.as_uri()}"

    # The dependencies are borrowed from this environment, whose own .pth files are not followed.
    home = tmp_path / "venv"
    venv.create(home, symlinks=True)
    (packages,) = home.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    install = ["install", "--no-deps", "--no-build-isolation", "--ignore-installed", package]
    run(home / "bin" / "python", "-m", "pip", *install, cwd=tmp_path)
    shutil.rmtree(checkout)

    (tmp_path / "roots.wyn").write_text(PROGRAM)
    wyn = home / "bin" / "wyn"
    assert run(wyn, "run", "roots.wyn", "--on", "wasm", "xs=[4, 9]", cwd=tmp_path) == "5.0\n"
    assert "@compute" in run(wyn, "compile", "roots.wyn", "-t", "wgsl", "-o", "-", cwd=tmp_path)
    run(wyn, "build", "roots.wyn", "--web", "--profile=wasm-baseline", "-o", "site", cwd=tmp_path)
    assert "function openManifest" in (tmp_path / "site" / "wyn.js").read_text()
    where = "from wyn.resolve.prelude import ROOT; print(ROOT)"
    assert run(home / "bin" / "python", "-c", where, cwd=tmp_path).startswith(str(packages))
    assert (packages / "wyn" / "py.typed").exists()
