"""The programs in testfiles/workloads against their NumPy references, under baseline limits."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import wyn
from wyn.artifact.profile import BASELINES

pytestmark = pytest.mark.sampled(4)

WORKLOADS = sorted(Path(__file__).parent.parent.glob("testfiles/workloads/*.wyn"))


def assert_matches(actual, expected, tolerance):
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys()
        actual, expected = tuple(actual[name] for name in expected), tuple(expected.values())
    if isinstance(expected, tuple):
        for got, wanted in zip(actual, expected, strict=True):
            assert_matches(got, wanted, tolerance)
    elif tolerance:
        slack = tolerance * np.abs(expected).max(initial=1)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=slack, strict=True)
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.sampled(4, "interp-radix_sort", "interp-nbody")
@pytest.mark.parametrize("path", WORKLOADS, ids=lambda path: path.stem)
def test_workload(path, on):
    program = wyn.load(path, on=on, profile=BASELINES.get(on), verify=True)
    unseen = set(program.entries)
    for entry, args, expected, tolerance in runpy.run_path(path.with_suffix(".py"))["cases"]():
        assert_matches(program[entry](*args), expected, tolerance)
        unseen.discard(entry)
    assert not unseen
