"""Every example in SPECIFICATION.md is a file that checks, and does what its comments say."""

import re
from pathlib import Path

import pytest

from wyn.cli.test import judge

TEXT = (Path(__file__).parent.parent / "SPECIFICATION.md").read_text(encoding="utf-8")
EXAMPLES = {
    f"line{TEXT.count(chr(10), 0, block.start()) + 1}": block[1]
    for block in re.finditer(r"^```wyn\n(.*?)^```$", TEXT, re.MULTILINE | re.DOTALL)
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds the examples that others import, which have their name in a first comment."""
    path = tmp_path_factory.mktemp("specification")
    for example in EXAMPLES.values():
        if named := re.match(r"-- (\w+\.wyn)\n", example):
            (path / named[1]).write_text(example, encoding="utf-8")
    return path


@pytest.mark.parametrize("name", EXAMPLES)
def test_example(name, folder):
    path = folder / f"{name}.wyn"
    path.write_text(EXAMPLES[name], encoding="utf-8")
    verdicts = list(judge(path, ["interp", "wasm"]))
    assert [str(verdict) for verdict in verdicts if verdict.status != "passed"] == []
    assert len(verdicts) > EXAMPLES[name].count("-- run:")
