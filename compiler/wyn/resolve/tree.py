"""The program once every name points at its binder. Inference fills in each `type`.

Modules are gone: each application of a functor has made its own definitions. Pipes, sections,
`$f(_)`, user operators, local functions and `with ... +=` have become calls, lambdas and lets.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import field
from typing import Literal as OneOf

from wyn.diagnostics.source import Span
from wyn.prims.scalars import Number, Scalar
from wyn.resolve.types import ANY, UNIT, Kinds, Type
from wyn.support.records import dataclass
from wyn.syntax import ast


@dataclass(eq=False)
class Node:
    span: Span
    type: Type = field(default=UNIT, init=False, repr=False)


@dataclass(eq=False)
class Local(Node):
    """A variable. One that the compiler made up has an empty name."""

    name: str
    is_size: bool = False
    """Whether an array in an annotation gives it its value, as the `n` of `xs: [n]f32`."""
    value: Expr | None = field(default=None, repr=False)
    """What a plain `let` binds it to."""
    first_use: Span | None = None
    """Where it is first needed as a value."""
    generic: Type | None = field(default=None, init=False, repr=False)
    """Of a generic local function: a type that mentions all the variables that its uses choose."""


# Types as written, with abbreviations expanded.


@dataclass(eq=False)
class Written:
    """Used by itself, it stands for a type whose fault has been reported."""

    span: Span


@dataclass(eq=False)
class Named(Written):
    """A scalar, vector, matrix or handle."""

    type: Type


@dataclass(eq=False)
class TypeParameter(Written):
    """One object for all the places that mention it."""

    name: str
    kinds: Kinds = ANY
    inferred: Type | None = None
    """Once its definition is checked, what the body has narrowed it to."""


@dataclass(eq=False)
class ArrayOf(Written):
    element: Written
    size: Expr | None


@dataclass(eq=False)
class VectorOf(Written):
    """The prelude's `vector<[n], T>` and `matrix<[columns], [rows], T>`."""

    element: Written
    widths: tuple[Expr | None, ...]


@dataclass(eq=False)
class RecordOf(Written):
    fields: dict[str, Written]
    """In written order. Those of a tuple are `0`, `1`, ..."""
    alias: str | None = None


@dataclass(eq=False)
class SumOf(Written):
    variants: dict[str, tuple[Written, ...]]
    alias: str | None = None


@dataclass(eq=False)
class FunctionOf(Written):
    params: tuple[Written, ...]
    result: Written


@dataclass(eq=False)
class Unique(Written):
    """`*T`, which is legal only within a parameter's or result's type."""

    inner: Written


@dataclass(eq=False)
class Exists(Written):
    sizes: tuple[Local, ...]
    inner: Written


# Patterns.


@dataclass(eq=False)
class Pattern(Node):
    """Used by itself, it is `_`."""


@dataclass(eq=False)
class Bind(Pattern):
    local: Local


@dataclass(eq=False)
class Annotated(Pattern):
    pattern: Pattern
    written: Written
    sizes: tuple[Local, ...] = ()
    """Those that take their value from the first array here that has them as its size."""


@dataclass(eq=False)
class LiteralPattern(Pattern):
    literal: Literal


@dataclass(eq=False)
class RecordPattern(Pattern):
    """Also a tuple, and `()`. It has every field of its type."""

    fields: dict[str, Pattern]


@dataclass(eq=False)
class VectorPattern(Pattern):
    items: tuple[Pattern, ...]


@dataclass(eq=False)
class VariantPattern(Pattern):
    name: str
    payload: tuple[Pattern, ...]


@dataclass(eq=False)
class Alternatives(Pattern):
    """All of them bind the same `Local`s."""

    options: tuple[Pattern, ...]


# Expressions.


@dataclass(eq=False)
class Expr(Node):
    """Used by itself, it stands for an expression whose fault has been reported."""

    is_evaluated: bool = field(default=False, init=False, repr=False)
    constant: int | None = field(default=None, init=False, repr=False)
    """What `wyn.resolve.constants.constant` remembers."""


