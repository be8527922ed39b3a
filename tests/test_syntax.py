"""What the parser makes of programs, right and wrong."""

import math
import random
import re
from pathlib import Path

import pytest

from wyn.diagnostics.render import render
from wyn.diagnostics.source import Source
from wyn.errors import CompileError
from wyn.prims.scalars import F16, F32
from wyn.syntax import ast
from wyn.syntax.parser import MOST_ERRORS, parse, parse_expression
from wyn.syntax.printer import dump, show

WORKLOADS = sorted(Path(__file__).parent.parent.glob("testfiles/workloads/*.wyn"))


def expression(text):
    return parse_expression(Source("test.wyn", text))


def file(text):
    return parse(Source("test.wyn", text))


def declarations(text):
    parsed = file(text)
    assert [render(diagnostic) for diagnostic in parsed.diagnostics] == []
    return parsed.declarations


def one_line(node):
    return " ".join(show(node).split()).replace("[ ", "[")


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("a - b - c", "(a - b) - c"),
        ("a ** b ** c", "(a ** b) ** c"),
        ("-k ** 2", "(-k) ** 2"),
        ("m & 1 == 0", "(m & 1) == 0"),
        ("a | b & c ^ d", "((a | b) & c) ^ d"),
        ("h >> 4 + s", "h >> (4 + s)"),
        ("a || b && c < d", "a || (b && (c < d))"),
        ("a + b // c %% d", "a + ((b // c) %% d)"),
        ("0..<n + 1", "0..<(n + 1)"),
        ("1..n", "1..<n"),
        ("a + b : i32 :> t", "((a + b) : i32) :> t"),
        ("a <+> b + c", "a <+> (b + c)"),
        ("a **> b * c", "(a **> b) * c"),
        ("a => b && c", "(a => b) && c"),
        ("a geo.* b + c", "(a geo.* b) + c"),
        ("a*-b", "a * (-b)"),
        ("a<-1", "a < (-1)"),
        ("ok&&!b", "ok && (!b)"),
        ("a--b", "a"),
        ("t.0.1", "(t.0).1"),
        ("r.1-0.5", "(r.1) - 0.5"),
        ("f\n(x)\n[0]\n-1", "f(x)[0] - 1"),
        ("2 * if c then 1 else n + 1", "2 * (if c then 1 else (n + 1))"),
        ("-if c then 1 else 2", "-(if c then 1 else 2)"),
        ("|x| x : i32", "|x| (x : i32)"),
        ("|s: #on | #off| 1", "|(s: #on | #off)| 1"),
        ("|x|-x", "|x| (-x)"),
        (
            "let a = if c then 1 else 2 let b = 3 in b",
            "let a = (if c then 1 else 2) in let b = 3 in b",
        ),
        (
            "match a case 1 -> match b case 2 -> 3 case _ -> 4",
            "match a case 1 -> (match b case 2 -> 3 case _ -> 4)",
        ),
        ("p + v with .x = a + b with .y *= c", "p + ((v with .x = (a + b)) with .y *= c)"),
        ("-v with .x = 1", "(-v) with .x = 1"),
        ("a with [0] = 1 ..< n", "(a with [0] = 1)..<n"),
        ("x |> f(a) |> g", "g(f(a, x))"),
        ("x |> f()", "f(x)"),
        ("x |> #some", "#some(x)"),
        ("x |> $f(_, a)", "f(x, a)"),
        ("a + b |> f `m.g` c", "m.g(f(a + b), c)"),
        ("$f(a, b)", "f(a, b)"),
        ("f()", "f(())"),
        ("{x, y = 1,}", "{x = x, y = 1}"),
        ("#[unroll] x + 1", "x + 1"),
        ("loop (a, {b}) for i < n do c", "loop (a, {b = b}) = (a, {b = b}) for i < n do c"),
        ("index + local + resource", "(index + local) + resource"),
    ],
)
def test_means_the_same_as(text, meaning):
    assert show(expression(text)) == show(expression(meaning))


