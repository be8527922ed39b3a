"""The protocol: which message does what."""

from __future__ import annotations

import asyncio
import gc
import logging
import sys
from collections.abc import Callable, Iterable
from typing import Any, Final

from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer

from wyn.core.depth import deep
from wyn.diagnostics.source import Span
from wyn.errors import CompileError
from wyn.formatter import formatted
from wyn.lsp import completion, hover, navigation, outline, renaming
from wyn.lsp.cursor import Cursor
from wyn.lsp.problems import Problems, problems
from wyn.lsp.project import Project, is_library, path_of

_OBJECTS_PER_COLLECTION: Final = 20_000
_PAUSE: Final = 0.002
"""Seconds. Edits that queued up during one check arrive within this, and are checked as one."""


class Server(LanguageServer):
    def __init__(self, version: str) -> None:
        super().__init__("wyn", version)
        self.project: Final = Project()
        self.versions: Final[dict[str, int]] = {}
        """Of the open buffers, by URI."""
        self.was_shut_down = False
        self._found: dict[str, Problems] = {}
        """By the open file whose analysis found them."""
        self._shown: Problems = {}
        self._edited: dict[str, None] = {}
        self._timer: asyncio.TimerHandle | None = None

    def check_soon(self, edited: Iterable[str] = ()) -> None:
        self._edited |= dict.fromkeys(map(path_of, edited))
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(_PAUSE, self._check)

    def _check(self) -> None:
        """Any open file may import the one that changed. Those that do not cost next to nothing."""
        is_open, edited, self._edited = self.project.uris.__contains__, self._edited, {}
        self._found = {path: found for path, found in self._found.items() if is_open(path)}
        for path in filter(is_open, edited | self.project.uris):
            try:
                self._found[path] = problems(self.project, path)
            except Exception as error:
                self._found.pop(path, None)
                self.report_server_error(error, JsonRpcException)
            if path in edited:
                self._publish(path)
        for path in {*self._shown, *(path for found in self._found.values() for path in found)}:
            if self._gathered(path) != self._shown.get(path):
                self._publish(path)

    def _gathered(self, path: str) -> list[lsp.Diagnostic]:
        """An open file speaks for itself, and another is heard once however many import it."""
        roots = [path] if path in self._found else self._found
        found = [each for root in roots for each in self._found[root].get(path, ())]
        return list({(str(each.range), each.message): each for each in found}.values())

    def _publish(self, path: str) -> None:
        uri, self._shown[path] = self.project.uri(path), self._gathered(path)
        params = lsp.PublishDiagnosticsParams(uri, self._shown[path], self.versions.get(uri))
        self.text_document_publish_diagnostics(params)

    def answers(self, method: str, options: object = None) -> Callable[[Callable[..., Any]], None]:
        """Registers a function of a cursor and a request's parameters."""

        def register(answer: Callable[[Cursor, Any], object]) -> None:
            def handle(params: Any) -> object:
                project, path = self.project, path_of(params.text_document.uri)
                if is_library(path) and method != lsp.TEXT_DOCUMENT_DOCUMENT_SYMBOL:
                    return None
                position = getattr(params, "position", lsp.Position(0, 0))
                try:
                    offset = project.offset(project.document(path).source, position)
                    return deep(answer)(Cursor(project, path, offset), params)
                except renaming.Refusal as refusal:
                    raise Refused(str(refusal)) from None
                except CompileError:
                    return None  # The file is unreadable or past a limit, as its diagnostics say.

            self.feature(method, options)(handle)

        return register

    def report_server_error(self, error: Exception, source: Any) -> None:
        if not isinstance(error, Refused):  # That is an answer, which the editor shows itself.
            super().report_server_error(error, source)


class Refused(JsonRpcException):
    CODE = lsp.LSPErrorCodes.RequestFailed


def _is_worth_logging(record: logging.LogRecord) -> bool:
    return not (record.exc_info and isinstance(record.exc_info[1], Refused))


