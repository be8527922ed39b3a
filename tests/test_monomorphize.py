"""What specialisation makes, and that the core's verifier finds what is wrong."""

import re
from pathlib import Path

import pytest

import wyn
from wyn import stages
from wyn.core import ir
from wyn.core.verify import InvalidCore, verify, verify_functions
from wyn.diagnostics.source import Source
from wyn.options import Options
from wyn.prims.scalars import F32, I32

WORKLOADS = sorted((Path(__file__).parent.parent / "testfiles/workloads").glob("*.wyn"))


def specialise(text):
    checked = stages.parse(Source("test.wyn", text)).resolve().check()
    return checked.monomorphize(Options(verify=True))


def functions(text):
    return re.findall(r"^def ([\w.]+)", specialise(text).dump(), re.MULTILINE)


def lines(pattern, count):
    return "\n".join(pattern.format(n=n + 1, m=n) for n in range(count))


@pytest.mark.parametrize("path", WORKLOADS, ids=lambda path: path.stem)
def test_workloads_give_valid_core(path):
    text = path.read_text()
    assert len(specialise(text).program.entries) == text.count("#[compute]")


def test_one_function_for_each_reachable_choice_of_types():
    assert (
        functions("""
        def unreached(x: f64) = x
        def first(xs) = xs[0]
        #[compute] entry main(xs: []i32) i32 =
          first(xs) + first([1, 2]) + first([[1], [2]])[0] + first([[1, 2]])[0] + i32(first([1.0]))
    """)
        == ["first"] * 3
    )


def test_helpers_that_each_call_the_last_twice():
    helpers = "def f0(x) = x + x\n" + lines("def f{n}(x) = f{m}(f{m}(x))", 59)
    assert len(functions(helpers + "\n#[compute] entry main(x: i32) i32 = f59(x)")) == 60


def test_the_library_is_specialised_on_demand():
    program = specialise("").program
    function = program.library("soft.sin_f32")
    verify_functions([function])
    assert [param.type for param in function.params] == [F32]
    assert program.library("soft.sin_f32") is function


def test_filled_holes_are_zeros_of_the_promised_sizes():
    source = "#[compute] entry main(xs: [n]f32) (bool, vec2i32, [2]u32, [n]f32) = ???"
    flag, vector, fixed, sized = wyn.loads(source, on="interp", fill_holes=True).main([1, 2, 3])
    assert (flag, list(vector), list(fixed), list(sized)) == (False, [0, 0], [0, 0], [0, 0, 0])


@pytest.mark.parametrize(
    "text",
    [
        "def f(a0) =\n" + lines("let a{n} = a{m} + a{m}", 10_000) + " in a10000",
        "def f(x) = " + " + ".join(["x"] * 5_000),
        "def f(x) = [" + ", ".join(map(str, range(20_000))) + "][x]",
        "def f(x) =\n" + lines("if x == {n} then {m} else", 1_000) + " 0",
        "def f(x) = g0(x)\n" + lines("def g{m}(x) = g{n}(x)", 2_000) + "\ndef g2000(x) = x",
    ],
    ids=["lets", "terms", "table", "arms", "forward"],
)
def test_long_programs(text):
    assert "f" in functions(text + "\n#[compute] entry main(x: i32) i32 = f(x)")


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda add: setattr(add, "type", F32), "expected f32, found i32"),
        (lambda add: setattr(add, "args", add.args[:1]), "is applied to"),
        (lambda add: setattr(add, "args", (ir.Var(I32, add.span, "y"),) * 2), "not in scope"),
        (lambda add: setattr(add.args[1], "value", 1 << 31), "not a value of its type"),
    ],
)
def test_the_verifier_rejects(spoil, complaint):
    program = specialise("#[compute] entry main(x: i32) i32 = x + 1").program
    spoil(program.entries[0].function.body)
    with pytest.raises(InvalidCore, match=complaint):
        verify(program)
