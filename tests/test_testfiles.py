"""Every program in testfiles/ against the expectations in its comments."""

from pathlib import Path

import pytest

from conftest import TARGETS
from wyn.cli import test, validate
from wyn.cli.expectations import read_expectations
from wyn.options import Options
from wyn.syntax.files import read_source

ROOT = Path(__file__).parent.parent / "testfiles"
FILES = sorted(ROOT.rglob("*.wyn"))
VALID = [path for path in FILES if not read_expectations(read_source(path)).has_errors]


def name(path):
    return str(path.relative_to(ROOT))


def assert_passed(verdicts):
    verdicts = list(verdicts)
    if failures := [str(v) for v in verdicts if v.status in ("failed", "crashed")]:
        pytest.fail("\n".join(failures), pytrace=False)
    assert any(verdict.status == "passed" for verdict in verdicts)


@pytest.fixture(autouse=True)
def tracebacks(monkeypatch):
    monkeypatch.setenv("WYN_TRACEBACK", "1")


@pytest.mark.parametrize("path", FILES, ids=name)
def test_the_interpreter(path):
    assert_passed(test.judge(path, ["interp"]))


@pytest.mark.sampled(4, "library/f64.wyn-wgsl", "library/f64.wyn-spirv")
@pytest.mark.parametrize("executor", TARGETS)
@pytest.mark.parametrize("path", VALID, ids=name)
def test_expectations(path, executor):
    assert_passed(test.judge(path, [executor]))


@pytest.mark.sampled(10)
@pytest.mark.parametrize("target", ["spirv", "wgsl", "wasm", "glsl", "native", "cuda"])
@pytest.mark.parametrize("path", VALID, ids=name)
def test_the_modules_are_valid(path, target):
    # The next test has the default options on `cuda`.
    variants = [Options()] * (target != "cuda") + [Options(checks=False, optimize=False)]
    verdicts = validate.judge(path, [target], variants)
    is_beyond = target == "glsl" and "which the profile `webgl2-baseline`" in verdicts[0].detail
    if not (is_beyond or verdicts[0].status == "skipped"):
        assert_passed(verdicts)


@pytest.mark.parametrize("path", VALID, ids=name)
def test_ptxas_assembles_it(path):
    """Never sampled: without a GPU, nothing else looks at PTX."""
    verdicts = validate.judge(path, ["cuda"], [Options()])
    if verdicts[0].status != "skipped":
        assert_passed(verdicts)
