"""Translate the body of one definition, at one choice of its types, into the core language."""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Iterable, Sequence
from functools import partial
from typing import Any, Final, Protocol

from wyn.check.interface import Interface
from wyn.check.neutral import FOLDS
from wyn.check.overloads import swizzle
from wyn.check.overwrites import overwriting_maps
from wyn.core import ir
from wyn.core.monomorphize import arrays, build, debugging, operators
from wyn.core.monomorphize.build import Bindings, as_index, const, item, let, pack, share, sharing
from wyn.core.monomorphize.equality import Equality
from wyn.core.monomorphize.ground import Grounds, Substitution, position
from wyn.core.monomorphize.patterns import Patterns, computed_size, every_size, no_size
from wyn.core.monomorphize.zeros import Zeros
from wyn.diagnostics.source import Span
from wyn.errors import CompileError
from wyn.options import Options
from wyn.prims.scalars import BOOL, I32, Number, Scalar
from wyn.resolve import tree, types
from wyn.resolve.constants import named
from wyn.resolve.messages import past_limit
from wyn.support.records import dataclass

MOST_INSTANCES: Final = 1_000


def too_many_instances(span: Span, name: str) -> CompileError:
    return CompileError([past_limit(span, f"`{name}`", MOST_INSTANCES, "choices of its types")])


class Callees(Protocol):
    """The rest of the program. Every type here is ground."""

    grounds: Grounds
    expressions: int
    options: Options

    def library(self, path: str) -> tree.Definition: ...

    def value(self, span: Span, definition: tree.Definition, type: types.Type) -> ir.Expr: ...

    def call(
        self, span: Span, definition: tree.Definition, type: types.Type, args: Sequence[ir.Expr]
    ) -> ir.Expr: ...


@dataclass(frozen=True, slots=True)
class _Generic:
    """A generic local function, and the versions of it that have been needed so far."""

    around: Translation
    value: tree.Expr
    versions: dict[Hashable, tuple[ir.Var, ir.Expr]]


