"""Serves the latest build to a browser on this machine, and tells it of each new one."""

from __future__ import annotations

import contextlib
import json
import os
import sys
import threading
import webbrowser
from collections.abc import Iterator, Mapping
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import PurePosixPath
from typing import Any, Final
from urllib.parse import urlsplit

from wyn.errors import Error
from wyn.web.site import PAGE_NAME

_LOOPBACK: Final = "127.0.0.1"
_HEARTBEAT_SECONDS: Final = 15
_TYPES: Final = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".mjs": "text/javascript",
    ".json": "application/json",
    ".wasm": "application/wasm",
}
_HEADERS: Final = {
    "Cache-Control": "no-store",
    # Isolation, without which Wasm has no threads.
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Embedder-Policy": "require-corp",
    "Cross-Origin-Resource-Policy": "same-origin",
}


def has_display() -> bool:
    is_set = any(os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY"))
    return is_set or sys.platform in ("win32", "darwin")


def open_browser(url: str) -> None:
    if has_display():  # Without one, a text browser would take the terminal.
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()


class Server(ThreadingHTTPServer):
    """It serves from memory, so no request can name a file on the disk."""

    def __init__(self, port: int, site: Mapping[str, bytes]) -> None:
        try:
            super().__init__((_LOOPBACK, port), _Handler)
        except OSError as error:
            raise Error(f"cannot serve on port {port}: {error.strerror}") from None
        self.url: Final = f"http://{_LOOPBACK}:{self.server_port}/"
        self._site = site
        self._builds: list[Mapping[str, bytes]] = []
        """The last two, the newer first: a page may be halfway through loading the older."""
        self._problem, self._version = "", 0
        self._changed = threading.Condition()

    def publish(self, outcome: Mapping[str, bytes] | str) -> None:
        """The files of a build, or what is wrong with it."""
        with self._changed:
            if isinstance(outcome, str):
                self._problem = outcome
            else:
                self._builds, self._problem = [outcome, *self._builds[:1]], ""
            self._version += 1
            self._changed.notify_all()

    def file(self, name: str) -> bytes | None:
        return next((each[name] for each in (self._site, *self._builds) if name in each), None)

    def events(self) -> Iterator[str]:
        """One for each outcome from now on, and comments that find out whether the tab is open."""
        seen = 0
        while True:
            with self._changed:
                if self._version == seen:
                    self._changed.wait(_HEARTBEAT_SECONDS)
                is_news, seen, problem = self._version != seen, self._version, self._problem
            yield f"data: {json.dumps({'problem': problem})}\n\n" if is_news else ":\n\n"


class _Handler(BaseHTTPRequestHandler):
    server: Server

    def do_GET(self) -> None:
        name = self.path.partition("?")[0].removeprefix("/") or PAGE_NAME
        with contextlib.suppress(ConnectionError):
            if not self._is_for_this_machine():
                self.send_error(HTTPStatus.FORBIDDEN, f"Use {self.server.url}")
            elif name == "events":
                self._start("text/event-stream")
                for event in self.server.events():
                    self.wfile.write(event.encode())
            elif (contents := self.server.file(name)) is None:
                self.send_error(HTTPStatus.NOT_FOUND)
            else:
                self._start(_TYPES.get(PurePosixPath(name).suffix, "application/octet-stream"))
                self.wfile.write(contents)

    def _is_for_this_machine(self) -> bool:
        """Another site could point a name of its own at this address, and read the program."""
        try:
            return urlsplit(f"//{self.headers['Host']}").hostname in (_LOOPBACK, "localhost")
        except ValueError:
            return False

    def _start(self, content_type: str) -> None:
        self.send_response(HTTPStatus.OK)
        for name, value in {"Content-Type": content_type, **_HEADERS}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        pass