@dataclass(eq=False)
class Literal(Expr):
    value: Number
    suffix: Scalar | None = None
    narrowing: float | None = None
    """What to round for an `f32` or `f16`, if rounding `value` again might miss the nearest."""
    section: Expr | None = None
    """What `(.1)` means where a function is wanted."""

    def at(self, scalar: Scalar) -> Number:
        """The value at a type."""
        if self.narrowing is not None and scalar.bits < 64:
            return scalar.fit(self.narrowing)
        return scalar.fit(self.value)


@dataclass(eq=False)
class Hole(Expr):
    pass


@dataclass(eq=False)
class Use(Expr):
    local: Local
    choices: Type | None = field(default=None, init=False, repr=False)
    """What this use makes of `local.generic`."""


@dataclass(eq=False)
class Reference(Expr):
    definition: Definition = field(repr=False)


@dataclass(eq=False)
class RecordLiteral(Expr):
    """Also a tuple, and `()`."""

    fields: dict[str, Expr]


@dataclass(eq=False)
class ArrayLiteral(Expr):
    items: tuple[Expr, ...]


@dataclass(eq=False)
class VectorLiteral(Expr):
    """Of scalars, a vector; of vectors, a matrix."""

    items: tuple[Expr, ...]


@dataclass(eq=False)
class Variant(Expr):
    name: str
    payload: tuple[Expr, ...]


@dataclass(eq=False)
class Range(Expr):
    start: Expr
    second: Expr | None
    end: Expr
    kind: OneOf["..<", "...", "..>"]


@dataclass(eq=False)
class Unary(Expr):
    operator: str
    operand: Expr


@dataclass(eq=False)
class Binary(Expr):
    """A built-in operator, `&&` and `||` included."""

    operator: str
    left: Expr
    right: Expr


@dataclass(eq=False)
class Call(Expr):
    callee: Expr
    args: tuple[Expr, ...]
    """Never empty: `f()` passes `()`."""


@dataclass(eq=False)
class Field:
    """A record's field or a vector's swizzle."""

    span: Span
    name: str


@dataclass(eq=False)
class Project(Expr):
    subject: Expr
    field: Field


@dataclass(eq=False)
class Slice:
    span: Span
    start: Expr | None
    end: Expr | None


@dataclass(eq=False)
class Index(Expr):
    subject: Expr
    indices: tuple[Expr | Slice, ...]


@dataclass(eq=False)
class UpdateIndex(Expr):
    """`subject with [indices] = value`, of an array or a storage image."""

    subject: Expr
    indices: tuple[Expr | Slice, ...]
    value: Expr


@dataclass(eq=False)
class UpdateField(Expr):
    subject: Expr
    path: tuple[Field, ...]
    value: Expr


@dataclass(eq=False)
class Ascribe(Expr):
    """`value : written`, or `value :> written` if it coerces."""

    value: Expr
    written: Written
    coerces: bool


@dataclass(eq=False)
class Lambda(Expr):
    params: tuple[Pattern, ...]
    result: Written | None
    """Only a local function has one."""
    body: Expr


@dataclass(eq=False)
class Let(Expr):
    bindings: tuple[tuple[Pattern, Expr], ...]
    body: Expr


@dataclass(eq=False)
class If(Expr):
    arms: tuple[tuple[Expr, Expr], ...]
    otherwise: Expr


@dataclass(eq=False)
class Case:
    pattern: Pattern
    guard: Expr | None
    body: Expr


@dataclass(eq=False)
class Match(Expr):
    subject: Expr
    cases: tuple[Case, ...]


@dataclass(eq=False)
class Loop(Expr):
    state: Pattern
    initial: Expr
    form: OneOf["count", "each", "while"]
    item: Pattern | None
    """The counter or the element; None in a `while`."""
    control: Expr
    """The count, the array or the condition. Only the last sees the state."""
    body: Expr


# Declarations.


