"""Resolve patterns, and find the annotation that gives each named size its value."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Final

from wyn.prims.scalars import BOOL, SCALARS
from wyn.resolve import messages, tree
from wyn.resolve.annotations import Annotations, Signature, written_parts
from wyn.resolve.context import Context
from wyn.syntax import ast

Bound = dict[str, tree.Local]


def literal(syntax: ast.IntLiteral | ast.FloatLiteral | ast.BoolLiteral) -> tree.Literal:
    if isinstance(syntax, ast.BoolLiteral):
        return tree.Literal(syntax.span, syntax.value, BOOL)
    suffix = SCALARS[syntax.suffix] if syntax.suffix else None
    narrowing = syntax.narrowing if isinstance(syntax, ast.FloatLiteral) else None
    return tree.Literal(syntax.span, syntax.value, suffix, narrowing)


class Patterns:
    def __init__(self, context: Context, annotations: Annotations) -> None:
        self._context, self._annotations = context, annotations
        self._determined: Final[set[tree.Local]] = set()

    def parameters(
        self, patterns: Iterable[ast.Pattern], scope: Signature
    ) -> tuple[tree.Pattern, ...]:
        bound: Bound = {}
        params = []
        for pattern in patterns:
            params.append(self._pattern(pattern, scope, bound, {}, True))
            self._determine(params[-1], scope.sizes)
            scope.bound.update({("value", name): local for name, local in bound.items()})
        return tuple(params)

    def bind(
        self, syntax: ast.Pattern, scope: Signature, sizes: tuple[ast.Name, ...] = ()
    ) -> tuple[tree.Pattern, Iterable[tree.Local]]:
        """Adds a pattern's variables, and the sizes that it names, to `scope`."""
        known = len(scope.sizes)
        for size in sizes:
            scope.declare(size, is_size=True)
        bound: Bound = {}
        pattern = self._pattern(syntax, scope, bound, {}, False)
        self._determine(pattern, scope.sizes[known:])
        scope.bound.update({("value", name): local for name, local in bound.items()})
        return pattern, bound.values()

    def require_determined(self, sizes: Iterable[tree.Local]) -> None:
        for size in sizes:
            if size.first_use and size not in self._determined:
                self._context.report(
                    messages.undetermined_size(size.name, size.first_use, size.span)
                )

    def _determine(self, pattern: tree.Pattern, sizes: list[tree.Local]) -> None:
        if not sizes or not isinstance(pattern, (tree.Annotated, tree.RecordPattern)):
            return
        if isinstance(pattern, tree.Annotated):
            for part in written_parts(pattern.written, data_only=True):
                if isinstance(part, tree.ArrayOf) and isinstance(part.size, tree.Use):
                    size = part.size.local
                    if size in sizes and size not in self._determined:
                        self._determined.add(size)
                        pattern.sizes += (size,)
        for inner in tree.subpatterns(pattern):
            self._determine(inner, sizes)

    def _pattern(
        self,
        pattern: ast.Pattern,
        scope: Signature,
        bound: Bound,
        shared: Bound,
        is_parameter: bool,
    ) -> tree.Pattern:
        """`shared` has the variables of an earlier alternative, which this one binds again."""

        def each(patterns: Iterable[ast.Pattern]) -> tuple[tree.Pattern, ...]:
            return tuple([self._pattern(p, scope, bound, shared, is_parameter) for p in patterns])

        span = pattern.span
        match pattern:
            case ast.NamePattern(name):
                if name.text in bound:
                    self._context.report(
                        messages.duplicate("variable", name, bound[name.text].span)
                    )
                bound[name.text] = shared.get(name.text) or tree.Local(name.span, name.text)
                self._context.note(name, bound[name.text])
                return tree.Bind(span, bound[name.text])
            case ast.TypedPattern():
                implicit = scope if is_parameter else None
                written = self._annotations.resolve(pattern.type, scope, implicit)
                parts = written_parts(written, data_only=True)
                if is_parameter and any(isinstance(part, tree.Exists) for part in parts):
                    self._context.report(messages.existential_parameter(pattern.type.span))
                return tree.Annotated(span, each([pattern.pattern])[0], written)
            case ast.WildcardPattern():
                return tree.Pattern(span)
            case ast.TuplePattern(items):
                return tree.RecordPattern(span, {str(i): p for i, p in enumerate(each(items))})
            case ast.RecordPattern(fields):
                self._context.distinct("field", [name for name, _ in fields])
                return tree.RecordPattern(span, {name.text: each([p])[0] for name, p in fields})
            case ast.VectorPattern(items):
                return tree.VectorPattern(span, each(items))
            case ast.ConstructorPattern(name, payload):
                return tree.VariantPattern(span, name.text, each(payload))
            case ast.LiteralPattern():
                return tree.LiteralPattern(span, literal(pattern.literal))
            case ast.OrPattern(alternatives):
                options: list[tree.Pattern] = []
                first: Bound = {}
                for alternative in alternatives:
                    own = dict(bound)
                    options.append(
                        self._pattern(alternative, scope, own, shared | first, is_parameter)
                    )
                    if len(options) == 1:
                        first = own
                    for text in sorted(own.keys() ^ first.keys()):
                        lacking = alternative if text in first else alternatives[0]
                        binder = (first | own)[text].span
                        self._context.report(
                            messages.uneven_alternatives(text, lacking.span, binder)
                        )
                    first = own | first
                bound.update(first)
                return tree.Alternatives(span, tuple(options))
