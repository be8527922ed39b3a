"""Calls: which are expanded in place, and which become functions of the graph.

A call whose arguments and result hold no array becomes a function, built once for each static shape
of its arguments; a closure's captures turn into more parameters. Other calls are expanded in place,
where their arrays can fuse. Once the copies of a function add up to much code, it too becomes a
function if its arrays are small enough to travel as scalars.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from itertools import islice
from typing import Final

from wyn.core import ir as core
from wyn.egraph import ir
from wyn.egraph.ir import Node, Nodes
from wyn.egraph.rewriter import inline_function
from wyn.egraph.walk import SMALL_FUNCTION, constant_size, function_of, is_small, nested
from wyn.flatten.arrays import Arrays
from wyn.flatten.context import Context
from wyn.flatten.folding import Folder
from wyn.flatten.sharing import Functions
from wyn.flatten.sweeps import in_thread
from wyn.flatten.values import Closure, Leaf, Value, View, items, leaves, rebuilt, skeleton, wrap
from wyn.prims.scalars import Scalar
from wyn.records import dataclass

_MOST_PARAMETERS: Final = 200
_LOCAL_ARRAY: Final = 256
"""A function with a larger array is inlined: the array may deserve threads, or a buffer."""
_MUCH_CODE: Final = 10_000
"""Nodes, in all the copies of one function."""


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
        self._context, self._builder, self._arrays = context, context.builder, arrays
        self._enter = enter
        self._folder, self._functions = Folder(context.builder), Functions()
        self._specialisations: dict[Hashable, Specialisation | None] = {}
        self._copied: Counter[core.Lambda | core.Function] = Counter()

    def call(self, callee: Closure, args: tuple[Value, ...]) -> Value:
        builder, dynamic = self._builder, leaves((callee, args))
        is_plain = _is_plain(callee.code.body.type) and not any(leaf.shape for leaf in dynamic)
        wants_function = is_plain or self._copied[callee.code] > _MUCH_CODE
        special = wants_function and _fits(dynamic) and self.specialise(callee, args)
        # Without scratch, the algorithm for a long array depends on the sizes that are passed.
        if not special or (special.has_long_arrays and not self._context.has_scratch):
            start = builder.fresh_id()
            result = self._enter(callee, args)
            self._copied[callee.code] += builder.fresh_id() - start
            return result
        function, nodes = special.function, self._unpacked(dynamic)
        if special.is_inlined:
            return self._packed(special.result, inline_function(builder, function, nodes))
        folded = self._folder.call(function, nodes) if builder.optimize else None
        return self._packed(special.result, folded or builder.call(function, nodes))

    def specialise(self, callee: Closure, args: tuple[Value, ...]) -> Specialisation | None:
        """None if the result is too large to travel as scalars."""
        context, given = self._context, (callee, args)
        key = (skeleton(given), context.checks, context.has_scratch, context.numbered_handles)
        if key not in self._specialisations:
            builder, code = self._builder, callee.code
            types = [scalar for leaf in leaves(given) for scalar in _types(leaf)]
            body = builder.block_taking(types, builder.root)
            outer, builder.span = builder.span, None
            with builder.inside(body), in_thread(context):
                inner, params = items(self._packed(given, body.params))
                assert isinstance(inner, Closure)
                result = self._enter(inner, items(params))
                returned = leaves(result)
                fits = _fits(returned)
                body.results = self._unpacked(returned) if fits else ()
            builder.span = outer
            name = code.name if isinstance(code, core.Function) else "lambda"
            function = self._functions.intern(function_of(name, body, code.span))
            is_long = _has_long_arrays(function)
            special = Specialisation(function, result, is_long or _is_slight(function), is_long)
            self._specialisations[key] = special if fits else None
        return self._specialisations[key]

    def _unpacked(self, dynamic: Sequence[Leaf]) -> Nodes:
        return tuple([node for leaf in dynamic for node in self._arrays.unpacked(leaf)])

    def _packed(self, model: Value, nodes: Nodes) -> Value:
        builder, supply = self._builder, iter(nodes)

        def like(leaf: Leaf) -> Leaf:
            if isinstance(leaf, Node):
                return next(supply)
            elements = tuple(islice(supply, constant_size(leaf.shape)))
            return wrap(builder, builder.literal(leaf.element, leaf.shape, elements))

        return rebuilt(model, [like(leaf) for leaf in leaves(model)])


def _types(leaf: Leaf) -> list[Scalar]:
    if isinstance(leaf, Node):
        return [leaf.type]
    return [leaf.element] * (constant_size(leaf.shape) or 0)


def _fits(dynamic: Sequence[Leaf]) -> bool:
    """Whether they are a few scalars in all."""
    sizes = [constant_size(leaf.shape) or _MOST_PARAMETERS + 1 for leaf in dynamic]
    is_bound = any(isinstance(leaf, View) and leaf.buffers for leaf in dynamic)
    return sum(sizes) <= _MOST_PARAMETERS and not is_bound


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


def _has_long_arrays(function: ir.Function) -> bool:
    return any(
        (isinstance(statement, ir.Operator) and not is_small(statement.shape, _LOCAL_ARRAY))
        or not all(is_small(result.shape, _LOCAL_ARRAY) for result in statement.results)
        for statement in nested(function.body.statements)
    )
