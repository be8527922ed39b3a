"""Where Wyn keeps what it can compute again."""

from __future__ import annotations

import os
import sys
from pathlib import Path


def cache_directory() -> Path | None:
    """None if caching is off or the user has no home. It may not exist yet, or be writable."""
    if os.environ.get("WYN_CACHE", "").lower() in ("0", "false", "no", "off"):
        return None
    if chosen := os.environ.get("WYN_CACHE_DIR"):
        return Path(chosen)
    if shared := os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME"):
        return Path(shared, "wyn")
    try:
        return Path.home() / ("Library/Caches" if sys.platform == "darwin" else ".cache") / "wyn"
    except RuntimeError:
        return None
