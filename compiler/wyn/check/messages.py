"""The wording of type errors."""

from __future__ import annotations

from dataclasses import replace
from typing import Final

from wyn.check import advice
from wyn.check.advice import brief, described_kinds
from wyn.check.unify import Forbidden, Infinite, Mismatch, SizeMismatch, TooLarge, Unordered
from wyn.diagnostics.diagnostic import Diagnostic, Label
from wyn.diagnostics.source import Span
from wyn.prims.scalars import BOOL, Scalar
from wyn.resolve import tree, types
from wyn.resolve.messages import count, near, past_limit
from wyn.resolve.types import (
    Array,
    Existential,
    Function,
    Kinds,
    Matrix,
    Printer,
    Record,
    Sum,
    Type,
    Variable,
    Vector,
    head,
    show,
)
from wyn.syntax.lexer import END, tokens

APPLICATION: Final = "in this application of the functor"
BECAUSE: Final = "expected because of this"
ELEMENT: Final = "an element of an array"
MEASURED: Final = "the argument of `length`"
SUBSCRIPTED: Final = "what is subscripted"


def _describe(type: Type, printer: Printer | None = None) -> str:
    type = head(type)
    if isinstance(type, Variable) and not type.kinds & types.AGGREGATE:
        return described_kinds(type.kinds)
    if isinstance(type, Vector) and not isinstance(types.size_head(type.width), int):
        element = head(type.element)
        if isinstance(element, Variable):
            return f"a vector of {described_kinds(element.kinds).split(' ', 1)[1]}s"
    return f"`{(printer or Printer())(type)}`"


def _conversion(span: Span, found: Type, wanted: Type) -> str | None:
    """How to get from one type to the other, where a likely way exists."""
    text = brief(span)
    match head(found), head(wanted):
        case Scalar(), Scalar() as target:
            if target is BOOL:
                return f"compare it, as in `{text} != 0`"
            return f"nothing converts implicitly: write `{target}({text})`"
        case Scalar(), Variable(name=str(name)) as variable if types.is_scalar(variable):
            return f"to make it a `{name}`, write `convert({text})`"
        case Scalar(is_integer=True), Variable(kinds) if not kinds & types.OF_INTEGERS:
            return f"nothing converts implicitly: write `f32({text})`"
        case Vector(Scalar(), width), Vector(_, other) as vector if width == other:
            return f"nothing converts implicitly: write `{show(vector)}({text})`"
        case Vector(_, int(width)), Vector(_, int(fewer)) if fewer < width:
            return f"select the components: `{text}.{'xyzw'[:fewer]}`"
        case scalar, Vector(_, int(width)) if types.is_scalar(scalar):
            return f"to repeat a scalar, write `@[{', '.join([text] * width)}]`"
        case Array(_, 2 | 3 | 4), Vector():
            return "a vector is written `@[...]`; `to_vec` makes one from an array"
        case Record(ours), Record(theirs) if not types.is_tuple(theirs):
            missing = [f"`{name}` is missing" for name in theirs if name not in ours]
            extra = [f"`{name}` is not one of its fields" for name in ours if name not in theirs]
            return ", and ".join(missing + extra) or None
        case Function(), other if not isinstance(other, Function):
            return "this is a function: is a call missing?"
    return None


def _special(span: Span, why: Mismatch, role: str = "this") -> Diagnostic | None:
    if isinstance(why, TooLarge):
        return too_large(span, why)
    if isinstance(why, Infinite):
        return Diagnostic("infinite-type", "the type of this would contain itself", Label(span))
    if isinstance(why, Unordered):
        return Diagnostic(
            "type-mismatch",
            "arrays and sums have no order",
            Label(span, "this needs numbers, or tuples, records or vectors of them"),
            help="`sort_by_key` and `sort_by` sort anything, by your own key or comparison",
        )
    if isinstance(why, Forbidden):
        thing = "a function" if isinstance(why.type, Function) else f"a `{show(why.type)}`"
        return Diagnostic(
            "not-data",
            f"{role} cannot be, or contain, {thing}",
            Label(span, "arrays, loops and `==` work on data"),
        )
    return None


