"""Resolve written types: expand abbreviations, and declare the parameters left implicit."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Final

from wyn.diagnostics.source import Span
from wyn.resolve import messages, tree, types
from wyn.resolve.context import Context
from wyn.resolve.scopes import BROKEN, Abbreviation, Frame, Meaning, Scope
from wyn.syntax import ast

LIFTINGS: Final = ("", "~", "^")
"""Each allows all that those before it do."""

_PRELUDE_KINDS: Final = {
    "S": types.SCALAR | types.OF_ANY,
    "T": types.SCALAR | types.OF_NUMBERS,
    "I": types.SCALAR | types.OF_INTEGERS,
    "F": types.SCALAR | types.OF_FLOATS,
    "K": types.KEY,
    "X": types.DATA,
    "Y": types.DATA,
}


class Signature(Frame):
    """The scope of a function's parameters, which undeclared sizes and types join."""

    def __init__(self, parent: Scope) -> None:
        super().__init__(parent)
        self.sizes: Final[list[tree.Local]] = []

    def declare(self, name: ast.Name, is_size: bool) -> Meaning:
        if is_size:
            self.sizes.append(size := tree.Local(name.span, name.text, is_size=True))
            self.bound["value", name.text] = size
            return size
        parameter = tree.TypeParameter(name.span, name.text)
        if name.span.source.is_prelude:
            parameter.kinds = _PRELUDE_KINDS.get(name.text.rstrip("0123456789"), types.ANY)
        self.bound["type", name.text] = parameter
        return parameter


