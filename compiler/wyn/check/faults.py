"""The type errors of one declaration.

A faulty expression is checked on as if it were a hole, so a later error is one that no repair of it
could remove. Blame can still fall on the wrong side of a disagreement, so an error is dropped if
it repeats an earlier one about the same name, or against the same second place.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from typing import Final

from wyn.diagnostics.diagnostic import Diagnostic
from wyn.resolve import tree

_MOST: Final = 20


class Fault(Exception):
    """Ends the checking of the innermost expression or pattern."""

    def __init__(self, diagnostic: Diagnostic, *, is_ambiguity: bool = False) -> None:
        self.diagnostic: Final = diagnostic
        self.is_ambiguity: Final = is_ambiguity
        """Whether too little was known, which an earlier error may be the cause of."""


class Faults:
    def __init__(self) -> None:
        self.diagnostics: Final[list[Diagnostic]] = []
        self.nodes: Final[set[tree.Node]] = set()
        """Where they were caught."""
        self._subjects: Final[set[Hashable]] = set()

    def add(self, node: tree.Node, fault: Fault, help: str | None = None) -> None:
        """Raises the fault again if it is not worth going on."""
        diagnostic = fault.diagnostic
        if diagnostic.code == "too-large" or len(self.diagnostics) + 1 == _MOST:
            raise fault
        self.nodes.add(node)
        text = diagnostic.primary.span.text if diagnostic.primary else ""
        subjects: list[Hashable] = [label.span for label in diagnostic.secondary]
        subjects += [text] if text.isidentifier() and text not in ("true", "false") else []
        keys = {(diagnostic.message, subject) for subject in subjects}
        if self._subjects.isdisjoint(keys):
            self.diagnostics.append(replace(diagnostic, help=help) if help else diagnostic)
        self._subjects.update(keys)

    def remind(self, number: int, constraint: str | None) -> None:
        """Puts what was asked of a type before the help of a mismatch."""
        diagnostic = self.diagnostics[number]
        if constraint and diagnostic.code == "type-mismatch":
            help = "; ".join(filter(None, [constraint, diagnostic.help]))
            self.diagnostics[number] = replace(diagnostic, help=help)
