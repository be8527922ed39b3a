"""Calls of array functions whose copies would be too many kernels.

Such a function becomes a sub-plan: its operators are scheduled once, and keep their threads.
Nothing fuses across the call, so a function with few operators or few calls is inlined instead.
Once a program grows large, light functions become sub-plans too, and share them across sizes.

A derivative runs a sub-plan again on the way back, and gets from each call the adjoints of whole
arrays. So there it takes many calls, and far more unless the function walks all of its arrays.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from contextlib import nullcontext
from functools import cache
from math import inf
from typing import TypeAlias

from wyn.core import ir as core
from wyn.core.variables import expansions, references
from wyn.defunctionalize.context import Context
from wyn.defunctionalize.passing import MOST_PARAMETERS
from wyn.defunctionalize.values import (
    Closure,
    Leaf,
    Row,
    Value,
    View,
    items,
    leaves,
    manifest,
    rebuilt,
    skeleton,
    wrap,
)
from wyn.egraph import ir
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.liveness import Liveness
from wyn.egraph.rewriter import Rewriter
from wyn.egraph.walk import function_of, is_small, nested, plan_called, reachable
from wyn.prims.scalars import F32, I32, U32
from wyn.support.records import dataclass

Code: TypeAlias = core.Lambda | core.Function

_LEAST_CALLS = 2
_MOST_SHAPES = 16
"""After so many, a function in a tree takes even short constant sizes as arguments."""
_MANY_COPIES = 8
_TREE = 64
"""The copies from which a function is called, whatever that costs."""
_MOST_KERNELS = 24
_MOST_CODE = 2_000
"""With `_MOST_KERNELS`, what the further copies of a function may add up to."""
_MOST_REPEATED = 64
"""The nodes of a result that each caller may compute for itself."""
_SHORT = 256
"""The constant length up to which an array does not count."""


@dataclass(frozen=True, slots=True)
class _Traced:
    function: ir.Function
    result: Value
    """In terms of the function's own nodes."""
    kernels: int
    """About how many it needs, whatever it is fused with."""
    has_work: bool
    """Whether it has long operators, beside which a copy of an array that it updates is slight."""


