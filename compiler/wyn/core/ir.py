"""The monomorphic core: a small typed language that both the interpreter and the compiler consume.

Records, vectors, matrices and sums are all tuples here:

- a record has its fields sorted by `wyn.check.interface.field_rank`;
- a vector is a tuple of scalars, and a matrix a tuple of columns;
- a sum is its tag, an `i32`, and then slots for the payloads, with `Zero` in those that are not in
  use. Variants share the slots of one type, if it is made of scalars alone.

Patterns and overloads are gone. Evaluation is strict, from left to right.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from enum import Enum, auto
from typing import Final, Literal, TypeAlias

from wyn.check.interface import DataType, Interface, Resource
from wyn.diagnostics.source import Span
from wyn.prims.scalars import Number, Scalar
from wyn.prims.table import Prim
from wyn.support.records import dataclass


@dataclass(frozen=True, slots=True)
class TupleType:
    items: tuple[Type, ...]
    owners: tuple[int | None, ...] = ()
    """Of a sum with arrays in its payloads: for each slot, the tag of the one variant that uses it.
    An array in a slot that is not in use may have any size."""
    is_sum: bool = False


@dataclass(frozen=True, slots=True)
class ArrayType:
    element: Type
    size: int | None = None
    """The length of `Zero` of this type. Types that differ only here are interchangeable."""


@dataclass(frozen=True, slots=True)
class FunctionType:
    params: tuple[Type, ...]
    result: Type


@dataclass(frozen=True, slots=True)
class HandleType:
    kind: Literal["texture", "sampler", "storage_image", "surface"]


Type: TypeAlias = Scalar | TupleType | ArrayType | FunctionType | HandleType

UNIT: Final = TupleType(())

ELEMENT: Final = -1
Path: TypeAlias = tuple[int, ...]
"""The way to an array inside a value: each step is a tuple's index, or `ELEMENT` of an array."""


def array_paths(type: Type, path: Path = ()) -> list[Path]:
    """The way to each array in a value, except those in the payloads of sums."""
    if isinstance(type, ArrayType):
        return [path, *array_paths(type.element, (*path, ELEMENT))]
    items = type.items if isinstance(type, TupleType) and not type.owners else ()
    return [found for at, item in enumerate(items) for found in array_paths(item, (*path, at))]


@dataclass(eq=False)
class Expr:
    type: Type
    span: Span


@dataclass(eq=False)
class Var(Expr):
    """Both the binder, which occurs once, and each of its uses. Made-up variables have no name."""

    name: str


@dataclass(eq=False)
class Const(Expr):
    value: Number


@dataclass(eq=False)
class Zero(Expr):
    """All zero or false. An array without a size is empty; a function returns its result's zero."""


@dataclass(eq=False)
class Tuple(Expr):
    items: tuple[Expr, ...]


@dataclass(eq=False)
class Project(Expr):
    tuple: Expr
    index: int


@dataclass(eq=False)
class ArrayLiteral(Expr):
    """Checks that the items have one shape."""

    items: tuple[Expr, ...]


@dataclass(eq=False)
class Primitive(Expr):
    """Maps over tuples of equal shape, however nested; a scalar among them is repeated."""

    prim: Prim
    args: tuple[Expr, ...]


@dataclass(eq=False)
class Let(Expr):
    bindings: tuple[tuple[Var, Expr], ...]
    body: Expr


@dataclass(eq=False)
class If(Expr):
    """The value of the first arm whose condition holds."""

    arms: tuple[tuple[Expr, Expr], ...]
    otherwise: Expr


@dataclass(eq=False)
class For(Expr):
    """`counter` has the integer type of `count`."""

    state: Var
    initial: Expr
    counter: Var
    count: Expr
    body: Expr


@dataclass(eq=False)
class While(Expr):
    state: Var
    initial: Expr
    condition: Expr
    body: Expr


@dataclass(eq=False)
class Lambda(Expr):
    params: tuple[Var, ...]
    body: Expr


@dataclass(eq=False)
class Global(Expr):
    """A definition as a function value. A constant is applied to no arguments."""

    function: Function


@dataclass(eq=False)
class Apply(Expr):
    callee: Expr
    args: tuple[Expr, ...]


@dataclass(eq=False)
class ExternCall(Expr):
    symbol: str
    parameters: tuple[DataType, ...]
    result: DataType
    args: tuple[Expr, ...]


@dataclass(eq=False)
class Size(Expr):
    """The length of the array at `path`, even if an array around it is empty."""

    value: Expr
    path: Path


@dataclass(eq=False)
class Resize(Expr):
    """`value`, after a check that the array at `path` has `size` elements."""

    value: Expr
    path: Path
    size: Expr


