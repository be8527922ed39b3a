"""`wyn test` and `wyn validate` fail when they should: every other test file relies on that."""

import pytest

from wyn.cli import validate
from wyn.cli.main import execute

PROGRAM = """
#[compute]
entry third(xs: []f32) []f32 = map(|x| x / 3.0, xs)
#[compute]
entry at(xs: []i32, i: i32) (i32, bool) = (xs[i], true)
#[compute]
entry mark(#[storage(binding=0)] canvas: []i32, at: []i32) () =
  let _ = scatter(canvas, at, at) in ()
#[compute]
entry seven() i32 = 7
"""
WRONG = "def f(x: i32) i32 = x + ???\n"


@pytest.fixture
def judge(tmp_path, capsys):
    def run(text, *command):
        (tmp_path / "case.wyn").write_text(text)
        status = execute([*(command or ["test", "--on", "wasm"]), str(tmp_path)])
        return status, "".join(capsys.readouterr())

    return run


def test_true_expectations_pass(judge):
    expectations = """
        -- run: third([3, 6]) == [1, 2]
        -- run: third([]) == []
        -- run: third([1]) ~= [0.333]
        -- run: third([1]) ~= [0.3] within 0.1
        -- run: at([4, 5], 1) == (5, true)
        -- run: at([4, 5], 2) fails: out of bounds
        -- run: mark([9, 9], [1]) == [9, 1]
        -- run: mark([9, 9], [1]) == ()
        -- run: seven() == 7
        -- kernels: third 1
        -- scratch: third 0
        -- after ssa: nonesuch 0
    """
    status, out = judge(expectations + PROGRAM, "test", "--on", "wasm", "--on", "interp")
    assert (status, out) == (0, f"{1 + 9 * 3 + 3} passed, 0 failed, 0 skipped\n")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run: third([3]) == [2]", "got [1.0]"),
        ("run: third([3]) == [1, 1]", "got [1.0]"),
        ("run: third([3]) == []", "got [1.0]"),
        ("run: third([1]) == [0.333]", "got [0.33333334]"),
        ("run: third([1]) ~= [0.333] within 1e-6", "got [0.33333334]"),
        ("run: third([1]) ~= [f32.nan]", "got [0.33333334]"),
        ("run: at([4], 0) ~= (5, true) within 10", "got (4, true)"),
        ("run: at([4], 0) == (4, false)", "got (4, true)"),
        ("run: at([4], 0) fails: out of bounds", "got (4, true)"),
        ("run: at([4], 1) fails: assertion", "got a failure"),
        ("run: at([4], 1) == (4, true)", "got a failure"),
        ("run: mark([9, 9], [1]) == [9, 9]", "got [9, 1]"),
        ("kernels: third 2", "found 1"),
        ("scratch: nobody 0", "no entry `nobody`"),
        ("after fused: nonesuch 1", "found 0"),
        ("run: seven() = 7", "malformed"),
        ("run seven() == 7", "malformed"),
        ("run: seven() == 7.5", "malformed"),
        ("run: seven(1) == 7", "malformed"),
        ("run: eight() == 8", "malformed"),
        ("kernels: third", "malformed"),
        ("after fusion: map 1", "malformed"),
        ("needs: int128", "malformed"),
        ("error: hole", "malformed"),
    ],
)
def test_false_or_malformed_expectations_fail(judge, line, message):
    status, out = judge(f"-- {line}{PROGRAM}")
    assert status == 1 and message in out


@pytest.mark.parametrize(
    ("comments", "status"),
    [
        ("--                      ^^^ error: hole", 0),
        ("-- error: hole", 0),
        ("--                     ^^^ error: hole", 1),
        ("--                      ^^ error: hole", 1),
        ("-- error: type-mismatch", 1),
        ("\n-- error: hole", 1),
        ("-- error: hole\n-- error: hole", 1),
        ("", 1),
    ],
)
@pytest.mark.parametrize("command", [("test", "--on", "interp"), ("validate",)])
def test_expected_errors(judge, comments, status, command):
    assert judge(WRONG + comments, *command)[0] == status


def test_unmet_needs_are_reported_as_skips(judge):
    status, out = judge(f"-- needs: spirv\n-- run: seven() == 8{PROGRAM}")
    assert status == 0 and "on wasm: needs spirv" in out and "1 skipped" in out
    status, out = judge(f"-- needs: spirv{PROGRAM}", "validate")
    assert status == 0 and "for wgsl: needs spirv" in out and "1 passed" in out


def test_validate_in_parallel(judge, tmp_path):
    (tmp_path / "second.wyn").write_text(PROGRAM)
    assert judge(PROGRAM, "validate", "-j2", "-t", "wasm") == (0, "2 passed, 0 failed, 0 skipped\n")


def test_a_validators_complaint_fails(judge, monkeypatch):
    monkeypatch.setattr(validate, "complaints", lambda *args, **kwargs: ["naga: no"])
    status, out = judge(PROGRAM, "validate", "-t", "wgsl")
    assert status == 1 and "naga: no" in out


def test_a_missing_validator_fails_and_names_its_package(judge, monkeypatch):
    monkeypatch.setenv("PATH", "")
    status, out = judge(PROGRAM, "validate", "-t", "spirv")
    assert status == 1 and "spirv-tools" in out


def test_nothing_to_test_is_an_error(tmp_path):
    assert execute(["test", str(tmp_path)]) == execute(["validate", str(tmp_path / "absent")]) == 1
