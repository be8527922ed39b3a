"""The compiler's diagnostics, as an editor shows them."""

from __future__ import annotations

from lsprotocol import types as lsp

from wyn.diagnostics.diagnostic import Diagnostic, Label
from wyn.diagnostics.source import Span
from wyn.errors import CompileError
from wyn.lsp.project import Project, is_library

Problems = dict[str, list[lsp.Diagnostic]]
"""By path."""


def problems(project: Project, path: str) -> Problems:
    """Those of an open file, and of all that it imports."""
    found: Problems = {path: []}
    try:
        diagnostics = [] if is_library(path) else project.analysis(path).diagnostics
    except CompileError as error:
        diagnostics = list(error.diagnostics)
    top = Label(Span(project.document(path).source, 0, 0))
    for diagnostic in diagnostics:
        labels = [*filter(None, [diagnostic.primary]), *diagnostic.secondary]
        main = next((label for label in labels if not label.span.source.is_prelude), top)
        others = [label for label in labels if label is not main]
        found.setdefault(main.span.source.path, []).append(
            _shown(project, diagnostic, main, others)
        )
    return found


def _shown(
    project: Project, diagnostic: Diagnostic, main: Label, others: list[Label]
) -> lsp.Diagnostic:
    lines = diagnostic.message, main.text, diagnostic.help and f"help: {diagnostic.help}"
    is_error = diagnostic.severity == "error"
    return lsp.Diagnostic(
        project.range(main.span),
        "\n".join(filter(None, lines)),
        severity=lsp.DiagnosticSeverity.Error if is_error else lsp.DiagnosticSeverity.Warning,
        code=diagnostic.code,
        source="wyn",
        related_information=[
            lsp.DiagnosticRelatedInformation(project.location(label.span), label.text or "here")
            for label in others
            if label.span.source.text
        ],
    )
