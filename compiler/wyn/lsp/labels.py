"""Fields and constructors.

Types are structural, so these belong to no declaration. Two places have the same label if they
spell it alike and their records have the same field names, or their sums the same constructors:
no others can ever meet in one type.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import field
from typing import TypeAlias

from wyn.diagnostics.source import Span
from wyn.lsp.analysis import Analysis
from wyn.lsp.descriptions import type_of
from wyn.lsp.pieces import nodes
from wyn.resolve import tree, types
from wyn.support.records import dataclass
from wyn.syntax import ast

Family: TypeAlias = frozenset[str]
"""All the labels of one type. A constructor has its `#`."""


@dataclass(slots=True, eq=False)
class Label:
    name: ast.Name
    families: set[Family]
    """Several in a functor that is applied twice, and none if the type is not known."""
    aliases: set[str] = field(default_factory=set)
    """What its type is called there."""
    is_listed: bool = False
    """Whether it stands among all the labels of its type."""
    declared_by: str | None = None
    """The abbreviation whose definition it is in."""
    is_punned: bool = False
    """Whether it is the `x` of `{x}`, which is also a variable."""

    @property
    def span(self) -> Span:
        """Without a `#`."""
        whole = self.name.span
        return Span(whole.source, whole.end - len(self.name.text), whole.end)


def labels(program: Analysis, word: str) -> list[Label]:
    """All that are spelt so."""
    owners, members = _inferred(program, word), {each.name.span for each in program.mentions()}
    declarations = [each for document in program.documents for each in document.file.declarations]
    syntax = list(nodes(tuple([each for each in declarations if word in each.span.text])))
    abbreviations = {
        inner: node.name.text
        for node in syntax
        if isinstance(node, ast.TypeDef)
        for inner in nodes(node.type)
    }
    found = []
    for node in syntax:
        for label in _written(node, word):
            label.declared_by = abbreviations.get(node)
            found.append(label)
        for name, key in _selections(node):
            if name.text == word and name.span not in members:
                found += _selected(name, owners[key])
    return found


def _written(node: object, word: str) -> Iterator[Label]:
    """Those that are listed, so that their type needs no inference."""
    if isinstance(node, ast.SumType):
        family = frozenset(f"#{name.text}" for name, _ in node.variants)
        for name, _ in node.variants:
            if name.text == word:
                yield Label(name, {family}, is_listed=True)
    elif isinstance(node, ast.RecordType | ast.Record | ast.RecordPattern):
        family = frozenset(name.text for name, _ in node.fields)
        for name, value in node.fields:
            if name.text == word:
                is_punned = value.span.start == name.span.start
                yield Label(name, {family}, is_listed=True, is_punned=is_punned)


def _selections(node: object) -> list[tuple[ast.Name, Span]]:
    """The labels that stand alone, each with the span by which `_inferred` knows it."""
    match node:
        case ast.Constructor(name) | ast.ConstructorPattern(name):
            return [(name, node.span)]
        case ast.Project(_, name) | ast.SwizzlePlace(name):
            return [(name, name.span)]
        case ast.FieldPlace(names):
            return [(name, name.span) for name in names]
    return []


def _selected(name: ast.Name, owners: list[types.Type | None]) -> list[Label]:
    """None if it is a swizzle."""
    if owners and all(isinstance(owner, types.Vector) for owner in owners):
        return []
    label = Label(name, set())
    labelled = [owner for owner in owners if isinstance(owner, types.Record | types.Sum)]
    if len(labelled) == len(owners):
        label.families = set(map(_family, labelled))
        label.aliases = {owner.alias.rpartition(".")[2] for owner in labelled if owner.alias}
    return [label]


def _family(owner: types.Record | types.Sum) -> Family:
    if isinstance(owner, types.Record):
        return frozenset(owner.fields)
    return frozenset(f"#{name}" for name in owner.variants)


def _inferred(program: Analysis, word: str) -> dict[Span, list[types.Type | None]]:
    """The type that each selection is from."""
    owners: dict[Span, list[types.Type | None]] = defaultdict(list)
    for unit in program.units:
        for node in _typed_nodes(unit.definition) if word in unit.syntax.span.text else ():
            if isinstance(node, tree.Variant | tree.VariantPattern):
                owners[node.span].append(type_of(node))
            elif isinstance(node, tree.Project):
                owners[node.field.span].append(type_of(node.subject))
            elif isinstance(node, tree.UpdateField):
                owner = type_of(node.subject)
                for step in node.path:
                    owners[step.span].append(owner)
                    inner = owner.fields.get(step.name) if isinstance(owner, types.Record) else None
                    owner = types.head(inner) if inner else None
    return owners


def _typed_nodes(definition: tree.Definition) -> Iterator[tree.Node]:
    patterns = list(definition.params)
    for expr in tree.walk(definition.body) if definition.body else ():
        yield expr
        match expr:
            case tree.Lambda(_, params):
                patterns += params
            case tree.Let(_, bindings):
                patterns += [pattern for pattern, _ in bindings]
            case tree.Match(_, _, cases):
                patterns += [case.pattern for case in cases]
            case tree.Loop():
                patterns += filter(None, (expr.state, expr.item))
    while patterns:
        yield (pattern := patterns.pop())
        patterns += tree.subpatterns(pattern)
