"""A traced step on the device where it is to run, and running one by itself."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from wyn.artifact.descriptor import fields_of
from wyn.errors import ArgumentError
from wyn.runtime.array import Array
from wyn.runtime.loaded import Runner
from wyn.runtime.pipelines.trace import Step
from wyn.runtime.signature import Signature
from wyn.runtime.status import Outcome
from wyn.runtime.values import Arguments, assemble, check_arguments, leaves_of

Values: TypeAlias = dict[int, Array]


class Call(NamedTuple):
    step: Step
    signature: Signature
    runner: Runner
    dying: tuple[int, ...]
    """The values that nothing needs after it."""
    may_consume: bool
    """Whether all that it takes by `*` was made by earlier steps, and dies here."""

    def arguments(self, values: Mapping[int, Any]) -> Arguments:
        # An empty NumPy array may have too few dimensions, as `[]` has for an array of rows.
        operands = (values[value] for value in self.step.operands)
        given = (np.empty(x.shape, x.dtype) if x.shape[-1:] == (0,) else x for x in operands)
        parameters = self.signature.parameters
        nests = [assemble(p.layout, [next(given) for _ in fields_of(p.layout)]) for p in parameters]
        try:
            return check_arguments(parameters, nests)
        except ArgumentError as error:
            raise noted(error, self.step.where) from None

    def run(self, values: Values, after: Outcome | None) -> Outcome | None:
        step, arguments = self.step, self.arguments(values)
        arguments.stays, arguments.after, arguments.may_consume = True, after, self.may_consume
        assert self.signature.result is not None
        results = leaves_of(self.runner.run(arguments), self.signature.result, "result")
        for value, leaf in zip(step.results, results, strict=True):
            assert leaf.resident is not None
            values[value] = leaf.resident
        outcomes = [values[value].outcome for value in step.results + step.written]
        for value in self.dying:
            del values[value]
        return next(filter(None, outcomes), after)


def noted(error: ArgumentError, where: str) -> ArgumentError:
    return ArgumentError(f"{error}, in the call at {where}")
