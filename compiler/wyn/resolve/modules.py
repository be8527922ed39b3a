"""Resolve a program: load its files, make its modules, and apply its functors.

Requires: a parsed file, which may have syntax errors.
Ensures: every name points at one binder, or its definition is marked as faulty.

A functor is a template. Each application resolves its body again, in the scope where the functor
was declared, and so makes definitions of its own. One that nothing applies gets a trial instead.
"""

from __future__ import annotations

import os
import re
from functools import cache, partial
from typing import Final

from wyn.diagnostics.diagnostic import Diagnostic
from wyn.diagnostics.source import Source, Span
from wyn.errors import CompileError
from wyn.resolve import messages, tree
from wyn.resolve.context import Context
from wyn.resolve.expressions import Expressions
from wyn.resolve.prelude import Excerpt, Library
from wyn.resolve.scopes import (
    BROKEN,
    Abbreviation,
    AnyModule,
    Body,
    Cell,
    Frame,
    Functor,
    Meaning,
    Module,
    ModuleSite,
    ModuleType,
    Scope,
    Space,
    Within,
)
from wyn.resolve.signatures import Signatures
from wyn.syntax import ast
from wyn.syntax.files import import_path, read_source
from wyn.syntax.parser import parse

MAX_APPLICATIONS: Final = 2_000

_BROKEN_SPACES: Final[dict[str, Space]] = {
    "value": "value",
    "module": "value",
    "type": "type",
    "module type": "module type",
}


@cache
def _parse_excerpt(span: Span) -> ast.File:
    return parse(span.source, span.start, span.end)


