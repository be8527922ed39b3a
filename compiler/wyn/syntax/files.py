"""Reading source files, however an editor saved them."""

from __future__ import annotations

import codecs
import os
import re
import sys

from wyn.diagnostics.diagnostic import Diagnostic
from wyn.diagnostics.source import Source
from wyn.errors import CompileError

LARGEST = 16 << 20
"""Bytes in one source file."""

# The mark of little-endian UTF-16 begins that of UTF-32, so the order matters.
_MARKS = (
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
)
_ESCAPED_BYTE = re.compile("[\udc80-\udcff]")


def read_source(path: str | os.PathLike[str]) -> Source:
    """Raises `CompileError` for anything but a readable text file."""
    name = os.fspath(path)
    if os.path.isdir(name):
        raise _unreadable(name, "it is a folder")
    try:
        with open(name, "rb") as file:
            data = file.read(LARGEST + 1)
    except OSError as error:
        raise _unreadable(name, (error.strerror or str(error)).lower()) from None
    except ValueError:
        raise _unreadable(name, "no file can have this name") from None
    return decode(name, data)


def import_path(importer: Source, name: str) -> str:
    """The file that `import "name"` means."""
    folder = os.path.dirname(importer.path)
    if sys.getfilesystemencoding() == "ascii":
        name = os.fsdecode(name.encode())
    return os.path.normpath(os.path.join(folder, name.removesuffix(".wyn") + ".wyn"))


def decode(path: str, data: bytes) -> Source:
    if len(data) > LARGEST:
        raise _unreadable(path, f"it is larger than the limit of {LARGEST >> 20} MiB")
    text = text_of(data)
    if "\0" in text:
        raise _unreadable(path, "it is a binary file, not Wyn source")
    return Source(path, text)


def text_of(data: bytes) -> str:
    """UTF-8 unless a mark says otherwise, with Latin-1 for stray bytes. Lines end in `\\n`."""
    encoding = next((name for marks, name in _MARKS if data.startswith(marks)), None)
    if encoding:
        text = data.decode(encoding, "replace")
    else:
        text = data.decode("utf-8-sig", "surrogateescape")
        text = _ESCAPED_BYTE.sub(lambda byte: chr(ord(byte[0]) & 0xFF), text)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _unreadable(path: str, why: str) -> CompileError:
    message = f"cannot read `{path}`: {why}"
    return CompileError([Diagnostic(code="unreadable-file", message=message, primary=None)])
