"""The examples give what their comments expect, and the commands there run."""

import re
import runpy
import shlex
from pathlib import Path

import pytest
from PIL import Image

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples"
COMMAND = re.compile(r"^-- +wyn (run .*)", re.MULTILINE)
WITH_COMMANDS = [
    path for path in sorted(EXAMPLES.glob("*.wyn")) if COMMAND.search(path.read_text())
]


@pytest.mark.parametrize("path", WITH_COMMANDS, ids=lambda path: path.stem)
@pytest.mark.sampled(2)
def test_an_example(cli, path):
    assert "2 passed" in cli("test", str(path), "--on=interp").out
    for folder in ("examples", "docs"):
        Path(folder).symlink_to(ROOT / folder)
    *arguments, last = shlex.split(COMMAND.search(path.read_text())[1])
    printed = cli(*arguments, last).out
    assert Image.open(last).size > (100, 100) if last.endswith(".png") else printed


def test_the_classifier_learns(capsys):
    runpy.run_path(EXAMPLES / "classifier" / "train.py")
    first, *_, last = map(float, re.findall(r"loss is (\S+)", capsys.readouterr().out))
    assert last < first / 2
