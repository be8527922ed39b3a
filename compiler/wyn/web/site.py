"""The files that make a build a web site. `npm run build` makes them from the folder `web/`."""

from __future__ import annotations

from pathlib import Path
from typing import Final

PAGE_NAME: Final = "index.html"
STATIC: Final = Path(__file__).parent / "static"
RUNTIME: Final = ("wyn.js", "wyn-webgl2.js", "wyn.d.ts")


def static_files(*names: str) -> dict[str, bytes]:
    return {name: (STATIC / name).read_text("utf-8").encode() for name in names}


def site_files() -> dict[str, bytes]:
    return static_files(*RUNTIME, "wyn-page.js", PAGE_NAME)
