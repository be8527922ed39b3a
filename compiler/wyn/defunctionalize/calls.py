"""Calls: which are expanded in place, and which become functions of the graph.

A call whose arguments and result hold no array becomes a function, built once for each static shape
of its arguments; a closure's captures turn into more parameters. Other calls are expanded in place,
where their arrays can fuse. Once the copies of a function add up to much code, it too becomes a
function if its arrays are small enough to travel as scalars.

One with many operators becomes a sub-plan. If the program still grows too large, a function borrows
its long arrays, and one thread runs it. Where it must be expanded, equal calls share one expansion.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable
from contextlib import nullcontext
from functools import cache
from typing import Final

from wyn.core import ir as core
from wyn.core.variables import reached
from wyn.defunctionalize.arrays import Arrays
from wyn.defunctionalize.context import Context
from wyn.defunctionalize.folding import Folder
from wyn.defunctionalize.passing import MOST_PARAMETERS, AsScalars, Lending
from wyn.defunctionalize.sharing import Functions
from wyn.defunctionalize.subplans import Code, SubPlans
from wyn.defunctionalize.sweeps import in_thread
from wyn.defunctionalize.values import (
    Closure,
    Leaf,
    Value,
    View,
    items,
    leaves,
    rebuilt,
    scalars,
    skeleton,
)
from wyn.egraph import ir
from wyn.egraph.ir import Block
from wyn.egraph.liveness import Liveness
from wyn.egraph.rewriter import inline_function
from wyn.egraph.walk import (
    SMALL_FUNCTION,
    function_of,
    has_long_arrays,
    is_frame_step,
    is_ordered,
    nested,
)
from wyn.prims.scalars import Scalar
from wyn.support.records import dataclass

_MUCH_CODE: Final = 10_000
"""Nodes, in all the copies of one function."""
_GROWTH: Final = 5
"""By how much a derivative may multiply the code and the parameters of a function."""
_SOME_CODE: Final = 500
_DEEP: Final = 10
_MANY: Final = 8


@dataclass(frozen=True, slots=True)
class Specialisation:
    function: ir.Function
    result: Value
    """Only its structure matters."""
    is_inlined: bool
    has_long_arrays: bool


class Calls:
    def __init__(
        self, context: Context, arrays: Arrays, enter: Callable[[Closure, tuple[Value, ...]], Value]
    ) -> None:
        """`enter` expands a call in place."""
        self._context, self._builder, self._enter = context, context.builder, enter
        self._scalars = AsScalars(context, arrays)
        self._lending = Lending(context, arrays)
        self._folder, self._functions = Folder(context.builder), Functions()
        self._specialisations: dict[Hashable, Specialisation | None] = {}
        self._copied: Counter[Code] = Counter()
        self._depth = 0
        """How many of the user's functions are being expanded."""
        self._economises = False
        """Whether the functions that have taken much code borrow from now on."""
        self._expansions: dict[tuple[Hashable, Block], Value] = {}
        self._traces = cache(_has_trace)
        self._subplans = SubPlans(context, enter)

    def call(self, callee: Closure, args: tuple[Value, ...]) -> Value:
        if self._context.derivatives:
            return self._differentiable(callee, args)
        dynamic = leaves((callee, args))
        is_plain = _is_plain(callee.code.body.type) and not any(leaf.shape for leaf in dynamic)
        if self._may_note(callee, is_plain):
            return self._expand(callee, args)
        if not (is_plain or callee.code.span.source.is_prelude):
            if (result := self._subplans.call(callee, args)) is not None:
                return result
            if self._economises and self._copied[callee.code] > _SOME_CODE:
                return self._lend(callee, args)
        wants_function = is_plain or self._copied[callee.code] > _MUCH_CODE
        special = wants_function and self._scalars.fits(dynamic) and self.specialise(callee, args)
        # Without scratch, the algorithm for a long array depends on the sizes that are passed.
        if not special or (special.has_long_arrays and not self._context.has_scratch):
            return self._expand(callee, args)
        return self._invoke(special, self._scalars, dynamic)

    def _may_note(self, callee: Closure, is_plain: bool) -> bool:
        """Only code that is expanded knows its place. That is given up if it takes too much."""
        code = callee.code
        if not self._context.notes or self._copied[code] > _MUCH_CODE:
            return False
        if not is_plain and self._subplans.is_in_tree(code) and not self._traces(code):
            return False
        takes_scalars = isinstance(code, core.Function) and all(
            _is_plain(p.type) for p in code.params
        )
        return not (code.span.source.is_prelude and takes_scalars and is_plain)

    def _differentiable(self, callee: Closure, args: tuple[Value, ...]) -> Value:
        """A call hides its reads from the derivative, and is run again on the way back. So a
        function without a rule stays one only if its copies are much code."""
        result = self._by_rule(callee, args) or self._shared(callee, args)
        return self._expand(callee, args) if result is None else result

    def in_place(self, callee: Closure, args: tuple[Value, ...]) -> Value:
        return self._by_rule(callee, args) or self._enter(callee, args)

    def _by_rule(self, callee: Closure, args: tuple[Value, ...]) -> Value | None:
        code, context = callee.code, self._context
        if not (context.derivatives and isinstance(code, core.Function) and core.has_rule(code)):
            return None
        with context.differentiating(0):
            special = self.specialise(callee, args)
        assert special
        context.rules[special.function] = code.name
        return self._builder.call(special.function, scalars(args))[0]

    def _shared(self, callee: Closure, args: tuple[Value, ...]) -> Value | None:
        code, growth = callee.code, _GROWTH**self._context.derivatives
        if code.span.source.is_prelude or self._context.in_operator:
            return None
        if self._may_note(callee, is_plain=False):
            return None
        if (result := self._subplans.call(callee, args)) is not None:
            return result
        if self._copied[code] <= _MUCH_CODE // growth:
            return None
        dynamic = leaves((callee, args))
        special = self._scalars.fits(dynamic) and self.specialise(callee, args)
        if not special or special.has_long_arrays:
            return None
        body = special.function.body
        is_narrow = len(body.params + body.results) <= MOST_PARAMETERS // growth
        return self._invoke(special, self._scalars, dynamic) if is_narrow else None

    def _expand(self, callee: Closure, args: tuple[Value, ...]) -> Value:
        code, start = callee.code, self._builder.fresh_id()
        is_users = not code.span.source.is_prelude
        self._depth += is_users
        result = self._enter(callee, args)
        self._depth -= is_users
        size = self._builder.fresh_id() - start
        self._copied[code] += size
        # Many large copies this far down mean a tree of calls, so the limit need not be awaited.
        is_tree = self._depth >= _DEEP and size > _SOME_CODE and self._copied[code] > _MANY * size
        is_large = self._context.size > self._context.most_nodes // 2
        self._economises |= is_users and (is_tree or is_large)
        return result

    def _invoke(self, special: Specialisation, passing: AsScalars, dynamic: list[Leaf]) -> Value:
        builder, function = self._builder, special.function
        nodes = tuple([node for leaf in dynamic for node in passing.arguments(leaf)])
        if special.is_inlined:
            return self._scalars.packed(special.result, inline_function(builder, function, nodes))
        if not self._context.has_scratch:  # What a stage reads of its inputs changes how it runs.
            used, pairs = (
                Liveness(function.body).nodes,
                zip(function.body.params, nodes, strict=True),
            )
            nodes = tuple(
                [x if p in used or x.shape else builder.constant(x.type, 0) for p, x in pairs]
            )
        folds = builder.optimize and not self._context.derivatives
        folded = self._folder.call(function, nodes) if folds else None
        return self._scalars.packed(special.result, folded or builder.call(function, nodes))

    def _lend(self, callee: Closure, args: tuple[Value, ...]) -> Value:
        block, given = self._builder.block, (callee, args)
        key = skeleton(given, _identity)
        for scope in block.outwards():
            if (key, scope) in self._expansions:
                return self._expansions[key, scope]
        dynamic, lending = leaves(given), self._lending
        if special := lending.fits(dynamic) and self.specialise(callee, args, lending):
            return self._invoke(special, lending, dynamic)
        before = len(block.statements)
        result = self._expand(callee, args)
        if not any(map(is_ordered, block.statements[before:])):
            self._expansions[key, block] = result
        return result

    def specialise(
        self, callee: Closure, args: tuple[Value, ...], passing: AsScalars | None = None
    ) -> Specialisation | None:
        """None if the result is too large to travel as scalars, or it writes a bound buffer."""
        context, passing = self._context, passing or self._scalars
        outline = skeleton((callee, args), passing.outline)
        setting = context.checks, context.has_scratch, context.in_operator, context.derivatives
        key = (outline, setting, context.numbered_handles)
        if key not in self._specialisations:
            self._specialisations[key] = self._build(callee, args, passing)
        return self._specialisations[key]

    def _build(
        self, callee: Closure, args: tuple[Value, ...], passing: AsScalars
    ) -> Specialisation | None:
        context, builder, code, given = self._context, self._builder, callee.code, (callee, args)
        body, outside = Block(builder.root), (builder.span, context.written)
        builder.span, context.written = None, []
        apart = context.notes.in_function() if context.notes else nullcontext()
        with builder.inside(body), in_thread(context), apart:
            inner, params = items(rebuilt(given, [passing.parameter(x) for x in leaves(given)]))
            assert isinstance(inner, Closure)
            result = self._enter(inner, items(params))
            returned = leaves(result)
            draws = any(map(is_frame_step, nested(body.statements)))
            if is_possible := self._scalars.fits(returned) and not (context.written or draws):
                body.results = tuple([x for y in returned for x in self._scalars.arguments(y)])
        builder.span, context.written = outside
        if not is_possible:
            return None
        name = code.name if isinstance(code, core.Function) else "lambda"
        function = self._functions.intern(function_of(name, body, code.span))
        is_long, borrows = has_long_arrays(function), any(x.shape for x in body.params)
        is_inlined = (is_long and not borrows) or _is_slight(function)
        return Specialisation(function, result, is_inlined, is_long)


def _has_trace(code: Code) -> bool:
    return any(isinstance(x, core.Intrinsic) and x.op is core.Op.NOTE for x in reached(code.body))


def _identity(leaf: Leaf) -> Hashable:
    if isinstance(leaf, View) and leaf.window:
        return leaf.window, leaf.shape, leaf.buffers
    return leaf


def _is_plain(type: core.Type) -> bool:
    if isinstance(type, core.TupleType):
        return all(map(_is_plain, type.items))
    return isinstance(type, Scalar)


def _is_slight(function: ir.Function) -> bool:
    """Or has a check in the prelude, which takes its position from the call."""
    return function.size <= SMALL_FUNCTION or any(
        isinstance(statement, ir.Check) and not statement.span
        for statement in nested(function.body.statements)
    )
