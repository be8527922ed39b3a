"""The README's examples run, and every link in the docs leads somewhere."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from test_testfiles import assert_passed
from wyn import stages
from wyn.cli.test import judge
from wyn.diagnostics.source import Source

ROOT = Path(__file__).parent.parent
BLOCKS = dict(re.findall(r"```(\w+)\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL))


def test_examples(tmp_path, monkeypatch):
    heading, _, program = BLOCKS["wyn"].partition("\n")
    assert (ROOT / heading.removeprefix("-- ")).read_text() == program
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "compiler"))
    for line in BLOCKS["sh"].splitlines():
        command, *arguments = shlex.split(line, comments=True)
        if command == "scripts/wyn":
            subprocess.run([sys.executable, "-m", "wyn", *arguments], check=True)
    assert "@compute" in (tmp_path / "out/normalize.wgsl").read_text()
    exec(BLOCKS["python"], {})


@pytest.mark.parametrize("name", ["debugging", "derivatives", "libraries", "native"])
def test_a_pages_examples(name, tmp_path):
    text, names = (ROOT / "docs" / f"{name}.md").read_text(), {}
    blocks = re.findall(r"```(wyn|python)\n(.*?)```", text, re.DOTALL)
    assert blocks
    for language, code in blocks:
        if language == "python":
            exec(code, names)
        else:
            (tmp_path / "example.wyn").write_text(code)
            assert_passed(judge(tmp_path / "example.wyn", ["wasm"]))


def test_the_phrases_for_newcomers_check():
    """Each is tried with all the names that the tables use."""
    text = (ROOT / "docs" / "coming-from.md").read_text().replace(r"\|", "‖")
    cells = [row.split("|")[2] for row in text.splitlines() if row.startswith("| `")]
    phrases = [x.replace("‖", "|") for cell in cells for x in re.findall("`(.*?)`", cell)]
    parameters = """xs: []f32, ys: []f32, a: [][]f32, b: [][]f32, at: []i32, n: i32, m: i32, i: i32,
        x: f32, y: f32, v: vec3f32, f, texture: texture2d, sampler: sampler, uv: vec2f32"""
    expressions = [x for x in phrases if "(" in x and not x.startswith(("def", "#"))]
    assert len(expressions) > 30
    for phrase in expressions:
        stages.parse(Source("phrase", f"def it({parameters}) = {phrase}")).resolve().check()


@pytest.mark.parametrize(
    "page", [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_links(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for link in re.findall(r'(?:\]\(|src=")([^)":]+)[)"]', prose):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in headings]
