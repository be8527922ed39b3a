"""The syntax tree.

Nodes are never mutated and compare by identity, so later stages key their tables by node.
Chains of `let` and of `else if` are flat, and these forms are already gone:

    x |> f(a)   =>  f(a, x)           (* 2)    =>  |$0| $0 * 2
    a `f` b     =>  f(a, b)           (.x[0])  =>  |$0| $0.x[0]
    f()         =>  f(())             {x}      =>  {x = x}
    def f() ... =>  def f(()) ...     -1       =>  one literal
    (e)         =>  e, with the parentheses in its span

No program can spell a name that starts with `$`, so those capture nothing.
"""

from __future__ import annotations

from typing import Literal, TypeAlias, TypeVar, dataclass_transform

from wyn.diagnostics.diagnostic import Diagnostic
from wyn.diagnostics.source import Source, Span
from wyn.support.records import dataclass

_T = TypeVar("_T")


@dataclass_transform(eq_default=False, frozen_default=True)
def _node(cls: type[_T]) -> type[_T]:
    return dataclass(eq=False, repr=False)(cls)


@_node
class Name:
    """An identifier, a field, a constructor without its `#`, or an operator such as `+`."""

    text: str
    span: Span


@_node
class Path:
    """`a.b.c`, where only modules can be meant by all but the last name."""

    names: tuple[Name, ...]
    span: Span


@_node
class Generic:
    """A declared parameter: the size `[n]` or the type `T`."""

    name: Name
    is_size: bool


# Attributes


@_node
class Word:
    """`name` or `name(arguments)`: a whole attribute, or a value inside one."""

    name: Name
    arguments: tuple[Setting, ...] | None
    span: Span


@_node
class Setting:
    """An argument of an attribute or a field of a resource: `value` or `key = value`."""

    key: Name | None
    value: SettingValue


@_node
class Extent:
    """`640x480`"""

    width: int
    height: int
    span: Span


@_node
class Text:
    """A string, without its quotes."""

    value: str
    span: Span


@_node
class ValueList:
    items: tuple[SettingValue, ...]
    span: Span


# Types


@_node
class NamedType:
    path: Path
    arguments: tuple[Type | SizeArgument, ...]
    span: Span


@_node
class SizeArgument:
    """`[n]` or `[]` among the arguments of a type."""

    size: Expr | None
    span: Span


@_node
class ArrayType:
    size: Expr | None
    element: Type
    span: Span


@_node
class TupleType:
    """Of no items, or of two or more."""

    items: tuple[Type, ...]
    span: Span


@_node
class RecordType:
    fields: tuple[tuple[Name, Type], ...]
    span: Span


@_node
class SumType:
    variants: tuple[tuple[Name, tuple[Type, ...]], ...]
    span: Span


@_node
class FunctionType:
    """`A -> (n: B) -> C`: an unparenthesised chain of arrows is one function."""

    parameters: tuple[tuple[Name | None, Type], ...]
    result: Type
    span: Span


@_node
class UniqueType:
    """`*T`"""

    type: Type
    span: Span


@_node
class ExistentialType:
    sizes: tuple[Name, ...]
    type: Type
    span: Span


# Patterns. Attributes mean nothing on them and are dropped.


@_node
class NamePattern:
    name: Name
    span: Span


@_node
class WildcardPattern:
    span: Span


@_node
class LiteralPattern:
    literal: IntLiteral | FloatLiteral | BoolLiteral
    span: Span


@_node
class TuplePattern:
    """Of no items, or of two or more."""

    items: tuple[Pattern, ...]
    span: Span


@_node
class VectorPattern:
    items: tuple[Pattern, ...]
    span: Span


@_node
class RecordPattern:
    fields: tuple[tuple[Name, Pattern], ...]
    span: Span


@_node
class ConstructorPattern:
    name: Name
    payload: tuple[Pattern, ...]
    span: Span


@_node
class TypedPattern:
    pattern: Pattern
    type: Type
    span: Span


@_node
class OrPattern:
    alternatives: tuple[Pattern, ...]
    span: Span


# Expressions


@_node
class Variable:
    name: Name
    span: Span


@_node
class IntLiteral:
    value: int
    suffix: str | None
    span: Span


@_node
class FloatLiteral:
    value: float
    """The nearest `f64`; infinite if the literal is too large for one."""
    narrowing: float
    """Round this to get the nearest `f32` or `f16`: rounding `value` again can miss it."""
    suffix: str | None
    span: Span


