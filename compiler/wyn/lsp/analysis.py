"""What the front end makes of one file and its imports, kept up to date through edits.

Modules and scopes are cheap, and are made anew each time. A definition is resolved and checked
again only if it was edited, has an error, or is affected as `changes` describes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Final

from wyn.check.definitions import Checker
from wyn.check.program import check_program
from wyn.core.depth import deep
from wyn.diagnostics.diagnostic import Diagnostic
from wyn.diagnostics.source import Source, Span
from wyn.errors import CompileError
from wyn.lsp import changes
from wyn.lsp.document import Document
from wyn.lsp.pieces import Piece, covers
from wyn.lsp.recorder import Key, Mention, Recorder, Symbol, Unit
from wyn.resolve import tree
from wyn.resolve.types import UNIT
from wyn.syntax import ast

_MOST_ROUNDS: Final = 4
"""A change of type that spreads further than this is quicker to check from scratch."""


class Analysis:
    def __init__(self, path: str, load: Callable[[str], Document]) -> None:
        """`load` gives a file as it is now, or raises `CompileError`."""
        self._path, self._load = path, load
        self.documents: dict[Document, tuple[Source, list[Piece]]] = {}
        """The files that it covers, each as it was last analysed."""
        self.diagnostics: list[Diagnostic] = []
        self.rechecked: set[str] = set()
        """The definitions that the last edit made work of."""
        self._units: dict[Key, Unit] = {}
        self._is_complete = False
        """Whether it ran to its end and found every file."""
        self.recorder = Recorder(self._read, {})

    @deep
    def refresh(self) -> None:
        for document in self.documents:
            try:
                self._load(document.source.path)
            except CompileError:
                self._is_complete = False
        earlier = dict(self.documents)
        if self._is_complete and all(each.source is seen[0] for each, seen in earlier.items()):
            return
        changed = {
            name
            for document, (_, pieces) in earlier.items()
            for name in changes.changed_names(pieces, document.pieces)
        }
        self.rechecked = set()
        for _ in range(_MOST_ROUNDS):
            self._forget(changed)
            is_from_scratch = not any(unit.scheme for unit in self._units.values())
            changed = self._run()
            if is_from_scratch:
                return
            if self.documents.keys() != earlier.keys() or self._is_recursive():
                break
            if not changed:
                return
        self._units = {}
        self._run()

    def _forget(self, changed: Iterable[str]) -> None:
        pieces = [piece for document in self.documents for piece in document.pieces]
        stale = set(changes.affected(pieces, changed))
        documents = {document.source.path: document for document in self.documents}
        for (path, *_), unit in self._units.items():
            if unit.scheme and documents[path].owner(unit.syntax.span) in stale:
                unit.scheme = None

    def _run(self) -> set[str]:
        """Returns the names of the definitions whose users have to be checked again."""
        earlier, self._units = self._units, {}  # So that a failure leaves nothing half made.
        self.documents, self._is_complete = {}, True
        recorder, checker = Recorder(self._read, earlier), Checker()
        try:
            recorder.resolve(self._read(self._path))
            for unit in recorder.units.values():
                if unit.scheme:
                    checker.schemes[unit.definition] = unit.scheme
                    checker.findings[unit.definition] = unit.findings
            _, diagnostics, holes = check_program(recorder, checker)
        except BaseException:
            self._is_complete = False
            raise
        self.recorder, self._units = recorder, recorder.units
        self.diagnostics = [*diagnostics, *holes]
        redone = [unit for unit in self._units.values() if not unit.scheme]
        self.rechecked.update(unit.definition.name for unit in redone)
        return {unit.syntax.name.text for unit in redone if _remember(unit, checker)}

    def _read(self, path: str) -> ast.File:
        try:
            document = self._load(path)
        except CompileError:
            self._is_complete = False
            raise
        self.documents[document] = document.source, document.pieces
        return document.file

    def _is_recursive(self) -> bool:
        """The checker finds a cycle by following it, which it does not do into what it knows."""
        uses = {
            unit.definition: {reference.definition for reference in unit.definition.references}
            for unit in self._units.values()
        }
        try:
            TopologicalSorter(uses).prepare()
        except CycleError:
            return True
        return False

    # Questions. A point is as `Document.origin` gives it.

    @property
    def units(self) -> Iterable[Unit]:
        return self._units.values()

    def mentions(self) -> Iterator[Mention]:
        yield from self.recorder.mentions
        for unit in self.units:
            yield from unit.mentions
        for claim in self.recorder.program.conformances:
            span = claim.wanted.span  # Of a `sig` in a module type.
            if not span.source.is_prelude and span.text == claim.wanted.name:
                yield Mention(ast.Name(span.text, span), Symbol(span, node=claim.wanted))

    def mention_at(self, point: Span) -> Mention | None:
        found = [mention for mention in self.mentions() if covers(mention.name.span, point)]
        # In `a*b` a cursor touches two names, and means the one that it is in front of.
        return min(found, key=lambda each: each.name.span.end == point.start, default=None)

    def expressions_at(self, point: Span) -> list[tree.Expr]:
        """Outermost first."""
        for unit in self.units:
            if covers(unit.syntax.span, point) and unit.definition.body:
                return [
                    each for each in tree.walk(unit.definition.body) if covers(each.span, point)
                ]
        return []

    def links(self) -> Iterator[tuple[Span, Span]]:
        """The names of each `sig` and of what it describes."""
        for claim in self.recorder.program.conformances:
            yield claim.wanted.span, claim.actual.span
        for unit in self.units:
            if unit.definition.declared:
                yield unit.definition.declared.span, unit.definition.span


def _remember(unit: Unit, checker: Checker) -> bool:
    """Keeps what holds until a later edit. Returns whether users have relied on something else."""
    definition, before = unit.definition, unit.contract
    if (scheme := checker.schemes.get(definition)) is None:
        return False
    unit.contract = changes.contract(definition, scheme), definition in checker.doubtful
    unit.findings = checker.findings.get(definition, [])
    has_errors = definition.is_faulty or any(each.severity == "error" for each in unit.findings)
    is_tied = definition.application or definition.declared or isinstance(unit.syntax, ast.Sig)
    if not has_errors and not is_tied and "???" not in unit.syntax.span.text:
        unit.scheme = scheme
    return before is not None and before != unit.contract


def is_typed(node: tree.Node) -> bool:
    """Inference stops at a definition's first error, and leaves the rest as it was made."""
    return node.type is not UNIT
