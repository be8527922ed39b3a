"""Chromium, a static server, and values on their way between NumPy and JavaScript."""

import base64
import contextlib
import functools
import io
import os
import queue
import shutil
import threading
import time
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import sync_playwright

import wyn

# Without the last four, drawing to a canvas loses SwiftShader's device.
FLAGS = """--disable-background-networking --disable-component-update --enable-unsafe-webgpu
--enable-features=Vulkan --use-vulkan=swiftshader --use-angle=swiftshader
--use-webgpu-adapter=swiftshader""".split()  # noqa: SIM905
PATIENCE = 60_000
WITHOUT_WEBGPU = "delete Navigator.prototype.gpu"
WITHOUT_GPUS = f"{WITHOUT_WEBGPU}; delete window.WebGL2RenderingContext"


@contextlib.contextmanager
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    assert path, "these tests need Chromium (Debian: chromium)"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=FLAGS)
        context = browser.new_context(viewport={"width": 640, "height": 400})
        context.set_default_timeout(PATIENCE)
        yield context
        browser.close()


class Handler(SimpleHTTPRequestHandler):
    """Python's own file server, which isolates a page whose address asks for that."""

    def end_headers(self):
        if "isolated" in self.path:
            self.send_header("Cross-Origin-Opener-Policy", "same-origin")
            self.send_header("Cross-Origin-Embedder-Policy", "require-corp")
        if "strict" in self.path:
            self.send_header("Content-Security-Policy", "worker-src 'none'")
        self.send_header("Cache-Control", "no-store")
        super().end_headers()

    def do_POST(self):
        self.server.posted.put(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(204)
        self.end_headers()

    def log_request(self, *_):
        self.server.requested.append(self.path.partition("?")[0])

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def served(folder):
    handler = functools.partial(Handler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.requested, server.url = [], f"http://127.0.0.1:{server.server_port}"
        server.posted = queue.Queue()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def python_environment(**variables):
    """For a process that imports this checkout's Wyn, and sees no display of the user's."""
    kept = {name: value for name, value in os.environ.items() if not name.endswith("DISPLAY")}
    return kept | {"PYTHONPATH": str(Path(wyn.__file__).parent.parent)} | variables


def eventually(look, wanted):
    deadline = time.monotonic() + PATIENCE / 1000
    while (found := look()) != wanted and time.monotonic() < deadline:
        time.sleep(0.1)
    assert found == wanted, f"{found} is still not {wanted}"


def settle(page):
    """Waits until Wyn's page has done what it was asked, and returns the problem that it shows."""
    page.wait_for_selector("body[aria-busy=false]", state="attached")
    return page.text_content("#problem")


def canvas_pixels(page):
    """As they are on the screen."""
    box = {name: int(x + 0.5) for name, x in page.locator("canvas").bounding_box().items()}
    return rgb(io.BytesIO(page.screenshot(clip=box)))


def rgb(file):
    return np.asarray(Image.open(file).convert("RGB")).astype(int)


def to_javascript(value):
    """For `decode` in `web/cases.js`."""
    if isinstance(value, dict):
        return {name: to_javascript(member) for name, member in value.items()}
    if isinstance(value, tuple | list):
        return [to_javascript(member) for member in value]
    if not isinstance(value, np.ndarray | np.generic):
        return value
    if value.dtype == bool and not value.ndim:
        return bool(value)
    held = {"bool": "uint8", "float16": "float32"}.get(value.dtype.name, value.dtype.name)
    data = base64.b64encode(value.astype(held).tobytes()).decode()
    return {"$dtype": held, "shape": value.shape, "data": data}


def from_javascript(value):
    """From `encode` in `web/cases.js`."""
    if isinstance(value, list):
        return tuple(map(from_javascript, value))
    if "$dtype" not in value:
        return {name: from_javascript(member) for name, member in value.items()}
    array = np.frombuffer(base64.b64decode(value["data"]), value["$dtype"]).reshape(value["shape"])
    scalar = value["scalar"]
    wanted = np.dtype(bool if scalar == "bool" else f"{scalar[0]}{int(scalar[1:]) // 8}")
    assert array.dtype == {"bool": "uint8", "f16": "float32"}.get(scalar, wanted)
    return array.astype(wanted)[()]