@pytest.mark.parametrize(
    ("text", "tree"),
    [
        ("(*)", "(Lambda [$0 $1] (* $0 $1))"),
        ("(-)", "(Lambda [$0 $1] (- $0 $1))"),
        ("(* a + b)", "(Lambda [$0] (* $0 (+ a b)))"),
        ("(!= 0)", "(Lambda [$0] (!= $0 0))"),
        ("(2.0 -)", "(Lambda [$0] (- 2.0 $0))"),
        ("(- x)", "(- x)"),
        ("(.pos.x)", "(Lambda [$0] (Project (Project $0 pos) x))"),
        ("(.[0])", "(Lambda [$0] (Index $0 [0]))"),
        ("(.0)", "0.0"),
        ("-2147483648", "-2147483648"),
        ("-(1)", "(- 1)"),
        ("m.(+)", "(Project m +)"),
        ("a.b.(-x)", "(LocalOpen a.b (- x))"),
        (
            "a[i..j, ..j, i + 1.., ..]",
            "(Index a [(Slice i j) (Slice _ j) (Slice (+ i 1) _) (Slice _ _)])",
        ),
        ("a[(i..j)]", "(Index a [(Range i _ j ..<)])"),
        ("1..4..>11", "(Range 1 4 11 ..>)"),
        ("s with a.0 -= 1", "(Update s (FieldPlace [a 0]) - 1)"),
        ("$m.f(_, x)", "(Partial (Project m f) [_ x])"),
        ("#c(a, b)", "(Constructor c [a b])"),
        ("if a then 1 else if b then 2 else 3", "(If [[a 1] [b 2]] 3)"),
        (
            "let a = 1 let b = 2 in let c = 3 in c",
            "(Let [(LetValue [] a 1) (LetValue [] b 2) (LetValue [] c 3)] c)",
        ),
        (
            "x : a -> (n: b) -> (c -> d)",
            "(Ascription x (FunctionType [[_ a] [n b]] (FunctionType [[_ c]] d)) false)",
        ),
        (
            "x : g<[4], [4]h<T>>",
            "(Ascription x (NamedType g [(SizeArgument 4) (ArrayType 4 (NamedType h [T]))]) false)",
        ),
        (
            "x :> ?k m. *[k]t",
            "(Ascription x (ExistentialType [k m] (UniqueType (ArrayType k t))) true)",
        ),
        (
            "match x case -1 | 2 if g -> y",
            "(Match x [(Case (OrPattern [(LiteralPattern -1) (LiteralPattern 2)]) g y)])",
        ),
    ],
)
def test_tree(text, tree):
    assert one_line(expression(text)) == tree


@pytest.mark.parametrize(
    ("text", "value", "suffix"),
    [
        ("1_000", 1000, None),
        ("007", 7, None),
        ("0xFFu8", 255, "u8"),
        ("0x1f32", 0x1F32, None),
        ("0b1_01i64", 5, "i64"),
        (".5", 0.5, None),
        ("1e-5f64", 1e-5, "f64"),
        ("0x1.8p1f16", 3.0, "f16"),
        ("1e999", math.inf, None),
        ("0x1p99999", math.inf, None),
        ("1e-99999999999", 0.0, None),
    ],
)
def test_number(text, value, suffix):
    literal = expression(text)
    assert (literal.value, type(literal.value), literal.suffix) == (value, type(value), suffix)


def test_a_float_is_rounded_once():
    above_a_tie = expression("1.00000005960464477539062500001")
    assert F32.fit(above_a_tie.value) == 1.0
    assert F32.fit(above_a_tie.narrowing) == 1 + 2**-23
    assert F32.fit(expression("1.000000059604644775390625").narrowing) == 1.0
    assert F16.fit(expression("-0x1.00200000000000001p0").narrowing) == -1 - 2**-10


def test_spans_take_in_parentheses():
    product = expression(" (a + b) * f(c) ")
    assert (product.span.text, product.left.span.text) == ("(a + b) * f(c)", "(a + b)")