@dataclass(eq=False)
class Definition(Node):
    """A `def`, `let`, `entry`, `extern` or `sig`. Its span is that of its name.

    Once it is checked, the variables left in its type are the ones that each use chooses.
    """

    name: str
    """With the modules around it: `chains.iterate`."""
    params: tuple[Pattern, ...] = ()
    """Empty for a constant, and for an entry without parameters. `f()` has one, `()`."""
    result: Written | None = None
    body: Expr | None = None
    is_function: bool = False
    """Whether it has parameters, which is known before they are resolved."""
    intrinsic: str | None = None
    """The operation that the compiler supplies in place of a body."""
    symbol: str | None = None
    """What an `extern` links to."""
    lifting: Lifting | None = None
    in_f32: bool = False
    """Whether it takes `f16` as `f32`, in which its steps neither overflow nor lose digits."""
    declared: Definition | None = None
    """The `sig` that constrains it."""
    entry: ast.Entry | None = None
    application: Span | None = None
    """The use of a functor that made it."""
    references: list[Reference] = field(default_factory=list, repr=False)
    makes_zeros: bool = False
    """Whether it, or what it calls, makes values from types alone, whose sizes then matter."""
    is_faulty: bool = False
    """Whether an error in it, or in something that it relies on, leaves its types in doubt."""

    @property
    def is_library(self) -> bool:
        return self.span.source.is_prelude


@dataclass(eq=False)
class Lifting:
    """A prelude function of scalars that applies to each component of vectors."""

    takes_scalars: bool
    repeated: frozenset[int]
    """The parameters that may be a scalar when the others are vectors."""


@dataclass(eq=False)
class Conformance:
    """A claim, by a module type, that `actual` has a type at least as general as `wanted`'s."""

    span: Span
    wanted: Definition
    actual: Definition
    is_type: bool = False
    """Whether the two stand for a type's definitions, as constants of those types."""


@dataclass(eq=False)
class Program:
    definitions: list[Definition] = field(default_factory=list)
    """The user's, entries included, in source order with imports where they stand."""
    resources: list[ast.Resource] = field(default_factory=list)
    conformances: list[Conformance] = field(default_factory=list)

    @property
    def entries(self) -> list[Definition]:
        return [definition for definition in self.definitions if definition.entry]


def subpatterns(pattern: Pattern) -> tuple[Pattern, ...]:
    match pattern:
        case Annotated():
            return (pattern.pattern,)
        case RecordPattern():
            return tuple(pattern.fields.values())
        case VectorPattern(_, items) | VariantPattern(_, _, items) | Alternatives(_, items):
            return items
    return ()


def subexpressions(expr: Expr) -> list[Expr]:
    """The expressions directly inside one, in the order of evaluation."""
    found: list[Expr | Slice | None]
    match expr:
        case Binary():
            return [expr.left, expr.right]
        case Call():
            return [expr.callee, *expr.args]
        case Project(_, only) | Unary(_, _, only) | Ascribe(_, only) | Lambda(_, _, _, only):
            return [only]
        case ArrayLiteral(_, items) | VectorLiteral(_, items) | Variant(_, _, items):
            return list(items)
        case RecordLiteral():
            return list(expr.fields.values())
        case Let():
            return [*[value for _, value in expr.bindings], expr.body]
        case If():
            return [*[part for arm in expr.arms for part in arm], expr.otherwise]
        case Loop():
            return [expr.initial, expr.control, expr.body]
        case UpdateField():
            return [expr.subject, expr.value]
        case Match():
            found = [expr.subject, *[part for c in expr.cases for part in (c.guard, c.body)]]
        case Range():
            found = [expr.start, expr.second, expr.end]
        case Index():
            found = [expr.subject, *expr.indices]
        case UpdateIndex():
            found = [expr.subject, *expr.indices, expr.value]
        case _:
            return []
    bounds = [(part.start, part.end) if isinstance(part, Slice) else (part,) for part in found]
    return [part for pair in bounds for part in pair if part]


def walk(expr: Expr) -> Iterator[Expr]:
    """An expression and all those inside it, outermost and leftmost first."""
    stack = [expr]
    while stack:
        yield (expr := stack.pop())
        stack += reversed(subexpressions(expr))


def bound_in(whole: Expr) -> list[Local]:
    patterns: list[Pattern] = []
    for expr in walk(whole):
        match expr:
            case Let():
                patterns += [pattern for pattern, _ in expr.bindings]
            case Lambda():
                patterns += expr.params
            case Match():
                patterns += [case.pattern for case in expr.cases]
            case Loop():
                patterns += filter(None, (expr.state, expr.item))
    return [local for pattern in patterns for local in variables(pattern)]


def variables(pattern: Pattern) -> list[Local]:
    if isinstance(pattern, Bind):
        return [pattern.local]
    inner = pattern.options[:1] if isinstance(pattern, Alternatives) else subpatterns(pattern)
    return [local for part in inner for local in variables(part)]
