"""Resolve the names in a definition, and rewrite the forms that only abbreviate others.

$f(_, x)          =>  let g = f let y = x in |a| g(a, y)
a with [i] += x   =>  let b = a let j = i in b with [j] = b[j] + x
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import Any, Final

from wyn.diagnostics.source import Span
from wyn.resolve import messages, tree
from wyn.resolve.annotations import Annotations, Signature
from wyn.resolve.context import Context
from wyn.resolve.patterns import Patterns, literal
from wyn.resolve.scopes import (
    BROKEN,
    OPERATORS,
    Functor,
    Meaning,
    Module,
    Opened,
    Operator,
    Scope,
)
from wyn.syntax import ast
from wyn.syntax.lexer import BLANK

Bindings = list[tuple[tree.Pattern, tree.Expr]]

_NUMBERED_FIELD: Final = re.compile(rf"(?:\({BLANK})+\.(\d+){BLANK}(?:\){BLANK})+")


class Expressions:
    def __init__(self, context: Context) -> None:
        self._context: Final = context
        self.annotations: Final = Annotations(context, self.expr)
        self._patterns: Final = Patterns(context, self.annotations)
        self._references: list[tree.Reference] = []
        self._expected_to_be_used: list[tree.Local] = []

    def define(
        self,
        definition: tree.Definition,
        syntax: ast.Def | ast.Entry | ast.Extern | ast.Sig,
        scope: Scope,
    ) -> None:
        faults = self._context.faults
        self._references, self._expected_to_be_used = definition.references, []
        parameters = [
            ast.TypedPattern(ast.NamePattern(p.name, p.name.span), p.type, p.span)
            if isinstance(p, ast.EntryParameter)
            else p
            for p in syntax.parameters
        ]
        body = syntax.body if isinstance(syntax, (ast.Def, ast.Entry)) else None
        definition.params, definition.result, definition.body = self._function(
            syntax.generics, parameters, syntax.result, body, scope
        )
        self._references = []
        if faults != self._context.faults:
            definition.is_faulty = True
        elif not definition.is_library:
            for local in self._expected_to_be_used:
                if local not in self.annotations.used and not local.name.startswith("_"):
                    self._context.report(messages.unused(local.name, local.span))

    def _function(
        self,
        generics: tuple[ast.Generic, ...],
        parameters: Iterable[ast.Pattern],
        result: ast.Type | None,
        body: ast.Expr | None,
        scope: Scope,
    ) -> tuple[tuple[tree.Pattern, ...], tree.Written | None, tree.Expr | None]:
        inner = self.annotations.signature(generics, scope)
        params = self._patterns.parameters(parameters, inner)
        written = self.annotations.resolve(result, inner, inner) if result else None
        resolved = self._optional(body, inner)
        if body:
            self._patterns.require_determined(inner.sizes)
        return params, written, resolved

    def expr(self, expr: ast.Expr, scope: Scope) -> tree.Expr:
        return _RULES[type(expr)](self, expr, scope)

    def _each(self, exprs: Iterable[ast.Expr], scope: Scope) -> tuple[tree.Expr, ...]:
        return tuple([self.expr(expr, scope) for expr in exprs])

    def _optional(self, expr: ast.Expr | None, scope: Scope) -> tree.Expr | None:
        return self.expr(expr, scope) if expr else None

    # Names.

    def _meaning(self, expr: ast.Expr, scope: Scope) -> Meaning:
        """Only here is it known whether `a.b` selects a member or a field."""
        if isinstance(expr, ast.Variable):
            return self._context.name(scope, "value", expr.name)
        if not isinstance(expr, ast.Project):
            return self.expr(expr, scope)
        subject = self._meaning(expr.subject, scope)
        if subject is BROKEN or isinstance(subject, (Module, Functor)):
            return self._context.member(scope, subject, expr.subject.span, "value", expr.field)
        field = tree.Field(expr.field.span, expr.field.text)
        return tree.Project(expr.span, self._value(subject, expr.subject.span), field)

    def _value(self, meaning: Meaning, span: Span) -> tree.Expr:
        if isinstance(meaning, tree.Use):
            meaning = meaning.local
        if isinstance(meaning, tree.Local):
            self.annotations.used.add(meaning)
            meaning.first_use = meaning.first_use or span
            return tree.Use(span, meaning)
        if isinstance(meaning, Module) and meaning.conversion:
            meaning = meaning.conversion
        if isinstance(meaning, tree.Definition):
            self._references.append(reference := tree.Reference(span, meaning))
            return reference
        if isinstance(meaning, tree.Expr):
            return meaning
        if isinstance(meaning, Operator):
            left, right = tree.Local(span, ""), tree.Local(span, "")
            body = tree.Binary(span, meaning.symbol, tree.Use(span, left), tree.Use(span, right))
            return tree.Lambda(span, (tree.Bind(span, left), tree.Bind(span, right)), None, body)
        if meaning is not BROKEN:
            self._context.report(messages.not_a_value(span))
        return tree.Expr(span)

    def _name(self, expr: ast.Variable | ast.Project, scope: Scope) -> tree.Expr:
        return self._value(self._meaning(expr, scope), expr.span)

    def _local_open(self, expr: ast.LocalOpen, scope: Scope) -> tree.Expr:
        module = self._context.path(scope, "value", expr.module, "module")
        if isinstance(module, Module):
            return self.expr(expr.body, Opened(scope, module))
        if module is not BROKEN:
            self._context.report(messages.not_a_module(expr.module.span))
        return tree.Expr(expr.span)

    # Calls.

    def _apply(self, span: Span, callee: Meaning, name: Span, *args: tree.Expr) -> tree.Expr:
        if isinstance(callee, Operator) and len(args) == 2:
            return tree.Binary(span, callee.symbol, *args)
        return tree.Call(span, self._value(callee, name), args)

    def _call(self, expr: ast.Call, scope: Scope) -> tree.Expr:
        callee = self._meaning(expr.callee, scope)
        return self._apply(expr.span, callee, expr.callee.span, *self._each(expr.arguments, scope))

    def _operator(self, path: ast.Path, scope: Scope) -> Meaning:
        if path.span.source.is_prelude and path.names[0].text in OPERATORS:
            return OPERATORS[path.names[0].text]
        return self._context.path(scope, "value", path, "operator")

    def _binary(self, expr: ast.Binary, scope: Scope) -> tree.Expr:
        left, word = self.expr(expr.left, scope), expr.right
        divides = expr.operator.names[0].text == "//"
        if divides and isinstance(word, ast.Variable) and not scope.find("value", word.name.text):
            self._context.report(messages.foreign_comment(word.name))
            return left
        is_negated = isinstance(expr.left, (ast.Unary, ast.IntLiteral, ast.FloatLiteral))
        if expr.operator.names[-1].text == "**" and is_negated and left.span.text[0] == "-":
            self._context.report(messages.negated_base(expr))
        right = self.expr(expr.right, scope)
        operator = self._operator(expr.operator, scope)
        return self._apply(expr.span, operator, expr.operator.span, left, right)

    def _partial(self, expr: ast.Partial, scope: Scope) -> tree.Expr:
        span = expr.span
        bindings: Bindings = []
        callee = self._meaning(expr.callee, scope)
        if isinstance(callee, tree.Expr):
            callee = _share(callee, bindings)()
        params: list[tree.Pattern] = []
        args: list[tree.Expr] = []
        for argument in expr.arguments:
            if argument is None:
                params.append(tree.Bind(span, local := tree.Local(span, "")))
                args.append(tree.Use(span, local))
            else:
                args.append(_share(self.expr(argument, scope), bindings)())
        call = self._apply(span, callee, expr.callee.span, *args)
        return tree.Let(span, tuple(bindings), tree.Lambda(span, tuple(params), None, call))

    def _lambda(self, expr: ast.Lambda, scope: Scope) -> tree.Expr:
        params, _, body = self._function((), expr.parameters, None, expr.body, scope)
        assert body
        return tree.Lambda(expr.span, params, None, body)

    # Data.

    def _float(self, expr: ast.FloatLiteral, scope: Scope) -> tree.Expr:
        number, span = literal(expr), expr.span
        if found := _NUMBERED_FIELD.fullmatch(span.text):
            whole = tree.Local(span, "")
            part = tree.Project(span, tree.Use(span, whole), tree.Field(span, found[1]))
            number.section = tree.Lambda(span, (tree.Bind(span, whole),), None, part)
        return number

    def _tuple(self, expr: ast.Tuple, scope: Scope) -> tree.Expr:
        items = self._each(expr.items, scope)
        return tree.RecordLiteral(expr.span, {str(index): item for index, item in enumerate(items)})

    def _record(self, expr: ast.Record, scope: Scope) -> tree.Expr:
        self._context.distinct("field", [name for name, _ in expr.fields])
        fields = {name.text: self.expr(value, scope) for name, value in expr.fields}
        return tree.RecordLiteral(expr.span, fields)

    def _vector(self, expr: ast.Vector, scope: Scope) -> tree.Expr:
        items = [
            tree.VectorLiteral(item.span, item.items)
            if isinstance(item, tree.ArrayLiteral)
            else item
            for item in self._each(expr.items, scope)
        ]
        return tree.VectorLiteral(expr.span, tuple(items))

    def _range(self, expr: ast.Range, scope: Scope) -> tree.Expr:
        start, second = self.expr(expr.start, scope), self._optional(expr.second, scope)
        return tree.Range(expr.span, start, second, self.expr(expr.stop, scope), expr.kind)

    def _indices(
        self, indices: Iterable[ast.Expr | ast.Slice], scope: Scope
    ) -> tuple[tree.Expr | tree.Slice, ...]:
        return tuple([self._subscript(index, scope) for index in indices])

    def _subscript(self, index: ast.Expr | ast.Slice, scope: Scope) -> tree.Expr | tree.Slice:
        match index:
            case ast.Slice(start, stop, span):
                return tree.Slice(span, self._optional(start, scope), self._optional(stop, scope))
            case ast.Ascription(start, ast.NamedType(ast.Path((name,)), ()), False, span):
                if scope.find("value", name.text) and not scope.find("type", name.text):
                    self._context.report(messages.foreign_slice(name))
                    return self._subscript(ast.Slice(start, ast.Variable(name, span), span), scope)
        return self.expr(index, scope)

    def _index(self, expr: ast.Index, scope: Scope) -> tree.Expr:
        subject = self.expr(expr.subject, scope)
        return tree.Index(expr.span, subject, self._indices(expr.indices, scope))

    def _update(self, expr: ast.Update, scope: Scope) -> tree.Expr:
        span, place = expr.span, expr.place
        subject, value = self.expr(expr.subject, scope), self.expr(expr.value, scope)
        bindings: Bindings = []
        if expr.operator:
            again = _share(subject, bindings)
            subject, current = again(), again()

        def combined(current: tree.Expr) -> tree.Expr:
            assert expr.operator
            operator = self._operator(ast.Path((expr.operator,), expr.operator.span), scope)
            return self._apply(
                place.span.to(value.span), operator, expr.operator.span, current, value
            )

        update: tree.Expr
        if isinstance(place, ast.IndexPlace):
            indices = self._indices(place.indices, scope)
            if expr.operator:
                indices = tuple(_share_index(index, bindings) for index in indices)
                value = combined(tree.Index(place.span, current, indices))
            update = tree.UpdateIndex(span, subject, indices, value)
        else:
            names = place.fields if isinstance(place, ast.FieldPlace) else (place.letters,)
            path = tuple(tree.Field(name.span, name.text) for name in names)
            if expr.operator:
                for field in path:
                    current = tree.Project(place.span, current, field)
                value = combined(current)
            update = tree.UpdateField(span, subject, path, value)
        return tree.Let(span, tuple(bindings), update) if bindings else update

    def _ascription(self, expr: ast.Ascription, scope: Scope) -> tree.Expr:
        value = self.expr(expr.value, scope)
        written = self.annotations.resolve(expr.type, scope)
        return tree.Ascribe(expr.span, value, written, expr.coerces)

    # Binding and control.

    def _let(self, expr: ast.Let, scope: Scope) -> tree.Expr:
        inner = Signature(scope)
        bindings: Bindings = []
        for binding in expr.bindings:
            value: tree.Expr
            if isinstance(binding, ast.LetFunction):
                params, result, body = self._function(
                    binding.generics, binding.parameters, binding.result, binding.body, inner
                )
                assert body
                value = tree.Lambda(binding.span, params, result, body)
                syntax: ast.Pattern = ast.NamePattern(binding.name, binding.name.span)
                sizes: tuple[ast.Name, ...] = ()
            else:
                value, syntax, sizes = (
                    self.expr(binding.value, inner),
                    binding.pattern,
                    binding.sizes,
                )
                if isinstance(binding.value, ast.Partial) and isinstance(value, tree.Let):
                    bindings += value.bindings  # Leaves a lambda, which can be generic.
                    value = value.body
            pattern, bound = self._patterns.bind(syntax, inner, sizes)
            self._expected_to_be_used += bound
            plain = pattern.pattern if isinstance(pattern, tree.Annotated) else pattern
            if isinstance(plain, tree.Bind):
                plain.local.value = value
            bindings.append((pattern, value))
        result_expr = self.expr(expr.body, inner)
        self._patterns.require_determined(inner.sizes)
        return tree.Let(expr.span, tuple(bindings), result_expr)

    def _if(self, expr: ast.If, scope: Scope) -> tree.Expr:
        arms = [(self.expr(test, scope), self.expr(then, scope)) for test, then in expr.branches]
        return tree.If(expr.span, tuple(arms), self.expr(expr.otherwise, scope))

    def _match(self, expr: ast.Match, scope: Scope) -> tree.Expr:
        subject, cases = self.expr(expr.subject, scope), []
        for case in expr.cases:
            inner = Signature(scope)
            pattern, bound = self._patterns.bind(case.pattern, inner)
            self._expected_to_be_used += bound
            guard = self._optional(case.guard, inner)
            cases.append(tree.Case(pattern, guard, self.expr(case.body, inner)))
        return tree.Match(expr.span, subject, tuple(cases))

    def _loop(self, expr: ast.Loop, scope: Scope) -> tree.Expr:
        span, header = expr.span, expr.header
        initial, inner = self.expr(expr.initial, scope), Signature(scope)
        state, _ = self._patterns.bind(expr.pattern, inner)
        if isinstance(header, ast.While):
            condition = self.expr(header.condition, inner)
            body = self.expr(expr.body, inner)
            return tree.Loop(span, state, initial, "while", None, condition, body)
        if isinstance(header, ast.ForIn):
            control, pattern = self.expr(header.array, scope), header.pattern
        else:
            control = self.expr(header.bound, scope)
            pattern = ast.NamePattern(header.counter, header.counter.span)
        item, _ = self._patterns.bind(pattern, inner)
        body = self.expr(expr.body, inner)
        if isinstance(header, ast.ForIn):
            return tree.Loop(span, state, initial, "each", item, control, body)
        return tree.Loop(span, state, initial, "count", item, control, body)


def _share(value: tree.Expr, bindings: Bindings) -> Callable[[], tree.Expr]:
    """Evaluates `value` once, among the bindings, and gives a way to mention it."""
    local = tree.Local(value.span, "", value=value)
    bindings.append((tree.Bind(value.span, local), value))
    return lambda: tree.Use(value.span, local)


def _share_index(index: tree.Expr | tree.Slice, bindings: Bindings) -> tree.Expr | tree.Slice:
    if isinstance(index, tree.Expr):
        return _share(index, bindings)()
    start, end = (bound and _share(bound, bindings)() for bound in (index.start, index.end))
    return tree.Slice(index.span, start, end)


_RULES: Final[dict[type, Callable[[Expressions, Any, Scope], tree.Expr]]] = {
    ast.Variable: Expressions._name,
    ast.Project: Expressions._name,
    ast.IntLiteral: lambda _, e, __: literal(e),
    ast.FloatLiteral: Expressions._float,
    ast.BoolLiteral: lambda _, e, __: literal(e),
    ast.Hole: lambda _, e, __: tree.Hole(e.span),
    ast.Tuple: Expressions._tuple,
    ast.Array: lambda r, e, scope: tree.ArrayLiteral(e.span, r._each(e.items, scope)),
    ast.Vector: Expressions._vector,
    ast.Record: Expressions._record,
    ast.Constructor: lambda r, e, scope: tree.Variant(
        e.span, e.name.text, r._each(e.payload, scope)
    ),
    ast.LocalOpen: Expressions._local_open,
    ast.Index: Expressions._index,
    ast.Call: Expressions._call,
    ast.Partial: Expressions._partial,
    ast.Unary: lambda r, e, scope: tree.Unary(e.span, e.operator, r.expr(e.operand, scope)),
    ast.Binary: Expressions._binary,
    ast.Range: Expressions._range,
    ast.Update: Expressions._update,
    ast.Ascription: Expressions._ascription,
    ast.Lambda: Expressions._lambda,
    ast.Let: Expressions._let,
    ast.If: Expressions._if,
    ast.Match: Expressions._match,
    ast.Loop: Expressions._loop,
}
