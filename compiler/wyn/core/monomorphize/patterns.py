"""Patterns as tests and bindings, and the sizes that annotations name or promise."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Final

from wyn.core import ir
from wyn.core.monomorphize import build
from wyn.core.monomorphize.build import Bindings, const, item, primitive, share
from wyn.core.monomorphize.ground import Substitution, in_core_order
from wyn.core.monomorphize.parameters import Examples, like_examples, places
from wyn.diagnostics.source import Span
from wyn.prims.scalars import BOOL, I32
from wyn.resolve import tree
from wyn.resolve.constants import constant
from wyn.support.records import dataclass


@dataclass(frozen=True, slots=True)
class _Site:
    """An array within a written type, and the size written for it."""

    path: ir.Path
    size: tree.Expr

    @property
    def local(self) -> tree.Local | None:
        return self.size.local if isinstance(self.size, tree.Use) else None


def _sites(written: tree.Written, path: ir.Path, hidden: list[tree.Local]) -> list[_Site]:
    """Adds the existential sizes to `hidden`. Leaves out sums, whose arrays may be unused."""
    match written:
        case tree.ArrayOf(_, element, size):
            inner = _sites(element, (*path, ir.ELEMENT), hidden)
            return [_Site(path, size), *inner] if size else inner
        case tree.RecordOf(_, fields):
            ordered = enumerate(in_core_order(fields))
            return [
                site for i, name in ordered for site in _sites(fields[name], (*path, i), hidden)
            ]
        case tree.Exists(_, sizes, body):
            hidden += sizes
            return _sites(body, path, hidden)
        case tree.Unique(_, body):
            return _sites(body, path, hidden)
    return []


Filter = Callable[[tree.Expr], bool]
"""Which of the written sizes need a check."""


def every_size(_: tree.Expr) -> bool:
    return True


def no_size(_: tree.Expr) -> bool:
    return False


def computed_size(size: tree.Expr) -> bool:
    """The host checks the other sizes of an entry's parameters."""
    return constant(size) is None and not isinstance(size, tree.Use)


