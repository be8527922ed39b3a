"""From written types to types, and from a definition's type to that of one of its uses."""

from __future__ import annotations

from collections.abc import Callable, Container
from dataclasses import field
from typing import Final, NamedTuple

from wyn.check import messages
from wyn.check.faults import Fault
from wyn.check.solver import Solver
from wyn.prims.scalars import I32
from wyn.resolve import tree, types
from wyn.resolve.constants import constant
from wyn.resolve.types import Existential, Size, SizeVariable, Type, Variable, head, size_head
from wyn.support.records import dataclass


@dataclass(slots=True, eq=False)
class Scheme:
    """A definition's type. Each use replaces every variable in it."""

    type: Type
    existentials: frozenset[Existential] = frozenset()
    """The declared ones. Any other that a body lets out is, to its callers, a run-time size."""
    counts: dict[int, Size] = field(default_factory=dict)
    """The size that each integer parameter gives, as the `n` of `(n: i32) [n]i32`."""


class Instance:
    """One copy of a scheme's variables, or of `only` some of them."""

    def __init__(
        self,
        scheme: Scheme,
        *,
        opens_existentials: bool = False,
        only: Container[object] | None = None,
    ) -> None:
        self._only: Final = only
        self._existentials: Final = frozenset() if opens_existentials else scheme.existentials
        self._is_function: Final = isinstance(head(scheme.type), types.Function)
        self.types: Final[dict[Variable, Type]] = {}
        self.sizes: Final[dict[Size, Size]] = {}

    def type(self, type: Type) -> Type:
        type = head(type)
        if not isinstance(type, Variable):
            return types.rebuild(type, self.type, self.size)
        if self._only is not None and type not in self._only:
            return type
        if type not in self.types:
            self.types[type] = Variable(type.kinds, is_literal=type.is_literal and bool(self._only))
        return self.types[type]

    def size(self, size: Size) -> Size:
        size = size_head(size)
        if isinstance(size, int) or (self._only is not None and size not in self._only):
            return size
        if size not in self.sizes:
            if isinstance(size, Existential) and size in self._existentials:
                self.sizes[size] = Existential() if self._is_function else size
            else:
                least_width = size.least_width if isinstance(size, SizeVariable) else 0
                self.sizes[size] = SizeVariable(least_width=least_width)
        return self.sizes[size]


class Annotation(NamedTuple):
    """`?k. [k]T` accepts an array of any size, and exposes one whose size equals no other."""

    accepted: Type
    exposed: Type
    existentials: frozenset[Existential]


class Annotations:
    """Within one declaration, a named size or type parameter is one variable."""

    def __init__(self, solver: Solver, infer: Callable[[tree.Expr], Type]) -> None:
        self._solver, self._infer = solver, infer
        self.parameters: Final[dict[tree.TypeParameter, Type]] = {}
        self.sizes: Final[dict[tree.Local, Size]] = {}
        self._hidden: list[Size] = []

    def __call__(self, written: tree.Written) -> Annotation:
        hidden: list[Size] = []
        self._hidden = hidden
        accepted = self._type(written, True)
        if not hidden:
            return Annotation(accepted, accepted, frozenset())
        existentials = {size: Existential() for size in hidden}

        def expose(type: Type) -> Type:
            return types.rebuild(head(type), expose, lambda size: existentials.get(size, size))

        return Annotation(accepted, expose(accepted), frozenset(existentials.values()))

    def _type(self, written: tree.Written, can_hide: bool) -> Type:
        def each(parts: tuple[tree.Written, ...], can_hide: bool) -> tuple[Type, ...]:
            return tuple([self._type(part, can_hide) for part in parts])

        match written:
            case tree.Named():
                return written.type
            case tree.TypeParameter():
                if written not in self.parameters:
                    self.parameters[written] = Variable(written.kinds, written.name)
                    written.inferred = self.parameters[written]
                return self.parameters[written]
            case tree.ArrayOf():
                element = self._type(written.element, can_hide)
                self._solver.require(written.element.span, element, types.ELEMENT, messages.ELEMENT)
                return types.Array(element, self._size(written.size))
            case tree.RecordOf():
                fields = each(tuple(written.fields.values()), can_hide)
                return types.Record(dict(zip(written.fields, fields, strict=True)), written.alias)
            case tree.SumOf():
                variants = {name: each(items, can_hide) for name, items in written.variants.items()}
                return types.Sum(variants, written.alias)
            case tree.FunctionOf():
                return types.Function(
                    each(written.params, False), self._type(written.result, False)
                )
            case tree.VectorOf():
                element, widths = self._type(written.element, can_hide), []
                for width in written.widths:
                    widths.append(self._size(width))
                    self._solver.unify_sizes(SizeVariable(least_width=2), widths[-1])
                if len(widths) == 1:
                    return types.Vector(element, *widths)
                return types.Matrix(element, *widths)
            case tree.Unique():
                return self._type(written.inner, can_hide)
            case tree.Exists():
                for local in written.sizes:
                    self.sizes[local] = SizeVariable(local.name)
                    self._hidden += [self.sizes[local]] if can_hide else []
                return self._type(written.inner, can_hide)
        return Variable()

    def _size(self, expr: tree.Expr | None) -> Size:
        if expr is None:
            return SizeVariable()
        if isinstance(expr, tree.Use) and expr.local.is_size:
            expr.type = I32
        else:
            integer = types.SCALAR | types.OF_INTEGERS
            self._solver.require(expr.span, self._infer(expr), integer, "a size")
        if (value := constant(expr)) is not None:
            if not 0 <= value <= I32.highest:
                raise Fault(messages.bad_size(expr.span, value))
            return value
        if not isinstance(expr, tree.Use):
            return SizeVariable()
        return self.sizes.setdefault(expr.local, SizeVariable(expr.local.name))
