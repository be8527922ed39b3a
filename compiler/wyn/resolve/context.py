"""What all parts of name resolution share: the report, the work left, and looking up paths."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable
from typing import Final

from wyn.diagnostics.diagnostic import Diagnostic
from wyn.diagnostics.source import Span
from wyn.resolve import messages, tree
from wyn.resolve.scopes import BROKEN, Meaning, Module, Scope, Space
from wyn.syntax import ast

_MAX_SUGGESTIONS: Final = 100
"""Looking for a near name takes time in proportion to the program's size."""


class Context:
    def __init__(self) -> None:
        self.program = tree.Program()
        self.diagnostics: Final[list[Diagnostic]] = []
        self.pending: Final[deque[Callable[[], object]]] = deque()
        """Types and expressions wait until the modules that they may mention have been made."""
        self.faults = 0
        """Counts errors, and meetings with the results of earlier ones."""
        self._seen: set[tuple[str, int, int]] = set()

    def report(self, diagnostic: Diagnostic) -> None:
        """Once only, though abbreviations and functors are resolved at every use."""
        self.faults += diagnostic.severity == "error"
        span = diagnostic.primary and diagnostic.primary.span
        key = (diagnostic.message, id(span.source), span.start) if span else (diagnostic.code, 0, 0)
        if key not in self._seen:
            self._seen.add(key)
            self.diagnostics.append(diagnostic)

    def finish(self) -> None:
        while self.pending:
            self.pending.popleft()()

    def note(self, name: ast.Name, meaning: Meaning) -> None:
        """Is told what each name turns out to mean. An editor's subclass keeps track."""

    def name(self, scope: Scope, space: Space, name: ast.Name, what: str = "") -> Meaning:
        found = scope.find(space, name.text)
        if found is None:
            entries = {entry.name: entry.span for entry in self.program.entries}
            if space == "value" and name.text in entries:
                self.report(messages.entry_as_value(name, entries[name.text]))
            elif space == "value" and isinstance(scope.find("type", name.text), tree.TypeParameter):
                self.report(messages.type_parameter_as_value(name))
            else:
                floats = scope.find("value", "f32")
                is_math = isinstance(floats, Module) and floats.has(space, name.text)
                known = scope.candidates(space) if len(self.diagnostics) < _MAX_SUGGESTIONS else []
                self.report(messages.unknown(name, what or space, known, is_math))
        return self._counted(name, found)

    def member(
        self, scope: Scope, module: Meaning, span: Span, space: Space, name: ast.Name
    ) -> Meaning:
        found = None
        if isinstance(module, Module):
            found = module.member(space, name.text)
            if found is None and module.base and module.base.has(space, name.text):
                self.report(messages.hidden_member(span, name))
            elif found is None:
                home = _float_functions(scope, span.text, name.text)
                self.report(messages.unknown_member(span, space, name, module.names(space), home))
        elif module is not BROKEN:
            self.report(messages.not_a_module(span))
        return self._counted(name, found)

    def path(self, scope: Scope, space: Space, path: ast.Path, what: str = "") -> Meaning:
        first, *rest = path.names
        if not rest:
            return self.name(scope, space, first, what)
        found, span = self.name(scope, "value", first, "module"), first.span
        for name in rest:
            found = self.member(scope, found, span, space if name is rest[-1] else "value", name)
            span = span.to(name.span)
        return found

    def distinct(self, what: str, names: Iterable[ast.Name]) -> None:
        seen: dict[str, ast.Name] = {}
        for name in names:
            if seen.setdefault(name.text, name) is not name:
                self.report(messages.duplicate(what, name, seen[name.text].span))

    def _counted(self, name: ast.Name, found: Meaning | None) -> Meaning:
        if found is None or found is BROKEN:
            self.faults += 1
            return BROKEN
        self.note(name, found)
        return found


def _float_functions(scope: Scope, module: str, name: str) -> str | None:
    """The module that has a function which Futhark keeps in the float's own, such as `erf`."""
    for family in ("stats", "trig") if module in ("f16", "f32", "f64") else ():
        found = scope.find("value", home := family + module[1:])
        if isinstance(found, Module) and found.has("value", name):
            return home
    return None
