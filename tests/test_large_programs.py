"""Long and deep programs work on every target, and those past a limit are told which."""

import gc
from functools import cache, reduce

import numpy as np
import pytest

import wyn
from wyn import stages
from wyn.artifact.profile import BASELINES
from wyn.backends import validate
from wyn.diagnostics.source import Source
from wyn.options import Options

pytestmark = pytest.mark.sampled(6)

XS = np.array([0, 1, 2, 7, 63, 150, 199, 777, 999, 2997, 6993, 19999], np.int32)


def lines(line, count):
    return "\n".join(map(line, range(count)))


def entry(body, declarations=""):
    return f"{declarations}\n#[compute] entry main(x: i32) i32 = {body}"


def steps(step, count):
    return lambda x: reduce(step, range(count), x)


def first(holds, result, count):
    return lambda x: next((result(x, i) for i in range(count) if holds(x, i)), -1)


PROGRAMS = {
    "lets": (
        entry(lines(lambda i: f"let x = x {'*^'[i % 2]} {i | 1}", 10_000) + " in x"),
        steps(lambda x, i: (x ^ (i | 1) if i % 2 else x * (i | 1)) % 2**32, 10_000),
    ),
    "affine lets": (
        entry(lines(lambda i: f"let x = x * 3 + {i}", 3000) + " in x"),
        steps(lambda x, i: (x * 3 + i) % 2**32, 3000),
    ),
    "else if": (
        entry(lines(lambda i: f"if x < {3 * i} then x * {i} else", 1000) + " -1"),
        first(lambda x, i: x < 3 * i, lambda x, i: x * i, 1000),
    ),
    "cases": (
        entry("match x " + lines(lambda i: f"case {7 * i} -> x + {i}", 1000) + " case _ -> -1"),
        first(lambda x, i: x == 7 * i, lambda x, i: x + i, 1000),
    ),
    "sum": (
        entry(lines(lambda i: f"(x ^ {i}) +", 5000) + " 0"),
        lambda x: sum(x ^ i for i in range(5000)),
    ),
    "table": (
        entry("table[x]", f"def table = {[i * i % 1009 for i in range(20_000)]}"),
        lambda x: x * x % 1009,
    ),
    "definitions": (
        entry(
            "g2000(x)",
            "def g0(x: i32) = x\n" + lines(lambda i: f"def g{i + 1}(x) = g{i}(x) * 3 ^ {i}", 2000),
        ),
        steps(lambda x, i: (x * 3 ^ i) % 2**32, 2000),
    ),
    "parentheses": (
        entry(lines(lambda i: f"({199 - i} + 3 * ", 200) + "x" + ")" * 200),
        steps(lambda x, i: i + 3 * x, 200),
    ),
    "nested branches": (
        entry(
            lines(lambda i: f"if x > {i} then 1 + (", 200)
            + "x"
            + lines(lambda i: f") else x / {201 - i}", 200)
        ),
        lambda x: x + 200 if x >= 200 else x + x // (x + 2),
    ),
    "branches through calls": (
        entry(
            "g200(x)",
            "def g0(x: i32) = x\n"
            + lines(lambda i: f"def g{i + 1}(x) = if x == {i} then 0 else g{i}(x) * 3 + 1", 200),
        ),
        lambda x: reduce(lambda total, i: 0 if x == i else total * 3 + 1, range(200), x),
    ),
    "helpers": (
        entry(
            "g60(x)",
            "def g0(x: i32) = x * x + 1\n"
            + lines(lambda i: f"def g{i + 1}(x) = g{i}(x) * 5 + (g{i}(x) ^ {i})", 60),
        ),
        lambda x: steps(lambda y, i: (y * 5 + (y ^ i)) % 2**32, 60)(x * x + 1),
    ),
    "steps": (
        entry("x" + " |> step" * 64, "def step(x) = x * x + x + 1"),
        steps(lambda x, _: (x * x + x + 1) % 2**32, 64),
    ),
}


@pytest.fixture(autouse=True)
def no_collection():
    """As on the command line."""
    gc.disable()
    yield
    gc.enable()


@cache
def core_of(text):
    return stages.parse(Source("large.wyn", text)).resolve().check().monomorphize(Options())


def compiled(text, target):
    first_order = core_of(text).defunctionalize(BASELINES[target], Options())
    return first_order.optimise().fuse().settle().plan().elaborate().emit()