class SubPlans:
    def __init__(
        self, context: Context, enter: Callable[[Closure, tuple[Value, ...]], Value]
    ) -> None:
        self._context, self._builder, self._enter = context, context.builder, enter
        self._traced: dict[Hashable, _Traced | None] = {}
        self._calls: Counter[Hashable] = Counter()
        """So far, in the entry or the sub-plan that is being built."""
        self._outlines: dict[Code, dict[Hashable, int]] = {}
        """Of each function's calls, numbered as they came."""
        self._references, self._expansions = cache(references), cache(expansions)

    def call(self, callee: Closure, args: tuple[Value, ...]) -> Value | None:
        """None if it is better inlined."""
        context, code, given = self._context, callee.code, (callee, args)
        dynamic = leaves(given)
        if not context.has_plan or any(isinstance(x, View) and x.buffers for x in dynamic):
            return None
        is_large = context.size > context.most_nodes // 4
        is_tree = is_large or self.is_in_tree(code)
        is_frequent = self._count(self._expansions, code) >= _MANY_COPIES and not context.in_thread
        if context.derivatives and not (is_tree or is_frequent):
            return None
        outlines = self._outlines.setdefault(code, {})
        is_varied = is_tree and len(outlines) > _MOST_SHAPES
        passing = _Passing(context, dynamic, -1 if is_varied else _SHORT if is_large else inf)
        outline = skeleton(given, passing.outline)
        setting = context.in_thread, context.in_operator, context.checks, context.derivatives
        key = outline, setting, context.numbered_handles
        self._calls[key, context.entry] += 1
        calls = self._calls[key, context.entry]
        # Calls that each have shapes of their own would share nothing.
        if outlines.setdefault(outline, len(outlines)) == 0 or calls > 1 or is_large or is_varied:
            calls = max(calls, self._count(self._references, code))
        if key in self._traced:
            calls = max(calls, _LEAST_CALLS)
        if calls < _LEAST_CALLS:
            return None
        if key not in self._traced:
            self._traced[key] = self._trace(given, passing)
        if not (traced := self._traced[key]) or not (traced.has_work or is_large):
            return None
        if context.derivatives and not (is_tree or _walks_its_arrays(traced.function)):
            return None
        if (calls - 1) * traced.kernels > _MOST_KERNELS or (
            (calls - 1) * traced.function.size > _MOST_CODE
        ):
            return self._invoke(traced, passing.arguments())
        return None

    def is_in_tree(self, code: Code) -> bool:
        return self._count(self._expansions, code) >= _TREE

    def _count(self, counts: Callable[[core.Function], Counter[core.Function]], code: Code) -> int:
        entry = self._context.entry
        return counts(entry)[code] if entry and isinstance(code, core.Function) else 0

    def _trace(self, given: Value, passing: _Passing) -> _Traced | None:
        context, builder = self._context, self._builder
        body, outside = Block(builder.root), (builder.span, context.written, self._calls)
        builder.span, context.written, self._calls = None, [], Counter()
        with builder.inside(body), context.notes.in_function() if context.notes else nullcontext():
            callee, args = items(rebuilt(given, passing.parameters()))
            assert isinstance(callee, Closure)
            result = self._enter(callee, items(args))
            returned = [manifest(builder, leaf) for leaf in leaves(result)]
        builder.span, context.written, self._calls = outside
        sizes = [size for node in returned for size in node.shape if not _follows(size, body)]
        own = [node for node in returned if not _follows(node, body)]
        body.results = tuple(dict.fromkeys([*sizes, *own]))
        code = callee.code
        name = code.name if isinstance(code, core.Function) else "lambda"
        function = function_of(name, body, code.span, is_plan=True)
        has_work = any(map(_is_long, nested(body.statements)))
        gives_arrays = any(node.shape for node in body.results)
        # A thread can borrow the arrays of a function that only reads and folds them.
        can_lend = not gives_arrays and not any(map(_stores, nested(body.statements)))
        can_lend &= not context.derivatives
        if function.operates or (can_lend and (context.in_thread or not has_work)):
            return None
        if not has_work and all(is_small(x.shape, MOST_PARAMETERS) for x in body.params):
            return None
        return _Traced(function, rebuilt(result, returned), _kernels(body.statements), has_work)

    def _invoke(self, traced: _Traced, args: Nodes) -> Value:
        builder, body = self._builder, traced.function.body
        caller = Rewriter(builder, Liveness(Block(None)))
        caller.bind(body.params, args)
        caller.bind(body.results, caller.call(traced.function, args, body.results))
        returned = [leaf for leaf in leaves(traced.result) if isinstance(leaf, Node)]
        return rebuilt(traced.result, [wrap(builder, node) for node in caller.nodes(returned)])


class _Passing:
    """Sizes that are one node stay one, and a row of a stored array travels without a copy."""

    def __init__(self, context: Context, dynamic: list[Leaf], longest_constant: float) -> None:
        self._builder, self._dynamic = context.builder, dynamic
        self._rows = {x: row for x in dynamic if (row := _row_of(context, x))}
        shapes = [(self._rows[x].array if x in self._rows else x).shape for x in dynamic]
        sizes = dict.fromkeys(size for shape in shapes for size in shape)
        self._sizes = [x for x in sizes if x.integer is None or x.integer > longest_constant]

    def outline(self, leaf: Leaf) -> Hashable:
        if isinstance(leaf, Node):
            return self._size(leaf) if leaf in self._sizes else (leaf.type, _is_bits(leaf))
        whole = self._rows[leaf].array if leaf in self._rows else leaf
        return leaf.element, len(leaf.shape), *map(self._size, whole.shape)

    def _size(self, size: Node) -> Hashable:
        return self._sizes.index(size) if size in self._sizes else size

    def arguments(self) -> Nodes:
        builder, nodes = self._builder, list(self._sizes)
        for leaf in self._dynamic:
            if row := self._rows.get(leaf):
                nodes += row.array, *row.indices
            elif isinstance(leaf, Node) and _is_bits(leaf):
                nodes.append(builder.convert(builder.op("to_bits", leaf), I32))
            elif leaf not in self._sizes:
                nodes.append(manifest(builder, leaf))
        return tuple(nodes)

    def parameters(self) -> list[Leaf]:
        """Gives the present block one for each of `arguments`. Returns what they make."""
        builder, block = self._builder, self._builder.block

        def take(like: Node | View | None = None) -> Node:
            scalar = like.element if isinstance(like, View) else like.type if like else I32
            shape = tuple([sizes.get(size, size) for size in (like.shape if like else ())])
            block.params += (builder.leaf(block, scalar, shape=shape),)
            return block.params[-1]

        def parameter(leaf: Leaf) -> Leaf:
            if row := self._rows.get(leaf):
                array, at = take(row.array), tuple([take() for _ in row.indices])
                exists = builder.all(*map(builder.within, at, array.shape))
                return View(
                    array.type,
                    array.shape[len(at) :],
                    lambda guard, rest: builder.read(array, builder.all(guard, exists), at + rest),
                    block,
                    row=Row(array, at),
                )
            if isinstance(leaf, Node) and _is_bits(leaf):
                return builder.op("from_bits", builder.convert(take(), U32))
            return sizes[leaf] if leaf in sizes else wrap(builder, take(leaf))

        sizes: dict[Leaf, Node] = {}
        for size in self._sizes:
            sizes[size] = take()
            sizes[size].low, sizes[size].name = 0, size.name
        return [*map(parameter, self._dynamic)]


