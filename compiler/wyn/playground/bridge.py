"""What a page asks of the compiler, which runs in its worker. `web/compiler/worker.js` calls this.

Answers are plain data. Offsets count UTF-16 units, as JavaScript's do.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import Any, Final, TypeAlias

from wyn import stages
from wyn.artifact.manifest import BuildOptions
from wyn.artifact.profile import BASELINES
from wyn.artifact.target import TargetName
from wyn.cache.entries import Compiled
from wyn.check.interface import Handle, Interface, targets_in
from wyn.diagnostics.diagnostic import Diagnostic
from wyn.diagnostics.render import render
from wyn.diagnostics.source import Source, Span
from wyn.errors import ArgumentError, CompileError
from wyn.lsp.analysis import Analysis
from wyn.lsp.descriptions import describe
from wyn.lsp.document import Document
from wyn.options import Options
from wyn.precompiled.listing import build_of_one
from wyn.syntax.files import read_source, text_of

Data: TypeAlias = dict[str, Any]

_SCENE_OPTIONS: Final = ("fragments", "vertices", "draws", "feedback", "once", "skip", "image")


def write(files: dict[str, str]) -> None:
    """For programs to import."""
    for path, text in files.items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(text, "utf-8", errors="replace")
    _source.cache_clear()


def check(path: str, text: str) -> Data:
    """Its problems. Without an error, also whether some entry draws, and whether some computes."""
    source = _source(path, text)
    try:
        checked = _checked(source)
    except CompileError as error:
        return {"problems": _problems(source, error.diagnostics)}
    draws = [*map(_draws, checked.program.interfaces.values())]
    problems = _problems(source, checked.warnings)
    return {"problems": problems, "draws": any(draws), "computes": not all(draws)}


def build(path: str, text: str, target: TargetName, most_rounds: int | None = None) -> Data:
    """Its problems, and the files of a build unless it has an error."""
    source = _source(path, text)
    try:
        artifact = _planned(source, target, most_rounds).elaborate().emit()
    except CompileError as error:
        return {"problems": _problems(source, error.diagnostics)}
    files = build_of_one(Path(path), [Compiled.of(artifact, [source])], BuildOptions())
    return {"problems": _problems(source, artifact.diagnostics), "files": files}


def show(path: str, text: str, view: str) -> str:
    """`view` is `wgsl`, `glsl`, `ssa` or `explain`."""
    try:
        planned = _planned(_source(path, text), "glsl" if view == "glsl" else "wgsl", None)
        if view == "explain":
            return planned.explain(details=False)
        ssa = planned.elaborate()
        return ssa.dump() if view == "ssa" else str(ssa.emit().module)
    except CompileError as error:
        return "\n\n".join(map(render, error.diagnostics))


def hover(path: str, text: str, offset: int) -> Data | None:
    analysis, source = _analysis(_source(path, text))
    at = len(text.encode("utf-16-le")[: 2 * offset].decode("utf-16-le", "ignore"))
    found = describe(analysis, Span(source, at, at))
    prose = found and "\n\n".join(filter(None, found.paragraphs))
    return _place(found.span) | {"code": found.code, "prose": prose} if found else None


def scene(path: str, text: str) -> Data:
    """Its `render-options`. Only a loaded program can give the values types, so they stay text."""
    if "render-options" not in text:
        return {"values": {}}
    from wyn.scene.request import Request, fill_of

    try:
        request = Request.of(_source(path, text))
    except ArgumentError as error:
        return {"error": str(error)}
    options = {name: value for name in _SCENE_OPTIONS if (value := getattr(request.rest, name))}
    values = {k: asdict(fill) if (fill := fill_of(v)) else v for k, v in request.texts.items()}
    return options | {"values": values}


def _draws(entry: Interface) -> bool:
    has_images = any(
        isinstance(x.binding, Handle) or targets_in(x.type, "") for x in entry.parameters
    )
    return entry.stage != "compute" or has_images or bool(targets_in(entry.result, ""))


@lru_cache(1)
def _source(path: str, text: str) -> Source:
    return Source(path, text_of(text.encode(errors="replace")))


@lru_cache(1)
def _checked(source: Source) -> stages.Checked:
    return stages.parse(source).resolve().check()


def _planned(source: Source, target: TargetName, most_rounds: int | None) -> stages.Planned:
    return _checked(source).plan(BASELINES[target], Options(most_rounds=most_rounds))


@lru_cache(1)
def _analysis(source: Source) -> tuple[Analysis, Source]:
    """With the copy of the source that its spans are in."""
    documents: dict[str, Document] = {}

    def load(path: str) -> Document:
        if path not in documents:
            text = (source if path == source.path else read_source(path)).text
            documents[path] = Document(path)
            documents[path].update(text)
        return documents[path]

    analysis = Analysis(source.path, load)
    analysis.refresh()
    return analysis, load(source.path).source


def _problems(source: Source, diagnostics: Iterable[Diagnostic]) -> list[Data]:
    """One that lies wholly in other files is shown at the top of this one."""
    found = []
    for each in diagnostics:
        spans = [label.span for label in (each.primary, *each.secondary) if label]
        span = next((x for x in spans if x.source is source), Span(source, 0, 0))
        label = each.primary.text if each.primary else ""
        lines = each.message, label, each.help and f"help: {each.help}"
        message = "\n".join(filter(None, lines))
        found.append(
            _place(span) | {"severity": each.severity, "message": message, "text": render(each)}
        )
    return found


def _place(span: Span) -> Data:
    def units(offset: int) -> int:
        return len(span.source.text[:offset].encode("utf-16-le")) // 2

    return {"from": units(span.start), "to": units(span.end)}