class Translation:
    def __init__(
        self,
        callees: Callees,
        definition: tree.Definition,
        ground: Substitution,
        interface: Interface | None = None,
        outer: Translation | None = None,
    ) -> None:
        """With `outer`, it is for one choice of the types of a local function there."""
        self._callees, self._definition, self._ground = callees, definition, ground
        self._is_library: Final = definition.is_library
        self._debugs: Final = callees.options.debug and not self._is_library
        checks = no_size if self._is_library else every_size
        self._patterns: Patterns = Patterns(
            ground, self.expr, checks, outer._patterns if outer else None
        )
        self._zeros: Zeros = Zeros(callees.grounds, ground, outer._zeros if outer else None)
        self._generics: dict[tree.Local, _Generic] = outer._generics if outer else {}
        self._overwrites: Container[tree.Expr] = outer._overwrites if outer else ()
        if not outer and not self._is_library:
            self._overwrites = overwriting_maps(definition, interface)

    def function(self) -> ir.Function:
        definition = self._definition
        assert definition.body
        bindings: Bindings = []
        checks = computed_size if definition.entry else every_size
        taken = map(self._type, definition.params)
        with self._patterns.function(definition.params, taken, bindings, checks) as params:
            self._zeros.know(definition.params, params)
            body = self._result(definition.body, definition.result)
        if definition.entry:
            body = _without_images(body)
        return ir.Function(definition.name, params, let(bindings, body), definition.span)

    def expr(self, expr: tree.Expr) -> ir.Expr:
        self._callees.expressions += 1
        return _RULES[type(expr)](self, expr)

    def _each(self, exprs: Iterable[tree.Expr]) -> tuple[ir.Expr, ...]:
        return tuple([self.expr(expr) for expr in exprs])

    def _type(self, node: tree.Node) -> ir.Type:
        return self._callees.grounds.core(self._ground(node.type))

    def _result(self, body: tree.Expr, written: tree.Written | None) -> ir.Expr:
        value = self.expr(body)
        return self._patterns.promised(written.span, written, value) if written else value

    def _literal(self, expr: tree.Literal) -> ir.Expr:
        scalar = self._ground(expr.type)
        if expr.section and isinstance(scalar, types.Function):
            return self.expr(expr.section)
        assert isinstance(scalar, Scalar)
        return ir.Const(scalar, expr.span, expr.at(scalar))

    # Functions and operators.

    def _use(self, expr: tree.Use) -> ir.Expr:
        local, callees, definition = expr.local, self._callees, self._definition
        if not (local.generic and expr.choices):
            return self._patterns.variables[local]
        generic = self._generics[local]
        ground = Substitution(
            callees.grounds,
            local.generic,
            self._ground(expr.choices),
            keeps_sizes=definition.makes_zeros,
            outer=generic.around._ground,
        )
        if ground.key not in generic.versions:
            if len(generic.versions) >= MOST_INSTANCES:
                raise too_many_instances(local.span, local.name)
            value = Translation(callees, definition, ground, None, generic.around).expr(
                generic.value
            )
            generic.versions[ground.key] = ir.Var(value.type, local.span, local.name), value
        return generic.versions[ground.key][0]

    def _reference(self, expr: tree.Reference) -> ir.Expr:
        span, definition, type = expr.span, expr.definition, self._ground(expr.type)
        if not (self._debugs and definition.is_library and definition.params):
            return self._callees.value(span, definition, type)
        core = self._type(expr)
        assert isinstance(core, ir.FunctionType)
        return build.function(
            span, core.params, lambda *args: self._watched(span, definition, type, args)
        )

    def _call(self, expr: tree.Call) -> ir.Expr:
        span, callee = expr.span, expr.callee
        if not isinstance(callee, tree.Reference) or not callee.definition.params:
            return ir.Apply(self._type(expr), span, self.expr(callee), self._each(expr.args))

        type, args = self._ground(callee.type), self._each(expr.args)
        if self._debugs and callee.definition.is_library and expr not in self._overwrites:
            return self._watched(span, callee.definition, type, args)
        if expr not in self._overwrites:
            return self._callees.call(span, callee.definition, type, args)
        bindings: Bindings = []
        buffer = share(args[1], bindings)
        mapped = self._callees.call(span, callee.definition, type, (args[0], buffer))
        return let(bindings, ir.Intrinsic(buffer.type, span, ir.Op.OVERWRITE, (buffer, mapped)))

    def _watched(
        self, span: Span, callee: tree.Definition, type: types.Type, args: Sequence[ir.Expr]
    ) -> ir.Expr:
        def apply(*shared: ir.Expr) -> ir.Expr:
            return self._callees.call(span, callee, type, shared)

        library = partial(self._predicate, span)
        if callee.name in FOLDS:
            return debugging.lawful(span, library, callee.name, args, apply)
        return debugging.finite(span, library, args, apply)

    def _predicate(self, span: Span, path: str, args: Sequence[ir.Expr]) -> ir.Expr:
        scalars = tuple([build.scalar_of(arg.type) for arg in args])
        type = self._callees.grounds.intern(types.Function(scalars, BOOL))
        return self._callees.call(span, self._callees.library(path), type, args)

    def _lambda(self, expr: tree.Lambda) -> ir.Expr:
        bindings: Bindings = []
        with self._patterns.function(expr.params, map(self._type, expr.params), bindings) as params:
            body = self._result(expr.body, expr.result)
        return build.closure(expr.span, params, let(bindings, body))

    def _binary(self, expr: tree.Binary) -> ir.Expr:
        span, operator = expr.span, expr.operator
        if operator in ("&&", "||"):
            return operators.logical(span, operator, self._each(_operands(expr)))
        args, apply = self._each((expr.left, expr.right)), partial(self._operate, expr)
        if self._debugs:
            return debugging.finite(span, partial(self._predicate, span), args, apply)
        return apply(*args)

    def _operate(self, expr: tree.Binary, left: ir.Expr, right: ir.Expr) -> ir.Expr:
        span, operator = expr.span, expr.operator
        if operator in ("==", "!="):
            same = Equality(self._callees.grounds, span)(self._ground(expr.left.type), left, right)
            return same if operator == "==" else build.primitive(span, "not", same)
        if operator == "**":
            return self._power(expr, left, right)
        if operator == "%" and build.scalar_of(left.type).is_float:
            return sharing((left, right), partial(self._remainder, span))
        return operators.binary(span, operator, left, right)

    def _remainder(self, span: Span, *operands: ir.Expr) -> ir.Expr:
        """Of floats, or of each component of vectors of them."""
        for operand in operands:
            if isinstance(operand.type, ir.TupleType):
                width = len(operand.type.items)
                lanes = [
                    build.unpack(x) if isinstance(x.type, ir.TupleType) else [x] * width
                    for x in operands
                ]
                return pack(
                    span, [self._remainder(span, *lane) for lane in zip(*lanes, strict=True)]
                )
        scalar, helper = (
            build.scalar_of(operands[0].type),
            self._callees.library("remainders.truncated"),
        )
        type = self._callees.grounds.intern(types.Function((scalar, scalar), scalar))
        return self._callees.call(span, helper, type, operands)

    def _power(self, expr: tree.Binary, base: ir.Expr, exponent: ir.Expr) -> ir.Expr:
        span, ours, theirs = expr.span, build.scalar_of(base.type), build.scalar_of(exponent.type)
        origin: tree.Expr | None = expr.right
        while origin and not isinstance(origin, tree.Literal):
            origin = named(origin)
        known = origin.at(theirs) if isinstance(origin, tree.Literal) else None
        if theirs.is_float:
            if known is None or known not in range(2, 9):
                return operators.binary(span, "**", base, exponent)
        elif known is None or (known < 0 and ours.is_integer):
            helper = self._callees.library("operators.whole_power")
            type = self._callees.grounds.intern(types.Function((ours, theirs), ours))
            return self._callees.call(span, helper, type, (base, exponent))
        return operators.constant_power(span, base, int(known))

    # Data.

    def _record(self, expr: tree.RecordLiteral) -> ir.Expr:
        record, values = self._ground(expr.type), self._each(expr.fields.values())
        assert isinstance(record, types.Record)
        if list(record.fields) == list(expr.fields):
            return pack(expr.span, values)
        bindings: Bindings = []
        shared = {name: share(v, bindings) for name, v in zip(expr.fields, values, strict=True)}
        return let(bindings, pack(expr.span, [shared[name] for name in record.fields]))

    def _array(self, expr: tree.ArrayLiteral) -> ir.Expr:
        if not expr.items:
            return self._zeros(expr.span, expr.type)
        return ir.ArrayLiteral(self._type(expr), expr.span, self._each(expr.items))

    def _variant(self, expr: tree.Variant) -> ir.Expr:
        return self._zeros.variant(expr.span, expr.type, expr.name, self._each(expr.payload))

    def _range(self, expr: tree.Range) -> ir.Expr:
        bounds = self._each(tree.subexpressions(expr))
        return sharing(bounds, lambda *shared: arrays.range_of(expr.span, expr.kind, *shared))

    def _project(self, expr: tree.Project) -> ir.Expr:
        subject = self.expr(expr.subject)
        positions = _positions(self._ground(expr.subject.type), expr.field)
        if len(positions) == 1:
            return ir.Project(self._type(expr), expr.span, subject, positions[0])
        return sharing(
            [subject], lambda whole: pack(expr.span, [item(whole, i) for i in positions])
        )

    def _update_field(self, expr: tree.UpdateField) -> ir.Expr:
        type = self._ground(expr.type)
        values = self._each((expr.subject, expr.value))
        return sharing(values, lambda old, new: _replace(expr.span, type, old, expr.path, new))

    def _place(
        self, expr: tree.Index | tree.UpdateIndex, bindings: Bindings
    ) -> tuple[ir.Expr, arrays.Indices]:
        has_slice = any(
            isinstance(index, tree.Slice) or isinstance(self._type(index), ir.ArrayType)
            for index in expr.indices
        )

        def kept(value: ir.Expr) -> ir.Expr:
            return share(value, bindings) if has_slice else value

        def index(index: tree.Expr | tree.Slice) -> ir.Expr | arrays.Bounds:
            if isinstance(index, tree.Expr):
                value = self.expr(index)
                return kept(value if isinstance(value.type, ir.ArrayType) else as_index(value))
            start, end = [
                kept(as_index(self.expr(b))) if b else None for b in (index.start, index.end)
            ]
            return arrays.Bounds(start or const(index.span, 0), end)

        return kept(self.expr(expr.subject)), [index(each) for each in expr.indices]

    def _index(self, expr: tree.Index) -> ir.Expr:
        bindings: Bindings = []
        value, indices = self._place(expr, bindings)
        rank, inner = 0, value.type
        while isinstance(inner, ir.ArrayType):
            rank, inner = rank + 1, inner.element
        value = arrays.subscript(expr.span, value, indices[:rank]) if rank else value
        for index in indices[rank:]:  # Of a vector or a matrix.
            items = tuple(build.unpack(share(value, bindings)))
            array = ir.ArrayLiteral(ir.ArrayType(items[0].type, len(items)), expr.span, items)
            value = arrays.subscript(expr.span, share(array, bindings), [index])
        return let(bindings, value)

    def _vector(self, expr: tree.VectorLiteral) -> ir.Expr:
        items = self._each(expr.items)
        if isinstance(self._ground(expr.type), types.Matrix) or all(
            isinstance(x.type, Scalar) for x in items
        ):
            return build.pack(expr.span, items)
        bindings: Bindings = []
        parts = [share(item, bindings) for item in items]
        lanes = [
            x
            for part in parts
            for x in ([part] if isinstance(part.type, Scalar) else build.unpack(part))
        ]
        return let(bindings, build.pack(expr.span, lanes))

    def _update_index(self, expr: tree.UpdateIndex) -> ir.Expr:
        if self._ground(expr.type) is types.STORAGE_IMAGE:
            args = self._each(tree.subexpressions(expr))
            return ir.Intrinsic(self._type(expr), expr.span, ir.Op.IMAGE_STORE, args)
        bindings: Bindings = []
        array, indices = self._place(expr, bindings)
        return let(bindings, arrays.update(expr.span, array, indices, self.expr(expr.value)))

    def _ascribe(self, expr: tree.Ascribe) -> ir.Expr:
        return self._patterns.promised(expr.span, expr.written, self.expr(expr.value))

    # Binding and control.

    def _tail(self, whole: tree.Expr, part: tree.Expr) -> ir.Expr:
        """Where an entry yields `()`, any of its ends may be an image."""
        value = self.expr(part)
        drops = isinstance(value.type, ir.HandleType) and value.type != self._type(whole)
        return _without_images(value) if drops else value

    def _let(self, expr: tree.Let) -> ir.Expr:
        runs: list[Iterable[tuple[ir.Var, ir.Expr]]] = [bindings := Bindings()]
        for pattern, value in expr.bindings:
            if isinstance(pattern, tree.Bind) and pattern.local.generic:
                generic = self._generics[pattern.local] = _Generic(self, value, {})
                runs += [generic.versions.values(), bindings := Bindings()]
            else:
                self._patterns.bind(pattern, self.expr(value), bindings)
        body = self._tail(expr, expr.body)
        return let([binding for run in runs for binding in run], body)

    def _if(self, expr: tree.If) -> ir.Expr:
        arms, otherwise = [], expr.otherwise
        for test, branch in expr.arms:
            condition = self.expr(test)
            known = _decided(condition) if self._is_library else None
            if known:
                otherwise = branch
                break
            if known is None:
                arms.append((condition, self._tail(expr, branch)))
        last = self._tail(expr, otherwise)
        return _chain(self._type(expr), expr.span, tuple(arms), last)

    def _match(self, expr: tree.Match) -> ir.Expr:
        bindings: Bindings = []
        subject = share(self.expr(expr.subject), bindings)

        def under(case: tree.Case, translate: Callable[[], ir.Expr]) -> ir.Expr:
            inner: Bindings = []
            self._patterns.bind(case.pattern, subject, inner)
            return let(inner, translate())

        def body(case: tree.Case) -> ir.Expr:
            return under(case, lambda: self._tail(expr, case.body))

        def condition(case: tree.Case) -> ir.Expr:
            span, test, guard = (
                case.pattern.span,
                self._patterns.test(case.pattern, subject),
                case.guard,
            )
            holds = guard and under(case, lambda: self.expr(guard))
            if test and holds:
                return operators.binary(span, "&&", test, holds)
            return test or holds or const(span, True, BOOL)

        # The cases are exhaustive and the last is reachable, so it takes all that is left.
        arms = tuple([(condition(case), body(case)) for case in expr.cases[:-1]])
        last = body(expr.cases[-1])
        return let(bindings, _chain(self._type(expr), expr.span, arms, last))

    def _loop(self, expr: tree.Loop) -> ir.Expr:
        span, type, initial = expr.span, self._type(expr), self.expr(expr.initial)
        self._callees.grounds.store(self._ground(expr.type))
        outer: Bindings = []
        inner: Bindings = []
        if expr.item is None:
            (state,) = self._patterns.parameters([expr.state], [type], inner)
            body = let(inner, self.expr(expr.body))

            def condition(at: ir.Expr) -> ir.Expr:
                self._patterns.bind(expr.state, at, outer)
                return let(outer, self.expr(expr.control))

            if (most := self._callees.options.most_rounds) and not self._is_library:
                return _bounded_while(span, most, state, initial, condition, body)
            return ir.While(type, span, state, initial, condition(state), body)
        count = self.expr(expr.control)
        (state,) = self._patterns.parameters([expr.state], [type], inner)
        if expr.form == "count":
            (counter,) = self._patterns.parameters([expr.item], [count.type], inner)
        else:
            initial, array = share(initial, outer), share(count, outer)
            counter, count = ir.Var(I32, span, ""), build.length(array)
            self._patterns.bind(expr.item, build.element(expr.control.span, array, counter), inner)
        body = let(inner, self.expr(expr.body))
        return let(outer, ir.For(type, span, state, initial, counter, count, body))