class Resolver(Context):
    def __init__(self) -> None:
        super().__init__()
        self._expressions: Final = Expressions(self)
        self._signatures: Final = Signatures(self, self._expressions)
        self.library: Final = Library(self._declare_excerpt)
        self.sources: Final[list[Source]] = []
        self.imports: Final[list[tuple[Source, str]]] = []
        """Each import in the order met, as the file that it is in and the name written there."""
        self._files: Final[dict[str, AnyModule]] = {}
        self._loading: Final[dict[str, str]] = {}
        """The chain of imports so far: each file's real path, and the one to show."""
        self._applying: Final[set[ast.Functor]] = set()
        self._applications = 0
        self._functors: Final[dict[ast.Functor, Functor | None]] = {}
        """None once it has been applied."""

    def resolve(self, file: ast.File) -> tree.Program:
        self._file(file, ModuleSite())
        self.finish()
        return self.program

    def try_unapplied(self) -> tuple[tree.Program, list[Diagnostic]]:
        """Applies the first file's idle functors to unknown modules, apart from the program."""
        program, known = self.program, len(self.diagnostics)
        trial = self.program = tree.Program()
        while idle := [
            (syntax.parameter.span, functor)
            for syntax, functor in self._functors.items()
            if functor and syntax.span.source.path == self.sources[0].path
        ]:
            for span, functor in idle:
                functor.apply(BROKEN, span, ModuleSite(application=span))
            self.finish()
        self.program, found = program, self.diagnostics[known:]
        del self.diagnostics[known:]
        return trial, found

    def library_definition(self, path: str) -> tree.Definition:
        found = self.library.path(path)
        if not isinstance(found, tree.Definition):
            raise LookupError(f"the prelude does not define {path}")
        self.finish()
        return found

    def whole_library(self) -> list[tree.Definition]:
        found = [m.inside(*key) for m in self.library.every_module() for key in m.excerpts]
        for meaning in found:
            if isinstance(meaning, Module):
                found += filter(None, [meaning.member("value", n) for n in meaning.names("value")])
        self.finish()
        return [meaning for meaning in found if isinstance(meaning, tree.Definition)]

    # What an editor's subclass overrides.

    def load(self, path: str) -> ast.File:
        return parse(read_source(path))

    def admit(
        self, definition: tree.Definition, syntax: ast.Value, scope: Scope
    ) -> tree.Definition:
        """Sees to it that the definition gets its parameters and body."""
        self.pending.append(partial(self._expressions.define, definition, syntax, scope))
        return definition

    def note_binder(self, binder: ast.Declaration | ast.Functor, meaning: Meaning) -> None:
        """Is told what each declaration, or a functor's parameter, stands for."""

    # Files.

    def _file(self, file: ast.File, place: ModuleSite) -> AnyModule:
        for diagnostic in file.diagnostics:
            self.report(diagnostic)
        self.sources.append(file.source)
        key = os.path.realpath(file.source.path)
        self._loading[key] = file.source.path
        self._files[key] = self._body(file.declarations, self.library, place)
        del self._loading[key]
        return self._files[key]

    def _import(self, syntax: ast.Import) -> AnyModule:
        name, span = syntax.file.value, syntax.file.span
        self.imports.append((span.source, name))
        path = import_path(span.source, name)
        if "\0" in path:
            self.report(messages.bad_import(span, "a path cannot hold a null character"))
            return BROKEN
        key = os.path.realpath(path)
        if key in self._loading:
            chain = list(self._loading.values())[list(self._loading).index(key) :]
            self.report(messages.import_cycle(span, [*chain, path]))
            return BROKEN
        if key in self._files:
            return self._files[key]
        try:
            file = self.load(path)
        except CompileError as error:
            self.report(messages.bad_import(span, error.diagnostics[0].message))
            return BROKEN
        return self._file(file, ModuleSite())

    # Declarations.

    def _body(
        self, declarations: tuple[ast.Declaration, ...], outer: Scope, place: ModuleSite
    ) -> Body:
        body = Body()
        cells: list[tuple[ast.Declaration, Cell]] = []
        for position, declaration in enumerate(declarations):
            is_local = isinstance(declaration, ast.Local)
            while isinstance(declaration, ast.Local):
                declaration = declaration.declaration
            scope = Within(outer, body, position)
            compute = partial(self._declare, declaration, scope, place)
            cell = Cell(position, is_local, compute, partial(self._report_cycle, declaration))
            cells.append((declaration, cell))
            if key := _binds(declaration):
                body.cells.setdefault(key, []).append(cell)
            elif _opens(declaration):
                body.opens.append(cell)
        for declaration, cell in cells:
            if declaration.span.source.is_prelude:
                continue  # Its declarations are made as they are named.
            meaning = cell.force()
            if isinstance(declaration, ast.Sig):
                self._constrain(declaration, meaning, body, cell.position)
            elif isinstance(meaning, tree.Definition):
                if self._is_imported_test(declaration):
                    meaning.entry = None
                self.program.definitions.append(meaning)
            elif isinstance(declaration, ast.Open) and isinstance(meaning, Module):
                above = [each for each, _ in cells[: cell.position] if isinstance(each, ast.Def)]
                self.pending.append(partial(self._warn_of_hiding, above, declaration, meaning))
        return body

    def _is_imported_test(self, declaration: ast.Declaration) -> bool:
        source = declaration.span.source
        if not isinstance(declaration, ast.Entry) or source.path == self.sources[0].path:
            return False
        call = rf"^\s*--\s*run:\s*{declaration.name.text}\s*\("
        return bool(re.search(call, source.text, re.MULTILINE))

    def _warn_of_hiding(self, above: list[ast.Def], opening: ast.Open, module: Module) -> None:
        for name in [each.name for each in above if module.has("value", each.name.text)]:
            opened = self.library.opened(module, "value", name.text)
            if opened and opened is not self.library.earlier("value", name.text):
                self.report(messages.hides_opened(name.text, name.span, opening.span))

    def _report_cycle(self, declaration: ast.Declaration) -> None:
        if isinstance(declaration, ast.ModuleDef):
            self.report(messages.cycle("module", declaration.name.text, declaration.name.span))
        else:
            self.report(messages.cycle("declaration", "open", declaration.span))

    def _constrain(self, sig: ast.Sig, declared: Meaning, body: Body, position: int) -> None:
        """A `sig` is about the next `def` of its name or, if none follows, the last."""
        cells = body.cells.get(("value", sig.name.text), [])
        nearest = [cell for cell in cells if cell.position > position][:1] or cells[-1:]
        target = nearest[0].force() if nearest else None
        if isinstance(target, tree.Definition) and isinstance(declared, tree.Definition):
            target.declared = declared
        elif target is not BROKEN:
            self.report(messages.lone_sig(sig.name))

    def _declare(self, declaration: ast.Declaration, scope: Scope, place: ModuleSite) -> Meaning:
        meaning = self._meaning(declaration, scope, place)
        self.note_binder(declaration, meaning)
        return meaning

    def _meaning(self, declaration: ast.Declaration, scope: Scope, place: ModuleSite) -> Meaning:
        match declaration:
            case ast.Def() | ast.Entry() | ast.Extern() | ast.Sig():
                return self._definition(declaration, scope, place)
            case ast.TypeDef(name, lifted, generics, type) if type:
                abbreviation = Abbreviation(name, lifted, generics, type, scope)
                self.pending.append(partial(self._expressions.annotations.validate, abbreviation))
                return abbreviation
            case ast.ModuleDef(name, module):
                inner = ModuleSite(f"{place.prefix}{name.text}.", place.application)
                return self._module(module, scope, inner, name.span)
            case ast.ModuleTypeDef(_, module_type):
                self.pending.append(partial(self._signatures.validate, module_type, scope))
                return ModuleType(module_type, scope)
            case ast.Open(module):
                opened = self._module(module, scope, place)
                if not isinstance(opened, Functor):
                    return opened
                self.report(messages.not_a_module(module.span))
            case ast.Resource():
                self.program.resources.append(declaration)
            case ast.Broken("resource", ast.Name() as name, span):
                self.program.resources.append(ast.Resource(name, name, (), span))
            case ast.ModuleSig(name):
                self.report(messages.bodiless_module(name))
        return BROKEN

    def _definition(self, syntax: ast.Value, scope: Scope, place: ModuleSite) -> tree.Definition:
        definition = tree.Definition(
            syntax.name.span,
            place.prefix + syntax.name.text,
            is_function=bool(syntax.parameters),
            application=place.application,
        )
        if isinstance(syntax, ast.Entry):
            definition.entry, definition.name = syntax, syntax.name.text
        elif isinstance(syntax, ast.Extern):
            definition.symbol = syntax.symbol
        return self.admit(definition, syntax, scope)

    def _declare_excerpt(self, excerpt: Excerpt, scope: Scope, prefix: str) -> Meaning:
        file = _parse_excerpt(excerpt.span)
        for diagnostic in file.diagnostics:
            self.report(diagnostic)
        syntax = file.declarations[0]
        meaning = self._declare(syntax, scope, ModuleSite(prefix))
        if isinstance(syntax, (ast.Def, ast.Sig)) and isinstance(meaning, tree.Definition):
            if isinstance(syntax, ast.Sig):
                meaning.intrinsic = syntax.name.text.lower()
            meaning.in_f32 = excerpt.in_f32
            if excerpt.lifting:
                names = [param.span.text.split(":")[0] for param in syntax.parameters]
                repeated = frozenset(map(names.index, excerpt.repeated))
                meaning.lifting = tree.Lifting(excerpt.lifting == "componentwise", repeated)
        return meaning

    # Modules.

    def _module(
        self, syntax: ast.Module, scope: Scope, place: ModuleSite, name: Span | None = None
    ) -> AnyModule:
        match syntax:
            case ast.Path():
                found = self.path(scope, "value", syntax, "module")
                if isinstance(found, (Module, Functor)):
                    return found
                if found is not BROKEN:
                    self.report(messages.not_a_module(syntax.span))
            case ast.Structure():
                return self._body(syntax.declarations, scope, place)
            case ast.Import():
                return self._import(syntax)
            case ast.AscribedModule(inner, type):
                module = self._module(inner, self._signatures.fixed_types(type, scope), place)
                return self._signatures.ascribe(module, type, scope, name or inner.span)
            case ast.Functor():
                self.pending.append(
                    partial(self._signatures.validate, syntax.parameter_type, scope)
                )
                made = Functor(partial(self._apply, syntax, scope, name))
                self._functors.setdefault(syntax, made)
                return made
            case ast.Application():
                functor = self._module(syntax.functor, scope, place)
                argument = self._module(syntax.argument, scope, place)
                if isinstance(functor, Functor):
                    here = ModuleSite(place.prefix, syntax.span)
                    return functor.apply(argument, syntax.argument.span, here)
                if functor is not BROKEN:
                    self.report(messages.not_a_functor(syntax.functor.span))
        return BROKEN

    def _apply(
        self,
        functor: ast.Functor,
        scope: Scope,
        name: Span | None,
        argument: AnyModule,
        span: Span,
        place: ModuleSite,
    ) -> AnyModule:
        self._functors[functor] = None
        if functor in self._applying:
            self.report(messages.cycle("functor", name.text if name else "\\", name or span))
            return BROKEN
        self._applications += 1
        if self._applications > MAX_APPLICATIONS:
            if self._applications == MAX_APPLICATIONS + 1:
                unit = "applications of functors"
                self.report(messages.past_limit(span, "the program", MAX_APPLICATIONS, unit))
            return BROKEN
        inner = Frame(scope)
        parameter = self._signatures.ascribe(argument, functor.parameter_type, scope, span)
        inner.bound["value", functor.parameter.text] = parameter
        self.note_binder(functor, parameter)
        self._applying.add(functor)
        result = self._module(functor.body, inner, place, name)
        self._applying.remove(functor)
        return result


def _binds(declaration: ast.Declaration) -> tuple[Space, str] | None:
    match declaration:
        case ast.Def() | ast.Extern() | ast.ModuleDef() | ast.ModuleSig():
            return "value", declaration.name.text
        case ast.TypeDef():
            return "type", declaration.name.text
        case ast.ModuleTypeDef():
            return "module type", declaration.name.text
        case ast.Broken(kind, name) if name and kind in _BROKEN_SPACES:
            return _BROKEN_SPACES[kind], name.text
    return None


def _opens(declaration: ast.Declaration) -> bool:
    """A declaration too broken to have a name might have brought in any."""
    if isinstance(declaration, ast.Broken):
        return declaration.kind not in ("entry", "resource")
    return isinstance(declaration, ast.Open)