def _row_of(context: Context, leaf: Leaf) -> Row | None:
    """Under a map, a row that differs from one index to the next is better stored for them all.
    Under a derivative, each call would give an adjoint of the whole array."""
    row = leaf.origin if isinstance(leaf, View) and not context.derivatives else None
    if not (row and row.indices) or row.array.shape[len(row.indices) :] != leaf.shape:
        return None
    is_shared = all(node.block.depth <= 1 for node in (row.array, *row.indices))
    return row if is_shared or not context.in_thread else None


def _is_bits(scalar: Node) -> bool:
    """A plan's variables are integers, and any other argument takes a kernel to pass."""
    return scalar.type is F32 and scalar.value is not None


def _follows(node: Node, body: Block) -> bool:
    """Whether the caller has it, or can compute it from its arguments."""
    parts = reachable([node])
    is_known = all(x.prim or x.block is not body or x in body.params for x in parts)
    return is_known and len(parts) <= _MOST_REPEATED


def _walks_its_arrays(function: ir.Function) -> bool:
    """Whether its operators go along each long dimension of the floats that it takes."""
    inside = list(nested(function.body.statements))
    walked = {size for s in inside if isinstance(s, ir.Operator) for size in s.shape}
    walked.update(size for s in inside if plan_called(s) for x in s.args for size in x.shape)
    sizes = [size for x in function.body.params if x.type.is_float for size in x.shape]
    known = set(reachable(walked))
    return all(size in known or is_small((size,), _SHORT) for size in sizes)


def _stores(statement: ir.Statement) -> bool:
    """Whether it makes a long array that no fusion can take away."""
    is_scan = isinstance(statement, ir.Sweep) and bool(statement.post)
    is_kept = is_scan or isinstance(statement, ir.Scatter | ir.Split | ir.Call)
    return is_kept and _is_long(statement)


def _is_long(statement: ir.Statement) -> bool:
    is_operator = isinstance(statement, ir.Operator) and not is_small(statement.shape, _SHORT)
    return is_operator or bool(plan_called(statement))


def _kernels(statements: Iterable[ir.Statement], depth: int = 0) -> int:
    """Deeper nests get more versions. A map that reads only its own element costs nothing."""
    total = 0
    for statement in statements:
        is_long = _is_long(statement)
        if plan_called(statement):
            total += _MOST_KERNELS + 1
        elif is_long and not _is_elementwise(statement):
            total += depth + 1
        total += sum(_kernels(block.statements, depth + is_long) for block in statement.blocks)
    return total


def _is_elementwise(operator: ir.Statement) -> bool:
    if not isinstance(operator, ir.Sweep) or operator.fold:
        return False
    body = operator.body
    indices = [x for s in nested(body.statements) if isinstance(s, ir.Read) for x in s.indices]
    return all(index.extent or index.block.depth < body.depth for index in indices)
