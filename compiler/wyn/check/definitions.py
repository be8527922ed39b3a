"""Type each definition: Hindley-Milner with sizes, one declaration at a time.

Requires: a resolved tree.
Ensures: every expression, pattern and variable has its type, or its definition is marked faulty.

A definition is checked when first needed, so forward references work and a cycle shows itself. The
users of a faulty definition rely on its annotations alone.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Final

from wyn.check import messages
from wyn.check.faults import Fault
from wyn.check.generalise import unknowns
from wyn.check.inference import Inference
from wyn.check.patterns import make_room_for
from wyn.check.schemes import Instance, Scheme
from wyn.check.solver import Want
from wyn.check.unify import Mismatch, TooLarge, every_part
from wyn.diagnostics.diagnostic import Diagnostic, Label
from wyn.prims.scalars import Scalar
from wyn.resolve import tree, types
from wyn.resolve.types import (
    Existential,
    Function,
    Size,
    SizeVariable,
    Type,
    Variable,
    head,
    size_head,
)


class Checker:
    def __init__(self) -> None:
        self.diagnostics: Final[list[Diagnostic]] = []
        self.holes: Final[list[Diagnostic]] = []
        self.schemes: Final[dict[tree.Definition, Scheme]] = {}
        self.doubtful: Final[set[tree.Definition]] = set()
        """Faulty ones whose annotations do not give their whole type."""
        self.findings: Final[dict[tree.Definition, list[Diagnostic]]] = {}
        """What the checks after inference have to say of each sound definition."""
        self._active: Final[dict[tree.Definition, None]] = {}
        """Those being checked, each because the one before it uses it."""

    def check(self, definition: tree.Definition) -> Scheme:
        if definition not in self.schemes:
            self._active[definition] = None
            inference = Inference(self._scheme)
            try:
                scheme = self._infer(definition, inference)
            except Fault as fault:
                if not (fault.is_ambiguity and definition.is_faulty):
                    self._report(definition, fault.diagnostic)
                definition.is_faulty = True
            for diagnostic in inference.faults.diagnostics:
                self._report(definition, diagnostic)
            if definition.is_faulty:
                scheme = self._recover(definition)
            del self._active[definition]
            self.schemes[definition], definition.type = scheme, scheme.type
        return self.schemes[definition]

    def _report(self, definition: tree.Definition, diagnostic: Diagnostic) -> None:
        if definition.application:
            note = Label(definition.application, messages.APPLICATION)
            diagnostic = replace(diagnostic, secondary=(*diagnostic.secondary, note))
        self.diagnostics.append(diagnostic)
        definition.is_faulty = True

    def _scheme(self, reference: tree.Reference) -> Scheme:
        definition, user = reference.definition, next(reversed(self._active), None)
        if user and definition in self._active:
            chain = list(self._active)
            if not user.is_faulty:
                self._report(user, messages.recursion(reference, chain[chain.index(definition) :]))
            return Scheme(Variable())
        scheme = self.check(definition)
        if user:
            user.is_faulty |= definition in self.doubtful
            user.makes_zeros |= definition.makes_zeros
        return scheme

    def _header(self, definition: tree.Definition, inference: Inference) -> tuple[Scheme, Want]:
        """The type as far as the annotations give it, and what they want of the body."""
        params = tuple([inference.patterns.parameter(param) for param in definition.params])
        result: Type = Variable()
        want, existentials = Want(result), frozenset[Existential]()
        if definition.result:
            accepted, result, existentials = inference.annotation(definition.result)
            is_unit = isinstance(accepted, types.Record) and not accepted.fields
            because = Label(definition.result.span, messages.BECAUSE)
            want = Want(accepted, because, drops_image=is_unit and bool(definition.entry))
        scheme = Scheme(Function(params, result) if params else result, existentials)
        for index, param in enumerate(definition.params):
            name = param.pattern if isinstance(param, tree.Annotated) else param
            if isinstance(name, tree.Bind) and name.local in inference.annotation.sizes:
                scheme.counts[index] = inference.annotation.sizes[name.local]
        if sig := definition.declared:
            promised = self.check(sig)
            wanted = Instance(promised, opens_existentials=True).type(promised.type)
            found = Function(params, want.type) if params else want.type
            inference.solver.expect(
                definition.span, found, Want(wanted, Label(sig.span, "its `sig`"))
            )
        return scheme, want

    def _infer(self, definition: tree.Definition, inference: Inference) -> Scheme:
        scheme, want = self._header(definition, inference)
        if definition.body:
            inference.infer(definition.body, want)
        definition.is_faulty |= bool(inference.faults.diagnostics)
        if not definition.is_faulty:  # A guess about what is missing would cause more errors.
            inference.solver.take_defaults()
        try:
            generic = set(every_part(scheme.type))
        except TooLarge as why:
            raise Fault(messages.too_large(definition.span, why)) from None
        definition.type = scheme.type
        self._settle_literals(definition, inference, generic)
        _require_determined(definition, inference, generic)
        if not definition.is_faulty:
            self.holes.extend(map(messages.hole, inference.holes))
        if inference.holes or inference.empty_arrays or inference.has_variants:
            definition.makes_zeros = True
        return scheme

    def _settle_literals(
        self, definition: tree.Definition, inference: Inference, generic: set[Type]
    ) -> None:
        """Those that callers can choose the type of stay generic, and the others take defaults."""
        was_faulty, function = definition.is_faulty, head(definition.type)
        chosen = {*unknowns(function.params if isinstance(function, Function) else ())}
        chosen.update(part for part in generic if isinstance(part, Variable) and part.name)
        for literal in inference.patterns.literals:
            if literal in inference.faults.nodes:
                continue
            type = head(literal.type)
            if isinstance(type, Variable):
                if definition.is_library and type in generic:
                    continue
                if (type in chosen or type in inference.generic) and make_room_for(literal, type):
                    type.is_literal = False
                    continue
                type.link = types.default_scalar(type.kinds)
                if was_faulty:
                    continue  # What is missing might have given it another type.
                type = type.link
            assert isinstance(type, Scalar)
            if type.is_integer and not type.lowest <= literal.value <= type.highest:
                self._report(definition, messages.literal_range(literal, type))

    def _recover(self, definition: tree.Definition) -> Scheme:
        try:
            scheme, _ = self._header(definition, Inference(self._scheme))
            parts = every_part(scheme.type)
        except (Fault, TooLarge):
            self.doubtful.add(definition)
            return Scheme(Variable())
        if any(isinstance(part, Variable) for part in parts):
            self.doubtful.add(definition)
        return scheme

    def conform(self, claim: tree.Conformance) -> None:
        """The member must have the wanted type whatever that type's parameters are."""
        wanted, _ = self.check(claim.wanted), self.check(claim.actual)
        if claim.wanted.is_faulty or claim.actual in self.doubtful:
            return
        inference = Inference(self._scheme)
        found = inference.reference(tree.Reference(claim.span, claim.actual))
        try:
            inference.solver.unify(found, _rigid(wanted))
            inference.solver.retry()
            inference.solver.take_defaults()
        except (Mismatch, Fault):
            self.diagnostics.append(messages.nonconforming(claim))