def _bounded_while(
    span: Span,
    most: int,
    state: ir.Var,
    initial: ir.Expr,
    condition: Callable[[ir.Expr], ir.Expr],
    body: ir.Expr,
) -> ir.Expr:
    """Counts its rounds beside its state, and fails a check if it ends by reaching `most`."""
    limit, start = const(span, most), pack(span, [initial, const(span, 0)])
    pair = ir.Var(start.type, span, "")
    current, rounds = build.unpack(pair)
    is_early = build.primitive(span, "lt", rounds, limit)
    goes_on = build.choose(span, is_early, condition(current), const(span, False, BOOL))
    step = pack(span, [body, build.primitive(span, "add", rounds, const(span, 1))])
    loop = ir.While(start.type, span, pair, start, goes_on, let([(state, current)], step))

    def checked(end: ir.Expr) -> ir.Expr:
        has_ended = build.primitive(span, "lt", item(end, 1), limit)
        return build.checked(span, ir.Failure.ROUNDS, has_ended, limit, item(end, 0))

    return sharing([loop], checked)


def _chain(
    type: ir.Type, span: Span, arms: tuple[tuple[ir.Expr, ir.Expr], ...], last: ir.Expr
) -> ir.Expr:
    """`else (if ...)` goes on with the same chain."""
    if arms and isinstance(last, ir.If):
        return ir.If(type, span, arms + last.arms, last.otherwise)
    return ir.If(type, span, arms, last) if arms else last


