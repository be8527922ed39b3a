"""`wyn fmt` keeps every token and comment, and its result depends on nothing else."""

import random
import re
from pathlib import Path

import pytest

import wyn
from fuzz.campaign import draw
from wyn.diagnostics.source import Source
from wyn.errors import CompileError
from wyn.formatter import concrete, formatted

ROOT = Path(__file__).parent.parent
FOLDERS = ("benchmarks", "examples", "prelude", "testfiles", "tests")
OURS = [path for folder in FOLDERS for path in sorted((ROOT / folder).rglob("*.wyn"))]
IN_DOCS = [
    block
    for page in (ROOT / "SPECIFICATION.md", *ROOT.glob("docs/*.md"))
    for block in re.findall(r"```wyn\n(.*?)```", page.read_text(), re.DOTALL)
]
ODD = """
def a(x) = - -x + (x -) + (* 2) + ( + ) + (.x.y) + (.[0]) + xs[1.. .5] + xs[..] + xs[a..b..] + !-x
def b<[n], T>(f: (k: i32) -> ?[m] [j]. [m]*[]T, g: t<[3], u<T>>) ?a b. T = |x,| || $f(_, 1,)
module m = \\(p: {sig f[n][m](x: t) t include u} with t = i32) : r -> f(p) q
module type s = (a: t) -> {module m: t  type~ t<A>} def c = x with .xy += 1 with a.0 = 2 :> t
#[a(b=[1, 2x2], c="--")] local def d = let [n] xs: [n]i32 = (1,) in m.(x `f` y i32.+ z)
"""


def fmt(text):
    return formatted(Source("test.wyn", text))


def tokens(text):
    pending, found = [concrete.parse(Source("test.wyn", text))], []
    while pending:
        tree = pending.pop()
        if isinstance(tree, concrete.Node):
            pending += reversed(tree.children)
        else:
            found.append(tree)
    return found


def essence(text):
    found = tokens(text)
    is_last = [following.kind in ")]}>|" for following in found[1:]] + [False]
    code = [
        (x.kind, x.text)
        for x, last in zip(found, is_last, strict=True)
        if x.kind != "," or not last
    ]
    return code, [comment.text for token in found for comment in token.comments]


def holds(text):
    once = fmt(text)
    assert essence(once) == essence(text)
    assert fmt(once) == once


def parsing(texts):
    for text in texts:
        try:
            tokens(text)
        except CompileError:
            continue
        yield text.replace("^ error:", "").replace("^ warning:", "")


@pytest.fixture(scope="module")
def sources():
    fuzzed = [case.source() for seed in range(3) for case in draw(seed, 20)]
    return [ODD, *fuzzed, *parsing([*IN_DOCS, *(path.read_text() for path in OURS)])]


def test_only_white_space_and_trailing_commas_change(sources):
    for text in sources:
        holds(text)


def test_a_comment_can_be_anywhere(sources):
    choose = random.Random(0).choices
    gaps = [" ", "\n\n", " -- after\n", "\n-- above\n", "\n\n-- one\n\n-- two\n"]
    for text in [ODD] * 40 + sources[::4]:
        holds("".join(choose(gaps, [12, 1, 1, 1, 1])[0] + token.text for token in tokens(text)))


@pytest.mark.parametrize("section", ["( + )", "( - )", "( i32 . ( + ) )", "( + 1 )", "( .1 )"])
def test_a_comment_inside_a_section(section):
    argument = {"( + 1 )": "2", "( .1 )": "(2, 3)"}.get(
        section, "4, 1" if "-" in section else "2, 1"
    )
    text = f"def ( +^ ) (a, b) = a * b entry main() i32 = 1 +^ {section}({argument})"
    holds(text := text.replace(" ", " -- why\n"))
    assert wyn.loads(text, "interp").main() == wyn.loads(fmt(text), "interp").main() == 3


def test_the_old_layout_does_not_matter(sources):
    for text in sources[::3]:
        words = [token.text for token in tokens(text)]
        assert fmt(" ".join(words)) == fmt("\n\t".join(words))


def test_the_style():
    long = "argument_" * 5
    text = f"""#[compute] entry f({long}1:f32,{long}2:f32)f32=let a=1 --one
      let b=[1,2,]in match a case 0->tabulate(n,|i|{long}1+{long}2)case _->if a then b else c"""
    assert fmt(text) == (
        f"#[compute]\nentry f(\n  {long}1: f32,\n  {long}2: f32,\n) f32 =\n"
        "  let a = 1 --one\n  let b = [1, 2] in\n  match a\n"
        f"  case 0 -> tabulate(n, |i|\n    {long}1 + {long}2)\n  case _ -> if a then b else c\n"
    )


def test_checking_and_writing(cli, tmp_path):
    (path := tmp_path / "a.wyn").write_text("def x=1")
    (tmp_path / "broken.wyn").write_text("def  y = (1")
    assert "a.wyn is not formatted" in cli("fmt", "--check", "a.wyn", status=1).err
    assert "-def x=1\n+def x = 1\n" in cli("fmt", "--diff", "a.wyn", status=1).out
    assert path.read_text() == "def x=1"
    assert "broken.wyn:1" in cli("fmt", ".", status=1).err
    assert (path.read_text(), (tmp_path / "broken.wyn").read_text()) == (
        "def x = 1\n",
        "def  y = (1",
    )
    cli("fmt", "--check", "a.wyn")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "latin-1"])
def test_a_file_stays_as_it_was_saved(cli, tmp_path, encoding):
    (path := tmp_path / "a.wyn").write_bytes("-- café\r\ndef x=1".encode(encoding))
    cli("fmt", "a.wyn")
    assert path.read_bytes() == "-- café\r\ndef x = 1\r\n".encode(encoding)
