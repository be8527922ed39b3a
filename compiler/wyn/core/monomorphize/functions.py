"""Specialise the code that the entries reach.

    def twice(x) = x + x     twice(1), twice(2.0)     =>     twice: i32 -> i32, twice: f32 -> f32

Requires: a program without errors.
Ensures: no type variables, patterns or overloads; one function for each definition and choice of
types. The sizes of arrays are part of that choice only where the code makes zeros of them.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence

from wyn.check.interface import Interface
from wyn.check.program import Program, linked_types
from wyn.check.unify import TooLarge
from wyn.core import ir
from wyn.core.monomorphize import build, halves
from wyn.core.monomorphize.expressions import MOST_INSTANCES, Translation, too_many_instances
from wyn.core.monomorphize.ground import Grounds, Substitution
from wyn.core.monomorphize.intrinsics import PRIMITIVES, SOURCE_FACTS, intrinsic
from wyn.core.monomorphize.printing import traced
from wyn.diagnostics.source import Span
from wyn.errors import CompileError
from wyn.options import Options
from wyn.prims.scalars import Scalar
from wyn.resolve import tree, types
from wyn.resolve.messages import past_limit
from wyn.resolve.types import Type


def monomorphize(program: Program, options: Options) -> ir.Program:
    functions = _Functions(program, options)
    roots = [(x, functions.root(definition, x)) for definition, x in program.interfaces.items()]

    def library(path: str) -> ir.Function:
        return functions.root(program.library(path))

    helpers = library if functions.differentiates else None
    entries = [ir.Entry(*root, helpers, functions.traces) for root in roots]
    return ir.Program(
        entries, program.resources, library, functions.expressions, functions.grounds.stores_handles
    )


class _Functions:
    def __init__(self, program: Program, options: Options) -> None:
        self.options = options
        self.grounds = Grounds()
        self.expressions = 0
        self.differentiates = False
        self._tracing: set[ir.Function] = set()
        self._traces_met = 0
        """Uses so far of `trace`, and of the functions that reach it."""
        self._program = program
        self._counts: Counter[tree.Definition] = Counter()
        self._instances: dict[tuple[tree.Definition, Hashable], ir.Function] = {}
        self._uses: dict[tuple[tree.Definition, Type], ir.Function] = {}
        self._defaults = Substitution(self.grounds, types.UNIT, types.UNIT, keeps_sizes=False)

    @property
    def traces(self) -> bool:
        return self._traces_met > 0

    def library(self, path: str) -> tree.Definition:
        return self._program.library(path)

    def root(self, definition: tree.Definition, interface: Interface | None = None) -> ir.Function:
        return self._instance(definition, self._defaults(definition.type), interface)

    def _instance(
        self, definition: tree.Definition, type: Type, interface: Interface | None = None
    ) -> ir.Function:
        if (definition, type) not in self._uses:
            ground = Substitution(
                self.grounds, definition.type, type, keeps_sizes=definition.makes_zeros
            )
            key = (definition, ground.key)
            if key not in self._instances:
                wide = halves.widened(self.grounds, type) if definition.in_f32 else type
                core = self.grounds.core
                self._instances[key] = (
                    self._translate(definition, ground, interface)
                    if wide is type or core(wide) == core(type)
                    else halves.by_way_of(self._instance(definition, wide), core(type))
                )
            self._uses[definition, type] = self._instances[key]
        return self._uses[definition, type]

    def _translate(
        self, definition: tree.Definition, ground: Substitution, interface: Interface | None
    ) -> ir.Function:
        self._counts[definition] += 1
        if self._counts[definition] > MOST_INSTANCES and not definition.is_library:
            raise too_many_instances(definition.span, definition.name)
        before = self._traces_met
        try:
            function = Translation(self, definition, ground, interface).function()
        except TooLarge as why:
            if definition.is_library:
                raise
            what = f"a type in one use of `{definition.name}`"
            raise CompileError([past_limit(definition.span, what, why.limit, why.unit)]) from None
        if self._traces_met > before:
            if not (definition.params or interface):
                # Each executor keeps a constant for as long as suits it, which reports would show.
                unit = ir.Var(ir.TupleType(()), function.span, "")
                function = ir.Function(function.name, (unit,), function.body, function.span)
            self._tracing.add(function)
        return function

    def _global(self, span: Span, definition: tree.Definition, type: Type) -> ir.Global:
        function = self._instance(definition, type)
        self._traces_met += function in self._tracing
        params = tuple([param.type for param in function.params])
        return ir.Global(ir.FunctionType(params, function.body.type), span, function)

    def value(self, span: Span, definition: tree.Definition, type: Type) -> ir.Expr:
        core = self.grounds.core(type)
        if not definition.params:
            constant = self._global(span, definition, type)
            args = (build.pack(span, ()),) * len(constant.function.params)
            return ir.Apply(core, span, constant, args)
        if definition.body and not definition.lifting:
            return self._global(span, definition, type)
        assert isinstance(core, ir.FunctionType)
        return build.function(
            span, core.params, lambda *args: self.call(span, definition, type, args)
        )

    def call(
        self, span: Span, definition: tree.Definition, type: Type, args: Sequence[ir.Expr]
    ) -> ir.Expr:
        assert isinstance(type, types.Function)
        is_lifted = definition.lifting and isinstance(type.result, types.Vector)
        if is_lifted and definition.intrinsic not in PRIMITIVES:
            return build.sharing(args, lambda *shared: self._lift(span, definition, type, shared))
        result = self.grounds.core(type.result)
        if definition.intrinsic in SOURCE_FACTS:
            assert isinstance(result, Scalar)
            return build.const(span, SOURCE_FACTS[definition.intrinsic](type.params[0]), result)
        if definition.intrinsic == "trace":
            self._traces_met += 1
            return traced(self.grounds, span, type.params[0], args[0])
        if definition.intrinsic:
            self.differentiates |= definition.intrinsic in ("jvp2", "vjp2")
            return halves.rounded_once(intrinsic(span, definition.intrinsic, result, args))
        if definition.symbol is not None:
            *params, linked = [data for _, data in linked_types(definition) if data]
            return ir.ExternCall(
                result,
                span,
                definition.symbol,
                tuple(params),
                linked,
                tuple(args if params else ()),
            )
        return ir.Apply(result, span, self._global(span, definition, type), tuple(args))

    def _lift(
        self, span: Span, definition: tree.Definition, type: types.Function, args: Sequence[ir.Expr]
    ) -> ir.Expr:
        """Calls a function of scalars on each component."""
        vector = type.result
        assert isinstance(vector, types.Vector) and isinstance(vector.width, int)
        scalar = self.grounds.intern(types.Function((vector.element,) * len(args), vector.element))
        columns = [
            build.unpack(arg) if isinstance(arg.type, ir.TupleType) else [arg] * vector.width
            for arg in args
        ]
        rows = zip(*columns, strict=True)
        return build.pack(span, [self.call(span, definition, scalar, row) for row in rows])
