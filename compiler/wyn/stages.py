"""The chain of stages. Each is a class whose one method returns the next.

Printers and verifiers are imported where they are used, as most runs need none.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from wyn.artifact.artifact import Artifact
from wyn.artifact.descriptor import Descriptor
from wyn.artifact.profile import PLAIN_WASM, Profile, with_float64_mode
from wyn.backends.emit import emit
from wyn.backends.names import entry_point
from wyn.check import program as checking
from wyn.check.interface import Resource
from wyn.core import ir as core
from wyn.core.depth import deep
from wyn.core.monomorphize.functions import monomorphize
from wyn.defunctionalize.program import Defunctionalizer
from wyn.diagnostics.diagnostic import Diagnostic
from wyn.diagnostics.source import Source
from wyn.egraph import ir as graph
from wyn.egraph.fusion.driver import fuse
from wyn.egraph.simplify import simplify
from wyn.errors import CompileError
from wyn.options import Options
from wyn.resolve.modules import Resolver
from wyn.schedule import residency
from wyn.schedule.kernel import KernelCode
from wyn.schedule.scheduler import Schedule, schedule
from wyn.ssa import ir as ssa
from wyn.ssa.elaborate import elaborate
from wyn.ssa.emulation import emulate
from wyn.support.records import dataclass
from wyn.syntax import ast, parser


@deep
def compile(
    source: Source,
    profile: Profile,
    options: Options,
    observe: Callable[[str, Any], None] | None = None,
) -> Artifact:
    """`observe` is shown each stage, with its name."""
    see = observe or (lambda name, stage: None)
    see("ast", parsed := parse(source))
    see("resolved", resolved := parsed.resolve())
    see("checked", checked := resolved.check())
    see("core", monomorphic := checked.monomorphize(options))
    see("first-order", first_order := monomorphic.defunctionalize(profile, options))
    see("graph", optimised := first_order.optimise())
    see("fused", fused := optimised.fuse())
    see("resident", resident := fused.settle())
    see("plan", planned := resident.plan())
    see("ssa", ordered := planned.elaborate())
    see("artifact", artifact := ordered.emit())
    return artifact


@deep
def plan(source: Source, profile: Profile, options: Options) -> Planned:
    return parse(source).resolve().check().plan(profile, options)


@deep
def parse(source: Source) -> Parsed:
    return Parsed(parser.parse(source))


@dataclass(frozen=True, slots=True)
class Parsed:
    """A syntax tree with spans. Syntax errors wait in it, to be reported with the others."""

    file: ast.File

    @deep
    def resolve(self) -> Resolved:
        resolver = Resolver()
        resolver.resolve(self.file)
        return Resolved(self.file.source, resolver)

    def dump(self) -> str:
        from wyn.syntax.printer import dump

        return dump(self.file)


@dataclass(frozen=True, slots=True)
class Resolved:
    """Every name points at one binder. Imports are loaded and functors applied."""

    source: Source
    resolver: Resolver

    @property
    def sources(self) -> tuple[Source, ...]:
        return tuple(self.resolver.sources)

    @deep
    def check(self) -> Checked:
        program, diagnostics, holes = checking.check_program(self.resolver)
        if any(diagnostic.severity == "error" for diagnostic in diagnostics):
            raise CompileError([*diagnostics, *holes])
        return Checked(self.source, program, tuple(diagnostics), tuple(holes))

    def dump(self) -> str:
        from wyn.resolve.printer import dump

        return dump(self.resolver.program.definitions)


@dataclass(frozen=True, slots=True)
class Checked:
    """The program is valid: a later stage refuses it only for a hole or a limit of the target."""

    source: Source
    program: checking.Program
    warnings: tuple[Diagnostic, ...]
    holes: tuple[Diagnostic, ...]

    @deep
    def monomorphize(self, options: Options) -> Monomorphic:
        if self.holes and not options.fill_holes:
            raise CompileError(self.holes)
        program = monomorphize(self.program, options)
        if options.vjp:
            from wyn.core.monomorphize.adjoints import with_only_vjp

            program = with_only_vjp(program, *options.vjp)
        if options.verify:
            from wyn.core.verify import verify

            verify(program)
        return Monomorphic(self.source, program, self.warnings)

    def plan(self, profile: Profile, options: Options) -> Planned:
        first_order = self.monomorphize(options).defunctionalize(profile, options)
        return first_order.optimise().fuse().settle().plan()

    def dump(self) -> str:
        from wyn.resolve.printer import dump_types

        return dump_types(self.program.definitions)


@dataclass(frozen=True, slots=True)
class Monomorphic:
    """No type variable remains. Functions may still be values."""

    source: Source
    program: core.Program
    warnings: tuple[Diagnostic, ...]

    @deep
    def defunctionalize(self, profile: Profile, options: Options) -> FirstOrder:
        profile = with_float64_mode(profile, options.f64)
        defunctionalizer = Defunctionalizer(self.source, self.program, profile, options)
        program, omitted = defunctionalizer.run()
        # Rounds that add to the log depend on one another, so they cannot share a vector.
        used = replace(profile, simd=False) if defunctionalizer.logs else profile
        warnings = self.warnings + omitted
        job = Job(self.source, used, options, defunctionalizer.library, warnings, profile)
        return FirstOrder(job, program)

    @deep
    def dump(self) -> str:
        from wyn.core.printer import dump

        return dump(self.program)


@dataclass(frozen=True, slots=True)
class Job:
    """What the stages from here on pass along."""

    source: Source
    profile: Profile
    options: Options
    library: Callable[[str], graph.Function]
    """Compiles a function of the prelude on demand."""
    warnings: tuple[Diagnostic, ...]
    declared: Profile
    """The descriptor's, of which `profile` may use less."""