@_node
class BoolLiteral:
    value: bool
    span: Span


@_node
class Hole:
    span: Span


@_node
class Tuple:
    """Of no items, or of two or more."""

    items: tuple[Expr, ...]
    span: Span


@_node
class Array:
    items: tuple[Expr, ...]
    span: Span


@_node
class Vector:
    """`@[...]`, which is a matrix if its items are arrays or vectors."""

    items: tuple[Expr, ...]
    span: Span


@_node
class Record:
    fields: tuple[tuple[Name, Expr], ...]
    span: Span


@_node
class Constructor:
    name: Name
    payload: tuple[Expr, ...]
    span: Span


@_node
class Project:
    """A field, a swizzle or a module's member, `m.(+)` included."""

    subject: Expr
    field: Name
    span: Span


@_node
class LocalOpen:
    """`m.(body)`"""

    module: Path
    body: Expr
    span: Span


@_node
class Slice:
    start: Expr | None
    stop: Expr | None
    span: Span


@_node
class Index:
    subject: Expr
    indices: tuple[Expr | Slice, ...]
    span: Span


@_node
class Call:
    callee: Expr
    arguments: tuple[Expr, ...]
    span: Span


@_node
class Partial:
    """`$f(_, x)`, with None for each `_`, of which there is at least one."""

    callee: Expr
    arguments: tuple[Expr | None, ...]
    span: Span


@_node
class Unary:
    operator: Literal["-", "!"]
    operand: Expr
    span: Span


@_node
class Binary:
    """Any infix operator, `&&` and `||` included. `geo.<+>` is a path of two names."""

    operator: Path
    left: Expr
    right: Expr
    span: Span


@_node
class Range:
    start: Expr
    second: Expr | None
    stop: Expr
    kind: Literal["..<", "...", "..>"]
    """`a..b` has become `a..<b`."""
    span: Span


@_node
class IndexPlace:
    indices: tuple[Expr | Slice, ...]
    span: Span


@_node
class SwizzlePlace:
    letters: Name
    span: Span


@_node
class FieldPlace:
    fields: tuple[Name, ...]
    span: Span


@_node
class Update:
    """`subject with place = value`"""

    subject: Expr
    place: Place
    operator: Name | None
    """The `*` of `*=`."""
    value: Expr
    span: Span


@_node
class Ascription:
    value: Expr
    type: Type
    coerces: bool
    """`:>` rather than `:`."""
    span: Span


@_node
class Lambda:
    parameters: tuple[Pattern, ...]
    body: Expr
    span: Span


@_node
class LetValue:
    sizes: tuple[Name, ...]
    pattern: Pattern
    value: Expr
    span: Span


@_node
class LetFunction:
    name: Name
    generics: tuple[Generic, ...]
    parameters: tuple[Pattern, ...]
    result: Type | None
    body: Expr
    span: Span


@_node
class Let:
    bindings: tuple[LetValue | LetFunction, ...]
    body: Expr
    span: Span


@_node
class If:
    branches: tuple[tuple[Expr, Expr], ...]
    """Each condition with its result, in the order in which they are tried."""
    otherwise: Expr
    span: Span


@_node
class Case:
    pattern: Pattern
    guard: Expr | None
    body: Expr
    span: Span


@_node
class Match:
    subject: Expr
    cases: tuple[Case, ...]
    span: Span


@_node
class While:
    condition: Expr


@_node
class ForBelow:
    counter: Name
    bound: Expr


@_node
class ForIn:
    pattern: Pattern
    array: Expr


@_node
class Loop:
    pattern: Pattern
    initial: Expr
    """Where the program has none, the pattern's own variables."""
    header: While | ForBelow | ForIn
    body: Expr
    span: Span


# Declarations


@_node
class Def:
    """A function, or without parameters a constant, as a `let` declaration always is."""

    name: Name
    generics: tuple[Generic, ...]
    parameters: tuple[Pattern, ...]
    result: Type | None
    body: Expr
    doc: str
    span: Span


@_node
class EntryParameter:
    attributes: tuple[Word, ...]
    name: Name
    type: Type
    span: Span


@_node
class Entry:
    attributes: tuple[Word, ...]
    name: Name
    generics: tuple[Generic, ...]
    parameters: tuple[EntryParameter, ...]
    result: Type
    result_attributes: tuple[Word, ...]
    """Those on the result as a whole."""
    component_attributes: tuple[tuple[Word, ...], ...]
    """Those on each item, if the result is written as a tuple."""
    body: Expr
    doc: str
    span: Span