class Op(Enum):
    """Indices and counts are `i32`, and a negative count is 0. "Checks" may fail; see `Failure`."""

    INDEX = auto()
    """(xs, i). Checks."""
    SLICE = auto()
    """(xs, start, end). Checks `0 <= start <= end <= length`."""
    COPY = auto()
    """(xs): an ordinary array that no later update of `xs` has to keep anything for."""
    UPDATE = auto()
    """(xs, i, j, ..., value): a changed copy. Checks the indices and the value's shape."""
    UPDATE_ALL = auto()
    """(xs, at, values): a copy with each value at its tuple of indices, if those are within it.
    Checks that the last two are equally long."""
    IOTA = auto()
    """(n)"""
    REPLICATE = auto()
    """(n, x)"""
    ZIP = auto()
    """(xs, ys, ...). Checks the lengths."""
    UNZIP = auto()
    """(array of tuples)"""
    TRANSPOSE = auto()
    """(xss)"""
    FLATTEN = auto()
    """(xss). Checks that the length fits an `i32`."""
    TOTAL_LENGTH = auto()
    """(n, m): the sum of two lengths. Checks that it fits an `i32`."""
    UNFLATTEN = auto()
    """(n, m, xs). Checks that there are n * m."""
    TABULATE = auto()
    """(n, f). Checks that the elements have one shape. See Note [Empty results]."""
    MAP = auto()
    """(f, xs). Likewise."""
    REDUCE = auto()
    """(op, neutral, xs)"""
    REDUCE_COMM = auto()
    """(op, neutral, xs)"""
    SCAN = auto()
    """(op, neutral, xs), inclusive."""
    COMPACT = auto()
    """(keep, xs): the elements whose flag is true, in their order. The two are equally long."""
    HAS_ROOM = auto()
    """(n): whether an array this long can be stored here. Only speed may depend on it."""
    IS_DRAWING = auto()
    """(x): whether this is in a vertex or fragment entry. `x` is ignored."""
    IS_ZERO = auto()
    """(x): whether all its scalars are known to be 0. Only speed may depend on it."""
    IS_SHORT = auto()
    """(n): whether it is known to be a few dozen at most. Only speed may depend on it."""
    IS_NESTED = auto()
    HAS_WORKGROUPS = auto()
    """(x): whether this is inside an operator. Only speed and rounding may depend on it."""
    DIGIT_BITS = auto()
    """(x): 4 or 8, as suits the device."""
    SORT_BY_DIGIT = auto()
    """(keys, xs): the elements in the order of their keys' lowest `DIGIT_BITS`. Stable. The two
    are equally long."""
    SCATTER = auto()
    """(dest, at, values). Checks that the last two are equally long. See Note [Bound buffers]."""
    REDUCE_BY_INDEX = auto()
    """(bins, op, neutral, at, values). Likewise."""
    OVERWRITE = auto()
    """(buffer, xs): copies xs, of the same shape, into a bound buffer, and yields the buffer."""
    CHECK = auto()
    """(condition, the values for `Intrinsic.failure`, x): `x`. Checks."""
    NOTE = auto()
    """(the scalars for `Intrinsic.piece`): an effect, which prints part of a `trace`."""
    JVP2 = auto()
    """(f, x, dx): `f(x)` and its tangent. Checks the shape of `dx`."""
    VJP2 = auto()
    """(f, x, dy): `f(x)` and the adjoint of `x`. Checks the shape of `dy`."""
    STOP_GRADIENT = auto()
    """(x)"""
    CUSTOM_JVP = auto()
    """(f, df, x): `f(x)`, whose tangent is `df(x, f(x), dx)`."""
    ROOT_OF = auto()
    """(residual, solve, add, x): `x`, with the derivatives of the root of `residual` that it is.
    `solve` undoes how that falls as `x` rises, which must be linear and symmetric."""
    DFDX = auto()
    """(f32)"""
    DFDY = auto()
    """(f32)"""
    TEXTURE_LOAD = auto()
    """(texture, xy, level). Zeros outside the texture."""
    TEXTURE_SAMPLE = auto()
    """(texture, sampler, uv, level)"""
    TEXTURE_SIZE = auto()
    """(texture, level)"""
    NEW_SURFACE = auto()
    """(the widths of the attachments as digits, a colour, (width, height, format, depth,
    samples))"""
    DRAW = auto()
    """(surface, state, draws, (counts(draw), indices, index(place)), vertex(draw, vertex, instance,
    index), fragment(value, position, front, sample)): an effect. Yields the surface. A fragment
    gives whether it stays, whether it sets the depth, the depth and the colour."""
    SURFACE_LOAD = auto()
    """(surface, a colour, xy)"""
    SURFACE_SAMPLE = auto()
    """(surface, a colour, xy for the integers, and sampler, uv and level for the floats)"""
    SURFACE_DEPTH = auto()
    """(surface, xy), which is clamped to the edge."""
    SURFACE_DEPTHS = auto()
    """The same for the square of four pixels that starts there, row by row."""
    IMAGE_LOAD = auto()
    """(image, xy). Zeros outside the image."""
    IMAGE_STORE = auto()
    """(image, xy, colour): an effect, ignored outside the image. Yields the image."""


