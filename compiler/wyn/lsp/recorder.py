"""A resolver that records what each name means, and takes over definitions from an earlier run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import field, fields
from functools import partial
from typing import Final, NamedTuple, TypeAlias

from wyn.check.schemes import Scheme
from wyn.diagnostics.diagnostic import Diagnostic
from wyn.diagnostics.source import Span
from wyn.lsp.pieces import covers
from wyn.resolve import tree
from wyn.resolve.modules import Resolver
from wyn.resolve.prelude import PreludeModule
from wyn.resolve.scopes import BROKEN, Meaning, Module, Scope, Space
from wyn.support.records import dataclass
from wyn.syntax import ast

CURSOR: Final = "_cursor'"
"""A name that asks what could be written in its place."""


@dataclass(slots=True, eq=False)
class Symbol:
    """What a name stands for."""

    span: Span | None
    """The name where it is declared. None if it is built in."""
    syntax: ast.Declaration | ast.Functor | None = None
    node: tree.Local | tree.Definition | None = None
    is_module: bool = False


class Mention(NamedTuple):
    name: ast.Name
    symbol: Symbol


@dataclass(slots=True, eq=False)
class Unit:
    """A definition of the user's. It keeps its identity through edits, as others refer to it."""

    definition: tree.Definition
    syntax: ast.Value
    symbol: Symbol
    mentions: list[Mention] = field(default_factory=list)
    warnings: list[Diagnostic] = field(default_factory=list)
    """From resolving it."""
    findings: list[Diagnostic] = field(default_factory=list)
    scheme: Scheme | None = None
    """Set for as long as all of this still holds."""
    contract: object = None


Key: TypeAlias = tuple[str, str, type, int]
"""A file, a full name, a kind of declaration, and how many of those came before."""


class Recorder(Resolver):
    def __init__(self, load: Callable[[str], ast.File], earlier: Mapping[Key, Unit]) -> None:
        super().__init__()
        self._load, self._earlier = load, earlier
        self.units: Final[dict[Key, Unit]] = {}
        self.mentions: Final[list[Mention]] = []
        """Those outside all units."""
        self.offers: Final[dict[str, Symbol]] = {}
        """What is in scope at the `CURSOR`."""
        self.offered: Space | None = None
        """The space of those names; None if they are a module's members."""
        self._counts: Final[Counter[tuple[str, str, type]]] = Counter()
        self._symbols: Final[dict[tuple[Meaning, str], list[Symbol]]] = {}
        self._current: Unit | None = None

    def load(self, path: str) -> ast.File:
        return self._load(path)

    def admit(
        self, definition: tree.Definition, syntax: ast.Value, scope: Scope
    ) -> tree.Definition:
        if definition.is_library:
            return super().admit(definition, syntax, scope)
        name = syntax.span.source.path, definition.name, type(syntax)
        key = (*name, self._counts[name])
        self._counts[name] += 1
        unit = self._earlier.get(key) or Unit(definition, syntax, Symbol(None, node=definition))
        self.units[key] = unit
        self._symbols[unit.definition, syntax.name.text] = [unit.symbol]
        if unit.scheme and unit.syntax is syntax:
            self.diagnostics.extend(unit.warnings)
            return unit.definition
        for each in fields(definition):
            setattr(unit.definition, each.name, getattr(definition, each.name))
        unit.symbol.span, unit.symbol.syntax = syntax.name.span, syntax
        unit.syntax, unit.scheme = syntax, None
        unit.mentions, unit.warnings = [Mention(syntax.name, unit.symbol)], []
        self.pending.append(partial(setattr, self, "_current", unit))
        super().admit(unit.definition, syntax, scope)
        self.pending.append(partial(setattr, self, "_current", None))
        return unit.definition

    def report(self, diagnostic: Diagnostic) -> None:
        super().report(diagnostic)
        if self._current:
            self._current.warnings.append(diagnostic)

    def note_binder(self, binder: ast.Declaration | ast.Functor, meaning: Meaning) -> None:
        name = (
            binder.parameter if isinstance(binder, ast.Functor) else getattr(binder, "name", None)
        )
        node = meaning if isinstance(meaning, tree.Definition) else None
        if name and meaning is not BROKEN and (node is None or node.is_library):
            symbol = Symbol(name.span, binder, node, isinstance(meaning, Module))
            self._symbols.setdefault((meaning, name.text), []).append(symbol)
            if not name.span.source.is_prelude:
                self.mentions.append(Mention(name, symbol))

    def note(self, name: ast.Name, meaning: Meaning) -> None:
        unit = self._current
        # An abbreviation is resolved again at each use, with that use's arguments.
        is_own = covers(unit.syntax.span, name.span) if unit else not name.span.source.is_prelude
        if is_own and not name.text.startswith("$") and (symbol := self._symbol(name, meaning)):
            (unit or self).mentions.append(Mention(name, symbol))

    def _symbol(self, name: ast.Name, meaning: Meaning) -> Symbol | None:
        if isinstance(meaning, (tree.Local, tree.TypeParameter)):
            node = meaning if isinstance(meaning, tree.Local) else None
            is_near = meaning.span.source is name.span.source and meaning.name == name.text
            return Symbol(meaning.span, node=node) if is_near else None
        if known := self._symbols.get((meaning, name.text)):
            path = name.span.source.path
            return max(known, key=lambda each: bool(each.span and each.span.source.path == path))
        if isinstance(meaning, PreludeModule):
            last = next(reversed(meaning.excerpts.values()), None)
            return Symbol(Span(last.span.source, 0, 0) if last else None, is_module=True)
        return Symbol(None, node=meaning) if isinstance(meaning, tree.Definition) else None

    def name(self, scope: Scope, space: Space, name: ast.Name, what: str = "") -> Meaning:
        if name.text != CURSOR:
            return super().name(scope, space, name, what)
        self.offered = space
        return self._offer(name, scope.candidates(space), partial(scope.find, space))

    def member(
        self, scope: Scope, module: Meaning, span: Span, space: Space, name: ast.Name
    ) -> Meaning:
        if name.text != CURSOR or not isinstance(module, Module):
            return super().member(scope, module, span, space, name)
        return self._offer(name, module.names(space), partial(module.member, space))

    def _offer(
        self, cursor: ast.Name, names: Iterable[str], find: Callable[[str], Meaning | None]
    ) -> Meaning:
        for name in dict.fromkeys(names):
            if meaning := find(name):
                symbol = self._symbol(ast.Name(name, cursor.span), meaning)
                self.offers[name] = symbol or Symbol(None, is_module=isinstance(meaning, Module))
        self.faults += 1
        return BROKEN
