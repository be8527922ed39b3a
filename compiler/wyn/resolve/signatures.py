"""Compare a module with a module type, and hide the members that the type does not list.

Types stay transparent, so the result refers to the module's own members. Whether their types are
general enough is left to the checker, as `Conformance`s.
"""

from __future__ import annotations

from typing import Final, TypeAlias

from wyn.diagnostics.source import Span
from wyn.resolve import messages, tree
from wyn.resolve.annotations import LIFTINGS
from wyn.resolve.context import Context
from wyn.resolve.expressions import Expressions
from wyn.resolve.prelude import PreludeModule
from wyn.resolve.scopes import (
    BROKEN,
    Abbreviation,
    AnyModule,
    Frame,
    Functor,
    Meaning,
    Module,
    ModuleSite,
    ModuleType,
    Scope,
)
from wyn.syntax import ast

Refinements: TypeAlias = dict[tuple[str, ...], Abbreviation]
"""What `with` has fixed, by path. Each is removed when it meets its type."""

_MOST_SIGNATURES: Final = 50_000
"""Module types that hold one another twice expand without bound."""


class Signatures:
    def __init__(self, context: Context, expressions: Expressions) -> None:
        self._context, self._expressions = context, expressions
        self._active: Final[set[ModuleType]] = set()
        self._missing: list[tuple[str, ast.Name]] = []
        self._expanded = 0

    def validate(self, type: ast.ModuleType, scope: Scope) -> None:
        """Reports the faults of a module type itself."""
        self.ascribe(BROKEN, type, scope, type.span)

    def fixed_types(self, type: ast.ModuleType, scope: Scope) -> Scope:
        """`scope`, and the types that a body of this module type need not repeat."""
        inner = Frame(scope)
        seen = set()
        while type not in seen:
            seen.add(type)
            if isinstance(type, ast.Refinement):
                if len(type.path.names) == 1:
                    inner.bound["type", type.path.names[0].text] = _refinement(type, scope)
                type = type.base
            elif isinstance(type, ast.Path):
                named = self._context.path(scope, "module type", type)
                if isinstance(named, ModuleType):
                    type, scope = named.syntax, named.scope
        return inner

    def ascribe(
        self, module: AnyModule, type: ast.ModuleType, scope: Scope, span: Span
    ) -> AnyModule:
        outer, self._missing = self._missing, []
        result = self._match(module, type, scope, span, {})
        if self._missing:
            self._context.report(messages.missing_members(span, self._missing))
        self._missing = outer
        return result

    def _match(
        self,
        module: AnyModule,
        type: ast.ModuleType,
        scope: Scope,
        span: Span,
        refinements: Refinements,
    ) -> AnyModule:
        match type:
            case ast.Path():
                named = self._context.path(scope, "module type", type)
                if not isinstance(named, ModuleType) or named in self._active:
                    if named is not BROKEN:
                        self._context.report(
                            messages.cycle("module type", type.span.text, type.span)
                        )
                    refinements.clear()
                    return BROKEN
                self._active.add(named)
                result = self._match(module, named.syntax, named.scope, span, refinements)
                self._active.remove(named)
                return result
            case ast.Refinement():
                path = tuple(name.text for name in type.path.names)
                if path in refinements:
                    self._context.report(messages.bad_refinement(refinements[path].name.span))
                refinements[path] = _refinement(type, scope)
                result = self._match(module, type.base, scope, span, refinements)
                if refinements.pop(path, None):
                    self._context.report(messages.bad_refinement(type.path.span))
                return result
            case ast.FunctorType():
                return self._functor(module, type, scope, span)
            case ast.Signature():
                if isinstance(module, Functor):
                    self._context.report(messages.not_a_module(span))
                self._expanded += 1
                if self._expanded == _MOST_SIGNATURES + 1:
                    what, unit = "the program", "uses of module types"
                    self._context.report(messages.past_limit(span, what, _MOST_SIGNATURES, unit))
                if self._expanded > _MOST_SIGNATURES:
                    refinements.clear()
                    return BROKEN
                base = module if isinstance(module, Module) else None
                return self._specs(base, type, scope, span, refinements)

    def _functor(
        self, module: AnyModule, type: ast.FunctorType, scope: Scope, span: Span
    ) -> AnyModule:
        def apply(argument: AnyModule, at: Span, place: ModuleSite) -> AnyModule:
            argument, inner = self.ascribe(argument, type.parameter_type, scope, at), Frame(scope)
            if type.parameter:
                inner.bound["value", type.parameter.text] = argument
            result = module.apply(argument, at, place) if isinstance(module, Functor) else BROKEN
            return self.ascribe(result, type.result, inner, span)

        if isinstance(module, Module):
            self._context.report(messages.not_a_functor(span))
        return Functor(apply)

    def _specs(
        self,
        base: Module | None,
        signature: ast.Signature,
        scope: Scope,
        span: Span,
        refinements: Refinements,
    ) -> Module:
        view = Module(base)
        for spec in signature.specs:
            added = Frame(scope)
            if isinstance(spec, ast.Sig):
                self._value(view, spec, scope, span)
                if spec.parameters or spec.span.source.is_prelude:
                    continue
                # A constant can be a size in what follows.
                added.bound["value", spec.name.text] = (
                    view.member("value", spec.name.text) or BROKEN
                )
            elif isinstance(spec, ast.TypeDef):
                added.bound["type", spec.name.text] = self._type(
                    base, spec, scope, span, refinements
                )
            elif isinstance(spec, ast.ModuleSig):
                submodule = self._submodule(base, spec, scope, span, refinements)
                added.bound["value", spec.name.text] = submodule
            else:
                included = self._match(base or BROKEN, spec.type, scope, span, refinements)
                if isinstance(included, Module):
                    view.visible.update(included.visible)
                    added.bound.update(included.own)
            view.own.update(added.bound)
            scope = added
        return view

    def _value(self, view: Module, spec: ast.Sig, scope: Scope, span: Span) -> None:
        name, base = spec.name, view.base
        if base and base.has("value", name.text):
            view.visible.add(("value", name.text))
        else:
            view.own["value", name.text] = BROKEN
            if base:
                self._missing.append(("value", name))
        if name.span.source.is_prelude and (base is None or _is_library(base)):
            return  # The prelude agrees with itself, and most of it need never be parsed.
        wanted = tree.Definition(name.span, name.text, is_function=bool(spec.parameters))
        self._context.pending.append(lambda: self._expressions.define(wanted, spec, scope))
        actual = view.member("value", name.text)
        if isinstance(actual, tree.Definition):
            self._context.program.conformances.append(tree.Conformance(span, wanted, actual))
        elif actual is not BROKEN:
            self._context.report(messages.wrong_kind_of_member(span, "a value", name))

    def _type(
        self,
        base: Module | None,
        spec: ast.TypeDef,
        scope: Scope,
        span: Span,
        refinements: Refinements,
    ) -> Meaning:
        name = spec.name
        wanted: Abbreviation | None
        if spec.type:
            wanted = Abbreviation(name, spec.lifted, spec.generics, spec.type, scope)
        elif wanted := refinements.pop((name.text,), None):
            wanted.lifted = spec.lifted
        actual = base.member("type", name.text) if base else None
        if base and not actual and not wanted:
            self._missing.append(("type", name))
        if actual and actual is not BROKEN:
            generics = actual.generics if isinstance(actual, Abbreviation) else ()
            if [g.is_size for g in generics] != [g.is_size for g in spec.generics]:
                what = "a type with the same parameters"
                self._context.report(messages.wrong_kind_of_member(span, what, name))
                return BROKEN
        lifted = actual.lifted if isinstance(actual, Abbreviation) else ""
        if isinstance(actual, Abbreviation) and LIFTINGS.index(lifted) > LIFTINGS.index(
            spec.lifted
        ):
            self._context.report(messages.too_lifted(actual.name, lifted, name))
        elif wanted:
            self._context.pending.append(lambda: self._compare(span, wanted, actual))
        return actual or wanted or BROKEN

    def _compare(self, span: Span, wanted: Abbreviation, actual: Meaning | None) -> None:
        validate, name = self._expressions.annotations.validate, wanted.name
        ours = tree.Definition(name.span, name.text, result=validate(wanted))
        if isinstance(actual, Abbreviation):
            theirs = tree.Definition(actual.name.span, name.text, result=validate(actual))
        elif isinstance(actual, tree.Written):
            theirs = tree.Definition(span, name.text, result=actual)
        else:
            return
        self._context.program.conformances.append(tree.Conformance(span, ours, theirs, True))

    def _submodule(
        self,
        base: Module | None,
        spec: ast.ModuleSig,
        scope: Scope,
        span: Span,
        refinements: Refinements,
    ) -> AnyModule:
        name = spec.name
        actual = base.member("value", name.text) if base else BROKEN
        if actual is None:
            self._missing.append(("module", name))
        elif actual is not BROKEN and not isinstance(actual, (Module, Functor)):
            self._context.report(messages.wrong_kind_of_member(span, "a module", name))
        paths = [path for path in refinements if len(path) > 1 and path[0] == name.text]
        inner = {path[1:]: refinements.pop(path) for path in paths}
        module = actual if isinstance(actual, (Module, Functor)) else BROKEN
        result = self._match(module, spec.type, scope, span, inner)
        refinements.update({(name.text, *path): unmet for path, unmet in inner.items()})
        return result


def _refinement(type: ast.Refinement, scope: Scope) -> Abbreviation:
    return Abbreviation(type.path.names[-1], "", type.generics, type.type, scope)


def _is_library(module: Module) -> bool:
    return _is_library(module.base) if module.base else isinstance(module, PreludeModule)