def _operands(chain: tree.Binary) -> list[tree.Expr]:
    """Of `a && b && c`, from left to right."""
    operands, rest = [chain.right], chain.left
    while isinstance(rest, tree.Binary) and rest.operator == chain.operator:
        operands.append(rest.right)
        rest = rest.left
    return [rest, *reversed(operands)]


def _positions(type: types.Type, field: tree.Field) -> list[int]:
    components = swizzle(field.name) if isinstance(type, types.Vector) else None
    return components or [position(type, field.name)]


def _replace(
    span: Span, type: types.Type, old: ir.Expr, path: Sequence[tree.Field], new: ir.Expr
) -> ir.Expr:
    """A trivial value with another at the end of a path of fields and swizzles."""
    if not path:
        return new
    positions, parts = _positions(type, path[0]), build.unpack(old)
    if len(positions) == 1:
        inner = (
            type.element
            if isinstance(type, types.Vector)
            else list(types.parts(type))[positions[0]]
        )
        parts[positions[0]] = _replace(span, inner, parts[positions[0]], path[1:], new)
        return pack(span, parts)
    bindings: Bindings = []
    if path[1:]:
        chosen = share(pack(span, [parts[at] for at in positions]), bindings)
        new = share(_replace(span, type, chosen, path[1:], new), bindings)
    for at, component in zip(positions, build.unpack(new), strict=True):
        parts[at] = component
    return let(bindings, pack(span, parts))


