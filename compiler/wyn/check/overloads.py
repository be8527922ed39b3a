"""The types of operators, projections and library calls that depend on their operands' shapes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Final, NoReturn

from wyn.check import messages
from wyn.check.faults import Fault
from wyn.check.solver import Priority, Solver, Want
from wyn.check.unify import Mismatch
from wyn.diagnostics.diagnostic import Diagnostic
from wyn.diagnostics.source import Span
from wyn.prims.scalars import BOOL, F32, Scalar
from wyn.resolve import tree, types
from wyn.resolve.types import (
    MATRIX,
    OF_FLOATS,
    OF_INTEGERS,
    OF_NUMBERS,
    SCALAR,
    VECTOR,
    Array,
    Function,
    Kinds,
    Matrix,
    Record,
    SizeVariable,
    Sum,
    Type,
    Variable,
    Vector,
    head,
    is_scalar,
)

COMPARISONS: Final = frozenset({"==", "!=", "<", "<=", ">", ">="})

_OPERANDS: Final[dict[str, Kinds]] = {
    **dict.fromkeys(("+", "-", "*"), SCALAR | VECTOR | MATRIX | OF_NUMBERS),
    **dict.fromkeys(("/", "%"), SCALAR | VECTOR | OF_NUMBERS),
    **dict.fromkeys(("//", "%%", "&", "|", "^", "<<", ">>", ">>>"), SCALAR | VECTOR | OF_INTEGERS),
    **dict.fromkeys(("**", "<", "<=", ">", ">="), SCALAR | OF_NUMBERS),
    **dict.fromkeys(("==", "!="), types.DATA),
}
_PREFIX_OPERANDS: Final[dict[str, Kinds]] = {
    "-": _OPERANDS["-"],
    "!": SCALAR | OF_INTEGERS | types.SCALAR_BIT[BOOL],
}


def swizzle(letters: str) -> list[int] | None:
    """The components that a field name selects from a vector."""
    for alphabet in ("xyzw", "rgba"):
        if len(letters) <= 4 and set(letters) <= set(alphabet):
            return [alphabet.index(letter) for letter in letters]
    return None


def _is_shaped(type: Type) -> bool:
    return is_scalar(type) or not isinstance(head(type), Variable)


def _is_only(type: Type, scalars: Kinds) -> bool:
    """Whether a scalar type is sure to be one of these."""
    type = head(type)
    kinds = type.kinds if isinstance(type, Variable) else 0
    return (
        not (types.SCALAR_BIT[type] if isinstance(type, Scalar) else kinds)
        & types.OF_ANY
        & ~scalars
    )


def retyped(expr: tree.Expr, type: Type) -> tree.Expr:
    """A stand-in for an expression of a generic function, at one of that function's uses."""
    stand_in = tree.Expr(expr.span)
    stand_in.type = type
    return stand_in


def _give_up(diagnostic: Diagnostic) -> NoReturn:
    raise Fault(diagnostic, is_ambiguity=True)


