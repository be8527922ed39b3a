"""Follows docs/tutorial.md from top to bottom. In a command's output, `...` stands for anything."""

import doctest
import re
import shlex
from pathlib import Path

from web.browsing import canvas_pixels, eventually, rgb

TUTORIAL = (Path(__file__).parent.parent.parent / "docs" / "tutorial.md").read_text()
BLOCK = re.compile(r"(?:`(\S+)`:\n\n)?^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def test_the_tutorial(page, site, cli, monkeypatch):
    (site.folder / "tutorial").mkdir()
    monkeypatch.chdir(site.folder / "tutorial")
    commands = []
    for name, language, text in BLOCK.findall(TUTORIAL):
        if language in ("wyn", "html"):
            Path(name).write_text(text)
        elif language == "python":
            exec(text, {})
        elif language == "console":
            for line, wanted in re.findall(r"^\$ wyn (.*)\n([^$]*)", text, re.MULTILINE):
                commands.append(shlex.split(line)[0])
                printed = cli(*shlex.split(line)).out
                checker = doctest.OutputChecker()
                assert checker.check_output(wanted or "...", printed, doctest.ELLIPSIS), printed
    assert commands == ["run", "test", "run", "explain", "render", "build"]

    def has_the_set(pixels):
        height, width, _ = pixels.shape
        inside, outside = pixels[height // 2, width * 5 // 8], pixels[height // 8, width // 8]
        return not inside.any() and 0 < outside.sum() < 3 * 255

    assert has_the_set(rgb("picture.png"))
    page.goto(f"{site.url}/tutorial/site/")
    assert page.locator("output:not(:empty)").text_content() == "1.5"
    eventually(lambda: has_the_set(canvas_pixels(page)), True)
