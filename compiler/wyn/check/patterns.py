"""The types of literals and patterns."""

from __future__ import annotations

from typing import Final

from wyn.check import messages
from wyn.check.faults import Fault, Faults
from wyn.check.overloads import Overloads
from wyn.check.schemes import Annotations
from wyn.check.solver import Want
from wyn.check.unify import Mismatch, TooLarge, every_part
from wyn.diagnostics.diagnostic import Label
from wyn.prims.scalars import Scalar
from wyn.resolve import tree, types
from wyn.resolve.types import Record, Type, Variable, Vector, head


def make_room_for(literal: tree.Literal, generic: Variable) -> bool:
    """Rules out the integer types that it does not fit, unless that would leave no type."""
    kinds = generic.kinds
    for scalar, bit in types.SCALAR_BIT.items():
        if scalar.is_integer and not scalar.lowest <= literal.value <= scalar.highest:
            kinds &= ~bit
    if kinds & types.OF_ANY:
        generic.kinds = kinds
    return bool(kinds & types.OF_ANY)


class Patterns:
    def __init__(self, solver: Overloads, annotation: Annotations, faults: Faults) -> None:
        self._solver, self._annotation, self._faults = solver, annotation, faults
        self.literals: Final[list[tree.Literal]] = []
        self.locals: Final[dict[tree.Local, Type]] = {}

    def literal(self, literal: tree.Literal, wanted: Type | None = None) -> Type:
        self.literals.append(literal)
        scalars = types.OF_FLOATS if isinstance(literal.value, float) else types.OF_NUMBERS
        wanted = wanted and head(wanted)
        if literal.suffix:
            literal.type = literal.suffix
        elif isinstance(wanted, Scalar) and types.SCALAR_BIT[wanted] & scalars:
            literal.type = wanted
        else:
            literal.type = Variable(types.SCALAR | scalars, is_literal=True)
        return literal.type

    def parameter(self, pattern: tree.Pattern) -> Type:
        """The type of a pattern that comes with no value."""
        if isinstance(pattern, tree.Annotated):
            pattern.type = self._annotation(pattern.written).exposed
            self.bind(pattern.pattern, pattern.type)
        else:
            self.bind(pattern, Variable())
        return pattern.type

    def bind(self, pattern: tree.Pattern, type: Type) -> None:
        """Matches a pattern against a value of this type, giving its variables theirs."""
        try:
            self._bind(pattern, type)
        except Fault as fault:
            self._faults.add(pattern, fault)
            for local in tree.variables(pattern):
                self.locals[local] = local.type = Variable()

    def _bind(self, pattern: tree.Pattern, type: Type) -> None:
        pattern.type = type
        match pattern:
            case tree.Bind(span, local):
                if local in self.locals:
                    other = Label(local.span, "bound here with the other type")
                    self._solver.expect(span, type, Want(local.type, other))
                    return
                self.locals[local] = local.type = type
                try:
                    every_part(type)
                except TooLarge as why:
                    raise Fault(messages.too_large(span, why)) from None
            case tree.Annotated():
                annotation = self._annotation(pattern.written)
                self._fit(pattern, annotation.accepted)
                self.bind(pattern.pattern, annotation.exposed)
            case tree.RecordPattern():
                record = head(type)
                if not isinstance(record, Record) or record.fields.keys() != pattern.fields.keys():
                    record = Record({name: Variable() for name in pattern.fields})
                    self._fit(pattern, record)
                for name, field in pattern.fields.items():
                    self.bind(field, record.fields[name])
            case tree.VectorPattern():
                if not 2 <= len(pattern.items) <= 4:
                    raise Fault(messages.vector_width(pattern.span, len(pattern.items)))
                component = Variable(types.SCALAR | types.OF_ANY)
                self._fit(pattern, Vector(component, len(pattern.items)))
                for item in pattern.items:
                    self.bind(item, component)
            case tree.VariantPattern(span, name, payload):
                item_types = self._solver.payload(span, type, name, len(payload))
                for item, item_type in zip(payload, item_types, strict=True):
                    self.bind(item, item_type)
            case tree.LiteralPattern():
                self._fit(pattern, self.literal(pattern.literal, type))
            case tree.Alternatives():
                for option in pattern.options:
                    self.bind(option, type)

    def _fit(self, pattern: tree.Pattern, shape: Type) -> None:
        try:
            self._solver.unify(shape, pattern.type)
        except Mismatch as why:
            raise Fault(messages.pattern_mismatch(pattern, shape, why)) from None
        self._solver.retry()
