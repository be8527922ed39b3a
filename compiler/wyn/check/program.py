"""Run every check that decides whether a program is valid, and gather what they find."""

from __future__ import annotations

from collections.abc import Iterable

from wyn.check import messages
from wyn.check.boundary import data_type
from wyn.check.coverage import check_coverage
from wyn.check.definitions import Checker
from wyn.check.entries import check_entries
from wyn.check.interface import Array, DataType, Interface, Record, Resource
from wyn.check.neutral import check_start_values
from wyn.check.uniqueness import check_uniqueness
from wyn.diagnostics.diagnostic import Diagnostic
from wyn.diagnostics.source import Source, Span
from wyn.errors import CompileError
from wyn.resolve import tree
from wyn.resolve.modules import Resolver
from wyn.resolve.types import Printer
from wyn.support.records import dataclass


@dataclass(slots=True, eq=False)
class Program:
    definitions: list[tree.Definition]
    interfaces: dict[tree.Definition, Interface]
    resources: tuple[Resource, ...]
    library: Library


class Library:
    """The prelude, for the stages that need parts of it which the program never names."""

    def __init__(self, resolver: Resolver, checker: Checker) -> None:
        self._resolver, self._checker = resolver, checker

    def __call__(self, path: str) -> tree.Definition:
        definition = self._resolver.library_definition(path)
        self._checker.check(definition)
        found = [*self._resolver.diagnostics, *self._checker.diagnostics]
        if errors := [diagnostic for diagnostic in found if diagnostic.severity == "error"]:
            raise CompileError(errors)
        return definition


def check_program(
    resolver: Resolver, checker: Checker | None = None
) -> tuple[Program, list[Diagnostic], list[Diagnostic]]:
    """The program, its errors and warnings, and its holes. What `checker` knows is not redone."""
    program, checker = resolver.program, checker or Checker()
    findings = _check_definitions(program, checker)
    interfaces, resources, about_entries = check_entries(program)
    found = [*resolver.diagnostics, *checker.diagnostics, *findings, *about_entries]
    holes = _in_order(checker.holes)
    found += _check_unapplied(resolver, checker)
    checked = Program(program.definitions, interfaces, resources, Library(resolver, checker))
    return checked, _in_order(found), holes


def _check_definitions(program: tree.Program, checker: Checker) -> list[Diagnostic]:
    """What the checks after inference find. The checker keeps what inference does."""
    for definition in program.definitions:
        checker.check(definition)
        if not definition.is_faulty and definition not in checker.findings:
            checker.findings[definition] = _check_typed(definition)
    for claim in program.conformances:
        checker.conform(claim)
    return [found for each in program.definitions for found in checker.findings.get(each, ())]


def _check_unapplied(resolver: Resolver, checker: Checker) -> list[Diagnostic]:
    """Warns of what would be wrong with any argument: only an application makes it an error."""
    known = len(checker.diagnostics)
    trial, found = resolver.try_unapplied()
    found += _check_definitions(trial, checker) + checker.diagnostics[known:]
    del checker.diagnostics[known:]
    return [messages.unapplied(each) if each.severity == "error" else each for each in found]


def _check_typed(definition: tree.Definition) -> list[Diagnostic]:
    if definition.body:
        errors = check_coverage(definition) or check_uniqueness(definition)
        return errors or check_start_values(definition)
    return _check_extern(definition)


def check_prelude() -> list[Diagnostic]:
    """What is wrong in any part of the prelude."""
    resolver, checker = Resolver(), Checker()
    for definition in resolver.whole_library():
        checker.check(definition)
    for claim in resolver.program.conformances:
        checker.conform(claim)
    return _in_order([*resolver.diagnostics, *checker.diagnostics])


def _in_order(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """By position, and once each, though a functor's body is checked at every application."""
    unique: dict[tuple[str, int, Source | None, str], Diagnostic] = {}
    for diagnostic in diagnostics:
        span = diagnostic.primary and diagnostic.primary.span
        path, start, source = (span.source.path, span.start, span.source) if span else ("", 0, None)
        unique.setdefault((path, start, source, diagnostic.message), diagnostic)
    return [unique[key] for key in sorted(unique, key=lambda key: key[:2])]


def linked_types(extern: tree.Definition) -> list[tuple[Span, DataType | None]]:
    """The types of an extern's parameters and then of its result. `f()` has no parameters."""
    assert extern.result
    params = [
        (param.span, data_type(param.written) if isinstance(param, tree.Annotated) else None)
        for param in extern.params
        if not isinstance(param, tree.RecordPattern) or param.fields
    ]
    return [*params, (extern.result.span, data_type(extern.result))]


def _check_extern(extern: tree.Definition) -> list[Diagnostic]:
    return [messages.bad_extern(span) for span, type in linked_types(extern) if not _is_fixed(type)]


def _is_fixed(type: DataType | None) -> bool:
    if isinstance(type, Array):
        return isinstance(type.size, int) and _is_fixed(type.element)
    if isinstance(type, Record):
        return all(_is_fixed(field) for _, field in type.fields)
    return type is not None


def inferred_types(program: Program) -> list[tuple[Span, str]]:
    """The type of each definition and named variable, in source order within a definition."""
    found: dict[Span, list[str]] = {}
    for definition in program.definitions:
        printer = Printer()
        named: list[tree.Definition | tree.Local] = [definition, *_variables(definition)]
        for node in named:
            spellings = found.setdefault(node.span, [])
            if (spelling := printer(node.type)) not in spellings:
                spellings.append(spelling)
    return [(span, " or ".join(spellings)) for span, spellings in found.items()]


def _variables(definition: tree.Definition) -> list[tree.Local]:
    bound = [local for pattern in definition.params for local in tree.variables(pattern)]
    bound += tree.bound_in(definition.body) if definition.body else ()
    named = [local for local in bound if local.name and not local.name.startswith("$")]
    return sorted(named, key=lambda local: local.span.start)