def _size_help(why: SizeMismatch) -> str:
    if any(isinstance(size, types.SizeVariable) for size in why.sizes):
        return "only an array of 2, 3 or 4 elements makes a vector"
    if any(isinstance(size, Existential) for size in why.sizes):
        return (
            "each `?` is a size of its own, known only at run time; if you know what it will be, "
            "say so, as in `xs :> [n]f32`"
        )
    return "the sizes {} and {} differ".format(*why.sizes)


def mismatch(
    span: Span, found: Type, wanted: Type, why: Mismatch, because: Label | None, is_sibling: bool
) -> Diagnostic:
    if special := _special(span, why):
        return special
    printer = Printer()
    ours, theirs = _describe(found, printer), _describe(wanted, printer)
    code, message = "type-mismatch", f"expected {theirs}, found {ours}"
    help = _conversion(span, found, wanted)
    if isinstance(why, SizeMismatch):
        code, help = "size-mismatch", _size_help(why)
        if ours == theirs:
            message = "nothing shows that this has the size of the array that it must match"
    elif is_sibling and because:
        code, message = "branch-mismatch", "the branches have different types"
        because = Label(because.span, f"but this is {theirs}")
    secondary = (because,) if because and not because.span.source.is_prelude else ()
    return Diagnostic(code, message, Label(span, f"this is {ours}"), secondary, help)


def second_index_array(span: Span) -> Diagnostic:
    return Diagnostic(
        "type-mismatch",
        "a subscript can hold only one array of indices",
        Label(span, "this is the second"),
        help="for pairs, write `map2(|i, j| m[i, j], rows, columns)`; "
        "for a block, `m[rows][.., columns]`",
    )


def wrong_kind(span: Span, found: Type, kinds: Kinds, role: str, why: Mismatch) -> Diagnostic:
    if special := _special(span, why, role):
        return special
    help = None
    match head(found):
        case Array() if "operand" in role:
            help = "use `map` to work on each element"
        case _ if "`//`" in role:
            help = "`//` divides integers: floats use `/`, and comments start with `--`"
        case Scalar(is_float=True) | Variable(is_literal=True) if "`^`" in role:
            help = "`^` is exclusive or: a power is `**`"
        case Scalar(kind="bool") if "`<" in role or "`>" in role:
            help = "comparisons do not chain: write `a < b && b < c`"
        case Vector() if "`<" in role or "`>" in role:
            help = "compare the components, as in `a.x < b.x`"
        case Scalar(is_float=True) if not kinds & types.OF_FLOATS:
            help = f"nothing converts implicitly: write `i32({brief(span)})`"
        case Scalar(kind="bool") if "`&`" in role or "`|`" in role or "`^`" in role:
            help = "the logical operators are `&&`, `||` and `!=`"
        case Vector() if "**" in role:
            help = "use `vec.pow`"
    return Diagnostic(
        "type-mismatch",
        f"{role} must be {described_kinds(kinds)}",
        Label(span, f"this is {_describe(found)}"),
        help=help,
    )


def operands(expr: tree.Binary, why: Mismatch) -> Diagnostic:
    if special := _special(expr.span, why):
        return special
    left, right, printer = expr.left, expr.right, Printer()
    ours, theirs = _describe(left.type, printer), _describe(right.type, printer)
    # Converting the integer to a float loses less than the other way round.
    scalar = head(left.type)
    source, target = (
        (left, right) if isinstance(scalar, Scalar) and scalar.is_integer else (right, left)
    )
    goal = head(target.type)
    scales = expr.operator not in ("==", "!=")
    if scales and isinstance(goal, (Vector, Matrix)) and types.is_scalar(source.type):
        goal = goal.element
    is_size = isinstance(why, SizeMismatch)
    return Diagnostic(
        "size-mismatch" if is_size else "operand-mismatch",
        f"`{expr.operator}` cannot combine {ours} and {theirs}",
        Label(right.span, f"this is {theirs}"),
        (Label(left.span, f"this is {ours}"),),
        _conversion(source.span, source.type, goal),
    )


