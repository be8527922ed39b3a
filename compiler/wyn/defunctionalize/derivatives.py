"""`jvp`, `vjp` and their helpers: traces a function into a block, and has that differentiated.

While a function is traced its branches stay branches, and most of its calls are expanded. A
derivative inside it is ordinary code by the time that the outer one is taken.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache, partial, reduce
from itertools import islice
from typing import Final

from wyn.core import ir as core
from wyn.defunctionalize.arrays import Arrays
from wyn.defunctionalize.context import Context
from wyn.defunctionalize.payloads import NO_PAYLOADS, Payloads
from wyn.defunctionalize.sweeps import in_thread
from wyn.defunctionalize.values import Leaf, Value, View, leaves, manifest, rebuilt, view, wrap
from wyn.defunctionalize.writes import Writes
from wyn.egraph import ir
from wyn.egraph.bounds import LONGEST_VARIABLE
from wyn.egraph.derivatives.forward import forward
from wyn.egraph.derivatives.reverse import reverse
from wyn.egraph.derivatives.setting import NotDifferentiable, Setting
from wyn.egraph.ir import Block, Node, Nodes
from wyn.egraph.strided import strided_for_derivative
from wyn.egraph.walk import SMALL_ARRAY, constant_size, nested
from wyn.prims.scalars import F16, Scalar

_FEW_INPUTS: Final = 4
"""A loop needs no tape in forward mode, which is then the cheaper for so many scalars."""
_HOLD: Final = "hold its operand constant with `stop_gradient`"
_RULE: Final = f"give it a derivative with `custom_jvp`, or {_HOLD}"
_REFUSALS: Final = {
    "extern": ("a linked function has no derivative", _RULE),
    "bits": ("a float that is made from the bits of another has no derivative", _RULE),
    "picture": ("this reads a picture or its neighbouring pixels, which has no derivative", _RULE),
    "write": (
        "a function that is differentiated cannot write a bound buffer or an image",
        "work on a `copy`, and write it afterwards",
    ),
    "nonlinear": (
        "reverse mode needs the rule given to `custom_jvp` to be linear in its direction",
        "only add the direction's parts, and scale them by what does not depend on them",
    ),
    "capture": (
        "the functions given to `custom_jvp` capture a value that is being differentiated",
        "pass that value as a part of `x`",
    ),
}


class Derivatives:
    def __init__(
        self,
        context: Context,
        arrays: Arrays,
        writes: Writes,
        call: Callable[..., Value],
        library: Callable[[str, Node], Node],
    ) -> None:
        self._context, self._builder, self._arrays = context, context.builder, arrays
        self._writes, self._call, self._library = writes, call, library
        self._callees: dict[Hashable, object] = {}

    def jvp2(self, type: core.FunctionType, f: Value, x: Value, dx: Value) -> Value:
        with self._refusing():
            args, block, y = self._trace(f, x)
            direction = self._changes(type.params[0], dx, leaves(x))
            found, (changes,) = forward(self._setting(), block, args, [direction])
        y = self._wrapped(y, found)
        return y, self._like(type.result, y, [c for c in changes if c.type.is_float])

    def vjp2(self, type: core.FunctionType, f: Value, x: Value, dy: Value) -> Value:
        found: list[Value] = []

        def seed(results: Nodes) -> list[Node | None]:
            found.append(self._wrapped(model, results))
            changes = iter(self._changes(type.result, dy, leaves(found[0])))
            return [next(changes) if result.type.is_float else None for result in results]

        with self._refusing():
            args, block, model = self._trace(f, x)
            if self._builder.optimize and self._context.has_scratch:
                block = strided_for_derivative(block, self._builder, self._context.promised)
            mode = self._by_forward_mode if self._prefers_forward(block) else reverse
            changes = mode(self._setting(), block, args, seed)
        return found[0], self._like(type.params[0], x, changes)

    def stop_gradient(self, x: Value) -> Value:
        return self._with_floats(x, self._builder.derived(ir.Derived(self._floats(leaves(x)))))

    def custom_jvp(self, type: core.FunctionType, f: Value, df: Value, x: Value) -> Value:
        y = self._call(f, x)
        if not self._context.derivatives:
            return y
        values, arguments, constants = (self._floats(leaves(each)) for each in (y, x, (f, df)))

        def tangent(params: Nodes) -> Nodes:
            dx = self._like(type.params[0], x, params[len(values) :])
            dy = self._call(df, x, self._with_floats(y, params[: len(values)]), dx)
            return self._changes(type.result, dy, leaves(y))

        derived = ir.Derived(values, arguments, constants)
        return self._with_floats(y, self._builder.derived(derived, tangent))

    def root_of(
        self,
        type: core.FunctionType,
        residual: Value,
        solve: Value,
        transposed: Value,
        add: Value,
        x: Value,
    ) -> Value:
        """Each Newton step, by a constant inverse, makes one more order of derivative right.
        The steps themselves are zero."""
        builder, depth = self._builder, self._context.derivatives

        def linear(values: Nodes, arguments: Nodes, orders: int, *solvers: Value) -> Nodes:
            def solved(solvers: tuple[Value, ...], params: Nodes) -> Nodes:
                changes = params[len(values) :]
                found = self._call(solvers[0], self._with_floats(x, changes))
                floats = self._changes(type.result, found, leaves(x))
                return linear(floats, changes, orders - 1, *solvers)

            rules = partial(solved, solvers), partial(solved, solvers[::-1])
            return builder.derived(ir.Derived(values, arguments), *rules) if orders else values

        root = self.stop_gradient(x)
        for _ in range(depth):
            rest = self._changes(type.result, self._call(residual, root), leaves(x))
            zeros = tuple([builder.zeros(each.type, each.shape) for each in rest])
            step = linear(zeros, rest, depth, solve, transposed)
            root = self._call(add, root, self._with_floats(x, step))
        return root

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except NotDifferentiable as refused:
            self._builder.span = refused.span or self._builder.span
            raise self._context.refusal("no-derivative", *_REFUSALS[refused.cause]) from None

    def _trace(self, f: Value, x: Value) -> tuple[Nodes, Block, Value]:
        """The floats of `x`, a block from them to all of `f(x)`, and the structure of that."""
        builder, args = self._builder, self._floats(leaves(x))
        block = Block(builder.block)
        block.params = builder.like(block, args)
        with builder.inside(block), self._context.differentiating(self._context.derivatives + 1):
            y = self._call(f, self._with_floats(x, block.params))
            block.results = tuple([manifest(builder, leaf) for leaf in leaves(y)])
        return args, block, y

    def _setting(self) -> Setting:
        context = self._context
        return Setting(
            self._builder,
            context.rules,
            self._callees,
            self._library,
            self._histogram,
            is_outermost=not context.derivatives,
            in_thread=context.in_thread,
        )

    def _histogram(self, bins: Node, keys: Node, values: Node, is_nested: bool) -> Node:
        builder = self._builder
        bins_, keys_, values_ = (wrap(builder, array) for array in (bins, keys, values))
        add: Callable[..., Value] = partial(builder.op, "add")
        zero = builder.zeros(bins.type)
        with in_thread(self._context) if is_nested else nullcontext():
            added = self._writes.histogram(bins_, add, zero, keys_, values_, NO_PAYLOADS)
        return manifest(builder, view(added))

    def _prefers_forward(self, block: Block) -> bool:
        @cache
        def loops_in(body: Block) -> set[ir.Loop]:
            inside = list(nested(body.statements))
            callees = {s.function for s in inside if isinstance(s, ir.Call)}
            called = [loops_in(x.body) for x in callees.difference(self._context.rules)]
            return {s for s in inside if isinstance(s, ir.Loop)}.union(*called)

        if not block.params or not (loops := loops_in(block)):
            return False
        if not any(node.shape for node in block.params + block.results):
            return len(block.params) <= _FEW_INPUTS or not self._context.has_scratch
        has_room = self._context.has_scratch or all(
            loop.count and loop.count.high <= LONGEST_VARIABLE for loop in loops
        )
        sizes = [constant_size(x.shape) for x in block.params]
        return not has_room and all(size and size <= SMALL_ARRAY for size in sizes)

    def _by_forward_mode(
        self,
        setting: Setting,
        block: Block,
        args: Nodes,
        seed: Callable[[Nodes], Sequence[Node | None]],
    ) -> Nodes:
        builder, sizes = self._builder, [constant_size(x.shape) or 0 for x in args]

        def packed(scalars: Iterator[Node]) -> Nodes:
            parts = [tuple(islice(scalars, size)) for size in sizes]
            return tuple(
                builder.literal(x.type, x.shape, part) if x.shape else part[0]
                for x, part in zip(args, parts, strict=True)
            )

        types = [x.type for x, size in zip(args, sizes, strict=True) for _ in range(size)]
        units = [
            packed(builder.constant(scalar, n == m) for m, scalar in enumerate(types))
            for n in range(len(types))
        ]
        results, columns = forward(setting, block, args, units)
        seeds = seed(results)

        def dot(x: Node, y: Node, at: Nodes = ()) -> Node:
            if rest := x.shape[len(at) :]:
                fold = builder.folding("add", builder.zeros(x.type))
                return builder.reduce(rest[:1], lambda own: [dot(x, y, at + own)], fold)[0]
            return builder.op("mul", *[builder.item(z, *at) if at else z for z in (x, y)])

        def weighed(scalar: Scalar, column: Nodes) -> Node:
            terms = [
                builder.convert(dot(x, y), scalar) for x, y in zip(seeds, column, strict=True) if x
            ]
            return reduce(partial(builder.op, "add"), terms or [builder.zeros(scalar)])

        return packed(map(weighed, types, columns))

    def _floats(self, parts: Sequence[Leaf]) -> Nodes:
        return tuple([manifest(self._builder, leaf) for leaf in parts if _is_float(leaf)])

    def _wrapped(self, model: Value, nodes: Nodes) -> Value:
        return rebuilt(model, [wrap(self._builder, node) for node in nodes])

    def _with_floats(self, value: Value, floats: Nodes) -> Value:
        supply = (wrap(self._builder, node) for node in floats)
        return rebuilt(value, [next(supply) if _is_float(x) else x for x in leaves(value)])

    def _changes(self, type: core.Type, change: Value, of: Sequence[Leaf]) -> Nodes:
        """The floats of a tangent or an adjoint, checked to have the shapes of its value."""
        shapes = [leaf.shape for leaf in of]
        return self._floats(self._arrays.conformed(change, shapes, Payloads(type)))

    def _like(self, type: core.Type, value: Value, floats: Sequence[Node]) -> Value:
        """A derivative of `value`. Other parts are zero, but a sum keeps its variant."""
        builder, supply = self._builder, iter(floats)

        def part(leaf: Leaf, scalar: Scalar | None) -> Leaf:
            if scalar is None:
                return leaf
            found = wrap(builder, next(supply)) if scalar.is_float else leaf
            if scalar is F16:
                return _mapped(found, partial(self._library, "soft.f16_round"))
            return found if scalar.is_float else _mapped(leaf, lambda x: builder.zeros(x.type))

        return rebuilt(value, map(part, leaves(value), _scalars(type)))


def _is_float(leaf: Leaf) -> bool:
    return (leaf.type if isinstance(leaf, Node) else leaf.element).is_float


def _mapped(leaf: Leaf, function: Callable[[Node], Node]) -> Leaf:
    if isinstance(leaf, Node):
        return function(leaf)
    return View(leaf.element, leaf.shape, lambda *at: function(leaf.read(*at)), leaf.block)


def _scalars(type: core.Type) -> list[Scalar | None]:
    """The type of each leaf. None for the tag of a sum, and for `()`."""
    if isinstance(type, core.ArrayType):
        return _scalars(type.element)
    if isinstance(type, core.TupleType):
        found = [scalar for item in type.items for scalar in _scalars(item)]
        return [None, *found[1:]] if type.is_sum or not found else found
    assert isinstance(type, Scalar)
    return [type]
