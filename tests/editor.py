"""An editor for tests: the client of pygls, talking to `wyn lsp` over its standard streams.

In the text of a file, `‸` marks a place and is left out. Positions are counted in UTF-16.
"""

import asyncio
import re
import sys
from pathlib import Path

from lsprotocol import types as lsp
from pygls.lsp.client import LanguageClient
from pygls.uris import to_fs_path

MARK = "‸"
_PATIENCE = 60
_LINE_END = re.compile(r"\r\n|\r|\n")


def position(text, offset):
    *above, last = _LINE_END.split(text[:offset])
    return lsp.Position(len(above), len(last.encode("utf-16-le")) // 2)


def offset(text, at):
    start = [0, *(found.end() for found in _LINE_END.finditer(text))][at.line]
    return start + len(text[start:].encode("utf-16-le")[: 2 * at.character].decode("utf-16-le"))


class _Client(LanguageClient):
    status = None

    async def server_exit(self, server):
        self.status = server.returncode
        self.stderr = (await server.stderr.read()).decode()


class Editor:
    def __init__(self, folder, capabilities=None):
        self.folder, self.texts, self.versions, self.marks = folder, {}, {}, {}
        self.complaints, self.registrations = [], []
        self._published = {}
        self._loop = asyncio.new_event_loop()
        self._news = asyncio.Event()
        self.client = client = _Client("tests", "1")

        @client.feature(lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
        def published(params):
            self._published[params.uri] = params
            self._news.set()

        @client.feature(lsp.WINDOW_SHOW_MESSAGE)
        def shown(params):
            self.complaints.append(params.message)

        @client.feature(lsp.CLIENT_REGISTER_CAPABILITY)
        def registered(params):
            self.registrations += params.registrations

        self._wait(client.start_io(sys.executable, "-m", "wyn", "lsp", cwd=folder))
        start = lsp.InitializeParams(
            capabilities or lsp.ClientCapabilities(), root_uri=folder.as_uri()
        )
        self.capabilities = self.request(lsp.INITIALIZE, start).capabilities
        self.notify(lsp.INITIALIZED, lsp.InitializedParams())

    def quit(self):
        """Returns the server's exit status."""
        self.request(lsp.SHUTDOWN, None)
        self.notify(lsp.EXIT, None)
        self._wait(self.client.stop())
        self._loop.close()
        return self.client.status

    def _wait(self, awaitable):
        return self._loop.run_until_complete(asyncio.wait_for(awaitable, _PATIENCE))

    def request(self, method, params):
        async def send():
            return await self.client.protocol.send_request_async(method, params)

        return self._wait(send())

    def notify(self, method, params):
        async def send():
            self.client.protocol.notify(method, params)

        self._wait(send())

    # Buffers.

    def uri(self, name):
        return name if ":" in name else (self.folder / name).as_uri()

    def file(self, name):
        return lsp.TextDocumentIdentifier(self.uri(name))

    def open(self, name, marked):
        """Opens a buffer, or replaces its text."""
        self.marks[name] = [
            found.start() - count for count, found in enumerate(re.finditer(MARK, marked))
        ]
        text = marked.replace(MARK, "")
        if name in self.texts:
            self._change(name, text, lsp.TextDocumentContentChangeWholeDocument(text))
        else:
            self.texts[name], self.versions[name] = text, self.versions.get(name, 0) + 1
            item = lsp.TextDocumentItem(self.uri(name), "wyn", self.versions[name], text)
            self.notify(lsp.TEXT_DOCUMENT_DID_OPEN, lsp.DidOpenTextDocumentParams(item))

    def replace(self, name, old, new):
        """Types over the first `old`."""
        text = self.texts[name]
        start = text.index(old)
        where = lsp.Range(position(text, start), position(text, start + len(old)))
        change = lsp.TextDocumentContentChangePartial(where, new)
        self._change(name, text.replace(old, new, 1), change)

    def _change(self, name, text, change):
        self.texts[name] = text
        self.versions[name] += 1
        file = lsp.VersionedTextDocumentIdentifier(self.versions[name], self.uri(name))
        self.notify(lsp.TEXT_DOCUMENT_DID_CHANGE, lsp.DidChangeTextDocumentParams(file, [change]))

    def close(self, name):
        del self.texts[name]
        self.notify(lsp.TEXT_DOCUMENT_DID_CLOSE, lsp.DidCloseTextDocumentParams(self.file(name)))

    # Answers.

    def diagnostics(self, name, until=lambda found: True):
        """Waits for those of the buffer's present version."""

        async def arrival():
            while not (
                (found := self._published.get(self.uri(name)))
                and (name not in self.texts or found.version == self.versions[name])
                and until(found.diagnostics)
            ):
                self._news.clear()
                await self._news.wait()
            return list(found.diagnostics)

        return self._wait(arrival())

    def ask(self, method, name, mark=0, **more):
        """Sends a request about a marked place."""
        at = position(self.texts[name], self.marks[name][mark])
        params = lsp.METHOD_TO_TYPES[method][2](text_document=self.file(name), position=at, **more)
        return self.request(method, params)

    def text_of(self, uri):
        names = [name for name in self.texts if self.uri(name) == uri]
        return self.texts[names[0]] if names else Path(to_fs_path(uri)).read_text("utf-8")

    def covered(self, uri, where):
        text = self.text_of(uri)
        return text[offset(text, where.start) : offset(text, where.end)]

    def shown(self, location):
        """Its file's name and its line, with the range in guillemets."""
        text = self.text_of(location.uri)
        start, end = offset(text, location.range.start), offset(text, location.range.end)
        before, after = _LINE_END.split(text[:start])[-1], _LINE_END.split(text[end:])[0]
        return f"{location.uri.rpartition('/')[2]}: {before.lstrip()}«{text[start:end]}»{after}"

    def edited(self, uri, edits):
        """The text that a file would have."""
        text = self.text_of(uri)
        for edit in sorted(edits, key=lambda edit: edit.range.start, reverse=True):
            start, end = offset(text, edit.range.start), offset(text, edit.range.end)
            text = text[:start] + edit.new_text + text[end:]
        return text
