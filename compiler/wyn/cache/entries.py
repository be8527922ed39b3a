"""What the cache holds, as bytes: a line of JSON, then the descriptor and the module."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from wyn.cache.keys import Import
from wyn.diagnostics.diagnostic import Diagnostic, Label
from wyn.diagnostics.source import Source, Span

if TYPE_CHECKING:
    from wyn.artifact.artifact import Artifact


class Compiled(NamedTuple):
    """An artifact as it is written to files, which is all that `wyn compile` needs."""

    module: bytes
    descriptor: bytes
    diagnostics: tuple[Diagnostic, ...]
    sources: Sequence[Source]
    """The file that was compiled, and then the one that each import found."""
    decoded: Artifact | None = None

    @staticmethod
    def of(artifact: Artifact, sources: Sequence[Source]) -> Compiled:
        from wyn.artifact.codec import descriptor_to_json

        module = artifact.module.encode() if isinstance(artifact.module, str) else artifact.module
        descriptor = descriptor_to_json(artifact.descriptor).encode()
        return Compiled(module, descriptor, artifact.diagnostics, sources, artifact)

    def artifact(self) -> Artifact:
        from wyn.artifact.codec import artifact_from_files

        return self.decoded or artifact_from_files(
            self.module, self.descriptor, diagnostics=self.diagnostics
        )


def encode_imports(imports: Sequence[Import]) -> bytes:
    return json.dumps(imports).encode()


def decode_imports(payload: bytes | None) -> list[Import]:
    return [(importer, name) for importer, name in json.loads(payload or b"[]")]


def encode(compiled: Compiled) -> bytes:
    """A warning names its file by number, and so points at the right path after a move."""
    files = list(compiled.sources)

    def label(each: Label) -> list[Any]:
        if each.span.source not in files:
            files.append(each.span.source)
        return [files.index(each.span.source), each.span.start, each.span.end, each.text]

    warnings = [
        [
            d.code,
            d.message,
            d.primary and label(d.primary),
            [label(secondary) for secondary in d.secondary],
            d.help,
            d.severity,
        ]
        for d in compiled.diagnostics
    ]
    others = [[file.path, file.text, file.is_prelude] for file in files[len(compiled.sources) :]]
    header = json.dumps([len(compiled.descriptor), warnings, others]).encode()
    return b"%b\n%b%b" % (header, compiled.descriptor, compiled.module)


def decode(payload: bytes, sources: Sequence[Source]) -> Compiled:
    header, _, rest = payload.partition(b"\n")
    size, warnings, others = json.loads(header)
    files = [*sources, *(Source(*other) for other in others)]

    def label(file: int, start: int, end: int, text: str) -> Label:
        return Label(Span(files[file], start, end), text)

    diagnostics = tuple(
        Diagnostic(
            code, message, primary and label(*primary), tuple(label(*s) for s in secondary), *more
        )
        for code, message, primary, secondary, *more in warnings
    )
    return Compiled(rest[size:], rest[:size], diagnostics, sources)
