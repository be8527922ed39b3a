"""Fixes the order of updates and loads, and where each array between operators lives."""

from __future__ import annotations

from collections.abc import Iterator

from wyn.artifact.profile import Profile
from wyn.diagnostics.diagnostic import Diagnostic
from wyn.egraph import ir
from wyn.egraph.ir import Node, Nodes
from wyn.egraph.rewriter import Callee, rewrite, settled
from wyn.egraph.walk import functions_called, nested, plan_called, planned_bodies
from wyn.options import Options
from wyn.schedule.allocations import Allocation, Allocations, find_allocations
from wyn.schedule.bindings import Bindings
from wyn.schedule.copies import copies_in_loops
from wyn.schedule.host import Host
from wyn.schedule.layout import fields_of
from wyn.schedule.levels import Levels
from wyn.schedule.orientation import orient
from wyn.schedule.ownership import has_arrays, own, stages_of
from wyn.schedule.uniformity import hoist_derivatives
from wyn.support.records import dataclass


@dataclass(frozen=True, slots=True)
class Residence:
    entry: ir.Entry
    levels: Levels
    allocations: Allocations
    given: Nodes = ()

    @property
    def statements(self) -> list[ir.Statement]:
        """The outermost ones of the entry and of its sub-plans."""
        return [s for body in planned_bodies(self.entry.body) for s in body.statements]


def settle(
    program: ir.Program, profile: Profile, options: Options
) -> tuple[list[Residence], tuple[Diagnostic, ...]]:
    """With a warning for each place at which a loop copies a long array."""
    copying: list[Diagnostic] = []

    def transform(body: ir.Block, entry: ir.Entry | None, callee: Callee) -> ir.Block:
        is_called = entry is None or body is not entry.body
        if entry and not is_called:
            body = hoist_derivatives(body, entry, optimize=options.optimize)
        if not any(map(has_arrays, [body, *(f.body for f in functions_called(body.statements))])):
            return body
        body = settled(body, optimize=options.optimize)
        if not entry or entry.interface.per_invocation or is_called:
            copying.extend(copies_in_loops(body, ()))
            is_plan = entry and is_called
            all_dense = [True] * len(body.results) if is_plan else None
            return own(body, callee, optimize=options.optimize, dense=all_dense)
        bindings = Bindings(entry.interface, profile)
        dense = [bindings.is_dense(field) for field in bindings.outputs]
        given = _given(entry, body, bindings, options)
        copying.extend(copies_in_loops(body, given))
        leaves = zip(body.params[len(entry.sizes) :], bindings.inputs, strict=True)
        scattered = tuple([x for x, field in leaves if not (field and bindings.can_lend(field))])
        return own(
            body, callee, optimize=options.optimize, dense=dense, given=given, scattered=scattered
        )

    entries = rewrite(program, transform).entries
    warnings = {str(each.primary): each for each in copying if options.optimize}
    return [_residence(x, profile, options) for x in entries], tuple(warnings.values())


def _given(entry: ir.Entry, body: ir.Block, bindings: Bindings, options: Options) -> Nodes:
    """The arrays of `*` parameters that lie as scratch would, so that they can serve as that."""
    leaves = zip(body.params[len(entry.sizes) :], bindings.inputs, strict=True)
    consumed = {field for p in bindings.parameters() if p.consumed for field in fields_of(p.layout)}
    return tuple(
        array
        for array, field in leaves
        if field and field in consumed and not options.single_stage
        if bindings.buffers[field.buffer].role == "input" and bindings.is_dense(field)
    )


def initial_host(entry: ir.Entry, bindings: Bindings) -> Host:
    """What the host knows when the call starts."""
    names = [*entry.sizes, *(field.variable if field else None for field in bindings.inputs)]
    host = Host({p: name for p, name in zip(entry.body.params, names, strict=True) if name})
    for param, origin in forwarded(entry).items():
        if origin in host.variables:
            host.define(param, host.variables[origin])
    for body in planned_bodies(entry.body):
        for statement in nested(body.statements):
            if isinstance(statement, ir.Loop):
                host.bounds.enter(statement)
        for param, arg in _passed(body):
            host.bounds.pass_in(param, arg)
    return host


def forwarded(entry: ir.Entry) -> dict[Node, Node]:
    """The scalar parameters of sub-plans that always are one and the same of the entry's."""
    origins: dict[Node, Node | None] = {}
    for body in planned_bodies(entry.body):
        for param, arg in _passed(body):
            origin = arg if arg in entry.body.params and not arg.shape else origins.get(arg)
            origins[param] = origin if origins.get(param, origin) is origin else None
    return {param: origin for param, origin in origins.items() if origin}


def _passed(body: ir.Block) -> Iterator[tuple[Node, Node]]:
    for call in nested(body.statements):
        if function := plan_called(call):
            yield from zip(function.body.params, call.args, strict=True)


def _residence(entry: ir.Entry, profile: Profile, options: Options) -> Residence:
    bindings = Bindings(entry.interface, profile)
    bounds = initial_host(entry, bindings).bounds

    on_cpu = profile.is_cpu
    levels = Levels(
        not options.single_stage, on_cpu, profile.has_workgroups, lambda x: bounds.capacity(x.shape)
    )
    if entry.interface.per_invocation:
        return Residence(entry, levels, Allocations())
    if (on_cpu or profile.has_workgroups) and options.optimize and not options.single_stage:
        orient(entry.body, on_cpu=on_cpu)
    outputs = zip(entry.body.results, bindings.outputs, strict=True)
    given = _given(entry, entry.body, bindings, options)
    interleaved = {x for y, field in outputs if not bindings.is_dense(field) for x in stages_of(y)}
    return Residence(entry, levels, find_allocations(entry.body, levels, interleaved, given), given)


def dump(residence: Residence) -> str:
    from wyn.egraph import printer

    numbers: dict[Allocation, int] = {}

    def note(array: Node) -> str:
        allocation = residence.allocations.of.get(array)
        place = f" @{numbers.setdefault(allocation, len(numbers))}" if allocation else ""
        return place + " by columns" * array.by_columns

    return printer.dump([residence.entry], note)
