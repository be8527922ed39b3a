"""Reading source files, however an editor saved them."""

from __future__ import annotations

import os
import sys

import webencodings

from wyn.diagnostics.diagnostic import Diagnostic
from wyn.diagnostics.source import Source
from wyn.errors import CompileError

LARGEST = 16 << 20
"""Bytes in one source file."""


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
    """The file that `import "name"` means: beside the importer, or else in a Python package."""
    folder = os.path.dirname(importer.path)
    if sys.getfilesystemencoding() == "ascii":
        name = os.fsdecode(name.encode())
    name = name.removesuffix(".wyn")
    beside = os.path.normpath(os.path.join(folder, f"{name}.wyn"))
    return beside if os.path.exists(beside) else _in_package(name) or beside


def _in_package(name: str) -> str | None:
    """`pkg/a` is the package's `a.wyn`, and `pkg` its `pkg.wyn`. None of its Python is run."""
    from importlib.util import find_spec

    package, _, inside = name.partition("/")
    try:
        spec = find_spec(package) if package.isidentifier() else None
    except ValueError:  # As for `__main__`.
        return None
    folders = (spec and spec.submodule_search_locations) or ()
    paths = (os.path.normpath(os.path.join(x, f"{inside or package}.wyn")) for x in folders)
    return next(filter(os.path.isfile, paths), None)


def decode(path: str, data: bytes) -> Source:
    if len(data) > LARGEST:
        raise _unreadable(path, f"it is larger than the limit of {LARGEST >> 20} MiB")
    text = text_of(data)
    if "\0" in text:
        raise _unreadable(path, "it is a binary file, or in a rare encoding: save it as UTF-8")
    return Source(path, text)


def text_of(data: bytes) -> str:
    """UTF-8 unless a byte-order mark says UTF-16. Other bytes become U+FFFD. Lines end in `\\n`."""
    text, _ = webencodings.decode(data, webencodings.UTF8)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _unreadable(path: str, why: str) -> CompileError:
    message = f"cannot read `{path}`: {why}"
    return CompileError([Diagnostic(code="unreadable-file", message=message, primary=None)])
