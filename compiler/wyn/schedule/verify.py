"""Checks what residency and planning promise."""

from __future__ import annotations

from collections.abc import Iterable

from wyn.artifact import descriptor, plan
from wyn.artifact.expression import Expression, variables_of
from wyn.egraph import ir
from wyn.egraph.verify import require, verify, verify_body
from wyn.egraph.walk import functions_called, nested
from wyn.schedule.layout import fields_of
from wyn.schedule.ownership import is_linear
from wyn.schedule.residency import Residence
from wyn.schedule.scheduler import Schedule

_Routines = dict[str, tuple[plan.Step, ...] | set[str]]
"""The steps of each, or once it has been called, the variables that it defines."""


def verify_residences(residences: Iterable[Residence]) -> None:
    for residence in residences:
        verify([residence.entry])
        is_sound = is_linear(residence.entry.body, residence.given)
        require(is_sound, "what is consumed is owned, and not used again")


def verify_schedule(schedule: Schedule) -> None:
    for kernel in schedule.kernels:
        for body in (kernel.body, *(f.body for f in functions_called(kernel.body.statements))):
            verify_body(body)
            for statement in nested(body.statements):
                require(isinstance(statement, ir.If | ir.Loop | ir.Call | ir.Operate), "is lowered")
    profile = schedule.descriptor.profile
    for entry in schedule.descriptor.entries + schedule.descriptor.piecewise:
        spaces = {buffer.name: buffer.space for buffer in entry.buffers}
        slots = [(b.set, b.binding) for b in entry.buffers if b.set is not None]
        slots += [(image.set, image.binding) for image in entry.images]
        require(len(slots) == len(set(slots)), "an entry's slots differ")
        for described in entry.kernels:
            storage = sum(spaces.get(use.name) == "storage" for use in described.uses)
            require(storage <= profile.max_storage_buffers, "within the limit on bindings")
            require(described.workgroup_size <= profile.max_workgroup_size, "a workgroup fits")
        _verify_plan(entry)


def _verify_plan(entry: descriptor.Entry) -> None:
    fields = [field for parameter in entry.parameters for field in fields_of(parameter.layout)]
    known = {name for f in fields for name in (*f.shape, f.variable) if isinstance(name, str)}
    handles = [x for parameter in entry.parameters for x in descriptor.handles_of(parameter.layout)]
    names = [image.name for image in entry.images] + [handle.name for handle in handles]
    known |= {f"{name}.{side}" for name in names for side in ("width", "height")}
    _need(known, *(buffer.bytes or 0 for buffer in entry.buffers))
    _walk(entry.steps, known, {})
    for field in fields_of(entry.result) if entry.result else ():
        _need(known, field.offset, *field.shape, *field.strides)


def _need(known: set[str], *expressions: Expression) -> None:
    for expression in expressions:
        require(known.issuperset(variables_of(expression)), f"{expression} is defined")


def _walk(steps: Iterable[plan.Step], known: set[str], routines: _Routines) -> set[str]:
    for step in steps:
        match step:
            case plan.Routine(name, body):
                routines[name] = body
            case plan.Call(name):
                if isinstance(found := routines[name], tuple):
                    found = routines[name] = _walk(found, set(known), routines) - known
                known |= found
            case plan.Dispatch(_, grid):
                _need(known, *grid)
            case plan.Repeat(counter, count, body):
                _need(known, count)
                _walk(body, known | {counter}, routines)
            case plan.While(test, condition, body):
                _need(_walk(test, known, routines), condition)
                _walk(body, set(known), routines)
            case plan.If(condition, then, otherwise):
                _need(known, condition)
                known |= _walk(then, set(known), routines) & _walk(otherwise, set(known), routines)
            case plan.Set(variables):
                _need(known, *variables.values())
                known.update(variables)
            case plan.Read(variable):
                known.add(variable)
            case plan.Alloc(_, size):
                _need(known, size)
            case plan.Copy(source, target, size, start, end):
                require(source != target, "a copy is between two buffers")
                _need(known, size, start, end)
            case plan.Check(condition, _, values):
                _need(known, condition, *values)
    return known