@pytest.mark.parametrize("name", PROGRAMS)
def test_it_is_valid_and_right(name, target):
    text, reference = PROGRAMS[name]
    artifact = compiled(text, target)
    assert validate.complaints(artifact.module, target) == []
    main = wyn.Program.from_artifact(artifact)["main"]
    assert [int(main(x)) % 2**32 for x in XS] == [reference(int(x)) % 2**32 for x in XS]


@pytest.mark.parametrize("name", ["sum", "definitions", "nested branches"])
def test_the_interpreter_goes_as_deep(name):
    text, reference = PROGRAMS[name]
    assert int(wyn.loads(text, on="interp")["main"](150)) % 2**32 == reference(150) % 2**32


COLLATZ = entry(
    "g60(x)",
    "def g0(x: i32) = x\n"
    + lines(lambda i: f"def g{i + 1}(x) = if x % 2 == 0 then g{i}(x / 2) else g{i}(3 * x + 1)", 60),
)


def test_sixty_helpers_with_two_different_calls_stay_sixty(target):
    """A GPU's driver would inline them all, so only Wasm runs them."""
    artifact = compiled(COLLATZ, target)
    assert len(artifact.module) < 100_000
    assert validate.complaints(artifact.module, target) == []
    if target == "wasm":
        reference = steps(lambda x, _: 3 * x + 1 if x % 2 else x // 2, 60)
        assert wyn.Program.from_artifact(artifact)["main"](27) == reference(27)


def helpers(first, step, body, parameter="xs: []i32"):
    """`g60`, on an array and a number. In `step`, `g` is the helper before."""
    steps = lines(lambda i: f"def g{i + 1}(xs, k) = {step.replace('g(', f'g{i}(')}", 60)
    return (
        f"def g0(xs: []i32, k: i32) = {first}\n{steps}\n#[compute] entry main({parameter}) {body}"
    )


READ, TOTAL = "xs[k & 7] * 3 + k", "i32.sum(map((* k), xs))"
EITHER = "if k % 2 == 0 then g(xs, k / 2) + xs[1] else g(xs, 3 * k + 1)"
BORROWERS = {
    "an input": helpers(READ, EITHER, "i32 = g60(xs, xs[3])"),
    "scratch": helpers(READ, EITHER, "[]i32 = let ys = scan((+), 0, xs) in map($g60(ys, _), xs)"),
    "a thread's array": helpers(
        READ, EITHER, "[]i32 = map(|x| g60(scan((+), x, iota(300)), x), xs)"
    ),
    "an operator": helpers(TOTAL, EITHER, "[]i32 = map($g60(xs, _), xs)"),
    "slices": helpers(
        "xs[0]",
        "let n = length(xs) / 2 in if n == 0 then xs[0] else g(xs[..n], k) * k + g(xs[n..], k)",
        "i32 = g60(xs, 3)",
    ),
    "a buffer that changes": helpers(
        READ,
        EITHER,
        "i32 = let old = g60(xs, 27) let xs = scatter(xs, [1], [old]) in g60(xs, 27) - old",
        "#[storage(binding=0, access=readwrite)] xs: *[]i32",
    ),
}


@pytest.mark.parametrize("name", BORROWERS)
def test_sixty_helpers_borrow_an_array(name, target):
    artifact = compiled(BORROWERS[name], target)
    assert len(artifact.module) < 200_000
    assert validate.complaints(artifact.module, target) == []
    if target == "wasm":
        expected = wyn.loads(BORROWERS[name], on="interp")["main"](XS.copy())
        assert np.array_equal(wyn.Program.from_artifact(artifact)["main"](XS.copy()), expected)


def test_sixty_helpers_around_an_operator_leave_it_parallel():
    source = helpers(TOTAL, EITHER, "i32 = g60(xs, xs[3])")
    artifact = compiled(source, "wasm")
    kinds = [kernel.operator for kernel in artifact.descriptor.entries[0].kernels]
    assert "reduce" in kinds and len(kinds) < 60 * 8
    expected = wyn.loads(source, on="interp")["main"](XS)
    assert wyn.Program.from_artifact(artifact)["main"](XS) == expected


@pytest.mark.parametrize(
    ("first", "step", "result", "start"),
    [
        (READ, "g(xs, k) * 5 + (g(xs, k) ^ 9)", "i32", XS[2] * 3 + 2),
        (TOTAL, "g(xs, k) * 5 + (g(xs, k) ^ 9)", "i32", 2 * XS.sum()),
        ("map((* k), xs)", "map2(|x, y| x * 5 + (y ^ 9), g(xs, k), g(xs, k))", "[]i32", 2 * XS),
    ],
    ids=["reads", "folds", "maps"],
)
def test_sixty_helpers_share_equal_calls_on_an_array(first, step, result, start, target):
    artifact = compiled(helpers(first, step, f"{result} = g60(xs, xs[2])"), target)
    assert validate.complaints(artifact.module, target) == []
    expected = steps(lambda y, _: (y * 5 + (y ^ 9)) % 2**32, 60)(np.asarray(start, np.int64))
    assert np.array_equal(
        wyn.Program.from_artifact(artifact)["main"](XS), expected.astype(np.int32)
    )


ARRAY_STEPS = {
    "maps that branch": (
        "let n = length(xs) in tabulate(n, |i| if i % 3 == 0 then xs[i] else xs[n - 1 - i] + 1)",
        lambda xs: np.where(np.arange(len(xs)) % 3, xs[::-1] + 1, xs),
    ),
    "choices of views": (
        "if xs[0] % 2 == 0 then xs[1..] else xs[..length(xs)]",
        lambda xs: xs[1:] if xs[0] % 2 == 0 else xs,
    ),
    "stacks": ("[xs, xs][xs[1] % 2]", lambda xs: xs),
    "filters": ("filter((!= xs[0] + 1), xs)", lambda xs: xs[xs != xs[0] + 1]),
}


@pytest.mark.parametrize("name", ARRAY_STEPS)
def test_sixty_four_steps_each_use_an_array_twice(name):
    step, reference = ARRAY_STEPS[name]
    main = f"#[compute] entry main(xs: []i32) []i32 = xs{' |> step' * 64}"
    artifact = compiled(f"def step(xs: []i32) = {step}\n{main}", "wasm")
    expected = steps(lambda xs, _: reference(xs), 64)(XS)
    assert np.array_equal(wyn.Program.from_artifact(artifact)["main"](XS), expected)


def test_a_huge_constant_is_not_built(target):
    text = entry("zeros[x] + length(zeros)", "def zeros = replicate(2000000000, 0)")
    assert wyn.Program.from_artifact(compiled(text, target))["main"](5) == 2_000_000_000


def test_the_interpreter_refuses_to_build_it():
    main = wyn.loads(entry("replicate(2000000000, 0)[x]"), on="interp")["main"]
    with pytest.raises(wyn.DeviceError, match="limit of 100,000,000"):
        main(5)


def doubling(start, line):
    return start + "\n" + lines(line, 60)


PAST_A_LIMIT = {
    "abbreviations": (
        doubling("type t0 = i32", lambda i: f"type t{i + 1} = (t{i}, t{i})"),
        "10,000 parts",
    ),
    "constants": (doubling("def v0 = 1", lambda i: f"def v{i + 1} = (v{i}, v{i})"), "10,000 parts"),
    "instances": (
        entry("g60(x)", doubling("def g0(_) = 1", lambda i: f"def g{i + 1}(x) = g{i}((x, x))")),
        "20,000 parts",
    ),
    "module types": (
        doubling(
            "module type s0 = {}",
            lambda i: f"module type s{i + 1} = {{ module a: s{i} module b: s{i} }}",
        ),
        "50,000 uses of module types",
    ),
    "functors": (
        doubling(
            "functor F0(m: {}) = {}",
            lambda i: f"functor F{i + 1}(m: {{}}) = {{ module a = F{i}(m) module b = F{i}(m) }}",
        )
        + "\nmodule all = F60({})",
        "2,000 applications",
    ),
    "choices": (
        entry("let f = (+ x)" + " let f = if x > 0 then |y| f(y / 2) else f" * 60 + " in f(x)"),
        "20,000 other values",
    ),
    "recomputation": (
        "#[fragment] entry main(xs: []i32) f32 ="
        + " let xs = map2((*), xs, rotate(1, xs))" * 60
        + " in f32(xs[0])",
        "10,000 repeated statements",
    ),
    "versions": (
        helpers(
            "trace(xs[0])", "g(xs, k) + g(map((+ k), xs[..300] :> [300]i32), k)", "i32 = g60(xs, 3)"
        ),
        "2,000",
    ),
    "brackets": (entry("(" * 6000 + "x" + ")" * 6000), "5000 open constructs"),
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_one_error_names_the_limit(name):
    text, limit = PAST_A_LIMIT[name]
    with pytest.raises(wyn.CompileError) as refusal:
        compiled(text, "wgsl")
    (error,) = [each for each in refusal.value.diagnostics if each.severity == "error"]
    assert f"limit of {limit}" in error.message
    assert error.primary