class Annotations:
    def __init__(self, context: Context, expr: Callable[[ast.Expr, Scope], tree.Expr]) -> None:
        self._context, self._expr = context, expr
        self.used: Final[set[tree.Local]] = set()
        """The variables that have been mentioned, in a type or elsewhere."""
        self._implicit: Signature | None = None
        self._expanding: set[Abbreviation] = set()
        self._too_large: set[ast.Type] = set()
        self._is_too_large = False
        """Whether the type being resolved holds one of those."""
        self._lifting = 0
        """The most that the type being resolved has needed so far, as an index of `LIFTINGS`."""
        self._parts = 0

    def signature(self, generics: tuple[ast.Generic, ...], scope: Scope) -> Signature:
        self._context.distinct("parameter", [generic.name for generic in generics])
        signature = Signature(scope)
        for generic in generics:
            self._context.note(generic.name, signature.declare(generic.name, generic.is_size))
        return signature

    def resolve(
        self, type: ast.Type, scope: Scope, implicit: Signature | None = None
    ) -> tree.Written:
        """Given `implicit`, this is the type of one of its parameters or of its result."""
        outer, self._implicit, self._parts = self._implicit, implicit, 0
        self._is_too_large = False
        written = self._type(type, scope, implicit is not None)
        self._implicit = outer
        if self._parts > types.MAX_PARTS:
            self._context.report(
                messages.past_limit(type.span, "this type", types.MAX_PARTS, "parts")
            )
        if self._parts > types.MAX_PARTS or self._is_too_large:
            self._too_large.add(type)
            return tree.Written(type.span)
        return written

    def validate(self, abbreviation: Abbreviation) -> tree.Written:
        """Reports the faults of a declaration, and expands it with its own parameters."""
        scope = self.signature(abbreviation.generics, abbreviation.scope)
        faults, self._lifting = self._context.faults, 0
        self._expanding.add(abbreviation)
        written = self.resolve(abbreviation.type, scope)
        self._expanding.remove(abbreviation)
        if faults != self._context.faults:
            return tree.Written(written.span)
        if self._lifting > LIFTINGS.index(abbreviation.lifted):
            self._context.report(messages.needs_lifting(abbreviation.name, LIFTINGS[self._lifting]))
        for size in scope.sizes:
            if size not in self.used:
                self._context.report(messages.unused_size(ast.Name(size.name, size.span)))
        return written

    def _type(self, type: ast.Type, scope: Scope, may_be_unique: bool = False) -> tree.Written:
        span = type.span
        self._parts += 1
        if self._parts > types.MAX_PARTS:
            return tree.Written(span)
        match type:
            case ast.NamedType():
                return self._named(type, scope)
            case ast.ArrayType():
                size = self._size(type.size, scope)
                outer, self._lifting = self._lifting, 0
                element = self._type(type.element, scope)
                if self._lifting:
                    self._context.report(
                        messages.lifted_element(type.element.span, LIFTINGS[self._lifting])
                    )
                    element = tree.Written(type.element.span)
                self._lifting = outer
                return tree.ArrayOf(span, element, size)
            case ast.TupleType():
                items = [self._type(item, scope, may_be_unique) for item in type.items]
                return tree.RecordOf(span, {str(index): item for index, item in enumerate(items)})
            case ast.RecordType():
                self._context.distinct("field", [name for name, _ in type.fields])
                fields = {name.text: self._type(t, scope, may_be_unique) for name, t in type.fields}
                return tree.RecordOf(span, fields)
            case ast.SumType():
                self._context.distinct("variant", [name for name, _ in type.variants])
                variants = {
                    name.text: tuple([self._type(item, scope) for item in payload])
                    for name, payload in type.variants
                }
                return tree.SumOf(span, variants)
            case ast.FunctionType():
                inner, params = Signature(scope), []
                for name, param in type.parameters:
                    params.append(self._type(param, inner, True))
                    if name:
                        inner.declare(name, is_size=True)
                result = self._type(type.result, inner, True)
                self._lifting = LIFTINGS.index("^")
                return tree.FunctionOf(span, tuple(params), result)
            case ast.UniqueType():
                if may_be_unique:
                    return tree.Unique(span, self._type(type.type, scope, True))
                self._context.report(messages.misplaced_unique(span))
                return self._type(type.type, scope)
            case ast.ExistentialType():
                inner = self.signature(tuple(ast.Generic(n, True) for n in type.sizes), scope)
                body = self._type(type.type, inner, may_be_unique)
                self._lifting = max(self._lifting, LIFTINGS.index("~"))
                return tree.Exists(span, tuple(inner.sizes), body)

    def _named(self, type: ast.NamedType, scope: Scope) -> tree.Written:
        span, name = type.span, type.path.names[0]
        is_plain = len(type.path.names) == 1
        if is_plain and span.source.is_prelude and name.text in ("vector", "matrix"):
            *widths, element = [self._argument(argument, scope) for argument in type.arguments]
            assert isinstance(element, tree.Written)
            return tree.VectorOf(
                span, element, tuple(w for w in widths if isinstance(w, tree.Expr))
            )
        if self._implicit and is_plain and name.text[0].isupper():
            meaning = scope.find("type", name.text) or self._implicit.declare(name, is_size=False)
            self._context.note(name, meaning)
        else:
            meaning = self._context.path(scope, "type", type.path)
        if meaning is BROKEN:
            return tree.Written(span)
        generics = meaning.generics if isinstance(meaning, Abbreviation) else ()
        if not self._arguments_fit(type, generics):
            return tree.Written(span)
        if isinstance(meaning, Abbreviation):
            return self._expand(meaning, type, scope)
        assert isinstance(meaning, tree.Written)
        if isinstance(meaning, tree.Named):
            return tree.Named(span, meaning.type)
        self._parts += sum(1 for _ in written_parts(meaning)) - 1
        return meaning

    def _arguments_fit(self, type: ast.NamedType, generics: tuple[ast.Generic, ...]) -> bool:
        given = [isinstance(argument, ast.SizeArgument) for argument in type.arguments]
        if given == [generic.is_size for generic in generics]:
            return True
        if len(given) == len(generics):
            problem = "is given a size in place of a type, or a type in place of a size"
        else:
            problem = f"takes {messages.count(len(generics), 'argument')}, not {len(given)}"
        wanted = [f"[{g.name.text}]" if g.is_size else g.name.text for g in generics]
        self._context.report(
            messages.type_arguments(type.span, type.path.span.text, wanted, problem)
        )
        return False

    def _argument(
        self, argument: ast.Type | ast.SizeArgument, scope: Scope
    ) -> tree.Written | tree.Expr:
        if not isinstance(argument, ast.SizeArgument):
            return self._type(argument, scope)
        span = argument.span
        return self._size(argument.size, scope) or tree.Use(span, tree.Local(span, "", True))

    def _expand(self, abbreviation: Abbreviation, use: ast.NamedType, scope: Scope) -> tree.Written:
        inner = Frame(abbreviation.scope)
        for generic, argument in zip(abbreviation.generics, use.arguments, strict=True):
            meaning = self._argument(argument, scope)
            inner.bound["value" if generic.is_size else "type", generic.name.text] = meaning
        if abbreviation.type in self._too_large:
            self._context.faults += 1
            self._is_too_large = True
            return tree.Written(use.span)
        if abbreviation in self._expanding:
            self._context.report(messages.cycle("type", abbreviation.name.text, use.span))
            return tree.Written(use.span)
        self._expanding.add(abbreviation)
        implicit, self._implicit, lifting = self._implicit, None, self._lifting
        written = self._type(abbreviation.type, inner)
        self._implicit = implicit
        self._lifting = max(lifting, LIFTINGS.index(abbreviation.lifted))
        self._expanding.remove(abbreviation)
        return _as_used(written, use.span, None if use.arguments else use.span.text)

    def _size(self, size: ast.Expr | None, scope: Scope) -> tree.Expr | None:
        if size is None:
            return None
        if self._implicit:
            for name in _variables(size):
                if not _can_be_size(scope.find("value", name.text)):
                    self._implicit.declare(name, is_size=True)
        if isinstance(size, ast.Variable):
            meaning = scope.find("value", size.name.text)
            if isinstance(meaning, tree.Local):  # Naming a size does not need its value.
                self.used.add(meaning)
                self._context.note(size.name, meaning)
                return tree.Use(size.span, meaning)
            if isinstance(meaning, tree.Use) and not meaning.local.name:
                return None
        return self._expr(size, scope)