class Patterns:
    def __init__(
        self,
        ground: Substitution,
        expr: Callable[[tree.Expr], ir.Expr],
        checks: Filter,
        outer: Patterns | None,
    ) -> None:
        self._ground, self._expr, self._checks = ground, expr, checks
        self.variables: Final[dict[tree.Local, ir.Var]] = outer.variables if outer else {}
        self._examples: Examples = outer._examples if outer else {}

    @contextmanager
    def function(
        self,
        patterns: Sequence[tree.Pattern],
        types: Iterable[ir.Type],
        bindings: Bindings,
        checks: Filter | None = None,
    ) -> Iterator[tuple[ir.Var, ...]]:
        """Like `parameters`. Meanwhile they give their sizes to the type parameters in them."""
        params, outer = _receivers(patterns, types), self._examples
        own: Examples = {}

        def note(pattern: tree.Pattern, value: ir.Expr) -> None:
            if isinstance(pattern, tree.Annotated):
                for parameter, path in places(pattern.written):
                    own.setdefault(parameter, []).append((value, path))
            elif isinstance(pattern, tree.RecordPattern):
                for inner, part in self._parts(pattern, value):
                    note(inner, part)

        for pattern, param in zip(patterns, params, strict=True):
            if not pattern.span.source.is_prelude:
                note(pattern, param)
        self._examples = own | outer
        self._bind_all(patterns, params, bindings, checks or self._checks)
        yield params
        self._examples = outer

    def parameters(
        self, patterns: Sequence[tree.Pattern], types: Iterable[ir.Type], bindings: Bindings
    ) -> tuple[ir.Var, ...]:
        """A variable to receive each value, whose parts the bindings then name."""
        params = _receivers(patterns, types)
        self._bind_all(patterns, params, bindings, self._checks)
        return params

    def _bind_all(
        self,
        patterns: Sequence[tree.Pattern],
        params: Sequence[ir.Var],
        bindings: Bindings,
        checks: Filter,
    ) -> None:
        for pattern, param in zip(patterns, params, strict=True):
            self._measure(pattern, param, bindings)
        for pattern, param in zip(patterns, params, strict=True):
            self._bind(pattern, param, bindings, checks)

    def bind(self, pattern: tree.Pattern, value: ir.Expr, bindings: Bindings) -> None:
        """The value is known to match."""
        if _names_sizes(pattern):
            value = share(value, bindings)
            self._measure(pattern, value, bindings)
        self._bind(pattern, value, bindings, self._checks)

    def _define(self, local: tree.Local, value: ir.Expr, bindings: Bindings) -> None:
        name = _spelling(local)
        if isinstance(value, ir.Var) and value.name == name:
            self.variables[local] = value
        else:
            self.variables[local] = ir.Var(value.type, local.span, name)
            bindings.append((self.variables[local], value))

    def _measure(self, pattern: tree.Pattern, value: ir.Expr, bindings: Bindings) -> None:
        if isinstance(pattern, tree.Annotated):
            for local in pattern.sizes:
                path = next(s.path for s in _sites(pattern.written, (), []) if s.local is local)
                self._define(local, ir.Size(I32, local.span, value, path), bindings)
        if isinstance(pattern, (tree.Annotated, tree.RecordPattern)):
            for inner, part in self._parts(pattern, value):
                self._measure(inner, part, bindings)

    def _parts(self, pattern: tree.Pattern, value: ir.Expr) -> list[tuple[tree.Pattern, ir.Expr]]:
        """Each subpattern with the part of a trivial value that it is about."""
        inner = tree.subpatterns(pattern)
        if isinstance(pattern, tree.RecordPattern):
            order = in_core_order(pattern.fields)
            return [(pattern.fields[name], item(value, i)) for i, name in enumerate(order)]
        if isinstance(pattern, tree.VariantPattern):
            _, places = self._variant(pattern)
            return [(each, item(value, at)) for each, at in zip(inner, places, strict=True)]
        if not isinstance(pattern, tree.VectorPattern):
            return [(each, value) for each in inner]
        return list(zip(inner, build.unpack(value), strict=True))

    def _variant(self, pattern: tree.VariantPattern) -> tuple[int, tuple[int, ...]]:
        return self._ground.grounds.layout(self._ground(pattern.type)).variants[pattern.name]

    def _bind(
        self, pattern: tree.Pattern, value: ir.Expr, bindings: Bindings, checks: Filter
    ) -> None:
        if isinstance(pattern, tree.Bind):
            self._define(pattern.local, value, bindings)
        elif isinstance(pattern, tree.Annotated):
            value = self.promised(pattern.span, pattern.written, value, checks, pattern.sizes)
            self._bind(pattern.pattern, value, bindings, checks)
        elif isinstance(pattern, tree.Alternatives):
            self._bind_either(pattern, share(value, bindings), bindings)
        else:
            for inner, part in self._parts(pattern, share(value, bindings)):
                self._bind(inner, part, bindings, checks)

    def _bind_either(self, pattern: tree.Alternatives, value: ir.Expr, bindings: Bindings) -> None:
        span, locals = pattern.span, tree.variables(pattern)
        if not locals:
            return
        arms = []
        for option in pattern.options:
            inner: Bindings = []
            self.bind(option, value, inner)
            found = build.pack(span, [self.variables[local] for local in locals])
            arms.append(
                (self.test(option, value) or const(span, True, BOOL), build.let(inner, found))
            )
        last = arms.pop()[1]
        chosen = share(ir.If(last.type, span, tuple(arms), last), bindings)
        for local, part in zip(locals, build.unpack(chosen), strict=True):
            self._define(local, part, bindings)

    def test(self, pattern: tree.Pattern, value: ir.Expr) -> ir.Expr | None:
        """Whether a trivial value matches, or None if every value does."""
        span = pattern.span
        tests = [self.test(*part) for part in self._parts(pattern, value)]
        needed = [test for test in tests if test]
        if isinstance(pattern, tree.Alternatives):
            return build.fold(span, "or", needed) if len(needed) == len(tests) else None
        if isinstance(pattern, tree.LiteralPattern):
            return primitive(span, "eq", value, self._expr(pattern.literal))
        if isinstance(pattern, tree.VariantPattern):
            tag = const(span, self._variant(pattern)[0])
            needed.insert(0, primitive(span, "eq", item(value, 0), tag))
        return build.every(span, needed) if needed else None

    def promised(
        self,
        span: Span,
        written: tree.Written,
        value: ir.Expr,
        checks: Filter | None = None,
        measured: Iterable[tree.Local] = (),
    ) -> ir.Expr:
        """`value`, after checks that its arrays have the written sizes."""
        if self._examples:
            value = like_examples(span, written, value, self._examples)
        hidden: list[tree.Local] = []
        sites = _sites(written, (), hidden)
        if not sites:
            return value
        bindings: Bindings = []
        unmet = {*hidden, *measured}
        for site in sites:
            if site.local in unmet:  # The first array of that size is what defines it.
                unmet.remove(site.local)
                if site.local in hidden and sum(other.local is site.local for other in sites) > 1:
                    value = share(value, bindings)
                    self._define(site.local, ir.Size(I32, span, value, site.path), bindings)
            elif (checks or self._checks)(site.size) and (size := self._size(site.size)):
                value = ir.Resize(value.type, span, value, site.path, size)
        return build.let(bindings, value)

    def _size(self, size: tree.Expr) -> ir.Expr | None:
        """None if it is a size parameter that no array gives a value."""
        if (value := constant(size)) is not None:
            return const(size.span, value)
        for part in tree.walk(size):
            if (
                isinstance(part, tree.Use)
                and part.local.is_size
                and part.local not in self.variables
            ):
                return None
        if isinstance(size, tree.Use) and size.local.is_size:
            return self.variables[size.local]
        return primitive(size.span, "max", build.as_index(self._expr(size)), const(size.span, 0))


def _receivers(patterns: Sequence[tree.Pattern], types: Iterable[ir.Type]) -> tuple[ir.Var, ...]:
    return tuple([ir.Var(type, p.span, _name(p)) for p, type in zip(patterns, types, strict=True)])


def _names_sizes(pattern: tree.Pattern) -> bool:
    if isinstance(pattern, tree.Annotated) and pattern.sizes:
        return True
    return any(map(_names_sizes, tree.subpatterns(pattern)))


def _name(pattern: tree.Pattern) -> str:
    while isinstance(pattern, tree.Annotated):
        pattern = pattern.pattern
    return _spelling(pattern.local) if isinstance(pattern, tree.Bind) else ""


def _spelling(local: tree.Local) -> str:
    """The parser's own variables start with `$`."""
    return "" if local.name.startswith("$") else local.name
