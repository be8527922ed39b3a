"""Inferred types, the advice in errors, holes, imports, and programs at the limits of size."""

import pytest

from wyn import stages
from wyn.check.program import check_prelude, inferred_types
from wyn.diagnostics.source import Source
from wyn.errors import CompileError
from wyn.options import Options
from wyn.syntax.files import read_source


def check(text):
    return stages.parse(Source("test.wyn", text)).resolve().check()


def errors(text):
    with pytest.raises(CompileError) as caught:
        check(text)
    return caught.value.diagnostics


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("def f = 1", "i32"),
        ("def f = 1 + 2.0", "f32"),
        ("def f = @[1, 2] * 2u32", "vec2u32"),
        ("def f(x) = x * 2.0", "T -> T"),
        ("def f(x) = x + x", "T -> T"),
        ("def f(v: vec3f32, k) = v * k", "vec3f32 -> vec3f32 -> vec3f32"),
        ("def f(v) vec2f32 = v * 2.0", "vec2f32 -> vec2f32"),
        ("def f(m: mat2x3f32, v) vec3f32 = m * v", "mat2x3f32 -> vec2f32 -> vec3f32"),
        ("def f<A>(x: A) A = x + 1u32", "u32 -> u32"),
        ("def f(v) = magnitude(v)", "vecN<T> -> T"),
        ("def f(x: f64, n) = x ** n", "f64 -> f64 -> f64"),
        ("def f(m: mat2x3f32, n: mat4x2f32) = m * n", "mat2x3f32 -> mat4x2f32 -> mat4x3f32"),
        ("def f(m: mat2x3f32) = transpose(m)", "mat2x3f32 -> mat3x2f32"),
        ("def f(g, xs: [n]A) = map(g, xs)", "(A -> T) -> [n]A -> [n]T"),
        ("def N = 3u32  def f = 0u32..<N * 2", "[6]u32"),
        ("def f = 9..7..>0", "[5]i32"),
        ("def f = replicate(-1, true)", "[0]bool"),
        ("def f(xs: [8]f32) = xs[2..]", "[8]f32 -> [6]f32"),
        ("def f(c) = if c then [1] else [1, 2]", "bool -> [?]i32"),
        ("def f = loop xs = [1, 2] for i < 3 do map((+ i), xs)", "[2]i32"),
        ("type p = { x: f32 }  def f(a: p) = [a]", "p -> [1]p"),
    ],
)
def test_inferred_type(text, expected):
    assert check(text).dump().splitlines()[-1] == f"f: {expected}"


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("def speed = 1  def f = sped", "`speed`"),
        ("def f(x: f32) = sin(x)", "`open f32`"),
        ("def f(x: f32, i: i32) = x * i", "`f32(i)`"),
        ("def f(x: f32, i: i32) = i * x", "`f32(i)`"),
        ("def f(v: vec2f32, i: i32) = v * i", "`f32(i)`"),
        ("def f(i: i32) = i * 0.5", "`f32(i)`"),
        ("def f(v: vec2f32) = length(v)", "`magnitude`"),
        ("def f(n: i32) i32 = f(n - 1)", "`loop`"),
        ("def f = vec3(1.0, 2.0, 3.0)", "`@[x, y, z]`"),
        ("def f = vec3f32(1.0, 2.0, 3.0)", "`@[x, y, z]`"),
        ("def f(p: { ahead: i32 }) = p.ahed", "`ahead`"),
        ("def f(xs, ys) = map(|a, b| a + b, xs, ys)", "`map2`"),
        ("def f(v: vec2f32) = sin(v)", "`vec.sin`"),
        ("open f32  def f(v: vec2f32) = sin(v)", "`vec.sin`"),
        ("open f32  def f(v: vec2f32) = lerp(v, v, 0.5)", "`mix`"),
        ("open f32  def f(xs: []f32) = sqrt(xs)", "`map(sqrt, xs)`"),
        ("open f32  def f = atan(1.0, 2.0)", "`atan2(y, x)`"),
        ("def f(v: vec2f32) = vec.atan2(v, 2.0)", "`@[2.0, 2.0]`"),
        ("def f(v: vec2f32) = i32(v)", "`vec2i32(v)`"),
        ("def f(v: vec2f32) = v == 0.0", "`@[0.0, 0.0]`"),
        ("def f(v: vec2f32) = clamp(0.0, 1.0, v)", "given one as `x`"),
        ("def f(xs: []f32) = map(xs, |x| x)", "`map(f: A -> B, xs: [n]A)`"),
        ("def f(xs: []f32) = reduce((+), xs)", "ne: A"),
        ("def f(xs: []f32) = max(xs)", "`f32.maximum(xs)`"),
        ("def f(x: f32) = inversesqrt(x)", "`f32.rsqrt`"),
        ("def f(x: f64) = f64.erf(x)", "`stats64.erf`"),
        ("def ranges = 1  def f = range", "`ranges`"),
        ("def f = mat2(1.0, 0.0, 0.0, 1.0)", "by its columns"),
        ("def f(x: f32) = x + 1.0 // increment", "comments start with `--`"),
        ("def f(x: f32) = 1.0 // x", "comments start with `--`"),
        ("def f(x: f32) = x ^ 2", "`**`"),
        ("def f(x: f32) = 0.0 < x < 1.0", "`a < b && b < c`"),
    ],
)
def test_advice(text, advice):
    (error,) = errors(text)
    assert advice in error.help


