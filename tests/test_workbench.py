"""Libraries, their pages and tests, the REPL, notebooks and timelines."""

import io
import json
from pathlib import Path

import pytest
from IPython.core.interactiveshell import InteractiveShell

import wyn

LIBRARY = """\
-- Shapes
--
-- Areas, where a < b.

-- | Doubles it.
-- run: twice(2) == 4
-- run: twice(1.5f64) == 3
def twice(x) = x + x
def thrice<T>(
  x: T,
) T = 3 * x

local def hidden = 1

-- run: discs.areas(|r| r * r, [1.0, 2.0]) == ([1, 4], {count = 2})
-- run: discs.areas(|r| [r][1], [1.0]) fails: out of bounds
module discs = {
  -- | By `f`.
  def areas(f: f32 -> f32, radii: []f32) = (map(f, radii), {count = length(radii)})
}

-- run: test() == 2
entry test() i32 = twice(1)
entry kept() i32 = 1
"""


def test_a_def_is_tested(cli):
    Path("shapes.wyn").write_text(LIBRARY)
    assert "16 passed" in cli("test", "shapes.wyn", "--on=interp", "--on=wasm").out
    Path("shapes.wyn").write_text(LIBRARY.replace("== 4", "== 5"))
    assert "twice(2)\n    expected 5" in cli("test", "shapes.wyn", "--on=interp", status=1).out


def test_a_package_is_imported_without_its_tests(cli, tmp_path, monkeypatch):
    (package := tmp_path / "site" / "geometry").mkdir(parents=True)
    (package / "__init__.py").write_text("raise SystemExit")
    (package / "geometry.wyn").write_text(LIBRARY)
    (package / "more.wyn").write_text("def five = 5\n-- run: test() == 5\nentry test() i32 = five")
    monkeypatch.syspath_prepend(package.parent)
    source = 'import "geometry"\nimport "geometry/more"\nentry main() i32 = twice(five)'
    program = wyn.loads(source, "wasm")
    assert (program.main(), set(program.entries)) == (10, {"kept", "main"})
    Path("geometry.wyn").write_text("def twice(x: i32) = 0")
    assert wyn.loads(source, "wasm").main() == 0


def test_a_page(cli):
    Path("shapes.wyn").write_text(LIBRARY)
    assert cli("doc", "shapes.wyn").out.splitlines() == [
        *["# Shapes", "", "Areas, where a &lt; b.", "", "| Name | Meaning |", "|---|---|"],
        "| `twice(x)`<br>`thrice<T>(x: T) T` | Doubles it. |",
        "| `module discs` |  |",
        "| `discs.areas(f: f32 -> f32, radii: []f32) ([]f32, {count: i32})` | By `f`. |",
        "| `entry test() i32`<br>`entry kept() i32` |  |",
    ]


def test_a_page_needs_a_sound_library_and_replaces_no_program(cli):
    Path("shapes.wyn").write_text(LIBRARY)
    Path("bad.wyn").write_text("def a = nothing")
    assert "`nothing` is not defined" in cli("doc", "bad.wyn", status=1).err
    assert "overwrite a program" in cli("doc", "shapes.wyn", "-o", "bad.wyn", status=2).err
    assert Path("bad.wyn").read_text() == "def a = nothing"


def test_errors_point_at_what_was_typed(cli, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("def a = 1\n1 + nope\n1 + [a, 2][5]\nexit\n7"))
    said = cli("repl", "--on=wasm")
    assert "<repl>:1:5" in said.err and "1 + [a, 2][5]" in said.err
    assert "wyn_it" not in said.err and not said.out
    Path("a.wyn").write_text("-- run: half(true) == 3\ndef half(x: i32) i32 = x / 2")
    assert "a.wyn:1:14" in cli("test", "a.wyn", "--on=interp", status=1).out
    Path("a.wyn").write_text("-- run: three == 3\ndef three = 3")
    assert "2 passed" in cli("test", "a.wyn", "--on=interp").out


