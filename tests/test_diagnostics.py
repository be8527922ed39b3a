"""How diagnostics look."""

import json
import re

from wyn.diagnostics.diagnostic import Diagnostic, Label
from wyn.diagnostics.render import excerpt, render, to_json
from wyn.diagnostics.source import Source, Span


def find(source, text):
    start = source.text.index(text)
    return Span(source, start, start + len(text))


MAIN = Source("main.wyn", "one two\n" + "\n" * 8 + "three four\nfive")
OTHER = Source("other.wyn", "six")
FULL = Diagnostic(
    "code",
    "message",
    Label(find(MAIN, "four\nfive"), "here"),
    (Label(find(OTHER, "six")), Label(find(MAIN, "two"), "above"), Label(find(MAIN, "three"))),
    "advice",
)


def test_labels_in_several_lines_and_files():
    assert render(FULL).splitlines() == [
        "error[code]: message",
        "  --> main.wyn:10:7",
        "   |",
        " 1 | one two",
        "   |     --- above",
        "...",
        "10 | three four",
        "   |       ^^^^ here",
        "   | -----",
        "  --> other.wyn:1:1",
        "   |",
        " 1 | six",
        "   | ---",
        "   = help: advice",
    ]


def test_without_a_source():
    assert render(Diagnostic("code", "text", None, severity="warning")) == "warning[code]: text"


def test_colour_adds_only_escapes():
    coloured = render(FULL, colour=True)
    assert coloured != render(FULL) == re.sub(r"\x1b\[[\d;]*m", "", coloured)


def test_carets_count_cells():
    source = Source("a", "\t\u4e16e\N{COMBINING ACUTE ACCENT}\x1b x\u754c")
    line, carets = excerpt(find(source, "x\u754c")).split("\n")
    assert "\x1b" not in line
    assert carets == " " * 9 + "^^^"


def test_a_long_line_is_cut_around_the_span():
    source = Source("a", "a" * 5000 + "here" + "b" * 5000)
    line, carets = excerpt(find(source, "here")).split("\n")
    assert len(line) < 200
    assert (line.index("here"), carets.strip()) == (carets.index("^"), "^^^^")


def test_a_span_at_the_end():
    assert excerpt(Span(OTHER, 3, 3)) == "six\n   ^"


def test_json():
    data = json.loads(json.dumps(to_json(FULL)))
    assert (data["severity"], data["code"], data["help"]) == ("error", "code", "advice")
    assert data["primary"] == {
        "path": "main.wyn",
        "line": 10,
        "column": 7,
        "end_line": 11,
        "end_column": 5,
        "text": "here",
    }
    assert len(data["secondary"]) == 3
