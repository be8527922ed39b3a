"""The chain of stages. Each is a class whose one method returns the next."""

from __future__ import annotations

from dataclasses import dataclass

from wyn.check import program as checking
from wyn.core import ir as core
from wyn.core import printer as core_printer
from wyn.core.monomorphize.functions import monomorphize
from wyn.core.verify import verify
from wyn.diagnostics.diagnostic import Diagnostic
from wyn.diagnostics.source import Source
from wyn.errors import CompileError
from wyn.options import Options
from wyn.resolve import printer as tree_printer
from wyn.resolve.modules import Resolver
from wyn.syntax import ast, parser
from wyn.syntax import printer as ast_printer


def parse(source: Source) -> Parsed:
    return Parsed(parser.parse(source))


@dataclass(frozen=True, slots=True)
class Parsed:
    """A syntax tree with spans. Syntax errors wait in it, to be reported with the others."""

    file: ast.File

    def resolve(self) -> Resolved:
        resolver = Resolver()
        resolver.resolve(self.file)
        return Resolved(resolver)

    def dump(self) -> str:
        return ast_printer.dump(self.file)


@dataclass(frozen=True, slots=True)
class Resolved:
    """Every name points at one binder. Imports are loaded and functors applied."""

    resolver: Resolver

    @property
    def sources(self) -> tuple[Source, ...]:
        return tuple(self.resolver.sources)

    def check(self) -> Checked:
        program, diagnostics, holes = checking.check_program(self.resolver)
        if any(diagnostic.severity == "error" for diagnostic in diagnostics):
            raise CompileError([*diagnostics, *holes])
        return Checked(program, tuple(diagnostics), tuple(holes))

    def dump(self) -> str:
        return tree_printer.dump(self.resolver.program.definitions)


@dataclass(frozen=True, slots=True)
class Checked:
    """The program is valid: a later stage refuses it only for a hole or a limit of the target."""

    program: checking.Program
    warnings: tuple[Diagnostic, ...]
    holes: tuple[Diagnostic, ...]

    def monomorphize(self, options: Options) -> Monomorphic:
        if self.holes and not options.fill_holes:
            raise CompileError(self.holes)
        program = monomorphize(self.program)
        if options.verify:
            verify(program)
        return Monomorphic(program)

    def dump(self) -> str:
        return tree_printer.dump_types(self.program.definitions)


@dataclass(frozen=True, slots=True)
class Monomorphic:
    """No type variable remains. Functions may still be values."""

    program: core.Program

    def dump(self) -> str:
        return core_printer.dump(self.program)