def test_a_mismatch_shows_both_branches_in_the_users_terms():
    (error,) = errors("type p = { x: f32 }\ndef f(c: bool, a: p) = if c then a else a.x")
    assert (error.primary.span.text, error.primary.text) == ("a.x", "this is `f32`")
    assert [(label.span.text, label.text) for label in error.secondary] == [
        ("a", "but this is `p`")
    ]


def test_syntax_name_and_type_errors_come_in_one_run_in_source_order():
    found = errors("def a: f32 = true\ndef b = (\ndef c = b + d\ndef e = a + c")
    assert [error.code for error in found] == ["type-mismatch", "syntax", "unknown-name"]


def test_holes_report_their_types_and_stop_compilation():
    checked = check("def f(v: vec2f32) (f32, [2]i32) = (dot(v, ???), ???)")
    assert [hole.message.split("`")[1] for hole in checked.holes] == ["vec2f32", "[2]i32"]
    with pytest.raises(CompileError, match="hole"):
        checked.monomorphize(Options())


def test_inferred_types_cover_definitions_and_variables():
    checked = check("def f(xs: []f32) = let total = f32.sum(xs) in map(|x| x / total, xs)")
    found = {span.text: type for span, type in inferred_types(checked.program)}
    assert found == {"f": "[]f32 -> []f32", "xs": "[]f32", "total": "f32", "x": "f32"}


def test_the_whole_prelude_checks():
    assert check_prelude() == []


def test_an_import_cycle_names_its_files(tmp_path):
    (tmp_path / "a.wyn").write_text('import "b"')
    (tmp_path / "b.wyn").write_text('import "a"\ndef x = from_a')
    with pytest.raises(CompileError) as caught:
        stages.parse(read_source(tmp_path / "a.wyn")).resolve().check()
    (error,) = caught.value.diagnostics
    assert error.code == "import-cycle" and error.message.count("a.wyn") == 2


def test_files_that_each_import_all_the_earlier_ones(tmp_path):
    for n in range(40):
        imports = "".join(f'import "f{earlier}"\n' for earlier in range(n))
        (tmp_path / f"f{n}.wyn").write_text(f"{imports}def x{n} = max({'x0' if n else 0}, 1)")
    resolved = stages.parse(read_source(tmp_path / "f39.wyn")).resolve()
    assert len(resolved.sources) == len(resolved.check().program.definitions) == 40


def lines(pattern, count):
    return "\n".join(pattern.format(n=n + 1, m=n) for n in range(count))


@pytest.mark.parametrize(
    "text",
    [
        "type t0 = i32\n" + lines("type t{n} = (t{m}, t{m})", 40) + "\ndef f(x: t40) = x",
        "def f(a0: i32) =\n" + lines("let a{n} = (a{m}, a{m})", 40) + " in a40",
        "def f(a0: i32) =\n" + lines("let a{n} = [a{m}]", 1000) + " in a1000",
        "def f0(x) = (x, x)\n" + lines("def f{n}(x) = f{m}(f{m}(x))", 40),
        "functor F0(X: {}) = X\n"
        + lines("functor F{n}(X: {{}}) = F{m}(F{m}(X))", 40)
        + "\nmodule m = F40({})",
    ],
    ids=["abbreviations", "pairs", "arrays", "functions", "functors"],
)
def test_growth_is_refused(text):
    assert {error.code for error in errors(text)} == {"too-large"}