class Overloads(Solver):
    def unary(self, expr: tree.Unary) -> Type:
        operand, role = expr.operand, f"the operand of `{expr.operator}`"
        self.require(operand.span, operand.type, _PREFIX_OPERANDS[expr.operator], role)
        return operand.type

    def binary(self, expr: tree.Binary) -> Type:
        operator, left, right = expr.operator, head(expr.left.type), head(expr.right.type)
        kinds = _OPERANDS[operator]
        if left is right and isinstance(left, Scalar) and kinds & types.SCALAR_BIT[left]:
            return BOOL if operator in COMPARISONS else left
        for operand in (expr.left, expr.right):
            self.require(operand.span, operand.type, kinds, f"an operand of `{operator}`")
        if operator in COMPARISONS:
            self._agree(expr, left, right)
            self.retry()
            return BOOL
        if operator == "**":
            return self._power(expr)
        return self.overload(
            expr.span,
            (left, right),
            lambda: self._arithmetic(expr),
            lambda result: self._assume_one_type(expr, result),
            Priority.OPERATOR,
            partial(self._binary_at, expr),
        )

    def _binary_at(self, expr: tree.Binary, left: Type, right: Type) -> Type:
        operands = retyped(expr.left, left), retyped(expr.right, right)
        return self.binary(tree.Binary(expr.span, expr.operator, *operands))

    def _agree(self, expr: tree.Binary, one: Type, other: Type) -> None:
        try:
            self.unify(one, other)
        except Mismatch as why:
            raise Fault(messages.operands(expr, why)) from None

    def _arithmetic(self, expr: tree.Binary) -> Type | None:
        left, right = head(expr.left.type), head(expr.right.type)
        if not (_is_shaped(left) and _is_shaped(right)):
            return None
        is_product = expr.operator == "*"
        for whole, factor in ((left, right), (right, left)):
            scales = isinstance(whole, Vector) or (is_product and isinstance(whole, Matrix))
            if scales and is_scalar(factor):
                assert isinstance(whole, (Vector, Matrix))
                self._agree(expr, whole.element, factor)
                return whole
        match left, right:
            case Matrix(element, columns, rows), Vector() if is_product:
                self._agree(expr, Vector(element, columns), right)
                return Vector(element, rows)
            case Vector(), Matrix(element, columns, rows) if is_product:
                self._agree(expr, left, Vector(element, rows))
                return Vector(element, columns)
            case Matrix(element, inner, rows), Matrix(_, columns) if is_product:
                self._agree(expr, Matrix(element, columns, inner), right)
                return Matrix(element, columns, rows)
        self._agree(expr, left, right)
        return left

    def _assume_one_type(self, expr: tree.Binary, result: Type) -> None:
        left, right = expr.left.type, expr.right.type
        if isinstance(head(result), (Vector, Matrix)) and is_scalar(left) != is_scalar(right):
            left = right = right if is_scalar(left) else left  # Only that one can be the result.
        elif isinstance(vector := head(result), Vector) and Matrix in (
            type(head(left)),
            type(head(right)),
        ):
            unknown = right if _is_shaped(left) else left
            self._agree(expr, unknown, Vector(vector.element, SizeVariable(least_width=2)))
            return
        self._agree(expr, left, right)
        if expr.operator == "*" and isinstance(head(left), Variable) and not _is_shaped(result):
            self.restrict(left, types.ANY & ~types.OBLONG)
        self.expect(expr.span, left, Want(result))

    def _power(self, expr: tree.Binary) -> Type:
        base, exponent = expr.left.type, expr.right.type

        def attempt() -> Type | None:
            if _is_only(base, OF_INTEGERS) or _is_only(exponent, OF_FLOATS):
                self._agree(expr, base, exponent)
                return base
            return base if _is_only(base, OF_FLOATS) and _is_only(exponent, OF_INTEGERS) else None

        def default(_: Type) -> None:
            power = head(exponent)
            is_literal = isinstance(power, Variable) and power.is_literal
            if is_literal and _is_only(base, OF_FLOATS):
                self.restrict(exponent, SCALAR | OF_INTEGERS)
            else:
                self._agree(expr, base, exponent)

        again = partial(self._binary_at, expr)
        self.overload(expr.span, (base, exponent), attempt, default, Priority.POWER, again)
        return base

    def project(self, subject: Type, field: tree.Field, *, is_update: bool = False) -> Type:
        def attempt() -> Type | None:
            whole = head(subject)
            if isinstance(whole, Record) and field.name in whole.fields:
                return whole.fields[field.name]
            if isinstance(whole, Vector):
                return self._swizzle(whole, field, is_update)
            if _is_shaped(whole):
                raise Fault(messages.no_field(whole, field))
            return None

        def default(_: Type) -> None:
            _give_up(messages.ambiguous_field(field))

        return self.overload(field.span, (subject,), attempt, default, Priority.GIVE_UP)

    def _swizzle(self, vector: Vector, field: tree.Field, is_update: bool) -> Type:
        components = swizzle(field.name)
        if components is None:
            raise Fault(messages.bad_swizzle(vector, field))
        try:
            self.unify_sizes(SizeVariable(least_width=max(2, max(components) + 1)), vector.width)
        except Mismatch:
            raise Fault(messages.swizzle_too_wide(vector, field)) from None
        if is_update and len(set(components)) < len(components):
            raise Fault(messages.repeated_component(field))
        return vector.element if len(components) == 1 else Vector(vector.element, len(components))

    def vector(self, expr: tree.VectorLiteral, item: Type) -> Type:
        first, role = expr.items[0].span, "a component of `@[...]`"
        self.require(first, item, SCALAR | VECTOR | types.OF_ANY, role)

        def attempt() -> Type | None:
            if isinstance(column := head(item), Vector):
                self.require(first, column, VECTOR | OF_NUMBERS, "a column of a matrix")
                return Matrix(column.element, len(expr.items), column.width)
            return Vector(item, len(expr.items)) if is_scalar(item) else None

        def default(result: Type) -> None:
            if isinstance(matrix := head(result), Matrix):
                self.expect(first, item, Want(Vector(matrix.element, matrix.rows)))
            else:
                self.restrict(item, SCALAR | types.OF_ANY)

        again = partial(self.vector, expr)
        return self.overload(expr.span, (item,), attempt, default, Priority.DATA, again)

    def payload(self, span: Span, sum: Type, name: str, count: int) -> Sequence[Type]:
        """The types of a constructor's arguments, once something gives the whole sum type."""
        guesses = types.tuple_of([Variable() for _ in range(count)])

        def attempt() -> Type | None:
            whole = head(sum)
            if isinstance(whole, Variable) and whole.kinds & types.AGGREGATE:
                self.restrict(whole, types.AGGREGATE | whole.kinds & ~types.SCALAR)
                return None
            if not isinstance(whole, Sum) or name not in whole.variants:
                raise Fault(messages.no_variant(span, whole, name))
            if len(whole.variants[name]) != count:
                raise Fault(messages.payload_count(span, name, len(whole.variants[name]), count))
            for guess, item in zip(guesses.fields.values(), whole.variants[name], strict=True):
                self.expect(span, guess, Want(item))
            return whole

        def default(_: Type) -> None:
            _give_up(messages.ambiguous_variant(span, name))

        self.overload(span, (sum,), attempt, default, Priority.GIVE_UP)
        return list(guesses.fields.values())

    def lifted(self, function: Function, lifting: tree.Lifting, spans: Sequence[Span]) -> Function:
        """The type of a function of scalars, as it applies to each component of vectors."""
        scalar = head(function.result)
        assert isinstance(scalar, Variable)
        whole: Type = Variable(scalar.kinds | VECTOR)
        if not lifting.takes_scalars:
            whole = Vector(scalar, SizeVariable(least_width=2))
        params = [
            self._repeated(span, whole, Variable(scalar.kinds | VECTOR))
            if index in lifting.repeated
            else whole
            for index, span in enumerate(spans)
        ]
        return Function(tuple(params), whole)

    def _repeated(self, span: Span, whole: Type, param: Type) -> Type:
        """The type of an argument that is either `whole` or one of its components."""

        def attempt() -> Type | None:
            vector = head(whole)
            if isinstance(vector, Vector) and is_scalar(param):
                self.expect(span, param, Want(vector.element))
            elif is_scalar(whole) or isinstance(head(param), Vector):
                self.expect(span, param, Want(whole))
            else:
                return None
            return param

        def default(_: Type) -> None:
            self.expect(span, param, Want(whole))

        again = partial(self._repeated, span)
        self.overload(span, (whole, param), attempt, default, Priority.OPERATOR, again)
        return param

    def splat(self, span: Span, conversion: Function) -> Function:
        """A conversion to a vector also takes a scalar."""
        (vector,) = conversion.params
        param = Variable(SCALAR | VECTOR | types.OF_ANY)
        return Function((self._repeated(span, vector, param),), conversion.result)

    def shading(self, span: Span, function: Function) -> None:
        """The callback gives the target's colour, or a `fragment_output` of it."""
        target, callback = head(function.result), head(function.params[-1])
        assert isinstance(target, Record) and isinstance(callback, Function)
        colour, given = target.fields["blank"], callback.result
        output = Sum({"color": (colour,), "depth": (colour, F32), "discard": ()})

        def attempt() -> Type | None:
            if isinstance(known := head(given), Variable) and known.kinds & types.AGGREGATE:
                return None
            self.expect(span, given, Want(output if isinstance(known, Sum) else colour))
            return given

        def default(_: Type) -> None:
            is_variant = not self._admits_scalars(given)
            self.expect(span, given, Want(output if is_variant else colour))

        self.overload(span, (given,), attempt, default, Priority.DATA)

    def _admits_scalars(self, type: Type) -> bool:
        return isinstance(known := head(type), Variable) and bool(known.kinds & SCALAR)

    def splice(self, expr: tree.VectorLiteral) -> Type:
        """A vector of the components of vectors and scalars."""
        element, width = Variable(SCALAR | types.OF_ANY), 0
        for item in expr.items:
            part = head(item.type)
            size = types.size_head(part.width) if isinstance(part, Vector) else 1
            if not isinstance(size, int):
                raise Fault(messages.vector_width(expr.span, len(expr.items)))
            self.expect(
                item.span, part.element if isinstance(part, Vector) else part, Want(element)
            )
            width += size
        if not 2 <= width <= 4:
            raise Fault(messages.vector_width(expr.span, width))
        return Vector(element, width)

    def transposition(self, span: Span, of_arrays: Function) -> Function:
        param = Variable()
        return Function((param,), self._transposed(span, param, of_arrays))

    def _transposed(self, span: Span, param: Type, of_arrays: Function) -> Type:
        def attempt() -> Type | None:
            if isinstance(matrix := head(param), Matrix):
                return Matrix(matrix.element, matrix.rows, matrix.columns)
            if not _is_shaped(param):
                return None
            self.expect(span, param, Want(of_arrays.params[0]))
            return of_arrays.result

        def default(result: Type) -> None:
            matrix = head(result)
            is_matrix = isinstance(matrix, Matrix) or _is_only(param, OF_NUMBERS)
            widths = SizeVariable(least_width=2), SizeVariable(least_width=2)
            guess = Matrix(Variable(SCALAR | OF_NUMBERS), *widths)
            self.expect(span, param, Want(guess if is_matrix else of_arrays.params[0]))

        again = partial(self._transposed, span)
        return self.overload(span, (param, of_arrays), attempt, default, Priority.DATA, again)

    def elements(self, span: Span, array: Type, role: str) -> Array:
        """An array type, which the type of a value with this role must be."""
        if isinstance(known := head(array), Array):
            return known
        guess = Array(Variable(types.ELEMENT), SizeVariable())
        try:
            self.unify(array, guess)
        except Mismatch:
            raise Fault(messages.not_an_array(span, array, role)) from None
        self.retry()
        return guess