def _decided(condition: ir.Expr) -> Number | None:
    """The value of a condition that is made of constants."""
    match condition:
        case ir.Const():
            return condition.value
        case ir.Primitive():
            values = [_decided(arg) for arg in condition.args]
            return None if None in values else condition.prim.evaluate(*values)
        case ir.If(arms=[(test, then)]) if (holds := _decided(test)) is not None:
            return _decided(then if holds else condition.otherwise)
    return None


def _has_image(type: ir.Type) -> bool:
    if isinstance(type, ir.TupleType):
        return any(map(_has_image, type.items))
    return type == ir.HandleType("storage_image")


def _without_images(value: ir.Expr) -> ir.Expr:
    """The host sees `()` in place of a storage image."""
    if not _has_image(value.type):
        return value
    bindings: Bindings = []
    value = share(value, bindings)
    parts = build.unpack(value) if isinstance(value.type, ir.TupleType) else []
    return let(bindings, pack(value.span, map(_without_images, parts)))


_RULES: Final[dict[type, Callable[[Translation, Any], ir.Expr]]] = {
    tree.Literal: Translation._literal,
    tree.Hole: lambda self, e: self._zeros(e.span, e.type),
    tree.Use: Translation._use,
    tree.Reference: Translation._reference,
    tree.RecordLiteral: Translation._record,
    tree.ArrayLiteral: Translation._array,
    tree.VectorLiteral: Translation._vector,
    tree.Variant: Translation._variant,
    tree.Range: Translation._range,
    tree.Unary: lambda self, e: operators.unary(e.span, e.operator, self.expr(e.operand)),
    tree.Binary: Translation._binary,
    tree.Call: Translation._call,
    tree.Project: Translation._project,
    tree.Index: Translation._index,
    tree.UpdateIndex: Translation._update_index,
    tree.UpdateField: Translation._update_field,
    tree.Ascribe: Translation._ascribe,
    tree.Lambda: Translation._lambda,
    tree.Let: Translation._let,
    tree.If: Translation._if,
    tree.Match: Translation._match,
    tree.Loop: Translation._loop,
}