def _rigid(scheme: Scheme) -> Type:
    """A type whose named parameters unify with nothing but themselves."""
    instance, type = Instance(scheme, opens_existentials=True), head(scheme.type)
    for part in every_part(type):
        if isinstance(part, Variable) and part.name:
            instance.types[part] = types.Opaque(part.name)
    for param in type.params if isinstance(type, Function) else ():
        for size in _sizes(every_part(param)):
            if isinstance(size, SizeVariable) and size.name:
                instance.sizes.setdefault(size, Existential(size.name))
    return instance.type(type)


def _sizes(parts: Iterable[Type]) -> list[Size]:
    return [size_head(size) for part in parts for size in types.sizes(part)]


def _require_determined(
    definition: tree.Definition, inference: Inference, generic: set[Type]
) -> None:
    """What neither the body nor its callers can choose has no meaning."""
    if inference.holes:
        return
    is_generic = definition.result or any(isinstance(part, Function) for part in generic)
    for array in inference.empty_arrays:
        if array in inference.faults.nodes:
            continue
        (element,) = map(head, types.parts(array.type))
        chosen = (is_generic and element in generic) or element in inference.generic
        if isinstance(element, Variable) and element.kinds & types.AGGREGATE and not chosen:
            raise Fault(messages.ambiguous_array(array.span), is_ambiguity=True)
    free = set() if definition.entry else set(_sizes(generic))
    for span, width in inference.widths:
        if not isinstance(width := size_head(width), int) and not (
            width in free or width in inference.generic
        ):
            raise Fault(messages.ambiguous_width(span), is_ambiguity=True)