@_node
class Extern:
    symbol: str
    """From `#[linked("symbol")]`."""
    name: Name
    generics: tuple[Generic, ...]
    parameters: tuple[Pattern, ...]
    result: Type
    doc: str
    span: Span


@_node
class Resource:
    name: Name
    kind: Name
    fields: tuple[Setting, ...]
    span: Span


@_node
class TypeDef:
    name: Name
    lifted: Literal["", "~", "^"]
    generics: tuple[Generic, ...]
    type: Type | None
    """None only in a module type."""
    doc: str
    span: Span


@_node
class Sig:
    name: Name
    generics: tuple[Generic, ...]
    parameters: tuple[Pattern, ...]
    result: Type
    """Without parameters, the whole type."""
    doc: str
    span: Span


@_node
class ModuleDef:
    """`functor F(X: S) : T = m` has become `module F = \\(X: S) -> (m : T)`."""

    name: Name
    module: Module
    doc: str
    span: Span


@_node
class ModuleSig:
    """`module m : S`, in a module type or, in the library, for a module without a body."""

    name: Name
    type: ModuleType
    doc: str
    span: Span


@_node
class ModuleTypeDef:
    name: Name
    type: ModuleType
    doc: str
    span: Span


@_node
class Open:
    """`import "file"` has become `open import "file"`."""

    module: Module
    span: Span


@_node
class Local:
    declaration: Declaration
    span: Span


@_node
class Broken:
    """A declaration with a syntax error. Uses of its name deserve no second report."""

    kind: Literal["value", "entry", "type", "module", "module type", "resource", "open", "unknown"]
    name: Name | None
    span: Span


# Modules


@_node
class Structure:
    declarations: tuple[Declaration, ...]
    span: Span


@_node
class Import:
    file: Text
    span: Span


@_node
class Functor:
    """Of one parameter. Several have become nested functors."""

    parameter: Name
    parameter_type: ModuleType
    body: Module
    span: Span


@_node
class Application:
    functor: Module
    argument: Module
    span: Span


@_node
class AscribedModule:
    module: Module
    type: ModuleType
    span: Span


@_node
class Include:
    type: ModuleType
    span: Span


@_node
class Signature:
    specs: tuple[Spec, ...]
    span: Span


@_node
class Refinement:
    """`base with path<generics> = type`"""

    base: ModuleType
    path: Path
    generics: tuple[Generic, ...]
    type: Type
    span: Span


@_node
class FunctorType:
    parameter: Name | None
    parameter_type: ModuleType
    result: ModuleType
    span: Span


@_node
class File:
    source: Source
    declarations: tuple[Declaration, ...]
    diagnostics: tuple[Diagnostic, ...]
    """Every syntax error. The declarations that hold them are `Broken`."""


SettingValue: TypeAlias = Word | IntLiteral | Extent | Text | ValueList
Type: TypeAlias = (
    NamedType
    | ArrayType
    | TupleType
    | RecordType
    | SumType
    | FunctionType
    | UniqueType
    | ExistentialType
)
Pattern: TypeAlias = (
    NamePattern
    | WildcardPattern
    | LiteralPattern
    | TuplePattern
    | VectorPattern
    | RecordPattern
    | ConstructorPattern
    | TypedPattern
    | OrPattern
)
Place: TypeAlias = IndexPlace | SwizzlePlace | FieldPlace
Expr: TypeAlias = (
    Variable
    | IntLiteral
    | FloatLiteral
    | BoolLiteral
    | Hole
    | Tuple
    | Array
    | Vector
    | Record
    | Constructor
    | Project
    | LocalOpen
    | Index
    | Call
    | Partial
    | Unary
    | Binary
    | Range
    | Update
    | Ascription
    | Lambda
    | Let
    | If
    | Match
    | Loop
)
Declaration: TypeAlias = (
    Def
    | Entry
    | Extern
    | Resource
    | TypeDef
    | Sig
    | ModuleDef
    | ModuleSig
    | ModuleTypeDef
    | Open
    | Local
    | Broken
)
Value: TypeAlias = Def | Entry | Extern | Sig
Module: TypeAlias = Path | Structure | Import | Functor | Application | AscribedModule
ModuleType: TypeAlias = Path | Signature | Refinement | FunctorType
Spec: TypeAlias = Sig | TypeDef | ModuleSig | Include
