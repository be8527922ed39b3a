"""One browser and one server for all these tests. Each build is made when it is first wanted."""

import functools
import shutil
import subprocess
from pathlib import Path

import pytest

from web.browsing import chromium, served
from wyn.cli.main import execute

HERE = Path(__file__).parent
COUNT_TRAFFIC = """
window.traffic = {submits: 0, readbacks: 0};
function count({ prototype }, method, total, counts = () => true) {
  const original = prototype[method];
  prototype[method] = function (...args) {
    if (counts(...args)) traffic[total]++;
    return original.apply(this, args);
  };
}
count(GPUQueue, "submit", "submits", (commands) => commands.length > 0);
count(GPUBuffer, "mapAsync", "readbacks");
"""


@pytest.fixture(scope="package")
def browser():
    with chromium() as context:
        yield context


@pytest.fixture
def page(browser):
    """An error that nothing catches fails the test."""
    page, errors = browser.new_page(), []
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    page.close()
    assert not errors


@pytest.fixture(scope="package")
def tab(browser, site):
    """A page that many tests use in turn, as a new one costs more than most of them."""
    page = browser.new_page()
    page.add_init_script(COUNT_TRAFFIC)
    yield page
    page.close()


@pytest.fixture
def blank(tab, site):
    if not tab.url.endswith("blank.html"):
        tab.goto(f"{site.url}/blank.html")
    tab.evaluate("traffic = {submits: 0, readbacks: 0}, document.body.replaceChildren()")
    return tab


@pytest.fixture(scope="package")
def site(tmp_path_factory):
    """A served folder, with the scripts of the tests and a blank page."""
    folder = tmp_path_factory.mktemp("site")
    for script in HERE.glob("*.js"):
        shutil.copy(script, folder)
    (folder / "package.json").write_text('{"type": "module"}')
    (folder / "blank.html").write_text('<!doctype html><link rel="icon" href="data:,">')

    @functools.cache
    def build(name, *arguments):
        command = ["build", *map(str, arguments), "-o", str(folder / name), "--web", "-j1"]
        assert execute(command) == 0
        return f"{server.url}/{name}/"

    with served(folder) as server:
        server.folder, server.build = folder, build
        yield server


@pytest.fixture
def display():
    assert shutil.which("Xvfb") and shutil.which("xdotool"), "Debian has these: xvfb, xdotool"
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "400x300x24"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        yield f":{server.stdout.readline().strip()}"
        server.terminate()


@pytest.fixture
def programs(site):
    """The address of `tests/web/programs`, built with checks."""
    return site.build("programs", HERE / "programs", "--checks")