@dataclass(frozen=True)
class _InGraph:
    job: Job
    program: graph.Program

    def __post_init__(self) -> None:
        if self.job.options.verify:
            from wyn.egraph import promises, verify

            verify.verify(self.program.entries)
            promises.verify(type(self).__name__, self.program, self.job.options)

    def dump(self) -> str:
        from wyn.egraph.printer import dump

        return dump(self.program.entries)

    def census(self) -> Counter[str]:
        from wyn.egraph.printer import census

        return census(self.program.entries)


class FirstOrder(_InGraph):
    """No function is a value, and every value is a scalar or an array of scalars."""

    @deep
    def optimise(self) -> Graph:
        return Graph(self.job, simplify(self.program, optimize=self.job.options.optimize))


class Graph(_InGraph):
    """Known conditions are folded and invariant work is out of loops. Operators are still whole."""

    @deep
    def fuse(self) -> Fused:
        program, profile, options = self.program, self.job.profile, self.job.options
        if options.piecewise and profile.takes_pieces:
            from wyn.schedule.piecewise import with_piecewise_entries

            program = with_piecewise_entries(program, optimize=options.optimize)
        return Fused(self.job, fuse(program, profile, options))


class Fused(_InGraph):
    """No map without a fold is stored only for one read of each element, unless an update or a
    scan between the two forbids its fusion."""

    @deep
    def settle(self) -> Resident:
        residences, warnings = residency.settle(self.program, self.job.profile, self.job.options)
        if self.job.options.verify:
            from wyn.schedule.verify import verify_residences

            verify_residences(residences)
        job = replace(self.job, warnings=self.job.warnings + tuple(dict.fromkeys(warnings)))
        return Resident(job, residences, self.program.resources)


@dataclass(frozen=True, slots=True)
class Resident:
    """Every update is in place, and each array between the outermost operators has an
    allocation."""

    job: Job
    residences: list[residency.Residence]
    resources: tuple[Resource, ...]

    @deep
    def plan(self) -> Planned:
        job, namer = self.job, partial(entry_point, taken=set())
        made = schedule(
            self.residences, self.resources, job.profile, job.options, job.source.path, namer
        )
        if job.options.verify:
            from wyn.schedule.verify import verify_schedule

            verify_schedule(made)
        return Planned(job, made)

    def dump(self) -> str:
        return "\n".join(map(residency.dump, self.residences))


@dataclass(frozen=True, slots=True)
class Planned:
    """Kernels without arrays or checks, and the plans that run them."""

    job: Job
    schedule: Schedule

    @deep
    def elaborate(self) -> Ssa:
        kernels = self.schedule.kernels
        module = self._ordered([k for k in kernels if not k.on_wasm], self.job.profile)
        if strays := [kernel for kernel in kernels if kernel.on_wasm]:
            module.on_wasm = self._ordered(strays, PLAIN_WASM)
        return Ssa(self.job, module, self.schedule.descriptor)

    def _ordered(self, kernels: list[KernelCode], profile: Profile) -> ssa.Module:
        options = self.job.options

        def library(name: str) -> graph.Function:
            return self.schedule.lowered(self.job.library(name))

        module = elaborate(emulate(kernels, profile, library, options), profile, library)
        if profile.is_cpu:
            from wyn.ssa.simd import vectorise

            module = vectorise(module, profile, optimize=options.optimize)
        if options.verify:
            from wyn.ssa.verify import verify

            verify(module, profile.target)
        return module

    def dump(self) -> str:
        from wyn.schedule.explain import dump

        return dump(self.schedule)

    def explain(self, *, details: bool) -> str:
        from wyn.schedule.explain import explain

        return explain(self.schedule, self.job.source, details=details)


@dataclass(frozen=True, slots=True)
class Ssa:
    """Ordered instructions in structured blocks, all of which the target can spell."""

    job: Job
    module: ssa.Module
    descriptor: Descriptor

    @deep
    def emit(self) -> Artifact:
        module, stack_bytes = emit(self.module, self.descriptor)
        descriptor = replace(self.descriptor, profile=self.job.declared, stack_bytes=stack_bytes)
        return Artifact(module, descriptor, self.job.warnings)

    def dump(self) -> str:
        from wyn.ssa.printer import dump

        return dump(self.module)

    def census(self) -> Counter[str]:
        from wyn.ssa.printer import census

        return census(self.module)


def annotate(checked: Checked, planned: Planned) -> str:
    """The source, with inferred types and the kernels that its array operators went to."""
    from wyn.diagnostics.annotate import annotated
    from wyn.schedule.explain import kernels_by_operator

    remarks = checking.inferred_types(checked.program) + kernels_by_operator(planned.schedule)
    return annotated(checked.source, remarks)
