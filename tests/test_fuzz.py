"""A seeded minute of the differential fuzzer, and proof that it finds bugs."""

import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

from fuzz import derivatives
from fuzz.campaign import Campaign, draw, report
from fuzz.oracle import judge
from fuzz.planted import PLANTS
from fuzz.programs import Build
from fuzz.shrink import shrink
from web.browsing import python_environment
from wyn.cli import test

pytestmark = pytest.mark.sampled(6)

PROGRAMS = 20


@pytest.mark.parametrize("seed", range(6))
def test_random_programs_agree_with_the_interpreter(seed):
    campaign = Campaign(shrink_seconds=10)
    if reports := list(campaign.run(seed, PROGRAMS)):
        pytest.fail("\n".join(reports), pytrace=False)
    assert campaign.tally["programs compared"] >= PROGRAMS * 0.8, campaign.summary()


@pytest.mark.parametrize("seed", range(2))
def test_the_derivatives_of_random_functions(seed):
    if reports := list(derivatives.run(seed, PROGRAMS, fuels=(3, 5))):
        pytest.fail("\n".join(reports), pytrace=False)


def test_work_is_not_multiplied_unless_a_bug_does_it():
    """In a process of its own, as it makes wasmtime count instructions."""
    command = [sys.executable, "-m", "fuzz", "--work", "--small", "--seed=0", "--shrink=0"]
    run = partial(subprocess.run, capture_output=True, text=True, cwd=Path(__file__).parent)
    environment = python_environment(WYN_CACHE="0")
    clean = run([*command, "--programs=20"], env=environment)
    assert clean.returncode == 0 and "programs compared" in clean.stdout, (
        clean.stdout + clean.stderr
    )
    assert "work grows" in run([*command, "--plant=needless-copies"], env=environment).stdout


@pytest.mark.parametrize("plant", PLANTS)
def test_a_planted_bug_is_found_and_reported_as_a_test_file(plant, tmp_path, monkeypatch):
    monkeypatch.setenv("WYN_CACHE", "0")  # It would keep what the planted bug compiled.
    path = tmp_path / "found.wyn"

    def statuses():
        return {verdict.status for verdict in test.judge(path, ["wasm"])}

    with PLANTS[plant]():
        drawn = (case for seed in range(50) for case in draw(seed, PROGRAMS))
        cases = (replace(case, builds=(Build("wasm"),)) for case in drawn)
        case, fault = next((case, fault) for case in cases if (fault := judge(case)))
        smaller, fault = shrink(case, fault, seconds=3)
        assert len(smaller.source()) <= len(case.source())
        path.write_text(report(smaller, fault))
        assert statuses() & {"failed", "crashed"}
    assert statuses() == {"passed"}
