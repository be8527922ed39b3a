"""The README's examples run, and every link in the docs leads somewhere."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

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
