"""The files that the server knows: the editor's buffers, and what they import from the disk."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Final

from lsprotocol import types as lsp
from pygls.uris import from_fs_path, to_fs_path
from pygls.workspace import PositionCodec

from wyn.diagnostics.source import Source, Span
from wyn.errors import CompileError
from wyn.lsp.analysis import Analysis
from wyn.lsp.document import Document
from wyn.resolve import prelude
from wyn.syntax.files import read_source


class Project:
    """A file is known by its real path, whichever link the editor or an import took to it."""

    def __init__(self) -> None:
        self.codec = PositionCodec()
        """Counts columns as the editor does: in UTF-16, unless it asks for something else."""
        self.capabilities = lsp.ClientCapabilities()
        self.folders: list[str] = []
        self.uris: Final[dict[str, str]] = {}
        """Of the files that are open."""
        self._buffers: dict[str, str] = {}
        self._documents: Final[dict[str, Document]] = {}
        self._analyses: Final[dict[str, Analysis]] = {}

    def capability(self, path: str) -> Any:
        """What the editor says that it takes, of the requests about a document."""
        found: Any = self.capabilities.text_document
        for name in path.split("."):
            found = found and getattr(found, name)
        return found or ()

    # Buffers.

    def open(self, uri: str, text: str) -> None:
        self.uris[path_of(uri)] = uri
        self._buffers[path_of(uri)] = _normalised(text)

    def edit(self, uri: str, where: lsp.Range, text: str) -> None:
        source = Source(uri, self._buffers[path_of(uri)])
        start, end = self.offset(source, where.start), self.offset(source, where.end)
        self.open(uri, source.text[:start] + text + source.text[end:])

    def close(self, uri: str) -> None:
        for table in (self.uris, self._buffers, self._analyses):
            table.pop(path_of(uri), None)

    @contextmanager
    def supposing(self, texts: Mapping[str, str]) -> Iterator[None]:
        """As if some files had these texts."""
        actual, self._buffers = self._buffers, self._buffers | dict(texts)
        try:
            yield
        finally:
            self._buffers = actual

    # Files.

    def document(self, path: str) -> Document:
        path = os.path.realpath(path)
        text = self._buffers[path] if path in self._buffers else read_source(path).text
        if path not in self._documents:
            self._documents[path] = Document(path)
        self._documents[path].update(text)
        return self._documents[path]

    def analysis(self, path: str) -> Analysis:
        analysis = self._analyses.get(path) or Analysis(path, self.document)
        if path in self.uris:
            self._analyses[path] = analysis
        analysis.refresh()
        return analysis

    def files_with(self, word: str, near: str) -> Iterator[str]:
        """Among the open files and those of the workspace or, without one, of a file's folder."""
        paths = dict.fromkeys(self.uris)
        for folder in self.folders or [os.path.dirname(near)]:
            for parent, inner, names in os.walk(folder):
                inner[:] = [name for name in inner if self.folders and not name.startswith(".")]
                files = [os.path.join(parent, name) for name in names if name.endswith(".wyn")]
                paths |= dict.fromkeys(map(os.path.realpath, sorted(files)))
        for path in paths:
            with suppress(CompileError):
                text = self._buffers[path] if path in self._buffers else read_source(path).text
                if word in text and not is_library(path):
                    yield path

    # Positions.

    def locate(self, span: Span) -> Span:
        """Where a span from a tree is in the text of today."""
        return span if span.source.is_prelude else self._documents[span.source.path].locate(span)

    def offset(self, source: Source, position: lsp.Position) -> int:
        if position.line >= source.position(len(source.text))[0]:
            return len(source.text)
        offset, units = source.line_start(position.line + 1), position.character
        for character in source.line(position.line + 1):
            if units <= 0:
                break
            offset, units = offset + 1, units - self.codec.client_num_units(character)
        return offset

    def position(self, source: Source, offset: int) -> lsp.Position:
        line, column = source.position(offset)
        before = source.text[offset - column + 1 : offset]
        units = len(before) if before.isascii() else self.codec.client_num_units(before)
        return lsp.Position(line - 1, units)

    def range(self, span: Span) -> lsp.Range:
        span = self.locate(span)
        return lsp.Range(
            self.position(span.source, span.start), self.position(span.source, span.end)
        )

    def location(self, span: Span) -> lsp.Location:
        path = span.source.path
        return lsp.Location(
            self.uri(str(prelude.ROOT.parent / path) if span.source.is_prelude else path),
            self.range(span),
        )

    def uri(self, path: str) -> str:
        return self.uris.get(path) or from_fs_path(path) or path


def path_of(uri: str) -> str:
    """A buffer that has never been saved goes by its URI, in the working directory."""
    return os.path.realpath(to_fs_path(uri) or uri.replace("/", "%2F"))


def is_library(path: str) -> bool:
    """The prelude's files are written in a dialect of their own, and make no program."""
    return Path(path).is_relative_to(prelude.ROOT.resolve())


def _normalised(text: str) -> str:
    """As the compiler would read it, with every line and column where it was."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    return " " + text[1:] if text.startswith("\ufeff") else text