def pattern_mismatch(pattern: tree.Pattern, shape: Type, why: Mismatch) -> Diagnostic:
    if special := _special(pattern.span, why):
        return special
    printer, help = Printer(), None
    if isinstance(why, SizeMismatch):
        help = _size_help(why)
    elif isinstance(pattern, tree.RecordPattern):
        help = _conversion(pattern.span, shape, pattern.type)
    return Diagnostic(
        "pattern-mismatch",
        f"this pattern cannot match {_describe(pattern.type, printer)}",
        Label(pattern.span, f"it matches {_describe(shape, printer)}"),
        help=help,
    )


def not_a_function(span: Span, found: Type) -> Diagnostic:
    return Diagnostic(
        "not-a-function",
        f"{_describe(found)} cannot be called",
        Label(span, "this is not a function"),
        help="even on a new line, `(` after a value starts a call",
    )


def argument_count(
    call: tree.Call, function: Function, definition: tree.Definition | None
) -> Diagnostic:
    name, wanted = brief(call.callee.span), len(function.params)
    is_empty = all(kind in ("(", ")", END) for kind, _, _ in tokens(call.args[0].span.text))
    given = 0 if is_empty else len(call.args)
    help = None
    if definition and definition.is_library:
        help = advice.argument_count(call, definition)
    elif 0 < given < wanted:
        help = f"to leave some for later, write `${name}(...{', _' * (wanted - given)})`"
    is_users = definition and not definition.is_library
    return Diagnostic(
        "argument-count",
        f"`{name}` takes {count(wanted, 'argument')}, not {given}",
        Label(call.span),
        (Label(definition.span, "defined here"),) if definition and is_users else (),
        help,
    )


def parameter_count(function: tree.Lambda, wanted: Function) -> Diagnostic:
    given, needed = len(function.params), len(wanted.params)
    names = ", ".join([brief(param.span) for param in function.params])
    return Diagnostic(
        "argument-count",
        f"expected a function of {count(needed, 'argument')}, found one of {given}",
        Label(function.params[0].span.to(function.params[-1].span)),
        help=f"to take a tuple apart, write `|({names})|`" if needed == 1 else None,
    )


def not_an_array(span: Span, found: Type, role: str) -> Diagnostic:
    help = None
    if isinstance(head(found), Vector):
        is_length = role == MEASURED
        help = "a vector's length is `magnitude`" if is_length else "select a component, as in `.x`"
    elif isinstance(head(found), Matrix):
        help = "a product selects a column, as in `m * @[1.0, 0.0]`"
    elif isinstance(record := head(found), Record) and types.is_tuple(record.fields):
        help = "select a tuple's item with a dot, as in `.0`"
    return Diagnostic(
        "not-an-array",
        f"{role} must be an array",
        Label(span, f"this is {_describe(found)}"),
        help=help,
    )


def no_field(whole: Type, field: tree.Field) -> Diagnostic:
    help = None
    if isinstance(whole, Record):
        names = ", ".join([f"`{name}`" for name in whole.fields]) or "none"
        help = near(field.name, whole.fields) or f"its fields are {names}"
    elif isinstance(whole, Array) and field.name in ("length", "len", "size"):
        help = "write `length(...)`"
    message = f"{_describe(whole)} has no field `{field.name}`"
    return Diagnostic("unknown-field", message, Label(field.span), help=help)


def bad_swizzle(vector: Vector, field: tree.Field) -> Diagnostic:
    return Diagnostic(
        "bad-swizzle",
        f"{_describe(vector)} has no field `{field.name}`",
        Label(field.span),
        help="a swizzle is 1 to 4 letters, all from `xyzw` or all from `rgba`",
    )


def swizzle_too_wide(vector: Vector, field: tree.Field) -> Diagnostic:
    message = f"{_describe(vector)} has too few components for `.{field.name}`"
    return Diagnostic("bad-swizzle", message, Label(field.span))


def repeated_component(field: tree.Field) -> Diagnostic:
    return Diagnostic(
        "bad-swizzle", f"`.{field.name}` updates a component twice", Label(field.span)
    )


def vector_width(span: Span, width: int) -> Diagnostic:
    return Diagnostic("vector-width", f"a vector has 2 to 4 components, not {width}", Label(span))


