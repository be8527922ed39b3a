"""Evaluates core expressions to static values, emitting what must wait for run time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

from wyn.core import ir as core
from wyn.core.monomorphize.build import scalar_of
from wyn.core.variables import free_variables
from wyn.defunctionalize.arrays import Arrays, size_at
from wyn.defunctionalize.calls import Calls
from wyn.defunctionalize.chains import Chains
from wyn.defunctionalize.context import Context
from wyn.defunctionalize.control import Loop, branch
from wyn.defunctionalize.externs import Externs
from wyn.defunctionalize.intrinsics import element_of, intrinsics
from wyn.defunctionalize.payloads import Payloads
from wyn.defunctionalize.scalars import Scalars
from wyn.defunctionalize.values import (
    Choice,
    Closure,
    Value,
    christen,
    items,
    leaves,
    scalar,
)
from wyn.egraph import ir
from wyn.egraph.ir import Node
from wyn.prims.machine import NO_SURFACE
from wyn.prims.scalars import Scalar
from wyn.prims.table import Prim

Environment: TypeAlias = dict[core.Var, Value]


class Evaluator:
    def __init__(self, context: Context, library: Callable[[str], core.Function]) -> None:
        self._context, self._builder = context, context.builder
        self._library = library
        self.scalars = Scalars(context, self._library_call)
        self.arrays = Arrays(context)
        self._intrinsics = intrinsics(
            context, self.arrays, self.call_in_place, library, self._library_call
        )
        self.calls = Calls(context, self.arrays, self._enter)
        self._captures: dict[core.Lambda, tuple[core.Var, ...]] = {}
        self._constants: dict[core.Function, Value] = {}
        self._scoped: dict[tuple[core.Function, ir.Block], Value] = {}
        self._cases: dict[type[core.Expr], Callable[[Any, Environment], Value]] = {
            core.Var: lambda var, env: env[var],
            core.Const: lambda const, _: self.scalars.constant(const.type, const.value),
            core.Zero: lambda zero, _: self.zero(zero.type, zero),
            core.Tuple: lambda expr, env: self._all(expr.items, env) or (self._builder.false,),
            core.Project: lambda expr, env: items(self.evaluate(expr.tuple, env))[expr.index],
            core.Global: lambda expr, _: Closure(expr.function),
            core.Size: lambda expr, env: size_at(self.evaluate(expr.value, env), expr.path),
            core.Let: self._let,
            core.If: self._if,
            core.Lambda: self._closure,
            core.Primitive: self._primitive,
            core.ArrayLiteral: self._located(lambda e: e.items, self._literal),
            core.Apply: self._located(lambda e: (e.callee, *e.args), self._apply),
            core.Intrinsic: self._located(lambda e: e.args, self._intrinsic),
            core.ExternCall: self._located(lambda e: e.args, self._extern),
            core.Resize: self._located(lambda e: (e.value, e.size), self._resize),
            core.For: self._located(lambda e: (e.initial, e.count), self._for),
            core.While: self._located(lambda e: (e.initial,), self._while),
        }

    def evaluate(self, expr: core.Expr, env: Environment) -> Value:
        return self._cases[type(expr)](expr, env)

    def _all(self, exprs: Sequence[core.Expr], env: Environment) -> tuple[Value, ...]:
        return tuple([self.evaluate(expr, env) for expr in exprs])

    def _located(
        self, operands: Callable[[Any], Sequence[core.Expr]], build: Callable[..., Value]
    ) -> Callable[[core.Expr, Environment], Value]:
        """A case that evaluates its operands, and then emits statements at its own position."""
        builder = self._builder

        def case(expr: core.Expr, env: Environment) -> Value:
            values, outer = self._all(operands(expr), env), builder.span
            if not expr.span.source.is_prelude:
                builder.span = expr.span
            try:
                return build(expr, env, *values)
            finally:
                builder.span = outer

        return case

    def zero(self, type: core.Type, origin: core.Expr) -> Value:
        match type:
            case Scalar():
                return self.scalars.constant(type, 0)
            case core.TupleType(parts):
                return tuple([self.zero(part, origin) for part in parts]) or (self._builder.false,)
            case core.ArrayType(element, size):
                return self.arrays.replicate(
                    self._builder.i32(size or 0), self.zero(element, origin)
                )
            case core.FunctionType(params, result):
                unused = tuple(core.Var(param, origin.span, "") for param in params)
                return Closure(
                    core.Lambda(type, origin.span, unused, core.Zero(result, origin.span))
                )
            case core.HandleType("surface"):
                return NO_SURFACE
            case core.HandleType("texture" | "sampler") if (
                self._context.numbered_handles is not None
            ):
                return self._builder.i32(0)
        self._builder.span = origin.span
        raise self._context.refusal(
            "no-zero",
            "there is no texture, sampler or storage image to stand in here",
            "handles come only from an entry's parameters: pass one on in its place",
        )

    def _bind(self, env: Environment, var: core.Var, value: Value) -> None:
        env[var] = value
        if var.name and not var.span.source.is_prelude:
            christen(value, var.name)

    def _let(self, expr: core.Let, env: Environment) -> Value:
        for var, value in expr.bindings:
            self._bind(env, var, self.evaluate(value, env))
        return self.evaluate(expr.body, env)

    def _primitive(self, expr: core.Primitive, env: Environment) -> Value:
        args = self._all(expr.args, env)
        if not expr.span.source.is_prelude:
            self._context.span = expr.span
        return self._lanewise(expr.prim, args)

    def _lanewise(self, prim: Prim, args: tuple[Value, ...]) -> Value:
        for arg in args:
            if isinstance(arg, tuple):
                lanes = [a if isinstance(a, tuple) else (a,) * len(arg) for a in args]
                return tuple([self._lanewise(prim, lane) for lane in zip(*lanes, strict=True)])
        return self.scalars.apply(prim, tuple(map(scalar, args)))

    def _if(self, expr: core.If, env: Environment) -> Value:
        chains = Chains(self._builder, lambda part: self.evaluate(part, env))
        return chains.build(expr.arms, expr.otherwise)

    def _for(self, loop: core.For, env: Environment, initial: Value, count: Node) -> Value:
        def body(state: Value, counter: Node) -> Value:
            self._bind(env, loop.state, state)
            self._bind(env, loop.counter, counter)
            with self._context.at(counter):
                return self.evaluate(loop.body, env)

        return Loop(self._context, initial).build(count, body)

    def _while(self, loop: core.While, env: Environment, initial: Value) -> Value:
        def under(expr: core.Expr, state: Value) -> Value:
            self._bind(env, loop.state, state)
            return self.evaluate(expr, env)

        if self._context.notes:
            return self._counted_while(loop, under, initial)
        return Loop(self._context, initial).build(
            lambda state: scalar(under(loop.condition, state)), partial(under, loop.body)
        )

    def _counted_while(
        self, loop: core.While, under: Callable[[core.Expr, Value], Value], initial: Value
    ) -> Value:
        """Notes are ordered by its rounds."""
        builder, notes = self._builder, self._context.notes
        assert notes
        number = notes.number()

        def in_round(expr: core.Expr, pair: Value) -> Value:
            with notes.in_round(number, scalar(items(pair)[1])):
                return under(expr, items(pair)[0])

        final = Loop(self._context, (initial, builder.i32(0))).build(
            lambda pair: scalar(in_round(loop.condition, pair)),
            lambda pair: (in_round(loop.body, pair), builder.op("add", scalar(items(pair)[1]), 1)),
        )
        return items(final)[0]

    def _literal(self, expr: core.ArrayLiteral, env: Environment, *rows: Value) -> Value:
        assert isinstance(expr.type, core.ArrayType)
        return (
            self.arrays.literal(rows, Payloads(expr.type.element))
            if rows
            else self.zero(core.ArrayType(expr.type.element), expr)
        )

    def _intrinsic(self, expr: core.Intrinsic, env: Environment, *args: Value) -> Value:
        if expr.piece and (notes := self._context.notes):
            notes.trace(
                expr.piece, [scalar_of(x.type) for x in expr.args], tuple(map(scalar, args))
            )
            return (self._builder.false,)
        if (notes := self._context.notes) and not (expr.span.source.is_prelude or expr.failure):
            with notes.calling("", expr.span, args):
                return self._operate(expr, args)
        return self._operate(expr, args)

    def _operate(self, expr: core.Intrinsic, args: tuple[Value, ...]) -> Value:
        if expr.failure:
            return self._intrinsics[expr.op](expr.failure, *args)
        if expr.op in (core.Op.JVP2, core.Op.VJP2, core.Op.CUSTOM_JVP, core.Op.ROOT_OF):
            return self._intrinsics[expr.op](expr.args[0].type, *args)
        if element := element_of(expr):
            return self._intrinsics[expr.op](Payloads(element), *args)
        return self._intrinsics[expr.op](*args)

    def _extern(self, expr: core.ExternCall, env: Environment, *args: Value) -> Value:
        return Externs(self._context, self.arrays).call(expr, list(args))

    def _resize(self, expr: core.Resize, env: Environment, value: Value, size: Node) -> Value:
        return self.arrays.resize(value, expr.path, size)

    def _closure(self, code: core.Lambda, env: Environment) -> Value:
        return Closure(code, tuple([env[var] for var in self._captured(code)]))

    def _captured(self, code: core.Lambda | core.Function) -> tuple[core.Var, ...]:
        if isinstance(code, core.Function):
            return ()
        if code not in self._captures:
            self._captures[code] = free_variables(code)
        return self._captures[code]

    def _apply(self, expr: core.Apply, env: Environment, callee: Value, *args: Value) -> Value:
        if (notes := self._context.notes) and not expr.span.source.is_prelude:
            name = expr.callee.function.name if isinstance(expr.callee, core.Global) else None
            with notes.calling(name or getattr(expr.callee, "name", ""), expr.span, args):
                return self._dispatch(self._call, callee, args)
        return self._dispatch(self._call, callee, args)

    def call_in_place(self, callee: Value, *args: Value) -> Value:
        return self._dispatch(self.calls.in_place, callee, args)

    def _dispatch(
        self,
        call: Callable[[Closure, tuple[Value, ...]], Value],
        callee: Value,
        args: tuple[Value, ...],
    ) -> Value:
        if isinstance(callee, Closure):
            return call(callee, args)
        assert isinstance(callee, Choice)
        return branch(
            self._builder,
            callee.condition,
            lambda: self._dispatch(call, callee.then, args),
            lambda: self._dispatch(call, callee.otherwise, args),
        )

    def _library_call(self, name: str, arg: Node) -> Node:
        return scalar(self._call(Closure(self._library(name)), (arg,)))

    def _enter(self, callee: Closure, args: tuple[Value, ...]) -> Value:
        self._context.limit_size()
        env = dict(zip(self._captured(callee.code), callee.captured, strict=True))
        for param, arg in zip(callee.code.params, args, strict=True):
            self._bind(env, param, arg)
        return self.evaluate(callee.code.body, env)

    def _call(self, callee: Closure, args: tuple[Value, ...]) -> Value:
        if isinstance(callee.code, core.Function) and not args:
            return self._constant(callee.code)
        return self.calls.call(callee, args)

    def _constant(self, code: core.Function) -> Value:
        """Computed once for the program if it needs no statement, else once in each scope."""
        block = self._builder.block
        if code in self._constants:
            return self._constants[code]
        for scope in block.outwards():
            if (code, scope) in self._scoped:
                return self._scoped[code, scope]
        before = len(block.statements)
        with self._context.operating(False):
            value = self._enter(Closure(code), ())
        christen(value, code.name)
        if len(block.statements) == before and all(x.block.depth == 0 for x in leaves(value)):
            self._constants[code] = value
        self._scoped[code, block] = value
        return value