def _follow_files(server: Server) -> None:
    project = server.project

    @server.feature(lsp.INITIALIZE)
    @server.feature(lsp.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS)
    def configure(_: Any) -> None:
        workspace = server.workspace
        project.codec, project.capabilities = workspace.position_codec, server.client_capabilities
        project.folders = list(
            map(path_of, [*workspace.folders] or filter(None, [workspace.root_uri]))
        )

    @server.feature(lsp.INITIALIZED)
    def watch(_: Any) -> None:
        workspace = server.client_capabilities.workspace
        watching = workspace and workspace.did_change_watched_files
        if watching and watching.dynamic_registration:
            files = lsp.DidChangeWatchedFilesRegistrationOptions(
                [lsp.FileSystemWatcher("**/*.wyn")]
            )
            request = lsp.Registration("sources", lsp.WORKSPACE_DID_CHANGE_WATCHED_FILES, files)
            server.client_register_capability(lsp.RegistrationParams([request]))

    @server.feature(lsp.TEXT_DOCUMENT_DID_OPEN)
    def opened(params: lsp.DidOpenTextDocumentParams) -> None:
        buffer = params.text_document
        project.open(buffer.uri, buffer.text)
        server.versions[buffer.uri] = buffer.version
        server.check_soon([buffer.uri])

    def changed(params: lsp.DidChangeTextDocumentParams) -> None:
        uri = params.text_document.uri
        server.versions[uri] = params.text_document.version
        for change in params.content_changes:
            if isinstance(change, lsp.TextDocumentContentChangePartial):
                project.edit(uri, change.range, change.text)
            else:
                project.open(uri, change.text)
        server.check_soon([uri])

    # In place of that of pygls, which takes a form feed for the end of a line.
    server.protocol.fm.add_builtin_feature(lsp.TEXT_DOCUMENT_DID_CHANGE, changed)

    @server.feature(lsp.TEXT_DOCUMENT_DID_CLOSE)
    def closed(params: lsp.DidCloseTextDocumentParams) -> None:
        project.close(params.text_document.uri)
        server.versions.pop(params.text_document.uri, None)
        server.check_soon()

    @server.feature(lsp.TEXT_DOCUMENT_DID_SAVE)
    @server.feature(lsp.WORKSPACE_DID_CHANGE_WATCHED_FILES)
    def written(_: Any) -> None:
        server.check_soon()

    @server.feature(lsp.SHUTDOWN)
    def shut_down(_: Any) -> None:
        server.was_shut_down = True


def _formatting(cursor: Cursor) -> list[lsp.TextEdit]:
    source = cursor.document.source
    whole, text = cursor.project.range(Span(source, 0, len(source.text))), formatted(source)
    return [] if text == source.text else [lsp.TextEdit(whole, text)]


def _answer_questions(server: Server) -> None:
    answers, project = server.answers, server.project
    answers(lsp.TEXT_DOCUMENT_HOVER)(lambda cursor, _: hover.hover(cursor))
    answers(lsp.TEXT_DOCUMENT_SIGNATURE_HELP, lsp.SignatureHelpOptions(["(", ","]))(
        lambda cursor, _: hover.signature_help(cursor)
    )
    answers(lsp.TEXT_DOCUMENT_COMPLETION, lsp.CompletionOptions([".", "#"]))(
        lambda cursor, _: lsp.CompletionList(False, completion.complete(cursor))
    )
    answers(lsp.TEXT_DOCUMENT_DEFINITION)(lambda cursor, _: navigation.definition(cursor))
    answers(lsp.TEXT_DOCUMENT_REFERENCES)(
        lambda cursor, params: navigation.references(cursor, params.context.include_declaration)
    )
    answers(lsp.TEXT_DOCUMENT_PREPARE_RENAME)(
        lambda cursor, _: project.range(renaming.renamable(cursor))
    )
    answers(lsp.TEXT_DOCUMENT_RENAME)(
        lambda cursor, params: renaming.rename(cursor, params.new_name)
    )
    answers(lsp.TEXT_DOCUMENT_DOCUMENT_SYMBOL)(lambda cursor, _: outline.symbols(cursor))
    answers(lsp.TEXT_DOCUMENT_FORMATTING)(lambda cursor, _: _formatting(cursor))
    answers(lsp.TEXT_DOCUMENT_INLAY_HINT)(
        lambda cursor, params: outline.inlay_hints(project, cursor.path, params.range)
    )


def serve(version: str) -> bool:
    """Serves one editor on standard input and output. Returns whether it said goodbye."""
    logging.getLogger("pygls.protocol.json_rpc").addFilter(_is_worth_logging)
    server = Server(version)
    _follow_files(server)
    _answer_questions(server)
    gc.freeze()  # The protocol's classes would otherwise be searched at every collection.
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    gc.enable()
    with open(sys.stdout.fileno(), "wb", closefd=False) as output:  # pygls closes what it is given.
        server.start_io(stdout=output)
    return server.was_shut_down
