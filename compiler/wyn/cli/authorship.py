"""Tells Wyn's own files from the user's. Only a file that the user named is replaced unasked."""

from __future__ import annotations

import io
import re
from pathlib import Path
from typing import Final

from wyn.artifact.manifest import MANIFEST_NAME
from wyn.cli.files import Clash

_MARKS: Final = {
    # The magic number, a version, and the 0 of a generator that is not registered with Khronos.
    ".spv": rb"\x03\x02\x23\x07.{4}\0{4}",
    **dict.fromkeys((".wgsl", ".glsl", ".ptx"), rb"(\xef\xbb\xbf)?// Compiled by Wyn"),
    **dict.fromkeys((".vert", ".frag"), rb"#version 300 es\s+// Compiled by Wyn"),
    ".ll": rb"; Compiled by Wyn",
    ".wasm": rb"\0asm.*\x04name\0.{2,4}wyn ",
    ".js": rb"// Wyn, joined from ",
    ".ts": rb"// The types of wyn\.js",
    ".html": rb'.*<meta name="generator" content="wyn (build|playground)"',
    # A descriptor or a manifest, of any version, and even if it is damaged further on.
    ".json": rb'\{\s*"format":\s*\d+,\s*"(profile":\s*\{\s*"name"|compiler":\s*")',
}


def is_foreign(path: Path) -> bool:
    """Whether replacing it would lose something that Wyn did not write."""
    data = path.read_bytes() if path.is_file() else b""
    if not data.strip():
        return False
    if path.suffix == ".zip":
        return not _is_bundle(data)
    return not re.match(_MARKS[path.suffix], data, re.DOTALL)


def _is_bundle(data: bytes) -> bool:
    import zipfile

    try:
        manifest = zipfile.ZipFile(io.BytesIO(data)).read(MANIFEST_NAME)
    except (zipfile.BadZipFile, KeyError):
        return False
    return bool(re.match(_MARKS[".json"], manifest))


def refuse_foreign(path: Path, advice: str) -> None:
    if is_foreign(path):
        raise Clash(f"`{path}` is not Wyn's, and would be overwritten: {advice}")
