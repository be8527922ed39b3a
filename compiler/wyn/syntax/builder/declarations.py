"""Declarations, their attributes and doc comments, and modules."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Literal, TypeAlias

from wyn.diagnostics.source import Span
from wyn.syntax import ast
from wyn.syntax.builder.types import Types
from wyn.syntax.recovery import placeholder

_Generics: TypeAlias = list[ast.Generic] | None
_ModuleParameter: TypeAlias = tuple[ast.Name, ast.ModuleType]

_LIFTINGS: dict[str, Literal["", "~", "^"]] = {"type": "", "type~": "~", "type^": "^"}
_UNDEFINABLE = ("=", "!", "|>", "&&", "||")
_ATTRIBUTE = re.compile(r"#\[.*\]")
_COMMENT_MARK = re.compile(r"--(?: [|^](?!\S))? ?")


def _doc(span: Span) -> str:
    """The comment lines directly above a declaration that starts its line, or its attributes."""
    text = span.source.text
    end = text.rfind("\n", 0, span.start)
    if text[end + 1 : span.start].strip():
        return ""
    lines = []
    while end >= 0:
        start = text.rfind("\n", 0, end)
        line = text[start + 1 : end].strip()
        if line.startswith("--"):
            lines.append(_COMMENT_MARK.sub("", line, count=1))
        elif lines or not _ATTRIBUTE.fullmatch(line):
            break
        end = start
    return "\n".join(reversed(lines))


class Declarations(Types):
    def declaration(
        self, span: Span, modifiers: list[ast.Word | ast.Name] | None, node: ast.Declaration
    ) -> ast.Declaration:
        attributes = [item for item in modifiers or () if isinstance(item, ast.Word)]
        if isinstance(node, ast.Entry):
            node = replace(node, attributes=tuple(attributes), span=span)
        elif isinstance(node, ast.Extern):
            node = replace(node, symbol=self._linked_symbol(node, attributes), span=span)
        else:
            self._refuse(attributes, "only an `entry` or an `extern` takes attributes")
        for type in [type for type in self.type_attributes if type.span.start >= span.start]:
            message = "only the result of an entry, or an item of its tuple, takes attributes"
            self._refuse(self.type_attributes.pop(type), message)
        for pattern in [p for p in self.pattern_attributes if p.span.start >= span.start]:
            for attribute in self.pattern_attributes.pop(pattern):
                self.ignore(attribute)
        if self.faults and max(self.faults) >= span.start:
            return self.broken(span)
        if not isinstance(node, ast.Resource | ast.Open | ast.Local | ast.Broken):
            node = replace(node, doc=_doc(span))
        return ast.Local(node, span) if len(attributes) < len(modifiers or ()) else node

    def broken(self, span: Span) -> ast.Broken:
        """Gives up on a declaration, and on whatever was still to be settled inside it."""
        self.faults = [offset for offset in self.faults if offset < span.start]
        for type in [type for type in self.type_attributes if type.span.start >= span.start]:
            del self.type_attributes[type]
        return placeholder(span)

    def spec(self, span: Span, attributes: list[ast.Word] | None, node: ast.Spec) -> ast.Spec:
        self._refuse(attributes or [], "the members of a module type take no attributes")
        return node if isinstance(node, ast.Include) else replace(node, doc=_doc(span))

    def _refuse(self, attributes: list[ast.Word], why: str) -> None:
        for attribute in attributes[:1]:
            message = f"`#[{attribute.name.text}]` has no meaning here"
            self.report(attribute.span, code="misplaced-attribute", message=message, help=why)

    def _linked_symbol(self, node: ast.Extern, attributes: list[ast.Word]) -> str:
        match attributes:
            case [ast.Word(ast.Name("linked"), [ast.Setting(None, ast.Text(symbol))]), *others]:
                self._refuse(others, "an `extern` takes one `#[linked]` and nothing else")
                if symbol:
                    return symbol
        self.report(
            attributes[0].span if attributes else node.name.span,
            code="unlinked-extern",
            message=f"the extern `{node.name.text}` does not name the symbol that it links to",
            help=f'write `#[linked("{node.name.text}")]` before `extern`',
        )
        return ""

    # Values

    def function(
        self,
        span: Span,
        name: ast.Name,
        generics: _Generics,
        parameters: tuple[ast.Pattern, ...],
        result: ast.Type | None,
        body: ast.Expr,
    ) -> ast.Def:
        if name.text in _UNDEFINABLE or name.text.startswith("->"):
            message = f"`{name.text}` is part of the language and cannot be defined"
            self.report(name.span, code="reserved-operator", message=message)
        return ast.Def(name, tuple(generics or ()), parameters, result, body, "", span)

    def constant(
        self, span: Span, name: ast.Name, generics: _Generics, type: ast.Type | None, body: ast.Expr
    ) -> ast.Def:
        return self.function(span, name, generics, (), type, body)

    def let_constant(
        self, span: Span, name: ast.Name, type: ast.Type | None, body: ast.Expr
    ) -> ast.Def:
        return self.function(span, name, None, (), type, body)

    def entry(
        self,
        span: Span,
        name: ast.Name,
        generics: _Generics,
        patterns: list[ast.Pattern] | None,
        result_attributes: list[ast.Word] | None,
        result: ast.Type,
        body: ast.Expr,
    ) -> ast.Entry:
        parameters = []
        for pattern in patterns or ():
            match pattern:
                case ast.TypedPattern(ast.NamePattern(parameter), type):
                    attributes = tuple(self.pattern_attributes.pop(pattern, ()))
                    parameters.append(ast.EntryParameter(attributes, parameter, type, pattern.span))
                case _:
                    self.report(
                        pattern.span,
                        code="entry-parameter",
                        message="each parameter of an entry needs one name and a type",
                        help="write `name: type`, and take the value apart with a `let`",
                    )
        components = result.items if isinstance(result, ast.TupleType) else ()
        return ast.Entry(
            (),
            name,
            tuple(generics or ()),
            tuple(parameters),
            result,
            (*(result_attributes or ()), *self.type_attributes.pop(result, ())),
            tuple(tuple(self.type_attributes.pop(item, ())) for item in components),
            body,
            "",
            span,
        )

    def extern(
        self,
        span: Span,
        name: ast.Name,
        generics: _Generics,
        parameters: tuple[ast.Pattern, ...],
        result: ast.Type,
    ) -> ast.Extern:
        return ast.Extern("", name, tuple(generics or ()), parameters, result, "", span)

    def function_sig(
        self,
        span: Span,
        name: ast.Name,
        generics: _Generics,
        parameters: tuple[ast.Pattern, ...],
        result: ast.Type,
    ) -> ast.Sig:
        return ast.Sig(name, tuple(generics or ()), parameters, result, "", span)

    def constant_sig(
        self, span: Span, name: ast.Name, generics: _Generics, type: ast.Type
    ) -> ast.Sig:
        return self.function_sig(span, name, generics, (), type)

    def type_def(
        self,
        span: Span,
        keyword: ast.Name,
        name: ast.Name,
        generics: _Generics,
        type: ast.Type | None,
    ) -> ast.TypeDef:
        if name.text[0].isupper():
            self.report(
                name.span,
                code="type-name-case",
                message=f"the type name `{name.text}` must not start with a capital",
                help=f"capitals mark type parameters: write `{name.text.lower()}`",
            )
        return ast.TypeDef(name, _LIFTINGS[keyword.text], tuple(generics or ()), type, "", span)

    # Attributes and resources

    def resource(
        self, span: Span, name: ast.Name, kind: ast.Name, fields: list[ast.Setting] | None
    ) -> ast.Resource:
        return ast.Resource(name, kind, tuple(fields or ()), span)

    def word(self, span: Span, name: ast.Name) -> ast.Word:
        return ast.Word(name, None, span)

    def applied_word(
        self, span: Span, name: ast.Name, arguments: list[ast.Setting] | None
    ) -> ast.Word:
        return ast.Word(name, tuple(arguments or ()), span)

    def setting(self, span: Span, value: ast.SettingValue) -> ast.Setting:
        return ast.Setting(None, value)

    def keyed_setting(self, span: Span, key: ast.Name, value: ast.SettingValue) -> ast.Setting:
        return ast.Setting(key, value)

    def extent(self, span: Span, token: ast.Name) -> ast.Extent:
        width, height = token.text.split("x") if self.is_short(span) else ("1", "1")
        return ast.Extent(int(width), int(height), span)

    def text(self, span: Span, token: ast.Name) -> ast.Text:
        return ast.Text(token.text[1:-1], span)

    def value_list(self, span: Span, items: list[ast.SettingValue] | None) -> ast.ValueList:
        return ast.ValueList(tuple(items or ()), span)

    # Modules

    def module_def(
        self,
        span: Span,
        name: ast.Name,
        parameters: list[_ModuleParameter] | None,
        type: ast.ModuleType | None,
        body: ast.Module,
    ) -> ast.ModuleDef:
        return ast.ModuleDef(name, self.functor(span, parameters or [], type, body), "", span)

    def functor(
        self,
        span: Span,
        parameters: list[_ModuleParameter],
        type: ast.ModuleType | None,
        body: ast.Module,
    ) -> ast.Module:
        if type:
            body = ast.AscribedModule(body, type, type.span.to(body.span))
        for name, parameter_type in reversed(parameters):
            body = ast.Functor(name, parameter_type, body, span)
        return body

    def module_sig(self, span: Span, name: ast.Name, type: ast.ModuleType) -> ast.ModuleSig:
        return ast.ModuleSig(name, type, "", span)

    def module_type_def(self, span: Span, name: ast.Name, type: ast.ModuleType) -> ast.Declaration:
        return ast.ModuleTypeDef(name, type, "", span)

    def open(self, span: Span, module: ast.Module) -> ast.Open:
        return ast.Open(module, span)

    def import_(self, span: Span, file: ast.Text) -> ast.Module:
        return ast.Import(file, span)

    def ascribed_module(self, span: Span, module: ast.Module, type: ast.ModuleType) -> ast.Module:
        return ast.AscribedModule(module, type, span)

    def application(self, span: Span, functor: ast.Module, argument: ast.Module) -> ast.Module:
        return ast.Application(functor, argument, span)

    def structure(self, span: Span, declarations: list[ast.Declaration] | None) -> ast.Module:
        return ast.Structure(tuple(declarations or ()), span)

    def functor_type(
        self, span: Span, parameter: ast.ModuleType, result: ast.ModuleType
    ) -> ast.ModuleType:
        return ast.FunctorType(None, parameter, result, span)

    def named_functor_type(
        self, span: Span, parameter: _ModuleParameter, result: ast.ModuleType
    ) -> ast.ModuleType:
        return ast.FunctorType(*parameter, result, span)

    def signature(self, span: Span, specs: list[ast.Spec] | None) -> ast.ModuleType:
        return ast.Signature(tuple(specs or ()), span)

    def refinement(
        self, span: Span, base: ast.ModuleType, path: ast.Path, generics: _Generics, type: ast.Type
    ) -> ast.ModuleType:
        return ast.Refinement(base, path, tuple(generics or ()), type, span)

    def include(self, span: Span, type: ast.ModuleType) -> ast.Include:
        return ast.Include(type, span)
