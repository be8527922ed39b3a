"""Pyodide and CodeMirror, from npm's registry. They are too large to ship with Wyn."""

from __future__ import annotations

import base64
import hashlib
import io
import json
import os
import sys
import tarfile
import urllib.request
from contextlib import suppress
from http.client import HTTPException
from typing import Final

from wyn.errors import Error
from wyn.store import cache_directory
from wyn.web.site import STATIC

_REGISTRY: Final = "https://registry.npmjs.org"
_TIMEOUT_SECONDS: Final = 60
_PYODIDE: Final = (
    *("pyodide.mjs", "pyodide.asm.mjs", "pyodide.asm.wasm"),
    *("pyodide-lock.json", "python_stdlib.zip"),
)


def vendored() -> tuple[dict[str, bytes], dict[str, str]]:
    """The files for the site, and the import map that names them."""
    files, imports = {}, {}
    for name, pin in json.loads((STATIC / "packages.json").read_text("utf-8")).items():
        wanted = (*(_PYODIDE if name == "pyodide" else [pin["module"]]), "LICENSE")
        tarball = _tarball(name, pin["version"], pin["integrity"])
        with tarfile.open(fileobj=io.BytesIO(tarball)) as archive:
            for member in archive:
                path = member.name.partition("/")[2]
                if path in wanted and (file := archive.extractfile(member)):
                    files[f"vendor/{name}/{path}"] = file.read()
        if name != "pyodide":  # A worker imports it, and sees no map.
            imports[name] = f"./vendor/{name}/{pin['module']}"
    return files, imports


def _tarball(name: str, version: str, integrity: str) -> bytes:
    """Fetched once, and checked against the lock file's hash each time."""
    file, folder = f"{name.rpartition('/')[2]}-{version}.tgz", cache_directory()
    kept = folder and folder / "packages" / name / file
    if kept and kept.is_file() and _integrity(data := kept.read_bytes()) == integrity:
        return data
    registry = os.environ.get("npm_config_registry") or os.environ.get("NPM_CONFIG_REGISTRY")  # noqa: SIM112
    print(f"Fetching {name} {version}", file=sys.stderr)
    try:
        url = f"{(registry or _REGISTRY).rstrip('/')}/{name}/-/{file}"
        with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            data = response.read()
    except (OSError, HTTPException, ValueError) as error:
        advice = "set `npm_config_registry` to use a mirror"
        raise Error(f"cannot fetch `{name}` from npm's registry: {error}; {advice}") from None
    if _integrity(data) != integrity:
        raise Error(f"the registry's `{name}` {version} is not the one that Wyn was built with")
    if kept:
        with suppress(OSError):
            kept.parent.mkdir(parents=True, exist_ok=True)
            kept.write_bytes(data)
    return bytes(data)


def _integrity(data: bytes) -> str:
    return f"sha512-{base64.b64encode(hashlib.sha512(data).digest()).decode()}"
