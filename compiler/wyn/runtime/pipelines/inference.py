"""What can be known of a call before it runs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from wyn.artifact import plan
from wyn.artifact.descriptor import Entry, Field, fields_of
from wyn.artifact.expression import Expression, evaluate, variables_of


class ShapeInference:
    def __init__(self, entry: Entry) -> None:
        steps = list(plan.nested(entry.steps))
        self._assignments: list[dict[str, Expression]] = []
        unknown: set[str] = set()
        for step in entry.steps:
            if isinstance(step, plan.Set):
                sure = {v: x for v, x in step.variables.items() if unknown.isdisjoint(_in([x]))}
                self._assignments.append(sure)
                unknown = unknown.union(step.variables).difference(sure)
            else:
                unknown.update(name for each in plan.nested([step]) for name in _assigned(each))
        self._unknown = unknown
        results = fields_of(entry.result) if entry.result else []
        self.has_static_sizes = unknown.isdisjoint(_in(_placing(results))) and not any(
            isinstance(step, plan.Alloc) for step in steps
        )
        """Whether the arguments decide the sizes of all its buffers and results."""
        self.can_fail = any(buffer.role == "status" for buffer in entry.buffers) or any(
            isinstance(step, plan.Check) for step in steps
        )
        self.swaps = [(s.first, s.second) for s in steps if isinstance(s, plan.Swap)]

        fields = [field for parameter in entry.parameters for field in fields_of(parameter.layout)]
        used = _in(_placing([*fields, *results])) | _in(x for s in steps for x in _expressions(s))
        used |= _in([*(b.bytes or 0 for b in entry.buffers), *(c.value for c in entry.constants)])
        constants = {buffer.name for buffer in entry.buffers if buffer.role == "constants"}
        self.counts = [n for n, field in enumerate(fields) if field.variable in used]
        """The fields of the parameters on whose contents the plan depends."""
        self.on_host = [n for n, f in enumerate(fields) if f.variable or f.buffer in constants]
        """The fields whose contents the host passes itself."""

    def sure_variables(self, given: Mapping[str, int]) -> dict[str, int]:
        """Those that follow from the given ones, with the values that they end with."""
        variables = dict(given)
        for assignment in self._assignments:
            sure = {name: x for name, x in assignment.items() if _in([x]) <= variables.keys()}
            variables |= {name: evaluate(x, variables) for name, x in sure.items()}
        return {name: value for name, value in variables.items() if name not in self._unknown}


def _in(expressions: Iterable[Expression]) -> set[str]:
    return {name for expression in expressions for name in variables_of(expression)}


def _placing(fields: Iterable[Field]) -> list[Expression]:
    return [x for field in fields for x in (*field.shape, field.offset, *field.strides)]


def _assigned(step: plan.Step) -> Iterable[str]:
    match step:
        case plan.Set():
            return step.variables
        case plan.Read():
            return [step.variable]
        case plan.Repeat():
            return [step.counter]
    return ()


def _expressions(step: plan.Step) -> Iterable[Expression]:
    match step:
        case plan.Dispatch():
            return step.grid
        case plan.Repeat():
            return [step.count]
        case plan.While() | plan.If():
            return [step.condition]
        case plan.Set():
            return step.variables.values()
        case plan.Alloc():
            return [step.bytes]
        case plan.Copy():
            return step.bytes, step.source_offset, step.target_offset
        case plan.Check():
            return step.condition, *step.values
    return ()