def no_variant(span: Span, whole: Type, name: str) -> Diagnostic:
    if not isinstance(whole, Sum):
        message = f"expected {_describe(whole)}, found the constructor `#{name}`"
        return Diagnostic("type-mismatch", message, Label(span))
    variants = [f"#{variant}" for variant in whole.variants]
    return Diagnostic(
        "unknown-variant",
        f"{_describe(whole)} has no variant `#{name}`",
        Label(span),
        help=near(f"#{name}", variants) or f"its variants are {', '.join(variants)}",
    )


def payload_count(span: Span, name: str, wanted: int, given: int) -> Diagnostic:
    message = f"`#{name}` holds {count(wanted, 'value')}, not {given}"
    return Diagnostic("argument-count", message, Label(span))


def _ambiguous(span: Span, what: str, help: str) -> Diagnostic:
    return Diagnostic("ambiguous-type", f"cannot tell {what}", Label(span), help=help)


def ambiguous_field(field: tree.Field) -> Diagnostic:
    what = f"which record or vector `.{field.name}` is taken from"
    return _ambiguous(field.span, what, "annotate the parameter that it comes from with its type")


def ambiguous_variant(span: Span, name: str) -> Diagnostic:
    what = f"which sum type `#{name}` belongs to"
    return _ambiguous(span, what, "annotate a variable, parameter or result with the whole type")


def ambiguous_array(span: Span) -> Diagnostic:
    return _ambiguous(span, "what this empty array holds", "annotate it, as in `[]: []f32`")


def ambiguous_width(span: Span) -> Diagnostic:
    help = "give the array a constant size, as in `xs :> [3]f32`"
    return _ambiguous(span, "how wide the vector is", help)


def bad_size(span: Span, value: int) -> Diagnostic:
    return Diagnostic("bad-size", f"an array cannot have {value} elements", Label(span))


def literal_range(literal: tree.Literal, type: Scalar) -> Diagnostic:
    is_pattern_of_bits = type.kind == "signed" and 0 <= literal.value < 1 << type.bits
    return Diagnostic(
        "literal-range",
        f"`{brief(literal.span)}` does not fit `{type}`",
        Label(literal.span, f"`{type}` holds {type.lowest} to {type.highest}"),
        help=f"it fits `u{type.bits}`" if is_pattern_of_bits else None,
    )


def too_large(span: Span, why: TooLarge) -> Diagnostic:
    return past_limit(span, "the type of this", why.limit, why.unit)


def recursion(reference: tree.Reference, chain: list[tree.Definition]) -> Diagnostic:
    first = chain[0]
    names = [f"`{definition.name}`" for definition in chain[1:]]
    route = f", through {', '.join(names[:5])}{', ...' if names[5:] else ''}" if names else ""
    return Diagnostic(
        "recursion",
        f"`{first.name}` {'calls' if first.is_function else 'depends on'} itself{route}",
        Label(reference.span),
        (Label(first.span, "defined here"),),
        "Wyn has no recursion: repeat with `loop`" if first.is_function else None,
    )


def nonconforming(claim: tree.Conformance) -> Diagnostic:
    wanted, actual = claim.wanted, claim.actual
    verb = "is" if claim.is_type else "has the type"
    places = [Label(wanted.span, "required here"), Label(actual.span, "defined here")]
    return Diagnostic(
        "signature-mismatch",
        f"`{wanted.name}` {verb} `{show(actual.type)}`, "
        f"but the module type requires `{show(wanted.type)}`",
        Label(claim.span),
        tuple(place for place in places if not place.span.source.is_prelude),
    )


def bad_extern(span: Span) -> Diagnostic:
    return Diagnostic(
        "bad-extern",
        "an `extern` takes and gives only annotated data of a fixed size",
        Label(span),
        help="use scalars, vectors, matrices, tuples, records and arrays of a constant size",
    )


def hole(expr: tree.Hole) -> Diagnostic:
    return Diagnostic("hole", f"this hole has the type `{show(expr.type)}`", Label(expr.span))


def unapplied(error: Diagnostic) -> Diagnostic:
    return replace(
        error,
        message=f"{error.message}, which is an error once this functor is applied",
        secondary=tuple([label for label in error.secondary if label.text != APPLICATION]),
        severity="warning",
    )