# Note [Bound buffers]
#
# The value of a writable `#[storage]` parameter is the buffer itself, and stays so through
# variables, tuples, calls, branches and loops. `SCATTER`, `REDUCE_BY_INDEX` and `OVERWRITE` on such
# a value change the buffer, whether or not their result is used, and yield the buffer again. Every
# other operation reads its present contents and yields an ordinary array.
#
# Note [Empty results]
#
# When `MAP` or `TABULATE` makes no elements, their inner sizes are still those that the function
# would give to any element. Arithmetic, indexing, branches and stated sizes are followed to find
# them. A size that depends on the element, or on a loop or a fold in the function, is 0.


@dataclass(eq=False)
class Intrinsic(Expr):
    op: Op
    args: tuple[Expr, ...]
    failure: Failure | None = None
    piece: Piece | None = None


@dataclass(frozen=True, slots=True)
class Piece:
    """Of a report. A scalar stands between each two texts."""

    texts: tuple[str, ...]
    starts: bool
    ends: bool


class Failure(Enum):
    """What a failed check says, as a format string over its `i32` values.

    It is reported at the innermost span, of the check or of a call around it, outside the prelude.
    """

    INDEX = "index {0} is out of bounds for an array of length {1}"
    SLICE = "slice {0}..{1} is out of bounds for an array of length {2}"
    SIZE = "an array has length {0} where {1} is required"
    LENGTH = "{0} rows of {1} elements are too many for one array"
    TOTAL = "{0} and {1} elements are too many for one array"
    RANGE = "this range has too many elements for one array"
    ASSERT = "assertion failed"
    COUNT = "cannot take {0} elements of an array of length {1}"
    ROUNDS = "this loop was stopped after {0} rounds"
    FRACTION = "a quantile must be from 0 to 1"
    OFFSETS = "the offsets are out of order: {0} comes before {1}"
    INTERVAL = "there is no integer from {0} up to, but without, {1}"
    SINGULAR = "the matrix is singular"
    DEFINITE = "the matrix is not positive definite"
    FILL = "this device can only fill triangles"
    FINITE = "this gives NaN or an infinity, from finite numbers"
    NAN = "this gives NaN, from an infinity"
    ASSOCIATIVE = "the operator is not associative on the three elements from index {0}"
    COMMUTATIVE = "the operator does not commute on the two elements from index {0}"
    NEUTRAL = "the start value is not neutral for the element at index {0}"

    def texts(self) -> list[str]:
        """Around its values, which it names in order."""
        return re.split(r"\{\d\}", self.value)


LAWS = frozenset([Failure.ASSOCIATIVE, Failure.COMMUTATIVE, Failure.NEUTRAL])


@dataclass(eq=False)
class Function:
    """One specialisation of a definition. It has no free variables, and never reaches itself."""

    name: str
    params: tuple[Var, ...]
    body: Expr
    span: Span


def has_rule(function: Function) -> bool:
    """Whether its derivative is in `wyn.prims.derivatives`, and not that of its body."""
    from wyn.prims.derivatives import RULES

    type = function.body.type
    is_float = isinstance(type, Scalar) and type.is_float
    return (
        is_float
        and function.span.source.is_prelude
        and "." in function.name
        and function.name in RULES
    )


@dataclass(eq=False)
class Entry:
    interface: Interface
    function: Function
    """Takes the interface's parameters, in order."""
    library: Callable[[str], Function] | None = None
    """That of its program, if that takes a derivative: the interpreter then needs it."""
    traces: bool = False
    """Whether its program has a `trace`."""


@dataclass(eq=False)
class Program:
    entries: list[Entry]
    resources: tuple[Resource, ...]
    library: Callable[[str], Function]
    """Checks and specialises, on demand, a prelude function of one type, such as `soft.sin_f32`."""
    size: int
    """In expressions of the source, counted once for each specialisation."""
    stores_handles: bool
    """Whether any array, sum or state of a loop has a texture or sampler in it."""
