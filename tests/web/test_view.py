"""`wyn view`: its window under Xvfb, and its tab in Chromium."""

import contextlib
import http.client
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import ImageGrab

import wyn
from web.browsing import PATIENCE, canvas_pixels, eventually, python_environment, rgb
from wyn.runtime.render import Renderer, Settings
from wyn.viewer.player import Player, Show

INPUTS = Path(__file__).parent / "programs" / "inputs.wyn"
PAINT = """import "colours"
#[fragment] entry paint(#[uniform(binding=0)] blue: f32) vec3f32 = @[RED, 0.0, blue]
"""
FAILS_LATE = """#[compute] entry at(xs: []f32, #[uniform(binding=0)] iFrame: i32) []f32 =
  map(|_| xs[iFrame], xs)
#[fragment] entry paint(at_output: []f32) f32 = at_output[0]
"""


@contextlib.contextmanager
def running(*command, **options):
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def viewing(folder, *arguments, **variables):
    environment = python_environment(**variables)
    return running(sys.executable, "-m", "wyn", "view", *arguments, cwd=folder, env=environment)


@pytest.fixture
def project(tmp_path):
    (tmp_path / "paint.wyn").write_text(PAINT)
    (tmp_path / "colours.wyn").write_text("def RED: f32 = 0.2")
    return tmp_path


def test_the_window(project, display):
    def xdotool(*arguments):
        environment = os.environ | {"DISPLAY": display}
        command = ["xdotool", *arguments]
        return subprocess.run(command, env=environment, capture_output=True, text=True).stdout

    def pixel(x, y):
        return lambda: list(ImageGrab.grab(xdisplay=display).getpixel((x, y)))

    def titled(state):
        return lambda: state in xdotool("getwindowname", window)

    def band(number, width=240):
        return pixel((2 * number + 1) * width // 12, 150)

    with viewing(project, "paint.wyn", "--size", "240x200", "blue=0.4", DISPLAY=display) as view:
        eventually(lambda: bool(xdotool("search", "--name", "paint.wyn - .* ms")), True)
        window = xdotool("search", "--name", "paint.wyn").strip()
        xdotool("windowmove", window, "0", "0", "windowfocus", window, "mousemove", "30", "20")
        eventually(pixel(5, 195), [51, 0, 102])

        (project / "colours.wyn").write_text("def RED: f32 = true")
        eventually(titled("error"), True)
        eventually(lambda: pixel(2, 2)()[2] < 50, True)
        assert pixel(5, 199)() == [51, 0, 102], "the last good picture is below the error"
        (project / "colours.wyn").write_text("def RED: f32 = 1.0")
        eventually(pixel(2, 2), [255, 0, 102])

        xdotool("key", "space", "key", "s")
        eventually(titled("paused"), True)
        eventually(lambda: [path.name for path in project.glob("*.png")], ["paint-1.png"])
        xdotool("key", "space")
        eventually(titled("paused"), False)
        assert rgb(project / "paint-1.png").tolist() == [[[255, 0, 102]] * 240] * 200

        (project / "paint.wyn").write_text(
            INPUTS.read_text().replace("lit: u32", "blue: f32").replace("f32(lit)", "blue")
        )
        eventually(band(5), [0, 102, 0])
        xdotool("keydown", "a", "mousedown", "1", "mousemove", "50", "40")
        for number, colour in enumerate([[255, 0, 255], [255, 0, 255], [50, 40, 255]]):
            eventually(band(number), colour)
        xdotool("keyup", "a", "mouseup", "1")
        for number, colour in enumerate([[0, 0, 255], [0, 0, 255], [50, 40, 0]]):
            eventually(band(number), colour)

        xdotool("windowsize", window, "360", "240")
        eventually(lambda: band(3, 360)()[:2], [90, 60])
        xdotool("key", "ctrl+space", "key", "ctrl+r")
        eventually(band(3, 360), [90, 60, 0])
        xdotool("key", "ctrl+q")
        assert view.wait(PATIENCE / 1000) == 0


def test_the_tab(page, project):
    def colour():
        return canvas_pixels(page)[-1, 0].tolist() if page.locator("canvas").is_visible() else None

    with viewing(project, "paint.wyn", "--web", "--no-browser", "blue=0.4") as view:
        url = view.stdout.readline().split()[-1]
        assert url.startswith("http://127.0.0.1:")
        page.goto(url)
        eventually(colour, [51, 0, 102])
        assert page.evaluate("crossOriginIsolated")
        page.get_by_text("Pause").click()
        page.get_by_label("blue").fill("0.8")
        page.keyboard.press("Enter")

        (project / "colours.wyn").write_text("def RED: f32 = true -- <b>bold</b>")
        problem = page.locator("#problem:not([hidden])").text_content()
        assert "colours.wyn:1:" in problem and "<b>bold</b>" in problem
        page.get_by_text("Restart").click()
        assert page.text_content("#problem") == problem
        eventually(colour, [51, 0, 204])
        (project / "colours.wyn").write_text("def RED: f32 = 1.0")
        eventually(colour, [255, 0, 204])
        page.locator("#problem").wait_for(state="hidden")

        def status(path, **headers):
            with contextlib.closing(http.client.HTTPConnection(url[7:-1])) as connection:
                connection.request("GET", path, headers=headers)
                return connection.getresponse().status

        assert [status(path) for path in ("/wyn.js", "/paint.wyn")] == [200, 404]
        assert status("/wyn.js", Host="elsewhere.invalid") == 403


def test_a_frame_that_fails_in_the_tab(page, project):
    (project / "late.wyn").write_text(FAILS_LATE)
    with viewing(project, "late.wyn", "--web", "--no-browser", "--checks", "xs=[0.2, 0.4]") as view:
        page.goto(view.stdout.readline().split()[-1])
        problem = page.locator("#problem:not([hidden])").text_content()
        assert "index 2 is out of bounds" in problem and "late.wyn:2:" in problem
        assert canvas_pixels(page)[-1, 0, 0] == 102
        (project / "late.wyn").write_text(FAILS_LATE.replace("[iFrame]", "[iFrame % 2]"))
        page.get_by_text(re.compile(r"frame ([3-9]|\d\d+) ")).wait_for()
        assert page.locator("#problem").is_hidden()


def test_a_frame_that_fails_in_the_window():
    artifact = wyn.compile(FAILS_LATE, Renderer.profile("wgsl"), checks=True)
    player = Player(0, str)
    player.offer(Show(artifact, Settings(values={"xs": [0.2, 0.4]}), ""))
    assert [player.advance((2, 2)) is None for _ in range(4)] == [False, False, True, True]
    assert "index 2 is out of bounds" in player.problem
    player.restart()
    assert player.advance((2, 2)) is not None and not player.problem


def test_without_a_display(cli, project, monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    message = cli("view", "paint.wyn", status=1).err
    assert all(part in message for part in ("no display", "`wyn render`", "`wyn view --web`"))


def test_wrong_usage(cli, project):
    assert "`piant.wyn`" in cli("view", "piant.wyn", "--web", status=1).err
    assert "go with `--web`" in cli("view", "paint.wyn", "--port", "0", status=2).err
    assert "SPIR-V" in cli("view", "paint.wyn", "--web", "-t", "spirv", status=2).err