def test_a_trace_has_the_line_of_what_was_typed(cli, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("def a = 1\ndef b = 2\n(a,\ntrace(b))"))
    assert cli("repl", "--on=interp").err == "<repl>:2: 2\n"


def test_the_repl(cli, monkeypatch):
    Path("shapes.wyn").write_text(LIBRARY)
    lines = ["let xs = [1, 2]", "def f(x: i32) =", "  x + nothing", "", "-- Nothing.", "map(twice,"]
    lines += ["xs)", "let y = 0.5 in (trace(y), #some(y): #some(f32) | #none)", "xs[2]", "1 + 1"]
    monkeypatch.setattr("sys.stdin", io.StringIO("\n".join(lines)))
    said = cli("repl", "shapes.wyn", "--on=wasm")
    assert said.out.splitlines() == [
        *["[2, 4] : []i32", "(0.5, #some(0.5)) : (f32, #none | #some(f32))", "2 : i32"]
    ]
    assert all(part in said.err for part in ("`nothing` is not", ": 0.5\n", "out of bounds"))


def test_a_notebook(tmp_path, capsys):
    shell = InteractiveShell(ipython_dir=str(tmp_path))
    shell.run_line_magic("load_ext", "wyn")
    assert shell.run_cell_magic("wyn", "", "entry double(x: i32) i32 = 2 * x") is None
    assert shell.ev("double(21)") == 42
    frame = "entry f(red: f32, screen: render_target<vec3f32>) render_target<vec3f32> ="
    picture = shell.run_cell_magic(
        "wyn", "--size 2x1 red=1", f"{frame} fullscreen(screen, |_| @[red, 0, 0])"
    )
    assert (picture.size, picture.getpixel((0, 0))) == ((2, 1), (255, 0, 0))
    assert picture._repr_png_().startswith(b"\x89PNG")
    shell.run_cell_magic("wyn", "", "def x = y")
    assert "`y` is not defined" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("body", "moved"),
    [
        ("m with [i] = map((* 2), m[i])", "16 * k"),
        ("loop m for j < n - 1 do m with [j + 1] = map2((+), m[j], m[j + 1])", "16 * k * n"),
    ],
)
def test_only_the_rows_that_are_touched_count_as_moved(body, moved):
    explained = wyn.explain(f"entry main(m: *[n][k]i32, i: i32) [n][k]i32 = {body}")
    assert f"moves about {moved} bytes" in explained


def test_explaining_and_a_timeline(cli):
    Path("p.wyn").write_text(text := "entry main(xs: []f32) []f32 =\n  scan((+), 0.0, xs)")
    assert wyn.explain(Path("p.wyn")).rstrip() == cli("explain", "p.wyn").out.rstrip()
    assert wyn.explain(wyn.loads(text, "wasm")) == wyn.explain(text, "wasm-threads")
    cli("bench", "p.wyn", "xs=[5000]f32", "--on=wgsl", "--seconds=0", "--trace", "t.json")
    events = json.loads(Path("t.json").read_text())["traceEvents"]
    assert events[0]["args"] == {"p.wyn:2": "scan((+), 0.0, xs)"}
    assert events[1]["ts"] == events[0]["dur"] > 0


@pytest.mark.parametrize(
    ("source", "help"),
    [
        ("def x = linalg.norm([1i32])", "`linalg.norm` needs `F` to be a float"),
        ("def x = sort([[1]])", "`sort` needs `K` to be ordered"),
        ("def f(x: T) = x * T(2)", "write `convert(x)`"),
        ("def f(xs: []T) = xs[0] / length(xs) def x = f([1f32])", "`f` needs `T` to be `i32`"),
    ],
)
def test_messages_state_constraints(source, help):
    with pytest.raises(wyn.CompileError) as caught:
        wyn.compile(source)
    assert help in str(caught.value)


def test_converting_to_a_type_parameter():
    source = """def mean(xs: []T) T = reduce((+), 0, xs) / convert(length(xs))
    entry main() (f64, u8) = (mean([1, 2]), mean([2, 4]))"""
    assert wyn.loads(source, "wasm").main() == (1.5, 3)
