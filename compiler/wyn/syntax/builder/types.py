"""Types and patterns."""

from __future__ import annotations

from wyn.diagnostics.source import Span
from wyn.syntax import ast, literals
from wyn.syntax.builder.base import Base, constructor_name


class Types(Base):
    def __init__(self) -> None:
        super().__init__()
        self.type_attributes: dict[ast.Type, list[ast.Word]] = {}
        """Until an entry claims them for its result. Any others are errors."""
        self.pattern_attributes: dict[ast.Pattern, list[ast.Word]] = {}
        """Until an entry claims them for a parameter. Any others are ignored."""

    def size_generic(self, span: Span, name: ast.Name) -> ast.Generic:
        return ast.Generic(name, is_size=True)

    def type_generic(self, span: Span, name: ast.Name) -> ast.Generic:
        if not name.text[0].isupper():
            self.report(
                span,
                code="type-name-case",
                message=f"the type parameter `{name.text}` must start with a capital",
                help=f"if it is a size, write `[{name.text}]`",
            )
        return ast.Generic(name, is_size=False)

    def function_type(
        self, span: Span, parameters: list[tuple[ast.Name | None, ast.Type]], result: ast.Type
    ) -> ast.Type:
        return ast.FunctionType(tuple(parameters), result, span)

    def unnamed(self, span: Span, type: ast.Type) -> tuple[None, ast.Type]:
        return None, type

    def existential_type(self, span: Span, sizes: list[ast.Name], type: ast.Type) -> ast.Type:
        return ast.ExistentialType(tuple(sizes), type, span)

    def unique_type(self, span: Span, type: ast.Type) -> ast.Type:
        return ast.UniqueType(type, span)

    def array_type(self, span: Span, size: ast.Expr | None, element: ast.Type) -> ast.Type:
        return ast.ArrayType(size, element, span)

    def sum_type(
        self, span: Span, variants: list[tuple[ast.Name, tuple[ast.Type, ...]]]
    ) -> ast.Type:
        return ast.SumType(tuple(variants), span)

    def variant(
        self, span: Span, token: ast.Name, payload: list[ast.Type] | None
    ) -> tuple[ast.Name, tuple[ast.Type, ...]]:
        return constructor_name(token), tuple(payload or ())

    def named_type(
        self, span: Span, path: ast.Path, arguments: list[ast.Type | ast.SizeArgument] | None
    ) -> ast.Type:
        return ast.NamedType(path, tuple(arguments or ()), span)

    def size_argument(self, span: Span, size: ast.Expr | None) -> ast.SizeArgument:
        return ast.SizeArgument(size, span)

    def tuple_type(self, span: Span, items: list[ast.Type] | None) -> ast.Type:
        return items[0] if items and len(items) == 1 else ast.TupleType(tuple(items or ()), span)

    def record_type(self, span: Span, fields: list[tuple[ast.Name, ast.Type]] | None) -> ast.Type:
        return ast.RecordType(tuple(fields or ()), span)

    def attributed_type(self, span: Span, attributes: list[ast.Word], type: ast.Type) -> ast.Type:
        self.type_attributes[type] = attributes + self.type_attributes.get(type, [])
        return type

    def parameters(self, span: Span, patterns: list[ast.Pattern] | None) -> tuple[ast.Pattern, ...]:
        return tuple(patterns) if patterns else (ast.TuplePattern((), span),)

    def attributed_pattern(
        self, span: Span, attributes: list[ast.Word], pattern: ast.Pattern
    ) -> ast.Pattern:
        self.pattern_attributes[pattern] = attributes + self.pattern_attributes.get(pattern, [])
        return pattern

    def typed_pattern(self, span: Span, pattern: ast.Pattern, type: ast.Type) -> ast.Pattern:
        return ast.TypedPattern(pattern, type, span)

    def alternatives(self, span: Span, patterns: list[ast.Pattern]) -> ast.Pattern:
        return patterns[0] if len(patterns) == 1 else ast.OrPattern(tuple(patterns), span)

    def name_pattern(self, span: Span, name: ast.Name) -> ast.Pattern:
        return ast.NamePattern(name, span)

    def wildcard_pattern(self, span: Span) -> ast.Pattern:
        return ast.WildcardPattern(span)

    def literal_pattern(
        self, span: Span, literal: ast.IntLiteral | ast.FloatLiteral | ast.BoolLiteral
    ) -> ast.Pattern:
        return ast.LiteralPattern(literal, span)

    def negative_pattern(
        self, span: Span, number: ast.IntLiteral | ast.FloatLiteral
    ) -> ast.Pattern:
        return ast.LiteralPattern(literals.negated(number, span), span)

    def tuple_pattern(self, span: Span, items: list[ast.Pattern] | None) -> ast.Pattern:
        return items[0] if items and len(items) == 1 else ast.TuplePattern(tuple(items or ()), span)

    def vector_pattern(self, span: Span, items: list[ast.Pattern]) -> ast.Pattern:
        return ast.VectorPattern(tuple(items), span)

    def record_pattern(
        self, span: Span, fields: list[tuple[ast.Name, ast.Pattern]] | None
    ) -> ast.Pattern:
        return ast.RecordPattern(tuple(fields or ()), span)

    def punned_pattern(self, span: Span, name: ast.Name) -> tuple[ast.Name, ast.Pattern]:
        return name, ast.NamePattern(ast.Name(name.text, span), span)

    def constructor_pattern(
        self, span: Span, token: ast.Name, payload: list[ast.Pattern] | None
    ) -> ast.Pattern:
        return ast.ConstructorPattern(constructor_name(token), tuple(payload or ()), span)