def test_modules():
    parsed = declarations("""
        module type s = { type t  type~ u = ?k. [k]t  sig (+)[n]: t -> t  module m: r  include q }
        functor F(X: s with t = i32)(Y: s) : s = { local open X  def f<T, [n]>() = 1 }
        module m = F(a) b : s
        module g = \\(X: s) -> import "x"
        module native : s -> (Y: s) -> s
        local import "y"
        open f32 resource r: image2d { size = 320x200 usages = [sampled,], history = 1 }
        let k: i32 = 3
    """)
    kinds = [type(declaration).__name__ for declaration in parsed]
    assert kinds == [
        "ModuleTypeDef",
        *["ModuleDef"] * 3,
        "ModuleSig",
        "Local",
        "Open",
        "Resource",
        "Def",
    ]
    assert one_line(parsed[2].module) == "(AscribedModule (Application (Application F a) b) s)"
    assert isinstance(parsed[1].module.body.body, ast.AscribedModule)


def test_entry_attributes_and_doc():
    _, entry, extern = declarations("""
        -- Not this.

        def a = 1 -- Nor this.
        -- | Draws.
        --   Twice.
        #[vertex]
        entry v(#[vertex_slot(0)] p: vec4f32)
          (#[builtin(position)] vec4f32, (#[varying(0)] f32)) = p
        #[linked("sym")] extern e(x: f32) f32
    """)
    assert entry.doc == "Draws.\n  Twice."
    assert [word.name.text for word in entry.parameters[0].attributes] == ["vertex_slot"]
    assert [words[0].name.text for words in entry.component_attributes] == ["builtin", "varying"]
    assert (extern.symbol, extern.doc) == ("sym", "")


def test_part_of_a_source():
    source = Source("test.wyn", "junk\ndef a = 1\n+ 2")
    [definition] = parse(source, 5, 15).declarations
    assert (definition.span.text, definition.span.position) == ("def a = 1", (2, 1))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("def f = ", "expected an expression, found the end of the input"),
        ("def f(x: ) = 1", "expected a type, found `)`"),
        ("def f = let = 1 in 2", "expected a pattern"),
        ("def f = x.\ndef g = 1", "expected a field, found `def`"),
        ("def f = g(1\ndef g = (1)", "this is never closed"),
        ("def f = if a then b", "always has an `else`"),
        ("def f = let a = 1", "ends with `in`"),
        ("def loop = 1", "`loop` is a keyword"),
        ("// the type of it", "comments start with `--`"),
        ("def f = 1 // it is open", "comments start with `--`"),
        ("/* a\ntype of comment */", "comments start with `--`"),
        ("def f = 1;", "no semicolons"),
        ("def f = map (+1) xs", "a section too"),
        ("def f = g(1., 2)", "digit after its point"),
        ("def f = 1. -- one\ndef g = 2", "digit after its point"),
        ("def f = 1.e3", "digit after its point"),
        ("def f = 1.0f", "a suffix is a whole type"),
        ("def f = map(\\x -> x, xs)", "`|x| body`"),
        ("def f = g x", "arguments go in parentheses"),
        ("def f(x: i32) -> i32 = x", "directly after the `)`"),
        ("def f = c ? 1 : 2", "`if c then a else b`"),
        ("def f = if a = b then 1 else 2", "equality is `==`"),
        ("def f = 1 + _", "`f(_, x)`"),
        ("def f = a and b", "`&&`, `||` and `!`"),
        ("def f = (x as i32)", "`i32(x)`"),
        ("def f = let x += 1 in x", "another `let`"),
        ("def f = let v.x = 1 in v", "`let v = v with .x = 1.0`"),
        ("def f = for i < 3 do i", "names its state first"),
        ("def f = { a: 1, b: 2 }", "a record is written"),
        ("def f = match x with case _ -> 1", "without `with`"),
        ("def f = xs[1:3]", "`xs[i..j]`"),
        ("float f(vec3 p) {\n  return 1.0;\n}", "a function is written"),
        ("def f = a \N{MINUS SIGN} b", "U+2212 MINUS SIGN"),
        ("def f =\N{NO-BREAK SPACE}1", "plain space"),
        ("def f\N{ZERO WIDTH SPACE} = 1", "invisible"),
        ("import \N{LEFT DOUBLE QUOTATION MARK}a", 'write `"`'),
        ("def f = 1" + "0" * 5000, "limit of 1000 characters"),
        ("def f = " + "(" * 100_000, "nested deeper than the limit"),
    ],
    ids=lambda text: text[:30],
)
def test_one_error_that_says(text, words):
    [diagnostic] = file(text).diagnostics
    assert words in render(diagnostic)


