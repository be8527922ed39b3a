"""Each warning is given where it helps, and nowhere else."""

import pytest

import wyn

ENTRY = "#[compute] entry main(x: i32) i32 = x"


def warnings(text):
    return [each.code for each in wyn.compile(f"{text}\n{ENTRY}").diagnostics]


@pytest.mark.parametrize(
    ("call", "is_warned"),
    [
        ("reduce((+), 10, xs)", True),
        ("reduce(i32.(+), 1, xs)", True),
        ("reduce((*), 0, xs)", True),
        ("scan(|a, b| b + a, start, xs)", True),
        ("reduce(plus, -1, xs)", True),
        ("reduce(min, i32.lowest, xs)", True),
        ("reduce((&), 0, xs)", True),
        ("reduce((&&), false, map((> 0), xs))", True),
        ("reduce((*), 0.0, map(f32, xs))", True),
        ("reduce(|(a, b), (c, d)| (a + c, b * d), (1, 1), zip(xs, xs))", True),
        ("reduce((+), @[1, 0], map(|x| @[x, x], xs))", True),
        ("reduce_by_index([0], (+), 1, xs, xs)", True),
        ("reduce((+), 0, xs)", False),
        ("reduce((+), xs[0], xs)", False),
        ("reduce((&), -1, xs)", False),
        ("reduce(max, 0, xs)", False),
        ("reduce(min, 1e30, map(f32, xs))", False),
        ("reduce(max, f32.lowest, map(f32, xs))", False),
        ("reduce(|a, b| a + b + 1, -1, xs)", False),
        ("scan(|a, b| if b == -1 then a else b, -1, xs)", False),
        ("reduce(|a, b| if a.0 >= b.0 then a else b, (i32.lowest, -1), zip(xs, xs))", False),
    ],
)
def test_a_start_value_that_is_not_neutral(call, is_warned):
    text = f"def start = 3\ndef plus(a, b) = a + b\ndef f(xs: []i32) = {call}"
    assert warnings(text) == ["not-neutral"] * is_warned


@pytest.mark.parametrize(
    ("text", "codes"),
    [
        ("def f(x: f32) = -x ** 2", ["negated-base"]),
        ("def f(x: f32) = 1.0 + -2.0 ** x", ["negated-base"]),
        ("def f(x: f32) = (-x) ** 2 + -(x ** 2) - x ** -2", []),
        ("def f(x: i32) = #[inline] x", ["ignored-attribute"]),
        ("def f(#[uniform(binding=0)] x: i32) = x", ["ignored-attribute"]),
        ("module m = { def a = 1 }\ndef a = 2\nopen m", ["hidden-by-def"]),
        ("module m = { def a = 1 }\nopen m\ndef a = 2", []),
        ("def max = 2\ntype t = i32\nopen f32", []),
    ],
)
def test_others(text, codes):
    assert warnings(text) == codes


@pytest.mark.parametrize(
    "text",
    [
        "def f<T>(x: T) T = x + 300\ndef g = f(1u8)",
        "def g = let f(x) = x + 300 in (f(1), f(1u8))",
        "def g = let f(x) = x * 0.5 in (f(1.0), f(1i32))",
        "def g(h) = let f(x) = h(x) in (f(1i32), f(true))",
        "def g<T>(_a: T) = let f(x: T) = x in (f(1i32), f(true))",
    ],
)
def test_a_function_is_no_more_generic_than_its_body(text):
    with pytest.raises(wyn.CompileError, match="mismatch"):
        warnings(text)


def test_a_long_chain_of_local_functions_is_checked():
    chain = " ".join(f"let f{i + 1}(x) = f{i}(f{i}(x))" for i in range(40))
    assert warnings(f"def g(y: i32) = let f0(x) = x * 3 {chain} in f40(y)") == []


def test_a_start_value_of_the_wrong_type_is_only_an_error():
    source = """def start: {best: i32} = {best = 2.0}
      entry main(xs: []{best: i32}) i32 = reduce(|a, b| {best = a.best + b.best}, start, xs).best"""
    with pytest.raises(wyn.CompileError):
        wyn.compile(source, "wasm-baseline")
