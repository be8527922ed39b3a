"""The server's analysis through random edits: it redoes little, and agrees with the compiler.

python tests/test_lsp_edits.py FIRST_SEED COUNT
"""

import random
import sys
from contextlib import suppress

import pytest
from lsprotocol import types as lsp

from mutation import ROOT, damage
from wyn import stages
from wyn.check.program import check_program
from wyn.core.depth import deep
from wyn.diagnostics.source import Source
from wyn.lsp import completion, hover, navigation, outline, renaming
from wyn.lsp.cursor import Cursor
from wyn.lsp.problems import problems
from wyn.lsp.project import Project
from wyn.syntax import ast

FILES = [path for path in sorted(ROOT.rglob("*.wyn")) if 300 < path.stat().st_size < 3200]
PROGRAM = """\
type pair = (f32, f32)
def first((a, _): pair) = a
def double(x: f32) = 2.0 * x
def quadruple(x: f32) = double(double(x))
def report(x: f32) = (quadruple(x), true)
def apart(x: i32) = x + 1
"""


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("def double", "-- | Twice.\ndef double", {"double"}),
        ("def double", "-- A comment.\n\ndef double", set()),
        ("2.0 * x", "x + x", {"double"}),
        ("x + 1", "x + (", set()),
        ("double(double(x))", "double(x) > 0.0", {"quadruple", "report"}),
        ("(f32, f32)", "(i32, i32)", {"first"}),
        ("def apart", "def double = 1\ndef apart", {"double", "quadruple"}),
    ],
)
@pytest.mark.parametrize("frame", ["{}", "module a = {{ module b = {{\n{}}} }}"])
def test_only_what_an_edit_touches_is_checked_again(tmp_path, frame, old, new, expected):
    project, path = Project(), tmp_path.resolve() / "a.wyn"
    for text in (PROGRAM, PROGRAM.replace(old, new)):
        project.open(path.as_uri(), frame.format(text))
        analysis = project.analysis(str(path))
    assert {name.removeprefix("a.b.") for name in analysis.rechecked} == expected


def edit(text, history, rng):
    lines = text.split("\n")
    match rng.randrange(8):
        case 0 | 1:
            return rng.choice(history[:2])
        case 2:
            lines.insert(rng.randrange(len(lines)), rng.choice(["", "-- | A note.", *lines]))
        case 3:
            line = lines.pop(rng.randrange(len(lines)))
            lines.insert(rng.randint(0, len(lines)), rng.choice(["", line]))
        case _:
            code = [n for n, line in enumerate(lines) if line and not line.startswith("--")]
            number = rng.choice(code or [0])
            lines[number] = damage(lines[number], rng).replace("\r", "").lstrip("\ufeff")
    return "\n".join(lines)


def summary(diagnostics, locate):
    return sorted(
        (each.code, each.message, [str(locate(label.span)) for label in labels if label])
        for each in diagnostics
        for labels in [(each.primary, *each.secondary)]
    )


def is_nameless(declaration):
    return isinstance(declaration, ast.Broken) and declaration.name is None


def ask_everything(cursor):
    hover.hover(cursor)
    hover.signature_help(cursor)
    completion.complete(cursor)
    navigation.definition(cursor)
    navigation.references(cursor, True)
    with suppress(renaming.Refusal):
        renaming.rename(cursor, "renamed")
    outline.symbols(cursor)
    whole = lsp.Range(lsp.Position(0, 0), lsp.Position(10_000, 0))
    outline.inlay_hints(cursor.project, cursor.path, whole)


@deep
def session(seed):
    rng, project = random.Random(seed), Project()
    file = rng.choice(FILES).resolve()
    path, history = str(file), [file.read_text("utf-8")]
    if seed % 2:
        first, _, rest = history[0].partition("\n\n")
        history = [f"module inner = {{\n{first}\n\nmodule deeper = {{\n{rest}}}\n}}\nopen inner\n"]
    for _ in range(8):
        project.open(file.as_uri(), text := history[-1])
        _, diagnostics, holes = check_program(stages.parse(Source(path, text)).resolve().resolver)
        found = summary(project.analysis(path).diagnostics, project.locate)
        expected = summary([*diagnostics, *holes], lambda span: span)
        if any(is_nameless(piece.declaration) for piece in project.document(path).pieces):
            # It might declare anything, so the compiler holds back errors that the server knows.
            assert all(each in found for each in expected), text
        else:
            assert found == expected, text
        assert sum(map(len, problems(project, path).values())) == len(found)
        if rng.random() < 0.1:
            ask_everything(Cursor(project, path, rng.randint(0, len(text))))
        history.append(edit(text, history, rng))


def test_random_edits_give_the_diagnostics_of_the_compiler():
    for seed in range(16):
        session(seed)


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    for seed in range(first, first + count):
        print(f"seed {seed}", end="\r")
        session(seed)