def outline(declarations):
    def name(node):
        text = node.name.text if node.name else "?"
        if isinstance(node, ast.Broken):
            return f"!{text}"
        if isinstance(node, ast.ModuleDef):
            return f"{text}{{{outline(node.module.declarations)}}}"
        return "#" * len(getattr(node, "attributes", ())) + text

    return " ".join(map(name, declarations))


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("def a = ; def b = 1 def (+) = )", "!a b !+"),
        ("def a = (1 +\n#[compute]\nentry b() i32 = 1", "!a #b"),
        ("#[compute entry a() i32 = 1\ndef b = 1", "!a b"),
        ("def a = let x = f(1\n  let y = 2 in y\nlet b = 1", "!a b"),
        ("def a = {x = 1\ndef b = 1", "!a b"),
        ("module m = {\n def a = {x = ;}\n def b = 1\n def c = }\ndef d = 1", "m{!a b !c} d"),
        ("module m : = {\ndef a = 1\n}\ndef b = 1", "!m b"),
        ("module type s = {\n val a: i32\n sig b: i32\n}\ntype t = i32", "!s t"),
        ("module m = { def a = 1 } ; def b = 1", "!m b"),
        ("def a = 1\nmodule m = { def b = 1", "a !m"),
        ("}\ndef a = 1", "!? a"),
        ("module m = { def a = 1..2..3 def b = 1 } type T = i32", "m{!a b} !T"),
    ],
)
def test_recovery(text, names):
    parsed = file(text)
    assert outline(parsed.declarations) == names
    assert len(parsed.diagnostics) == names.count("!")


def test_errors_stop_at_a_limit():
    assert len(file("def a = ;\n" * 1000).diagnostics) == MOST_ERRORS


@pytest.mark.parametrize("text", ["", "1 2", "[1,", "1..2..3", "def f = 1"])
def test_not_an_expression(text):
    with pytest.raises(CompileError) as raised:
        expression(text)
    assert "test.wyn:1:" in str(raised.value)


def test_long_chains_are_flat():
    assert len(expression("let x = x in " * 10_000 + "x").bindings) == 10_000
    assert len(expression("if c then 1 else " * 2000 + "0").branches) == 2000
    assert len(expression(f"[{'1, ' * 20_000}]").items) == 20_000
    assert show(expression("x" + " + x" * 5000)).count("+") == 5000
    assert show(expression("(" * 1000 + "x" + ")" * 1000)) == "x"


def test_a_deep_loop_state_does_not_exhaust_the_stack():
    parsed = file(f"def f = loop {'(' * 2000}x{', ())' * 2000} while c do x")
    assert {diagnostic.code for diagnostic in parsed.diagnostics} == {"loop-without-start"}


def test_damaged_programs_get_diagnostics():
    chance = random.Random(1)
    for path in WORKLOADS:
        text = path.read_text()
        assert declarations(text)
        pieces = re.findall(r"\w+|\s+|.", text)
        for _ in range(20):
            damaged = list(pieces)
            for _ in range(3):
                damaged[chance.randrange(len(damaged))] = chance.choice(pieces)
            parsed = file("".join(damaged))
            assert ("(Broken" in dump(parsed)) == bool(list(map(render, parsed.diagnostics)))