def _as_used(written: tree.Written, span: Span, alias: str | None) -> tree.Written:
    if isinstance(written, (tree.RecordOf, tree.SumOf)):
        return replace(written, span=span, alias=alias)
    return written if isinstance(written, tree.TypeParameter) else replace(written, span=span)


def _variables(size: ast.Expr) -> list[ast.Name]:
    if isinstance(size, ast.Binary):
        return _variables(size.left) + _variables(size.right)
    return [size.name] if isinstance(size, ast.Variable) else []


def _can_be_size(meaning: Meaning | None) -> bool:
    """A size may share its name with a function or a module, or with a constant like `f32.e`."""
    if isinstance(meaning, tree.Definition):
        return not meaning.is_function and not meaning.is_library
    return meaning is BROKEN or isinstance(meaning, (tree.Local, tree.Expr))


def written_parts(written: tree.Written, *, data_only: bool = False) -> Iterator[tree.Written]:
    """A type and all within it; with `data_only`, just what every value of it holds."""
    stack = [written]
    while stack:
        yield (written := stack.pop())
        if isinstance(written, (tree.ArrayOf, tree.VectorOf)):
            stack.append(written.element)
        elif isinstance(written, (tree.Unique, tree.Exists)):
            stack.append(written.inner)
        elif isinstance(written, tree.RecordOf):
            stack += written.fields.values()
        elif isinstance(written, tree.SumOf) and not data_only:
            stack += [item for payload in written.variants.values() for item in payload]
        elif isinstance(written, tree.FunctionOf) and not data_only:
            stack += [*written.params, written.result]
