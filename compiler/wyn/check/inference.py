"""Infer the types of the expressions of one declaration.

Work goes from left to right. What the context wants is pushed into branches, literals and lambdas,
so that an error points at the smallest expression that is wrong.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import pairwise
from typing import Any, Final, TypeAlias

from wyn.check import advice, messages
from wyn.check.faults import Fault, Faults
from wyn.check.generalise import LocalScheme, Unknowns, generalise
from wyn.check.overloads import Overloads, retyped
from wyn.check.patterns import Patterns, make_room_for
from wyn.check.schemes import Annotations, Instance, Scheme
from wyn.check.solver import Overload, Priority, Want, mismatch
from wyn.check.unify import Mismatch, hint, with_new_sizes
from wyn.diagnostics.diagnostic import Label
from wyn.diagnostics.source import Span
from wyn.prims.scalars import BOOL, F32, I32
from wyn.resolve import tree, types
from wyn.resolve.constants import constant
from wyn.resolve.types import (
    Array,
    Function,
    Record,
    Size,
    SizeVariable,
    Type,
    Variable,
    Vector,
    head,
    size_head,
)

_INTEGER: Final = types.SCALAR | types.OF_INTEGERS
_CONDITION: Final = Want(BOOL)

_SHADERS: Final = ("shade", "shade_with", "shade_stencil", "fullscreen", "fullscreen_with")

Indices: TypeAlias = Sequence[tree.Expr | tree.Slice]
Advice: TypeAlias = Callable[[tree.Expr, Fault], str | None]


class Inference:
    def __init__(self, scheme: Callable[[tree.Reference], Scheme]) -> None:
        self._scheme: Final = scheme
        self.solver: Final = Overloads()
        self.annotation: Final = Annotations(self.solver, self.infer)
        self.faults: Final = Faults()
        self.patterns: Final = Patterns(self.solver, self.annotation, self.faults)
        self.holes: Final[list[tree.Hole]] = []
        self.empty_arrays: Final[list[tree.ArrayLiteral]] = []
        self.widths: Final[list[tuple[Span, Size]]] = []
        """Those that uses of generic functions have to determine."""
        self.has_variants = False
        self.generic: Final[Unknowns] = {}
        """What the uses of local functions choose."""
        self._schemes: Final[dict[tree.Local, LocalScheme]] = {}

    def infer(
        self, expr: tree.Expr, want: Want | None = None, advise: Advice | None = None
    ) -> Type:
        """`advise` may know better what to do if the expression is not what is wanted."""
        found = None
        try:
            expr.type = found = _RULES[type(expr)](self, expr, want)
            if want and found is not want.type:
                if want.drops_image and head(found) is types.STORAGE_IMAGE:
                    return want.type
                self.solver.expect(expr.span, found, want)
            return found
        except Fault as fault:
            self.faults.add(expr, fault, advise(expr, fault) if advise and found else None)
            expr.type = want.type if want else Variable()
            return expr.type

    def annotated(self, expr: tree.Expr, written: tree.Written) -> Type:
        annotation = self.annotation(written)
        self.infer(expr, Want(annotation.accepted, Label(written.span, messages.BECAUSE)))
        return annotation.exposed

    # Names and calls.

    def _use(self, expr: tree.Use, _: Want | None) -> Type:
        if not (scheme := self._schemes.get(expr.local)):
            return I32 if expr.local.is_size else expr.local.type
        type, instance = scheme.instantiate(self.solver)
        expr.choices = instance.type(scheme.choices())
        self._note_widths(expr.span, instance)
        return type

    def _note_widths(self, span: Span, instance: Instance) -> None:
        for size in instance.sizes.values():
            if isinstance(size, SizeVariable) and size.least_width:
                self.widths.append((span, size))

    def reference(self, expr: tree.Reference, args: Sequence[tree.Expr] = ()) -> Type:
        definition, scheme = expr.definition, self._scheme(expr)
        instance = Instance(scheme)
        expr.type = type = instance.type(scheme.type)
        if not isinstance(type, Function):
            return type
        is_saturated = len(args) == len(type.params)
        spans = [arg.span for arg in args] if is_saturated else [expr.span] * len(type.params)
        for index, size in scheme.counts.items() if is_saturated else ():
            if (count := constant(args[index])) is not None:
                wanted = Want(Array(types.UNIT, instance.size(size)))
                self.solver.expect(spans[index], Array(types.UNIT, max(count, 0)), wanted)
        self._note_widths(expr.span, instance)
        if definition.lifting:
            expr.type = self.solver.lifted(type, definition.lifting, spans)
        elif definition.intrinsic == "convert" and isinstance(head(type.params[0]), Vector):
            expr.type = self.solver.splat(spans[0], type)
        elif definition.is_library and definition.name in _SHADERS:
            self.solver.shading(spans[-1], type)
        elif definition.intrinsic == "transpose":
            expr.type = self.solver.transposition(spans[0], type)
        return expr.type

    def _call(self, expr: tree.Call, _: Want | None) -> Type:
        callee, args = expr.callee, expr.args
        definition = callee.definition if isinstance(callee, tree.Reference) else None
        found = (
            self.reference(callee, args)
            if isinstance(callee, tree.Reference)
            else self.infer(callee)
        )
        function = head(found)
        if isinstance(function, Variable) and function.kinds & types.FUNCTION:
            function = Function(tuple([Variable() for _ in args]), Variable())
            self.solver.expect(callee.span, found, Want(function))
        if not isinstance(function, Function):
            raise Fault(messages.not_a_function(callee.span, function))
        if len(args) != len(function.params):
            raise Fault(messages.argument_count(expr, function, definition))
        is_known = definition and not definition.is_library and len(definition.params) == len(args)
        declared = definition.params if definition and is_known else ()
        if definition and definition.intrinsic == "length":
            self.solver.elements(args[0].span, self.infer(args[0]), messages.MEASURED)
            self.solver.expect(args[0].span, args[0].type, Want(function.params[0]))
            return function.result
        fits, advise = True, partial(advice.argument, expr)
        for index in sorted(range(len(args)), key=lambda i: isinstance(args[i], tree.Lambda)):
            because = Label(declared[index].span, "for this parameter") if declared else None
            # After one misfit the arguments may be in the wrong order, or meant for another callee.
            known = len(self.faults.diagnostics)
            self.infer(args[index], Want(function.params[index], because) if fits else None, advise)
            if self.faults.diagnostics[known:] and definition:
                self.faults.remind(known, advice.constraint(expr, definition, args[index]))
            fits = fits and args[index] not in self.faults.nodes
        return function.result if fits else Variable()

    def _lambda(self, expr: tree.Lambda, want: Want | None) -> Type:
        wanted = want and head(want.type)
        if not isinstance(wanted, Function):
            params = [self.patterns.parameter(param) for param in expr.params]
            result = (
                self.annotated(expr.body, expr.result) if expr.result else self.infer(expr.body)
            )
            return Function(tuple(params), result)
        if len(wanted.params) != len(expr.params):
            raise Fault(messages.parameter_count(expr, wanted))
        for param, type in zip(expr.params, wanted.params, strict=True):
            self.patterns.bind(param, type)
        self.infer(expr.body, Want(wanted.result))
        return wanted

    def _binary(self, expr: tree.Binary, _: Want | None) -> Type:
        logical = _CONDITION if expr.operator in ("&&", "||") else None
        self.infer(expr.left, logical)
        self.infer(expr.right, logical)
        return BOOL if logical else self.solver.binary(expr)

    def _unary(self, expr: tree.Unary, _: Want | None) -> Type:
        self.infer(expr.operand)
        return self.solver.unary(expr)

    # Making data.

    def _literal(self, expr: tree.Literal, want: Want | None) -> Type:
        if not (section := expr.section):
            return self.patterns.literal(expr, want.type if want else None)
        wanted = want.type if want else Variable()

        def attempt() -> Type | None:
            known = head(wanted)
            if isinstance(known, Function):
                return self.infer(section, Want(known))
            is_open = isinstance(known, Variable) and known.kinds & types.FUNCTION
            return None if is_open else self.patterns.literal(expr, known)

        def default(_: Type) -> None:
            self.solver.restrict(wanted, types.SCALAR | types.OF_FLOATS)

        found = self.solver.overload(expr.span, (wanted,), attempt, default, Priority.DATA)
        self.solver.expect(expr.span, found, Want(wanted))
        return wanted

    def _hole(self, expr: tree.Hole, _: Want | None) -> Type:
        self.holes.append(expr)
        return Variable()

    def _record(self, expr: tree.RecordLiteral, want: Want | None) -> Type:
        wanted = want and head(want.type)
        if want and isinstance(wanted, Record) and wanted.fields.keys() == expr.fields.keys():
            for name, value in expr.fields.items():
                self.infer(value, want.part(wanted.fields[name]))
            return wanted
        return Record({name: self.infer(value) for name, value in expr.fields.items()})

    def _alike(
        self, items: Sequence[tree.Expr], want: Want | None, advise: Advice | None = None
    ) -> Type:
        type = self.infer(items[0], want, advise)
        want = Want(type, Label(items[0].span, "to match the first item"))
        for before, item in pairwise(items):
            if before in self.faults.nodes:  # The one that fits no other may be the first.
                want, type = None, Variable()
            self.infer(item, want, advise)
        return Variable() if items[-1] in self.faults.nodes else type

    def _array(self, expr: tree.ArrayLiteral, want: Want | None) -> Type:
        if not expr.items:
            self.empty_arrays.append(expr)
            return Array(Variable(types.ELEMENT), 0)
        wanted = want and head(want.type)
        inner = want.part(wanted.element) if want and isinstance(wanted, Array) else None
        element = self._alike(expr.items, inner)
        self.solver.require(expr.items[0].span, element, types.ELEMENT, messages.ELEMENT)
        return Array(element, len(expr.items))

    def _vector(self, expr: tree.VectorLiteral, want: Want | None) -> Type:
        if not 2 <= len(expr.items) <= 4:
            raise Fault(messages.vector_width(expr.span, len(expr.items)))
        wanted = want and head(want.type)
        inner = want.part(wanted.element) if want and isinstance(wanted, Vector) else None
        found = [self.infer(x, inner if isinstance(x, tree.Literal) else None) for x in expr.items]
        has_vector = any(isinstance(head(type), Vector) for type in found)
        if has_vector and (inner or any(map(types.is_scalar, found))):
            return self.solver.splice(expr)
        item, alike = found[0], Want(found[0], Label(expr.items[0].span, "to match the first item"))
        for each, type in zip(expr.items, found, strict=True):
            try:
                self.solver.expect(each.span, type, inner or alike)
            except Fault as fault:
                self.faults.add(each, fault)
                break
        is_sound = self.faults.nodes.isdisjoint(expr.items)
        return self.solver.vector(expr, item) if is_sound else Variable()

    def _variant(self, expr: tree.Variant, want: Want | None) -> Type:
        self.has_variants = True
        sum = want.type if want else Variable()
        payload = self.solver.payload(expr.span, sum, expr.name, len(expr.payload))
        for item, type in zip(expr.payload, payload, strict=True):
            self.infer(item, Want(type))
        return sum

    def _range(self, expr: tree.Range, _: Want | None) -> Type:
        bounds = tree.subexpressions(expr)
        element = self.infer(expr.start)
        self.solver.require(expr.start.span, element, _INTEGER, "the bound of a range")
        for bound in bounds[1:]:
            self.infer(bound, Want(element, Label(expr.start.span, "to match the start")))
        values = [value for bound in bounds if (value := constant(bound)) is not None]
        is_constant = len(values) == len(bounds)
        return Array(element, _range_size(expr.kind, *values) if is_constant else SizeVariable())

    # Taking data apart, and changing it.

    def _project(self, expr: tree.Project, _: Want | None) -> Type:
        return self.solver.project(self.infer(expr.subject), expr.field)

    def _index(self, expr: tree.Index, _: Want | None) -> Type:
        self._infer_each(expr.subject, expr.indices)
        gathers = [x for x in expr.indices if isinstance(x, tree.Expr) and _is_array(x.type)]
        # NumPy would pair two of them, where slices and ranges select a block.
        if len(loose := [x for x in gathers if not isinstance(x, tree.Range)]) > 1:
            raise Fault(messages.second_index_array(loose[1].span))
        lanes = not gathers and not any(isinstance(x, tree.Slice) for x in expr.indices)
        return self._select(expr.subject.span, expr.subject.type, expr.indices, lanes, gathers)

    def _infer_each(self, subject: tree.Expr, indices: Indices) -> None:
        self.infer(subject)
        for part in _bounds(indices):
            self.infer(part)

    def _select(
        self,
        span: Span,
        type: Type,
        indices: Indices,
        lanes: bool = False,
        gathers: Sequence[tree.Expr] = (),
    ) -> Type:
        """With `lanes`, a vector counts as an array of scalars, and a matrix as one of columns.
        `gathers` are the indices that are arrays."""
        if not indices:
            return type
        if lanes and isinstance(known := head(type), Vector | types.Matrix):
            is_vector = isinstance(known, Vector)
            item = known.element if is_vector else Vector(known.element, types.sizes(known)[-1])
            type = Array(item, SizeVariable())
        index, array = indices[0], self.solver.elements(span, type, messages.SUBSCRIPTED)
        sizes = []
        for part in _bounds([index]):
            integer = head(part.type)
            while isinstance(integer, Array) and part in gathers:
                sizes.append(integer.size)
                integer = head(integer.element)
            self.solver.require(part.span, integer, _INTEGER, "an index")
        element = self._select(span.to(index.span), array.element, indices[1:], lanes, gathers)
        if not isinstance(index, tree.Slice):
            return reduce(Array, reversed(sizes), element)
        start = constant(index.start) if index.start else 0
        end = constant(index.end) if index.end else size_head(array.size)
        if isinstance(end, int) and start is not None and 0 <= start <= end:
            return Array(element, end - start)
        return Array(element, SizeVariable() if index.start or index.end else array.size)

    def _update_index(self, expr: tree.UpdateIndex, _: Want | None) -> Type:
        self._infer_each(expr.subject, expr.indices)
        self.infer(expr.value, Want(self._place(expr.value.span, expr.subject, expr.indices)))
        return expr.subject.type

    def _place(self, span: Span, subject: tree.Expr, indices: Indices) -> Type:
        """The type of what an update replaces."""
        texel = indices[0] if len(indices) == 1 and isinstance(indices[0], tree.Expr) else None

        def attempt() -> Type | None:
            if texel and head(subject.type) is types.STORAGE_IMAGE:
                self.solver.expect(texel.span, texel.type, Want(Vector(I32, 2)))
                return Vector(F32, 4)
            if texel and isinstance(head(subject.type), Variable):
                return None
            return self._select(subject.span, subject.type, indices)

        def default(_: Type) -> None:
            if texel and isinstance(head(texel.type), Vector):
                self.solver.expect(subject.span, subject.type, Want(types.STORAGE_IMAGE))
            else:
                self.solver.elements(subject.span, subject.type, messages.SUBSCRIPTED)

        def again(whole: Type, index: Type) -> Type:
            assert texel
            return self._place(span, retyped(subject, whole), [retyped(texel, index)])

        operands = [each.type for each in (subject, texel) if each]
        return self.solver.overload(span, operands, attempt, default, Priority.DATA, again)

    def _update_field(self, expr: tree.UpdateField, _: Want | None) -> Type:
        place = self.infer(expr.subject)
        for field in expr.path:
            place = self.solver.project(place, field, is_update=True)
        self.infer(expr.value, Want(place, Label(expr.path[-1].span, "to replace this")))
        return expr.subject.type

    def _ascribe(self, expr: tree.Ascribe, _: Want | None) -> Type:
        if not expr.coerces:
            return self.annotated(expr.value, expr.written)
        annotation = self.annotation(expr.written)
        because = Label(expr.written.span, messages.BECAUSE)
        self.infer(expr.value, Want(with_new_sizes(annotation.accepted), because))
        return annotation.exposed

    # Binding and control.

    def _let(self, expr: tree.Let, want: Want | None) -> Type:
        for pattern, value in expr.bindings:
            if isinstance(pattern, tree.Annotated):
                pattern.type = self.annotated(value, pattern.written)
                self.patterns.bind(pattern.pattern, pattern.type)
                continue
            first = len(self.solver.overloads)
            self.patterns.bind(pattern, self.infer(value))
            is_value = isinstance(value, (tree.Lambda, tree.Reference, tree.Use))
            if (
                is_value
                and isinstance(pattern, tree.Bind)
                and isinstance(head(value.type), Function)
            ):
                self._generalise(pattern.local, value, self.solver.overloads[first:])
        return self.infer(expr.body, want)

    def _generalise(self, local: tree.Local, value: tree.Expr, overloads: list[Overload]) -> None:
        def is_outside(span: Span) -> bool:
            return not value.span.start <= span.start < value.span.end

        inside = set(tree.bound_in(value))
        used = [
            e.local for e in tree.walk(value) if isinstance(e, tree.Use) and e.local not in inside
        ]
        outer = [each.type for each in used if not each.is_size]
        outer += [type for p, type in self.annotation.parameters.items() if is_outside(p.span)]
        sizes = [size for name, size in self.annotation.sizes.items() if is_outside(name.span)]
        waiting = [each for each in overloads if not each.is_resolved]
        for other in filter(None, map(self._schemes.get, used)):
            outer += [type for each in other.overloads for type in each.operands]
        if scheme := generalise(value.type, waiting, outer, sizes):
            self._schemes[local], local.generic = scheme, scheme.choices()
            self.generic.update(scheme.generic)
            for literal in self.patterns.literals[::-1]:
                if is_outside(literal.span):
                    break
                if isinstance(type := head(literal.type), Variable) and type in scheme.generic:
                    make_room_for(literal, type)

    def _meet(self, expr: tree.Expr, others: Want, found: Type, state: Type | None = None) -> Type:
        try:
            joined = self.solver.join(others.type, found, state)
        except Mismatch as why:
            raise mismatch(expr.span, found, others, why) from None
        self.solver.retry()
        return joined

    def _branch(self, expr: tree.Expr, earlier: Want | None, want: Want | None) -> Want:
        """What the branches so far give. See Note [Meeting arrays]."""
        is_told = want is not None and not isinstance(head(want.type), Variable)
        guide = want if is_told or not earlier else earlier
        found = self.infer(expr, guide and guide.part(hint(guide.type)))
        if earlier:
            return earlier.part(self._meet(expr, earlier, found))
        while isinstance(expr, tree.Let):
            expr = expr.body
        return Want(found, Label(expr.span), is_sibling=True)

    def _if(self, expr: tree.If, want: Want | None) -> Type:
        earlier = None
        for condition, branch in expr.arms:
            self.infer(condition, _CONDITION)
            earlier = self._branch(branch, earlier, want)
        return self._branch(expr.otherwise, earlier, want).type

    def _match(self, expr: tree.Match, want: Want | None) -> Type:
        subject, earlier = self.infer(expr.subject), None
        for case in expr.cases:
            self.patterns.bind(case.pattern, subject)
            if case.guard:
                self.infer(case.guard, _CONDITION)
            earlier = self._branch(case.body, earlier, want)
        assert earlier
        return earlier.type

    def _loop(self, expr: tree.Loop, _: Want | None) -> Type:
        if isinstance(expr.state, tree.Annotated):
            self.annotated(expr.initial, expr.state.written)
        else:
            self.infer(expr.initial)
        initial, control = expr.initial.type, expr.control
        self.solver.require(expr.initial.span, initial, types.STATE, "the state of a loop")
        state = with_new_sizes(initial)
        self.patterns.bind(expr.state, state)
        if expr.item is None:
            self.infer(control, _CONDITION)
        elif expr.form == "count":
            self.solver.require(control.span, self.infer(control), _INTEGER, "the count of a loop")
            self.patterns.bind(expr.item, control.type)
        else:
            array = self.solver.elements(control.span, self.infer(control), "what `for` visits")
            self.patterns.bind(expr.item, array.element)
        first = Want(initial, Label(expr.initial.span, "to match the loop's first state"))
        found = self.infer(expr.body, first.part(hint(initial)))
        return self._meet(expr.body, first, found, state)


def _is_array(type: Type) -> bool:
    return isinstance(head(type), Array)


def _bounds(indices: Indices) -> list[tree.Expr]:
    pairs = [(i.start, i.end) if isinstance(i, tree.Slice) else (i,) for i in indices]
    return [bound for pair in pairs for bound in pair if bound]


def _range_size(kind: str, start: int, *rest: int) -> int:
    *second, end = rest
    stride = second[0] - start if second else -1 if kind == "..>" else 1
    if stride == 0 or (kind == "..<" and stride < 0) or (kind == "..>" and stride > 0):
        return 0
    past = end if kind != "..." else end + (1 if stride > 0 else -1)
    return len(range(start, past, stride))


_RULES: Final[dict[type, Callable[[Inference, Any, Want | None], Type]]] = {
    tree.Expr: lambda _, __, ___: Variable(),
    tree.Literal: Inference._literal,
    tree.Hole: Inference._hole,
    tree.Use: Inference._use,
    tree.Reference: lambda self, e, _: self.reference(e),
    tree.RecordLiteral: Inference._record,
    tree.ArrayLiteral: Inference._array,
    tree.VectorLiteral: Inference._vector,
    tree.Variant: Inference._variant,
    tree.Range: Inference._range,
    tree.Unary: Inference._unary,
    tree.Binary: Inference._binary,
    tree.Call: Inference._call,
    tree.Project: Inference._project,
    tree.Index: Inference._index,
    tree.UpdateIndex: Inference._update_index,
    tree.UpdateField: Inference._update_field,
    tree.Ascribe: Inference._ascribe,
    tree.Lambda: Inference._lambda,
    tree.Let: Inference._let,
    tree.If: Inference._if,
    tree.Match: Inference._match,
    tree.Loop: Inference._loop,
}
